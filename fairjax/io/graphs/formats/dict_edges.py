"""Reads what networkx's `write_edgelist` writes: two names and a dictionary on every line."""

import ast
import re
from pathlib import Path

from fairjax import limits
from fairjax.errors import InputError
from fairjax.io.delimited import COMMENT
from fairjax.io.graphs.formats.attributes import Network
from fairjax.schema.cells import lossless_text

_EDGE = re.compile(r"(?P<ends>[^{]*[^{\s,;|])[\s,;|]+(?P<attributes>\{.*\})\s*")


def parse(content: str, path: Path) -> Network | None:
    """Parses lines such as `ann bob {'weight': 4}`. An edge with no weight written weighs 1.

    Args:
        content: The file's text.
        path: The file, for messages.

    Returns:
        The network, or None unless every line, apart from comments, ends in a dictionary.

    Raises:
        InputError: If a line has more or fewer than two names, or its dictionary is no literal.
    """
    if "{" not in content:
        return None
    lines = [line for line in content.split("\n") if line.strip() and not re.match(COMMENT, line)]
    edges = [edge for edge in map(_EDGE.fullmatch, lines) if edge]
    if not edges or len(edges) < len(lines):
        return None
    limits.check("edges", len(edges), path)

    network = Network(weight_candidates=["weight"], defaults={"weight": "1"})
    for edge in edges:
        try:
            source, target = _split_ends(edge["ends"])
            network.add_edge(source, target, _parse_attributes(edge["attributes"]))
        except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError):
            raise InputError(
                f"{path}: {edge[0][:80]!r} is not two names and a dictionary of plain values. If "
                "names hold spaces, write the file with delimiter='\\t', or as GraphML."
            ) from None
    return network


def _split_ends(text: str) -> list[str]:
    """Splits the names on one line at the first separator that they have, or at white space."""
    separator = next((character for character in "\t;|," if character in text), None)
    return [name.strip() for name in text.split(separator)]


def _parse_attributes(text: str) -> dict[str, str]:
    literal = re.sub(r"\bnp\.\w+\(", "(", text)  # NumPy writes a scalar as np.float64(4.0).
    return {str(name): lossless_text(value) for name, value in ast.literal_eval(literal).items()}
