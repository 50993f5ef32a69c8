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
        """Puts [m] weights in a symmetric [n, n] matrix, which stores no zero."""
        n = len(self.nodes)
        upper = sparse.csr_array((weights, (self.sources, self.targets)), shape=(n, n))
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
        """Checks and sorts a list of nodes.

        Args:
            nodes: Any collection of names, or a table whose first column holds them.

        Returns:
            The roster of the distinct names.

        Raises:
            InputError: If there are no names, or too many.
        """
        if isinstance(nodes, Roster):
            return nodes
        names = names_in(nodes)
        if not names:
            raise InputError("The list of nodes is empty. Name at least one.")
        limits.check("nodes", len(names), "The list of nodes")
        header = getattr(nodes, "attrs", {}).get(containers.GUESSED_HEADER)
        return cls(tuple(sorted(names, key=name_key)), header)

    def places(self, names: Iterable[Hashable]) -> np.ndarray:
        """Looks names up, exactly or else by their spelling. No answer depends on another name.

        Args:
            names: Any names.

        Returns:
            [names] index of each on the list, or -1.
        """
        by_name, by_spelling = self._indexes
        places = (
            by_name[name] if name in by_name else by_spelling.get(_spelling(name), -1)
            for name in names
        )
        return np.fromiter(places, np.int64)

    def filter(self, names: Sequence[Hashable], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leaves out, with a note, the rows that name anyone who is not on the list.

        Args:
            names: The distinct names in the data.
            rows: [ends, m] indices into `names`.

        Returns:
            The [ends, rows that stay] places on the list, and [m] whether each row stays.

        Raises:
            InputError: If no row stays, or the data name what was taken for the list's header.
        """
        places = self.places(names)[rows]
        stays = (places >= 0).all(0)
        if not stays.all():
            if self.header:
                self._check_header(names, rows, places)
            strays = listing((names[index] for index in np.unique(rows[places < 0])), 3)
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
        """Refuses data which show that the list's first line was a node and not a header.

        Refusing is all that may be done, since private data must not add a node to the list.
        """
        names_header = (Roster((self.header,)).places(names)[rows] == 0).any(0)
        # A first row that names no listed node may be the header of the data.
        names_header[0] &= (places[:, 0] >= 0).any()
        if names_header.any():
            raise InputError(
                f"The data name {self.header!r}, but in the list of nodes that line was taken for "
                "a header. If it is a node, put a line such as `name` above it."
            )

    @functools.cached_property
    def _indexes(self) -> tuple[dict[Hashable, int], dict[str, int]]:
        """Each node's place by name, and by spelling. Of names spelled alike, the first wins."""
        by_name = {name: place for place, name in enumerate(self.nodes)}
        by_spelling = {_spelling(name): place for name, place in reversed(by_name.items())}
        return by_name, by_spelling


def names_in(nodes: Any) -> tuple[Hashable, ...]:
    """Lists the distinct names in a list of nodes, without sorting them.

    Args:
        nodes: Any collection of names, or a table whose first column holds them.

    Returns:
        The names in the order in which they first appear, with NumPy's scalars made Python's.

    Raises:
        InputError: If `nodes` is a path, or no collection.
    """
    if isinstance(nodes, str | os.PathLike) or not isinstance(nodes, Iterable):
        raise InputError(
            f"nodes is {nodes!r}. Give the names themselves; fairjax.io.read_nodes reads a file."
        )
    frame = None if isinstance(nodes, Mapping) else containers.as_frame(nodes)
    if frame is not None:
        nodes = frame.iloc[:, 0]
    names = (name.item() if isinstance(name, np.generic) else name for name in nodes)
    return tuple(dict.fromkeys(names))


def name_key(name: Any) -> tuple[int, Any, str]:
    """Orders names of mixed types: numbers by value, then text, then the rest by their repr."""
    if isinstance(name, str):
        return 1, name, ""
    if isinstance(name, numbers.Real) and name == name:  # NaN has no order.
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
    """Numbers pairs of nodes by their place in `np.triu_indices(n, 1)`.

    Args:
        sources: [m] lower node of each pair.
        targets: [m] higher node of each pair.
        n: The number of nodes.

    Returns:
        [m] numbers below `pair_count(n)`.
    """
    return _first_pair_numbers(n)[sources] + (targets - sources - 1)


def pair_ends(numbers: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Inverts `pair_numbers`.

    Args:
        numbers: [m] numbers of pairs.
        n: The number of nodes.

    Returns:
        The [m] lower nodes and the [m] higher nodes.
    """
    firsts = _first_pair_numbers(n)
    sources = np.searchsorted(firsts, numbers, "right") - 1
    targets = numbers - firsts[sources] + sources + 1
    return sources.astype(np.int32), targets.astype(np.int32)


def _first_pair_numbers(n: int) -> np.ndarray:
    """[n] number of the first pair that has each node as its lower end."""
    nodes = np.arange(n, dtype=np.int64)
    return nodes * (2 * n - nodes - 1) // 2
