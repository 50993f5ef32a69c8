"""Finds the codes, such as -99, 88 and .a, by which a column says that a value is missing."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairjax.schema import dates, numerals, scales, values
from fairjax.schema.cells import TEXT, Cells, Type
from fairjax.schema.fields import USUAL_MISSING, Field

# The numbers that may be codes above a column's values, and below them.
_HIGH_CODE = re.compile(r"9{2,}[6-9]|9[6-9]|6{2,}|7{2,}|8{2,}|99+\.9+|[7-9]")
_LOW_CODE = re.compile(r"-([1-9]|9+[1-9]|6{2,}|7{2,}|8{2,}|9+\.9+)")
_CODE_AMONG_WORDS = r"-9+[1-9]|-?(7{2,}|8{2,}|9{2,})|-[1789]"
# The dates that databases store in place of none: as texts, and as typed dates.
_NO_DATE = r"(9999-12-31|31.12.9999|12/31/9999|1900-01-01|01.01.1900)( 00:00:00)?"
_NO_DATES = ("9999-12-31", "1900-01-01")


def marks(cells: Cells, field: Field) -> tuple[str, ...]:
    """Infers the texts that mean "no value" in one column.

    Args:
        cells: The column.
        field: The column's field, with its kind and spelling settled.

    Returns:
        The usual marks, the codes that the file declares missing, and the codes that the values
        suggest. A text that the field lists as a level is no mark, unless the file declares it one.
        A point of the field's scale is never a mark.
    """
    usual = list(USUAL_MISSING)
    codes = declared_codes(cells, field)
    if field.kind == "number":
        codes += _outlying_codes(_all_numbers(cells, field.decimal), min_rows=2)
    elif field.kind == "duration" and cells.usual_type == Type.TEXT:
        codes += _codes_among_words(_distinct_texts(cells))
    elif field.kind == "date" and cells.column.dtype.kind == "M":
        codes += [text for text in _NO_DATES if dates.read_date(text, None, 0) in cells.amounts]
    elif field.kind in ("category", "options", "date"):
        texts = _distinct_texts(cells)
        texts = texts[~texts.isin(["", "NA"])]
        codes += texts[texts.isin(numerals.STATA_MISSING) | texts.str.fullmatch(_NO_DATE)].tolist()
        are_abbreviations = texts.str.fullmatch("[A-Z]{2,5}").sum() > len(texts) / 2
        if are_abbreviations:
            usual.remove("NA")  # Among EU and SA, or US and DE, it is a place.
        if field.kind != "date":
            codes += _codes_of_categories(cells, texts, field)
    answers = (set(field.levels) - set(cells.metadata.missing_codes)) | set(field.scale)
    return tuple(mark for mark in dict.fromkeys(usual + codes) if mark not in answers)


def declared_codes(cells: Cells, field: Field) -> list[str]:
    """Lists a file's missing codes, and for a rating scale the labelled codes that lie off it."""
    declared = cells.metadata
    codes = list(declared.missing_codes)
    if field.scale and declared.scale:
        codes += [code for code in declared.labels if code.lstrip("-").isdecimal()]
        codes = [code for code in codes if code not in declared.scale]
    return codes


def _distinct_texts(cells: Cells) -> pd.Series:
    return pd.Series(pd.array(cells.distinct.texts.unique(), TEXT))


def _all_numbers(cells: Cells, decimal: str | None) -> np.ndarray:
    """[n] the cells as floats, with no number taken as missing."""
    field = Field("", kind="number", missing=(), decimal=decimal, heeds_file=False)
    return values.read(cells, field).values.to_numpy(float)


def _codes_among_words(texts: pd.Series) -> list[str]:
    """The usual codes among texts that are not numbers, where a code needs no gap to stand out."""
    return texts[texts.str.fullmatch(_CODE_AMONG_WORDS)].tolist()


def _codes_of_categories(cells: Cells, texts: pd.Series, field: Field) -> list[str]:
    filled_count = np.sum(~numerals.is_blank(texts))
    are_mostly_numbers = numerals.read(texts).is_number.sum() > filled_count / 2
    if field.kind == "options" or not are_mostly_numbers:
        return _codes_among_words(texts)
    numbers = _all_numbers(cells, ".")
    codes = _outlying_codes(numbers, min_rows=1)
    if field.role in ("group", "label", "cluster"):
        return codes
    # In a feature, a 99 that a quarter of the rows have is one more category.
    return [
        code for code in codes if code.startswith("-") or np.mean(numbers == float(code)) < 0.25
    ]


def _as_mark(code: float) -> str:
    return f"{code:.15g}"


# Codes that one column shows.


def _outlying_codes(numbers: np.ndarray, min_rows: int) -> list[str]:
    """Finds the usual codes at the two ends of a column, if they stand apart from its other values.

    Args:
        numbers: [n] the column, with NaN for a cell that is not a number.
        min_rows: How many rows a code needs if it could also be a rare value.

    Returns:
        The codes in ascending order.
    """
    counts = pd.Series(numbers).value_counts().sort_index()
    num_low = _count_leading_codes(_LOW_CODE, counts.index)
    num_high = _count_leading_codes(_HIGH_CODE, counts.index[::-1])
    # The innermost candidate may be a true value, as an age of 88 is beside the code 999. So
    # candidates are given up from the inside out, until the remaining ones stand apart.
    while num_high and not _stand_above(
        counts.iloc[-num_high:], counts.iloc[num_low:-num_high], min_rows
    ):
        num_high -= 1
    first_high = len(counts) - num_high
    while num_low and not _stand_below(
        counts.iloc[:num_low], counts.index[num_low:first_high], min_rows
    ):
        num_low -= 1
    return [_as_mark(code) for code in (*counts.index[:num_low], *counts.index[first_high:])]


