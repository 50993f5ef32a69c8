"""Compares the private methods' trees on one graph, across ε and repeated draws."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import networkx as nx
import numpy as np
from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder
from tqdm.auto import tqdm

from fairjax import hierarchy, io
from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.datasets import poster_graphs
from fairjax.errors import InputError
from fairjax.hierarchy import api
from fairjax.hierarchy.denoisers.methods import Denoiser, Method, checked_method
from fairjax.privacy.guarantee import checked_terms
from fairjax.report import curves, tables
from fairjax.sweeps.tree_trials import NO_PRIVACY, Data, TreeRunner, TreeTrial
from fairjax.sweeps.trees import checked_graph, describe, part_names, with_names

CONTROL = "clipped-refined"  # Input perturbation's weights through the default's tree search.

_RESULT_FILES = ("results.csv", "cost.png")


class Outcome(NamedTuple):
    """One tree's cost on the true weights. Without privacy, `epsilon` is None."""

    method: str
    epsilon: float | None
    draw: int
    cost: float


def default_config() -> ConfigDict:
    """The config of the poster's protocol, on its stochastic block model."""
    config = ConfigDict()
    config.seed = 0
    config.draws = 5  # Independent draws of the noise and the search.
    config.epsilons = (0.01, 0.1, 0.5, 1.0, 2.0)
    config.sensitivity = 1.0
    config.protect = "weight"  # Or "event", "edge" or "person".
    config.delta = 0.0  # Above zero, the noise is Gaussian, under "weight" or "person".
    config.methods = (*hierarchy.METHODS, CONTROL)  # Names, or denoisers of your own.
    config.cut = FieldReference("spectral", object)  # "arv", "agglomerative", or a function.
    config.mechanism = placeholder(object)  # Under "weight": a function in place of Laplace noise.
    config.graph = "sbm"  # One of `poster_graphs.NAMES`, "les_miserables", or a graph file.
    config.nodes = placeholder(str)  # A file of public nodes; by default the graph's own.
    config.person = placeholder(str)  # With `item`, the columns of a table of people's items.
    config.item = placeholder(str)
    config.sbm = ConfigDict({"sizes": poster_graphs.BLOCK_SIZES, "inside": 0.7, "between": 0.1})
    return config.lock()


def trials(
    key: jax.Array,
    graph: Data,
    methods: Sequence[Method],
    epsilons: Sequence[float],
    draws: int,
    cut: api.Cut = "spectral",
    **unit: Any,
) -> Iterator[Outcome]:
    """Builds, in each draw, a tree without privacy and then every method's tree at each ε.

    The trees of one draw share a key, so the methods are compared on the same noise.

    Args:
        key: Each draw's key is folded from it.
        graph: A graph, or people's baskets of items. Its nodes count as public.
        methods: Names in `hierarchy.METHODS`, `CONTROL`, or denoisers.
        epsilons: The privacy losses to try.
        draws: The number of independent draws of the noise and the search.
        cut: As for `hierarchy.build`.
        **unit: Any of a `TreeTrial`'s "sensitivity", "protect", "delta" and "mechanism".

    Yields:
        The outcome of each tree, as it is built.
    """
    runner = TreeRunner(graph)
    named_methods = list(zip(_names(methods), methods, strict=True))
    for draw in range(draws):
        shared = TreeTrial(jax.random.fold_in(key, draw), cut=cut, **unit)
        yield Outcome(NO_PRIVACY, None, draw, runner.cost(shared._replace(method=NO_PRIVACY)))
        for epsilon, (name, method) in itertools.product(epsilons, named_methods):
            trial = shared._replace(epsilon=epsilon, method=_denoiser(method))
            yield Outcome(name, epsilon, draw, runner.cost(trial))


def costs_of(results: Sequence[Outcome], method: str, epsilon: float | None) -> list[float]:
    """Picks out one method's cost at one ε in each draw. For `NO_PRIVACY`, the ε is None."""
    return [trial.cost for trial in results if (trial.method, trial.epsilon) == (method, epsilon)]


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> str:
    """Compares the methods, and writes every trial's cost and a plot.

    The costs are on the true weights, so none of this output is private.

    Args:
        config: From `default_config`.
        workdir: Gets results.csv, cost.png and the config.
        overwrite: Remove an earlier run from the workdir first.

    Returns:
        A Markdown table of each method's cost at each ε, over the mean cost without privacy.

    Raises:
        InputError: If the config is invalid, or the workdir holds another run.
    """
    _check(config)
    graph = checked_graph(load_graph(config))
    api.checked_cut(config.cut, len(graph.nodes))
    stored_config = with_names(config.to_dict(), {})
    with workdirs.claim(workdir, stored_config, describe(graph), _RESULT_FILES, overwrite):
        hosts.announce(jax.devices()[:1])
        return _compare(config, graph, workdir)


