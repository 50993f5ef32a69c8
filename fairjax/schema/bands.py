"""Bands of a number, such as ages under 40 and the rest. A cut opens a band."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairjax.errors import InputError

_NAME = re.compile(r"under -?[\d.]+|(-?\d+(?:\.\d+)?) (?:to under -?[\d.]+|and over)")


def names(cuts: Sequence[float]) -> tuple[str, ...]:
    """Names the bands of rising cuts: "under 40", "40 to under 65" and "65 and over"."""
    written = [f"{cut:.15g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in itertools.pairwise(written))
    return f"under {written[0]}", *between, f"{written[-1]} and over"


def start_of(name: str) -> float:
    """Gives the cut that opens the band of this name, or infinity if it names no band."""
    match = _NAME.fullmatch(name)
    return float(match[1] or -math.inf) if match else math.inf


def checked(cuts: Any) -> tuple[float, ...]:
    """Reads cuts from a list, one number, or a text with commas. Raises a `ValueError` if unfit."""
    if isinstance(cuts, str):
        cuts = cuts.split(",")
    numbers = tuple(map(float, cuts if isinstance(cuts, Iterable) else [cuts]))
    are_rising = all(low < high for low, high in itertools.pairwise(numbers))
    if not (numbers and are_rising and all(map(math.isfinite, numbers))):
        raise ValueError("the cuts of bands must be rising numbers")
    return numbers


def by_column(flag: Any) -> dict[str, tuple[float, ...]]:
    """Reads the flag `--bands`.

    Args:
        flag: A text such as "age=40,65", several of those, a dict of cuts by column, or None.

    Returns:
        Each column's cuts.

    Raises:
        InputError: If an entry has another form.
    """
    if isinstance(flag, Mapping):
        entries = [*flag.items()]
    else:
        texts = [flag] if isinstance(flag, str) else flag or ()
        entries = [text.rpartition("=")[::2] for text in texts]
    bands = {}
    for name, cuts in entries:
        try:
            bands[name.strip()] = checked(cuts if name else ())
        except (TypeError, ValueError):
            raise InputError(
                f"--bands has {name}{'=' * bool(name)}{cuts}. Give a column and rising numbers, "
                "such as age=40,65."
            ) from None
    return bands
