"""Finds the codes, such as -99, 88 and .a, by which a column says that a value is missing."""

import itertools
import re

import numpy as np
import pandas as pd

from fairjax.schema import numerals
from fairjax.schema.table import USUAL_MISSING, Table

_HIGH_CODE = re.compile(r"9{2,}[6-9]|9[6-9]|6{2,}|7{2,}|8{2,}|99+\.9+|[7-9]")
_LOW_CODE = re.compile(r"-([1-9]|9+[1-9]|6{2,}|7{2,}|8{2,}|9+\.9+)")
_NO_DATE = re.compile(r"(9999-12-31|31.12.9999|12/31/9999|1900-01-01|01.01.1900)( 00:00:00)?")
_NO_ANSWER = re.compile(
    r"(?i)\W*(don.?t know|do not know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked"
    r"|answered|ascertained|available)|inapplicable|iap|n/?a|missing)\b.{0,30}"
)


def marks(
    table: Table, name: str, kind: str, decimal: str | None, is_feature: bool
) -> tuple[str, ...]:
    """The usual marks, those that the file declares, and the codes that the values suggest."""
    usual, found = [*USUAL_MISSING], [*table.missing.get(name, ())]
    labels = table.labels.get(name, {})
    found += [code for code, label in labels.items() if _NO_ANSWER.fullmatch(label)]
    if kind == "number":
        found += _codes(table.numbers(name, decimal), least=2)
    if kind in ("category", "date"):
        texts = table.texts(name)
        written = pd.Series(texts.unique()).loc[lambda own: ~own.isin(["", "NA"])]
        found += [
            *written[written.isin(numerals.STATA_MISSING)],
            *filter(_NO_DATE.fullmatch, written),
        ]
        if 2 * written.str.fullmatch("[A-Z]{2,5}").sum() > len(written):
            usual.remove("NA")  # Among EU and SA, or US and DE, it is a place.
    if kind == "category":
        is_number = numerals.read(written).is_number
        if 2 * is_number.sum() > np.sum(~numerals.is_blank(written)):
            codes = _codes(table.numbers(name, "."), least=1)
            # Among a feature's codes, a 99 that so many have is one more category.
            found += [
                c for c in codes if not is_feature or c[0] == "-" or (texts == c).mean() < 0.25
            ]
        else:  # Among words, a code needs no gap to stand out.
            found += [*written[written.str.fullmatch(r"-9+[1-9]|-?(7{2,}|8{2,}|9{2,})|-[1789]")]]
    return tuple(dict.fromkeys(usual + found))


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
