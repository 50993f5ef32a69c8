"""A file's rows of text cells, of any widths. They are kept in Arrow, as there may be millions."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax import limits
from fairjax.schema.numerals import mask

CELLS_TYPE = pa.large_list(pa.large_string())

_ROWS_PER_CHUNK = 2000
_CELLS_PER_CHUNK = 100_000
# Nothing but white space, a rule of hyphens across the table, or a fence of Markdown.
_EMPTY_ROW = r"^([\s\v\x1c-\x1f\x85\p{Z}-]*|```\w*\s*)$"


class Row(NamedTuple):
    """One record of a file.

    Attributes:
        line: The line on which the row starts, counted from 1.
        cells: The text of each cell, not yet stripped.
        is_comment: Whether the row starts as a comment does. It may be data all the same.
    """

    line: int
    cells: list[str]
    is_comment: bool = False


@dataclasses.dataclass(frozen=True)
class Rows:
    """Many rows, with an array for each attribute of `Row`. It is indexed as a NumPy array is.

    Attributes:
        lines: [n] the line on which each row starts.
        cells: [n] a list of texts for each row.
        is_comment: [n] whether each row starts as a comment does.
    """

    lines: np.ndarray
    cells: pa.LargeListArray
    is_comment: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        """Collects single rows, holding only a chunk of them as Python objects at a time."""
        no_rows = cls(np.zeros(0, int), pa.array([], CELLS_TYPE), np.zeros(0, bool))
        parts = [no_rows]
        remaining = iter(rows)
        while chunk := list(itertools.islice(remaining, _ROWS_PER_CHUNK)):
            lines, cells, is_comment = zip(*chunk, strict=True)
            parts.append(cls(np.array(lines), pa.array(cells, CELLS_TYPE), np.array(is_comment)))
        return cls.merge(parts)

    @classmethod
    def merge(cls, parts: Sequence["Rows"]) -> "Rows":
        """Puts the rows of all parts together, in the order of their lines."""
        rows = cls(
            np.concatenate([part.lines for part in parts]),
            pa.concat_arrays([part.cells for part in parts]),
            np.concatenate([part.is_comment for part in parts]),
        )
        is_sorted = (np.diff(rows.lines) > 0).all()
        return rows if is_sorted else rows[np.argsort(rows.lines)]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: slice | np.ndarray) -> "Rows":
        if isinstance(index, slice):
            cells = self.cells[index]
        elif index.dtype == bool:
            cells = self.cells if index.all() else self.cells.filter(index)
        else:
            cells = self.cells.take(index)
        return Rows(self.lines[index], cells, self.is_comment[index])

    def to_list(self) -> list[Row]:
        """Converts each row to a `Row`."""
        return list(map(Row, self.lines.tolist(), self.cells.to_pylist(), self.is_comment.tolist()))

    @property
    def widths(self) -> np.ndarray:
        """[n] the number of cells in each row, empty ones included."""
        return np.diff(self.cells.offsets.to_numpy())

    def drop_empty(self) -> "Rows":
        """Leaves out the rows that hold only white space or decoration."""
        return self[~self.match(_EMPTY_ROW)]

    def match(self, pattern: str) -> np.ndarray:
        """[n] whether a regular expression occurs in each row, with its cells run together."""
        joined = pc.binary_join(self.cells, pa.scalar("", pa.large_string()))
        return mask(pc.match_substring_regex(joined, pattern))

    def has_line_break(self) -> np.ndarray:
        """[n] whether a cell of each row holds a line break."""
        return self.match(r"(?s)\n.")

    def strip(self) -> "Rows":
        """Removes the white space around each cell."""
        offsets = np.append(0, np.cumsum(self.widths))
        texts = pc.utf8_trim_whitespace(self.cells.flatten())
        return dataclasses.replace(self, cells=pa.LargeListArray.from_arrays(offsets, texts))

    def has_text_past(self, width: int) -> np.ndarray:
        """[n] whether each row holds anything after its first `width` cells."""
        wide_rows = np.flatnonzero(self.widths > width)
        rows, columns = self[wide_rows]._locate_filled_cells()
        has_text = np.zeros(len(self), bool)
        has_text[wide_rows[rows[columns >= width]]] = True
        return has_text

    def is_column_used(self, width: int) -> np.ndarray:
        """[width] whether any row holds anything in each column."""
        is_used = np.zeros(width, bool)
        # The first chunk usually fills every column, so the rest need not be looked at.
        chunk_size = _CELLS_PER_CHUNK // width + 1
        for start in range(0, len(self), chunk_size):
            _, columns = self[start : start + chunk_size]._locate_filled_cells()
            is_used[columns] = True
            if is_used.all():
                break
        return is_used

    def to_frame(self, path: Path, row_limit: str, width: int | None = None) -> pd.DataFrame:
        """Lays the cells out as a rectangle.

        Args:
            path: The file, for messages.
            row_limit: The limit that each row counts toward: "rows" or "edges".
            width: The number of columns. By default, the width of the widest row.

        Returns:
            [n, width] texts, indexed by line and by position from 0. Short rows are padded with "".

        Raises:
            InputError: If there are too many rows, columns or cells.
        """
        widths = self.widths
        if width is None:
            width = int(widths.max(initial=0))
        limits.check(row_limit, len(self) - 1, path)  # One row may be a header.
        limits.check("columns", width, path)
        limits.check("cells", len(self) * width, path)

        texts = pa.concat_arrays([self.cells.flatten(), pa.array([""], pa.large_string())])
        padding_index = len(texts) - 1
        row_starts = np.cumsum(widths) - widths
        columns = {}
        for column in range(width):
            indices = np.where(column < widths, row_starts + column, padding_index)
            columns[column] = pd.arrays.ArrowStringArray(texts.take(indices))
        return pd.DataFrame(columns, pd.Index(self.lines, name="line"), copy=False)

    def _locate_filled_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each cell that holds more than white space."""
        lengths = pc.binary_length(pc.utf8_trim_whitespace(self.cells.flatten())).to_numpy()
        filled = np.flatnonzero(lengths)
        widths = self.widths
        rows = np.repeat(np.arange(len(self)), widths)[filled]
        row_starts = np.cumsum(widths) - widths
        return rows, filled - row_starts[rows]
