"""Reads the rows of an Excel workbook as text. Formulas give their saved results."""

import collections
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.rows import Row
from fairjax.schema.cells import lossless_text

HeaderTest = Callable[[list[str]], bool]

_COVER_PAGE_ROWS = 6  # A sheet of one column and fewer rows than this is a cover page.

# In its read-only mode openpyxl reports none of the following, so they are found in a sheet's XML.
# The first group of each pattern is the address of the cell or cells.
_UNSAVED_FORMULA = (
    r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_MERGED = r'mergeCell ref="(\w+:\w+)"'
_MERGED_ACROSS_ROWS = r'mergeCell ref="(\D+(\d+):\D+(?!\2")\d+)"'


def read_rows(content: bytes, path: Path, is_header: HeaderTest | None = None) -> Iterator[Row]:
    """Reads the first visible sheet that holds a table.

    Args:
        content: The workbook's bytes.
        path: The file, for messages.
        is_header: For a private table, a test of whether a row's cells are the header. No row may
            then decide how another is read: the sheet is the only one that has a header, and cells
            that are merged across rows are refused.

    Yields:
        Each row of the sheet. A merged cell gives its value to every row that it spans.

    Raises:
        InputError: If the workbook is damaged or too large, or breaks the rules for private tables.
    """
    import defusedxml  # noqa: F401  With it present, openpyxl refuses XML entities.
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it drops.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet = _choose_sheet(sheets, path, is_header)
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            sheet_xml = archive.read(sheet._worksheet_path).decode(errors="replace")
        _warn_of_unsaved_formulas(sheet_xml, path)
        if is_header:
            _refuse_merged_rows(sheet_xml, path)
        yield from _fill_merged_cells(_sheet_rows(sheet, path), sheet_xml)
    except InputError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl's own checks alike.
        raise InputError(
            f"{path} is cut off, or is not an Excel workbook ({type(error).__name__}). Save it "
            "again as .xlsx or CSV."
        ) from None


def _choose_sheet(sheets: list[Any], path: Path, is_header: HeaderTest | None) -> Any:
    """The only sheet that has the header, or without that test, the first that holds a table."""
    if len(sheets) == 1:
        return sheets[0]
    if is_header is None:
        chosen = max(sheets, key=lambda sheet: _rank_as_table(_sheet_rows(sheet, path)))
    else:
        with_header = [
            sheet
            for sheet in sheets
            if any(is_header(row.cells) for row in _sheet_rows(sheet, path))
        ]
        if len(with_header) > 1:
            raise InputError(
                f"In {path}, the sheets {with_header[0].title!r} and {with_header[1].title!r} both "
                "have the schema's columns. Put all rows on one."
            )
        chosen = with_header[0] if with_header else sheets[0]
    note(f"{path} has {len(sheets)} sheets. Only {chosen.title!r} was read.")
    return chosen


def _rank_as_table(rows: Iterator[Row]) -> int:
    """Ranks a sheet by its first rows: 0 if it is empty, 1 for a cover page, and 2 otherwise."""
    filled_counts = (sum(bool(cell) for cell in row.cells) for row in rows)
    first_counts = list(itertools.islice(filter(None, filled_counts), _COVER_PAGE_ROWS))
    if not first_counts:
        return 0
    is_cover_page = len(first_counts) < _COVER_PAGE_ROWS and max(first_counts) == 1
    return 1 if is_cover_page else 2


def _sheet_rows(sheet: Any, path: Path) -> Iterator[Row]:
    """A sheet's rows as text, each padded with "" to the width of the widest so far."""
    sheet.reset_dimensions()  # The stated size is often wrong.
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        limits.check("rows", line, path)
        cells = [lossless_text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        yield Row(line, cells + [""] * (width - len(cells)))


def _warn_of_unsaved_formulas(sheet_xml: str, path: Path) -> None:
    addresses = re.findall(_UNSAVED_FORMULA, sheet_xml)
    if addresses:
        note(
            f"{path}: {len(addresses)} formula(s) have no saved result and count as missing, "
            f"from cell {addresses[0]} on. Open the file in a spreadsheet, and save it again."
        )


def _refuse_merged_rows(sheet_xml: str, path: Path) -> None:
    merged = re.search(_MERGED_ACROSS_ROWS, sheet_xml)
    if merged:
        raise InputError(
            f"{path} has the merged cells {merged[1]}, so one row holds the value of others. "
            "Unmerge them, and fill in each row."
        )


def _fill_merged_cells(rows: Iterator[Row], sheet_xml: str) -> Iterator[Row]:
    """Copies a merged cell's value down its first column, to each row that it spans."""
    from openpyxl.utils import range_boundaries

    merges_by_first_line = collections.defaultdict(list)
    for address in re.findall(_MERGED, sheet_xml):
        first_column, first_line, _, last_line = range_boundaries(address)
        merges_by_first_line[first_line].append((first_column - 1, last_line))

    latest_merges = {}  # By column: the last line of its latest merged cell, and that cell's value.
    for row in rows:
        for column, last_line in merges_by_first_line.get(row.line, ()):
            value = row.cells[column] if column < len(row.cells) else ""
            latest_merges[column] = (last_line, value)
        for column, (last_line, value) in latest_merges.items():
            if row.line <= last_line and column < len(row.cells):
                row.cells[column] = value
        yield row
