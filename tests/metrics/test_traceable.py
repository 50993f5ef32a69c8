import functools
import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax import metrics
from fairjax.errors import FairjaxWarning, InputError

K, NUM_GROUPS = 4, 3
METRICS = {
    "confidence_difference": metrics.confidence_difference,
    "paper": functools.partial(metrics.confidence_difference, paper_sums=True),
    "confidence_auc_gap": metrics.confidence_auc_gap,
    "balance": metrics.balance,
    "selection_ratio": metrics.selection_ratio,
    "soft_balance": functools.partial(metrics.balance, soft=True),
    "soft_selection_ratio": functools.partial(metrics.selection_ratio, soft=True),
}
AUDITED = ("confidence_difference", "confidence_auc_gap", "balance", "selection_ratio")


def every_metric(probs, groups, weights=None, num_groups=NUM_GROUPS):
    return {
        name: metric(probs, groups, num_groups=num_groups, sample_weight=weights)
        for name, metric in METRICS.items()
    }


def as_floats(scores):
    return {name: float(value) for name, value in scores.items()}


def sample(seed, n=60):
    """Probabilities in sixteenths, so that they tie, and are the same in float32."""
    rng = np.random.default_rng(seed)
    probs = rng.multinomial(16, np.full(K, 1 / K), n) / 16
    return probs, rng.integers(NUM_GROUPS, size=n), rng.uniform(0.2, 3, n)


def brute_force(probs, groups, weights):
    clusters, confidence = probs.argmax(1), probs.max(1)
    mean_gaps, vector_gaps, auc_gaps = [], [], []
    for cluster, (a, b) in itertools.product(range(K), itertools.permutations(set(groups), 2)):
        first, second = ((clusters == cluster) & (groups == group) for group in (a, b))
        if first.any() and second.any():
            p, q = (weights[cell] / weights[cell].sum() for cell in (first, second))
            mean_gaps.append(abs(p @ confidence[first] - q @ confidence[second]))
            vector_gaps.append(np.abs(p @ probs[first] - q @ probs[second]).sum())
            signs = np.sign(confidence[first][:, None] - confidence[second])
            auc_gaps.append(abs(p @ signs @ q) / 2)
    scores = {
        "confidence_difference": np.mean(mean_gaps),
        "paper": np.sum(vector_gaps),
        "confidence_auc_gap": np.mean(auc_gaps),
    }
    for prefix, memberships in (("", np.eye(K)[clusters]), ("soft_", probs)):
        counts = np.array([(weights * (groups == group)) @ memberships for group in set(groups)]).T
        counts = counts[counts.any(1)]
        scores[prefix + "balance"] = min(min(row) / sum(row) for row in counts)
        rates = counts / counts.sum(0)
        scores[prefix + "selection_ratio"] = min(min(row) / max(row) for row in rates)
    return scores


def test_hand_worked_case():
    # Cluster 0 holds the groups 0, 0, 0, 1, and cluster 1 holds 0, 0, 1, 1.
    first = jnp.array([0.9, 0.8, 0.7, 0.7, 0.4, 0.3, 0.2, 0.0])
    groups = jnp.array([0, 0, 0, 1, 0, 0, 1, 1])
    scores = jax.jit(every_metric, static_argnums=3)(jnp.c_[first, 1 - first], groups, None, 2)
    assert as_floats(scores) == pytest.approx(
        {
            "confidence_difference": (0.1 + 0.25) / 2,
            "paper": 2 * 2 * (0.1 + 0.25),
            "confidence_auc_gap": ((2.5 / 3 - 0.5) + 0.5) / 2,
            "balance": 1 / 4,
            "selection_ratio": (1 / 3) / (3 / 5),
            "soft_balance": 0.9 / 4,
            "soft_selection_ratio": (0.9 / 3) / (3.1 / 5),
        },
        abs=1e-6,
    )


@pytest.mark.parametrize("n", [12, 90])  # The first has empty cells.
def test_numpy_and_jax_agree_with_brute_force_and_the_audit(n):
    samples = [sample(seed, n) for seed in range(6)]
    batched = jax.jit(jax.vmap(every_metric))(*map(np.stack, zip(*samples, strict=True)))
    for trial, (probs, groups, weights) in enumerate(samples):
        expected = brute_force(probs, groups, weights)
        assert every_metric(probs, groups, weights) == pytest.approx(expected, abs=1e-12)
        traced = {name: float(values[trial]) for name, values in batched.items()}
        assert traced == pytest.approx(expected, abs=1e-5)
        audited = metrics.audit(probs, groups, sample_weight=weights)
        for name in AUDITED:
            assert audited[name] == pytest.approx(expected[name], abs=1e-12)
        paper = metrics.audit(probs, groups, sample_weight=weights, paper_sums=True)
        assert paper["confidence_difference"] == pytest.approx(expected["paper"], abs=1e-12)


