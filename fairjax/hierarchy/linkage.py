"""From a merge list to a linkage that SciPy can cut and draw."""

import heapq

import numpy as np

from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import least_cluster_size, masses

_STEPS_A_UNIT = 1_000_000  # Heights are written with six decimals.
_MOST_CUTS = 64  # SciPy's flat cuts are made to agree with ours up to about this many clusters.


def to_linkage(
    merges: np.ndarray, topology: Topology, weights: np.ndarray, is_tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Joins separate components evenly, and gives each merge a distinct height.

    Args:
        merges: [n - 1, 2] the tree.
        topology: The edges that the tree was built on.
        weights: [m] the edges' weights.
        is_tied: [n] whether the release gives each node a tie.

    Returns:
        The [n - 1, 4] `linkage` and the [n] `components` of a `Tree`.
    """
    n = len(merges) + 1
    degrees = np.bincount(topology.sources, weights, n) + np.bincount(topology.targets, weights, n)
    splits = merge_lists.split_weights(merges, topology.sources, topology.targets, weights)
    # The inner merges, which lie within a component, go first. The rest only join components.
    is_inner = merge_lists.is_under(merges, splits > 0)
    merges = merge_lists.reorder(merges, np.argsort(~is_inner, kind="stable"))
    inner_splits = splits[is_inner]
    merges = _joined_evenly(merges, len(inner_splits))
    components = _components(merges[: len(inner_splits)], is_tied & (degrees > 0))

    heights = merge_lists.running_maximum(merges, _heights(merges, degrees, inner_splits, weights))
    sizes = merge_lists.subtree_sizes(merges)[n:]
    by_height = np.lexsort((sizes, heights))
    merges = merge_lists.reorder(merges, by_height)
    by_cut = _in_order_of_flat_cuts(merges, components)
    merges = merge_lists.reorder(merges, by_cut)
    rows = by_height[by_cut]
    return np.column_stack([merges, _strictly_rising(heights[rows]), sizes[rows]]), components


def _joined_evenly(merges: np.ndarray, inner_count: int) -> np.ndarray:
    """Replaces the merges after the first `inner_count`, which join no weight and so cost nothing.

    The two smallest pieces are joined first (Huffman), which keeps the tree shallow. Single nodes
    make a separate subtree, so that they set no other piece apart.
    """
    n = len(merges) + 1
    sizes = merge_lists.subtree_sizes(merges)
    outer_merges = merges[inner_count:]
    pieces = outer_merges[outer_merges < n + inner_count]
    new_merges: list[tuple[int, int]] = []

    def join(heap: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Joins (size, node) pairs until at most one is left."""
        heapq.heapify(heap)
        while len(heap) > 1:
            smaller_size, right = heapq.heappop(heap)
            larger_size, left = heapq.heappop(heap)
            heapq.heappush(heap, (smaller_size + larger_size, n + inner_count + len(new_merges)))
            new_merges.append((left, right))
        return heap

    singles = join([(1, node) for node in pieces[pieces < n].tolist()])
    subtrees = join([(int(sizes[node]), node) for node in pieces[pieces >= n].tolist()])
    join(singles + subtrees)
    return np.concatenate([merges[:inner_count], np.array(new_merges, np.int32).reshape(-1, 2)])


def _components(inner_merges: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    """[n] subtree of the inner merges that each node is in, from the largest; -1 if not tied."""
    n = len(is_tied)
    no_marks = np.zeros(n + len(inner_merges), bool)
    roots = merge_lists.nearest_marked_ancestors(inner_merges, no_marks)[:n]
    components = np.full(n, -1)
    components[is_tied] = merge_lists.numbered_by_size(roots[is_tied])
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
    n = len(merges) + 1
    tied_count = int(np.sum(components >= 0))
    smaller_side = masses(merges, components)[merges].min(1)
    parent_rows = np.full(2 * n - 1, -1)
    parent_rows[merges] = np.arange(n - 1)[:, None]
    uncut = np.flatnonzero(smaller_side > 1)[::-1]  # The highest first.
    from_top: dict[int, None] = {}  # An ordered set of rows.
    for k in range(2, 2 + min(len(uncut), tied_count // 4, _MOST_CUTS)):
        priorities = np.minimum(smaller_side[uncut], least_cluster_size(tied_count, k))
        row = uncut[priorities.argmax()]
        uncut = uncut[uncut != row]
        path = []
        while row >= 0 and row not in from_top:
            path.append(row)
            row = parent_rows[n + row]
        # A single node hangs from this path, and SciPy must make it a cluster from here on.
        if (smaller_side[path] == 1).any():
            break
        from_top |= dict.fromkeys(reversed(path))
    last_rows = np.array(list(reversed(from_top)), int)
    return np.concatenate([np.delete(np.arange(n - 1), last_rows), last_rows])


def _strictly_rising(heights: np.ndarray) -> np.ndarray:
    """Lowers each height to the least of the later ones, and then parts equal heights by a step."""
    never_falling = np.minimum.accumulate(heights[::-1])[::-1]
    steps = np.round(never_falling * _STEPS_A_UNIT).clip(1)
    ranks = np.arange(len(steps))
    return (np.maximum.accumulate(steps - ranks) + ranks) / _STEPS_A_UNIT
