"""A denoiser, a cut and a simulated mechanism are functions, wherever ours are taken."""

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from fairjax import hierarchy, sweeps
from fairjax.errors import InputError
from fairjax.experiments import private_trees

KEY, GRAPH = jax.random.key(0), hierarchy.as_graph(nx.karate_club_graph())
RELEASE = hierarchy.simulate_release(KEY, GRAPH, 1.0)


def clipped(release):
    return release.weights.clip(1)


def peel(key, weights):
    return np.arange(weights.shape[0]) == 0


def noiseless(key, weights, epsilon):
    return weights


@pytest.mark.parametrize("name", hierarchy.METHODS)
def test_a_name_only_looks_its_function_up(name):
    by_name = hierarchy.build(KEY, RELEASE, name)
    by_function = hierarchy.build(KEY, RELEASE, hierarchy.METHODS[name], cut=hierarchy.spectral_cut)
    np.testing.assert_array_equal(by_name.linkage, by_function.linkage)


def test_a_denoiser_decides_the_weights():
    graph = hierarchy.as_graph(nx.cycle_graph(4))
    release = hierarchy.simulate_release(KEY, graph, 1.0)
    for partner in (1, 3):
        is_heavy = (graph.topology.sources + graph.topology.targets) % 4 == partner
        tree = hierarchy.build(KEY, release, lambda _, is_heavy=is_heavy: 1 + 9.0 * is_heavy)
        clusters = hierarchy.flat_clusters(tree, 2)
        assert clusters[0] == clusters[partner] != clusters[2]


def test_a_cut_decides_the_tree():
    release = hierarchy.simulate_release(KEY, nx.complete_graph(6), 1.0)
    tree = hierarchy.build(KEY, release, cut=peel, refine=False)
    assert tree.linkage[:, 3].tolist() == [2, 3, 4, 5, 6]


def test_a_mechanism_decides_the_noise_and_is_never_called_private():
    release = hierarchy.simulate_release(KEY, GRAPH, 1.0, mechanism=noiseless)
    np.testing.assert_array_equal(release.weights, GRAPH.weights)
    assert not hierarchy.build(KEY, release).privacy["private"]


@pytest.mark.parametrize(
    "parts",
    [
        {"method": lambda release: release.weights[:-1]},
        {"method": lambda release: release.weights * np.nan},
        {"cut": lambda key, weights: np.ones(weights.shape[0], bool)},
        {"cut": lambda key, weights: np.array([True])},
    ],
)
def test_a_part_that_gives_the_wrong_thing_is_named(parts):
    with pytest.raises(InputError, match="<lambda>"):
        hierarchy.build(KEY, RELEASE, **parts)


def test_the_cost_of_a_scipy_linkage():
    path = hierarchy.as_graph(nx.path_graph(4))
    linkage = scipy_hierarchy.linkage([[0], [1], [5], [6]])
    assert hierarchy.dasgupta_cost(linkage, path) == 2 + 2 + 4


def test_a_sweep_takes_them_and_names_them(tmp_path):
    grid = {"method": (clipped,), "cut": ("spectral", peel), "mechanism": (noiseless,)}
    table = sweeps.private_trees(GRAPH, sweeps.plan(grid), workdir=tmp_path).table
    assert table["cut"].tolist() == ["spectral", "peel"] and {*table["method"]} == {"clipped"}
    search_key = jax.random.split(jax.random.key(0))[1]
    release = hierarchy.simulate_release(KEY, GRAPH, 1.0, mechanism=noiseless)
    alone = hierarchy.build(search_key, release, clipped, cut=peel)
    assert table["cost"][1] == hierarchy.dasgupta_cost(alone, GRAPH)


def test_the_launch_scripts_config_takes_them(tmp_path):
    config = private_trees.default_config()
    config.update(draws=1, epsilons=(0.01, 1.0), methods=(clipped,), mechanism=noiseless, cut=peel)
    config.sbm.sizes = (6, 6)
    assert "clipped" in private_trees.run(config, tmp_path)
    costs = pd.read_csv(tmp_path / "results.csv").query("method == 'clipped'")["cost"]
    assert len(costs) == 2 and costs.nunique() == 1


def test_the_default_cut_alone_parts_two_cliques_at_their_bridge():
    weights = nx.to_scipy_sparse_array(nx.barbell_graph(5, 0), dtype=float)
    side = hierarchy.spectral_cut(KEY, weights)
    assert (side == side[0]).tolist() == [True] * 5 + [False] * 5
