"""The demo's picture of the digits in each cluster."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

_COLUMNS = 10  # Members shown of each cell, spaced evenly in rank. A gap means it has fewer.


def save(path: Path, images: np.ndarray, groups: np.ndarray, probs: np.ndarray) -> None:
    """A row for each cluster and a panel for each group, from most to least confident.

    Args:
        path: Where to write it.
        images: [n, h, w, 1] uint8 images.
        groups: [n] their groups.
        probs: [n, k] their assignments.
    """
    names, k = np.unique(groups), probs.shape[1]
    height, width = images.shape[1] + 1, images.shape[2] + 1
    figure = Figure(figsize=(0.42 * _COLUMNS * len(names) + 1, 0.42 * k + 1), dpi=120)
    figure.set_layout_engine("constrained")
    figure.suptitle("Members of each cluster, from most to least confident")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        sheet = np.full((k * height, _COLUMNS * width), np.nan)
        for cluster in range(k):
            cell = np.flatnonzero((groups == name) & (probs.argmax(1) == cluster))
            cell = cell[np.argsort(-probs[cell, cluster])]
            shown = min(_COLUMNS, len(cell))
            for column in range(shown):
                tile = sheet[cluster * height :, column * width :][: height - 1, : width - 1]
                tile[:] = images[cell[(2 * column + 1) * len(cell) // (2 * shown)], ..., 0]
        axes.set_facecolor("lightsteelblue")
        axes.imshow(sheet[:-1, :-1], cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(str(name), parse_math=False)
        axes.set_xticks([])
        axes.set_yticks((np.arange(k) + 0.5) * height - 1, map(str, range(k)))
    figure.supylabel("cluster")
    figure.savefig(path)
