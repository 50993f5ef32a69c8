"""A private table's layout, from the names that its header is known to have.

No row decides how another is read. Each line is split alone, and what becomes of it depends on that
line and the header. A file in which two lines could be the header is refused.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from fairjax.errors import InputError, note, silenced
from fairjax.io import delimited, headers, layout, workbooks
from fairjax.io.rows import Row, Rows
from fairjax.schema import columns
from fairjax.schema.numerals import mask
from fairjax.schema.table import Table


def of_text(text: str, path: Path, names: Sequence[str]) -> Table:
    """The table under the line that has these names, split at the separator of that line."""
    lines = delimited.lines_of(text, path)
    places = np.flatnonzero(mask(pc.match_substring_regex(lines, _quick_test(names))))
    candidates = zip(places.tolist(), lines.take(places).to_pylist(), strict=True)
    split = {place + 1: _split_header(line, path, names) for place, line in candidates}
    having = {
        number: candidate
        for number, candidate in split.items()
        if _has_names(candidate[1], path, names)
    }
    if not having:
        first = next((line for line in text[: 1 << 20].split("\n") if line.strip()), "")
        raise _no_header(_split_header(first, path, names)[1], path, names)
    separator = next(iter(having.values()))[0]
    rows = delimited.split_alone(lines, path, separator)
    header_rows = [Row(number, cells) for number, (_, cells) in having.items()]
    return _table(rows, header_rows, path, separator, names)


def of_workbook(content: bytes, path: Path, names: Sequence[str]) -> Table:
    """The table under the row that has these names."""

    def is_header(cells: list[str]) -> bool:
        return _has_names(cells, path, names)

    rows = Rows.of(workbooks.rows(content, path, is_header))
    candidates = rows[rows.match(_quick_test(names))].listed()
    if not (having := [row for row in candidates if is_header(row.cells)]):
        first = rows.filled()[:1].listed()
        raise _no_header(first[0].cells if first else [], path, names)
    return _table(rows, having, path, None, names)


def _quick_test(names: Sequence[str]) -> str:
    """A pattern that a header has, and few other rows: the longest word of the names."""
    written = (re.sub(r"^Unnamed: \d+$| \(\d+\)$", "", name) for name in names)
    words = (word for name in written for word in re.findall(r"[^\W_]+", name))
    return f"(?i){max(words, key=len, default='')}"


def _split_header(line: str, path: Path, names: Sequence[str]) -> tuple[str, list[str]]:
    """The separator under which a line has most of the names, and its cells."""

    def cells(separator: str) -> list[str]:
        spaced = " ".join(line.split()) if separator == delimited.SPACES else line
        return next(csv.reader([spaced[:100_000]], delimiter=separator, skipinitialspace=True), [])

    each = [(separator, cells(separator)) for separator in delimited.SEPARATORS]
    return max(each, key=lambda pair: _count_names(pair[1], path, names))


def _count_names(cells: list[str], path: Path, names: Sequence[str]) -> int:
    with silenced():
        titles = {*map(columns.plain, headers.distinct_names(cells, path))}
    return sum(columns.plain(name) in titles for name in names)


def _has_names(cells: list[str], path: Path, names: Sequence[str]) -> bool:
    return _count_names(cells, path, names) == len(names)


def _no_header(first: list[str], path: Path, names: Sequence[str]) -> InputError:
    if not any(first):
        return InputError(f"{path} is empty. Give a file that holds a table.")
    hint = " A release needs a header that has every column of the schema."
    try:
        for name in names:
            columns.find(name, map(str.strip, first), f"The first line of {path}", hint)
    except InputError as error:
        return error
    return InputError(f"{path} has no header with the schema's columns.{hint}")


def _table(
    rows: Rows, header_rows: list[Row], path: Path, separator: str | None, names: Sequence[str]
) -> Table:
    header, *others = header_rows
    if others:
        raise InputError(
            f"{path} has two headers, on lines {header.line} and {others[0].line}. Put all rows "
            "under one."
        )
    rows, width = rows.filled(), len(header.cells)
    rows = rows[rows.lines != header.line]
    is_remark = (rows.is_comment | (rows.widths == 1)) & (rows.widths != width) & bool(separator)
    is_skipped = is_remark | (rows.lines < header.line) | _are_totals(rows, header, names)
    if len(skipped := rows.lines[is_skipped]):
        note(
            f"{path}: skipped {len(skipped)} title(s), remark(s) or total(s), the first on line "
            f"{skipped[0]}."
        )
        rows = rows[~is_skipped]
    # A workbook leaves out the empty cells at a row's end.
    is_odd = rows.reach_past(width) | ((rows.widths < width) & bool(separator))
    if is_odd.any():
        raise InputError(
            f"{path}, line {rows.lines[is_odd.argmax()]}, has more or fewer cells than the header. "
            "Quote any value that holds the separator, or save the table as Parquet."
        )
    frame = rows.as_frame(path, "rows", width)
    return Table(
        path, frame.set_axis(headers.distinct_names(header.cells, path), axis=1), separator
    )


def _are_totals(rows: Rows, header: Row, names: Sequence[str]) -> np.ndarray:
    """Rows that start with "Total", unless that column is read: then it may be a value."""
    is_read = columns.plain(header.cells[0]) in map(columns.plain, names)
    first = pc.utf8_trim_whitespace(pc.list_element(rows.cells, 0))
    return mask(pc.match_substring_regex(first, f"(?i)^({layout.TOTAL.pattern})$")) & (not is_read)
