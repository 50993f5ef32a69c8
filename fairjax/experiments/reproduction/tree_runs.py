"""The runs of the private clustering poster, and which of them make each of its figures.

They are experiments on public graphs, and read true weights: no result of theirs is private.
"""

import time
from typing import Any

import jax
import networkx as nx
import numpy as np
from ml_collections import ConfigDict

from fairjax import hierarchy
from fairjax.datasets import poster_graphs
from fairjax.experiments import private_trees
from fairjax.experiments.reproduction.runs import Result, Run

# For each of these tables, its columns: arguments of `_tree`. The first is for comparison.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "arv_trees": {
        "shift, spectral": {"method": "shift"},
        "shift, ARV": {"method": "shift", "cut": "arv"},
        "input-perturbation, ARV": {"method": "input-perturbation", "cut": "arv"},
    },
    "output_perturbation": {
        name: {"method": name}
        for name in ("denoised", "shift", "input-perturbation", "output-perturbation")
    },
    "gaussian": {
        "Laplace": {"method": "denoised"},
        **{f"Gaussian, δ = {d:g}": {"method": "denoised", "delta": d} for d in (1e-3, 1e-6)},
    },
    "agglomerative": {
        "denoised, spectral, regrafted": {"method": "denoised"},
        **{
            f"{name}, average linkage": {"method": name, "cut": "agglomerative", "refine": False}
            for name in ("denoised", "shift", "input-perturbation")
        },
    },
}
ITEMS = ("poster", "scaling", "lower_bound", "arv", *VARIANTS)

_NOISY_METHODS = ("denoised", "shift", "input-perturbation")


def runs(item: str, config: ConfigDict) -> list[Run]:
    """An item's runs, given the config's `trees` section."""
    epsilons, draws = [float(epsilon) for epsilon in config.epsilons], config.draws
    if item == "poster":
        arguments = {"epsilons": epsilons, "draws": draws}
        return [Run(costs, {"graph": name, **arguments}) for name in config.graphs]
    if item in VARIANTS:
        graphs = config.small_graphs if item == "output_perturbation" else config.variant_graphs
        arguments = {"table": item, "epsilons": epsilons, "draws": draws}
        return [Run(variant_costs, {"graph": name, **arguments}) for name in graphs]
    if item == "scaling":
        return [Run(timings, {"scale": scale, "draws": draws}) for scale in config.scales]
    if item == "lower_bound":
        arguments = {"epsilons": epsilons, "draws": draws}
        return [Run(additive_errors, {"nodes": n, **arguments}) for n in config.cycle_nodes]
    return [Run(cut_quality, {"graph": name, "draws": draws}) for name in config.arv_graphs]


def costs(graph: str, epsilons: list[float], draws: int) -> Result:
    """Each method's [epsilons, draws] costs, and the [draws] costs without privacy."""
    methods = (*hierarchy.METHODS, private_trees.CONTROL)
    data = poster_graphs.load(graph)
    trials = list(private_trees.trials(jax.random.key(0), data, methods, epsilons, draws))
    return {
        "graph": graph,
        "epsilons": epsilons,
        "no_privacy": private_trees.costs_of(trials, private_trees.NO_PRIVACY, None),
        "costs": {m: [private_trees.costs_of(trials, m, e) for e in epsilons] for m in methods},
    }


def variant_costs(graph: str, table: str, epsilons: list[float], draws: int) -> Result:
    """As `costs`, for the columns of one of the `VARIANTS`, at the least ε and that nearest 1."""
    data = poster_graphs.load(graph) if graph in poster_graphs.NAMES else _small_graph(graph, 0)
    epsilons = sorted({min(epsilons), min(epsilons, key=lambda epsilon: abs(np.log(epsilon)))})

    def each(epsilon: float, **how: Any) -> list[float]:
        trees = (_tree(jax.random.key(d), data, epsilon=epsilon, **how) for d in range(draws))
        return [hierarchy.dasgupta_cost(tree, data) for tree in trees]

    return {
        "graph": graph,
        "epsilons": epsilons,
        "no_privacy": each(1.0, method=private_trees.NO_PRIVACY),
        "costs": {
            name: [each(e, **how) for e in epsilons] for name, how in VARIANTS[table].items()
        },
    }


