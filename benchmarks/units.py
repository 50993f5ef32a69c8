"""The price of each unit of privacy, beside randomized response with spectral clustering.

    python -m benchmarks.units [real] [held_out] [classes] [baskets] [kernels] [large]

With no names it runs all of them, in about a quarter of an hour.
"""

import functools
import resource
import sys
import time
from collections.abc import Callable

import jax
import numpy as np
import pandas as pd
from scipy import stats
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.sparse import linalg
from scipy.spatial import distance
from sklearn import metrics

from benchmarks import graphs, peers
from fairjax import hierarchy, io
from fairjax.cli import runtime
from fairjax.datasets import poster_graphs
from fairjax.errors import silenced
from fairjax.report import tables

DRAWS = 5
SETTINGS = (
    *(("event", epsilon) for epsilon in (0.5, 1.0, 2.0)),
    *(("edge", epsilon) for epsilon in (1.0, 2.0, 4.0, 8.0)),
)
_COMPONENTS = 10


def private_tree(
    data: hierarchy.Graph | hierarchy.Baskets,
    unit: str,
    epsilon: float,
    draw: int,
    delta: float = 0.0,
) -> hierarchy.Tree:
    """Builds a tree from one simulated release under a unit of privacy."""
    noise_key, search_key = jax.random.split(jax.random.key(draw))
    release = hierarchy.simulate_release(
        noise_key, data, epsilon, protect=unit, nodes=data.nodes, delta=delta
    )
    return hierarchy.build(search_key, release)


def spectral_peer(graph: hierarchy.Graph, epsilon: float, draw: int) -> np.ndarray:
    """Randomized response on the ties, leading eigenvectors, then average linkage.

    This is in the style of Imola et al. (2023), with the linkage on the low-rank matrix.
    """
    ties = distance.squareform(peers.adjacency(graph).toarray() > 0)
    chance = 1 / (1 + np.exp(epsilon))
    flipped = ties ^ (np.random.default_rng(draw).random(len(ties)) < chance)
    matrix = distance.squareform(flipped - chance)
    values, vectors = linalg.eigsh(matrix, _COMPONENTS, which="LA", v0=np.ones(len(matrix)))
    smooth = distance.squareform((vectors * values) @ vectors.T, checks=False)
    return scipy_hierarchy.linkage(smooth.max() - smooth, "average")


def random_cost(graph: hierarchy.Graph) -> float:
    """Dasgupta's cost, averaged over all ways to put the nodes on any one tree's leaves."""
    return graph.weights.sum() * 2 * (len(graph.nodes) + 1) / 3


def gap_closed(truth: hierarchy.Graph) -> Callable[[hierarchy.Tree], float]:
    """Makes a score of trees that is 0 for a random tree, and 1 for ours without privacy."""
    best = hierarchy.dasgupta_cost(hierarchy.build_without_privacy(jax.random.key(0), truth), truth)
    worst = random_cost(truth)
    return lambda tree: (worst - hierarchy.dasgupta_cost(tree, truth)) / (worst - best)


def show(header: list[str], rows: list[list[str]]) -> None:
    print(tables.markdown(header, rows), end="\n\n", flush=True)


def real() -> None:
    """Prints each unit's cost over that of average linkage, on the real graphs."""
    loaded = {name: load() for name, load in graphs.REAL.items()}
    baselines = [peers.cost(peers.average_linkage(peers.adjacency(g)), g) for g in loaded.values()]

    def ratios(cost: Callable[[hierarchy.Graph, int], float]) -> np.ndarray:
        return (
            np.array([[cost(g, draw) for g in loaded.values()] for draw in range(DRAWS)])
            / baselines
        )

    def our_cost(unit: str, epsilon: float, graph: hierarchy.Graph, draw: int) -> float:
        return hierarchy.dasgupta_cost(private_tree(graph, unit, epsilon, draw), graph)

    def peer_cost(epsilon: float, graph: hierarchy.Graph, draw: int) -> float:
        return peers.cost(spectral_peer(graph, epsilon, draw), graph)

    def overall(by_draw: np.ndarray) -> str:
        return tables.mean_and_spread(stats.gmean(by_draw, axis=1))

    rows = []
    for unit, epsilon in SETTINGS:
        our_ratios = ratios(functools.partial(our_cost, unit, epsilon))
        peer = overall(ratios(functools.partial(peer_cost, epsilon)))
        rows.append(
            [
                unit,
                f"{epsilon:g}",
                *(f"{ratio:.2f}" for ratio in our_ratios.mean(0)),
                overall(our_ratios),
                peer,
            ]
        )
    chance = ratios(lambda graph, _: random_cost(graph))[0]
    rows.append(
        [
            "a random tree",
            "",
            *(f"{ratio:.2f}" for ratio in chance),
            f"{stats.gmean(chance):.2f}",
            "",
        ]
    )
    show(["unit", "ε", *loaded, "geometric mean", "the peer's"], rows)


