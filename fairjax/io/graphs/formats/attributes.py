"""Turns a graph whose edges have named attributes into arcs, with one attribute as the weight."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.hierarchy.topology import Roster
from fairjax.io.graphs import matrices, vocabulary, weighting
from fairjax.io.graphs.arcs import NO_ARCS, Arcs
from fairjax.io.graphs.flags import Flags
from fairjax.schema import columns
from fairjax.schema.cells import TEXT


class Edge(NamedTuple):
    """One edge or arc of a file.

    Attributes:
        source: The id of its first end.
        target: The id of its second end.
        attributes: The text of each attribute by name, or None if it has several values.
    """

    source: str
    target: str
    attributes: Mapping[str, str | None]


@dataclasses.dataclass
class Network:
    """What a file says, with its numbers still as text.

    Attributes:
        weight_candidates: The attributes that could be the weight, by the format and the file's
            declarations.
        defaults: The values that the format or the file gives an edge that lacks an attribute.
        nodes: Each node's label, if it has one, by its id.
        spare_labels: Labels, by id, that the format's rules passed over in `nodes`. A list of nodes
            may go by them all the same.
        edges: The edges.
        matrices: Weights between all pairs of nodes, each as the n * n texts of a matrix, by rows.
        min_weight: The least weight of a tie: 0 if pairs are listed whether they have a tie or not.
        standard_weight_names: What the format itself calls the weight.
    """

    weight_candidates: list[str]
    defaults: dict[str, str] = dataclasses.field(default_factory=dict)
    nodes: dict[str, str | None] = dataclasses.field(default_factory=dict)
    spare_labels: dict[str, str | None] = dataclasses.field(default_factory=dict)
    edges: list[Edge] = dataclasses.field(default_factory=list)
    matrices: list[list[str]] = dataclasses.field(default_factory=list)
    min_weight: float = 1.0
    standard_weight_names: tuple[str, ...] = ("weight",)

    def add_edge(self, source: str, target: str, attributes: Mapping[str, str | None]) -> None:
        """Adds an `Edge`, and either of its ends that is not yet a node."""
        self.nodes.setdefault(source)
        self.nodes.setdefault(target)
        self.edges.append(Edge(source, target, attributes))

    def attribute_names(self) -> set[str]:
        """The names of the attributes that are written on at least one edge."""
        return {name for edge in self.edges for name in edge.attributes}

    def node_names(self) -> list[str]:
        """The nodes' labels if they tell all nodes apart, and otherwise their ids."""
        labels = [label for label in self.nodes.values() if label]
        return labels if len(set(labels)) == len(self.nodes) else list(self.nodes)

    def node_names_for(self, roster: Roster) -> list[str]:
        """Names the nodes to match a public list, so that no node's name depends on another node.

        Args:
            roster: The public list of nodes.

        Returns:
            Each node's label if that is listed, and otherwise its id. An unlisted label stays where
            the id may be a mere count, since that could be another node's name on the list.
        """
        labels = [
            self.spare_labels.get(node_id) or label or node_id
            for node_id, label in self.nodes.items()
        ]
        are_labels_listed = roster.places(labels) >= 0
        is_roster_numbered = all(str(name).isdecimal() for name in roster.nodes)
        names = []
        for node_id, label, is_listed in zip(self.nodes, labels, are_labels_listed, strict=True):
            may_be_count = label.isdecimal() or (node_id.isdecimal() and not is_roster_numbered)
            names.append(label if is_listed or may_be_count else node_id)
        return names


