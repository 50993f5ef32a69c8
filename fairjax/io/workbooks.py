"""The rows of an Excel workbook, as text. Formulas give their saved results."""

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

_COVER_LINES = 6  # A sheet of one column and fewer lines is a cover page.
_UNSAVED_FORMULA = (
    r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def rows(
    content: bytes, path: Path, is_header: Callable[[list[str]], bool] | None = None
) -> Iterator[Row]:
    """Those of the first visible sheet that holds a table. A merged cell fills its rows.

    With `is_header`, no row may decide how another is read. The sheet is then the only one that has
    such a row, and cells that are merged across rows are refused.
    """
    import defusedxml  # noqa: F401  With it present, openpyxl refuses XML entities.
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it drops.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet = sheets[0] if len(sheets) == 1 else _chosen(sheets, path, is_header)
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            markup = archive.read(sheet._worksheet_path).decode(errors="replace")
        if unsaved := re.findall(_UNSAVED_FORMULA, markup):
            note(
                f"{path}: {len(unsaved)} formula(s) have no saved result and count as missing, "
                f"from cell {unsaved[0]} on. Open the file in a spreadsheet, and save it again."
            )
        if is_header and (merged := re.search(r'mergeCell ref="(\D+(\d+):\D+(?!\2")\d+)"', markup)):
            raise InputError(
                f"{path} has the merged cells {merged[1]}, so one row holds the value of others. "
                "Unmerge them, and fill in each row."
            )
        yield from _unmerged(_rows_of(sheet, path), markup)
    except InputError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl's own checks alike.
        raise InputError(
            f"{path} is cut off, or is not an Excel workbook ({type(error).__name__}). Save it "
            "again as .xlsx or CSV."
        ) from None


def _chosen(sheets: list[Any], path: Path, is_header: Callable[[list[str]], bool] | None) -> Any:
    if is_header is None:
        sheet = max(sheets, key=lambda sheet: _fullness(_rows_of(sheet, path)))
    else:
        having = [s for s in sheets if any(is_header(row.cells) for row in _rows_of(s, path))]
        if len(having) > 1:
            raise InputError(
                f"In {path}, the sheets {having[0].title!r} and {having[1].title!r} both have the "
                "schema's columns. Put all rows on one."
            )
        sheet = (having or sheets)[0]
    note(f"{path} has {len(sheets)} sheets. Only {sheet.title!r} was read.")
    return sheet


def _unmerged(rows: Iterator[Row], markup: str) -> Iterator[Row]:
    """Gives a merged cell's value to each row that it spans. Read-only openpyxl tells of none."""
    from openpyxl.utils import range_boundaries

    starts, spanning = collections.defaultdict(list), {}
    for cells in re.findall(r'mergeCell ref="(\w+:\w+)"', markup):
        column, first, _, last = range_boundaries(cells)
        starts[first].append((column - 1, last))
    for row in rows:
        for column, last in starts.get(row.line, ()):
            spanning[column] = last, "".join(row.cells[column : column + 1])
        for column, (last, value) in spanning.items():
            if row.line <= last and column < len(row.cells):
                row.cells[column] = value
        yield row


def _rows_of(sheet: Any, path: Path) -> Iterator[Row]:
    sheet.reset_dimensions()  # The stated size is often wrong.
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        limits.check("rows", line, path)
        cells = [*map(lossless_text, values)]
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        yield Row(line, cells + [""] * (width - len(cells)))


def _fullness(rows: Iterator[Row]) -> int:
    """0 for an empty sheet, 1 for a cover page, and 2 for any other."""
    counts = [
        *itertools.islice(filter(None, (sum(map(bool, r.cells)) for r in rows)), _COVER_LINES)
    ]
    return bool(counts) + (len(counts) == _COVER_LINES or max(counts, default=0) > 1)
