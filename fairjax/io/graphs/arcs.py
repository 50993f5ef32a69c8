"""Arcs, which every format is read into, and the step from arcs to a graph.

An arc is one row or entry of a file, from a source to a target. The graph is undirected, and has
one edge for all the arcs between two nodes.
"""

import dataclasses
import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairjax.errors import InputError, note
from fairjax.hierarchy.graph import Graph, from_edges
from fairjax.hierarchy.topology import Roster
from fairjax.io.graphs import meetings, vocabulary, weighting
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.schema import columns


class Arcs(NamedTuple):
    """A file's rows, or a matrix's pairs.

    Attributes:
        names: The names of the nodes.
        sources: [m] the index in `names` of each arc's source.
        targets: [m] the index in `names` of each arc's target.
        weights: [m] the weights, or None if each arc is one event.
        weight_name: The column or attribute that was taken for the weights. It stays "weight" if a
            flag chose it, so that its name is not questioned.
        min_weight: The least weight of a tie: 0 if pairs are listed whether they have a tie or not.
        is_mirrored: Whether the file lists each tie in both directions.
        is_declared: Whether the file itself says how it is read, whatever rows it has.
        seconds: [m] each arc's time, if they are to be merged into meetings.
    """

    names: Sequence[str]
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    weight_name: str = "weight"
    min_weight: float = 1.0
    is_mirrored: bool = False
    is_declared: bool = True
    seconds: np.ndarray | None = None


NO_ARCS = Arcs([], np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def to_graph(
    arcs: Arcs, file: object, roster: Roster | None, flags: Flags, unit: str, private: bool
) -> Graph:
    """Builds the graph of the arcs that join listed nodes.

    Args:
        arcs: What was read.
        file: What messages call the file.
        roster: The public list of nodes. Without one, the nodes are those that the file names.
        flags: The user's flags, of which `directed` and `gap` are used.
        unit: The unit of privacy that the file is read for: "weight", "event" or "edge".
        private: Whether to refuse a file whose ties all seem to be written twice.

    Returns:
        The graph. Its `refusals` name the units under which it may not be released.

    Raises:
        InputError: If the weights are distances or don't suit the unit, a name is a list of names,
            or there are no nodes.
    """
    is_event_log = arcs.weights is None
    _check_weight_name(arcs, file, unit)
    refuse_lists(arcs.names, file, roster)

    nodes: Sequence[Hashable] = arcs.names
    ends = np.array([arcs.sources, arcs.targets])
    weights = np.ones(ends.shape[1]) if arcs.weights is None else arcs.weights
    is_listed: Any = slice(None)
    if roster:
        nodes = roster.nodes
        ends, is_listed = roster.filter(arcs.names, ends)
        weights = weights[is_listed]
    elif not len(nodes):
        raise InputError(f"{file} is empty of edges, so it has no nodes. Add a row for each edge.")

    # Mirroring depends on which arcs there are, and that is public only under the unit "weight".
    directed = flags.directed
    if arcs.is_mirrored and unit == "weight" and not flags.directed:
        directed = False
    if flags.gap is not None and len(weights):
        if arcs.seconds is None:
            raise InputError(f"{file} is no log with a row for each contact. Leave out --time.")
        ends = meetings.merged(ends, arcs.seconds[is_listed], flags.gap)
        weights = np.ones(ends.shape[1])
        directed = True  # Both directions are in one meeting already.
    graph = from_edges(
        nodes,
        ends[0],
        ends[1],
        weights,
        arcs.min_weight,
        directed=directed,
        from_events=is_event_log or unit != "weight",
    )
    if private and graph.refusals:
        raise UndeclaredError(
            f"In {file}, most pairs stand alike in both directions. Perhaps each is one tie, "
            "written twice (else say --directed, to add the two up).",
            directed=False,
        )

    return dataclasses.replace(
        graph,
        topology=dataclasses.replace(graph.topology, from_events=is_event_log),
        is_listed=bool(roster),
        meeting_gap=flags.gap,
        refusals={**_refusals_of_other_units(arcs, file, unit, directed), **graph.refusals},
    )


def _check_weight_name(arcs: Arcs, file: object, unit: str) -> None:
    """Refuses weights whose name doesn't suit a tree or the unit, or notes what was taken."""
    name = arcs.weight_name
    if vocabulary.says(vocabulary.DISTANCE, name):
        raise weighting.distance_error(name, file)
    if unit == "event" and not vocabulary.says(vocabulary.COUNT, name):
        raise weighting.not_counts_error(name, file)
    if arcs.seconds is not None:
        return
    if arcs.weights is None:
        note("With no weights, each row counts as one event, and a pair's weight is its count.")
    elif columns.plain(name) != "weight" and not name.isdecimal():
        note(f"Took {name!r} as the weight.")


def _refusals_of_other_units(
    arcs: Arcs, file: object, unit: str, directed: bool | None
) -> dict[str, str]:
    """The stricter units that a reading for `unit` does not serve, each with its remedy.

    A graph may be released under another unit than it was read for. A reading for "weight" takes
    the rows to be public, so it serves a unit that hides ties only if no row decided the layout,
    and no two directions were averaged. The unit "event" also needs weights that are counts.
    """
    averages_directions = directed is False and arcs.weights is not None
    can_hide_ties = unit != "weight" or (arcs.is_declared and not averages_directions)
    are_counts = vocabulary.says(vocabulary.COUNT, arcs.weight_name)
    serves = {"edge": can_hide_ties, "event": can_hide_ties and are_counts}
    return {
        other: f'Read {file} for this unit, with io.read_graph(..., nodes=, protect="{other}").'
        for other, is_served in serves.items()
        if not is_served
    }


def refuse_lists(names: Sequence[str], file: object, roster: Roster | None) -> None:
    """Refuses a node's name that is really a list of names, such as a message's recipients.

    Such a list would be published as one name, or left out as the name of a stranger.

    Args:
        names: The distinct names in the file.
        file: What messages call the file.
        roster: The public list of nodes, if any. A name on it is never refused.
    """
    suspects = [name for name in names if re.search(r"[,;|]|@.*@", name)]
    if roster:
        suspects = list(itertools.compress(suspects, roster.places(suspects) < 0))
    if not suspects:
        return
    known_names = set(names)
    if roster:
        known_names.update(str(node) for node in roster.nodes)
    for name in suspects:
        if _is_list_of_names(name, known_names):
            raise InputError(
                f"In {file}, {name[:80]!r} is a list of names. Write a row for each of them. If "
                "it is one name after all, put it on the list of --nodes."
            )


def _is_list_of_names(name: str, known_names: set[str]) -> bool:
    """Whether a name has several e-mail addresses, or parts that are themselves names."""
    addresses = set(re.findall(r"[\w.+-]+@[\w.-]+", name.lower()))
    parts = {part.strip(" '\"[](){}") for part in re.split(r"[,;|]|\band\b", name)} - {""}
    known_parts = parts & known_names
    if len(addresses) > 1 or len(known_parts) > 1:
        return True
    # One name may hold a comma, as "Valjean, Jean" does, but seldom a semicolon.
    return ";" in name and len(parts) > 1 and ("; " in name or bool(known_parts))
