import dataclasses
import itertools

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from benchmarks import graphs, peers
from fairjax import hierarchy
from fairjax.commands.trees import write_tree
from fairjax.datasets import poster_graphs
from fairjax.errors import InputError
from fairjax.hierarchy.cuts import fiedler, spectral
from fairjax.hierarchy.edges import neighbor_sum, padded_edges

KEY = jax.random.key(0)
LES_MISERABLES = hierarchy.as_graph(nx.les_miserables_graph())
SHAPES = {
    "one node": nx.empty_graph(1),
    "two nodes": nx.path_graph(2),
    "no edges": nx.empty_graph(5),
    "star": nx.star_graph(30),
    "path": nx.path_graph(128),
    "complete": nx.complete_graph(20),
    "disconnected": nx.disjoint_union_all([nx.empty_graph(2), nx.cycle_graph(5), nx.path_graph(9)]),
    "all zero": np.zeros((4, 4)),
}


@pytest.mark.parametrize("method", hierarchy.METHODS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_a_valid_monotone_linkage(shape, method, tmp_path):
    graph = hierarchy.as_graph(SHAPES[shape])
    tree = hierarchy.build(KEY, hierarchy.release(graph, 0.5, protect="weight"), method)
    assert tree.linkage.shape == (len(SHAPES[shape]) - 1, 4)
    if len(tree.linkage):
        assert scipy_hierarchy.is_valid_linkage(tree.linkage, throw=True)
        assert scipy_hierarchy.is_monotonic(tree.linkage)
    hierarchy.save(tree, tmp_path, k=1)
    np.testing.assert_array_equal(hierarchy.load(tmp_path).linkage, tree.linkage)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(
    ("shape", "optimum"),
    [
        ("star", sum(range(2, 32))),
        ("path", 128 * 7),
        ("complete", (20**3 - 20) / 3),
        ("all zero", 0),
    ],
)
def test_known_optima(shape, optimum, refine):
    graph = hierarchy.as_graph(SHAPES[shape])
    cost = hierarchy.dasgupta_cost(
        hierarchy.build_without_privacy(KEY, graph, refine=refine), graph
    )
    # A balanced cut of a star leaves loose leaves, which only regrafting can attach one by one.
    assert optimum <= cost <= optimum * (1.01 if refine else 1.15)


def test_small_graphs_reach_the_exact_optimum():
    for seed in range(5):
        graph = poster_graphs.block_model(seed, [9], [[0.5]])
        cost = hierarchy.dasgupta_cost(hierarchy.build_without_privacy(KEY, graph), graph)
        assert cost == pytest.approx(peers.optimal_cost(peers.adjacency(graph).toarray()))


def test_fiedler_vectors_and_components_against_networkx():
    graph = nx.disjoint_union_all([nx.barbell_graph(9, 4), nx.path_graph(40), nx.empty_graph(1)])
    edges = padded_edges(hierarchy.as_graph(graph).topology, np.ones(len(graph.edges)))
    clusters = fiedler.components(edges, 63)
    degrees = neighbor_sum(edges, jnp.ones(63))
    assert clusters.tolist() == [0] * 22 + [22] * 40 + [62]
    vectors = fiedler.fiedler_vectors(edges, degrees, clusters, jax.random.normal(KEY, (63,)), 400)
    for part in (np.arange(22), np.arange(22, 62)):
        laplacian = nx.normalized_laplacian_matrix(graph, part).toarray()
        exact = np.linalg.eigh(laplacian)[1][:, 1] / np.sqrt(degrees[part])
        assert abs(np.corrcoef(vectors[part], exact)[0, 1]) > 0.99


def test_cuts_across_many_blocks_of_edges_find_planted_blocks():
    chances = poster_graphs.planted_probabilities(4, 0.6, 0.02)
    graph = poster_graphs.block_model(0, [100, 120, 130, 150], chances)
    assert len(graph.weights) > 2 * 8192
    tree = hierarchy.build(KEY, hierarchy.simulate_release(KEY, graph, 1.0), refine=False)
    assert (
        hierarchy.flat_clusters(tree, 4).tolist()
        == np.repeat([3, 2, 1, 0], [100, 120, 130, 150]).tolist()
    )


def test_noise_denoising_and_cuts_jit_and_vmap_as_one():
    traces = []

    def trial(key, epsilon):
        traces.append(None)
        release = hierarchy.simulate_release(key, LES_MISERABLES, epsilon)
        return release, hierarchy.recursive_cuts(key, release)

    keys, epsilons = jax.random.split(KEY, 3), jnp.array([0.1, 1.0, 10.0])
    results = jax.jit(jax.vmap(trial))(keys, epsilons)
    assert len(traces) == 1
    for index, (key, epsilon) in enumerate(zip(keys, epsilons, strict=True)):
        release, cuts = jax.tree.map(lambda leaf, index=index: leaf[index], results)
        alone = hierarchy.simulate_release(key, LES_MISERABLES, epsilon)
        np.testing.assert_allclose(release.weights, alone.weights, atol=1e-4)
        trees = hierarchy.tree_from_cuts(cuts, release), hierarchy.build(key, alone, refine=False)
        first, second = (hierarchy.dasgupta_cost(tree, LES_MISERABLES) for tree in trees)
        assert first == pytest.approx(second, rel=0.03)


def test_compiled_memory_is_linear_in_edges():
    n = 1 << 15
    edges = padded_edges(hierarchy.as_graph(nx.cycle_graph(n)).topology, np.ones(n))
    compiled = spectral.recursive_cuts.lower(KEY, edges, n, 0.1, 64).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 500 * n


def test_the_posters_methods_are_cuts_of_shifted_and_clipped_weights():
    release = hierarchy.simulate_release(KEY, LES_MISERABLES, 0.5, sensitivity=2.0)
    for method, shift in (("shift", 5 * np.log2(77) * 2 / 0.5), ("input-perturbation", 0)):
        graph = dataclasses.replace(LES_MISERABLES, weights=(release.weights + shift).clip(0))
        expected = hierarchy.build_without_privacy(KEY, graph, refine=False)
        heights = hierarchy.build(KEY, release, method).linkage[:, 2]
        np.testing.assert_allclose(heights, expected.linkage[:, 2], atol=1e-4)


def test_topology_ignores_the_weights():
    releases = (
        hierarchy.release(LES_MISERABLES, epsilon, protect="weight") for epsilon in (0.01, 30)
    )
    np.testing.assert_array_equal(*(hierarchy.build(KEY, r, "topology").linkage for r in releases))


@pytest.mark.filterwarnings("ignore:Some weights")
@pytest.mark.parametrize("method", hierarchy.METHODS)
def test_graphs_with_the_same_noisy_weights_give_identical_files(method, tmp_path, monkeypatch):
    other = dataclasses.replace(LES_MISERABLES, weights=np.arange(254.0) % 3 * 1000)
    noisy = hierarchy.release(LES_MISERABLES, 1.0, protect="weight").weights

    class FixedOutcome:
        def map(self, sensitivity):
            return 1.0

        def __call__(self, weights):
            return noisy

    monkeypatch.setattr("opendp.measurements.make_laplace", lambda *_, **__: FixedOutcome())
    monkeypatch.setattr("secrets.token_hex", lambda _: "0")
    written = []
    for name, graph in (("first", LES_MISERABLES), ("second", other)):
        release = hierarchy.release(graph, 1.0, protect="weight")
        write_tree(hierarchy.build(KEY, release, method), 4, tmp_path / name, release)
        written.append({path.name: path.read_bytes() for path in (tmp_path / name).glob("[!.]*")})
    assert len(written[0]) == 6
    assert written[0] == written[1]


@pytest.mark.parametrize("balance", [0.1, 0.5])
def test_the_sparsest_cut_is_balanced_and_near_exhaustive_search(balance):
    ratios = []
    for seed in range(6):
        graph = poster_graphs.block_model(seed, [12], [[0.6]])
        matrix = peers.adjacency(graph).toarray()

        def sparsity(side, matrix=matrix):
            inside = np.isin(range(12), list(side))
            return matrix[inside][:, ~inside].sum() / (len(side) * (12 - len(side)))

        release = hierarchy.simulate_release(KEY, graph, 100.0)
        smaller, larger = hierarchy.balanced_sparsest_cut(KEY, release, balance=balance)
        assert sorted([*smaller, *larger]) == list(range(12)) and len(smaller) >= 12 * balance
        sizes = range(int(np.ceil(12 * balance)), 7)
        sides = (side for size in sizes for side in itertools.combinations(range(12), size))
        ratios.append(sparsity(smaller) / min(map(sparsity, sides)))
    assert np.mean(ratios) < 1.05


def test_true_weights_are_refused_as_a_release():
    with pytest.raises(InputError, match=r"hierarchy\.release first"):
        hierarchy.build(KEY, LES_MISERABLES)


def test_private_trees_of_real_graphs_beat_average_linkage(raw_dir):
    ratios = []
    for load in graphs.REAL.values():
        graph = load()
        tree = hierarchy.build(KEY, hierarchy.simulate_release(KEY, graph, 1.0))
        baseline = peers.cost(peers.average_linkage(peers.adjacency(graph)), graph)
        ratios.append(hierarchy.dasgupta_cost(tree, graph) / baseline)
    assert np.exp(np.log(ratios).mean()) < 0.99
