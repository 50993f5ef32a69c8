"""A graph file's text as cells. Each line is split alone, and a header is known by its names."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.io import delimited, parquet, workbooks
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.flags import SEPARATORS, Flags, UndeclaredError
from fairjax.schema import columns, containers
from fairjax.schema.cells import TEXT, Type
from fairjax.schema.table import Table

_DECORATION = r'"?sep=."?[,;]*$|[\s|,;:+-]*--[\s|,;:+-]*$'  # Excel's first line, or a ruled one.
_DECIMAL_COMMA = r"^(\S+\s+\S+\s(?:.*\s)?[0-9.]*[0-9]),([0-9]+(?:\s|$))"  # As in `a b 1,5`.


class Sheet(NamedTuple):
    """A table's text.

    Attributes:
        name: The file's, for messages.
        cells: Stripped, by line and position, with "" after the end of a short row.
        header: The line that holds the columns' names, if one does.
        is_named: Whether the format or those names themselves say so, and not only a flag.
        is_typed: Whether the format says so.
        separator: What parted the cells of a text file.
        own_separators: Each line's, if no header gave that.
    """

    name: str
    cells: pd.DataFrame
    header: int | None = None
    is_named: bool = False
    is_typed: bool = False
    separator: str | None = None
    own_separators: pd.Series | None = None

    @property
    def titles(self) -> list[str]:
        """The header's cells, or "" for each column."""
        if self.header is None:
            return [""] * self.cells.shape[1]
        return self.cells.loc[self.header].tolist()

    def where(self, line: int) -> str:
        """A row's place, for a message."""
        return f"{self.name}, {'line' if self.separator else 'row'} {line}"

    def column(self, name: str) -> int:
        """The column that a flag names: by its title, or by its position from 1."""
        titles = self.titles
        is_position = name.isdecimal() and 1 <= int(name) <= len(titles)
        if is_position and not (self.is_typed and name in titles):
            return int(name) - 1
        known = [title or str(place) for place, title in enumerate(titles, 1)]
        return known.index(columns.find(name, known, self.name))

    def flag(self, column: int) -> str:
        """What a flag would call a column."""
        title = self.titles[column]
        is_name = title and (self.is_typed or not title.isdecimal())
        return title if is_name and self.titles.count(title) == 1 else str(column + 1)


def lines_of(content: str, path: Path, skip: int) -> pd.Series:
    """The lines that hold anything, by their numbers, less comments and the first `skip`."""
    delimited.check_lines(content, "edges", path)
    lines = pd.Series(content.split("\n"), dtype=TEXT).str.strip(" \ufeff")
    lines = lines.set_axis(lines.index + 1).iloc[skip:]
    if len(comments := lines.index[lines.str.match(delimited.COMMENT)]):
        note(f"{path}: skipped {len(comments)} comment(s), the first on line {comments[0]}.")
    return lines[(lines != "") & ~lines.str.match(_DECORATION)].drop(comments)


def workbook_text(content: bytes, path: Path) -> str:
    """A workbook's rows, with tabs between their cells."""

    def quoted(cell: str) -> str:
        cell = re.sub(r"[\t\r\n]", " ", cell)
        return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell

    return "\n".join("\t".join(map(quoted, r.cells)) for r in workbooks.rows(content, path))


def of_lines(lines: pd.Series, path: Path, flags: Flags) -> Sheet:
    """Splits them at the flag's separator, or the header's, or the one that most of them have."""
    marks = _own_separators(lines)
    if flags.separator:
        marks[:] = SEPARATORS[flags.separator]
    named = _find_header(lines, marks, path, flags)
    mark = (named and marks[named]) or next(iter(marks[marks != ""].mode()), ",")
    rows = delimited.split_alone(lines, path, mark)
    cells = rows.stripped().as_frame(path, "edges")
    header = named or (lines.index[0] if flags.header and len(lines) else None)
    return Sheet(str(path), cells, header, bool(named), False, mark, None if named else marks)


def check_separators(sheet: Sheet) -> None:
    """Where no header shows the separator, every row must, or one could outvote another."""
    if (marks := sheet.own_separators) is None:
        return
    if not len(odd := marks.index[(marks != "") & (marks != sheet.separator)]):
        return
    usual = " " if {*marks} <= {"\t", " ", ""} else sheet.separator
    raise UndeclaredError(
        f"{sheet.where(odd[0])} has another separator than most rows.",
        is_evident=True,
        separator=next(name for name, mark in SEPARATORS.items() if mark == usual),
    )


