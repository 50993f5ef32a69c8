import functools
import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special
from scipy.spatial import distance

from fairjax.errors import InputError
from fairjax.fair import sinkhorn_loss
from fairjax.fair.objective import histograms, sinkhorn

precise = jax.jit(
    functools.partial(sinkhorn_loss, tolerance=1e-9, max_iterations=20_000), static_argnums=2
)


def kernel(x, y, width=1.0):
    return np.exp(-distance.cdist(x, y, "sqeuclidean") / (2 * width**2))


def smoothed_wasserstein(x, y, lam, width):
    """The paper's W: the least λ <T, M> - entropy(T), by plain matrix scaling."""
    cost = -kernel(x, y, width)
    plan = np.exp(-lam * cost)
    for _ in range(3000):
        plan /= plan.sum(1, keepdims=True) * len(x)
        plan /= plan.sum(0, keepdims=True) * len(y)
    return lam * np.sum(plan * cost) - special.entr(plan).sum()


def divergences(probs, groups, lam=20.0, width=1.0):
    """S for each cluster and ordered pair of groups that meet in it."""
    w = functools.partial(smoothed_wasserstein, lam=lam, width=width)
    values = []
    for cluster, pair in itertools.product(range(3), itertools.permutations(set(groups), 2)):
        x, y = (probs[(probs.argmax(1) == cluster) & (groups == g)] for g in pair)
        if len(x) and len(y):
            values.append(2 * w(x, y) - w(x, x) - w(y, y))
    return values


def sample(num_groups, n=24):
    rng = np.random.default_rng(num_groups)
    return rng.dirichlet(np.ones(3), n), rng.integers(num_groups, size=n)


def one_cluster():
    points = special.softmax(
        np.random.default_rng(0).uniform(size=(12, 3)) * [3, 1, 1] + [1, 0, 0], 1
    )
    return points, np.repeat([0, 1], 6), points[:6], points[6:]


@pytest.mark.parametrize(("num_groups", "lam", "width"), [(2, 20, 1), (2, 3, 0.3), (4, 20, 1)])
def test_matches_a_numpy_solver(num_groups, lam, width):
    probs, groups = sample(num_groups)
    expected = divergences(probs, groups, lam, width)
    with jax.enable_x64():
        loss = jax.device_get(precise(probs, groups, num_groups, float(lam), float(width)))
    assert loss.converged
    assert loss.total == pytest.approx(np.sum(expected), rel=1e-6)
    assert loss.mean == pytest.approx(np.mean(expected), rel=1e-6)


def test_default_precision_and_a_tight_capacity_are_enough():
    probs, groups = sample(2)
    loss = sinkhorn_loss(jnp.asarray(probs), groups, 2, capacity=int(np.bincount(groups).max()))
    assert loss.converged
    assert loss.total == pytest.approx(np.sum(divergences(probs, groups)), rel=2e-3)


def test_small_lambda_gives_the_squared_mmd():
    points, groups, x, y = one_cluster()
    mmd = kernel(x, x).mean() + kernel(y, y).mean() - 2 * kernel(x, y).mean()
    with jax.enable_x64():
        assert precise(points, groups, 2, 1e-3, 1.0).mean / 1e-3 == pytest.approx(mmd, rel=1e-3)


def test_large_lambda_gives_twice_the_transport_cost():
    points, groups, x, y = one_cluster()
    cost = 1 - kernel(x, y, 0.1)
    transport = cost[optimize.linear_sum_assignment(cost)].mean()
    with jax.enable_x64():
        assert precise(points, groups, 2, 2e3, 0.1).mean / 2e3 == pytest.approx(2 * transport, 0.01)


def test_gradient_matches_finite_differences():
    probs, groups = sample(2)
    with jax.enable_x64():

        def total(p):
            return precise(p, groups, 2, 20.0, 1.0).total

        gradient = jax.grad(total)(probs)
        for direction in np.random.default_rng(0).normal(size=(3, *probs.shape)):
            slope = (total(probs + 1e-6 * direction) - total(probs - 1e-6 * direction)) / 2e-6
            assert np.sum(gradient * direction) == pytest.approx(float(slope), rel=1e-4)


def test_awkward_batches_share_one_trace_and_keep_gradients_finite():
    traces = []

    @jax.jit
    @jax.value_and_grad
    def total(probs, groups):
        traces.append(None)
        return sinkhorn_loss(probs, groups, 3).total

    probs, groups = sample(3)
    with_nothing_to_equalize = {
        "collapsed": (np.full_like(probs, 1 / 3), groups),
        "saturated": (np.eye(3)[probs.argmax(1)], groups),
        "duplicates": (np.tile(probs[:8], (3, 1)), np.repeat([0, 1, 2], 8)),
        "segregated": (probs, probs.argmax(1)),
        "one group": (probs, 0 * groups),
    }
    for name, batch in with_nothing_to_equalize.items():
        value, gradient = total(*batch)
        assert value == pytest.approx(0, abs=2e-3), name
        assert np.isfinite(gradient).all(), name
    value, gradient = total(probs, groups)
    assert value > 1 and np.isfinite(gradient).all()
    assert len(traces) == 1


def test_vmaps_over_lambda():
    probs, groups = sample(2)
    totals = jax.vmap(lambda lam: sinkhorn_loss(jnp.asarray(probs), groups, 2, lam).total)
    expected = [np.sum(divergences(probs, groups, lam)) for lam in (2, 30)]
    np.testing.assert_allclose(totals(jnp.array([2.0, 30.0])), expected, rtol=5e-3)