def to_arcs(network: Network, path: Path, flags: Flags, roster: Roster | None, unit: str) -> Arcs:
    """Chooses the attribute that is the weight, and parses it.

    Args:
        network: What the file says.
        path: The file, for messages.
        flags: The user's flags.
        roster: The public list of nodes, if any. Here it only decides between labels and ids.
        unit: The unit of privacy: "weight", "event" or "edge".

    Returns:
        An arc for each edge, directed or not, and for each pair of nodes in a matrix.

    Raises:
        UndeclaredError: If the weight is in doubt, and flags would settle it.
        InputError: If an edge's weight is missing or invalid, or has several values.
    """
    if roster and not network.edges and not network.matrices:
        return NO_ARCS
    names = network.node_names_for(roster) if roster else network.node_names()
    index_by_id = {node_id: index for index, node_id in enumerate(network.nodes)}
    sources = np.array([index_by_id[edge.source] for edge in network.edges], int)
    targets = np.array([index_by_id[edge.target] for edge in network.edges], int)

    attribute = _choose_weight_attribute(network, path, flags, unit)
    if attribute is None:
        if network.matrices or not network.min_weight:
            raise InputError(f"{path} holds a matrix, which has no events. Leave out --events.")
        return Arcs(names, sources, targets)

    def where(edge: int) -> str:
        return f"In {path}, the edge from {names[sources[edge]]!r} to {names[targets[edge]]!r}"

    default = network.defaults.get(attribute, "")
    texts = [edge.attributes.get(attribute, default) for edge in network.edges]
    if None in texts:
        raise InputError(
            f"{where(texts.index(None))} has several values of {attribute!r}, as a dynamic graph "
            "does. Export one moment, or the sum over time."
        )
    weights = weighting.parse(
        _strip(texts), lambda edge: f"{where(edge)} ({attribute!r})", flags.decimal
    )
    if not flags.weight:
        weighting.refuse_times(attribute, weights, path)

    for matrix_texts in network.matrices:
        pair_sources, pair_targets = np.triu_indices(len(names), 1)
        sources = np.concatenate([sources, pair_sources])
        targets = np.concatenate([targets, pair_targets])
        weights = np.concatenate([weights, _parse_matrix(matrix_texts, names, path, flags)])

    is_declared_weight = flags.weight or attribute in network.standard_weight_names
    weight_name = "weight" if is_declared_weight else attribute
    return Arcs(names, sources, targets, weights, weight_name, network.min_weight)


def _parse_matrix(texts: list[str], names: list[str], path: Path, flags: Flags) -> np.ndarray:
    """The weight of each pair of nodes, in the order of `np.triu_indices`."""
    cells = weighting.parse(_strip(texts), lambda _: f"In the matrix of {path}", flags.decimal)
    matrix = cells.reshape(len(names), -1)
    return matrices.pair_weights(matrix, names, path, flags.directed, is_often_directed=True)


def _strip(texts: list[Any]) -> pd.Series:
    return pd.Series(texts, dtype=TEXT).str.strip()


def _choose_weight_attribute(network: Network, path: Path, flags: Flags, unit: str) -> str | None:
    """The flag's attribute, or else the only candidate; or None if each edge is one event.

    What the edges hold can refuse the file, but never chooses another attribute.
    """
    if flags.events:
        return None
    written = network.attribute_names()
    if flags.weight:
        known = sorted({*written, *network.weight_candidates, *network.defaults})
        if not known:
            raise InputError(f"The edges of {path} have no attributes. Leave out --weight.")
        return columns.find(flags.weight, known, path)

    candidates = network.weight_candidates
    if len(candidates) > 1:
        raise weighting.unchosen_weight_error(candidates, path, unit)
    attribute = candidates[0] if candidates else None
    if attribute != "weight" and "weight" in written:
        raise weighting.unchosen_weight_error(["weight", *candidates], path, unit)
    has_declared_default = attribute != "weight" and attribute in network.defaults
    if attribute in written or has_declared_default:
        return attribute

    # No edge has the candidate written, so other numbers on the edges may be the true weights.
    rivals = [
        name
        for name in sorted(written)
        if vocabulary.could_be_weight(name) and _holds_only_numbers(network, name)
    ]
    if rivals:
        raise weighting.unchosen_weight_error(rivals, path, unit)
    if attribute and network.edges and unit == "weight":
        note(
            f"No edge of {path} has a weight written, so each weighs 1. Who is tied to whom is "
            "not protected; --events records that as a warning in privacy.json."
        )
    return attribute


def _holds_only_numbers(network: Network, attribute: str) -> bool:
    """Whether an attribute is a number on every edge that gives it one value."""
    values = (edge.attributes.get(attribute) for edge in network.edges)
    texts = [text for text in values if text]
    return not texts or bool(weighting.are_numbers(_strip(texts)).all())
