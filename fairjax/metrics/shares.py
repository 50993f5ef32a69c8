"""How the groups are shared out over the clusters: balance, disparate impact and their kin.

Tables here are [non-empty clusters, groups]. The rows that have no cluster count as one more
cluster, which is never judged.

Each metric is the worst of many comparisons. For an interval, every comparison gets exact bounds,
and the metric gets the worst of the bounds. The end that would prove a fault allows for the number
of comparisons, as Bonferroni does. The end that would clear the clustering need not, since all
comparisons must reach it.
"""

from typing import Any, NamedTuple

import numpy as np

from fairjax.metrics import traceable, uncertainty
from fairjax.metrics.uncertainty import TAIL, Bounded, Estimate
from fairjax.metrics.weights import effective_sizes

KEYS = ("balance", "balance_ratio", "balance_relative", "disparate_impact", "selection_ratio")


class Counts(NamedTuple):
    """The sizes of the cells.

    Attributes:
        rows: [clusters, groups] numbers of rows.
        weights: [clusters, groups] sums of the rows' weights.
        squares: [clusters, groups] sums of their squared weights.
    """

    rows: np.ndarray
    weights: np.ndarray
    squares: np.ndarray

    @property
    def effective(self) -> np.ndarray:
        """The weights, scaled so that each group has its effective sample size, for tests."""
        return self.weights * (effective_sizes(self.weights, self.squares) / self.weights.sum(0))

    @property
    def whole(self) -> np.ndarray:
        """The `effective` counts in whole rows, with at least one in each group."""
        effective = self.effective
        return np.maximum(np.rint(effective).astype(np.int64), effective == effective.max(0))


def measure(counts: np.ndarray, judged: Any = True) -> dict[str, Any]:
    """Computes the metrics of shares, as docs/metrics.md defines them.

    Args:
        counts: [..., clusters, groups] total weights.
        judged: Which cells to take the worst of, broadcast to [clusters, groups].

    Returns:
        For each of `KEYS`, [...] values.
    """
    judged = np.broadcast_to(judged, counts.shape[-2:])
    group_sizes = np.maximum(counts.sum(-2, keepdims=True), 1e-30)
    cluster_sizes = np.maximum(counts.sum(-1, keepdims=True), 1e-30)
    rates = counts / group_sizes
    # A group's share of a cluster, over its share of all rows.
    relative = counts / cluster_sizes * group_sizes.sum(-1, keepdims=True) / group_sizes

    def lowest(values: np.ndarray) -> np.ndarray:
        return values.min(-1, where=judged, initial=np.inf)

    def highest(values: np.ndarray) -> np.ndarray:
        return values.max(-1, where=judged, initial=0)

    most_overrepresented = np.maximum(highest(relative).max(-1), 1)
    return {
        "balance": traceable.balance_of_counts(counts, judged),
        "balance_ratio": traceable.least_ratio_in_a_cluster(counts.astype(float), judged),
        "balance_relative": np.minimum(lowest(relative).min(-1), 1 / most_overrepresented),
        "disparate_impact": (highest(rates) - lowest(rates)).max(-1),
        "selection_ratio": traceable.selection_ratio_of_counts(counts, judged),
    }


def estimate(rng: np.random.Generator, counts: Counts, judged: np.ndarray) -> dict[str, Estimate]:
    """Estimates the metrics of shares, and tests them by shuffling the groups among all rows.

    Args:
        rng: For the shuffles.
        counts: The counts of all cells.
        judged: [clusters, groups] which cells to take the worst of.

    Returns:
        An estimate for each of `KEYS`.
    """
    whole = counts.whole
    weight_per_row = counts.weights.sum(0) / whole.sum(0)
    # The clusters are the bins of a single stratum.
    shuffled = [
        measure(draws[:, 0] * weight_per_row, judged)
        for draws in uncertainty.shuffles(rng, whole[None])
    ]
    intervals = _intervals(counts, judged)
    estimates = {}
    for name, value in measure(counts.weights, judged).items():
        null = np.concatenate([batch[name] for batch in shuffled])
        chance = uncertainty.chance(value, null, more_is_fairer=name != "disparate_impact")
        estimates[name] = Estimate(float(value), uncertainty.interval(*intervals[name]), chance)
    return estimates


