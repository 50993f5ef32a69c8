import jax
import networkx as nx
import numpy as np
import pytest

from fairjax import hierarchy
from fairjax.hierarchy.cuts import sweep


@pytest.mark.parametrize(
    ("n", "balance", "expected"), [(100, 0.07, 7), (11, 0.1, 2), (10, 0.0, 1), (7, 0.5, 3)]
)
def test_the_smallest_side_by_hand(n, balance, expected):
    assert sweep.smallest_side(n, balance) == expected


@pytest.mark.parametrize("function", [sweep.balanced_sparsity, jax.jit(sweep.balanced_sparsity)])
def test_sparsities_by_hand_in_numpy_and_in_jax(function):
    cut_weights = np.array([0, 5, 8, 18, 4, 5], np.float32)
    never = np.finfo(np.float32).max
    sparsities = function(cut_weights, np.arange(6), 6, 0.3)
    np.testing.assert_allclose(sparsities, [never, never, 1, 2, 0.5, never])


@pytest.mark.parametrize("seed", range(5))
def test_the_sparsest_prefix_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(size=(10, 10)), 1)
    weights = upper + upper.T
    ranks = np.array([rng.permutation(10) for _ in range(4)])

    def across(side):
        return weights[side][:, ~side].sum()

    changes = np.diff([[across(row < size) for size in range(11)] for row in ranks])
    balanced = [row < size for row in ranks for size in range(3, 8)]
    expected = min(balanced, key=lambda side: across(side) / (side.sum() * (~side).sum()))
    np.testing.assert_array_equal(sweep.sparsest_prefix(ranks, changes, 0.25), expected)


@pytest.mark.parametrize("cut", [hierarchy.spectral_cut, hierarchy.arv_cut])
@pytest.mark.parametrize("clique", [4, 8])
def test_a_cut_takes_integer_weights(cut, clique):
    weights = nx.to_scipy_sparse_array(nx.barbell_graph(clique, 0), dtype=int)
    side = cut(jax.random.key(0), weights)
    assert (side == side[0]).tolist() == [True] * clique + [False] * clique
