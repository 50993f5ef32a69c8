"""Finds the table among a file's rows: past titles, comments and empty rows, and before footers.

These rules look at the values of many rows, so they are not for private data. See `known_layout`.
"""

import collections
import itertools
import re
from pathlib import Path

import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary
from fairjax.io.rows import Row, Rows

# What SurveyMonkey writes under a question that has no sub-questions.
SURVEY_RESPONSE = re.compile("(Open-Ended )?Response")
TOTAL = re.compile(r"(grand )?(totals?|sum)\s*:?", re.IGNORECASE)

_HEAD_ROWS = 200  # The rows that are searched for the table's start.
TAIL_ROWS = 8  # The rows that are searched for a footer.
_TITLE_ROWS = 6  # The rows among which a title is told from the header.
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d\s.,'eE+-]*[^\w]*")


def find_cells(rows: Rows, path: Path, has_end: bool = True) -> pd.DataFrame:
    """Cuts the table out of a file's rows, with a note of whatever is skipped.

    Args:
        rows: The file's rows, from its first on.
        path: The file, for messages.
        has_end: Whether they reach the file's end, and so may have a footer.

    Returns:
        The table's text, indexed by line and by column position. Its first row may be a header.
        Empty columns are left out.

    Raises:
        InputError: If the file is empty, or a row has more cells than the first.
    """
    rows = rows.drop_empty()
    if rows.is_comment.all():
        raise InputError(f"{path} is empty. Give a file that holds a table.")
    leading_comments = int(rows.is_comment.argmin())
    rows = rows[leading_comments:]

    head = rows[:_HEAD_ROWS].to_list()
    start = _find_first_full_row(head)
    # Two kinds of header are not full rows, and stand just above the first one.
    lacks_corner = start > 0 and _is_r_header(head[start - 1], head[start])
    if lacks_corner or (start > 0 and _is_survey_header(head[start - 1], head[start])):
        start -= 1
    first_row = head[start]
    if lacks_corner:
        first_row = first_row._replace(cells=["", *first_row.cells])
    title_count = sum(not row.is_comment for row in head[:start])
    if title_count:
        note(f"{path}: took {title_count} line(s) above line {first_row.line} for a title.")

    width = len(first_row.cells)
    limits.check("columns", width, path)
    rows = Rows.merge([Rows.of([first_row]), rows[start + 1 :]])
    rows = _drop_comments(rows, width, path)
    _check_widths(rows, width, path)
    if has_end:
        rows = _drop_footer(rows, width, path)
    return rows.to_frame(path, "rows", width).loc[:, rows.is_column_used(width)]


def _used_width(row: Row) -> int:
    """The number of cells up to the last that holds anything."""
    return max(position for position, cell in enumerate(row.cells, 1) if cell.strip())


def _count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _count_empty(row: Row) -> int:
    return len(row.cells) - _count_filled(row)


def _has_number(row: Row) -> bool:
    return any(_NUMBER_LIKE.fullmatch(cell) for cell in row.cells)


def _has_gap(upper: Row, lower: Row) -> bool:
    """Whether there is at least one line between two rows."""
    return lower.line > upper.line + 1


def _is_r_header(row: Row, below: Row) -> bool:
    """Whether `row` is a header as R's `write.table` writes it, with no cell over the row names."""
    is_adjacent = not _has_gap(row, below) and not row.is_comment
    is_one_short = len(row.cells) > 1 and len(row.cells) == len(below.cells) - 1
    holds_names = all(row.cells) and not _has_number(row)
    return is_adjacent and is_one_short and holds_names and _has_number(below)


def _is_survey_header(row: Row, below: Row) -> bool:
    """Whether `row` holds a survey's questions, which leave gaps where they span many columns."""
    is_aligned = not _has_gap(row, below) and len(row.cells) == len(below.cells)
    has_response_below = any(SURVEY_RESPONSE.fullmatch(cell) for cell in below.cells)
    return is_aligned and has_response_below and _used_width(row) > 1


