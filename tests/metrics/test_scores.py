import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from fairjax import metrics
from fairjax.errors import FairjaxWarning, InputError

# Cluster 0 holds a, a, a, b; cluster 1 holds a, a, b, b.
CLUSTERS = np.array([0, 0, 0, 0, 1, 1, 1, 1])
GROUPS = np.array(list("aaabaabb"))
LABELS = np.array(list("yyxyxxxy"))
OWN = np.array([0.9, 0.8, 0.7, 0.7, 0.6, 0.7, 0.8, 1.0])
PROBS = np.where(np.eye(2)[CLUSTERS] == 1, OWN[:, None], 1 - OWN[:, None])


def test_hand_worked_case():
    assert metrics.audit(PROBS, GROUPS, LABELS) == pytest.approx(
        {
            "accuracy": 6 / 8,
            "nmi": 1 + 0.75 * np.log2(0.75) + 0.25 * np.log2(0.25),
            "balance": 1 / 4,
            "balance_ratio": 1 / 3,
            "balance_relative": (1 / 4) / (3 / 8),
            "disparate_impact": 3 / 5 - 1 / 3,
            "confidence_difference": (0.1 + 0.25) / 2,
            "confidence_auc_gap": ((2.5 / 3 - 0.5) + 0.5) / 2,
            "equalized_odds": (1 / 3 + 1 / 2) / 2,
            "mean_confidence": 6.2 / 8,
            "empty_cells": 0,
            "selection_ratio": (1 / 3) / (3 / 5),
        }
    )


def test_the_papers_sums_run_over_ordered_pairs():
    scores = metrics.audit(PROBS, GROUPS, LABELS, paper_sums=True)
    # Both orders of the pair, and both entries of the vector, which differ by the same amount.
    assert scores["confidence_difference"] == pytest.approx(2 * 2 * (0.1 + 0.25))
    assert scores["equalized_odds"] == pytest.approx(2 * (1 / 3 + 1 / 2))


def test_the_papers_confidence_difference_compares_whole_vectors():
    probs = [
        [0.7, 0.3, 0.0],  # In cluster 0, a's mean is (0.6, 0.3, 0.1),
        [0.5, 0.3, 0.2],
        [0.6, 0.1, 0.3],  # and b's is as confident: the distance is 0 + 0.2 + 0.2.
        [0.1, 0.8, 0.1],  # In cluster 1 it is 0.2 + 0.3 + 0.1.
        [0.3, 0.5, 0.2],
        [0.0, 0.0, 1.0],  # Cluster 2 has no pair.
    ]
    groups = list("aababa")
    assert metrics.audit(probs, groups)["confidence_difference"] == pytest.approx((0 + 0.3) / 2)
    scores = metrics.audit(probs, groups, paper_sums=True)
    assert scores["confidence_difference"] == pytest.approx(2 * (0.4 + 0.6))

    incomplete = [*probs, [np.nan] * 3, [1.0, 0.0, 0.0]], [*groups, "a", None]
    with pytest.warns(FairjaxWarning, match="have no group"):
        scores = metrics.audit(*incomplete, paper_sums=True)
    assert scores["confidence_difference"] == pytest.approx(2 * (0.4 + 0.6))


def test_the_papers_confidence_difference_is_undefined_without_the_vectors():
    with pytest.warns(FairjaxWarning, match=r"needs \[n, k\] probabilities"):
        scores = metrics.audit(CLUSTERS, GROUPS, LABELS, confidence=OWN, paper_sums=True)
    assert scores["confidence_difference"] is None
    assert scores["equalized_odds"] == pytest.approx(2 * (1 / 3 + 1 / 2))


def test_names_with_confidences_equal_probabilities_with_an_unused_cluster():
    by_name = metrics.audit(np.array(["p", "q"])[CLUSTERS], GROUPS, LABELS, confidence=OWN)
    assert by_name == pytest.approx(metrics.audit(np.pad(PROBS, ((0, 0), (1, 0))), GROUPS, LABELS))


def test_undefined_metrics_are_none():
    undefined = {name for name, value in metrics.audit(CLUSTERS, GROUPS).items() if value is None}
    assert undefined == {
        *("accuracy", "nmi", "equalized_odds"),
        *("confidence_difference", "confidence_auc_gap", "mean_confidence"),
    }


def test_segregation_does_not_pass_for_fairness():
    scores = metrics.audit(PROBS, CLUSTERS)
    assert scores["confidence_difference"] is None
    assert (scores["empty_cells"], scores["balance"], scores["balance_relative"]) == (2, 0, 0)


@given(st.integers(0, 1000), st.integers(2, 4), st.integers(2, 4))
def test_against_brute_force_and_scikit_learn(seed, k, num_groups):
    rng = np.random.default_rng(seed)
    clusters, labels = rng.integers(k, size=40), rng.integers(3, size=40)
    groups, own = rng.integers(num_groups, size=40), rng.integers(5, 10, size=40) / 10
    scores = metrics.audit(clusters, groups, labels, confidence=own)

    matchings = itertools.permutations(range(4))
    assert scores["accuracy"] == max(np.mean(np.array(m)[clusters] == labels) for m in matchings)
    nmi = sklearn_metrics.normalized_mutual_info_score(labels, clusters)
    assert scores["nmi"] == pytest.approx(nmi)
    means, aucs = [], []
    for cluster, (a, b) in itertools.product(range(k), itertools.combinations(range(4), 2)):
        first, second = (own[(clusters == cluster) & (groups == g)] for g in (a, b))
        if len(first) and len(second):
            means.append(abs(first.mean() - second.mean()))
            is_first = [1] * len(first) + [0] * len(second)
            aucs.append(abs(sklearn_metrics.roc_auc_score(is_first, [*first, *second]) - 0.5))
    assert scores["confidence_difference"] == pytest.approx(np.mean(means))
    assert scores["confidence_auc_gap"] == pytest.approx(np.mean(aucs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PROBS, GROUPS[1:]), "7 values for 8 rows"),
        ((PROBS, np.where(CLUSTERS, np.inf, 0)), "row 4"),
        ((PROBS / 2, GROUPS), "sums to 0.5"),
        ((PROBS * [1, np.nan], GROUPS), "Row 0 of assignments sums to nan"),
        (([], []), "shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        metrics.audit(*arguments)


@pytest.mark.parametrize(
    ("counts", "cluster_balance", "min_cluster_ratios", "cluster_dist_l1"),
    [
        ([[30, 10], [12, 18], [25, 25]], 0.5660377358, (0.6666666667, 0.3333333333), None),
        ([[50, 9], [7, 4], [20, 31], [14, 15]], 0.3878195921, (0.6451612903, 0.18), None),
        ([[40, 12], [25, 36]], 0.5432692308, (0.6944444444, 0.3), 0.3653846154),
    ],
)
def test_against_holisticai(counts, cluster_balance, min_cluster_ratios, cluster_dist_l1):
    """From holisticai 1.0.14. Its ratio is one-sided, so it was run with each group first."""
    clusters, groups = np.divmod(np.repeat(np.arange(np.size(counts)), np.ravel(counts)), 2)
    scores = metrics.audit(clusters, groups)
    assert scores["balance_relative"] == pytest.approx(cluster_balance)
    assert scores["balance_ratio"] == pytest.approx(min(min_cluster_ratios))
    if len(counts) == 2:
        assert scores["disparate_impact"] == pytest.approx(cluster_dist_l1)
