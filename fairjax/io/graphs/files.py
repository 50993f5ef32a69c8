"""Opens a graph file of any format, and gathers all the flags that it needs into one error."""

import dataclasses
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.columns import containers, numerals
from fairjax.errors import InputError, note, silenced
from fairjax.hierarchy.baskets import Baskets, as_baskets
from fairjax.hierarchy.graph import Graph
from fairjax.hierarchy.privacy import units
from fairjax.hierarchy.roster import Roster
from fairjax.io import spreadsheets, text
from fairjax.io.graphs import arcs, edge_list, encodings, matrices, sheets
from fairjax.io.graphs.flags import Flags, UndeclaredError, spelled
from fairjax.io.graphs.formats import dispatch

Data = TypeVar("Data", Graph, Baskets)


def read_graph(
    path: storage.PathLike | Any,
    weight: str | int | None = None,
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    events: bool = False,
    decimal: str | None = None,
    header: bool | None = None,
    matrix: bool = False,
    directed: bool | None = None,
    separator: str | None = None,
    skip: int = 0,
    encoding: str | None = None,
    nodes: Any = None,
    protect: str | None = None,
    private: bool = True,
) -> Graph:
    """Reads any graph file of docs/inputs.md. Names stay text, as written.

    Most files need only the path. If one needs more, a single error names all that it needs.

    Args:
        path: The file, gzipped or not. A DataFrame is read as its file would be.
        weight: The column or attribute of the weights. A column is a name, or a position from 1.
        source: With `target`, the columns of an edge list's two ends.
        target: See `source`.
        events: Count each row or edge once, whatever numbers it holds.
        decimal: "point" or "comma", for numbers such as 1,500.
        header: Whether the first row holds names.
        matrix: The table has a row and a column for each node.
        directed: True adds up the two directions of a pair. False says that they are one tie,
            written twice, and takes their mean; or the larger, where ties are hidden.
        separator: "comma", "semicolon", "tab", "bar" or "space".
        skip: How many lines stand above the table.
        encoding: Of text that is not UTF-8 and has no byte-order mark, such as "cp1252".
        nodes: The public list of nodes, as from `read_nodes`. Rows that name other nodes are left
            out, and a file may then have no rows.
        protect: The unit that the graph will be released under. By default "weight", or with
            `nodes` the strictest, "event", under which a weight must be declared to be a count.
        private: With False, what the values make evident needs no flag. A graph that was read by
            such a guess can't be released.
    """
    source, target, weight = (None if c is None else str(c) for c in (source, target, weight))
    mark = numerals.decimal_mark(decimal)
    flags = Flags(
        source, target, weight, events, mark, header, matrix, directed, separator, skip, encoding
    )
    roster = None if nodes is None else Roster.of(nodes)
    unit = protect or ("event" if roster else "weight")
    if unit not in ("weight", "event", "edge"):
        raise InputError(f"protect is {unit!r}. Give weight, event or edge, or use read_baskets.")
    if unit != "weight" and not roster:
        raise units.missing_nodes(unit)

    def of_sheet(sheet: sheets.Sheet, flags: Flags) -> Graph:
        is_list = flags.names_columns or edge_list.declared_ends(sheet, flags)
        found = None if is_list and not flags.matrix else matrices.read(sheet, flags)
        found = found or edge_list.read(sheet, flags, roster, unit)
        return arcs.to_graph(found, sheet.name, roster, flags, unit, private)

    def read(flags: Flags) -> Graph:
        content, flags = _opened(path, flags)
        is_text = isinstance(content, str) and content.strip()
        if is_text and (found := dispatch.read(str(content), Path(path), flags, roster, unit)):
            return arcs.to_graph(found, path, roster, flags, unit, private)
        return _from_table(content, path, flags, of_sheet, are_rows_private=unit != "weight")

    return _declared(read, flags, private)


