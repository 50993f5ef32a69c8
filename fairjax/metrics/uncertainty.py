"""What every interval and test is made of: bounds on proportions, and shuffles of counted rows.

Only counts are ever drawn again, so a million rows take no longer than a thousand.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

DRAWS = 400
LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
LEAST_CELL = 5

_VALUES_AT_ONCE = 1 << 22


class Estimate(NamedTuple):
    """A metric on the cells that are judged, its interval, and what chance would make of it."""

    value: float
    interval: list[float]
    chance: dict[str, float] | None = None


class Bounded(NamedTuple):
    """Proportions, with a bound below and above each."""

    low: Any
    value: Any
    high: Any


def large_cells(counts: np.ndarray) -> np.ndarray:
    """Which of [strata, groups] cells have enough rows, actual and expected, to compare means.

    A cell needs another beside it to be compared with. If that leaves none, there is no finding
    for small cells to hide, and all count.
    """
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / max(counts.sum(), 1)
    large = (expected >= LEAST_CELL) & (counts >= LEAST_CELL)
    if not (large.sum(1) > 1).any():
        large = counts > 0
    return large & (large.sum(1, keepdims=True) > 1)


def proportion(hits: Any, trials: Any, tail: float = TAIL) -> Bounded:
    """Jeffreys's bounds, each of which is passed with that probability."""
    a, b = hits + 0.5, trials - hits + 0.5
    low, high = scipy.special.betaincinv(a, b, tail), 1 - scipy.special.betaincinv(b, a, tail)
    value = hits / np.maximum(trials, 1e-30)
    return Bounded(np.minimum(low, value), value, np.maximum(high, value))


def least_ratio(top: Bounded, bottom: Bounded) -> Any:
    """The lower bound on a ratio of two independent proportions (Donner and Zou, 2012)."""
    product, below = top.value * bottom.value, top.low * (2 * top.value - top.low)
    above = bottom.high * (2 * bottom.value - bottom.high)
    return below / (product + np.sqrt(np.maximum(product**2 - below * above, 0)) + 1e-300)


def shuffles(rng: np.random.Generator, counts: np.ndarray) -> Iterator[np.ndarray]:
    """[strata, bins, groups] counts after dealing out each stratum's groups again at random.

    There are `DRAWS` of them, a few at a time along a first axis.
    """
    for size in batches(counts.size):
        dealt = np.zeros((*counts.shape[::-1], size), np.int64)  # [groups, bins, strata, size]
        left = np.repeat(counts.sum(2).T[..., None], size, axis=2)
        for group, members in enumerate(counts.sum(1).T[:-1]):
            wanted, others = np.repeat(members[:, None], size, axis=1), left.sum(0)
            for index, own in enumerate(left):
                others -= own
                dealt[group, index] = rng.hypergeometric(own, others, wanted)
                wanted -= dealt[group, index]
            left -= dealt[group]
        dealt[-1] = left
        yield dealt.T


def batches(values: int) -> list[int]:
    """Numbers of draws that add up to `DRAWS`, where each draw takes so many values."""
    size = max(_VALUES_AT_ONCE // values, 1)
    return [min(size, DRAWS - start) for start in range(0, DRAWS, size)]


def chance(observed: Any, null: np.ndarray, more_is_fairer: bool = False) -> dict[str, float]:
    """The "mean" of shuffled values, the "limit" passed once in twenty, and the real "p_value"."""
    sign = -1 if more_is_fairer else 1
    return {
        "mean": float(null.mean()),
        "limit": float(sign * np.quantile(sign * null, LEVEL)),
        "p_value": float((1 + np.sum(sign * (null - observed) >= -1e-12)) / (1 + len(null))),
    }


def interval(low: Any, high: Any) -> list[float]:
    """Two ends as plain JSON. Every metric that has an interval lies from 0 to 1."""
    return np.clip([low, high], 0, 1).tolist()


def margin(variances: Any, rows: Any) -> Any:
    """The 95% margins of error of means, from their rows' variances."""
    free = np.maximum(rows - 1, 1)
    return scipy.special.stdtrit(free, 1 - TAIL) * np.sqrt(variances / free)
