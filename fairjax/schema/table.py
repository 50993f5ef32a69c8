"""A table from a file or a DataFrame: its columns by name, as `Cells`."""

import collections
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.schema import columns, containers
from fairjax.schema.cells import Cells, Metadata
from fairjax.schema.fields import Field

ROWS_AS_EVIDENCE = 2000  # How many rows inference looks at, where a sample is enough.

_MOST_CACHED_CELLS = 10_000_000
# The key in a frame's `attrs` for the labels of its rating scales. They are kept as JSON text,
# since pandas makes a deep copy of `attrs` at every operation.
_SCALES = "rating_scales"
_TITLES = "questions"


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file or of a DataFrame.

    Attributes:
        path: The file, if any.
        frame: The columns as they came, indexed by the line or row numbers that messages give.
        separator: The character between the cells of a text file.
        decimal: The decimal mark that the user gave, for numbers such as 1,500.
        date_order: The order that the user gave, for dates such as 01/02/2024.
        metadata: What the file declares about each column, by the column's name.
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
        """Wraps a DataFrame whose columns already have types.

        Args:
            frame: The columns. Their names become text, and nested records are flattened. Any
                labels from `with_labels` become their metadata.
            path: The file that the frame came from, if any.

        Returns:
            The table. Its rows count from 1 if it came from a file, and else from 0.
        """
        scales = json.loads(frame.attrs.get(_SCALES, "{}"))
        metadata = {name: Metadata(labels=scale, scale=scale) for name, scale in scales.items()}
        for name, title in json.loads(frame.attrs.get(_TITLES, "{}")).items():
            metadata[name] = metadata.get(name, Metadata())._replace(title=title)
        first_row = 1 if path else 0
        frame = frame.set_axis(pd.RangeIndex(len(frame)) + first_row)
        frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
        may_hold_records = any(dtype.kind in "OV" for dtype in frame.dtypes)
        return cls(path, _flattened(frame) if may_hold_records else frame, metadata=metadata)

    def __str__(self) -> str:
        return str(self.path or "The table")

    @functools.cached_property
    def _names_by_plain_name(self) -> dict[str, list[str]]:
        names = collections.defaultdict(list)
        for name in self.frame.columns:
            names[columns.plain(name)].append(name)
        return dict(names)

    def matches(self, name: str) -> list[str]:
        """Lists the columns whose names differ from `name` at most in case and word separators."""
        return self._names_by_plain_name.get(columns.plain(name), [])

    def find(self, name: str) -> str:
        """Finds the one column that a name means.

        Args:
            name: A column's name, in any case.

        Returns:
            The name as the table spells it.

        Raises:
            InputError: If no column matches, or several do.
        """
        if candidates := self.matches(name):
            return columns.find(name, candidates, self)
        may_be_garbled = self.separator and not f"{name}{list(self.frame)}".isascii()
        hint = " If the names are garbled, give the file's --encoding." if may_be_garbled else ""
        return columns.find(name, self.frame.columns, self, hint)

    def find_all(self, names: str | Sequence[str]) -> list[str]:
        """Finds several columns.

        Args:
            names: A list of names, or one text. The text is split at its commas, unless all of it
                is one column's name.

        Returns:
            The names as the table spells them, each once.

        Raises:
            InputError: If a name matches no column, or several.
        """
        if isinstance(names, str):
            if self.matches(names):
                names = [names]
            else:
                names = [name.strip() for name in names.strip(", ").split(",")]
        return list(dict.fromkeys(map(self.find, names)))

    def subset(self, is_kept: np.ndarray) -> "Table":
        """Selects the rows for which the [n] mask `is_kept` is true."""
        metadata = {}
        for name, declared in self.metadata.items():
            if declared.is_missing is not None:
                declared = declared._replace(is_missing=declared.is_missing[is_kept])
            metadata[name] = declared
        return dataclasses.replace(self, frame=self.frame[is_kept], metadata=metadata)

    def where(self, row: int) -> str:
        """Names the row at this position, from 0, for a message: "people.csv, line 7"."""
        unit = "line" if self.separator else "row"
        return f"{self}, {unit} {self.frame.index[row]}"

    def cells(self, name: str) -> Cells:
        """Gets a column's cells.

        Args:
            name: A column's name, in any case.

        Returns:
            The cells. They are cached, so that their types and texts are worked out only once.

        Raises:
            InputError: If no column matches, or several do.
        """
        if name not in self._cells:
            column = self.find(name)
            if len(self._cells) * len(self.frame) > _MOST_CACHED_CELLS:
                self._cells.clear()
            metadata = self.metadata.get(column, Metadata())
            self._cells[name] = Cells(self.frame[column], metadata)
        return self._cells[name]

    def texts(self, name: str) -> pd.Series:
        """Returns a column's stripped texts, with "" for an empty cell."""
        return self.cells(name).texts()


def with_labels(frame: pd.DataFrame, fields: Sequence[Field]) -> pd.DataFrame:
    """Lets a DataFrame carry its questions and the labels of its rating scales, as their file did.

    Args:
        frame: Columns that hold a file's codes.
        fields: The columns' settled fields.

    Returns:
        The frame, with the labels in its `attrs`, where `Table.of` finds them.
    """
    labels = {
        _SCALES: {field.name: dict(field.scale) for field in fields if field.scale},
        _TITLES: {field.name: field.title for field in fields if field.title},
    }
    frame = frame.copy(deep=False)
    frame.attrs |= {key: json.dumps(by_name) for key, by_name in labels.items() if by_name}
    return frame


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """Replaces each column of nested records by a column for each of their fields."""
    flat_names = []
    flat_columns = []
    for name, column in frame.items():
        for flat_name, flat_column in containers.flattened(name, column):
            flat_names.append(flat_name)
            flat_columns.append(flat_column)
    if flat_names == list(frame.columns):
        return frame
    # The columns are keyed by position at first, since two may have one name.
    return pd.DataFrame(dict(enumerate(flat_columns)), frame.index).set_axis(flat_names, axis=1)
