"""Pieces of SQL that the three databases share. They have no regular expressions in common."""

import string
from collections.abc import Iterable, Sequence

DIGITS = "'0123456789'"
ASCII = string.ascii_letters + string.digits + string.punctuation + " "

_TERMS_AT_ONE_DEPTH = 40  # SQLite refuses an expression that is over 1,000 deep.


def case(cases: Iterable[tuple[object, object]], other: object, subject: str = "") -> str:
    """A CASE of (test, result) pairs; or with a subject, of (value, result) pairs."""
    whens = " ".join(f"WHEN {test} THEN {result}" for test, result in cases)
    return f"CASE {subject}{' ' * bool(subject)}{whens} ELSE {other} END" if whens else str(other)


def joined(operator: str, terms: Sequence[str]) -> str:
    """Any number of terms under an associative operator."""
    if len(terms) <= _TERMS_AT_ONE_DEPTH:
        return operator.join(terms)
    starts = range(0, len(terms), _TERMS_AT_ONE_DEPTH)
    parts = (operator.join(terms[start : start + _TERMS_AT_ONE_DEPTH]) for start in starts)
    return joined(operator, [f"({part})" for part in parts])


def number(value: float) -> str:
    """A literal that is a double in every database."""
    return f"{value:.16e}"


def text(value: str) -> str:
    """A literal."""
    return "'" + value.replace("'", "''") + "'"


def name(value: str) -> str:
    """A quoted identifier."""
    return '"' + value.replace('"', '""') + '"'


def is_in(subject: str, values: Iterable[str]) -> str:
    """Whether a text is one of these."""
    return f"{subject} IN ({', '.join(map(text, sorted({*values})))})"


def has_only(subject: str, letters: Iterable[str]) -> str:
    """Whether a text has no other characters than these."""
    return f"LTRIM({subject}, {text(''.join(sorted({*letters})))}) = ''"


def contains(subject: str, part: str) -> str:
    """Whether a text has this part. LIKE would ignore case in SQLite alone."""
    return f"REPLACE({subject}, {text(part)}, '') <> {subject}"
