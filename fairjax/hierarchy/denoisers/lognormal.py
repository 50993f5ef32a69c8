"""Posterior means of the true weights, from noisy weights and public structure.

Dasgupta's cost is linear in the weights, so the tree that is cheapest on their posterior means
is cheapest in expectation. The model, fitted to the noisy weights by empirical Bayes, is

    weight = max(min_weight, exp(u)),   u ~ Normal(covariates @ coefficients, spread²).

Its integrals are taken at points placed by both the prior and the noise, so one rule serves
whether the noise is far wider than the weights or far narrower.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.edges import Edges, map_blocks, neighbor_sum, take

_FIT_EDGES = 8192
_FIT_STEPS = 12
_POINTS = 10
_LOGISTIC_QUANTILES = np.log(np.arange(0.5, _POINTS) / np.arange(_POINTS - 0.5, 0, -1), dtype="f")


class _Hyperprior(NamedTuple):
    """Independent normal beliefs about the coefficients, and last about log(spread)."""

    mean: Array
    deviation: Array


class _Quadrature(NamedTuple):
    """Points for integrating over each edge's u. Every field is [points, m]."""

    z: Array  # The standardized u.
    weights: Array  # The true weight that this u means.
    prior: Array  # The point's mass before the noisy weight is seen.
    posterior: Array  # The point's mass afterwards.


@functools.partial(jax.jit, static_argnames="n")
@jax.default_matmul_precision("highest")
def posterior_weights(noisy: Edges, n: int, noise_scale: ArrayLike, min_weight: ArrayLike) -> Edges:
    """Denoises the weights of a graph whose edges are public, under the log-normal model.

    Args:
        noisy: The released edges.
        n: The number of nodes, with any padding.
        noise_scale: The scale of the Laplace noise, in the weights' unit.
        min_weight: The public lower bound on the true weights, in the same unit.

    Returns:
        The same edges, each with the posterior mean of its true weight.
    """
    count = jnp.maximum(noisy.length, 1)
    # Work in units of the typical weight, as far as the noise lets it be seen.
    unit = jnp.maximum(min_weight, jnp.sum(noisy.weights) / count)
    unit = jnp.maximum(unit, noise_scale / jnp.sqrt(count))
    observed = noisy.weights / unit
    floor = jnp.asarray(min_weight) / unit
    scale = jnp.maximum(noise_scale / unit, 1e-12)

    # Evenly spaced edges stand in for all of them in the fit.
    size = min(len(observed), _FIT_EDGES)
    sample = (jnp.arange(size) * jnp.maximum(count / size, 1)).astype(jnp.int32)
    # Weights within the noise count as the floor, so only those that stand out inform neighbors.
    rough = jnp.maximum(observed - scale, jnp.maximum(floor, 0.1)) * noisy.is_edge
    design = covariates(noisy._replace(weights=rough), n)
    params = _fit(take(design, sample), observed[sample], noisy.is_edge[sample], scale, floor)

    def posterior_mean(centers: Array, observed: Array) -> Array:
        points = _quadrature(centers, params[-1], observed, scale, floor)
        return jnp.sum(points.posterior * points.weights, axis=0)

    means = map_blocks(posterior_mean, design @ params[:-1], observed)
    return noisy._replace(weights=jnp.where(noisy.is_edge, means * unit, 0))


def _hyperprior() -> _Hyperprior:
    # Ties within close-knit circles tend to be strong (Granovetter, 1973; Onnela et al., 2007).
    # Where the noise hides the weights this belief is all there is; elsewhere data overrule it.
    means_and_deviations = [
        (-0.5, 2),  # The constant.
        (0.6, 0.25),  # The overlap of neighborhoods.
        (0.15, 0.2),  # The shared neighbors.
        *[(0, 0.2)] * 4,  # The ends' degrees and mean weights.
        (0, 0.5),  # log(spread)
    ]
    return _Hyperprior(*jnp.asarray(np.array(means_and_deviations, np.float32).T))


def _fit(design: Array, observed: Array, is_edge: Array, scale: Array, floor: Array) -> Array:
    """The most probable coefficients and log(spread), by Fisher scoring."""
    belief = _hyperprior()

    def improve(_: Array, params: Array) -> Array:
        centers = design @ params[:-1]
        points = _quadrature(centers, params[-1], observed, scale, floor)
        # Subtracting the prior's own moments cancels the rule's error, which under heavy noise
        # would otherwise outweigh the signal.
        shift = (points.posterior - points.prior) * is_edge
        center_scores = jnp.sum(shift * points.z, axis=0) * jnp.exp(-params[-1])
        coefficient_scores = design * center_scores[:, None]
        spread_scores = jnp.sum(shift * points.z**2, axis=0)
        scores = jnp.column_stack([coefficient_scores, spread_scores])
        gradient = scores.sum(0) + (belief.mean - params) / belief.deviation**2
        information = scores.T @ scores + jnp.diag(belief.deviation**-2)
        step = jnp.linalg.solve(information, gradient)
        step = jnp.nan_to_num(step / jnp.maximum(1, jnp.abs(step).max()))
        return (params + 0.7 * step).at[-1].max(-4.0)  # The spread may not collapse.

    return jax.lax.fori_loop(0, _FIT_STEPS, improve, belief.mean)


