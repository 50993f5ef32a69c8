"""A table from a file or a DataFrame, whose columns can be asked for as text or as numbers."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.schema import columns, containers, numerals
from fairjax.schema.containers import TEXT

ROWS_AS_EVIDENCE = 2000

USUAL_MISSING = ("", "?", ".", "NA", "n/a", "#n/a", "nan", "<na>", "null", "\\n", columns.MISSING)
SETTLED = "settled"  # The name of a column's categories once a schema has read them.


class TwoReadingsError(InputError):
    """A value such as 1,500 or 01/02/2024, and nothing in the table to say which is meant."""


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file or of a DataFrame.

    Attributes:
        path: The file, if any.
        frame: Its columns, indexed by line or row: stripped text, or `containers.narrowed` values.
        separator: What parted the cells of a text file.
        decimal: The decimal mark that the user gave, for numbers such as 1,500.
        labels: The value labels that the file has, by column.
        missing: The values that the file declares missing, by column.
    """

    path: Path | None
    frame: pd.DataFrame
    separator: str | None = None
    decimal: str | None = None
    labels: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    missing: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    _last_read: dict[str, numerals.Readings] = dataclasses.field(default_factory=dict, init=False)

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
        is_foreign = self.separator and not f"{name}{[*self.frame]}".isascii()
        hint = " If the names are garbled, give the file's --encoding." if is_foreign else ""
        return columns.find(name, self.frame.columns, self, hint)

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

    def categories(
        self, name: str, missing: Collection[str], labels: Mapping[str, str] | None = None
    ) -> pd.Series:
        """A column as categories of text, with labels for any codes. It can be read again."""
        if is_settled(self.frame[name]):
            return self.frame[name]
        codes, distinct = pd.factorize(self.texts(name))
        written = pd.Series(distinct, dtype=TEXT)
        values = written.str.normalize("NFC")  # macOS writes accents apart.
        values = values.map(lambda text: (labels or {}).get(text, text))
        places, levels = pd.factorize(values.mask(are_marked(written, missing)))
        found = pd.Categorical.from_codes(places[codes], pd.Index(levels, TEXT, name=SETTLED))
        return pd.Series(found, self.frame.index, name=name)

    def share_of_numbers(self, name: str) -> float:
        """How many of a column's cells are numbers, of those that hold a value."""
        if self.frame[name].dtype.kind in "iuf":
            return 1.0
        values = self.texts(name)
        values = values[~numerals.is_blank(values)]
        sample = values.iloc[:: len(values) // ROWS_AS_EVIDENCE + 1]
        return float(numerals.read(sample).is_number.mean()) if len(sample) else 0.0

    def numbers(self, name: str, mark: str | None = None) -> np.ndarray:
        """A column as float64, with NaN for all that is no finite number.

        With a decimal mark, each value depends on its own cell alone.
        """
        if self.frame[name].dtype.kind in "iuf":
            values = self.frame[name].to_numpy(float, na_value=np.nan)
            return np.where(np.isfinite(values), values, np.nan)
        return self.readings(name).under(mark or self.decimal_mark(name))

    def readings(self, name: str) -> numerals.Readings:
        """A column's numbers under either mark. The last are kept, since typing it asks again."""
        if name not in self._last_read:
            self._last_read.clear()
            self._last_read[name] = numerals.read(self.texts(name))
        return self._last_read[name]

    def decimal_mark(self, name: str) -> str:
        """The user's, or that of the column's other numbers, or that of the table's."""
        if self.frame[name].dtype.kind in "iuf":
            return self.decimal or "."
        texts, readings = self.texts(name), self.readings(name)
        if self.decimal:
            if readings.contradict(self.decimal):
                note(f"{self}: some numbers in {name!r} have another mark than --decimal gives.")
            return self.decimal
        if votes := readings.votes or self._votes:
            return "." if votes > 0 else ","
        # A point is decimal unless semicolons hint at a country where it parts thousands.
        has_comma = texts.str.contains(",").to_numpy(bool)
        doubtful = readings.is_ambiguous & (has_comma | (self.separator == ";"))
        if doubtful.any():
            raise self.two_numbers(name, int(doubtful.argmax()))
        if self.path and self.separator != "," and readings.is_ambiguous.any():
            note(
                f"{self}: took the point for a decimal mark in {name!r}, as in "
                f"{texts[readings.is_ambiguous].iloc[0]}. If it is none, give --decimal=comma."
            )
        return "."

    def two_numbers(self, name: str, row: int) -> TwoReadingsError:
        """The refusal of a cell such as 1,500."""
        cell = self.texts(name).iloc[[row]]
        small, large = sorted(np.ravel(numerals.read(cell)), key=abs)
        remedy = "Give --decimal=point or --decimal=comma" if self.path else "Convert the column"
        return TwoReadingsError(
            f"{self.where(row)}: {cell.iloc[0]!r} in {name!r} could be {large:g} or {small:.3f}. "
            f"{remedy}."
        )

    @functools.cached_property
    def _votes(self) -> int:
        """What the table's other numbers say of its decimal mark."""
        scalars = [name for name in self.frame if self.frame[name].dtype != object]
        numeric = [name for name in scalars if self.share_of_numbers(name) > 0.9]
        return sum(numerals.read(self.texts(name).head(ROWS_AS_EVIDENCE)).votes for name in numeric)


def are_marked(texts: pd.Series, marks: Collection[str]) -> np.ndarray:
    """[n] whether each text is blank or one of the marks. A mark in lower case matches any case."""
    return (texts.isin(["", *marks]) | texts.str.lower().isin(marks)).to_numpy(bool)


def is_settled(values: pd.Series) -> bool:
    """Whether these are categories that a schema has read."""
    return values.dtype == "category" and values.cat.categories.name == SETTLED
