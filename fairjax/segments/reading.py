"""Reads a table by a public schema. Each value depends on its own cell alone."""

import contextlib
import csv
import dataclasses
import datetime
import numbers
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairjax import limits
from fairjax._runtime import stages
from fairjax.errors import InputError, listing, note
from fairjax.fair.inputs.tabular import Column
from fairjax.io import spreadsheets, text
from fairjax.io.tables import open_table
from fairjax.schema import columns, containers
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import USUAL_MISSING, Table

STEPS = 1 << 24  # Of a number, from its least value to its greatest.
_MOST_COLUMNS, _MOST_LEVELS = 200, 200


class Public(NamedTuple):
    """All that is known of a table without reading it.

    Attributes:
        numbers: The features that are numbers or dates.
        bounds: [numbers, 2] their least and greatest values.
        categories: The other features.
        groups: The sensitive columns.
    """

    numbers: tuple[Field, ...]
    bounds: np.ndarray
    categories: tuple[Field, ...]
    groups: tuple[Field, ...]

    @property
    def group_names(self) -> tuple[str, ...]:
        """Every combination of the sensitive columns' values."""
        each = pd.MultiIndex.from_product([*map(levels_of, self.groups)]) if self.groups else ()
        return tuple(map(" & ".join, each))

    @property
    def widths(self) -> tuple[int, ...]:
        """Each category's levels, with one more for any other value or none."""
        return tuple(len(levels_of(field)) + 1 for field in self.categories)

    @property
    def schema(self) -> Schema:
        """The part of the schema that is used."""
        return Schema((*self.numbers, *self.categories, *self.groups))


class Rows(NamedTuple):
    """The private rows, as int32.

    Attributes:
        numbers: [n, numbers] from 0 to `STEPS`, or -1 where missing.
        levels: [n, categories] each one's place among the levels of all.
        groups: [n] index, or one past the last where it is missing or unlisted.
    """

    numbers: Any
    levels: Any
    groups: Any


def levels_of(field: Field) -> tuple[str, ...]:
    """A category's listed values, by their labels."""
    return tuple(dict.fromkeys(field.labels.get(own, own) for own in field.constraints["enum"]))


def public_of(source: Any, sensitive: Any = None) -> Public:
    """That of a schema, or a refusal. A column with no role is a feature."""
    schema = Schema.of(source)
    if not schema.is_public:
        raise InputError(
            "This schema was inferred from rows, so its bounds and categories may give them away. "
            'Check each against a public source, and then set "public": true in it.'
        )
    known = {field.name: field for field in schema.fields}
    is_list = isinstance(sensitive, str) and sensitive not in known
    names = sensitive.split(",") if is_list else sensitive
    names = [columns.find(name.strip(), known, "The schema") for name in np.atleast_1d(names or [])]
    groups = [known[name] for name in names] or schema.having("group")
    features = [field for field in schema.having("feature", None) if field not in groups]
    if schema.having("weight"):
        note("A release counts every row alike, and ignores the weights.")
    amounts = tuple(_settled(f, "feature") for f in features if f.kind in ("number", "date"))
    others = tuple(_settled(f, "feature") for f in features if f.kind not in ("number", "date"))
    for field in (*others, *groups):
        if not 0 < len(field.constraints.get("enum", ())) <= _MOST_LEVELS:
            raise InputError(
                f"The schema must list the values of {field.name!r}, {_MOST_LEVELS} at most: "
                '"constraints": {"enum": [...]}. Or give that column the role "left out".'
            )
    if not 0 < len(features) <= _MOST_COLUMNS:
        raise InputError(f"The schema has {len(features)} features. Give it 1 to {_MOST_COLUMNS}.")
    bounds = np.array([*map(_bounds, amounts)]).reshape(-1, 2)
    public = Public(amounts, bounds, others, tuple(_settled(f, "group") for f in groups))
    limits.check("groups", int(np.prod([len(levels_of(f)) for f in groups])), "The schema")
    if len(public.group_names) == 1:
        raise InputError(f"The schema lists one value of {groups[0].name!r}. Balance needs two.")
    return public


def _settled(field: Field, role: str) -> Field:
    """What the schema leaves open gets a fixed value, and is never inferred."""
    marks = USUAL_MISSING if field.missing is None else field.missing
    decimal = (field.decimal or ".") if field.kind == "number" else None
    pattern = (field.pattern or "%Y-%m-%d") if field.kind == "date" else None
    return dataclasses.replace(field, role=role, missing=marks, decimal=decimal, pattern=pattern)


def _bounds(field: Field) -> list[float]:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        ends = (field.constraints[end] for end in ("minimum", "maximum"))
        low, high = (_days(str(e), field) if field.kind == "date" else float(e) for e in ends)
        if -1e15 < low < high < 1e15:
            return [low, high]
    raise InputError(
        f"The schema must give public bounds for {field.name!r}, the first below the second: "
        '"constraints": {"minimum": ..., "maximum": ...}. Or give that column the role "left out".'
    )


