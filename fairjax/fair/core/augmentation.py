"""Random views of an input."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_ELASTIC_GRID = 4


class Augmentation(NamedTuple):
    """How far a view may stray. Lengths are shares of the image's side.

    Attributes:
        rotation: Largest turn, in radians.
        zoom: Largest log of the change in size.
        aspect: Largest log of the change in width alone.
        shear: Largest slant.
        shift: Largest translation.
        elastic: Standard deviation of a smooth random displacement.
        erase: Largest side of a patch that is painted over in the image's mean color.
        tone: Largest log-odds by which mid-tones are lightened or darkened.
        noise: For vectors, the standard deviation of added noise, in z-scores.
        flip: Chance of mirroring left and right.
        crop: Largest share of the area that a crop leaves out.
        color: Largest change in brightness, contrast and saturation; and twice the chance of gray.
        solarize: Chance that all above mid-gray is inverted.
    """

    rotation: ArrayLike = 0.3
    zoom: ArrayLike = 0.12
    aspect: ArrayLike = 0.15
    shear: ArrayLike = 0.2
    shift: ArrayLike = 0.06
    elastic: ArrayLike = 0.02
    erase: ArrayLike = 0.45
    tone: ArrayLike = 1.5
    noise: ArrayLike = 0.2
    flip: ArrayLike = 0.0
    crop: ArrayLike = 0.0
    color: ArrayLike = 0.0
    solarize: ArrayLike = 0.0

    @classmethod
    def byol(cls) -> "Augmentation":
        """The views of Grill et al. (2020), without their blur and their turn of the hue."""
        none = cls._make([0.0] * len(cls._fields))
        return none._replace(aspect=0.29, flip=0.5, crop=0.7, color=0.4, solarize=0.1)


def augment(key: Array, x: Array, strength: Augmentation) -> Array:
    """One random view of each of [n, h, w, c] images in [-0.5, 0.5], or of [n, p] vectors."""
    if x.ndim == 2:
        return x + strength.noise * jax.random.normal(key, x.shape, x.dtype)
    warp_key, erase_key, tone_key = jax.random.split(key, 3)
    x = _erase(erase_key, _warp(warp_key, x, strength), strength.erase)
    return _recolor(jax.random.fold_in(key, 3), _shift_tone(tone_key, x, strength.tone), strength)


def _warp(key: Array, x: Array, strength: Augmentation) -> Array:
    n, height, width, _ = x.shape
    affine_key, elastic_key = jax.random.split(key)
    turn, zoom, aspect, shear, down, right = jax.random.uniform(affine_key, (6, n, 1, 1), minval=-1)

    rows = jnp.arange(height)[:, None] - (height - 1) / 2
    mirrored = jax.random.bernoulli(jax.random.fold_in(key, 2), strength.flip, (n, 1, 1))
    columns = (jnp.arange(width) - (width - 1) / 2) * jnp.where(mirrored, -1, 1)
    area, top, left = jax.random.uniform(jax.random.fold_in(key, 3), (3, n, 1, 1))
    side = jnp.sqrt(1 - strength.crop * area)
    down, right = (
        strength.shift * a + (1 - side) * (b - 0.5) for a, b in ((down, top), (right, left))
    )
    scale = side * jnp.exp(strength.zoom * zoom)
    v = rows * scale
    u = (columns + strength.shear * shear * rows) * scale * jnp.exp(strength.aspect * aspect)
    cos, sin = jnp.cos(strength.rotation * turn), jnp.sin(strength.rotation * turn)
    warp = strength.elastic * _smooth_field(elastic_key, n, height, width)
    return bilinear(
        x,
        sin * u + cos * v + (0.5 + down + warp[0]) * (height - 1),
        cos * u - sin * v + (0.5 + right + warp[1]) * (width - 1),
    )


def _erase(key: Array, x: Array, largest: ArrayLike) -> Array:
    n, height, width, _ = x.shape
    down, right, size = jax.random.uniform(key, (3, n, 1, 1), minval=-1)
    rows = jnp.abs(jnp.linspace(-0.5, 0.5, height)[:, None] - 0.35 * down)
    columns = jnp.abs(jnp.linspace(-0.5, 0.5, width) - 0.35 * right)
    # A third of the patches are of full size, and a seventh of the views stay whole.
    covered = 2 * jnp.maximum(rows, columns) < largest * jnp.minimum(size + 0.7, 1)
    return jnp.where(covered[..., None], x.mean((1, 2), keepdims=True), x)


def _shift_tone(key: Array, x: Array, largest: ArrayLike) -> Array:
    """Black and white stay as they are, and lighter pixels stay lighter."""
    light = (0.5 + x) * jnp.exp(largest * jax.random.uniform(key, (len(x), 1, 1, 1), minval=-1))
    return light / (light + 0.5 - x) - 0.5


def _recolor(key: Array, x: Array, strength: Augmentation) -> Array:
    draws = jax.random.uniform(key, (5, len(x), 1, 1, 1))
    brightness, contrast, saturation = 1 + strength.color * (2 * draws[:3] - 1)
    y = (x + 0.5) * brightness
    gray, mean = y.mean(3, keepdims=True), y.mean((1, 2, 3), keepdims=True)
    y = gray + (y - gray) * saturation * (draws[3] >= strength.color / 2)
    x = jnp.where(strength.color != 0, (mean + (y - mean) * contrast).clip(0, 1) - 0.5, x)
    return jnp.where(draws[4] < strength.solarize, -jnp.abs(x), x)


def _smooth_field(key: Array, n: int, height: int, width: int) -> Array:
    """[2, n, h, w] cubic interpolation of a coarse grid of standard normals."""
    coarse = jax.random.normal(key, (2, n, _ELASTIC_GRID, _ELASTIC_GRID))
    return jax.image.resize(coarse, (2, n, height, width), "cubic")


def bilinear(images: Array, rows: Array, columns: Array) -> Array:
    """Reads [n, h, w, c] images at [n, h, w] real coordinates, repeating the border outside.

    This is `map_coordinates` with one flat index, which on a CPU takes half the time.
    """
    n, height, width, channels = images.shape
    rows, columns = jnp.clip(rows, 0, height - 1), jnp.clip(columns, 0, width - 1)
    top = jnp.clip(rows.astype(jnp.int32), 0, height - 2)
    left = jnp.clip(columns.astype(jnp.int32), 0, width - 2)
    down, across = (rows - top)[..., None], (columns - left)[..., None]
    corner = (jnp.arange(n)[:, None, None] * height + top) * width + left
    pixels = images.reshape(-1, channels)

    def read(offset: int) -> Array:
        return pixels.at[corner + offset].get(mode="promise_in_bounds", wrap_negative_indices=False)

    upper = read(0) * (1 - across) + read(1) * across
    lower = read(width) * (1 - across) + read(width + 1) * across
    return upper * (1 - down) + lower * down
