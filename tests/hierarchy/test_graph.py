import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from fairjax import hierarchy
from fairjax.errors import FairjaxWarning, InputError


def edges(graph):
    t = graph.topology
    return [
        (t.nodes[u], t.nodes[v], w)
        for u, v, w in zip(t.sources, t.targets, graph.weights, strict=True)
    ]


def test_any_names_are_put_in_one_order():
    rows = [((1, 2), "b", 1), (10, "a", 0), (9, frozenset(), 3), ("b", 10, 4)]
    graphs = []
    for listing in (rows, [(v, u, w) for u, v, w in reversed(rows)]):
        graph = nx.Graph()
        graph.add_weighted_edges_from(listing)
        graphs.append(hierarchy.as_graph(graph))
    assert graphs[0].topology.nodes == (9, 10, "a", "b", frozenset(), (1, 2))
    assert edges(graphs[0]) == edges(graphs[1])
    assert (10, "a", 0) in edges(graphs[0])


def test_arcs_are_summed_and_loops_dropped_with_a_note():
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([("a", "b", 1), ("b", "a", 2), ("a", "b", 4), ("c", "c", 8)])
    with pytest.warns(FairjaxWarning) as notes:
        result = hierarchy.as_graph(graph)
    assert [str(note.message)[:14] for note in notes] == ["Dropped 1 loop", "Summed 2 repea"]
    assert (edges(result), result.topology.nodes) == ([("a", "b", 7)], ("a", "b", "c"))


def test_zeros_are_edges_where_they_are_stored():
    dense = hierarchy.as_graph([[0, 2, 0], [2, 0, 0], [0, 0, 0]])
    assert (edges(dense), dense.min_weight) == ([(0, 1, 2), (0, 2, 0), (1, 2, 0)], 0)
    stored = hierarchy.as_graph(sparse.csr_array(([2, 2, 0], ([0, 1, 2], [1, 0, 1])), (3, 3)))
    assert (edges(stored), stored.min_weight) == ([(0, 1, 2), (1, 2, 0)], 1)


def test_a_weight_under_another_name_is_not_taken_as_one():
    graph = nx.Graph([(0, 1, {"count": 5})])
    with pytest.raises(InputError, match="count"):
        hierarchy.as_graph(graph)
    assert edges(hierarchy.as_graph(graph, weight="count")) == [(0, 1, 5)]
    assert edges(hierarchy.as_graph(nx.path_graph(2))) == [(0, 1, 1)]


def test_printing_a_graph_shows_no_weight():
    assert "1234" not in repr(hierarchy.as_graph([[0, 1234], [1234, 0]]))


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, -1], [-1, 0]], "weight -1"),
        ([[0, 1], [np.nan, 0]], "weight nan"),
        ([[0, np.inf], [np.inf, 0]], "weight inf"),
        ([[0, 1], [0, 0]], "not symmetric"),
        ([[0, 1j], [1j, 0]], "not real"),
        ([[0, 1, 1], [1, 0, 1]], "square"),
        (np.zeros((0, 0)), "no nodes"),
    ],
)
def test_bad_arrays(form, matrix, message):
    with pytest.raises(InputError, match=message):
        hierarchy.as_graph(form(np.array(matrix)))
