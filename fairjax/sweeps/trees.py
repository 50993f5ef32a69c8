"""Sweeps of private trees, with simulated noise. Costs are on true weights, so none is private."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from fairjax import hierarchy
from fairjax._runtime import hosts, storage
from fairjax.errors import InputError, name_of, suggest
from fairjax.hierarchy import api
from fairjax.hierarchy.denoisers.methods import checked_method
from fairjax.privacy.guarantee import checked_terms
from fairjax.report import curves
from fairjax.sweeps import plans, results
from fairjax.sweeps.plans import Trial
from fairjax.sweeps.results import Row, Sweep, TrialStore
from fairjax.sweeps.tree_trials import Data, TreeRunner, TreeTrial

# A sweep's trial has the fields of a `TreeTrial`, with a seed in place of the key.
_DEFAULTS: Trial = TreeTrial._field_defaults | {"seed": 0}
# The fields that a config may set for all of its trials.
_SHARED_FIELDS = {"protect", "delta", "cut", "mechanism"}


def private_trees(
    graph: Data,
    trials: Iterable[Mapping[str, Any]],
    *,
    tolerance: float = 0.05,
    chunk_size: int | None = None,
    progress: bool = False,
    workdir: storage.PathLike | None = None,
    overwrite: bool = False,
    devices: Sequence[jax.Device] | None = None,
) -> Sweep:
    """Builds a tree for each trial, and finds the strongest privacy that costs little.

    Under "weight", the default cut runs vmapped over ε, sensitivity and seed. This is an
    experiment: its results and its choice depend on the true weights.

    Args:
        graph: From `hierarchy.as_graph`, or anything that it takes; its nodes count as public. Or
            from `hierarchy.as_baskets`, for the unit "person".
        trials: From `plan`, over "epsilon", "sensitivity", "protect", "delta", "seed",
            "mechanism", and `hierarchy.build`'s "method", "cut" and "refine". The table names any
            function. Each is `fairjax tree --seed` with those settings, up to rounding.
        tolerance: The chosen setting has the least ε / sensitivity of those whose mean cost is
            within this share of a tree's without privacy; or failing any, the least mean cost.
        chunk_size: The most trials at once. By default as many as fit in memory.
        progress: Show the devices and a progress bar on stderr.
        workdir: Gets the results. The same call again keeps its finished trials.
        overwrite: Remove an earlier sweep from the workdir first.
        devices: The trials are split over these; by default all, on every host.

    Returns:
        The sweep. Its table gives each trial's "cost" and "relative_cost", which is the cost over
        that of a tree without privacy.

    Raises:
        InputError: If the graph has no weight, a trial is invalid, or the workdir holds another
            sweep.
    """
    config = {"tolerance": tolerance}
    return run(graph, trials, config, chunk_size, progress, workdir, overwrite, devices)


def run(
    graph: Data,
    trials: Iterable[Mapping[str, Any]],
    config: Mapping[str, Any],
    chunk_size: int | None,
    progress: bool,
    workdir: storage.PathLike | None,
    overwrite: bool,
    devices: Sequence[jax.Device] | None = None,
) -> Sweep:
    """Runs the sweep of `private_trees` from a config, which is recorded in the workdir.

    Args:
        graph: A graph, or people's baskets of items.
        trials: The settings that each trial changes.
        config: Holds the "tolerance". Any "protect", "delta", "cut" or "mechanism" in it applies
            to the trials that don't set their own.
        chunk_size: The most trials at once. None takes as many as fit in memory.
        progress: Show the devices and a progress bar on stderr.
        workdir: Gets the results, and keeps the finished trials.
        overwrite: Remove an earlier sweep from the workdir first.
        devices: The trials are split over these; by default all, on every host.

    Returns:
        The finished sweep.
    """
    graph = checked_graph(graph)
    trials = plans.checked_trials(trials)
    shared = {name: config[name] for name in config.keys() & _SHARED_FIELDS}
    if isinstance(graph, hierarchy.Baskets):
        shared["protect"] = "person"
    settings = [_checked(shared | trial, len(graph.nodes)) for trial in trials]
    if not config["tolerance"] >= 0:
        raise InputError(f"tolerance is {config['tolerance']}. Give a share of zero or more.")
    plans.check_size(chunk_size)
    devices = list(devices or jax.devices())

    names = part_names(value for trial in settings for value in trial.values())
    named_settings = [with_names(trial, names) for trial in settings]
    stored_config = with_names(config, names)
    stored_trials = [with_names(trial, names) for trial in trials]
    inputs = functools.partial(describe, graph)
    with results.store_in(workdir, stored_config, stored_trials, inputs, overwrite) as store:
        if progress:
            hosts.announce(devices)
        _run_trials(graph, settings, store, devices, chunk_size, progress)
        axes = list(dict.fromkeys(["epsilon", *plans.names_in(trials)]))
        table = store.table([{name: trial[name] for name in axes} for trial in named_settings])
        chosen = _choose(table, named_settings, config["tolerance"])
        table["chosen"] = table.index == chosen
        chosen_config = _without_seed(settings[chosen])
        figure = curves.privacy(table, axes[1:-1])
        sweep = Sweep(table, chosen, ConfigDict(chosen_config).lock(), figure)
        store.write(sweep, with_names(chosen_config, names))
    return sweep


def part_names(values: Iterable[Any]) -> dict[Any, str]:
    """Gives a distinct name to each function among some settings' values.

    Args:
        values: Any values. Those that can't be called are ignored.

    Returns:
        The name of each function. Namesakes, such as two lambdas, are numbered from the second on.
    """
    names: dict[Any, str] = {}
    for part in dict.fromkeys(filter(callable, values)):
        namesakes = sum(name_of(other) == name_of(part) for other in names)
        names[part] = f"{name_of(part)} {namesakes + 1}" if namesakes else name_of(part)
    return names


def with_names(fields: Mapping[str, Any], names: Mapping[Any, str]) -> dict[str, Any]:
    """Replaces each function in some settings by a name, so that they can be shown and stored.

    Args:
        fields: Settings, which may nest mappings and tuples.
        names: From `part_names`. A function that it lacks goes by its usual name.

    Returns:
        A copy of the settings that holds no function.
    """

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return with_names(value, names)
        if isinstance(value, tuple):
            return tuple(map(named, value))
        return names.get(value, name_of(value)) if callable(value) else value

    return {name: named(value) for name, value in fields.items()}


def checked_graph(graph: Any) -> Data:
    """Checks that trees' costs can be compared on some data.

    Args:
        graph: Baskets, or anything that `hierarchy.as_graph` takes.

    Returns:
        The baskets, or the graph in canonical form.

    Raises:
        InputError: If every true weight is zero.
    """
    graph = graph if isinstance(graph, hierarchy.Baskets) else hierarchy.as_graph(graph)
    if not hierarchy.true_graph(graph).weights.any():
        raise InputError("The graph has no weight, so every tree costs 0. Give another graph.")
    return graph


def describe(data: Data) -> dict[str, Any]:
    """Sizes and a checksum that tell this graph from any other. They depend on the true weights."""
    graph = hierarchy.true_graph(data)
    topology = graph.topology
    return {
        "graph": {
            "nodes": len(topology.nodes),
            "edges": len(graph.weights),
            "min_weight": graph.min_weight,
            "checksum": storage.digest(topology.sources, topology.targets, graph.weights)[:16],
        }
    }


def _checked(trial: Trial, n: int) -> Trial:
    """The trial with every default filled in, if it can run on a graph of n nodes."""
    for name in trial.keys() - _DEFAULTS.keys():
        raise InputError(f"A tree's trial has no field {name!r}. {suggest(name, _DEFAULTS)}")
    trial = _DEFAULTS | trial
    checked_terms(trial["protect"], trial["epsilon"], trial["sensitivity"], trial["delta"])
    checked_method(trial["method"], trial["protect"])
    api.checked_cut(trial["cut"], n)
    if not isinstance(trial["seed"], int) or not 0 <= trial["seed"] < 1 << 32:
        raise InputError(f"A seed is {trial['seed']!r}. Give whole numbers from 0 to 4294967295.")
    if trial["refine"] not in (None, True, False):
        raise InputError(f"refine is {trial['refine']!r}. Give True or False.")
    return trial


def _without_seed(trial: Trial) -> Trial:
    return {name: value for name, value in trial.items() if name != "seed"}


def _run_trials(
    graph: Data,
    settings: list[Trial],
    store: TrialStore,
    devices: Sequence[jax.Device],
    chunk_size: int | None,
    progress: bool,
) -> None:
    """Adds a row to the store for each trial that it lacks."""
    runner = TreeRunner(graph)
    trials = [
        TreeTrial(jax.random.key(trial["seed"]), **_without_seed(trial)) for trial in settings
    ]

    @functools.cache
    def cost_without_privacy() -> float:
        tree = hierarchy.build_without_privacy(jax.random.key(0), runner.true_graph)
        return hierarchy.dasgupta_cost(tree, runner.true_graph)

    def make_row(number: int, compute_cost: Callable[[], float]) -> Row:
        cost = compute_cost()
        return {"trial": number, "cost": cost, "relative_cost": cost / cost_without_privacy()}

    finished = set(store.rows)
    is_hidden = not (progress and hosts.is_first())
    with tqdm(total=len(trials), initial=len(finished), disable=is_hidden, unit="tree") as bar:
        for number, compute_cost in runner.costs_in_chunks(trials, devices, chunk_size, finished):
            store.add(functools.partial(make_row, number, compute_cost))
            bar.update()


def _choose(table: pd.DataFrame, settings: list[Trial], tolerance: float) -> int:
    """The first trial of the setting with the least privacy loss among those that cost little.

    A setting's cost is the mean over its seeds. If none is within the tolerance, the cheapest wins.
    """
    setting_names = [repr(_without_seed(trial)) for trial in settings]
    mean_costs = table["relative_cost"].groupby(setting_names).transform("mean").to_numpy()
    privacy_losses = np.array([trial["epsilon"] / trial["sensitivity"] for trial in settings])
    eligible_losses = np.where(mean_costs <= 1 + tolerance, privacy_losses, np.inf)
    return int(np.lexsort((mean_costs, eligible_losses))[0])