def _own_separators(lines: pd.Series) -> pd.Series:
    """The first of `SEPARATORS` that each line has outside of quotes and numbers, or ""."""
    bare = lines.str.replace('"[^"]*"', "q", regex=True).str.replace(r"\s#\s.*", "", regex=True)
    is_spaced = bare.str.contains(" ", regex=False)
    bare[is_spaced] = bare[is_spaced].str.replace(_DECIMAL_COMMA, r"\1\2", regex=True)
    has = [bare.str.contains(mark, regex=False).to_numpy(bool) for mark in SEPARATORS.values()]
    return pd.Series(np.select(has, [*SEPARATORS.values()], ""), lines.index, dtype=object)


def _find_header(lines: pd.Series, marks: pd.Series, path: Path, flags: Flags) -> int | None:
    """The line that has the flags' columns, or else names such as source and target."""
    if flags.header is False or (flags.header and flags.source and not flags.column_names):
        return None
    words = lines.str.lower().str.replace('[\\s"_.-]+', " ", regex=True)

    def having(patterns: Iterable[str]) -> dict[int, list[str]]:
        """The distinct lines that pass a quick search, which spares a large file the exact one."""
        found = words
        for pattern in patterns:
            found = found[found.str.contains(rf"(?:^|\W)(?:{pattern})(?:$|\W)")]
        own = lines[found.index].drop_duplicates().items()
        return {at: delimited.cells_of(line, marks[at] or ",", path, at) for at, line in own}

    def with_ends(pairs: list[tuple[str, str]]) -> list[int]:
        found = having(map("|".join, zip(*pairs, strict=True)))
        return [at for at, cells in found.items() if _names_ends(cells, marks[at], pairs)]

    if asked := flags.column_names:
        found = having(re.escape(re.sub(r'[\s"_.-]+', " ", name.lower()).strip()) for name in asked)
        headers = [at for at in found if all(columns.matches(n, found[at]) for n in asked)]
        headers[1:] = [at for at in headers[1:] if not _has_number(found[at])]
        # A name is mistaken, then. The likeliest header will give the nearest one.
        headers = headers or with_ends(vocabulary.PLAIN_ENDS)[:1] or [*marks.index[marks != ""][:1]]
    else:
        headers = with_ends(vocabulary.PLAIN_ENDS)
        terse = with_ends(vocabulary.TERSE_ENDS) if flags.header or not headers else []
        if flags.header:  # One more row at the top would make the header the second line.
            headers += [at for at in terse if at in lines.index[:2]]
        else:
            headers = headers or terse[:1]
    if flags.header and headers:
        headers = sorted({lines.index[0], *headers})
    if len(headers) > 1:
        raise InputError(
            f"{path} has two different headers, on lines {headers[0]} and {headers[1]}. Put all "
            "rows under one. If those are edges, give --no-header, or --header with the ends' "
            "positions in --source and --target."
        )
    return headers[0] if headers else None


def _names_ends(cells: list[str], mark: str, pairs: list[tuple[str, str]]) -> bool:
    if _has_number(cells) or (ends := vocabulary.named_ends(cells, pairs)) is None:
        return False
    # A title such as "Calls from March to May" has the words, but not side by side.
    return mark != " " or abs(ends[0] - ends[1]) == 1


def _has_number(cells: list[str]) -> bool:
    return any(re.fullmatch(r"[\d.,+-]*\d([eE][+-]?\d+)?", cell.strip()) for cell in cells)


def of_parquet(content: bytes, path: Path) -> Sheet:
    """The sheet of a Parquet file."""
    table = parquet.read(content, path, "edges")
    names = ["index" if containers.is_stored_index(name) else name for name in table.column_names]
    return _of_table(Table.of(containers.from_arrow(table.rename_columns(names)), path))


def of_frame(frame: pd.DataFrame) -> Sheet:
    """The sheet of a DataFrame. An index with a name, or of the columns' names, comes last."""
    if frame.index.name is not None or (len(frame) and {*frame.index[:5000]} == {*frame.columns}):
        index = frame.index.to_series().rename(frame.index.name or "index")
        frame = pd.concat([frame, index], axis=1)
    return _of_table(Table.of(frame))


def _of_table(table: Table) -> Sheet:
    def texts(name: str) -> pd.Series:
        cells = table.cells(name)
        # A typed 1.234 must read as that under either decimal mark.
        texts, is_number = cells.texts(), cells.types == Type.NUMBER
        return texts.mask(is_number & texts.str.contains(r"\.[0-9]{3}$"), texts + "0")

    header = -1 if table.path is None else 0
    cells = {
        place: pd.concat([pd.Series([name], [header], dtype=TEXT), texts(name)])
        for place, name in enumerate(table.frame)
    }
    return Sheet(str(table), pd.DataFrame(cells), header if cells else None, True, True)
