"""Reads a private table by a public schema, and tells its holder of cells that did not fit.

Cells are read by `schema.values`, and clipped and placed by the encoder of the released model.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax._runtime import stages
from fairjax.errors import InputError, listing, note
from fairjax.fair.inputs.column import Column
from fairjax.io.known_layout import Header
from fairjax.io.tables import open_table
from fairjax.schema import columns, containers, dates, inference, numerals, values
from fairjax.schema.declared import Declared
from fairjax.schema.descriptors import ENDS
from fairjax.schema.fields import NOT_TICKED, TICKED, Field, Schema
from fairjax.schema.inference import spellings
from fairjax.schema.table import Table

STEPS = 1 << 24  # The whole steps from a number's lower bound to its upper bound.

_AMOUNTS = ("number", "date", "duration")
_MOST_COLUMNS = 200
_LARGEST_BOUND = 1e15
_MOSTLY_CLIPPED = 0.9  # A column with a greater share of clipped cells is refused.


class Public(NamedTuple):
    """All that is known of a table without reading it.

    Attributes:
        schema: The part of the schema that is used, with nothing left to infer.
        numbers: The features that are numbers, dates or durations.
        bounds: [numbers, 2] their least and greatest values.
        categories: The other features.
        groups: The sensitive columns.
        unmarked: The names of the numbers for which nobody gave a decimal mark. They get the point.
    """

    schema: Schema
    numbers: tuple[Field, ...]
    bounds: np.ndarray
    categories: tuple[Field, ...]
    groups: tuple[Field, ...]
    unmarked: tuple[str, ...]

    @property
    def group_names(self) -> tuple[str, ...]:
        """Every combination of the sensitive columns' values."""
        if not self.groups:
            return ()
        combinations = itertools.product(*(field.levels for field in self.groups))
        return tuple(map(" & ".join, combinations))

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of each category's levels, with one more for any other value or none."""
        return tuple(len(_category(field).levels) + 1 for field in self.categories)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The encoder of the numbers, in `STEPS` of their bounds, and then of the categories."""
        numbers = []
        for field, (low, high) in zip(self.numbers, self.bounds.tolist(), strict=True):
            step = (high - low) / STEPS
            numbers.append(
                Column(field.name, str(field.kind), step, low, limits=(low, high), known=None)
            )
        return (*numbers, *map(_category, self.categories))


class Rows(NamedTuple):
    """The private rows, as int32.

    Attributes:
        numbers: [n, numbers] from 0 to `STEPS`, or -1 where missing.
        levels: [n, categories] each cell's index among the levels of all categories.
        groups: [n] each row's group, or one past the last group where it is missing or unlisted.
        beyond: [n, numbers] -1 or 1 where a number was clipped from below or above, and else 0.
        blanks: [n, numbers + categories] 1 where a cell is missing, and else 0.
    """

    numbers: Any
    levels: Any
    groups: Any
    beyond: Any
    blanks: Any


def _category(field: Field) -> Column:
    levels = (NOT_TICKED, TICKED) if field.kind == "option" else field.levels
    return Column(field.name, "category", 1.0, levels=levels, known=None)


def public_of(source: Any, sensitive: Any = None, declared: Declared | None = None) -> Public:
    """Works out all that is known of a table from its public schema. No row is read.

    Args:
        source: A `Schema`, its JSON or its file. A column with no role is a feature.
        sensitive: The columns to balance, as a list or a text with commas; by default the schema's.
        declared: The user's decimal mark and order of dates.

    Returns:
        The features with their bounds and levels, and the groups.

    Raises:
        InputError: If the schema was inferred from rows, or lacks bounds or lists of values.
    """
    schema = Schema.of(source)
    declared = declared or Declared()
    if not schema.is_public:
        raise InputError(
            "This schema was inferred from rows, so its bounds and categories may give them away. "
            'Check each against a public source, and then set "public": true in it.'
        )
    decimal = numerals.decimal_mark(declared.decimal)
    date_order = dates.order_named(declared.dates)
    fields = {field.name: spellings.declared(field, decimal, date_order) for field in schema.fields}
    group_columns = _sensitive_names(sensitive, fields) or [f.name for f in schema.having("group")]
    feature_names = [field.name for field in schema.having("feature", None)]
    features = [fields[name] for name in feature_names if name not in group_columns]
    if schema.having("weight"):
        note("A release counts every row alike, and ignores the weights.")

    unmarked = tuple(f.name for f in features if f.kind == "number" and f.decimal is None)
    amounts = tuple(_settled(field, "feature") for field in features if field.kind in _AMOUNTS)
    others = tuple(_listed(field, "feature") for field in features if field.kind not in _AMOUNTS)
    groups = tuple(_listed(fields[name], "group") for name in group_columns)
    used = Schema((*amounts, *others, *groups))
    if not 0 < len(used.features) <= _MOST_COLUMNS:
        raise InputError(
            f"The schema has {len(used.features)} features. Give it 1 to {_MOST_COLUMNS}."
        )
    limits.check("groups", int(np.prod([len(field.levels) for field in groups])), "The schema")
    bounds = np.array([*map(_bounds, amounts)]).reshape(-1, 2)
    public = Public(used, amounts, bounds, used.features[len(amounts) :], groups, unmarked)
    if len(public.group_names) == 1:
        raise InputError(f"The schema lists one value of {groups[0].name!r}. Balance needs two.")
    return public


def _sensitive_names(sensitive: Any, fields: dict[str, Field]) -> list[str]:
    """The schema's names of these columns. A text is split at commas, unless it is one name."""
    if isinstance(sensitive, str) and sensitive not in fields:
        sensitive = sensitive.split(",")
    names = np.atleast_1d(sensitive or [])
    return [columns.find(name.strip(), fields, "The schema") for name in names]


