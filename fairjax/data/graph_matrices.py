"""A graph from a matrix: a table of similarities, or a Matrix Market file."""

import dataclasses
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from fairjax import columns, limits
from fairjax.data import edge_list
from fairjax.data.table import Table
from fairjax.errors import InputError, note
from fairjax.hierarchy.graph import Graph, as_graph, from_edges

_WIDEST_EDGE_LIST = 4


def from_table(table: Table) -> Graph | None:
    """The graph of a square table read with no header, or None if it is no matrix.

    Its first row and column may name the nodes, and one of its triangles may be empty.
    """
    if not 2 <= len(table.frame) <= table.frame.shape[1] + 1:
        return None
    if (found := _named_both_ways(table) or _all_numbers(table)) is None:
        return None
    names, body = found
    n = len(names)
    cells = body.stack(future_stack=True).droplevel(1).to_frame("weight")
    matrix = edge_list.read_weights(
        dataclasses.replace(table, frame=cells), "weight", allow_empty=True
    ).reshape(n, n)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    np.fill_diagonal(matrix, 0)
    for wrong, cause in (
        (np.isnan(matrix), "have no similarity. Give one, or 0"),
        (
            ~np.isclose(matrix, matrix.T, rtol=1e-5),
            "have two different similarities. Make the matrix symmetric",
        ),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(f"In {table.path}, {names[row]!r} and {names[column]!r} {cause}.")
    low, high = np.triu_indices(n, 1)
    return from_edges(names, low, high, matrix[low, high], min_weight=0.0)


def _named_both_ways(table: Table) -> tuple[list[str], pd.DataFrame] | None:
    """The names and the cells, if one column names the rows as the first row names the columns."""
    frame = table.frame
    top = frame.iloc[0].tolist()
    for position in sorted({0, 1, len(top) - 1} if len(top) > 20 else range(len(top))):
        side = frame.iloc[1:, position].tolist()
        # A symmetric matrix's first row and column match too, but they meet in a number.
        if len(set(side)) < max(len(side), 2) or _is_numeric(table, frame.iloc[:1, [position]]):
            continue
        heads = {name: at for at, name in enumerate(top) if at != position}
        by_plain = {columns.plain(name): at for name, at in heads.items()}
        places = [heads.get(name, by_plain.get(columns.plain(name), -1)) for name in side]
        if -1 not in places and len(set(places)) == len(places):
            if extra := [name for name, at in heads.items() if at not in places]:
                note(
                    f"{table.path}: left out {columns.listed(extra)}, which no row is named after."
                )
            return side, frame.iloc[1:, places]
        if places.count(-1) < len(places) / 2:
            raise InputError(
                f"{table.path} looks like a matrix, but no column is named after the row "
                f"{side[places.index(min(places))]!r}. Give rows and columns the same names."
            )
    return None


def _all_numbers(table: Table) -> tuple[list[str], pd.DataFrame] | None:
    """The same for a square of numbers too wide for an edge list, with or without a header."""
    frame, n = table.frame, table.frame.shape[1]
    if n <= _WIDEST_EDGE_LIST or len(frame) < n or not _is_numeric(table, frame.iloc[-n:, :20]):
        return None
    names = frame.iloc[0].tolist() if len(frame) > n else [*frame.columns]
    return (names, frame.iloc[-n:]) if len(set(names)) == n else None


def _is_numeric(table: Table, cells: pd.DataFrame) -> bool:
    part = dataclasses.replace(table, frame=cells)
    return all(part.share_of_numbers(name) == 1 for name in cells)


def read_matrix_market(content: str, path: Path) -> Graph:
    """Nodes are numbered from 1. The entries are arcs, unless each has its mirror."""
    # SciPy is strict about spacing and case, and takes no comment after the sizes.
    banner, _, rest = content.lstrip().partition("\n")
    data = re.sub(r"(?m)^[ \t]*(%.*)?\n", "", rest.rstrip() + "\n")
    file = f"%%MatrixMarket {' '.join(banner.lower().split()[1:])}\n{data}".encode()
    try:
        rows, width, entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(file))
        limits.check("nodes", max(rows, width), path)
        limits.check("edges", entries, path)
        if rows != width or field == "complex":
            raise InputError(
                f"{path} is {rows} by {width} and {field}. Give a square, real matrix."
            )
        if entries > 2 * len(file):
            raise ValueError(f"it is too short for {entries} entries")
        matrix = scipy.io.mmread(io.BytesIO(file))
    except InputError:
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is cut off or damaged: {cause}. Copy it again.") from None

    names = [str(number) for number in range(1, rows + 1)]
    if layout == "array":
        dense = as_graph(matrix - np.diag(np.diag(matrix)))
        return from_edges(names, dense.topology.sources, dense.topology.targets, dense.weights, 0.0)
    graph = from_edges(names, *_without_mirrors(sparse.coo_array(matrix), path))
    return edge_list.as_events(graph) if field == "pattern" else graph


def _without_mirrors(
    arcs: sparse.coo_array, path: Path
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ends and weights. If every entry has its mirror, the two are one edge with their mean.

    Only the places decide, since they are public. If the values did, a change in one of them
    could double every weight.
    """
    by_row, by_column = np.lexsort((arcs.col, arcs.row)), np.lexsort((arcs.row, arcs.col))
    rows, ends, values = arcs.row[by_row], arcs.col[by_row], arcs.data[by_row]
    is_mirrored = np.array_equal((rows, ends), (arcs.col[by_column], arcs.row[by_column]))
    if not is_mirrored or (values < 0).any():  # A mean could hide an entry that must be refused.
        return rows, ends, values
    if not np.array_equal(values, mirrors := arcs.data[by_column], equal_nan=True):
        note(f"{path} gives some pairs two different weights. Took their mean.")
    kept = rows <= ends
    return rows[kept], ends[kept], (values / 2 + mirrors / 2)[kept]
