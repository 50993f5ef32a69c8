"""An array of images that are decoded only when they are indexed."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairjax.errors import InputError
from fairjax.images import decoding, loading
from fairjax.images.pixels import as_bytes

# One picture as its source holds it: a file, a file's bytes, or pixels.
Record = Path | bytes | Image.Image | np.ndarray

PROBED = 128  # How many pictures stand for a set, wherever reading all would take too long.
MOST_IN_MEMORY = 1 << 27  # A set with more values than this is read on demand.

_DIGEST_BYTES = 16
_ROWS_A_TASK = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """Numbered pictures, and the one shape that they are brought to.

    Attributes:
        record: From a number to that picture. Several threads call it at once.
        count: How many there are.
        shape: (h, w, c) of each once it is decoded.
        ranges: The values of black and white in files of over 8 bits, by depth.
        file_sizes: [count] bytes, if the pictures are files.
        probed: The pixels that `LazyImages.probe` has read, so that none is decoded twice.
        digests: Of the pixels that `identified` has read, for the same reason.
    """

    record: Callable[[int], Record]
    count: int
    shape: tuple[int, ...]
    ranges: dict[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    file_sizes: np.ndarray | None = None
    probed: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)
    digests: dict[int, bytes] = dataclasses.field(default_factory=dict)

    def pixels(self, number: int) -> np.ndarray:
        """Returns one picture as [h, w, c] uint8."""
        if number in self.probed:
            return self.probed[number]
        return self.decoded(self.record(number), number)

    def decoded(self, record: Record, number: int) -> np.ndarray:
        """Returns the [h, w, c] pixels of the record that has this number."""
        if isinstance(record, np.ndarray):
            pixels = as_bytes(record.reshape(*record.shape[:2], -1))
            if pixels.shape == self.shape:
                return pixels
            record = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if self.shape[2] not in (1, 3):
            raise InputError("Pictures with an alpha channel must all be arrays of one shape.")
        if isinstance(record, Image.Image):
            return decoding.to_array(decoding.flattened(record, self.ranges), self.shape)
        name = record if isinstance(record, Path) else f"Picture {number}"
        image = decoding.decode(record, name, max(self.shape[:2]), self.ranges)
        return decoding.to_array(image, self.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class LazyImages:
    """An [n, h, w, c] uint8 array of images, each of which is read only when it is indexed.

    Attributes:
        source: Holds the pictures.
        numbers: [n] the number of each row's picture in the source.
    """

    source: Source = dataclasses.field(repr=False)
    numbers: np.ndarray

    ndim = 4
    dtype = np.dtype(np.uint8)

    @classmethod
    def of(cls, source: Source) -> "LazyImages":
        """Returns all of a source's pictures, in order."""
        return cls(source, np.arange(source.count))

    @property
    def shape(self) -> tuple[int, ...]:
        """(n, h, w, c)."""
        return len(self), *self.source.shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        numbers = self.numbers[rows]
        if not numbers.shape:
            return self.source.pixels(int(numbers))
        pixels = np.empty((len(numbers), *self.source.shape), np.uint8)
        for row, number in enumerate(numbers.tolist()):
            pixels[row] = self.source.pixels(number)
        return pixels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(next(in_parts(self, len(self))), dtype)

    def take(self, rows: np.ndarray) -> "LazyImages":
        """Selects the images with these [m] row numbers, without reading them."""
        return LazyImages(self.source, self.numbers[rows])

    def like(self, shape: tuple[int, ...], ranges: decoding.Ranges) -> "LazyImages":
        """Returns the same pictures, in the shape and the ranges of a model's training set."""
        ranges = {**self.source.ranges, **ranges}
        if (shape, ranges) == (self.source.shape, self.source.ranges):
            return self
        source = dataclasses.replace(self.source, shape=shape, ranges=ranges, probed={}, digests={})
        return LazyImages(source, self.numbers)

    def probe(self) -> np.ndarray:
        """Returns the pictures of `probed_rows`, which then stay in memory."""
        rows = probed_rows(len(self))
        pixels = self[rows]
        self.source.probed.update(zip(self.numbers[rows].tolist(), pixels, strict=True))
        return pixels


def probed_rows(count: int) -> np.ndarray:
    """Returns up to `PROBED` evenly spaced row numbers below `count`."""
    return np.linspace(0, count - 1, min(count, PROBED)).astype(int)


def in_parts(images: LazyImages | np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yields [n, h, w, c] images in order, `size` at a time. Lazy ones are decoded ahead."""
    parts = [range(len(images))[start : start + size] for start in range(0, len(images), size)]
    if isinstance(images, np.ndarray):
        yield from (images[part.start : part.stop] for part in parts)
        return
    # Small tasks keep every thread busy, however few parts there are.
    tasks = [part[first : first + _ROWS_A_TASK] for part in parts for first in _task_starts(part)]
    with loading.ahead(lambda rows: images[rows.start : rows.stop], tasks) as results:
        for part in parts:
            yield np.concatenate([next(results) for _ in _task_starts(part)])


def identified(
    images: LazyImages | np.ndarray, rows: np.ndarray
) -> tuple[list[bytes], Callable[[], np.ndarray]]:
    """Tells pictures apart by their pixels, for a cache. No picture is decoded twice for that.

    Args:
        images: [n, h, w, c] images.
        rows: [m] row numbers.

    Returns:
        Each one's digest, and a function that returns their [m, h, w, c] pixels.
    """
    if isinstance(images, np.ndarray):
        pixels = images[rows]
        return [*map(_digest, pixels)], lambda: pixels
    known = images.source.digests
    numbers = images.numbers[rows].tolist()
    if all(number in known for number in numbers):
        return [known[number] for number in numbers], lambda: images[rows]
    digests, read = identified(images[rows], np.arange(len(rows)))
    known.update(zip(numbers, digests, strict=True))
    return digests, read


def _task_starts(part: range) -> range:
    return range(0, len(part), _ROWS_A_TASK)


def _digest(image: np.ndarray) -> bytes:
    content = hashlib.sha256(f"{image.dtype}{image.shape}".encode())
    content.update(np.ascontiguousarray(image).data)
    return content.digest()[:_DIGEST_BYTES]
