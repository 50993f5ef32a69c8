"""Randomized recursive balanced sparsest cut, one whole level of the tree at a time.

The nodes stand in a row in which each cluster is a run, named by the position where it starts.
Cutting a cluster sorts its run and marks one gap in it. No shape depends on the data.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.cuts import sweep
from fairjax.hierarchy.cuts.fiedler import cluster_sum, components, fiedler_vectors
from fairjax.hierarchy.edges import Edges, add_at, fold, keep, neighbor_sum, sharing_ends, take

# A level may pass over the edges as often as this budget allows, within the bounds on steps.
_EDGE_VISITS_PER_LEVEL = 8_000_000
_MAX_STEPS = 400
# A level sweeps once more for each so many eigenvector steps that it is allowed.
_STEPS_PER_EXTRA_SWEEP = 24
_MAX_EXTRA_SWEEPS = 2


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
    edges: Edges  # The edges that no cut has crossed yet.
    order: Array  # [n] nodes from left to right.
    clusters: Array  # [n] cluster of each node.
    depths: Array  # [n] as in `Cuts`. A gap that is not cut yet has the largest integer.
    vectors: Array  # [n] where the next search for Fiedler vectors starts, before its noise.
    number: Array


class _Bisection(NamedTuple):
    """A cut of every cluster in two."""

    order: Array  # [n] nodes from left to right.
    halves: Array  # [n] new cluster of each node. A left half keeps its cluster's name.
    sparsity: Array  # [n] sparsity of the cut of each node's cluster, over the cluster's volume.


def seed_of(key: Array) -> int:
    """Derives an integer seed from a key, for the parts of a search that run on the host."""
    return int(np.asarray(jax.random.key_data(key))[-1]) >> 1


@functools.partial(jax.jit, static_argnames="n")
def recursive_cuts(
    key: Array, edges: Edges, n: int, balance: ArrayLike, min_steps: ArrayLike
) -> Cuts:
    """Splits a graph until single nodes remain.

    A level first separates each cluster's connected components (at depth 2 * level), and then
    cuts each component in two (at depth 2 * level + 1).

    Args:
        key: Seeds the eigenvector searches.
        edges: The graph, with weights of zero or more.
        n: Number of nodes. Nodes that no edge touches are split off first.
        balance: The least share of a connected cluster that each side of its cut gets.
        min_steps: Eigenvector steps that a level is allowed however large the graph is.

    Returns:
        The [n] order of the nodes, and the [n] depths of the gaps between them.
    """
    cut = functools.partial(_recursive_cuts, n)
    if jax.default_backend() == "cpu":
        # A batch would wait for its slowest trial at every level, and a CPU gains nothing for that.
        cut = jax.custom_batching.sequential_vmap(cut)
    return cut(key, edges, balance, min_steps)


def _recursive_cuts(
    n: int, key: Array, edges: Edges, balance: ArrayLike, min_steps: ArrayLike
) -> Cuts:
    heaviest = jnp.maximum(edges.weights.max(), jnp.finfo(edges.weights.dtype).tiny)
    scaled = edges._replace(weights=edges.weights / heaviest)
    all_edges = keep(scaled, lambda sources, targets, weights: weights > 1e-30)
    positions = jnp.arange(n, dtype=jnp.int32)
    max_steps = jnp.clip(_EDGE_VISITS_PER_LEVEL // (all_edges.length + 1), min_steps, _MAX_STEPS)
    extra_sweeps = jnp.minimum(max_steps // _STEPS_PER_EXTRA_SWEEP, _MAX_EXTRA_SWEEPS)

    def mark_gaps(depths: Array, order: Array, clusters: Array, depth: Array) -> Array:
        starts_cluster = take(clusters, order) == positions
        return jnp.where(starts_cluster, jnp.minimum(depths, depth), depths)

    def cut_level(level: _Level) -> _Level:
        edges = sharing_ends(level.edges, all_edges)
        clusters = _component_runs(edges, level.order, level.clusters)
        degrees = neighbor_sum(edges, jnp.ones_like(level.vectors))
        noise = jax.random.uniform(jax.random.fold_in(key, level.number), (n,), degrees.dtype, -1)
        # The parent's vector is already smooth, and the noise frees it to turn a new way.
        start = level.vectors + noise
        vectors = fiedler_vectors(edges, degrees, clusters, start, max_steps)
        order, halves, _ = _bisect(edges, degrees, clusters, vectors, balance, extra_sweeps)
        depths = mark_gaps(level.depths, order, clusters, 2 * level.number)
        depths = mark_gaps(depths, order, halves, 2 * level.number + 1)

        def is_uncut(sources: Array, targets: Array, _: Array) -> Array:
            return take(halves, sources) == take(halves, targets)

        return _Level(keep(edges, is_uncut), order, halves, depths, 0.1 * vectors, level.number + 1)

    first = _Level(
        edges=all_edges,
        order=positions,
        clusters=jnp.zeros_like(positions),
        depths=jnp.full_like(positions, jnp.iinfo(jnp.int32).max),
        vectors=jnp.zeros(n, all_edges.weights.dtype),
        number=jnp.int32(0),
    )
    last = jax.lax.while_loop(lambda level: level.edges.length > 0, cut_level, first)
    # With no edge left, what remains of each cluster falls apart into single nodes.
    return Cuts(last.order, jnp.minimum(last.depths, 2 * last.number))


def _component_runs(edges: Edges, order: Array, clusters: Array) -> Array:
    """[n] start of a run for each node's component, inside the run of its cluster."""
    roots = components(edges, len(order))
    # Each root claims room for its whole component, in the present order of the roots.
    sizes = take(add_at(jnp.zeros_like(clusters), roots, 1), order)
    starts = jnp.zeros_like(clusters).at[order].set(jnp.cumsum(sizes) - sizes)
    return take(starts, roots)


