"""Every question that is put to the rows. Each is a pure function, and a sum of whole numbers.

A row's part of an answer depends on that row and on public arguments alone, and has a bounded
length. Sums are of int32 within chunks, none of which can overflow. They have a first axis of
chunks, which whoever adds the noise sums over.

A row is a point with `GRID` steps to a standard deviation: its numbers, and then its categories
one-hot. Those stay indices, so that a query's time grows with the columns and not the levels.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.segments.reading import STEPS, Rows

GRID = 64  # Steps to a standard deviation.
FARTHEST = 40  # The standard deviations from its mean at which a number is clipped.
WEIGHT = 64  # The weight of a row that is not clipped. A row is clipped by lowering its weight.
NUMBER_VOTES = 3  # A number's votes in its histogram: its scale matters more than a level's share.
PROFILE_GRID = 1 << 16  # Steps from the middle of a number's bounds to either of them.
CLIPPED_VOTE = 0.75  # The vote of a clipped cell in `profiles`, where a missing cell has 1.

# A chunk's sum is at most _CHUNK * WEIGHT * _LONGEST_RADIUS < 2³⁰, and so fits in int32.
_CHUNK = 4096  # Rows.
_LONGEST_RADIUS = 4095  # In steps of the grid.
_SLOPE_GRID = 512  # Steps to a slope of 1.


class Linear(NamedTuple):
    """m linear functions of a standardized row.

    Attributes:
        slopes: [p, m] for each standard deviation of a number, and for each level.
        bias: [m] the functions' values at the origin.
        if_blank: [columns, m] what each missing cell adds, if anything.
    """

    slopes: Array
    bias: Array
    if_blank: Array | None = None


def chunked(rows: Rows) -> Rows:
    """Splits the rows into chunks of one size, as every query takes them.

    Args:
        rows: [n, ...] arrays.

    Returns:
        [chunks, size, ...] arrays, with one chunk at least. The rows that pad the last chunk have
        the group -1, and add nothing to any sum.
    """
    count = len(rows.groups)
    padding = -count % _CHUNK if count else _CHUNK

    def split(array: np.ndarray) -> np.ndarray:
        row_shape = array.shape[1:]
        padded = np.concatenate([array, np.full((padding, *row_shape), -1, np.int32)])
        return padded.reshape(len(padded) // _CHUNK, _CHUNK, *row_shape)

    return Rows(*map(split, rows))


@functools.partial(jax.jit, static_argnums=(2, 3))
def histograms(rows: Rows, edges: Array, levels: int, groups: int) -> Array:
    """Counts the rows in each number's bins, with each level, and in each group.

    A row casts `NUMBER_VOTES` votes in each number that it has, one in each category, and one for
    its group.

    Args:
        rows: Chunked rows that are not standardized.
        edges: [numbers, bins - 1] the bins' inner edges, in `STEPS` of each number's range.
        levels: The number of levels of all categories together.
        groups: The number of groups.

    Returns:
        [chunks, numbers * bins + levels + groups + 1] votes, the last for rows without a group.
    """

    def query(rows: Rows) -> Array:
        is_row = (rows.groups >= 0).astype(jnp.int32)
        bins = (rows.numbers[..., None] >= edges).sum(-1)
        bin_votes = jnp.zeros((len(edges), edges.shape[1] + 1), jnp.int32)
        votes = NUMBER_VOTES * (rows.numbers >= 0)
        bin_votes = bin_votes.at[jnp.arange(len(edges)), bins].add(votes)
        level_votes = jnp.zeros(levels + 1, jnp.int32).at[rows.levels].add(is_row[:, None])[:-1]
        group_votes = jnp.zeros(groups + 1, jnp.int32).at[rows.groups].add(is_row)
        return jnp.concatenate([bin_votes.ravel(), level_votes, group_votes])

    return jax.lax.map(query, rows)


def histogram_sensitivity(rows: Rows) -> int:
    """Bounds the squared L2 norm of one row's part of `histograms`."""
    return NUMBER_VOTES**2 * rows.numbers.shape[-1] + rows.levels.shape[-1] + 1


@jax.jit
def extremes(rows: Rows, edges: Array, distances: Array) -> Array:
    """Counts each row in the one bin, over all its numbers, that lies farthest from the mean.

    A row's part has an L2 norm of 1 at most.

    Args:
        rows: Chunked rows that are not standardized.
        edges: [numbers, bins - 1] the bins' inner edges, as for `histograms`.
        distances: [numbers, bins] how far each bin lies from its column's mean.

    Returns:
        [chunks, numbers, bins] counts.
    """

    def query(rows: Rows) -> Array:
        bins = (rows.numbers[..., None] >= edges).sum(-1)
        cell_distances = distances[jnp.arange(len(edges)), bins]
        farthest = jnp.where(rows.numbers < 0, -1, cell_distances).argmax(1)
        row = jnp.arange(len(farthest))
        votes = 1 * (rows.numbers[row, farthest] >= 0)
        return jnp.zeros(distances.shape, jnp.int32).at[farthest, bins[row, farthest]].add(votes)

    return jax.lax.map(query, rows)


