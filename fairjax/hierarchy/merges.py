"""Binary trees as merge lists, and the compiled loops that walk them without recursion.

A merge list is an [n - 1, 2] integer array. Leaves are 0 to n - 1, row i makes node n + i from
two earlier nodes, and the last row makes the root.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def compiled(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, with its cache wherever there is a folder that can be written."""

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return decorate


def from_cuts(order: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The merges that undo the cuts of a row of n nodes, deepest first.

    Pieces that fell apart at one depth share no weight, so any order costs the same.
    """
    merges, sizes = [], [1] * len(order)
    # A stack of finished pieces, each with the depth of the gap to its left.
    pieces, gaps = [], [-2]
    for leaf, following in zip(order.tolist(), [*depths[1:].tolist(), -1], strict=True):
        pieces.append(leaf)
        while gaps[-1] > following:
            depth, first = gaps[-1], len(gaps) - 1
            while gaps[first] == depth:
                first -= 1
            joined, *others = sorted(pieces[first:], key=sizes.__getitem__, reverse=True)
            for piece in others:
                merges.append((joined, piece))
                sizes.append(sizes[joined] + sizes[piece])
                joined = len(sizes) - 1
            pieces[first:], gaps[first + 1 :] = [joined], []
        gaps.append(following)
    return np.array(merges, np.int32).reshape(-1, 2)


@compiled()
def subtree_sums(merges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[2n - 1] sum of [n] leaf values under each node."""
    n = len(values)
    sums = np.empty(2 * n - 1, np.float64)
    for leaf in range(n):  # Assigning to a slice would take two seconds to compile.
        sums[leaf] = values[leaf]
    for row in range(n - 1):
        sums[n + row] = sums[merges[row, 0]] + sums[merges[row, 1]]
    return sums


def subtree_sizes(merges: np.ndarray) -> np.ndarray:
    """[2n - 1] number of leaves under each node."""
    return subtree_sums(merges, np.ones(len(merges) + 1)).astype(np.int64)


@compiled()
def first_positions(merges: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[2n - 1] position, from the left, of each node's first leaf."""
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
    """[n - 1] total weight of the edges that each merge joins, in O(m + n log n) time.

    Every merge owns one gap between neighboring leaves. Two leaves' lowest common ancestor is
    the latest merge among the gaps between them, which a sparse table finds at once.
    """
    n = len(merges) + 1
    starts = first_positions(merges, subtree_sizes(merges))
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
        first, second = starts[sources[edge]], starts[targets[edge]]
        low, high = min(first, second), max(first, second)
        level = np.int64(floor_log2[high - low])
        totals[max(table[level, low], table[level, high - (1 << level)])] += weights[edge]
    return totals


def cost(
    merges: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    """Dasgupta's cost: each edge's weight times the leaves under its ends' common ancestor."""
    sizes = subtree_sizes(merges)[len(merges) + 1 :]
    return float(np.sum(split_weights(merges, sources, targets, weights) * sizes))


@compiled()
def running_maximum(merges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[n - 1] largest of the merges' values at or under each merge."""
    n = len(merges) + 1
    largest = values.copy()
    for row in range(n - 1):
        for child in merges[row]:
            if child >= n:
                largest[row] = max(largest[row], largest[child - n])
    return largest


@compiled()
def is_under(merges: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """[n - 1] whether each merge is one of the [n - 1] marked ones, or lies under one."""
    n = len(merges) + 1
    under = marked.copy()
    for row in range(n - 2, -1, -1):
        for child in merges[row]:
            if child >= n and under[row]:
                under[child - n] = True
    return under


@compiled()
def inherited(merges: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """For each node, the nearest marked one at or above it, or else the root of its subtree.

    The merges may stop short of one tree. `is_marked` has an entry for each leaf and each merge.
    """
    n = len(is_marked) - len(merges)
    owners = np.arange(len(is_marked))
    for row in range(len(merges) - 1, -1, -1):
        for child in merges[row]:
            if not is_marked[child]:
                owners[child] = owners[n + row]
    return owners


def numbered_by_size(owners: np.ndarray) -> np.ndarray:
    """[n] the same sets of leaves, numbered from 0 by falling size."""
    _, codes, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes]


def reorder(merges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The same tree with its merges made in the order `rows`."""
    n = len(merges) + 1
    renamed = np.arange(2 * n - 1, dtype=np.int32)
    renamed[n + rows] = np.arange(n, 2 * n - 1)
    return renamed[merges[rows]]
