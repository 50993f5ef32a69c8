"""A graph from a table that has a row for each edge, or for each event between two nodes."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax import columns, limits
from fairjax.data import edge_weights, numerals
from fairjax.data.table import Table, first_row_is_numeric
from fairjax.errors import InputError, note
from fairjax.hierarchy.graph import Graph, from_edges

_END_NAMES = (
    *(("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt")),
    *(("source", "destination"), ("origin", "destination"), ("origin", "dest"), ("i", "j")),
    *(("u", "v"), ("node1", "node2"), ("node 1", "node 2"), ("node a", "node b")),
    *(("sender", "receiver"), ("sender", "recipient"), ("id1", "id2"), ("head", "tail")),
)
_UNIX_TIME = 3e8  # Seconds to 1979. No count of contacts starts so high.


class Columns(NamedTuple):
    """What the user said of a file's columns: names, or positions from 1."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    events: bool = False


def has_header(table: Table, asked: Columns) -> bool:
    """Whether the first row of an edge list names its columns."""
    first, rest = table.frame.iloc[0], table.frame.iloc[1:]
    if _named_ends(first) or any(
        n and not n.isdecimal() and columns.matches(n, first) for n in asked[:3]
    ):
        return True
    if numeric := first_row_is_numeric(table):
        return not all(numeric)
    if len(first) < 2 or numerals.read(first.astype(rest.dtypes.iloc[0])).is_number.any():
        return False
    if asked.source or rest.iloc[:, :2].isin(first.iloc[:2].tolist()).any(axis=None):
        return False
    source, target = first.iloc[:2]
    raise InputError(
        f"{table.where(0)} could be a header, or an edge from {source!r} to {target!r}. Give "
        f"--source={source!r} --target={target!r} for a header, or --source=1 --target=2 for an "
        "edge."
    )


def to_graph(table: Table, asked: Columns) -> Graph:
    """Names stay text, as written. With no column of weights, each row counts as one event."""
    if table.frame.empty:
        raise InputError(
            f"{table.path} has a header and no edges, so no nodes. Add a row for each edge."
        )
    source, target = _ends(table, asked)
    ends = pd.concat([table.texts(source), table.texts(target)])
    if (empty := (ends == "").to_numpy(bool)).any():
        raise InputError(
            f"{table.where(int(empty.reshape(2, -1).any(0).argmax()))}: a node's name is empty. "
            "Name both ends, or remove the row."
        )
    codes, names = pd.factorize(ends)
    limits.check("nodes", len(names), table.path)
    weight = None if asked.events else _weight_column(table, (source, target), asked.weight)
    weights = np.ones(len(table.frame)) if weight is None else read_weights(table, weight)
    graph = from_edges(names.tolist(), codes[: len(weights)], codes[len(weights) :], weights)
    # Whether rows repeat is itself private, so it must not decide what the output says.
    return as_events(graph) if weight is None else graph


def as_events(graph: Graph) -> Graph:
    """Marks a graph whose edges exist only because private events happened."""
    note("With no weights, each row or edge counts as one event, and a pair's weight is its count.")
    return dataclasses.replace(
        graph, topology=dataclasses.replace(graph.topology, from_events=True)
    )


def read_weights(table: Table, name: str, *, allow_empty: bool = False) -> np.ndarray:
    """A column of finite numbers, zero or more. If allowed, an empty cell is NaN."""
    weights = table.numbers(name)
    if (bad := ~(weights >= 0)).any():
        texts = table.texts(name)
        if (bad := bad & ~(allow_empty & numerals.is_blank(texts))).any():
            row = int(bad.argmax())
            raise InputError(
                f"{table.where(row)}: the weight is {texts.iloc[row] or 'missing'}. Give a finite "
                "number, zero or more."
            )
    return weights


def _named_ends(names: pd.Series | pd.Index) -> tuple[str, str] | None:
    by_plain = {columns.plain(name).lstrip("#% "): name for name in names}
    pairs = ((by_plain[a], by_plain[b]) for a, b in _END_NAMES if {a, b} <= by_plain.keys())
    return next(pairs, None)


def _column(table: Table, name: str) -> str:
    names = table.frame.columns
    if name.isdecimal() and not columns.matches(name, names) and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    return table.find(name)


def _ends(table: Table, asked: Columns) -> tuple[str, str]:
    names = table.frame.columns
    if asked.source or asked.target:
        if not (asked.source and asked.target):
            raise InputError("Give both --source and --target, or neither.")
        source, target = _column(table, asked.source), _column(table, asked.target)
        if source == target:
            raise InputError(f"--source and --target are both {source!r}. Name the two ends.")
        return source, target
    if named := _named_ends(names):
        return named
    names = names.drop(columns.matches("weight", names))
    if len(names) < 2:
        raise InputError(
            f"{table.path} has one column of names, and an edge needs two ends. Part them by "
            "commas, semicolons, tabs or spaces."
        )

    # The two ends draw on one set of names. Otherwise the first column may be a time or an index.
    def overlap(first: str, second: str) -> float:
        a, b = (set(table.texts(name).head(100_000)) for name in (first, second))
        return len(a & b) / len(a | b)

    if len(names) > 2 and names[2] != asked.weight:
        if _is_unix_time(table, names[0]) and not _is_unix_time(table, names[1]):
            note(
                f"Took column {names[0]!r} for times, and {names[1]!r} and {names[2]!r} for the "
                "two ends."
            )
            return names[1], names[2]
        later_match = overlap(names[1], names[2]) > max(0.3, 2 * overlap(names[0], names[1]))
        if later_match and _could_lead(table):
            raise InputError(
                f"In {table.path}, the two ends could be the columns {names[0]!r} and "
                f"{names[1]!r}, or {names[1]!r} and {names[2]!r}. Name them with --source and "
                "--target."
            )
    return names[0], names[1]


def _could_lead(table: Table) -> bool:
    """Whether the first column is like a time or an index, and unlike the second."""
    first, second = (table.texts(name).head(100_000) for name in table.frame.columns[:2])
    return first.isin(second).mean() < 0.5 or (
        first.is_unique and len(first) > 2 * second.nunique()
    )


def _is_unix_time(table: Table, name: str) -> bool:
    return table.share_of_numbers(name) == 1 and bool((table.numbers(name) >= _UNIX_TIME).all())


def _weight_column(table: Table, ends: tuple[str, str], asked: str | None) -> str | None:
    names = list(table.frame.columns)
    others = [name for name in names if name not in ends]
    if asked is not None and asked.isdecimal() and _column(table, asked) in others:
        return _column(table, asked)
    numeric = [name for name in others if table.share_of_numbers(name) > 0.5]
    # With no header, times are told by their place and size.
    if table.is_numbered and asked is None:
        if numeric[:1] == ["1"] and (_is_unix_time(table, "1") or numeric[1:]):
            note("Took column 1 for times or ids. If it is the weight, give --weight=1.")
            numeric = numeric[1:]
        if len(numeric) > 1 and _is_unix_time(table, numeric[-1]):
            note(f"Took column {numeric.pop()} for times.")
        if len(numeric) == 1 and (numeric == ["1"] or _is_unix_time(table, numeric[0])):
            raise InputError(
                f"In {table.path}, column {numeric[0]} could hold weights or times. Give "
                f"--weight={numeric[0]} for weights, or --events to count the rows."
            )
    return edge_weights.choose(numeric, others, asked, table.path)
