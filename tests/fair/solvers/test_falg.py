import itertools

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import optimize, sparse

from fairjax import fair, metrics
from fairjax.errors import InputError
from fairjax.fair.solvers import falg

KEY = jax.random.key(0)


def instance(seed, n, k, attributes):
    """Groups that follow position, so that the nearest centers are unfair."""
    rng = np.random.default_rng(seed)
    x, centers = rng.normal(size=(n, 3)), rng.normal(size=(k, 3))
    groups = np.digitize(x[:, :attributes] + rng.normal(size=(n, attributes)), [-0.5, 1])
    return np.square(x[:, None] - centers).sum(-1), falg.memberships(groups, n, overlapping=True)


def violation(clusters, members, delta):
    share, worst = members.mean(0), 0
    for cluster in set(clusters):
        size, counts = np.sum(clusters == cluster), members[clusters == cluster].sum(0)
        worst = max(
            worst, *(counts - size * share / (1 - delta)), *(size * share * (1 - delta) - counts)
        )
    return worst


@hypothesis.given(
    st.integers(0, 1000),
    st.integers(5, 150),
    st.integers(2, 7),
    st.integers(1, 3),
    st.sampled_from([0, 0.05, 0.2, 0.6]),
)
def test_rounding_keeps_the_papers_guarantees(seed, n, k, attributes, delta):
    costs, members = instance(seed, n, k, attributes)
    clusters, prices, bound = falg.fair_assignment(costs, members, delta)
    worst = violation(clusters, members, delta)
    assert worst <= (3 if attributes == 1 else 4 * attributes + 3)
    assert costs[range(n), clusters].sum() <= bound + 1e-4
    np.testing.assert_allclose(
        (costs + prices)[range(n), clusters], (costs + prices).min(1), atol=1e-5
    )


def test_no_fair_assignment_is_cheaper_than_the_bound():
    costs, members = instance(3, 8, 3, 1)
    fair_costs = [
        costs[range(8), clusters].sum()
        for clusters in map(np.array, itertools.product(range(3), repeat=8))
        if violation(clusters, members, 0.5) < 1e-9
    ]
    assert (
        costs.min(1).sum()
        < falg.fair_assignment(costs, members, 0.5).bound
        <= min(fair_costs) + 1e-6
    )


def test_solving_the_doubtful_points_alone_gives_the_whole_lps_value(monkeypatch):
    monkeypatch.setattr(falg, "_IN_DOUBT", 50)
    (costs, members), n, k = instance(0, 1500, 4, 2), 1500, 4
    size = np.kron(np.ones(n), np.eye(k))
    counts = [(np.kron(column, np.eye(k)), column.mean()) for column in members.T]
    bounds = np.vstack([[c - size * r / 0.9, size * r * 0.9 - c] for c, r in counts]).reshape(
        -1, n * k
    )
    placed = sparse.kron(sparse.eye(n), np.ones((1, k)))
    whole = optimize.linprog(costs.ravel(), bounds, np.zeros(len(bounds)), placed, np.ones(n))
    assert falg.fair_assignment(costs, members, 0.1).bound == pytest.approx(whole.fun, rel=1e-7)


def test_assign_balances_each_new_batch_and_needs_its_groups(blobs):
    x, _, labels = blobs
    groups = np.stack([labels == 0, np.arange(240) % 2], axis=1)
    model = fair.fit(
        KEY, x[:120], groups[:120], {"k": 3, "method": "falg", "falg": {"overlapping": True}}
    )
    assert model.needs_groups
    probs = fair.assign(model, x[120:], groups[120:])
    np.testing.assert_allclose(probs.sum(1), 1, atol=1e-6)
    assert all(metrics.audit(probs, column)["balance_relative"] > 0.7 for column in groups[120:].T)
    with pytest.raises(InputError, match="Give groups"):
        fair.assign(model, x)


def test_when_the_nearest_centers_are_fair_it_is_kmeans(blobs):
    x, groups = blobs[0], np.arange(240) % 2
    ours, plain = (fair.fit(KEY, x, groups, {"k": 3, "method": m}) for m in ("falg", "kmeans"))
    np.testing.assert_allclose(fair.assign(ours, x, groups), fair.assign(plain, x), atol=1e-4)


def test_adult_is_balanced_at_little_cost(adult, kmeans_cost):
    x, sex = adult
    fair_probs, plain = (
        fair.assign(fair.fit(KEY, x, sex, {"k": 10, "method": m}), x, sex)
        for m in ("falg", "kmeans")
    )
    assert metrics.audit(plain, sex)["balance_relative"] < 0.5
    assert metrics.audit(fair_probs, sex)["balance_relative"] >= 0.79
    assert kmeans_cost(x, fair_probs) <= 1.08 * kmeans_cost(x, plain)
