"""Which attribute of a graph's edges is their weight. All graph readers ask here."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairjax import columns
from fairjax.errors import InputError, note

_NEVER_WEIGHTS = re.compile(
    r"(edge |row )?(id|key|index)|networkx key|label|unnamed: \d+"
    r"|t|ts|time|time ?stamp|date|date ?time|day|year|start|end|(start|end|unix) ?time"
)


def choose(
    numeric: Sequence[str], names: Sequence[str], asked: str | None, path: Path
) -> str | None:
    """The weight's name, or None if the edges have nothing that could be one.

    Args:
        numeric: The attributes that hold numbers.
        names: All attributes.
        asked: What the user named, if anything.
        path: The file, for messages.
    """
    if asked is not None:
        if not names:
            raise InputError(
                f"{path} has no column {asked!r}, only the edges' ends. Leave out --weight."
            )
        return columns.find(asked, names, path)
    if columns.matches("weight", names):
        return columns.find("weight", names, path)
    candidates = [name for name in numeric if not _NEVER_WEIGHTS.fullmatch(columns.plain(name))]
    if len(candidates) > 1:
        raise InputError(
            f"In {path}, each of {columns.listed(candidates)} could be the weight. Name one with "
            "--weight, or count each row or edge once with --events."
        )
    if candidates and not candidates[0].isdecimal():
        note(f"Took {candidates[0]!r} as the weight.")
    if numeric and not candidates:
        note(
            f"Took {columns.listed(numeric)} for times or ids. If one is the weight, name it with "
            "--weight."
        )
    return candidates[0] if candidates else None
