"""The units of privacy, the terms that make sense for each, and what privacy.json says of them."""

import math
import re
from typing import Any, NamedTuple

import jax
import numpy as np

from fairjax.errors import InputError, note, suggest
from fairjax.privacy.noise import SECURE_NOISE

ROW = "row"  # The unit of a table's segments.
_NODES = "nodes and their names"
_MOST_EPSILON = 30
_MOST_DELTA = 1e-3


SIMULATION_WARNING = (
    "This is an experiment, not a private release: its noise comes from a seed, and whoever "
    "knows or guesses the seed can remove it."
)
ALTERED_WARNING = (
    "This is not a private release: its values or terms were changed after the noise was added, "
    "so nothing is known of what it protects."
)
EVENTS_WARNING = (
    "The edges come from a log of events, so an edge exists only because its two nodes met. Who "
    "met whom is exposed, and only how often they met is protected."
)
RANKING_WARNING = (
    "At this ε, ties among so many nodes would be lost in the noise, so only each node's number of "
    "ties was released. The tree ranks nodes by that number, and finds no communities: its flat "
    "clusters mean nothing. A larger ε, or --protect event, can find them."
)
NO_PRIVACY_WARNING = "This tree was built from the true weights, and protects nothing."


class Unit(NamedTuple):
    """What a release under one unit promises. `{s}` in a text stands for the sensitivity.

    Attributes:
        hides: What two neighbors differ in, in words for a reader who is no specialist.
        neighbors: The exact neighboring relation.
        protected: What privacy.json lists as protected.
        public: What privacy.json lists as public.
        exposed: What a reader might take for protected, and is not.
        mechanism: The name of the mechanism that adds the noise.
    """

    hides: str
    neighbors: str
    protected: tuple[str, ...]
    public: tuple[str, ...]
    exposed: tuple[str, ...]
    mechanism: str


UNITS = {
    "weight": Unit(
        hides="a change of up to {s} in the strength of the ties",
        neighbors=(
            "Two graphs are neighbors if they have the same nodes and edges, and their weights "
            "differ by at most {s} in total (L1 distance)."
        ),
        protected=("edge weights",),
        public=(_NODES, "which pairs of nodes are edges", "min_weight"),
        exposed=(
            "Who is in the data. Every name is shown.",
            "Who is tied to whom. The tree reflects the ties at any ε, however small.",
            "Large differences in strength. A very strong tie still looks strong.",
        ),
        mechanism="Laplace",
    ),
    "event": Unit(
        hides=(
            "any {s} row(s) of the file, or {s} of a row's count, even the first between two people"
        ),
        neighbors=(
            "Two graphs on the listed nodes are neighbors if one has up to {s} event(s) more or "
            "fewer than the other. An event adds at most 1 to the weight of any one pair."
        ),
        protected=("any one event, and whether it was a pair's only one",),
        public=(_NODES,),
        exposed=(
            "Who is on the list. Every name is shown.",
            "Whatever takes many rows, such as a long contact that a sensor logged every few "
            "seconds. Two people who share many rows are likely to stand close.",
            "A person as a whole, and so the group that they belong to.",
        ),
        mechanism="discrete Laplace on every pair",
    ),
    "edge": Unit(
        hides="whether any two people are tied at all, and how strongly",
        neighbors=(
            "Two graphs on the listed nodes are neighbors if they differ in one pair alone: in its "
            "weight, by any amount, or in whether it is tied at all."
        ),
        protected=("whether any one pair is tied", "its weight"),
        public=(_NODES,),
        exposed=(
            "Who is on the list. Every name is shown.",
            "A person's ties taken together: their group, and how many ties they have.",
            "What can be guessed of one tie from all the others, as from shared friends.",
        ),
        mechanism="randomized response on every pair, or discrete Laplace on degrees",
    ),
    "person": Unit(
        hides="everything about any one person, including whether they are in the data",
        neighbors=(
            "Two tables are neighbors if one has all the rows of one more person than the other."
        ),
        protected=("all rows of any one person, and whether they are there",),
        public=("items and their names",),
        exposed=(
            "The list of items. Every name is shown.",
            "What many people have in common. That is what the tree is meant to show.",
            "Someone who stands under several ids. Each id is protected on its own.",
        ),
        mechanism="discrete Laplace on every pair of items",
    ),
    ROW: Unit(
        hides="everything about any one row, including whether it is in the table",
        neighbors="Two tables are neighbors if one has one row more than the other.",
        protected=("all values of any one row, and whether it is there",),
        public=("the schema: the columns, their bounds and their categories",),
        exposed=(
            "The schema. Its columns, bounds and categories are shown as they were given.",
            "What many people have in common. That is what the segments are meant to show.",
            "Someone who has several rows. Each row is protected on its own.",
        ),
        mechanism="discrete Gaussian on counts and clipped sums",
    ),
}
_MEETING = UNITS["event"]._replace(
    hides="any {s} meeting(s), however long, even the first between two people",
    neighbors=(
        "Two logs on the listed nodes are neighbors if one has all the rows of up to {s} more "
        "meeting(s). A meeting is a longest run of one pair's rows, each at most {gap} seconds "
        "after the one before."
    ),
    protected=("any one meeting, and whether it was a pair's only one",),
    exposed=(
        UNITS["event"].exposed[0],
        "Many meetings of one pair. Two people who meet often are likely to stand close.",
        "A gathering of three or more as a whole. It is one meeting for each pair in it.",
        UNITS["event"].exposed[-1],
    ),
)
_PERSON_IN_TABLE = UNITS["person"]._replace(
    public=UNITS[ROW].public,
    exposed=(*UNITS[ROW].exposed[:2], UNITS["person"].exposed[-1]),
    mechanism=f"each person's first row; {UNITS[ROW].mechanism}",
)
_ROW_OF_TOPICS = UNITS[ROW]._replace(
    public=("the column's name", "the sentence encoder or the vectors' size", "the vocabulary"),
    exposed=(
        "The column's name, and the public words that name the topics.",
        "What many people have written about. That is what the topics are meant to show.",
        UNITS[ROW].exposed[-1],
    ),
)
_PERSON_OF_TOPICS = _PERSON_IN_TABLE._replace(
    public=_ROW_OF_TOPICS.public,
    exposed=(*_ROW_OF_TOPICS.exposed[:2], UNITS["person"].exposed[-1]),
)
# What a release is of, and its units by name.
_UNITS_OF_SUBJECT = {
    "table": {ROW: UNITS[ROW], "person": _PERSON_IN_TABLE},
    "topics": {ROW: _ROW_OF_TOPICS, "person": _PERSON_OF_TOPICS},
    "graph": UNITS,
}
_GRAPH_UNITS = tuple(name for name in UNITS if name != ROW)


