"""Runs several methods by several seeds on the same splits, and tabulates their test figures."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from fairjax import fair, metrics
from fairjax._runtime import hosts, outputs, storage
from fairjax.errors import DivergenceError, InputError, note, suggest
from fairjax.experiments import datasets, training
from fairjax.experiments.datasets import Splits
from fairjax.fair.config import checked, parts_of
from fairjax.report import tables

Metric = Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]

FILES = ("results.csv", "results.md", "results.tex")
SHOWN = (
    *("accuracy", "nmi", "balance", "equalized_odds"),
    *("confidence_difference", "confidence_auc_gap", "mean_confidence"),
)
_OURS = {
    "paper": {"method": "equalized", "recipe": "paper"},
    "balance": {"method": "equalized", "fairness": "balance"},
}


def with_comparison(
    config: ConfigDict,
    metrics: Mapping[str, Metric] | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
) -> ConfigDict:
    """Adds a `compare` section to a config.

    Args:
        config: From `training.default_config`, with any parts.
        metrics: Functions of the test rows' [n, k] probabilities, groups and labels, by name.
        variants: More names for `--methods`, each with its changes to the config.
    """
    with config.unlocked():
        config.compare = {"metrics": dict(metrics or {}), "variants": dict(variants or {})}
    return config.lock()


def trial(
    config: ConfigDict, splits: Splits, workdir: Path | None = None, overwrite: bool = False
) -> fair.Model | None:
    """`training.train`, or None if it diverges. Every method is offered the same settings."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The method .* ignores")
        try:
            return training.train(config, splits, workdir, overwrite)
        except DivergenceError as error:
            note(str(error))
            return None


def run(
    config: ConfigDict,
    workdir: storage.PathLike,
    methods: Sequence[str],
    seeds: Sequence[int],
    overwrite: bool = False,
) -> str:
    """Trains in `workdir`/METHOD/SEED, going on from what is there. Returns results.md."""
    section = config.compare.to_dict() if "compare" in config else {"metrics": {}, "variants": {}}
    methods, seeds, workdir = [*dict.fromkeys(methods)], [*dict.fromkeys(seeds)], Path(workdir)
    if not methods or not seeds:
        raise InputError("Give one method or more in --methods, and likewise in --seeds.")
    runs = {(m, s): _config(config, m, s, section["variants"]) for s in seeds for m in methods}
    outputs.check_replaceable(workdir, FILES, overwrite=True)
    records = []
    for seed in seeds:
        splits = datasets.load(runs[methods[0], seed])
        test = splits.test
        for method in methods:
            model = trial(runs[method, seed], splits, workdir / method / str(seed), overwrite)
            records.append({"method": method, "seed": seed})
            if model:
                probs = fair.assign(model, test.x, test.groups)
                records[-1] |= metrics.audit(probs, test.groups, test.labels)
                for name, metric in section["metrics"].items():
                    records[-1][name] = float(metric(probs, test.groups, test.labels))
    table = pd.DataFrame(records).dropna(axis=1, how="all")
    table = table.sort_values("method", key=lambda own: own.map(methods.index), kind="stable")
    shown = [name for name in dict.fromkeys((*SHOWN, *section["metrics"])) if name in table]
    rows = [[m, *(entry(table[table["method"] == m][name]) for name in shown)] for m in methods]
    text = tables.markdown(["method", *shown], rows)
    summary = pd.DataFrame(rows, columns=["method", *shown])
    hosts.on_first(lambda: _write(workdir, table, text, summary))
    return text


def entry(values: Any) -> str:
    """The mean ± the deviation of a figure over runs, and how many have it if not all do."""
    known = pd.Series(values, dtype=float).dropna()
    count = f" [{len(known)} of {len(values)}]" * (len(known) < len(values))
    return tables.mean_and_spread(known) + count if len(known) else "-"


def _config(config: ConfigDict, method: str, seed: int, variants: Mapping[str, Any]) -> ConfigDict:
    own = parts_of(checked(config)).method
    known = {name: {"method": name} for name in (*fair.METHODS, *([own.name] if own else []))}
    known |= _OURS | dict(variants)
    if method not in known or not method.replace("-", "_").isidentifier():
        raise InputError(f"There is no method {method!r}. {suggest(method, known)}")
    changed = fair.with_parts(config)
    changed.seed = checked({}, seed=seed)["seed"]
    checked(config, **known[method])  # For its messages.
    changed.update(known[method])
    return changed


def _write(workdir: Path, table: pd.DataFrame, text: str, summary: pd.DataFrame) -> None:
    latex = summary.to_latex(index=False, escape=True).replace("±", r"$\pm$")
    with outputs.saving(workdir, FILES) as stage:
        table.to_csv(stage / "results.csv", index=False, lineterminator="\n")
        (stage / "results.md").write_text(text + "\n", encoding="utf-8")
        (stage / "results.tex").write_text(latex, encoding="utf-8")
