"""The cost that JAX traces, against brute force and against the cost of a `Tree`."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from fairjax import hierarchy
from fairjax.errors import InputError
from fairjax.hierarchy import dasgupta_cost_of_arrays
from fairjax.hierarchy.cuts.spectral import Cuts

KEY = jax.random.key(0)
GRAPH = hierarchy.as_graph(nx.les_miserables_graph())
EDGES = GRAPH.topology.sources, GRAPH.topology.targets

ancestor_sizes = jax.grad(dasgupta_cost_of_arrays, argnums=3)


def smallest_common_cluster(clusters, sources, targets):
    pairs = zip(sources, targets, strict=True)
    return [min(len(cluster) for cluster in clusters if {*pair} <= cluster) for pair in pairs]


def random_linkage(rng, n):
    return scipy_hierarchy.linkage(rng.normal(size=(n, 2)), "single")


@pytest.mark.parametrize("n", [2, 3, 8, 17])
def test_the_gradient_is_the_size_of_each_pairs_smallest_cluster(n):
    pairs = np.triu_indices(n, 1)
    for seed in range(10):
        linkage = random_linkage(np.random.default_rng(seed), n)
        clusters = [{leaf} for leaf in range(n)]
        for left, right in linkage[:, :2].astype(int):
            clusters.append(clusters[left] | clusters[right])
        sizes = ancestor_sizes(linkage, *pairs, np.ones(len(pairs[0])))
        assert sizes.tolist() == smallest_common_cluster(clusters, *pairs)


@pytest.mark.parametrize("n", [2, 3, 8, 17])
def test_cuts_with_many_children_against_brute_force(n):
    def clusters_in(order, depths):
        yield {*order}
        if len(order) > 1:
            gaps = 1 + np.flatnonzero(depths[1:] == depths[1:].min())
            for piece in zip(np.split(order, gaps), np.split(depths, gaps), strict=True):
                yield from clusters_in(*piece)

    pairs = np.triu_indices(n, 1)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cuts = Cuts(rng.permutation(n), rng.integers(1 + seed, size=n))
        sizes = ancestor_sizes(cuts, *pairs, np.ones(len(pairs[0])))
        assert sizes.tolist() == smallest_common_cluster([*clusters_in(*cuts)], *pairs)


def test_it_vmaps_over_trees_and_weights_and_agrees_with_the_cost_of_a_tree():
    rng = np.random.default_rng(0)
    linkages = np.array([random_linkage(rng, len(GRAPH.nodes)) for _ in range(3)])
    children = linkages[:, :, :2].astype(np.int32)
    over_weights = jax.vmap(dasgupta_cost_of_arrays, (None, None, None, 0))
    over_both = jax.jit(jax.vmap(over_weights, (0, None, None, None)))
    costs = over_both(children, *EDGES, np.outer([1, 3], GRAPH.weights))
    expected = [hierarchy.dasgupta_cost(linkage, GRAPH) for linkage in linkages]
    np.testing.assert_allclose(costs, np.outer(expected, [1, 3]), rtol=1e-6)


def test_a_whole_trial_traces_from_the_noise_to_the_cost():
    def trial(key, epsilon):
        release = hierarchy.simulate_release(key, GRAPH, epsilon)
        cuts = hierarchy.recursive_cuts(key, release)
        return dasgupta_cost_of_arrays(cuts, *EDGES, GRAPH.weights), (cuts, release)

    costs, trials = jax.jit(jax.vmap(trial))(jax.random.split(KEY), jnp.array([0.1, 10.0]))
    for index, cost in enumerate(costs):
        tree = hierarchy.tree_from_cuts(*jax.tree.map(lambda leaf, i=index: leaf[i], trials))
        assert cost == pytest.approx(hierarchy.dasgupta_cost(tree, GRAPH), rel=1e-6)


@pytest.mark.parametrize("n", [1024, 1025])
def test_the_deepest_tree_of_a_path(n):
    children = np.column_stack([np.r_[0, n : 2 * n - 2], np.arange(1, n)])
    path = np.arange(n - 1), np.arange(1, n), np.ones(n - 1, int)
    assert dasgupta_cost_of_arrays(children, *path) == sum(range(2, n + 1))


@pytest.mark.parametrize("tree", [np.zeros((0, 2), int), Cuts(np.arange(1), np.arange(1))])
@pytest.mark.parametrize("loops", [0, 2])
def test_one_leaf_costs_nothing_whatever_its_loops_weigh(tree, loops):
    ends = np.zeros(loops, int)
    assert dasgupta_cost_of_arrays(tree, ends, ends, np.ones(loops)) == 0


@pytest.mark.parametrize(
    ("tree", "weights"),
    [
        (np.zeros((2, 1, 2)), np.ones(1)),
        (Cuts(np.zeros((2, 2), int), np.zeros((2, 2), int)), np.ones(1)),
        (np.array([[0, 1]]), np.ones((2, 1))),
    ],
)
def test_a_batch_is_refused(tree, weights):
    with pytest.raises(InputError, match=r"jax\.vmap"):
        dasgupta_cost_of_arrays(tree, np.array([0]), np.array([1]), weights)