@jax.jit
def standardized(rows: Rows, means: Array, scales: Array) -> Rows:
    """Puts the rows' numbers on the `GRID`. The result is as private as the rows.

    Args:
        rows: Rows whose numbers are in `STEPS` of their ranges.
        means: [numbers] released means, in the same steps.
        scales: [numbers] released standard deviations, in the same steps.

    Returns:
        The rows with z-scores in steps of the `GRID`, clipped at `FARTHEST`. A missing number is 0.
    """
    steps = jnp.rint((rows.numbers - means.astype(jnp.int32)) * (GRID / scales))
    steps = _rounded(steps, GRID * FARTHEST)
    return rows._replace(numbers=jnp.where(rows.numbers < 0, 0, steps))


@functools.partial(jax.jit, static_argnums=2)
def counts(rows: Rows, rule: Linear, groups: int) -> Array:
    """Counts the rows by cluster and group, where a row joins the cluster of its lowest score.

    Args:
        rows: Chunked, standardized rows.
        rule: The k clusters' scores.
        groups: The number of groups.

    Returns:
        [chunks, k, groups + 1] counts, as `members` gives them.
    """
    clusters = jax.lax.map(lambda rows: _scores(rows, rule).argmin(1), rows)
    return members(rows, clusters, len(rule.bias), groups)


@functools.partial(jax.jit, static_argnums=(2, 3))
def members(rows: Rows, clusters: Array, k: int, groups: int) -> Array:
    """Counts the rows by cluster and group. A row adds 1 at most, to one entry.

    Args:
        rows: Chunked rows.
        clusters: [chunks, size] each row's cluster, or -1 for a row that is not counted.
        k: The number of clusters.
        groups: The number of groups.

    Returns:
        [chunks, k, groups + 1] counts, with the last column for rows without a group.
    """

    def query(groups_of_rows: Array, clusters: Array) -> Array:
        is_row = (groups_of_rows >= 0) & (clusters >= 0)
        return jnp.zeros((k, groups + 1), jnp.int32).at[clusters, groups_of_rows].add(1 * is_row)

    return jax.vmap(query)(rows.groups, clusters)


