"""Dasgupta's cost as a pure function of fixed-shape arrays, which JAX can trace.

Put a tree's leaves in a row, so that every cluster is a run of them. Each gap between neighboring
leaves is opened by the split of one cluster. Two leaves' lowest common ancestor is then the largest
cluster that opens a gap between them, and a table of range maxima finds its size in one step.

Nothing here walks the tree node by node: each loop makes about log n passes over whole arrays.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fairjax.errors import InputError
from fairjax.hierarchy.cuts.spectral import Cuts


@jax.jit
def dasgupta_cost_of_arrays(
    tree: ArrayLike | Cuts, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike
) -> Array:
    """Dasgupta's cost of a tree, as a function that jits, vmaps and differentiates.

    `dasgupta_cost` has the equation.
    It takes O(m + n log n) time. Only shapes are checked, since values may be traced. The cost
    is as private as the weights: on true ones, not at all.

    Args:
        tree: The [n - 1, 2] children of each merge, as in `Tree.merges`; or the [n - 1, 4] SciPy
            linkage that starts with them; or the result of `recursive_cuts`. In the last, a cluster
            that has fallen into unconnected pieces has them all as children. If some of these
            edges join such pieces, the binary tree of `tree_from_cuts` can cost less.
        sources: [m] leaf at one end of each edge. List each edge once.
        targets: [m] leaf at the other end. A loop costs nothing, so loops can pad a list of edges.
        weights: [m] weights.

    Returns:
        The scalar cost, in JAX's precision, which is single by default. Its gradient in the weights
        is the number of leaves under each edge's lowest common ancestor.

    Raises:
        InputError: If an array has the wrong shape.

    >>> children = np.array([[0, 1], [3, 2]])
    >>> edges = np.array([0, 0, 1]), np.array([1, 2, 2])
    >>> weights = np.array([5.0, 1.0, 1.0])
    >>> float(hierarchy.dasgupta_cost_of_arrays(children, *edges, weights))
    16.0
    >>> jax.grad(hierarchy.dasgupta_cost_of_arrays, argnums=3)(children, *edges, weights).tolist()
    [2.0, 3.0, 3.0]
    """
    sources, targets, weights = map(jnp.asarray, (sources, targets, weights))
    if not (weights.ndim == 1 and sources.shape == targets.shape == weights.shape):
        raise InputError(
            f"The sources, targets and weights have shapes {sources.shape}, {targets.shape} and "
            f"{weights.shape}. Give one of each for every edge, and use jax.vmap for a batch."
        )
    if isinstance(tree, Cuts):
        positions, gap_sizes = _row_of_cuts(tree)
    else:
        positions, gap_sizes = _row_of_merges(jnp.asarray(tree))
    ancestor_sizes = _largest_gap_between(gap_sizes, positions[sources], positions[targets])
    return jnp.sum(weights * ancestor_sizes.astype(float))


def _row_of_merges(linkage: Array) -> tuple[Array, Array]:
    """Lays out a binary tree by pointer jumping.

    Returns:
        The [n] position of each leaf, and the [n] size of the cluster that opens the gap to the
        left of each position.
    """
    if linkage.ndim != 2 or linkage.shape[1] not in (2, 4):
        raise InputError(
            f"The tree has shape {linkage.shape}. Give [n - 1, 2] children or an [n - 1, 4] "
            "linkage, and use jax.vmap for a batch."
        )
    n = len(linkage) + 1
    left, right = linkage[:, :2].astype(jnp.int32).T
    inner_nodes = jnp.arange(n, 2 * n - 1, dtype=jnp.int32)
    # One extra node stands above the root and is its own parent, so that every jump can land.
    above_root = 2 * n - 1
    parents = jnp.full(2 * n, above_root, jnp.int32)
    parents = parents.at[left].set(inner_nodes).at[right].set(inner_nodes)
    # Row k holds each node's ancestor 2^k generations up.
    _, ancestors = jax.lax.scan(lambda up, _: (up[up], up), parents, length=n.bit_length())

    def add_descendants(sums: Array, up: Array) -> tuple[Array, None]:
        return sums.at[up].add(sums), None

    def add_ancestors(sums: Array, up: Array) -> tuple[Array, None]:
        return sums + sums[up], None

    is_leaf = jnp.arange(2 * n) < n
    sizes, _ = jax.lax.scan(add_descendants, is_leaf.astype(jnp.int32), ancestors)
    # A right child starts after its sibling's leaves, and a left child where its parent does.
    offsets = jnp.zeros_like(sizes).at[right].set(sizes[left])
    starts, _ = jax.lax.scan(add_ancestors, offsets, ancestors)
    return starts[:n], jnp.zeros(n, jnp.int32).at[starts[right]].set(sizes[inner_nodes])


def _row_of_cuts(cuts: Cuts) -> tuple[Array, Array]:
    """Lays out recursive cuts, with the same two results as `_row_of_merges`."""
    if cuts.order.ndim != 1 or cuts.order.shape != cuts.depths.shape:
        raise InputError(
            f"The cuts have shapes {cuts.order.shape} and {cuts.depths.shape}. Give those of one "
            "tree, and use jax.vmap for a batch."
        )
    # A gap's cluster ends, on either side, at the nearest gap that was cut earlier. The row's left
    # end counts as the earliest.
    depths = cuts.depths.at[0].set(-1)
    gap_sizes = _distance_to_smaller(depths) + _distance_to_smaller(depths[::-1])[::-1]
    return jnp.argsort(cuts.order), gap_sizes


def _distance_to_smaller(values: Array) -> Array:
    """[n] steps to the right from each value to the first smaller one, or to just past the end."""
    n = len(values)
    minima = -_range_maxima(-values)
    widths = 1 << jnp.arange(len(minima), dtype=jnp.int32)

    def skip_window(ends: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
        window_minima, width = level
        may_skip = (ends + width <= n) & (window_minima[jnp.minimum(ends, n - 1)] >= values)
        return ends + width * may_skip, None

    starts = jnp.arange(n, dtype=jnp.int32)
    ends, _ = jax.lax.scan(skip_window, starts, (minima, widths), reverse=True)
    return ends - starts


def _largest_gap_between(gap_sizes: Array, first: Array, second: Array) -> Array:
    """[m] the largest of the gaps' sizes between two positions, or 0 if the positions are equal."""
    low = jnp.minimum(first, second)
    high = jnp.maximum(first, second)
    # Two windows of the widest power of two that fits cover the gaps from low + 1 to high.
    level = jnp.iinfo(low.dtype).bits - 1 - jax.lax.clz(jnp.maximum(high - low, 1))
    maxima = _range_maxima(gap_sizes)
    largest = jnp.maximum(maxima[level, low + 1], maxima[level, high + 1 - (1 << level)])
    return jnp.where(low < high, largest, 0)


def _range_maxima(values: Array) -> Array:
    """[levels, n] a sparse table, whose entry (k, i) is the maximum of `values[i : i + 2**k]`."""
    n = len(values)

    def double_width(maxima: Array, width: Array) -> tuple[Array, Array]:
        following = maxima[jnp.minimum(jnp.arange(n) + width, n - 1)]
        return jnp.maximum(maxima, following), maxima

    _, table = jax.lax.scan(double_width, values, 1 << jnp.arange(n.bit_length()))
    return table
