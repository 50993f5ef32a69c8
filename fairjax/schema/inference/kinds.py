"""What kind a column is: numbers, dates, durations, vectors, tick-all answers or categories."""

import collections
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import note
from fairjax.schema import columns, dates, levels, numerals, values, vectors
from fairjax.schema.cells import Cells, Type
from fairjax.schema.fields import Field
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table

_MOST = 0.8  # Of its values, for a column to be of their kind. The others then count as missing.
_FEW_VALUES, _MOST_OPTIONS = 12, 50
_CODE_NAME = re.compile(
    r"(^| )(id|\w*code|cd|zip\d?|plz|cep|fips|isco\d*|naics|nace|icd\d*|nuts\d?|type|category"
    r"|region|state|county|country|district|province|municipality|branch|department"
    r"|race|ethnicity|religion|occupation|industry|marital( status)?)$"
)
_MEASURE_NAME = re.compile(r"(^| )(per|in|at|of|by|to|from|n|num|years|days) ")
_KIND_OF_TYPE = {Type.NUMBER: "number", Type.DATE: "date", Type.DURATION: "duration"}


def infer(table: Table, name: str) -> str:
    """The kind of a column, by its cells' types, their texts and its name."""
    cells = table.cells(name)
    if cells.is_categorical:
        return "category"
    if cells.usual_type == Type.OTHER:
        return "options" if _are_lists_of_words(cells) else "vector"
    is_typed = np.isin(cells.types, (Type.EMPTY, cells.usual_type)).all()
    kind = "number" if cells.column.dtype.kind in "iuf" else None
    kind = kind or (is_typed and _KIND_OF_TYPE.get(cells.usual_type)) or _of_text(table, name)
    return "category" if kind == "number" and _are_codes(cells, name) else kind


