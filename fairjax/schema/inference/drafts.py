"""The file that `fairjax schema` writes: with what `publish` needs, and true to the standard."""

import dataclasses
import datetime
import itertools
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.schema import dates, descriptors, levels, values
from fairjax.schema.cells import Cells, Type
from fairjax.schema.descriptors import ENDS, Descriptor
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

_DATE_PATTERNS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_PATTERNS = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M")


def draft(table: Table, schema: Schema, frame: pd.DataFrame) -> tuple[Schema, dict[str, Any]]:
    """A settled schema with bounds and lists of categories where it had none, and its JSON.

    Args:
        table: The rows that the schema was settled on.
        schema: From `settle`.
        frame: Their values, from `settle` too.
    """
    fields = [_with_suggestions(field, frame.get(field.name)) for field in schema.fields]
    drafted = Schema(tuple(fields), schema.is_public and tuple(fields) == schema.fields)
    fields = [_with_marks_as_written(field, table) for field in fields]
    is_public = drafted.is_public and tuple(fields) == schema.fields
    content = Schema(tuple(fields), is_public).to_json()
    content["fields"] = [
        _true_to_standard(descriptor, field, table)
        for descriptor, field in zip(content["fields"], fields, strict=True)
    ]
    return dataclasses.replace(drafted, is_public=is_public), content


def _with_suggestions(field: Field, column: pd.Series | None) -> Field:
    if field.role not in ("feature", "group") or column is None or not column.count():
        return field
    if field.kind == "category":
        return dataclasses.replace(field, levels=field.levels or _common_levels(column, field))
    if field.kind == "vector" or field.constraints.keys() & ENDS:
        return field
    low, high = column.min(), column.max()
    if field.kind == "date":
        ends: Any = f"{low.year:04}-01-01", f"{high.year:04}-12-31"
    elif field.kind == "duration":
        hours = np.array([low, high]) / pd.Timedelta(hours=1)
        whole_hours = min(math.floor(hours[0]), 0), math.floor(hours[1]) + 1
        ends = [dates.duration_text(count * 3600 * dates.SECOND) for count in whole_hours]
    else:
        step = 10.0 ** math.floor(math.log10(float(high - low) or abs(low) or 1) - 0.5)
        ends = step * math.floor(low / step), step * (math.ceil(high / step) + (low == high))
        ends = [
            min(float(f"{ends[0]:.12g}"), float(low)),
            max(float(f"{ends[1]:.12g}"), float(high)),
        ]
    bounds = dict(zip(ENDS, ends, strict=True))
    return dataclasses.replace(field, constraints={**field.constraints, **bounds})


def _common_levels(column: pd.Series, field: Field) -> tuple[str, ...]:
    """A rarer value could tell of one person, so it is not suggested."""
    counts = column.value_counts()
    counts = counts.groupby(levels.merged([*counts.index], field.role == "group")).sum()
    counts = counts[counts >= limits.LEAST_SHOWN].nlargest(limits.MOST_PUBLIC_LEVELS)
    return tuple(sorted(counts.index))


def _with_marks_as_written(field: Field, table: Table) -> Field:
    """The standard knows a missing value only by its very text, such as `N/A` or `-99.0`."""
    if not field.absent or field.reason:
        return field
    cells = table.cells(field.name)
    codes, texts, _ = cells.distinct
    commonest = [*itertools.islice(field.absent, limits.MOST_PUBLIC_LEVELS)]
    is_absent = np.isin(texts.to_numpy(zero_copy_only=False), commonest)[codes]
    if (is_declared := cells.metadata.is_missing) is not None:  # Such a code needs no mark.
        is_absent &= ~is_declared | (cells.distinct.counts[codes] >= limits.LEAST_SHOWN)
    absent = cells.source[is_absent & (cells.types != Type.EMPTY) & (cells.types != Type.OTHER)]
    marks = [*field.marks, *map(str, absent.drop_duplicates())]
    return dataclasses.replace(field, missing=tuple(dict.fromkeys(marks)))


