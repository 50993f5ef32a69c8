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
from fairjax.sweeps.trees import Data, checked_graph, describe, part_names, with_names

CONTROL = "clipped-refined"  # Input perturbation's weights through the default's tree search.
NO_PRIVACY = "no-privacy"

_RESULTS = ("results.csv", "cost.png")


class Outcome(NamedTuple):
    """One tree's cost on the true weights. Without privacy, `epsilon` is None."""

    method: str
    epsilon: float | None
    draw: int
    cost: float


def default_config() -> ConfigDict:
    """The poster's protocol, on its stochastic block model."""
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
    """In each draw: a tree without privacy, then every method at each ε on the same noise.

    `unit` holds any more arguments of `hierarchy.simulate_release`. The graph's nodes are public.
    """
    truth, unit["nodes"] = hierarchy.true_graph(graph), graph.nodes
    named = [*zip(_names(methods), methods, strict=True)]
    for draw in range(draws):
        noise_key, search_key = jax.random.split(jax.random.fold_in(key, draw))
        tree = hierarchy.build_without_privacy(search_key, truth, cut=cut)
        yield Outcome(NO_PRIVACY, None, draw, hierarchy.dasgupta_cost(tree, truth))
        for epsilon, (name, method) in itertools.product(epsilons, named):
            release = hierarchy.simulate_release(noise_key, graph, epsilon, **unit)
            tree = hierarchy.build(search_key, release, _denoiser(method), cut=cut)
            yield Outcome(name, epsilon, draw, hierarchy.dasgupta_cost(tree, truth))


def costs_of(results: Sequence[Outcome], method: str, epsilon: float | None) -> list[float]:
    """One method's cost at one ε, in each draw."""
    return [trial.cost for trial in results if (trial.method, trial.epsilon) == (method, epsilon)]


def run(config: ConfigDict, workdir: storage.PathLike, overwrite: bool = False) -> str:
    """Writes every trial and a plot to `workdir`, and returns a table of relative mean costs.

    The costs are on the true weights, so none of this output is private.
    """
    _check(config)
    graph = checked_graph(load_graph(config))
    api.checked_cut(config.cut, len(graph.nodes))
    stored = with_names(config.to_dict(), {})
    with workdirs.claim(workdir, stored, describe(graph), _RESULTS, overwrite):
        hosts.announce(jax.devices()[:1])
        return _compare(config, graph, workdir)


def _compare(config: ConfigDict, graph: Data, workdir: storage.PathLike) -> str:
    key = jax.random.key(config.seed)
    methods = _methods(config)
    unit = {name: config[name] for name in ("sensitivity", "protect", "delta", "mechanism")}
    pending = trials(key, graph, methods, config.epsilons, config.draws, config.cut, **unit)
    total = config.draws * (1 + len(config.epsilons) * len(methods))
    results = list(tqdm(pending, total=total, unit="tree", mininterval=1))

    baseline = np.mean(costs_of(results, NO_PRIVACY, None))
    ratios = {
        m: np.array([costs_of(results, m, e) for e in config.epsilons]) / baseline
        for m in _names(methods)
    }
    with folders.staged(workdir) as stage:
        storage.write_csv(stage / "results.csv", Outcome._fields, results)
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
    return [*with_names({"methods": tuple(methods)}, part_names(methods))["methods"]]


def _methods(config: ConfigDict) -> list[Method]:
    """Those that the unit has."""
    usable = [m for m in config.methods if not _denoiser(m).needs_public_edges]
    return usable if usable and config.protect != "weight" else config.methods


def _check(config: ConfigDict) -> None:
    if "epsilons" not in config:
        raise InputError("The config has no epsilons. Start from one such as hc_sbm.py.")
    if config.draws < 1 or config.seed < 0 or not config.epsilons or not config.methods:
        raise InputError("Give at least one draw, one ε and one method, and a seed of 0 or more.")
    for epsilon in config.epsilons:
        checked_terms(config.protect, epsilon, config.sensitivity, config.delta)
    for method in _methods(config):
        checked_method(_denoiser(method), config.protect)


def load_graph(config: ConfigDict) -> Data:
    """The graph that a config names, or its table of people's items."""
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