def _compare(config: ConfigDict, graph: Data, workdir: storage.PathLike) -> str:
    key = jax.random.key(config.seed)
    methods = _usable_methods(config)
    unit = {name: config[name] for name in ("sensitivity", "protect", "delta", "mechanism")}
    pending = trials(key, graph, methods, config.epsilons, config.draws, config.cut, **unit)
    total = config.draws * (1 + len(config.epsilons) * len(methods))
    outcomes = list(tqdm(pending, total=total, unit="tree", mininterval=1))

    baseline = np.mean(costs_of(outcomes, NO_PRIVACY, None))
    ratios = {}  # For each method, [epsilons, draws].
    for name in _names(methods):
        costs = [costs_of(outcomes, name, epsilon) for epsilon in config.epsilons]
        ratios[name] = np.array(costs) / baseline
    with folders.staged(workdir) as stage:
        storage.write_csv(stage / "results.csv", Outcome._fields, outcomes)
        curves.price_of_privacy(config.epsilons, {config.graph: ratios}).savefig(stage / "cost.png")
    return tables.markdown(
        ["cost / cost without privacy", *(f"ε = {epsilon:g}" for epsilon in config.epsilons)],
        [[method, *map(tables.mean_and_spread, rows)] for method, rows in ratios.items()],
    )


def _denoiser(method: Method) -> Denoiser:
    if method == CONTROL:
        return dataclasses.replace(hierarchy.METHODS["input-perturbation"], refines=True)
    return checked_method(method)


def _names(methods: Sequence[Method]) -> list[str]:
    """A distinct name for each method, whether it was given by name or as a function."""
    function_names = part_names(methods)
    return [method if isinstance(method, str) else function_names[method] for method in methods]


def _usable_methods(config: ConfigDict) -> list[Method]:
    """The config's methods that work under its unit; or all, to be refused, if none does."""
    usable = [method for method in config.methods if not _denoiser(method).needs_public_edges]
    return usable if usable and config.protect != "weight" else config.methods


def _check(config: ConfigDict) -> None:
    if "epsilons" not in config:
        raise InputError("The config has no epsilons. Start from one such as hc_sbm.py.")
    if config.draws < 1 or config.seed < 0 or not config.epsilons or not config.methods:
        raise InputError("Give at least one draw, one ε and one method, and a seed of 0 or more.")
    for epsilon in config.epsilons:
        checked_terms(config.protect, epsilon, config.sensitivity, config.delta)
    for method in _usable_methods(config):
        checked_method(_denoiser(method), config.protect)


def load_graph(config: ConfigDict) -> Data:
    """Loads the data that a config names.

    Args:
        config: Has the fields `graph`, `nodes`, `person`, `item`, `sbm` and `seed` of
            `default_config`.

    Returns:
        A graph; or baskets, if the config names the columns of people and their items.

    Raises:
        InputError: If a table of people's items lacks its columns or its list of nodes.
    """
    nodes = io.read_nodes(config.nodes) if config.nodes else None
    if config.person or config.item:
        if nodes is None or not (config.person and config.item):
            raise InputError("A table of people's items needs config.nodes, .person and .item.")
        return io.read_baskets(config.graph, nodes, person=config.person, item=config.item)
    return hierarchy.as_graph(_named_graph(config), nodes=nodes)


def _named_graph(config: ConfigDict) -> hierarchy.Graph:
    if config.graph == "les_miserables":
        return hierarchy.as_graph(nx.les_miserables_graph())
    if config.graph == "sbm":
        sbm = config.sbm
        chances = poster_graphs.planted_probabilities(len(sbm.sizes), sbm.inside, sbm.between)
        return poster_graphs.block_model(config.seed, sbm.sizes, chances)
    if config.graph in poster_graphs.NAMES:
        return poster_graphs.load(config.graph, config.seed)
    return io.read_graph(config.graph, private=False)
