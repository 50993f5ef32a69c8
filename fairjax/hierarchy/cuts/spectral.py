"""Randomized recursive balanced sparsest cut, one whole level of the tree at a time.

The nodes stand in a row in which each cluster is a run, named by the position where it starts.
Cutting a cluster sorts its run and marks one gap in it. No shape depends on the data.

A cluster is named by an integer below n, and no edge joins two clusters.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.cuts import sweep
from fairjax.hierarchy.edges import (
    Edges,
    add_at,
    fold,
    keep,
    neighbor_sum,
    repeated_neighbor_sum,
    sharing_ends,
    take,
)

# A level may pass over the edges as often as this budget allows, within the bounds on steps.
_EDGE_VISITS_PER_LEVEL = 8_000_000
_MAX_STEPS = 400
_STEPS_PER_RESORT, _MAX_RESORTS = 24, 2

_STEPS_PER_ROUND = 8
# The lazy walk 1 - L / _SPREAD maps the normalized Laplacian's spectrum, [0, 2], above zero.
_SPREAD = 2.2


class Cuts(NamedTuple):
    """A hierarchy as two arrays.

    Attributes:
        order: [n] nodes from left to right. Every cluster is a run of them.
        depths: [n] when the gap to the left of each position was cut; the first is unused. A
            run's children are what remains when it is split at its gaps of least depth.
    """

    order: Array
    depths: Array


class _Level(NamedTuple):
    edges: Edges
    order: Array
    clusters: Array
    depths: Array
    vectors: Array
    number: Array


def seed_of(key: Array) -> int:
    """For the parts of a search that run on the host."""
    return int(np.asarray(jax.random.key_data(key))[-1]) >> 1


@functools.partial(jax.jit, static_argnames="n")
def recursive_cuts(
    key: Array, edges: Edges, n: int, balance: ArrayLike, min_steps: ArrayLike
) -> Cuts:
    """Splits a graph until single nodes remain.

    A level first separates each cluster's connected components (at depth 2 * level), and then
    cuts each of those in two (at depth 2 * level + 1).

    Args:
        key: Seeds the eigenvector searches.
        edges: The graph, with weights of zero or more.
        n: Number of nodes. Those that no edge touches are split off first.
        balance: The least share of a connected cluster that each side of its cut gets.
        min_steps: Eigenvector steps that a level is allowed however large the graph is.
    """
    heaviest = jnp.maximum(edges.weights.max(), jnp.finfo(edges.weights.dtype).tiny)
    edges = keep(edges._replace(weights=edges.weights / heaviest), lambda u, v, w: w > 1e-30)
    positions = jnp.arange(n, dtype=jnp.int32)
    max_steps = jnp.clip(_EDGE_VISITS_PER_LEVEL // (edges.length + 1), min_steps, _MAX_STEPS)
    resorts = jnp.minimum(max_steps // _STEPS_PER_RESORT, _MAX_RESORTS)

    def mark_gaps(depths: Array, order: Array, clusters: Array, depth: Array) -> Array:
        return jnp.where(take(clusters, order) == positions, jnp.minimum(depths, depth), depths)

    def cut_level(level: _Level) -> _Level:
        edges = sharing_ends(level.edges, first.edges)
        clusters = _component_runs(edges, level.order, level.clusters)
        degrees = neighbor_sum(edges, jnp.ones_like(level.vectors))
        noise = jax.random.uniform(jax.random.fold_in(key, level.number), (n,), degrees.dtype, -1)
        # The parent's vector is already smooth, and the noise frees it to turn a new way.
        start = level.vectors + noise
        vectors = fiedler_vectors(edges, degrees, clusters, start, max_steps)
        order, halves = _bisect(edges, degrees, clusters, vectors, balance, resorts)
        depths = mark_gaps(level.depths, order, clusters, 2 * level.number)
        depths = mark_gaps(depths, order, halves, 2 * level.number + 1)
        edges = keep(edges, lambda u, v, w: take(halves, u) == take(halves, v))
        return _Level(edges, order, halves, depths, 0.1 * vectors, level.number + 1)

    first = _Level(
        edges=edges,
        order=positions,
        clusters=jnp.zeros_like(positions),
        depths=jnp.full_like(positions, jnp.iinfo(jnp.int32).max),
        vectors=jnp.zeros(n, edges.weights.dtype),
        number=jnp.int32(0),
    )
    last = jax.lax.while_loop(lambda level: level.edges.length > 0, cut_level, first)
    # With no edge left, what remains of each cluster falls apart into single nodes.
    return Cuts(last.order, jnp.minimum(last.depths, 2 * last.number))


def _component_runs(edges: Edges, order: Array, clusters: Array) -> Array:
    """[n] start of a run for each node's component, inside the run of its cluster."""
    roots = components(edges, len(order))
    sizes = take(add_at(jnp.zeros_like(clusters), roots, 1), order)
    starts = jnp.zeros_like(clusters).at[order].set(jnp.cumsum(sizes) - sizes)
    return take(starts, roots)


