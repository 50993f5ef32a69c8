"""Decodes pictures of any size and mode, and brings them to one shape.

A picture of over 8 bits a channel is called deep, and its depth is "integer" or "float". Deep
pictures are scaled to 8 bits by one range for the whole set, so that they stay comparable.
"""

import contextlib
import functools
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

# For each depth, the value that is black and the value that is white.
Ranges = Mapping[str, Sequence[float]]

NOMINAL_RANGES: Ranges = {"integer": (0, 65536)}
LARGEST_SIDE = 224  # No encoder looks at more pixels by default.

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
)
# Formats that Pillow does not open, or opens only through other programs, by suffix.
UNSUPPORTED = {
    ".heic": "HEIC",
    ".heif": "HEIF",
    ".hif": "HEIF",
    ".jxl": "JPEG XL",
    ".svg": "SVG",
    ".psd": "Photoshop",
    ".dcm": "DICOM",
    ".exr": "OpenEXR",
    ".eps": "EPS",
    ".tga": "TGA",
    **dict.fromkeys((".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"), "camera RAW"),
}

# Without this list, Pillow would go by a file's content, and hand some formats to other programs.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
# What to call a file that Pillow could not identify, by what its first bytes contain.
_UNSUPPORTED_SIGNATURES = {
    **dict.fromkeys((b"ftypheic", b"ftypheix", b"ftypmif1"), "HEIC"),
    b"ftypavif": "AVIF",
    b"JXL ": "JPEG XL",
    b"<svg": "SVG",
    b"8BPS": "Photoshop",
    **dict.fromkeys((b"II*\0", b"MM\0*"), "a kind of TIFF, such as one of floats in color,"),
}
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)  # The EXIF orientations that swap the width and the height.
# Bytes. A small file takes one read, and after each read a thread waits for the interpreter's lock.
_DECODING_BUFFER = 1 << 16
_TIFF_PHOTOMETRIC_TAG = 262
_TIFF_WHITE_IS_ZERO = 0
# Of 16-bit color only the upper byte is read, so below this white there are under 64 levels.
_MIN_DEEP_COLOR_WHITE = 256 * 64


class Header(NamedTuple):
    """What is known of a picture before it is decoded.

    Attributes:
        shape: The (height, width, channels) of the picture that `decode` gives.
        depth: "integer" or "float" if the picture has over 8 bits a channel, and otherwise None.
        has_frames: Whether the file holds more pictures than this first one.
    """

    shape: tuple[int, int, int]
    depth: str | None
    has_frames: bool


def header_of(source: bytes | Path, name: object) -> Header:
    """Reads a picture's header, without decoding any pixel.

    Args:
        source: The picture's bytes, or its file.
        name: What messages call the picture.

    Returns:
        The header.

    Raises:
        InputError: If the source is no picture in a supported format, or has too many pixels.
    """
    with _open(source, name) as image:
        depth = _depth_of(image)
        # The EXIF of a PNG can lie past its pixels, and asking for it would decode them.
        has_exif = image.format != "PNG" or "exif" in image.info
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if has_exif else 1
        width, height = image.size
        # Pillow already gives a TIFF's size upright.
        if orientation in _SIDEWAYS_ORIENTATIONS and image.format != "TIFF":
            width, height = height, width
        channels = 1 if is_gray(image) else 3
        # A phone's JPEG may carry a preview or a depth map, which is no other picture.
        has_frames = image.format != "MPO" and getattr(image, "is_animated", False)
        return Header((height, width, channels), depth, has_frames)


def decode(
    source: bytes | Path,
    name: object,
    least_side: int | None = None,
    ranges: Ranges = NOMINAL_RANGES,
) -> Image.Image:
    """Decodes a picture to 8 bits of gray or RGB.

    Args:
        source: The picture's bytes, or its file.
        name: What messages call the picture.
        least_side: The most pixels that are needed along a side. A JPEG that is much larger is
            decoded at a fraction of its size, which is faster, but never smaller than this.
        ranges: The values of black and white in a deep picture.

    Returns:
        The picture, turned upright, with whatever was transparent made white.

    Raises:
        InputError: If the picture is damaged, in an unsupported format, or has too many pixels.
    """
    with _open(source, name, _DECODING_BUFFER) as image:
        if least_side:
            image.draft(None, (2 * least_side, 2 * least_side))
        return flattened(image, ranges)


