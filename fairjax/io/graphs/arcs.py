"""What every format is read into, and the graph that it makes on the list of nodes."""

import dataclasses
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fairjax import columns
from fairjax.errors import InputError, note
from fairjax.hierarchy.graph import Graph, from_edges
from fairjax.hierarchy.roster import Roster
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.flags import Flags, UndeclaredError


class Arcs(NamedTuple):
    """A file's rows, or a matrix's pairs.

    Attributes:
        names: Of the nodes.
        sources: [m] indices among them.
        targets: [m] likewise.
        weights: [m], or None if each arc is one event.
        weight_name: The column or attribute of the weights, if no flag chose it.
        min_weight: 0 if pairs are listed whether they have a tie or not.
        is_mirrored: Whether the format lists each tie in both directions.
        is_declared: Whether the file itself says how it is read, whatever rows it has.
    """

    names: Sequence[str]
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    weight_name: str = "weight"
    min_weight: float = 1.0
    is_mirrored: bool = False
    is_declared: bool = True


NONE = Arcs([], np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def to_graph(
    arcs: Arcs, source: object, roster: Roster | None, flags: Flags, unit: str, private: bool
) -> Graph:
    """The graph of the arcs that join listed nodes, which knows the units that it may not serve."""
    name, is_log = arcs.weight_name, arcs.weights is None
    if vocabulary.says(vocabulary.DISTANCE, name):
        raise distances(name, source)
    are_counts = vocabulary.says(vocabulary.COUNT, name)
    if unit == "event" and not are_counts:
        raise not_counts(name, source)
    if is_log:
        note("With no weights, each row counts as one event, and a pair's weight is its count.")
    elif columns.plain(name) != "weight" and not name.isdecimal():
        note(f"Took {name!r} as the weight.")
    refuse_lists(arcs.names, source, roster)

    nodes: Sequence[Hashable] = arcs.names
    ends = np.array([arcs.sources, arcs.targets])
    weights = np.ones(ends.shape[1]) if arcs.weights is None else arcs.weights
    if roster:
        nodes, (ends, stays) = roster.nodes, roster.listed(arcs.names, ends)
        weights = weights[stays]
    elif not len(nodes):
        raise InputError(
            f"{source} is empty of edges, so it has no nodes. Add a row for each edge."
        )
    directed = (
        False if arcs.is_mirrored and unit == "weight" and not flags.directed else flags.directed
    )
    from_events = is_log or unit != "weight"
    graph = from_edges(
        nodes,
        ends[0],
        ends[1],
        weights,
        arcs.min_weight,
        directed=directed,
        from_events=from_events,
    )

    if private and graph.refusals:
        raise UndeclaredError(
            f"In {source}, most pairs stand alike in both directions. Perhaps each is one tie, "
            "written twice (else say --directed, to add the two up).",
            directed=False,
        )

    # It may be released under another unit than it was read for.
    is_fit = unit != "weight" or (arcs.is_declared and (directed is not False or is_log))
    refusals = {
        other: f'Read {source} for this unit, with io.read_graph(..., nodes=, protect="{other}").'
        for other, holds in (("edge", is_fit), ("event", is_fit and are_counts))
        if not holds
    }
    topology = dataclasses.replace(graph.topology, from_events=is_log)
    refusals |= graph.refusals
    return dataclasses.replace(graph, topology=topology, is_listed=bool(roster), refusals=refusals)


def called(name: str) -> str:
    """A column or an attribute, in a message."""
    return f"column {name}" if name.isdecimal() else repr(name)


def not_counts(name: str, source: object) -> UndeclaredError:
    """A duration or a time that was taken for a count would let one event add any amount."""
    return UndeclaredError(
        f"In {source}, nothing says that {called(name)} counts events. Perhaps each row is one "
        f"event (else say --weight={name}).",
        is_evident=True,
        events=True,
    )


def distances(name: str, source: object) -> InputError:
    """No flag is offered as the answer, since none makes a right tree of distances."""
    return InputError(
        f"In {source}, {name!r} is a distance. {AS_SIMILARITIES} Then name the column with "
        "--weight, or give --events to weigh all ties alike."
    )


AS_SIMILARITIES = (
    "Weights are similarities, so the tree would join the farthest nodes first. Convert distances "
    "beforehand, say to exp(-d / s) with a scale s that is publicly known."
)


def refuse_lists(names: Sequence[str], source: object, roster: Roster | None) -> None:
    """A list of recipients would be published as one name, or left out as a stranger's."""
    suspects = [name for name in names if re.search(r"[,;|]|@.*@", name)]
    if roster:
        suspects = [
            name for name, at in zip(suspects, roster.places(suspects), strict=True) if at < 0
        ]
    known = {*names, *map(str, roster.nodes if roster else ())} if suspects else set()
    for name in suspects:
        parts = {part.strip(" '\"[](){}") for part in re.split(r"[,;|]|\band\b", name)} - {""}
        addresses = {*re.findall(r"[\w.+-]+@[\w.-]+", name.lower())}
        has_semicolon = ";" in name and len(parts) > 1
        if max(len(addresses), len(parts & known) + has_semicolon) > 1 or (
            has_semicolon and "; " in name
        ):
            raise InputError(
                f"In {source}, {name[:80]!r} is a list of names. Write a row for each of them. If "
                "it is one name after all, put it on the list of --nodes."
            )
