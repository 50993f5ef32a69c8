import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from fairjax import sweeps
from fairjax.errors import InputError
from fairjax.report import curves
from fairjax.sweeps import plans


def test_a_grid_by_hand():
    trials = sweeps.plan({"seed": range(2), "augmentation": {"noise": np.array([0.0, 0.5])}})
    pairs = [(trial["augmentation.noise"], trial["seed"]) for trial in trials]
    assert pairs == [(0, 0), (0, 1), (0.5, 0), (0.5, 1)]


def test_draws_cover_their_ranges_and_more_of_them_begin_alike():
    axes = {"uniform": {"a": (2, 4)}, "log_uniform": {"b": (1e-4, 1)}, "choice": {"c": ["x", "y"]}}
    trials = sweeps.plan(**axes, draws=400)
    a, b, c = ([trial[name] for trial in trials] for name in "abc")
    np.testing.assert_allclose(np.quantile(a, [0, 0.5, 1]), [2, 3, 4], atol=0.15)
    np.testing.assert_allclose(np.quantile(np.log10(b), [0, 0.5, 1]), [-4, -2, 0], atol=0.3)
    assert set(c) == {"x", "y"}
    assert sweeps.plan(**axes, draws=3) == trials[:3] != sweeps.plan(**axes, draws=3, seed=1)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({}, "varies nothing"),
        ({"grid": {"a": 1}}, "List its values"),
        ({"grid": {"a": [1]}, "uniform": {"a": (0, 1)}}, "in two ways"),
        ({"log_uniform": {"a": (0, 1)}}, "above zero"),
        ({"uniform": {"a": (2, 1)}}, r"\(low, high\)"),
        ({"grid": dict.fromkeys("abc", range(100))}, "1,000,000 trials"),
    ],
)
def test_bad_plans(axes, message):
    with pytest.raises(InputError, match=message):
        sweeps.plan(**axes)


@hypothesis.given(st.integers(1, 60), st.integers(1, 4), st.integers(1, 20))
def test_chunks_hold_each_trial_once_and_divide_among_the_devices(count, devices, most):
    dealt = plans.deal(list(range(count)), jax.devices()[:1] * devices, most, None)
    assert [trial for chunk in dealt for trial in chunk.trials] == list(range(count))
    (size,) = {chunk.size for chunk in dealt}
    assert size % devices == 0 and size <= max(most, devices)


def test_chunks_shrink_to_fit_memory(monkeypatch):
    monkeypatch.setattr(plans, "_room", lambda _: 1000)
    sizes = [
        plans.deal([*range(12)], jax.devices()[:1], None, need.__int__)[0].size
        for need in (10, 300, 5000)
    ]
    assert sizes == [4, 3, 1]


@hypothesis.given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_the_pareto_front_against_brute_force(points):
    unbeaten = [p for p in points if sum(q[0] <= p[0] and q[1] <= p[1] for q in points) == 1]
    points = list(points)
    assert [points[i] for i in curves.front(*np.array(points).T)] == sorted(unbeaten)
