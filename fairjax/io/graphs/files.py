"""Opens a graph file of any format, and gathers all the flags that it needs into one error."""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note, silenced
from fairjax.hierarchy.graph import Baskets, Graph, as_baskets
from fairjax.hierarchy.topology import Roster
from fairjax.io import formats, parquet, text
from fairjax.io.graphs import edge_list, matrices, sheets
from fairjax.io.graphs.arcs import refuse_lists, to_graph
from fairjax.io.graphs.flags import Flags, UndeclaredError, format_flags
from fairjax.io.graphs.formats import detection
from fairjax.io.graphs.sheets import Sheet
from fairjax.privacy import guarantee
from fairjax.schema import containers, numerals

Data = TypeVar("Data", Graph, Baskets)

_BASKET_FLAGS = ("header", "separator", "skip", "encoding")


def read_graph(
    path: storage.PathLike | Any,
    weight: str | int | None = None,
    *,
    nodes: Any = None,
    protect: str | None = None,
    private: bool = True,
    **layout: Any,
) -> Graph:
    """Reads any graph file of docs/inputs.md. Names stay text, as written.

    Most files need only the path. If one needs more, a single error names all that it needs.

    Args:
        path: The file, gzipped or not. A DataFrame is read as its file would be.
        weight: The column or attribute of the weights. A column is a name, or a position from 1.
        nodes: The public list of nodes, as from `read_nodes`. Rows that name other nodes are left
            out, and a file may then have no rows.
        protect: The unit that the graph will be released under. By default "weight", or with
            `nodes` the strictest, "event", under which a weight must be declared to be a count.
        private: With False, the suggested flags are applied if the layout is unambiguous. A graph
            that was read by such a guess can't be released.
        **layout: Any of `source`, `target`, `events`, `decimal`, `header`, `matrix`, `directed`,
            `separator`, `skip`, `encoding`, `time` and `gap`, which are flags of `fairjax tree`.

    Returns:
        The undirected graph, with its true weights. It records the units of privacy under which
        it may not be released.

    Raises:
        InputError: If the file is damaged, or its layout needs flags that were not given.

    >>> io.read_graph("examples/contacts.csv").weights.shape
    (164,)
    """
    flags = _make_flags(weight=weight, **layout)
    roster = None if nodes is None else Roster.of(nodes)
    unit = protect or ("event" if roster else "weight")
    if unit not in ("weight", "event", "edge"):
        raise InputError(f"protect is {unit!r}. Give weight, event or edge, or use read_baskets.")
    if unit != "weight" and not roster:
        raise guarantee.missing_nodes(unit)

    def read_sheet(sheet: Sheet, flags: Flags) -> Graph:
        is_edge_list = flags.names_columns or edge_list.declared_ends(sheet, flags)
        arcs = matrices.read(sheet, flags) if flags.matrix or not is_edge_list else None
        if arcs is None:
            arcs = edge_list.read(sheet, flags, roster, unit)
        return to_graph(arcs, sheet.name, roster, flags, unit, private)

    def read(flags: Flags) -> Graph:
        content, flags = _open(path, flags)
        if isinstance(content, str) and content.strip():
            arcs = detection.read(content, Path(path), flags, roster, unit)
            if arcs is not None:
                return to_graph(arcs, path, roster, flags, unit, private)
        return _read_table(content, path, flags, read_sheet, are_rows_private=unit != "weight")

    return _read_or_suggest_flags(read, flags, private)


def read_baskets(
    path: storage.PathLike | Any, nodes: Any, *, person: str | int, item: str | int, **layout: Any
) -> Baskets:
    """Reads a table with a row for each time that a person had an item, for the unit "person".

    Args:
        path: The file, or a DataFrame.
        nodes: The public list of items. Rows with any other item are left out.
        person: The column that tells people apart: a name, or a position from 1.
        item: The column of items: a name, or a position from 1.
        **layout: `header`, `separator`, `skip` and `encoding`, as for `read_graph`.

    Returns:
        Which of the listed items each person had.

    Raises:
        InputError: If the file is damaged, or its layout needs flags that were not given.
    """
    for name, value in _make_flags(**layout)._asdict().items():
        if value and name not in _BASKET_FLAGS:
            raise InputError(f"--{name} is for graphs, and not for people's items. Leave it out.")
    roster = Roster.of(nodes)
    # Each row is read as an edge from a person to an item.
    flags = _make_flags(**layout | {"source": person, "target": item})

    def read_sheet(sheet: Sheet, flags: Flags) -> Baskets:
        rows = edge_list.body(sheet)
        if rows.empty and not sheet.is_named:
            return as_baskets([], roster)
        ends = edge_list.declared_ends(sheet, flags)
        assert ends is not None  # The flags give both columns.
        person_column, item_column = ends
        edge_list.check_above_header(sheet, (item_column,), None, roster, flags)
        refuse_lists(rows[item_column].unique().tolist(), sheet.name, roster)
        holdings = pd.DataFrame({"person": rows[person_column], "item": rows[item_column]})
        return as_baskets(holdings, roster)

    def read(flags: Flags) -> Baskets:
        content, flags = _open(path, flags)
        return _read_table(content, path, flags, read_sheet, are_rows_private=True)

    return _read_or_suggest_flags(read, flags, private=True)


