"""Parses weights, each from its own text alone, and refuses numbers that may be no weights."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.flags import DECIMAL_MARK_NAMES, UndeclaredError
from fairjax.schema import columns, numerals
from fairjax.schema.cells import TEXT

DISTANCE_ADVICE = (
    "Weights are similarities, so the tree would join the farthest nodes first. Convert distances "
    "beforehand, say to exp(-d / s) with a scale s that is publicly known."
)

_EARLIEST_UNIX_TIME = 6e8  # In seconds. It falls in 1989.
_LATEST_UNIX_TIME = 2.2e9  # In seconds. It falls in 2039.


def parse(
    texts: pd.Series,
    where: Callable[[int], str],
    decimal: str | None,
    separator: str | None = None,
    allow_missing: bool = False,
) -> np.ndarray:
    """Parses weights so that each depends on its own text alone.

    Args:
        texts: [m] the weights as written, stripped.
        where: Gives the place in the file of the text at an index, for messages.
        decimal: The decimal mark that the user gave. Without one, a number that has two readings,
            as 1,500 does, takes the comma if the separator is a semicolon, and otherwise the point.
        separator: The character between the file's cells, if it has any.
        allow_missing: Whether a weight that is not written gives NaN, and not an error.

    Returns:
        [m] finite numbers, zero or more.

    Raises:
        InputError: If a weight is missing, negative or no number.
        UndeclaredError: If a weight has two readings, and the decimal mark is in doubt.
    """
    readings = numerals.read(texts)
    mark = decimal or ("," if separator == ";" else ".")
    weights = readings.under(mark)
    is_invalid = ~(weights >= 0)  # This includes NaN.
    if allow_missing:
        is_invalid &= ~numerals.is_blank(texts)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        written = " ".join(texts.iloc[index].split()) or "missing"
        raise InputError(
            f"{where(index)}: the weight is {written}. Give a finite number, zero or more."
        )
    if readings.is_ambiguous.any():
        _check_decimal_mark(texts, readings, mark, bool(decimal), where)
    return weights


def _check_decimal_mark(
    texts: pd.Series,
    readings: numerals.Readings,
    mark: str,
    is_declared: bool,
    where: Callable[[int], str],
) -> None:
    """Warns or refuses if other weights cast doubt on the mark. It never changes a weight."""
    index = int(readings.is_ambiguous.argmax())
    small, large = sorted((readings.point[index], readings.comma[index]))
    reason = f"{where(index)}: {texts.iloc[index]!r} could be {large:g} or {small:.3f}."

    # A weight such as 2.5 or 2,5 has only one reading, and so shows which mark the file uses.
    votes = readings.votes
    shown_marks = set()
    if (votes > 0).any():
        shown_marks.add(".")
    if (votes < 0).any():
        shown_marks.add(",")

    if is_declared:
        if shown_marks - {mark}:
            note(
                f"{reason} It was read as --decimal says, though other weights have the other mark."
            )
        return
    if shown_marks == {mark}:
        return
    has_only_points = mark == "." and not texts[readings.is_ambiguous].str.contains(",").any()
    if not shown_marks and has_only_points:
        # Beside whole numbers, 1.500 may be a whole number with its thousands set apart.
        if texts.str.fullmatch("[0-9]+").any():
            note(
                f"{reason} Took the point for a decimal mark. If it is none, give --decimal=comma."
            )
        return

    balance = votes.sum()
    likely_mark = mark
    if balance:
        likely_mark = "." if balance > 0 else ","
    other_mark = "," if likely_mark == "." else "."
    raise UndeclaredError(
        f"{reason} The decimal mark may be the {DECIMAL_MARK_NAMES[likely_mark]} (else say "
        f"--decimal={DECIMAL_MARK_NAMES[other_mark]}).",
        is_evident=bool(balance),
        decimal=likely_mark,
    )


def are_numbers(texts: pd.Series) -> np.ndarray:
    """[m] whether each text is a number, under either decimal mark."""
    return numerals.read(texts.astype(TEXT)).is_number


def are_unix_times(numbers: np.ndarray) -> bool:
    """Whether all numbers could be Unix times, in seconds or in milli-, micro- or nanoseconds."""
    if not len(numbers):
        return False
    for ticks_per_second in (1.0, 1e3, 1e6, 1e9):
        seconds = numbers / ticks_per_second
        if ((seconds > _EARLIEST_UNIX_TIME) & (seconds < _LATEST_UNIX_TIME)).all():
            return True
    return False


def refuse_times(name: str, weights: np.ndarray, file: object) -> None:
    """Refuses weights that look like times, unless their column or attribute is called "weight".

    Args:
        name: The column or attribute, which no flag chose.
        weights: [m] its numbers.
        file: What messages call the file.
    """
    if columns.plain(name) != "weight" and are_unix_times(weights):
        raise UndeclaredError(
            f"In {file}, {_describe(name)} could hold weights or times. It looks like times, "
            f"so that each row is one event (else say --weight={name}).",
            is_evident=not name.isdecimal(),
            events=True,
        )


def not_counts_error(name: str, file: object) -> UndeclaredError:
    """Words the refusal of numbers that nothing declares to be counts of events.

    If a duration or a time were taken for a count, one event could add any amount to a weight.

    Args:
        name: The column or attribute.
        file: What messages call the file.

    Returns:
        An error that suggests `--events`.
    """
    return UndeclaredError(
        f"In {file}, nothing says that {_describe(name)} counts events. Perhaps each row is one "
        f"event (else say --weight={name}).",
        is_evident=True,
        events=True,
    )


def distance_error(name: str, file: object) -> InputError:
    """Words the refusal of weights whose name says that they are distances.

    Args:
        name: The column or attribute.
        file: What messages call the file.

    Returns:
        An error that suggests no flag, since no flag makes a right tree of distances.
    """
    return InputError(
        f"In {file}, {name!r} is a distance. {DISTANCE_ADVICE} Then name the column with "
        "--weight, or give --events to weigh all ties alike."
    )


def unchosen_weight_error(candidates: list[str], file: object, unit: str) -> InputError:
    """Words the refusal of a file in which nothing says which numbers are the weights.

    Args:
        candidates: The columns or attributes that could be the weight.
        file: What messages call the file.
        unit: The unit of privacy: "weight", "event" or "edge".

    Returns:
        An error that suggests the likeliest candidate: a count, or else an amount, or else any
        that is no distance. Under the unit "event" only a count is suggested.
    """
    ranked = [
        *(name for name in candidates if vocabulary.says(vocabulary.COUNT, name)),
        *(name for name in candidates if vocabulary.says(vocabulary.AMOUNT, name)),
        *(name for name in candidates if not vocabulary.says(vocabulary.DISTANCE, name)),
    ]
    if not ranked:
        return distance_error(candidates[0], file)
    likeliest = ranked[0]
    if unit == "event" and not vocabulary.says(vocabulary.COUNT, likeliest):
        return not_counts_error(likeliest, file)
    return UndeclaredError(
        f"In {file}, {' or '.join(map(_describe, candidates))} could be the weight (else count "
        "each row once, with --events).",
        is_evident=len(candidates) == 1,
        weight=likeliest,
    )


def _describe(name: str) -> str:
    """What a message calls a column or an attribute: its quoted name, or "column 3"."""
    return f"column {name}" if name.isdecimal() else repr(name)
