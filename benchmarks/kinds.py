"""The default beside its peers, on tables with true classes from $FAIRJAX_RAW_DIR/kinds.

    python -m benchmarks.kinds [--tables=crabs,olive]

Each seed fits on a random half of every group, and scores the other half without its groups. The
peers get the columns as fairjax encodes them. Harmony has no rule for new rows, so it corrects all
rows with their groups, and k-means is then fitted on the same half.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import harmonypy
import jax
import numpy as np
import pandas as pd
from absl import app, flags
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from fairjax import fair, io, metrics
from fairjax.errors import silenced
from fairjax.report import tables

SEEDS = (0, 1, 2)
OURS = "fairjax"
KMEANS = "k-means"

_TABLES = flags.DEFINE_list("tables", [], "Those to run; by default all.")


def half_of_each(groups: np.ndarray, seed: int) -> np.ndarray:
    """Draws an [n] mask of the rows to fit on, which holds half of each group."""
    draws = pd.Series(np.random.default_rng(seed).random(len(groups))).groupby(groups)
    return (draws.rank() <= (draws.transform("size") + 1) // 2).to_numpy()


def clusters(
    x: pd.DataFrame, groups: np.ndarray, train: np.ndarray, k: int, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each method's name, and its clusters of the rows that it was not fitted on."""
    model = fair.fit(jax.random.key(seed), x[train], groups[train], {"k": k})
    yield OURS, fair.assign(model, x[~train]).argmax(1)
    z = model.prepare(x).astype(float)
    kmeans = KMeans(k, n_init=10, random_state=seed)
    yield KMEANS, kmeans.fit(z[train]).predict(z[~train])
    for kind in ("tied", "full"):
        mixture = GaussianMixture(k, covariance_type=kind, n_init=5, random_state=seed)
        yield f"{kind} Gaussian mixture", mixture.fit(z[train]).predict(z[~train])
    batches = pd.DataFrame({"group": groups})
    z = harmonypy.run_harmony(z, batches, "group", verbose=False, random_state=seed).Z_corr
    yield "Harmony", kmeans.fit(z[train]).predict(z[~train])


def scores(name: str, table: pd.DataFrame) -> Iterator[dict[str, object]]:
    """Yields a record of held-out scores for each seed and method."""
    x = table.drop(columns=["group", "label"])
    groups, labels = (table[column].astype(str).to_numpy() for column in ("group", "label"))
    for seed in SEEDS:
        train = half_of_each(groups, seed)
        for method, assigned in clusters(x, groups, train, len({*labels}), seed):
            audit = metrics.examine(assigned, groups[~train], labels[~train])
            group_accuracies = [group["accuracy"] for group in audit["groups"]]
            run = {"table": name, "method": method, "seed": seed}
            yield run | {
                "accuracy": audit["accuracy"],
                "worst group": min(group_accuracies),
                "best group": max(group_accuracies),
                "equalized odds": audit["equalized_odds"],
            }


def by_table(runs: pd.DataFrame) -> str:
    """Tabulates accuracy by table, with the worst and best group's beside those of k-means."""
    methods = [*runs["method"].unique()]
    rows = []
    for name, table_runs in runs.groupby("table"):
        per_method = table_runs.groupby("method")
        ranges = per_method[["worst group", "best group"]].mean().loc[[OURS, KMEANS]].to_numpy()
        accuracies = (
            tables.mean_and_spread(per_method.get_group(method)["accuracy"], 2)
            for method in methods
        )
        rows.append([name, *accuracies, *(f"{low:.2f} to {high:.2f}" for low, high in ranges)])
    return tables.markdown(["accuracy", *methods, "fairjax's groups", "k-means's groups"], rows)


def by_method(runs: pd.DataFrame) -> str:
    """Means over the tables, with their spread over the seeds."""
    names = ["accuracy", "worst group", "best group", "equalized odds"]
    rows = []
    accuracy = runs.pivot_table("accuracy", "table", "method")
    for method, method_runs in runs.groupby("method", sort=False):
        means = method_runs.groupby("seed")[names].mean()
        loss = (accuracy[KMEANS] - accuracy[method]).max()
        rows.append(
            [method, *(tables.mean_and_spread(means[name]) for name in names), f"{loss:.3f}"]
        )
    return tables.markdown(["mean of the tables", *names, "largest loss to k-means"], rows)


def compared(named: Iterable[tuple[str, pd.DataFrame]]) -> str:
    """Both tables of results, from tables that have the columns "label" and "group"."""
    with silenced():
        runs = pd.DataFrame([record for name, table in named for record in scores(name, table)])
    return f"{by_method(runs)}\n\n{by_table(runs)}"


def main(_: list[str]) -> None:
    paths = sorted(Path(os.environ.get("FAIRJAX_RAW_DIR", ""), "kinds").glob("*.csv*"))
    paths = [p for p in paths if not _TABLES.value or p.name.split(".")[0] in _TABLES.value]
    if not paths:
        raise SystemExit(
            "Put the tables in $FAIRJAX_RAW_DIR/kinds; docs/results.md has their sources."
        )
    print(compared((path.name.split(".")[0], io.read_table(path)) for path in paths))


if __name__ == "__main__":
    app.run(main)
