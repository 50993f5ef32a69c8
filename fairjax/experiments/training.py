"""Trains fair clustering on a benchmark set, and scores it on held-out data."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from fairjax import fair, metrics
from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.datasets.dataset import Dataset
from fairjax.experiments import datasets
from fairjax.fair import problems
from fairjax.fair.api import resumable
from fairjax.fair.config import checked
from fairjax.fair.inputs.arrays import checked_rows
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.fair.train.loop import Log
from fairjax.metrics.findings import Scores

_RESULTS = ("metrics.json", "validation_metrics.json", "model")


def default_config(name: str, k: int) -> ConfigDict:
    """`fair.default_config`, and a `data` section from `datasets.default_config`."""
    config = fair.default_config(k)
    with config.unlocked():
        config.data = datasets.default_config(name)
    return config.lock()


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> Scores:
    """Trains on the training split, writes the results to `workdir`, and returns test scores.

    If the workdir holds the same run, it goes on from the newest checkpoint.
    """
    checked(config)
    workdir = Path(workdir)
    train, validation, test = datasets.load(config)
    problem = resumable(checked_rows(train.x, train.groups), config, None if overwrite else workdir)
    settings = problem.config | {"data": config.data.to_dict()}
    inputs = {"data": problem.rows.describe(), "held-out data": describe_held_out(validation, test)}
    checkpoints = Checkpoints(workdir / workdirs.CHECKPOINTS)

    def write(model: fair.Model) -> Scores:
        scores = score(model, test) | {"resumed_from_step": checkpoints.resumed_from_step}
        with folders.staged(workdir) as stage:
            fair.save(model, stage / "model")
            storage.write_json(stage / "metrics.json", scores)
            storage.write_json(stage / "validation_metrics.json", score(model, validation))
        return scores

    with workdirs.claim(workdir, settings, inputs, _RESULTS, overwrite, problem.chosen):
        # The log is written as training goes, to be followed and to outlive a failure.
        key, log = jax.random.key(config.seed), log_to(workdir / workdirs.LOG)
        model = problems.train(key, problem, True, log, checkpoints)
        return hosts.on_first(lambda: write(model))


def log_to(path: Path) -> Log | None:
    """A log that starts the file afresh, and adds a line of JSON for each record."""
    if not hosts.is_first():
        return None
    path.write_bytes(b"")

    def log(record: dict[str, Any]) -> None:
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)

    return log


def score(model: fair.Model, part: Dataset) -> Scores:
    """The model's metrics on one part of a data set."""
    probs = fair.assign(model, part.x, part.groups)
    return metrics.audit(probs, np.asarray(part.groups), part.labels)


def describe_held_out(*parts: Dataset) -> dict[str, Any]:
    """Enough to tell that the rows or labels that a run is scored on have changed."""
    columns = [np.asarray(c) for part in parts for c in part[:3] if c is not None]
    plain = (column.astype(str) if column.dtype == object else column for column in columns)
    return {"rows": [len(part.x) for part in parts], "checksum": storage.digest(*plain)[:16]}
