"""Finds the table among a file's rows: past titles, comments and empty rows, and before footers."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary
from fairjax.io.text import Row
from fairjax.schema.containers import TEXT

_HEAD_ROWS = 200
_CELLS_AT_ONCE = 500_000
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d\s.,'eE+-]*[^\w]*")
_EMPTY = re.compile(r"[\s-]*|```\w*\s*")  # Or a rule across the table, or a Markdown fence.
_TOTAL = re.compile(r"(grand )?(totals?|sum)\s*:?", re.IGNORECASE)


def find_cells(rows: Iterable[Row], path: Path) -> pd.DataFrame:
    """The table's stripped text, any header included, by line number and column position."""
    filled: Iterator[Row] = (row for row in rows if not _EMPTY.fullmatch("".join(row.cells)))
    filled = itertools.dropwhile(lambda row: row.is_comment, filled)
    head = list(itertools.islice(filled, _HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty. Give a file that holds a table.")
    start = _first_row(head)
    if start and _lacks_corner(head[start - 1], head[start]):
        start -= 1
        head[start] = head[start]._replace(cells=["", *head[start].cells])
    if titles := [row.line for row in head[:start] if not row.is_comment]:
        note(f"{path}: took {len(titles)} line(s) above line {head[start].line} for a title.")
    width = len(head[start].cells)
    limits.check("columns", width, path)
    body = _without_footer(_checked(itertools.chain(head[start:], filled), width, path), path)
    cells = as_frame(body, path, "rows")
    return cells.loc[:, [bool((cells[column] != "").any()) for column in cells]]


def as_frame(rows: Iterator[Row], path: Path, row_limit: str) -> pd.DataFrame:
    """Stripped cells by line and position, with "" after the end of a row that is short."""
    parts, count, width = [], 0, 1
    while chunk := [*itertools.islice(rows, _CELLS_AT_ONCE // width + 1 if count else _HEAD_ROWS)]:
        count, width = count + len(chunk), max(width, *(len(row.cells) for row in chunk))
        limits.check(row_limit, count - 1, path)
        limits.check("columns", width, path)
        limits.check("cells", count * width, path)
        columns = itertools.zip_longest(*(row.cells for row in chunk), fillvalue="")
        arrays = (pc.utf8_trim_whitespace(pa.array(column, pa.string())) for column in columns)
        frame = pd.DataFrame({i: pd.array(array, TEXT) for i, array in enumerate(arrays)})
        parts.append(frame.set_axis([row.line for row in chunk]))
    return pd.concat(parts).fillna("") if parts else pd.DataFrame()


def _lacks_corner(above: Row, row: Row) -> bool:
    """Whether the first is a header as R's `write.table` writes it, with no name for row names."""
    is_adjacent = above.line + 1 == row.line and not above.is_comment
    is_short = len(row.cells) - 1 == len(above.cells) > 1 and all(above.cells)
    has_numbers = [any(map(_NUMBER_LIKE.fullmatch, own.cells)) for own in (above, row)]
    return is_adjacent and is_short and has_numbers == [False, True]


def _reach(row: Row) -> int:
    """The number of cells up to the last that holds anything."""
    return max(index for index, cell in enumerate(row.cells, 1) if cell.strip())


def _spans_lines(row: Row) -> bool:
    return any("\n" in cell[:-1] for cell in row.cells)


def _first_row(head: list[Row]) -> int:
    """The index of the header, or without one of the first record."""
    reaches = collections.Counter(_reach(row) for row in head if not row.is_comment)
    # Records may end in empty cells, so they bound the header's reach from below.
    usual = max(reaches, key=lambda reach: (reaches[reach], reach))
    if usual == 1:  # Any line of a list could be an entry, so its header is known by its words.
        is_header = [vocabulary.says(vocabulary.NODE_LIST, row.cells[0]) for row in head[:6]]
        for index, (above, row) in enumerate(itertools.pairwise(head[:6]), 1):
            is_title = index == 1 and " " in above.cells[0].strip() and not is_header[0]
            if is_header[index] and (is_title or row.line > above.line + 1):
                return index
    full = [
        index
        for index, row in enumerate(head)
        if not row.is_comment
        and len(row.cells) >= usual
        and 2 * sum(bool(cell.strip()) for cell in row.cells) >= usual + (usual < 3)
    ] or [0]

    # A title can have as many cells as the header. Then an empty line lies between the two, or its
    # words span several columns.
    wordy = [
        *itertools.takewhile(lambda i: not any(map(_NUMBER_LIKE.fullmatch, head[i].cells)), full)
    ]
    if len(wordy) < min(len(full), 6):
        for before, after in reversed([*itertools.pairwise(wordy)]):
            gaps = [sum(not cell.strip() for cell in head[i].cells) for i in (before, after)]
            spans = gaps[0] > gaps[1] + (not head[before].cells[0].strip())
            if spans or head[after].line > head[before].line + 1:
                return after
    return full[0]


def _checked(rows: Iterable[Row], width: int, path: Path) -> Iterator[Row]:
    """Rows of exactly `width` cells, without the comments."""
    comments, short = [], []
    for row in rows:
        cells = row.cells
        if row.is_comment and len(cells) != width:  # A record may start with "# 5".
            comments.append(row.line)
        elif len(cells) == width:
            yield row
        elif _reach(row) > width or (len(cells) < width and _spans_lines(row)):
            raise InputError(
                f"{path}, line {row.line}: it has {_reach(row)} fields, and the first row has "
                f"{width}. Quote any value that holds the separator, and close every quote."
            )
        else:
            short += [row.line] * (1 < len(cells) < width)
            yield row._replace(cells=(cells + [""] * width)[:width], is_comment=len(cells) == 1)
    if comments:
        note(f"{path}: skipped {len(comments)} comment(s), the first on line {comments[0]}.")
    if short:
        note(
            f"{path}: {len(short)} row(s) end early, the first on line {short[0]}. Their last "
            "values count as missing. If the file was cut off, copy it again."
        )


def _without_footer(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    """Drops closing remarks, which are one cell standing apart, and a closing row of totals."""
    tail: collections.deque[Row] = collections.deque()
    for row in rows:
        tail.append(row)
        if len(tail) > 8:
            yield tail.popleft()
    last, end = list(tail), len(tail)
    while end > 2 and len(last[0].cells) > 1 and _reach(last[end - 1]) == 1:
        end -= 1
    # Rows that merely lack their other values are data.
    if last[end:] and not (last[end].is_comment or last[end].line > last[end - 1].line + 1):
        end = len(last)
    is_total = [bool(_TOTAL.fullmatch(row.cells[0].strip())) for row in last[1:end]]
    if end > 2 and is_total[-1] and sum(is_total) == 1:
        end -= 1
    if last[end:]:
        note(f"{path}: took the {len(last) - end} row(s) from line {last[end].line} for a footer.")
    yield from last[:end]
