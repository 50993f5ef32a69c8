"""Makes `LazyImages` of files, or of any sequence that holds pictures."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.images import decoding
from fairjax.images.lazy import LazyImages, Record, Source, probed_rows

_IMAGE_KEYS = ("image", "img")  # As TFDS and Hugging Face's data sets call a record's picture.


def of_files(paths: Sequence[Path], ranges: decoding.Ranges | None = None) -> LazyImages:
    """Opens picture files, in their typical shape.

    Args:
        paths: The files.
        ranges: What a model took for black and white in pictures of over 8 bits. By default, the
            extremes of these pictures.

    Returns:
        [n, height, width, channels] pixels as uint8, which are read when they are indexed.

    Raises:
        InputError: If a file is missing or is no picture.
    """
    limits.check("rows", len(paths), "The set of pictures")
    # This reads every header, so a file that is missing or is no picture is found at once.
    headers = [decoding.header_of(path, path) for path in paths]
    with_frames = [
        path.name for path, header in zip(paths, headers, strict=True) if header.has_frames
    ]
    if with_frames:
        note(f"Only the first frame or page was read of {listing(with_frames, 3)}.")

    all_ranges = {} if ranges is None else {**decoding.NOMINAL_RANGES, **ranges}
    depths = {header.depth for header in headers if header.depth}
    all_ranges |= decoding.ranges_of(paths, headers, depths - all_ranges.keys(), "The set")
    shape = decoding.common_shape([header.shape for header in headers])
    sizes = np.array([path.stat().st_size for path in paths])
    return LazyImages.of(Source(paths.__getitem__, len(paths), shape, all_ranges, sizes))


def of_records(record: Callable[[int], Record], count: int) -> LazyImages:
    """Opens numbered pictures, in the typical shape of a few of them.

    Args:
        record: From a number below `count` to that picture.
        count: How many there are.

    Returns:
        [n, height, width, channels] pixels as uint8. Arrays of one shape keep it.
    """
    limits.check("rows", count, "The set of pictures")
    probed = {number: record(number) for number in probed_rows(count).tolist()}
    shapes = [_shape_of(picture, number) for number, picture in probed.items()]
    are_arrays = all(isinstance(picture, np.ndarray) for picture in probed.values())
    if are_arrays and len({*shapes}) == 1:
        shape: tuple[int, ...] = shapes[0]
    else:
        height, width, channels = decoding.common_shape(shapes)
        shape = height, width, 3 if channels > 2 else 1
    source = Source(record, count, shape)
    source.probed.update({number: source.decoded(probed[number], number) for number in probed})
    return LazyImages.of(source)


def of_sequence(x: Any) -> LazyImages | None:
    """Opens a sequence with random access, such as a list, a memmap, or a TFDS or Grain source.

    Args:
        x: Anything. Each of its items may be a path, a file's bytes, a Pillow image or an array; a
            dict that has one of those as "image"; or a tuple that starts with one.

    Returns:
        The pictures, or None if `x` is no sequence of pictures.
    """
    if isinstance(x, str | bytes | Mapping) or not hasattr(x, "__getitem__"):
        return None
    try:
        first = _record_in(x[0])
        count = len(x)
    except (TypeError, LookupError):
        return None
    if first is None:
        return None
    if isinstance(first, Path) and isinstance(x, Sequence | np.ndarray):
        return of_files([_checked_record(x, number) for number in range(count)])
    return of_records(lambda number: _checked_record(x, number), count)


def _checked_record(x: Any, number: int) -> Any:
    record = _record_in(x[number])
    if record is None:
        raise InputError(f"Row {number} of x (counted from 0) is no picture. Remove it.")
    return record


def _record_in(item: Any) -> Record | None:
    """The picture that an item of a sequence is, or holds."""
    if isinstance(item, Mapping):
        return next((_record_in(item[key]) for key in _IMAGE_KEYS if key in item), None)
    if isinstance(item, tuple):
        return _record_in(item[0])
    if isinstance(item, bytes | Image.Image):
        return item
    if isinstance(item, str | os.PathLike):
        is_picture = str(item).lower().endswith((*decoding.SUFFIXES, *decoding.UNSUPPORTED))
        return Path(item) if is_picture else None
    shape = getattr(item, "shape", ())
    is_image = len(shape) in (2, 3) and min(shape[:2]) > 1 and max(shape[2:], default=1) <= 4
    return np.asarray(item) if is_image else None


def _shape_of(record: Record, number: int) -> tuple[int, int, int]:
    if isinstance(record, np.ndarray):
        return record.shape[0], record.shape[1], max(record.shape[2:], default=1)
    if isinstance(record, Image.Image):
        return record.height, record.width, 1 if decoding.is_gray(record) else 3
    name = record if isinstance(record, Path) else f"Picture {number}"
    return decoding.header_of(record, name).shape
