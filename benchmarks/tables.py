"""Public tables: what the Sinkhorn term buys, what the default chooses, and how it scales.

    python -m benchmarks.tables [--only=fairness,choices,scale,growth,prediction]

Times are processor seconds on one core (so this needs Linux), with start-up and compilation.
"""

import os
import tempfile
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks import census
from benchmarks.timing import run_python
from fairjax import fair, metrics
from fairjax.cli import runtime
from fairjax.report import tables

SEEDS = (0, 1, 2)
RUNS: dict[str, dict[str, Any]] = {
    "k-means": {"method": "kmeans"},
    "ours": {},
    "Falg": {"method": "falg"},
}
SHOWN = {
    "confidence_auc_gap": "AUC gap",
    "mean_confidence": "mean confidence",
    "balance_relative": "relative balance",
}
GROUPS = (("Adult", "sex"), ("Adult", "race"), ("Credit", "SEX"), ("Bank", "marital"))
COPIES = ((1, "--k=10"), (31, "--k=10"), (31, "--k=5 --fairness=balance"))
PREDICTED_COPIES = (31, 246)
_DUCKDB = """
import sys, duckdb, pathlib
duckdb.sql(f"CREATE VIEW people AS FROM '{sys.argv[1]}'")
query = pathlib.Path(sys.argv[2]).read_text()
duckdb.sql(f"COPY (SELECT cluster FROM (\\n{query})) TO '{sys.argv[3]}'")
"""
SIZES = {"rows": 20_000, "columns": 20, "groups": 3, "k": 5}

_ONLY = flags.DEFINE_list(
    "only", ["fairness", "choices", "scale", "growth", "prediction"], "The tables to make."
)


def fairness() -> str:
    """Compares methods on Adult's five numbers by sex, with k = 10, fitted on random halves."""
    adult = census.read("Adult")
    rows = []
    x = adult[census.ADULT_NUMBERS]
    groups = adult["sex"]
    figures: dict[tuple[str, str], list[list[float]]] = {}
    for seed in SEEDS:
        train = census.half(len(x), seed)
        kmeans_costs: dict[str, float] = {}
        for name, changes in RUNS.items():  # K-means comes first, and sets the unit of cost.
            model = fair.fit(
                jax.random.key(seed),
                x[train],
                groups[train],
                {"k": 10, "keep_ids": True, **changes},
            )
            for part, is_scored in (("fitted", train), ("held out", ~train)):
                probs = fair.assign(model, x[is_scored], groups[is_scored])
                scores = metrics.examine(probs, groups[is_scored])
                cost = census.cost(census.encoded(x)[is_scored], probs.argmax(1))
                chance = scores["chance"]["confidence_difference"]
                gaps = [scores["confidence_difference"], chance["mean"], chance["limit"]]
                others = [
                    *(scores[metric] for metric in SHOWN),
                    cost / kmeans_costs.setdefault(part, cost),
                ]
                figures.setdefault((part, name), []).append(gaps + others)
    for part, name in sorted(figures, key=lambda key: key[0]):
        digits = (4, 4, 4, 3, 3, 3, 3)
        rows.append(
            [part, name, *map(tables.mean_and_spread, np.transpose(figures[part, name]), digits)]
        )
    header = ["rows", "method", "confidence difference", "by chance", "chance's limit"]
    header += SHOWN.values()
    return tables.markdown([*header, "cost / k-means's"], rows)


def choices() -> str:
    """Shows what the default chooses on whole tables, with k = 10, scored on held-out halves."""
    rows = []
    for name, sensitive in GROUPS:
        table = census.read(name)
        by_seed = []
        for seed in SEEDS:
            key = jax.random.key(seed)
            train = census.half(len(table), seed)
            ours, plain = (
                fair.fit(key, table[train], sensitive, {"k": 10, **RUNS[run]})
                for run in ("ours", "k-means")
            )
            points = pd.DataFrame(plain.prepare(table[~train])).fillna(0)
            probs = [fair.assign(model, table[~train]) for model in (plain, ours)]
            costs = [census.cost(points, assignment.argmax(1)) for assignment in probs]
            scores = [metrics.examine(assignment, table[sensitive][~train]) for assignment in probs]
            gaps = [audit["confidence_difference"] for audit in scores]
            limit = scores[1]["chance"]["confidence_difference"]["limit"]
            by_seed.append(
                [
                    ours.config["start"] == "mixture",
                    costs[1] / costs[0],
                    *gaps,
                    limit,
                ]
            )
        mixtures, *figures = np.array(by_seed, float).T
        count = f"{mixtures.sum():.0f} of {len(SEEDS)}"
        rows.append(
            [f"{name}, by {sensitive.lower()}", count, *map(tables.mean_and_spread, figures)]
        )
    header = [
        "table",
        "mixture",
        "cost / k-means's",
        "k-means's confidence difference",
    ]
    return tables.markdown([*header, "ours", "chance's limit"], rows)


