"""Reads dates, times of day and durations as people write them, one text at a time.

Every result is a float of microseconds; for a date, since 1970 in UTC. A `pattern` is a format for
`datetime.strptime`.
"""

import contextlib
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import InputError

SECOND = 1e6  # In microseconds.
DAY = 86_400e6

DAY_FIRST = "%d/%m/%Y"
MONTH_FIRST = "%m/%d/%Y"
MINUTES_FIRST = "%M:%S"  # With this pattern, 59:30 is just under an hour.

_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_EXCEL_EPOCH = -25_569  # In days since 1970.
_EXCEL_DAYS = range(10_000, 73_051)  # 1927 to 2099. A smaller number could be a year.

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
# Each month's number, by its name or by any abbreviation of three letters or more.
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in range(3, len(name) + 1)
}

# The optional time of day after a date. The group "half" is am or pm.
_TIME = (
    r"(?:(?:T|:|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"\d{4}|\d\d"


def _form(date: str) -> re.Pattern[str]:
    """Compiles the regex of a date, which a time of day may follow."""
    return re.compile(date + _TIME, re.ASCII | re.IGNORECASE)


# Such as 01/02/2024, where either "first" or "middle" is the day.
YEAR_LAST = _form(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<middle>\d\d?)[-/.](?P<year>{_YEAR})")
_WHOLE_DATES = (
    _form(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),  # 2024-12-31
    YEAR_LAST,
    _form(rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH_NAME},?[-/ ]?(?P<year>{_YEAR})"),  # 31 Dec 2024
    _form(rf"{_WEEKDAY}{_MONTH_NAME} {_DAY},? (?P<year>{_YEAR})"),  # Dec 31, 2024
)
# These are dates only in a column that is known to hold dates.
_BARE_DATES = (
    _form(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),  # 20241231
    _form(r"(?P<year>\d{4})(?:[-/](?P<month>\d\d?))?"),  # 2024 or 2024-12
    _form(rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})"),  # Dec 2024
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d.*)?|\d{4}-?\d\d-?\d\dT\d\d.*", re.ASCII)
_USUAL_PATTERN = re.compile(r"(?:%[dm]\W%[dm]\W%[Yy]|%Y\W%m\W%d)(?:[T ]%H:%M.*)?")
_DAY_NUMBER = re.compile(r"\d{5}(?:\.\d+)?", re.ASCII)

# Such as 9:30 pm, 45:10.5 or "2 days, 1:35:20". The groups are named by position, not by unit.
CLOCK = re.compile(
    r"(?P<sign>-)?(?:(?P<days>\d{1,6}) days?,? )?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?\s*(?P<half>[ap]\.?m\.?)?Z?",
    re.ASCII | re.IGNORECASE,
)
# ISO 8601 durations such as P1DT2H, with a group for each of `_ISO_UNITS`. Each # is a number.
_ISO_DURATION = re.compile(
    r"P(?=.*\d)(?:(#)Y)?(?:(#)M)?(?:(#)W)?(?:(#)D)?(?:T(?:(#)H)?(?:(#)M)?(?:(#)S)?)?".replace(
        "#", r"\d{1,9}(?:\.\d+)?"
    ),
    re.ASCII,
)
_ISO_UNITS = (365.25 * DAY, 30.4375 * DAY, 7 * DAY, DAY, 3600 * SECOND, 60 * SECOND, SECOND)


def order_named(name: str | None) -> str | None:
    """Converts the value of the flag `--dates` to a pattern.

    Args:
        name: "day-first", "month-first" or None.

    Returns:
        `DAY_FIRST`, `MONTH_FIRST` or None.

    Raises:
        InputError: For any other name.
    """
    orders = {None: None, "day-first": DAY_FIRST, "month-first": MONTH_FIRST}
    if name not in orders:
        raise InputError(f"dates is {name!r}. Give 'day-first' or 'month-first'.")
    return orders[name]


def match_date(text: str) -> re.Match[str] | None:
    """Matches a text that looks like a date with a day, a month and a year. It may not exist."""
    return _first_match(_WHOLE_DATES, text)


