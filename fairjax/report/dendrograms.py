"""Draws a tree as dendrogram.png, with matplotlib."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from fairjax.hierarchy.tree import Tree
from fairjax.report import tree_layout

_NEUTRAL = (0.3, 0.3, 0.3)


def save(
    tree: Tree, path: Path, clusters: np.ndarray | None = None, is_ranking: bool = False
) -> None:
    """Draws a tree, and writes the picture.

    Args:
        tree: The tree.
        path: The PNG file to write.
        clusters: [n] flat clusters of the leaves, to color them by.
        is_ranking: Warn in the title that the tree only ranks the nodes by their numbers of ties.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # nodes.csv has every name in full.
        draw(tree, clusters, is_ranking).savefig(path, pil_kwargs={"compress_level": 3})


def draw(tree: Tree, clusters: np.ndarray | None = None, is_ranking: bool = False) -> Figure:
    """Draws a tree.

    Args:
        tree: The tree.
        clusters: [n] flat clusters of the leaves, to color them by.
        is_ranking: Warn in the title that the tree only ranks the nodes by their numbers of ties.

    Returns:
        The figure that `save` writes.
    """
    rows, branches = tree_layout.lay_out(tree, clusters)
    folded = {y: row for y, row in enumerate(rows) if len(row.leaves) > 1}
    wedges = [[(row.height, y), (0, y - 0.4), (0, y + 0.4)] for y, row in folded.items()]

    inches = 1.5 + 0.15 * len(rows)
    figure = Figure(figsize=(9, inches), dpi=110)
    label_margin = min(0.45, 0.03 + 0.0085 * max(len(row.label) for row in rows))
    height = 1 - (1.3 + 0.1 * is_ranking) / inches
    axes = figure.add_axes((0.03, 0.6 / inches, 0.97 - label_margin, height))

    lines = [branch.points for branch in branches]
    line_colors = [_color(branch.cluster) for branch in branches]
    axes.add_collection(LineCollection(lines, colors=line_colors, linewidths=1.1))
    wedge_colors = [_color(row.cluster) for row in folded.values()]
    axes.add_collection(PolyCollection(wedges, facecolors=wedge_colors, alpha=0.4))
    for y, row in enumerate(rows):
        color = _color(row.cluster)
        axes.text(0, y, f" {row.label}", va="center", size=8, color=color, parse_math=False)

    top = tree.linkage[:, 2].max(initial=0)
    axes.set(xlim=(1.02 * top or 1, 0), ylim=(len(rows) - 0.4, -0.6), yticks=[])
    axes.set_xlabel("height: large parts joined by little weight merge high")
    axes.spines[["top", "left", "right"]].set_visible(False)
    caveat = "A ranking by number of ties, which shows no communities\n" if is_ranking else ""
    axes.set_title(caveat + _title(tree, len(rows)), size=10)
    return figure


def _color(cluster: int) -> tuple[float, ...]:
    return _NEUTRAL if cluster < 0 else matplotlib.colormaps["tab10"](cluster % 10)[:3]


def _title(tree: Tree, rows: int) -> str:
    n = len(tree.nodes)
    epsilon = tree.privacy.get("epsilon")
    if epsilon is None:
        status = "not private"
    elif tree.privacy["private"]:
        status = f"each {tree.privacy.get('unit', 'weight')} private at ε = {epsilon:g}"
    else:
        status = f"noise at ε = {epsilon:g}, not a private release"
    if rows < n:
        status += f"\nfolded into {rows} rows; small side branches count with the larger side"
    return f"{n:,} node{'s' * (n > 1)}; {status}"