def read_baskets(
    path: storage.PathLike | Any,
    nodes: Any,
    *,
    person: str | int,
    item: str | int,
    header: bool | None = None,
    separator: str | None = None,
    skip: int = 0,
    encoding: str | None = None,
) -> Baskets:
    """Reads a table with a row for each time that a person had an item, for the unit "person".

    Args:
        path: The file, or a DataFrame.
        nodes: The public list of items. Rows with any other are left out.
        person: The column that tells people apart: a name, or a position from 1.
        item: The column of items.
        header: As for `read_graph`.
        separator: Likewise.
        skip: Likewise.
        encoding: Likewise.
    """
    roster = Roster.of(nodes)

    def baskets(sheet: sheets.Sheet, flags: Flags) -> Baskets:
        if (rows := edge_list.body(sheet)).empty and not sheet.is_named:
            return as_baskets([], roster)
        people, items = edge_list.declared_ends(sheet, flags)  # type: ignore[misc]
        edge_list.check_titles(sheet, (items,), None, roster, flags)
        arcs.refuse_lists(rows[items].unique().tolist(), sheet.name, roster)
        return as_baskets(pd.DataFrame({"person": rows[people], "item": rows[items]}), roster)

    flags = Flags(
        str(person), str(item), header=header, separator=separator, skip=skip, encoding=encoding
    )

    def read(flags: Flags) -> Baskets:
        content, flags = _opened(path, flags)
        return _from_table(content, path, flags, baskets, are_rows_private=True)

    return _declared(read, flags, private=True)


def _declared(read: Callable[[Flags], Data], flags: Flags, private: bool) -> Data:
    """Reads by the flags. After a refusal, it tries the flags offered, to offer all that work."""
    flags.check()
    asked: list[UndeclaredError] = []
    answers: dict[str, Any] = {}
    data: Any
    while True:
        try:
            with warnings.catch_warnings(record=True) as remarks:
                warnings.simplefilter("always")
                data = read(flags._replace(**answers))
            break
        except InputError as error:
            if not isinstance(error, UndeclaredError) or error.answer.keys() & answers.keys():
                if not asked:
                    raise
                raise InputError(f"{asked[0]} Even with {spelled(answers)}: {error}") from None
            asked.append(error)
            answers |= error.answer
    if asked and (private or not all(error.is_evident for error in asked)):
        raise InputError(f"{' '.join(map(str, asked))} To read it so, give {spelled(answers)}")
    if asked and isinstance(data, Graph):
        guess = f"It was read as with {spelled(answers)}, which a private tree needs."
        note(f"{' '.join(map(str, asked))} {guess}")
        data = dataclasses.replace(data, refusals=dict.fromkeys(units.UNITS, guess))
    for remark in remarks:
        warnings.warn(remark.message, stacklevel=3)
    return data


def _opened(path: storage.PathLike | Any, flags: Flags) -> tuple[str | sheets.Sheet, Flags]:
    """A file's text, or the sheet of a table that has types; and the flags to read it by."""
    if (frame := containers.as_frame(path)) is not None:
        return sheets.of_frame(frame), flags
    content = text.read_bytes(file := Path(path))
    spreadsheets.refuse_unreadable(content, file)
    if content.startswith(spreadsheets.PARQUET):
        return sheets.of_parquet(content, file), flags
    if content.startswith(spreadsheets.WORKBOOK):
        return sheets.workbook_text(content, file), flags._replace(separator="tab")
    return encodings.decode(content, file, flags.encoding), flags


def _from_table(
    content: str | sheets.Sheet,
    path: Any,
    flags: Flags,
    read: Callable[[sheets.Sheet, Flags], Data],
    are_rows_private: bool,
) -> Data:
    if isinstance(content, sheets.Sheet):
        return read(content, flags)
    lines = sheets.lines_of(content, path, flags.skip)
    sheet = sheets.of_lines(lines, path, flags)
    data = other = read(sheet, flags)
    if not (are_rows_private and sheet.header and flags.header is None):
        return data
    # One more row can look like a header. So without that line, the file may have no other reading.
    with suppress(InputError), silenced():
        other = read(sheets.of_lines(lines[lines != lines[sheet.header]], path, flags), flags)
    if _are_alike(data, other):
        return data
    raise UndeclaredError(
        f"{sheet.where(sheet.header)} looks like a header, but the file has another reading "
        "without it (else say --no-header).",
        is_evident=True,
        header=True,
        **({"skip": sheet.header - 1} if sheet.header > lines.index[0] else {}),
    )


def _are_alike(first: Data, second: Data) -> bool:
    def arrays(data: Graph | Baskets) -> tuple[np.ndarray, ...]:
        if isinstance(data, Baskets):
            return data.holdings.indptr, data.holdings.indices
        return data.topology.sources, data.topology.targets, data.weights

    return all(map(np.array_equal, arrays(first), arrays(second)))
