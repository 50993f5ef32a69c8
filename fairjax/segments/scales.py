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
"""From a query's chunks, its sensitivity and its share, to its noisy sum and that noise's size."""

_BINS, _EVEN_BINS, _DRAWN_ROWS = 40, 12, 4096
_TAIL_SHARE, _FAR = 0.35, 4  # The latter in standard deviations.
_CLEAR = 3.0  # A bin that stands fewer deviations of noise above zero is taken for empty.


class Scales(NamedTuple):
    """What the histograms tell. Numbers are in `STEPS` of their range, and points standardized.

    Attributes:
        rows: [] their number.
        noise: [] the deviation of each count.
        means: [numbers].
        deviations: [numbers].
        values: [numbers, bins] each bin's middle, standardized.
        chances: [numbers, bins] each bin's share.
        mean: [p] the mean point.
        variance: [] the points' mean squared distance from it.
        group_sizes: [groups].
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
    """Those of `queries.chunked` rows, for this share of the budget."""
    edges = np.array([*map(_edges, public.bounds)]).reshape(-1, _BINS + 1)
    inner = np.where(edges[:, 1:-1] < STEPS, np.ceil(edges[:, 1:-1]), 2 * STEPS).astype(np.int32)
    counts = queries.histograms(rows, inner, sum(public.widths), len(public.group_names))
    sensitivity = queries.histogram_sensitivity(rows) ** 0.5 * (1 + 1e-9)
    counts, noise = answer(counts, sensitivity, (1 - _TAIL_SHARE) * share)
    noises, edges = jnp.full((len(edges), _BINS), noise), edges.astype(np.float32)
    known = _from_counts(counts, noise, noises, edges, public.widths)
    if not len(edges):
        return known
    # A few far rows can make most of an amount's variance, so they are counted again, more exactly.
    distances = jnp.abs(known.values)
    far, far_noise = answer(queries.extremes(rows, inner, distances), 1, _TAIL_SHARE * share)
    trust = (distances > _FAR) / (1 + jnp.square(queries.NUMBER_VOTES * far_noise / noise))
    first = counts[: far.size].reshape(far.shape)
    both = jnp.append(first + trust * (queries.NUMBER_VOTES * far - first), counts[far.size :])
    return _from_counts(both, noise, noises * jnp.sqrt(1 - trust), edges, public.widths)


def _edges(bounds: np.ndarray) -> np.ndarray:
    """One bin for each whole number of a short range. Amounts get bins that halve toward zero."""
    low, high = bounds
    if 2 <= high - low < _BINS - 1 and not (bounds % 1).any():
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, _EVEN_BINS + 1)
        if low < (high - low) / 50 and high > 0:
            halves = (high - low) / _EVEN_BINS / 2.0 ** np.arange(0, 13)
            more = np.concatenate([halves, -halves])
            edges = np.union1d(edges, more[(low < more) & (more < high)])
    steps = (edges - low) / (high - low) * STEPS
    return np.pad(steps, (0, _BINS + 1 - len(steps)), "edge")


@functools.partial(jax.jit, static_argnums=4)
def _from_counts(
    counts: Array, noise: Array, bin_noise: Array, edges: Array, widths: tuple[int, ...]
) -> Scales:
    bins, *categories, groups = jnp.split(counts, np.cumsum([len(edges) * _BINS, *widths]))
    rows, sizes = jnp.maximum(groups.sum(), 1), jnp.diff(edges)

    def shares(counts: Array, is_used: Any, least: Array) -> Array:
        kept = (jnp.where(counts > least, counts, 0) + 1e-3) * is_used
        return kept / kept.sum(-1, keepdims=True)

    chances = shares(bins.reshape(-1, _BINS), sizes > 0, _CLEAR * bin_noise)
    middles = (edges[:, :-1] + sizes / 2).clip(0, STEPS)
    means = jnp.sum(chances * middles, 1)
    deviations = jnp.sqrt(jnp.sum(chances * jnp.square(middles - means[:, None]), 1))
    least_deviation = STEPS * jnp.clip(0.25 * jnp.sqrt(noise / rows), 0.002, 0.2)
    deviations = jnp.maximum(deviations, least_deviation)
    levels = [shares(own, 1, noise) for own in categories]
    variance = jnp.maximum(len(edges) + sum(1 - own @ own for own in levels), 0.1)
    values = (middles - means[:, None]) / deviations[:, None]
    mean = jnp.concatenate([0 * means, *levels])
    group_sizes = jnp.maximum(groups[:-1], 1)
    return Scales(rows, noise, means, deviations, values, chances, mean, variance, group_sizes)


def draw(key: Array, known: Scales, widths: tuple[int, ...]) -> Array:
    """Points whose columns are drawn independently from the histograms."""
    count, keys = len(known.means), iter(jax.random.split(key, 1 + len(widths)))
    bins = jax.random.categorical(next(keys), jnp.log(known.chances), shape=(_DRAWN_ROWS, count))
    parts = [known.values[jnp.arange(count), bins]]
    for shares in jnp.split(known.mean, np.cumsum([count, *widths])[:-1])[1:]:
        levels = jax.random.categorical(next(keys), jnp.log(shares), shape=(_DRAWN_ROWS,))
        parts.append(jax.nn.one_hot(levels, len(shares)))
    return jnp.hstack(parts)
