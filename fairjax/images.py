"""Images that are read on demand, the range of their pixels, and a test for photographs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy
from PIL import Image

_SAMPLE_SIZE = 128  # How many images `are_photographs` looks at.
_THUMBNAIL_SIDE = 32  # In pixels. Smaller images never count as photographs.
_MIN_SHADED_SHARE = 0.025  # Photographs have more of their pixels than this in smooth mid-tones.


@dataclasses.dataclass(frozen=True)
class LazyImages:
    """An [n, h, w, c] uint8 array of images, each of which is read only when it is indexed.

    Attributes:
        read: Maps a row number to its [h, w, c] image.
        shape: (n, h, w, c).
        pixel_ranges: The values of black and white in files of over 8 bits, under the keys
            "integer" and "float".
    """

    read: Callable[[int], np.ndarray]
    shape: tuple[int, ...]
    pixel_ranges: dict[str, Sequence[float]] = dataclasses.field(default_factory=dict)

    ndim = 4
    dtype = np.dtype(np.uint8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        row_numbers = range(len(self))[rows] if isinstance(rows, slice) else rows
        return np.stack([self.read(row) for row in row_numbers])

    def take(self, rows: np.ndarray) -> "LazyImages":
        """Selects the images with these [m] row numbers, without reading them."""
        shape = (len(rows), *self.shape[1:])
        return dataclasses.replace(self, read=lambda row: self.read(rows[row]), shape=shape)


def white(images: np.ndarray) -> int:
    """Returns the value of a white pixel: 255 in integer images, and 1 in any others."""
    return 255 if images.dtype.kind in "iu" else 1


def unit_pixels(images: np.ndarray) -> np.ndarray:
    """Scales validated images to float32 values from 0 to 1."""
    return images.astype(np.float32) / white(images)


def are_photographs(x: Any) -> bool:
    """Tells photographs, which have shaded surfaces, from marks in one ink on a background.

    In writing, the mid-tones lie on the edges of the strokes. In a photograph they also fill
    smooth areas.

    Args:
        x: Validated rows: [n, h, w, c] images, which may be `LazyImages`, or any other input.

    Returns:
        Whether the rows are photographs, judged by up to 128 evenly spaced ones. False for rows
        that are not images, or have a side of under 32 pixels.
    """
    if len(x.shape) != 4 or min(x.shape[1:3]) < _THUMBNAIL_SIDE:
        return False
    rows = np.linspace(0, len(x) - 1, min(len(x), _SAMPLE_SIZE)).astype(int)
    color_channels = 3 if x.shape[3] > 2 else 1  # A second or a fourth channel is alpha.
    gray = unit_pixels(x[rows])[..., :color_channels].mean(-1)

    # Blurred noise looks like shading, and a small image is not shrunk enough to average it out.
    is_noise = np.mean(np.square(np.diff(gray, axis=2))) > gray.var((1, 2)).mean()
    is_small = max(x.shape[1:3]) <= 2 * _THUMBNAIL_SIDE
    if is_noise and is_small:
        return False
    return bool(_shaded_shares(gray).mean() > _MIN_SHADED_SHARE)


def _shaded_shares(gray: np.ndarray) -> np.ndarray:
    """[n] the share of each [n, h, w] gray image's area that is a smooth mid-tone."""
    size = (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    thumbnails = np.array(
        [Image.fromarray(image).resize(size, Image.Resampling.BOX) for image in gray]
    )
    thumbnails = scipy.ndimage.gaussian_filter(thumbnails, (0, 0.7, 0.7))
    darkest, lightest = np.quantile(thumbnails, (0.02, 0.98), axis=(1, 2), keepdims=True)
    tones = (thumbnails - darkest) / (lightest - darkest + 1e-3)
    is_smooth = np.hypot(*np.gradient(tones, axis=(1, 2))) < 0.05
    is_mid_tone = np.abs(tones - 0.5) < 0.3
    return np.mean(is_smooth & is_mid_tone, axis=(1, 2))
