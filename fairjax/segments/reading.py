"""A private table by a public schema, as whole numbers; and what its holder should know of that.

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
from fairjax.fair.inputs.tabular import Column
from fairjax.io.tables import open_table
from fairjax.schema import columns, containers, dates, inference, numerals, values
from fairjax.schema.declared import Declared
from fairjax.schema.descriptors import ENDS
from fairjax.schema.fields import NOT_TICKED, TICKED, Field, Schema
from fairjax.schema.inference import spellings
from fairjax.schema.table import Table

STEPS = 1 << 24  # Of a number, from its least value to its greatest.

_AMOUNTS = ("number", "date", "duration")
_MOST_COLUMNS = 200
_LARGEST_BOUND = 1e15
_MOSTLY_CLIPPED = 0.9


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
        each = itertools.product(*(field.levels for field in self.groups)) if self.groups else ()
        return tuple(map(" & ".join, each))

    @property
    def widths(self) -> tuple[int, ...]:
        """Each category's levels, with one more for any other value or none."""
        return tuple(len(_category(field).levels) + 1 for field in self.categories)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The encoder of the numbers, in `STEPS` of their bounds, and then of the categories."""
        numbers = (
            Column(f.name, str(f.kind), (high - low) / STEPS, low, limits=(low, high), known=None)
            for f, (low, high) in zip(self.numbers, self.bounds.tolist(), strict=True)
        )
        return (*numbers, *map(_category, self.categories))


class Rows(NamedTuple):
    """The private rows, as int32.

    Attributes:
        numbers: [n, numbers] from 0 to `STEPS`, or -1 where missing.
        levels: [n, categories] each one's place among the levels of all.
        groups: [n] index, or one past the last where it is missing or unlisted.
        beyond: [n, numbers] -1 or 1 where a number was clipped from below or above, and else 0.
    """

    numbers: Any
    levels: Any
    groups: Any
    beyond: Any


def _category(field: Field) -> Column:
    levels = (NOT_TICKED, TICKED) if field.kind == "option" else field.levels
    return Column(field.name, "category", 1.0, levels=levels, known=None)


def public_of(source: Any, sensitive: Any = None, declared: Declared | None = None) -> Public:
    """That of a schema and the flags, or a refusal. A column with no role is a feature."""
    schema, declared = Schema.of(source), declared or Declared()
    if not schema.is_public:
        raise InputError(
            "This schema was inferred from rows, so its bounds and categories may give them away. "
            'Check each against a public source, and then set "public": true in it.'
        )
    spelling = numerals.decimal_mark(declared.decimal), dates.order_named(declared.dates)
    known = {field.name: spellings.declared(field, *spelling) for field in schema.fields}
    is_list = isinstance(sensitive, str) and sensitive not in known
    names = sensitive.split(",") if is_list else sensitive
    names = [columns.find(name.strip(), known, "The schema") for name in np.atleast_1d(names or [])]
    names = names or [field.name for field in schema.having("group")]
    features = [known[f.name] for f in schema.having("feature", None) if f.name not in names]
    if schema.having("weight"):
        note("A release counts every row alike, and ignores the weights.")
    unmarked = tuple(f.name for f in features if f.kind == "number" and f.decimal is None)
    amounts = tuple(_settled(field, "feature") for field in features if field.kind in _AMOUNTS)
    others = tuple(_listed(field, "feature") for field in features if field.kind not in _AMOUNTS)
    groups = tuple(_listed(known[name], "group") for name in names)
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
    """What the schema leaves open gets a fixed value, and is never inferred."""
    decimal = (field.decimal or ".") if field.kind == "number" else None
    field = dataclasses.replace(field, role=role, missing=field.marks, decimal=decimal)
    if field.kind == "date" and not field.last_year:  # The century that centers on the bounds.
        low, high = _bounds(field)
        middle = 1970 + round((low + high) / 2 / 365.25)
        last_year = max(middle + 49, 1970 + int(high // 365.25))
        return dataclasses.replace(field, last_year=last_year)
    return field


def _listed(field: Field, role: str) -> Field:
    if not 0 < len(field.levels) <= limits.MOST_PUBLIC_LEVELS:
        raise InputError(
            f"The schema must list the values of {field.name!r}, {limits.MOST_PUBLIC_LEVELS} at "
            'most: "constraints": {"enum": [...]}. Or give that column the role "left out".'
        )
    kind = "options" if field.kind == "options" and role == "feature" else "category"
    return _settled(dataclasses.replace(field, kind=kind), role)


def _bounds(field: Field) -> list[float]:
    """They are read as the field's cells are, but a bound may be a mark of a missing value."""
    given = field.constraints
    ends = [given.get(end, given.get(f"exclusive{end.title()}")) for end in ENDS]
    low, high = values.as_floats(values.of_texts(ends, dataclasses.replace(field, missing=())))
    if -_LARGEST_BOUND < low < high < _LARGEST_BOUND:
        return [float(low), float(high)]
    raise InputError(
        f"The schema must give public bounds for {field.name!r}, the first below the second: "
        '"constraints": {"minimum": ..., "maximum": ...}. Or give that column the role "left out".'
    )


