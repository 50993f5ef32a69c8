"""What the names of columns and attributes say that they hold."""

import re
from collections.abc import Sequence

from fairjax.schema import columns

_NODE = (
    "(?: ?(?:node|vertex|id|name|person|user|member|character|actor|author|employee|student"
    "|item|word|gene|protein|account|airport|station|e ?mail|address|number|code) ?)"
)
_ROLES = (
    *(("source", "target"), ("from", "to"), ("src", "(?:dst|dest|tgt|trg)"), ("who", "whom")),
    ("(?:source|origin)", "dest(?:ination)?"),
    ("sender", "(?:receiver|recipient)"),
    ("ego", "alter"),
    ("caller", "(?:callee|called|receiver|recipient)"),
)
# Patterns of the two ends' names. The terse ones, such as user1 and user2, could be nodes too.
PLAIN_ENDS = [(f"{_NODE}?{a}{_NODE}{{0,2}}", f"{_NODE}?{b}{_NODE}{{0,2}}") for a, b in _ROLES]
TERSE_ENDS = [
    *((f"{_NODE}{{1,2}}{a}", f"{_NODE}{{1,2}}{b}") for a, b in ("12", "ab", "uv", "ij")),
    *(("i", "j"), ("u", "v"), ("head", "tail")),
]

NODE_LIST = re.compile(rf"(.* )?{_NODE}s?")
TIME = re.compile(
    r"t|ts|time|day|year|when|epoch|start|end|(start|end|unix|event) ?time|created|updated"
    r"|(.* )?(time ?stamp|date|date ?time)( .*)?|.* (at|on|ts)"
)
ROW_ID = re.compile(r"(edge ?|row ?)?(id|key|index)|networkx key|label|unnamed: \d+|.* id|")
COUNT = re.compile(
    r"weights?|w|n|freq(uency)?|(.* )?counts?|(n|num|count|(number|no\.?) of) .+"
    r"|events|calls|messages|e?mails|meetings|contacts|interactions"
)
AMOUNT = re.compile(rf"{COUNT.pattern}|values?|strength|similarity|duration|minutes|seconds")
DISTANCE = re.compile(r"(.* )?(dist|distances?|dissimilarity|km|miles|length)( .*)?")
MEASURE = re.compile(
    r"(.* )?(age|income|salary|wage|pay|loan|amount|price|balance|height|hours|months|years|score"
    r"|sex|gender|race)"
)


def says(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a name is of that kind, however it is spelled."""
    return bool(pattern.fullmatch(columns.words(name).lstrip("#% ")))


def is_total(name: str) -> bool:
    """Whether a name is that of a row or column of sums."""
    return bool(re.fullmatch(r"(grand )?(totals?|sum|all)\s*:?", name.lower()))


def could_weigh(name: str) -> bool:
    """Whether a name leaves open that its numbers are weights."""
    return not (says(TIME, name) or says(ROW_ID, name))


def could_be_end(name: str) -> bool:
    """Whether a name leaves open that its column holds nodes."""
    return bool(name) and not any(says(kind, name) for kind in (TIME, AMOUNT, DISTANCE, MEASURE))


def named_ends(
    names: Sequence[str], pairs: Sequence[tuple[str, str]] = (*PLAIN_ENDS, *TERSE_ENDS)
) -> tuple[int, int] | None:
    """The positions of two names such as source and target."""
    plain = [columns.plain(name.replace(".", " ")).lstrip("#%") for name in names]

    def place(pattern: str) -> int | None:
        return next((at for at, name in enumerate(plain) if re.fullmatch(pattern, name)), None)

    for source, target in ((place(first), place(second)) for first, second in pairs):
        if source is not None and target is not None:
            return source, target
    return None
