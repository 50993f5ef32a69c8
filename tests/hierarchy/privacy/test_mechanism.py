import dataclasses

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import stats

from fairjax import hierarchy
from fairjax.errors import FairjaxWarning, InputError

KEY = jax.random.key(0)
SAMPLERS = {
    "secure": lambda key, *arguments: hierarchy.release(*arguments, protect="weight"),
    "simulated": hierarchy.simulate_release,
}
FALSE_ALARM = 1e-7  # For each test that draws secure noise; under one in a million for all.


def with_weights(graph, weights):
    return dataclasses.replace(hierarchy.as_graph(graph), weights=np.array(weights, float))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_noise_is_independent_laplace_of_the_stated_scale(sampler):
    graph = with_weights(nx.path_graph(20_001), 1 + np.arange(20_000) * 1e6)
    noise = SAMPLERS[sampler](KEY, graph, 0.5, 3.0).weights - graph.weights
    assert stats.kstest(noise, stats.laplace(scale=6).cdf).pvalue > FALSE_ALARM / 2
    same_sign = np.sum(noise[::2] * noise[1::2] > 0)
    assert stats.binomtest(int(same_sign), 10_000).pvalue > FALSE_ALARM / 2


def audited_loss(sampler, epsilon, draws=3000):
    """A lower bound on the privacy loss between two neighboring graphs, but for FALSE_ALARM.

    The events are those on which the Laplace mechanism's loss is greatest, in each direction.
    """
    outputs = []
    for side, weights in enumerate(([1.0, 5.5], [1.5, 5.0])):
        graph = with_weights(nx.path_graph(3), weights)
        keys = jax.random.split(jax.random.key(side), draws)
        outputs.append(np.array([SAMPLERS[sampler](key, graph, epsilon).weights for key in keys]))

    def interval(happened):
        return stats.binomtest(int(happened.sum()), draws).proportion_ci(1 - FALSE_ALARM / 2)

    beyond_first = [interval((y[:, 0] <= 1) & (y[:, 1] >= 5.5)) for y in outputs]
    beyond_second = [interval((y[:, 0] >= 1.5) & (y[:, 1] <= 5)) for y in outputs]
    pairs = beyond_first, beyond_second[::-1]
    return max(np.log(likely.low / unlikely.high) for likely, unlikely in pairs)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_audited_privacy_loss_is_within_epsilon(sampler):
    assert audited_loss(sampler, epsilon=1.5) <= 1.5


def test_the_audit_catches_half_the_noise():
    assert audited_loss("simulated", epsilon=2 * 1.5) > 1.5


def test_secure_noise_is_fresh_and_simulated_noise_repeats():
    graph = hierarchy.as_graph(nx.path_graph(5))
    assert not np.isin(
        *(hierarchy.release(graph, 1, protect="weight").weights for _ in range(2))
    ).any()
    np.testing.assert_array_equal(
        *(hierarchy.simulate_release(KEY, graph, 1).weights for _ in "ab")
    )


def test_weights_are_not_rounded_before_the_noise_under_jit():
    # In float32 these neighbors would be 2 apart, and their outputs would then always differ.
    graphs = [with_weights(nx.path_graph(501), [2**24 + 1 + d] * 500) for d in (-0.01, 0.01)]
    first, second = (
        jax.jit(lambda k, g=g: hierarchy.simulate_release(k, g, 1))(KEY) for g in graphs
    )
    assert np.mean(first.weights == second.weights) > 0.95


def test_small_weights_warn_and_leave_no_trace():
    with pytest.warns(FairjaxWarning, match="below the stated minimum"):
        release = hierarchy.release(with_weights(nx.path_graph(3), [0, 0.5]), 1, protect="weight")
    assert (release.min_weight, len(release.weights)) == (1, 2)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf, None, "1", 1e-320])
def test_bad_budgets(sampler, bad):
    graph = hierarchy.as_graph(nx.path_graph(3))
    with pytest.raises(InputError, match="epsilon"):
        SAMPLERS[sampler](KEY, graph, bad)
    with pytest.raises(InputError, match="sensitivity"):
        SAMPLERS[sampler](KEY, graph, 1, bad)
