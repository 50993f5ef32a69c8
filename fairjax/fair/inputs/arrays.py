"""Checks users' rows, and brings arrays to the form that the encoders take."""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.fair.data import Layout, prepared_pixels
from fairjax.images import lazy, sources
from fairjax.images.lazy import LazyImages, in_parts
from fairjax.images.pixels import check_range
from fairjax.metrics import categories
from fairjax.schema import containers
from fairjax.schema.cells import Cells

_VALUES_AT_ONCE = 1 << 24
_MOST_COMPARED = 1 << 26  # Prepared values of pictures that a score may hold at once.
_FAR = 100  # Standard deviations from which a value gets a note,
FARTHEST = 10_000  # and up to which float32 can still tell distances apart.
_LEAST_EMBEDDING = 16


def checked_inputs(x: Any) -> Any:
    """Checks users' rows.

    Args:
        x: A table of any library, vectors, images, texts, or any sequence of pictures.

    Returns:
        A pandas DataFrame, [n, p] vectors or [n, h, w, c] images, which may be `LazyImages`.

    Raises:
        InputError: Naming what is wrong with them.
    """
    if isinstance(x, str | os.PathLike):
        raise InputError(f"x is the path {x}. Read it with io.read_table or io.read_pictures.")
    if (pictures := _as_lazy_images(x)) is not None:
        x = pictures
    elif are_texts(x):
        x = pd.DataFrame({getattr(x, "name", None) or "text": pd.array([*x], object)})
    elif (frame := containers.as_frame(x)) is not None:
        x = frame
    if isinstance(x, LazyImages | pd.DataFrame):
        if not len(x):
            raise InputError("x has no rows. Give some.")
        return x
    if containers.is_sparse(x):
        limits.check("values", math.prod(x.shape), "With its zeros written out, x")
        x = x.toarray()
    try:
        array = np.asarray(x)
    except ValueError:
        raise InputError("The rows of x differ in shape. Give them all one shape.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"x has type {array.dtype}. Give real numbers, or a DataFrame.")
    if array.ndim == 3:
        array = array[..., None]
    is_image = array.ndim == 4 and array.shape[3] <= 4 and min(array.shape[1:3]) > 1
    if array.size == 0 or not (is_image or array.ndim == 2):
        raise InputError(
            f"x has shape {np.shape(x)}. Give [n, features] vectors, or images as "
            "[n, height, width] or [n, height, width, channels] with at most 4 channels."
        )
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        is_bad = ~np.isfinite(array) if is_image else np.isinf(array)  # A vector may have gaps.
        if is_bad.any():
            row = is_bad.reshape(len(array), -1).any(1).argmax()
            raise InputError(f"x is NaN or infinite in row {row}. Fill in or remove such rows.")
    if is_image:
        check_range(array)
    return array


def are_texts(x: Any) -> bool:
    """Whether rows are a list or a column of strings, of which some may be missing."""
    is_column = isinstance(x, list | tuple) or getattr(x, "ndim", None) == 1
    return is_column and pd.api.types.infer_dtype(x) == "string"


def _as_lazy_images(x: Any) -> LazyImages | None:
    """The pictures of a sequence, unless it is no such thing or is better read as one array."""
    if isinstance(x, LazyImages):
        return x
    is_in_memory = isinstance(x, np.ndarray) and not isinstance(x, np.memmap)
    if is_in_memory and x.dtype.kind not in "OU":
        return None
    if isinstance(x, pd.Series):
        x = x.tolist()
    if hasattr(x, "columns") or len(getattr(x, "shape", ())) == 2:
        return None
    if isinstance(x, list | tuple) and x and all(hasattr(item, "shape") for item in x):
        is_small = len(x) * math.prod(x[0].shape) <= lazy.MOST_IN_MEMORY
        if is_small and all(item.shape == x[0].shape for item in x):
            return None
    if len(getattr(x, "shape", ())) > 2 and math.prod(x.shape) <= lazy.MOST_IN_MEMORY:
        return None
    return sources.of_sequence(x)


def comparable_rows(count: int, row_shape: tuple[int, ...], least: int = 2) -> slice | np.ndarray:
    """Picks the rows whose prepared values a score compares: all, or evenly spaced pictures."""
    most = max(_MOST_COMPARED // math.prod(row_shape), least)
    if len(row_shape) == 1 or count <= most:
        return slice(None)
    return np.linspace(0, count - 1, most).astype(int)


def standardized(x: np.ndarray, mean: Any, scale: Any, what: str, first_row: int = 0) -> np.ndarray:
    """Turns values into z-scores. Any far outside the fitted range get a note, and stay finite.

    Args:
        x: [n, p] values, with NaN for a blank.
        mean: [p] what to subtract.
        scale: [p] what to divide by.
        what: What the note calls the values.
        first_row: The number of the first row, for the note.

    Returns:
        [n, p] z-scores, with NaN for a blank.
    """
    with np.errstate(over="ignore"):
        scores = (x - mean) / scale
    if (far := (np.abs(scores) > _FAR).any(1)).any():
        note(
            f"In {far.sum()} row(s), the first of them row {first_row + far.argmax()} (counted "
            f"from 0), {what} lies far outside the fitted range: over {_FAR} standard deviations "
            "from the mean. Such a row gets the nearest cluster, which says little. Check it."
        )
    return scores.clip(-FARTHEST, FARTHEST)


def resized_shape(shape: tuple[int, ...], image_size: int) -> tuple[int, ...]:
    """Returns the [h, w, c] of the same proportions whose longer side is `image_size`."""
    return *(max(2, round(side * image_size / max(shape[:2]))) for side in shape[:2]), shape[2]


def check_shape(x: np.ndarray, raw_shape: tuple[int, ...]) -> None:
    """Refuses rows that are unlike the training data's."""
    if x.shape[1:] != raw_shape:
        raise InputError(
            f"Each row of x has shape {x.shape[1:]}, but the model was trained on {raw_shape}. "
            "Give data in the form of the training data."
        )


def are_embeddings(x: np.ndarray) -> bool:
    """Whether [n, p] vectors have many entries of one unit: all centered, or of similar range."""
    if x.shape[1] < _LEAST_EMBEDDING:
        return False
    sample = np.nan_to_num(x[:: -(-len(x) // 10_000)].astype(float))
    sample = sample[:, np.ptp(sample, axis=0) > 0] / (np.abs(sample).max() or 1)
    if not sample.size:
        return False
    ranges = np.ptp(sample, axis=0)
    is_centered = np.abs(sample.mean(0)) < sample.std(0) / 4
    return bool(is_centered.all() or ranges.max() <= 20 * np.quantile(ranges, 0.25))


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessor:
    """A fixed map from users' rows to the encoder's. Images are resized, vectors z-scored.

    Attributes:
        raw_shape: Shape of one row as the user gives it.
        shape: Shape of one prepared row.
        mean: Subtracted from each of a vector's values.
        scale: Then divides it.
        keeps_blanks: Whether a missing value stays NaN. If not, it counts as its column's mean.
    """

    raw_shape: tuple[int, ...]
    shape: tuple[int, ...]
    mean: np.ndarray
    scale: np.ndarray
    keeps_blanks: bool = False

    @property
    def layout(self) -> Layout | None:
        """What each entry of a prepared vector was."""
        if len(self.shape) > 1 or len(self.scale) == 1 < self.shape[0]:
            return None
        neither = np.zeros(self.shape, bool)
        return Layout(np.arange(len(neither)), neither, neither, -self.mean / self.scale)

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        image_size: int | None,
        one_scale: bool = False,
        keeps_blanks: bool = False,
    ) -> "Preprocessor":
        """Fits the map to checked training inputs.

        Args:
            x: [n, p] vectors or [n, h, w, c] images.
            image_size: The longer side of prepared images.
            one_scale: Whether vectors keep their geometry, by one scale for all columns.
            keeps_blanks: Whether a missing value stays NaN.

        Returns:
            The map.
        """
        if x.ndim != 2 and image_size is not None:
            shape = resized_shape(x.shape[1:], image_size)
            return cls(x.shape[1:], shape, np.array([0.5]), np.array([1.0]))
        known_share: Any = 1.0
        if np.isnan(x.min()):
            if keeps_blanks:
                note("A row of x with missing values is placed by the values that it has.")
                known_share = np.maximum(np.mean(~np.isnan(x), axis=0), 1e-9)
            else:
                note("A missing value of x counts as its column's mean.")
            x = pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).fillna(0).to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            mean = x.mean(0, np.float64)
            deviation = x.std(0, np.float64) / np.sqrt(known_share)
        if not np.isfinite(deviation).all():
            column = np.isfinite(deviation).argmin()
            raise InputError(f"Column {column} of x is too large to square. Scale it down.")
        varies = x.min(0) < x.max(0)
        if one_scale:
            scale = np.array([np.sqrt(np.mean(np.square(deviation * varies))) or 1.0])
        else:
            scale = np.where(varies, deviation, 1.0)
        return cls(x.shape[1:], x.shape[1:], mean, scale, keeps_blanks)

    def __call__(self, x: Any) -> np.ndarray:
        """Prepares checked inputs."""
        limits.check("values", len(x) * math.prod(self.shape), "Once resized, x")
        prepared = np.empty((len(x), *self.shape), np.float32)
        for rows, part in self.in_parts(x):
            prepared[rows] = part
        return prepared

    def in_parts(self, x: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Prepares any number of checked inputs in bounded memory. Yields rows and their values."""
        check_shape(x, self.raw_shape)
        if isinstance(x, pd.DataFrame):
            narrow = [Cells(values).as_numbers() for _, values in x.items()]
            x = checked_inputs(np.column_stack(narrow))
        most_rows = _VALUES_AT_ONCE // max(math.prod(self.raw_shape), math.prod(self.shape))
        size = 1 << most_rows.bit_length()  # A network's chunks then need no padding.
        for start, part in zip(range(0, len(x), size), in_parts(x, size), strict=True):
            if x.ndim == 2:
                part = standardized(part, self.mean, self.scale, "x", start)
                part = part if self.keeps_blanks else np.nan_to_num(part)
            else:
                part = prepared_pixels(part, self.shape)
            yield slice(start, start + size), np.asarray(part, np.float32)


def subset(values: Any, rows: Any) -> Any:
    """Returns some rows of inputs, groups or labels, by their numbers. A slice gives all."""
    if values is None or isinstance(rows, slice):
        return values
    if isinstance(values, LazyImages):
        return values.take(rows)
    values = categories.as_columns(values)
    is_pandas = isinstance(values, pd.Series | pd.DataFrame)
    return values.iloc[rows] if is_pandas else np.asarray(values)[rows]
