"""A table from a file or a DataFrame: its columns by name, as `Cells`."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.schema import columns, containers
from fairjax.schema.cells import Cells, Metadata

ROWS_AS_EVIDENCE = 2000

_CELLS_KEPT = 10_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file or of a DataFrame.

    Attributes:
        path: The file, if any.
        frame: Its columns as they came, indexed by line or row.
        separator: What parted the cells of a text file.
        decimal: The decimal mark that the user gave, for numbers such as 1,500.
        date_order: The order that the user gave, for dates such as 01/02/2024.
        metadata: What the file declares of its columns, by their names.
    """

    path: Path | None
    frame: pd.DataFrame
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    metadata: Mapping[str, Metadata] = dataclasses.field(default_factory=dict)
    _cells: dict[str, Cells] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frame: pd.DataFrame, path: Path | None = None) -> "Table":
        """Columns that have types. A file's rows count from 1, and a frame's from 0."""
        frame = frame.set_axis(pd.RangeIndex(len(frame)) + bool(path))
        frame = frame.set_axis([*map(str, frame.columns)], axis=1)
        if len(frame.columns) and any(dtype.kind in "OV" for dtype in frame.dtypes):
            flat = [pair for column in frame.items() for pair in containers.flattened(*column)]
            if (names := [name for name, _ in flat]) != [*frame.columns]:
                places = {place: column for place, (_, column) in enumerate(flat)}
                frame = pd.DataFrame(places, frame.index).set_axis(names, axis=1)
        return cls(path, frame)

    def __str__(self) -> str:
        return str(self.path or "The table")

    @functools.cached_property
    def _names_by_plain_name(self) -> dict[str, list[str]]:
        names = collections.defaultdict(list)
        for name in self.frame.columns:
            names[columns.plain(name)].append(name)
        return dict(names)

    def matches(self, name: str) -> list[str]:
        """The columns whose names differ from this one at most in case and spaces."""
        return self._names_by_plain_name.get(columns.plain(name), [])

    def find(self, name: str) -> str:
        """The column of that name, in any case."""
        if candidates := self.matches(name):
            return columns.find(name, candidates, self)
        is_foreign = self.separator and not f"{name}{[*self.frame]}".isascii()
        hint = " If the names are garbled, give the file's --encoding." if is_foreign else ""
        return columns.find(name, self.frame.columns, self, hint)

    def find_all(self, names: str | Sequence[str]) -> list[str]:
        """The columns of a list, or of a text with commas unless that is one column's name."""
        if isinstance(names, str):
            is_one = self.matches(names)
            names = [names] if is_one else [name.strip() for name in names.strip(", ").split(",")]
        return list(dict.fromkeys(map(self.find, names)))

    def subset(self, is_kept: np.ndarray) -> "Table":
        """The rows for which [n] `is_kept` holds."""
        metadata = {
            name: declared._replace(
                is_missing=None if declared.is_missing is None else declared.is_missing[is_kept]
            )
            for name, declared in self.metadata.items()
        }
        return dataclasses.replace(self, frame=self.frame[is_kept], metadata=metadata)

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, for a message."""
        return f"{self}, {'line' if self.separator else 'row'} {self.frame.index[row]}"

    def cells(self, name: str) -> Cells:
        """A column by its name, in any case. It is kept, with what has been worked out of it."""
        if name not in self._cells:
            column = self.find(name)
            if len(self._cells) * len(self.frame) > _CELLS_KEPT:
                self._cells.clear()
            metadata = self.metadata.get(column, Metadata())
            self._cells[name] = Cells(self.frame[column], metadata)
        return self._cells[name]

    def texts(self, name: str) -> pd.Series:
        """A column as it is written, with "" for an empty cell."""
        return self.cells(name).texts()
