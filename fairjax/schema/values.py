"""From a cell and its field to a value. Fitting, prediction, audits and releases all read by this.

A value depends on its own cell, its field, and what its file declares, and on no other cell. The
code keeps to that by form: it uses elementwise operations, and maps functions of one text over a
column's distinct texts. Nothing here infers, warns or refuses.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.schema import dates, levels, numerals, vectors
from fairjax.schema.cells import TEXT, Cells, Type
from fairjax.schema.fields import NOT_TICKED, TICKED, Field

SETTLED = "settled"  # The name of a column's categories once they have been read.

_DTYPES = {"date": "datetime64[us]", "duration": "timedelta64[us]"}
_LONGEST = 9e18  # In microseconds: what those dtypes hold.


class Reading(NamedTuple):
    """A column's values.

    Attributes:
        values: Numbers, dates, durations, categories or vectors, with NA where there is none.
        is_unread: [n] whether a cell holds something that is no value of its field, and no mark of
            a missing one either. Such a cell has no value, but an unlisted category keeps its text.
    """

    values: pd.Series
    is_unread: np.ndarray


def read(cells: Cells, field: Field) -> Reading:
    """Each cell's value under a field whose kind is settled."""
    readers = {"category": _categories, "option": _ticks, "vector": _vectors}
    values, is_unread = readers.get(str(field.kind), _amounts)(cells, field)
    dtype = object if field.kind == "vector" else None
    return Reading(pd.Series(values, cells.source.index, dtype, field.name), is_unread)


def of_texts(texts: Any, field: Field) -> pd.Series:
    """The values of a few cells that are given as a list."""
    return read(Cells(pd.Series(texts, dtype=object)), field).values


def kind_of(values: pd.Series) -> str:
    """The kind of values that have been read."""
    if values.dtype == object:
        return "vector"
    if values.dtype.kind in "mM":
        return "date" if values.dtype.kind == "M" else "duration"
    return "number" if values.dtype.kind in "iuf" else "category"


def as_floats(values: pd.Series) -> np.ndarray:
    """[n] float64 of numbers, dates or durations, NaN where missing. Times become days."""
    if values.dtype.kind in "mM":
        return Cells(values).amounts / dates.DAY
    return np.asarray(values.array, float)


