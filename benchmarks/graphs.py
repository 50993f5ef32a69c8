"""The graphs that the tree benchmarks run on."""

import collections
import csv
import gzip
import os
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.io
from scipy import spatial

from fairjax import hierarchy
from fairjax.datasets import poster_graphs
from fairjax.hierarchy.graph import Graph, from_edges


def raw(name: str, folder: str = "graphs") -> Path:
    """Finds a data file that is too large, or not ours, to ship."""
    path = Path(os.environ.get("FAIRJAX_RAW_DIR", "")) / folder / name
    if not path.is_file():
        raise SystemExit(f"Put {name} in $FAIRJAX_RAW_DIR/{folder}; the manual gives its source.")
    return path


def _summed(rows: Iterable[Iterable[str]]) -> Graph:
    totals: dict[tuple[str, str], float] = collections.defaultdict(float)
    for source, target, weight in rows:
        totals[min(source, target), max(source, target)] += float(weight)
    return hierarchy.as_graph(nx.Graph((*pair, {"weight": w}) for pair, w in totals.items()))


def _table(name: str, *columns: str) -> Graph:
    rows = csv.DictReader(raw(name).read_text().splitlines())
    return _summed([row[column] for column in columns] for row in rows)


def _primary_school() -> Graph:
    with gzip.open(raw("sp_school_day1.gexf.gz")) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return hierarchy.as_graph(nx.read_gexf(file), weight="count")


def _c_elegans() -> Graph:
    text = raw("celegansneural.gml").read_text()
    return _summed(re.findall(r"source\s+(\d+)\s+target\s+(\d+)\s+value\s+(\d+)", text))


REAL: dict[str, Callable[[], Graph]] = {
    "Les Misérables": lambda: hierarchy.as_graph(nx.les_miserables_graph()),
    "primary school": _primary_school,
    "high school": lambda: _table("HighSchool2013_weighted.csv", "source", "target", "weight"),
    "C. elegans": _c_elegans,
    "Ice and Fire": lambda: _table("asoiaf-all-edges.csv", "Source", "Target", "weight"),
}
# No constant of the denoiser or the search was chosen on these.
HELD_OUT: dict[str, Callable[[], Graph]] = {
    "US airports": lambda: _summed(
        line.split() for line in raw("USairport_2010.txt").read_text().splitlines()
    ),
    "cond-mat": lambda: hierarchy.as_graph(scipy.io.mmread(raw("condmat_1995_1999.mtx.gz"))),
}


def shuffled(graph: Graph, seed: int) -> Graph:
    """The same graph with its nodes renumbered at random, so that no method gains from order."""
    topology = graph.topology
    names = np.random.default_rng(seed).permutation(len(topology.nodes)).tolist()
    return from_edges(names, topology.sources, topology.targets, graph.weights)


def dense_blocks(seed: int) -> Graph:
    """The poster's five blocks at ten times their size: 1,500 nodes."""
    chances = poster_graphs.planted_probabilities(5, 0.7, 0.1)
    return shuffled(poster_graphs.block_model(seed, [200, 300, 200, 300, 500], chances), seed)


def sparse_blocks(seed: int, n: int) -> Graph:
    """Blocks of 1,000 nodes, each node having about 16 neighbors inside and 4 outside."""
    blocks = n // 1000
    chances = poster_graphs.planted_probabilities(blocks, 16 / 999, 4 / (n - 1000))
    return shuffled(poster_graphs.block_model(seed, [1000] * blocks, chances), seed)


def nearest_neighbors(seed: int, n: int) -> Graph:
    """The 15 nearest neighbors in a mixture of 20 Gaussians in 8 dimensions; weights in [1, 10]."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, 8)) + 1.5 * rng.normal(size=(20, 8))[rng.integers(20, size=n)]
    neighbors = spatial.KDTree(points).query(points, 16, workers=-1)[1][:, 1:]
    nodes = np.arange(n)[:, None]
    pair_codes = np.minimum(nodes, neighbors) * n + np.maximum(nodes, neighbors)
    low, high = np.divmod(np.unique(pair_codes), n)
    squared = np.square(points[low] - points[high]).sum(1)
    return from_edges(range(n), low, high, 1 + 9 * np.exp(-squared / np.median(squared)))
