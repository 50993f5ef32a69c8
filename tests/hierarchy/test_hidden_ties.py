"""Trees under the units "event", "edge" and "person"."""

import itertools

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks import graphs, peers, units
from fairjax import hierarchy, io, sweeps
from fairjax.datasets import poster_graphs
from fairjax.errors import FairjaxWarning, InputError
from fairjax.estimators import PrivateHierarchy
from fairjax.hierarchy.denoisers import screening
from fairjax.hierarchy.graph import from_edges
from fairjax.hierarchy.units.released import estimate_noise

pytestmark = pytest.mark.filterwarnings("ignore:At this ε")

KEY = jax.random.key(0)
BLOCKS = poster_graphs.block_model(0, [20] * 3, poster_graphs.planted_probabilities(3, 0.7, 0.03))
LABELS = np.arange(60) // 20


def shoppers(people=600):
    rng = np.random.default_rng(0)
    rows = [(p, 20 * (p % 3) + item) for p in range(people) for item in rng.choice(20, 5, False)]
    return hierarchy.as_baskets(rows, range(60))


def data_for(unit):
    return shoppers() if unit == "person" else hierarchy.as_graph(BLOCKS, nodes=range(60))


@pytest.mark.parametrize(
    ("unit", "delta"), [("event", 0), ("edge", 0), ("person", 0), ("person", 1e-6)]
)
def test_groups_come_back_at_a_fair_epsilon_and_not_at_a_tiny_one(unit, delta):
    def recovery(epsilon, seed):
        release = hierarchy.simulate_release(
            jax.random.key(seed), data_for(unit), epsilon, protect=unit, delta=delta
        )
        clusters = hierarchy.flat_clusters(hierarchy.build(KEY, release, refine=False), 3)
        return adjusted_rand_score(LABELS, clusters), estimate_noise(release)

    score, clear = recovery(6, 0)
    assert score > 0.9 and clear.noise_share < 0.5 and clear.patterns in (None, 2)
    scores, blurred = zip(*(recovery(1e-6, seed) for seed in range(4)), strict=True)
    assert abs(np.mean(scores)) < 0.05
    assert np.mean([estimate.noise_share for estimate in blurred]) > 0.8
    assert not any(estimate.patterns for estimate in blurred)


@pytest.mark.parametrize("unit", ["event", "edge", "person"])
@pytest.mark.parametrize("n", [1, 2, 5])
def test_no_data_still_gives_a_tree_of_the_list(unit, n):
    for epsilon in (1e-250, 1, 30):
        empty = [] if unit == "person" else nx.Graph()
        tree = hierarchy.build(KEY, hierarchy.release(empty, epsilon, protect=unit, nodes=range(n)))
        assert tree.nodes == tuple(range(n)) and np.isfinite(tree.linkage).all()
        assert tree.privacy.items() >= {"private": True, "unit": unit, "epsilon": epsilon}.items()


def test_a_ranking_is_the_best_tree_for_products_of_degrees():
    graph = hierarchy.as_graph(nx.barabasi_albert_graph(9, 2, seed=0), nodes=range(9))
    release = hierarchy.simulate_release(KEY, graph, 0.3, protect="edge")
    with pytest.warns(FairjaxWarning, match="finds no communities"):
        tree = hierarchy.build(KEY, release)
    degrees = release.degrees - release.degrees.min() + 1
    products = np.outer(degrees, degrees) * (1 - np.eye(9))
    assert hierarchy.dasgupta_cost(tree, products) == pytest.approx(peers.optimal_cost(products))


def test_a_release_too_dense_to_hold_names_the_epsilon_that_would_do():
    graph = hierarchy.as_graph(nx.Graph(), nodes=range(100_000))
    with pytest.raises(InputError, match=r"--epsilon 6\.6 or more"):
        hierarchy.release(graph, 6.5, protect="edge")
    with pytest.raises(InputError, match="at most 3,000"):
        hierarchy.release([], 1, protect="person", nodes=range(3001))


@pytest.mark.parametrize(("unit", "epsilon"), [("edge", 5.0), ("event", 2.0)])
def test_true_ties_of_a_large_graph_are_told_from_false_ones(unit, epsilon):
    rings = nx.watts_strogatz_graph(2100, 16, 0.1, seed=0)
    nx.set_edge_attributes(rings, 1 if unit == "edge" else 3, "weight")
    release = hierarchy.simulate_release(KEY, rings, epsilon, protect=unit, nodes=range(2100))
    ends = zip(release.topology.sources.tolist(), release.topology.targets.tolist(), strict=True)
    is_true = np.array([rings.has_edge(*pair) for pair in ends])
    weights = screening.expected_weights(release.topology, release.weights, release.channel)
    assert is_true.mean() < 0.8 and weights[is_true].sum() > 0.88 * weights.sum()
    assert estimate_noise(release).noise_share == pytest.approx(1 - is_true.mean(), abs=0.03)


def test_shared_neighbors_match_a_matrix_product():
    matrix = nx.to_scipy_sparse_array(nx.les_miserables_graph(), dtype=float)
    sources, targets = np.triu_indices(77, 1)
    shared = screening._shared_neighbors(
        matrix.indptr, matrix.indices, matrix.data, sources, targets
    )
    np.testing.assert_array_equal(shared, (matrix @ matrix).toarray()[sources, targets])


