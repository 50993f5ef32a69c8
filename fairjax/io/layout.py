"""Finds the table among a file's rows: past titles, comments and empty rows, and before footers."""

import collections
import itertools
import re
from pathlib import Path

import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary
from fairjax.io.rows import Row, Rows

RESPONSE = re.compile("(Open-Ended )?Response")  # SurveyMonkey's, under each question.

_HEAD_ROWS, _TAIL_ROWS = 200, 8
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d\s.,'eE+-]*[^\w]*")
TOTAL = re.compile(r"(grand )?(totals?|sum)\s*:?", re.IGNORECASE)


def find_cells(rows: Rows, path: Path) -> pd.DataFrame:
    """The table's text, any header included, by line number and column position."""
    rows = rows.filled()
    if rows.is_comment.all():
        raise InputError(f"{path} is empty. Give a file that holds a table.")
    rows = rows[int(rows.is_comment.argmin()) :]
    head = rows[:_HEAD_ROWS].listed()
    start = _first_row(head)
    lacks_corner = start > 0 and _lacks_corner(head[start - 1], head[start])
    if lacks_corner or (start > 0 and _asks_questions(head[start - 1], head[start])):
        start -= 1
    if titles := [row.line for row in head[:start] if not row.is_comment]:
        note(f"{path}: took {len(titles)} line(s) above line {head[start].line} for a title.")
    header = head[start]._replace(cells=[""] * lacks_corner + head[start].cells)
    width = len(header.cells)
    limits.check("columns", width, path)
    rows = _checked(Rows.joined([Rows.of([header]), rows[start + 1 :]]), width, path)
    rows = rows[: len(rows) - _footer(rows[-_TAIL_ROWS:].listed(), width, path)]
    return rows.as_frame(path, "rows", width).loc[:, rows.have_text(width)]


def _lacks_corner(above: Row, row: Row) -> bool:
    """Whether the first is a header as R's `write.table` writes it, with no name for row names."""
    is_adjacent = above.line + 1 == row.line and not above.is_comment
    is_short = len(row.cells) - 1 == len(above.cells) > 1 and all(above.cells)
    has_numbers = [any(map(_NUMBER_LIKE.fullmatch, own.cells)) for own in (above, row)]
    return is_adjacent and is_short and has_numbers == [False, True]


def _asks_questions(above: Row, row: Row) -> bool:
    """Whether the first holds a survey's questions, of which one spans many of the columns."""
    is_adjacent = above.line + 1 == row.line and len(above.cells) == len(row.cells)
    return is_adjacent and any(map(RESPONSE.fullmatch, row.cells)) and _reach(above) > 1


def _reach(row: Row) -> int:
    """The number of cells up to the last that holds anything."""
    return max(index for index, cell in enumerate(row.cells, 1) if cell.strip())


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


def _checked(rows: Rows, width: int, path: Path) -> Rows:
    """The rows without the comments. Any that reaches past `width` cells is refused."""
    is_comment = rows.is_comment & (rows.widths != width)  # A record may start with "# 5".
    if len(comments := rows.lines[is_comment]):
        note(f"{path}: skipped {len(comments)} comment(s), the first on line {comments[0]}.")
        rows = rows[~is_comment]
    is_short = rows.widths < width
    is_faulty = rows.reach_past(width)
    is_faulty[is_short] = rows[is_short].span_lines()
    if is_faulty.any():
        (row,) = rows[is_faulty][:1].listed()
        raise InputError(
            f"{path}, line {row.line}: it has {_reach(row)} fields, and the first row has "
            f"{width}. Quote any value that holds the separator, and close every quote."
        )
    if len(short := rows.lines[is_short & (rows.widths > 1)]):
        note(
            f"{path}: {len(short)} row(s) end early, the first on line {short[0]}. Their last "
            "values count as missing. If the file was cut off, copy it again."
        )
    return rows


def _footer(last: list[Row], width: int, path: Path) -> int:
    """How many of the last rows are closing remarks, which stand apart, or a row of totals."""
    end = len(last)
    while end > 2 and width > 1 and _reach(last[end - 1]) == 1:
        end -= 1
    if last[end:]:  # Rows that merely lack their other values are data.
        is_remark = last[end].is_comment or len(last[end].cells) == 1
        if not (is_remark or last[end].line > last[end - 1].line + 1):
            end = len(last)
    is_total = [bool(TOTAL.fullmatch(row.cells[0].strip())) for row in last[1:end]]
    if end > 2 and is_total[-1] and sum(is_total) == 1:
        end -= 1
    if last[end:]:
        note(f"{path}: took the {len(last) - end} row(s) from line {last[end].line} for a footer.")
    return len(last) - end
