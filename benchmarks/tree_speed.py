"""Time, memory and cost on large graphs at ε = 1, beside peers that see the true weights.

    python -m benchmarks.tree_speed

Each method runs on each graph in a process of its own, so that its peak memory is its own.
"""

import functools
import multiprocessing
import resource
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import graphs, peers
from fairjax import hierarchy
from fairjax.report import tables

DRAWS = 5
PEER_RUNS = 1  # The peers are deterministic.
OURS = "fairjax"
GRAPHS: dict[str, Callable[[], hierarchy.Graph]] = {
    "dense blocks": functools.partial(graphs.dense_blocks, 0),
    "blocks, small": functools.partial(graphs.sparse_blocks, 0, 10_000),
    "blocks": functools.partial(graphs.sparse_blocks, 0, 100_000),
    "neighbors, small": functools.partial(graphs.nearest_neighbors, 0, 10_000),
    "neighbors": functools.partial(graphs.nearest_neighbors, 0, 100_000),
}


class Measurement(NamedTuple):
    """A method's mean cost, median time once compiled, first call's time, and peak memory."""

    cost: float
    seconds: float
    first_seconds: float
    gigabytes: float


def measure(graph: hierarchy.Graph, method: str) -> Measurement:
    """Builds trees of a graph by one method, and measures them."""
    costs = []
    seconds = []
    for draw in range(DRAWS if method == OURS else PEER_RUNS):
        if method == OURS:
            noise_key, search_key = jax.random.split(jax.random.key(draw))
            release = hierarchy.simulate_release(noise_key, graph, 1.0)
            start = time.perf_counter()
            linkage = hierarchy.build(search_key, release).linkage
        else:
            matrix = peers.adjacency(graph)
            start = time.perf_counter()
            linkage = peers.ALL[method](matrix)
        seconds.append(time.perf_counter() - start)
        costs.append(peers.cost(linkage, graph))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Measurement(
        float(np.mean(costs)), float(np.median(seconds[1:] or seconds)), seconds[0], peak
    )


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a fresh process, whose peak memory is that call's alone."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    rows = []
    for name, make in GRAPHS.items():
        graph = apart(make)
        results = {method: apart(measure, graph, method) for method in (OURS, *peers.SPARSE)}
        ours = results[OURS]
        best = min(results[peer].cost for peer in peers.SPARSE)
        sizes = f"{len(graph.nodes):,}", f"{len(graph.weights):,}"
        cells = (f"{result.cost / best:.3f}, {result.seconds:.2g}" for result in results.values())
        overheads = f"{ours.first_seconds - ours.seconds:.0f} s", f"{ours.gigabytes:.2f} GB"
        rows.append([name.removesuffix(", small"), *sizes, *cells, *overheads])
    header = ["graph", "nodes", "edges", OURS, *peers.SPARSE, "our compilation", "our peak memory"]
    print(tables.markdown(header, rows))


if __name__ == "__main__":
    main()
