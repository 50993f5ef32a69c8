"""The true, private data in one canonical form: weighted graphs, and people's baskets of items."""

import dataclasses
import numbers
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from fairjax import limits
from fairjax.errors import InputError, note, silenced
from fairjax.hierarchy.topology import Roster, Topology, name_key
from fairjax.schema import columns, containers
from fairjax.schema.cells import Cells

DOUBLED = (
    "Most pairs stand alike in both directions. Added up, each tie would count twice, and be "
    "protected half as well. Give G.to_undirected() if the two are one tie, or "
    "nx.MultiGraph(list(G.edges(data=True))) to add them up."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Baskets:
    """Each person's set of items. Make one with `as_baskets` or `io.read_baskets`.

    Attributes:
        nodes: The public list of items, sorted.
        holdings: [people, items] ones, where a person has an item, however often.
    """

    nodes: tuple[Hashable, ...]
    holdings: sparse.csr_array = dataclasses.field(repr=False)


def as_baskets(
    table: Any, nodes: Any, *, person: Hashable | None = None, item: Hashable | None = None
) -> Baskets:
    """Groups rows by person. Rows whose item is not on the list are left out, with a warning.

    Ids that differ only in case, spaces or a trailing ".0" are one person.

    Args:
        table: A DataFrame with a row for each time that a person had an item, or a list of such
            (person, item) pairs.
        nodes: The public list of items.
        person: The column that tells people apart. Of two columns, by default the first.
        item: The column of items. Of two columns, by default the second.
    """
    frame = containers.as_frame(table)
    try:
        frame = pd.DataFrame(list(table), columns=["person", "item"]) if frame is None else frame
    except (TypeError, ValueError):
        raise InputError("Give a table of people and their items, or a list of pairs.") from None
    if (person, item) == (None, None) and frame.shape[1] == 2:
        person, item = frame.columns
    if person is None or item is None:
        raise InputError("Name the table's two columns, with person= and item=.")
    person, item = (columns.find(name, frame.columns, "The table") for name in (person, item))
    if person == item:
        raise InputError("One column is named twice. Give the person and the item one each.")

    roster = Roster.of(nodes)
    codes, names = pd.factorize(frame[item], use_na_sentinel=False)
    (items,), stays = roster.filter(names, codes[None])
    codes, written = pd.factorize(frame[person][stays], use_na_sentinel=False)
    ids = ["" if pd.isna(name) else columns.folded(name).removesuffix(".0") for name in written]
    if "" in ids:
        raise InputError(
            f"Row {frame.index[stays][np.argmax(codes == ids.index(''))]} has an item and no "
            f"{person!r}. Say whose it is, or remove it."
        )
    people, known = pd.factorize(np.array(ids, object))
    counts = sparse.csr_array(
        (np.ones(len(items), np.int64), (people[codes], items)),
        shape=(max(len(known), 1), len(roster.nodes)),
    )
    return Baskets(roster.nodes, counts.sign())


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph with its true, private weights. Make one with `as_graph`.

    Attributes:
        topology: Nodes and edges. An edge of weight zero is an edge like any other.
        weights: [m] float64 similarities.
        min_weight: A public lower bound on the weights: stated, never measured.
        is_listed: Whether the nodes come from a public list, and not from the data.
        refusals: For each unit whose promise would not hold of these weights, why not.
    """

    topology: Topology
    weights: np.ndarray = dataclasses.field(repr=False)
    min_weight: float
    is_listed: bool = False
    refusals: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        """Their names, sorted."""
        return self.topology.nodes


def as_graph(
    data: Any, *, weight: str = "weight", min_weight: float | None = None, nodes: Any = None
) -> Graph:
    """Checks a graph and puts it in canonical form.

    Opposite arcs and repeated edges are summed and loops dropped, with a warning.

    Args:
        data: A networkx graph of any kind; a symmetric SciPy sparse array, whose stored entries
            are the edges; or a symmetric dense array, in which every pair is an edge. The columns
            of a DataFrame name its nodes.
        weight: The networkx edge attribute that holds the weights.
        min_weight: What is publicly known to be the least possible weight. By default 1, and 0
            for a dense array.
        nodes: A public list of names. The graph gets exactly these nodes, and edges to any other
            are left out, with a warning.
    """
    # An object can't come from a module that was never imported, so it is not imported here.
    networkx = sys.modules.get("networkx")
    if isinstance(data, Graph):
        graph = data
    elif networkx and isinstance(data, networkx.Graph):
        graph = _from_networkx(data, weight, spare=nodes is not None)
    elif containers.is_sparse(data):
        graph = _from_sparse(data)
    elif (frame := containers.as_frame(data)) is not None:
        graph = _from_frame(frame)
    else:
        graph = _from_dense(data)
    if nodes is not None:
        graph = _on_list(graph, Roster.of(nodes))
    if min_weight is None:
        return graph
    if not 0 <= min_weight < np.inf:
        raise InputError(f"min_weight is {min_weight}. Give a finite number, zero or more.")
    return dataclasses.replace(graph, min_weight=float(min_weight))


def _on_list(graph: Graph, roster: Roster) -> Graph:
    topology = graph.topology
    if topology.nodes == roster.nodes:
        topology = dataclasses.replace(topology, nodes=roster.nodes)
        return dataclasses.replace(graph, topology=topology, is_listed=True)
    ends, stays = roster.filter(topology.nodes, np.array([topology.sources, topology.targets]))
    with silenced():
        kept = from_edges(roster.nodes, ends[0], ends[1], graph.weights[stays])
    new = {name: getattr(kept.topology, name) for name in ("nodes", "sources", "targets")}
    topology = dataclasses.replace(topology, **new)
    return dataclasses.replace(graph, topology=topology, weights=kept.weights, is_listed=True)


def nodes_as_given(data: Any) -> tuple[Hashable, ...]:
    """The nodes of `as_graph(data)`, in the order of the data's own rows and not by name."""
    frame, networkx = containers.as_frame(data), sys.modules.get("networkx")
    if networkx and isinstance(data, networkx.Graph):
        return tuple(data)
    if frame is not None:
        return tuple(_named_rows(frame)[1])
    return data.nodes if isinstance(data, Graph | Baskets) else tuple(range(np.shape(data)[0]))


def from_edges(
    nodes: Sequence[Hashable],
    sources: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike,
    min_weight: float = 1.0,
    *,
    directed: bool | None = None,
    from_events: bool = False,
) -> Graph:
    """A graph from distinct names and [m] edges, in any order, that index into them.

    Edges that join the same pair are added up, unless `directed` is False. Then a pair's two
    directions are one tie, which gets their mean, or with `from_events` the larger count.
    """
    if not len(nodes):
        raise InputError("The graph has no nodes. Give at least one.")
    limits.check("nodes", len(nodes), "The graph")
    limits.check("edges", np.size(sources), "The graph")
    first, second = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
    values = _checked_weights(weights, nodes, first, second)
    if from_events:  # On this grid sums are exact, so one more event adds no more than it weighs.
        values = np.ceil(np.minimum(values, 1e300) * 2**24) / 2**24

    order = sorted(range(len(nodes)), key=lambda index: name_key(nodes[index]))
    rank = np.argsort(order)
    pairs = np.minimum(rank[first], rank[second]) * len(nodes)
    pairs += np.maximum(rank[first], rank[second])
    is_forward = rank[first] < rank[second]
    if (loops := first == second).any():
        note(f"Dropped {loops.sum()} loop(s): an edge from a node to itself affects no tree.")
        pairs, values, is_forward = pairs[~loops], values[~loops], is_forward[~loops]

    # Adding repeats in order of size makes the rounding independent of the input's order.
    by_size = np.argsort(values, kind="stable")
    pairs, edge = np.unique(pairs[by_size], return_inverse=True)
    totals, is_doubled = _added_up(
        edge, values[by_size], is_forward[by_size], directed, from_events
    )
    if not np.isfinite(totals).all():
        raise InputError("Repeated edges add up to an infinite weight. Scale the weights down.")
    low, high = (ends.astype(np.int32) for ends in np.divmod(pairs, len(nodes)))
    names = tuple(nodes[index] for index in order)
    refusals = dict.fromkeys(("weight", "event"), DOUBLED) if is_doubled else {}
    return Graph(Topology(names, low, high, from_events), totals, min_weight, refusals=refusals)


def _added_up(
    edge: np.ndarray,
    values: np.ndarray,
    is_forward: np.ndarray,
    directed: bool | None,
    from_events: bool,
) -> tuple[np.ndarray, bool]:
    """Each edge's weight from its arcs, and whether most ties seem to have been counted twice."""
    totals = np.bincount(edge, values).astype(np.float64)
    forward, backward = (np.bincount(edge, values * way) for way in (is_forward, ~is_forward))
    is_mutual = (np.bincount(edge, is_forward) > 0) & (np.bincount(edge, ~is_forward) > 0)
    repeats = len(values) - len(totals)
    if directed is False:
        # Which way events went is as private as their number, so it may not choose the divisor.
        totals = np.maximum(forward, backward) if from_events else totals / (1 + is_mutual)
        repeats -= is_mutual.sum()
        if differing := np.sum(is_mutual & ~np.isclose(forward, backward)):
            note(f"{differing} pair(s) differ in their two directions, and were taken once anyway.")
    if repeats:
        note(f"Summed {repeats} repeated or opposite edge(s) into the edges they repeat.")
    alike = np.sum(is_mutual & np.isclose(forward, backward))
    return totals, directed is None and 2 * alike > len(totals)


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


def _from_networkx(graph: Any, weight: str, spare: bool) -> Graph:
    nodes = list(graph) or [None] * spare  # On a list of nodes, even an empty graph will do.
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
    sources, targets = ([index[edge[end]] for edge in edges] for end in (0, 1))
    return from_edges(nodes, sources, targets, [own.get(weight, 1) for *_, own in edges])


def _from_sparse(matrix: Any) -> Graph:
    nodes = _matrix_nodes(matrix.shape)
    entries = matrix.tocoo()
    rows, cols = entries.row.astype(np.int64), entries.col.astype(np.int64)
    values = _checked_weights(entries.data, nodes, rows, cols)
    unordered = np.minimum(rows, cols) * len(nodes) + np.maximum(rows, cols)
    pairs, edge = np.unique(unordered, return_inverse=True)
    upper = np.bincount(edge, values * (rows <= cols), len(pairs))
    lower = np.bincount(edge, values * (rows >= cols), len(pairs))
    low, high = np.divmod(pairs, max(len(nodes), 1))
    _check_symmetric(low, high, upper, lower)
    return from_edges(nodes, low, high, upper)


def _from_frame(frame: pd.DataFrame) -> Graph:
    frame, nodes = _named_rows(frame)
    matrix = np.array([_real_array(Cells(values).as_numbers()) for _, values in frame.items()]).T
    return _from_dense(matrix, nodes)


def _named_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """A matrix with its columns in the order of its rows, and the nodes in that order.

    Its columns are named. Its rows go by the index, or by a column of the names.
    """
    is_one_wider = frame.shape[1] == len(frame) + 1
    if is_one_wider and {*map(str, frame.iloc[:, 0])} == {*map(str, frame.columns[1:])}:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame) or frame.columns.has_duplicates:
        raise InputError(
            f"The table has {len(frame)} rows and {frame.columns.nunique()} distinct columns. Give "
            "a square matrix, or read a list of edges with fairjax.io.read_graph."
        )
    rows, names = frame.index.map(str), frame.columns.map(str)
    nodes = frame.columns.tolist()
    if {*rows} == {*names} and rows.is_unique:
        frame = frame.iloc[:, names.get_indexer(rows)]
        nodes = frame.columns.tolist()
    elif frame.columns.equals(pd.RangeIndex(len(frame))) and rows.is_unique:
        nodes = frame.index.tolist()
    elif not frame.index.equals(pd.RangeIndex(len(frame))):
        note("The matrix's rows and columns have different names. They were paired by position.")
    return frame, nodes


def _from_dense(data: Any, names: Sequence[Hashable] | None = None) -> Graph:
    matrix = _real_array(data)
    nodes = names or _matrix_nodes(matrix.shape)
    matrix = np.where(np.isnan(matrix) & np.eye(len(nodes), dtype=bool), 0, matrix)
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
