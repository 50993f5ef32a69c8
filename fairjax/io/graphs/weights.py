"""Parses each weight on its own. Every graph reader gets its numbers here."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairjax import columns
from fairjax.columns import numerals
from fairjax.columns.dtypes import TEXT
from fairjax.errors import InputError, note
from fairjax.io.graphs import arcs, vocabulary
from fairjax.io.graphs.flags import UndeclaredError

_UNIX_SECONDS = 6e8, 2.2e9  # From 1989 to 2039.


def parse(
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
            f"In {source}, {arcs.called(name)} could hold weights or times. It looks like times, "
            f"so that each row is one event (else say --weight={name}).",
            is_evident=not name.isdecimal(),
            events=True,
        )


def several(names: list[str], source: object, unit: str) -> InputError:
    """The refusal for columns or attributes that could be the weight, though nothing says so."""
    kinds = (vocabulary.COUNT, vocabulary.AMOUNT)
    fitting = [name for kind in kinds for name in names if vocabulary.says(kind, name)]
    fitting += [name for name in names if not vocabulary.says(vocabulary.DISTANCE, name)]
    if not fitting:
        return arcs.distances(names[0], source)
    if unit == "event" and not vocabulary.says(vocabulary.COUNT, fitting[0]):
        return arcs.not_counts(fitting[0], source)
    return UndeclaredError(
        f"In {source}, {' or '.join(map(arcs.called, names))} could be the weight (else count each "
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
        likely = ("." if readings.votes > 0 else ",") if readings.votes else mark
        word, other = ("point", "comma") if likely == "." else ("comma", "point")
        raise UndeclaredError(
            f"{reason} The decimal mark may be the {word} (else say --decimal={other}).",
            is_evident=bool(readings.votes),
            decimal=likely,
        )
    elif not shown and texts.str.fullmatch("[0-9]+").any():
        note(f"{reason} Took the point for a decimal mark. If it is none, give --decimal=comma.")