def _first_match(forms: tuple[re.Pattern[str], ...], text: str) -> re.Match[str] | None:
    for form in forms:
        if match := form.fullmatch(text):
            return match
    return None


def is_day_number(text: str) -> bool:
    """Whether a text could be Excel's serial number of a day, such as 43760."""
    return bool(_DAY_NUMBER.fullmatch(text)) and int(text[:5]) in _EXCEL_DAYS


def order_of(pattern: str | None) -> str | None:
    """Tells how a pattern reads a date such as 01/02/2024.

    Args:
        pattern: A date's pattern, or None.

    Returns:
        `DAY_FIRST` or `MONTH_FIRST`. None if the pattern starts with the year, or does not have
        both the day and the month as numbers.
    """
    if pattern is None or pattern.startswith("%Y"):
        return None
    if re.search("%m.*%d", pattern):
        return MONTH_FIRST
    return DAY_FIRST if re.search("%d.*%m", pattern) else None


def is_unusual(pattern: str | None) -> bool:
    """Whether a date's pattern needs `strptime`, since the built-in forms might read otherwise."""
    return pattern is not None and not _USUAL_PATTERN.fullmatch(pattern)


def read_date(text: str, pattern: str | None, last_year: int) -> float:
    """Reads a date, with any time of day and time zone.

    Args:
        text: A date in any usual form or in the pattern, or Excel's serial number of a day.
        pattern: The column's pattern, if any. It also gives the order of day and month in the
            usual forms.
        last_year: The latest year that two digits can stand for.

    Returns:
        Microseconds since 1970 in UTC. NaN if the text is not a valid date, or if it depends on
        an order of day and month that the pattern does not give.
    """
    if pattern and is_unusual(pattern):
        with contextlib.suppress(ValueError, re.error):
            date = datetime.datetime.strptime(text, pattern)
            year = _full_year(date.year % 100, last_year) if "%y" in pattern else date.year
            return _since_epoch(date.replace(year=year))
    if _ISO.fullmatch(text):  # Most dates are in this form, and this path is several times quicker.
        try:
            return _since_epoch(datetime.datetime.fromisoformat(text))
        except ValueError:
            pass
    if is_day_number(text):
        return round((float(text) + _EXCEL_EPOCH) * DAY / SECOND) * SECOND
    if match := _first_match(_WHOLE_DATES + _BARE_DATES, text):
        with contextlib.suppress(ValueError, KeyError):
            return _from_parts(match.groupdict(), order_of(pattern), last_year)
    return np.nan


def _from_parts(parts: dict[str, Any], order: str | None, last_year: int) -> float:
    """Assembles a date from a regex's groups. Raises ValueError or KeyError if it is invalid."""
    day, month = _day_and_month(parts, order)
    year = int(parts["year"])
    date = datetime.datetime(
        year=year if len(parts["year"]) == 4 else _full_year(year, last_year),
        month=int(month) if month.isdecimal() else _MONTHS[month.lower()],
        day=int(day),
        hour=_hour_of_day(int(parts["hour"] or 0), parts["half"]),
        minute=int(parts["minute"] or 0),
    )
    seconds = float((parts["second"] or "0").replace(",", "."))
    if seconds >= 60:
        raise ValueError("a minute has 60 seconds")
    if zone := parts["zone"]:
        offset = 3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)
        seconds -= offset if zone[0] == "+" else -offset
    return _since_epoch(date) + round(seconds * SECOND)


def _day_and_month(parts: dict[str, Any], order: str | None) -> tuple[str, str]:
    if "first" not in parts:
        return parts.get("day") or "1", parts.get("month") or "1"
    if order == MONTH_FIRST:
        return parts["middle"], parts["first"]
    if order is None and int(parts["first"]) != int(parts["middle"]):
        raise ValueError("the order of day and month is unknown")
    return parts["first"], parts["middle"]


def _full_year(two_digits: int, last_year: int) -> int:
    """The latest year up to `last_year` that ends in these two digits."""
    return last_year - (last_year - two_digits) % 100


