"""Other libraries' trees, and the exact optimum."""

import warnings
from collections.abc import Callable

import numpy as np
import pymetis
from scipy import sparse
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial import distance
from sknetwork.hierarchy import Paris

from fairjax import hierarchy
from fairjax.hierarchy import merges
from fairjax.hierarchy.graph import Graph

warnings.filterwarnings("ignore", "Input has data type", FutureWarning)  # Inside Paris.


def adjacency(graph: Graph) -> sparse.csr_matrix:
    """The symmetric weight matrix."""
    topology = graph.topology
    n = len(graph.topology.nodes)
    upper = sparse.csr_matrix((graph.weights, (topology.sources, topology.targets)), (n, n))
    return upper + upper.T


def cost(linkage: np.ndarray, graph: Graph) -> float:
    """Dasgupta's cost of a peer's linkage."""
    return hierarchy.dasgupta_cost(hierarchy.Tree(linkage, graph.topology.nodes), graph)


def average_linkage(matrix: sparse.csr_matrix) -> np.ndarray:
    """SciPy's average linkage, on the distance max(w) - w; a missing edge has w = 0."""
    weights = distance.squareform(matrix.toarray(), checks=False)
    return scipy_hierarchy.linkage(weights.max() - weights, "average")


def recursive_metis(matrix: sparse.csr_matrix) -> np.ndarray:
    """A call of pymetis for each bisection, down to pairs."""
    n = matrix.shape[0]
    order = np.arange(n)
    depths = np.full(n, n)
    pending = [(0, _integer_weights(matrix), 0)]
    while pending:
        start, part, depth = pending.pop()
        size = part.shape[0]
        sides = _metis(part, 2)
        if sides.min() == sides.max():
            sides = np.arange(size) % 2
        halves = np.flatnonzero(sides == 0), np.flatnonzero(sides == 1)
        order[start : start + size] = order[start + np.concatenate(halves)]
        depths[start + len(halves[0])] = depth
        for first, half in zip((start, start + len(halves[0])), halves, strict=True):
            if len(half) > 2:
                pending.append((first, part[half][:, half], depth + 1))
    return _linkage(order, depths)


def metis_in_one_call(matrix: sparse.csr_matrix) -> np.ndarray:
    """METIS's own recursion, with no Python in the loop, down to parts of about one node.

    With a power of two of parts, the bits of a part's number spell its path from the root.
    """
    levels = matrix.shape[0].bit_length() - 1
    parts = _metis(_integer_weights(matrix), 1 << levels)
    order = np.argsort(parts, kind="stable")
    return _linkage(order, levels - np.frexp(parts[order] ^ np.roll(parts[order], 1))[1])


def _integer_weights(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """METIS takes integers. This scale keeps three digits of a typical weight."""
    weights = np.maximum(1, np.round(matrix.data * 100 / matrix.data.mean())).astype(np.int64)
    return sparse.csr_matrix((weights, matrix.indices, matrix.indptr), matrix.shape)


def _metis(matrix: sparse.csr_matrix, parts: int) -> np.ndarray:
    graph = pymetis.CSRAdjacency(matrix.indptr, matrix.indices)
    weights = matrix.data if matrix.nnz else None
    return np.array(pymetis.part_graph(parts, graph, eweights=weights, recursive=True)[1])


def _linkage(order: np.ndarray, depths: np.ndarray) -> np.ndarray:
    tree = merges.from_cuts(order.astype(np.int32), depths.astype(np.int32))
    sizes = merges.subtree_sizes(tree)[len(order) :]
    return np.column_stack([tree, sizes, sizes]).astype(float)


SPARSE: dict[str, Callable[[sparse.csr_matrix], np.ndarray]] = {
    "Paris, degree": lambda matrix: Paris(weights="degree").fit_predict(matrix),
    "Paris, uniform": lambda matrix: Paris(weights="uniform").fit_predict(matrix),
    "recursive METIS": recursive_metis,
    "METIS in one call": metis_in_one_call,
}
ALL = {"average linkage": average_linkage, **SPARSE}


def optimal_cost(matrix: np.ndarray) -> float:
    """The least Dasgupta's cost of a small dense graph, by dynamic programming over subsets."""
    subsets = np.arange(1 << len(matrix))
    members = (subsets[:, None] >> np.arange(len(matrix))) & 1
    inside = ((members @ matrix) * members).sum(1) / 2
    best = np.zeros(len(subsets))
    for whole in subsets[members.sum(1) > 1]:
        parts = subsets[1:whole][subsets[1:whole] & ~whole == 0]
        cuts = inside[whole] - inside[parts] - inside[whole ^ parts]
        best[whole] = np.min(members[whole].sum() * cuts + best[parts] + best[whole ^ parts])
    return float(best[-1])