def flattened(image: Image.Image, ranges: Ranges) -> Image.Image:
    """Returns an open picture as `decode` does. The picture itself stays as it is."""
    depth = _depth_of(image)
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if depth:
        black, white = ranges.get(depth, (0, 1))
        return _to_8_bits(_deep_values(image), black, white)
    mode = "L" if is_gray(image) else "RGB"
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return _in_mode(image, mode)


def ranges_of(
    sources: Sequence[bytes | Path], headers: Sequence[Header], depths: set[str], name: object
) -> dict[str, Sequence[float]]:
    """Finds the values of black and white under which a set's deep pictures keep their contrast.

    Args:
        sources: The bytes or the file of each picture in the set.
        headers: The header of each picture.
        depths: The depths that need a range. Every picture of these depths is decoded.
        name: What messages call the set.

    Returns:
        The range of each of those depths, for `decode`.

    Raises:
        InputError: If 16-bit color pictures are so dark that their upper 8 bits show little.
    """

    def values_at(depth: str) -> Iterator[np.ndarray]:
        for source, header in zip(sources, headers, strict=True):
            if header.depth == depth:
                with _open(source, source if isinstance(source, Path) else name) as image:
                    yield _deep_values(image)

    has_8_bits = any(header.depth is None for header in headers)
    ranges: dict[str, Sequence[float]] = {
        depth: _common_range(values_at(depth), has_8_bits) for depth in sorted(depths)
    }
    has_deep_color = any(header.depth == "integer" and header.shape[2] == 3 for header in headers)
    if has_deep_color and "integer" in ranges and ranges["integer"][1] < _MIN_DEEP_COLOR_WHITE:
        raise InputError(
            f"{name} has 16-bit color pictures that use few of their bits, and only the upper 8 "
            "can be read. Scale them to the whole range, or save them in gray or with 8 bits."
        )
    for depth, (black, white) in ranges.items():
        note(f"In the {depth} pictures of over 8 bits, {black:g} is black and {white:g} is white.")
    return ranges


def common_shape(shapes: Sequence[Sequence[int]]) -> tuple[int, int, int]:
    """Chooses one shape for a set of pictures.

    Args:
        shapes: The (height, width, channels) of each picture.

    Returns:
        The median height and width, scaled down so that neither passes `LARGEST_SIDE`, and the
        greatest number of channels.
    """
    sides = np.median([shape[:2] for shape in shapes], axis=0)
    scale = min(1, LARGEST_SIDE / sides.max())
    height, width = np.maximum(sides * scale, 2).round().astype(int)
    return int(height), int(width), max(shape[2] for shape in shapes)


