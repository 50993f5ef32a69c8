import importlib.util
import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.cluster.hierarchy import average, is_valid_linkage
from scipy.spatial import distance

from fairjax import hierarchy
from fairjax.datasets import poster_graphs
from fairjax.errors import InputError
from fairjax.hierarchy.cuts import arv, relaxation

pytest.importorskip("scs", reason="needs the extra `sdp`")
KEY = jax.random.key(0)


def random_weights(seed, n):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(1, 10, (n, n)) * (rng.random((n, n)) < 0.5), 1)
    return upper + upper.T


def sparsities(weights, sides):
    return np.sum(sides @ weights * ~sides, axis=-1) / (sides.sum(-1) * (~sides).sum(-1))


@pytest.mark.parametrize(("balance", "least"), [(0.0, 1), (0.25, 3), (0.5, 6)])
def test_the_optimum_lies_between_the_bound_and_the_rounded_cut(balance, least):
    every = np.array(list(itertools.product([False, True], repeat=12)))
    every = every[np.minimum(every.sum(1), 12 - every.sum(1)) >= least]
    ratios = []
    for seed in range(8):
        weights = random_weights(seed, 12)
        optimum = sparsities(weights, every).min()
        side = arv.arv_cut(jax.random.key(0), sparse.csr_array(weights), balance)
        assert least <= side.sum() <= 12 - least
        assert 0.8 * optimum <= relaxation.relax(weights, balance).bound <= optimum + 1e-9
        ratios.append(sparsities(weights, side) / optimum)
    assert np.mean(ratios) < 1.01


def test_the_solution_is_a_squared_euclidean_metric():
    d = relaxation.relax(random_weights(0, 15), 0.1).distances
    assert d.sum() / 2 == pytest.approx(1, abs=1e-3)
    assert (d[:, None] <= d[:, :, None] + d[None] + 1e-5).all()
    assert np.linalg.eigvalsh(d[0][:, None] + d[0] - d).min() > -1e-5


def test_triangle_inequalities_make_the_bound_tight_on_a_cycle():
    # Without them the bound is the spectral one, 2 - 2 cos(2π / 16) over 16, about 0.0095.
    cycle = nx.to_numpy_array(nx.cycle_graph(16))
    assert hierarchy.sparsest_cut_bound(cycle) == pytest.approx(2 / 64, rel=1e-3)


def test_the_bound_holds_when_the_solver_is_stopped_early(monkeypatch):
    weights = random_weights(0, 12)
    converged = relaxation.relax(weights, 0.1).bound
    monkeypatch.setattr(relaxation, "_MAX_ITERATIONS", 20)
    assert relaxation.relax(weights, 0.1).bound < converged


def test_a_private_tree_of_forty_nodes_splits_the_planted_blocks_first():
    graph = poster_graphs.block_model(0, [18, 22], [[0.7, 0.05], [0.05, 0.7]])
    release = hierarchy.simulate_release(KEY, graph, 2.0)
    tree = hierarchy.build(KEY, release, "shift", cut="arv")
    assert is_valid_linkage(tree.linkage)
    halves = hierarchy.flat_clusters(tree, 2)
    assert len(set(halves[:18])) == len(set(halves[18:])) == 1


def test_disconnected_graphs_and_both_entry_points():
    graph = nx.disjoint_union_all([nx.cycle_graph(5), nx.cycle_graph(5), nx.empty_graph(1)])
    nx.set_edge_attributes(graph, 1.0, "weight")
    tree = hierarchy.build_without_privacy(KEY, graph, refine=False, cut="arv")
    assert hierarchy.dasgupta_cost(tree, graph) == 2 * 17
    release = hierarchy.simulate_release(KEY, graph, 1.0)
    smaller, _ = hierarchy.balanced_sparsest_cut(KEY, release, balance=0.4, cut="arv")
    assert smaller in ({*range(5)}, {*range(5, 10)})


def test_it_refuses_a_large_graph_and_says_what_to_install(monkeypatch):
    with pytest.raises(InputError, match="up to 4,096 nodes, and the graph has 4,097"):
        hierarchy.build_without_privacy(KEY, nx.path_graph(4097), cut="arv")
    with pytest.raises(InputError, match="up to 64 nodes, and this graph has 77"):
        hierarchy.sparsest_cut_bound(nx.les_miserables_graph())
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install scs"):
        hierarchy.sparsest_cut_bound(nx.karate_club_graph())


def test_the_hard_instance_has_the_stated_optimum():
    graph, optimum = poster_graphs.hidden_cycles(0, 20, 3.0)
    assert np.sum(graph.weights > 1) == 20
    tree = hierarchy.build_without_privacy(KEY, graph)
    assert hierarchy.dasgupta_cost(tree, graph) == pytest.approx(optimum)


@pytest.mark.parametrize("graph", [nx.cycle_graph(16), nx.karate_club_graph()])
def test_the_low_rank_solver_comes_near_the_exact_one(graph):
    weights = nx.to_numpy_array(graph)
    bound = relaxation.relax(weights, 0.1).bound
    d = distance.squareform(distance.pdist(arv.embedding(KEY, weights, 0.1), "sqeuclidean"))
    assert np.sum(weights * d) / d.sum() == pytest.approx(bound, rel=0.05)
    assert (d[:, None] - d[:, :, None] - d[None]).max() < 0.1 * d.mean()
    assert sparsities(weights, arv.arv_cut(KEY, sparse.csr_array(weights), 0.1)) < 1.05 * bound


def test_agglomerative_cuts_give_the_tree_of_average_linkage():
    similarities = np.random.default_rng(0).uniform(1, 9, 190)
    weights = distance.squareform(similarities)
    ours = hierarchy.build_without_privacy(KEY, weights, refine=False, cut="agglomerative")
    theirs = hierarchy.dasgupta_cost(average(9 - similarities), weights)
    assert hierarchy.dasgupta_cost(ours, weights) == pytest.approx(theirs)


def test_output_perturbation_finds_the_sparsest_cut_only_at_a_large_epsilon():
    weights = sparse.csr_array(nx.to_numpy_array(nx.barbell_graph(5, 0)))

    def hits(epsilon):
        cuts = (
            hierarchy.output_perturbation(epsilon)(jax.random.key(s), weights) for s in range(9)
        )
        return sum(side.sum() == 5 and len({*side[:5]}) == 1 for side in cuts)

    assert hits(10.0) == 9 and hits(0.01) < 3


@pytest.mark.parametrize("is_secure", [False, True])
def test_a_delta_gives_weights_gaussian_noise_of_the_stated_deviation(is_secure):
    graph, terms = nx.complete_graph(100), {"protect": "weight", "delta": 1e-6}
    make = (
        hierarchy.release if is_secure else lambda *a, **k: hierarchy.simulate_release(KEY, *a, **k)
    )
    release = make(graph, 1.0, 2.0, **terms)
    privacy, noise = release.guarantee("none"), release.weights - 1
    assert privacy["noise_scale"] == pytest.approx(2 * 4.2247, rel=1e-4)  # Balle and Wang's.
    assert (privacy["mechanism"], privacy["delta"], privacy["private"]) == (
        "Gaussian",
        1e-6,
        is_secure,
    )
    assert stats.kstest(noise / privacy["noise_scale"], "norm").pvalue > 1e-6
