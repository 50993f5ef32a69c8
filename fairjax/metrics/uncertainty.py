"""What every interval and test is made of: bounds on proportions, and shuffles of counted rows.

Only counts are ever drawn again, so a million rows take no longer than a thousand.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

DRAWS = 400  # Of each permutation test and each simulated interval.
LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
LEAST_CELL = 5  # The rows that a cell needs for its mean to be compared.

_VALUES_AT_ONCE = 1 << 22


class Estimate(NamedTuple):
    """A metric, and how sure it is.

    Attributes:
        value: The metric on the cells that are judged.
        interval: The ends of its 95% interval.
        chance: The result of `chance`, for a metric that is tested.
    """

    value: float
    interval: list[float]
    chance: dict[str, float] | None = None


class Bounded(NamedTuple):
    """Values, with a bound below and above each."""

    low: Any
    value: Any
    high: Any


def large_cells(counts: np.ndarray) -> np.ndarray:
    """Finds the cells that have enough rows, actual and expected, to compare their means.

    A cell needs another beside it to be compared with. If that leaves none, there is no finding
    for small cells to hide, and all count.

    Args:
        counts: [strata, groups] numbers of rows.

    Returns:
        A [strata, groups] mask.
    """
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / max(counts.sum(), 1)
    is_large = (expected >= LEAST_CELL) & (counts >= LEAST_CELL)
    if not (is_large.sum(1) > 1).any():
        is_large = counts > 0
    return is_large & (is_large.sum(1, keepdims=True) > 1)


def proportion(hits: Any, trials: Any, tail: float = TAIL) -> Bounded:
    """Gives Jeffreys's bounds on proportions: quantiles of Beta(hits + 1/2, misses + 1/2).

    Args:
        hits: The numbers of successes, which need not be whole.
        trials: The numbers of trials, broadcast against the hits.
        tail: The probability with which each bound is passed.

    Returns:
        The proportions and their bounds.
    """
    a = hits + 0.5
    b = trials - hits + 0.5
    low = scipy.special.betaincinv(a, b, tail)
    high = 1 - scipy.special.betaincinv(b, a, tail)
    value = hits / np.maximum(trials, 1e-30)
    return Bounded(np.minimum(low, value), value, np.maximum(high, value))


def difference(first: Bounded, second: Bounded) -> Bounded:
    """Bounds the difference of two independent proportions (Newcombe, 1998)."""
    value = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Bounded(value - down, value, value + up)


def least_ratio(top: Bounded, bottom: Bounded) -> Any:
    """Gives the lower bound on a ratio of two independent proportions (Donner and Zou, 2012)."""
    product = top.value * bottom.value
    top_term = top.low * (2 * top.value - top.low)
    bottom_term = bottom.high * (2 * bottom.value - bottom.high)
    root = np.sqrt(np.maximum(product**2 - top_term * bottom_term, 0))
    return top_term / (product + root + 1e-300)


def shuffles(rng: np.random.Generator, counts: np.ndarray) -> Iterator[np.ndarray]:
    """Permutes the rows' groups within each stratum, `DRAWS` times.

    Each group in turn draws its members from the rows that are left, one bin at a time.

    Args:
        rng: For the draws.
        counts: [strata, bins, groups] numbers of rows.

    Yields:
        [draws, strata, bins, groups] counts, a batch of draws at a time.
    """
    group_sizes = counts.sum(1).T  # [groups, strata]
    bin_sizes = counts.sum(2).T  # [bins, strata]
    for size in batches(counts.size):
        drawn = np.zeros((*counts.shape[::-1], size), np.int64)  # [groups, bins, strata, size]
        left = np.repeat(bin_sizes[..., None], size, axis=2)
        for group, members in enumerate(group_sizes[:-1]):
            wanted = np.repeat(members[:, None], size, axis=1)
            in_later_bins = left.sum(0)
            for index, in_bin in enumerate(left):
                in_later_bins -= in_bin
                drawn[group, index] = rng.hypergeometric(in_bin, in_later_bins, wanted)
                wanted -= drawn[group, index]
            left -= drawn[group]
        drawn[-1] = left
        yield drawn.T


def batches(values: int) -> list[int]:
    """Splits `DRAWS` into batches that fit in memory, given how many values each draw takes."""
    size = max(_VALUES_AT_ONCE // values, 1)
    return [min(size, DRAWS - start) for start in range(0, DRAWS, size)]


def chance(observed: Any, null: np.ndarray, more_is_fairer: bool = False) -> dict[str, float]:
    """Sums up a permutation test.

    Args:
        observed: The statistic on the real groups.
        null: [draws] the statistic on shuffled groups.
        more_is_fairer: Whether low values are the unfair ones.

    Returns:
        The "mean" of the shuffled values, the "limit" that one in twenty of them passes, and the
        "p_value" of the observed one.
    """
    sign = -1 if more_is_fairer else 1
    num_as_unfair = np.sum(sign * (null - observed) >= -1e-12)
    return {
        "mean": float(null.mean()),
        "limit": float(sign * np.quantile(sign * null, LEVEL)),
        "p_value": float((1 + num_as_unfair) / (1 + len(null))),
    }


def interval(low: Any, high: Any) -> list[float]:
    """Gives two ends as plain JSON, clipped: every metric with an interval lies from 0 to 1."""
    return np.clip([low, high], 0, 1).tolist()


def margin(variances: Any, rows: Any) -> Any:
    """Gives the 95% margins of error of means, by Student's t.

    Args:
        variances: The variance of each mean's rows, with no correction for bias.
        rows: The effective number of each mean's rows.

    Returns:
        Half the width of each interval.
    """
    dof = np.maximum(rows - 1, 1)
    return scipy.special.stdtrit(dof, 1 - TAIL) * np.sqrt(variances / dof)