@stages.stage("Reading")
def open_rows(path: Path, public: Public, declared: Declared | None = None) -> Table:
    """A table's file, in a layout that no row decides."""
    return open_table(path, declared, header=[field.name for field in public.schema.fields])


def read(table: Table, public: Public) -> pd.DataFrame:
    """The values of the schema's columns. The holder is told of each cell that is not as it was."""
    evidence = spellings.Spellings(table)
    for name in public.unmarked:
        evidence.check_point(name)
    fields, frame = inference.read_by(table, (*public.schema.features, *public.groups))
    _account(table, fields, frame, {column.name: column.limits for column in public.columns})
    return frame


def rows_of(frame: pd.DataFrame, public: Public) -> Rows:
    """What `read` gives, as whole numbers."""
    encoder = public.columns
    numbers, beyond = np.empty((2, len(frame), len(public.numbers)), np.int32)
    for place, column in enumerate(encoder[: len(public.numbers)]):
        amounts, clipped = values.as_floats(frame[column.name]), column.clipped(frame[column.name])
        numbers[:, place] = np.nan_to_num(np.rint((clipped - column.mean) / column.scale), nan=-1)
        beyond[:, place] = (amounts > clipped).astype(int) - (amounts < clipped)
    levels = np.empty((len(frame), len(public.categories)), np.int32)
    starts = np.cumsum([0, *public.widths])
    for place, column in enumerate(encoder[len(public.numbers) :]):
        width = len(column.levels) + 1
        levels[:, place] = starts[place] + column.places(frame[column.name]) % width
    groups, is_known = np.zeros(len(frame), int), np.ones(len(frame), bool)
    for field in public.groups:
        places = _category(field).places(frame[field.name])
        groups, is_known = groups * len(field.levels) + places, is_known & (places >= 0)
    groups = np.where(is_known, groups, len(public.group_names))
    return Rows(numbers, levels, groups.astype(np.int32), beyond)


def checked_table(x: Any, public: Public) -> Table:
    """A `Table`, or a frame as one, that has rows and the schema's columns."""
    names = [field.name for field in public.schema.fields]
    if not isinstance(x, Table):
        if (frame := containers.as_frame(x)) is None:
            raise InputError(f"Give a table with the columns {listing(names)}.")
        x = Table.of(frame)
    if not len(x.frame):
        raise InputError(f"{x} has no rows. Give the table that holds the data.")
    limits.check("rows", len(x.frame), x)
    for name in names:
        # One more record could bring a key that is spelled more like the schema's than the others'.
        if len(alike := {x.find(name), *x.matches(name)}) > 1 and not alike <= {*names}:
            raise InputError(f"{x} has the columns {listing(sorted(alike))}. Rename all but one.")
    return x


def _account(
    table: Table, fields: list[Field], frame: pd.DataFrame, bounds: dict[str, tuple[float, ...]]
) -> None:
    """Notes each column's missing, unread and clipped cells, and refuses one of little else."""
    faults, rows = [], len(frame)
    for name, field in {field.column or field.name: field for field in fields}.items():
        column, unread = frame[field.name], sum(field.unread.values())
        missing = sum(n for text, n in field.absent.items() if text not in field.unread)
        counts = {
            "missing": missing,
            "unreadable" if field.kind in _AMOUNTS else "unlisted": unread,
        }
        if field.kind in _AMOUNTS:
            amounts, (low, high) = values.as_floats(column), bounds[field.name]
            counts["clipped"] = int(np.sum((amounts < low) | (amounts > high)))
        parts = [f"{count:,} {what}" for what, count in counts.items() if count]
        such_as = f" (such as {listing(itertools.islice(field.unread, 3))})" * bool(unread)
        if parts:
            parts[bool(missing) * bool(unread)] += such_as
            account = f"of {rows:,} cells in {name!r}, {', '.join(parts)}"
            filled = rows - missing
            is_clipped = counts.get("clipped", 0) > _MOSTLY_CLIPPED * filled
            if not filled or unread > filled / 2 or is_clipped:
                faults.append(account)
            else:
                note(f"For you alone: {account}.")
    if faults:
        raise InputError(
            f"In {table}, too little can be read by the schema: {'; '.join(faults)}. Make the "
            "schema's values, formats and bounds fit the table, or give such a column the role "
            '"left out". No ε was spent.'
        )
