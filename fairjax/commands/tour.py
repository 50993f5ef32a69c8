"""`fairjax demo`: both halves of the package, on data that needs no download."""

import sys
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from fairjax import fair, hierarchy, metrics
from fairjax._runtime import outputs
from fairjax._runtime.storage import PathLike
from fairjax.commands import clustering, trees, user_files
from fairjax.datasets import image_sets, table_sets
from fairjax.report import tables
from fairjax.report.figures import gallery


def demo(
    out: PathLike = "fairjax-demo", *, overwrite: bool = False, progress: bool = False
) -> tuple[str, hierarchy.Tree]:
    """Writes results of `cluster` and `tree` into subfolders. Returns a summary and the tree."""
    with outputs.writing(out, outputs.DEMO, overwrite) as stage:
        digits = _cluster_digits(stage / "cluster", progress)
        people = _cluster_people(stage / "table", progress)
        characters, tree = _cluster_characters(stage / "tree", progress)
    return f"{digits}\n\n{people}\n\n{characters}", tree


def _cluster_digits(folder: Path, progress: bool) -> str:
    digits = image_sets.reversed_digits()
    groups = np.asarray(digits.groups)
    if progress:
        about = f"Clustering {len(groups):,} digits, half of them with their colors reversed."
        print(about, file=sys.stderr)
    rows, config = user_files.UserData(*digits[:3]), fair.default_config(k=10)
    probs, scores = clustering.write_clustering(
        rows, "reversed digits", config, folder, progress, show_pictures=True
    )
    gallery.draw(digits.x, groups, probs).savefig(folder / "clusters.png")

    kmeans = KMeans(10, n_init=10, random_state=0).fit_predict(digits.x.reshape(len(groups), -1))
    table = tables.scores(
        {"k-means": metrics.audit(kmeans, groups, digits.labels), "fairjax": scores}
    )
    return f"Fair clustering of reversed digits, scored on all rows, fitted or not:\n\n{table}"


def _cluster_people(folder: Path, progress: bool) -> str:
    survey = table_sets.made_up_survey()
    if progress:
        print(f"Clustering {len(survey.x)} made-up people by five ratings.", file=sys.stderr)
    x, ages = (
        pd.DataFrame(survey.x, columns=table_sets.PASTIMES),
        pd.DataFrame({"age": survey.groups}),
    )
    rows, config = user_files.UserData(x, ages, survey.labels), fair.default_config(k=4)
    ours = clustering.write_clustering(rows, "a made-up survey", config, folder, progress)[1]

    kmeans = KMeans(4, n_init=10, random_state=0).fit_predict((x - x.mean()) / x.std())
    theirs = metrics.examine(kmeans, survey.groups, survey.labels)
    table = tables.markdown(
        ["share sorted rightly", "k-means", "fairjax"],
        [
            [first["group"], f"{first['accuracy']:.0%}", f"{second['accuracy']:.0%}"]
            for first, second in zip(theirs["groups"], ours["groups"], strict=True)
        ],
    )
    return (
        "Four kinds of made-up people, of whom the older rate every pastime lower. Neither method "
        f"reads a person's age to predict:\n\n{table}"
    )


def _cluster_characters(folder: Path, progress: bool) -> tuple[str, hierarchy.Tree]:
    if progress:
        print("Building a private tree of the characters of Les Misérables.", file=sys.stderr)
    graph, key = hierarchy.as_graph(nx.les_miserables_graph()), jax.random.key(0)
    release = hierarchy.release(graph, epsilon=1.0, protect="weight")
    private = hierarchy.build(key, release)
    trees.write_tree(private, 6, folder, release)

    exposed = hierarchy.build_without_privacy(key, graph)
    summary = (
        f"A private tree of Les Misérables costs {hierarchy.dasgupta_cost(private, graph):,.0f}, "
        f"against {hierarchy.dasgupta_cost(exposed, graph):,.0f} without privacy."
    )
    return summary, private
