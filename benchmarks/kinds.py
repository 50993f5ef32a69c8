"""The default beside its peers, on the tables with true classes in a folder of $FAIRJAX_RAW_DIR.

    python -m benchmarks.kinds [--folder=people] [--tables=crabs,olive]

Each seed fits on a random half of every group, and scores the other half without its groups.
K-means, the Gaussian mixture and Harmony get the columns as fairjax encodes them, with a blank at
its column's mean. StepMix, at its defaults, gets the blanks. Harmony has no rule for new rows, so
it corrects all rows with their groups, and k-means is then fitted on the same half.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import harmonypy
import jax
import numpy as np
import pandas as pd
from absl import app, flags
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix
from stepmix.utils import get_mixed_descriptor

from fairjax import fair, io, metrics
from fairjax.errors import silenced
from fairjax.report import tables

SEEDS = (0, 1, 2)
BLANKED = 0.3
OURS, KMEANS = "fairjax", "k-means"

_FOLDER = flags.DEFINE_string("folder", "kinds", "The folder of tables: kinds or people.")
_TABLES = flags.DEFINE_list("tables", [], "Those to run; by default all.")


class Task(NamedTuple):
    """One split of one table. A method gets no labels."""

    x: pd.DataFrame
    groups: np.ndarray
    is_fitted: np.ndarray
    k: int
    seed: int


Method = Callable[[Task], np.ndarray]  # It gives the clusters or probabilities of the other rows.


def read_folder(folder: str, names: Iterable[str] = ()) -> dict[str, pd.DataFrame]:
    """The tables of a folder of $FAIRJAX_RAW_DIR by name; or only the named ones."""
    paths = sorted(Path(os.environ.get("FAIRJAX_RAW_DIR", ""), folder).glob("*.csv*"))
    by_name = {path.name.split(".")[0]: path for path in paths}
    if not by_name:
        raise SystemExit(
            f"Put the tables in $FAIRJAX_RAW_DIR/{folder}; docs/results.md has their sources."
        )
    with silenced():
        return {name: io.read_table(by_name[name]) for name in names or by_name}


def half_of_each(groups: np.ndarray, seed: int) -> np.ndarray:
    """[n] which rows to fit on."""
    draws = pd.Series(np.random.default_rng(seed).random(len(groups))).groupby(groups)
    return (draws.rank() <= (draws.transform("size") + 1) // 2).to_numpy()


def spread(x: pd.DataFrame) -> pd.DataFrame:
    """A table that is one column of vectors, with a column for each entry; any other as it is."""
    return pd.DataFrame(np.stack(x["vector"])).add_prefix("x") if "vector" in x else x


def task_of(table: pd.DataFrame, seed: int, blanked: float = 0.0) -> tuple[Task, np.ndarray]:
    """A split of a table with a share of its cells blanked at random, and its [n] labels."""
    x = table.drop(columns=["group", "label"])
    if blanked:
        x = spread(x)
        x = x.mask(np.random.default_rng([seed, 1]).random(x.shape) < blanked)
    groups = table["group"].astype(str).to_numpy()
    labels = table["label"].astype(str).to_numpy()
    return Task(x, groups, half_of_each(groups, seed), len(set(labels)), seed), labels


def fitted(task: Task, **config: Any) -> fair.Model:
    """Our model of the task's half."""
    rows = task.is_fitted
    key = jax.random.key(task.seed)
    return fair.fit(key, task.x[rows], task.groups[rows], {"k": task.k, **config})


def ours(task: Task, **config: Any) -> np.ndarray:
    """Only a model with `use_group` reads the groups that it is handed here."""
    rows = ~task.is_fitted
    return fair.assign(fitted(task, **config), task.x[rows], task.groups[rows])


def encoded(task: Task) -> np.ndarray:
    """[n, p] rows as fairjax encodes them, with each blank at its column's mean."""
    return np.nan_to_num(fitted(task, method="kmeans").prepare(task.x).astype(float))


def kmeans(task: Task, points: np.ndarray | None = None) -> np.ndarray:
    points = encoded(task) if points is None else points
    model = KMeans(task.k, n_init=10, random_state=task.seed)
    return model.fit(points[task.is_fitted]).predict(points[~task.is_fitted])


def tied_mixture(task: Task) -> np.ndarray:
    points = encoded(task)
    model = GaussianMixture(task.k, covariance_type="tied", n_init=5, random_state=task.seed)
    return model.fit(points[task.is_fitted]).predict(points[~task.is_fitted])


def harmony(task: Task) -> np.ndarray:
    batches = pd.DataFrame({"group": task.groups})
    options = {"verbose": False, "random_state": task.seed}
    return kmeans(task, harmonypy.run_harmony(encoded(task), batches, "group", **options).Z_corr)


