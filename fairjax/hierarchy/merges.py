"""Binary trees as merge lists, and the compiled loops that walk them without recursion.

A merge list is an [n - 1, 2] integer array. Leaves are 0 to n - 1, row i makes node n + i from
two earlier nodes, and the last row makes the root. This module is NumPy and numba, not JAX.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def compiled(**options: Any) -> Callable[[Any], Any]:
    """A `numba.njit` decorator that caches its code if there is a folder that can be written."""

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return decorate


def from_cuts(order: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Lists the merges that undo the cuts of a row of nodes.

    Pieces that fell apart at one depth share no weight, so any order of joining them costs the
    same. They are joined from the largest down.

    Args:
        order: [n] nodes from left to right.
        depths: [n] depth at which the gap to the left of each position was cut. The first is
            unused.

    Returns:
        [n - 1, 2] merges.
    """
    merges = []
    sizes = [1] * len(order)
    # A stack of finished pieces, and the depth of the gap to the left of each. The row's right end
    # has depth -1, which closes every cluster, and its left end -2, which is never closed.
    pieces = []
    gap_depths = [-2]
    for leaf, next_depth in zip(order.tolist(), [*depths[1:].tolist(), -1], strict=True):
        pieces.append(leaf)
        while gap_depths[-1] > next_depth:
            # The pieces on top, with gaps of one depth between them, make up a whole cluster.
            first = len(gap_depths) - 1
            while gap_depths[first] == gap_depths[-1]:
                first -= 1
            joined, *others = sorted(pieces[first:], key=sizes.__getitem__, reverse=True)
            for piece in others:
                merges.append((joined, piece))
                sizes.append(sizes[joined] + sizes[piece])
                joined = len(sizes) - 1
            pieces[first:] = [joined]
            del gap_depths[first + 1 :]
        gap_depths.append(next_depth)
    return np.array(merges, np.int32).reshape(-1, 2)


@compiled()
def subtree_sums(merges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Adds up the leaves' values under each node.

    Args:
        merges: [n - 1, 2] the tree.
        values: [n] a value for each leaf.

    Returns:
        [2n - 1] sums.
    """
    n = len(values)
    sums = np.empty(2 * n - 1, np.float64)
    for leaf in range(n):  # Assigning to a slice would take two seconds to compile.
        sums[leaf] = values[leaf]
    for row in range(n - 1):
        sums[n + row] = sums[merges[row, 0]] + sums[merges[row, 1]]
    return sums


def subtree_sizes(merges: np.ndarray) -> np.ndarray:
    """Counts the leaves under each of the [2n - 1] nodes."""
    return subtree_sums(merges, np.ones(len(merges) + 1)).astype(np.int64)


@compiled()
def first_positions(merges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Finds where each subtree starts in the row of leaves.

    Args:
        merges: [n - 1, 2] the tree.
        sizes: [2n - 1] from `subtree_sizes`.

    Returns:
        [2n - 1] position, from the left, of each node's first leaf.
    """
    n = len(merges) + 1
    starts = np.zeros(2 * n - 1, np.int64)
    for row in range(n - 2, -1, -1):
        left, right = merges[row]
        starts[left] = starts[n + row]
        starts[right] = starts[n + row] + sizes[left]
    return starts


def split_weights(
    merges: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Adds up the weight between the two sides of each merge, in O(m + n log n) time.

    Every merge closes one gap between neighboring leaves. Two leaves' lowest common ancestor is
    the latest merge among the gaps between them, which a sparse table finds at once.

    Args:
        merges: [n - 1, 2] the tree.
        sources: [m] leaf at one end of each edge.
        targets: [m] a different leaf at the other end.
        weights: [m] weights.

    Returns:
        [n - 1] total weight of the edges that each merge joins.
    """
    n = len(merges) + 1
    starts = first_positions(merges, subtree_sizes(merges))
    # Entry (k, i) is the latest merge among the 2^k gaps to the right of position i.
    table = np.zeros((max(n - 1, 1).bit_length(), n), np.int32)
    table[0, starts[merges[:, 1]] - 1] = np.arange(n - 1)
    for level in range(1, len(table)):
        half = 1 << (level - 1)
        table[level, :-half] = np.maximum(table[level - 1, :-half], table[level - 1, half:])
    return _sum_at_latest_gap(table, starts, sources, targets, weights)


@compiled()
def _sum_at_latest_gap(
    table: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    n = table.shape[1]
    floor_log2 = np.zeros(n + 1, np.uint8)
    for span in range(2, n + 1):
        floor_log2[span] = floor_log2[span // 2] + 1
    totals = np.zeros(n - 1)
    for edge in range(len(sources)):
        first = starts[sources[edge]]
        second = starts[targets[edge]]
        low = min(first, second)
        high = max(first, second)
        level = np.int64(floor_log2[high - low])
        ancestor = max(table[level, low], table[level, high - (1 << level)])
        totals[ancestor] += weights[edge]
    return totals


def cost(
    merges: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    """Computes Dasgupta's cost on the host, in double precision.

    Args:
        merges: [n - 1, 2] the tree.
        sources: [m] leaf at one end of each edge.
        targets: [m] a different leaf at the other end.
        weights: [m] weights.

    Returns:
        The sum of each edge's weight times the leaves under its ends' lowest common ancestor.
    """
    sizes = subtree_sizes(merges)[len(merges) + 1 :]
    return float(np.sum(split_weights(merges, sources, targets, weights) * sizes))


@compiled()
def running_maximum(merges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Raises each merge's value to the largest value under it.

    Args:
        merges: [n - 1, 2] the tree.
        values: [n - 1] a value for each merge.

    Returns:
        [n - 1] values that never fall on the way to the root.
    """
    n = len(merges) + 1
    largest = values.copy()
    for row in range(n - 1):
        for child in merges[row]:
            if child >= n:
                largest[row] = max(largest[row], largest[child - n])
    return largest


@compiled()
def is_under(merges: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """Spreads marks from merges to all the merges under them.

    Args:
        merges: [n - 1, 2] the tree.
        is_marked: [n - 1] whether each merge is marked.

    Returns:
        [n - 1] whether each merge is marked, or lies under a marked one.
    """
    n = len(merges) + 1
    is_covered = is_marked.copy()
    for row in range(n - 2, -1, -1):
        for child in merges[row]:
            if child >= n and is_covered[row]:
                is_covered[child - n] = True
    return is_covered


@compiled()
def nearest_marked_ancestors(merges: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """Finds the nearest marked node at or above each node.

    Args:
        merges: [rows, 2] merges, which may stop short of one tree.
        is_marked: [n + rows] whether each leaf and each merge is marked.

    Returns:
        [n + rows] nodes. Where no ancestor is marked, it is the root of the node's subtree.
    """
    n = len(is_marked) - len(merges)
    ancestors = np.arange(len(is_marked))
    for row in range(len(merges) - 1, -1, -1):
        for child in merges[row]:
            if not is_marked[child]:
                ancestors[child] = ancestors[n + row]
    return ancestors


def numbered_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumbers [n] labels of clusters from 0, by falling size."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes]


def reorder(merges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Makes a tree's merges in another order, and renumbers the inner nodes to match.

    Args:
        merges: [n - 1, 2] the tree.
        rows: [n - 1] the old rows in their new order, with children before their parents.

    Returns:
        [n - 1, 2] merges of the same tree.
    """
    n = len(merges) + 1
    new_numbers = np.arange(2 * n - 1, dtype=np.int32)
    new_numbers[n + rows] = np.arange(n, 2 * n - 1)
    return new_numbers[merges[rows]]
