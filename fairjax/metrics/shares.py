"""How the groups are shared out over the clusters. `counts` is [non-empty clusters, groups].

The rows that have no cluster are a row of `counts` that is never judged.

Each metric is the worst of many comparisons. For an interval, every comparison gets exact bounds,
and the metric the worst of those. The end that would prove a fault allows for their number, as
Bonferroni does. The end that would clear the clustering need not, since all must reach it.
"""

from typing import Any, NamedTuple

import numpy as np

from fairjax.metrics import traceable, uncertainty
from fairjax.metrics.uncertainty import TAIL, Bounded, Estimate
from fairjax.metrics.weights import effective_sizes

KEYS = ("balance", "balance_ratio", "balance_relative", "disparate_impact", "selection_ratio")


class Counts(NamedTuple):
    """[clusters, groups] numbers of rows, sums of their weights, and sums of squared weights."""

    rows: np.ndarray
    weights: np.ndarray
    squares: np.ndarray

    @property
    def effective(self) -> np.ndarray:
        """For tests: the weights, scaled so that each group has its effective sample size."""
        return self.weights * (effective_sizes(self.weights, self.squares) / self.weights.sum(0))

    @property
    def whole(self) -> np.ndarray:
        """`effective`, in whole rows, with at least one in each group."""
        effective = self.effective
        return np.maximum(np.rint(effective).astype(np.int64), effective == effective.max(0))


def measure(counts: np.ndarray, judged: Any = True) -> dict[str, Any]:
    """The metrics of docs/metrics.md over some cells, for any leading axes of the counts."""
    judged = np.broadcast_to(judged, counts.shape[-2:])
    sizes = np.maximum(counts.sum(-2, keepdims=True), 1e-30)
    rates, within = counts / sizes, counts / np.maximum(counts.sum(-1, keepdims=True), 1e-30)
    relative = within * sizes.sum(-1, keepdims=True) / sizes

    def least(values: np.ndarray) -> np.ndarray:
        return values.min(-1, where=judged, initial=np.inf)

    def most(values: np.ndarray) -> np.ndarray:
        return values.max(-1, where=judged, initial=0)

    highest = np.maximum(most(relative).max(-1), 1)
    return {
        "balance": traceable.balance_of_counts(counts, judged),
        "balance_ratio": traceable.least_ratio_in_a_cluster(counts.astype(float), judged),
        "balance_relative": np.minimum(least(relative).min(-1), 1 / highest),
        "disparate_impact": (most(rates) - least(rates)).max(-1),
        "selection_ratio": traceable.selection_ratio_of_counts(counts, judged),
    }


def estimate(rng: np.random.Generator, counts: Counts, judged: np.ndarray) -> dict[str, Estimate]:
    """Each metric over the judged cells. For chance, the groups are shuffled among all rows."""
    whole = counts.whole
    worth = counts.weights.sum(0) / whole.sum(0)
    drawn = [
        measure(dealt[:, 0] * worth, judged) for dealt in uncertainty.shuffles(rng, whole[None])
    ]
    ends, found = _intervals(counts, judged), {}
    for name, value in measure(counts.weights, judged).items():
        null = np.concatenate([part[name] for part in drawn])
        chance = uncertainty.chance(value, null, more_is_fairer=name != "disparate_impact")
        found[name] = Estimate(float(value), uncertainty.interval(*ends[name]), chance)
    return found


def ratio_interval(counts: Counts, judged: np.ndarray) -> list[float]:
    """That of the selection ratio over some cells."""
    return uncertainty.interval(*_intervals(counts, judged)["selection_ratio"])


def pairs(judged: np.ndarray) -> tuple[np.ndarray, ...]:
    """The stratum and the two groups of every ordered pair of judged cells."""
    return np.nonzero(judged[:, :, None] & judged[:, None] & ~np.eye(judged.shape[1], dtype=bool))


def _intervals(given: Counts, judged: np.ndarray) -> dict[str, tuple[Any, Any]]:
    # A rate is of one group's rows. A share of a cluster is of all, which need one scale.
    effective, counts = given.effective, given.weights * (given.weights.sum() / given.squares.sum())
    members, sizes = counts.sum(1, keepdims=True), counts.sum(0)
    clusters, first, second = pairs(judged)
    own, other = counts[clusters, first], counts[clusters, second]
    strict_pair, strict_cell = TAIL / len(clusters), TAIL / (2 * judged.sum())

    def rates(tail: float) -> list[Bounded]:
        bounds = uncertainty.proportion(effective, effective.sum(0), tail)
        return [Bounded(*(a[clusters, groups] for a in bounds)) for groups in (first, second)]

    def shares(tail: float) -> list[Bounded]:
        """A group's share of a cluster and of all rows, both ways round."""
        inside = uncertainty.proportion(counts, members, tail)
        overall = uncertainty.proportion(sizes, sizes.sum(), tail)
        cells = [np.broadcast_to(a, counts.shape)[judged] for a in (*inside, *overall)]
        first, second = cells[:3], cells[3:]
        return [Bounded(*map(np.append, first, second)), Bounded(*map(np.append, second, first))]

    def ratios(usual: list[Bounded], strict: list[Bounded]) -> tuple[Any, Any]:
        inverse = uncertainty.least_ratio(*strict[::-1]).max()
        return uncertainty.least_ratio(*usual).min(), 1 / max(inverse, 1)

    def gap(a: Bounded, b: Bounded) -> Bounded:  # Newcombe, 1998.
        value = a.value - b.value
        down = np.hypot(a.value - a.low, b.high - b.value)
        up = np.hypot(a.high - a.value, b.value - b.low)
        return Bounded(value - down, value, value + up)

    usual, strict = rates(TAIL), rates(strict_pair)
    low = uncertainty.proportion(own, own + other).low.min()
    high = uncertainty.proportion(own, own + other, strict_pair).high.min()
    return {
        "balance": (
            uncertainty.proportion(counts, members).low[judged].min(),
            uncertainty.proportion(counts, members, strict_cell).high[judged].min(),
        ),
        "balance_ratio": (low / (1 - low), high / max(1 - high, 1e-9)),
        "balance_relative": ratios(shares(TAIL), shares(strict_cell)),
        "disparate_impact": (gap(*strict).low.max(), gap(*usual).high.max()),
        "selection_ratio": ratios(usual, strict),
    }
