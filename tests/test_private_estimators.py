"""`PrivateSegments` as a scikit-learn estimator, which takes nothing but noisy sums from X."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import estimator_checks

from fairjax import hierarchy
from fairjax.errors import InputError
from fairjax.estimators import PrivateSegments

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

CONFLICTS_WITH_PRIVACY = {
    "check_clustering": "It reads labels_, which would tell of each row.",
    "check_fit_idempotent": "It wants two fits to agree, and secure noise is never repeated.",
}
CHECKED = PrivateSegments(2, bounds=(-200, 200))  # The checks' data lie within these.

CLASSES = np.arange(3000) % 2
POINTS = np.random.default_rng(0).normal(6 * CLASSES[:, None], 1, (3000, 2))
SCHEMA = {
    "fields": [
        {"name": name, "type": "number", "constraints": {"minimum": -4, "maximum": 10}}
        for name in "ab"
    ]
}


@pytest.mark.long
@estimator_checks.parametrize_with_checks(
    [CHECKED], expected_failed_checks=lambda _: CONFLICTS_WITH_PRIVACY
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_methods_sample_order_invariance,
        estimator_checks.check_methods_subset_invariance,
    ],
)
def test_the_checks_that_scikit_learn_leaves_out_for_a_random_estimator(check):
    check("PrivateSegments", CHECKED)


@pytest.mark.parametrize(
    "public", [{"bounds": (-4, 10)}, {"bounds": ([-4, -5], [10, 11])}, {"schema": SCHEMA}]
)
def test_an_array_is_clustered_within_public_bounds_and_no_row_is_kept(public):
    estimator = PrivateSegments(2, epsilon=5, **public)
    labels = estimator.fit_predict(POINTS)
    assert adjusted_rand_score(CLASSES, labels) > 0.95
    assert estimator.publication_.public.bounds[0].tolist() == [-4, 10]
    assert estimator.publication_.privacy["private"] and not hasattr(estimator, "labels_")
    pickled = pickle.dumps(estimator)
    np.testing.assert_array_equal(pickle.loads(pickled).predict(POINTS.tolist()), labels)
    # A tenth of the rows leaves as much behind, and a second fit has other noise.
    assert abs(len(pickle.dumps(clone(estimator).fit(POINTS[:300]))) - len(pickled)) < 500
    centers = estimator.publication_.released.centers
    assert (clone(estimator).fit(POINTS).publication_.released.centers != centers).any()


@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e300, None, "text", 1j, {"key": 1}])
def test_no_one_cell_makes_a_fit_fail(cell):
    rows = [[cell, 0], *POINTS.tolist()]
    estimator = PrivateSegments(2, bounds=(-4, 10), epsilon=5).fit(rows)
    assert adjusted_rand_score(CLASSES, estimator.predict(POINTS)) > 0.95


def test_a_schema_names_the_features_and_a_column_outside_it_leaves_no_trace():
    records = [{"b": b, "a": a} for a, b in POINTS.tolist()]
    records[0]["rare_diagnosis"] = True
    estimator = PrivateSegments(2, schema=SCHEMA, epsilon=5).fit(records)
    assert estimator.feature_names_in_.tolist() == ["a", "b"] and estimator.n_features_in_ == 2
    assert b"rare_diagnosis" not in pickle.dumps(estimator)
    assert adjusted_rand_score(CLASSES, estimator.predict(pd.DataFrame(records))) > 0.95


@pytest.mark.parametrize(
    ("parameters", "rows", "cause"),
    [
        ({}, POINTS, "Give schema=, or bounds="),
        ({"schema": SCHEMA, "bounds": (0, 1)}, POINTS, "not both"),
        ({"bounds": (1, 0)}, POINTS, "low below high"),
        ({"bounds": (0, np.inf)}, POINTS, "low below high"),
        ({"bounds": 5}, POINTS, "low below high"),
        ({"bounds": ([0, 0, 0], 1)}, POINTS, "each of the 2 columns"),
        ({"bounds": (0, 1), "sensitive": "x0"}, POINTS, "every column is a feature"),
        ({"bounds": (0, 1)}, [{"a": 1}], "keys of records"),
        ({"schema": SCHEMA}, POINTS[:, :1], "the schema has 2 fields"),
    ],
)
def test_a_mistake_is_refused_before_the_charge(parameters, rows, cause, tmp_path):
    budget = hierarchy.Budget.open(tmp_path / "budget.json", 5, 1e-5)
    estimator = PrivateSegments(2, budget=budget, **parameters)
    with pytest.raises(InputError, match=cause):
        estimator.fit(rows)
    assert not budget.statement().releases
    with pytest.raises(NotFittedError):
        estimator.predict(rows)


def test_clones_charge_one_budget_and_a_single_segment_is_free(tmp_path):
    budget = hierarchy.Budget.open(tmp_path / "budget.json", 1.5, 1e-5)
    estimator = PrivateSegments(2, bounds=(-4, 10), budget=budget)
    clone(estimator).fit(POINTS)
    with pytest.raises(hierarchy.BudgetError):
        clone(estimator).fit(POINTS)
    assert not estimator.set_params(n_clusters=1).fit_predict(POINTS).any()
    assert budget.statement().spent == (1, 1e-6)