def _find_first_full_row(head: list[Row]) -> int:
    """The index of the header, or of the first record if there is no header."""
    width_counts = collections.Counter(_used_width(row) for row in head if not row.is_comment)
    # Records may end in empty cells, so their usual width is a lower bound on the header's.
    usual_width = max(width_counts, key=lambda width: (width_counts[width], width))
    if usual_width == 1:
        list_header = _find_list_header(head[:_TITLE_ROWS])
        if list_header is not None:
            return list_header

    full_rows = [index for index, row in enumerate(head) if _is_full(row, usual_width)] or [0]

    # A title can have as many cells as the header, so look among the full rows that precede the
    # first number. If there is no number, or it comes late, those rows may all be records.
    word_rows = list(itertools.takewhile(lambda index: not _has_number(head[index]), full_rows))
    if len(word_rows) < min(len(full_rows), _TITLE_ROWS):
        for upper, lower in reversed(list(itertools.pairwise(word_rows))):
            if _is_title_above(head[upper], head[lower]):
                return lower
    return full_rows[0]


def _is_full(row: Row, usual_width: int) -> bool:
    """Whether a row is as wide as the table, and at least half filled."""
    # In a table of two columns, a title would fill half of a row, so more than half is needed.
    half_width = (usual_width + 1) / 2 if usual_width < 3 else usual_width / 2
    return not row.is_comment and len(row.cells) >= usual_width and _count_filled(row) >= half_width


def _is_title_above(upper: Row, lower: Row) -> bool:
    """Whether `upper` stands apart from `lower`, or has words that span several of its columns."""
    has_empty_corner = not upper.cells[0].strip()  # A header may have one too, so it doesn't count.
    spans_columns = _count_empty(upper) - has_empty_corner > _count_empty(lower)
    return spans_columns or _has_gap(upper, lower)


def _find_list_header(head: list[Row]) -> int | None:
    """The index of a header that follows a title in a list of one column, if there is one.

    Any line of a list could be an entry, so its header is known by words such as "name".
    """
    is_header = [vocabulary.says(vocabulary.NODE_LIST, row.cells[0]) for row in head]
    for index, (above, row) in enumerate(itertools.pairwise(head), 1):
        follows_title = index == 1 and " " in above.cells[0].strip() and not is_header[0]
        if is_header[index] and (follows_title or _has_gap(above, row)):
            return index
    return None


def _drop_comments(rows: Rows, width: int, path: Path) -> Rows:
    """Leaves out comments. A row of the table's width stays, as a record may start with "# 5"."""
    is_comment = rows.is_comment & (rows.widths != width)
    if not is_comment.any():
        return rows
    lines = rows.lines[is_comment]
    note(f"{path}: skipped {len(lines)} comment(s), the first on line {lines[0]}.")
    return rows[~is_comment]


def _check_widths(rows: Rows, width: int, path: Path) -> None:
    """Refuses rows that reach past `width` cells, and warns of rows that end early."""
    is_short = rows.widths < width
    is_faulty = rows.has_text_past(width)
    # A short row with a line break in it comes from a stray quote, which has swallowed other rows.
    is_faulty[is_short] = rows[is_short].has_line_break()
    if is_faulty.any():
        (row,) = rows[is_faulty][:1].to_list()
        raise InputError(
            f"{path}, line {row.line}: it has {_used_width(row)} fields, and the first row has "
            f"{width}. Quote any value that holds the separator, and close every quote."
        )
    short_lines = rows.lines[is_short & (rows.widths > 1)]
    if len(short_lines):
        note(
            f"{path}: {len(short_lines)} row(s) end early, the first on line {short_lines[0]}. "
            "Their last values count as missing. If the file was cut off, copy it again."
        )


def _drop_footer(rows: Rows, width: int, path: Path) -> Rows:
    """Leaves out closing remarks, and a row of totals before them."""
    tail = rows[-TAIL_ROWS:].to_list()
    end = _find_closing_remarks(tail, width)
    is_total = [bool(TOTAL.fullmatch(row.cells[0].strip())) for row in tail[1:end]]
    # If "Total" starts several rows, it is a value of the first column.
    if end > 2 and is_total[-1] and sum(is_total) == 1:
        end -= 1
    footer = tail[end:]
    if footer:
        note(f"{path}: took the {len(footer)} row(s) from line {footer[0].line} for a footer.")
    return rows[: len(rows) - len(footer)]


def _find_closing_remarks(tail: list[Row], width: int) -> int:
    """The index at which remarks of one cell start, or `len(tail)` if there are none."""
    start = len(tail)
    while start > 2 and width > 1 and _used_width(tail[start - 1]) == 1:
        start -= 1
    if start == len(tail):
        return start
    # Remarks stand apart from the table. Rows that merely lack their other values are data.
    first = tail[start]
    stands_apart = first.is_comment or len(first.cells) == 1 or _has_gap(tail[start - 1], first)
    return start if stands_apart else len(tail)
