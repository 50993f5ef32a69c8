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
        """Returns the views of Grill et al. (2020), without their blur and change of hue."""
        none = cls._make([0.0] * len(cls._fields))
        return none._replace(aspect=0.29, flip=0.5, crop=0.7, color=0.4, solarize=0.1)


def augment(key: Array, x: Array, strength: Augmentation) -> Array:
    """Makes one random view of each row.

    Args:
        key: Draws the views.
        x: [n, h, w, c] images in [-0.5, 0.5], or [n, p] vectors.
        strength: How far a view may stray.

    Returns:
        Views of the same shape.
    """
    if x.ndim == 2:
        return x + strength.noise * jax.random.normal(key, x.shape, x.dtype)
    warp_key, *keys = jax.random.split(key, 4)
    affine_key, elastic_key, *more = jax.random.split(warp_key, 4)
    # On a CPU each call for random numbers is a loop, and slow to compile unless it is flat.
    draw = jax.vmap(lambda key: jax.random.uniform(key, (6 * len(x),)).reshape(6, -1, 1, 1))
    affine, flip, crop, erase, tone, color = draw(jnp.stack([affine_key, *more, *keys]))

    field = _smooth_field(elastic_key, *x.shape[:3])
    x = _warp(x, 2 * affine - 1, flip[0], crop[:3], field, strength)
    x = _erase(x, 2 * erase[:3] - 1, strength.erase)
    x = _shift_tone(x, strength.tone * (2 * tone[0, ..., None] - 1))
    return _recolor(x, color[:5, ..., None], strength)


def _warp(
    x: Array, affine: Array, flip: Array, crop: Array, field: Array, strength: Augmentation
) -> Array:
    """`affine` has six draws from -1 to 1 for each image; `flip` one, and `crop` three, from 0."""
    _, height, width, _ = x.shape
    turn, zoom, aspect, shear, down, right = affine
    area, top, left = crop

    rows = jnp.arange(height)[:, None] - (height - 1) / 2
    columns = (jnp.arange(width) - (width - 1) / 2) * jnp.where(flip < strength.flip, -1, 1)
    side = jnp.sqrt(1 - strength.crop * area)
    down = strength.shift * down + (1 - side) * (top - 0.5)
    right = strength.shift * right + (1 - side) * (left - 0.5)
    scale = side * jnp.exp(strength.zoom * zoom)
    v = rows * scale
    u = (columns + strength.shear * shear * rows) * scale * jnp.exp(strength.aspect * aspect)
    cos, sin = jnp.cos(strength.rotation * turn), jnp.sin(strength.rotation * turn)
    warp = strength.elastic * field
    return bilinear(
        x,
        sin * u + cos * v + (0.5 + down + warp[0]) * (height - 1),
        cos * u - sin * v + (0.5 + right + warp[1]) * (width - 1),
    )


def _erase(x: Array, draws: Array, largest: ArrayLike) -> Array:
    _, height, width, _ = x.shape
    down, right, size = draws
    rows = jnp.abs(jnp.linspace(-0.5, 0.5, height)[:, None] - 0.35 * down)
    columns = jnp.abs(jnp.linspace(-0.5, 0.5, width) - 0.35 * right)
    # A third of the patches are of full size, and a seventh of the views stay whole.
    covered = 2 * jnp.maximum(rows, columns) < largest * jnp.minimum(size + 0.7, 1)
    return jnp.where(covered[..., None], x.mean((1, 2), keepdims=True), x)


def _shift_tone(x: Array, log_odds: Array) -> Array:
    """Black and white stay as they are, and lighter pixels stay lighter."""
    light = (0.5 + x) * jnp.exp(log_odds)
    return light / (light + 0.5 - x) - 0.5


def _recolor(x: Array, draws: Array, strength: Augmentation) -> Array:
    brightness, contrast, saturation = 1 + strength.color * (2 * draws[:3] - 1)
    y = (x + 0.5) * brightness
    gray, mean = y.mean(3, keepdims=True), y.mean((1, 2, 3), keepdims=True)
    y = gray + (y - gray) * saturation * (draws[3] >= strength.color / 2)
    x = jnp.where(strength.color != 0, (mean + (y - mean) * contrast).clip(0, 1) - 0.5, x)
    return jnp.where(draws[4] < strength.solarize, -jnp.abs(x), x)


def _smooth_field(key: Array, n: int, height: int, width: int) -> Array:
    """[2, n, h, w] cubic interpolation of a coarse grid of standard normals."""
    coarse = jax.random.normal(key, (2 * n * _ELASTIC_GRID**2,))
    coarse = coarse.reshape(2, n, _ELASTIC_GRID, _ELASTIC_GRID)
    return jax.image.resize(coarse, (2, n, height, width), "cubic")


def bilinear(images: Array, rows: Array, columns: Array) -> Array:
    """Reads images between their pixels, and repeats the border outside.

    This is `map_coordinates` with one flat index, which on a CPU takes half the time.

    Args:
        images: [n, h, w, c] images.
        rows: [n, h, w] real row coordinates.
        columns: [n, h, w] real column coordinates.

    Returns:
        [n, h, w, c] interpolated values.
    """
    n, height, width, channels = images.shape
    rows, columns = jnp.clip(rows, 0, height - 1), jnp.clip(columns, 0, width - 1)
    top = jnp.clip(rows.astype(jnp.int32), 0, height - 2)
    left = jnp.clip(columns.astype(jnp.int32), 0, width - 2)
    down, across = (rows - top)[..., None], (columns - left)[..., None]
    corner = (jnp.arange(n)[:, None, None] * height + top) * width + left
    pixels = images.reshape(-1, channels)

    def read(offset: int) -> Array:
        return pixels[offset:].at[corner].get(mode="promise_in_bounds", wrap_negative_indices=False)

    upper = read(0) * (1 - across) + read(1) * across
    lower = read(width) * (1 - across) + read(width + 1) * across
    return upper * (1 - down) + lower * down
