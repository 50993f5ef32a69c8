"""A flat map of pictures' embeddings. Each dot stands for several like people, and none for one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairjax.report.disclosure import LEAST

_ROWS = 6000
_MOST_CELLS = 400
_LEAST_DOTS = 12


def dots(
    embed: Callable[[np.ndarray], np.ndarray], clusters: np.ndarray, groups: np.ndarray
) -> dict[str, Any] | None:
    """Bunches a sample of each cluster's groups, and lays the bunches out by t-SNE.

    Args:
        embed: From row numbers to their embeddings.
        clusters: [n] cluster indices.
        groups: [n] group indices.

    Returns:
        The "points", and a place for each of the clusters' "names", in a square of side 100. None
        if there are too few rows for a map.
    """
    from sklearn.manifold import TSNE

    order = np.random.default_rng(0).permutation(len(clusters))
    cells = pd.Series(order).groupby([clusters[order], groups[order]]).indices.values()
    large_cells = sorted((cell for cell in cells if len(cell) >= LEAST), key=len)[-_MOST_CELLS:]
    samples = [order[cell[: max(len(cell) * _ROWS // len(order), LEAST)]] for cell in large_cells]
    if not samples:
        return None
    rows = np.concatenate(samples)
    x = embed(rows).astype(float)
    places = np.split(np.arange(len(rows)), np.cumsum([*map(len, samples)])[:-1])
    bunches = [bunch for cell in places for bunch in _bunches(x, cell)]
    middles = np.array([np.median(x[bunch], axis=0) for bunch in bunches])
    if len(bunches) < _LEAST_DOTS or not np.ptp(middles, axis=0).any():
        return None

    layout = TSNE(perplexity=min(30, len(middles) / 4), max_iter=500, random_state=0)
    flat = layout.fit_transform(middles)
    flat = 5 + 90 * (flat - flat.min(0)) / np.maximum(np.ptp(flat, axis=0), 1e-12)
    members = rows[[bunch[0] for bunch in bunches]]
    points = pd.DataFrame(flat.astype(float), columns=["x", "y"])
    points = points.assign(cluster=clusters[members], group=groups[members])
    names = points.groupby("cluster", as_index=False)[["x", "y"]].median()
    return {
        "points": points.sample(frac=1, random_state=0).round(1).to_dict("records"),
        "names": names.round(1).to_dict("records"),
    }


def _bunches(x: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halves the rows along their widest axis, for as long as both halves are large enough."""
    if len(rows) < 2 * LEAST:
        yield rows
        return
    rows = rows[np.argsort(x[rows, x[rows].var(0).argmax()], kind="stable")]
    for half in np.split(rows, [len(rows) // (2 * LEAST) * LEAST]):
        yield from _bunches(x, half)
