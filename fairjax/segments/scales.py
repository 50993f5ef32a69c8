"""Each column's mean and deviation, and each group's size, from one noisy histogram of each."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.segments import queries
from fairjax.segments.reading import STEPS, Public, Rows

Answer = Callable[[Array, Any, float], tuple[Any, Any]]
"""Answers a query, as `gaussian.Secure` does.

It takes the query's chunks, its L2 sensitivity and its share of the budget. It returns the noisy
sum of the chunks, and the standard deviation of the noise.
"""

_BINS = 40  # Of each number's histogram, padded with empty bins to this many.
_EVEN_BINS = 12  # The bins of equal width, before finer ones are added near zero.
_DRAWN_ROWS = 4096  # The synthetic rows that `draw` makes.
_TAIL_SHARE = 0.35  # The part of this stage's budget that counts the tails again.
_FAR = 4  # The standard deviations from the mean at which a tail starts.
_CLEAR = 3.0  # A bin that stands fewer deviations of noise above zero is taken for empty.


class Scales(NamedTuple):
    """What the noisy histograms tell of the table.

    A point has p entries: a row's standardized numbers, and then its categories one-hot.

    Attributes:
        rows: [] the number of rows.
        noise: [] the standard deviation of the noise in each count.
        means: [numbers] each number's mean, in `STEPS` of its range.
        deviations: [numbers] each number's standard deviation, in the same steps.
        values: [numbers, bins] each bin's middle, standardized.
        chances: [numbers, bins] each bin's share of the rows.
        mean: [p] the mean point.
        variance: [] the points' mean squared distance from the mean point.
        group_sizes: [groups] the number of rows in each group.
    """

    rows: Array
    noise: Array
    means: Array
    deviations: Array
    values: Array
    chances: Array
    mean: Array
    variance: Array
    group_sizes: Array


def release(rows: Rows, public: Public, answer: Answer, share: float) -> Scales:
    """Releases a histogram of each column, and estimates the columns' scales from them.

    Args:
        rows: From `queries.chunked`.
        public: What the schema says.
        answer: Adds the noise.
        share: The share of the budget to spend.

    Returns:
        The scales, which depend on the rows only through noisy counts.
    """
    edges = np.array([*map(_edges, public.bounds)]).reshape(-1, _BINS + 1)
    # The edges that only pad a histogram are moved beyond every value.
    inner_edges = np.where(edges[:, 1:-1] < STEPS, np.ceil(edges[:, 1:-1]), 2 * STEPS)
    inner_edges = inner_edges.astype(np.int32)
    query = queries.histograms(rows, inner_edges, sum(public.widths), len(public.group_names))
    sensitivity = queries.histogram_sensitivity(rows) ** 0.5 * (1 + 1e-9)
    counts, noise = answer(query, sensitivity, (1 - _TAIL_SHARE) * share)
    bin_noise = jnp.full((len(edges), _BINS), noise)
    edges = edges.astype(np.float32)
    rough = _from_counts(counts, noise, bin_noise, edges, public.widths)
    if not len(edges):
        return rough

    # A few far rows can make most of an amount's variance, so they are counted again, more exactly.
    distances = jnp.abs(rough.values)
    query = queries.extremes(rows, inner_edges, distances)
    tail_counts, tail_noise = answer(query, 1, _TAIL_SHARE * share)
    # In the tails, the two counts of a bin are weighted by the inverses of their variances.
    tail_weight = (distances > _FAR) / (1 + jnp.square(queries.NUMBER_VOTES * tail_noise / noise))
    bin_counts = counts[: tail_counts.size].reshape(tail_counts.shape)
    bin_counts = bin_counts + tail_weight * (queries.NUMBER_VOTES * tail_counts - bin_counts)
    counts = jnp.append(bin_counts, counts[tail_counts.size :])
    bin_noise = bin_noise * jnp.sqrt(1 - tail_weight)
    return _from_counts(counts, noise, bin_noise, edges, public.widths)


def _edges(bounds: np.ndarray) -> np.ndarray:
    """[bins + 1] edges of a number's histogram, in `STEPS` of its public bounds.

    A short range gets one bin for each whole number. An amount gets bins that halve toward zero.
    """
    low, high = bounds
    if 2 <= high - low < _BINS - 1 and not (bounds % 1).any():
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, _EVEN_BINS + 1)
        if low < (high - low) / 50 and high > 0:
            halves = (high - low) / _EVEN_BINS / 2.0 ** np.arange(0, 13)
            near_zero = np.concatenate([halves, -halves])
            edges = np.union1d(edges, near_zero[(low < near_zero) & (near_zero < high)])
    steps = (edges - low) / (high - low) * STEPS
    return np.pad(steps, (0, _BINS + 1 - len(steps)), "edge")


@functools.partial(jax.jit, static_argnums=4)
def _from_counts(
    counts: Array, noise: Array, bin_noise: Array, edges: Array, widths: tuple[int, ...]
) -> Scales:
    """Estimates the scales from noisy `queries.histograms`, taking faint bins for empty."""
    starts = np.cumsum([len(edges) * _BINS, *widths])
    bin_counts, *level_counts, group_counts = jnp.split(counts, starts)
    rows = jnp.maximum(group_counts.sum(), 1)
    bin_widths = jnp.diff(edges)

    def shares(counts: Array, is_used: Any, threshold: Array) -> Array:
        clear_counts = (jnp.where(counts > threshold, counts, 0) + 1e-3) * is_used
        return clear_counts / clear_counts.sum(-1, keepdims=True)

    chances = shares(bin_counts.reshape(-1, _BINS), bin_widths > 0, _CLEAR * bin_noise)
    middles = (edges[:, :-1] + bin_widths / 2).clip(0, STEPS)
    means = jnp.sum(chances * middles, 1)
    deviations = jnp.sqrt(jnp.sum(chances * jnp.square(middles - means[:, None]), 1))
    least_deviation = STEPS * jnp.clip(0.25 * jnp.sqrt(noise / rows), 0.002, 0.2)
    deviations = jnp.maximum(deviations, least_deviation)
    level_shares = [shares(part, 1, noise) for part in level_counts]
    # A standardized number has a variance of 1, and a one-hot category of 1 - Σ share².
    variance = jnp.maximum(len(edges) + sum(1 - part @ part for part in level_shares), 0.1)
    values = (middles - means[:, None]) / deviations[:, None]
    mean = jnp.concatenate([0 * means, *level_shares])
    group_sizes = jnp.maximum(group_counts[:-1], 1)
    return Scales(rows, noise, means, deviations, values, chances, mean, variance, group_sizes)


def draw(key: Array, scales: Scales, widths: tuple[int, ...]) -> Array:
    """Draws synthetic points, each column independently from its released histogram.

    Args:
        key: A random key, which need not be secret.
        scales: The released scales.
        widths: The number of levels of each category.

    Returns:
        [4096, p] points.
    """
    num_numbers = len(scales.means)
    number_key, *category_keys = jax.random.split(key, 1 + len(widths))
    shape = _DRAWN_ROWS, num_numbers
    bins = jax.random.categorical(number_key, jnp.log(scales.chances), shape=shape)
    columns = [scales.values[jnp.arange(num_numbers), bins]]
    level_shares = jnp.split(scales.mean, np.cumsum([num_numbers, *widths])[:-1])[1:]
    for category_key, shares in zip(category_keys, level_shares, strict=True):
        levels = jax.random.categorical(category_key, jnp.log(shares), shape=(_DRAWN_ROWS,))
        columns.append(jax.nn.one_hot(levels, len(shares)))
    return jnp.hstack(columns)