def _sample(cells: Cells) -> Cells:
    """Some of the cells that hold a value, from all over the column, as text."""
    codes, texts, _ = cells.distinct
    filled = codes[~numerals.is_blank(texts)[codes]]
    sampled = texts.take(filled[:: len(filled) // ROWS_AS_EVIDENCE + 1])
    return Cells(pd.Series(pd.arrays.ArrowExtensionArray(sampled)))


def _of_text(table: Table, name: str) -> str:
    cells = table.cells(name)
    if not len(sample := _sample(cells)):
        return "category"
    texts, counts = sample.distinct.texts.to_pylist(), sample.distinct.counts
    is_number = sample.readings.is_number

    def share(test: Callable[[str], object], among: np.ndarray = ~is_number) -> float:
        places = np.flatnonzero(among).tolist()
        return sum(counts[place] for place in places if test(texts[place])) / len(sample)

    if delimiter_of(cells):
        return "options"
    of_dates = share(dates.match_date)  # Excel shows some dates as the numbers of their days.
    if of_dates > 0.05 and of_dates + share(dates.is_day_number, is_number) >= _MOST:
        return "date"
    of_numbers = counts[is_number].sum() / len(sample)
    # Numbers may stand beside a word such as "unknown".
    if of_numbers >= _MOST or (is_number.sum() > _FEW_VALUES and (~is_number).sum() <= 2):
        return "number"
    if (
        share(lambda text: not np.isnan(dates.read_duration(text, None)) and _has_unit(text))
        >= _MOST
    ):
        return "duration"
    if share(re.compile(vectors.PATTERN).fullmatch) >= _MOST:
        return "vector"
    has_units = share(re.compile("[<>~]?[-+]?[0-9.,]*[0-9] ?[^0-9]+").fullmatch) > _MOST
    if (of_numbers > 0.3 or has_units) and len(cells.distinct.texts) > _FEW_VALUES:
        codes, every, _ = cells.distinct
        row = int(np.argmax((~cells.readings.is_number & ~numerals.is_blank(every))[codes]))
        note(
            f"{table.where(row)}: {every[codes[row]].as_py()!r} is not a number, and {name!r} has "
            "many like it, so it is taken as categories. To use it as numbers, write only numbers."
        )
    return "category"


def _has_unit(duration: str) -> bool:
    """P1M and P2D may be codes, where PT90M and 1:30 are times."""
    return ":" in duration or "T" in duration


def _are_codes(cells: Cells, name: str) -> bool:
    """Whether whole numbers only name things: by value labels, leading zeros, or the name."""
    words, (labels, _, is_missing) = columns.words(name), cells.metadata
    is_named = _CODE_NAME.search(words) and not _MEASURE_NAME.search(words)
    if not (is_named or labels) and cells.usual_type != Type.TEXT:
        return False
    codes, distinct, _ = cells.distinct
    is_used = np.bincount(codes if is_missing is None else codes[~is_missing], None, len(distinct))
    used = distinct.filter((is_used > 0) & ~numerals.is_blank(distinct))
    texts = pd.Series(pd.arrays.ArrowExtensionArray(used))
    is_named = is_named and len(texts) < len(cells)  # Or else they are the rows' ids.
    if not len(texts) or not texts.str.fullmatch("-?[0-9]+").all():
        return False
    # A scale may have labels at its ends alone, and an age for "refused" alone.
    return bool(is_named or texts.str.match("0[0-9]").any() or texts.isin([*labels]).mean() > _MOST)


def _are_lists_of_words(cells: Cells) -> bool:
    lists = cells.column[cells.types == Type.OTHER].head(ROWS_AS_EVIDENCE)
    entries = [entry for cell in lists if not isinstance(cell, bytes | dict) for entry in cell]
    return bool(entries) and all(isinstance(entry, str) for entry in entries)


def delimiter_of(cells: Cells) -> str | None:
    """What parts the options, if these are answers to a question that allows several."""
    sample = _sample(cells)
    texts, counts = sample.distinct.texts.to_pylist(), sample.distinct.counts
    for delimiter in ";|,":
        if counts @ np.array([delimiter in text for text in texts], int) > 0.05 * len(sample):
            answers = [values.options_in(text, delimiter) for text in texts]
            if _are_ticks(answers, sample.readings.is_number):
                return delimiter
    return None


def _are_ticks(answers: list[list[str]], is_number: np.ndarray) -> bool:
    """A few options recur in many combinations, as neither decimals nor "Leeds, UK" do."""
    several = [answer for answer in answers if len(answer) > 1]
    options = collections.Counter(option for answer in answers for option in answer)
    shared = sum(count for count in options.values() if count > 1)
    if len(several) < 2 or shared < _MOST * options.total() or len(options) > len(answers):
        return False
    if sum(count > 1 for count in options.values()) > _MOST_OPTIONS:
        return False
    if any(len({*answer}) < len(answer) for answer in several):
        return False
    firsts = {answer[0] for answer in answers if answer}
    later = [option for answer in several for option in answer[1:]]
    if np.mean([option in firsts for option in later]) < 0.5:
        return False
    decimals = [a for a, is_one in zip(answers, is_number, strict=True) if is_one and len(a) > 1]
    if not all(option.isdecimal() for answer in decimals for option in answer):
        return False
    if len(decimals) < _MOST * len(several):
        return True
    # Tools write the options in order. The decimals of a number are in none.
    return len(decimals) > 4 and all(int(answer[0]) < int(answer[1]) for answer in decimals)


def options_of(cells: Cells, field: Field) -> tuple[str, ...]:
    """The commonest options that enough people ticked, each in its commonest spelling."""
    ticks = collections.Counter[str]()
    for text, count in zip(cells.distinct.texts.to_pylist(), cells.distinct.counts, strict=True):
        if field.lookup(text) is not None:
            ticks.update(dict.fromkeys(values.options_in(text, field.delimiter), int(count)))
    names, totals = [name for name, _ in ticks.most_common()], collections.Counter[str]()
    for name, usual in zip(names, levels.merged(names, any_case=True), strict=True):
        totals[usual] += ticks[name]
    common = totals.most_common(_MOST_OPTIONS)
    return tuple(sorted(name for name, count in common if count >= limits.LEAST_SHOWN))
