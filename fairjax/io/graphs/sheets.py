"""Turns a table of a graph into a sheet of text cells. Each line is split alone."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import note
from fairjax.io import delimited, parquet, workbooks
from fairjax.io.graphs import header_search
from fairjax.io.graphs.flags import SEPARATORS, Flags, UndeclaredError, separator_name
from fairjax.schema import columns, containers
from fairjax.schema.cells import TEXT, Cells, Type
from fairjax.schema.table import Table

_DECORATION = r'"?sep=."?[,;]*$|[\s|,;:+-]*--[\s|,;:+-]*$'  # Excel's first line, or a ruled line.
_DECIMAL_COMMA = r"^(\S+\s+\S+\s(?:.*\s)?[0-9.]*[0-9]),([0-9]+(?:\s|$))"  # As in `a b 1,5`.


class Sheet(NamedTuple):
    """A table's text, and what is known of its header.

    Attributes:
        name: What messages call the file.
        cells: Stripped texts, indexed by line and by position from 0. Short rows are padded with
            "". Any header and titles are among the rows.
        header_line: The line that holds the columns' names, if one does.
        is_named: Whether the format or the header's names show that there is a header, and not
            only the flag `header`.
        is_typed: Whether the format declares the columns, as Parquet and DataFrames do.
        separator: The character between the cells of a text file.
        line_separators: The separator that each line shows by itself, by line, if no header's
            names settled the separator.
    """

    name: str
    cells: pd.DataFrame
    header_line: int | None = None
    is_named: bool = False
    is_typed: bool = False
    separator: str | None = None
    line_separators: pd.Series | None = None

    @property
    def titles(self) -> list[str]:
        """The header's cells, or "" for each column if there is no header."""
        if self.header_line is None:
            return [""] * self.cells.shape[1]
        return self.cells.loc[self.header_line].tolist()

    @property
    def has_descriptive_titles(self) -> bool:
        """Whether the header is certain, and does more than number the columns."""
        return self.is_named and not all(title.isdecimal() for title in self.titles)

    def where(self, line: int) -> str:
        """Gives a row's place in the file, for a message."""
        return f"{self.name}, {'line' if self.separator else 'row'} {line}"

    def find_column(self, label: str) -> int:
        """Finds the column that a flag names.

        Args:
            label: A title, or a position from 1. A number is a title only in a typed sheet that
                has such a title.

        Returns:
            The column's position from 0.

        Raises:
            InputError: If no column, or more than one, has the label.
        """
        titles = self.titles
        is_position = label.isdecimal() and 1 <= int(label) <= len(titles)
        if is_position and not (self.is_typed and label in titles):
            return int(label) - 1
        labels = [title or str(position) for position, title in enumerate(titles, 1)]
        return labels.index(columns.find(label, labels, self.name))

    def label(self, column: int) -> str:
        """What a flag calls a column: its title if that is unambiguous, or its position from 1."""
        title = self.titles[column]
        is_name = title and (self.is_typed or not title.isdecimal())
        return title if is_name and self.titles.count(title) == 1 else str(column + 1)


def used_widths(rows: pd.DataFrame) -> np.ndarray:
    """[rows] the number of cells in each row, up to the last that holds anything."""
    positions = np.arange(1, rows.shape[1] + 1)
    return ((rows != "").to_numpy(bool) * positions).max(1, initial=0)


def lines_of(content: str, path: Path, skip: int) -> pd.Series:
    """Splits a file's text into the lines that could be rows.

    Args:
        content: The file's text.
        path: The file, for messages.
        skip: How many lines to leave out at the top.

    Returns:
        The lines, indexed by their numbers from 1, without empty lines, comments and decoration.
    """
    delimited.check_lines(content, "edges", path)
    lines = pd.Series(content.split("\n"), dtype=TEXT).str.strip(" \ufeff")
    lines = lines.set_axis(lines.index + 1).iloc[skip:]
    comments = lines.index[lines.str.match(delimited.COMMENT)]
    if len(comments):
        note(f"{path}: skipped {len(comments)} comment(s), the first on line {comments[0]}.")
    return lines[(lines != "") & ~lines.str.match(_DECORATION)].drop(comments)


def workbook_text(content: bytes, path: Path) -> str:
    """Writes a workbook's rows as tab-separated text, so that it is read as any text file is."""

    def escape(cell: str) -> str:
        cell = re.sub(r"[\t\r\n]", " ", cell)
        return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell

    rows = workbooks.read_rows(content, path)
    return "\n".join("\t".join(map(escape, row.cells)) for row in rows)


