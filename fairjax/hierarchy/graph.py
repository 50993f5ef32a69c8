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

    Returns:
        Each person's set of listed items.

    Raises:
        InputError: If the columns are unclear, a row has no person, or no row has a listed item.
    """
    frame = containers.as_frame(table)
    if frame is None:
        try:
            frame = pd.DataFrame(list(table), columns=["person", "item"])
        except (TypeError, ValueError):
            raise InputError(
                "Give a table of people and their items, or a list of pairs."
            ) from None
    if (person, item) == (None, None) and frame.shape[1] == 2:
        person, item = frame.columns
    if person is None or item is None:
        raise InputError("Name the table's two columns, with person= and item=.")
    person = columns.find(person, frame.columns, "The table")
    item = columns.find(item, frame.columns, "The table")
    if person == item:
        raise InputError("One column is named twice. Give the person and the item one each.")

    roster = Roster.of(nodes)
    item_codes, item_names = pd.factorize(frame[item], use_na_sentinel=False)
    (items,), stays = roster.filter(item_names, item_codes[None])
    # Several spellings in the table can be one person's id.
    spelling_codes, spellings = pd.factorize(frame[person][stays], use_na_sentinel=False)
    ids = ["" if pd.isna(name) else columns.folded(name).removesuffix(".0") for name in spellings]
    if "" in ids:
        row = frame.index[stays][np.argmax(spelling_codes == ids.index(""))]
        raise InputError(f"Row {row} has an item and no {person!r}. Say whose it is, or remove it.")
    person_of_spelling, people = pd.factorize(np.array(ids, object))
    counts = sparse.csr_array(
        (np.ones(len(items), np.int64), (person_of_spelling[spelling_codes], items)),
        shape=(max(len(people), 1), len(roster.nodes)),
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
        meeting_gap: If its weights count meetings, the most seconds between two rows of one.
    """

    topology: Topology
    weights: np.ndarray = dataclasses.field(repr=False)
    min_weight: float
    is_listed: bool = False
    refusals: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    meeting_gap: float | None = None

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        """The nodes' names, sorted."""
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

    Returns:
        The graph, with its nodes and edges sorted by name.

    Raises:
        InputError: If the graph is empty or too large, a matrix is not symmetric, or a weight is
            missing, negative or not finite.
    """
    # An object can't come from a module that was never imported, so it is not imported here.
    networkx = sys.modules.get("networkx")
    if isinstance(data, Graph):
        graph = data
    elif networkx and isinstance(data, networkx.Graph):
        graph = _from_networkx(data, weight, may_be_empty=nodes is not None)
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
    """The graph on exactly the listed nodes."""
    topology = graph.topology
    if topology.nodes == roster.nodes:
        topology = dataclasses.replace(topology, nodes=roster.nodes)
        return dataclasses.replace(graph, topology=topology, is_listed=True)
    ends, stays = roster.filter(topology.nodes, np.array([topology.sources, topology.targets]))
    with silenced():
        listed = from_edges(roster.nodes, ends[0], ends[1], graph.weights[stays])
    topology = dataclasses.replace(listed.topology, from_events=topology.from_events)
    return dataclasses.replace(graph, topology=topology, weights=listed.weights, is_listed=True)


def nodes_as_given(data: Any) -> tuple[Hashable, ...]:
    """Lists the nodes of `as_graph(data)` in the order of the data's rows, and not by name."""
    frame = containers.as_frame(data)
    networkx = sys.modules.get("networkx")
    if networkx and isinstance(data, networkx.Graph):
        return tuple(data)
    if frame is not None:
        _, nodes = _named_rows(frame)
        return tuple(nodes)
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
    """Makes a graph in canonical form from a list of edges in any order.

    Loops are dropped, and edges that join the same pair are added up, each with a note.

    Args:
        nodes: Distinct names.
        sources: [m] index into `nodes` of each edge's first end.
        targets: [m] index of its second end.
        weights: [m] weights, finite and zero or more.
        min_weight: A public lower bound on the weights.
        directed: If True, a pair's two directions are added up. If False they are one tie, which
            gets their mean, or with `from_events` the larger count. If None they are added up,
            but where most pairs are alike in both directions, the graph refuses a release under
            "weight" or "event".
        from_events: Whether an edge exists only because private events happened along it.

    Returns:
        The graph.

    Raises:
        InputError: If the graph is empty or too large, or a weight is invalid.
    """
    n = len(nodes)
    if not n:
        raise InputError("The graph has no nodes. Give at least one.")
    limits.check("nodes", n, "The graph")
    limits.check("edges", np.size(sources), "The graph")
    first = np.asarray(sources, np.int64)
    second = np.asarray(targets, np.int64)
    values = _checked_weights(weights, nodes, first, second)
    if from_events:  # On this grid sums are exact, so one more event adds no more than it weighs.
        values = np.ceil(np.minimum(values, 1e300) * 2**24) / 2**24

    # Each pair gets one number, from its ends' ranks by name.
    order = sorted(range(n), key=lambda index: name_key(nodes[index]))
    rank = np.argsort(order)
    pairs = np.minimum(rank[first], rank[second]) * n
    pairs += np.maximum(rank[first], rank[second])
    is_forward = rank[first] < rank[second]
    is_loop = first == second
    if is_loop.any():
        note(f"Dropped {is_loop.sum()} loop(s): an edge from a node to itself affects no tree.")
        pairs = pairs[~is_loop]
        values = values[~is_loop]
        is_forward = is_forward[~is_loop]

    # Adding repeats in order of size makes the rounding independent of the input's order.
    by_size = np.argsort(values, kind="stable")
    pairs, edge_of_arc = np.unique(pairs[by_size], return_inverse=True)
    totals, is_doubled = _added_up(
        edge_of_arc, values[by_size], is_forward[by_size], directed, from_events
    )
    if not np.isfinite(totals).all():
        raise InputError("Repeated edges add up to an infinite weight. Scale the weights down.")
    low, high = (ends.astype(np.int32) for ends in np.divmod(pairs, n))
    names = tuple(nodes[index] for index in order)
    refusals = dict.fromkeys(("weight", "event"), DOUBLED) if is_doubled else {}
    return Graph(Topology(names, low, high, from_events), totals, min_weight, refusals=refusals)


