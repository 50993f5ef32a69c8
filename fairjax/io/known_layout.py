"""Finds a private table's layout from the names that its header is known to have.

No row decides how another is read. Each line is split alone, and what becomes of it depends only on
that line and the header. A file in which two lines could be the header is refused.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fairjax.errors import InputError, note, silenced
from fairjax.io import delimited, headers, layout, workbooks
from fairjax.io.rows import Row, Rows
from fairjax.schema import columns
from fairjax.schema.numerals import mask
from fairjax.schema.table import Table

_MAX_HEADER_CHARACTERS = 100_000  # Below the length at which `csv` refuses a cell.


class Header(NamedTuple):
    """What is publicly known of a private table's header.

    Attributes:
        names: Names that it has. It may have others too.
        is_first: Whether it must be a text file's first line. Any line of free text could otherwise
            hold the names, and pass for a second header.
    """

    names: Sequence[str]
    is_first: bool = False


class _SplitLine(NamedTuple):
    """A line's cells under one separator."""

    separator: str
    cells: list[str]


def read_text(text: str, path: Path, header: Header) -> Table:
    """Reads the table under the one line that has all the names, with that line's separator.

    Args:
        text: The file's text.
        path: The file, for messages.
        header: What is known of its header.

    Returns:
        The table, without titles, remarks and totals.

    Raises:
        InputError: If no line or several lines have the names, or a row doesn't fit the header.
    """
    names = header.names
    lines = delimited.lines_of(text, path)
    searched = lines[:1] if header.is_first else lines
    candidates = np.flatnonzero(mask(pc.match_substring_regex(searched, _prefilter(names))))
    header_rows = []
    separators = []
    for index, line in zip(candidates.tolist(), lines.take(candidates).to_pylist(), strict=True):
        separator, cells = _split_as_header(line, path, names)
        if _has_names(cells, path, names):
            header_rows.append(Row(index + 1, cells))
            separators.append(separator)
    if not header_rows:
        first_line = next((line for line in text[: 1 << 20].split("\n") if line.strip()), "")
        raise _no_header_error(_split_as_header(first_line, path, names).cells, path, names)
    rows = delimited.split_alone(lines, path, separators[0])
    return _table_under(_only_header(header_rows, path), rows, path, separators[0], names)


def read_workbook(content: bytes, path: Path, names: Sequence[str]) -> Table:
    """Reads the table under the one row of a workbook that has all the names.

    Args:
        content: The workbook's bytes.
        path: The file, for messages.
        names: Public names that the header has. It may have others too.

    Returns:
        The table, without titles and totals.

    Raises:
        InputError: If no row or several rows have the names, or a row doesn't fit the header.
    """

    def is_header(cells: list[str]) -> bool:
        return _has_names(cells, path, names)

    rows = Rows.of(workbooks.read_rows(content, path, is_header))
    candidates = rows[rows.match(_prefilter(names))].to_list()
    header_rows = [row for row in candidates if is_header(row.cells)]
    if not header_rows:
        first_rows = rows.drop_empty()[:1].to_list()
        raise _no_header_error(first_rows[0].cells if first_rows else [], path, names)
    return _table_under(_only_header(header_rows, path), rows, path, None, names)


def _prefilter(names: Sequence[str]) -> str:
    """A pattern that spares most rows the exact test for a header: the names' longest word."""
    # What `headers.distinct_names` adds to a name is not in the file.
    written_names = (re.sub(r"^Unnamed: \d+$| \(\d+\)$", "", name) for name in names)
    words = (word for name in written_names for word in re.findall(r"[^\W_]+", name))
    return f"(?i){max(words, key=len, default='')}"


def _split_as_header(line: str, path: Path, names: Sequence[str]) -> _SplitLine:
    """Splits a line at the separator under which it has the most of the names."""

    def split_at(separator: str) -> _SplitLine:
        text = " ".join(line.split()) if separator == delimited.SPACES else line
        reader = csv.reader(
            [text[:_MAX_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True
        )
        return _SplitLine(separator, next(reader, []))

    splits = [split_at(separator) for separator in delimited.SEPARATORS]
    return max(splits, key=lambda split: _count_names(split.cells, path, names))


def _count_names(cells: list[str], path: Path, names: Sequence[str]) -> int:
    """How many of the names a row would have as a header, whatever their case and spacing."""
    with silenced():
        titles = {columns.plain(title) for title in headers.distinct_names(cells, path)}
    return sum(columns.plain(name) in titles for name in names)


def _has_names(cells: list[str], path: Path, names: Sequence[str]) -> bool:
    return _count_names(cells, path, names) == len(names)


def _no_header_error(first_row: list[str], path: Path, names: Sequence[str]) -> InputError:
    """The refusal of a file with no header. It names a column that the first row lacks."""
    if not any(first_row):
        return InputError(f"{path} is empty. Give a file that holds a table.")
    hint = " A release needs a header that has every column that it reads."
    titles = [cell.strip() for cell in first_row]
    try:
        for name in names:
            columns.find(name, titles, f"The first line of {path}", hint)
    except InputError as error:
        return error
    return InputError(f"{path} has no header with the schema's columns.{hint}")


def _only_header(header_rows: list[Row], path: Path) -> Row:
    """Refuses to choose between two headers, since one of them could be a person's row."""
    if len(header_rows) > 1:
        raise InputError(
            f"{path} has two headers, on lines {header_rows[0].line} and {header_rows[1].line}. "
            "Put all rows under one."
        )
    return header_rows[0]


def _table_under(
    header: Row, rows: Rows, path: Path, separator: str | None, names: Sequence[str]
) -> Table:
    """Keeps, skips or refuses each row, by that row and the header alone.

    Args:
        header: The header.
        rows: All rows of the file, the header included.
        path: The file, for messages.
        separator: The character between cells, or None for a workbook.
        names: The columns that will be read.

    Returns:
        The rows that are kept, under the header's names.
    """
    width = len(header.cells)
    # A workbook leaves out the empty cells at a row's end, so a short row there means nothing.
    is_text_file = bool(separator)
    rows = rows.drop_empty()
    rows = rows[rows.lines != header.line]

    is_title = rows.lines < header.line
    is_remark = is_text_file & (rows.widths != width) & (rows.is_comment | (rows.widths == 1))
    is_skipped = is_title | is_remark | _is_total(rows, header, names)
    if is_skipped.any():
        skipped_lines = rows.lines[is_skipped]
        note(
            f"{path}: skipped {len(skipped_lines)} title(s), remark(s) or total(s), the first on "
            f"line {skipped_lines[0]}."
        )
        rows = rows[~is_skipped]

    is_misfit = rows.has_text_past(width) | (is_text_file & (rows.widths < width))
    if is_misfit.any():
        raise InputError(
            f"{path}, line {rows.lines[is_misfit.argmax()]}, has more or fewer cells than the "
            "header. Quote any value that holds the separator, or save the table as Parquet."
        )
    frame = rows.to_frame(path, "rows", width)
    column_names = headers.distinct_names(header.cells, path)
    return Table(path, frame.set_axis(column_names, axis=1), separator)


def _is_total(rows: Rows, header: Row, names: Sequence[str]) -> np.ndarray:
    """[n] whether each row starts with "Total". In a column that is read, that may be a value."""
    is_first_column_read = columns.plain(header.cells[0]) in map(columns.plain, names)
    if is_first_column_read:
        return np.zeros(len(rows), bool)
    first_cells = pc.utf8_trim_whitespace(pc.list_element(rows.cells, 0))
    return mask(pc.match_substring_regex(first_cells, f"(?i)^({layout.TOTAL.pattern})$"))