def _bisect(
    edges: Edges,
    degrees: Array,
    clusters: Array,
    vectors: Array,
    balance: ArrayLike,
    resorts: Array,
) -> tuple[Array, Array]:
    """Sweeps along the vectors, then along each node's pull to the other side of the cut.

    Returns:
        The [n] new order, and the [n] new cluster of each node.
    """
    tiny = jnp.finfo(degrees.dtype).tiny
    volumes = jnp.maximum(cluster_sum(degrees, clusters), tiny)
    sizes = cluster_sum(jnp.ones_like(clusters), clusters)

    def improve(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        scores, best_order, best_halves, least = state
        order, halves, sparsity = _sweep(edges, degrees, volumes, clusters, sizes, scores, balance)
        better = sparsity < least
        order = jnp.where(take(better, order), order, best_order)
        halves = jnp.where(better, halves, best_halves)
        sides = jnp.where(halves == clusters, -1, 1).astype(degrees.dtype)
        # A node's own side counts for a little, or neighbors would swap sides forever.
        pull = neighbor_sum(edges, sides) / jnp.maximum(degrees, tiny) + 0.1 * sides
        return pull + 0.01 * vectors, order, halves, jnp.minimum(sparsity, least)

    init: tuple[Array, ...] = vectors, clusters, clusters, jnp.full_like(degrees, jnp.inf)
    _, order, halves, _ = jax.lax.fori_loop(0, 1 + resorts, improve, init)
    return order, halves


def _sweep(
    edges: Edges,
    degrees: Array,
    volumes: Array,
    clusters: Array,
    sizes: Array,
    scores: Array,
    balance: ArrayLike,
) -> tuple[Array, Array, Array]:
    """Sorts each cluster by score and takes the balanced prefix of least cut / (|S| |V - S|).

    Returns:
        The [n] order, and for each node its [n] new cluster and its cut's [n] sparsity.
    """
    n = len(clusters)
    positions = jnp.arange(n, dtype=jnp.int32)
    order = _sort_within_clusters(clusters, sizes, scores)
    ranks = jnp.zeros_like(order).at[order].set(positions)

    def close_edges(closed: Array, sources: Array, targets: Array, weights: Array) -> Array:
        return add_at(closed, jnp.maximum(take(ranks, sources), take(ranks, targets)), weights)

    # Shares of the volume, so that a heavy cluster's rounding can't drown a light one's cuts.
    closed = fold(edges, close_edges, jnp.zeros_like(degrees))
    change = (take(degrees, order) - 2 * closed) / take(volumes, order)
    before = jnp.cumsum(change) - change
    starts, size = take(clusters, order), take(sizes, order)
    left = positions - starts
    cut = before - take(before, starts)

    sparsity = sweep.balanced_sparsity(cut, left, size, balance)
    worst = jnp.finfo(cut.dtype).max
    least = jnp.full_like(sparsity, worst).at[starts].min(sparsity)
    ties = jnp.where(sparsity == least[starts], positions, n)
    gaps = jnp.full_like(order, n).at[starts].min(ties)
    gap = take(gaps, clusters)
    return order, jnp.where(ranks < gap, clusters, gap), take(least, clusters)


def _sort_within_clusters(clusters: Array, sizes: Array, scores: Array) -> Array:
    """[n] nodes by cluster, and then by their scores, which are of about unit scale.

    XLA sorts one array of integers five times faster than it sorts several arrays together. So
    each node's place is a fixed-point number in its cluster's run, and the numbers are sorted
    digit by digit, with the node's position in the low bits.
    """
    positions = jnp.arange(len(clusters), dtype=jnp.int32)
    index_bits = (len(clusters) - 1).bit_length()
    digit_bits, fraction_bits = 31 - index_bits, min(11, 30 - index_bits)
    room = sizes << fraction_bits
    share = 0.5 + 0.5 * jnp.nan_to_num(scores / (1 + jnp.abs(scores)))
    places = (clusters << fraction_bits) + jnp.minimum((share * room).astype(jnp.int32), room - 1)
    order = positions
    for shift in range(0, index_bits + fraction_bits, digit_bits):
        digits = (take(places, order) >> shift) & ((1 << digit_bits) - 1)
        packed = jax.lax.sort((digits << index_bits) | positions, is_stable=False)
        order = take(order, packed & ((1 << index_bits) - 1))
    return order


class _Iterate(NamedTuple):
    vector: Array
    previous: Array
    quotient: Array
    moving: Array
    steps: Array


def cluster_sum(values: Array, clusters: Array) -> Array:
    """[n] sum of the values over each node's cluster."""
    return take(add_at(jnp.zeros_like(values), clusters, values), clusters)


def components(edges: Edges, n: int) -> Array:
    """[n] lowest node index in each node's connected component.

    Labels spread along edges and then jump along each other, so that a path takes about log n
    rounds, not n.
    """

    def propagate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, _ = state

        def hook(parents: Array, sources: Array, targets: Array, weights: Array) -> Array:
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
        return roots, jnp.any(roots != labels)

    start = jnp.arange(n, dtype=jnp.int32), jnp.array(True)
    return jax.lax.while_loop(lambda state: state[1], propagate, start)[0]


def fiedler_vectors(
    edges: Edges, degrees: Array, clusters: Array, start: Array, max_steps: Array
) -> Array:
    """[n] approximate second eigenvector of each cluster's random-walk Laplacian.

    This is power iteration, preconditioned by the degrees, with momentum that each cluster
    tunes to its own Rayleigh quotient (Xu et al., 2018). It converges at the Chebyshev rate and
    needs sums over clusters only once a round.

    Args:
        edges: Edges inside the clusters, each of which is connected.
        degrees: [n] weighted degrees.
        clusters: [n] cluster of each node.
        start: [n] first guess.
        max_steps: Most passes over the edges. Fewer are made once the quotients settle.
    """
    tiny = jnp.finfo(degrees.dtype).tiny
    inverse_degrees = jnp.where(degrees > 0, 1 / jnp.maximum(degrees, tiny), 0)
    mass = degrees / jnp.maximum(cluster_sum(degrees, clusters), tiny)
    neighbor_sum = repeated_neighbor_sum(edges, len(degrees))

    def mean(values: Array) -> Array:
        return cluster_sum(mass * values, clusters)

    def laplacian(vector: Array) -> Array:
        return vector - inverse_degrees * neighbor_sum(vector)

    def run_round(state: _Iterate) -> _Iterate:
        vector, previous, last_quotient, _, steps = state
        vector, previous = vector - mean(vector), previous - mean(previous)
        scale = jax.lax.rsqrt(mean(vector**2) + 1e-30) * (degrees > 0)
        vector, previous = vector * scale, previous * scale
        residual = laplacian(vector)
        quotient = jnp.clip(mean(vector * residual), 0, 1.5)
        # Dividing by the eigenvalue's estimate keeps the iterates near unit length.
        gain = 2 / (1 - quotient / _SPREAD)

        def advance(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            return gain * (pair[0] - laplacian(pair[0]) / _SPREAD) - pair[1], pair[0]

        first = gain * (vector - residual / _SPREAD) - previous, vector
        vector, previous = jax.lax.fori_loop(1, _STEPS_PER_ROUND, advance, first)
        unsettled = jnp.sum(jnp.abs(quotient - last_quotient) > 0.02 * quotient + 1e-7)
        moving = unsettled > 0.05 * jnp.sum(degrees > 0)
        return _Iterate(vector, previous, quotient, moving, steps + _STEPS_PER_ROUND)

    init = _Iterate(start, start, jnp.full_like(start, jnp.inf), jnp.array(True), jnp.int32(0))
    vector = jax.lax.while_loop(lambda s: s.moving & (s.steps < max_steps), run_round, init).vector
    vector -= mean(vector)
    return vector * jax.lax.rsqrt(mean(vector**2) + 1e-30) * (degrees > 0)