def held_out() -> None:
    """Prints the gap closed on graphs that played no part in any default."""
    airports, papers = (load() for load in graphs.HELD_OUT.values())
    airports_gap = gap_closed(airports)
    papers_gap = gap_closed(papers)
    rows = []
    for unit, epsilon in (("event", 1.0), ("event", 4.0), ("edge", 4.0), ("edge", 8.0)):
        gaps = [
            [airports_gap(private_tree(airports, unit, epsilon, draw)) for draw in range(2)],
            [
                airports_gap(hierarchy.Tree(spectral_peer(airports, epsilon, draw), airports.nodes))
                for draw in range(2)
            ],
            [papers_gap(private_tree(papers, unit, epsilon, draw)) for draw in range(2)],
        ]
        rows.append([unit, f"{epsilon:g}", *map(tables.mean_and_spread, gaps)])
    show(["gap closed", "ε", "US airports", "the peer there", "cond-mat"], rows)


def classes() -> None:
    """Prints how well each unit's flat clusters find a high school's classes."""
    graph = graphs.REAL["high school"]()
    metadata = pd.read_csv(
        graphs.raw("HighSchool2013_metadata.txt"), sep="\t", header=None, dtype=str
    )
    truth = metadata.set_index(0)[1][[*graph.nodes]]
    rows = []
    for unit, epsilon in (
        ("weight", 1e-6),
        ("edge", 1e-6),
        ("event", 1e-6),
        ("event", 1.0),
        ("edge", 1.0),
        ("edge", 2.0),
        ("edge", 4.0),
    ):
        trees = (private_tree(graph, unit, epsilon, draw) for draw in range(DRAWS))
        scores = [
            metrics.adjusted_rand_score(truth, hierarchy.flat_clusters(tree, 9)) for tree in trees
        ]
        rows.append([unit, f"{epsilon:g}", tables.mean_and_spread(scores)])
    show(["unit", "ε", "adjusted Rand index with the nine classes"], rows)


def baskets() -> None:
    """Prints the gap closed by trees of groceries, with Gaussian and with Laplace noise."""
    items = io.read_nodes(graphs.raw("groceries_items.csv", "baskets"))
    data = io.read_baskets(
        graphs.raw("groceries.csv.gz", "baskets"), items, person="basket", item="item"
    )
    closed = gap_closed(hierarchy.true_graph(data))
    epsilons = (1.0, 2.0, 4.0, 8.0)
    rows = [
        [
            name,
            *(
                tables.mean_and_spread(
                    [
                        closed(private_tree(data, "person", epsilon, draw, delta))
                        for draw in range(DRAWS)
                    ]
                )
                for epsilon in epsilons
            ),
        ]
        for name, delta in (("Gaussian, δ = 1e-6", 1e-6), ("Laplace, δ = 0", 0.0))
    ]
    show(["gap closed", *(f"ε = {epsilon:g}" for epsilon in epsilons)], rows)


def kernels() -> None:
    """Prints the cost of denoised and of clipped releases of the poster's kernel graphs."""
    rows = []
    for name in (name for name in poster_graphs.NAMES if name.endswith("rescaled")):
        graph = poster_graphs.load(name)
        key = jax.random.key(0)
        best = hierarchy.dasgupta_cost(hierarchy.build_without_privacy(key, graph), graph)
        rows.append([name.replace("_rescaled", "").replace("_", " ")])
        for epsilon in (0.1, 0.5):
            releases = [
                hierarchy.simulate_release(jax.random.key(draw), graph, epsilon)
                for draw in range(DRAWS)
            ]
            for method in ("denoised", "input-perturbation"):
                trees = (hierarchy.build(key, release, method, refine=True) for release in releases)
                rows[-1].append(
                    tables.mean_and_spread(
                        [hierarchy.dasgupta_cost(tree, graph) / best for tree in trees]
                    )
                )
    show(["cost / cost without privacy", "ε = 0.1", "clipped", "ε = 0.5", "clipped"], rows)


def large() -> None:
    """Prints times and costs on 100,000 nodes.

    The noise is secure, so no two runs agree exactly. The memory is the process's peak so far.
    """
    graph = graphs.sparse_blocks(0, 100_000)
    rows = []
    closed = gap_closed(graph)
    for unit, epsilon in (("event", 1.0), ("edge", 8.0)):
        start = time.perf_counter()
        release = hierarchy.release(graph, epsilon, protect=unit, nodes=graph.nodes)
        middle = time.perf_counter()
        tree = hierarchy.build(jax.random.key(0), release)
        seconds = (f"{span:.0f}" for span in (middle - start, time.perf_counter() - middle))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append(
            [
                unit,
                f"{epsilon:g}",
                f"{len(release.weights):,}",
                *seconds,
                f"{peak:.1f}",
                f"{closed(tree):.3f}",
            ]
        )
    show(["unit", "ε", "pairs released", "noise, s", "tree, s", "peak GB", "gap closed"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, held_out, classes, baskets, kernels, large)}
    with runtime.plain_messages(), silenced():
        runtime.cache_compiled_code()
        for name in sys.argv[1:] or parts:
            parts[name]()
