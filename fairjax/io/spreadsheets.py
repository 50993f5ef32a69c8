"""Tables in binary files: Excel workbooks, Parquet, and the files of SPSS, Stata and SAS."""

import collections
import dataclasses
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io import text
from fairjax.io.text import Row
from fairjax.schema.containers import cell_text
from fairjax.schema.table import Table

PARQUET, WORKBOOK = b"PAR1", b"PK\x03\x04"

_STATISTICS = {b"$FL2": "sav", b"$FL3": "sav", b"<stata_dta>": "dta", b"HEADER RECORD*": "xport"}
_COVER_LINES = 6  # A sheet of one column and fewer lines is a cover page.
_UNSAVED_FORMULA = (
    r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x80\x04\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, or load it in Python",
    b"@relation": "Weka's ARFF. Save it as CSV",
    b"RDX": "R's data. Save it as CSV or Parquet",
    b"X\n\0\0\0": "R's data. Save it as CSV or Parquet",
    b"ARROW1": "a Feather file. Save it as CSV or Parquet",
}


def refuse_unreadable(content: bytes, path: Path) -> None:
    """Names a format that is not read."""
    head = re.sub(rb"(?i)\A(\s*%.*\n)*\s*@relation", b"@relation", content[: 1 << 16])
    for start, kind in _UNREADABLE.items():
        if head.startswith(start):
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
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            markup = archive.read(sheet._worksheet_path).decode(errors="replace")
        if unsaved := re.findall(_UNSAVED_FORMULA, markup):
            note(
                f"{path}: {len(unsaved)} formula(s) have no saved result and count as missing, "
                f"from cell {unsaved[0]} on. Open the file in a spreadsheet, and save it again."
            )
        yield from _unmerged(_rows_of(sheet, path), markup)
    except InputError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl's own checks alike.
        raise InputError(
            f"{path} is cut off, or is not an Excel workbook ({type(error).__name__}). Save it "
            "again as .xlsx or CSV."
        ) from None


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


def statistics_reader(content: bytes, path: Path) -> str | None:
    """The format by its name in pyreadstat, if this is a file of SPSS, Stata or SAS."""
    found = (name for start, name in _STATISTICS.items() if content.startswith(start))
    return next(found, {".dta": "dta", ".sas7bdat": "sas7bdat"}.get(text.suffix(path)))


def read_statistics(reader: str, content: bytes, path: Path, encoding: str | None) -> Table:
    """The table with its value labels and its declared missing values."""
    import pyreadstat

    def read(**options: Any) -> Any:
        options |= {} if reader == "xport" else {"user_missing": True}
        return getattr(pyreadstat, f"read_{reader}")(
            io.BytesIO(content), encoding=encoding, **options
        )

    def code(value: Any) -> str:
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    try:
        about = read(metadataonly=True)[1]
        limits.check("rows", about.number_rows or 0, path)
        limits.check("cells", (about.number_rows or 0) * about.number_columns, path)
        frame, about = read()
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} can't be read: {error}. Save it again, or give --encoding."
        ) from None
    missing = {}
    for name, letters in about.missing_user_values.items():  # Stata's .a comes as a letter.
        frame[name] = frame[name].replace({letter: f".{letter.lower()}" for letter in letters})
    for name, ranges in about.missing_ranges.items():
        values = pd.Series(frame[name].dropna().unique())
        missing[name] = [
            code(v) for own in ranges for v in values[values.between(own["lo"], own["hi"])]
        ]
    labels = {
        name: {code(value): label for value, label in own.items()}
        for name, own in about.variable_value_labels.items()
    }
    return dataclasses.replace(Table.of(frame, path), labels=labels, missing=missing)
