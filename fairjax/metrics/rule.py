"""The four-fifths rule of the Uniform Guidelines on Employee Selection (29 CFR 1607.4(D)).

A group's rate is the share of its rows that are in a cluster. A ratio of two rates that is under
the rule is never a pass. It is a failure if the gap in rates is also significant.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from fairjax.metrics import shares, uncertainty

LEAST_GROUP = 20  # A smaller group can fail the rule, but can't keep it from passing.
MOST_UNGROUPED = 0.05  # A larger share of rows with no group can keep it from passing.

_SIGNIFICANCE = 1 - uncertainty.LEVEL
_ROUNDING = 1e-12


class Comparison(NamedTuple):
    """The indices of a cluster, and of the groups with the lower and the higher rate in it."""

    cluster: int
    group: int
    best_group: int


class Ruling(NamedTuple):
    """The verdict, and the comparison of two cells that it rests on.

    Attributes:
        verdict: "pass", "fail" or "unclear".
        doubt: Why it is unclear: "ratio", "ungrouped" or "small groups". Otherwise None.
        worst: The deciding comparison.
        p_value: The p-value of the deciding gap, corrected for the number of comparisons.
        is_under: [groups] whether each has a ratio under the rule, significant or not.
        significant: Under a pass, the worst comparison whose gap is significant, if any is.
    """

    verdict: str
    doubt: str | None
    worst: Comparison
    p_value: float
    is_under: np.ndarray
    significant: Comparison | None = None


def judged_cells(counts: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """Finds the cells that must reach the ratio for a pass.

    Args:
        counts: [clusters, groups] numbers of rows.
        selected: [clusters] which clusters the rule applies to.

    Returns:
        A [clusters, groups] mask of the large groups' cells, or of all if no two are large.
    """
    is_large = counts.sum(0) >= LEAST_GROUP
    return selected[:, None] & (is_large | (is_large.sum() < 2))


def judge(
    counts: shares.Counts, selected: np.ndarray, ungrouped: shares.Counts, min_ratio: float
) -> Ruling:
    """Applies the rule.

    Args:
        counts: [clusters, groups] counts. The rows that have no cluster count as one cluster.
        selected: [clusters] which clusters the rule applies to.
        ungrouped: [clusters, 2] counts of the rows that have a group, and of the rows that don't.
        min_ratio: The least ratio of two groups' rates.

    Returns:
        The verdict and its grounds.
    """
    judged = judged_cells(counts.rows, selected)
    group_weights = counts.weights.sum(0)
    rates = counts.weights / group_weights

    # Every array below has one entry for each ordered pair of groups in a selected cluster.
    clusters, low, high = shares.pairs(np.broadcast_to(selected[:, None], rates.shape))
    ratios = (rates[clusters, low] + 1e-15) / (rates[clusters, high] + 1e-15)
    is_under = ratios < min_ratio - _ROUNDING
    must_reach = judged[clusters, low] & judged[clusters, high]
    # Of equal ratios, the worst is the one that leaves out the most people.
    worst_first = np.lexsort((-rates[clusters, high] * group_weights[low], ratios.round(9)))

    hits = counts.whole
    sizes = hits.sum(0)
    tables = np.array([hits[clusters, low], hits[clusters, high], sizes[low], sizes[high]])
    # Each cell meets every other of its cluster, so Bonferroni's factor counts the pairs.
    level = _SIGNIFICANCE / len(ratios)
    # A p-value is no less than the probability of the table itself, which is quick to compute.
    may_be_significant = _table_probability(*tables) < level

    def worst_significant(among: np.ndarray) -> int | None:
        candidates = worst_first[(among & may_be_significant)[worst_first]]
        return next((pair for pair in candidates if fisher(*tables[:, pair]) < level), None)

    def comparison(pair: int) -> Comparison:
        return Comparison(int(clusters[pair]), int(low[pair]), int(high[pair]))

    verdict = "fail"
    doubt = None
    worst = worst_significant(is_under)
    if worst is None:
        if (is_under & must_reach).any():
            doubt = "ratio"
        elif _ungrouped_differ(ungrouped, selected):
            doubt = "ungrouped"
        elif np.sum(counts.rows.sum(0) >= LEAST_GROUP) < 2:
            doubt = "small groups"
        verdict = "unclear" if doubt else "pass"
        worst = worst_first[must_reach[worst_first].argmax()]

    significant = worst_significant(must_reach & (ratios < 1)) if verdict == "pass" else None
    return Ruling(
        verdict=verdict,
        doubt=doubt,
        worst=comparison(worst),
        p_value=min(len(ratios) * fisher(*tables[:, worst]), 1.0),
        is_under=np.bincount(low, is_under & judged[clusters, high], len(sizes)) > 0,
        significant=None if significant is None else comparison(significant),
    )


def fisher(hits: int, other_hits: int, trials: int, other_trials: int) -> float:
    """Runs Fisher's exact test, one-sided in the direction of the gap between two rates.

    Importing scipy.stats for it would nearly double the time of a small audit.

    Args:
        hits: How many of the first group are in the cluster.
        other_hits: How many of the second group are in the cluster.
        trials: The size of the first group.
        other_trials: The size of the second group.

    Returns:
        The p-value.
    """
    if hits * other_trials > other_hits * trials:
        return fisher(other_hits, hits, other_trials, trials)
    # Terms beyond ten standard deviations add nothing.
    most_moved = min(hits, other_trials - other_hits, 20 + int(5 * np.sqrt(hits + other_hits)))
    moved = np.arange(most_moved + 1)
    return float(_table_probability(hits - moved, other_hits + moved, trials, other_trials).sum())


def _table_probability(hits: Any, other_hits: Any, trials: Any, other_trials: Any) -> Any:
    """The hypergeometric probability that the hits fall to the two groups just so."""

    def log_choose(n: Any, k: Any) -> Any:
        return -np.log(n + 1) - scipy.special.betaln(n - k + 1, k + 1)

    log_ways = log_choose(trials, hits) + log_choose(other_trials, other_hits)
    return np.exp(log_ways - log_choose(trials + other_trials, hits + other_hits))


def _ungrouped_differ(counts: shares.Counts, selected: np.ndarray) -> bool:
    """Whether the rows with no group are many, and fall into the clusters at other rates."""
    if counts.weights[:, 1].sum() <= MOST_UNGROUPED * counts.weights.sum():
        return False
    whole = counts.whole
    least_p_value = min(fisher(*hits, *whole.sum(0)) for hits in whole[selected])
    return least_p_value < _SIGNIFICANCE / (2 * selected.sum())