def scale() -> str:
    """`fairjax cluster` on all columns of copies of Adult."""
    rows = []
    for copies, arguments in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/adult.csv"
            count = census.write_copies("Adult", path, copies)
            options = *arguments.split(), "--sensitive=sex", f"--out={folder}/out"
            _, seconds, memory = run_python("-m", "fairjax.cli", "cluster", path, *options)
            _, peer_seconds, peer_memory = run_python("-c", census.KMEANS, path, "1", "10")
        figures = (
            f"{seconds:.0f}",
            f"{seconds / peer_seconds:.1f}",
            f"{memory:.1f}",
            f"{memory / peer_memory:.1f}",
        )
        rows.append([f"{count:,}", f"`{arguments}`", *figures])
    return tables.markdown(
        ["rows", "flags", "seconds", "/ the peer's", "peak GB", "/ the peer's"], rows
    )


def prediction() -> str:
    """`fairjax predict` on copies of Adult, beside DuckDB on the exported SQL."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path, model, query = (f"{folder}/{name}" for name in ("adult.csv", "model", "query.sql"))
        census.write_copies("Adult", path, 1)
        run_python(
            "-m", "fairjax.cli", "cluster", path, "--k=10", "--method=kmeans", f"--out={model}"
        )
        run_python("-m", "fairjax.cli", "export", model, f"--sql={query}")
        for copies in PREDICTED_COPIES:
            count = census.write_copies("Adult", path, copies)
            out = f"--out={folder}/{copies}.csv"
            _, seconds, memory = run_python("-m", "fairjax.cli", "predict", model, path, out)
            peer = run_python("-c", _DUCKDB, path, query, f"{folder}/peer.csv")
            figures = f"{seconds:.0f}", f"{seconds / peer.processor_seconds:.2f}", f"{memory:.2f}"
            rows.append([f"{count:,}", *figures, f"{peer.peak_gb:.2f}"])
    return tables.markdown(["rows", "seconds", "/ DuckDB's", "peak GB", "DuckDB's"], rows)


def growth() -> str:
    """`fairjax cluster` on a made-up table, and on ten times each of its sizes in turn."""

    def usage(rows: int, columns: int, groups: int, k: int) -> np.ndarray:
        rng = np.random.default_rng(0)
        group_of_row = rng.integers(groups, size=rows)
        centers = rng.normal(size=(k, columns))
        # Every second group is the noisier, so there is a gap in confidence to correct.
        noise = rng.normal(size=(rows, columns)) * (1 + 0.3 * (group_of_row % 2))[:, None]
        x = 5 * centers[rng.integers(k, size=rows)] / columns**0.5 + noise
        with tempfile.TemporaryDirectory() as folder:
            table = pd.DataFrame(x.round(3)).add_prefix("x").assign(group=group_of_row)
            path = f"{folder}/table.csv"
            table.to_csv(path, index=False)
            options = f"--k={k}", "--sensitive=group", "--categorical=group", f"--out={folder}/out"
            return np.array(run_python("-m", "fairjax.cli", "cluster", path, *options)[1:])

    first = usage(**SIZES)
    ratios = {name: usage(**SIZES | {name: 10 * size}) / first for name, size in SIZES.items()}
    lines = [[name, *(f"{ratio:.1f}x" for ratio in ratios[name])] for name in ratios]
    return tables.markdown(["ten times the", "time", "peak memory"], lines)


def main(_: list[str]) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with runtime.plain_messages():
        for make in (scale, growth, prediction, fairness, choices):
            if make.__name__ in _ONLY.value:
                print(make(), end="\n\n", flush=True)


if __name__ == "__main__":
    app.run(main)