def _added_up(
    edge_of_arc: np.ndarray,
    values: np.ndarray,
    is_forward: np.ndarray,
    directed: bool | None,
    from_events: bool,
) -> tuple[np.ndarray, bool]:
    """Each edge's weight from its arcs, and whether most ties seem to have been counted twice."""

    def sum_by_edge(arc_values: np.ndarray) -> np.ndarray:
        return np.bincount(edge_of_arc, arc_values)

    totals = sum_by_edge(values).astype(np.float64)
    forward = sum_by_edge(values * is_forward)
    backward = sum_by_edge(values * ~is_forward)
    is_mutual = (sum_by_edge(is_forward) > 0) & (sum_by_edge(~is_forward) > 0)
    is_alike = np.isclose(forward, backward)
    repeats = len(values) - len(totals)
    if directed is False:
        # Which way events went is as private as their number, so it may not choose the divisor.
        totals = np.maximum(forward, backward) if from_events else totals / (1 + is_mutual)
        repeats -= is_mutual.sum()
        differing = np.sum(is_mutual & ~is_alike)
        if differing:
            note(f"{differing} pair(s) differ in their two directions, and were taken once anyway.")
    if repeats:
        note(f"Summed {repeats} repeated or opposite edge(s) into the edges they repeat.")
    return totals, directed is None and 2 * np.sum(is_mutual & is_alike) > len(totals)


