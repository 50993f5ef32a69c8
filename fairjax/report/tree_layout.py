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
    """A leaf, or a folded subtree of that height. Its cluster is -1 if it has no single one."""

    label: str
    leaves: np.ndarray
    height: float
    cluster: int


class Branch(NamedTuple):
    """The corners of the line from a child to its parent, each as a height and a row."""

    points: list[tuple[float, float]]
    cluster: int


def lay_out(tree: Tree, clusters: np.ndarray | None) -> tuple[list[Row], list[Branch]]:
    """The rows from top to bottom and the lines between them, given any [n] flat clusters."""
    n, merges = len(tree.nodes), tree.merges
    sizes, is_tied = merge_lists.subtree_sizes(merges), tree.is_tied
    heights = np.concatenate([np.zeros(n), tree.linkage[:, 2]])
    counts, opened = _visible(merges, sizes, masses(merges, tree.components))
    starts = merge_lists.first_positions(merges, sizes)
    order = np.argsort(starts[:n])
    clusters = np.full(n, -1) if clusters is None else np.where(is_tied, clusters, -1)

    rows: list[Row] = []
    place, cluster = {}, {}
    for node in sorted(counts, key=lambda node: starts[node]):
        leaves = order[starts[node] : starts[node] + sizes[node]]
        label = _short(str(tree.nodes[leaves[len(leaves) // 2]]))
        label += f" and {counts[node] - 1:,} more" * (counts[node] > 1)
        label += " (no tie)" * (not is_tied[leaves].any())
        place[node], cluster[node] = float(len(rows)), _dominant(clusters[leaves])
        rows.append(Row(label, leaves, heights[node], cluster[node]))
    branches = []
    for node, (left, right) in sorted(opened.items()):
        place[node] = (place[left] + place[right]) / 2
        cluster[node] = cluster[left] if cluster[left] == cluster[right] else -1
        for child in (left, right):
            corner, end = (heights[node], place[child]), (heights[node], place[node])
            branches.append(Branch([(heights[child], place[child]), corner, end], cluster[child]))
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
    limit, few = (n, 0) if n <= _MAX_LEAVES else (_FOLDED_ROWS, mass[-1] / (3 * _FOLDED_ROWS))
    rows: dict[int, int] = {}
    opened: dict[int, list[int]] = {}
    shown = {}
    waiting = [(-mass[-1], 2 * n - 2, n)]
    while waiting and len(waiting) + len(rows) < limit:
        _, top, count = heapq.heappop(waiting)
        node = top
        while node >= n and sizes[merges[node - n]].min() <= few:
            node = merges[node - n, sizes[merges[node - n]].argmax()]
        if node < n or (n > limit and not mass[node]):
            rows[top] = count
            continue
        shown[top], opened[node] = node, merges[node - n].tolist()
        smaller, larger = sorted(opened[node], key=lambda child: sizes[child])
        heapq.heappush(waiting, (-mass[smaller], smaller, int(sizes[smaller])))
        heapq.heappush(waiting, (-mass[larger], larger, int(count - sizes[smaller])))
    opened = {node: [shown.get(c, c) for c in children] for node, children in opened.items()}
    return rows | {node: count for _, node, count in waiting}, opened


def _dominant(clusters: np.ndarray) -> int:
    """The cluster that holds nearly all of a row's tied leaves, or -1."""
    counts = np.bincount(clusters[clusters >= 0], minlength=1)
    return int(counts.argmax()) if counts.max() > 0.9 * counts.sum() else -1


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 1] + "…"
