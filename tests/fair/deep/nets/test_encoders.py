import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from fairjax.fair.deep.nets import layers
from fairjax.fair.deep.nets.encoders import CNN, Spherical
from fairjax.fair.deep.nets.layers import GroupBatchNorm

KEY = jax.random.key(0)


def test_group_norm_standardizes_each_group():
    groups = np.arange(12) % 2
    x = jax.random.normal(KEY, (12, 3, 2)) * (1 + 4 * groups[:, None, None]) + groups[:, None, None]
    y, _ = GroupBatchNorm().init_with_output(KEY, x, jax.nn.one_hot(groups, 3))
    for group in (0, 1):
        cell = x[groups == group]
        expected = (cell - cell.mean((0, 1))) / cell.std((0, 1))
        np.testing.assert_allclose(y[groups == group], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 21, 3), (2, 30, 4)])
def test_the_cnn_sees_every_pixel(shape):
    encoder = Spherical(CNN(32), 32)
    x, groups = jax.random.normal(KEY, (16, *shape)), jnp.eye(2)[jnp.arange(16) % 2]

    @jax.jit
    @jax.grad
    def gradient(x):
        return encoder.apply(encoder.init(KEY, x, groups), x, groups)[:, 0].sum()

    assert np.abs(gradient(x)).sum(0).min() > 0


@pytest.mark.parametrize(("size", "stride"), [(1, 2), (2, 2), (3, 1), (3, 2), (7, 3)])
def test_convolution_by_a_product_matches_xlas(size, stride):
    x, padding = np.random.default_rng(0).normal(size=(2, 9, 12, 3)), [(1, 2), (0, 1)]

    class Layer(nn.Module):
        @nn.compact
        def __call__(self, x):
            return layers.convolve(x, 4, size, stride, padding, "layer")

    found, variables = jax.jit(Layer().init_with_output)(KEY, x)
    xlas = nn.Conv(4, (size, size), stride, padding, use_bias=False)
    assert "conv_general" not in str(jax.make_jaxpr(Layer().apply)(variables, x))
    np.testing.assert_allclose(
        found, xlas.apply({"params": variables["params"]["layer"]}, x), atol=1e-5
    )
