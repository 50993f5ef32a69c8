"""Sweeps of private trees, with simulated noise. Costs are on true weights, so none is private."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from fairjax import hierarchy
from fairjax._runtime import hosts, storage
from fairjax.errors import InputError, name_of, silenced, suggest
from fairjax.hierarchy import api, edges
from fairjax.hierarchy.denoisers.methods import checked_method
from fairjax.privacy.guarantee import checked_terms
from fairjax.report import curves
from fairjax.sweeps import plans, results
from fairjax.sweeps.plans import Trial
from fairjax.sweeps.results import Row, Sweep, TrialStore

_DEFAULTS: Trial = {
    "epsilon": 1.0,
    "sensitivity": 1.0,
    "method": "denoised",
    "refine": None,
    "seed": 0,
    "protect": "weight",
    "delta": 0.0,
    "cut": "spectral",
    "mechanism": None,
}

Data = hierarchy.Graph | hierarchy.Baskets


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
    """`private_trees`, with a config that has the "tolerance" and is recorded in the workdir."""
    graph, trials = checked_graph(graph), plans.checked_trials(trials)
    shared = {
        name: config[name] for name in config.keys() & {"protect", "delta", "cut", "mechanism"}
    }
    if isinstance(graph, hierarchy.Baskets):
        shared["protect"] = "person"
    settings = [_checked(shared | trial, len(graph.nodes)) for trial in trials]
    names = part_names(value for trial in settings for value in trial.values())
    named = [with_names(trial, names) for trial in settings]
    stored = with_names(config, names), [with_names(trial, names) for trial in trials]
    if not config["tolerance"] >= 0:
        raise InputError(f"tolerance is {config['tolerance']}. Give a share of zero or more.")
    plans.check_size(chunk_size)
    devices = list(devices or jax.devices())

    with results.store_in(workdir, *stored, lambda: describe(graph), overwrite) as store:
        if progress:
            hosts.announce(devices)
        _run_trials(graph, settings, store, devices, chunk_size, progress)
        axes = [*dict.fromkeys(["epsilon", *plans.names_in(trials)])]
        table = store.table([{name: trial[name] for name in axes} for trial in named])
        chosen = _choose(table, named, config["tolerance"])
        table["chosen"] = table.index == chosen
        flags = {k: v for k, v in settings[chosen].items() if k != "seed"}
        sweep = Sweep(table, chosen, ConfigDict(flags).lock(), curves.privacy(table, axes[1:-1]))
        store.write(sweep, with_names(flags, names))
    return sweep


def part_names(values: Iterable[Any]) -> dict[Any, str]:
    """A name of its own for each function among these values. Two lambdas get numbers."""
    names: dict[Any, str] = {}
    for part in dict.fromkeys(filter(callable, values)):
        namesakes = sum(name_of(other) == name_of(part) for other in names)
        names[part] = f"{name_of(part)} {namesakes + 1}" if namesakes else name_of(part)
    return names


def with_names(fields: Mapping[str, Any], names: Mapping[Any, str]) -> dict[str, Any]:
    """Settings as they are shown and stored: with a name in place of each function."""

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return with_names(value, names)
        if isinstance(value, tuple):
            return tuple(map(named, value))
        return names.get(value, name_of(value)) if callable(value) else value

    return {name: named(value) for name, value in fields.items()}


def checked_graph(graph: Any) -> Data:
    """Data on which trees' costs can be compared."""
    graph = graph if isinstance(graph, hierarchy.Baskets) else hierarchy.as_graph(graph)
    if not hierarchy.true_graph(graph).weights.any():
        raise InputError("The graph has no weight, so every tree costs 0. Give another graph.")
    return graph


def describe(data: Data) -> dict[str, Any]:
    """Enough to tell this graph from any other. It depends on the true weights."""
    graph = hierarchy.true_graph(data)
    topology = graph.topology
    checksum = storage.digest(topology.sources, topology.targets, graph.weights)[:16]
    sizes = {"nodes": len(topology.nodes), "edges": len(graph.weights)}
    return {"graph": sizes | {"min_weight": graph.min_weight, "checksum": checksum}}


def _checked(trial: Trial, n: int) -> Trial:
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


def _run_trials(
    graph: Data,
    settings: list[Trial],
    store: TrialStore,
    devices: Sequence[jax.Device],
    chunk_size: int | None,
    progress: bool,
) -> None:
    truth = hierarchy.true_graph(graph)

    @functools.cache
    def cost_without_privacy() -> float:
        tree = hierarchy.build_without_privacy(jax.random.key(0), truth)
        return hierarchy.dasgupta_cost(tree, truth)

    def row(number: int, finish: Callable[[], hierarchy.Tree]) -> Row:
        cost = hierarchy.dasgupta_cost(finish(), truth)
        return {"trial": number, "cost": cost, "relative_cost": cost / cost_without_privacy()}

    def start(trial: Trial) -> tuple[jax.Array, hierarchy.Release]:
        noise_key, search_key = jax.random.split(jax.random.key(trial["seed"]))
        terms = {name: trial[name] for name in ("epsilon", "sensitivity", "protect", "delta")}
        terms |= {"mechanism": trial["mechanism"], "nodes": graph.nodes}
        return search_key, hierarchy.simulate_release(noise_key, graph, **terms)

    def alone(trial: Trial) -> hierarchy.Tree:
        with silenced():  # Its notes are about one release, and not about the sweep.
            return hierarchy.build(
                *start(trial), trial["method"], refine=trial["refine"], cut=trial["cut"]
            )

    kinds = [*map(operator.itemgetter("method", "refine", "protect", "cut"), settings)]
    estimate = functools.partial(edges.bytes_for_one, truth.topology)
    hidden = not (progress and hosts.is_first())
    with tqdm(total=len(kinds), initial=len(store.rows), disable=hidden, unit="tree") as bar:
        for kind in dict.fromkeys(kinds):
            family = [number for number, other in enumerate(kinds) if other == kind]
            for numbers, size in plans.deal(family, devices, chunk_size, estimate):
                if store.rows.keys() >= {*numbers}:
                    continue
                if kind[2:] == ("weight", "spectral"):
                    starts = [start(settings[number]) for number in numbers]
                    finishes = api.build_together(starts, kind[0], kind[1], size, devices)
                else:  # Their edges differ, or their cut runs on the host.
                    finishes = [functools.partial(alone, settings[number]) for number in numbers]
                for number, finish in zip(numbers, finishes, strict=True):
                    if number not in store.rows:
                        store.add(functools.partial(row, number, finish))
                        bar.update()


def _choose(table: pd.DataFrame, settings: list[Trial], tolerance: float) -> int:
    """The first trial of the chosen setting."""
    names = [repr({**trial, "seed": None}) for trial in settings]
    costs = table["relative_cost"].groupby(names).transform("mean").to_numpy()
    losses = np.array([trial["epsilon"] / trial["sensitivity"] for trial in settings])
    return int(np.lexsort((costs, np.where(costs <= 1 + tolerance, losses, np.inf)))[0])
