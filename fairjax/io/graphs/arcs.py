"""What every format is read into: arcs, each with a weight that is parsed on its own."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.hierarchy.graph import Graph, from_edges
from fairjax.hierarchy.topology import Roster
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.schema import columns, numerals
from fairjax.schema.cells import TEXT

_UNIX_SECONDS = 6e8, 2.2e9  # From 1989 to 2039.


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
        nodes, (ends, stays) = roster.nodes, roster.filter(arcs.names, ends)
        weights = weights[stays]
    elif not len(nodes):
        raise InputError(
            f"{source} is empty of edges, so it has no nodes. Add a row for each edge."
        )
    is_one_tie = arcs.is_mirrored and unit == "weight" and not flags.directed
    directed = False if is_one_tie else flags.directed
    how: Any = {"directed": directed, "from_events": is_log or unit != "weight"}
    graph = from_edges(nodes, ends[0], ends[1], weights, arcs.min_weight, **how)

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
        suspects = [*itertools.compress(suspects, roster.places(suspects) < 0)]
    known = {*names, *map(str, roster.nodes if roster else ())} if suspects else set()
    for name in suspects:
        parts = {part.strip(" '\"[](){}") for part in re.split(r"[,;|]|\band\b", name)} - {""}
        addresses = {*re.findall(r"[\w.+-]+@[\w.-]+", name.lower())}
        has_semicolon = ";" in name and len(parts) > 1
        is_spaced = has_semicolon and "; " in name
        if is_spaced or max(len(addresses), len(parts & known) + has_semicolon) > 1:
            raise InputError(
                f"In {source}, {name[:80]!r} is a list of names. Write a row for each of them. If "
                "it is one name after all, put it on the list of --nodes."
            )


def parse_weights(
    texts: pd.Series,
    where: Callable[[int], str],
    decimal: str | None,
    separator: str | None = None,
    may_lack: bool = False,
) -> np.ndarray:
    """[m] finite numbers, zero or more, each of which depends on its own text alone.

    Args:
        texts: [m] as written.
        where: The place of one of them, for a message.
        decimal: The mark that the user gave. Without one, a number that has two readings, as
            1,500 does, takes the comma between semicolons and the point anywhere else.
        separator: What parted the file's cells.
        may_lack: Give NaN for a weight that is not written, and not an error.
    """
    readings, mark = numerals.read(texts), decimal or ("," if separator == ";" else ".")
    weights = readings.under(mark)
    if (bad := ~(weights >= 0) & ~(may_lack & numerals.is_blank(texts))).any():
        at = int(bad.argmax())
        raise InputError(
            f"{where(at)}: the weight is {' '.join(texts.iloc[at].split()) or 'missing'}. Give a "
            "finite number, zero or more."
        )
    if readings.is_ambiguous.any():
        _doubt_mark(texts, readings, mark, bool(decimal), where)
    return weights


def are_times(numbers: np.ndarray) -> bool:
    """Whether all could be Unix times, in seconds or in thousandths, millionths or billionths."""
    low, high = _UNIX_SECONDS
    scaled = (numbers / 1000.0**power for power in range(4))
    return bool(len(numbers)) and any(((low < each) & (each < high)).all() for each in scaled)


def are_numbers(texts: pd.Series) -> np.ndarray:
    """[m] whether each text is a number."""
    return numerals.read(texts.astype(TEXT)).is_number


def refuse_times(name: str, weights: np.ndarray, source: object) -> None:
    """Questions a column or attribute that no flag named."""
    if columns.plain(name) != "weight" and are_times(weights):
        raise UndeclaredError(
            f"In {source}, {called(name)} could hold weights or times. It looks like times, "
            f"so that each row is one event (else say --weight={name}).",
            is_evident=not name.isdecimal(),
            events=True,
        )


def several_weights(names: list[str], source: object, unit: str) -> InputError:
    """The refusal for columns or attributes that could be the weight, though nothing says so."""
    kinds = (vocabulary.COUNT, vocabulary.AMOUNT)
    fitting = [name for kind in kinds for name in names if vocabulary.says(kind, name)]
    fitting += [name for name in names if not vocabulary.says(vocabulary.DISTANCE, name)]
    if not fitting:
        return distances(names[0], source)
    if unit == "event" and not vocabulary.says(vocabulary.COUNT, fitting[0]):
        return not_counts(fitting[0], source)
    return UndeclaredError(
        f"In {source}, {' or '.join(map(called, names))} could be the weight (else count each "
        "row once, with --events).",
        is_evident=len(names) == 1,
        weight=fitting[0],
    )


def _doubt_mark(
    texts: pd.Series,
    readings: numerals.Readings,
    mark: str,
    is_given: bool,
    where: Callable[[int], str],
) -> None:
    only = {".": np.isnan(readings.comma), ",": np.isnan(readings.point)}
    shown = {each for each, is_only in only.items() if (is_only & readings.is_number).any()}
    is_usual = mark == "." and not texts[readings.is_ambiguous].str.contains(",").any()
    at = int(readings.is_ambiguous.argmax())
    small, large = sorted((readings.point[at], readings.comma[at]))
    reason = f"{where(at)}: {texts.iloc[at]!r} could be {large:g} or {small:.3f}."
    if is_given:
        if shown - {mark}:
            note(
                f"{reason} It was read as --decimal says, though other weights have the other mark."
            )
    elif shown != {mark} and (shown or not is_usual):
        likely = ("." if readings.votes.sum() > 0 else ",") if readings.votes.sum() else mark
        word, other = ("point", "comma") if likely == "." else ("comma", "point")
        raise UndeclaredError(
            f"{reason} The decimal mark may be the {word} (else say --decimal={other}).",
            is_evident=bool(readings.votes.sum()),
            decimal=likely,
        )
    elif not shown and texts.str.fullmatch("[0-9]+").any():
        note(f"{reason} Took the point for a decimal mark. If it is none, give --decimal=comma.")
