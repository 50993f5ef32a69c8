"""Tells what a column or an attribute holds from its name alone.

The patterns match names in lower case, with a space between words.
"""

import re
from collections.abc import Sequence

from fairjax.schema import columns

EndPatterns = Sequence[tuple[str, str]]  # Pairs of patterns, for a source's and a target's name.

# A word for a node, which may stand beside a role, as in "source id" or "user 1".
_NODE = (
    "(?: ?(?:node|vertex|id|name|person|user|member|character|actor|author|employee|student"
    "|item|word|gene|protein|account|airport|station|e ?mail|address|number|code) ?)"
)
_ROLES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "(?:dst|dest|tgt|trg)"),
    ("who", "whom"),
    ("(?:source|origin)", "dest(?:ination)?"),
    ("sender", "(?:receiver|recipient)"),
    ("ego", "alter"),
    ("caller", "(?:callee|called|receiver|recipient)"),
)
# Names that plainly are those of an edge's two ends.
PLAIN_ENDS = [
    (f"{_NODE}?{source}{_NODE}{{0,2}}", f"{_NODE}?{target}{_NODE}{{0,2}}")
    for source, target in _ROLES
]
# Names of the two ends, such as user1 and user2, that could also be the names of two nodes.
TERSE_ENDS = [
    *(
        (f"{_NODE}{{1,2}}{first}", f"{_NODE}{{1,2}}{second}")
        for first, second in (("1", "2"), ("a", "b"), ("u", "v"), ("i", "j"))
    ),
    ("i", "j"),
    ("u", "v"),
    ("head", "tail"),
]

# The header of a list of nodes.
NODE_LIST = re.compile(rf"(.* )?{_NODE}s?")
TIME = re.compile(
    r"t|ts|time|day|year|when|epoch|start|end|(start|end|unix|event) ?time|created|updated"
    r"|(.* )?(time ?stamp|date|date ?time)( .*)?|.* (at|on|ts)"
)
# An id of the row itself. An empty name is one too, as pandas gives its index none.
ROW_ID = re.compile(r"(edge ?|row ?)?(id|key|index)|networkx key|label|unnamed: \d+|.* id|")
# A weight that counts events, so that one more event adds one to it.
COUNT = re.compile(
    r"weights?|w|n|freq(uency)?|(.* )?counts?|(n|num|count|(number|no\.?) of) .+"
    r"|events|calls|messages|e?mails|meetings|contacts|interactions"
)
# Any weight: a count, or another amount that grows with the strength of a tie.
AMOUNT = re.compile(rf"{COUNT.pattern}|values?|strength|similarity|duration|minutes|seconds")
DISTANCE = re.compile(r"(.* )?(dist|distances?|dissimilarity|km|miles|length)( .*)?")
# A trait of one person, as in a table of records.
MEASURE = re.compile(
    r"(.* )?(age|income|salary|wage|pay|loan|amount|price|balance|height|hours|months|years|score"
    r"|sex|gender|race)"
)


def says(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a name fits a pattern such as `TIME`, however its words are cased and joined."""
    return bool(pattern.fullmatch(columns.words(name).lstrip("#% ")))


def is_total(name: str) -> bool:
    """Whether a name, such as "Total", marks a row or column of sums."""
    return bool(re.fullmatch(r"(grand )?(totals?|sum|all)\s*:?", name.lower()))


def could_be_weight(name: str) -> bool:
    """Whether a column of this name could hold weights: it names neither times nor ids."""
    return not (says(TIME, name) or says(ROW_ID, name))


def could_be_end(name: str) -> bool:
    """Whether a column of this name could hold nodes: it names no time, amount or trait."""
    other_kinds = (TIME, AMOUNT, DISTANCE, MEASURE)
    return bool(name) and not any(says(kind, name) for kind in other_kinds)


def named_ends(
    names: Sequence[str], pairs: EndPatterns = (*PLAIN_ENDS, *TERSE_ENDS)
) -> tuple[int, int] | None:
    """Finds two names such as source and target in a header.

    Args:
        names: The header's cells.
        pairs: The patterns of the two ends' names, in order of preference.

    Returns:
        The positions, from 0, of the source and the target; or None if no pair of patterns fits.
    """
    plain_names = [columns.plain(name.replace(".", " ")).lstrip("#%") for name in names]

    def position_of(pattern: str) -> int | None:
        for position, name in enumerate(plain_names):
            if re.fullmatch(pattern, name):
                return position
        return None

    for source_pattern, target_pattern in pairs:
        source = position_of(source_pattern)
        target = position_of(target_pattern)
        if source is not None and target is not None:
            return source, target
    return None