def _hour_of_day(hour: int, am_or_pm: str | None) -> int:
    if am_or_pm is None:
        return hour
    if hour > 12:
        raise ValueError("a half day has 12 hours")
    return hour % 12 + (12 if am_or_pm[0] in "pP" else 0)


def read_duration(text: str, pattern: str | None) -> float:
    """Reads a duration, or a time of day as the duration since midnight.

    Args:
        text: Such as 1:35:20, 9:30 pm or PT90M, or a text in the pattern.
        pattern: The column's pattern, if any. With `MINUTES_FIRST`, 45:10 is minutes and seconds.

    Returns:
        Microseconds, or NaN if the text is not a duration.
    """
    if pattern and pattern != MINUTES_FIRST:
        with contextlib.suppress(ValueError, re.error):
            return microseconds(datetime.datetime.strptime(text, pattern).time())
    if match := _ISO_DURATION.fullmatch(text):
        counts = (float(count or 0) for count in match.groups())
        return round(sum(count * unit for count, unit in zip(counts, _ISO_UNITS, strict=True)))
    if match := CLOCK.fullmatch(text):
        return _from_clock(match, minutes_first=pattern == MINUTES_FIRST)
    return np.nan


def _from_clock(clock: re.Match[str], minutes_first: bool) -> float:
    """The microseconds of a match of `CLOCK`, or NaN for a time such as 13:00 pm."""
    has_two_parts = clock["third"] is None and not (clock["half"] or clock["days"])
    if has_two_parts and (minutes_first or clock["fraction"]):  # Only seconds have a fraction.
        hours = 0
        minutes = int(clock["first"])
        seconds = int(clock["second"])
    else:
        hours = int(clock["first"])
        minutes = int(clock["second"])
        seconds = int(clock["third"] or 0)
    try:
        hours = _hour_of_day(hours, clock["half"])
    except ValueError:
        return np.nan
    fraction = float((clock["fraction"] or "0").replace(",", "."))
    time = (3600 * hours + 60 * minutes + seconds + fraction) * SECOND
    sign = -1 if clock["sign"] else 1
    if clock["days"]:
        # The sign is the days' alone: Python writes minus one hour as "-1 day, 23:00:00".
        return round(sign * int(clock["days"]) * DAY + time)
    return round(sign * time)


def microseconds(time: Any) -> float:
    """Converts a typed date, duration or time of day to a number.

    Args:
        time: An object of `datetime`, NumPy or pandas. A date without a time zone is in UTC.

    Returns:
        A date's microseconds since 1970, a duration's length in microseconds, or a time of day's
        microseconds since midnight.
    """
    if isinstance(time, pd.Period):
        time = time.to_timestamp()
    if isinstance(time, pd.Timestamp | pd.Timedelta):
        time = time.to_numpy()
    if isinstance(time, np.datetime64 | np.timedelta64):
        return float(time.astype(f"{time.dtype.kind}8[us]").view(np.int64))
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(_EPOCH, time.replace(tzinfo=None))
    if isinstance(time, datetime.datetime):
        return _since_epoch(time)
    if isinstance(time, datetime.date):
        return (time - _EPOCH.date()) / _MICROSECOND
    return time / _MICROSECOND


def _since_epoch(date: datetime.datetime) -> float:
    epoch = _EPOCH if date.utcoffset() is None else _EPOCH_IN_UTC
    return (date - epoch) / _MICROSECOND


def date_text(amount: float) -> str:
    """Writes microseconds since 1970 as 2024-12-31, with the time of day unless it is midnight."""
    text = str(np.datetime64(int(amount), "us")).replace("T", " ")
    return text.removesuffix(".000000").removesuffix(" 00:00:00")


def duration_text(amount: float) -> str:
    """Writes a duration in microseconds as 01:35:20. The hours may exceed 24."""
    seconds, fraction = divmod(abs(int(amount)), int(SECOND))
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
    sign = "-" if amount < 0 else ""
    return sign + clock.removesuffix(".000000")
