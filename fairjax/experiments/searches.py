"""Runs the sweep that a config's `sweep` section describes."""

from pathlib import Path
from typing import Any

import pandas as pd
from flax import traverse_util
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from fairjax import sweeps
from fairjax._runtime import folders, hosts, storage
from fairjax.errors import InputError
from fairjax.experiments import datasets, private_trees, training
from fairjax.fair.config import checked
from fairjax.report import tables
from fairjax.sweeps import plans, trees

_SHOWN = (
    *("accuracy", "nmi", "balance", "confidence_difference", "confidence_auc_gap"),
    *("mean_confidence", "empty_cells", "merit", "flaws", "diverged"),
)


def with_sweep(config: ConfigDict, **axes: Any) -> ConfigDict:
    """Adds a `sweep` section to a config. `axes` are arguments of `sweeps.plan`, but for `seed`."""
    with config.unlocked():
        config.sweep = {"grid": {}, "uniform": {}, "log_uniform": {}, "choice": {}, "draws": 8}
        config.sweep.chunk_size = placeholder(int)  # As many trials as fit, by default.
        if stray := axes.keys() - config.sweep.keys():
            raise InputError(f"A sweep has no {min(stray)!r}. Choose from {config.sweep.keys()}.")
        config.sweep.update({name: _nested(value) for name, value in axes.items()})
    return config.lock()


def tree_config(graph: str) -> ConfigDict:
    """The start of a sweep of trees on one of `private_trees.default_config`'s graphs."""
    shared = private_trees.default_config()
    config = ConfigDict({"seed": 0, "graph": graph, "sbm": shared.sbm, "tolerance": 0.05})
    for name in ("protect", "delta", "nodes", "person", "item", "cut", "mechanism"):
        config[name] = shared.get_ref(name)
    return config.lock()


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> str:
    """Runs the trials that `workdir` lacks, writes the results there, and returns a summary."""
    if "sweep" not in config:
        raise InputError("The config has no sweep. Start from sweep_digits.py or sweep_trees.py.")
    if config.seed < 0:
        raise InputError(f"config.seed is {config.seed}. Give 0 or more.")
    axes = config.sweep.to_dict()
    chunk_size = axes.pop("chunk_size", None)
    trials = sweeps.plan(**axes, seed=config.seed)
    # The size of chunks may change between starts, as it must after running out of memory.
    settings = config.to_dict() | {"sweep": axes}
    if "graph" in config:
        graph = private_trees.load_graph(config)
        sweep = trees.run(graph, trials, settings, chunk_size, True, workdir, overwrite)
        return _tree_summary(sweep)
    return _run_clustering(config, settings, trials, chunk_size, Path(workdir), overwrite)


def _run_clustering(
    config: ConfigDict,
    settings: dict[str, Any],
    trials: list[dict[str, Any]],
    chunk_size: int | None,
    workdir: Path,
    overwrite: bool,
) -> str:
    checked(config)
    train, validation, test = datasets.load(config)
    # All trials share one split, or some would be chosen on the rows that others are tested on.
    settings["data"] = datasets.described(config.data) | {"split_seed": datasets.split_seed(config)}
    if config.data.binary and any(trial.get("k", 2) != 2 for trial in trials):
        raise InputError("config.data.binary needs k = 2 in every trial. Leave k out of the sweep.")
    how: Any = {"chunk_size": chunk_size, "workdir": workdir, "overwrite": overwrite}
    sweep = sweeps.fair_clustering(
        *train[:2],
        settings,
        trials,
        validation=validation[:3],
        progress=True,
        schema=train.schema,
        **how,
    )

    def test_the_choice() -> Any:
        assert sweep.model is not None
        scores = training.score(sweep.model, test)
        with folders.staged(workdir) as stage:
            storage.write_json(stage / "metrics.json", scores | {"trial": sweep.chosen})
        return scores

    table = sweep.table
    shown = table[[*table.columns[: table.columns.get_loc("seed") + 1], *_SHOWN]]
    return (
        f"On the validation split:\n\n{_markdown(shown.dropna(axis=1, how='all'))}\n\n"
        f"Trial {sweep.chosen} is chosen, without labels:\n\n"
        f"{tables.scores({'test': hosts.on_first(test_the_choice)})}"
    )


def _tree_summary(sweep: sweeps.Sweep) -> str:
    table = sweep.table
    settings = [*table.columns[1 : table.columns.get_loc("seed")]]
    costs = table.groupby(settings, dropna=False)["relative_cost"].agg(tables.mean_and_spread)
    chosen = ", ".join(f"{name} = {table[name][sweep.chosen]}" for name in settings)
    return (
        f"{_markdown(costs.rename('cost / cost without privacy').reset_index())}\n\n"
        f"Chosen: {chosen}. This read the true weights, so none of it is private."
    )


def _markdown(table: pd.DataFrame) -> str:
    def text(cell: Any) -> str:
        if isinstance(cell, float) and pd.notna(cell):
            return f"{cell:.4g}"
        return "-" if pd.isna(cell) is True else str(cell)

    rows = table.astype(object).itertuples(index=False)
    return tables.markdown([*table], ([*map(text, row)] for row in rows))


def _nested(value: Any) -> Any:
    """A ConfigDict takes no dots in names."""
    if not isinstance(value, dict):
        return value
    return traverse_util.unflatten_dict(plans.checked_trials([value])[0], sep=".") if value else {}