def is_settled(values: pd.Series) -> bool:
    """Whether these are categories that have been read."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return is_categorical and values.dtype.categories.name == SETTLED


# Numbers, dates and durations.


def _amounts(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    amounts, is_missing = np.full(len(cells), np.nan), cells.types == Type.EMPTY
    is_text = ~is_missing
    for cell_type, factor in _TYPED[str(field.kind)].items():
        if (is_typed := cells.types == cell_type).any():
            amounts[is_typed] = cells.amounts[is_typed] * factor
            is_text &= ~is_typed
    if is_text.any():
        codes, texts, _ = cells.distinct
        parsed = _numbers(cells, field) if field.kind == "number" else _times(texts, field)
        amounts[is_text] = parsed[codes[is_text]]
        is_missing |= is_text & _are_marked(texts, field.marks)[codes]
    for code in missing_amounts(field):
        is_missing |= amounts == code
    is_missing |= _declared_missing(cells, field)
    is_finite = np.abs(amounts) < (np.inf if field.kind == "number" else _LONGEST)
    amounts = np.where(is_finite & ~is_missing, amounts, np.nan)
    return _with_dtype(amounts, cells, field), ~is_finite & ~is_missing


# The types of cell that each kind takes as they are, each with a factor for its amount. A bare
# number of time is in days, as in a spreadsheet. Other cells are read as their text.
_TYPED = {
    "number": {Type.NUMBER: 1.0, Type.DURATION: 1 / dates.DAY},
    "date": {Type.DATE: 1.0},
    "duration": {Type.DURATION: 1.0, Type.NUMBER: dates.DAY},
}


def _numbers(cells: Cells, field: Field) -> np.ndarray:
    """The number that each distinct text spells, or NaN."""
    texts, mark = cells.distinct.texts, field.decimal or "."
    if not field.is_bare:
        digits = pc.replace_substring_regex(texts, "^[^0-9.,-]*(.*?)[^0-9]*$", r"\1")
        return numerals.read(digits).under(mark)
    numbers = cells.readings.under(mark)
    if len(rest := np.flatnonzero(np.isnan(numbers))):
        # An age of 90+ is far nearer to 90 than to the median, which a missing one gets.
        others, words = texts.take(rest), field.truths
        bounds = pc.replace_substring_regex(others, numerals.BOUND, r"\1\2")
        truths = [words.get(text.lower(), np.nan) for text in others.to_pylist()]
        numbers[rest] = np.fmax(numerals.read(bounds).under(mark), truths)
    return numbers


def _times(texts: pa.Array, field: Field) -> np.ndarray:
    """The microseconds that each text spells, or NaN."""
    parse: Callable[[str], float] = functools.partial(_duration, pattern=field.pattern)
    if field.kind == "date":
        century = field.latest_year
        parse = functools.partial(dates.read_date, pattern=field.pattern, last_year=century)
    return np.fromiter(map(parse, texts.to_pylist()), float, len(texts))


def _duration(text: str, pattern: str | None) -> float:
    if text.startswith("0.") and levels.is_numeral(text):  # A spreadsheet's share of a day.
        return float(text) * dates.DAY
    return dates.read_duration(text, pattern)


def missing_amounts(field: Field) -> np.ndarray:
    """What the field's marks spell, so that -99 is missing as -99.00 too, and in any type."""
    marks = [mark for mark in field.marks if any(map(str.isdigit, mark))]
    if field.codes_beyond:
        low, high = field.codes_beyond
        marks += [str(code) for code in numerals.CODES if not low <= code <= high]
    if not marks:
        return np.zeros(0)
    texts = pa.array(marks, pa.large_string())
    amounts = numerals.read(texts).under(".") if field.kind == "number" else _times(texts, field)
    if field.kind == "number":  # A column of single precision holds 99.9 as 99.90000153.
        decimals = amounts[(amounts % 1 > 0) & (np.abs(amounts) < 1e6)]
        amounts = np.append(amounts, decimals.astype(np.float32))
    if field.kind == "duration":  # A bare number is in days.
        amounts = np.append(amounts, numerals.read(texts).under(".") * dates.DAY)
    return amounts[~np.isnan(amounts)]


def _are_marked(texts: pa.Array, marks: tuple[str, ...]) -> np.ndarray:
    """Whether each text is a mark, or a usual way to write no amount. Lower case matches any."""
    known = pa.array((*numerals.BLANKS, *marks), pa.large_string())
    return numerals.mask(pc.or_(pc.is_in(texts, known), pc.is_in(pc.utf8_lower(texts), known)))


def _declared_missing(cells: Cells, field: Field) -> np.ndarray:
    declared = cells.metadata.is_missing
    return declared if field.heeds_file and declared is not None else np.zeros(len(cells), bool)


def _with_dtype(amounts: np.ndarray, cells: Cells, field: Field) -> np.ndarray:
    """The same amounts, in the dtype that shows them best."""
    if field.kind == "number":
        is_whole = (np.abs(amounts) < 2**53).all() and (amounts % 1 == 0).all()
        return amounts.astype(np.int64) if is_whole else amounts
    times = np.rint(amounts).astype(_DTYPES[str(field.kind)])
    return (
        times.astype(cells.column.dtype) if cells.column.dtype.kind == times.dtype.kind else times
    )


# Categories, and the options of a tick-all answer.


def _categories(cells: Cells, field: Field) -> tuple[pd.Categorical, np.ndarray]:
    codes, texts, _ = cells.distinct
    name_of = _namer(cells, field)
    names = [name_of(text) for text in texts.to_pylist()]
    listed = {None, *field.levels}
    is_unlisted = np.array([bool(field.levels) and name not in listed for name in names], bool)
    # A file may declare "Refused" missing, and a schema list it as an answer all the same.
    is_listed = np.array([name in listed for name in names], bool)
    is_missing = _declared_missing(cells, field) & ~is_listed[codes]
    is_other = cells.types == Type.OTHER
    values = _categorical(names, np.where(is_missing | is_other, -1, codes))
    return values, (is_unlisted[codes] & ~is_missing) | is_other


