"""Infers a column's kind: numbers, dates, durations, vectors, tick-all answers or categories."""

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

# A column has a kind if this share of its values have it. The others then count as missing.
_MAJORITY = 0.8
_FEW_VALUES = 12  # A column with no more distinct texts than this may well be categories.
_MOST_OPTIONS = 50  # In a tick-all question.

# Names under which whole numbers are codes, unless they also say "per", "in" and so on: "state" is
# a code, and "years in state" is a measure. Both match a name's `columns.words`.
_CODE_NAME = re.compile(
    r"(^| )(id|\w*code|cd|zip\d?|plz|cep|fips|isco\d*|naics|nace|icd\d*|nuts\d?|type|category"
    r"|region|state|county|country|district|province|municipality|branch|department"
    r"|race|ethnicity|religion|occupation|industry|marital( status)?)$"
)
_MEASURE_NAME = re.compile(r"(^| )(per|in|at|of|by|to|from|n|num|years|days) ")
_NUMBER_WITH_UNIT = re.compile("[<>~]?[-+]?[0-9.,]*[0-9] ?[^0-9]+")  # Such as 70 kg.
_VECTOR = re.compile(vectors.PATTERN)
_KIND_OF_TYPE = {Type.NUMBER: "number", Type.DATE: "date", Type.DURATION: "duration"}


def infer(table: Table, name: str) -> str:
    """Infers a column's kind from its cells' types, their texts and its name.

    Args:
        table: The rows.
        name: The column's name.

    Returns:
        "number", "date", "duration", "category", "vector", or "options" for tick-all answers.
    """
    cells = table.cells(name)
    if cells.is_categorical:
        return "category"
    if cells.usual_type == Type.OTHER:
        return "options" if _are_lists_of_words(cells) else "vector"
    has_one_type = np.isin(cells.types, (Type.EMPTY, cells.usual_type)).all()
    if cells.column.dtype.kind in "iuf":
        kind = "number"
    elif has_one_type and cells.usual_type in _KIND_OF_TYPE:
        kind = _KIND_OF_TYPE[cells.usual_type]
    else:
        kind = _kind_of_texts(table, name)
    if kind == "number" and not is_rating_scale(cells) and _are_codes(cells, name):
        return "category"
    return kind


def is_rating_scale(cells: Cells) -> bool:
    """Whether a column's labels form a rating scale, and cover most of its answers."""
    declared = cells.metadata
    if not declared.scale:
        return False
    codes, texts, _ = cells.distinct
    answer_codes = codes if declared.is_missing is None else codes[~declared.is_missing]
    counts = np.bincount(answer_codes, minlength=len(texts)) * ~numerals.is_blank(texts)
    is_labelled = np.array([text in declared.labels for text in texts.to_pylist()], bool)
    # Many cells may hold one unlabelled code such as -99, and a few cells may hold many typos.
    covers_cells = counts[is_labelled].sum() > _MAJORITY * counts.sum()
    covers_codes = np.count_nonzero(counts[is_labelled]) > _MAJORITY * np.count_nonzero(counts)
    return bool(covers_cells or covers_codes)


def _sample(cells: Cells) -> Cells:
    """The texts of evenly spaced cells that are not blank."""
    codes, texts, _ = cells.distinct
    filled_codes = codes[~numerals.is_blank(texts)[codes]]
    stride = len(filled_codes) // ROWS_AS_EVIDENCE + 1
    sampled = texts.take(filled_codes[::stride])
    return Cells(pd.Series(pd.arrays.ArrowExtensionArray(sampled)))


def _kind_of_texts(table: Table, name: str) -> str:
    """The first kind that most of a sample's texts spell, or else "category"."""
    cells = table.cells(name)
    sample = _sample(cells)
    if not len(sample):
        return "category"
    texts = sample.distinct.texts.to_pylist()
    counts = sample.distinct.counts
    is_number = sample.readings.is_number

    def share(test: Callable[[str], object], among: np.ndarray = ~is_number) -> float:
        """The share of the sample's cells that are `among` these texts and pass the test."""
        candidates = np.flatnonzero(among).tolist()
        return sum(counts[index] for index in candidates if test(texts[index])) / len(sample)

    if delimiter_of(cells):
        return "options"
    date_share = share(dates.match_date)
    # Excel shows some of a column's dates as the serial numbers of their days.
    if date_share > 0.05 and date_share + share(dates.is_day_number, among=is_number) >= _MAJORITY:
        return "date"
    number_share = counts[is_number].sum() / len(sample)
    # Many different numbers may stand beside a frequent word or two, such as "unknown".
    are_numbers_and_marks = is_number.sum() > _FEW_VALUES and (~is_number).sum() <= 2
    if number_share >= _MAJORITY or are_numbers_and_marks:
        return "number"
    if share(_is_duration) >= _MAJORITY:
        return "duration"
    if share(_VECTOR.fullmatch) >= _MAJORITY:
        return "vector"
    are_nearly_numbers = number_share > 0.3 or share(_NUMBER_WITH_UNIT.fullmatch) > _MAJORITY
    if are_nearly_numbers and len(cells.distinct.texts) > _FEW_VALUES:
        _note_not_numbers(table, name)
    return "category"


def _is_duration(text: str) -> bool:
    """Whether a text is surely a duration. PT90M and 1:30 are, but P1M and P2D may be codes."""
    return not np.isnan(dates.read_duration(text, None)) and (":" in text or "T" in text)


