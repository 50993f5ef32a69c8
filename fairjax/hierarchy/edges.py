"""Edge lists of fixed shape, and passes over them that cost only as much as their live part."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax.hierarchy.topology import Topology

Carry = TypeVar("Carry")

_BLOCK, _ACCELERATOR_BLOCK = 8192, 1 << 20
_CELLS_PER_EDGE = 32  # A product passes over many more cells than that in a scatter's time.


class Edges(NamedTuple):
    """An undirected edge list. Padding is loops at node 0, and must weigh 0.

    Attributes:
        sources: [capacity] node indices.
        targets: [capacity] node indices.
        weights: [capacity] weights.
        length: How many entries are edges: the leading ones, unless `keep` has thinned them.
    """

    sources: Array
    targets: Array
    weights: Array
    length: Array

    @property
    def real(self) -> Array:
        """[capacity] whether each entry is an edge and not padding."""
        return jnp.arange(len(self.sources)) < self.length


def bucket(size: int, least: int) -> int:
    """Rounds a size up to one of a few, so that graphs of similar size share compiled code."""
    power = max(least, 1 << (size - 1).bit_length())
    grain = power if power <= 8 * _BLOCK else power // 8
    return max(1, -(-size // grain)) * grain


def node_capacity(topology: Topology) -> int:
    """The number of nodes, padded to a `bucket`."""
    return bucket(len(topology.nodes), 128)


def padded_edges(topology: Topology, weights: Any) -> Edges:
    """The topology's edges with [m] weights, concrete or traced, padded to a `bucket`."""
    count = len(topology.sources)
    padding = (0, bucket(count, 1024) - count)
    pad = jnp.pad if isinstance(weights, jax.core.Tracer) else np.pad
    ends = np.pad(topology.sources, padding), np.pad(topology.targets, padding)
    arrays = *ends, pad(weights, padding).astype(np.float32), np.int32(count)
    return Edges(*jax.device_put(arrays))


def _is_on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _is_one_block(edges: Edges) -> bool:
    """Always so on an accelerator, where each turn of a dynamic loop waits for the host."""
    return len(edges.sources) <= _BLOCK or not _is_on_cpu()


def fold(edges: Edges, absorb: Callable[[Carry, Array, Array, Array], Carry], init: Carry) -> Carry:
    """Calls `absorb(carry, sources, targets, weights)` on each block that holds an edge.

    The number of blocks is dynamic while every shape is static, so a list that has been
    thinned by `keep` is quicker to pass over without being compiled again.
    """
    if _is_one_block(edges):
        return absorb(init, *edges[:3])

    def absorb_block(index: Array, carry: Carry) -> Carry:
        block = (jax.lax.dynamic_slice_in_dim(a, index * _BLOCK, _BLOCK) for a in edges[:3])
        return absorb(carry, *block)

    return jax.lax.fori_loop(0, (edges.length + _BLOCK - 1) // _BLOCK, absorb_block, init)


def map_blocks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Applies a function of edge-length arrays block by block, to bound its temporaries."""
    size = math.gcd(len(arrays[0]), _BLOCK if _is_on_cpu() else _ACCELERATOR_BLOCK)
    blocks = [a.reshape(-1, size, *a.shape[1:]) for a in arrays]
    return jax.lax.map(lambda block: function(*block), blocks).reshape(-1)


def keep(edges: Edges, wanted: Callable[[Array, Array, Array], Array]) -> Edges:
    """Drops the edges for which `wanted(sources, targets, weights)` fails.

    Those that stay move to the front. In a list of one block that would save nothing, so there
    the others just lose their weight, and vmapped trials go on sharing one array of ends.
    """
    capacity = len(edges.sources)
    if _is_one_block(edges):
        stays = wanted(*edges[:3]) & (edges.weights > 0)
        weights = jnp.where(stays, edges.weights, 0)
        return edges._replace(weights=weights, length=stays.sum(dtype=jnp.int32))

    def absorb(kept: Edges, sources: Array, targets: Array, weights: Array) -> Edges:
        mask = wanted(sources, targets, weights) & (sources != targets)
        slots = jnp.where(mask, kept.length + jnp.cumsum(mask, dtype=jnp.int32) - 1, capacity)
        return Edges(
            kept.sources.at[slots].set(sources, mode="drop"),
            kept.targets.at[slots].set(targets, mode="drop"),
            kept.weights.at[slots].set(weights, mode="drop"),
            kept.length + mask.sum(dtype=jnp.int32),
        )

    return fold(edges, absorb, jax.tree.map(jnp.zeros_like, edges))


def sharing_ends(thinned: Edges, whole: Edges) -> Edges:
    """`thinned`, with the ends of `whole` wherever `keep` has left the two alike.

    A vmapped loop copies all that it carries for each trial, and this takes the ends out again.
    """
    if not _is_one_block(whole):
        return thinned
    return thinned._replace(sources=whole.sources, targets=whole.targets)


def neighbor_sum(edges: Edges, values: Array) -> Array:
    """[n] weighted sum of each node's neighbors' values: the adjacency matrix times a vector."""

    def absorb(total: Array, sources: Array, targets: Array, weights: Array) -> Array:
        total = add_at(total, sources, weights * take(values, targets))
        return add_at(total, targets, weights * take(values, sources))

    return fold(edges, absorb, jnp.zeros_like(values))


def repeated_neighbor_sum(edges: Edges, n: int) -> Callable[[Array], Array]:
    """`neighbor_sum` for many vectors. A small, dense graph pays once to become a matrix."""
    if len(edges.sources) > _BLOCK or n * n > _CELLS_PER_EDGE * len(edges.sources):
        return functools.partial(neighbor_sum, edges)
    places = edges.sources * n + edges.targets
    half = add_at(jnp.zeros(n * n, edges.weights.dtype), places, edges.weights)
    matrix = half.reshape(n, n) + half.reshape(n, n).T
    return functools.partial(jnp.matmul, matrix, precision="highest")


def take(values: Array, indices: Array) -> Array:
    """`values[indices]` for indices known to be in range, without the cost of checking."""
    return values.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(total: Array, indices: Array, values: ArrayLike) -> Array:
    """`total.at[indices].add(values)` for indices known to be in range."""
    return total.at[indices].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def bytes_for_one(topology: Topology) -> int:
    """A generous estimate of one tree's memory: some dozens of floats for each edge and node."""
    nodes = node_capacity(topology)
    neighbor_bits = min(nodes * nodes, 1 << 22)
    return 320 * (bucket(len(topology.sources), 1024) + nodes) + neighbor_bits + (8 << 20)
