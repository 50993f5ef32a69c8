"""Opens the GRAPH of `tree` and `cost`, whose format its content tells."""

import re
from pathlib import Path

from fairjax import storage
from fairjax.data import edge_list, graph_matrices, text
from fairjax.data import table as tables
from fairjax.errors import InputError
from fairjax.hierarchy.graph import Graph

_OPENINGS = {
    "mtx": r"\s*%%MatrixMarket",
    "graphml": r"\s*<[\s\S]*?(<|DOCTYPE )graphml",
    "gexf": r"\s*<[\s\S]*?(<|DOCTYPE )gexf",
    "gml": r"(\s*(#|Creator|Version).*\n)*\s*graph\s*\[",
    "pajek": r"(\s*%.*\n)*\s*\*(vertices|network)",
}
_SUFFIXES = {".mtx": "mtx", ".graphml": "graphml", ".gexf": "gexf", ".gml": "gml"}


def read_graph(
    path: storage.PathLike,
    weight: str | None = None,
    *,
    source: str | None = None,
    target: str | None = None,
    events: bool = False,
    decimal: str | None = None,
) -> Graph:
    """Reads any graph file of docs/inputs.md. Names stay text, as written.

    Args:
        path: The file, gzipped or not.
        weight: The column or attribute of the weights, if several could be it.
        source: With `target`, the columns of an edge list's two ends: names, or positions from 1.
        target: See `source`.
        events: Count each row or edge once, whatever numbers it holds.
        decimal: "." or ",", for numbers that the file leaves in doubt.
    """
    path, asked = Path(path), edge_list.Columns(source, target, weight, events)
    if events and weight:
        raise InputError("--events counts rows, and --weight reads a column. Give one of them.")
    content = text.read_bytes(path)
    if (kind := _kind(content, path)) is None:
        table = tables.parse(content, path, decimal, row_limit="edges")
        if not table.is_numbered:
            return edge_list.to_graph(table, asked)
        if not any(asked) and (graph := graph_matrices.from_table(table)):
            return graph
        return edge_list.to_graph(
            table.with_header() if edge_list.has_header(table, asked) else table, asked
        )

    if source or target or (kind == "mtx" and any(asked)):
        raise InputError(
            f"{path} is no edge list, and has no columns to name. Leave out those flags."
        )
    if kind == "mtx":
        return graph_matrices.read_matrix_market(text.decode(content, path), path)
    from fairjax.data import graph_markup  # networkx is slow to load.

    return graph_markup.read(kind, text.decode(content, path), path, asked)


def _kind(content: bytes, path: Path) -> str | None:
    # Without zeros and marks, every encoding's ASCII reads alike.
    head = content[:20_000].replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n")
    head = re.sub(r"\n\s*\n", "\n", head)
    found = (kind for kind, opening in _OPENINGS.items() if re.match(opening, head, re.IGNORECASE))
    return next(found, _SUFFIXES.get(text.suffix(path)))
