"""Opens a graph file of any format, and gathers all the flags that it needs into one error."""

import dataclasses
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note, silenced
from fairjax.hierarchy.graph import Baskets, Graph, as_baskets
from fairjax.hierarchy.topology import Roster
from fairjax.io import formats, parquet, text
from fairjax.io.graphs import arcs, edge_list, matrices, sheets
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags, UndeclaredError, spelled
from fairjax.io.graphs.formats import attributes, markup, matrix_market, pajek
from fairjax.privacy import guarantee
from fairjax.schema import containers, numerals

Data = TypeVar("Data", Graph, Baskets)

_OPENINGS = {
    "mtx": r"\s*%%?MatrixMarket",
    "graphml": r"\s*(?=<)[\s\S]*?(<|:|DOCTYPE )graphml[\s>\[]",
    "gexf": r"\s*(?=<)[\s\S]*?(<|:|DOCTYPE )gexf[\s>\[]",
    "gml": r"(\s*(#|Creator|Version|comment).*\n)*(Creator.*?)?\s*graph\s*\[",
    "pajek": r"(\s*%.*\n)*\s*\*(vertices|network)",
    "DOT": r"(\s*(//|#).*\n)*\s*(strict\s+)?(di)?graph\b[^\n,;\t]*\s*\{(?!['\"}])",
    "JSON": r"\s*(\[\s*)*\{\s*\"|\s*\[\s*\[",
    "UCINET's DL": r"\s*dl[\s,]+n\s*=",
    "GDF": r"\s*nodedef>",
    "Tulip": r"\s*\(tlp",
    "another kind of XML": r"\s*<(\?xml|!DOCTYPE|[\s\S]*</[\w:]+>\s*$)",
}
_SUFFIXES = {".mtx": "mtx", ".graphml": "graphml", ".gexf": "gexf", ".gml": "gml"}
# Each node is a line such as "# ida", above a line for each neighbor and its weight.
_LGL = r"\s*(# \S+\n)+([^\s#,;]+( [0-9.eE+-]+)?\n)+# \S+(\n|\Z)"
_PARSERS = {"graphml": markup.graphml, "gexf": markup.gexf, "gml": markup.gml, "pajek": pajek.parse}
_FOR_TABLES = ("source", "target", "header", "matrix", "separator", "skip")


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
        private: With False, what the values make evident needs no flag. A graph that was read by
            such a guess can't be released.
        **layout: Any of `source`, `target`, `events`, `decimal`, `header`, `matrix`, `directed`,
            `separator`, `skip` and `encoding`, which are the flags of `fairjax tree`.

    >>> io.read_graph("examples/contacts.csv").weights.shape
    (164,)
    """
    flags = _flags(weight=weight, **layout)
    roster = None if nodes is None else Roster.of(nodes)
    unit = protect or ("event" if roster else "weight")
    if unit not in ("weight", "event", "edge"):
        raise InputError(f"protect is {unit!r}. Give weight, event or edge, or use read_baskets.")
    if unit != "weight" and not roster:
        raise guarantee.missing_nodes(unit)

    def of_sheet(sheet: sheets.Sheet, flags: Flags) -> Graph:
        is_list = flags.names_columns or edge_list.declared_ends(sheet, flags)
        found = None if is_list and not flags.matrix else matrices.read(sheet, flags)
        found = found or edge_list.read(sheet, flags, roster, unit)
        return arcs.to_graph(found, sheet.name, roster, flags, unit, private)

    def read(flags: Flags) -> Graph:
        content, flags = _opened(path, flags)
        is_text = isinstance(content, str) and content.strip()
        if is_text and (found := read_format(str(content), Path(path), flags, roster, unit)):
            return arcs.to_graph(found, path, roster, flags, unit, private)
        return _from_table(content, path, flags, of_sheet, are_rows_private=unit != "weight")

    return _declared(read, flags, private)


def read_baskets(
    path: storage.PathLike | Any, nodes: Any, *, person: str | int, item: str | int, **layout: Any
) -> Baskets:
    """Reads a table with a row for each time that a person had an item, for the unit "person".

    Args:
        path: The file, or a DataFrame.
        nodes: The public list of items. Rows with any other are left out.
        person: The column that tells people apart: a name, or a position from 1.
        item: The column of items.
        **layout: `header`, `separator`, `skip` and `encoding`, as for `read_graph`.
    """
    given = (name for name, value in _flags(**layout)._asdict().items() if value)
    for name in {*given} - {"header", "separator", "skip", "encoding"}:
        raise InputError(f"--{name} is for graphs, and not for people's items. Leave it out.")
    roster, flags = Roster.of(nodes), _flags(**layout | {"source": person, "target": item})

    def baskets(sheet: sheets.Sheet, flags: Flags) -> Baskets:
        if (rows := edge_list.body(sheet)).empty and not sheet.is_named:
            return as_baskets([], roster)
        people, items = edge_list.declared_ends(sheet, flags)  # type: ignore[misc]
        edge_list.check_titles(sheet, (items,), None, roster, flags)
        arcs.refuse_lists(rows[items].unique().tolist(), sheet.name, roster)
        return as_baskets(pd.DataFrame({"person": rows[people], "item": rows[items]}), roster)

    def read(flags: Flags) -> Baskets:
        content, flags = _opened(path, flags)
        return _from_table(content, path, flags, baskets, are_rows_private=True)

    return _declared(read, flags, private=True)


def _flags(**layout: Any) -> Flags:
    """A column's position may come as a number, and a decimal mark by its name."""
    named = (name for name in ("source", "target", "weight") if layout.get(name) is not None)
    layout |= {name: str(layout[name]) for name in named}
    layout["decimal"] = numerals.decimal_mark(layout.get("decimal"))
    return Flags(**layout)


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
        data = dataclasses.replace(data, refusals=dict.fromkeys(guarantee.UNITS, guess))
    for remark in remarks:
        warnings.warn(remark.message, stacklevel=3)
    return data


