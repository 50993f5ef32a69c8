"""All of a graph that is public: its list of nodes, its edges, and the numbering of its pairs."""

import dataclasses
import functools
import numbers
import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.schema import containers

DENSE_NODES = 2000  # Up to this many nodes, there is time to weigh every pair.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Topology:
    """The public part of a graph. Its order depends on the nodes' names alone.

    Attributes:
        nodes: Names, sorted.
        sources: [m] lower node index of each edge, ascending.
        targets: [m] higher node index, ascending within one source.
        from_events: Whether an edge exists only because private events happened along it.
    """

    nodes: tuple[Hashable, ...]
    sources: np.ndarray
    targets: np.ndarray
    from_events: bool = False

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """The symmetric [n, n] matrix of [m] weights. It stores no zero."""
        upper = sparse.csr_array((weights, (self.sources, self.targets)), (len(self.nodes),) * 2)
        return upper + upper.T

    def __repr__(self) -> str:
        return f"Topology({len(self.nodes)} nodes, {len(self.sources)} edges)"


@dataclasses.dataclass(frozen=True, eq=False)
class Roster:
    """A public list of nodes, which comes from somewhere else than the data.

    Attributes:
        nodes: Distinct names, sorted.
        header: The title of their column in a file, which may really have been the first name.
    """

    nodes: tuple[Hashable, ...]
    header: str | None = None

    @classmethod
    def of(cls, nodes: Any) -> "Roster":
        """From any collection of names, or from a table whose first column holds them."""
        if isinstance(nodes, Roster):
            return nodes
        names = names_in(nodes)
        if not names:
            raise InputError("The list of nodes is empty. Name at least one.")
        limits.check("nodes", len(names), "The list of nodes")
        header = getattr(nodes, "attrs", {}).get(containers.GUESSED_HEADER)
        return cls(tuple(sorted(names, key=name_key)), header)

    def places(self, names: Iterable[Hashable]) -> np.ndarray:
        """Where each name stands on the list, or -1. No name's answer depends on another's."""
        exact, spelled = self._indexes
        found = (exact[n] if n in exact else spelled.get(_spelling(n), -1) for n in names)
        return np.fromiter(found, np.int64)

    def filter(self, names: Sequence[Hashable], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leaves out the rows that name anyone else, with a note. Refuses to leave out all.

        Args:
            names: As the data have them.
            rows: [ends, m] indices among those.

        Returns:
            The [ends, rows that stay] places on the list, and [m] whether each row stays.
        """
        places = self.places(names)[rows]
        if not (stays := (places >= 0).all(0)).all():
            if self.header:
                self._check_header(names, rows, places)
            strays = listing((names[at] for at in np.unique(rows[places < 0])), 3)
            if not stays.any():
                raise InputError(
                    f"No row matches the list of nodes, so the tree would be pure noise. The data "
                    f"have {strays}, and the list has {listing(self.nodes, 3)}. Check the "
                    "spelling and the columns."
                )
            note(
                f"Left out {np.sum(~stays):,} of {len(stays):,} row(s), for names that are not on "
                f"the list of nodes: {strays}."
            )
        return places[:, stays], stays

    def _check_header(
        self, names: Sequence[Hashable], rows: np.ndarray, places: np.ndarray
    ) -> None:
        """The data may not add a node to the list, but can show that its first line was one."""
        names_it = (Roster((self.header,)).places(names)[rows] == 0).any(0)
        names_it[0] &= (places[:, 0] >= 0).any()  # Or else this row may be the data's own header.
        if names_it.any():
            raise InputError(
                f"The data name {self.header!r}, but in the list of nodes that line was taken for "
                "a header. If it is a node, put a line such as `name` above it."
            )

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


def pair_count(n: int) -> int:
    """How many pairs n nodes have."""
    return n * (n - 1) // 2


def pair_numbers(sources: np.ndarray, targets: np.ndarray, n: int) -> np.ndarray:
    """Each pair's place in `np.triu_indices`. Its source must be below its target."""
    return _firsts(n)[sources] + (targets - sources - 1)


def pair_ends(numbers: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pair_numbers`."""
    firsts = _firsts(n)
    sources = np.searchsorted(firsts, numbers, "right") - 1
    return sources.astype(np.int32), (numbers - firsts[sources] + sources + 1).astype(np.int32)


def _firsts(n: int) -> np.ndarray:
    nodes = np.arange(n, dtype=np.int64)
    return nodes * (2 * n - nodes - 1) // 2