def _days(cell: str, field: Field) -> float:
    """One date at a time, since pandas would let one cell's time zone carry over to the next."""
    for parse in (
        lambda: datetime.datetime.strptime(cell, str(field.pattern)),
        lambda: datetime.datetime.fromisoformat(cell),
    ):
        with contextlib.suppress(ValueError, OverflowError):
            date = parse()
            return date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp() / 86400
    return np.nan


@stages.stage("Reading")
def open_rows(path: Path, public: Public, encoding: str | None = None) -> pd.DataFrame:
    """A Parquet file, or a CSV file of one line for the header and one for each row."""
    if (raw := text.read_bytes(path)).startswith(spreadsheets.PARQUET):
        return open_table(path).frame
    remedy = "Save it as CSV with one line for each row, or as Parquet."
    try:
        content = raw.decode(encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path} is no text in {encoding or 'UTF-8'}. Name its --encoding, or save it as CSV "
            "in UTF-8 or as Parquet."
        ) from None
    content = content.replace("\r\n", "\n").replace("\r", "\n")
    text.check_lines(content, "rows", path)
    names, first = [field.name for field in public.schema.fields], content.partition("\n")[0]
    headers = {
        mark: [n.strip() for n in next(csv.reader([first], delimiter=mark), [])] for mark in ",;\t|"
    }
    mark = max(headers, key=lambda own: sum(bool(columns.matches(n, headers[own])) for n in names))
    used = [columns.find(name, headers[mark], f"The first line of {path}") for name in names]
    places = [f"{place}" for place in range(len(headers[mark]))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader((content + "\n").encode()),
            arrow_csv.ReadOptions(column_names=places, block_size=1 << 24),
            arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid:
        raise InputError(
            f"A line of {path} has more or fewer cells than the header. {remedy}"
        ) from None
    frame = table.to_pandas(types_mapper=lambda _: containers.TEXT)
    frame = frame[1:].set_axis(headers[mark], axis=1)
    if any(values.str.contains("\n", regex=False).any() for _, values in frame.items()):
        raise InputError(f"A cell of {path} spans lines, so one row could swallow others. {remedy}")
    return frame[used]


def rows_of(x: Any, public: Public) -> Rows:
    """A table's rows, with each number clipped to its bounds."""
    if (frame := containers.as_frame(x)) is None:
        raise InputError(
            f"Give a table with the columns {listing(f.name for f in public.schema.fields)}."
        )
    limits.check("rows", len(frame), "The table")
    amounts = np.empty((len(frame), len(public.numbers)), np.int32)
    for place, (field, (low, high)) in enumerate(zip(public.numbers, public.bounds, strict=True)):
        shares = (_amounts(frame, field).clip(low, high) - low) / (high - low)
        amounts[:, place] = np.nan_to_num(np.rint(shares * STEPS), nan=-1)
    levels = np.empty((len(frame), len(public.categories)), np.int32)
    for place, field in enumerate(public.categories):
        levels[:, place] = sum(public.widths[:place]) + _places(frame, field) % public.widths[place]
    groups, is_known = np.zeros(len(frame), int), np.ones(len(frame), bool)
    for field in public.groups:
        places = _places(frame, field)
        groups, is_known = groups * len(levels_of(field)) + places, is_known & (places >= 0)
    groups = np.where(is_known, groups, len(public.group_names))
    return Rows(amounts, levels, groups.astype(np.int32))


def _cells(frame: pd.DataFrame, field: Field) -> pd.Series:
    values = frame[columns.find(field.name, frame.columns, "The table")].reset_index(drop=True)
    return values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values


def _table(values: pd.Series, field: Field) -> Table:
    """Cells of mixed types are spelled one by one, where a column would get one type for all."""
    if values.dtype == object:
        values = values.map(containers.cell_text, na_action="ignore").astype(containers.TEXT)
    return Table.of(values.to_frame(field.name))


def _amounts(frame: pd.DataFrame, field: Field) -> np.ndarray:
    table = _table(values := _cells(frame, field), field)
    if field.kind == "date":
        codes, cells = pd.factorize(dataclasses.replace(field, kind="category").read(table))
        return np.array([*(_days(cell, field) for cell in cells), np.nan])[codes]
    found = field.read(table).to_numpy(float, na_value=np.nan)
    if values.dtype != object:
        return found
    is_typed = [isinstance(cell, numbers.Number) for cell in values]
    return np.where(is_typed, dataclasses.replace(field, decimal=".").read(table), found)


def _places(frame: pd.DataFrame, field: Field) -> np.ndarray:
    values = field.read(_table(_cells(frame, field), field))
    return Column(field.name, "category", 1.0, levels=levels_of(field)).places(values)
