"""What SciPy and other tools make of a tree."""

import csv

import jax
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from fairjax import hierarchy, report
from fairjax.hierarchy import linkage, merges

KEY = jax.random.key(0)
GRAPHS = {
    "Les Misérables": nx.les_miserables_graph(),
    "a clique": nx.complete_graph(12),
    "a star": nx.star_graph(15),
    "caves": nx.connected_caveman_graph(8, 6),
    "unequal blocks": nx.random_partition_graph([30, 20, 12, 6, 4], 0.9, 0.03, seed=1),
    "no edge": nx.empty_graph(9),
}


def built(graph):
    return hierarchy.build_without_privacy(KEY, hierarchy.as_graph(graph))


def parts(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in set(labels)}


def subtrees(tree):
    sets = [frozenset([leaf]) for leaf in range(len(tree.nodes))]
    for left, right in tree.merges:
        sets.append(sets[left] | sets[right])
    return set(sets)


def depth(tree):
    depths = [0] * len(tree.nodes)
    for left, right in tree.merges:
        depths.append(1 + max(depths[left], depths[right]))
    return depths[-1]


@pytest.mark.parametrize("name", GRAPHS)
def test_scipy_cuts_k_clusters_and_ours_wherever_those_are_subtrees(name, tmp_path):
    hierarchy.save(built(GRAPHS[name]), tmp_path)
    tree = hierarchy.load(tmp_path)
    assert scipy_hierarchy.is_valid_linkage(tree.linkage)
    assert (np.diff(tree.linkage[:, 2], prepend=0) > 0).all()
    for k in range(1, len(tree.nodes) - 1):
        theirs = parts(scipy_hierarchy.fcluster(tree.linkage, k, "maxclust"))
        ours = parts(hierarchy.flat_clusters(tree, k))
        assert len(theirs) == len(ours) == k
        if k <= len(tree.nodes) // 4 and ours <= subtrees(tree):
            assert ours == theirs


def test_single_nodes_do_not_outrank_the_cut_that_flat_clusters_makes():
    # A heavy star, whose merges are high and each add one node, beside two light cliques.
    graph = nx.disjoint_union(nx.star_graph(8), nx.barbell_graph(4, 0))
    graph.add_weighted_edges_from([(u, v, 100 if v < 9 else 1) for u, v in graph.edges])
    tree = built(graph)
    expected = {frozenset(range(9)), frozenset(range(9, 13)), frozenset(range(13, 17))}
    assert parts(scipy_hierarchy.fcluster(tree.linkage, 3, "maxclust")) == expected
    assert parts(hierarchy.flat_clusters(tree, 3)) == expected


@pytest.fixture(scope="module")
def scattered():
    """Two linked cliques, 300 separate pairs and 1,200 nodes without a tie."""
    graph = nx.barbell_graph(30, 0)
    graph.add_edges_from((node, node + 1) for node in range(60, 660, 2))
    graph.add_nodes_from(range(660, 1860))
    return hierarchy.as_graph(graph)


def test_pieces_that_nothing_joins_are_merged_evenly_at_the_same_cost(scattered):
    n, ends = 1860, (scattered.topology.sources, scattered.topology.targets)
    chain = [(0, 1), *((n + row, row + 2) for row in range(58))]
    chain += [(node, node + 1) for node in range(60, 660, 2)]
    for piece in [*range(n + 59, n + 359), *range(660, n)]:
        chain.append((n + (58 if piece == n + 59 else len(chain) - 1), piece))
    chain = np.array(chain, np.int32)
    rows, _ = linkage.to_linkage(chain, scattered.topology, scattered.weights, True)
    tree = hierarchy.Tree(rows, scattered.nodes)
    assert hierarchy.dasgupta_cost(tree, scattered) == merges.cost(chain, *ends, scattered.weights)
    assert depth(tree) < 70
    assert len(scipy_hierarchy.dendrogram(rows, no_plot=True)["leaves"]) == n


def test_nodes_without_a_tie_get_no_cluster_and_small_pieces_use_up_none(scattered, tmp_path):
    tree = hierarchy.build(KEY, hierarchy.simulate_release(KEY, scattered, 10.0))
    hierarchy.save(tree, tmp_path, k=2)
    with (tmp_path / "nodes.csv").open() as file:
        clusters = [row["cluster"] for row in csv.DictReader(file)]
    assert {*clusters[:30]} ^ {*clusters[30:60]} == {"0", "1"} and {*clusters[660:]} == {""}
    again = hierarchy.load(tmp_path)
    assert again.components.tolist() == [0] * 60 + tree.components[60:660].tolist() + [-1] * 1200
    np.testing.assert_array_equal(*(hierarchy.flat_clusters(each, 5) for each in (tree, again)))
    hierarchy.save(again, tmp_path)  # It is still known as ours.
    page = report.tree_html(tree, 2)
    assert "No tie in the release: 1,200 nodes" in page and "1,199 more (no tie)" in page


def test_under_a_hidden_unit_it_is_the_release_that_says_who_has_no_tie():
    graph = nx.barbell_graph(6, 0)
    release = hierarchy.simulate_release(KEY, graph, 25.0, protect="event", nodes=range(15))
    assert hierarchy.build(KEY, release).is_tied.tolist() == [True] * 12 + [False] * 3


def test_the_page_draws_every_merge_without_a_script():
    page = report.tree_html(built(GRAPHS["caves"]), 8)
    drawing = page[page.index("<svg") : page.index("</svg>")]
    assert (drawing.count("<polyline"), drawing.count("<text")) == (2 * 47, 48)
