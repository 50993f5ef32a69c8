"""A table from any supported file, whose columns can be asked for as numbers or as categories."""

import dataclasses
import functools
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax import columns, limits, storage
from fairjax.data import delimited, layout, numerals, spreadsheets, text
from fairjax.errors import InputError, note

_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x80\x04\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
}
_NO_CATEGORY = ("", "?", "n/a", "#n/a", "nan", "null", "\\n")
_ROWS_AS_EVIDENCE = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file.

    Attributes:
        path: The file.
        frame: Its columns, indexed by line: stripped text, unless the format has types.
        separator: What parted the cells of a text file.
        decimal: The decimal mark that the user gave, for numbers such as 1,500.
        is_numbered: Whether the columns are named by their positions, from "1".
    """

    path: Path
    frame: pd.DataFrame
    separator: str | None = None
    decimal: str | None = None
    is_numbered: bool = False

    def with_header(self) -> "Table":
        """The table whose columns this one's first row names."""
        header, body = self.frame.iloc[0], self.frame.iloc[1:]
        if (repeats := (body == header).all(axis=1)).any():
            note(
                f"{self.path}: skipped {repeats.sum()} repeat(s) of the header, from line "
                f"{repeats.idxmax()}."
            )
            body = body[~repeats]
        body = body.set_axis(_distinct_names(header, self.path), axis=1)
        table = dataclasses.replace(self, frame=body, is_numbered=False)
        if _starts_with_units(table):
            note(f"{table.where(0)} has words where numbers belong, so it was taken for units.")
            return dataclasses.replace(table, frame=body.iloc[1:])
        return table

    def find(self, name: str) -> str:
        """The column of that name, in any case."""
        return columns.find(name, self.frame.columns, self.path)

    def find_all(self, names: str) -> list[str]:
        """The columns in a comma-separated list, or the one column whose name that is."""
        if columns.matches(names, self.frame):
            return [self.find(names)]
        return list(dict.fromkeys(self.find(name.strip()) for name in names.strip(", ").split(",")))

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, for a message."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.frame.index[row]}"

    def texts(self, name: str) -> pd.Series:
        """A column as it is written, with "" for an empty cell."""
        values = self.frame[name]
        if (
            values.dtype.kind == "f"
            and (values.dropna() % 1 == 0).all()
            and values.abs().max() < 1e15
        ):
            values = values.astype("Int64")
        return values.astype(layout.TEXT).fillna("").str.strip()

    def categories(self, name: str) -> pd.Series:
        """A column as text, with NA where a value is missing."""
        values = self.texts(name)
        if values.str.contains("[\u0300-\u036f]").any():  # Accents, as macOS writes them.
            values = values.str.normalize("NFC")
        # Among EU and SA, or US and DE, it is a place.
        codes = values[(values != "NA") & (values != "")].head(_ROWS_AS_EVIDENCE)
        na_is_a_code = len(codes) and codes.str.fullmatch("[A-Z]{2,5}").mean() > 0.5
        missing = values.str.lower().isin(_NO_CATEGORY) | ((values == "NA") & (not na_is_a_code))
        return values.mask(missing)

    def share_of_numbers(self, name: str) -> float:
        """How many of a column's cells are numbers, of those that hold a value."""
        if self.frame[name].dtype.kind in "iuf":
            return 1.0
        values = self.texts(name)
        values = values[~numerals.is_blank(values)]
        sample = values.iloc[:: len(values) // _ROWS_AS_EVIDENCE + 1]
        return float(numerals.read(sample).is_number.mean()) if len(sample) else 0.0

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with NaN for all that is no finite number."""
        if self.frame[name].dtype.kind in "iuf":
            values = self.frame[name].to_numpy(float, na_value=np.nan)
            return np.where(np.isfinite(values), values, np.nan)
        texts = self.texts(name)
        readings = numerals.read(texts)
        if not readings.is_ambiguous.any():
            return readings.under(".")
        if votes := readings.votes or (0 if self.decimal else self._votes):
            return readings.under("." if votes > 0 else ",")
        if self.decimal:
            return readings.under(self.decimal)
        # A point is decimal unless semicolons hint at a country where it parts thousands.
        doubtful = readings.is_ambiguous & (
            texts.str.contains(",").to_numpy(bool) | (self.separator == ";")
        )
        if doubtful.any():
            row = int(doubtful.argmax())
            small, large = sorted((readings.point[row], readings.comma[row]), key=abs)
            raise InputError(
                f"{self.where(row)}: {texts.iloc[row]!r} in {name!r} could be {large:g} or "
                f"{small:.3f}. Give --decimal=point or --decimal=comma."
            )
        return readings.under(".")

    @functools.cached_property
    def _votes(self) -> int:
        """What the file's other numbers say of its decimal mark."""
        numeric = [name for name in self.frame if self.share_of_numbers(name) > 0.9]
        return sum(
            numerals.read(self.texts(name).head(_ROWS_AS_EVIDENCE)).votes for name in numeric
        )


def read_table(path: storage.PathLike, decimal: str | None = None) -> Table:
    """Reads delimited text, an Excel workbook or Parquet, each gzipped or not.

    Args:
        path: The file. Its content tells its format.
        decimal: "." or ",", for numbers that the file leaves in doubt.
    """
    path = Path(path)
    table = parse(text.read_bytes(path), path, decimal)
    if table.is_numbered and _has_header(table):
        table = table.with_header()
    if table.is_numbered:
        note(f"{path} has no header, so its columns are named 1 to {table.frame.shape[1]}.")
    if table.frame.empty:
        raise InputError(f"{path} has a header and no rows. Give a file that holds the data.")
    return table


def parse(content: bytes, path: Path, decimal: str | None, row_limit: str = "rows") -> Table:
    """A file's table, with its first row not yet taken for a header.

    `row_limit` says which of `limits.LIMITS` a row counts against.
    """
    for start, kind in _NOT_TABLES.items():
        if content.startswith(start):
            raise InputError(f"{path} is {kind}.")
    if content.startswith(b"PAR1"):
        frame = spreadsheets.read_parquet(content, path)
        return Table(path, frame.set_axis(range(1, len(frame) + 1)), None, decimal)
    if content.startswith(b"PK\x03\x04"):
        separator, rows = None, spreadsheets.workbook_rows(content, path)
    else:
        lines = text.decode(content, path)
        # Lines are counted before any is split. Some may be empty, or a title.
        limits.check(row_limit, lines.count("\n") - 2 * lines.count("\n\n") - 100, path)
        separator, rows = delimited.split(lines, path)
    cells = layout.find_cells(rows, path, row_limit=row_limit)
    numbers = [str(number) for number in range(1, cells.shape[1] + 1)]
    return Table(path, cells.set_axis(numbers, axis=1), separator, decimal, is_numbered=True)


def first_row_is_numeric(table: Table) -> list[bool]:
    """For each column that holds numbers below its first cell, whether that cell is one too."""
    rest = dataclasses.replace(table, frame=table.frame.iloc[1:_ROWS_AS_EVIDENCE])
    first = table.frame.iloc[0].astype(layout.TEXT)
    is_number = numerals.read(first).is_number | (
        numerals.is_blank(first) & (first != "").to_numpy(bool)
    )
    return [
        bool(is_number[i])
        for i, name in enumerate(table.frame)
        if rest.share_of_numbers(name) > 0.5
    ]


def _has_header(table: Table) -> bool:
    """Names may be numbers, such as years, but not beside a value that its column has again."""
    numeric = first_row_is_numeric(table)
    first, rest = table.frame.iloc[0], table.frame.iloc[1:_ROWS_AS_EVIDENCE]
    alike = rest == first
    is_text = ~numerals.read(first.astype(layout.TEXT)).is_number
    recurs = alike[~alike.all(axis=1)].any().to_numpy(bool)[is_text]
    if not numeric:
        return not recurs.all()
    return not all(numeric) or bool(is_text.any() and not recurs.any())


def _starts_with_units(table: Table) -> bool:
    if len(table.frame) < 3:
        return False
    first = table.frame.iloc[0].astype(layout.TEXT)
    worded = ~numerals.read(first).is_number & ~numerals.is_blank(first)
    rest = dataclasses.replace(table, frame=table.frame.iloc[1:50])
    if numerals.read(first).is_number.any() or not worded.any():
        return False
    units = [first[name] for name in first.index[worded] if rest.share_of_numbers(name) == 1]
    return len(units) > 1 or any(unit[0] in "([" for unit in units)


def _distinct_names(header: pd.Series, path: Path) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = re.sub(r"\s+", " ", cell) or f"Unnamed: {position}"
        if name in names:
            note(f"{path} has two columns {name!r}. The later one is called '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
