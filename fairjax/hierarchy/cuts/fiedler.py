"""The connected components of a graph, and the Fiedler vectors of many clusters at once.

A cluster is named by an integer below n, and no edge joins two clusters. So one [n] array holds
a vector for every cluster, and one pass over the edges multiplies them all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.hierarchy.edges import Edges, add_at, fold, repeated_neighbor_sum, take

_STEPS_PER_ROUND = 8
# The lazy walk 1 - L / _LAZINESS maps the normalized Laplacian's spectrum, [0, 2], above zero.
_LAZINESS = 2.2


class _PowerIteration(NamedTuple):
    vector: Array  # [n] the latest iterate.
    previous: Array  # [n] the iterate before, for momentum.
    quotient: Array  # [n] the Rayleigh quotient of each node's cluster, when the round began.
    is_moving: Array  # Whether enough quotients changed in that round to go on.
    steps: Array


def cluster_sum(values: Array, clusters: Array) -> Array:
    """Gives each of n nodes the sum of the [n] values over its cluster."""
    return take(add_at(jnp.zeros_like(values), clusters, values), clusters)


def components(edges: Edges, n: int) -> Array:
    """Labels the connected components of a graph.

    Labels spread along edges and then jump along each other, so that a path takes about log n
    rounds, not n.

    Args:
        edges: The graph. An edge of weight zero connects nothing.
        n: The number of nodes.

    Returns:
        [n] lowest node index in each node's component.
    """

    def propagate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, _ = state

        def hook(parents: Array, sources: Array, targets: Array, weights: Array) -> Array:
            """Points the higher label of each edge's ends at the lower one."""
            first = take(labels, sources)
            second = jnp.where(weights > 0, take(labels, targets), first)
            return parents.at[jnp.maximum(first, second)].min(
                jnp.minimum(first, second), mode="promise_in_bounds", wrap_negative_indices=False
            )

        roots = jax.lax.while_loop(
            lambda parents: jnp.any(take(parents, parents) != parents),
            lambda parents: take(parents, parents),
            fold(edges, hook, labels),
        )
        has_changed = jnp.any(roots != labels)
        return roots, has_changed

    start = jnp.arange(n, dtype=jnp.int32), jnp.array(True)
    labels, _ = jax.lax.while_loop(lambda state: state[1], propagate, start)
    return labels


def fiedler_vectors(
    edges: Edges, degrees: Array, clusters: Array, start: Array, max_steps: Array
) -> Array:
    """Approximates the second eigenvector of each cluster's random-walk Laplacian, 1 - D⁻¹ W.

    This is power iteration, preconditioned by the degrees, with momentum that each cluster
    tunes to its own Rayleigh quotient (Xu et al., 2018). It converges at the Chebyshev rate and
    needs sums over clusters only once a round.

    Args:
        edges: Edges inside the clusters, each of which is connected.
        degrees: [n] weighted degrees.
        clusters: [n] cluster of each node.
        start: [n] first guess.
        max_steps: Most passes over the edges. Fewer are made once the quotients settle.

    Returns:
        [n] entries. Weighted by degree, each cluster's have mean 0 and variance 1. A node without
        an edge gets 0.
    """
    tiny = jnp.finfo(degrees.dtype).tiny
    inverse_degrees = jnp.where(degrees > 0, 1 / jnp.maximum(degrees, tiny), 0)
    volume_shares = degrees / jnp.maximum(cluster_sum(degrees, clusters), tiny)
    neighbor_sum = repeated_neighbor_sum(edges, len(degrees))

    def mean(values: Array) -> Array:
        return cluster_sum(volume_shares * values, clusters)

    def laplacian(vector: Array) -> Array:
        return vector - inverse_degrees * neighbor_sum(vector)

    def run_round(state: _PowerIteration) -> _PowerIteration:
        # Centering removes the first eigenvector, which is constant.
        vector = state.vector - mean(state.vector)
        previous = state.previous - mean(state.previous)
        scale = jax.lax.rsqrt(mean(vector**2) + 1e-30) * (degrees > 0)
        vector *= scale
        previous *= scale
        residual = laplacian(vector)
        quotient = jnp.clip(mean(vector * residual), 0, 1.5)
        # Dividing by the eigenvalue's estimate keeps the iterates near unit length.
        gain = 2 / (1 - quotient / _LAZINESS)

        def advance(_: Array, iterates: tuple[Array, Array]) -> tuple[Array, Array]:
            latest, earlier = iterates
            return gain * (latest - laplacian(latest) / _LAZINESS) - earlier, latest

        # The first step reuses the product that the quotient needed.
        after_first = gain * (vector - residual / _LAZINESS) - previous
        vector, previous = jax.lax.fori_loop(1, _STEPS_PER_ROUND, advance, (after_first, vector))
        unsettled = jnp.sum(jnp.abs(quotient - state.quotient) > 0.02 * quotient + 1e-7)
        is_moving = unsettled > 0.05 * jnp.sum(degrees > 0)
        steps = state.steps + _STEPS_PER_ROUND
        return _PowerIteration(vector, previous, quotient, is_moving, steps)

    def should_continue(state: _PowerIteration) -> Array:
        return state.is_moving & (state.steps < max_steps)

    init = _PowerIteration(
        vector=start,
        previous=start,
        quotient=jnp.full_like(start, jnp.inf),
        is_moving=jnp.array(True),
        steps=jnp.int32(0),
    )
    vector = jax.lax.while_loop(should_continue, run_round, init).vector
    vector -= mean(vector)
    return vector * jax.lax.rsqrt(mean(vector**2) + 1e-30) * (degrees > 0)