def _true_to_standard(descriptor: Descriptor, field: Field, table: Table) -> Descriptor:
    """A type of the standard's where every cell is valid as that, and else "any"."""
    if field.kind is None:
        return descriptor
    cells = table.cells(field.name)
    marks = {"", *field.marks}
    texts = [text for text in cells.distinct.unstripped.to_pylist() if text not in marks]
    is_workbook = table.separator is None and table.frame.index.name == "line"
    tests = {"number": _as_number, "date": _as_date, "category": _as_string}
    test = tests.get(field.kind)
    if field.kind == "category" and is_workbook and any(map(_may_be_typed, texts)):
        test = None
    are_all_marked = {*map(levels.spelling, field.absent)} <= {*map(levels.spelling, marks)}
    is_checked = test and (are_all_marked or cells.metadata.is_missing is None)
    valid = test(descriptor, field, cells, texts) if test and is_checked else None
    return valid or descriptors.loosened(descriptor, field.kind)


def _may_be_typed(text: str) -> bool:
    """A workbook's cells come as text, where a validator sees numbers, dates and booleans."""
    return text in ("True", "False") or bool(re.fullmatch("[-0-9.:e +]+", text))


def _as_string(descriptor: Descriptor, field: Field, cells: Cells, texts: list[str]) -> Any:
    is_text = cells.usual_type == Type.TEXT and pd.api.types.infer_dtype(cells.source) == "string"
    listed = descriptor.get("constraints", {}).get("enum", texts)
    return descriptor if is_text and {*texts} <= {*listed} else None


def _as_number(descriptor: Descriptor, field: Field, cells: Cells, texts: list[str]) -> Any:
    if cells.column.dtype.kind not in "iuf":
        mark, other = (re.escape(descriptor[key]) for key in ("decimalChar", "groupChar"))
        whole = f"([0-9]+|[1-9][0-9]{{0,2}}({other}[0-9]{{3}})+)"
        standard = re.compile(f" *[-+]?({whole}({mark}[0-9]*)?|{mark}[0-9]+)([eE][-+]?[0-9]+)? *")
        if not all(map(standard.fullmatch, texts)):
            return None
    elif np.isinf(cells.amounts).any():
        return None
    # A code that is missing to us must be among the marks, or it would be out of bounds.
    return descriptor if values.of_texts(texts, field).notna().all() else None


def _as_date(descriptor: Descriptor, field: Field, cells: Cells, texts: list[str]) -> Any:
    ends = {end: field.constraints[end] for end in ENDS if end in field.constraints}
    ours = values.of_texts([*texts, *ends.values()], field)
    if ours.isna().any():
        return None
    times = ours.dt.to_pydatetime().tolist()
    for date, time in itertools.product(_DATE_PATTERNS, _TIME_PATTERNS):
        pattern = date + time
        if dates.order_of(field.pattern) not in (None, dates.order_of(pattern)):
            continue
        last_second = datetime.timedelta(seconds=86_399 * bool(time))
        bounds = {
            end: (limit + last_second * (end == "maximum")).strftime(pattern)
            for end, limit in zip(ends, times[len(texts) :], strict=True)
        }
        days = [time.date() for time in times[len(texts) :]]
        if all(map(_spells, texts, itertools.repeat(pattern), times)) and all(
            _parsed(bound, pattern).date() == day
            for bound, day in zip(bounds.values(), days, strict=True)
        ):
            constraints = {"constraints": {**field.constraints, **bounds}} if bounds else {}
            spelling = {} if pattern == "%Y-%m-%d" else {"format": pattern}
            return descriptor | {"type": "datetime" if time else "date"} | spelling | constraints
    return None


def _parsed(text: str, pattern: str) -> datetime.datetime:
    try:
        return datetime.datetime.strptime(text, pattern)
    except ValueError:
        return datetime.datetime.min


def _spells(text: str, pattern: str, time: datetime.datetime) -> bool:
    return _parsed(text, pattern) == time
