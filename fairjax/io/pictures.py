"""Decodes pictures of any size and mode, and brings them to one shape.

Pictures of over 8 bits are brought to 8 by one range for the whole set, so that they stay alike.
"""

import contextlib
import io
import math
import struct
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fairjax import limits
from fairjax.errors import InputError, note

Ranges = Mapping[str, Sequence[float]]

NOMINAL: Ranges = {"integer": (0, 65536)}


SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
)
# Pictures that Pillow does not open, or only through other programs.
UNOPENED = {
    **{".heic": "HEIC", ".heif": "HEIF", ".hif": "HEIF", ".jxl": "JPEG XL", ".svg": "SVG"},
    **{".psd": "Photoshop", ".dcm": "DICOM", ".exr": "OpenEXR", ".eps": "EPS", ".tga": "TGA"},
    **dict.fromkeys((".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"), "camera RAW"),
}
LARGEST_SIDE = 224  # No encoder looks at more by default.

# Pillow would otherwise go by a file's content, and hand some formats to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_SIGNATURES = {
    **dict.fromkeys((b"ftypheic", b"ftypheix", b"ftypmif1"), "HEIC"),
    **{b"ftypavif": "AVIF", b"JXL ": "JPEG XL", b"<svg": "SVG", b"8BPS": "Photoshop"},
    **dict.fromkeys((b"II*\0", b"MM\0*"), "a kind of TIFF, such as one of floats in color,"),
}


def depth_of(image: Image.Image) -> str | None:
    """One of "integer" and "float", for a picture of over 8 bits that is not decoded yet."""
    if image.mode == "F":
        return "float"
    is_deep_color = any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    is_deep = image.mode.startswith("I") or (is_deep_color and image.format != "BMP")
    return "integer" if is_deep else None


def values_of(image: Image.Image) -> np.ndarray:
    """[h, w] or [h, w, 3] of such a picture. Of 16-bit color, Pillow keeps the upper 8 bits."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image, np.float64)
        is_negative = image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(262) == 0
        return 65535 - values if is_negative else values  # A TIFF may say that white is zero.
    return 256 * np.asarray(image.convert("L" if image.mode == "LA" else "RGB"), np.float64)


def range_of(pictures: Iterable[np.ndarray], beside_8_bits: bool) -> tuple[float, float]:
    """The least and the greatest value of all.

    Beside 8-bit pictures, which are not stretched, it is the whole scale that holds those instead:
    from 0 to a power of two.
    """
    low, high = math.inf, -math.inf
    for values in pictures:
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=low), finite.max(initial=high)
    if beside_8_bits and high > 0:
        low, high = min(low, 0), 2.0 ** math.ceil(math.log2(high))
    return (float(low), float(high)) if low < high else (0.0, 1.0)


def to_8_bits(values: np.ndarray, low: float, high: float) -> Image.Image:
    """An 8-bit picture. A pixel that is no number is black."""
    levels = np.nan_to_num(256 * (values - low) / (high - low)).clip(0, 255)
    return Image.fromarray(levels.astype(np.uint8))


class Header(NamedTuple):
    """What is known of a picture before it is decoded.

    Attributes:
        shape: [height, width, channels] of what `decode` gives.
        depth: "integer" or "float" if it has over 8 bits.
        has_frames: Whether the file holds more pictures than this first one.
    """

    shape: tuple[int, int, int]
    depth: str | None
    has_frames: bool


def decode(
    source: bytes | Path,
    name: object,
    least_side: int | None = None,
    ranges: Ranges = NOMINAL,
) -> Image.Image:
    """An upright gray or RGB picture of 8 bits, with whatever was transparent made white.

    With `least_side`, a large JPEG is decoded at a fraction of its size, but no less than that.
    `ranges` says what black and white are in a picture of more bits.
    """
    with _opened(source, name) as image:
        if least_side:
            image.draft(None, (2 * least_side, 2 * least_side))
        depth = depth_of(image)
        ImageOps.exif_transpose(image, in_place=True)
        if depth:
            return to_8_bits(values_of(image), *ranges.get(depth, (0, 1)))
        mode = "L" if _is_gray(image) else "RGB"
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert(mode)


def header_of(source: bytes | Path, name: object) -> Header:
    """Reads no pixel."""
    with _opened(source, name) as image:
        # The EXIF of a PNG can lie past its pixels, and asking for it would decode them.
        has_exif = image.format != "PNG" or "exif" in image.info
        depth = depth_of(image)
        sideways = has_exif and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if sideways and image.format != "TIFF" else image.size
        # A phone's JPEG may carry a preview or a depth map, which is no other picture.
        has_frames = image.format != "MPO" and getattr(image, "is_animated", False)
        return Header((height, width, 1 if _is_gray(image) else 3), depth, has_frames)


def ranges_of(
    sources: Sequence[bytes | Path], headers: Sequence[Header], depths: set[str], name: object
) -> dict[str, Sequence[float]]:
    """What `decode` needs for the pictures of these depths to keep their contrast."""

    def values(depth: str) -> Iterator[np.ndarray]:
        for source, header in zip(sources, headers, strict=True):
            if header.depth == depth:
                with _opened(source, source if isinstance(source, Path) else name) as image:
                    yield values_of(image)

    is_mixed = any(header.depth is None for header in headers)
    ranges = {depth: range_of(values(depth), is_mixed) for depth in sorted(depths)}
    has_color = any(header.depth == "integer" and header.shape[2] == 3 for header in headers)
    if has_color and "integer" in ranges and ranges["integer"][1] < 256 * 64:
        raise InputError(
            f"{name} has 16-bit color pictures that use few of their bits, and only the upper 8 "
            "can be read. Scale them to the whole range, or save them in gray or with 8 bits."
        )
    for depth, (low, high) in ranges.items():
        note(f"In the {depth} pictures of over 8 bits, {low:g} is black and {high:g} is white.")
    return {**ranges}


@contextlib.contextmanager
def _opened(source: bytes | Path, name: object) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a TIFF into memory, and then garbles a rotated one.
        file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        with file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of odd EXIF, and of sizes that are checked below.
            Image.init()
            with Image.open(file, formats=[f for f in _FORMATS if f in Image.OPEN]) as image:
                limits.check("pixels", image.width * image.height, name)
                yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        limits.check("pixels", limits.LIMITS["pixels"] + 1, name)
    except (OSError, ValueError, SyntaxError, RuntimeError, struct.error) as error:
        cause = str(error).rstrip(".")
        if isinstance(error, Image.UnidentifiedImageError):
            _refuse_by_name(source, name)
            cause = "it is no picture"
        raise InputError(f"{name} can't be read: {cause}. Replace it with a fresh copy.") from None


def _refuse_by_name(source: bytes | Path, name: object) -> None:
    head = (source if isinstance(source, bytes) else source.read_bytes())[:16]
    found = (kind for signature, kind in _SIGNATURES.items() if signature in head)
    if kind := UNOPENED.get(Path(str(name)).suffix.lower()) or next(found, None):
        raise InputError(f"{name} is {kind} and can't be opened. Convert it to JPEG or PNG.")


def _is_gray(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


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


def stack(contents: Sequence[bytes], names: Sequence[object]) -> np.ndarray:
    """[n, h, w, c] of encoded pictures, with only one of them at full size at a time."""
    headers = [*map(header_of, contents, names)]
    shape = common_shape([header.shape for header in headers])
    ranges = ranges_of(contents, headers, {h.depth for h in headers if h.depth}, names[0])
    named = zip(contents, names, strict=True)
    return np.stack([to_array(decode(*picture, None, ranges), shape) for picture in named])
