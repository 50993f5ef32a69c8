"""Posterior means of the true weights, from noisy weights and public structure.

Dasgupta's cost is linear in the weights, so the tree that is cheapest on their posterior means
is cheapest in expectation. The model, fitted to the noisy weights by empirical Bayes, is

    weight = max(min_weight, exp(u)),   u ~ Normal(covariates @ coefficients, spread²).

Its integrals are taken at points placed by both the prior and the noise, so one rule serves
whether the noise is far wider than the weights or far narrower.
"""

import functools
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


@functools.partial(jax.jit, static_argnames="n")
@jax.default_matmul_precision("highest")
def posterior_weights(noisy: Edges, n: int, noise_scale: ArrayLike, min_weight: ArrayLike) -> Edges:
    """The edges with each noisy weight replaced by the posterior mean of the true one."""
    count = jnp.maximum(noisy.length, 1)
    # Work in units of the typical weight, as far as the noise lets it be seen.
    unit = jnp.maximum(min_weight, jnp.sum(noisy.weights) / count)
    unit = jnp.maximum(unit, noise_scale / jnp.sqrt(count))
    observed, floor = noisy.weights / unit, jnp.asarray(min_weight) / unit
    scale = jnp.maximum(noise_scale / unit, 1e-12)

    # Evenly spaced edges stand in for all of them in the fit.
    size = min(len(observed), _FIT_EDGES)
    sample = (jnp.arange(size) * jnp.maximum(count / size, 1)).astype(jnp.int32)
    # Weights within the noise count as the floor, so that only those that stand out are spread.
    rough = jnp.maximum(observed - scale, jnp.maximum(floor, 0.1)) * noisy.real
    design = covariates(noisy._replace(weights=rough), n)
    params = _fit(take(design, sample), observed[sample], noisy.real[sample], scale, floor)

    def posterior_mean(centers: Array, observed: Array) -> Array:
        _, weights, _, posterior = _quadrature(centers, params[-1], observed, scale, floor)
        return jnp.sum(posterior * weights, axis=0)

    means = map_blocks(posterior_mean, design @ params[:-1], observed)
    return noisy._replace(weights=jnp.where(noisy.real, means * unit, 0))


def _hyperprior() -> _Hyperprior:
    # Ties within close-knit circles tend to be strong (Granovetter, 1973; Onnela et al., 2007).
    # Where the noise hides the weights this belief is all there is; elsewhere data overrule it.
    constant, log_spread = (-0.5, 2), (0, 0.5)
    overlap, shared, other = (0.6, 0.25), (0.15, 0.2), (0, 0.2)
    beliefs = np.array([constant, overlap, shared, *[other] * 4, log_spread], np.float32)
    return _Hyperprior(*jnp.asarray(beliefs.T))


def _fit(design: Array, observed: Array, real: Array, scale: Array, floor: Array) -> Array:
    """The most probable coefficients and log(spread), by Fisher scoring."""
    belief = _hyperprior()

    def improve(_: Array, params: Array) -> Array:
        means = design @ params[:-1]
        z, _, prior, posterior = _quadrature(means, params[-1], observed, scale, floor)
        # Subtracting the prior's own moments cancels the rule's error, which under heavy noise
        # would otherwise outweigh the signal.
        shift = (posterior - prior) * real
        by_center = jnp.sum(shift * z, axis=0) * jnp.exp(-params[-1])
        scores = jnp.column_stack([design * by_center[:, None], jnp.sum(shift * z**2, axis=0)])
        gradient = scores.sum(0) + (belief.mean - params) / belief.deviation**2
        step = jnp.linalg.solve(scores.T @ scores + jnp.diag(belief.deviation**-2), gradient)
        step = jnp.nan_to_num(step / jnp.maximum(1, jnp.abs(step).max()))
        return (params + 0.7 * step).at[-1].max(-4.0)

    return jax.lax.fori_loop(0, _FIT_STEPS, improve, belief.mean)


