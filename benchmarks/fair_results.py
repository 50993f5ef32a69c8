"""Runs the fair clustering configs for three seeds, and some also without the Sinkhorn term.

    python -m benchmarks.fair_results --workdir=runs [--only=reversed_digits,mnist_usps]

Each run is `launch/train.py` in a process of its own, held to one core (so this needs Linux).
Finished runs are not repeated.
"""

import concurrent.futures
import json
import os
import queue
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags

from benchmarks.timing import run_python
from fairjax import fair, metrics
from fairjax._runtime import folders, storage
from fairjax.cli import configs
from fairjax.experiments import datasets
from fairjax.metrics import quality, uncertainty
from fairjax.metrics.findings import Findings
from fairjax.report import tables

ROOT = Path(__file__).parents[1]
SEEDS = (0, 1, 2)
VARIANTS = {  # The other rows are configs.
    "demo": ("reversed_digits", "estimate_mixes=False", "unequal_sizes=False"),
    "digits_3_to_1": ("reversed_digits", "data.imbalance=3"),
}
TITLES = {
    "reversed_digits": "reversed digits",
    "demo": "the same, as in the demo",
    "digits_3_to_1": "digits, mixes at 3 to 1",
    "reversed_mnist": "reversed MNIST",
    "imbalanced_mnist": "MNIST, mixes at 4 to 1",
    "blurred_mnist": "MNIST, one group blurred",
    "unequal_digits": "MNIST, class sizes from 10 to 1",
    "mnist_usps": "MNIST-USPS",
    "peterson_barney": "Peterson-Barney vowels",
    "spoken_digits": "spoken digits, with the group",
    "office31": "Office-31",
    "small_photographs": "eight of its classes, at 64 pixels",
    "mtfl": "MTFL",
}
ABLATED = "reversed_digits", "imbalanced_mnist", "blurred_mnist", "office31", "mtfl"
POOLED = ("office31",)  # One test split of these is too small to judge.
FOLDS = 5

_WORKDIR = flags.DEFINE_string("workdir", "runs", "Holds a folder for each run.")
_ONLY = flags.DEFINE_list("only", list(TITLES), "The rows to make.")


class Job(NamedTuple):
    """One training run of a row of the results."""

    name: str
    seed: int
    sinkhorn: bool = True
    fold: int = 0

    @property
    def folder(self) -> Path:
        return Path(_WORKDIR.value, self.name, f"{self.seed}-{self.fold}-{self.sinkhorn}".lower())

    @property
    def config(self) -> tuple[str, list[str]]:
        """The config's file, and the flags that change it."""
        name, *changes = VARIANTS.get(self.name, [self.name])
        changes += [f"seed={self.seed}", f"data.fold={self.fold}"]
        changes += [] if self.sinkhorn else ["sinkhorn_weight=0"]
        return f"{ROOT}/configs/{name}.py", [f"--config.{change}" for change in changes]


