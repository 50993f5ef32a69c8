"""A table by a schema that was settled elsewhere: its values, and an account of those it lacks."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import numerals, values
from fairjax.schema.cells import Cells, Type
from fairjax.schema.fields import NOT_TICKED, TICKED, Field
from fairjax.schema.table import Table


def read(table: Table, fields: list[Field] | tuple[Field, ...]) -> tuple[list[Field], pd.DataFrame]:
    """The fields with their counts of absent and unread cells, and a column of values for each."""
    columns = [read_column(table, field) for field in fields]
    frame = pd.DataFrame({field.name: column for field, column in columns}, table.frame.index)
    return [field for field, _ in columns], frame


def read_column(table: Table, field: Field) -> tuple[Field, pd.Series]:
    """`read` for one field."""
    if field.column and not table.matches(field.column) and table.matches(field.name):
        # The table has been read before, and holds the indicators in place of the answer.
        indicator = Field(field.name, kind="category", levels=(TICKED, NOT_TICKED))
        return field, values.read(table.cells(field.name), indicator).values
    cells = table.cells(field.column or field.name)
    column, is_unread = values.read(cells, field)
    if field.kind == "vector":
        _check_vectors(table, field, column, is_unread)
    is_absent = pd.isna(column.array)
    if field.kind == "number" and cells.has_text:
        _note_bounds(cells, field, is_absent)
    absent, unread = _texts_of(cells, is_absent), _texts_of(cells, is_unread)
    return dataclasses.replace(field, absent=absent, unread=unread), column


def _texts_of(cells: Cells, is_counted: np.ndarray) -> dict[str, int]:
    """How many of these cells have each text, from the commonest down."""
    if not is_counted.any():
        return {}
    is_filled = is_counted & (cells.types != Type.EMPTY)
    counts = {"": int(is_counted.sum() - is_filled.sum())}
    distinct = Cells(cells.column[is_filled]).distinct
    for text, count in zip(distinct.texts.to_pylist(), distinct.counts.tolist(), strict=True):
        counts[text] = counts.get(text, 0) + count
    return {text: counts[text] for text in sorted(counts, key=lambda t: -counts[t]) if counts[text]}


def _note_bounds(cells: Cells, field: Field, is_absent: np.ndarray) -> None:
    codes, texts, _ = cells.distinct
    if (is_bound := ~cells.readings.is_number).any():
        is_bound &= numerals.mask(pc.match_substring_regex(texts, numerals.BOUND))
    if (is_bound[codes] & ~is_absent).any():
        note(f"In {field.name!r}, a value in the form of 90+ or <5 counts as its number.")


def _check_vectors(table: Table, field: Field, vectors: pd.Series, is_unread: np.ndarray) -> None:
    if is_unread.any():
        row = int(is_unread.argmax())
        is_cut = "..." in str(table.cells(field.name).column.iloc[row])
        cause = "is cut short by '...'" if is_cut else "is no list of numbers"
        raise InputError(f"{table.where(row)}: the value in {field.name!r} {cause}. Give vectors.")
    widths = np.array([0 if vector is None else len(vector) for vector in vectors], int)
    first = next(filter(None, widths), 0)
    limits.check("values", int(first) * len(vectors), f"The column {field.name!r}")
    if (is_odd := (widths > 0) & (widths != first)).any():
        row = int(is_odd.argmax())
        raise InputError(
            f"{table.where(row)}: the vector in {field.name!r} has {widths[row]} numbers, and the "
            f"first has {first}. Give them one length."
        )
