"""What a release says of its segments: noisy counts and means, and margins that cover them.

Rows come with the clusters that the released model gives them, so each figure is of the segments as
they are deployed. A mean is of the cells that have a value, each held to the schema's bounds. No
row is clipped any further, so the noise is a mean's only error.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from fairjax.segments import queries
from fairjax.segments.reading import Public, Rows
from fairjax.segments.scales import Answer

MARGIN = 1.96  # Deviations of the noise that cover it 19 times in 20.
# Deviations from which a count of clipped cells is taken for real, and is beyond doubt.
_SEEN, _SURE = 1.64, 3.0


class Measured(NamedTuple):
    """Noisy sums over each segment's rows.

    Attributes:
        counts: [k, groups + 1] rows, the last of those without a group.
        count_deviation: [] of the noise in each of those.
        sums: [k, numbers] of values, on a scale from -1 at the least bound to 1 at the greatest.
        missing: [k, numbers] cells that have no value.
        below: [k, numbers] cells under the least bound.
        above: [k, numbers] cells over the greatest.
        levels: [k, levels] cells that have each level.
        deviation: [] of the noise in `sums`, `missing` and `levels`.
    """

    counts: Any
    count_deviation: Any
    sums: Any
    missing: Any
    below: Any
    above: Any
    levels: Any
    deviation: Any


class Means(NamedTuple):
    """[k + 1, numbers + levels] each; the last row is of all segments together.

    Attributes:
        values: A number's mean in its own unit, or a level's share.
        margins: 95% margins of error.
        may_be_lower: Whether cells were clipped from below, so that the true mean is lower.
        may_be_higher: Likewise, from above.
    """

    values: np.ndarray
    margins: np.ndarray
    may_be_lower: np.ndarray
    may_be_higher: np.ndarray


def measure(
    rows: Rows, clusters: Array, public: Public, k: int, answer: Answer, shares: tuple[float, float]
) -> Measured:
    """Those of `queries.chunked` rows, for these shares of the budget: the counts' and the rest's.

    `clusters` is [chunks, size], with -1 for a row that gets none.
    """
    tables = queries.members(rows, clusters, k, len(public.group_names))
    counts, count_deviation = answer(tables, 1, shares[0])
    query = queries.profiles(rows, clusters, k, sum(public.widths))
    totals, deviation = answer(query, queries.profile_sensitivity(rows), shares[1])
    numbers = len(public.numbers)
    totals, deviation = totals / queries.PROFILE_GRID, deviation / queries.PROFILE_GRID
    sums, missing, below, above = (totals[:, i * numbers : (i + 1) * numbers] for i in range(4))
    clipped = below / queries.CLIPPED_VOTE, above / queries.CLIPPED_VOTE
    levels = totals[:, 4 * numbers :]
    return Measured(counts, count_deviation, sums, missing, *clipped, levels, deviation)


def means(measured: Measured, public: Public) -> Means:
    """Each segment's means and shares, and those of all rows."""
    k, groups = measured.counts.shape

    def with_total(table: Any) -> np.ndarray:
        table = np.asarray(table, float)
        return np.vstack([table, table.sum(0)])

    segments = np.append(np.ones(k), k)[:, None]  # How many segments' noise each row holds.
    sizes = with_total(measured.counts.sum(1, keepdims=True))
    size_variance = segments * groups * float(measured.count_deviation) ** 2
    variance = segments * float(measured.deviation) ** 2

    known = sizes - with_total(measured.missing)
    centered, spread = _ratio(
        with_total(measured.sums), variance, known, size_variance + variance, -1
    )
    middle, half_range = public.bounds.mean(1), np.ptp(public.bounds, axis=1) / 2
    shares, share_margins = _ratio(with_total(measured.levels), variance, sizes, size_variance, 0)
    rounding = 1 / queries.PROFILE_GRID

    def is_seen(clipped: Any, opposite: Any) -> np.ndarray:
        evidence, other = (
            with_total(cells) * queries.CLIPPED_VOTE / np.sqrt(variance)
            for cells in (clipped, opposite)
        )
        is_real = (evidence > _SURE) | (evidence > np.maximum(other, _SEEN))
        is_real[-1] |= (evidence > _SURE).any(0)
        return np.hstack([is_real, np.zeros(shares.shape, bool)])

    return Means(
        np.hstack([middle + half_range * centered, shares]),
        np.hstack([half_range * (spread + rounding), share_margins]),
        is_seen(measured.below, measured.above),
        is_seen(measured.above, measured.below),
    )


def _ratio(
    top: np.ndarray, top_variance: Any, bottom: np.ndarray, bottom_variance: Any, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """A ratio of independent noisy sums that lies from `least` to 1, and a margin around it.

    The margin covers Fieller's (1954) interval: all r with |top - r bottom| within the noise.
    """
    ratio = np.clip(top / np.maximum(bottom, 1e-9), least, 1)
    lead = np.square(bottom) - MARGIN**2 * bottom_variance
    is_bounded = (lead > 0) & (bottom > 0)
    rest = np.square(top) - MARGIN**2 * top_variance
    root = np.sqrt(np.maximum(np.square(top * bottom) - lead * rest, 0))
    ends = [(top * bottom + sign * root) / np.where(is_bounded, lead, 1) for sign in (-1, 1)]
    low, high = (np.clip(end, least, 1) for end in ends)
    # An interval that the range cuts off is as wide on the other side, lest it shrink to a point.
    width = np.minimum((ends[1] - ends[0]) / 2, 1 - least)
    margin = np.maximum(np.maximum(ratio - low, high - ratio), width)
    return ratio, np.where(is_bounded, margin, np.maximum(ratio - least, 1 - ratio))
