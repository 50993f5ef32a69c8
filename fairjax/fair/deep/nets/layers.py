"""Convolution and pooling that are fast on a CPU too, and batch normalization for each group.

XLA's own convolution is slow there on small maps (60 times too slow on those of 2 x 2), in its
gradient, and under vmap. One matrix product of the patches has none of those faults.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

Padding = Sequence[tuple[int, int]]

_SMALL_MAP = 14  # Larger outputs have too many patches to copy.


def convolve(x: Array, features: int, size: int, stride: int, padding: Padding, name: str) -> Array:
    """A convolution layer, without bias, on [n, h, w, c] maps. Call it inside a Flax module."""
    has_few_patches = size == 1 or max(x.shape[1:3]) <= _SMALL_MAP * stride
    by_product = jax.default_backend() == "cpu" and has_few_patches
    return nn.Conv(
        features,
        (size, size),
        stride,
        padding,
        use_bias=False,
        dtype=x.dtype,
        conv_general_dilated=_by_product if by_product else None,
        name=name,
    )(x)


def _by_product(
    x: Array, kernel: Array, strides: Sequence[int], padding: Padding, **_: Any
) -> Array:
    """`lax.conv_general_dilated` with a square kernel and stride."""
    patches = _patches(jnp.pad(x, ((0, 0), *padding, (0, 0))), len(kernel), strides[0])
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], -1)


def _patches(x: Array, size: int, stride: int) -> Array:
    """[n, rows, columns, ...] windows of [n, h, w, c] maps, in the order of a kernel's entries."""
    n, height, width, channels = x.shape
    rows, columns = (height - size) // stride + 1, (width - size) // stride + 1
    if size == stride:
        tiles = x[:, : rows * size, : columns * size].reshape(n, rows, size, columns, -1)
        return tiles.swapaxes(2, 3)
    if size > 3:  # One slice for each entry of so large a kernel would be slow to compile.
        down, across = (np.arange(m)[:, None] * stride + np.arange(size) for m in (rows, columns))
        places = down[:, None, :, None] * width + across[None, :, None, :]
        return x.reshape(n, -1, channels)[:, places]
    return jnp.concatenate(_shifted(x, size, stride), axis=-1)


def _shifted(x: Array, size: int, stride: int) -> list[Array]:
    """For each place in a window, the [n, rows, columns, c] values that all windows have there."""
    down, across = (side - size + 1 for side in x.shape[1:3])
    places = np.ndindex(size, size)
    return [x[:, i : i + down : stride, j : j + across : stride] for i, j in places]


def max_pool(x: Array, size: int, stride: int) -> Array:
    """The largest value in each window of [n, h, w, c] maps, padded by half a window."""
    margin = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=-jnp.inf)
    return functools.reduce(jnp.maximum, _shifted(x, size, stride))


class GroupBatchNorm(nn.Module):
    """Batch normalization with statistics for each group, and one shared scale and offset.

    There is no running average. Statistics are the batch's whenever the "statistics" collection
    is mutable, and the stored ones otherwise.
    """

    affine: bool = True

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        """Normalizes [n, ..., c] activations, given [n, groups] one-hot rows."""
        shape = membership.shape[1], x.shape[-1]
        mean = self.variable("statistics", "mean", jnp.zeros, shape)
        variance = self.variable("statistics", "variance", jnp.ones, shape)
        is_batch = self.is_mutable_collection("statistics")
        # bfloat16 can't sum a batch. And XLA is slow on a CPU with more axes, or one of size 1.
        y = (x.reshape(len(x), -1, x.shape[-1]) if x.ndim > 2 else x).astype(jnp.float32)
        # The mean may be many deviations from zero, so it comes off before anything is squared.
        if is_batch:
            mean.value = _group_means(y, membership)
        y -= _of_each_row(mean.value, membership, y.ndim)
        if is_batch:
            variance.value = _group_means(jnp.square(y), membership)

        scale = jax.lax.rsqrt(variance.value + 1e-5)
        if self.affine:
            scale *= self.param("scale", nn.initializers.ones, shape[1:])
        y *= _of_each_row(scale, membership, y.ndim)
        if self.affine:
            y += self.param("offset", nn.initializers.zeros, shape[1:])
        return y.reshape(x.shape).astype(x.dtype)


def _group_means(x: Array, membership: Array) -> Array:
    """[groups, c] of [n, ..., c]. A GPU's products would drop digits that matter here."""
    average = membership.T / jnp.maximum(membership.sum(0), 1)[:, None]
    return jnp.matmul(average, x.mean(tuple(range(1, x.ndim - 1))), precision="highest")


def _of_each_row(values: Array, membership: Array, ndim: int) -> Array:
    """[groups, c] values, in a shape that gives each row of a batch those of its own group."""
    if len(values) > 1:
        values = jnp.matmul(membership, values, precision="highest")
    return jnp.expand_dims(values, tuple(range(1, ndim - 1)))
