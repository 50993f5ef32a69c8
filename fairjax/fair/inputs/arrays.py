"""Checks users' rows and groups, and brings arrays to the form that the encoders take."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
import pandas as pd

from fairjax import limits
from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.fair.core.sampling import Layout
from fairjax.images import LazyImages, unit_pixels, white
from fairjax.metrics import categories, weights
from fairjax.schema import columns, containers, disclosure
from fairjax.schema.cells import Cells
from fairjax.schema.fields import Schema

_PIXELS_AT_ONCE = 1 << 24
# In standard deviations: what gets a note, and what float32 can still tell distances apart at.
_FAR, FARTHEST = 100, 10_000

_ROWS_AT_ONCE = 256
_LEAST_EMBEDDING = 16


def checked_inputs(x: Any) -> Any:
    """`x` as [n, p] vectors or [n, h, w, c] images, or an error that says what is wrong with it.

    `LazyImages` stay as they are, and named columns of any library become a pandas DataFrame.
    """
    if (frame := containers.as_frame(x)) is not None:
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
    low, high = array.min(), array.max()
    if not np.isfinite([low, high]).all():
        is_bad = ~np.isfinite(array) if is_image else np.isinf(array)  # A vector may have gaps.
        if is_bad.any():
            row = is_bad.reshape(len(array), -1).any(1).argmax()
            raise InputError(f"x is NaN or infinite in row {row}. Fill in or remove such rows.")
    if is_image and not -1e-3 <= low <= high <= white(array) + 1e-3:
        raise InputError(
            f"The images' {array.dtype} values run from {low:g} to {high:g}. Give integers from "
            "0 to 255, or floats from 0 to 1."
        )
    return array


def standardized(x: np.ndarray, mean: Any, scale: Any, what: str, first_row: int = 0) -> np.ndarray:
    """[n, p] z-scores. Those far outside the fitted range get a note, and are kept finite."""
    with np.errstate(over="ignore"):
        scores = np.where(np.isnan(x), 0, (x - mean) / scale)
    if (far := (np.abs(scores) > _FAR).any(1)).any():
        note(
            f"In {far.sum()} row(s), the first of them row {first_row + far.argmax()} (counted "
            f"from 0), {what} lies far outside the fitted range: over {_FAR} standard deviations "
            "from the mean. Such a row gets the nearest cluster, which says little. Check it."
        )
    return scores.clip(-FARTHEST, FARTHEST)


def resized_shape(shape: tuple[int, ...], image_size: int) -> tuple[int, ...]:
    """The [h, w, c] of the same proportions whose longer side is `image_size`."""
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
    ranges, is_centered = np.ptp(sample, axis=0), np.abs(sample.mean(0)) < sample.std(0) / 4
    return bool(is_centered.all() or ranges.max() <= 20 * np.quantile(ranges, 0.25))


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessor:
    """A fixed map from users' rows to the encoder's. Images are resized, vectors z-scored.

    Attributes:
        raw_shape: Shape of one row as the user gives it.
        shape: Shape of one prepared row.
        mean: Subtracted from each value; for images, mid-gray.
        scale: Then divides it.
    """

    raw_shape: tuple[int, ...]
    shape: tuple[int, ...]
    mean: np.ndarray
    scale: np.ndarray

    @property
    def layout(self) -> Layout | None:
        """What each entry of a prepared vector was."""
        if len(self.shape) > 1 or len(self.scale) == 1 < self.shape[0]:
            return None
        neither = np.zeros(self.shape, bool)
        return Layout(neither, neither, -self.mean / self.scale)

    @classmethod
    def fit(cls, x: np.ndarray, image_size: int | None, one_scale: bool = False) -> "Preprocessor":
        """The map for checked training inputs.

        Images get a longer side of `image_size`. With `one_scale`, vectors keep their geometry.
        """
        if x.ndim == 2 or image_size is None:
            if np.isnan(x.min()):
                note("A missing value of x counts as its column's mean.")
                x = pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).fillna(0).to_numpy()
            with np.errstate(over="ignore", invalid="ignore"):
                mean, deviation = x.mean(0, np.float64), x.std(0, np.float64)
            if not np.isfinite(deviation).all():
                column = np.isfinite(deviation).argmin()
                raise InputError(f"Column {column} of x is too large to square. Scale it down.")
            varies = x.min(0) < x.max(0)
            if one_scale:
                scale = np.sqrt(np.mean(np.square(deviation * varies))) or 1.0
                return cls(x.shape[1:], x.shape[1:], mean, np.array([scale]))
            return cls(x.shape[1:], x.shape[1:], mean, np.where(varies, deviation, 1.0))
        shape = resized_shape(x.shape[1:], image_size)
        return cls(x.shape[1:], shape, np.array([0.5]), np.array([1.0]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Prepares checked inputs, a part at a time so that large images take little memory."""
        check_shape(x, self.raw_shape)
        limits.check("values", len(x) * math.prod(self.shape), "Once resized, x")
        if isinstance(x, pd.DataFrame):
            narrow = [Cells(values).as_numbers() for _, values in x.items()]
            x = checked_inputs(np.column_stack(narrow))
        prepared = np.empty((len(x), *self.shape), np.float32)
        rows = max(1, _PIXELS_AT_ONCE // max(math.prod(self.raw_shape), math.prod(self.shape)))
        for start in range(0, len(x), rows):
            part = x[start : start + rows]
            if x.ndim == 2:
                part = standardized(part, self.mean, self.scale, "x", start)
                prepared[start : start + rows] = part
                continue
            part = unit_pixels(part)
            if self.shape != self.raw_shape:
                part = np.asarray(jax.image.resize(part, (len(part), *self.shape), "linear"))
            prepared[start : start + rows] = (part - self.mean) / self.scale
        return prepared


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Checked training data.

    Attributes:
        inputs: As `checked_inputs` gives them, without any columns of groups.
        groups: [n] index of each row's group in `group_names`.
        group_names: Sorted.
        sensitive: The names of the columns that gave the groups, if any did.
        weights: [n] with a mean of one, if any were given.
        schema: What the user declared of a table's columns.
        attributes: [groups, attributes] index of each group's value of each.
        stand_in: The group that those of under ten rows were fitted as, if there were any.
    """

    inputs: Any
    groups: np.ndarray
    group_names: tuple[Any, ...]
    sensitive: tuple[str, ...]
    weights: np.ndarray | None = None
    schema: Schema | None = None
    attributes: Any = None
    stand_in: int | None = None

    @property
    def common_values(self) -> dict[str, tuple[str, ...]]:
        """For each sensitive column, its values in the groups of ten rows or more."""
        is_common = np.bincount(self.groups) >= limits.LEAST_SHOWN
        common = (name for name, has in zip(self.group_names, is_common, strict=True) if has)
        return dict(
            zip(self.sensitive, categories.values_in(common, len(self.sensitive)), strict=True)
        )

    def describe(self) -> dict[str, Any]:
        """Enough to tell these rows from any others, and to say how they differ."""
        x = self.inputs
        more = {} if self.weights is None else {"weights": storage.digest(self.weights)[:16]}
        return more | {
            "shape": x.shape,
            "groups": [*map(str, self.group_names)],
            "checksum of the rows": checksum_of(x),
            "checksum of their groups": storage.digest(self.groups.astype(np.int32))[:16],
        }


def checksum_of(x: Any) -> str:
    """That of checked inputs."""
    if isinstance(x, pd.DataFrame):
        hashes = pd.util.hash_pandas_object(_hashable(x), index=False).to_numpy()
        return storage.digest(np.array([*map(str, x.columns)]), hashes)[:16]
    parts = (x[start : start + _ROWS_AT_ONCE] for start in range(0, len(x), _ROWS_AT_ONCE))
    return storage.digest(np.array([*map(storage.digest, parts)]))[:16]


def _hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """The table, with a text in place of each vector or record."""

    def text(cell: Any) -> Any:
        return cell if pd.api.types.is_scalar(cell) else repr(np.asarray(cell).tolist())

    frame = frame.copy()
    for position, (_, values) in enumerate(frame.items()):
        if not all(map(pd.api.types.is_scalar, values.dropna().head(1))):
            frame.isetitem(position, values.astype(object).map(text))
    return frame


def subset(values: Any, rows: Any) -> Any:
    """Some rows of inputs, groups or labels, by their numbers; or all of them, by a slice."""
    if values is None or isinstance(rows, slice):
        return values
    if isinstance(values, LazyImages):
        return values.take(rows)
    values = categories.as_columns(values)
    is_pandas = isinstance(values, pd.Series | pd.DataFrame)
    return values.iloc[rows] if is_pandas else np.asarray(values)[rows]


def checked_rows(
    x: Any, groups: Any, sample_weight: Any = None, schema: Any = None, separately: bool = False
) -> Rows:
    """These arguments of `fit`, or an error that says what is wrong with them."""
    x, groups, sample_weight = containers.aligned(x=x, groups=groups, sample_weight=sample_weight)
    inputs, sample_weight = weights.without_weights(checked_inputs(x), sample_weight)
    if isinstance(inputs, pd.DataFrame):
        inputs, groups = categories.without_groups(inputs, groups)
    each = categories.attributes(groups, len(inputs))
    written = categories.combined(each)[0]
    each = [categories.for_fitting(*own) for own in each] if separately else each
    names, group_ids = categories.combined(each)
    if not separately:
        names, group_ids = categories.for_fitting(names, group_ids)
    has_pooled = disclosure.POOLED in names
    stand_in = len(names) - 1 if has_pooled else int(np.bincount(group_ids).argmax())
    _, first_rows = np.unique(group_ids, return_index=True)
    attributes = np.column_stack([codes[first_rows] for _, codes in each])
    sensitive = categories.column_names(groups)
    if missing := categories.are_missing(names)[group_ids].sum():
        note(
            f"{' or '.join(map(repr, sensitive)) or 'The group'} is missing in {missing} row(s), "
            f"which are trained on together as {columns.MISSING!r}."
        )
    for own_names, codes in each if separately else [(names, group_ids)]:
        categories.check_groups(own_names, np.bincount(codes))
    limits.check("combinations", len(names), "The sensitive attribute")
    own = None if sample_weight is None else weights.checked(sample_weight, len(inputs))
    schema = schema and Schema.of(schema)
    return Rows(
        inputs,
        group_ids,
        tuple(names),
        sensitive,
        own,
        schema,
        attributes,
        None if names == written else stand_in,
    )
