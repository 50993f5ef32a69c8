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
_SEEN = 1.64  # Deviations of the noise from which a count of clipped cells is taken for real.
_SURE = 3.0  # Deviations of the noise from which such a count is beyond doubt.


class Measured(NamedTuple):
    """Noisy sums over each segment's rows.

    Attributes:
        counts: [k, groups + 1] numbers of rows, with the last column for rows without a group.
        count_deviation: [] the standard deviation of the noise in each of `counts`.
        sums: [k, numbers] sums of values, scaled from -1 at the lower bound to 1 at the upper.
        missing: [k, numbers] counts of cells that have no value.
        below: [k, numbers] counts of cells under the lower bound.
        above: [k, numbers] counts of cells over the upper bound.
        levels: [k, levels] counts of cells that have each level.
        deviation: [] the standard deviation of the noise in `sums`, `missing` and `levels`.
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
    """Each segment's means and shares, as they are published.

    Each array is [k + 1, numbers + levels], and its last row is of all segments together.

    Attributes:
        values: A number's mean in its own unit, or a level's share.
        margins: 95% margins of error.
        may_be_lower: Whether cells were clipped from below, so that the true mean is lower.
        may_be_higher: Whether cells were clipped from above, so that the true mean is higher.
    """

    values: np.ndarray
    margins: np.ndarray
    may_be_lower: np.ndarray
    may_be_higher: np.ndarray


def measure(
    rows: Rows,
    clusters: Array,
    public: Public,
    k: int,
    answer: Answer,
    *,
    count_share: float,
    profile_share: float,
) -> Measured:
    """Releases each segment's counts by group, and its sums of every column.

    Args:
        rows: From `queries.chunked`, and not standardized.
        clusters: [chunks, size] each row's segment, or -1 for a row that gets none.
        public: What the schema says.
        k: The number of segments.
        answer: Adds the noise.
        count_share: The share of the budget for the counts by group.
        profile_share: The share of the budget for the sums.

    Returns:
        The noisy counts and sums.
    """
    query = queries.members(rows, clusters, k, len(public.group_names))
    counts, count_deviation = answer(query, 1, count_share)
    query = queries.profiles(rows, clusters, k, sum(public.widths))
    totals, deviation = answer(query, queries.profile_sensitivity(rows), profile_share)
    totals = totals / queries.PROFILE_GRID
    numbers = len(public.numbers)
    sums, missing, below, above = (totals[:, i * numbers : (i + 1) * numbers] for i in range(4))
    return Measured(
        counts=counts,
        count_deviation=count_deviation,
        sums=sums,
        missing=missing,
        below=below / queries.CLIPPED_VOTE,
        above=above / queries.CLIPPED_VOTE,
        levels=totals[:, 4 * numbers :],
        deviation=deviation / queries.PROFILE_GRID,
    )


def means(measured: Measured, public: Public) -> Means:
    """Turns noisy sums into means and shares with margins. It reads no row.

    Args:
        measured: From `measure`.
        public: What the schema says.

    Returns:
        The figures of each segment, and of all segments together.
    """
    k, groups = measured.counts.shape

    def with_total(table: Any) -> np.ndarray:
        table = np.asarray(table, float)
        return np.vstack([table, table.sum(0)])

    segments = np.append(np.ones(k), k)[:, None]  # How many segments' noise each row holds.
    sizes = with_total(measured.counts.sum(1, keepdims=True))
    size_variance = segments * groups * float(measured.count_deviation) ** 2
    variance = segments * float(measured.deviation) ** 2

    value_counts = sizes - with_total(measured.missing)
    centered, centered_margins = _ratio_with_margin(
        with_total(measured.sums), variance, value_counts, size_variance + variance, -1
    )
    middle = public.bounds.mean(1)
    half_range = np.ptp(public.bounds, axis=1) / 2
    shares, share_margins = _ratio_with_margin(
        with_total(measured.levels), variance, sizes, size_variance, 0
    )
    rounding = 1 / queries.PROFILE_GRID

    def is_seen(clipped: Any, opposite: Any) -> np.ndarray:
        """Whether the noisy counts show clipping at one bound, given those at the other."""
        z_scores = with_total(clipped) * queries.CLIPPED_VOTE / np.sqrt(variance)
        opposite_z_scores = with_total(opposite) * queries.CLIPPED_VOTE / np.sqrt(variance)
        is_real = (z_scores > _SURE) | (z_scores > np.maximum(opposite_z_scores, _SEEN))
        is_real[-1] |= (z_scores > _SURE).any(0)
        return np.hstack([is_real, np.zeros(shares.shape, bool)])

    return Means(
        np.hstack([middle + half_range * centered, shares]),
        np.hstack([half_range * (centered_margins + rounding), share_margins]),
        is_seen(measured.below, measured.above),
        is_seen(measured.above, measured.below),
    )


def _ratio_with_margin(
    numerator: np.ndarray,
    numerator_variance: Any,
    denominator: np.ndarray,
    denominator_variance: Any,
    least: float,
) -> tuple[np.ndarray, np.ndarray]:
    """A ratio of independent noisy sums that lies from `least` to 1, and a margin around it.

    The margin covers Fieller's (1954) interval: all r with |numerator - r denominator| within the
    noise. Its ends are the roots of a r² - 2 b r + c.
    """
    ratio = np.clip(numerator / np.maximum(denominator, 1e-9), least, 1)
    a = np.square(denominator) - MARGIN**2 * denominator_variance
    b = numerator * denominator
    c = np.square(numerator) - MARGIN**2 * numerator_variance
    is_bounded = (a > 0) & (denominator > 0)
    root = np.sqrt(np.maximum(np.square(b) - a * c, 0))
    ends = [(b + sign * root) / np.where(is_bounded, a, 1) for sign in (-1, 1)]
    low, high = (np.clip(end, least, 1) for end in ends)
    # An interval that the range cuts off is as wide on the other side, lest it shrink to a point.
    half_width = np.minimum((ends[1] - ends[0]) / 2, 1 - least)
    margin = np.maximum(np.maximum(ratio - low, high - ratio), half_width)
    return ratio, np.where(is_bounded, margin, np.maximum(ratio - least, 1 - ratio))
