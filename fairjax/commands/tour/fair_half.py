"""The demo's fair clusters, of pictures and of a table."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from fairjax import fair, metrics
from fairjax.commands import clustering
from fairjax.datasets import image_sets, table_sets, user_files
from fairjax.report import tables


def cluster_digits(folder: Path, progress: bool) -> tuple[str, tuple[np.ndarray, ...]]:
    """Writes the result of `cluster` on the reversed digits. Gives a summary and what to draw."""
    digits = image_sets.reversed_digits()
    groups = np.asarray(digits.groups)
    if progress:
        about = f"Clustering {len(groups):,} digits, half of them with their colors reversed."
        print(about, file=sys.stderr)
    rows, config = user_files.UserData(*digits[:3]), fair.default_config(k=10)
    # Each group has as many of one digit as of another, so neither estimate is needed.
    config.update(estimate_mixes=False, unequal_sizes=False)
    options = clustering.Options(progress, show_pictures=True)
    probs, scores = clustering.write(rows, "reversed digits", config, folder, options)
    theirs = {name: value for name, value in scores["kmeans"].items() if name in scores}
    table = tables.scores({"k-means": theirs, "fairjax": scores})
    summary = f"Fair clustering of reversed digits, scored on all rows, fitted or not:\n\n{table}"
    return summary, (digits.x, groups, probs)


def cluster_people(folder: Path, progress: bool) -> str:
    """Writes the result of `cluster` on a table whose groups are shifted. Gives a summary."""
    survey = table_sets.made_up_survey()
    if progress:
        print(f"Clustering {len(survey.x)} made-up people by five ratings.", file=sys.stderr)
    x = pd.DataFrame(survey.x, columns=table_sets.PASTIMES)
    ages = pd.DataFrame({"age": survey.groups})
    rows, config = user_files.UserData(x, ages, survey.labels), fair.default_config(k=4)
    ours = clustering.write(rows, "a made-up survey", config, folder, clustering.Options(progress))[
        1
    ]

    kmeans = KMeans(4, n_init=10, random_state=0).fit_predict((x - x.mean()) / x.std())
    theirs = metrics.examine(kmeans, survey.groups, survey.labels)
    pairs = zip(theirs["groups"], ours["groups"], strict=True)
    lines = [[a["group"], f"{a['accuracy']:.0%}", f"{b['accuracy']:.0%}"] for a, b in pairs]
    table = tables.markdown(["share sorted rightly", "k-means", "fairjax"], lines)
    return (
        "Four kinds of made-up people, of whom the older rate every pastime lower. Neither method "
        f"reads a person's age to predict:\n\n{table}"
    )
