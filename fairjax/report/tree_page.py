"""tree.html: a tree, its guarantee in plain words, and how much of it may be noise.

It is made from the tree, the release and public columns alone.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax import __version__, hierarchy
from fairjax.hierarchy import merges
from fairjax.hierarchy.topology import Roster
from fairjax.hierarchy.units.released import estimate_noise
from fairjax.privacy import guarantee
from fairjax.report import tables, tree_layout

_MOST_COLORS = 12
_ROW_PIXELS = 16
_TREE_PIXELS = 560
_NEUTRAL = "#555"
_NAMES_IN_CLUSTERS = 5000  # In all. The tree itself holds every name.


def render(
    tree: hierarchy.Tree,
    k: int | None,
    release: hierarchy.Release | None,
    colors: Mapping[Hashable, Any] | pd.Series | None,
) -> str:
    """Fills tree.html.

    Args:
        tree: The tree.
        k: Also list this many flat clusters.
        release: What the tree was built from, to tell how much of it may be noise.
        colors: A public value for each node's name, to color the leaves by.

    Returns:
        The page.
    """
    n = len(tree.nodes)
    privacy: dict[str, Any] = {"private": False} | tree.privacy
    names = [str(node) for node in tree.nodes]
    positions = merges.first_positions(tree.merges, merges.subtree_sizes(tree.merges))
    order = np.argsort(positions[:n])
    values, codes, legend = _coloring(tree, colors)
    clusters = None if k is None else np.where(tree.is_tied, hierarchy.flat_clusters(tree, k), -1)
    unit = guarantee.unit_of(privacy)
    things = "items" if unit is guarantee.UNITS["person"] else "nodes"
    if guarantee.subject_of(privacy) == "topics":
        things = "topics"
    return tables.filled(
        "tree.html",
        n=n,
        things=things,
        privacy=privacy,
        unit=unit,
        hides=unit and guarantee.hidden(privacy),
        odds=unit and _odds(privacy["epsilon"]),
        warnings=guarantee.warnings(privacy),
        noise=release and estimate_noise(release),
        ranking_warning=guarantee.RANKING_WARNING,
        legend=legend,
        colored_by=getattr(colors, "name", None),
        clusters=[] if clusters is None else _clusters(clusters, order, names, codes, len(legend)),
        k=k,
        drawing=_drawing(tree, clusters, codes, legend),
        data={
            "names": names,
            "things": things,
            "merges": tree.merges.ravel().tolist(),
            "clusters": None if clusters is None else clusters.tolist(),
            "values": values,
            "codes": codes.tolist() if legend else None,
            "colors": [color for _, color in legend],
        },
        version=__version__,
    )


def _drawing(
    tree: hierarchy.Tree, clusters: np.ndarray | None, codes: np.ndarray, legend: list[Any]
) -> dict[str, Any]:
    """The dendrogram in pixels. A row's swatch has the commonest color of its leaves."""
    rows, branches = tree_layout.lay_out(tree, clusters)
    top = tree.linkage[:, 2].max(initial=0) or 1
    k = 0 if clusters is None else clusters.max() + 1
    # Where the leaves have colors of their own, a second set would be taken for those.
    colors = [_NEUTRAL] * k if legend else tables.palette(k)
    colors.append(_NEUTRAL)  # For the cluster -1.

    def path(points: list[tuple[float, float]]) -> str:
        pixels = ((_TREE_PIXELS * (1 - x / top), _ROW_PIXELS * y) for x, y in points)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)

    return {
        "width": _TREE_PIXELS,
        "height": _ROW_PIXELS * len(rows),
        "lines": [(path(branch.points), colors[branch.cluster]) for branch in branches],
        "wedges": [
            (path([(row.height, y), (0, y - 0.4), (0, y + 0.4)]), colors[row.cluster])
            for y, row in enumerate(rows)
            if len(row.leaves) > 1
        ],
        "rows": [
            {
                "y": _ROW_PIXELS * y,
                "label": row.label,
                "cluster": row.cluster,
                "swatch": legend and legend[np.bincount(codes[row.leaves]).argmax()][1],
            }
            for y, row in enumerate(rows)
        ],
    }


def _odds(epsilon: float) -> dict[str, str]:
    """e^ε, and how sure it can make someone who was undecided. Both are rounded up."""
    if epsilon > 13:
        return {"factor": f"e^{epsilon:g}", "certainty": "100%"}
    factor = math.exp(epsilon)
    digits = 2 if epsilon < 0.5 else 1 if epsilon < 3 else 0
    return {
        "factor": f"{math.ceil(factor * 10**digits) / 10**digits:,.{digits}f}",
        "certainty": f"{math.ceil(1000 * factor / (1 + factor)) / 10:g}%",
    }


def _coloring(
    tree: hierarchy.Tree, colors: Mapping[Hashable, Any] | pd.Series | None
) -> tuple[list[str] | None, np.ndarray, list[tuple[str, str]]]:
    """Each leaf's value, its [n] index in the legend, and the legend's titles and colors."""
    values = [""] * len(tree.nodes)
    if colors is None:
        return None, np.zeros(len(values), int), []
    by_name = dict(colors.items())
    for leaf, value in zip(Roster(tree.nodes).places(by_name), by_name.values(), strict=True):
        if leaf >= 0 and not pd.isna(value):
            values[leaf] = str(value)
    counts = pd.Series([value for value in values if value], dtype=object).value_counts()
    commonest = counts.sort_index().sort_values(ascending=False, kind="stable")
    shown = sorted(commonest.index[:_MOST_COLORS])
    legend = [*zip(shown, tables.palette(len(shown)), strict=True)]
    code_of = {value: code for code, value in enumerate(shown)}
    codes = np.array([code_of.get(value, len(shown)) for value in values])
    if codes.max() == len(shown):
        legend.append(("other" if len(counts) > len(shown) else "no value", "#c3c9d2"))
    return values, codes, legend


def _clusters(
    clusters: np.ndarray, order: np.ndarray, names: list[str], codes: np.ndarray, num_colors: int
) -> list[dict[str, Any]]:
    """Each cluster that has a tied node, and then the nodes with no tie, as the cluster -1."""
    numbers, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    members = np.split(order[np.argsort(clusters[order], kind="stable")], np.cumsum(sizes)[:-1])
    max_names = None if len(names) <= _NAMES_IN_CLUSTERS else _NAMES_IN_CLUSTERS // len(sizes) + 1
    listed = [
        {
            "number": number,
            "size": len(leaves),
            "names": [names[leaf] for leaf in leaves[:max_names]],
            "counts": np.bincount(codes[leaves], minlength=num_colors).tolist()
            if num_colors
            else [],
        }
        for number, leaves in zip(numbers, members, strict=True)
    ]
    return sorted(listed, key=lambda cluster: cluster["number"] < 0)