def _namer(cells: Cells, field: Field) -> Callable[[str], str | None]:
    """From a cell's text to its category. A file's own labels come before the field's codes."""
    by_code, labels = field.lookup, cells.metadata.labels
    if is_settled(cells.column):  # It may hold labels already, which are no codes to read again.
        return dataclasses.replace(by_code, exact={**by_code.exact, **_labels_as_read(field)})
    if not labels:
        return by_code
    renamed = {text: label for text, label in field.labels.items() if text not in labels}
    by_label = levels.Lookup.of(field.levels, renamed, (), by_code.any_case)
    known = {*field.levels} or {*field.labels.values()}
    known_labels = sum(by_label(label) in known for label in labels.values())
    known_codes = sum(by_label(code) in known for code in labels)
    if known and (not known_labels or known_labels < known_codes):  # The field goes by codes.
        return by_code

    def name_of(code: str) -> str | None:
        if code not in labels:
            return by_code(code)
        name = by_label(labels[code])
        has_moved = name in known and field.labels and field.labels.get(code) != labels[code]
        return name if by_code(code) is not None or has_moved else None

    return name_of


def _labels_as_read(field: Field) -> dict[str, str | None]:
    listed = levels.Lookup.of(field.levels, {}, (), field.lookup.any_case)
    return {label: listed(label) for label in field.labels.values()}


def _ticks(cells: Cells, field: Field) -> tuple[pd.Categorical, np.ndarray]:
    """Whether each answer holds the field's option. One that holds no listed option is unread."""
    codes, texts, _ = cells.distinct
    listed = {levels.spelling(option, any_case=True) for option in field.levels}
    wanted = levels.spelling(str(field.option), any_case=True)
    names, is_unread = [], []
    for text in texts.to_pylist():
        is_missing = field.lookup(text) is None
        ticked = {levels.spelling(o, any_case=True) for o in options_in(text, field.delimiter)}
        names.append(None if is_missing else TICKED if wanted in ticked else NOT_TICKED)
        is_unread.append(bool(ticked and not is_missing and not ticked & listed))
    return _categorical(names, codes), np.array(is_unread, bool)[codes]


def options_in(text: str, delimiter: str | None) -> list[str]:
    """The options that one answer names: `a; b`, or a list's text, as in `['a', 'b']`."""
    if text.startswith("[") and text.endswith("]"):
        options = (option.strip().strip("'\"") for option in text[1:-1].split(","))
    else:
        options = (option.strip() for option in text.split(delimiter or ","))
    return [option for option in options if option]


def _categorical(names: list[str | None], codes: np.ndarray) -> pd.Categorical:
    """The names at these places, where -1 is none. Only names that are in use become categories."""
    is_used = np.bincount(codes + 1, minlength=len(names) + 1)[1:] > 0
    used = [name if used else None for name, used in zip(names, is_used.tolist(), strict=True)]
    encoded = pa.array(used, pa.large_string()).dictionary_encode()
    places = np.append(encoded.indices.fill_null(-1).to_numpy(), -1)
    categories = pd.Index(pd.array(encoded.dictionary, TEXT), name=SETTLED)
    return pd.Categorical.from_codes(places[codes], categories, validate=False)


def _vectors(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """A vector that is empty or not finite is missing."""
    values, is_unread = np.full(len(cells), None), np.zeros(len(cells), bool)
    column = cells.column.to_numpy(object)
    for row in np.flatnonzero(cells.types != Type.EMPTY).tolist():
        cell = column[row]
        if isinstance(cell, str) and cell.strip().lower() in (*numerals.BLANKS, *field.marks, "[]"):
            continue
        vector = vectors.read(cell)
        is_unread[row] = vector is None
        if vector is not None and len(vector) and np.isfinite(vector).all():
            values[row] = vector
    return values, is_unread
