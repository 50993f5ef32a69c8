"""A table from any supported file, and the public list of a tree's nodes."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.io import (
    delimited,
    formats,
    headers,
    known_layout,
    layout,
    parquet,
    statistics,
    text,
    workbooks,
)
from fairjax.io.rows import Rows
from fairjax.schema import containers, inference, numerals, values
from fairjax.schema.cells import TEXT, Cells
from fairjax.schema.containers import GUESSED_HEADER
from fairjax.schema.dates import order_named
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table


def read_table(
    path: storage.PathLike,
    *,
    decimal: str | None = None,
    columns: Iterable[str] | None = None,
    encoding: str | None = None,
    missing: Names = None,
    dates: str | None = None,
) -> pd.DataFrame:
    """Reads a table as the command does. Whatever is skipped or taken as missing gets a warning.

    Args:
        path: Delimited text, JSON Lines, xlsx, Parquet or a folder of its parts, or a file of SPSS,
            Stata or SAS. It may be gzipped or zipped.
        decimal: "point" or "comma", for numbers such as 1,500.
        columns: The names of those to read; all by default.
        encoding: Of a text file that is not Unicode or Windows-1252.
        missing: The marks of a missing value, in place of those that would be inferred.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.

    Returns:
        Columns of numbers, dates, text or vectors, with NA where a value is missing. Codes are
        categorical, and durations are numbers of days.

    >>> io.read_table("examples/people.csv", columns=["sex"]).shape
    (600, 1)
    """
    table = open_table(path, Declared(decimal=decimal, encoding=encoding, dates=dates))
    names = [columns] if isinstance(columns, str) else columns
    names = [*map(table.find, table.frame if names is None else names)]
    marks = inference.marks_in(missing)
    fields = [Field(name, missing=marks, heeds_file=marks is None) for name in names]
    frame = {}
    for field, column in inference.all_typed(table, fields):
        Schema((field,)).tell()
        frame[field.name] = _for_users(column, table.cells(field.name), marks is None)
    return pd.DataFrame(frame, table.frame.index).reset_index(drop=True)


def _for_users(column: pd.Series, cells: Cells, has_usual_marks: bool) -> pd.Series:
    """Values in the dtype that people expect, where that reads back as the same values."""
    kind = values.kind_of(column)
    if kind == "duration":
        return pd.Series(values.as_floats(column), column.index)
    if kind == "category" and has_usual_marks and not cells.is_categorical:
        are_codes = column.cat.categories.str.fullmatch("-?[0-9]+").any()
        return column if are_codes else column.astype(TEXT)
    are_long = kind == "number" and not column.hasnans and column.abs().max() >= 2**53
    if are_long and cells.texts().str.fullmatch(r"\d{1,18}").all():
        return cells.texts().astype(np.int64)  # Ids, which a float would round.
    return column


def is_table(path: Path) -> bool:
    """Whether a path is for `open_table`, and is neither arrays nor a folder of pictures."""
    return bool(parquet.parts_in(path)) if path.is_dir() else text.suffix(path) != ".npz"


def open_table(
    path: storage.PathLike,
    declared: Declared | None = None,
    *,
    is_list: bool = False,
    header: Sequence[str] | None = None,
) -> Table:
    """A file's cells. Its content tells its format.

    Args:
        path: The file.
        declared: The user's flags, of which this takes the encoding and the spellings.
        is_list: Whether it may have just one column.
        header: Names that the header has, for a private file. Nothing is then guessed from rows.
    """
    path, declared = Path(path), declared or Declared()
    spellings = numerals.decimal_mark(declared.decimal), order_named(declared.dates)
    table = _opened(path, declared.encoding, is_list, header)
    if table.frame.empty:
        raise InputError(f"{path} has a header and no rows. Give a file that holds the data.")
    return dataclasses.replace(table, decimal=spellings[0], date_order=spellings[1])


def _opened(path: Path, encoding: str | None, is_list: bool, header: Sequence[str] | None) -> Table:
    if path.is_dir():
        return Table.of(containers.from_arrow(parquet.read_folder(path)), path)
    content = text.read_bytes(path)
    kind = formats.of(content, path)
    if kind == "parquet":
        return Table.of(containers.from_arrow(parquet.read(content, path)), path)
    if kind in formats.STATISTICS:
        return statistics.read(kind, content, path, encoding)
    if kind == "json":
        return Table.of(_records(_as_declared(content, path, encoding), path), path)
    if header is not None and kind == "workbook":
        return known_layout.of_workbook(content, path, header)
    if header is not None:
        return known_layout.of_text(_as_declared(content, path, encoding), path, header)
    if kind == "workbook":
        separator, rows = None, Rows.of(workbooks.rows(content, path))
    else:
        stated, lines = delimited.stated_separator(text.decode(content, path, encoding))
        separator = stated or delimited.sniff(lines)
        if is_list and separator == delimited.SPACES and not _is_spaced_table(lines):
            separator = "\t"
        rows = delimited.split(lines, path, separator)
    return Table(path, headers.named(layout.find_cells(rows, path), path, is_list), separator)


def _as_declared(content: bytes, path: Path, encoding: str | None) -> str:
    try:
        return text.decode_as_declared(content, path, encoding)
    except text.NotUnicodeError as error:
        raise InputError(f"{error} To read it so, give --encoding=cp1252") from None


def _records(content: str, path: Path) -> pd.DataFrame:
    """JSON Lines, or one array of records. Each value keeps the type that it is written in."""
    delimited.check_lines(content, "rows", path)
    is_array, records = content.lstrip().startswith("["), []
    for number, line in enumerate([content] if is_array else content.split("\n"), 1):
        try:
            parsed = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{path}, line {number}, is no whole JSON record: {cause}. Write one on each line."
            ) from None
        records += parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} holds JSON values that are no records. Write one on each line.")
    return containers.from_records(records)


def _is_spaced_table(lines: str) -> bool:
    """Whether spaces part columns, and not the words of names. Then each row starts with an id."""
    rows = [line.split() for line in lines.split("\n", ROWS_AS_EVIDENCE)[:-1] if line.strip()]
    return len({*map(len, rows)}) == 1 and all(re.search(r"\d", row[0]) for row in rows[1:])


def read_nodes(path: storage.PathLike) -> pd.DataFrame:
    """Reads a table whose first column lists nodes, as `--nodes` does. All of it stays text."""
    table = open_table(Path(path), is_list=True)
    frame = pd.DataFrame({name: table.texts(name) for name in table.frame})
    first = frame.columns[0]
    frame = frame[frame[first] != ""]
    if frame.empty:
        raise InputError(f"The first column of {path} names no node. List the nodes there.")
    if (repeats := frame[first].duplicated()).any():
        note(f"{path} lists {repeats.sum()} node(s) again. The first row of each counts.")
    frame = frame[~repeats].reset_index(drop=True)
    frame.attrs[GUESSED_HEADER] = None if first == "1" else first
    return frame
