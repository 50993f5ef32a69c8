import pickle
from unittest import mock

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairjax import fair
from fairjax.errors import InputError
from fairjax.estimators import FairClustering, PrivateHierarchy

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


class InTwoGroups(FairClustering):
    """scikit-learn's checks know of no groups, so the rows are dealt into two.

    Some also ask for one cluster, where fairness has no meaning, and get two.
    """

    def fit(self, X, y=None, *, sensitive_features=None):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        with mock.patch.object(self, "n_clusters", max(self.n_clusters, 2)):
            return super().fit(X, y, sensitive_features=np.arange(rows) % 2)


def not_applying(estimator):
    if isinstance(estimator, FairClustering):
        reason = "It takes whatever has predict_proba for a classifier."
        return {f"check_estimator_sparse_{kind}": reason for kind in ("array", "matrix")}
    return {
        "check_clustering": "It passes features, where the estimator takes similarities.",
        "check_estimators_nan_inf": "It passes no square matrix.",
    }


@parametrize_with_checks(
    [
        InTwoGroups(2),
        InTwoGroups(2, method="kmeans"),
        PrivateHierarchy(epsilon=30, sensitivity=1e-5, protect="weight", method="shift"),
    ],
    expected_failed_checks=not_applying,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def settings(quick):
    return {"n_clusters": 3, "config": quick, "random_state": 0}


def test_it_is_fit_and_survives_clone_and_pickle(blobs, blob_model, settings):
    x, groups, _ = blobs
    estimator = clone(FairClustering(**settings)).fit(x, sensitive_features=groups)
    again = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(again.predict_proba(x), fair.assign(blob_model, x))
    np.testing.assert_array_equal(again.transform(x), fair.embed(blob_model, x))
    np.testing.assert_array_equal(again.predict(x), estimator.labels_)
    with pytest.raises(InputError, match="Give sensitive_features"):
        clone(estimator).fit(x)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.dok_matrix])
def test_sparse_rows_give_what_dense_ones_do(blobs, kind):
    estimator, (x, groups, _) = FairClustering(3, method="kmeans", random_state=0), blobs
    found, expected = (
        clone(estimator).fit(rows, sensitive_features=groups) for rows in (kind(x), x)
    )
    np.testing.assert_allclose(found.predict_proba(kind(x)), expected.predict_proba(x), atol=1e-6)


def test_a_dataframe_may_hold_text_and_its_own_groups(blobs):
    x, groups, labels = blobs
    frame = pd.DataFrame({"a": x[:, 0], "job": np.array([*"xyz"])[labels], "sex": groups})
    estimator = FairClustering(3, method="kmeans", random_state=4).set_output(transform="pandas")
    found = estimator.fit_predict(frame, sensitive_features="sex")
    model = fair.fit(jax.random.key(4), frame, "sex", {"k": 3, "method": "kmeans"})
    assert found.tolist() == fair.assign(model, frame).argmax(1).tolist()
    assert estimator.predict(frame[["job", "a"]]).tolist() == found.tolist()
    assert estimator.transform(frame).columns.tolist() == [f"fairclustering{i}" for i in range(3)]
    assert estimator.score(frame) < estimator.score(frame[["job", "a"]])  # It finds the groups.


@pytest.mark.parametrize("method", ["equalized", "kmeans"])
def test_cluster_centers_are_in_the_units_of_the_rows(blobs, method):
    x, groups, _ = blobs
    estimator = FairClustering(3, method=method, random_state=0).fit(x, sensitive_features=groups)
    means = [x[estimator.labels_ == cluster].mean(0) for cluster in range(3)]
    np.testing.assert_allclose(estimator.cluster_centers_, means)
    assert estimator.predict(estimator.cluster_centers_).tolist() == [0, 1, 2]


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_over_a_pipeline_finds_the_number_of_blobs_without_labels(blobs, routing):
    x, groups, _ = blobs
    pipeline = make_pipeline(StandardScaler(), FairClustering(method="kmeans", random_state=0))
    search = GridSearchCV(
        pipeline, {"fairclustering__n_clusters": [9, 3]}, cv=2, error_score="raise"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(x, **{"fairclustering__" * (not routing) + "sensitive_features": groups})
        assert np.bincount(search.predict(x)).tolist() == [80] * 3


def test_the_callers_order_is_answered_in_but_not_kept_and_the_noise_is_never_seeded():
    names = [*"zayb"]
    similar = [[0, 90, 1, 1], [90, 0, 1, 1], [1, 1, 0, 90], [1, 1, 90, 0]]
    frame = pd.DataFrame(similar, names, names)
    estimator = PrivateHierarchy(epsilon=5, protect="weight", random_state=0)
    for x in (frame, frame[sorted(names)], nx.from_pandas_adjacency(frame)):
        labels = (found := clone(estimator)).fit_predict(x)
        assert (labels == labels[0]).tolist() == [True, True, False, False]
        found = pickle.loads(pickle.dumps(found))
        assert found.nodes_ == tuple("abyz")
        assert (found.labels_ == found.labels_[0]).tolist() == [True, False, False, True]
        assert found.tree_.privacy["private"] and found.tree_.privacy["epsilon"] == 5
    heights = {clone(estimator).fit(frame).tree_.linkage[:, 2].sum() for _ in range(4)}
    assert len(heights) > 1
