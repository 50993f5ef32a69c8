import csv
import sys

import higra
import jax
import networkx as nx
import numpy as np
import pytest
import sknetwork.hierarchy
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy as scipy_hierarchy

from fairjax import hierarchy
from fairjax.datasets import poster_graphs
from fairjax.errors import InputError
from fairjax.hierarchy import merges
from fairjax.hierarchy.cuts import regraft
from fairjax.report import dendrograms

KEY = jax.random.key(0)


def random_case(seed, n):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(1, 9, (n, n)) * (rng.uniform(size=(n, n)) < 0.5), 1)
    upper[0, 1] = 1
    linkage = scipy_hierarchy.linkage(rng.normal(size=(n, 2)), "single")
    return upper + upper.T, hierarchy.Tree(linkage, tuple(range(n)))


def caterpillar(nodes):
    n = len(nodes)
    rows = [(n + i - 1 if i else 0, i + 1, i + 1, i + 2) for i in range(n - 1)]
    return hierarchy.Tree(np.array(rows, float), tuple(nodes))


@given(st.integers(0, 1000), st.integers(3, 30))
def test_cost_against_brute_force_and_two_libraries(seed, n):
    matrix, tree = random_case(seed, n)
    cost = hierarchy.dasgupta_cost(tree, hierarchy.as_graph(matrix))

    leaves, by_hand = [[i] for i in range(n)], 0
    for left, right in tree.merges:
        leaves.append(leaves[left] + leaves[right])
        by_hand += matrix[np.ix_(leaves[left], leaves[right])].sum() * len(leaves[-1])
    assert cost == pytest.approx(by_hand)

    per_weight = sknetwork.hierarchy.dasgupta_cost(sparse.csr_matrix(matrix), tree.linkage)
    assert cost == pytest.approx(per_weight * matrix.sum() / 2, rel=1e-5)
    graph, weights = higra.adjacency_matrix_2_undirected_graph(matrix)
    their_tree = higra.scipy_linkage_matrix_to_binary_hierarchy(tree.linkage)[0]
    assert cost == pytest.approx(higra.dasgupta_cost(their_tree, 1 / weights, graph))


@given(st.integers(0, 1000), st.integers(3, 8))
def test_regrafting_ends_where_no_leaf_can_move_for_the_better(seed, n):
    matrix, tree = random_case(seed, n)
    graph = hierarchy.as_graph(matrix)
    edges = graph.topology.sources, graph.topology.targets, graph.weights
    result = regraft.regraft(tree.merges, *edges, np.zeros(50), 0)
    cost = merges.cost(result, *edges)
    assert cost <= merges.cost(tree.merges, *edges) + 1e-9

    sets = [frozenset([i]) for i in range(n)]
    for left, right in result:
        sets.append(sets[left] | sets[right])
    for leaf in sets[:n]:
        rest = {s - leaf for s in sets} - {frozenset()}
        for host in rest:
            moved = [s | leaf if s > host else s for s in rest] + [host | leaf]
            sizes = [
                min(len(s) for s in moved if {u, v} <= s) for u, v, _ in zip(*edges, strict=True)
            ]
            assert graph.weights @ sizes >= cost - 1e-9


def test_a_tree_5000_deep_needs_no_recursion(tmp_path):
    n = 5001
    assert n > sys.getrecursionlimit()
    tree, path = caterpillar(range(n)), hierarchy.as_graph(nx.path_graph(n))
    hierarchy.save(tree, tmp_path, k=3)
    assert hierarchy.dasgupta_cost(hierarchy.load(tmp_path), path) == sum(range(2, n + 1))
    assert (tmp_path / "tree.nwk").read_text().startswith("(" * 5000 + "0:")
    assert np.bincount(hierarchy.flat_clusters(tree, max_size=4000)).max() == 4000
    assert len(dendrograms.draw(tree).axes[0].texts) <= 60
    edges = path.topology.sources, path.topology.targets, path.weights
    assert merges.cost(regraft.refine(tree.merges, *edges, 0), *edges) < sum(range(n)) / 4


def test_newick_by_hand():
    text = hierarchy.to_newick(caterpillar(["a", "it's (b)", "c_d"]))
    assert text == "((a:1.000000,'it''s (b)':1.000000):1.000000,'c_d':2.000000);"
    bare = hierarchy.to_newick(caterpillar(["Zoë", "a-b@c.org", "漢", "R&D/2"]))
    assert "'" not in bare and hierarchy.to_newick(caterpillar(["", "a b"])).count("'") == 4


def test_names_stay_text_in_spreadsheets_and_plots(tmp_path):
    names = (
        "=1+1",
        "'=1+1",
        "'plain",
        "@x",
        "-5",
        "-a",
        "007",
        'a,"b"\nc',
        "a\rb",
        "$\\frac$",
        "",
        "漢",
    )
    hierarchy.save(caterpillar(names), tmp_path)
    with (tmp_path / "nodes.csv").open(encoding="utf-8", newline="") as file:
        written = [row["node"] for row in csv.DictReader(file)]
    assert written[:7] == ["'=1+1", "''=1+1", "'plain", "'@x", "-5", "'-a", "007"]
    assert hierarchy.load(tmp_path).nodes == names
    dendrograms.save(caterpillar(names), tmp_path / "plot.png")


@pytest.mark.parametrize("row", ["", "0,0,2,3", "2,9,2,3", "2,3,2,4", "2,3,2"])
def test_a_damaged_linkage_is_refused(tmp_path, row):
    hierarchy.save(caterpillar("abc"), tmp_path)
    (tmp_path / "linkage.csv").write_text(f"left,right,height,size\n0,1,1,2\n{row}")
    with pytest.raises(InputError, match="damaged"):
        hierarchy.load(tmp_path)


def test_cost_refuses_another_graph():
    with pytest.raises(InputError, match="only one of them has '3'"):
        hierarchy.dasgupta_cost(caterpillar(range(3)), hierarchy.as_graph(nx.path_graph(4)))


def test_k_clusters_recover_unequal_blocks():
    sizes = [15, 15, 20, 25, 50]
    graph = poster_graphs.block_model(0, sizes, poster_graphs.planted_probabilities(5, 0.8, 0.03))
    clusters = hierarchy.flat_clusters(hierarchy.build_without_privacy(KEY, graph), 5)
    assert (
        len(set(zip(clusters, np.repeat(range(5), sizes), strict=True))) == len(set(clusters)) == 5
    )


def test_isolated_nodes_do_not_use_up_k():
    graph = nx.barbell_graph(6, 0)
    graph.add_nodes_from(range(12, 100))
    tree = hierarchy.build_without_privacy(KEY, hierarchy.as_graph(graph))
    clusters = hierarchy.flat_clusters(tree, 2)
    assert {tuple(clusters[:6]), tuple(clusters[6:12])} == {(0,) * 6, (1,) * 6}
    assert len(set(hierarchy.flat_clusters(tree, 12)[:12])) == 12


@given(st.integers(0, 1000), st.integers(1, 20))
def test_flat_cuts_keep_their_promises(seed, number):
    _, tree = random_case(seed, 20)
    assert set(hierarchy.flat_clusters(tree, number)) == set(range(number))
    by_size = hierarchy.flat_clusters(tree, max_size=number)
    expected = scipy_hierarchy.fcluster(
        tree.linkage, number, "monocrit", monocrit=tree.linkage[:, 3].copy()
    )
    assert len(set(zip(by_size, expected, strict=True))) == len(set(by_size)) == len(set(expected))
