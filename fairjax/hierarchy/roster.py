"""The public list of nodes, and how a name in the data is found on it."""

import dataclasses
import functools
import numbers
import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fairjax import columns, limits
from fairjax.columns import containers
from fairjax.errors import InputError, note


@dataclasses.dataclass(frozen=True, eq=False)
class Roster:
    """Distinct names, sorted. They are public, and come from somewhere else than the data."""

    nodes: tuple[Hashable, ...]

    @classmethod
    def of(cls, nodes: Any) -> "Roster":
        """From any collection of names, or from a table whose first column holds them."""
        if isinstance(nodes, Roster):
            return nodes
        names = names_in(nodes)
        if not names:
            raise InputError("The list of nodes is empty. Name at least one.")
        limits.check("nodes", len(names), "The list of nodes")
        return cls(tuple(sorted(names, key=name_key)))

    def places(self, names: Iterable[Hashable]) -> np.ndarray:
        """Where each name stands on the list, or -1. No name's answer depends on another's."""
        exact, spelled = self._indexes
        found = (exact[n] if n in exact else spelled.get(_spelling(n), -1) for n in names)
        return np.fromiter(found, np.int64)

    def listed(self, names: Sequence[Hashable], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leaves out the rows that name anyone else, with a note. Refuses to leave out all.

        Args:
            names: As the data have them.
            rows: [ends, m] indices among those.

        Returns:
            The [ends, rows that stay] places on the list, and [m] whether each row stays.
        """
        places = self.places(names)[rows]
        if not (stays := (places >= 0).all(0)).all():
            strays = columns.listed((names[at] for at in np.unique(rows[places < 0])), 3)
            if not stays.any():
                raise InputError(
                    f"No row matches the list of nodes, so the tree would be pure noise. The data "
                    f"have {strays}, and the list has {columns.listed(self.nodes, 3)}. Check the "
                    "spelling and the columns."
                )
            note(
                f"Left out {np.sum(~stays):,} of {len(stays):,} row(s), for names that are not on "
                f"the list of nodes: {strays}."
            )
        return places[:, stays], stays

    @functools.cached_property
    def _indexes(self) -> tuple[dict[Hashable, int], dict[str, int]]:
        exact = {name: place for place, name in enumerate(self.nodes)}
        return exact, {_spelling(name): place for name, place in reversed(exact.items())}


def names_in(nodes: Any) -> tuple[Hashable, ...]:
    """The distinct names of anything that `Roster.of` takes, in their own order."""
    if isinstance(nodes, str | os.PathLike) or not isinstance(nodes, Iterable):
        raise InputError(
            f"nodes is {nodes!r}. Give the names themselves; fairjax.io.read_nodes reads a file."
        )
    if not isinstance(nodes, Mapping) and (frame := containers.as_frame(nodes)) is not None:
        nodes = frame.iloc[:, 0]
    return tuple(dict.fromkeys(n.item() if isinstance(n, np.generic) else n for n in nodes))


def name_key(name: Any) -> tuple[int, Any, str]:
    """Orders names of mixed types: numbers by value, then text, then the rest by their repr."""
    if isinstance(name, str):
        return 1, name, ""
    if isinstance(name, numbers.Real) and name == name:
        return 0, name, ""
    return 2, type(name).__qualname__, repr(name)


def _spelling(name: Hashable) -> str:
    """One text for 7, "7" and "7.0", and for the ways that Unicode writes a letter or a space."""
    text = unicodedata.normalize("NFC", str(name)).replace("\xa0", " ")
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text) else text
