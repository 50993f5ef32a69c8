"""Drafts the file that `fairjax schema` writes, with the bounds and lists that `publish` needs."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.schema import dates, levels
from fairjax.schema.cells import Type
from fairjax.schema.descriptors import ENDS
from fairjax.schema.fields import Field, Schema
from fairjax.schema.inference import standard
from fairjax.schema.table import Table


def draft(table: Table, schema: Schema, frame: pd.DataFrame) -> tuple[Schema, dict[str, Any]]:
    """Suggests bounds and lists of categories for the fields that have none.

    Args:
        table: The rows on which the schema was settled.
        schema: The schema from `settle`.
        frame: The values from `settle`.

    Returns:
        The schema with the suggestions, and its JSON content, under which a Frictionless validator
        accepts every cell. Both are private if the rows added anything to the schema.
    """
    suggested = tuple(_with_suggestions(field, frame.get(field.name)) for field in schema.fields)
    stored = tuple(_with_marks_as_written(field, table) for field in suggested)
    is_public = schema.is_public and suggested == schema.fields and stored == schema.fields
    content = Schema(stored, is_public).to_json()
    content["fields"] = [
        standard.conforming(descriptor, field, table)
        for descriptor, field in zip(content["fields"], stored, strict=True)
    ]
    return Schema(suggested, is_public), content


def _with_suggestions(field: Field, column: pd.Series | None) -> Field:
    if field.role not in ("feature", "group") or column is None or not column.count():
        return field
    if field.kind == "category":
        return dataclasses.replace(field, levels=field.levels or _common_levels(column, field))
    if field.kind in ("vector", "text") or field.constraints.keys() & ENDS:
        return field
    rounders = {"date": _whole_years, "duration": _whole_hours}
    round_outward = rounders.get(str(field.kind), _round_numbers)
    # A scale's bounds cover all its points, and so don't tell whether anybody chose its ends.
    ends = [column.min(), column.max(), *map(float, field.scale)]
    bounds = dict(zip(ENDS, round_outward(min(ends), max(ends)), strict=True))
    return dataclasses.replace(field, constraints={**field.constraints, **bounds})


def _whole_years(earliest: pd.Timestamp, latest: pd.Timestamp) -> tuple[str, str]:
    return f"{earliest.year:04}-01-01", f"{latest.year:04}-12-31"


def _whole_hours(shortest: pd.Timedelta, longest: pd.Timedelta) -> tuple[str, str]:
    """Whole hours around the durations. The lower bound is at most zero."""
    low, high = np.array([shortest, longest]) / pd.Timedelta(hours=1)
    first_hour = min(math.floor(low), 0)
    last_hour = math.floor(high) + 1
    return (
        dates.duration_text(first_hour * 3600 * dates.SECOND),
        dates.duration_text(last_hour * 3600 * dates.SECOND),
    )


def _round_numbers(low: float, high: float) -> tuple[float, float]:
    """Rounds a range outward to multiples of a power of ten, of which it spans about 3 to 30."""
    span = float(high - low) or abs(low) or 1
    step = 10.0 ** math.floor(math.log10(span) - 0.5)
    steps_to_high = math.ceil(high / step)
    if low == high:  # The bounds must differ.
        steps_to_high += 1
    # Twelve digits drop the noise in a product such as 3 * 0.1, but must not cut off a value.
    minimum = float(f"{step * math.floor(low / step):.12g}")
    maximum = float(f"{step * steps_to_high:.12g}")
    return min(minimum, float(low)), max(maximum, float(high))


def _common_levels(column: pd.Series, field: Field) -> tuple[str, ...]:
    """The categories that ten rows or more have. A rarer one could reveal a person."""
    counts = column.value_counts()
    names = levels.merged(list(counts.index), any_case=field.role == "group")
    counts = counts.groupby(names).sum()
    counts = counts[counts >= limits.LEAST_SHOWN].nlargest(limits.MOST_PUBLIC_LEVELS)
    return tuple(sorted(counts.index))


def _with_marks_as_written(field: Field, table: Table) -> Field:
    """Adds the exact texts of the missing cells, such as `N/A` or `-99.0`, to the field's marks.

    A Frictionless validator recognizes a missing value only by its exact text.
    """
    if not field.absent or field.reason:
        return field
    cells = table.cells(field.name)
    codes, texts, _ = cells.distinct
    # A file with other codes may use a point of the scale for "Refused".
    absent = (text for text in field.absent if text not in field.scale)
    commonest = list(itertools.islice(absent, limits.MOST_PUBLIC_LEVELS))
    needs_mark = np.isin(texts.to_numpy(zero_copy_only=False), commonest)[codes]
    if cells.metadata.is_missing is not None:
        # A code that the file declares missing needs no mark, so a rare one goes unnamed.
        is_common = cells.distinct.counts[codes] >= limits.LEAST_SHOWN
        needs_mark &= ~cells.metadata.is_missing | is_common
    needs_mark &= (cells.types != Type.EMPTY) & (cells.types != Type.OTHER)
    marks = [*field.marks, *map(str, cells.source[needs_mark].drop_duplicates())]
    return dataclasses.replace(field, missing=tuple(dict.fromkeys(marks)))
