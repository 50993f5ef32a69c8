"""Excel workbooks and Parquet files."""

import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io import text
from fairjax.io.text import Row
from fairjax.schema.containers import cell_text

PARQUET, WORKBOOK = b"PAR1", b"PK\x03\x04"

_COVER_LINES = 6  # A sheet of one column and fewer lines is a cover page.
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x80\x04\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, or load it in Python",
    b"ARROW1": "a Feather file. Save it as CSV or Parquet",
}


def refuse_unreadable(content: bytes, path: Path) -> None:
    """Names a binary format that is not read."""
    for start, kind in _UNREADABLE.items():
        if content.startswith(start):
            raise InputError(f"{path} is {kind}.")


def workbook_rows(content: bytes, path: Path) -> Iterator[Row]:
    """The first visible sheet that holds a table. Formulas give their saved results."""
    import defusedxml  # noqa: F401  With it present, openpyxl refuses XML entities.
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text.check_unpacked_size(archive, path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it drops.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet = max(sheets, key=lambda sheet: _fullness(_rows_of(sheet, path)))
        if len(sheets) > 1:
            note(f"{path} has {len(sheets)} sheets. Only {sheet.title!r} was read.")
        yield from _rows_of(sheet, path)
    except InputError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl's own checks alike.
        raise InputError(
            f"{path} is cut off, or is not an Excel workbook ({type(error).__name__}). Save it "
            "again as .xlsx or CSV."
        ) from None


def _rows_of(sheet: Any, path: Path) -> Iterator[Row]:
    sheet.reset_dimensions()  # The stated size is often wrong.
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        limits.check("rows", line, path)
        cells = [*map(cell_text, values)]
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


def read_parquet(content: bytes, path: Path, row_limit: str = "rows") -> pa.Table:
    """The columns with the types that the file gives them. `row_limit` is what rows count as."""
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        about = file.metadata
        limits.check(row_limit, about.num_rows, path)
        limits.check("columns", about.num_columns, path)
        limits.check("cells", about.num_rows * about.num_columns, path)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check("bytes", size, f"Unpacked, {path}")
        return file.read()
    except (pa.ArrowException, OSError, KeyError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{path} is cut off or damaged: {cause}. Save it again.") from None
