"""The default for tables: what each rule is worth, what its verdict shows, and its speed.

    python -m benchmarks.mixture ablation|verdicts|speed

The tables and their splits are those of `benchmarks.kinds`.
"""

import functools
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import threadpoolctl
from absl import app
from scipy import stats

from benchmarks import kinds
from fairjax.datasets import table_sets
from fairjax.errors import silenced
from fairjax.metrics.findings import Findings
from fairjax.report import tables, verdict

ABLATIONS: dict[str, dict[str, Any]] = {
    "arcsinh": {"arcsinh": False},
    "Student's tails": {"dof": 1000.0},
    "the covariance floor": {"covariance_floor": 0.0},
    "whitened starts": {"whiten_starts": False},
    "smoothed starts": {"smooth_starts": False},
    "the matched start": {"match_groups": False},
    "fits of even sizes": {"even_bonus": 0.0},
    "random effects": {"random_effects": False},
    "averaging": {"averaging": 0.0},
}
REAL_GAP = 0.1  # Between two groups' accuracies.
ANSWERS = {"large": "a real gap", "small": "a small gap", "none": "no gap", "unknown": "can't tell"}


def read() -> dict[str, dict[str, pd.DataFrame]]:
    """The tables of each set, by name. Each of the two tables of voices is a set of its own."""
    folders = {name: kinds.read_folder(name) for name in ("people", "kinds")}
    for name in ("peterson_barney", "spoken_digits"):
        voices = table_sets.BY_NAME[name]()
        table = pd.DataFrame(voices.x).add_prefix("x")
        folders[name] = {name: table.assign(group=voices.groups, label=voices.labels)}
    return folders


def ablation() -> str:
    """Mean accuracy with each rule turned off. The correction is off throughout."""
    folders = read()
    changes: dict[str, dict[str, Any]] = {"nothing": {}}
    changes |= {name: {"mixture": off} for name, off in ABLATIONS.items()}
    changes["the groups' offsets"] = {"align_groups": False}

    def accuracy(folder: str, change: dict[str, Any]) -> str:
        config = {"sinkhorn_weight": 0.0, "use_group": folder == "spoken_digits", **change}
        runs = kinds.scores(folders[folder], {kinds.OURS: functools.partial(kinds.ours, **config)})
        return tables.mean_and_spread(runs.groupby("seed")["accuracy"].mean())

    rows = [[name, *(accuracy(folder, changes[name]) for folder in folders)] for name in changes]
    return tables.markdown(["accuracy without", *folders], rows)


def has_real_gap(findings: Findings) -> bool:
    """Whether the groups' accuracies differ by much, and beyond chance by Pearson's test."""
    groups = pd.DataFrame(findings["groups"])
    if np.ptp(groups["accuracy"]) < REAL_GAP:
        return False
    counts = [groups["rows"] * groups["accuracy"], groups["rows"] * (1 - groups["accuracy"])]
    return stats.chi2_contingency(np.round(counts)).pvalue < 0.05


def verdicts() -> str:
    """The verdict on equal confidence for held-out rows, against what their labels show."""
    named = {name: table for folder in read().values() for name, table in folder.items()}
    uncorrected = functools.partial(kinds.ours, sinkhorn_weight=0.0)
    runs = kinds.scores(named, {"corrected": kinds.ours, "uncorrected": uncorrected})
    runs["answer"] = [ANSWERS[verdict.confidence(each).grade] for each in runs["findings"]]
    runs["has gap"] = runs["findings"].map(has_real_gap)

    def counts(runs: pd.DataFrame) -> list[str]:
        return [str(np.sum(runs["answer"] == answer)) for answer in ANSWERS.values()]

    corrected = runs[runs["method"] == "corrected"]
    crossed = [
        ["a real gap in accuracy", *counts(corrected[corrected["has gap"]])],
        ["none", *counts(corrected[~corrected["has gap"]])],
    ]
    failures = runs["answer"].eq(ANSWERS["large"]).groupby([runs["method"], runs["seed"]]).sum()
    by_method = [
        [
            method,
            ", ".join(map(str, failures[method])),
            tables.mean_and_spread(method_runs.groupby("seed")["accuracy"].mean()),
        ]
        for method, method_runs in runs.groupby("method")
    ]
    header = ["", f"of {len(named)} tables, those that fail on each split", "accuracy"]
    first = tables.markdown(["the labels show; the verdict is", *ANSWERS.values()], crossed)
    return f"{first}\n\n{tables.markdown(header, by_method)}"


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def speed() -> str:
    """Processor seconds of `fit` on one thread. Ours reads the table, and StepMix gets arrays."""
    named = kinds.read_folder("people")
    rows = []
    for blanked in (0.0, kinds.BLANKED):
        seconds = np.zeros((len(kinds.SEEDS), 2))
        for table in named.values():
            for seed in kinds.SEEDS:
                task, _ = kinds.task_of(table, seed, blanked)
                peer, data = kinds.stepmix_inputs(task)
                ours = _seconds(kinds.fitted, task)
                seconds[seed] += ours, _seconds(peer.fit, data[task.is_fitted])
        columns = *seconds.T / len(named), seconds[:, 0] / seconds[:, 1]
        title = f"{blanked:.0%} blanked" if blanked else "as they are"
        rows.append([title, *(tables.mean_and_spread(column, 2) for column in columns)])
    return tables.markdown(["seconds a table", "fairjax", "StepMix", "ratio"], rows)


def main(arguments: list[str]) -> None:
    sections = {section.__name__: section for section in (ablation, verdicts, speed)}
    if len(arguments) != 2 or arguments[1] not in sections:
        raise app.UsageError(f"Name one of {', '.join(sections)}.")
    with silenced(), warnings.catch_warnings(action="ignore"), threadpoolctl.threadpool_limits(1):
        print(sections[arguments[1]]())


if __name__ == "__main__":
    app.run(main)
