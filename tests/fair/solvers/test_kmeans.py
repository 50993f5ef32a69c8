import jax
import numpy as np
import pytest
from scipy.spatial import distance

from fairjax import fair
from fairjax.fair.data import make_data
from fairjax.fair.solvers import kmeans

KEY = jax.random.key(0)


def test_the_span_keeps_every_assignment_and_has_unit_spread():
    x = np.random.default_rng(0).normal(size=(300, 20)).astype(np.float32)
    rule = kmeans.fit(KEY, make_data(x, np.zeros(300, int), 1), 4)
    distances = distance.cdist(x @ rule.embedding.matrix, rule.centers / rule.radius, "sqeuclidean")
    clusters = distances.argmin(1)
    means = [x[clusters == cluster].mean(0) for cluster in range(4)]
    np.testing.assert_array_equal(distance.cdist(x, means).argmin(1), clusters)
    assert distances.min(1).mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_kmeans_takes_fewer_distinct_rows_than_clusters(distinct):
    x, groups = np.eye(3)[np.arange(60) % distinct], np.arange(60) // 30
    probs = fair.assign(fair.fit(KEY, x, groups, {"k": 3, "method": "kmeans"}), x)
    assert np.isfinite(probs).all() and len(set(probs.argmax(1))) == distinct