def _note_not_numbers(table: Table, name: str) -> None:
    cells = table.cells(name)
    codes, texts, _ = cells.distinct
    is_word = ~cells.readings.is_number & ~numerals.is_blank(texts)
    row = int(np.argmax(is_word[codes]))
    note(
        f"{table.where(row)}: {texts[codes[row]].as_py()!r} is not a number, and {name!r} has "
        "many like it, so it is taken as categories. To use it as numbers, write only numbers."
    )


def _are_codes(cells: Cells, name: str) -> bool:
    """Whether whole numbers only name things, by the column name, leading zeros or value labels."""
    words = columns.words(name)
    labels = cells.metadata.labels
    is_missing = cells.metadata.is_missing
    has_code_name = _CODE_NAME.search(words) and not _MEASURE_NAME.search(words)
    if not (has_code_name or labels or cells.usual_type == Type.TEXT):
        return False

    codes, all_texts, _ = cells.distinct
    answer_codes = codes if is_missing is None else codes[~is_missing]
    is_used = np.bincount(answer_codes, minlength=len(all_texts)) > 0
    used_texts = all_texts.filter(is_used & ~numerals.is_blank(all_texts))
    texts = pd.Series(pd.arrays.ArrowExtensionArray(used_texts))
    if not len(texts) or not texts.str.fullmatch("-?[0-9]+").all():
        return False
    if has_code_name and len(texts) < len(cells):  # Numbers that never repeat are the rows' ids.
        return True
    has_leading_zeros = texts.str.match("0[0-9]").any()
    # A few labels are not enough: a scale may label only its ends, and an age only "refused".
    return bool(has_leading_zeros or texts.isin(list(labels)).mean() > _MAJORITY)


# Tick-all answers.


def _are_lists_of_words(cells: Cells) -> bool:
    lists = cells.column[cells.types == Type.OTHER].head(ROWS_AS_EVIDENCE)
    entries = [entry for cell in lists if not isinstance(cell, bytes | dict) for entry in cell]
    return bool(entries) and all(isinstance(entry, str) for entry in entries)


def delimiter_of(cells: Cells) -> str | None:
    """Detects answers to a question that allows several options.

    Args:
        cells: The column.

    Returns:
        The character between the options, which is ";", "|" or ",". None if the column does not
        hold such answers.
    """
    sample = _sample(cells)
    texts = sample.distinct.texts.to_pylist()
    counts = sample.distinct.counts
    for delimiter in ";|,":
        has_delimiter = np.array([delimiter in text for text in texts], bool)
        if counts[has_delimiter].sum() > 0.05 * len(sample):
            answers = [values.options_in(text, delimiter) for text in texts]
            if _are_ticks(answers, sample.readings.is_number):
                return delimiter
    return None


def _are_ticks(answers: list[list[str]], is_number: np.ndarray) -> bool:
    """Whether a few options recur in many combinations, unlike decimals or "Leeds, UK".

    Args:
        answers: Each distinct text, split into its options.
        is_number: Whether each distinct text could also be one number, as 1,5 could.

    Returns:
        Whether the texts are tick-all answers.
    """
    combinations = [answer for answer in answers if len(answer) > 1]
    option_counts = collections.Counter(option for answer in answers for option in answer)
    recurring_counts = [count for count in option_counts.values() if count > 1]
    if len(combinations) < 2 or sum(recurring_counts) < _MAJORITY * option_counts.total():
        return False
    if len(option_counts) > len(answers) or len(recurring_counts) > _MOST_OPTIONS:
        return False
    if any(len(set(answer)) < len(answer) for answer in combinations):
        return False  # Nobody ticks an option twice.

    # An option can come first too, but the "UK" of "Leeds, UK" never does.
    first_options = {answer[0] for answer in answers if answer}
    later_options = [option for answer in combinations for option in answer[1:]]
    if np.mean([option in first_options for option in later_options]) < 0.5:
        return False

    possible_numbers = [
        answer
        for answer, may_be_number in zip(answers, is_number, strict=True)
        if may_be_number and len(answer) > 1
    ]
    if not all(option.isdecimal() for answer in possible_numbers for option in answer):
        return False
    if len(possible_numbers) < _MAJORITY * len(combinations):
        return True
    # Survey tools write the options in ascending order, while a number's decimals follow no order.
    are_ascending = (int(answer[0]) < int(answer[1]) for answer in possible_numbers)
    return len(possible_numbers) > 4 and all(are_ascending)


def options_of(cells: Cells, field: Field) -> tuple[str, ...]:
    """Lists the options of a tick-all question.

    Args:
        cells: The answers.
        field: The column's field, with its delimiter and missing marks settled.

    Returns:
        Up to 50 of the commonest options that ten people or more ticked, in alphabetical order.
        Each is in its commonest spelling.
    """
    ticks_by_spelling = collections.Counter[str]()
    for text, count in zip(cells.distinct.texts.to_pylist(), cells.distinct.counts, strict=True):
        if field.lookup(text) is not None:
            options = values.options_in(text, field.delimiter)
            ticks_by_spelling.update(dict.fromkeys(options, int(count)))
    spellings = [spelling for spelling, _ in ticks_by_spelling.most_common()]
    ticks_by_option = collections.Counter[str]()
    for spelling, option in zip(spellings, levels.merged(spellings, any_case=True), strict=True):
        ticks_by_option[option] += ticks_by_spelling[spelling]
    commonest = ticks_by_option.most_common(_MOST_OPTIONS)
    return tuple(sorted(option for option, ticks in commonest if ticks >= limits.LEAST_SHOWN))
