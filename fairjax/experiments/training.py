"""Trains fair clustering on one split of a data set, and scores it on the others."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from fairjax import fair, metrics
from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.datasets.dataset import Dataset
from fairjax.experiments import datasets
from fairjax.experiments.datasets import Splits
from fairjax.fair import fitting
from fairjax.fair.api import resumable
from fairjax.fair.config import checked
from fairjax.fair.inputs.rows import checked_rows, checksum_of
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.fair.train.loop import Log
from fairjax.metrics.scores import Scores

PREDICTIONS, TENSORBOARD = "predictions.csv", "tensorboard"

_RESULTS = ("metrics.json", "validation_metrics.json", "model", PREDICTIONS, TENSORBOARD)
_WATCHED_ROWS = 4096


def default_config(name: Any, k: int) -> ConfigDict:
    """Makes the config of an experiment.

    Args:
        name: A benchmark set's name, a path to data, or a function that returns data.
        k: The number of clusters.

    Returns:
        `fair.default_config`, with a `data` section from `datasets.default_config(name)`.
    """
    config = fair.default_config(k)
    with config.unlocked():
        config.data = datasets.default_config(name)
    return config.lock()


def paper_config(name: Any, k: int) -> ConfigDict:
    """Makes the paper's recipe on a pretrained ResNet-50.

    An accelerator trains it end to end. A CPU trains a linear map on its cached features of each
    picture and of some views.

    Args:
        name: The data, as for `default_config`.
        k: The number of clusters.

    Returns:
        The config.
    """
    config = default_config(name, k)
    config.recipe = "paper"
    if jax.default_backend() == "cpu":
        config.features = "resnet50"
    else:
        config.update(encoder="resnet50", batch_size=64, steps=3000)
    return config


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> Scores:
    """Trains on the training split, and writes the results.

    Args:
        config: From `default_config`.
        workdir: Gets the results. If it holds the same run, that goes on from its last checkpoint.
        overwrite: Remove any earlier run first.

    Returns:
        The scores on the test split.
    """
    checked(config)
    train(config, datasets.load(config), Path(workdir), overwrite)
    return hosts.on_first(lambda: json.loads(Path(workdir, "metrics.json").read_bytes()))


def train(
    config: ConfigDict, splits: Splits, workdir: Path | None = None, overwrite: bool = False
) -> fair.Model:
    """Trains on splits that are loaded already.

    Args:
        config: From `default_config`.
        splits: The training, validation and test rows.
        workdir: Gets the checkpoints, logs and results, if it is given.
        overwrite: Remove any earlier run first.

    Returns:
        The model.
    """
    rows = checked_rows(splits.train.x, splits.train.groups, schema=splits.train.schema)
    problem = resumable(rows, config, None if overwrite else workdir)
    key = jax.random.key(config.seed)
    if workdir is None:
        return fitting.run(key, problem)
    settings = problem.config | {"data": datasets.described(config.data)}
    inputs = {"data": rows.describe(), "held-out data": describe_held_out(*splits[1:])}
    checkpoints = Checkpoints(workdir / workdirs.CHECKPOINTS)
    watched = splits.validation.take(np.arange(min(len(splits.validation.x), _WATCHED_ROWS)))
    with (
        workdirs.claim(workdir, settings, inputs, _RESULTS, overwrite, problem.chosen),
        _logging(workdir) as log,
    ):
        validate = functools.partial(score, part=watched)
        model = fitting.run(key, problem, True, log, checkpoints, validate=validate)
        hosts.on_first(lambda: _write(model, splits, workdir, checkpoints.resumed_from_step))
    return model


def _write(model: fair.Model, splits: Splits, workdir: Path, resumed_from_step: int) -> None:
    lines: list[tuple[Any, ...]] = []
    scores = {}
    for name, part in splits._asdict().items():
        probs = fair.assign(model, part.x, part.groups)
        scores[name] = metrics.audit(probs, part.groups, part.labels)
        lines += zip(part.rows, itertools.repeat(name), probs.argmax(1), probs.max(1))
    with folders.staged(workdir) as stage:
        fair.save(model, stage / "model")
        storage.write_json(stage / "validation_metrics.json", scores["validation"])
        test = scores["test"] | {"resumed_from_step": resumed_from_step}
        storage.write_json(stage / "metrics.json", test)
        storage.write_csv(
            stage / PREDICTIONS, ("row", "split", "cluster", "confidence"), sorted(lines)
        )


@contextlib.contextmanager
def _logging(workdir: Path) -> Iterator[Log | None]:
    """Losses go to log.jsonl and TensorBoard as they come, and validation curves to the latter."""
    if not (write_line := workdirs.log_to(workdir / workdirs.LOG)):
        yield None
        return
    from tensorboardX import SummaryWriter

    folders.remove(workdir, [TENSORBOARD])  # A resumed run logs all its records again.
    with SummaryWriter(str(workdir / TENSORBOARD), flush_secs=5) as board:

        def log(record: dict[str, Any]) -> None:
            part = "validation" if "validation" in record else "train"
            for name, value in record.get("validation", record).items():
                if isinstance(value, float):
                    board.add_scalar(f"{part}/{name}", value, record["step"])
            if part == "train":
                write_line(record)

        yield log


def score(model: fair.Model, part: Dataset) -> Scores:
    """The model's metrics on one part of a data set."""
    probs = fair.assign(model, part.x, part.groups)
    return metrics.audit(probs, np.asarray(part.groups), part.labels)


def describe_held_out(*parts: Dataset) -> dict[str, Any]:
    """Enough to tell that the rows or labels that a run is scored on have changed."""
    columns = []
    for x, *others in (part[:3] for part in parts):
        columns.append(x if isinstance(x, np.ndarray) else np.array(checksum_of(x)))
        columns += [np.asarray(column) for column in others if column is not None]
    plain = (column.astype(str) if column.dtype == object else column for column in columns)
    return {"rows": [len(part.x) for part in parts], "checksum": storage.digest(*plain)[:16]}
