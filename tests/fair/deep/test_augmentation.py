import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from fairjax.fair.deep import augmentation

KEY = jax.random.key(0)


def test_bilinear_matches_scipy():
    rng = np.random.default_rng(0)
    images, where = rng.uniform(size=(2, 5, 7, 3)), rng.uniform(-2, 9, (2, 2, 5, 7))
    result = augmentation.bilinear(jnp.asarray(images), *where)
    expected = ndimage.map_coordinates(images[1, ..., 2], where[:, 1], order=1, mode="nearest")
    np.testing.assert_allclose(result[1, ..., 2], expected, atol=1e-5)


def test_augmentation_moves_pixels_and_keeps_their_polarity():
    x = jax.random.uniform(KEY, (4, 9, 12, 1), minval=0.35, maxval=0.5)
    augment = jax.jit(augmentation.augment)
    np.testing.assert_allclose(augment(KEY, x, augmentation.Augmentation(*[0.0] * 9)), x, atol=1e-5)
    view = augment(KEY, x, augmentation.Augmentation())
    assert np.abs(view - x).mean() > 0.02
    assert 0 < view.min() < view.max() <= 0.5
