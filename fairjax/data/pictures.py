"""Decodes pictures of any size and mode, and brings them to one shape."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fairjax import limits
from fairjax.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
LARGEST_SIDE = 224  # No encoder looks at more by default.

# Pillow would otherwise go by a file's content, and hand some formats to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def decode(source: bytes | Path, name: object, least_side: int | None = None) -> Image.Image:
    """An upright gray or RGB picture, with whatever was transparent made white.

    With `least_side`, a large JPEG is decoded at a fraction of its size, but no less than that.
    """
    with _opened(source, name) as image:
        if least_side:
            image.draft(None, (2 * least_side, 2 * least_side))
        return _flatten(ImageOps.exif_transpose(image))


def shape_of(source: bytes | Path, name: object) -> tuple[int, int, int]:
    """[height, width, channels] of what `decode` gives, from the header alone."""
    with _opened(source, name) as image:
        # The EXIF of a PNG can lie past its pixels, and asking for it would decode them.
        has_exif = image.format != "PNG" or "exif" in image.info
        sideways = has_exif and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if sideways and image.format != "TIFF" else image.size
        return height, width, 1 if _is_gray(image) else 3


@contextlib.contextmanager
def _opened(source: bytes | Path, name: object) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a TIFF into memory, and then garbles a rotated one.
        file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        with file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of odd EXIF, and of sizes that are checked below.
            with Image.open(file, formats=_FORMATS) as image:
                limits.check("pixels", image.width * image.height, name)
                yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        limits.check("pixels", limits.LIMITS["pixels"] + 1, name)
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        cause = "it is no picture" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"{name} can't be read: {str(cause).rstrip('.')}. Replace it with a fresh copy."
        ) from None


def _is_gray(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip and not scale.
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    mode = "L" if _is_gray(image) else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def common_shape(shapes: Sequence[Sequence[int]]) -> tuple[int, int, int]:
    """A typical [height, width, channels] of many, with no side past `LARGEST_SIDE`."""
    sides = np.median([shape[:2] for shape in shapes], axis=0)
    height, width = np.maximum(sides * min(1, LARGEST_SIDE / sides.max()), 2).round().astype(int)
    return int(height), int(width), max(shape[2] for shape in shapes)


def to_array(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """The largest central part that has the shape's proportions, as uint8 of that shape."""
    height, width, channels = shape
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)).reshape(shape)


def stack(contents: Sequence[bytes], source: object) -> np.ndarray:
    """[n, h, w, c] of encoded pictures, with only one of them at full size at a time."""
    shape = common_shape([shape_of(content, source) for content in contents])
    return np.stack([to_array(decode(content, source), shape) for content in contents])
