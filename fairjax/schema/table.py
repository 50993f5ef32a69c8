"""A table from a file or a DataFrame, whose columns can be asked for as text or as numbers."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.schema import columns, containers, numerals
from fairjax.schema.containers import TEXT

ROWS_AS_EVIDENCE = 2000

_NO_CATEGORY = ("", "?", "n/a", "#n/a", "nan", "<na>", "null", "\\n", columns.MISSING)


class TwoReadingsError(InputError):
    """A value such as 1,500 or 01/02/2024, and nothing in the table to say which is meant."""


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file or of a DataFrame.

    Attributes:
        path: The file, if any.
        frame: Its columns, indexed by line or row: stripped text, or `dtypes.narrowed` values.
        separator: What parted the cells of a text file.
        decimal: The decimal mark that the user gave, for numbers such as 1,500.
    """

    path: Path | None
    frame: pd.DataFrame
    separator: str | None = None
    decimal: str | None = None

    @classmethod
    def of(
        cls, frame: pd.DataFrame, path: Path | None = None, decimal: str | None = None
    ) -> "Table":
        """Columns that have types. A file's rows count from 1, and a frame's from 0."""
        names = frame.columns.map(str)
        if names.has_duplicates:
            raise InputError(
                f"{path or 'The table'} has two columns {names[names.duplicated()][0]!r}. "
                "Rename one."
            )
        rows = pd.RangeIndex(len(frame)) + bool(path)
        narrow = map(containers.narrowed, (values for _, values in frame.set_axis(rows).items()))
        return cls(path, pd.DataFrame(dict(zip(names, narrow, strict=True)), rows), None, decimal)

    def __str__(self) -> str:
        return str(self.path or "The table")

    def find(self, name: str) -> str:
        """The column of that name, in any case."""
        return columns.find(name, self.frame.columns, self)

    def find_all(self, names: str | Sequence[str]) -> list[str]:
        """The columns of a list, or of a text with commas unless that is one column's name."""
        if isinstance(names, str):
            is_one = columns.matches(names, self.frame)
            names = [names] if is_one else [name.strip() for name in names.strip(", ").split(",")]
        return list(dict.fromkeys(map(self.find, names)))

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, for a message."""
        return f"{self}, {'line' if self.separator else 'row'} {self.frame.index[row]}"

    def texts(self, name: str) -> pd.Series:
        """A column as it is written, with "" for an empty cell."""
        values = self.frame[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = containers.narrowed(values.astype(object))
        if values.dtype == object:
            values = values.map(repr, na_action="ignore")
        texts = values.astype(TEXT).fillna("").str.strip()
        return texts.str.removesuffix(".0") if values.dtype.kind == "f" else texts

    def categories(self, name: str, known: Collection[str] | None = None) -> pd.Series:
        """A column as text, with NA where a value is missing. `known` values stay as they are."""
        texts = self.texts(name)
        codes, distinct = pd.factorize(texts)
        written = pd.Series(distinct, dtype=TEXT)
        # Among EU and SA, or US and DE, it is a place.
        others = written[~written.isin(["NA", ""])]
        is_place = known is None and 2 * others.str.fullmatch("[A-Z]{2,5}").sum() > len(others)
        missing = written.str.lower().isin(_NO_CATEGORY) | ((written == "NA") & (not is_place))
        values = written.mask(missing)
        if written.str.contains("[\u0300-\u036f]").any():  # Accents, as macOS writes them.
            values = values.str.normalize("NFC")
        values = values.mask(written.isin(known or ()), written)
        return values.iloc[codes].set_axis(texts.index).rename(name)

    def groups(self, names: Iterable[str]) -> pd.DataFrame:
        """Sensitive columns as text."""
        return pd.DataFrame({name: self.categories(name) for name in names})

    def share_of_numbers(self, name: str) -> float:
        """How many of a column's cells are numbers, of those that hold a value."""
        if self.frame[name].dtype.kind in "iuf":
            return 1.0
        values = self.texts(name)
        values = values[~numerals.is_blank(values)]
        sample = values.iloc[:: len(values) // ROWS_AS_EVIDENCE + 1]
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
        if self.decimal:
            if readings.votes and (readings.votes > 0) != (self.decimal == "."):
                note(f"{self}: some numbers in {name!r} have another mark than --decimal gives.")
            return readings.under(self.decimal)
        if votes := readings.votes or self._votes:
            return readings.under("." if votes > 0 else ",")
        # A point is decimal unless semicolons hint at a country where it parts thousands.
        has_comma = texts.str.contains(",").to_numpy(bool)
        doubtful = readings.is_ambiguous & (has_comma | (self.separator == ";"))
        if doubtful.any():
            row = int(doubtful.argmax())
            small, large = sorted((readings.point[row], readings.comma[row]), key=abs)
            remedy = (
                "Give --decimal=point or --decimal=comma" if self.path else "Convert the column"
            )
            raise TwoReadingsError(
                f"{self.where(row)}: {texts.iloc[row]!r} in {name!r} could be {large:g} or "
                f"{small:.3f}. {remedy}."
            )
        if self.path and self.separator != ",":
            note(
                f"{self}: took the point for a decimal mark in {name!r}, as in "
                f"{texts[readings.is_ambiguous].iloc[0]}. If it is none, give --decimal=comma."
            )
        return readings.under(".")

    @functools.cached_property
    def _votes(self) -> int:
        """What the table's other numbers say of its decimal mark."""
        scalars = [name for name in self.frame if self.frame[name].dtype != object]
        numeric = [name for name in scalars if self.share_of_numbers(name) > 0.9]
        return sum(numerals.read(self.texts(name).head(ROWS_AS_EVIDENCE)).votes for name in numeric)
