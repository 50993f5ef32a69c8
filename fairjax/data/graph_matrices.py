"""A graph from a matrix: a table of similarities, or a Matrix Market file."""

import dataclasses
import io
import re
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from fairjax import limits
from fairjax.data import edge_list
from fairjax.data.table import Table
from fairjax.errors import InputError
from fairjax.hierarchy.graph import Graph, as_graph, from_edges

_WIDEST_EDGE_LIST = 4


def from_table(table: Table) -> Graph | None:
    """The graph of a square table read with no header, or None if it is no matrix.

    Its first row and column may name the nodes, and one of its triangles may be empty.
    """
    frame = table.frame
    if not 0 <= len(frame) - frame.shape[1] <= 1 or len(frame) < 2:
        return None
    top, side = frame.iloc[0].tolist(), frame.iloc[1:, 0].tolist()
    if (
        sorted(top[1:]) == sorted(side)
        and len(set(side)) == len(side) > 1
        and not _is_unlabeled(table)
    ):
        names, body = side, frame.iloc[1:, [1 + top[1:].index(name) for name in side]]
    elif (
        len(top) == len(side) > _WIDEST_EDGE_LIST
        and len(set(top)) == len(top)
        and not _is_numeric(table)
        and _is_numeric(dataclasses.replace(table, frame=frame.iloc[1:]))
    ):
        names, body = top, frame.iloc[1:]
    elif len(top) == len(frame) > _WIDEST_EDGE_LIST and _is_numeric(table):
        names, body = [str(number) for number in range(1, len(frame) + 1)], frame
    elif (
        len(top) == len(frame) > _WIDEST_EDGE_LIST and len(set(top[1:]) & set(side)) > len(side) / 2
    ):
        odd = min(set(top[1:]) ^ set(side), default=max(side, key=side.count))
        raise InputError(
            f"{table.path} looks like a matrix, but {odd!r} does not head exactly one row and one "
            "column. Give rows and columns the same names."
        )
    else:
        return None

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


def _is_numeric(table: Table) -> bool:
    return all(table.share_of_numbers(name) == 1 for name in table.frame.columns[:20])


def _is_unlabeled(table: Table) -> bool:
    """A symmetric matrix's first row and column match too, but its corner is a number."""
    return dataclasses.replace(table, frame=table.frame.iloc[:1]).share_of_numbers("1") == 1


def read_matrix_market(content: str, path: Path) -> Graph:
    """Nodes are named by their numbers, from 1. A matrix that is not symmetric holds arcs."""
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
    arcs = sparse.coo_array(matrix)
    kept = arcs.row <= arcs.col if (arcs != arcs.T).nnz == 0 else slice(None)
    graph = from_edges(names, arcs.row[kept], arcs.col[kept], arcs.data[kept])
    return edge_list.as_events(graph) if field == "pattern" else graph
