"""The demo's fair clusters, of pictures and of a table."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.cluster import KMeans

from fairjax import fair, metrics
from fairjax.commands import clustering
from fairjax.datasets import image_sets, table_sets, user_files
from fairjax.report import tables


def cluster_digits(folder: Path, progress: bool) -> str:
    """Writes the result of `cluster` on the reversed digits, and returns a summary."""
    digits = image_sets.reversed_digits()
    groups = np.asarray(digits.groups)
    if progress:
        about = f"Clustering {len(groups):,} digits, half of them with their colors reversed."
        print(about, file=sys.stderr)
    rows, config = user_files.UserData(*digits[:3]), fair.default_config(k=10)
    # These digits are small, and each group has as many of one as of another.
    config.update(width=128, estimate_mixes=False, unequal_sizes=False)
    probs, scores = clustering.write(
        rows, "reversed digits", config, folder, progress, show_pictures=True
    )
    draw(digits.x, groups, probs).savefig(folder / "clusters.png")

    kmeans = KMeans(10, n_init=10, random_state=0).fit_predict(digits.x.reshape(len(groups), -1))
    theirs = metrics.audit(kmeans, groups, digits.labels)
    table = tables.scores({"k-means": theirs, "fairjax": scores})
    return f"Fair clustering of reversed digits, scored on all rows, fitted or not:\n\n{table}"


def cluster_people(folder: Path, progress: bool) -> str:
    """Likewise, on a table whose groups are shifted."""
    survey = table_sets.made_up_survey()
    if progress:
        print(f"Clustering {len(survey.x)} made-up people by five ratings.", file=sys.stderr)
    x = pd.DataFrame(survey.x, columns=table_sets.PASTIMES)
    ages = pd.DataFrame({"age": survey.groups})
    rows, config = user_files.UserData(x, ages, survey.labels), fair.default_config(k=4)
    ours = clustering.write(rows, "a made-up survey", config, folder, progress)[1]

    kmeans = KMeans(4, n_init=10, random_state=0).fit_predict((x - x.mean()) / x.std())
    theirs = metrics.examine(kmeans, survey.groups, survey.labels)
    pairs = zip(theirs["groups"], ours["groups"], strict=True)
    lines = [[a["group"], f"{a['accuracy']:.0%}", f"{b['accuracy']:.0%}"] for a, b in pairs]
    table = tables.markdown(["share sorted rightly", "k-means", "fairjax"], lines)
    return (
        "Four kinds of made-up people, of whom the older rate every pastime lower. Neither method "
        f"reads a person's age to predict:\n\n{table}"
    )


def draw(images: np.ndarray, groups: np.ndarray, probs: np.ndarray, columns: int = 10) -> Figure:
    """A row for each cluster and a panel for each group, from most to least confident.

    Args:
        images: [n, h, w, 1] uint8 images.
        groups: [n] their groups.
        probs: [n, k] their assignments.
        columns: Members shown of each cell, spaced evenly in rank. A gap means it has fewer.
    """
    names, k = np.unique(groups), probs.shape[1]
    height, width = images.shape[1] + 1, images.shape[2] + 1
    figure = Figure(figsize=(0.42 * columns * len(names) + 1, 0.42 * k + 1), dpi=120)
    figure.set_layout_engine("constrained")
    figure.suptitle("Members of each cluster, from most to least confident")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        sheet = np.full((k * height, columns * width), np.nan)
        for cluster in range(k):
            cell = np.flatnonzero((groups == name) & (probs.argmax(1) == cluster))
            cell = cell[np.argsort(-probs[cell, cluster])]
            shown = min(columns, len(cell))
            for column in range(shown):
                tile = sheet[cluster * height :, column * width :][: height - 1, : width - 1]
                tile[:] = images[cell[(2 * column + 1) * len(cell) // (2 * shown)], ..., 0]
        axes.set_facecolor("lightsteelblue")
        axes.imshow(sheet[:-1, :-1], cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(str(name), parse_math=False)
        axes.set_xticks([])
        axes.set_yticks((np.arange(k) + 0.5) * height - 1, map(str, range(k)))
    figure.supylabel("cluster")
    return figure
