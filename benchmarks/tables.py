"""Fair clustering of Adult: what the Sinkhorn term and Falg buy, and how the command scales.

    python -m benchmarks.tables [--only=fairness,scale]

It reads $FAIRJAX_RAW_DIR/tables/adult.csv.gz. Times are processor seconds on one core (so this
needs Linux), with start-up and compilation.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks.timing import run_python
from fairjax import fair, metrics
from fairjax.cli import runtime
from fairjax.report import tables

COLUMNS = ["age", "final-weight", "education-num", "capital-gain", "hours-per-week"]
RUNS: dict[str, dict[str, Any]] = {
    "k-means": {"method": "kmeans"},
    "ours, no Sinkhorn term": {"sinkhorn_weight": 0.0},
    "ours": {},
    "Falg": {"method": "bera"},
}
SHOWN = ("confidence_difference", "confidence_auc_gap", "mean_confidence", "balance_relative")
COPIES = (1, 10, 31)

# What an analyst would otherwise run. It gives clusters, and no fairness, audit or report.
PEER = """
import sys, pandas as pd
from sklearn.cluster import KMeans
table = pd.read_csv(sys.argv[1]).drop(columns=["sex", "income"])
x = pd.get_dummies(table, dtype="float32").astype("float32")
numeric = table.select_dtypes("number").columns
x[numeric] = (x[numeric] - x[numeric].mean()) / x[numeric].std()
KMeans(10, random_state=0).fit(x)
"""

_ONLY = flags.DEFINE_list("only", ["fairness", "scale"], "The tables to make.")


def fairness(adult: pd.DataFrame) -> str:
    """Three seeds on five columns, with k = 10. The last row is scored on rows it never saw."""
    x = adult[COLUMNS]
    scaled = (x - x.mean()) / x.std()
    half = np.random.default_rng(0).random(len(x)) < 0.5
    every = np.ones(len(x), bool)
    plans = [(name, changes, every, every) for name, changes in RUNS.items()]
    plans += [(f"{name}, held-out half", RUNS[name], half, ~half) for name in ("k-means", "ours")]

    rows = []
    plain: dict[tuple[int, int], float] = {}  # K-means comes first, and sets the unit of cost.
    for name, changes, train, test in plans:
        results = []
        for seed in range(3):
            start = time.process_time()
            model = fair.fit(
                jax.random.key(seed), x[train], adult["sex"][train], {"k": 10, **changes}
            )
            probs = fair.assign(model, x[test], adult["sex"][test])
            seconds, scores = time.process_time() - start, metrics.audit(probs, adult["sex"][test])
            means = scaled[test].groupby(probs.argmax(1)).transform("mean")
            cost = np.square(scaled[test] - means).sum(axis=None)
            results.append(
                [
                    *map(scores.get, SHOWN),
                    cost / plain.setdefault((seed, len(probs)), cost),
                    seconds,
                ]
            )
        digits = (4, 4, 3, 3, 3, 0)
        rows.append([name, *map(tables.mean_and_spread, np.array(results).T, digits)])
    return tables.markdown(["method", *SHOWN, "cost / k-means's", "seconds"], rows)


def scale(adult: pd.DataFrame) -> str:
    """`fairjax cluster` on all columns of copies of Adult, each with a little noise."""
    rows = []
    for copies in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/adult.csv"
            for copy in range(copies):  # One by one: a child's peak memory starts at its parent's.
                noise = np.random.default_rng(copy).integers(1000, size=len(adult))
                table = adult.assign(**{"final-weight": adult["final-weight"] + noise})
                table.to_csv(path, mode="a", header=not copy, index=False)
            options = "--k=10", "--sensitive=sex", "--label=income", f"--out={folder}/out"
            _, seconds, memory = run_python("-m", "fairjax.cli", "cluster", path, *options)
            _, peer_seconds, peer_memory = run_python("-c", PEER, path)
        figures = (
            f"{seconds:.0f}",
            f"{seconds / peer_seconds:.1f}",
            f"{memory:.1f}",
            f"{memory / peer_memory:.1f}",
        )
        rows.append([f"{copies * len(adult):,}", *figures])
    return tables.markdown(["rows", "seconds", "/ the peer's", "peak GB", "/ the peer's"], rows)


def main(_: list[str]) -> None:
    path = Path(os.environ.get("FAIRJAX_RAW_DIR", ""), "tables", "adult.csv.gz")
    if not path.is_file():
        raise SystemExit(
            "Put adult.csv.gz in $FAIRJAX_RAW_DIR/tables; docs/results.md has its source."
        )
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    adult = pd.read_csv(path, skipinitialspace=True)
    with runtime.plain_messages():
        for make in (scale, fairness):
            if make.__name__ in _ONLY.value:
                print(make(adult), end="\n\n", flush=True)


if __name__ == "__main__":
    app.run(main)