@pytest.mark.parametrize("lam", [2.0, 20.0, 80.0])
def test_the_histograms_own_solver_gives_otts_value_and_gradient(lam):
    rng, levels = np.random.default_rng(0), np.linspace(0, 1, 32)[:, None]
    confidence = np.r_[rng.beta(8, 3, 300), rng.beta(4, 3, 500)]
    cost = 1 + sinkhorn.kernel_cost(levels, levels, 1.0)

    groups = 1 * (np.arange(800) >= 300)
    cells = histograms.Cells(np.zeros(800, int), groups, np.ones(800), 1, 2)

    def otts(confidence):
        shares = jnp.maximum(1 - 31 * jnp.abs(confidence - levels), 0)
        counts = np.eye(2)[groups].T @ shares.T

        def solve(of_group):
            a, b = ((c / c.sum() + 1e-6) / (1 + 32e-6) for c in (of_group, counts.sum(0)))
            return sinkhorn.divergence(jnp.stack([cost] * 3), a, b, lam, 1e-5, 500)[0]

        return jax.vmap(solve)(counts).mean()

    value, gradient = jax.jit(jax.value_and_grad(otts))(confidence)
    in_jax = jax.jit(jax.value_and_grad(lambda c: histograms.loss(c, cells, lam, 1.0, False)))
    for ours in (histograms.divergence(confidence, cells, lam, 1.0), in_jax(confidence)):
        np.testing.assert_allclose(ours[0], value, rtol=2e-3)
        np.testing.assert_allclose(ours[1], gradient, atol=0.01 * np.abs(gradient).max())
    assert np.isfinite(histograms.divergence(jnp.array(confidence), cells, 1e5, 1.0)[1]).all()


@pytest.mark.parametrize("stray", [2, -1, 0.5, np.nan])
def test_a_group_out_of_range_is_an_error_or_nan(stray):
    probs, groups = sample(2)
    groups = np.r_[stray, groups[1:]]
    with pytest.raises(InputError, match="no whole number from 0 to 1"):
        sinkhorn_loss(probs, groups, 2)
    value, gradient = jax.jit(jax.value_and_grad(lambda p, g: sinkhorn_loss(p, g, 2).mean))(
        probs, groups
    )
    assert np.isnan(value) and np.isnan(gradient).any()


def test_a_weight_counts_as_copies_and_a_membership_as_a_weighted_copy_in_each_group():
    probs, groups = sample(2)
    copies = np.arange(24) % 3
    with jax.enable_x64():
        weighted = precise(probs, groups, 2, weights=copies).total
        expected = divergences(probs.repeat(copies, 0), groups.repeat(copies))
        assert weighted == pytest.approx(np.sum(expected), rel=1e-6)

        thirds = np.c_[copies, 3 - copies]
        soft = precise(probs, thirds / 3, 2).total
        rows = np.tile(probs, (2, 1)).repeat(thirds.T.ravel(), 0)
        expected = divergences(rows, np.repeat([0, 1], thirds.sum(0)))
        assert soft == pytest.approx(np.sum(expected), rel=1e-6)


def test_a_cost_of_ones_own_may_have_any_scale():
    points, groups, x, y = one_cluster()
    costs = 100 * distance.cdist(x, y, "cityblock")
    transport = costs[optimize.linear_sum_assignment(costs)].mean()

    def cost(x, y):
        return 100 * jnp.abs(x[:, None] - y).sum(-1)

    with jax.enable_x64():
        loss = sinkhorn_loss(points, groups, 2, 2.0, cost=cost, max_iterations=20_000)
        assert loss.mean / 2 == pytest.approx(2 * transport, rel=0.06)


@pytest.mark.parametrize("in_turn", [False, True])
def test_second_derivatives_match_finite_differences(in_turn, monkeypatch):
    monkeypatch.setattr(sinkhorn, "_MOST_COSTS", 0 if in_turn else 1 << 22)
    probs, groups = sample(3)
    direction = np.random.default_rng(0).normal(size=probs.shape)
    with jax.enable_x64():

        def total(p):
            return sinkhorn_loss(p, groups, 3, tolerance=1e-11, max_iterations=500).total

        assert total(probs) == pytest.approx(np.sum(divergences(probs, groups)), rel=1e-6)
        gradient = jax.jit(jax.grad(total))
        expected = (gradient(probs + 1e-5 * direction) - gradient(probs - 1e-5 * direction)) / 2e-5
        forward = jax.jvp(gradient, (probs,), (direction,))[1]
        backward = jax.grad(lambda p: jnp.sum(gradient(p) * direction))(probs)
    for product in (forward, backward):
        np.testing.assert_allclose(product, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("k", [10, 31])
def test_the_gradient_of_many_groups_needs_under_a_gigabyte(k):
    gradient = jax.jit(jax.grad(lambda probs, groups: sinkhorn_loss(probs, groups, 14).mean))
    program = gradient.lower(jnp.ones((1024, k)), jnp.arange(1024) % 14).compile()
    assert program.memory_analysis().temp_size_in_bytes < 0.5e9


def test_importing_the_loss_loads_no_pandas():
    script = (
        "import sys, numpy as np; from fairjax.fair import sinkhorn_loss;"
        "sinkhorn_loss(np.eye(2)[[0, 0]], np.arange(2), 2); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