class Terms(NamedTuple):
    """The promise that one release makes.

    Attributes:
        unit: The unit of privacy, a key of `UNITS`.
        epsilon: The ε of (ε, δ)-differential privacy. In a simulation it may be traced.
        sensitivity: How much weight, or how many events, two neighbors may differ by.
        delta: The δ of (ε, δ)-differential privacy.
        meeting_gap: Under "event", the gap in seconds that ends a meeting, if events are meetings.
    """

    unit: str
    epsilon: Any
    sensitivity: float = 1.0
    delta: float = 0.0
    meeting_gap: float | None = None

    @property
    def counted_unit(self) -> str:
        """The unit as a budget names it. Releases under different names don't add up."""
        return self.unit if self.meeting_gap is None else f"meeting ({self.meeting_gap:g} s)"


def checked_terms(
    unit: str | None, epsilon: Any, sensitivity: Any = 1.0, delta: Any = 0.0
) -> Terms:
    """Checks the terms of a graph's release.

    Args:
        unit: What to protect: "weight", "event", "edge" or "person".
        epsilon: The ε of (ε, δ)-differential privacy, which may be traced if there is no δ.
        sensitivity: How much weight, or how many events, to hide.
        delta: The δ of (ε, δ)-differential privacy; only for "weight" and "person".

    Returns:
        The terms, with plain floats for all numbers that are not traced.

    Raises:
        InputError: If there is no mechanism for these terms.
    """
    if unit is None:
        raise InputError(
            "Say what to hide, with --protect (protect= in Python):\n"
            "  weight  only how strong the ties are; it publishes who is tied to whom\n"
            "  event   any one row of a log, such as a call; needs --nodes\n"
            "  edge    whether any two people are tied at all; needs --nodes\n"
            "  person  all about any one person, in a tree of items; needs --nodes"
        )
    if unit not in _GRAPH_UNITS:
        nearest = suggest(str(unit), _GRAPH_UNITS)
        raise InputError(f"There is no unit {unit!r} to protect. {nearest}")
    check_epsilon(epsilon, sensitivity)
    delta = checked_delta(delta)
    if delta and unit not in ("person", "weight"):
        raise InputError(f"--delta is for --protect person or weight. Under {unit}, leave it out.")
    if 1e-4 < delta <= _MOST_DELTA:
        note(
            f"δ = {delta:g} is large. It should be far below 1 / the number of people, as 1e-6 is."
        )
    if unit == "event" and sensitivity % 1:
        raise InputError(
            f"sensitivity is {sensitivity}, and under --protect event it counts events. Give a "
            "whole number."
        )
    if unit in ("edge", "person") and sensitivity != 1:
        raise InputError(
            f"--protect {unit} hides {UNITS[unit].hides}, so it takes no --sensitivity. Leave "
            "it out."
        )
    if delta and isinstance(epsilon, jax.core.Tracer):
        raise InputError("With a delta, ε can't be traced. Loop over its values.")
    if not isinstance(epsilon, jax.core.Tracer):
        epsilon = float(np.asarray(epsilon))
    return Terms(unit, epsilon, float(sensitivity), delta)


def check_private(terms: Terms) -> None:
    """Refuses terms so weak that a release under them may not be called private."""
    if terms.epsilon > _MOST_EPSILON:
        raise InputError(
            f"ε = {terms.epsilon:g} protects nothing. Give {_MOST_EPSILON} or less, such as 1. A "
            "tree that needs no privacy has --no-privacy, and needs no budget."
        )
    if terms.delta > _MOST_DELTA:
        raise InputError(
            f"δ = {terms.delta:g} would allow that share of people to be exposed. Give "
            f"{_MOST_DELTA:g} or less, and far below 1 / the number of people, such as 1e-6."
        )