def _quadrature(
    centers: Array, log_spread: Array, observed: Array, scale: Array, floor: Array
) -> tuple[Array, Array, Array, Array]:
    """Points for integrating over each edge's u, by multiple importance sampling.

    Returns:
        Four [points, m] arrays: the standardized u, the weight that it means, and its prior
        and posterior masses.
    """
    spread = jnp.exp(log_spread)
    quantiles = _LOGISTIC_QUANTILES[:, None]
    from_prior = jnp.exp(jnp.clip(centers + spread * quantiles, -40, 40))
    from_noise = observed + 1.5 * scale * quantiles
    # Offsets are kept apart from values, since noise can be below the weights' precision.
    of_noise = jnp.broadcast_to(1.5 * quantiles, from_noise.shape)
    offsets = jnp.concatenate([(from_prior - observed) / scale, of_noise])
    values = jnp.concatenate([from_prior, from_noise])
    logs = jnp.log(jnp.maximum(values, 1e-30))
    z = (logs - centers) / spread

    density = _logistic(z) / spread + _logistic(offsets / 1.5) * values / (1.5 * scale)
    log_prior = jnp.where(values > 0, -0.5 * z**2 - jnp.log(jnp.maximum(density, 1e-30)), -jnp.inf)
    distances = jnp.abs(jnp.where(values < floor, (floor - observed) / scale, offsets))
    prior = jax.nn.softmax(log_prior, axis=0)
    posterior = jax.nn.softmax(log_prior - distances, axis=0)
    return z, jnp.maximum(values, floor), prior, posterior


def _logistic(x: Array) -> Array:
    """The standard logistic density."""
    decay = jnp.exp(-jnp.abs(x))
    return decay / (1 + decay) ** 2


def covariates(edges: Edges, n: int) -> Array:
    """[capacity, 7] predictors of each edge's log weight, given rough, positive weights.

    They are a constant; the overlap of the ends' neighborhoods and their shared neighbors; the
    ends' lower and higher degree; and the lower and higher of their other edges' mean weights.
    """
    ones = edges.real.astype(edges.weights.dtype)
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
    """[capacity] how many neighbors each edge's ends have in common.

    Each node's neighbors are hashed into a row of bits, of a width that keeps memory linear in
    the edges. The count is exact up to 2,048 nodes. Beyond, it is estimated from the bits that
    stay clear (Whang et al., 1990).
    """
    words = -(-min(n, 2048, max(32 * len(edges.sources), 1 << 22) // n + 1) // 32)
    width = 32 * words
    columns = jnp.arange(n)
    if n > width:
        columns = jax.random.randint(jax.random.key(0), (n,), 0, width)
    bits = jnp.zeros((n, width), jnp.uint8)
    for near, far in ((edges.sources, edges.targets), (edges.targets, edges.sources)):
        bits = bits.at[near, take(columns, far)].max(edges.real.astype(jnp.uint8))
    rows = jax.lax.bitcast_convert_type(jnp.packbits(bits, 1).reshape(n, words, 4), jnp.uint32)

    def distinct(rows: Array) -> Array:
        ones = jax.lax.population_count(rows).sum(1).astype(edges.weights.dtype)
        return ones if n <= width else -width * jnp.log1p(-ones / (width + 1))

    sizes = distinct(rows)

    def in_common(sources: Array, targets: Array) -> Array:
        union = distinct(take(rows, sources) | take(rows, targets))
        return take(sizes, sources) + take(sizes, targets) - union

    return map_blocks(in_common, edges.sources, edges.targets)


def _ordered(first: Array, second: Array) -> tuple[Array, Array]:
    return jnp.minimum(first, second), jnp.maximum(first, second)


def _standardized(column: Array, edges: Edges) -> Array:
    count = jnp.maximum(edges.length, 1)
    column = jnp.where(edges.real, column - jnp.sum(column, where=edges.real) / count, 0)
    # The floor keeps a column that is constant but for rounding from being blown up.
    return jnp.clip(column * jax.lax.rsqrt(jnp.sum(column**2) / count + 1e-4), -4, 4)
