"""Outcomes, proxies, and error rates from a sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from fairjax import metrics
from fairjax.metrics import outcomes, proxies, review


def overlapping(rng, n=3000):
    """Two classes, 1.6 deviations apart, with their true posteriors."""
    classes = rng.integers(2, size=n)
    x = 1.6 * classes - 0.8 + rng.normal(size=n)
    posteriors = special.expit(1.6 * np.c_[-x, x])
    return classes, outcomes.Sample(posteriors.argmax(1), rng.uniform(0.3, 2, n), 2), posteriors


def test_a_mean_as_assigned_has_students_interval():
    values = np.random.default_rng(0).normal(1e9, 1, 25)
    mean = outcomes.means(outcomes.Sample(np.zeros(25, int), np.ones(25), 1), values, np.eye(1))
    expected = stats.ttest_1samp(values - 1e9, 0).confidence_interval()
    np.testing.assert_allclose(np.r_[mean.low, mean.high] - 1e9, expected, atol=1e-5)


@pytest.mark.parametrize("is_share", [True, False])
def test_unmixed_intervals_cover_the_classes_where_plain_ones_do_not(is_share):
    rng = np.random.default_rng(0)
    truth = np.array([0.05, 0.35])
    covered = {"unmixed": [], "plain": []}
    for _ in range(150):
        classes, sample, posteriors = overlapping(rng)
        values = rng.random(3000) < truth[classes] if is_share else rng.normal(truth[classes], 0.4)
        unmixings = outcomes.unmixing(sample, posteriors), np.eye(2)
        for hits, unmixing in zip(covered.values(), unmixings, strict=True):
            low, _, high = outcomes.means(sample, values, unmixing)
            hits.append((low <= truth) & (truth <= high))
    assert 0.92 < np.mean(covered["unmixed"]) < 0.99
    assert np.mean(covered["plain"]) < 0.05


def test_classes_that_cannot_be_told_apart_are_left_as_assigned():
    sample = overlapping(np.random.default_rng(0))[1]
    np.testing.assert_array_equal(outcomes.unmixing(sample, np.full((3000, 2), 0.5)), np.eye(2))


def test_the_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    scores, is_member, weights = rng.integers(9, size=200), rng.random(200) < 0.3, rng.random(200)
    expected = roc_auc_score(is_member, scores, sample_weight=weights)
    assert proxies.auc(scores, is_member, weights) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_proxy_is_found_though_it_is_no_straight_line_and_noise_is_not(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 40))
    groups = np.where(np.abs(x[:, 7]) + rng.normal(0, 0.2, 1500) > 1, "far", "near")
    names = [f"c{place}" for place in range(40)]
    (proxy,) = proxies.examine(x, np.arange(40), names, groups, None)
    assert proxy["group"] == "far" and proxy["auc"] > 0.9
    assert [column["column"] for column in proxy["columns"]] == ["c7"]
    (proxy,) = proxies.examine(x, np.arange(40), names, rng.permutation(groups), None)
    assert abs(proxy["auc"] - 0.5) < 0.06 and not proxy["columns"]


@given(st.lists(st.integers(1, 80), min_size=6, max_size=6), st.integers(6, 300))
def test_a_review_stands_for_every_cell_and_is_even_among_groups(sizes, count):
    groups, clusters = np.divmod(np.repeat(np.arange(6), sizes), 3)
    rows, weights = review.draw(np.random.default_rng(0), clusters, groups, count)
    assert len(set(rows)) == len(rows) == min(count, sum(sizes))
    np.testing.assert_allclose(np.bincount(3 * groups[rows] + clusters[rows], weights), sizes)
    assert np.bincount(groups[rows]).min() >= min(count // 2, *np.bincount(groups))


def test_two_hundred_labels_cover_each_groups_error_rate():
    rng = np.random.default_rng(0)
    groups = (rng.random(5000) < 0.1).astype(int)
    classes = rng.choice(3, 5000, p=[0.6, 0.3, 0.1])
    is_wrong = rng.random(5000) < np.where(groups, 0.35, 0.1)
    clusters = (classes + 1 + is_wrong) % 3
    truth = pd.Series(is_wrong).groupby(groups).mean()
    covered, found = [], []
    for _ in range(60):
        rows, weights = review.draw(rng, clusters, groups, 200)
        errors = metrics.examine(
            clusters[rows], groups[rows], classes[rows], sample_weight=weights
        )["errors"]
        for group in errors["groups"]:
            covered.append(group["interval"][0] <= truth[group["group"]] <= group["interval"][1])
        found.append(errors["gap"]["group"] == 1 and errors["gap"]["interval"][0] > 0)
    assert np.mean(covered) >= 0.92 and np.mean(found) > 0.9