def check_epsilon(epsilon: Any, sensitivity: Any) -> None:
    """Refuses an ε or a sensitivity for which no noise is defined."""
    for name, value in (("epsilon", epsilon), ("sensitivity", sensitivity)):
        if isinstance(value, jax.core.Tracer):
            continue
        if not (_is_number(value) and 0 < value < math.inf):
            raise InputError(f"{name} is {value}. Give one finite number above zero, such as 1.")
    if not isinstance(epsilon, jax.core.Tracer):
        scale = float(sensitivity) / float(epsilon)
        if not 1e-300 < scale < 1e300:
            raise InputError(
                f"sensitivity / epsilon is {scale}, too extreme a scale for noise. Bring the two "
                "closer together."
            )


def checked_delta(delta: Any) -> float:
    """Returns δ as a float, where None means 0, and refuses a δ outside [0, 1)."""
    if delta is not None and not (_is_number(delta) and 0 <= delta < 1):
        raise InputError(f"delta is {delta}. Give a number from 0 to under 1, such as 1e-6.")
    return float(delta or 0)


def missing_nodes(unit: str) -> InputError:
    """Makes the error that says why this unit needs a public list of nodes."""
    kind = "items" if unit == "person" else "nodes"
    return InputError(
        f"--protect {unit} needs --nodes, a public list of the {kind}. Every name goes into the "
        "tree, so a name taken from the data would give away that it has a row there. List them "
        "from a source that is public, such as a roster or a catalogue."
    )


def _is_number(value: Any) -> bool:
    number = np.asarray(value)
    return not number.shape and number.dtype.kind in "iuf"


def statement(
    terms: Terms, noise_source: str, is_intact: bool, release_id: str | None, subject: str = "graph"
) -> dict[str, Any]:
    """States the guarantee of anything that is computed from a release.

    Args:
        terms: The terms under which the noise was added.
        noise_source: `noise.SECURE_NOISE` or `noise.SIMULATED_NOISE`.
        is_intact: Whether the noise was secure, and the release has not been changed since.
        release_id: The release's id, which a budget records too.
        subject: What the release is of: "graph", "table" or "topics".

    Returns:
        The content of privacy.json.
    """
    gap = terms.meeting_gap
    unit = _UNITS_OF_SUBJECT[subject][terms.unit] if gap is None else _MEETING
    warning = ALTERED_WARNING if noise_source == SECURE_NOISE else SIMULATION_WARNING
    return {
        "private": is_intact,
        "unit": terms.unit,
        **({} if gap is None else {"meeting_gap": gap}),
        "release_id": release_id,
        "epsilon": float(terms.epsilon),
        "delta": terms.delta,
        "sensitivity": terms.sensitivity,
        "neighboring_relation": unit.neighbors.format(
            s=f"{terms.sensitivity:g}", gap=f"{gap or 0:g}"
        ),
        "protected": [*unit.protected] if is_intact else [],
        "public": [*unit.public],
        "mechanism": unit.mechanism.replace("Laplace", "Gaussian" if terms.delta else "Laplace"),
        "noise_source": noise_source,
        "composition": "Each further release of these data spends its own epsilon; they add up.",
        "warning": None if is_intact else warning,
    }


def subject_of(privacy: dict[str, Any]) -> str:
    """Tells what a privacy.json is of: "graph", "table" or "topics"."""
    for subject in "table", "topics":
        if privacy.get("public") == [*_UNITS_OF_SUBJECT[subject][ROW].public]:
            return subject
    return "graph"


def unit_of(privacy: dict[str, Any]) -> Unit | None:
    """Looks up the unit that a privacy.json promises; None if it promises nothing."""
    if "meeting_gap" in privacy:
        return _MEETING
    return _UNITS_OF_SUBJECT[subject_of(privacy)].get(privacy.get("unit") or "")


def warnings(privacy: dict[str, Any]) -> list[str]:
    """Lists the warnings in a privacy.json, which must be shown with its tree."""
    return [text for key, text in privacy.items() if key.endswith("warning") and text]


def hidden(privacy: dict[str, Any]) -> str:
    """Says what the noise hides under a privacy.json, as the end of a sentence."""
    count = privacy["sensitivity"]
    unit = unit_of(privacy)
    assert unit
    words = unit.hides.format(s=f"{count:g}")
    return re.sub(r"1 (\w+)\(s\)", r"one \1", words) if count == 1 else words.replace("(s)", "s")


def without_privacy() -> dict[str, Any]:
    """Returns the privacy.json of a tree that was built on true weights."""
    return {
        "private": False,
        "unit": None,
        "release_id": None,
        "epsilon": None,
        "sensitivity": None,
        "neighboring_relation": None,
        "protected": [],
        "public": ["nodes and their names", "which pairs of nodes are edges", "edge weights"],
        "noise_source": None,
        "method": "no-privacy",
        "warning": NO_PRIVACY_WARNING,
    }
