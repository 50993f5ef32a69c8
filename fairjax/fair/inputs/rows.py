"""The checked arguments of `fit`: rows, their groups and their weights."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax._runtime import storage
from fairjax.fair.inputs.arrays import are_texts, checked_inputs
from fairjax.images.lazy import LazyImages
from fairjax.metrics import categories, weights
from fairjax.schema import containers, disclosure
from fairjax.schema.declared import Names
from fairjax.schema.fields import Schema

_ROWS_AT_ONCE = 256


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
        attribute_values: [groups, attributes] index of each group's value of each attribute.
        stand_in: The group that the groups of under ten rows were fitted as, if there were any.
        text: The columns that the user named as free text.
    """

    inputs: Any
    groups: np.ndarray
    group_names: tuple[Any, ...]
    sensitive: tuple[str, ...]
    weights: np.ndarray | None
    schema: Schema | None
    attribute_values: np.ndarray
    stand_in: int | None
    text: Names = None

    @property
    def common_values(self) -> dict[str, tuple[str, ...]]:
        """For each sensitive column, its values in the groups of ten rows or more."""
        is_common = np.bincount(self.groups) >= limits.LEAST_SHOWN
        common = (self.group_names[index] for index in np.flatnonzero(is_common))
        values = categories.values_in(common, len(self.sensitive))
        return dict(zip(self.sensitive, values, strict=True))

    @property
    def is_known_group(self) -> np.ndarray:
        """[groups] False for a name that only gathers rows whose group is missing."""
        return np.asarray(self.attribute_indicators(False).any((1, 2)))

    def attribute_indicators(self, separately: bool) -> np.ndarray:
        """Returns `Data.attributes`: of each attribute if `separately`, and else of the groups."""
        values = self.attribute_values if separately else np.arange(len(self.group_names))[:, None]
        indicators = np.eye(values.max() + 1, dtype=np.float32)[values]
        return without_missing_values(indicators, self.group_names)

    def describe(self) -> dict[str, Any]:
        """Returns enough to tell these rows from any others, and to say how they differ."""
        of_weights = {} if self.weights is None else {"weights": storage.digest(self.weights)[:16]}
        kind = "pictures" if isinstance(self.inputs, LazyImages) else "rows"
        return of_weights | {
            "shape": self.inputs.shape,
            "groups": [*map(str, self.group_names)],
            f"checksum of the {kind}": checksum_of(self.inputs),
            "checksum of their groups": storage.digest(self.groups.astype(np.int32))[:16],
        }


def checked_rows(
    x: Any,
    groups: Any,
    sample_weight: Any = None,
    schema: Any = None,
    separately: bool = False,
    text: Names = None,
) -> Rows:
    """Checks the arguments of `fit` that hold data.

    Args:
        x: A table, vectors or images.
        groups: Their groups, or the names of those columns. None puts all in one group.
        sample_weight: Their survey weights, or the name of that column.
        schema: What the user declared of a table's columns.
        separately: Whether rare values are pooled in each attribute, and not in their combinations.
        text: The columns of free text. A bare list of texts needs no such name.

    Returns:
        The checked rows.

    Raises:
        InputError: Naming what is wrong with an argument.
    """
    x, groups, sample_weight = containers.aligned(x=x, groups=groups, sample_weight=sample_weight)
    inputs, sample_weight = weights.without_weights(checked_inputs(x), sample_weight)
    if isinstance(inputs, pd.DataFrame):
        text = [*map(str, inputs)] if are_texts(x) else text
        inputs, groups = categories.without_groups(inputs, groups)
    attributes = categories.attributes(groups, len(inputs))
    written_names, _ = categories.combined(attributes)
    if separately:
        attributes = [categories.for_fitting(*attribute) for attribute in attributes]
        names, group_ids = categories.combined(attributes)
    else:
        names, group_ids = categories.for_fitting(*categories.combined(attributes))
    for values, codes in attributes if separately else [(names, group_ids)]:
        if groups is not None:
            categories.check_groups(values, np.bincount(codes))
    limits.check("combinations", len(names), "The sensitive attribute")

    stand_in = len(names) - 1 if disclosure.POOLED in names else np.bincount(group_ids).argmax()
    _, first_rows = np.unique(group_ids, return_index=True)
    return Rows(
        inputs=inputs,
        groups=group_ids,
        group_names=tuple(names),
        sensitive=categories.column_names(groups),
        weights=None if sample_weight is None else weights.checked(sample_weight, len(inputs)),
        schema=schema and Schema.of(schema),
        attribute_values=np.column_stack([codes[first_rows] for _, codes in attributes]),
        stand_in=None if names == written_names else int(stand_in),
        text=text,
    )


def without_missing_values(indicators: np.ndarray, group_names: Sequence[Any]) -> np.ndarray:
    """Takes "missing" out of each attribute's values, since a row with no group is in no group.

    An attribute that has only one other value keeps it. Such a column marks some rows, and the
    blank is its other value.

    Args:
        indicators: [groups, attributes, values], one-hot in the last axis.
        group_names: The name of each group.

    Returns:
        The indicators, with zeros for the missing values.
    """
    is_known = indicators[~categories.are_missing([*group_names])].any(0)
    return indicators * (is_known | (is_known.sum(1, keepdims=True) < 2))


def checksum_of(x: Any) -> str:
    """Digests checked inputs; of lazy pictures, by a sample and the files' sizes."""
    if isinstance(x, LazyImages):
        sizes = x.source.file_sizes
        return storage.digest(x.probe(), x.numbers if sizes is None else sizes[x.numbers])[:16]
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
