"""The cost of our trees beside other libraries', on real graphs and against the exact optimum.

python -m benchmarks.tree_quality
"""

import collections
from collections.abc import Callable, Mapping

import jax
import numpy as np
from scipy import stats

from benchmarks import graphs, peers
from fairjax import hierarchy
from fairjax.cli import runtime
from fairjax.datasets import poster_graphs
from fairjax.experiments import private_trees
from fairjax.report import tables

DRAWS = 5
EPSILONS = (0.01, 0.1, 0.5, 1.0, 2.0)
METHODS = (*hierarchy.METHODS, private_trees.CONTROL)
NO_PRIVACY = private_trees.NO_PRIVACY, None

Ratios = dict[tuple[str, float | None], list[float]]


def relative_costs(
    graph: hierarchy.Graph,
    methods: tuple[str, ...],
    epsilons: tuple[float, ...],
    others: Mapping[str, Callable],
) -> Ratios:
    """Each draw's cost over that of the first peer, by method and ε. Peers see true weights."""
    costs: Ratios = collections.defaultdict(list)
    for name, peer in others.items():
        costs[name, None] = [peers.cost(peer(peers.adjacency(graph)), graph)] * DRAWS
    baseline = next(iter(costs.values()))[0]
    for trial in private_trees.trials(jax.random.key(0), graph, methods, epsilons, DRAWS):
        costs[trial.method, trial.epsilon].append(trial.cost)
    return {setting: [cost / baseline for cost in draws] for setting, draws in costs.items()}


def print_by_graph(title: str, results: dict[str, Ratios], epsilons: tuple[float, ...]) -> None:
    """Prints mean relative costs, with a column for each graph."""
    settings = [setting for setting in next(iter(results.values())) if setting[1] is None]
    settings += [("denoised", epsilon) for epsilon in epsilons]
    rows = [
        [name if epsilon is None else f"{name}, ε = {epsilon:g}"]
        + [f"{np.mean(ratios[name, epsilon]):.3f}" for ratios in results.values()]
        for name, epsilon in settings
    ]
    print(tables.markdown([title, *results], rows), end="\n\n", flush=True)


def real_graphs() -> None:
    """Compares every private method with the peers on the real graphs."""
    results = {
        name: relative_costs(load(), METHODS, EPSILONS, peers.ALL)
        for name, load in graphs.REAL.items()
    }
    overall = {
        setting: stats.gmean([ratios[setting] for ratios in results.values()]).tolist()
        for setting in next(iter(results.values()))
    }
    rows = [
        [method, *(tables.mean_and_spread(overall[method, epsilon]) for epsilon in EPSILONS)]
        for method in METHODS
    ]
    print(
        tables.markdown(["method", *(f"ε = {epsilon:g}" for epsilon in EPSILONS)], rows), end="\n\n"
    )
    print_by_graph("cost / average linkage's", results | {"geometric mean": overall}, (1.0, 0.1))


def held_out_graphs() -> None:
    """Compares our trees with the peers on graphs that played no part in any default."""
    methods = ("denoised", private_trees.CONTROL)
    epsilons = (1.0, 0.1, 0.01)
    results = {
        name: relative_costs(load(), methods, epsilons, peers.SPARSE)
        for name, load in graphs.HELD_OUT.items()
    }
    settings = next(iter(results.values()))
    rows = [
        [
            name,
            "-" if epsilon is None else f"{epsilon:g}",
            *(f"{np.mean(ratios[name, epsilon]):.3f}" for ratios in results.values()),
        ]
        for name, epsilon in settings
    ]
    print(tables.markdown(["cost / Paris's", "ε", *results], rows), end="\n\n", flush=True)


def exact_optimum() -> None:
    """Compares trees without privacy with the optimum, on random graphs of 12 nodes."""
    ratios = collections.defaultdict(list)
    for seed in range(30):
        graph = poster_graphs.block_model(seed, [12], [[0.3 + 0.2 * (seed % 3)]])
        matrix = peers.adjacency(graph)
        optimum = peers.optimal_cost(matrix.toarray())
        for name, peer in peers.ALL.items():
            ratios[name].append(peers.cost(peer(matrix), graph) / optimum)
        for draw in range(DRAWS):
            tree = hierarchy.build_without_privacy(jax.random.key(draw), graph)
            ratios["fairjax"].append(hierarchy.dasgupta_cost(tree, graph) / optimum)
    rows = [
        [name, f"{np.mean(values):.4f}", f"{np.max(values):.4f}"] for name, values in ratios.items()
    ]
    print(tables.markdown(["cost / optimum", "mean", "worst"], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    with runtime.plain_messages():
        runtime.cache_compiled_code()
        exact_optimum()
        real_graphs()
        held_out_graphs()