def stepmix_inputs(task: Task) -> tuple[StepMix, pd.DataFrame]:
    """An unfitted model in which text and two-valued columns are categorical, and its rows."""
    x = spread(task.x)
    x = x.loc[:, x[task.is_fitted].nunique() > 1]
    numbers = x.select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() > 2].astype(float)
    codes = x.drop(columns=[*numbers]).apply(lambda column: pd.factorize(column)[0])
    normal = "gaussian_diag_nan" if numbers.isna().any(axis=None) else "gaussian_diag"
    columns = {normal: [*numbers], "categorical_nan": [*codes]}
    data, measurement = get_mixed_descriptor(
        pd.concat([(numbers - numbers.mean()) / numbers.std(), codes.where(codes >= 0)], axis=1),
        **{kind: names for kind, names in columns.items() if names},
    )
    if "categorical_nan" in measurement:  # The fitted half may lack a level.
        measurement["categorical_nan"]["max_n_outcomes"] = int(codes.max(axis=None)) + 1
        measurement["categorical_nan"]["total_outcomes"] = int((codes.max() + 1).sum())
    return StepMix(task.k, measurement=measurement, random_state=task.seed, progress_bar=0), data


def stepmix(task: Task) -> np.ndarray:
    model, data = stepmix_inputs(task)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(data[task.is_fitted]).predict(data[~task.is_fitted])


METHODS: dict[str, Method] = {
    OURS: ours,
    KMEANS: kmeans,
    "tied Gaussian mixture": tied_mixture,
    "StepMix": stepmix,
    "Harmony": harmony,
}


def scores(
    named: Mapping[str, pd.DataFrame], methods: Mapping[str, Method], blanked: float = 0.0
) -> pd.DataFrame:
    """A row for each table, seed and method. The tables have the columns "label" and "group"."""

    def records() -> Iterator[dict[str, Any]]:
        for name, table in named.items():
            for seed in SEEDS:
                task, labels = task_of(table, seed, blanked)
                for title, method in methods.items():
                    run = {"table": name, "method": title, "seed": seed}
                    yield run | _score(method, task, labels)

    with silenced():
        return pd.DataFrame(records())


def _score(method: Method, task: Task, labels: np.ndarray) -> dict[str, Any]:
    clusters = method(task)
    findings = metrics.examine(clusters, task.groups[~task.is_fitted], labels[~task.is_fitted])
    accuracies = [group["accuracy"] for group in findings["groups"]]
    return {
        "accuracy": findings["accuracy"],
        "worst group": min(accuracies),
        "equalized odds": findings["equalized_odds"],
        "findings": findings,
    }


def by_table(runs: pd.DataFrame) -> str:
    """Each method's accuracy on each table, and the worst group's beside k-means's."""
    methods = [*runs["method"].unique()]
    rows = []
    for name, table_runs in runs.groupby("table"):
        by_name = table_runs.groupby("method")
        accuracies = [tables.mean_and_spread(by_name.get_group(m)["accuracy"], 2) for m in methods]
        worst = by_name["worst group"].mean()
        rows.append([name, *accuracies, f"{worst[OURS]:.2f}", f"{worst[KMEANS]:.2f}"])
    return tables.markdown(["accuracy", *methods, "fairjax's worst group", "k-means's"], rows)


def by_method(runs: pd.DataFrame, blanked_runs: pd.DataFrame) -> str:
    """Means over the tables, with their spread over the seeds."""

    def over_seeds(runs: pd.DataFrame, method: str, metric: str) -> str:
        means = runs[runs["method"] == method].groupby("seed")[metric].mean()
        return tables.mean_and_spread(means)

    names = ["accuracy", "worst group", "equalized odds"]
    accuracy = runs.pivot_table("accuracy", "table", "method")
    rows = [
        [
            method,
            *(over_seeds(runs, method, name) for name in names),
            f"{max((accuracy[KMEANS] - accuracy[method]).max(), 0):.3f}",
            over_seeds(blanked_runs, method, "accuracy"),
        ]
        for method in runs["method"].unique()
    ]
    header = [*names, "largest loss to k-means", f"accuracy with {BLANKED:.0%} blank"]
    return tables.markdown(["mean of the tables", *header], rows)


def compared(named: Mapping[str, pd.DataFrame]) -> str:
    """Both tables of results."""
    runs = scores(named, METHODS)
    return f"{by_method(runs, scores(named, METHODS, BLANKED))}\n\n{by_table(runs)}"


if __name__ == "__main__":
    app.run(lambda _: print(compared(read_folder(_FOLDER.value, _TABLES.value))))