@functools.partial(jax.jit, static_argnums=(2, 3))
def profiles(rows: Rows, clusters: Array, k: int, levels: int) -> Array:
    """Sums each cluster's numbers, and counts its missing cells, clipped cells and levels.

    Args:
        rows: Chunked rows that are not standardized.
        clusters: [chunks, size] each row's cluster, or -1 for a row that is not counted.
        k: The number of clusters.
        levels: The number of levels of all categories together.

    Returns:
        [chunks, k, 4 * numbers + levels] sums, in steps of `PROFILE_GRID`. The numbers have four
        blocks: their values less the middle of their bounds, and votes for being missing, clipped
        from below and clipped from above. Then come the votes for each level.
    """
    step = STEPS // (2 * PROFILE_GRID)
    clipped_vote = int(CLIPPED_VOTE * PROFILE_GRID)

    def query(chunk: tuple[Rows, Array]) -> Array:
        rows, clusters = chunk
        is_row = (rows.groups >= 0) & (clusters >= 0)
        is_missing = rows.numbers < 0
        values = jnp.where(is_missing, 0, (rows.numbers + step // 2) // step - PROFILE_GRID)
        blocks = (
            values,
            PROFILE_GRID * is_missing,
            clipped_vote * (rows.beyond < 0),
            clipped_vote * (rows.beyond > 0),
        )
        number_sums = jax.ops.segment_sum(jnp.hstack(blocks) * is_row[:, None], clusters, k)
        level_votes = jnp.zeros((k, levels + 1), jnp.int32)
        votes = PROFILE_GRID * is_row[:, None]
        level_votes = level_votes.at[clusters[:, None], rows.levels].add(votes)
        return jnp.hstack([number_sums, level_votes[:, :-1]])

    return jax.lax.map(query, (rows, clusters))


def profile_sensitivity(rows: Rows) -> float:
    """Bounds the L2 norm of one row's part of `profiles`. A row clipped everywhere reaches it."""
    squares = (1 + CLIPPED_VOTE**2) * rows.numbers.shape[-1] + rows.levels.shape[-1]
    return PROFILE_GRID * math.sqrt(squares) * (1 + 1e-9)


def on_grid(radius: Array) -> Array:
    """Bounds the L2 norm of one row's part of `sums` or `gradient`, for this clipping radius."""
    return WEIGHT * jnp.maximum(_rounded(radius * GRID, _LONGEST_RADIUS), 1)


@jax.jit
def sums(rows: Rows, rule: Linear, centers: Array, radius: Array) -> Array:
    """Sums each cluster's offsets from its center, for a step of Lloyd's algorithm.

    Args:
        rows: Chunked, standardized rows.
        rule: The k clusters' scores. A row joins the cluster of its lowest.
        centers: [k, p] the clusters' centers.
        radius: The clipping radius, in standard deviations.

    Returns:
        [chunks, k, p] sums, with `GRID * WEIGHT` steps to a standard deviation. Each row's part is
        clipped to an L2 norm of `on_grid(radius)`.
    """
    k = len(centers)
    centers = _grid_points(centers, rows)

    def query(rows: Rows) -> Array:
        clusters = _scores(rows, rule).argmin(1)
        offsets, lengths = _offsets(rows, centers, clusters)
        weights = jnp.minimum(on_grid(radius) // lengths, WEIGHT) * (rows.groups >= 0)
        number_sums = jax.ops.segment_sum(weights[:, None] * offsets, clusters, k)
        total_weights = jax.ops.segment_sum(weights, clusters, k)
        level_sums = -total_weights[:, None] * centers[:, len(offsets.T) :]
        if level_sums.size:
            level_sums = level_sums.at[clusters[:, None], rows.levels].add(GRID * weights[:, None])
        return jnp.hstack([number_sums, level_sums])

    return jax.lax.map(query, rows)


@jax.jit
def gradient(rows: Rows, estimate: Linear, mean: Array, radius: Array) -> Array:
    """Sums the least-squares descent direction of a linear estimate of the group.

    A row's part is the outer product of (one-hot group - estimate) and (row - mean), clipped to
    an L2 norm of `on_grid(radius)`. A row without a group adds nothing.

    Args:
        rows: Chunked, standardized rows.
        estimate: The current estimate of each group's indicator.
        mean: [p] the released mean point.
        radius: The clipping radius, in standard deviations.

    Returns:
        [chunks, groups, p] sums, with `GRID * WEIGHT` steps to a unit.
    """
    mean = _grid_points(mean[None], rows)
    groups = len(estimate.bias)

    def query(rows: Rows) -> Array:
        estimates = _scores(rows, estimate) // (GRID * _SLOPE_GRID // WEIGHT)
        truth = WEIGHT * (rows.groups[:, None] == jnp.arange(groups))
        errors = truth - estimates.clip(-WEIGHT, WEIGHT)
        errors *= ((rows.groups >= 0) & (rows.groups < groups))[:, None]
        offsets, lengths = _offsets(rows, mean, jnp.zeros_like(rows.groups))
        error_norms = _norm_bound(jnp.square(errors).sum(1))
        allowed_norms = on_grid(radius) // lengths
        clipped_norms = jnp.minimum(allowed_norms, error_norms)
        # `lax.div` rounds toward zero, so that rounding never lengthens a row's part.
        errors = jax.lax.div(errors * clipped_norms[:, None], error_norms[:, None])
        level_sums = -mean[0, len(offsets.T) :, None] * errors.sum(0)
        if level_sums.size:
            level_sums = level_sums.at[rows.levels].add(GRID * errors[:, None])
        return jnp.vstack([offsets.T @ errors, level_sums]).T

    return jax.lax.map(query, rows)


def _scores(rows: Rows, linear: Linear) -> Array:
    """[n, m] values of the functions, in whole numbers. An overflow garbles only its own row."""
    slopes = _rounded(linear.slopes * _SLOPE_GRID, 1 << 17)
    num_numbers = rows.numbers.shape[1]
    bias = _rounded(linear.bias * _SLOPE_GRID * GRID, 1 << 29)
    scores = bias + rows.numbers @ slopes[:num_numbers]
    for levels in rows.levels.T:
        scores += GRID * slopes[num_numbers + levels]
    if linear.if_blank is not None:
        scores += rows.blanks @ _rounded(linear.if_blank * _SLOPE_GRID * GRID, 1 << 26)
    return scores


def _grid_points(points: Array, rows: Rows) -> Array:
    """[m, p] points on the grid, within the range of the rows."""
    steps = _rounded(points * GRID, GRID * FARTHEST)
    num_numbers = rows.numbers.shape[-1]
    return jnp.hstack([steps[:, :num_numbers], steps[:, num_numbers:].clip(0, GRID)])


def _offsets(rows: Rows, centers: Array, clusters: Array) -> tuple[Array, Array]:
    """Each row's numbers less its center's, and a bound on its distance, categories included."""
    num_numbers = rows.numbers.shape[1]
    # Offsets are clipped so that the sum of their squares can't overflow.
    most = math.isqrt((1 << 30) // max(num_numbers, 1))
    offsets = (rows.numbers - centers[clusters, :num_numbers]).clip(-most, most)
    offsets = jnp.where(rows.blanks[:, :num_numbers] > 0, 0, offsets)  # A blank moves no center.
    # For a one-hot vector e and shares c, |e - c|² = |c|² + 1 - 2 c[level].
    squared_shares = jnp.square(centers[:, num_numbers:]).sum(1)
    squares = jnp.square(offsets).sum(1) + squared_shares[clusters]
    for levels in rows.levels.T:
        squares += GRID * (GRID - 2 * centers[clusters, num_numbers + levels])
    return offsets, _norm_bound(squares)


def _norm_bound(squares: Array) -> Array:
    """A whole number above the square root, however the root is rounded."""
    return jnp.sqrt(jnp.maximum(squares, 0)).astype(jnp.int32) + 2


def _rounded(values: Array, most: int) -> Array:
    """The nearest int32 within ±most, where NaN is 0."""
    return jnp.rint(jnp.nan_to_num(values).clip(-most, most)).astype(jnp.int32)
