"""Parses Pajek's networks and projects.

networkx's reader knows neither *Edgeslist nor *Arcslist, and loses edges that stand beside arcs.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs.formats.attributes import Network

_EDGE_SECTIONS = ("*edges", "*arcs")  # Each line has two ends, and perhaps a weight.
_LIST_SECTIONS = ("*edgeslist", "*arcslist")  # Each line has a node and all its neighbors.
# The parts of a project that describe nodes. Each runs up to the next *Network.
_NODE_DATA_SECTIONS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")
# What may follow an edge's ends and is no weight: a word on how to draw it, or a time in brackets.
_NOT_A_WEIGHT = r"(?i)(?!inf|nan?$)[a-z]\w*|\[.*"


class _Line(NamedTuple):
    """A line's number from 1, and its words. A quoted name is one word."""

    number: int
    words: list[str]


def parse(content: str, path: Path) -> Network:
    """Parses a Pajek file that holds one network.

    Args:
        content: The file's text.
        path: The file, for messages.

    Returns:
        The network. An edge that has no weight written weighs 1. A matrix lists every pair that it
        spans, whether the pair has a tie or not.

    Raises:
        InputError: If the file is invalid or cut off, or holds several networks.
    """
    network = Network(weight_candidates=["weight"], defaults={"weight": "1"})
    first_mode_size = 0
    is_in_node_data = False
    for heading, lines in _sections(content):
        title, *arguments = heading.words
        section = title.lower()
        if section == "*network":
            is_in_node_data = False
        elif section in _NODE_DATA_SECTIONS:
            note(f"{path}: left out the {title} of line {heading.number}, which holds no ties.")
            is_in_node_data = True
        elif is_in_node_data:
            continue
        elif section == "*vertices":
            first_mode_size = _add_nodes(network, arguments, lines, path)
        elif section == "*matrix":
            cells = [word for line in lines for word in line.words]
            _add_matrix(network, cells, first_mode_size, path)
        elif section in _EDGE_SECTIONS:
            for line in lines:
                _add_edge(network, line, path)
        elif section in _LIST_SECTIONS:
            for line in lines:
                _add_neighbors(network, line, path)
        else:
            raise _invalid_error(path, heading, f"{title} is no section that fairjax reads")
    if not re.search(r"(?im)^\s*\*(edges|arcs|matrix)", content):
        raise InputError(f"{path} is cut off: it has no *Edges, *Arcs or *Matrix. Export it again.")
    return network


def _sections(content: str) -> Iterator[tuple[_Line, list[_Line]]]:
    """Each heading such as `*Vertices 9`, and the lines under it, without comments."""
    lines = [
        _Line(number, [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', text)])
        for number, text in enumerate(content.split("\n"), 1)
        if text.strip() and not text.lstrip().startswith("%")
    ]
    starts = [index for index, line in enumerate(lines) if line.words[0].startswith("*")]
    for start, end in itertools.pairwise([*starts, len(lines)]):
        yield lines[start], lines[start + 1 : end]


def _add_nodes(network: Network, arguments: list[str], lines: list[_Line], path: Path) -> int:
    """Adds the nodes of a *Vertices section.

    Args:
        network: The network, which must have no nodes yet.
        arguments: The words after *Vertices: the number of nodes, and in a two-mode (bipartite)
            network, the number of nodes in the first mode.
        lines: A line for each node that has a label.
        path: The file, for messages.

    Returns:
        The number of nodes in the first mode, or 0 if there is only one mode.
    """
    if network.nodes:
        raise InputError(f"{path} holds several networks. Save one to a file of its own.")
    counts = [int(word) for word in itertools.takewhile(str.isdecimal, arguments)]
    if not counts:
        raise InputError(f"{path} does not say how many *Vertices it has. Export it again.")
    limits.check("nodes", counts[0], path)
    network.nodes = {str(number): str(number) for number in range(1, counts[0] + 1)}
    for line in lines:
        number, *rest = line.words
        network.nodes[_node_id(network, number, line, path)] = rest[0] if rest else number
    return counts[1] if len(counts) > 1 else 0


def _add_edge(network: Network, line: _Line, path: Path) -> None:
    words = _without_relation(line)
    if len(words) < 2:
        raise _invalid_error(path, line, "an edge needs two ends")
    source, target, *rest = words
    has_weight = rest and not re.fullmatch(_NOT_A_WEIGHT, rest[0])
    network.add_edge(
        _node_id(network, source, line, path),
        _node_id(network, target, line, path),
        {"weight": rest[0]} if has_weight else {},
    )


def _add_neighbors(network: Network, line: _Line, path: Path) -> None:
    words = _without_relation(line)
    for neighbor in words[1:]:
        source = _node_id(network, words[0], line, path)
        network.add_edge(source, _node_id(network, neighbor, line, path), {})


def _without_relation(line: _Line) -> list[str]:
    """A line's words, without the "2:" that says which of several relations a tie belongs to."""
    return line.words[1:] if line.words[0].endswith(":") else line.words


def _add_matrix(network: Network, cells: list[str], first_mode_size: int, path: Path) -> None:
    """Adds a matrix between all nodes, or from the first mode's nodes to the second mode's."""
    nodes = list(network.nodes)
    row_nodes = nodes[:first_mode_size] if first_mode_size else nodes
    column_nodes = nodes[first_mode_size:]
    network.min_weight = 0.0
    if nodes and len(cells) == len(nodes) ** 2:
        network.matrices.append(cells)
    elif len(cells) == len(row_nodes) * len(column_nodes):
        pairs = itertools.product(row_nodes, column_nodes)
        for (source, target), cell in zip(pairs, cells, strict=True):
            network.add_edge(source, target, {"weight": cell})
    else:
        raise InputError(
            f"{path} is cut off or damaged: its *Matrix has {len(cells)} numbers for "
            f"{len(row_nodes)} by {len(column_nodes)} nodes. Export it again."
        )


def _node_id(network: Network, word: str, line: _Line, path: Path) -> str:
    """The id of the node that a word numbers, which has no leading zeros."""
    node_id = word.lstrip("0")
    if node_id not in network.nodes:
        raise _invalid_error(path, line, f"{word!r} is not the number of a vertex")
    return node_id


def _invalid_error(path: Path, line: _Line, cause: str) -> InputError:
    return InputError(f"{path}, line {line.number}, is not valid Pajek: {cause}. Export it again.")
