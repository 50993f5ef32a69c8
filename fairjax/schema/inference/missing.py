"""Finds the codes, such as -99, 88 and .a, by which a column says that a value is missing."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairjax.schema import dates, numerals, values
from fairjax.schema.cells import TEXT, Cells, Type
from fairjax.schema.fields import USUAL_MISSING, Field

_HIGH_CODE = re.compile(r"9{2,}[6-9]|9[6-9]|6{2,}|7{2,}|8{2,}|99+\.9+|[7-9]")
_LOW_CODE = re.compile(r"-([1-9]|9+[1-9]|6{2,}|7{2,}|8{2,}|9+\.9+)")
_CODE_AMONG_WORDS = r"-9+[1-9]|-?(7{2,}|8{2,}|9{2,})|-[1789]"
_NO_DATE = r"(9999-12-31|31.12.9999|12/31/9999|1900-01-01|01.01.1900)( 00:00:00)?"
_NO_DATES = ("9999-12-31", "1900-01-01")
_LONGEST_SCALE = 11


def marks(cells: Cells, field: Field) -> tuple[str, ...]:
    """The usual marks, those that the file declares, and the codes that the values suggest."""
    usual, codes = [*USUAL_MISSING], [*cells.metadata.missing_codes]
    if field.kind == "number":
        codes += _codes(_numbers(cells, field.decimal), least=2)
    elif field.kind == "duration" and cells.usual_type == Type.TEXT:
        codes += _texts(cells).loc[lambda texts: texts.str.fullmatch(_CODE_AMONG_WORDS)].tolist()
    elif field.kind == "date" and cells.column.dtype.kind == "M":
        codes += [text for text in _NO_DATES if dates.read_date(text, None, 0) in cells.amounts]
    elif field.kind in ("category", "options", "date"):
        written = _texts(cells).loc[lambda texts: ~texts.isin(["", "NA"])]
        codes += [*written[written.isin(numerals.STATA_MISSING) | written.str.fullmatch(_NO_DATE)]]
        if 2 * written.str.fullmatch("[A-Z]{2,5}").sum() > len(written):
            usual.remove("NA")  # Among EU and SA, or US and DE, it is a place.
        if field.kind != "date":
            codes += _codes_of_categories(cells, written, field)
    listed = {*field.levels} - {*cells.metadata.missing_codes}
    return tuple(mark for mark in dict.fromkeys(usual + codes) if mark not in listed)


def _texts(cells: Cells) -> pd.Series:
    return pd.Series(pd.array(cells.distinct.texts.unique(), TEXT))


def _numbers(cells: Cells, decimal: str | None) -> np.ndarray:
    field = Field("", kind="number", missing=(), decimal=decimal, heeds_file=False)
    return values.read(cells, field).values.to_numpy(float)


def _codes_of_categories(cells: Cells, written: pd.Series, field: Field) -> list[str]:
    are_numbers = 2 * numerals.read(written).is_number.sum() > np.sum(~numerals.is_blank(written))
    if field.kind == "options" or not are_numbers:  # Here a code needs no gap to stand out.
        return [*written[written.str.fullmatch(_CODE_AMONG_WORDS)]]
    numbers = _numbers(cells, ".")
    codes = _codes(numbers, least=1)
    if field.role in ("group", "label", "cluster"):
        return codes
    # Among a feature's codes, a 99 that so many have is one more category.
    return [code for code in codes if code[0] == "-" or np.mean(numbers == float(code)) < 0.25]


def from_siblings(fields: Sequence[Field], frame: Mapping[str, pd.Series]) -> dict[str, list[str]]:
    """More marks for each of these columns of numbers, from the codes that the others show.

    A negative code holds wherever it stands apart below values that are zero or more. Any code
    holds in a column of the same rating scale.
    """
    codes_of = {
        field.name: [
            float(m) for m in field.marks if _LOW_CODE.fullmatch(m) or _HIGH_CODE.fullmatch(m)
        ]
        for field in fields
    }
    if not any(codes_of.values()):
        return {}
    scales = {field.name: np.unique(frame[field.name].dropna()) for field in fields}
    shown = collections.defaultdict(set)  # For each code, the rating scales beside which it stood.
    for name, marked in codes_of.items():
        for code in marked:
            shown[code].add(_range_of_scale(scales[name]))
    more = {}
    for field in fields:
        is_code = np.isin(scales[field.name], [*shown])
        codes, others = scales[field.name][is_code], scales[field.name]
        negative = codes[codes < 0]
        rest = others[~np.isin(others, negative)]
        is_apart = len(rest) > 1 and rest[0] >= 0 and (negative < rest[0] - 1).any()
        held = {*negative} if is_apart else set()
        if scale := _range_of_scale(others[~is_code]):
            on_scale = (code for code, ranges in shown.items() if scale in ranges)
            held |= {code for code in on_scale if not scale[0] - 1 <= code <= scale[1] + 1}
        more[field.name] = [f"{code:.15g}" for code in sorted(held)]
    return more


def _range_of_scale(distinct: np.ndarray) -> tuple[float, float] | None:
    """The ends of sorted values, if they are the few whole numbers of a rating scale."""
    is_scale = len(distinct) > 1 and np.ptp(distinct) < _LONGEST_SCALE and not (distinct % 1).any()
    return (float(distinct[0]), float(distinct[-1])) if is_scale else None


def _codes(numbers: np.ndarray, least: int) -> list[str]:
    """The usual codes at the two ends of a column, if they stand apart from its other values.

    A code that could also be a rare value needs `least` rows.
    """
    counts = pd.Series(numbers).value_counts().sort_index()
    low, high = _run(_LOW_CODE, counts.index), _run(_HIGH_CODE, counts.index[::-1])
    # The innermost of a run may be a true value, as an age of 88 is beside the code 999.
    while high and not _is_above(counts.iloc[-high:], counts.iloc[low:-high], least):
        high -= 1
    end = len(counts) - high
    while low and not _is_below(counts.iloc[:low], counts.index[low:end], least):
        low -= 1
    return [f"{code:.15g}" for code in (*counts.index[:low], *counts.index[end:])]


def _run(pattern: re.Pattern[str], values: pd.Index) -> int:
    """How many of the first values are such codes."""
    return len([*itertools.takewhile(pattern.fullmatch, map("{:.15g}".format, values))])


def _is_above(codes: pd.Series, others: pd.Series, least: int) -> bool:
    """Both are counts of rows by value."""
    values, code, rows = others.index.to_numpy(), codes.index[0], codes.iloc[0]
    if len(values) < 2 or (values % 10 == 9).mean() > 0.5:  # Prices end in 9.
        return False
    gap, span, step = code - values[-1], np.ptp(values), np.diff(values).max()
    if code < 10:  # After a short scale, whose last point is in use. A count of 3 to 6 is none.
        is_scale = step == 1 and values[0] <= 2 and values[-1] <= 6 and not (values % 1).any()
        is_scale = is_scale and others.iloc[-1] > 0.02 * others.sum()
        return bool(is_scale and gap >= 2 and codes.index[-1] >= 8 and codes.sum() >= 2 * least - 1)
    median = values[others.cumsum().searchsorted(others.sum() / 2)]
    if code >= 9999 and values[-1] > 4 * median:
        # Amounts have long tails, and are often capped. Those that are mostly zero, the longest.
        return bool(code > (3 if median else 10) * values[-1])
    is_apart = gap > span / 4 or (gap >= 5 and rows >= 10)
    return bool(is_apart and gap > 2 * step and (rows >= least or gap > span))


def _is_below(codes: pd.Series, values: pd.Index, least: int) -> bool:
    code = codes.index[-1]
    if len(values) < 2 or codes.index[0] == -values[-1]:  # Or a scale around zero.
        return False
    if values[0] < 0:
        return bool(code < -8 and values[0] - code > np.ptp(values) / 2)
    is_apart = values[0] - code > 1 or (len(codes) == 1 and values[-1] >= 5)
    return bool(is_apart and (code < -9 or codes.sum() >= least))