def ratio_interval(counts: Counts, judged: np.ndarray) -> list[float]:
    """Gives the 95% interval of the selection ratio over a [clusters, groups] mask of cells."""
    return uncertainty.interval(*_intervals(counts, judged)["selection_ratio"])


def pairs(judged: np.ndarray) -> tuple[np.ndarray, ...]:
    """Lists every ordered pair of judged cells in one stratum.

    Args:
        judged: A [strata, groups] mask.

    Returns:
        Three [pairs] arrays: the stratum, the first group and the second group.
    """
    are_distinct = ~np.eye(judged.shape[1], dtype=bool)
    return np.nonzero(judged[:, :, None] & judged[:, None] & are_distinct)


def _intervals(counts: Counts, judged: np.ndarray) -> dict[str, tuple[Any, Any]]:
    """The two ends of each metric's interval, not yet clipped."""
    # A rate is of one group's rows. A share of a cluster is of all groups', which need one scale.
    effective = counts.effective
    cell_sizes = counts.weights * (counts.weights.sum() / counts.squares.sum())
    cluster_sizes = cell_sizes.sum(1, keepdims=True)
    group_sizes = cell_sizes.sum(0)
    clusters, first, second = pairs(judged)
    strict_pair_tail = TAIL / len(clusters)
    strict_cell_tail = TAIL / (2 * judged.sum())

    def paired_rates(tail: float) -> list[Bounded]:
        """The rates of each pair's first group, and of its second."""
        rates = uncertainty.proportion(effective, effective.sum(0), tail)
        return [Bounded(*(end[clusters, groups] for end in rates)) for groups in (first, second)]

    def judged_only(bounds: Bounded) -> Bounded:
        return Bounded(*(np.broadcast_to(end, cell_sizes.shape)[judged] for end in bounds))

    def paired_shares(tail: float) -> list[Bounded]:
        """Each group's share of a cluster and its share of all rows, paired both ways round."""
        inside = judged_only(uncertainty.proportion(cell_sizes, cluster_sizes, tail))
        overall = judged_only(uncertainty.proportion(group_sizes, group_sizes.sum(), tail))
        numerators = Bounded(*map(np.append, inside, overall))
        denominators = Bounded(*map(np.append, overall, inside))
        return [numerators, denominators]

    def least_ratio(plain: list[Bounded], strict: list[Bounded]) -> tuple[Any, Any]:
        # The upper bound of a ratio is one over the lower bound of its inverse.
        inverse = uncertainty.least_ratio(*strict[::-1]).max()
        return uncertainty.least_ratio(*plain).min(), 1 / max(inverse, 1)

    plain_rates = paired_rates(TAIL)
    strict_rates = paired_rates(strict_pair_tail)
    # The ratio of two cells is the odds that a member of either is in the first.
    first_sizes = cell_sizes[clusters, first]
    pair_sizes = first_sizes + cell_sizes[clusters, second]
    low = uncertainty.proportion(first_sizes, pair_sizes).low.min()
    high = uncertainty.proportion(first_sizes, pair_sizes, strict_pair_tail).high.min()
    return {
        "balance": (
            uncertainty.proportion(cell_sizes, cluster_sizes).low[judged].min(),
            uncertainty.proportion(cell_sizes, cluster_sizes, strict_cell_tail).high[judged].min(),
        ),
        "balance_ratio": (low / (1 - low), high / max(1 - high, 1e-9)),
        "balance_relative": least_ratio(paired_shares(TAIL), paired_shares(strict_cell_tail)),
        "disparate_impact": (
            uncertainty.difference(*strict_rates).low.max(),
            uncertainty.difference(*plain_rates).high.max(),
        ),
        "selection_ratio": least_ratio(plain_rates, strict_rates),
    }