def test_associations_by_hand():
    rows = [(p, i) for p, items in enumerate(["ab", "ab", "ab", "cd", "bc"]) for i in items]
    graph = hierarchy.true_graph(hierarchy.as_baskets(rows, [*"abcd"]))
    # The totals are 3, 4, 2 and 1, so one expects 1.2 of ab, 0.8 of bc and 0.2 of cd.
    expected = [1.8 / 1.2**0.5, 0.2 / 0.8**0.5, 0.8 / 0.2**0.5]
    np.testing.assert_allclose(graph.weights, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"protect": "edge"}, "would give away"),
        ({"protect": "egde"}, "Did you mean 'edge'"),
        ({"protect": "edge", "nodes": "nodes.csv"}, "read_nodes"),
        ({"protect": "edge", "nodes": []}, "empty"),
        ({"protect": "edge", "nodes": [0], "sensitivity": 2}, "takes no --sensitivity"),
        ({"protect": "event", "nodes": [0], "sensitivity": 0.5}, "whole number"),
        ({"protect": "event", "nodes": [0], "delta": 1e-6}, "is for --protect person"),
        ({"protect": "person", "nodes": [0], "delta": 1}, "delta is 1"),
        ({"protect": "person", "nodes": [0]}, "table of people"),
    ],
)
def test_mistakes(arguments, cause):
    with pytest.raises(InputError, match=cause):
        hierarchy.release(BLOCKS, 1, **arguments)


def test_hidden_ties_are_not_traced():
    with pytest.raises(InputError, match="can't be jitted"):
        jax.jit(lambda key: hierarchy.simulate_release(key, data_for("edge"), 1, protect="edge"))(
            KEY
        )


def test_the_estimator_labels_the_list_in_its_own_order(tmp_path):
    graph, order = nx.from_scipy_sparse_array(peers.adjacency(BLOCKS)), np.arange(60) * 7 % 60
    graph.add_edge(0, "stranger", weight=1)
    budget = hierarchy.Budget.open(tmp_path / "budget.json", 9)
    with pytest.warns(FairjaxWarning, match="stranger"):
        model = PrivateHierarchy(3, epsilon=9, protect="edge", nodes=order, budget=budget).fit(
            graph
        )
    assert model.nodes_ == tuple(order) and adjusted_rand_score(LABELS[order], model.labels_) > 0.9
    assert budget.statement().left == (0, 0)

    table = pd.DataFrame(np.transpose(shoppers().holdings.nonzero()), columns=["who", "what"])
    model = PrivateHierarchy(3, epsilon=9, protect="person", nodes=order, person="who", item="what")
    assert adjusted_rand_score(LABELS[order], model.fit_predict(table)) > 0.9


@pytest.mark.parametrize("unit", ["edge", "person"])
def test_a_sweep_gives_the_trees_of_the_library(unit):
    data = data_for(unit)
    sweep = sweeps.private_trees(
        data, [{"protect": unit, "epsilon": e, "refine": False} for e in (0.01, 6.0)]
    )
    noise_key, search_key = jax.random.split(KEY)
    release = hierarchy.simulate_release(noise_key, data, 6.0, protect=unit)
    cost = hierarchy.dasgupta_cost(hierarchy.build(search_key, release, refine=False), data)
    assert sweep.table["cost"][1] == cost < 0.7 * sweep.table["cost"][0]
    assert sweep.config.protect == unit


def test_the_default_is_no_worse_than_clipping_on_a_kernel():
    graph, costs = poster_graphs.load("iris_rescaled"), {"denoised": 0, "input-perturbation": 0}
    for seed, method in itertools.product(range(3), costs):
        release = hierarchy.simulate_release(jax.random.key(seed), graph, 0.1)
        costs[method] += hierarchy.dasgupta_cost(
            hierarchy.build(KEY, release, method, refine=True), graph
        )
    assert costs["denoised"] < costs["input-perturbation"]


def test_with_little_noise_a_complete_graph_keeps_its_weights():
    weights = np.random.default_rng(0).lognormal(0, 2, 190)
    graph = from_edges(range(20), *np.triu_indices(20, 1), weights, min_weight=0)
    working = hierarchy.api.working_graph(hierarchy.simulate_release(KEY, graph, 1e5), "denoised")
    np.testing.assert_allclose(
        working.host_weights / working.host_weights.max() * weights.max(), weights, 0.01, 1e-3
    )


def test_real_classes_and_baskets(raw_dir, optimized):
    school = graphs.REAL["high school"]()
    known = pd.read_csv(
        raw_dir / "graphs/HighSchool2013_metadata.txt", sep="\t", header=None, dtype=str
    )
    clusters = hierarchy.flat_clusters(units.private_tree(school, "edge", 4.0, 0), 9)
    assert adjusted_rand_score(known.set_index(0)[1][[*school.nodes]], clusters) > 0.85

    items = io.read_nodes(raw_dir / "baskets/groceries_items.csv")
    data = io.read_baskets(
        raw_dir / "baskets/groceries.csv.gz", items, person="basket", item="item"
    )
    assert data.holdings.shape == (9835, 169) and data.holdings.sum() == 43_367
    closed = units.gap_closed(hierarchy.true_graph(data))
    assert closed(units.private_tree(data, "person", 4.0, 0, 1e-6)) > 0.5
