"""Dates, times of day and durations as people write them, a text at a time, in microseconds."""

import contextlib
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import InputError

SECOND, DAY = 1e6, 86_400e6
DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
MINUTES_FIRST = "%M:%S"  # The pattern under which 59:30 is under an hour.

_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_EXCEL_EPOCH = -25_569  # In days since 1970.
_EXCEL_DAYS = range(10_000, 73_051)  # 1927 to 2099. A smaller number could be a year.

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in range(3, len(name) + 1)
}

_TIME = (
    r"(?:(?:T|:|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"\d{4}|\d\d"


def _form(date: str) -> re.Pattern[str]:
    return re.compile(date + _TIME, re.ASCII | re.IGNORECASE)


YEAR_LAST = _form(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<middle>\d\d?)[-/.](?P<year>{_YEAR})")
_WHOLE_DATES = (
    _form(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    YEAR_LAST,
    _form(rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?(?P<year>{_YEAR})"),
    _form(rf"{_WEEKDAY}{_NAME} {_DAY},? (?P<year>{_YEAR})"),
)
# These are dates only in a column that is known to hold dates.
_BARE_DATES = (
    _form(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),
    _form(r"(?P<year>\d{4})(?:[-/](?P<month>\d\d?))?"),
    _form(rf"{_NAME}[- ](?P<year>\d{{4}})"),
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d.*)?|\d{4}-?\d\d-?\d\dT\d\d.*", re.ASCII)
_USUAL_PATTERN = re.compile(r"(?:%[dm]\W%[dm]\W%[Yy]|%Y\W%m\W%d)(?:[T ]%H:%M.*)?")
_DAY_NUMBER = re.compile(r"\d{5}(?:\.\d+)?", re.ASCII)

CLOCK = re.compile(
    r"(?P<sign>-)?(?:(?P<days>\d{1,6}) days?,? )?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?\s*(?P<half>[ap]\.?m\.?)?Z?",
    re.ASCII | re.IGNORECASE,
)
_ISO_DURATION = re.compile(
    r"P(?=.*\d)(?:(#)Y)?(?:(#)M)?(?:(#)W)?(?:(#)D)?(?:T(?:(#)H)?(?:(#)M)?(?:(#)S)?)?".replace(
        "#", r"\d{1,9}(?:\.\d+)?"
    ),
    re.ASCII,
)
_ISO_UNITS = (365.25 * DAY, 30.4375 * DAY, 7 * DAY, DAY, 3600 * SECOND, 60 * SECOND, SECOND)


def order_named(name: str | None) -> str | None:
    """The pattern of the order that a user names."""
    orders = {None: None, "day-first": DAY_FIRST, "month-first": MONTH_FIRST}
    if name not in orders:
        raise InputError(f"dates is {name!r}. Give 'day-first' or 'month-first'.")
    return orders[name]


def match_date(text: str) -> re.Match[str] | None:
    """The parts of a text that has the look of a date, with a day, a month and a year."""
    return next(filter(None, (form.fullmatch(text) for form in _WHOLE_DATES)), None)


def is_day_number(text: str) -> bool:
    """Whether a text could be Excel's number of a day, such as 43760."""
    return bool(_DAY_NUMBER.fullmatch(text)) and int(text[:5]) in _EXCEL_DAYS


def order_of(pattern: str | None) -> str | None:
    """`DAY_FIRST` or `MONTH_FIRST`, if a `strptime` pattern says how to read 01/02/2024."""
    if pattern is None or pattern.startswith("%Y") or not re.search("%m.*%d|%d.*%m", pattern):
        return None
    return MONTH_FIRST if re.search("%m.*%d", pattern) else DAY_FIRST


def is_unusual(pattern: str | None) -> bool:
    """Whether a date's pattern may read a text otherwise than the usual spellings do."""
    return pattern is not None and not _USUAL_PATTERN.fullmatch(pattern)


def read_date(text: str, pattern: str | None, last_year: int) -> float:
    """Microseconds since 1970 in UTC, or NaN.

    Args:
        text: In any usual spelling, in the pattern, or Excel's number of a day.
        pattern: For `strptime`. It also gives the order of day and month in the usual spellings.
        last_year: The latest that two digits can stand for.
    """
    if pattern and is_unusual(pattern):
        with contextlib.suppress(ValueError, re.error):
            date = datetime.datetime.strptime(text, pattern)
            year = _full_year(date.year % 100, last_year) if "%y" in pattern else date.year
            return _since_epoch(date.replace(year=year))
    if _ISO.fullmatch(text):  # Most dates are, and this is several times quicker.
        try:
            return _since_epoch(datetime.datetime.fromisoformat(text))
        except ValueError:
            pass
    if is_day_number(text):
        return round((float(text) + _EXCEL_EPOCH) * DAY / SECOND) * SECOND
    forms = (form.fullmatch(text) for form in (*_WHOLE_DATES, *_BARE_DATES))
    with contextlib.suppress(ValueError, KeyError):
        if match := next(filter(None, forms), None):
            return _from_parts(match.groupdict(), order_of(pattern), last_year)
    return np.nan


def _from_parts(parts: dict[str, Any], order: str | None, last_year: int) -> float:
    day, month = parts.get("day") or "1", parts.get("month") or "1"
    if "first" in parts:
        day, month = parts["first"], parts["middle"]
        if order == MONTH_FIRST:
            day, month = month, day
        elif order is None and int(day) != int(month):
            raise ValueError("the order of day and month is open")
    year = int(parts["year"])
    date = datetime.datetime(
        year if len(parts["year"]) == 4 else _full_year(year, last_year),
        int(month) if month.isdecimal() else _MONTHS[month.lower()],
        int(day),
        _hour(int(parts["hour"] or 0), parts["half"]),
        int(parts["minute"] or 0),
    )
    seconds = float((parts["second"] or "0").replace(",", "."))
    if seconds >= 60:
        raise ValueError("a minute has 60 seconds")
    if zone := parts["zone"]:
        offset = 3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)
        seconds -= offset if zone[0] == "+" else -offset
    return _since_epoch(date) + round(seconds * SECOND)


def _full_year(two_digits: int, last_year: int) -> int:
    return last_year - (last_year - two_digits) % 100


def _hour(hour: int, half: str | None) -> int:
    if half is None:
        return hour
    if hour > 12:
        raise ValueError("a half day has 12 hours")
    return hour % 12 + 12 * (half[0] in "pP")


def read_duration(text: str, pattern: str | None) -> float:
    """The microseconds of 1:35:20, 9:30 pm, PT90M or a text in the `strptime` pattern, or NaN."""
    if pattern and pattern != MINUTES_FIRST:
        with contextlib.suppress(ValueError, re.error):
            return microseconds(datetime.datetime.strptime(text, pattern).time())
    if match := _ISO_DURATION.fullmatch(text):
        counts = (float(count or 0) for count in match.groups())
        return round(sum(count * unit for count, unit in zip(counts, _ISO_UNITS, strict=True)))
    if not (match := CLOCK.fullmatch(text)):
        return np.nan
    parts = [int(match["first"]), int(match["second"]), int(match["third"] or 0)]
    is_short = match["third"] is None and not (match["half"] or match["days"])
    if is_short and (pattern == MINUTES_FIRST or match["fraction"]):
        parts = [0, *parts[:2]]
    try:
        hours = _hour(parts[0], match["half"])
    except ValueError:
        return np.nan
    fraction = float((match["fraction"] or "0").replace(",", "."))
    clock, days = 3600 * hours + 60 * parts[1] + parts[2] + fraction, int(match["days"] or 0)
    sign = -1 if match["sign"] else 1
    # Python writes an hour before zero as "-1 day, 23:00:00".
    return round(sign * days * DAY + clock * SECOND * (1 if match["days"] else sign))


def microseconds(time: Any) -> float:
    """Those of a typed date since 1970 in UTC, of a duration, or of a time since midnight."""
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
    return (time - _EPOCH.date() if isinstance(time, datetime.date) else time) / _MICROSECOND


def _since_epoch(date: datetime.datetime) -> float:
    return (date - (_EPOCH if date.utcoffset() is None else _EPOCH_IN_UTC)) / _MICROSECOND


def date_text(amount: float) -> str:
    """A date in microseconds as 2024-12-31, with its time of day if it has one."""
    text = str(np.datetime64(int(amount), "us")).replace("T", " ")
    return text.removesuffix(".000000").removesuffix(" 00:00:00")


def duration_text(amount: float) -> str:
    """A duration in microseconds as 01:35:20, with as many hours as it takes."""
    seconds, fraction = divmod(abs(int(amount)), int(SECOND))
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
    return "-" * (amount < 0) + clock.removesuffix(".000000")
