import dataclasses

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import stats

from fairjax import hierarchy
from fairjax.hierarchy.denoisers import lognormal
from fairjax.hierarchy.edges import padded_edges

GRAPH = hierarchy.as_graph(nx.gnm_random_graph(120, 1000, seed=0))


def denoised(weights, scale, min_weight=1.0):
    noisy = weights + np.random.default_rng(1).laplace(0, scale, len(weights))
    edges = padded_edges(GRAPH.topology, noisy)
    means = lognormal.posterior_weights(edges, 128, np.float32(scale), np.float32(min_weight))
    return noisy, np.asarray(means.weights)[: len(weights)]


@pytest.mark.parametrize("scale", [0.5, 3, 30])
def test_nearly_matches_bayes_with_the_true_prior(scale):
    prior = np.maximum(1, stats.lognorm(1, scale=3).ppf((np.arange(4000) + 0.5) / 4000))
    weights = np.random.default_rng(0).choice(prior, 1000)
    noisy, means = denoised(weights, scale)
    likelihood = stats.laplace.pdf(noisy[:, None], prior, scale)
    best = likelihood @ prior / likelihood.sum(1)
    assert np.mean((means - weights) ** 2) < 1.3 * np.mean((best - weights) ** 2)


@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("levels", [[1], [100], [1, 30], np.linspace(1, 10, 50)])
def test_is_no_worse_than_clipping_where_its_model_is_wrong(levels, scale):
    weights = np.random.default_rng(0).choice(np.array(levels, float), 1000)
    noisy, means = denoised(weights, scale)
    assert np.mean((means - weights) ** 2) < 1.05 * np.mean((noisy.clip(0) - weights) ** 2)


def test_weights_far_above_the_noise_pass_through():
    weights = 10 ** np.random.default_rng(0).uniform(0, 9, 1000)
    np.testing.assert_allclose(denoised(weights, 1e-3, 0)[1], weights, rtol=0.02)


@pytest.mark.parametrize(("n", "tolerance"), [(300, 0), (6000, 0.2)])
def test_shared_neighbors_against_networkx(n, tolerance):
    graph = nx.watts_strogatz_graph(n, 10, 0.2, seed=0)
    topology = hierarchy.as_graph(graph).topology
    pairs = zip(topology.sources, topology.targets, strict=True)
    exact = np.array([len(nx.common_neighbors(graph, u, v)) for u, v in pairs])
    count = jax.jit(lognormal.shared_neighbors, static_argnums=1)
    counted = np.asarray(count(padded_edges(topology, exact), n))[: len(exact)]
    assert np.abs(counted - exact).mean() <= tolerance


@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_the_unit_of_weight_does_not_matter(factor):
    graph, key = hierarchy.as_graph(nx.les_miserables_graph()), jax.random.key(0)
    scaled = dataclasses.replace(graph, weights=graph.weights * factor, min_weight=factor)
    trees = (
        hierarchy.build(key, hierarchy.simulate_release(key, g, 1.0, sensitivity))
        for g, sensitivity in ((graph, 1.0), (scaled, factor))
    )
    first, second = (hierarchy.dasgupta_cost(tree, graph) for tree in trees)
    assert first == pytest.approx(second, rel=0.01)
