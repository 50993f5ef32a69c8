"""Images: those that stay in their files until they are needed, and what they show."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy
from PIL import Image

_SIDE, _SHADED = 32, 0.025


@dataclasses.dataclass(frozen=True)
class LazyImages:
    """[n, h, w, c] uint8 images, each of which is read only when its rows are asked for.

    Attributes:
        read: From a row's number to its image.
        shape: Of all of them.
        pixel_ranges: What black and white are in "integer" and "float" files of over 8 bits.
    """

    read: Callable[[int], np.ndarray]
    shape: tuple[int, ...]
    pixel_ranges: dict[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    ndim, dtype = 4, np.dtype(np.uint8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        numbers = range(len(self))[rows] if isinstance(rows, slice) else rows
        return np.stack([self.read(row) for row in numbers])

    def take(self, rows: np.ndarray) -> "LazyImages":
        """Some of them, still unread."""
        shape = len(rows), *self.shape[1:]
        return dataclasses.replace(self, read=lambda row: self.read(rows[row]), shape=shape)


def white(images: np.ndarray) -> int:
    """The value of a white pixel."""
    return 255 if images.dtype.kind in "iu" else 1


def unit_pixels(images: np.ndarray) -> np.ndarray:
    """Checked images as float32 from 0 to 1."""
    return images.astype(np.float32) / white(images)


def are_photographs(x: Any) -> bool:
    """Whether checked rows are images with shaded surfaces, and not marks in one ink on a ground.

    The mid-tones of writing lie on its edges. Those of a photograph also fill even areas.
    """
    if len(x.shape) != 4 or min(x.shape[1:3]) < _SIDE:
        return False
    sample = unit_pixels(x[np.linspace(0, len(x) - 1, min(len(x), 128)).astype(int)])
    gray = sample[..., : 3 if x.shape[3] > 2 else 1].mean(-1)
    small = np.array(
        [Image.fromarray(own).resize((_SIDE, _SIDE), Image.Resampling.BOX) for own in gray]
    )
    small = scipy.ndimage.gaussian_filter(small, (0, 0.7, 0.7))
    darkest, lightest = np.quantile(small, (0.02, 0.98), axis=(1, 2), keepdims=True)
    tones = (small - darkest) / (lightest - darkest + 1e-3)
    is_even = np.hypot(*np.gradient(tones, axis=(1, 2))) < 0.05
    shaded = np.mean(is_even & (np.abs(tones - 0.5) < 0.3), axis=(1, 2))
    is_noise = np.mean(np.square(np.diff(gray, axis=2))) > gray.var((1, 2)).mean()
    return bool(shaded.mean() > _SHADED and not (is_noise and max(x.shape[1:3]) <= 2 * _SIDE))
