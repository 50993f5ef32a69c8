"""Encoders, and the decoder of the methods that reconstruct their input.

An encoder is called with [n, ...] prepared inputs and their [n, groups] membership. That is one-hot
if the model sees each row's group, and else one column of ones.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from fairjax.fair.array_api import fill_blanks
from fairjax.fair.deep.nets.backbones import BLOCKS, ResNet50
from fairjax.fair.deep.nets.layers import GroupBatchNorm, convolve
from fairjax.fair.objective.losses import unit_length

_FLATTENED_SIDE = 28


class MLP(nn.Module):
    """Two dense layers, of 2 * width and width units."""

    width: int

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        x = x.reshape(len(x), -1)
        for features in (2 * self.width, self.width):
            x = nn.relu(GroupBatchNorm()(nn.Dense(features, use_bias=False)(x), membership))
        return x


class CNN(nn.Module):
    """Two strided convolutions and a dense layer. Long strides keep it affordable on a CPU."""

    width: int

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        stride = max(1, round(max(x.shape[1:3]) / 9))
        layers = (self.width // 8, 2 * stride + 1, stride), (self.width // 4, 2, 2)
        for layer, (features, size, step) in enumerate(layers):
            # Just enough padding that no row or column goes unseen.
            extra = [max(size - side, (size - side) % step) for side in x.shape[1:3]]
            padding = [(pad // 2, pad - pad // 2) for pad in extra]
            x = convolve(x, features, size, step, padding, f"Conv_{layer}")
            x = nn.relu(GroupBatchNorm()(x, membership))
        x = nn.Dense(self.width, use_bias=False)(x.reshape(len(x), -1))
        return nn.relu(GroupBatchNorm()(x, membership))


class PooledResNet50(ResNet50):
    """The pooled outputs of some of ResNet-50's blocks, side by side. The last block has 2,048."""

    blocks: tuple[int, ...] = (BLOCKS,)

    def __call__(self, x: Array, membership: Array) -> Array:  # type: ignore[override]
        return jnp.hstack(super().__call__(x, membership, self.blocks))


class Spherical(nn.Module):
    """A backbone, then any projection to `size`, normalized and brought onto the unit sphere."""

    backbone: nn.Module
    size: int | None

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        x = self.backbone(x, membership)
        if self.size:
            x = nn.Dense(self.size, use_bias=False, name="projection")(x)
        normalize = GroupBatchNorm(affine=False, name="projection_norm")
        return unit_length(normalize(x.astype(jnp.float32), membership))


class Linear(nn.Module):
    """A linear map that starts as the identity, onto the unit sphere."""

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        return unit_length(x @ self.param("map", lambda _: jnp.eye(x.shape[1])))


class Residual(nn.Module):
    """A correction that starts at zero, added to any `Embedding` among its params as "start"."""

    width: int
    size: int
    group_norm: bool

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        normalized_by = membership if self.group_norm else jnp.ones((len(x), 1))
        hidden = MLP(self.width, name="backbone")(fill_blanks(x), normalized_by)
        project = nn.Dense(self.size, kernel_init=nn.initializers.zeros, name="projection")
        # Scaled down, or Adam's first steps would scatter the clusters.
        correction = project(hidden) / math.sqrt(self.width)
        if not self.has_variable("params", "start"):
            return correction
        with jax.default_matmul_precision("highest"):
            return self.get_variable("params", "start")(x, membership.argmax(1)) + correction


class Decoder(nn.Module):
    """Maps embeddings to inputs of `shape`, as [n, p] or [n, pixels, channels]."""

    width: int
    shape: tuple[int, ...]
    depth: int = 1

    @nn.compact
    def __call__(self, hidden: Array) -> Array:
        for _ in range(self.depth):
            hidden = nn.relu(nn.Dense(self.width)(hidden))
        small = nn.initializers.variance_scaling(0.01, "fan_in", "truncated_normal")
        decoded = nn.Dense(math.prod(self.shape), kernel_init=small)(hidden)
        has_color = len(self.shape) == 3 and self.shape[2] > 1
        return decoded.reshape(len(decoded), -1, self.shape[2]) if has_color else decoded


def flattened(x: Array) -> Array:
    """Returns prepared rows as [n, p] vectors. Large images are made small first."""
    if x.ndim == 4:
        x = jax.image.resize(x, (len(x), *np.minimum(x.shape[1:], _FLATTENED_SIDE)), "linear")
    return x.reshape(len(x), -1)
