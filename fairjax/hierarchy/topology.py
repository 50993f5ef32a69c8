"""A graph without its weights: all of it that is public."""

import dataclasses
from collections.abc import Hashable

import numpy as np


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

    def __repr__(self) -> str:
        return f"Topology({len(self.nodes)} nodes, {len(self.sources)} edges)"
