"""Tells a graph file's format from its text, and hands the file to that format's reader."""

import re
from pathlib import Path

from fairjax.errors import InputError
from fairjax.hierarchy.topology import Roster
from fairjax.io import text
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags, format_flags
from fairjax.io.graphs.formats import attributes, dict_edges, markup, matrix_market, pajek

# How each format starts. The formats that are not read go by the names that messages give them.
_SIGNATURES = {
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
# In LGL each node is a line such as "# ida", above a line for each neighbor and its weight.
_LGL_SIGNATURE = r"\s*(# \S+\n)+([^\s#,;]+( [0-9.eE+-]+)?\n)+# \S+(\n|\Z)"
_HEAD_CHARACTERS = 200_000
_SUFFIXES = {".mtx": "mtx", ".graphml": "graphml", ".gexf": "gexf", ".gml": "gml"}
_NETWORK_PARSERS = {
    "graphml": markup.parse_graphml,
    "gexf": markup.parse_gexf,
    "gml": markup.parse_gml,
    "pajek": pajek.parse,
}
_TABLE_FLAGS = ("source", "target", "header", "matrix", "separator", "skip")


def read(content: str, path: Path, flags: Flags, roster: Roster | None, unit: str) -> Arcs | None:
    """Reads a file whose format declares its layout.

    Args:
        content: The file's text.
        path: The file.
        flags: The user's flags.
        roster: The public list of nodes, if any.
        unit: The unit of privacy: "weight", "event" or "edge".

    Returns:
        The arcs, or None if the file is a table.

    Raises:
        InputError: If the format is not read, the file is damaged, or a flag is only for tables.
    """
    file_format = _detect(content, path, flags)
    if file_format is None:
        network = dict_edges.parse(content, path)
        if network is None:
            return None
        _refuse_table_flags(flags, path)
    elif file_format == "mtx":
        _refuse_table_flags(flags, path)
        return matrix_market.read(content, path, flags)
    elif file_format in _NETWORK_PARSERS:
        _refuse_table_flags(flags, path)
        network = _NETWORK_PARSERS[file_format](content, path)
    else:
        raise InputError(
            f"{path} is {file_format}, which fairjax does not read. Export it as GraphML, GEXF or "
            "CSV."
        )
    return attributes.to_arcs(network, path, flags, roster, unit)


def _detect(content: str, path: Path, flags: Flags) -> str | None:
    """The format that a file's start or else its suffix shows, if any."""
    head = re.sub(r"\n\s*\n", "\n", content[:_HEAD_CHARACTERS])
    for file_format, signature in _SIGNATURES.items():
        if re.match(signature, head, re.IGNORECASE):
            return file_format
    suffix = text.suffix(path)
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    # In a table, LGL's nodes would pass for comments. Flags for the ends say that it is a table.
    looks_like_lgl = suffix == ".lgl" or re.match(_LGL_SIGNATURE, head)
    return "LGL" if looks_like_lgl and not flags.source else None


def _refuse_table_flags(flags: Flags, path: Path) -> None:
    misplaced = {
        name: getattr(flags, name)
        for name in _TABLE_FLAGS
        if getattr(flags, name) != Flags._field_defaults[name]
    }
    if misplaced:
        raise InputError(
            f"{path} is no table, and has no columns. Leave out {format_flags(misplaced)}"
        )
