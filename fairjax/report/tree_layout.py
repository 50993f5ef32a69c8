"""Where a dendrogram's lines go. It stays readable at any size, by folding subtrees into rows."""

import heapq
from typing import NamedTuple

import numpy as np

from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.tree import Tree, masses

_MAX_LEAVES = 120  # Up to this many, each node gets a row.
_FOLDED_ROWS = 60
_MAX_LABEL = 36


class Row(NamedTuple):
    """One line of a dendrogram: a leaf, or a folded subtree.

    Attributes:
        label: A leaf's name, and how many more the row stands for.
        leaves: The indices of its leaves.
        height: The subtree's height, or 0 for a leaf.
        cluster: Its flat cluster, or -1 if it has no single one.
    """

    label: str
    leaves: np.ndarray
    height: float
    cluster: int


class Branch(NamedTuple):
    """The line from a child to its parent.

    Attributes:
        points: Its corners, each as a height and a row.
        cluster: The child's flat cluster, or -1 if it has no single one.
    """

    points: list[tuple[float, float]]
    cluster: int


def lay_out(tree: Tree, clusters: np.ndarray | None) -> tuple[list[Row], list[Branch]]:
    """Places the rows and the lines of a dendrogram.

    Args:
        tree: The tree.
        clusters: [n] flat clusters of the leaves, or None.

    Returns:
        The rows from top to bottom, and the lines between them.
    """
    n = len(tree.nodes)
    merges = tree.merges
    is_tied = tree.is_tied
    sizes = merge_lists.subtree_sizes(merges)
    heights = np.concatenate([np.zeros(n), tree.linkage[:, 2]])
    leaf_counts, opened = _visible(merges, sizes, masses(merges, tree.components))
    starts = merge_lists.first_positions(merges, sizes)
    leaf_order = np.argsort(starts[:n])
    clusters = np.full(n, -1) if clusters is None else np.where(is_tied, clusters, -1)

    rows: list[Row] = []
    y_of = {}
    cluster_of = {}
    for node in sorted(leaf_counts, key=lambda node: starts[node]):
        leaves = leaf_order[starts[node] : starts[node] + sizes[node]]
        label = _short(str(tree.nodes[leaves[len(leaves) // 2]]))
        if leaf_counts[node] > 1:
            label += f" and {leaf_counts[node] - 1:,} more"
        if not is_tied[leaves].any():
            label += " (no tie)"
        y_of[node] = float(len(rows))
        cluster_of[node] = _dominant(clusters[leaves])
        rows.append(Row(label, leaves, heights[node], cluster_of[node]))

    branches = []
    for node, (left, right) in sorted(opened.items()):  # Children come before their parents.
        y_of[node] = (y_of[left] + y_of[right]) / 2
        cluster_of[node] = cluster_of[left] if cluster_of[left] == cluster_of[right] else -1
        for child in (left, right):
            start = (heights[child], y_of[child])
            corner = (heights[node], y_of[child])
            end = (heights[node], y_of[node])
            branches.append(Branch([start, corner, end], cluster_of[child]))
    return rows, branches


def _visible(
    merges: np.ndarray, sizes: np.ndarray, mass: np.ndarray
) -> tuple[dict[int, int], dict[int, list[int]]]:
    """Opens the subtrees of most `mass` until the rows run out.

    In a large tree a long run of merges may each add only a few nodes. Those get no row: they are
    counted with the larger side of the next merge of two sizable parts.

    Returns:
        How many leaves each node that gets a row stands for, and the visible children of every
        opened node.
    """
    n = len(merges) + 1
    max_rows = n if n <= _MAX_LEAVES else _FOLDED_ROWS
    negligible_size = 0 if n <= _MAX_LEAVES else mass[-1] / (3 * _FOLDED_ROWS)
    rows: dict[int, int] = {}
    opened: dict[int, list[int]] = {}
    drawn_as = {}  # From the top of a run of negligible merges to the node at its end.
    heap = [(-mass[-1], 2 * n - 2, n)]  # The negated mass, the node, and its count of leaves.
    while heap and len(heap) + len(rows) < max_rows:
        _, top, count = heapq.heappop(heap)
        node = top
        while node >= n and sizes[merges[node - n]].min() <= negligible_size:
            node = merges[node - n, sizes[merges[node - n]].argmax()]
        if node < n or (n > max_rows and not mass[node]):
            rows[top] = count
            continue
        drawn_as[top] = node
        opened[node] = merges[node - n].tolist()
        smaller, larger = sorted(opened[node], key=lambda child: sizes[child])
        heapq.heappush(heap, (-mass[smaller], smaller, int(sizes[smaller])))
        heapq.heappush(heap, (-mass[larger], larger, int(count - sizes[smaller])))
    for node, children in opened.items():
        opened[node] = [drawn_as.get(child, child) for child in children]
    return rows | {node: count for _, node, count in heap}, opened


def _dominant(clusters: np.ndarray) -> int:
    """The cluster that holds nearly all of a row's tied leaves, or -1."""
    counts = np.bincount(clusters[clusters >= 0], minlength=1)
    return int(counts.argmax()) if counts.max() > 0.9 * counts.sum() else -1


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 1] + "…"
