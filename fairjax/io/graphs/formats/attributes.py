"""A graph from a format whose edges have named attributes, one of which is the weight."""

import ast
import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.hierarchy.topology import Roster
from fairjax.io.delimited import COMMENT
from fairjax.io.graphs import arcs, matrices, vocabulary
from fairjax.io.graphs.arcs import NONE, Arcs
from fairjax.io.graphs.flags import Flags
from fairjax.schema import columns, numerals
from fairjax.schema.cells import TEXT, lossless_text


@dataclasses.dataclass
class Network:
    """What a file says, with its numbers still as text.

    Attributes:
        candidates: The attributes that could be the weight, by the format and its declarations.
        defaults: What the format or the file gives an edge that lacks an attribute.
        nodes: Each node's label, if any, by its id.
        labels: Labels that the format's rules passed over. A list of nodes may go by them.
        edges: The ids of each edge's ends, and its attributes.
        squares: Weights between all pairs of nodes, each as a matrix of text.
        min_weight: 0 if pairs are listed whether they have a tie or not.
        own_names: What the format itself calls the weight.
    """

    candidates: list[str]
    defaults: dict[str, str] = dataclasses.field(default_factory=dict)
    nodes: dict[str, str | None] = dataclasses.field(default_factory=dict)
    labels: dict[str, str | None] = dataclasses.field(default_factory=dict)
    edges: list[tuple[str, str, dict[str, str | None]]] = dataclasses.field(default_factory=list)
    squares: list[list[str]] = dataclasses.field(default_factory=list)
    min_weight: float = 1.0
    own_names: tuple[str, ...] = ("weight",)

    def add(self, source: str, target: str, values: dict[str, Any]) -> None:
        """Adds an edge, and any end that is new. None stands for several values."""
        self.nodes.setdefault(source)
        self.nodes.setdefault(target)
        self.edges.append((source, target, values))

    def names(self) -> list[str]:
        """The labels where they tell all nodes apart, and else the ids."""
        labels = [label for label in self.nodes.values() if label]
        return labels if len({*labels}) == len(self.nodes) else [*self.nodes]

    def names_on(self, roster: Roster) -> list[str]:
        """Each node's label if that is listed, and else its id. No node depends on another."""
        labels = [self.labels.get(node) or label or node for node, label in self.nodes.items()]
        is_listed = roster.places(labels) >= 0
        is_numbered = all(str(name).isdecimal() for name in roster.nodes)

        def goes_by_id(node: str, label: str) -> bool:
            """Not if the id is a mere count, which could be another node's name on the list."""
            return not label.isdecimal() and (is_numbered or not node.isdecimal())

        named = zip(self.nodes, labels, is_listed, strict=True)
        return [n if not known and goes_by_id(n, label) else label for n, label, known in named]


def to_arcs(network: Network, path: Path, flags: Flags, roster: Roster | None, unit: str) -> Arcs:
    """Arcs and edges alike join their two ends."""
    if roster and not (network.edges or network.squares):
        return NONE
    names = network.names_on(roster) if roster else network.names()
    index = {node: place for place, node in enumerate(network.nodes)}
    ends = [(index[u], index[v]) for u, v, _ in network.edges]
    sources, targets = np.array(ends, int).reshape(-1, 2).T
    if (name := _weight_name(network, path, flags, unit)) is None:
        if network.squares or not network.min_weight:
            raise InputError(f"{path} holds a matrix, which has no events. Leave out --events.")
        return Arcs(names, sources, targets)

    def where(edge: int) -> str:
        return f"In {path}, the edge from {names[sources[edge]]!r} to {names[targets[edge]]!r}"

    texts = [values.get(name, network.defaults.get(name, "")) for *_, values in network.edges]
    if None in texts:
        raise InputError(
            f"{where(texts.index(None))} has several values of {name!r}, as a dynamic graph does. "
            "Export one moment, or the sum over time."
        )
    values = arcs.parse_weights(
        _stripped(texts), lambda edge: f"{where(edge)} ({name!r})", flags.decimal
    )
    if not flags.weight:
        arcs.refuse_times(name, values, path)
    for square in network.squares:
        cells = arcs.parse_weights(
            _stripped(square), lambda _: f"In the matrix of {path}", flags.decimal
        )
        matrix = cells.reshape(len(names), -1)
        pairs = matrices.pair_weights(matrix, names, path, flags.directed, True)
        low, high = np.triu_indices(len(names), 1)
        sources, targets, values = np.r_[sources, low], np.r_[targets, high], np.r_[values, pairs]
    called = "weight" if flags.weight or name in network.own_names else name
    return Arcs(names, sources, targets, values, called, network.min_weight)


def of_dicts(content: str, path: Path) -> Network | None:
    """The network of networkx's `write_edgelist`: two names and a dictionary on every line."""
    if "{" not in content:
        return None
    lines = [line for line in content.split("\n") if line.strip() and not re.match(COMMENT, line)]
    parts = [re.fullmatch(r"([^{]*[^{\s,;|])[\s,;|]+(\{.*\})\s*", line) for line in lines]
    if not (found := [part for part in parts if part]) or len(found) < len(parts):
        return None
    limits.check("edges", len(found), path)
    network = Network(["weight"], {"weight": "1"})
    for part in found:
        mark = next((mark for mark in "\t;|," if mark in part[1]), None)
        ends = [end.strip() for end in part[1].split(mark)]
        try:
            source, target = ends
            values = ast.literal_eval(re.sub(r"\bnp\.\w+\(", "(", part[2]))  # NumPy's scalars.
            texts = {str(name): lossless_text(value) for name, value in values.items()}
            network.add(source, target, texts)
        except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError):
            raise InputError(
                f"{path}: {part[0][:80]!r} is not two names and a dictionary of plain values. If "
                "names hold spaces, write the file with delimiter='\\t', or as GraphML."
            ) from None
    return network


def _stripped(texts: list[Any]) -> pd.Series:
    return pd.Series(texts, dtype=TEXT).str.strip()


def _weight_name(network: Network, path: Path, flags: Flags, unit: str) -> str | None:
    """The flag's or the only candidate. What the edges hold can only raise a doubt."""
    written = {name for *_, values in network.edges for name in values}
    if flags.events:
        return None
    if flags.weight:
        if not (known := sorted({*written, *network.candidates, *network.defaults})):
            raise InputError(f"The edges of {path} have no attributes. Leave out --weight.")
        return columns.find(flags.weight, known, path)
    if len(network.candidates) > 1:
        raise arcs.several_weights(network.candidates, path, unit)
    name = next(iter(network.candidates), None)
    if name != "weight" and "weight" in written:
        raise arcs.several_weights(["weight", str(name)], path, unit)
    if name in written or (name not in (None, "weight") and name in network.defaults):
        return name

    def is_numeric(other: str) -> bool:
        texts = [values[other] for *_, values in network.edges if values.get(other)]
        return bool(numerals.read(_stripped(texts)).is_number.all()) if texts else other in written

    if rivals := [n for n in sorted(written) if vocabulary.could_weigh(n) and is_numeric(n)]:
        raise arcs.several_weights(rivals, path, unit)
    if name and network.edges and unit == "weight":
        note(
            f"No edge of {path} has a weight written, so each weighs 1. Who is tied to whom is "
            "not protected; --events records that as a warning in privacy.json."
        )
    return name
