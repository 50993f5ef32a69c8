"""Posterior means of the weights of a graph in which every pair is an edge, such as a kernel.

There the edges say nothing, and weights are seldom log-normal. So the prior is a histogram that is
fitted to the noisy weights. It is tilted toward heavy weights for the pairs whose ends are close to
the same others, by as much as the data bear out.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.edges import Edges, map_blocks

_BINS = 16
_FIT_EDGES = 32768
# The histogram is first fitted alone, and then together with its tilt.
_PLAIN_STEPS = 40
_TILTED_STEPS = 25


@functools.partial(jax.jit, static_argnames="n")
@jax.default_matmul_precision("highest")
def posterior_weights(noisy: Edges, n: int, noise_scale: ArrayLike, min_weight: ArrayLike) -> Edges:
    """Denoises the weights of a nearly complete graph, under a prior that is a tilted histogram.

    Args:
        noisy: The released edges, scaled so that no weight is much over 1.
        n: The number of nodes, with any padding.
        noise_scale: The scale of the Laplace noise, in the weights' unit.
        min_weight: The public lower bound on the true weights, in the same unit.

    Returns:
        The same edges, each with the posterior mean of its true weight.
    """
    scale = jnp.maximum(noise_scale, 1e-12)
    # Under Laplace noise, all values below the least weight say the same of the true one.
    excess = jnp.maximum(noisy.weights - min_weight, 0) * noisy.is_edge
    top = jnp.maximum(excess.max(), scale) + scale
    bounds = jnp.append(0, jnp.geomspace(jnp.minimum(scale / 32, top / 1e3), top, _BINS))
    low = bounds[:-1, None]
    high = bounds[1:, None]
    log_bin_weights = jnp.log(min_weight + (low + high) / 2 + scale / 4)

    # Evenly spaced edges stand in for all of them in the fit.
    size = min(len(excess), _FIT_EDGES)
    sample = (jnp.arange(size) * jnp.maximum(noisy.length / size, 1)).astype(jnp.int32)
    closeness = _closeness(noisy, n)
    is_edge = noisy.is_edge[sample]
    sorted_closeness = jnp.sort(jnp.where(is_edge, closeness[sample], jnp.inf))

    def covariates(closeness: Array) -> Array:
        """[m, 3] a constant, and two centered functions of each edge's quantile of closeness."""
        rank = jnp.searchsorted(sorted_closeness, closeness) + 0.5
        quantile = jnp.minimum(rank, is_edge.sum()) / (is_edge.sum() + 1)
        columns = [jnp.ones_like(quantile), quantile - 0.5, -jnp.log1p(-quantile) - 1]
        return jnp.stack(columns, axis=1)

    log_likelihood = _log_likelihood(excess[sample], low, high, scale)
    design = covariates(closeness[sample])
    log_prior, slopes = _fit(log_likelihood, design, is_edge, log_bin_weights)

    def posterior_mean(excess: Array, closeness: Array) -> Array:
        tilt = log_bin_weights * (covariates(closeness) @ slopes)
        posterior = jax.nn.softmax(log_prior + tilt + _log_likelihood(excess, low, high, scale), 0)
        # In a bin far wider than the noise, the weight is where it was seen. In a far narrower
        # bin, it is in the middle.
        middle = (low + high) / 2
        reliability = 1 / (1 + 24 * (scale / (high - low)) ** 2)
        bin_means = middle + reliability * (jnp.clip(excess, low, high) - middle)
        return jnp.sum(posterior * bin_means, axis=0)

    means = min_weight + map_blocks(posterior_mean, excess, closeness)
    return noisy._replace(weights=jnp.where(noisy.is_edge, means, 0))


def _closeness(noisy: Edges, n: int) -> Array:
    """[capacity] the covariance of the two ends' weights to all other nodes."""
    clipped = jnp.maximum(noisy.weights, 0)
    centered = (clipped - clipped.sum() / jnp.maximum(noisy.length, 1)) * noisy.is_edge
    upper = jnp.zeros((n, n), clipped.dtype).at[noisy.sources, noisy.targets].set(centered)
    matrix = upper + upper.T
    return (matrix @ matrix)[noisy.sources, noisy.targets]


def _log_likelihood(observed: Array, low: Array, high: Array, scale: Array) -> Array:
    """[bins, m] log density of each observation, less a constant, for a weight uniform in a bin."""
    nearest = jnp.clip(observed, low, high)
    mass = -jnp.expm1((low - nearest) / scale) - jnp.expm1((nearest - high) / scale)
    return jnp.log(mass / (high - low) + 1e-30) - jnp.abs(observed - nearest) / scale


def _fit(
    log_likelihood: Array, design: Array, is_edge: Array, log_bin_weights: Array
) -> tuple[Array, Array]:
    """The histogram's [bins, 1] log shares by EM, and its tilt's [3] slopes by Fisher scoring."""

    def improve(number: Array, params: tuple[Array, Array]) -> tuple[Array, Array]:
        log_prior, slopes = params
        logits = log_prior + log_bin_weights * (design @ slopes)
        prior = jax.nn.softmax(logits, axis=0) * is_edge
        posterior = jax.nn.softmax(logits + log_likelihood, axis=0) * is_edge
        scores = design * jnp.sum((posterior - prior) * log_bin_weights, axis=0)[:, None]
        information = scores.T @ scores + jnp.eye(len(slopes))
        step = jnp.linalg.solve(information, scores.sum(0) - slopes)
        step *= (number >= _PLAIN_STEPS) / jnp.maximum(1, 2 * jnp.abs(step).max())
        posterior_counts = posterior.sum(1, keepdims=True) + 0.01
        prior_counts = prior.sum(1, keepdims=True) + 0.01
        return log_prior + jnp.log(posterior_counts / prior_counts), slopes + step

    first_log_prior = -jnp.log(_BINS * jnp.ones_like(log_bin_weights)) - 0.5 * log_bin_weights
    start = first_log_prior, jnp.zeros_like(design[0])
    return jax.lax.fori_loop(0, _PLAIN_STEPS + _TILTED_STEPS, improve, start)