def timings(scale: int, draws: int) -> Result:
    """Each method's [draws] seconds once compiled, at ε = 1, on a scaled-up block model."""
    graph = poster_graphs.load("sbm", scale=scale)
    seconds: dict[str, list[float]] = {}
    for method in (*_NOISY_METHODS, private_trees.NO_PRIVACY):
        for key in jax.random.split(jax.random.key(0), 1 + draws):
            start = time.perf_counter()
            _tree(key, graph, method, 1.0)
            seconds.setdefault(method, []).append(time.perf_counter() - start)
    size = {"nodes": len(graph.topology.nodes), "edges": len(graph.weights)}
    return size | {"times": {method: times[1:] for method, times in seconds.items()}}


def additive_errors(nodes: int, epsilons: list[float], draws: int) -> Result:
    """Each method's [epsilons, draws] cost above the optimum, on 5-cycles of weight 1 / ε."""
    methods = (*_NOISY_METHODS, private_trees.NO_PRIVACY)
    errors = {method: np.empty((len(epsilons), draws)) for method in methods}
    for index in np.ndindex(len(epsilons), draws):
        epsilon, seed = epsilons[index[0]], index[0] * draws + index[1]
        graph, optimum = poster_graphs.hidden_cycles(seed, nodes, 1 / epsilon)
        for method in methods:
            tree = _tree(jax.random.key(seed), graph, method, epsilon)
            errors[method][index] = hierarchy.dasgupta_cost(tree, graph) - optimum
    as_lists = {method: values.tolist() for method, values in errors.items()}
    return {"nodes": nodes, "epsilons": epsilons, "errors": as_lists}


def cut_quality(graph: str, draws: int) -> Result:
    """The sparsity of each cut over the relaxation's bound, on a small graph without noise."""
    ratios: dict[str, list[float]] = {"spectral": [], "arv": []}
    for draw in range(draws if graph in ("random", "blocks") else 1):
        data = _small_graph(graph, draw)
        bound = hierarchy.sparsest_cut_bound(data)
        # At this ε the noise is far below the weights' precision.
        exact = hierarchy.simulate_release(jax.random.key(0), data, 1e12)
        for cut, found in ratios.items():
            key = jax.random.key(draw)
            side, rest = hierarchy.balanced_sparsest_cut(key, exact, "input-perturbation", cut=cut)
            inside = np.array([node in side for node in data.topology.nodes])
            across = data.weights[inside[data.topology.sources] != inside[data.topology.targets]]
            found.append(float(across.sum() / (len(side) * len(rest)) / bound))
    return {"graph": graph, "nodes": len(data.topology.nodes), "ratios": ratios}


def _small_graph(name: str, seed: int) -> hierarchy.Graph:
    if name == "two_blocks":
        return poster_graphs.block_model(
            seed, [7, 9], poster_graphs.planted_probabilities(2, 0.7, 0.1)
        )
    if name == "random":
        return poster_graphs.block_model(seed, [40], [[0.3]])
    if name == "blocks":
        chances = poster_graphs.planted_probabilities(4, 0.7, 0.1)
        return poster_graphs.block_model(seed, [8, 8, 10, 14], chances)
    named: dict[str, Any] = {
        "florentine": nx.florentine_families_graph,
        "karate": nx.karate_club_graph,
        "grid": lambda: nx.grid_2d_graph(6, 7),
    }
    return hierarchy.as_graph(nx.to_scipy_sparse_array(named[name]()))


def _tree(
    key: jax.Array,
    graph: hierarchy.Graph,
    method: str,
    epsilon: float,
    delta: float = 0.0,
    **how: Any,
) -> hierarchy.Tree:
    noise_key, search_key = jax.random.split(key)
    if method == private_trees.NO_PRIVACY:
        return hierarchy.build_without_privacy(search_key, graph)
    if method == "output-perturbation":
        cut = hierarchy.output_perturbation(epsilon)
        return hierarchy.build_without_privacy(noise_key, graph, refine=False, cut=cut)
    release = hierarchy.simulate_release(noise_key, graph, epsilon, delta=delta)
    return hierarchy.build(search_key, release, method, **how)
