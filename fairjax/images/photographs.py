"""Tells photographs from writing, which decides whether pictures get a pretrained backbone."""

from typing import Any

import numpy as np
import scipy
from PIL import Image

from fairjax.images.lazy import LazyImages, probed_rows
from fairjax.images.pixels import unit_pixels

_THUMBNAIL_SIDE = 32  # In pixels. Smaller images never count as photographs.
_MIN_SHADED_SHARE = 0.025  # Photographs have more of their pixels than this in smooth mid-tones.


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
    sample = x.probe() if isinstance(x, LazyImages) else x[probed_rows(len(x))]
    color_channels = 3 if x.shape[3] > 2 else 1  # A second or a fourth channel is alpha.
    gray = unit_pixels(sample)[..., :color_channels].mean(-1)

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