def _quadrature(
    centers: Array, log_spread: Array, observed: Array, scale: Array, floor: Array
) -> _Quadrature:
    """Places points for each of m edges by multiple importance sampling.

    Half of the points are logistic quantiles around the prior's center, and half are around the
    observed weight.
    """
    spread = jnp.exp(log_spread)
    quantiles = _LOGISTIC_QUANTILES[:, None]
    from_prior = jnp.exp(jnp.clip(centers + spread * quantiles, -40, 40))
    from_noise = observed + 1.5 * scale * quantiles
    # Offsets are kept apart from values, since noise can be below the weights' precision.
    noise_offsets = jnp.broadcast_to(1.5 * quantiles, from_noise.shape)
    offsets = jnp.concatenate([(from_prior - observed) / scale, noise_offsets])
    values = jnp.concatenate([from_prior, from_noise])
    logs = jnp.log(jnp.maximum(values, 1e-30))
    z = (logs - centers) / spread

    # The density in u of the two sets of points together.
    density = _logistic(z) / spread + _logistic(offsets / 1.5) * values / (1.5 * scale)
    log_prior = jnp.where(values > 0, -0.5 * z**2 - jnp.log(jnp.maximum(density, 1e-30)), -jnp.inf)
    distances = jnp.abs(jnp.where(values < floor, (floor - observed) / scale, offsets))
    prior = jax.nn.softmax(log_prior, axis=0)
    posterior = jax.nn.softmax(log_prior - distances, axis=0)
    return _Quadrature(z, jnp.maximum(values, floor), prior, posterior)


def _logistic(x: Array) -> Array:
    """The standard logistic density."""
    decay = jnp.exp(-jnp.abs(x))
    return decay / (1 + decay) ** 2


def covariates(edges: Edges, n: int) -> Array:
    """Computes the predictors of each edge's log weight.

    Args:
        edges: The graph, with rough, positive weights.
        n: The number of nodes, with any padding.

    Returns:
        [capacity, 7] a constant, and six standardized columns: the overlap of the ends'
        neighborhoods; their shared neighbors; the ends' lower and higher degree; and the lower and
        higher mean weight of the ends' other edges.
    """
    ones = edges.is_edge.astype(edges.weights.dtype)
    degrees = neighbor_sum(edges._replace(weights=ones), jnp.ones(n, ones.dtype))
    strengths = neighbor_sum(edges, jnp.ones(n, ones.dtype))
    typical = edges.weights.sum() / jnp.maximum(edges.length, 1)

    def mean_of_others(ends: Array) -> Array:
        # One typical edge stands in for the edge left out, so leaves too have a mean.
        others = jnp.maximum(take(strengths, ends) - edges.weights, 0) + typical
        return others / jnp.maximum(take(degrees, ends), 1)

    low, high = _ordered(take(degrees, edges.sources), take(degrees, edges.targets))
    shared = jnp.clip(shared_neighbors(edges, n), 0, jnp.maximum(low - 1, 0))
    overlap = (shared + 1) / jnp.maximum(low + high - shared - 1, 1)
    means = _ordered(mean_of_others(edges.sources), mean_of_others(edges.targets))
    logs = (jnp.log(column + 1e-30) for column in (shared + 1, low + 1, high + 1, *means))
    columns = (_standardized(column, edges) for column in (jnp.sqrt(overlap), *logs))
    return jnp.stack([ones, *columns], axis=1)


def shared_neighbors(edges: Edges, n: int) -> Array:
    """Counts the neighbors that each edge's ends have in common.

    Each node's neighbors are hashed into a row of bits, of a width that keeps memory linear in
    the edges. The count is exact up to 2,048 nodes. Beyond, it is estimated from the bits that
    stay clear (Whang et al., 1990).

    Args:
        edges: The graph. Its weights are ignored.
        n: The number of nodes, with any padding.

    Returns:
        [capacity] counts, as floats.
    """
    affordable_width = max(32 * len(edges.sources), 1 << 22) // n + 1
    words = math.ceil(min(n, 2048, affordable_width) / 32)
    width = 32 * words
    columns = jnp.arange(n)
    if n > width:
        columns = jax.random.randint(jax.random.key(0), (n,), 0, width)
    bits = jnp.zeros((n, width), jnp.uint8)
    for near, far in ((edges.sources, edges.targets), (edges.targets, edges.sources)):
        bits = bits.at[near, take(columns, far)].max(edges.is_edge.astype(jnp.uint8))
    rows = jax.lax.bitcast_convert_type(jnp.packbits(bits, 1).reshape(n, words, 4), jnp.uint32)

    def count_neighbors(rows: Array) -> Array:
        ones = jax.lax.population_count(rows).sum(1).astype(edges.weights.dtype)
        return ones if n <= width else -width * jnp.log1p(-ones / (width + 1))

    sizes = count_neighbors(rows)

    def in_common(sources: Array, targets: Array) -> Array:
        union = count_neighbors(take(rows, sources) | take(rows, targets))
        return take(sizes, sources) + take(sizes, targets) - union

    return map_blocks(in_common, edges.sources, edges.targets)


def _ordered(first: Array, second: Array) -> tuple[Array, Array]:
    return jnp.minimum(first, second), jnp.maximum(first, second)


def _standardized(column: Array, edges: Edges) -> Array:
    count = jnp.maximum(edges.length, 1)
    column = jnp.where(edges.is_edge, column - jnp.sum(column, where=edges.is_edge) / count, 0)
    # The floor keeps a column that is constant but for rounding from being blown up.
    return jnp.clip(column * jax.lax.rsqrt(jnp.sum(column**2) / count + 1e-4), -4, 4)