def _opened(path: storage.PathLike | Any, flags: Flags) -> tuple[str | sheets.Sheet, Flags]:
    """A file's text, or the sheet of a table that has types; and the flags to read it by."""
    if (frame := containers.as_frame(path)) is not None:
        return sheets.of_frame(frame), flags
    content = text.read_bytes(file := Path(path))
    formats.refuse_unreadable(content, file)
    if content.startswith(parquet.MAGIC):
        return sheets.of_parquet(content, file), flags
    if content.startswith(text.ZIP):
        return sheets.workbook_text(content, file), flags._replace(separator="tab")
    try:
        return text.decode_as_declared(content, file, flags.encoding), flags
    except text.NotUnicodeError as error:
        raise UndeclaredError(str(error), is_evident=True, encoding="cp1252") from None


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


def read_format(
    lines: str, path: Path, flags: Flags, roster: Roster | None, unit: str
) -> Arcs | None:
    """The arcs, or None for a table."""
    head = re.sub(r"\n\s*\n", "\n", lines[:200_000])
    found = (kind for kind, opening in _OPENINGS.items() if re.match(opening, head, re.IGNORECASE))
    kind = next(found, _SUFFIXES.get(text.suffix(path)))
    # Its nodes would pass for comments. Flags that name the columns say that it is a table.
    if kind is None and (text.suffix(path) == ".lgl" or re.match(_LGL, head)) and not flags.source:
        kind = "LGL"
    if kind not in (None, "mtx", *_PARSERS):
        raise InputError(
            f"{path} is {kind}, which fairjax does not read. Export it as GraphML, GEXF or CSV."
        )
    network = None if kind else attributes.of_dicts(lines, path)
    if not (kind or network):
        return None
    given = {name: getattr(flags, name) for name in _FOR_TABLES}
    if given := {name: v for name, v in given.items() if v != Flags._field_defaults[name]}:
        raise InputError(f"{path} is no table, and has no columns. Leave out {spelled(given)}")
    if kind == "mtx":
        return matrix_market.read(lines, path, flags)
    return attributes.to_arcs(
        network or _PARSERS[str(kind)](lines, path), path, flags, roster, unit
    )
