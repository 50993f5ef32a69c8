import jax
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from fairjax import hierarchy
from fairjax.hierarchy import api
from fairjax.hierarchy.cuts import coarse

KEY = jax.random.key(0)


def matrix(graph):
    return sparse.csr_array(nx.to_scipy_sparse_array(graph), dtype=float)


def test_the_sets_of_a_ring_of_cliques_are_its_cliques():
    labels, between = coarse.shrunk(matrix(nx.ring_of_cliques(20, 8)))
    np.testing.assert_array_equal(labels, np.arange(160) // 8)
    np.testing.assert_array_equal(between.toarray(), matrix(nx.cycle_graph(20)) + 56 * np.eye(20))


def test_a_graph_of_hubs_is_not_shrunk():
    assert coarse.shrunk(matrix(nx.barabasi_albert_graph(300, 1, seed=0))) is None


@pytest.mark.parametrize(
    "graph", [nx.ring_of_cliques(15, 8), nx.caveman_graph(15, 8), nx.grid_2d_graph(11, 11)]
)
def test_a_shrunk_graphs_tree_is_as_good_and_a_sweep_gives_the_same(graph, monkeypatch):
    graph = hierarchy.as_graph(matrix(graph))
    release = hierarchy.simulate_release(KEY, graph, 100.0)
    whole = hierarchy.build(KEY, release)
    monkeypatch.setattr(coarse, "LEAST_NODES", 100)
    assert coarse.shrunk(graph.topology.matrix(graph.weights))
    shrunk = hierarchy.build(KEY, release)
    assert hierarchy.dasgupta_cost(shrunk, graph) <= 1.02 * hierarchy.dasgupta_cost(whole, graph)
    (swept,) = api.build_together([(KEY, release)], "denoised", None, 1, jax.devices()[:1])
    np.testing.assert_array_equal(swept().linkage, shrunk.linkage)
