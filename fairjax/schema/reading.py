"""Reads a table by settled fields, and counts the cells that give no value."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import levels, numerals, values
from fairjax.schema.cells import Cells, Type
from fairjax.schema.fields import NOT_TICKED, TICKED, Field
from fairjax.schema.table import Table


def read(table: Table, fields: Sequence[Field]) -> tuple[list[Field], pd.DataFrame]:
    """Reads several columns.

    Args:
        table: The rows.
        fields: Settled fields.

    Returns:
        The fields with their `absent` and `unread` counts, and a column of values for each field.

    Raises:
        InputError: As `read_column` does.
    """
    columns = [read_column(table, field) for field in fields]
    frame = pd.DataFrame({field.name: column for field, column in columns}, table.frame.index)
    return [field for field, _ in columns], frame


def read_column(table: Table, field: Field) -> tuple[Field, pd.Series]:
    """Reads one column.

    Args:
        table: The rows.
        field: A settled field.

    Returns:
        The field with its `absent` and `unread` counts, and its [n] values.

    Raises:
        InputError: If the table lacks the column, or if a column of vectors has a cell that is not
            a vector, has vectors of two lengths, or is too large.
    """
    if field.column and not table.matches(field.column) and table.matches(field.name):
        # The table has been read before, and holds the indicators in place of the tick-all answer.
        indicator = Field(field.name, kind="category", levels=(TICKED, NOT_TICKED))
        return field, values.read(table.cells(field.name), indicator).values
    cells = table.cells(field.column or field.name)
    column, is_unread = values.read(cells, field)
    if field.kind == "vector":
        _check_vectors(table, field, column, is_unread)
    is_absent = pd.isna(column.array)
    if field.kind == "number" and cells.has_text:
        _note_censored_numbers(cells, field, is_absent)
    absent = _count_texts(cells, is_absent)
    unread = _count_texts(cells, is_unread)
    return dataclasses.replace(field, absent=absent, unread=unread), column


def _count_texts(cells: Cells, is_counted: np.ndarray) -> dict[str, int]:
    """How many of the selected cells have each text, from the commonest down."""
    if not is_counted.any():
        return {}
    is_filled = is_counted & (cells.types != Type.EMPTY)
    counts = collections.Counter({"": int(is_counted.sum() - is_filled.sum())})
    distinct = Cells(cells.column[is_filled]).distinct
    for text, count in zip(distinct.texts.to_pylist(), distinct.counts.tolist(), strict=True):
        counts[text] += count
    return {text: count for text, count in counts.most_common() if count}


def _note_censored_numbers(cells: Cells, field: Field, is_absent: np.ndarray) -> None:
    codes, texts, _ = cells.distinct
    is_not_number = ~cells.readings.is_number
    if not is_not_number.any():
        return
    is_censored = is_not_number & numerals.mask(pc.match_substring_regex(texts, numerals.BOUND))
    if field.scale:  # The label 65+ counts as its point.
        is_label = [levels.folded(text) in field.point_by_text for text in texts.to_pylist()]
        is_censored = is_censored & ~np.array(is_label, bool)
    if (is_censored[codes] & ~is_absent).any():
        note(f"In {field.name!r}, a value in the form of 90+ or <5 counts as its number.")


def _check_vectors(table: Table, field: Field, vectors: pd.Series, is_unread: np.ndarray) -> None:
    if is_unread.any():
        row = int(is_unread.argmax())
        is_truncated = "..." in str(table.cells(field.name).column.iloc[row])
        cause = "is cut short by '...'" if is_truncated else "is no list of numbers"
        raise InputError(f"{table.where(row)}: the value in {field.name!r} {cause}. Give vectors.")
    lengths = np.array([0 if vector is None else len(vector) for vector in vectors], int)
    first_length = next((int(length) for length in lengths if length), 0)
    limits.check("values", first_length * len(vectors), f"The column {field.name!r}")
    is_mismatched = (lengths > 0) & (lengths != first_length)
    if is_mismatched.any():
        row = int(is_mismatched.argmax())
        raise InputError(
            f"{table.where(row)}: the vector in {field.name!r} has {lengths[row]} numbers, and the "
            f"first has {first_length}. Give them one length."
        )
