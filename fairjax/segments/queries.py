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

GRID, FARTHEST = 64, 40  # The latter in standard deviations.
WEIGHT = 64  # Of a row that is not clipped.
NUMBER_VOTES = 3  # A number's scale matters more than a level's share.
PROFILE_GRID = 1 << 16  # Steps from the middle of a number's bounds to either of them.
CLIPPED_VOTE = 0.75  # Of a clipped cell, where a missing one has 1.
_CHUNK, _SLOPE_GRID, _LONGEST = 4096, 512, 4095


class Linear(NamedTuple):
    """[p, m] slopes and [m] biases, in standard deviations."""

    slopes: Array
    bias: Array


def chunked(rows: Rows) -> Rows:
    """[chunks, size, ...] of [n, ...]. Padding has the group -1, and adds nothing to any sum."""
    more = -len(rows.groups) % _CHUNK or _CHUNK * (not len(rows.groups))
    padded = (np.concatenate([a, np.full((more, *a.shape[1:]), -1, np.int32)]) for a in rows)
    return Rows(*(a.reshape(len(a) // _CHUNK, _CHUNK, *a.shape[1:]) for a in padded))


@functools.partial(jax.jit, static_argnums=(2, 3))
def histograms(rows: Rows, edges: Array, levels: int, groups: int) -> Array:
    """Counts in each number's bins, of each level, and of each group with one for the rest.

    A row votes once in each column, or `NUMBER_VOTES` times in a number. `edges` is [numbers,
    bins - 1].
    """

    def query(rows: Rows) -> Array:
        is_row = (rows.groups >= 0).astype(jnp.int32)
        bins = (rows.numbers[..., None] >= edges).sum(-1)
        counts = jnp.zeros((len(edges), edges.shape[1] + 1), jnp.int32)
        counts = counts.at[jnp.arange(len(edges)), bins].add(NUMBER_VOTES * (rows.numbers >= 0))
        of_levels = jnp.zeros(levels + 1, jnp.int32).at[rows.levels].add(is_row[:, None])[:-1]
        of_groups = jnp.zeros(groups + 1, jnp.int32).at[rows.groups].add(is_row)
        return jnp.concatenate([counts.ravel(), of_levels, of_groups])

    return jax.lax.map(query, rows)


def histogram_sensitivity(rows: Rows) -> int:
    """The squared length of a row's part of `histograms`, at most."""
    return NUMBER_VOTES**2 * rows.numbers.shape[-1] + rows.levels.shape[-1] + 1


@jax.jit
def extremes(rows: Rows, edges: Array, distances: Array) -> Array:
    """[numbers, bins] counts, where a row votes only for the farthest of its bins.

    `distances` has each bin's from its column's mean. A row's part has length 1.
    """

    def query(rows: Rows) -> Array:
        bins = (rows.numbers[..., None] >= edges).sum(-1)
        column = jnp.where(rows.numbers < 0, -1, distances[jnp.arange(len(edges)), bins]).argmax(1)
        own, row = jnp.zeros(distances.shape, jnp.int32), jnp.arange(len(column))
        return own.at[column, bins[row, column]].add(1 * (rows.numbers[row, column] >= 0))

    return jax.lax.map(query, rows)


@jax.jit
def standardized(rows: Rows, means: Array, scales: Array) -> Rows:
    """The rows with their numbers on the `GRID`, where a missing one is zero."""
    steps = jnp.rint((rows.numbers - means.astype(jnp.int32)) * (GRID / scales))
    steps = _whole(steps, GRID * FARTHEST)
    return rows._replace(numbers=jnp.where(rows.numbers < 0, 0, steps))


@functools.partial(jax.jit, static_argnums=2)
def counts(rows: Rows, rule: Linear, groups: int) -> Array:
    """`members` of the clusters in which the rows have their lowest scores."""
    clusters = jax.lax.map(lambda rows: _scores(rows, rule).argmin(1), rows)
    return members(rows, clusters, len(rule.bias), groups)


@functools.partial(jax.jit, static_argnums=(2, 3))
def members(rows: Rows, clusters: Array, k: int, groups: int) -> Array:
    """[k, groups + 1] rows by cluster and group, less the cluster -1. A row adds 1 at most."""

    def query(groups_of_rows: Array, clusters: Array) -> Array:
        is_row = (groups_of_rows >= 0) & (clusters >= 0)
        return jnp.zeros((k, groups + 1), jnp.int32).at[clusters, groups_of_rows].add(1 * is_row)

    return jax.vmap(query)(rows.groups, clusters)


@functools.partial(jax.jit, static_argnums=(2, 3))
def profiles(rows: Rows, clusters: Array, k: int, levels: int) -> Array:
    """[k, 4 numbers + levels] sums by cluster of rows that are not standardized, in `PROFILE_GRID`.

    For the numbers they are of the values less the middle of their bounds, and of votes for being
    missing, clipped from below and clipped from above. Then come the votes for each level.
    """
    step, vote = STEPS // (2 * PROFILE_GRID), int(CLIPPED_VOTE * PROFILE_GRID)

    def query(chunk: tuple[Rows, Array]) -> Array:
        rows, clusters = chunk
        is_row, is_missing = (rows.groups >= 0) & (clusters >= 0), rows.numbers < 0
        values = jnp.where(is_missing, 0, (rows.numbers + step // 2) // step - PROFILE_GRID)
        parts = (
            values,
            PROFILE_GRID * is_missing,
            vote * (rows.beyond < 0),
            vote * (rows.beyond > 0),
        )
        of_numbers = jax.ops.segment_sum(jnp.hstack(parts) * is_row[:, None], clusters, k)
        of_levels = jnp.zeros((k, levels + 1), jnp.int32)
        of_levels = of_levels.at[clusters[:, None], rows.levels].add(PROFILE_GRID * is_row[:, None])
        return jnp.hstack([of_numbers, of_levels[:, :-1]])

    return jax.lax.map(query, (rows, clusters))


def profile_sensitivity(rows: Rows) -> float:
    """The length of a row's part of `profiles`, at most: when every number is clipped."""
    squares = (1 + CLIPPED_VOTE**2) * rows.numbers.shape[-1] + rows.levels.shape[-1]
    return PROFILE_GRID * math.sqrt(squares) * (1 + 1e-9)


def on_grid(radius: Array) -> Array:
    """The length that a row's part of `sums` or of `gradient` has at most, for this radius."""
    return WEIGHT * jnp.maximum(_whole(radius * GRID, _LONGEST), 1)


@jax.jit
def sums(rows: Rows, rule: Linear, centers: Array, radius: Array) -> Array:
    """[k, p] sums of each cluster's rows less its center, each clipped to `on_grid(radius)`."""
    centers, k = _points(centers, rows), len(centers)

    def query(rows: Rows) -> Array:
        clusters = _scores(rows, rule).argmin(1)
        offsets, lengths = _offsets(rows, centers, clusters)
        weights = jnp.minimum(on_grid(radius) // lengths, WEIGHT) * (rows.groups >= 0)
        of_numbers = jax.ops.segment_sum(weights[:, None] * offsets, clusters, k)
        totals = jax.ops.segment_sum(weights, clusters, k)
        of_levels = -totals[:, None] * centers[:, len(offsets.T) :]
        if of_levels.size:
            of_levels = of_levels.at[clusters[:, None], rows.levels].add(GRID * weights[:, None])
        return jnp.hstack([of_numbers, of_levels])

    return jax.lax.map(query, rows)


@jax.jit
def gradient(rows: Rows, estimate: Linear, mean: Array, radius: Array) -> Array:
    """[groups, p] sum of each row's error in its one-hot group times the row less the mean.

    Each row's part is clipped to `on_grid(radius)`. A row without a group has none.
    """
    mean, groups = _points(mean[None], rows), len(estimate.bias)

    def query(rows: Rows) -> Array:
        guesses = _scores(rows, estimate) // (GRID * _SLOPE_GRID // WEIGHT)
        truth = WEIGHT * (rows.groups[:, None] == jnp.arange(groups))
        errors = truth - guesses.clip(-WEIGHT, WEIGHT)
        errors *= ((rows.groups >= 0) & (rows.groups < groups))[:, None]
        offsets, lengths = _offsets(rows, mean, jnp.zeros_like(rows.groups))
        sizes, allowed = _length(jnp.square(errors).sum(1)), on_grid(radius) // lengths
        errors = jax.lax.div(errors * jnp.minimum(allowed, sizes)[:, None], sizes[:, None])
        of_levels = -mean[0, len(offsets.T) :, None] * errors.sum(0)
        if of_levels.size:
            of_levels = of_levels.at[rows.levels].add(GRID * errors[:, None])
        return jnp.vstack([offsets.T @ errors, of_levels]).T

    return jax.lax.map(query, rows)


def _scores(rows: Rows, linear: Linear) -> Array:
    """[n, m] in whole numbers. An overflow would garble only that row's own."""
    slopes, count = _whole(linear.slopes * _SLOPE_GRID, 1 << 17), rows.numbers.shape[1]
    scores = _whole(linear.bias * _SLOPE_GRID * GRID, 1 << 29) + rows.numbers @ slopes[:count]
    for levels in rows.levels.T:
        scores += GRID * slopes[count + levels]
    return scores


def _points(points: Array, rows: Rows) -> Array:
    """[m, p] points on the grid, within the range of the rows."""
    steps, count = _whole(points * GRID, GRID * FARTHEST), rows.numbers.shape[-1]
    return jnp.hstack([steps[:, :count], steps[:, count:].clip(0, GRID)])


def _offsets(rows: Rows, centers: Array, clusters: Array) -> tuple[Array, Array]:
    """Each row's numbers less its center's, and a whole number above its whole distance."""
    count = rows.numbers.shape[1]
    most = math.isqrt((1 << 30) // max(count, 1))  # So that the squares' sum can't overflow.
    offsets = (rows.numbers - centers[clusters, :count]).clip(-most, most)
    squares = jnp.square(offsets).sum(1) + jnp.square(centers[:, count:]).sum(1)[clusters]
    for levels in rows.levels.T:
        squares += GRID * (GRID - 2 * centers[clusters, count + levels])
    return offsets, _length(squares)


def _length(squares: Array) -> Array:
    """Above the square root, however that is rounded."""
    return jnp.sqrt(jnp.maximum(squares, 0)).astype(jnp.int32) + 2


def _whole(values: Array, most: int) -> Array:
    return jnp.rint(jnp.nan_to_num(values).clip(-most, most)).astype(jnp.int32)
