"""Opens a table in any supported format. A tree's public list of nodes is such a table too."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.io import (
    delimited,
    formats,
    headers,
    json_records,
    known_layout,
    layout,
    parquet,
    statistics,
    text,
    workbooks,
)
from fairjax.io.rows import Rows
from fairjax.schema import containers, inference, numerals, values
from fairjax.schema.cells import TEXT, Cells, Metadata
from fairjax.schema.containers import GUESSED_HEADER
from fairjax.schema.dates import order_named
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table, with_labels

_FLOAT_INTEGER_LIMIT = 2**53  # Past this, a float64 can't hold every integer.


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
        columns: The names of the columns to read; all by default.
        encoding: The encoding of a text file that is not Unicode or Windows-1252.
        missing: The marks of a missing value, in place of the marks that would be inferred.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.

    Returns:
        Columns of numbers, dates, text or vectors, with NA where a value is missing. Codes are
        categorical, and durations are numbers of days. A labelled rating scale is numbers, and the
        frame's `attrs` hold its labels, and any questions.

    Raises:
        InputError: If the file can't be read as a table, or its numbers or dates are ambiguous.

    >>> io.read_table("examples/people.csv", columns=["sex"]).shape
    (600, 1)
    """
    table = open_table(path, Declared(decimal=decimal, encoding=encoding, dates=dates))
    if columns is None:
        columns = table.frame.columns
    elif isinstance(columns, str):
        columns = [columns]
    names = [table.find(name) for name in columns]

    missing_marks = inference.marks_in(missing)
    infers_missing = missing_marks is None
    fields = [Field(name, missing=missing_marks, heeds_file=infers_missing) for name in names]
    typed_columns = {}
    settled = []
    for field, column in inference.all_typed(table, fields):
        Schema((field,)).tell()
        cells = table.cells(field.name)
        typed_columns[field.name] = _to_familiar_dtype(column, cells, infers_missing)
        settled.append(field)
    frame = pd.DataFrame(typed_columns, table.frame.index).reset_index(drop=True)
    return with_labels(frame, settled)


def _to_familiar_dtype(column: pd.Series, cells: Cells, infers_missing: bool) -> pd.Series:
    """Gives a column the dtype that people expect, if it would read back as the same values."""
    kind = values.kind_of(column)
    if kind == "duration":
        return pd.Series(values.as_floats(column), column.index)
    if kind == "category" and infers_missing and not cells.is_categorical:
        # As plain text, codes would read back as numbers.
        has_codes = column.cat.categories.str.fullmatch("-?[0-9]+").any()
        return column if has_codes else column.astype(TEXT)
    if kind == "number" and not column.hasnans and column.abs().max() >= _FLOAT_INTEGER_LIMIT:
        texts = cells.texts()
        if texts.str.fullmatch(r"\d{1,18}").all():  # Long ids, which a float would round.
            return texts.astype(np.int64)
    return column


def read_nodes(path: storage.PathLike) -> pd.DataFrame:
    """Reads a table whose first column lists nodes, as `--nodes` does.

    Args:
        path: Any file that `read_table` takes. It may be a bare list, with a name on each line.

    Returns:
        A row for each distinct node, with every column as text.

    Raises:
        InputError: If the file can't be read as a table, or names no node.
    """
    table = open_table(Path(path), is_list=True)
    frame = pd.DataFrame({name: table.texts(name) for name in table.frame})
    node_column = frame.columns[0]
    frame = frame[frame[node_column] != ""]
    if frame.empty:
        raise InputError(f"The first column of {path} names no node. List the nodes there.")
    is_repeat = frame[node_column].duplicated()
    if is_repeat.any():
        note(f"{path} lists {is_repeat.sum()} node(s) again. The first row of each counts.")
    frame = frame[~is_repeat].reset_index(drop=True)
    # What was taken for a header may really be the first node, which a graph's rows can reveal.
    has_header = node_column != "1"
    frame.attrs[GUESSED_HEADER] = node_column if has_header else None
    return frame


