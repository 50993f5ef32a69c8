"""`fairjax cluster` and `fairjax predict`."""

import argparse
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax import fair, metrics, storage
from fairjax.cli import configs, runtime
from fairjax.data.dataset import Dataset, read_npz
from fairjax.errors import InputError
from fairjax.experiments import training
from fairjax.fair.config import checked
from fairjax.metrics.scores import Scores
from fairjax.report import tables

_RESULTS = ("assignments.csv", "metrics.json", "model", training.LOG)


def cluster(args: argparse.Namespace) -> None:
    """Fits on every row of a file, and writes the assignments, their metrics and the model."""
    config = ConfigDict(fair.default_config())
    if args.config:
        config.update(checked(configs.load(args.config)))
    config = configs.override(config, args.overrides)
    config.k = args.k
    config.method = args.method or config.method
    if args.seed is not None:
        config.seed = args.seed
    checked(config)
    storage.check_destination(args.out, _RESULTS, args.overwrite)
    dataset = read_npz(args.data)
    with storage.staged(args.out) as stage:
        _, scores = write_clustering(dataset, config, stage)
    print(tables.scores({config.method: scores}))
    runtime.tell(f"Wrote {', '.join(_RESULTS)} to {args.out}")


def write_clustering(
    dataset: Dataset, config: ConfigDict, folder: Path
) -> tuple[np.ndarray, Scores]:
    """Fills a folder with the results of `cluster`. Returns the [n, k] assignments and scores."""
    model = training.fit_with_log(dataset, config, folder / training.LOG)
    probs = fair.assign(model, dataset.x, dataset.groups)
    scores = metrics.audit(probs, np.asarray(dataset.groups), dataset.labels)
    if empty := config.k - len(np.unique(probs.argmax(1))):
        runtime.tell(f"note: {empty} of the {config.k} clusters ended with no member.")
    fair.save(model, folder / "model")
    storage.write_json(folder / "metrics.json", scores)
    _write_assignments(folder / "assignments.csv", probs)
    return probs, scores


def predict(args: argparse.Namespace) -> None:
    """Assigns a file's rows with a saved model."""
    out = Path(args.out)
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a CSV file.")
    storage.check_destination(out.parent, [out.name], args.overwrite)
    model = fair.load(args.model)
    dataset = read_npz(args.data, need_groups=model.needs_groups)
    probs = fair.assign(model, dataset.x, dataset.groups if model.needs_groups else None)
    with storage.staged(out.parent) as stage:
        _write_assignments(stage / out.name, probs)
    runtime.tell(f"Wrote {len(probs)} assignments to {out}")


def _write_assignments(path: Path, probs: np.ndarray) -> None:
    rows = zip(range(len(probs)), probs.argmax(1), probs.max(1), strict=True)
    storage.write_csv(path, ("row", "cluster", "confidence"), rows)