def test_rows_with_no_cluster_or_group_count_as_in_the_audit():
    probs, groups, _ = sample(0, 200)
    clusters, confidence = probs.argmax(1), probs.max(1)
    clusters[:30], confidence[:30], groups[20:50] = -1, np.nan, -1
    with pytest.warns(FairjaxWarning):
        audited = metrics.audit(
            clusters, np.where(groups < 0, np.nan, groups), confidence=confidence
        )
    for name in AUDITED:
        options = {"confidence": confidence} if name.startswith("confidence") else {}
        metric = functools.partial(METRICS[name], k=K, num_groups=NUM_GROUPS, **options)
        assert metric(clusters, groups) == pytest.approx(audited[name])
        assert jax.jit(metric)(clusters, groups) == pytest.approx(audited[name], abs=1e-6)


def test_padding_and_unused_clusters_and_groups_change_nothing():
    probs, groups, weights = sample(1)
    padded_probs = np.r_[np.pad(probs, ((0, 0), (1, 0))), np.full((2, K + 1), np.nan)]
    padded = padded_probs, np.r_[groups + 1, 1, -1], np.r_[weights, 0, 1]
    expected = every_metric(probs, groups, weights)
    assert every_metric(*padded, 5) == pytest.approx(expected)
    traced = jax.jit(every_metric, static_argnums=3)(*padded, 5)
    assert as_floats(traced) == pytest.approx(expected, abs=1e-5)


def test_with_nothing_to_compare_values_and_gradients_are_finite():
    with_gradients = jax.jit(
        lambda *args: (every_metric(*args), jax.jacrev(every_metric, (0, 2), allow_int=True)(*args))
    )
    probs = np.array([[1, 0, 1e-30, 0], [0.6, 0.4, 0, 0], [0.3, 0.7, 0, 0], [0, 1, 0, 0]])
    cases = {
        "segregated": ([0, 0, 1, 1], np.ones(4), 0),
        "one group": ([2, 2, 2, 2], np.ones(4), 1),
        "no rows": ([0, 1, 0, 1], np.zeros(4), 1),
    }
    for groups, weights, evenness in cases.values():
        scores, gradients = with_gradients(probs, np.array(groups), weights)
        assert scores["confidence_difference"] == scores["paper"] == 0
        assert scores["confidence_auc_gap"] == 0
        assert scores["balance"] == scores["selection_ratio"] == evenness
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((scores, gradients)))


def test_a_diverged_model_does_not_look_fair():
    probs, groups, _ = sample(2)
    for bad_rows in (1, len(probs)):
        probs[:bad_rows] = np.nan
        for scores in (every_metric(probs, groups), jax.jit(every_metric)(probs, groups)):
            assert np.isnan([*scores.values()]).all()


@pytest.mark.parametrize("name", METRICS)
def test_gradients_match_finite_differences(name):
    rng = np.random.default_rng(3)
    _, groups, weights = sample(3, 90)
    probs = rng.dirichlet(np.ones(K), 90)
    probs_step, weights_step = rng.normal(size=probs.shape), rng.normal(size=90)

    def along(t):
        moved_weights = weights + t * weights_step
        moved_probs = probs + t * probs_step
        return METRICS[name](moved_probs, groups, num_groups=3, sample_weight=moved_weights)

    slope = (along(1e-7) - along(-1e-7)) / 2e-7
    assert jax.jit(jax.grad(along))(0.0) == pytest.approx(slope, rel=1e-3, abs=1e-5)


def test_narrow_types_are_widened():
    clusters, groups = np.divmod(np.arange(400), 4)
    narrow = clusters.astype(np.int8), groups.astype(np.uint8)
    assert metrics.balance(*narrow, k=100, num_groups=4) == 1 / 4
    probs = jnp.full((1000, 2), 0.5, jnp.bfloat16)  # Its sums would stop at 128.
    assert metrics.balance(probs, np.arange(1000) < 100, num_groups=2, soft=True) == pytest.approx(
        0.1
    )


@pytest.mark.parametrize(
    ("assignments", "options", "message"),
    [
        ([0, 1], {"confidence": [1, 1]}, "k is None"),
        ([0, 1], {"k": 2}, "Give `confidence`"),
        ([0, 1], {"k": 2, "confidence": [1, 1], "paper_sums": True}, "every cluster's"),
        ([0.2, 0.9], {"k": 2}, "assignments has type float"),
        (np.eye(2), {"confidence": [1, 1]}, "Leave out"),
        (np.eye(2), {"k": 3}, "k is 3"),
        (np.eye(3), {}, "groups has shape"),
        (np.eye(2), {"sample_weight": [1]}, "sample_weight has shape"),
        ([], {}, "assignments has shape"),
    ],
)
def test_bad_input(assignments, options, message):
    with pytest.raises(InputError, match=message):
        metrics.confidence_difference(assignments, [0, 1], num_groups=2, **options)


def test_a_traced_number_of_groups_is_refused():
    with pytest.raises(InputError, match="static"):
        jax.jit(metrics.balance)(np.eye(2), np.arange(2), num_groups=2)


def test_an_audit_imports_no_jax():
    code = (
        "import sys; from fairjax import metrics\n"
        "metrics.audit([[0.9, 0.1], [0.8, 0.2]], [0, 1], paper_sums=True)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