def to_array(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """Crops a picture about its center to a shape's proportions, and resizes it to that shape.

    Args:
        image: A decoded picture.
        shape: The (height, width, channels) to give it, with 1 or 3 channels.

    Returns:
        [height, width, channels] pixels, as uint8.
    """
    height, width, channels = shape
    image = _in_mode(image, "L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(shape)


def stack(contents: Sequence[bytes], names: Sequence[object]) -> np.ndarray:
    """Decodes pictures into one array, with only one of them at full size at a time.

    Args:
        contents: The bytes of each picture.
        names: What messages call each picture.

    Returns:
        [n, height, width, channels] pixels as uint8, in the pictures' `common_shape`.
    """
    headers = [header_of(content, name) for content, name in zip(contents, names, strict=True)]
    shape = common_shape([header.shape for header in headers])
    depths = {header.depth for header in headers if header.depth}
    ranges = ranges_of(contents, headers, depths, names[0])
    arrays = [
        to_array(decode(content, name, ranges=ranges), shape)
        for content, name in zip(contents, names, strict=True)
    ]
    return np.stack(arrays)


@contextlib.contextmanager
def _open(source: bytes | Path, name: object, buffering: int = -1) -> Iterator[Image.Image]:
    """Opens a picture lazily. Errors in decoding it, within the block, are reworded too."""
    try:
        # Given a file's name, Pillow maps a TIFF into memory, and then garbles a rotated one.
        file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb", buffering)
        with file, Image.open(file, formats=_openable_formats()) as image:
            limits.check("pixels", image.width * image.height, name)
            yield image
    except InputError:  # It is a ValueError, which the last clause would reword.
        raise
    except Image.DecompressionBombError:
        # Pillow refused before telling the size, so this raises the usual error for too many.
        limits.check("pixels", limits.LIMITS["pixels"] + 1, name)
    except (OSError, ValueError, SyntaxError, RuntimeError, struct.error) as error:
        cause = str(error).rstrip(".")
        if isinstance(error, Image.UnidentifiedImageError):
            _refuse_unsupported(source, name)
            cause = "it is no picture"
        raise InputError(f"{name} can't be read: {cause}. Replace it with a fresh copy.") from None


@functools.cache
def _openable_formats() -> list[str]:
    # Pillow warns of odd EXIF, and of large sizes, which `_open` checks. The filters are for good,
    # since a filter that is taken off again is not safe in threads.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", module=r"PIL\.\w+ImagePlugin")
    Image.init()
    return [file_format for file_format in _PILLOW_FORMATS if file_format in Image.OPEN]


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # Converting always copies.


def _refuse_unsupported(source: bytes | Path, name: object) -> None:
    """Names the format of a file that Pillow could not identify, if its suffix or bytes tell it."""
    content = source if isinstance(source, bytes) else source.read_bytes()
    by_suffix = UNSUPPORTED.get(Path(str(name)).suffix.lower())
    by_signature = (
        file_format
        for signature, file_format in _UNSUPPORTED_SIGNATURES.items()
        if signature in content[:16]
    )
    file_format = by_suffix or next(by_signature, None)
    if file_format:
        raise InputError(f"{name} is {file_format} and can't be opened. Convert it to JPEG or PNG.")


def _is_deep_gray(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def is_gray(image: Image.Image) -> bool:
    """Whether a picture has one channel, besides any alpha."""
    return image.mode in ("1", "L", "LA") or _is_deep_gray(image)


def _depth_of(image: Image.Image) -> str | None:
    """The depth of a picture that is not decoded yet, or None if it has 8 bits or fewer."""
    if image.mode == "F":
        return "float"
    # Pillow calls 16-bit color plain RGB. Only the raw mode of the undecoded tiles shows its depth.
    # In a BMP, that raw mode means 16 bits for the whole pixel.
    has_16_bit_tiles = any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    is_deep_color = has_16_bit_tiles and image.format != "BMP"
    return "integer" if image.mode.startswith("I") or is_deep_color else None


def _deep_values(image: Image.Image) -> np.ndarray:
    """The [height, width] or [height, width, 3] values of a deep picture, as floats."""
    if not _is_deep_gray(image):
        upper_bytes = image.convert("L" if image.mode == "LA" else "RGB")  # All that Pillow keeps.
        return 256 * np.asarray(upper_bytes, np.float64)
    values = np.asarray(image, np.float64)
    photometric = getattr(image, "tag_v2", {}).get(_TIFF_PHOTOMETRIC_TAG)
    is_inverted = image.mode.startswith("I;16") and photometric == _TIFF_WHITE_IS_ZERO
    return 65535 - values if is_inverted else values


def _common_range(pictures: Iterable[np.ndarray], has_8_bits: bool) -> tuple[float, float]:
    """The least and the greatest finite value of all pictures.

    Pictures of 8 bits are never stretched. So in a set that has some, the range is widened to the
    whole scale that holds the values, from 0 to a power of two.
    """
    low = math.inf
    high = -math.inf
    for values in pictures:
        finite = values[np.isfinite(values)]
        low = finite.min(initial=low)
        high = finite.max(initial=high)
    if has_8_bits and high > 0:
        low = min(low, 0)
        high = 2.0 ** math.ceil(math.log2(high))
    return (float(low), float(high)) if low < high else (0.0, 1.0)


def _to_8_bits(values: np.ndarray, black: float, white: float) -> Image.Image:
    """Scales values to a picture of 8 bits. NaN becomes black."""
    levels = np.nan_to_num(256 * (values - black) / (white - black)).clip(0, 255)
    return Image.fromarray(levels.astype(np.uint8))
