"""The four-fifths rule of the Uniform Guidelines on Employee Selection (29 CFR 1607.4(D)).

A ratio under the rule is never a pass. It is a failure if the gap in rates is also significant.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from fairjax.metrics import shares, uncertainty

LEAST_GROUP = 20  # A smaller group can fail the rule, but can't keep it from passing.
MOST_UNGROUPED = 0.05

_SIGNIFICANCE = 1 - uncertainty.LEVEL
_ROUNDING = 1e-12


class Ruling(NamedTuple):
    """The verdict, and the comparison of two cells that it rests on.

    Attributes:
        verdict: "pass", "fail" or "unclear".
        doubt: Why it is unclear: "ratio", "ungrouped" or "small groups". Otherwise None.
        worst: The cluster, and the groups of the lower and the higher rate in it.
        p_value: Of that gap, corrected for the number of comparisons.
        is_under: [groups] whether each has a ratio under the rule, significant or not.
        significant: Under a pass, the worst comparison whose gap is significant, if any is.
    """

    verdict: str
    doubt: str | None
    worst: tuple[int, int, int]
    p_value: float
    is_under: np.ndarray
    significant: tuple[int, int, int] | None = None


def judged_cells(counts: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """[clusters, groups] the cells that must reach the ratio; all groups' if no two are large."""
    is_large = counts.sum(0) >= LEAST_GROUP
    return selected[:, None] & (is_large | (is_large.sum() < 2))


def judge(
    counts: shares.Counts, selected: np.ndarray, ungrouped: shares.Counts, min_ratio: float
) -> Ruling:
    """Applies the rule.

    Args:
        counts: Of the groups. Those that have no cluster make a row of their own.
        selected: [clusters] which the rule applies to.
        ungrouped: Of all rows, in two columns: those that have a group, and those that don't.
        min_ratio: The least ratio of two groups' rates.
    """
    whole, judged = counts.whole, judged_cells(counts.rows, selected)
    sizes, rates = whole.sum(0), counts.weights / counts.weights.sum(0)
    clusters, low, high = shares.pairs(np.broadcast_to(selected[:, None], whole.shape))
    ratios = (rates[clusters, low] + 1e-15) / (rates[clusters, high] + 1e-15)
    under = ratios < min_ratio - _ROUNDING
    must_reach = judged[clusters, low] & judged[clusters, high]

    # Of equal ratios, the worst is the one that leaves out the most people.
    order = np.lexsort((-rates[clusters, high] * counts.weights.sum(0)[low], ratios.round(9)))

    # Each cell meets every other of its cluster, so Bonferroni's factor counts the pairs.
    tables = np.array([whole[clusters, low], whole[clusters, high], sizes[low], sizes[high]])
    level = _SIGNIFICANCE / len(ratios)
    may_be_real = _probability(*tables) < level  # A p-value is no less than this.

    def worst_significant(among: np.ndarray) -> int | None:
        pairs = order[(among & may_be_real)[order]]
        return next((pair for pair in pairs if fisher(*tables[:, pair]) < level), None)

    def cells(pair: int) -> tuple[int, int, int]:
        return int(clusters[pair]), int(low[pair]), int(high[pair])

    failure = worst_significant(under)
    doubts = {
        "ratio": (under & must_reach).any(),
        "ungrouped": _ungrouped_differ(ungrouped, selected),
        "small groups": np.sum(counts.rows.sum(0) >= LEAST_GROUP) < 2,
    }
    if failure is None:
        doubt = next((name for name, holds in doubts.items() if holds), None)
        verdict, pair = "unclear" if doubt else "pass", order[must_reach[order].argmax()]
    else:
        verdict, doubt, pair = "fail", None, failure

    gap = worst_significant(must_reach & (ratios < 1)) if verdict == "pass" else None
    p_value = min(len(ratios) * fisher(*tables[:, pair]), 1.0)
    is_under = np.bincount(low, under & judged[clusters, high], len(sizes)) > 0
    return Ruling(
        verdict, doubt, cells(pair), p_value, is_under, None if gap is None else cells(gap)
    )


def fisher(hits: int, other_hits: int, trials: int, other_trials: int) -> float:
    """Fisher's exact test, one-sided in the direction of the gap between two rates.

    Importing scipy.stats for it would nearly double the time of a small audit.
    """
    if hits * other_trials > other_hits * trials:
        return fisher(other_hits, hits, other_trials, trials)
    # Terms beyond ten standard deviations add nothing.
    most = min(hits, other_trials - other_hits, 20 + int(5 * np.sqrt(hits + other_hits)))
    moved = np.arange(most + 1)
    return float(_probability(hits - moved, other_hits + moved, trials, other_trials).sum())


def _probability(hits: Any, other_hits: Any, trials: Any, other_trials: Any) -> Any:
    """The hypergeometric probability that the hits fall to the two groups just so."""

    def log_choose(n: Any, k: Any) -> Any:
        return -np.log(n + 1) - scipy.special.betaln(n - k + 1, k + 1)

    ways = log_choose(trials, hits) + log_choose(other_trials, other_hits)
    return np.exp(ways - log_choose(trials + other_trials, hits + other_hits))


def _ungrouped_differ(counts: shares.Counts, selected: np.ndarray) -> bool:
    """Whether the rows with no group are many, and fall into the clusters at other rates."""
    if counts.weights[:, 1].sum() <= MOST_UNGROUPED * counts.weights.sum():
        return False
    whole = counts.whole
    least = min(fisher(*hits, *whole.sum(0)) for hits in whole[selected])
    return least < _SIGNIFICANCE / (2 * selected.sum())
