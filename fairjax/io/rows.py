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

CELLS = pa.large_list(pa.large_string())

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 2000, 100_000
_EMPTY = (
    r"^([\s\v\x1c-\x1f\x85\p{Z}-]*|```\w*\s*)$"  # Or a rule across the table, or a Markdown fence.
)


class Row(NamedTuple):
    """One record of a file.

    Attributes:
        line: Where it starts, counted from 1.
        cells: Its text, not yet stripped.
        is_comment: Whether it starts as a comment does. It may be data all the same.
    """

    line: int
    cells: list[str]
    is_comment: bool = False


@dataclasses.dataclass(frozen=True)
class Rows:
    """Many a `Row`, with an array for each of its attributes."""

    lines: np.ndarray
    cells: pa.LargeListArray
    is_comment: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        """Those that come one at a time."""
        parts, remaining = (
            [cls(np.zeros(0, int), pa.array([], CELLS), np.zeros(0, bool))],
            iter(rows),
        )
        while chunk := [*itertools.islice(remaining, _ROWS_AT_ONCE)]:
            lines, cells, is_comment = zip(*chunk, strict=True)
            parts.append(cls(np.array(lines), pa.array(cells, CELLS), np.array(is_comment)))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all, in the order of their lines."""
        rows = cls(
            np.concatenate([part.lines for part in parts]),
            pa.concat_arrays([part.cells for part in parts]),
            np.concatenate([part.is_comment for part in parts]),
        )
        return rows if (np.diff(rows.lines) > 0).all() else rows[np.argsort(rows.lines)]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: slice | np.ndarray) -> "Rows":
        if isinstance(which, slice):
            cells = self.cells[which]
        elif which.dtype == bool:
            cells = self.cells if which.all() else self.cells.filter(which)
        else:
            cells = self.cells.take(which)
        return Rows(self.lines[which], cells, self.is_comment[which])

    def listed(self) -> list[Row]:
        """Each as a `Row`."""
        each = self.lines.tolist(), self.cells.to_pylist(), self.is_comment.tolist()
        return [*map(Row, *each)]

    @property
    def widths(self) -> np.ndarray:
        """[n] numbers of cells."""
        return np.diff(self.cells.offsets.to_numpy())

    def filled(self) -> "Rows":
        """Those that hold anything."""
        return self[~self.match(_EMPTY)]

    def match(self, pattern: str) -> np.ndarray:
        """[n] whether a regular expression is found in each row's cells, joined."""
        joined = pc.binary_join(self.cells, pa.scalar("", pa.large_string()))
        return mask(pc.match_substring_regex(joined, pattern))

    def span_lines(self) -> np.ndarray:
        """[n] whether a cell of each row holds a line break."""
        return self.match(r"(?s)\n.")

    def stripped(self) -> "Rows":
        """The same, without the spaces around each cell."""
        offsets = np.append(0, np.cumsum(self.widths))
        texts = pc.utf8_trim_whitespace(self.cells.flatten())
        return dataclasses.replace(self, cells=pa.LargeListArray.from_arrays(offsets, texts))

    def reach_past(self, width: int) -> np.ndarray:
        """[n] whether each row holds anything after that many cells."""
        wide, is_past = np.flatnonzero(self.widths > width), np.zeros(len(self), bool)
        rows, places = self[wide]._filled_cells()
        is_past[wide[rows[places >= width]]] = True
        return is_past

    def have_text(self, width: int) -> np.ndarray:
        """[width] whether any row holds anything in each column."""
        has_text, step = np.zeros(width, bool), _CELLS_AT_ONCE // width + 1
        for start in range(0, len(self), step):
            has_text[self[start : start + step]._filled_cells()[1]] = True
            if has_text.all():
                break
        return has_text

    def as_frame(self, path: Path, row_limit: str, width: int | None = None) -> pd.DataFrame:
        """The cells by line and position, with "" after the end of a row that is short."""
        widths = self.widths
        width = int(widths.max(initial=0)) if width is None else width
        limits.check(row_limit, len(self) - 1, path)
        limits.check("columns", width, path)
        limits.check("cells", len(self) * width, path)
        texts = pa.concat_arrays([self.cells.flatten(), pa.array([""], pa.large_string())])
        starts, columns = np.cumsum(widths) - widths, {}
        for place in range(width):
            places = np.where(place < widths, starts + place, len(texts) - 1)
            columns[place] = pd.arrays.ArrowStringArray(texts.take(places))
        return pd.DataFrame(columns, pd.Index(self.lines, name="line"), copy=False)

    def _filled_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the position of each cell that holds more than spaces."""
        lengths = pc.binary_length(pc.utf8_trim_whitespace(self.cells.flatten())).to_numpy()
        filled, widths = np.flatnonzero(lengths), self.widths
        rows = np.repeat(np.arange(len(self)), widths)[filled]
        return rows, filled - (np.cumsum(widths) - widths)[rows]
