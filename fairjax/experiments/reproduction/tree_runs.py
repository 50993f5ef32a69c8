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
from fairjax.sweeps.tree_trials import NO_PRIVACY, OUTPUT_PERTURBATION, TreeRunner, TreeTrial

# Each table's columns, as fields of a `TreeTrial`. The first column is the one to compare with.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "arv_trees": {
        "shift, spectral": {"method": "shift"},
        "shift, ARV": {"method": "shift", "cut": "arv"},
        "input-perturbation, ARV": {"method": "input-perturbation", "cut": "arv"},
    },
    "output_perturbation": {
        name: {"method": name}
        for name in ("denoised", "shift", "input-perturbation", OUTPUT_PERTURBATION)
    },
    "gaussian": {
        "Laplace": {"method": "denoised"},
        **{
            f"Gaussian, δ = {delta:g}": {"method": "denoised", "delta": delta}
            for delta in (1e-3, 1e-6)
        },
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

# The methods that are timed, and tried on the hard instance.
_COMPARED_METHODS = ("denoised", "shift", "input-perturbation", NO_PRIVACY)


def runs(item: str, config: ConfigDict) -> list[Run]:
    """Lists the runs behind one table or figure.

    A stored result is found by its function's name and arguments, so those must not be renamed.

    Args:
        item: One of `ITEMS`.
        config: The `trees` section of the reproduction's config.

    Returns:
        A run for each graph, or for each size of graph.
    """
    epsilons = [float(epsilon) for epsilon in config.epsilons]
    draws = config.draws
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
    """Compares all methods on one of the poster's graphs.

    Args:
        graph: One of `poster_graphs.NAMES`.
        epsilons: The privacy losses to try.
        draws: The number of draws of the noise and the search.

    Returns:
        The "graph" and the "epsilons", the [draws] costs with "no_privacy", and each method's
        [epsilons, draws] "costs".
    """
    methods = (*hierarchy.METHODS, private_trees.CONTROL)
    data = poster_graphs.load(graph)
    outcomes = list(private_trees.trials(jax.random.key(0), data, methods, epsilons, draws))
    return {
        "graph": graph,
        "epsilons": epsilons,
        "no_privacy": private_trees.costs_of(outcomes, NO_PRIVACY, None),
        "costs": {
            method: [private_trees.costs_of(outcomes, method, epsilon) for epsilon in epsilons]
            for method in methods
        },
    }


def variant_costs(graph: str, table: str, epsilons: list[float], draws: int) -> Result:
    """Compares the columns of one table of variants on one graph.

    Args:
        graph: One of `poster_graphs.NAMES`, or the name of a small graph.
        table: A key of `VARIANTS`.
        epsilons: Only the least of them and the one nearest to 1 are tried.
        draws: The number of draws of the noise and the search.

    Returns:
        The fields of `costs`, with the table's columns in place of the methods.
    """
    data = poster_graphs.load(graph) if graph in poster_graphs.NAMES else _small_graph(graph, 0)
    runner = TreeRunner(data)
    nearest_to_one = min(epsilons, key=lambda epsilon: abs(np.log(epsilon)))
    epsilons = sorted({min(epsilons), nearest_to_one})

    def costs_by_draw(**settings: Any) -> list[float]:
        return [runner.cost(TreeTrial(jax.random.key(draw), **settings)) for draw in range(draws)]

    return {
        "graph": graph,
        "epsilons": epsilons,
        "no_privacy": costs_by_draw(method=NO_PRIVACY),
        "costs": {
            column: [costs_by_draw(epsilon=epsilon, **settings) for epsilon in epsilons]
            for column, settings in VARIANTS[table].items()
        },
    }


def timings(scale: int, draws: int) -> Result:
    """Times each method at ε = 1 on a scaled-up block model, once its code is compiled.

    Args:
        scale: The graph has this many times 150 nodes.
        draws: The number of timed trees for each method.

    Returns:
        The numbers of "nodes" and "edges", and each method's [draws] "times" in seconds.
    """
    graph = poster_graphs.load("sbm", scale=scale)
    runner = TreeRunner(graph)
    times = {}
    for method in _COMPARED_METHODS:
        seconds = []
        for key in jax.random.split(jax.random.key(0), 1 + draws):
            start = time.perf_counter()
            runner.tree(TreeTrial(key, epsilon=1.0, method=method))
            seconds.append(time.perf_counter() - start)
        times[method] = seconds[1:]  # The first tree pays for compiling.
    return {"nodes": len(graph.topology.nodes), "edges": len(graph.weights), "times": times}


def additive_errors(nodes: int, epsilons: list[float], draws: int) -> Result:
    """Measures each method on the lower bound's hard instance: hidden 5-cycles of weight 1 / ε.

    Args:
        nodes: The size of the graph.
        epsilons: The privacy losses to try.
        draws: The number of graphs at each ε.

    Returns:
        The "nodes" and the "epsilons", and each method's [epsilons, draws] "errors": its costs
        less the optimum.
    """
    errors = {method: np.empty((len(epsilons), draws)) for method in _COMPARED_METHODS}
    for row, epsilon in enumerate(epsilons):
        for draw in range(draws):
            seed = row * draws + draw
            graph, optimum = poster_graphs.hidden_cycles(seed, nodes, 1 / epsilon)
            runner = TreeRunner(graph)
            for method in _COMPARED_METHODS:
                trial = TreeTrial(jax.random.key(seed), epsilon, method=method)
                errors[method][row, draw] = runner.cost(trial) - optimum
    as_lists = {method: values.tolist() for method, values in errors.items()}
    return {"nodes": nodes, "epsilons": epsilons, "errors": as_lists}


def cut_quality(graph: str, draws: int) -> Result:
    """Compares each cut's sparsity with the relaxation's bound, on a small graph without noise.

    Args:
        graph: The name of a small graph.
        draws: How many graphs to draw, if the graph is a random one. The others are cut once.

    Returns:
        The "graph", its number of "nodes", and each cut's "ratios" of sparsity to bound.
    """
    ratios: dict[str, list[float]] = {"spectral": [], "arv": []}
    for draw in range(draws if graph in ("random", "blocks") else 1):
        data = _small_graph(graph, draw)
        bound = hierarchy.sparsest_cut_bound(data)
        # At this ε the noise is far below the weights' precision.
        exact = hierarchy.simulate_release(jax.random.key(0), data, 1e12)
        for cut in ratios:
            key = jax.random.key(draw)
            side, rest = hierarchy.balanced_sparsest_cut(key, exact, "input-perturbation", cut=cut)
            is_inside = np.array([node in side for node in data.topology.nodes])
            is_cut = is_inside[data.topology.sources] != is_inside[data.topology.targets]
            sparsity = data.weights[is_cut].sum() / (len(side) * len(rest))
            ratios[cut].append(float(sparsity / bound))
    return {"graph": graph, "nodes": len(data.topology.nodes), "ratios": ratios}


def _small_graph(name: str, seed: int) -> hierarchy.Graph:
    if name == "two_blocks":
        chances = poster_graphs.planted_probabilities(2, 0.7, 0.1)
        return poster_graphs.block_model(seed, [7, 9], chances)
    if name == "random":
        return poster_graphs.block_model(seed, [40], [[0.3]])
    if name == "blocks":
        chances = poster_graphs.planted_probabilities(4, 0.7, 0.1)
        return poster_graphs.block_model(seed, [8, 8, 10, 14], chances)
    generators: dict[str, Any] = {
        "florentine": nx.florentine_families_graph,
        "karate": nx.karate_club_graph,
        "grid": lambda: nx.grid_2d_graph(6, 7),
    }
    return hierarchy.as_graph(nx.to_scipy_sparse_array(generators[name]()))