def _make_flags(**layout: Any) -> Flags:
    """Builds flags from arguments, where a position may be an int and a decimal mark a word."""
    for name in ("source", "target", "weight", "time"):
        if layout.get(name) is not None:
            layout[name] = str(layout[name])
    layout["decimal"] = numerals.decimal_mark(layout.get("decimal"))
    layout["events"] = bool(
        layout.get("events") or (layout.get("time") and not layout.get("weight"))
    )
    return Flags(**layout)


def _read_or_suggest_flags(read: Callable[[Flags], Data], flags: Flags, private: bool) -> Data:
    """Reads a file by the user's flags, or finds all the flags that it lacks.

    After a refusal that suggests flags, the file is read again with those, until a reading works.
    So the user gets one error with flags that are known to work, and not one error after another.

    Args:
        read: Reads the file under some flags.
        flags: The user's flags.
        private: Whether to refuse every reading that needed a suggested flag. Suggestions depend
            on the values, so private data are never read by them.

    Returns:
        What `read` gives under the user's flags. Without privacy it may be what `read` gives under
        evident suggestions, and a graph is then marked as unfit for any release.
    """
    flags.check()
    doubts: list[UndeclaredError] = []
    suggested: dict[str, Any] = {}
    data: Any
    while True:
        try:
            # Only the warnings of the reading that is returned are passed on.
            with warnings.catch_warnings(record=True) as caught_warnings:
                warnings.simplefilter("always")
                data = read(flags._replace(**suggested))
            break
        except InputError as error:
            # Each flag is suggested once at most, so the loop ends.
            if isinstance(error, UndeclaredError) and not error.suggested_flags.keys() & suggested:
                doubts.append(error)
                suggested |= error.suggested_flags
            elif doubts:
                raise InputError(
                    f"{doubts[0]} Even with {format_flags(suggested)}: {error}"
                ) from None
            else:
                raise

    if doubts:
        reasons = " ".join(str(doubt) for doubt in doubts)
        if private or not all(doubt.is_evident for doubt in doubts):
            raise InputError(f"{reasons} To read it so, give {format_flags(suggested)}")
        if isinstance(data, Graph):
            guess = f"It was read as with {format_flags(suggested)}, which a private tree needs."
            note(f"{reasons} {guess}")
            data = dataclasses.replace(data, refusals=dict.fromkeys(guarantee.UNITS, guess))
    for warning in caught_warnings:
        warnings.warn(warning.message, stacklevel=3)
    return data


def _open(path: storage.PathLike | Any, flags: Flags) -> tuple[str | Sheet, Flags]:
    """A file's text, or the sheet of a table that has types; and the flags to read it by."""
    frame = containers.as_frame(path)
    if frame is not None:
        return sheets.of_frame(frame), flags
    file = Path(path)
    content = text.read_bytes(file)
    formats.refuse_unreadable(content, file)
    if content.startswith(parquet.MAGIC):
        return sheets.of_parquet(content, file), flags
    if content.startswith(text.ZIP_MAGIC):
        return sheets.workbook_text(content, file), flags._replace(separator="tab")
    try:
        return text.decode_as_declared(content, file, flags.encoding), flags
    except text.NotUnicodeError as error:
        raise UndeclaredError(str(error), is_evident=True, encoding="cp1252") from None


def _read_table(
    content: str | Sheet,
    path: Any,
    flags: Flags,
    read_sheet: Callable[[Sheet, Flags], Data],
    are_rows_private: bool,
) -> Data:
    """Reads a table, and makes sure that no private row decided its layout by posing as a header.

    Args:
        content: The file's text, or the sheet of a format that declares its header.
        path: The file, for messages.
        flags: The flags to read it by.
        read_sheet: Turns a sheet into the data.
        are_rows_private: Whether the unit of privacy hides which rows there are.

    Returns:
        What `read_sheet` gives.
    """
    if isinstance(content, Sheet):
        return read_sheet(content, flags)
    lines = sheets.lines_of(content, path, flags.skip)
    sheet = sheets.of_lines(lines, path, flags)
    data = read_sheet(sheet, flags)
    if not are_rows_private or sheet.header_line is None or flags.header is not None:
        return data

    # One more row can look like a header. So the neighboring file, which lacks that line, must
    # either be refused or give the same data.
    without_header = lines[lines != lines[sheet.header_line]]
    try:
        with silenced():
            neighbor = read_sheet(sheets.of_lines(without_header, path, flags), flags)
    except InputError:
        return data
    if _are_equal(data, neighbor):
        return data
    suggested: dict[str, Any] = {"header": True}
    if sheet.header_line > lines.index[0]:
        suggested["skip"] = sheet.header_line - 1
    raise UndeclaredError(
        f"{sheet.where(sheet.header_line)} looks like a header, but the file has another reading "
        "without it (else say --no-header).",
        is_evident=True,
        **suggested,
    )


def _are_equal(first: Data, second: Data) -> bool:
    """Whether two readings would give a mechanism the same input."""

    def arrays(data: Graph | Baskets) -> tuple[np.ndarray, ...]:
        if isinstance(data, Baskets):
            return data.holdings.indptr, data.holdings.indices
        return data.topology.sources, data.topology.targets, data.weights

    return all(map(np.array_equal, arrays(first), arrays(second)))