def train(job: Job, core: int) -> None:
    """Trains a job on one core, and stores its time, start-up included, and peak memory."""
    if (job.folder / "usage.json").exists():
        return
    config, changes = job.config
    command = [f"{ROOT}/launch/train.py", f"--config={config}", "--overwrite"]
    command += [f"--workdir={job.folder}", *changes]
    os.sched_setaffinity(0, {core})  # This thread's, which the child inherits.
    # A set's first run finds no compiled code, and only its time is shown.
    cache = {"JAX_COMPILATION_CACHE_DIR": str(job.folder.with_name("compiled").resolve())}
    usage = run_python(*command, **cache, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    with folders.staged(job.folder) as stage:
        storage.write_json(stage / "usage.json", usage._asdict())


def held_out(job: Job) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The test rows' probabilities, groups and classes from 0."""
    config, changes = job.config
    test = datasets.load(configs.override(configs.load(config), changes)).test
    probs = fair.assign(fair.load(job.folder), test.x, test.groups)
    return probs, np.asarray(test.groups), np.asarray(test.labels)


def pooled(name: str, seed: int) -> Findings:
    """Audits all folds' test rows together, with each fold's clusters matched to the classes."""
    folds = []
    for fold in range(FOLDS):
        probs, groups, labels = held_out(Job(name, seed, fold=fold))
        classes, codes = np.unique(labels, return_inverse=True)
        matching = quality.best_matching(quality.contingency(probs.argmax(1), codes))
        folds.append((classes[matching[probs.argmax(1)]], groups, labels))
    return metrics.examine(*map(np.concatenate, zip(*folds, strict=True)))


def errors(name: str, runs: list[Findings]) -> list[str]:
    """Makes a row of the table of accuracy and error rates."""
    by_group = np.mean([[group["accuracy"] for group in run["groups"]] for run in runs], axis=0)
    least = min(cluster["rows"] / run["rows"] for run in runs for cluster in run["clusters"])
    return [
        name,
        *(_mean_and_spread(runs, metric) for metric in ("accuracy", "equalized_odds")),
        _by_chance(runs, "equalized_odds"),
        ", ".join(
            f"{group['group']} {accuracy:.2f}"
            for group, accuracy in zip(runs[0]["groups"], by_group, strict=True)
        ),
        f"{least:.1%}",
        f"{np.mean([run['empty_cells'] for run in runs]):.1f}",
    ]


def term(name: str, runs: list[Findings]) -> list[str]:
    """Makes a row of the table that compares runs with and without the Sinkhorn term."""
    others = ("confidence_auc_gap", "mean_confidence", "equalized_odds", "accuracy")
    gap = _mean_and_spread(runs, "confidence_difference")
    return [
        name,
        gap,
        _by_chance(runs, "confidence_difference"),
        *(_mean_and_spread(runs, metric) for metric in others),
    ]


def _by_chance(runs: list[Findings], metric: str) -> str:
    return f"{np.mean([run['chance'][metric]['mean'] for run in runs]):.3f}"


def _mean_and_spread(runs: list[Findings], metric: str) -> str:
    return tables.mean_and_spread([run[metric] for run in runs])


def _train_all(jobs: list[Job]) -> None:
    cores = os.sched_getaffinity(0)
    free_cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in cores:
        free_cores.put(core)

    def on_a_free_core(job: Job) -> None:
        core = free_cores.get()
        try:
            train(job, core)
        finally:
            free_cores.put(core)

    with concurrent.futures.ThreadPoolExecutor(len(cores)) as pool:
        list(pool.map(on_a_free_core, jobs))


def main(_: list[str]) -> None:
    uncertainty.LEAST_CELL = 0  # The paper's metrics are of every cell, so chance must be too.
    names = _ONLY.value
    jobs = [Job(name, seed) for seed in SEEDS for name in names]
    jobs += [job._replace(sinkhorn=False) for job in jobs if job.name in ABLATED]
    folded = [name for name in POOLED if name in names]
    _train_all(jobs + [Job(n, s, fold=f) for n in folded for s in SEEDS for f in range(1, FOLDS)])

    error_rows: list[Any] = []
    term_rows = []
    for name in names:
        with_term = [metrics.examine(*held_out(Job(name, seed))) for seed in SEEDS]
        usage = json.loads((Job(name, SEEDS[0]).folder / "usage.json").read_text())
        error_rows.append([*errors(TITLES[name], with_term), f"{usage['processor_seconds']:.0f}"])
        if name in POOLED:
            error_rows.append(
                [*errors(f"{TITLES[name]}, pooled", [pooled(name, s) for s in SEEDS]), ""]
            )
        if name in ABLATED:
            without_term = [metrics.examine(*held_out(Job(name, seed, False))) for seed in SEEDS]
            term_rows += [[TITLES[name], *term("off", without_term)], ["", *term("on", with_term)]]
    header = ["accuracy", "equalized odds", "by chance", "each group's accuracy"]
    print(tables.markdown(["", *header, "least cluster", "empty cells", "seconds"], error_rows))
    header = ["confidence difference", "by chance", "AUC gap", "mean confidence"]
    print("\n" + tables.markdown(["", "term", *header, "equalized odds", "accuracy"], term_rows))


if __name__ == "__main__":
    app.run(main)
