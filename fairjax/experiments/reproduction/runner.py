"""Runs the chosen tables and figures, and writes them with the numbers behind them."""

import itertools
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import joblib
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.datasets import poster_graphs
from fairjax.errors import InputError, suggest
from fairjax.experiments.reproduction import fair_runs, pages, tree_runs
from fairjax.experiments.reproduction.runs import Run, Store
from fairjax.fair.config import checked
from fairjax.fair.deep.nets import pretrained
from fairjax.hierarchy.cuts import relaxation
from fairjax.privacy.guarantee import check_epsilon

ITEMS = (*fair_runs.ITEMS, *tree_runs.ITEMS)


def default_config(datasets: Mapping[str, ConfigDict]) -> ConfigDict:
    """Makes the config of a reproduction, with the protocol of both papers.

    Args:
        datasets: Configs as for `launch/train.py`, under "mnist_usps", "reversed_mnist",
            "office31", "mtfl", "figure2", "additions" and "additions_usps". Their k, steps, batch
            size, width, image size and backbone's settings hold for every method, and any other
            change for the default recipe. Photographs get ResNet-50 unless `features` is set.

    Returns:
        A locked config for `run`.
    """
    config = ConfigDict()
    config.workers = placeholder(int)  # Processes. One for each core, or one with an accelerator.
    config.repetitions = 3
    config.datasets = ConfigDict(dict(datasets))
    config.imbalances = (1.0, 2.0, 4.0, 8.0)
    config.figure2_k = 10  # For Figure 2's second form, which keeps the classes as they come.

    # What `sweeps.selection` picks from.
    config.candidates = ConfigDict()
    config.candidates.default = tuple({"sinkhorn_weight": weight} for weight in (0.5, 0.1, 2.0))
    # The paper's term flattens assignments, so the rule may favor too small a weight.
    config.candidates.paper = ({"sinkhorn_weight": 0.5},)
    # The additions to turn off in turn. Balanced batches matter only where groups differ in size,
    # and class mixes only in Figure 2.
    config.turned_off = ConfigDict()
    config.turned_off.additions = tuple(
        name for name in fair_runs.ADDITIONS if name not in ("balanced batches", "class mixes")
    )
    config.turned_off.additions_usps = ("balanced batches",)

    config.trees = ConfigDict()
    config.trees.draws = 5
    config.trees.epsilons = (0.01, 0.1, 0.5, 1.0, 2.0)
    config.trees.graphs = poster_graphs.NAMES
    config.trees.variant_graphs = ("sbm", "hsbm", "iris_rescaled", "wine_rescaled")
    config.trees.small_graphs = ("florentine", "two_blocks")  # Every cut of these can be listed.
    config.trees.scales = (1, 2, 4, 6, 10)  # Times the block model's 150 nodes.
    config.trees.cycle_nodes = (25, 50, 100, 200, 400)
    config.trees.arv_graphs = ("florentine", "karate", "grid", "blocks", "random")
    return config.lock()


def run(
    config: ConfigDict,
    workdir: storage.PathLike,
    only: Sequence[str] | None = None,
    overwrite: bool = False,
    set_up: Callable[[], None] | None = None,
) -> dict[str, Any]:
    """Computes the runs that `workdir` lacks, and gathers the results.

    Args:
        config: From `default_config`.
        workdir: Keeps each finished run under cells/.
        only: Some of `ITEMS`; all by default.
        overwrite: Forget the finished runs first.
        set_up: What a worker process calls before each run.

    Returns:
        The content of results.json. It holds every item whose runs are in `workdir`, including
        the items of earlier calls.

    Raises:
        InputError: If the config or an item's name is wrong, or data or weights are missing.
    """
    items = list(dict.fromkeys(only or ITEMS))
    _check(config, items)
    is_on_cpu = jax.default_backend() == "cpu"
    # A worker needs 3 GB, which is why there are eight at most.
    workers = config.workers or (min(joblib.cpu_count(), 8) if is_on_cpu else 1)
    store = Store(Path(workdir) / "cells", workers, set_up, fair_runs.usual_arguments())
    plan = fair_runs.Plan(config, store)
    with workdirs.holding(Path(workdir), ("cells", *pages.FILES)):
        _check_sources(plan, items, overwrite)
        folders.remove(Path(workdir), ["cells"] if overwrite else [])
        workdirs.record(Path(workdir), config.to_dict(), {})
        return _fill(config, items, plan, store)


def _fill(
    config: ConfigDict, items: Sequence[str], plan: fair_runs.Plan, store: Store
) -> dict[str, Any]:
    """Computes the runs that hyperparameters are picked from, and then the runs that use them."""
    hosts.announce()

    trees = {item: tree_runs.runs(item, config.trees) for item in tree_runs.ITEMS}
    fair_items = [item for item in items if item in fair_runs.ITEMS]
    first_round = [
        *map(plan.first_round, fair_items),
        *(trees[item] for item in items if item in trees),
    ]
    store.fill(itertools.chain(*first_round), "round 1 of 2")
    store.fill(itertools.chain(*map(plan.second_round, fair_items)), "round 2 of 2")

    results: dict[str, Any] = {}
    used_runs: list[Run] = []
    for item in filter(plan.can_be_shown, fair_runs.ITEMS):
        results[item] = plan.gather(item)
        used_runs += filter(store.__contains__, [*plan.first_round(item), *plan.second_round(item)])
    for item, runs in trees.items():
        if all(run in store for run in runs):
            results[item] = [store[run] for run in runs]
            used_runs += runs
    seconds = {store.name(run): store[run]["seconds"] for run in used_runs}
    return storage.header("reproduction") | {
        "versions": {"python": platform.python_version(), "jax": jax.__version__},
        "device": jax.default_backend(),
        "cells": len(seconds),
        "seconds": sum(seconds.values()),
        "items": results,
    }


def read_results(path: storage.PathLike) -> dict[str, Any]:
    """Reads a results.json, and updates an older format."""
    return storage.read_document(Path(path), "reproduction")


def _check(config: ConfigDict, items: Sequence[str]) -> None:
    if "candidates" not in config:
        raise InputError("This config is for another script. Start from reproduce.py.")
    for item in items:
        if item not in ITEMS:
            raise InputError(f"There is no table or figure {item!r}. {suggest(item, ITEMS)}")
    workers = 1 if config.workers is None else config.workers
    if min(config.repetitions, config.trees.draws, workers) < 1:
        raise InputError("Give at least one repetition, one draw and one worker.")
    for dataset in config.datasets.values():
        if "parts" in checked(dataset):
            raise InputError("A reproduction runs the papers' own methods. Leave out the parts.")
    for name in itertools.chain(*config.turned_off.values()):
        if name not in fair_runs.ADDITIONS:
            raise InputError(f"There is no addition {name!r}. {suggest(name, fair_runs.ADDITIONS)}")
    for epsilon in config.trees.epsilons:
        check_epsilon(epsilon, 1.0)
    if "arv" in items:
        relaxation.check_usable(0)


def _check_sources(plan: fair_runs.Plan, items: Sequence[str], overwrite: bool) -> None:
    """Finds missing data and weights now and not an hour in, and prepares them for all workers."""
    for item in items:
        if item in fair_runs.ITEMS and (overwrite or not plan.is_finished(item)):
            setting = plan.setting(item)
            fair_runs.splits_of(setting.data, 0)
            if item not in (*fair_runs.OWN_ABLATIONS, *fair_runs.FIGURES):
                pretrained.RESNET.load(checked(setting.shared)["resnet"]["weights"])
