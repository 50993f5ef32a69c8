"""Weighted graphs in one canonical form, whatever form and order they came in."""

import dataclasses
import numbers
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax import limits
from fairjax.errors import InputError, note


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Topology:
    """The public part of a graph. Its order depends on the nodes' names alone.

    Attributes:
        nodes: Names, sorted.
        sources: [m] lower node index of each edge, ascending.
        targets: [m] higher node index, ascending within one source.
        from_events: Whether an edge exists only because private events happened along it.
    """

    nodes: tuple[Hashable, ...]
    sources: np.ndarray
    targets: np.ndarray
    from_events: bool = False

    def __repr__(self) -> str:
        return f"Topology({len(self.nodes)} nodes, {len(self.sources)} edges)"


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph with its true, private weights. Make one with `as_graph`.

    Attributes:
        topology: Nodes and edges. An edge of weight zero is an edge like any other.
        weights: [m] float64 similarities.
        min_weight: A public lower bound on the weights: stated, never measured.
    """

    topology: Topology
    weights: np.ndarray = dataclasses.field(repr=False)
    min_weight: float


def as_graph(data: Any, *, weight: str = "weight", min_weight: float | None = None) -> Graph:
    """Checks a graph and puts it in canonical form.

    Opposite arcs and repeated edges are summed and loops dropped, with a warning.

    Args:
        data: A networkx graph of any kind; a symmetric SciPy sparse array, whose stored entries
            are the edges; or a symmetric dense array, in which every pair is an edge.
        weight: The networkx edge attribute that holds the weights.
        min_weight: What is publicly known to be the least possible weight. By default 1, and 0
            for a dense array.
    """
    # An object can't come from a module that was never imported, so neither is imported here.
    networkx, sparse = sys.modules.get("networkx"), sys.modules.get("scipy.sparse")
    if isinstance(data, Graph):
        graph = data
    elif networkx and isinstance(data, networkx.Graph):
        graph = _from_networkx(data, weight)
    elif sparse and sparse.issparse(data):
        graph = _from_sparse(data)
    else:
        graph = _from_dense(data)
    if min_weight is None:
        return graph
    if not 0 <= min_weight < np.inf:
        raise InputError(f"min_weight is {min_weight}. Give a finite number, zero or more.")
    return dataclasses.replace(graph, min_weight=float(min_weight))


def from_edges(
    nodes: Sequence[Hashable],
    sources: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike,
    min_weight: float = 1.0,
) -> Graph:
    """A graph from distinct names and [m] edges, in any order, that index into them."""
    if not len(nodes):
        raise InputError("The graph has no nodes. Give at least one.")
    limits.check("nodes", len(nodes), "The graph")
    limits.check("edges", np.size(sources), "The graph")
    first, second = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
    values = _checked_weights(weights, nodes, first, second)

    order = sorted(range(len(nodes)), key=lambda index: _name_key(nodes[index]))
    rank = np.argsort(order)
    pairs = np.minimum(rank[first], rank[second]) * len(nodes)
    pairs += np.maximum(rank[first], rank[second])
    if (loops := first == second).any():
        note(f"Dropped {loops.sum()} loop(s): an edge from a node to itself affects no tree.")
        pairs, values = pairs[~loops], values[~loops]

    # Adding repeats in order of size makes the rounding independent of the input's order.
    by_size = np.argsort(values, kind="stable")
    pairs, edge = np.unique(pairs[by_size], return_inverse=True)
    if repeats := len(values) - len(pairs):
        note(f"Summed {repeats} repeated or opposite edge(s) into the edges that they repeat.")
    totals = np.bincount(edge, values[by_size], len(pairs)).astype(np.float64)
    if not np.isfinite(totals).all():
        raise InputError("Repeated edges add up to an infinite weight. Scale the weights down.")
    low, high = (ends.astype(np.int32) for ends in np.divmod(pairs, len(nodes)))
    return Graph(Topology(tuple(nodes[index] for index in order), low, high), totals, min_weight)


def _name_key(name: Any) -> tuple[int, Any, str]:
    """Orders names of mixed types: numbers by value, then text, then the rest by their repr."""
    if isinstance(name, str):
        return 1, name, ""
    if isinstance(name, numbers.Real) and name == name:
        return 0, name, ""
    return 2, type(name).__qualname__, repr(name)


def _checked_weights(
    weights: ArrayLike, nodes: Sequence[Hashable], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    values = _real_array(weights)
    if (bad := ~((values >= 0) & np.isfinite(values))).any():
        edge = bad.argmax()
        raise InputError(
            f"The edge between {nodes[first[edge]]!r} and {nodes[second[edge]]!r} has weight "
            f"{values[edge]}. Weights are similarities: make them finite and zero or more."
        )
    return values


def _real_array(values: Any) -> np.ndarray:
    try:
        if not np.iscomplexobj(values):
            return np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        "The weights are not real numbers. Give a networkx graph with numeric weights, or a "
        "square SciPy or NumPy array of them."
    )


def _from_networkx(graph: Any, weight: str) -> Graph:
    nodes = list(graph)
    index = {name: position for position, name in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    unweighted = [(u, v) for u, v, attributes in edges if weight not in attributes]
    numeric = sorted(
        {str(name) for *_, at in edges for name in at if isinstance(at[name], numbers.Real)}
    )
    if unweighted and (numeric or weight != "weight" or len(unweighted) < len(edges)):
        raise InputError(
            f"The edge {unweighted[0]} has no {weight!r}. Give every edge one, or name the "
            f"attribute with weight=; the numeric ones are {numeric}."
        )
    return from_edges(
        nodes,
        [index[u] for u, _, _ in edges],
        [index[v] for _, v, _ in edges],
        [attributes.get(weight, 1) for *_, attributes in edges],
    )


def _from_sparse(matrix: Any) -> Graph:
    nodes = _matrix_nodes(matrix.shape)
    entries = matrix.tocoo()
    rows, columns = entries.row.astype(np.int64), entries.col.astype(np.int64)
    values = _checked_weights(entries.data, nodes, rows, columns)
    pairs, edge = np.unique(
        np.minimum(rows, columns) * len(nodes) + np.maximum(rows, columns), return_inverse=True
    )
    upper = np.bincount(edge, values * (rows <= columns), len(pairs))
    lower = np.bincount(edge, values * (rows >= columns), len(pairs))
    low, high = np.divmod(pairs, max(len(nodes), 1))
    _check_symmetric(low, high, upper, lower)
    return from_edges(nodes, low, high, upper)


def _from_dense(data: Any) -> Graph:
    matrix = _real_array(data)
    nodes = _matrix_nodes(matrix.shape)
    low, high = np.triu_indices(len(nodes))
    upper = _checked_weights(matrix[low, high], nodes, low, high)
    _check_symmetric(low, high, upper, _checked_weights(matrix[high, low], nodes, high, low))
    is_edge = (low != high) | (upper != 0)  # A zero on the diagonal is no loop to warn of.
    return from_edges(nodes, low[is_edge], high[is_edge], upper[is_edge], min_weight=0.0)


def _matrix_nodes(shape: tuple[int, ...]) -> range:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"The array has shape {shape}. Give a square matrix with a row and a column for "
            "each node."
        )
    return range(shape[0])


def _check_symmetric(
    low: np.ndarray, high: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> None:
    # Kernels computed in single precision are symmetric only up to rounding.
    if (differs := ~np.isclose(upper, lower, rtol=1e-5, atol=1e-12 * upper.max(initial=0))).any():
        at = differs.argmax()
        raise InputError(
            f"The array is not symmetric: [{low[at]}, {high[at]}] is {upper[at]} but "
            f"[{high[at]}, {low[at]}] is {lower[at]}. To sum opposite arcs, pass A + A.T."
        )
