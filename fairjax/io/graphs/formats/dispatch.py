"""Tells from its first lines whether a text is in a format made for graphs, and reads it."""

import re
from pathlib import Path

from fairjax.errors import InputError
from fairjax.hierarchy.roster import Roster
from fairjax.io import text
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags, spelled
from fairjax.io.graphs.formats import attributes, markup, matrix_market, pajek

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
_PARSERS = {"graphml": markup.graphml, "gexf": markup.gexf, "gml": markup.gml, "pajek": pajek.parse}
_FOR_TABLES = ("source", "target", "header", "matrix", "separator", "skip")


def read(lines: str, path: Path, flags: Flags, roster: Roster | None, unit: str) -> Arcs | None:
    """The arcs, or None for a table."""
    head = re.sub(r"\n\s*\n", "\n", lines[:200_000])
    found = (kind for kind, opening in _OPENINGS.items() if re.match(opening, head, re.IGNORECASE))
    kind = next(found, _SUFFIXES.get(text.suffix(path)))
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
