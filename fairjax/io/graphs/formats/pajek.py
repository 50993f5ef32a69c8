"""Pajek's networks and projects. networkx's reader knows no lists, and loses edges beside arcs."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs.formats.attributes import Network

Line = tuple[int, list[str]]

_TIES = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
_ABOUT_NODES = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")


def parse(content: str, path: Path) -> Network:
    """An edge that has no weight written weighs 1. A matrix lists every pair that it spans."""
    network, first_mode, is_aside = Network(["weight"], {"weight": "1"}), 0, False
    for (number, (title, *given)), lines in _sections(content):
        section = title.lower()
        if section in _ABOUT_NODES:
            note(f"{path}: left out the {title} of line {number}, which holds no ties.")
        if section in ("*network", *_ABOUT_NODES):
            is_aside = section != "*network"
        elif is_aside:
            continue
        elif section == "*vertices":
            first_mode = _add_nodes(network, given, lines, path)
        elif section == "*matrix":
            _add_matrix(network, [cell for _, cells in lines for cell in cells], first_mode, path)
        elif section in _TIES:
            for line in lines:
                _add_ties(network, section, line, path)
        else:
            raise _invalid(path, number, f"{title} is no section that fairjax reads")
    if not re.search(r"(?im)^\s*\*(edges|arcs|matrix)", content):
        raise InputError(f"{path} is cut off: it has no *Edges, *Arcs or *Matrix. Export it again.")
    return network


def _sections(content: str) -> Iterator[tuple[Line, list[Line]]]:
    lines = [
        (number, [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)])
        for number, line in enumerate(content.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("%")
    ]
    starts = [at for at, (_, fields) in enumerate(lines) if fields[0].startswith("*")]
    for start, end in itertools.pairwise([*starts, len(lines)]):
        yield lines[start], lines[start + 1 : end]


def _add_nodes(network: Network, sizes: list[str], lines: list[Line], path: Path) -> int:
    """Returns how many of them are of the first kind, or 0 if there is only one kind."""
    if network.nodes:
        raise InputError(f"{path} holds several networks. Save one to a file of its own.")
    if not (counts := [*map(int, itertools.takewhile(str.isdecimal, sizes))]):
        raise InputError(f"{path} does not say how many *Vertices it has. Export it again.")
    limits.check("nodes", counts[0], path)
    network.nodes = {str(node): str(node) for node in range(1, counts[0] + 1)}
    for number, (node, *rest) in lines:
        network.nodes[_node(network, node, number, path)] = rest[0] if rest else node
    return counts[1] if counts[1:] else 0


def _add_ties(network: Network, section: str, line: Line, path: Path) -> None:
    number, fields = line
    fields = fields[fields[0].endswith(":") :]  # The number of a relation.
    if len(fields) < 2 and not section.endswith("list"):
        raise _invalid(path, number, "an edge needs two ends")
    targets = fields[1:] if section.endswith("list") else fields[1:2]
    # What follows the ends is the weight, unless it is a time in brackets or how to draw the edge.
    rest = fields[1 + len(targets) :]
    weighted = rest and not re.fullmatch(r"(?i)(?!inf|nan?$)[a-z]\w*|\[.*", rest[0])
    for target in targets:
        ends = (_node(network, end, number, path) for end in (fields[0], target))
        network.add(next(ends), next(ends), {"weight": rest[0]} if weighted else {})


def _add_matrix(network: Network, cells: list[str], first_mode: int, path: Path) -> None:
    nodes = [*network.nodes]
    rows, others = (nodes[:first_mode], nodes[first_mode:]) if first_mode else (nodes, nodes)
    network.min_weight = 0.0
    if len(cells) == len(nodes) ** 2 > 0:
        network.squares.append(cells)
    elif len(cells) == len(rows) * len(others):
        for (row, other), cell in zip(itertools.product(rows, others), cells, strict=True):
            network.add(row, other, {"weight": cell})
    else:
        raise InputError(
            f"{path} is cut off or damaged: its *Matrix has {len(cells)} numbers for {len(rows)} "
            f"by {len(others)} nodes. Export it again."
        )


def _node(network: Network, field: str, number: int, path: Path) -> str:
    if (node := field.lstrip("0")) not in network.nodes:
        raise _invalid(path, number, f"{field!r} is not the number of a vertex")
    return node


def _invalid(path: Path, number: int, cause: str) -> InputError:
    return InputError(f"{path}, line {number}, is not valid Pajek: {cause}. Export it again.")
