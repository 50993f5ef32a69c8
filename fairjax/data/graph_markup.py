"""A graph from GraphML, GEXF, GML or Pajek."""

import io
import re
import shlex
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from fairjax import limits
from fairjax.data import edge_list, edge_weights
from fairjax.errors import InputError
from fairjax.hierarchy.graph import Graph, from_edges


def read(kind: str, content: str, path: Path, asked: edge_list.Columns) -> Graph:
    """Reads text of the kind "graphml", "gexf", "gml" or "pajek"."""
    if kind != "pajek":
        for what in ("node", "edge"):
            limits.check(
                f"{what}s", content.count(f"<{what} " if kind != "gml" else f" {what}"), path
            )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            network = _PARSERS[kind](content, path)
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(
            f"{path} defines XML entities, which are unsafe to expand. Remove its DOCTYPE."
        ) from None
    except Exception as error:  # networkx lets whatever a damaged file causes through.
        cause = " ".join(str(error).split()).rstrip(".")[:200]
        raise InputError(
            f"{path} is cut off, or is not valid {kind}: {cause}. Export it again."
        ) from None
    return _to_graph(network, kind, path, asked)


def _xml(content: str) -> io.BytesIO:
    """The document in UTF-8, whatever it says of its encoding, once it is known to be safe."""
    document = re.sub(r"^\s*(<\?xml.*?\?>)?", "", content, count=1, flags=re.DOTALL).encode()
    # Entities are declared before the first element, so that is far enough to look.
    next(ElementTree.iterparse(io.BytesIO(document), ("start",)))
    return io.BytesIO(document)


def _graphml(content: str, path: Path) -> nx.Graph:
    return nx.read_graphml(_xml(content), force_multigraph=True)


def _gexf(content: str, path: Path) -> nx.Graph:
    # Edges are alike in all versions. networkx knows only some, and merges edges of equal ids.
    content = re.sub(
        r'xmlns="https?://(www\.)?gexf\.net/[\w.]+"',
        'xmlns="http://www.gexf.net/1.2draft"',
        content,
        count=1,
    )
    return nx.read_gexf(_xml(content))


def _gml(content: str, path: Path) -> nx.Graph:
    # Old files repeat arcs without saying so, and networkx takes only ASCII and 1.0e5 for 1e5.
    content = re.sub(r"\bmultigraph\s+\d", "", content)
    content = re.sub(
        r"(?m)^(\s*(?:Creator.*\s*)?graph\s*\[)", r"\1 multigraph 1 ", content, count=1
    )
    content = re.sub(
        r'"[^"]*"|(?<=\s)([+-]?\d+)([eE][+-]?\d+)\b',
        lambda m: f"{m[1]}.0{m[2]}" if m[1] else m[0],
        content,
    )
    return nx.parse_gml(content.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _pajek(content: str, path: Path) -> nx.Graph:
    """networkx's reader loses edges when a file has both kinds, and knows no lists or matrices."""
    network, section, row = nx.MultiGraph(), "", 0
    for number, line in enumerate(map(str.strip, content.split("\n")), 1):
        if not line or line.startswith("%"):
            continue
        fields = list(_words(line))
        if line.startswith("*"):
            section, row = fields[0].lower(), 0
            if section == "*matrix":
                network.graph["min_weight"] = 0.0
            if section == "*vertices":
                limits.check("nodes", int(fields[1]), path)
                network.add_nodes_from(range(1, int(fields[1]) + 1))
            continue
        try:
            if section == "*vertices":
                network.nodes[int(fields[0])]["label"] = fields[min(1, len(fields) - 1)]
                continue
            row += 1
            for source, target, attributes in _pajek_edges(section, fields, row):
                if source not in network or target not in network:
                    raise KeyError
                network.add_edge(source, target, **attributes)
        except (ValueError, KeyError, IndexError):
            raise ValueError(f"line {number} is no entry of {section or 'any section'}") from None
    return network


def _words(line: str) -> Iterator[str]:
    if '"' not in line:
        return iter(line.split())
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.quotes, words.commenters, words.escape = True, '"', "", ""
    return words


def _pajek_edges(
    section: str, fields: list[str], row: int
) -> list[tuple[int, int, dict[str, Any]]]:
    if section in ("*edges", "*arcs"):
        weighted = len(fields) > 2 and not fields[2][0].isalpha()
        return [(int(fields[0]), int(fields[1]), {"weight": float(fields[2])} if weighted else {})]
    if section in ("*edgeslist", "*arcslist"):
        return [(int(fields[0]), int(target), {}) for target in fields[1:]]
    if section == "*matrix":
        # Every pair is an edge, or the output would show which weights are zero.
        cells = enumerate(map(float, fields), 1)
        return [(row, column, {"weight": w}) for column, w in cells if w or column != row]
    if section in ("*partition", "*vector", "*network"):
        return []
    raise ValueError


_PARSERS = {"graphml": _graphml, "gexf": _gexf, "gml": _gml, "pajek": _pajek}


def _to_graph(network: nx.Graph, kind: str, path: Path, asked: edge_list.Columns) -> Graph:
    index = {node: position for position, node in enumerate(network)}
    names = _names(network, kind)
    defaults = network.graph.get("edge_default", {}) if kind == "graphml" else {}
    edges = [(u, v, defaults | attributes) for u, v, attributes in network.edges(data=True)]
    attributes = sorted({name for *_, values in edges for name in values})
    numeric = [
        name
        for name in attributes
        if all(_number(values[name]) is not None for *_, values in edges if name in values)
    ]
    weight = None if asked.events else edge_weights.choose(numeric, attributes, asked.weight, path)

    # GEXF and Pajek leave out a weight of one.
    absent = 1 if weight is None or (weight == "weight" and kind in ("gexf", "pajek")) else None
    weights = [_number(values.get(weight, absent)) for *_, values in edges]
    if None in weights:
        u, v, _ = edges[weights.index(None)]
        raise InputError(
            f"In {path}, the edge from {names[index[u]]!r} to {names[index[v]]!r} has no number "
            f"for {weight!r}. Give every edge one."
        )
    sources, targets = [index[u] for u, *_ in edges], [index[v] for _, v, _ in edges]
    least = network.graph.get("min_weight", 1.0) if kind == "pajek" else 1.0
    graph = from_edges(names, sources, targets, np.array(weights, float), least)
    return edge_list.as_events(graph) if weight is None else graph


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None


def _names(network: nx.Graph, kind: str) -> list[str]:
    """Labels where they tell all nodes apart. GraphML's ids are names unless they are n0, n1..."""
    ids = [str(node) for node in network]
    if kind == "graphml" and not all(re.fullmatch(r"n\d+", name) for name in ids):
        return ids
    for key in ("label", "name"):
        labels = [
            values.get(key, node if kind == "pajek" else None)
            for node, values in network.nodes(data=True)
        ]
        if not {None, ""} & {*labels} and len({*map(str, labels)}) == len(ids):
            return [*map(str, labels)]
    return ids
