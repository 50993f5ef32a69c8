"""Edge lists of fixed shape, and passes over them whose cost depends only on the edges left."""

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

# The number of edges that are handled at once.
_BLOCK = 8192
_ACCELERATOR_BLOCK = 1 << 20
# A dense matrix is used if it has at most this many cells for each edge. A matrix product passes
# over many more cells than that in the time that a scatter takes for one edge.
_CELLS_PER_EDGE = 32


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
    def is_edge(self) -> Array:
        """[capacity] whether each entry is an edge and not padding."""
        return jnp.arange(len(self.sources)) < self.length


def bucket(size: int, least: int) -> int:
    """Rounds a size up to one of a few, so that graphs of similar size share compiled code.

    Args:
        size: The number of nodes or edges.
        least: The smallest result, a power of two.

    Returns:
        The next power of two. Above 65,536, the next multiple of an eighth of that power.
    """
    power = max(least, 1 << (size - 1).bit_length())
    step = power if power <= 8 * _BLOCK else power // 8
    return max(1, math.ceil(size / step)) * step


def node_capacity(topology: Topology) -> int:
    """The number of nodes, padded to a `bucket`."""
    return bucket(len(topology.nodes), 128)


def padded_edges(topology: Topology, weights: Any) -> Edges:
    """Puts a graph's edges on the device, padded to a `bucket`.

    Args:
        topology: The m edges.
        weights: [m] weights, concrete or traced.

    Returns:
        The edges, with weights in single precision.
    """
    count = len(topology.sources)
    padding = (0, bucket(count, 1024) - count)
    pad = jnp.pad if isinstance(weights, jax.core.Tracer) else np.pad
    sources = np.pad(topology.sources, padding)
    targets = np.pad(topology.targets, padding)
    weights = pad(weights, padding).astype(np.float32)
    return Edges(*jax.device_put((sources, targets, weights, np.int32(count))))


def _is_on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _is_one_block(edges: Edges) -> bool:
    """Whether all edges are handled at once.

    On an accelerator they always are, since there each turn of a dynamic loop waits for the host.
    """
    return len(edges.sources) <= _BLOCK or not _is_on_cpu()


def fold(edges: Edges, absorb: Callable[[Carry, Array, Array, Array], Carry], init: Carry) -> Carry:
    """Accumulates a result over each block of the list that holds an edge.

    The number of blocks is dynamic while every shape is static, so a list that has been
    thinned by `keep` is quicker to pass over without being compiled again.

    Args:
        edges: The list.
        absorb: Maps `(carry, sources, targets, weights)` to the next carry. A block may hold
            padding.
        init: The first carry.

    Returns:
        The last carry.
    """
    columns = edges.sources, edges.targets, edges.weights
    if _is_one_block(edges):
        return absorb(init, *columns)

    def absorb_block(index: Array, carry: Carry) -> Carry:
        block = (jax.lax.dynamic_slice_in_dim(column, index * _BLOCK, _BLOCK) for column in columns)
        return absorb(carry, *block)

    return jax.lax.fori_loop(0, (edges.length + _BLOCK - 1) // _BLOCK, absorb_block, init)


def map_blocks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Applies a function of each edge block by block, to bound the memory of its temporaries.

    Args:
        function: Maps a block of each array to one number for each edge of the block.
        *arrays: [capacity, ...] arrays.

    Returns:
        [capacity] results.
    """
    size = math.gcd(len(arrays[0]), _BLOCK if _is_on_cpu() else _ACCELERATOR_BLOCK)
    blocks = [array.reshape(-1, size, *array.shape[1:]) for array in arrays]
    return jax.lax.map(lambda block: function(*block), blocks).reshape(-1)


def keep(edges: Edges, wanted: Callable[[Array, Array, Array], Array]) -> Edges:
    """Drops the edges that are not wanted.

    The edges that stay move to the front. In a list of one block that would save nothing, so there
    the others just lose their weight, and vmapped trials go on sharing one array of ends.

    Args:
        edges: The list.
        wanted: Maps `(sources, targets, weights)` to whether each of those edges stays.

    Returns:
        A list of the same capacity.
    """
    capacity = len(edges.sources)
    if _is_one_block(edges):
        stays = wanted(edges.sources, edges.targets, edges.weights) & (edges.weights > 0)
        weights = jnp.where(stays, edges.weights, 0)
        return edges._replace(weights=weights, length=stays.sum(dtype=jnp.int32))

    def append(packed: Edges, sources: Array, targets: Array, weights: Array) -> Edges:
        stays = wanted(sources, targets, weights) & (sources != targets)
        # The other edges are sent past the end, where the scatter drops them.
        slots = jnp.where(stays, packed.length + jnp.cumsum(stays, dtype=jnp.int32) - 1, capacity)
        return Edges(
            packed.sources.at[slots].set(sources, mode="drop"),
            packed.targets.at[slots].set(targets, mode="drop"),
            packed.weights.at[slots].set(weights, mode="drop"),
            packed.length + stays.sum(dtype=jnp.int32),
        )

    return fold(edges, append, jax.tree.map(jnp.zeros_like, edges))


def sharing_ends(thinned: Edges, whole: Edges) -> Edges:
    """Lets a thinned list use the original list's arrays of ends, if `keep` has not moved them.

    A vmapped loop copies all that it carries for each trial. Taking the ends from outside the loop
    lets the trials share them again.

    Args:
        thinned: What `keep` has left of `whole`.
        whole: The original list.

    Returns:
        The same edges as `thinned`.
    """
    if not _is_one_block(whole):
        return thinned
    return thinned._replace(sources=whole.sources, targets=whole.targets)


def neighbor_sum(edges: Edges, values: Array) -> Array:
    """Multiplies the weighted adjacency matrix by a vector.

    Args:
        edges: The graph.
        values: [n] a value for each node.

    Returns:
        [n] weighted sum of each node's neighbors' values.
    """

    def absorb(total: Array, sources: Array, targets: Array, weights: Array) -> Array:
        total = add_at(total, sources, weights * take(values, targets))
        return add_at(total, targets, weights * take(values, sources))

    return fold(edges, absorb, jnp.zeros_like(values))


def repeated_neighbor_sum(edges: Edges, n: int) -> Callable[[Array], Array]:
    """Prepares `neighbor_sum` for many vectors. A small, dense graph pays once to become a matrix.

    Args:
        edges: The graph.
        n: The number of nodes.

    Returns:
        A function from [n] values to their [n] sums over neighbors.
    """
    if len(edges.sources) > _BLOCK or n * n > _CELLS_PER_EDGE * len(edges.sources):
        return functools.partial(neighbor_sum, edges)
    cells = edges.sources * n + edges.targets
    half = add_at(jnp.zeros(n * n, edges.weights.dtype), cells, edges.weights)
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
    neighbor_bits = min(nodes * nodes, 1 << 22)  # The denoiser's table of shared neighbors.
    return 320 * (bucket(len(topology.sources), 1024) + nodes) + neighbor_bits + (8 << 20)
