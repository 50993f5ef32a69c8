"""Excel workbooks and Parquet files."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax import limits
from fairjax.data import text
from fairjax.data.delimited import Row
from fairjax.errors import InputError, note


def workbook_rows(content: bytes, path: Path) -> Iterator[Row]:
    """The first visible sheet that holds anything. Formulas give their saved results."""
    import defusedxml  # noqa: F401  With it present, openpyxl refuses XML entities.
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text.check_unpacked_size(archive, path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it drops.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # The stated size is often wrong.
            rows = ([*map(_as_text, values)] for values in sheet.iter_rows(values_only=True))
            width = 0
            for line, cells in enumerate(rows, 1):
                limits.check("rows", line, path)
                while cells and not cells[-1]:
                    cells.pop()
                width = max(width, len(cells))
                yield Row(line, cells + [""] * (width - len(cells)))
            if width:
                if len(sheets) > 1:
                    note(f"{path} has {len(sheets)} sheets. Only {sheet.title!r} was read.")
                return
    except InputError:
        raise
    except Exception as error:  # Damage surfaces from zip, XML and openpyxl's own checks alike.
        raise InputError(
            f"{path} is cut off, or is not an Excel workbook ({type(error).__name__}). Save it "
            "again as .xlsx or CSV."
        ) from None


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        # A last zero tells 1.234 from a thousand and more.
        written = str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
        return written + "0" * (written[-4:-3] == "." and "e" not in written)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    """The columns with the types that the file gives them, and a named index among them."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        about = file.metadata
        limits.check("rows", about.num_rows, path)
        limits.check("columns", about.num_columns, path)
        limits.check("cells", about.num_rows * about.num_columns, path)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check("bytes", size, f"Unpacked, {path}")
        table = file.read().replace_schema_metadata()
        kept = [field.name for field in table.schema if not field.name.startswith("__index_level_")]
        if nested := [name for name in kept if pa.types.is_nested(table[name].type)]:
            note(f"{path}: left out {nested}, whose cells hold lists or records.")
        return table.select([n for n in kept if n not in nested]).to_pandas(date_as_object=False)
    except (pa.ArrowException, OSError, KeyError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{path} is cut off or damaged: {cause}. Save it again.") from None
