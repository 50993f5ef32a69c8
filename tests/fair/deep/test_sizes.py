import jax
import numpy as np
import pytest
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_sample_images

from fairjax import metrics
from fairjax.fair.deep import sizes
from fairjax.images.photographs import are_photographs


@pytest.mark.parametrize(("counts", "differ"), [([300] * 4, False), ([900, 180, 60, 60], True)])
def test_kmeans_is_replaced_only_where_it_splits_a_large_class(counts, differ):
    rng, labels = np.random.default_rng(0), np.repeat(range(4), counts)
    # A contrastive encoder gives each class room in proportion to its size.
    spreads = 0.25 * np.array(counts)[labels, None] / 600
    places = (
        np.array([[0, 0], [3, 0], [3, 0.5], [3.5, 0.25]])
        if differ
        else 2 * np.eye(4, 2) - np.eye(4, 2, -2)
    )
    points = np.c_[places[labels] + spreads * rng.normal(size=(1200, 2)), np.full(1200, 9)]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    centers = KMeans(4, n_init=5, random_state=rng.integers(2**31)).fit(points).cluster_centers_
    found = sizes.unequal(jax.random.key(0), points, centers)
    assert found.is_better == differ
    assert metrics.audit(np.asarray(found.clusters), np.arange(1200) % 2, labels)["accuracy"] > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_equal_classes_are_kept_though_two_overlap_and_one_has_two_forms(seed):
    places = np.array([[0, 0], [0, 0], [1.8, 0], [1.8, 0], [0, 20], [2.6, 20], [20, 0], [20, 0]])
    noise = np.random.default_rng(seed).normal(size=(1200, 2))
    points = np.c_[np.repeat(places, 150, 0) + noise, np.full(1200, 99)]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    centers = points.reshape(4, 300, 3).mean(1)
    assert not sizes.unequal(jax.random.key(0), points, centers).is_better


@pytest.mark.parametrize("side", [32, 64, 128])
def test_photographs_are_told_from_writing_at_any_size(side):
    def resized(x):
        return np.array([Image.fromarray(own).resize((side, side), Image.BILINEAR) for own in x])

    scenes = [own[top : top + 200, :200] for own in load_sample_images().images for top in (0, 200)]
    assert are_photographs(resized(scenes))
    assert are_photographs(resized(scenes)[..., :1])
    digits = resized((load_digits().images[:99] * 15.9).astype(np.uint8))[..., None]
    assert not are_photographs(digits) and not are_photographs(255 - digits)