def _checked_weights(
    weights: ArrayLike, nodes: Sequence[Hashable], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The [m] weights as floats, if all are valid. The edges' ends are only for the message."""
    values = _real_array(weights)
    is_valid = (values >= 0) & np.isfinite(values)
    if not is_valid.all():
        edge = is_valid.argmin()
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


def _from_networkx(graph: Any, weight: str, may_be_empty: bool) -> Graph:
    nodes = list(graph)
    if may_be_empty and not nodes:
        nodes = [None]  # A placeholder, until the public list replaces it.
    index = {name: position for position, name in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    unweighted = [(u, v) for u, v, attributes in edges if weight not in attributes]
    numeric_attributes = {
        str(name)
        for _, _, attributes in edges
        for name, value in attributes.items()
        if isinstance(value, numbers.Real)
    }
    # Every edge weighs 1 only if nothing suggests that weights were meant.
    expects_weights = numeric_attributes or weight != "weight" or len(unweighted) < len(edges)
    if unweighted and expects_weights:
        raise InputError(
            f"The edge {unweighted[0]} has no {weight!r}. Give every edge one, or name the "
            f"attribute with weight=; the numeric ones are {sorted(numeric_attributes)}."
        )
    sources = [index[source] for source, _, _ in edges]
    targets = [index[target] for _, target, _ in edges]
    weights = [attributes.get(weight, 1) for _, _, attributes in edges]
    return from_edges(nodes, sources, targets, weights)


def _from_sparse(matrix: Any) -> Graph:
    nodes = _matrix_nodes(matrix.shape)
    entries = matrix.tocoo()
    rows = entries.row.astype(np.int64)
    cols = entries.col.astype(np.int64)
    values = _checked_weights(entries.data, nodes, rows, cols)
    unordered = np.minimum(rows, cols) * len(nodes) + np.maximum(rows, cols)
    pairs, edge_of_entry = np.unique(unordered, return_inverse=True)
    upper = np.bincount(edge_of_entry, values * (rows <= cols), len(pairs))
    lower = np.bincount(edge_of_entry, values * (rows >= cols), len(pairs))
    low, high = np.divmod(pairs, max(len(nodes), 1))
    _check_symmetric(low, high, upper, lower)
    return from_edges(nodes, low, high, upper)


def _from_frame(frame: pd.DataFrame) -> Graph:
    frame, nodes = _named_rows(frame)
    matrix = np.array([_real_array(Cells(values).as_numbers()) for _, values in frame.items()]).T
    return _from_dense(matrix, nodes)


def _named_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """A matrix with its columns in the order of its rows, and the nodes in that order.

    The columns are named by their titles. The rows are named by the index, or by a first column.
    """
    is_one_wider = frame.shape[1] == len(frame) + 1
    if is_one_wider and {*map(str, frame.iloc[:, 0])} == {*map(str, frame.columns[1:])}:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame) or frame.columns.has_duplicates:
        raise InputError(
            f"The table has {len(frame)} rows and {frame.columns.nunique()} distinct columns. Give "
            "a square matrix, or read a list of edges with fairjax.io.read_graph."
        )
    row_names = frame.index.map(str)
    column_names = frame.columns.map(str)
    nodes = frame.columns.tolist()
    if set(row_names) == set(column_names) and row_names.is_unique:
        frame = frame.iloc[:, column_names.get_indexer(row_names)]
        nodes = frame.columns.tolist()
    elif frame.columns.equals(pd.RangeIndex(len(frame))) and row_names.is_unique:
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
    lower = _checked_weights(matrix[high, low], nodes, high, low)
    _check_symmetric(low, high, upper, lower)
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
    is_close = np.isclose(upper, lower, rtol=1e-5, atol=1e-12 * upper.max(initial=0))
    if not is_close.all():
        pair = is_close.argmin()
        raise InputError(
            f"The array is not symmetric: [{low[pair]}, {high[pair]}] is {upper[pair]} but "
            f"[{high[pair]}, {low[pair]}] is {lower[pair]}. To sum opposite arcs, pass A + A.T."
        )
