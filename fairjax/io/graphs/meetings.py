"""Merges the rows that a sensor logs every few seconds into meetings.

A *meeting* is a longest run of one pair's rows in which each comes at most `gap` seconds after the
one before. Taking all its rows away only widens the gap between the pair's other meetings, so their
number falls by exactly one, and no other pair's changes.
"""

import datetime
from collections.abc import Callable

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.schema import dates, numerals

_LEAST_MILLISECONDS = 1e11  # As seconds, that would be the year 5138.


def seconds_of(texts: pd.Series, where: Callable[[int], str]) -> np.ndarray:
    """Reads times, each from its own text alone.

    Args:
        texts: [m] numbers of seconds; Unix times in any unit down to nanoseconds; or dates.
        where: Gives the place in the file of the text at an index, for messages.

    Returns:
        [m] seconds.

    Raises:
        InputError: If a time can't be read, or leaves the order of day and month open.
    """
    codes, distinct = pd.factorize(texts)
    seconds = numerals.read(pd.Series(distinct)).under(".")
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        seconds = np.where(np.abs(seconds) >= _LEAST_MILLISECONDS, seconds / 1000, seconds)
    this_year = datetime.date.today().year
    for index in np.flatnonzero(np.isnan(seconds)).tolist():
        seconds[index] = dates.read_date(distinct[index], None, this_year) / dates.SECOND
    seconds = seconds[codes]
    if not np.isfinite(seconds).all():
        index = int(np.isfinite(seconds).argmin())
        raise InputError(
            f"{where(index)}: the time is {texts.iloc[index] or 'missing'}. Give seconds, a Unix "
            "time, or a date and time such as 2024-12-31 09:30:00."
        )
    return seconds


def merged(ends: np.ndarray, seconds: np.ndarray, gap: float) -> np.ndarray:
    """Finds the meetings among some rows.

    Args:
        ends: [2, m] the two nodes of each row, in either order.
        seconds: [m] their times, in any order.
        gap: The most seconds between two rows of one meeting.

    Returns:
        [2, meetings] the two nodes of each meeting.
    """
    ends = np.sort(ends, axis=0)
    order = np.lexsort((seconds, *ends))
    ends = ends[:, order]
    is_new_pair = np.diff(ends, prepend=-1).any(0)
    is_first = is_new_pair | (np.diff(seconds[order], prepend=0) > gap + 1e-6)
    note(f"For you alone: {len(order):,} row(s) make {is_first.sum():,} meeting(s).")
    return ends[:, is_first]
