"""Posterior means of the weights of a graph in which every pair is an edge, such as a kernel.

There the edges say nothing, and weights are seldom log-normal. So the prior is a histogram that is
fitted to the noisy weights. It leans toward heavy weights for the pairs whose ends are close to the
same others, by as much as the data bear out.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.edges import Edges, map_blocks

_BINS = 16
_FIT_EDGES = 32768
_PLAIN_STEPS, _LEANING_STEPS = 40, 25


@functools.partial(jax.jit, static_argnames="n")
@jax.default_matmul_precision("highest")
def posterior_weights(noisy: Edges, n: int, noise_scale: ArrayLike, min_weight: ArrayLike) -> Edges:
    """The edges with each noisy weight replaced by the posterior mean. No weight is much over 1."""
    scale = jnp.maximum(noise_scale, 1e-12)
    excess = jnp.maximum(noisy.weights - min_weight, 0) * noisy.real  # All below are alike.
    top = jnp.maximum(excess.max(), scale) + scale
    bounds = jnp.append(0, jnp.geomspace(jnp.minimum(scale / 32, top / 1e3), top, _BINS))
    low, high = bounds[:-1, None], bounds[1:, None]
    heaviness = jnp.log(min_weight + (low + high) / 2 + scale / 4)

    size = min(len(excess), _FIT_EDGES)
    sample = (jnp.arange(size) * jnp.maximum(noisy.length / size, 1)).astype(jnp.int32)
    closeness, real = _closeness(noisy, n), noisy.real[sample]
    ladder = jnp.sort(jnp.where(real, closeness[sample], jnp.inf))

    def leanings(closeness: Array) -> Array:
        rank = jnp.minimum(jnp.searchsorted(ladder, closeness) + 0.5, real.sum()) / (real.sum() + 1)
        return jnp.stack([jnp.ones_like(rank), rank - 0.5, -jnp.log1p(-rank) - 1], axis=1)

    evidence = _log_likelihood(excess[sample], low, high, scale)
    design = leanings(closeness[sample])
    log_prior, slopes = _fit(evidence, design, real, heaviness)

    def posterior_mean(excess: Array, closeness: Array) -> Array:
        lean = heaviness * (leanings(closeness) @ slopes)
        posterior = jax.nn.softmax(log_prior + lean + _log_likelihood(excess, low, high, scale), 0)
        # In a bin far wider than the noise, the weight is where it was seen.
        middle, sharpness = (low + high) / 2, 1 / (1 + 24 * (scale / (high - low)) ** 2)
        return jnp.sum(posterior * (middle + sharpness * (jnp.clip(excess, low, high) - middle)), 0)

    means = min_weight + map_blocks(posterior_mean, excess, closeness)
    return noisy._replace(weights=jnp.where(noisy.real, means, 0))


def _closeness(noisy: Edges, n: int) -> Array:
    """[capacity] the covariance of the two ends' weights to all other nodes."""
    clipped = jnp.maximum(noisy.weights, 0)
    centered = (clipped - clipped.sum() / jnp.maximum(noisy.length, 1)) * noisy.real
    half = jnp.zeros((n, n), clipped.dtype).at[noisy.sources, noisy.targets].set(centered)
    return ((half + half.T) @ (half + half.T))[noisy.sources, noisy.targets]


def _log_likelihood(seen: Array, low: Array, high: Array, scale: Array) -> Array:
    """[bins, m] log density of what was seen, for a weight anywhere in the bin; less a constant."""
    nearest = jnp.clip(seen, low, high)
    mass = -jnp.expm1((low - nearest) / scale) - jnp.expm1((nearest - high) / scale)
    return jnp.log(mass / (high - low) + 1e-30) - jnp.abs(seen - nearest) / scale


def _fit(evidence: Array, design: Array, real: Array, heaviness: Array) -> tuple[Array, Array]:
    """The histogram's [bins, 1] log shares by EM, and then with it the lean by Fisher scoring."""

    def improve(number: Array, fit: tuple[Array, Array]) -> tuple[Array, Array]:
        log_prior, slopes = fit
        logits = log_prior + heaviness * (design @ slopes)
        prior, posterior = (jax.nn.softmax(each, 0) * real for each in (logits, logits + evidence))
        scores = design * jnp.sum((posterior - prior) * heaviness, axis=0)[:, None]
        information = scores.T @ scores + jnp.eye(len(slopes))
        step = jnp.linalg.solve(information, scores.sum(0) - slopes)
        step *= (number >= _PLAIN_STEPS) / jnp.maximum(1, 2 * jnp.abs(step).max())
        counts = (each.sum(1, keepdims=True) + 0.01 for each in (posterior, prior))
        return log_prior + jnp.log(jnp.divide(*counts)), slopes + step

    start = -jnp.log(_BINS * jnp.ones_like(heaviness)) - 0.5 * heaviness, jnp.zeros_like(design[0])
    return jax.lax.fori_loop(0, _PLAIN_STEPS + _LEANING_STEPS, improve, start)