def _bisect(
    edges: Edges,
    degrees: Array,
    clusters: Array,
    vectors: Array,
    balance: ArrayLike,
    extra_sweeps: Array,
) -> _Bisection:
    """Cuts every cluster in two, by the best of several sweeps.

    The first sweep is along the Fiedler vectors. Each later one is along how strongly each node's
    neighbors pull it to either side of the best cut so far.
    """
    tiny = jnp.finfo(degrees.dtype).tiny
    volumes = jnp.maximum(cluster_sum(degrees, clusters), tiny)
    sizes = cluster_sum(jnp.ones_like(clusters), clusters)

    def improve(_: Array, state: tuple[Array, _Bisection]) -> tuple[Array, _Bisection]:
        scores, best = state
        new = _sweep(edges, degrees, volumes, clusters, sizes, scores, balance)
        is_better = new.sparsity < best.sparsity
        order = jnp.where(take(is_better, new.order), new.order, best.order)
        halves = jnp.where(is_better, new.halves, best.halves)
        sides = jnp.where(halves == clusters, -1, 1).astype(degrees.dtype)
        # A node's own side counts for a little, or neighbors would swap sides forever.
        pull = neighbor_sum(edges, sides) / jnp.maximum(degrees, tiny) + 0.1 * sides
        next_scores = pull + 0.01 * vectors
        return next_scores, _Bisection(order, halves, jnp.minimum(new.sparsity, best.sparsity))

    # The first sweep beats an infinite sparsity everywhere, so the order here is a placeholder.
    uncut = _Bisection(order=clusters, halves=clusters, sparsity=jnp.full_like(degrees, jnp.inf))
    _, best = jax.lax.fori_loop(0, 1 + extra_sweeps, improve, (vectors, uncut))
    return best


def _sweep(
    edges: Edges,
    degrees: Array,
    volumes: Array,
    clusters: Array,
    sizes: Array,
    scores: Array,
    balance: ArrayLike,
) -> _Bisection:
    """Sorts each cluster by score, and cuts off its sparsest balanced prefix.

    Every array is [n], by node. `volumes` and `sizes` describe each node's cluster.
    """
    n = len(clusters)
    positions = jnp.arange(n, dtype=jnp.int32)
    order = _sort_within_clusters(clusters, sizes, scores)
    ranks = jnp.zeros_like(order).at[order].set(positions)

    def add_at_later_end(totals: Array, sources: Array, targets: Array, weights: Array) -> Array:
        return add_at(totals, jnp.maximum(take(ranks, sources), take(ranks, targets)), weights)

    # From here on, arrays go by position. A node that joins the prefix adds its edges to the cut,
    # but takes out those that lead to earlier nodes. Weights are shares of the cluster's volume,
    # so that a heavy cluster's rounding can't drown a light one's cuts.
    to_earlier_nodes = fold(edges, add_at_later_end, jnp.zeros_like(degrees))
    changes = (take(degrees, order) - 2 * to_earlier_nodes) / take(volumes, order)
    sums_before = jnp.cumsum(changes) - changes
    starts = take(clusters, order)
    cut_weights = sums_before - take(sums_before, starts)
    sparsity = sweep.balanced_sparsity(cut_weights, positions - starts, take(sizes, order), balance)

    # Each cluster is cut at the first of its sparsest gaps.
    least = jnp.full_like(sparsity, jnp.finfo(sparsity.dtype).max).at[starts].min(sparsity)
    sparsest_gaps = jnp.where(sparsity == least[starts], positions, n)
    first_gaps = jnp.full_like(order, n).at[starts].min(sparsest_gaps)
    gap_of_node = take(first_gaps, clusters)
    halves = jnp.where(ranks < gap_of_node, clusters, gap_of_node)
    return _Bisection(order, halves, take(least, clusters))


def _sort_within_clusters(clusters: Array, sizes: Array, scores: Array) -> Array:
    """[n] nodes by cluster, and then by their scores, which are of about unit scale.

    XLA sorts one array of integers five times faster than it sorts several arrays together. So
    each node's place is a fixed-point number in its cluster's run, and the numbers are sorted
    digit by digit, with the node's position in the low bits.
    """
    positions = jnp.arange(len(clusters), dtype=jnp.int32)
    index_bits = (len(clusters) - 1).bit_length()
    digit_bits = 31 - index_bits
    fraction_bits = min(11, 30 - index_bits)
    room = sizes << fraction_bits
    share = 0.5 + 0.5 * jnp.nan_to_num(scores / (1 + jnp.abs(scores)))  # From 0 to 1.
    places = (clusters << fraction_bits) + jnp.minimum((share * room).astype(jnp.int32), room - 1)
    order = positions
    for shift in range(0, index_bits + fraction_bits, digit_bits):
        digits = (take(places, order) >> shift) & ((1 << digit_bits) - 1)
        packed = jax.lax.sort((digits << index_bits) | positions, is_stable=False)
        order = take(order, packed & ((1 << index_bits) - 1))
    return order
