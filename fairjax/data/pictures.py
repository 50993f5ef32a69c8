"""Decodes pictures of any size and mode, and brings them to one shape."""

import io
import struct
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from fairjax.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
LARGEST_SIDE = 224  # No encoder looks at more by default.

# Pillow would otherwise go by a file's content, and hand some formats to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def decode(content: bytes, name: object) -> Image.Image:
    """An upright gray or RGB picture, with whatever was transparent made white."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        image.load()
        return _flatten(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        cause = "it is no picture" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"{name} can't be read: {str(cause).rstrip('.')}. Replace it with a fresh copy."
        ) from None


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip and not scale.
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA", "F") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def common_shape(shapes: Sequence[Sequence[int]]) -> tuple[int, int, int]:
    """A typical [height, width, channels] of many, with no side past `LARGEST_SIDE`."""
    sides = np.median([shape[:2] for shape in shapes], axis=0)
    height, width = np.maximum(sides * min(1, LARGEST_SIDE / sides.max()), 2).round().astype(int)
    return int(height), int(width), max(shape[2] for shape in shapes)


def shape_of(image: Image.Image) -> tuple[int, int, int]:
    """[height, width, channels] of a decoded picture."""
    return image.height, image.width, len(image.getbands())


def to_array(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """The largest central part that has the shape's proportions, as uint8 of that shape."""
    height, width, channels = shape
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)).reshape(shape)


def stack(contents: Sequence[bytes], source: object) -> np.ndarray:
    """[n, h, w, c] of encoded pictures, with only one of them at full size at a time."""
    shape = common_shape([shape_of(decode(content, source)) for content in contents])
    return np.stack([to_array(decode(content, source), shape) for content in contents])
