"""The range of an image's values, in NumPy or in JAX."""

from typing import Any

import numpy as np

from fairjax.errors import InputError


def white(images: Any) -> int:
    """Returns the value of a white pixel: 255 in integer images, and 1 in any others."""
    return 255 if images.dtype.kind in "iu" else 1


def unit_pixels(images: Any) -> Any:
    """Scales checked images to float32 values from 0 to 1."""
    return images.astype(np.float32) / white(images)


def check_range(images: np.ndarray) -> None:
    """Refuses images whose values don't run from black to white."""
    if images.dtype == np.uint8:
        return
    low = images.min()
    high = images.max()
    if not -1e-3 <= low <= high <= white(images) + 1e-3:
        raise InputError(
            f"The images' {images.dtype} values run from {low:g} to {high:g}. Give integers from "
            "0 to 255, or floats from 0 to 1."
        )


def as_bytes(images: np.ndarray) -> np.ndarray:
    """Checks images, and rounds them to uint8."""
    check_range(images)
    if images.dtype.kind in "iu":
        return images.astype(np.uint8, copy=False)
    return np.round(255 * images.clip(0, 1)).astype(np.uint8)
