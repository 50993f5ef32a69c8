"""From a merge list to a linkage that SciPy can cut and draw."""

import heapq

import numpy as np

from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import least_cluster, masses

_STEPS_A_UNIT = 1_000_000  # Heights are written with six decimals.
_MOST_CUTS = 64


def to_linkage(
    merges: np.ndarray, topology: Topology, weights: np.ndarray, is_tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Joins separate components evenly, and gives each merge a height of its own.

    Args:
        merges: [n - 1, 2] the tree.
        topology: The edges that it was built on.
        weights: [m] their weights.
        is_tied: [n] whether the release gives each node a tie.

    Returns:
        The `linkage` and the `components` of a `Tree`.
    """
    n = len(merges) + 1
    degrees = np.bincount(topology.sources, weights, n) + np.bincount(topology.targets, weights, n)
    splits = merge_lists.split_weights(merges, topology.sources, topology.targets, weights)
    is_inner = merge_lists.is_under(merges, splits > 0)  # Within a component.
    merges = merge_lists.reorder(merges, np.argsort(~is_inner, kind="stable"))
    splits = splits[is_inner]
    merges = _joined_evenly(merges, len(splits))
    components = _components(merges[: len(splits)], is_tied & (degrees > 0))

    heights = merge_lists.running_maximum(merges, _heights(merges, degrees, splits, weights))
    sizes = merge_lists.subtree_sizes(merges)[n:]
    rows = np.lexsort((sizes, heights))
    merges, heights, sizes = merge_lists.reorder(merges, rows), heights[rows], sizes[rows]
    rows = _in_order_of_flat_cuts(merges, components)
    heights = _strictly_rising(heights[rows])
    return np.column_stack([merge_lists.reorder(merges, rows), heights, sizes[rows]]), components


def _joined_evenly(merges: np.ndarray, inner: int) -> np.ndarray:
    """Replaces the merges after the first `inner`, which join no weight and so cost nothing.

    The two smallest pieces are joined first (Huffman), which keeps the tree shallow. Single nodes
    make a subtree of their own, so that they set no other piece apart.
    """
    n, sizes = len(merges) + 1, merge_lists.subtree_sizes(merges)
    pieces = merges[inner:][merges[inner:] < n + inner]
    joins: list[tuple[int, int]] = []

    def join(heap: list[tuple[int, int]]) -> list[tuple[int, int]]:
        heapq.heapify(heap)
        while len(heap) > 1:
            (small, right), (large, left) = heapq.heappop(heap), heapq.heappop(heap)
            heapq.heappush(heap, (small + large, n + inner + len(joins)))
            joins.append((left, right))
        return heap

    singles = join([(1, node) for node in pieces[pieces < n].tolist()])
    join(singles + join([(int(sizes[node]), node) for node in pieces[pieces >= n].tolist()]))
    return np.concatenate([merges[:inner], np.array(joins, np.int32).reshape(-1, 2)])


def _components(inner: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    """[n] the subtree of the `inner` merges that each node is in, from the largest; or -1."""
    tops = merge_lists.inherited(inner, np.zeros(len(is_tied) + len(inner), bool))[: len(is_tied)]
    components = np.full(len(is_tied), -1)
    components[is_tied] = merge_lists.numbered_by_size(tops[is_tied])
    return components


def _heights(
    merges: np.ndarray, degrees: np.ndarray, splits: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[n - 1] log2(1 + d), after Bonald et al. (2018). Separate components join above all.

    Here d is the product of the two sides' total degrees over the weight between them, in units of
    the mean degree. It is high where large parts are joined by little weight, at any scale.
    """
    heights = np.zeros(len(merges))
    volumes = merge_lists.subtree_sums(merges, degrees.astype(np.float64))
    if len(splits):
        left, right = volumes[merges[: len(splits)]].T
        # One mean edge is added, or two small, unlinked pieces would lift all above them.
        ratios = left / (splits + weights.mean()) * (len(degrees) * right / volumes[-1])
        heights[: len(splits)] = np.log2(1 + ratios)
    heights[len(splits) :] = heights.max(initial=0) + 1
    # Nodes without a tie stay together at the bottom, so that no cut is spent on parting them.
    return np.where(volumes[len(degrees) :] > 0, heights.round(6), 0)


def _in_order_of_flat_cuts(merges: np.ndarray, components: np.ndarray) -> np.ndarray:
    """[n - 1] rows, of which the last are those that `flat_clusters` cuts, and their ancestors.

    SciPy cuts the highest merges, so this makes the two agree wherever the tree's shape allows.
    """
    n, tied = len(merges) + 1, int(np.sum(components >= 0))
    smaller_side = masses(merges, components)[merges].min(1)
    parents = np.full(2 * n - 1, -1)
    parents[merges] = np.arange(n - 1)[:, None]
    uncut = np.flatnonzero(smaller_side > 1)[::-1]
    from_top: dict[int, None] = {}
    for k in range(2, 2 + min(len(uncut), tied // 4, _MOST_CUTS)):
        row = uncut[np.minimum(smaller_side[uncut], least_cluster(tied, k)).argmax()]
        uncut, path = uncut[uncut != row], []
        while row >= 0 and row not in from_top:
            path.append(row)
            row = parents[n + row]
        if (smaller_side[path] == 1).any():  # SciPy must make a cluster of that node from here on.
            break
        from_top |= dict.fromkeys(reversed(path))
    last = np.array([*reversed(from_top)], int)
    return np.concatenate([np.delete(np.arange(n - 1), last), last])


def _strictly_rising(heights: np.ndarray) -> np.ndarray:
    """Lowers each height to that of any later one, and then parts those that are equal."""
    steps = np.round(np.minimum.accumulate(heights[::-1])[::-1] * _STEPS_A_UNIT).clip(1)
    ranks = np.arange(len(steps))
    return (np.maximum.accumulate(steps - ranks) + ranks) / _STEPS_A_UNIT
