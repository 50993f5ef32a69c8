"""Trains fair clustering on a benchmark set, and scores it on held-out data."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from fairjax import fair, metrics, storage
from fairjax.data.dataset import Dataset
from fairjax.errors import InputError
from fairjax.experiments import datasets, splits
from fairjax.fair.config import checked
from fairjax.metrics.scores import Scores

LOG = "log.jsonl"
_RESULTS = ("metrics.json", "validation_metrics.json", "model")


def default_config(name: str, k: int) -> ConfigDict:
    """`fair.default_config`, and a `data` section from `datasets.default_config`."""
    config = fair.default_config(k)
    with config.unlocked():
        config.data = datasets.default_config(name)
    return config.lock()


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> Scores:
    """Trains on the training split, writes the results to `workdir`, and returns test scores."""
    if "data" not in config:
        raise InputError("The config names no data set. Start from one such as mnist_usps.py.")
    checked(config)
    storage.check_destination(workdir, _RESULTS, overwrite)
    train, validation, test = splits.split(datasets.load(config.data), config.seed)
    # The log is written as training goes, to be followed and to outlive a failure.
    model = fit_with_log(train.x, train.groups, config, Path(workdir) / LOG)

    scores = _score(model, test)
    with storage.staged(workdir) as stage:
        fair.save(model, stage / "model")
        storage.write_json(stage / "metrics.json", scores)
        storage.write_json(stage / "validation_metrics.json", _score(model, validation))
    return scores


def fit_with_log(x: Any, groups: Any, config: ConfigDict, log_path: Path) -> fair.Model:
    """`fair.fit` from `config.seed`, with a progress bar and a line of JSON at each log point."""
    started = False

    def log(record: dict[str, Any]) -> None:
        nonlocal started
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("a" if started else "w", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
        started = True

    return fair.fit(jax.random.key(config.seed), x, groups, config, progress=True, log=log)


def _score(model: fair.Model, part: Dataset) -> Scores:
    probs = fair.assign(model, part.x, part.groups)
    return metrics.audit(probs, np.asarray(part.groups), part.labels)