def is_table(path: Path) -> bool:
    """Whether a path is for `open_table`, and is neither an .npz file nor a folder of pictures."""
    if path.is_dir():
        return bool(parquet.parts_in(path))
    return text.suffix(path) != ".npz"


def open_table(
    path: storage.PathLike,
    declared: Declared | None = None,
    *,
    is_list: bool = False,
    header: known_layout.Header | None = None,
) -> Table:
    """Reads a file's cells, without inferring their types. The content tells the format.

    Args:
        path: The file, or a folder of Parquet parts.
        declared: The user's flags. The encoding, decimal mark and order of dates are used.
        is_list: Whether the table lists names, and so may have just one column.
        header: For a private file, what is known of its header. Nothing is then guessed from the
            rows.

    Returns:
        The table, which has at least one row.

    Raises:
        InputError: If the file can't be read as a table, or has no rows.
    """
    path = Path(path)
    declared = declared or Declared()
    spelling = spelling_of(declared)
    table = _read_any_format(path, declared.encoding, is_list, header)
    if table.frame.empty:
        raise InputError(f"{path} has a header and no rows. Give a file that holds the data.")
    return dataclasses.replace(table, **spelling)


def spelling_of(declared: Declared) -> dict[str, Any]:
    """Checks the user's decimal mark and order of dates, and gives them as a `Table`'s fields."""
    return {
        "decimal": numerals.decimal_mark(declared.decimal),
        "date_order": order_named(declared.dates),
    }


def of_rows(
    rows: Rows, path: Path, separator: str | None, is_list: bool = False, has_end: bool = True
) -> Table:
    """Finds the table among a file's rows, and names its columns. See `layout.find_cells`."""
    frame, questions = headers.name_columns(layout.find_cells(rows, path, has_end), path, is_list)
    metadata = {name: Metadata(title=text) for name, text in questions.items() if text != name}
    return Table(path, frame, separator, metadata=metadata)


def _read_any_format(
    path: Path, encoding: str | None, is_list: bool, header: known_layout.Header | None
) -> Table:
    if path.is_dir():
        return Table.of(containers.from_arrow(parquet.read_folder(path)), path)
    content = text.read_bytes(path)
    file_format = formats.detect(content, path)

    # These formats name their columns, so there is no layout to find, private or not.
    if file_format == "parquet":
        return Table.of(containers.from_arrow(parquet.read(content, path)), path)
    if file_format in formats.STATISTICS:
        return statistics.read(file_format, content, path, encoding)
    if file_format == "json":
        records = json_records.read(decode_without_guessing(content, path, encoding), path)
        return Table.of(records, path)

    # A private file must not reach any guess below.
    if header is not None:
        if file_format == "workbook":
            return known_layout.read_workbook(content, path, header.names)
        return known_layout.read_text(
            decode_without_guessing(content, path, encoding), path, header
        )

    if file_format == "workbook":
        separator = None
        rows = Rows.of(workbooks.read_rows(content, path))
    else:
        stated_separator, table_text = delimited.stated_separator(
            text.decode(content, path, encoding)
        )
        separator = stated_separator or delimited.guess_separator(table_text)
        if is_list and separator == delimited.SPACES and not _spaces_part_columns(table_text):
            separator = "\t"  # This keeps a name such as "Jean Valjean" in one cell.
        rows = delimited.split(table_text, path, separator)
    return of_rows(rows, path, separator, is_list)


def decode_without_guessing(content: bytes, path: Path, encoding: str | None) -> str:
    """Decodes a file by the named encoding, its own mark or UTF-8, or says which flag to give."""
    try:
        return text.decode_as_declared(content, path, encoding)
    except text.NotUnicodeError as error:
        raise InputError(f"{error} To read it so, give --encoding=cp1252") from None


def _spaces_part_columns(table_text: str) -> bool:
    """Whether spaces part columns, not the words of names: rows are even, and start with an id."""
    first_lines = table_text.split("\n", ROWS_AS_EVIDENCE)[:-1]
    rows = [line.split() for line in first_lines if line.strip()]
    have_one_width = len({len(row) for row in rows}) == 1
    return have_one_width and all(re.search(r"\d", row[0]) for row in rows[1:])