def schema_of_bounds(names: Sequence[str], bounds: Any) -> dict[str, Any]:
    """Makes the public schema of a table in which every column is a number.

    Args:
        names: The d columns' names.
        bounds: Public `(low, high)`, each one number for all columns or a [d] array.

    Returns:
        A Table Schema, as JSON.

    Raises:
        InputError: If the bounds have another shape, or a low is not below its high.
    """
    try:
        lows, highs = (np.broadcast_to(np.asarray(end, float), len(names)) for end in bounds)
        is_valid = np.all((lows > -_LARGEST_BOUND) & (lows < highs) & (highs < _LARGEST_BOUND))
    except (TypeError, ValueError):
        is_valid = np.False_
    if not is_valid:
        raise InputError(
            f"bounds is {bounds!r}. Give (low, high) with low below high and both within "
            f"±{_LARGEST_BOUND:g}, each one number or one for each of the {len(names)} columns."
        )
    fields = [
        {"name": name, "type": "number", "constraints": {"minimum": low, "maximum": high}}
        for name, low, high in zip(names, lows.tolist(), highs.tolist(), strict=True)
    ]
    return {"fields": fields}


def _settled(field: Field, role: str) -> Field:
    """The field with a fixed value for all that the schema leaves open, so none is inferred."""
    decimal = (field.decimal or ".") if field.kind == "number" else None
    field = dataclasses.replace(field, role=role, missing=field.marks, decimal=decimal)
    if field.kind == "date" and not field.last_year:
        # A year of two digits is read in the century that centers on the bounds.
        low, high = _bounds(field)
        middle = 1970 + round((low + high) / 2 / 365.25)
        last_year = max(middle + 49, 1970 + int(high // 365.25))
        return dataclasses.replace(field, last_year=last_year)
    return field


def _listed(field: Field, role: str) -> Field:
    """The field as a settled category, or a refusal if the schema does not list its values."""
    if not 0 < len(field.levels) <= limits.MOST_PUBLIC_LEVELS:
        raise InputError(
            f"The schema must list the values of {field.name!r}, {limits.MOST_PUBLIC_LEVELS} at "
            'most: "constraints": {"enum": [...]}. Or give that column the role "left out".'
        )
    kind = "options" if field.kind == "options" and role == "feature" else "category"
    return _settled(dataclasses.replace(field, kind=kind), role)


def _bounds(field: Field) -> list[float]:
    """A field's bounds. They are read as its cells are, but none is taken for a missing value."""
    constraints = field.constraints
    ends = [constraints.get(end, constraints.get(f"exclusive{end.title()}")) for end in ENDS]
    low, high = values.as_floats(values.of_texts(ends, dataclasses.replace(field, missing=())))
    if -_LARGEST_BOUND < low < high < _LARGEST_BOUND:
        return [float(low), float(high)]
    raise InputError(
        f"The schema must give public bounds for {field.name!r}, the first below the second: "
        '"constraints": {"minimum": ..., "maximum": ...}. Or give that column the role "left out".'
    )


@stages.stage("Reading")
def open_rows(path: Path, public: Public, declared: Declared | None = None) -> Table:
    """Opens a table's file in a layout that no row decides.

    Args:
        path: The file.
        public: What the schema says. Its names identify the header.
        declared: The user's encoding, decimal mark and order of dates.

    Returns:
        The table's cells, not yet read as values.
    """
    return open_table(path, declared, header=Header([field.name for field in public.schema.fields]))


def read(table: Table, public: Public) -> pd.DataFrame:
    """Reads the schema's columns, and notes for the holder how many cells did not fit.

    Args:
        table: From `checked_table`.
        public: What the schema says.

    Returns:
        The private values of the features and the groups, not yet clipped.

    Raises:
        InputError: If a column is all missing, mostly unreadable or nearly all clipped.
    """
    evidence = spellings.Spellings(table)
    for name in public.unmarked:
        evidence.check_point(name)
    fields, frame = inference.read_by(table, (*public.schema.features, *public.groups))
    _check_cells(table, fields, frame, {column.name: column.limits for column in public.columns})
    return frame


def rows_of(frame: pd.DataFrame, public: Public) -> Rows:
    """Encodes values as whole numbers, each row on its own.

    Args:
        frame: From `read`.
        public: What the schema says.

    Returns:
        The private rows, with every number clipped to its bounds.
    """
    encoders = public.columns
    numbers, beyond = np.empty((2, len(frame), len(public.numbers)), np.int32)
    for place, column in enumerate(encoders[: len(public.numbers)]):
        amounts = values.as_floats(frame[column.name])
        clipped = column.clipped(frame[column.name])
        numbers[:, place] = np.nan_to_num(np.rint((clipped - column.mean) / column.scale), nan=-1)
        beyond[:, place] = (amounts > clipped).astype(int) - (amounts < clipped)

    levels = np.empty((len(frame), len(public.categories)), np.int32)
    starts = np.cumsum([0, *public.widths])
    for place, column in enumerate(encoders[len(public.numbers) :]):
        width = len(column.levels) + 1
        # The -1 of a missing or unlisted value wraps around to the category's last level.
        levels[:, place] = starts[place] + column.places(frame[column.name]) % width

    groups = np.zeros(len(frame), int)
    has_group = np.ones(len(frame), bool)
    for field in public.groups:
        places = _category(field).places(frame[field.name])
        groups = groups * len(field.levels) + places
        has_group &= places >= 0
    groups = np.where(has_group, groups, len(public.group_names))
    blanks = frame[[column.name for column in encoders]].isna().to_numpy(np.int32)
    return Rows(numbers, levels, groups.astype(np.int32), beyond, blanks)


def checked_table(x: Any, schema: Schema) -> Table:
    """Checks that a table has rows, and each of the schema's columns once.

    Args:
        x: A `Table`, or anything that `containers.as_frame` takes.
        schema: The public schema.

    Returns:
        The rows as a `Table`.

    Raises:
        InputError: If x is no table, has no rows or too many, or lacks or repeats a column.
    """
    names = [field.name for field in schema.fields]
    if not isinstance(x, Table):
        frame = containers.as_frame(x)
        if frame is None:
            raise InputError(f"Give a table with the columns {listing(names)}.")
        x = Table.of(frame)
    if not len(x.frame):
        raise InputError(f"{x} has no rows. Give the table that holds the data.")
    limits.check("rows", len(x.frame), x)
    for name in names:
        # One more record could bring a key that is spelled more like the schema's than the others'.
        alike = {x.find(name), *x.matches(name)}
        if len(alike) > 1 and not alike <= {*names}:
            raise InputError(f"{x} has the columns {listing(sorted(alike))}. Rename all but one.")
    return x


def _check_cells(
    table: Table, fields: list[Field], frame: pd.DataFrame, bounds: dict[str, tuple[float, ...]]
) -> None:
    """Notes each column's missing, unread and clipped cells, and refuses one of little else."""
    faults = []
    # The options of a tick-all answer share a column, which is told of once.
    field_of_column = {field.column or field.name: field for field in fields}
    for name, field in field_of_column.items():
        missing = sum(count for text, count in field.absent.items() if text not in field.unread)
        unread = sum(field.unread.values())
        clipped = 0
        if field.kind in _AMOUNTS:
            amounts = values.as_floats(frame[field.name])
            low, high = bounds[field.name]
            clipped = int(np.sum((amounts < low) | (amounts > high)))

        parts = []
        if missing:
            parts.append(f"{missing:,} missing")
        if unread:
            fault = "unreadable" if field.kind in _AMOUNTS else "unlisted"
            examples = listing(itertools.islice(field.unread, 3))
            parts.append(f"{unread:,} {fault} (such as {examples})")
        if clipped:
            parts.append(f"{clipped:,} clipped")
        if not parts:
            continue
        account = f"of {len(frame):,} cells in {name!r}, {', '.join(parts)}"
        filled = len(frame) - missing
        if not filled or unread > filled / 2 or clipped > _MOSTLY_CLIPPED * filled:
            faults.append(account)
        else:
            note(f"For you alone: {account}.")
    if faults:
        raise InputError(
            f"In {table}, too little can be read by the schema: {'; '.join(faults)}. Make the "
            "schema's values, formats and bounds fit the table, or give such a column the role "
            '"left out". No ε was spent.'
        )