def of_lines(lines: pd.Series, path: Path, flags: Flags) -> Sheet:
    """Splits lines into a sheet, and finds its header.

    The separator is the flag's, or else the header's, or else the one that most lines have. In the
    last case, an edge list must also pass `check_separators`.

    Args:
        lines: What `lines_of` gives.
        path: The file, for messages.
        flags: The user's flags.

    Returns:
        The sheet.

    Raises:
        InputError: If two different lines could be the header, or a quote is never closed.
    """
    line_separators = _separator_of_each_line(lines)
    if flags.separator:
        line_separators[:] = SEPARATORS[flags.separator]
    header_line = header_search.find(lines, line_separators, path, flags)
    is_named = header_line is not None

    if is_named and line_separators[header_line]:
        separator = line_separators[header_line]
    else:
        commonest = line_separators[line_separators != ""].mode()
        separator = next(iter(commonest), ",")
    cells = delimited.split_alone(lines, path, separator).strip().to_frame(path, "edges")

    if not is_named and flags.header and len(lines):
        header_line = lines.index[0]
    return Sheet(
        name=str(path),
        cells=cells,
        header_line=header_line,
        is_named=is_named,
        separator=separator,
        line_separators=None if is_named else line_separators,
    )


def check_separators(sheet: Sheet) -> None:
    """Refuses a sheet whose rows disagree on the separator, unless a header settled it.

    Otherwise one more row could tip the vote, and change how all the others are split.

    Args:
        sheet: The sheet of an edge list.
    """
    separators = sheet.line_separators
    if separators is None:
        return
    odd_lines = separators.index[(separators != "") & (separators != sheet.separator)]
    if not len(odd_lines):
        return
    # Splitting at spaces splits at tabs too, so it reads a file that mixes the two.
    is_all_white_space = set(separators) <= {"\t", " ", ""}
    raise UndeclaredError(
        f"{sheet.where(odd_lines[0])} has another separator than most rows.",
        is_evident=True,
        separator=separator_name(" " if is_all_white_space else sheet.separator),
    )


def _separator_of_each_line(lines: pd.Series) -> pd.Series:
    """The first of `SEPARATORS` in each line outside of quotes, comments and numbers, or ""."""
    unquoted = lines.str.replace('"[^"]*"', "q", regex=True)
    bare = unquoted.str.replace(r"\s#\s.*", "", regex=True)
    has_space = bare.str.contains(" ", regex=False)
    bare[has_space] = bare[has_space].str.replace(_DECIMAL_COMMA, r"\1\2", regex=True)
    separators = list(SEPARATORS.values())
    contains = [
        bare.str.contains(separator, regex=False).to_numpy(bool) for separator in separators
    ]
    return pd.Series(np.select(contains, separators, ""), lines.index, dtype=object)


def of_parquet(content: bytes, path: Path) -> Sheet:
    """Reads a Parquet file as a sheet. An index that pandas stored is the column "index"."""
    table = parquet.read(content, path, "edges")
    names = ["index" if containers.is_stored_index(name) else name for name in table.column_names]
    return _of_table(Table.of(containers.from_arrow(table.rename_columns(names)), path))


def of_frame(frame: pd.DataFrame) -> Sheet:
    """Turns a DataFrame into a sheet.

    Args:
        frame: An edge list or a matrix.

    Returns:
        The sheet. The frame's index is its last column if the index has a name, or holds the names
        of the columns, as the index of a matrix does.
    """
    repeats_columns = len(frame) > 0 and set(frame.index[:5000]) == set(frame.columns)
    if frame.index.name is not None or repeats_columns:
        index = frame.index.to_series().rename(frame.index.name or "index")
        frame = pd.concat([frame, index], axis=1)
    return _of_table(Table.of(frame))


def _of_table(table: Table) -> Sheet:
    """Writes typed columns as text, under a row that holds their names."""
    # The header stands just before the first row, which is 0 in a DataFrame and 1 in a file.
    header_line = -1 if table.path is None else 0
    cells = {}
    for column, name in enumerate(table.frame):
        title = pd.Series([name], [header_line], dtype=TEXT)
        cells[column] = pd.concat([title, _unambiguous_texts(table.cells(name))])
    return Sheet(
        name=str(table),
        cells=pd.DataFrame(cells),
        header_line=header_line if cells else None,
        is_named=True,
        is_typed=True,
    )


def _unambiguous_texts(cells: Cells) -> pd.Series:
    """A column as text, with a typed 1.234 as 1.2340, which reads alike under either mark."""
    texts = cells.texts()
    has_three_decimals = (cells.types == Type.NUMBER) & texts.str.contains(r"\.[0-9]{3}$")
    return texts.mask(has_three_decimals, texts + "0")
