"""The pretrained networks: ResNet-50 and DINOv2."""

import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from fairjax.fair.deep.nets.layers import GroupBatchNorm, convolve, max_pool

BLOCKS = 16

_BLOCKS_IN_STAGE = (3, 4, 6, 3)
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


PATCH, WIDTH = 14, 384

_LAYERS, _HEADS = 12, 6
_TRAINED_GRID = 37  # Patches a side of the images that the positions were learned on.


def _convolution(name: str, x: Array, features: int, size: int, stride: int = 1) -> Array:
    # Padded as in PyTorch. With a stride, "SAME" would shift every map.
    return convolve(x, features, size, stride, [(size // 2, size // 2)] * 2, name)


class Bottleneck(nn.Module):
    """A residual block that narrows to `width` channels, and widens to four times as many."""

    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        def normalize(name: str, x: Array) -> Array:
            return GroupBatchNorm(name=name)(x, membership)

        y = nn.relu(normalize("bn1", _convolution("conv1", x, self.width, 1)))
        y = nn.relu(normalize("bn2", _convolution("conv2", y, self.width, 3, self.stride)))
        y = normalize("bn3", _convolution("conv3", y, 4 * self.width, 1))
        if x.shape != y.shape:
            x = _convolution("downsample_0", x, 4 * self.width, 1, self.stride)
            x = normalize("downsample_1", x)
        return nn.relu(x + y)


class ResNet50(nn.Module):
    """The network up to its average pooling. Parameters are float32 whatever `dtype` computes."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Array, membership: Array, blocks: Sequence[int] = (BLOCKS,)
    ) -> list[Array]:
        """Runs the network, and pools the outputs of some of its blocks.

        Args:
            x: [n, h, w, c] images in [-0.5, 0.5].
            membership: [n, groups] one-hot rows, for normalization.
            blocks: Residual blocks, counted from 1.

        Returns:
            The mean over positions of each named block's output. The last block's is [n, 2048].
        """
        x = _convolution("conv1", imagenet_input(x).astype(self.dtype), 64, 7, stride=2)
        x = nn.relu(GroupBatchNorm(name="bn1")(x, membership))
        x = max_pool(x, 3, stride=2)
        pooled = []
        for stage, length in enumerate(_BLOCKS_IN_STAGE):
            for block in range(length):
                stride = 2 if stage and not block else 1
                x = Bottleneck(64 << stage, stride, name=f"layer{stage + 1}_{block}")(x, membership)
                pooled.append(x.mean((1, 2), jnp.float32))
        return [pooled[block - 1] for block in blocks]  # XLA drops what comes after them.


def imagenet_input(images: Array) -> Array:
    """[n, h, w, 3] z-scores of images in [-0.5, 0.5], as ImageNet's networks take them."""
    return (_to_rgb(images + 0.5) - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_DEVIATION)


def _to_rgb(x: Array) -> Array:
    """Repeats a gray channel, and lays an image with an alpha channel over white."""
    if x.shape[-1] in (2, 4):
        x = 1 + x[..., -1:] * (x[..., :-1] - 1)
    return jnp.broadcast_to(x, (*x.shape[:-1], 3))


class DinoV2(nn.Module):
    """Its layers are named so that `pretrained` can find their weights.

    Products are computed in `dtype`. The tokens between layers, their normalization and the softmax
    stay in float32.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Array) -> Array:
        """The last layer's normalized [n, 1 + patches, 384] tokens.

        Images are [n, h, w, c] in [-0.5, 0.5], with sides that are multiples of 14. The class
        token comes first.
        """
        n, rows, columns = len(images), images.shape[1] // PATCH, images.shape[2] // PATCH
        patches = imagenet_input(images).reshape(n, rows, PATCH, columns, PATCH, 3)
        patches = patches.transpose(0, 1, 3, 5, 2, 4).reshape(n, rows * columns, -1)
        first = self.param("class_token", nn.initializers.zeros, (1, WIDTH))
        positions = self.param("positions", nn.initializers.zeros, (1 + _TRAINED_GRID**2, WIDTH))
        grid = positions[1:].reshape(_TRAINED_GRID, _TRAINED_GRID, WIDTH)
        grid = jnp.einsum("ri,ijd,cj->rcd", _bicubic(rows), grid, _bicubic(columns))
        x = nn.Dense(WIDTH, name="patches")(patches) + grid.reshape(-1, WIDTH)
        x = jnp.concatenate([jnp.broadcast_to(first + positions[0], (n, 1, WIDTH)), x], axis=1)

        for layer in range(_LAYERS):
            x = _Layer(self.dtype, name=f"layer_{layer}")(x)
        return nn.LayerNorm(name="layernorm", use_fast_variance=False)(x)


class _Layer(nn.Module):
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        dense = functools.partial(nn.Dense, dtype=self.dtype)
        y = nn.LayerNorm(name="norm1", use_fast_variance=False)(x)
        query, key, value = (
            dense(WIDTH, name=name)(y).reshape(*x.shape[:2], _HEADS, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = jnp.matmul(query, key.swapaxes(2, 3), preferred_element_type=jnp.float32)
        attention = nn.softmax(scores / math.sqrt(query.shape[-1])).astype(self.dtype)
        y = dense(WIDTH, name="dense")((attention @ value).swapaxes(1, 2).reshape(x.shape))
        x += self.param("layer_scale1", nn.initializers.ones, (WIDTH,)) * y

        y = nn.LayerNorm(name="norm2", use_fast_variance=False)(x)
        y = nn.gelu(dense(4 * WIDTH, name="fc1")(y), approximate=False)
        y = dense(WIDTH, name="fc2")(y)
        return x + self.param("layer_scale2", nn.initializers.ones, (WIDTH,)) * y


def _bicubic(size: int) -> np.ndarray:
    """[size, 37] weights of PyTorch's bicubic resizing. JAX's own has another kernel."""
    places = (np.arange(size)[:, None] + 0.5) * _TRAINED_GRID / size - 0.5
    taps = np.floor(places) + np.arange(-1, 3)
    t, a = np.abs(places - taps), -0.75
    kernel = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    sources = np.eye(_TRAINED_GRID)[taps.clip(0, _TRAINED_GRID - 1).astype(int)]
    return np.einsum("st,sti->si", kernel, sources).astype(np.float32)