def _count_leading_codes(pattern: re.Pattern[str], numbers: pd.Index) -> int:
    """How many numbers in a row, from the first, look like codes."""
    return sum(1 for _ in itertools.takewhile(pattern.fullmatch, map(_as_mark, numbers)))


def _stand_above(code_counts: pd.Series, value_counts: pd.Series, min_rows: int) -> bool:
    """Whether high codes stand apart from the values. Both series count rows by sorted number."""
    numbers = value_counts.index.to_numpy()
    if len(numbers) < 2 or (numbers % 10 == 9).mean() > 0.5:  # Prices end in 9.
        return False
    lowest_code = code_counts.index[0]
    largest = numbers[-1]
    gap = lowest_code - largest
    widest_step = np.diff(numbers).max()

    if lowest_code < 10:
        # 7, 8 and 9 are codes only after a short rating scale whose last point is in use. Numbers
        # from 3 to 6 are a count, such as of cylinders, and not a scale.
        is_scale = widest_step == 1 and numbers[0] <= 2 and largest <= 6 and not (numbers % 1).any()
        uses_last_point = value_counts.iloc[-1] > 0.02 * value_counts.sum()
        has_enough_rows = code_counts.sum() >= 2 * min_rows - 1
        is_apart = gap >= 2 and code_counts.index[-1] >= 8
        return bool(is_scale and uses_last_point and is_apart and has_enough_rows)

    median = numbers[value_counts.cumsum().searchsorted(value_counts.sum() / 2)]
    if lowest_code >= 9999 and largest > 4 * median:
        # Amounts have long tails, and are often capped at a number such as 99999. Amounts that are
        # mostly zero have the longest tails.
        return bool(lowest_code > (3 if median else 10) * largest)

    span = np.ptp(numbers)
    rows = code_counts.iloc[0]
    is_apart = gap > span / 4 or (gap >= 5 and rows >= 10)
    return bool(is_apart and gap > 2 * widest_step and (rows >= min_rows or gap > span))


def _stand_below(code_counts: pd.Series, numbers: pd.Index, min_rows: int) -> bool:
    """Whether negative codes, with their counts of rows, stand apart from the sorted values."""
    if len(numbers) < 2:
        return False
    if code_counts.index[0] == -numbers[-1]:  # A scale around zero, such as -3 to 3.
        return False
    highest_code = code_counts.index[-1]
    gap = numbers[0] - highest_code
    if numbers[0] < 0:
        return bool(highest_code < -8 and gap > np.ptp(numbers) / 2)
    is_apart = gap > 1 or (len(code_counts) == 1 and numbers[-1] >= 5)
    return bool(is_apart and (highest_code < -9 or code_counts.sum() >= min_rows))


# Codes that a table's other columns show.

_Scale = tuple[float, float]  # The lowest and the highest point of a rating scale.


def from_siblings(fields: Sequence[Field], frame: Mapping[str, pd.Series]) -> dict[str, list[str]]:
    """Extends the missing codes that some columns of numbers show to the table's other columns.

    A negative code holds wherever it stands apart below values that are zero or more. Any code
    holds in a column of the same rating scale.

    Args:
        fields: The settled fields of the columns of numbers.
        frame: Each column's values, read with its marks so far.

    Returns:
        For each column's name, the codes that hold in it. Empty if no column has a code.
    """
    codes_by_column = {field.name: _numeric_codes(field.marks) for field in fields}
    if not any(codes_by_column.values()):
        return {}
    numbers_by_column = {field.name: np.unique(frame[field.name].dropna()) for field in fields}
    scales_by_code = collections.defaultdict(set)
    for name, codes in codes_by_column.items():
        for code in codes:
            scales_by_code[code].add(_rating_scale(numbers_by_column[name]))
    return {
        name: _codes_that_hold(numbers, scales_by_code)
        for name, numbers in numbers_by_column.items()
    }


def _numeric_codes(marks: Sequence[str]) -> list[float]:
    return [
        float(mark) for mark in marks if _LOW_CODE.fullmatch(mark) or _HIGH_CODE.fullmatch(mark)
    ]


def _codes_that_hold(
    numbers: np.ndarray, scales_by_code: Mapping[float, set[_Scale | None]]
) -> list[str]:
    """Selects the table's codes that hold in one column.

    Args:
        numbers: The column's distinct values in ascending order.
        scales_by_code: For each code, the rating scales of the columns that showed it.

    Returns:
        The codes in ascending order.
    """
    codes: set[float] = set()
    is_code = np.isin(numbers, list(scales_by_code))
    is_negative_code = is_code & (numbers < 0)
    negative_codes = numbers[is_negative_code]
    others = numbers[~is_negative_code]
    if len(others) > 1 and others[0] >= 0 and (negative_codes < others[0] - 1).any():
        codes.update(negative_codes)
    if scale := _rating_scale(numbers[~is_code]):
        low, high = scale
        for code, code_scales in scales_by_code.items():
            if scale in code_scales and not low - 1 <= code <= high + 1:
                codes.add(code)
    return [_as_mark(code) for code in sorted(codes)]


def _rating_scale(numbers: np.ndarray) -> _Scale | None:
    """The ends of sorted distinct values, if they are the few whole numbers of a rating scale."""
    is_scale = len(numbers) > 1 and np.ptp(numbers) < scales.MOST_POINTS and not (numbers % 1).any()
    return (float(numbers[0]), float(numbers[-1])) if is_scale else None
