"""Turns a cell and its field into a value, for fitting, prediction, audits and releases alike.

A value depends on its cell, its field and what its file declares, and never on another cell. The
form of the code ensures that: it uses only elementwise operations, and functions of one text that
are mapped over a column's distinct texts. Nothing here infers, warns or refuses.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.schema import bands, dates, levels, numerals, vectors
from fairjax.schema.cells import TEXT, Cells, Type
from fairjax.schema.fields import NOT_TICKED, TICKED, Field

# Read categories get this as the name of their index, so that they are not decoded a second time.
SETTLED = "settled"

_TIME_DTYPES = {"date": "datetime64[us]", "duration": "timedelta64[us]"}
_MOST_MICROSECONDS = 9e18  # About the most that those dtypes hold.

# For each kind, the types of cell that it takes directly, each with a factor for the cell's amount.
# A bare number is a duration in days, as in a spreadsheet. Other cells are read as their text.
_FACTORS_OF_TYPED_CELLS = {
    "number": {Type.NUMBER: 1.0, Type.DURATION: 1 / dates.DAY},
    "date": {Type.DATE: 1.0},
    "duration": {Type.DURATION: 1.0, Type.NUMBER: dates.DAY},
}


class Reading(NamedTuple):
    """A column's values.

    Attributes:
        values: [n] numbers, dates, durations, categories, texts or vectors, with NA for none.
        is_unread: [n] whether a cell is neither a value of its field nor a missing mark. Such a
            cell gets no value, except that an unlisted category keeps its text.
    """

    values: pd.Series
    is_unread: np.ndarray


def read(cells: Cells, field: Field) -> Reading:
    """Reads each cell of a column.

    Args:
        cells: The column.
        field: A field whose kind is settled. For a tick-all answer, one of its `indicators`.

    Returns:
        The values, with the cells' index and the field's name, and which cells were unreadable.
    """
    readers: dict[str, Callable[[Cells, Field], tuple[Any, np.ndarray]]] = {
        "category": _read_categories,
        "option": _read_ticks,
        "text": _read_texts,
        "vector": _read_vectors,
    }
    reader = _read_bands if field.bands else readers.get(str(field.kind), _read_amounts)
    values, is_unread = reader(cells, field)
    dtype = object if field.kind == "vector" else None
    column = pd.Series(values, index=cells.source.index, dtype=dtype, name=field.name)
    return Reading(column, is_unread)


def of_texts(texts: Any, field: Field) -> pd.Series:
    """Reads a short list of cells under a field, and returns their values."""
    return read(Cells(pd.Series(texts, dtype=object)), field).values


def kind_of(values: pd.Series) -> str:
    """Tells the kind of a column that has been read, from its dtype."""
    if values.dtype == object:
        return "vector"
    if values.dtype == TEXT:
        return "text"
    if values.dtype.kind == "M":
        return "date"
    if values.dtype.kind == "m":
        return "duration"
    return "number" if values.dtype.kind in "iuf" else "category"


def as_floats(values: pd.Series) -> np.ndarray:
    """Converts a column that has been read to floats.

    Args:
        values: [n] numbers, dates or durations.

    Returns:
        [n] float64, with NaN where a value is missing. Durations are in days, and dates in days
        since 1970.
    """
    if values.dtype.kind in "mM":
        return Cells(values).amounts / dates.DAY
    return np.asarray(values.array, float)


def is_settled(values: pd.Series) -> bool:
    """Whether a column holds categories that `read` has already produced."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return is_categorical and values.dtype.categories.name == SETTLED


# Numbers, dates and durations.


def _read_amounts(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """[n] numbers, dates or durations, and [n] whether each cell is unreadable."""
    amounts = np.full(len(cells), np.nan)
    is_missing = cells.types == Type.EMPTY
    is_text = ~is_missing
    for cell_type, factor in _FACTORS_OF_TYPED_CELLS[str(field.kind)].items():
        is_typed = cells.types == cell_type
        if is_typed.any():
            amounts[is_typed] = cells.amounts[is_typed] * factor
            is_text &= ~is_typed
    if is_text.any():
        codes, texts, _ = cells.distinct
        is_number = field.kind == "number"
        parsed = _parse_numbers(cells, field) if is_number else _parse_times(texts, field)
        amounts[is_text] = parsed[codes[is_text]]
        is_missing |= is_text & _are_marks(texts, field.marks)[codes]
    is_off_scale = np.zeros(len(cells), bool)
    if field.scale:
        points, is_off_scale = _read_points(cells, field)
        is_labelled = ~np.isnan(points)
        amounts[is_labelled] = points[is_labelled]
        is_missing &= ~is_labelled  # The label "None" is an answer.
    for missing_amount in missing_amounts(field):
        is_missing |= amounts == missing_amount
    is_missing |= _declared_missing(cells, field)

    limit = np.inf if field.kind == "number" else _MOST_MICROSECONDS
    is_valid = (np.abs(amounts) < limit) & ~is_off_scale  # False for NaN too.
    amounts = np.where(is_valid & ~is_missing, amounts, np.nan)
    return _with_dtype(amounts, cells, field), ~is_valid & ~is_missing


def _read_points(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """Reads a rating scale by its labels: those of the cells' file, or those that cells spell.

    Returns:
        [n] the point that each cell's label names, or NaN; and [n] whether a cell without such a
        point can't be read as a code either, since its file means something else by that code.
    """
    codes, distinct_texts, _ = cells.distinct
    texts = distinct_texts.to_pylist()
    point_by_code = _points_of_files_codes(cells, field)
    points = np.array(
        [
            float(point_by_code.get(text) or field.point_by_text.get(levels.folded(text), "nan"))
            for text in texts
        ]
    )
    if is_renumbered(cells, field):
        return points[codes], np.isnan(points)[codes]
    # The file numbers the scale alike. It may reword a point, or add an answer beyond the scale.
    knows_labels = point_by_code and field.heeds_file
    added_codes = cells.metadata.labels.keys() - field.scale.keys() if knows_labels else set()
    return points[codes], np.array([text in added_codes for text in texts], bool)[codes]


def _points_of_files_codes(cells: Cells, field: Field) -> dict[str, str]:
    """The point of the field's scale for each of the file's codes whose label the scale has."""
    labels = {code: levels.folded(label) for code, label in cells.metadata.labels.items()}
    known = field.point_by_label
    return {code: known[label] for code, label in labels.items() if label in known}


def is_renumbered(cells: Cells, field: Field) -> bool:
    """Whether the cells' file gives any label of the field's scale another code."""
    return any(code != point for code, point in _points_of_files_codes(cells, field).items())


def _parse_numbers(cells: Cells, field: Field) -> np.ndarray:
    """[m] the number that each distinct text spells, or NaN."""
    texts = cells.distinct.texts
    decimal = field.decimal or "."
    if not field.is_bare:
        digits = pc.replace_substring_regex(texts, "^[^0-9.,-]*(.*?)[^0-9]*$", r"\1")
        return numerals.read(digits).under(decimal)
    numbers = cells.readings.under(decimal)
    unparsed = np.flatnonzero(np.isnan(numbers))
    if len(unparsed):
        other_texts = texts.take(unparsed)
        # An age of 90+ counts as 90, which is far nearer than the median that a missing age gets.
        bounds = pc.replace_substring_regex(other_texts, numerals.BOUND, r"\1\2")
        as_bounds = numerals.read(bounds).under(decimal)
        truths = field.truths
        as_truths = [truths.get(text.lower(), np.nan) for text in other_texts.to_pylist()]
        numbers[unparsed] = np.fmax(as_bounds, as_truths)  # Whichever is not NaN.
    return numbers


def _parse_times(texts: pa.Array, field: Field) -> np.ndarray:
    """[m] the microseconds of the date or the duration that each text spells, or NaN."""
    if field.kind == "date":
        last_year = field.latest_year
        times = (dates.read_date(text, field.pattern, last_year) for text in texts.to_pylist())
    else:
        times = (_parse_duration(text, field.pattern) for text in texts.to_pylist())
    return np.fromiter(times, float, len(texts))


def _parse_duration(text: str, pattern: str | None) -> float:
    if text.startswith("0.") and levels.is_numeral(text):  # A spreadsheet's fraction of a day.
        return float(text) * dates.DAY
    return dates.read_duration(text, pattern)


def missing_amounts(field: Field) -> np.ndarray:
    """Reads a field's marks as amounts, so that -99 is also missing as -99.00, and in any type.

    Args:
        field: A field of numbers, dates or durations.

    Returns:
        The amounts that mean "no value": numbers, or microseconds for dates and durations.
    """
    marks = [mark for mark in field.marks if any(map(str.isdigit, mark))]
    if field.codes_beyond:
        low, high = field.codes_beyond
        beyond = [str(code) for code in numerals.CODES if not low <= code <= high]
        marks += [code for code in beyond if code not in field.scale]
    if not marks:
        return np.zeros(0)
    texts = pa.array(marks, pa.large_string())
    if field.kind == "number":
        amounts = numerals.read(texts).under(".")
        # A column of single precision holds 99.9 as 99.90000153.
        fractional = amounts[(amounts % 1 > 0) & (np.abs(amounts) < 1e6)]
        amounts = np.append(amounts, fractional.astype(np.float32))
    else:
        amounts = _parse_times(texts, field)
        if field.kind == "duration":  # A bare number is in days.
            amounts = np.append(amounts, numerals.read(texts).under(".") * dates.DAY)
    return amounts[~np.isnan(amounts)]


def _are_marks(texts: pa.Array, marks: tuple[str, ...]) -> np.ndarray:
    """[m] whether each text is a mark or a usual blank. A mark in lower case matches any case."""
    all_marks = pa.array((*numerals.BLANKS, *marks), pa.large_string())
    matches_exactly = pc.is_in(texts, all_marks)
    matches_in_lower_case = pc.is_in(pc.utf8_lower(texts), all_marks)
    return numerals.mask(pc.or_(matches_exactly, matches_in_lower_case))


def _declared_missing(cells: Cells, field: Field) -> np.ndarray:
    """[n] whether the file declares each cell missing, if the field heeds the file."""
    if field.heeds_file and cells.metadata.is_missing is not None:
        return cells.metadata.is_missing
    return np.zeros(len(cells), bool)


def _with_dtype(amounts: np.ndarray, cells: Cells, field: Field) -> np.ndarray:
    """Casts float amounts to integers if all are whole, or to the source's unit of time."""
    if field.kind == "number":
        are_whole = (np.abs(amounts) < 2**53).all() and (amounts % 1 == 0).all()
        return amounts.astype(np.int64) if are_whole else amounts
    times = np.rint(amounts).astype(_TIME_DTYPES[str(field.kind)])
    if cells.column.dtype.kind == times.dtype.kind:
        return times.astype(cells.column.dtype)
    return times


# Categories, and the options of a tick-all answer.


def _read_categories(cells: Cells, field: Field) -> tuple[pd.Categorical, np.ndarray]:
    """[n] categories, and [n] whether each cell is unlisted, or can't be a category at all."""
    codes, texts, _ = cells.distinct
    category_of = _category_lookup(cells, field)
    categories = [category_of(text) for text in texts.to_pylist()]
    listed = {None, *field.levels}
    is_listed = np.array([category in listed for category in categories], bool)[codes]
    # A file may declare "Refused" missing, and a schema list it as an answer all the same.
    is_missing = _declared_missing(cells, field) & ~is_listed
    is_other_type = cells.types == Type.OTHER
    values = _categorical(categories, np.where(is_missing | is_other_type, -1, codes))
    if not field.levels:
        return values, is_other_type
    return values, (~is_listed & ~is_missing) | is_other_type


def _read_bands(cells: Cells, field: Field) -> tuple[pd.Categorical, np.ndarray]:
    """[n] the band of each number, and [n] whether a cell is neither a number nor a band's name."""
    names = bands.names(field.bands)
    numbers, is_unread = _read_amounts(cells, field.unbanded)
    places = np.where(np.isnan(numbers), -1, np.searchsorted(field.bands, numbers, "right"))
    codes, texts, _ = cells.distinct
    named_places = pd.Index(names).get_indexer(texts.to_pylist())[codes]
    is_named = named_places >= 0
    return _categorical([*names], np.where(is_named, named_places, places)), is_unread & ~is_named


def _category_lookup(cells: Cells, field: Field) -> Callable[[str], str | None]:
    """Chooses the function from a cell's text to its category.

    If the file has value labels, they take precedence over the field's codes, since the file may
    number the same answers differently.
    """
    by_code = field.lookup
    if is_settled(cells.column):
        # The column holds labels already. One that looks like a code must not be decoded again.
        by_level = levels.Lookup.of(field.levels, {}, (), by_code.any_case)
        decoded = {label: by_level(label) for label in field.labels.values()}
        return dataclasses.replace(by_code, exact={**by_code.exact, **decoded})
    file_labels = cells.metadata.labels
    if not file_labels:
        return by_code

    # An entry of the field's labels whose key is not a code of the file renames a file's label.
    renames = {text: label for text, label in field.labels.items() if text not in file_labels}
    by_label = levels.Lookup.of(field.levels, renames, (), by_code.any_case)
    known = set(field.levels) or set(field.labels.values())
    known_labels = sum(by_label(label) in known for label in file_labels.values())
    known_codes = sum(by_label(code) in known for code in file_labels)
    field_lists_codes = known and (known_labels == 0 or known_labels < known_codes)
    if field_lists_codes:
        return by_code

    def category_of(code: str) -> str | None:
        if code not in file_labels:
            return by_code(code)
        category = by_label(file_labels[code])
        if by_code(code) is not None:
            return category
        # The code is one of the field's missing marks, but this file may use it for a known answer.
        is_renumbered = field.labels and field.labels.get(code) != file_labels[code]
        return category if category in known and is_renumbered else None

    return category_of


def _read_ticks(cells: Cells, field: Field) -> tuple[pd.Categorical, np.ndarray]:
    """[n] whether each answer has the field's option, and [n] whether it has only unlisted ones."""
    codes, texts, _ = cells.distinct
    listed = {levels.spelling(option, any_case=True) for option in field.levels}
    wanted = levels.spelling(str(field.option), any_case=True)
    ticks: list[str | None] = []
    is_unread = []
    for text in texts.to_pylist():
        if field.lookup(text) is None:
            ticks.append(None)
            is_unread.append(False)
            continue
        options = options_in(text, field.delimiter)
        ticked = {levels.spelling(option, any_case=True) for option in options}
        ticks.append(TICKED if wanted in ticked else NOT_TICKED)
        is_unread.append(bool(ticked) and ticked.isdisjoint(listed))
    return _categorical(ticks, codes), np.array(is_unread, bool)[codes]


def options_in(text: str, delimiter: str | None) -> list[str]:
    """Splits one tick-all answer into its options.

    Args:
        text: Such as `a; b`, or a printed list such as `['a', 'b']`.
        delimiter: The character between the options; by default a comma.

    Returns:
        The stripped options that are not empty.
    """
    if text.startswith("[") and text.endswith("]"):
        options = (option.strip().strip("'\"") for option in text[1:-1].split(","))
    else:
        options = (option.strip() for option in text.split(delimiter or ","))
    return [option for option in options if option]


def _categorical(names: list[str | None], codes: np.ndarray) -> pd.Categorical:
    """Builds `names[codes]` as a Categorical, in which a code of -1 or a name of None is missing.

    Names may repeat. Only the names that some cell has become categories.
    """
    is_used = np.bincount(codes + 1, minlength=len(names) + 1)[1:] > 0
    used_names = [
        name if used else None for name, used in zip(names, is_used.tolist(), strict=True)
    ]
    encoded = pa.array(used_names, pa.large_string()).dictionary_encode()
    new_codes = np.append(encoded.indices.fill_null(-1).to_numpy(), -1)  # So -1 stays -1.
    categories = pd.Index(pd.array(encoded.dictionary, TEXT), name=SETTLED)
    return pd.Categorical.from_codes(new_codes[codes], categories, validate=False)


# Texts and vectors.


def _read_texts(cells: Cells, field: Field) -> tuple[Any, np.ndarray]:
    """[n] stripped texts, and [n] whether each cell is a list or the like, and so unreadable."""
    codes, texts, _ = cells.distinct
    is_unread = cells.types == Type.OTHER
    is_missing = _are_marks(texts, field.marks)[codes] | _declared_missing(cells, field)
    present = texts.take(pa.array(codes, mask=is_missing | is_unread))
    return pd.array(present, TEXT), is_unread


def _read_vectors(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """[n] vectors, and [n] whether each cell is unreadable. An empty or non-finite one is None."""
    values = np.full(len(cells), None)
    is_unread = np.zeros(len(cells), bool)
    marks = (*numerals.BLANKS, *field.marks, "[]")
    column = cells.column.to_numpy(object)
    for row in np.flatnonzero(cells.types != Type.EMPTY).tolist():
        cell = column[row]
        if isinstance(cell, str) and cell.strip().lower() in marks:
            continue
        vector = vectors.read(cell)
        if vector is None:
            is_unread[row] = True
        elif len(vector) and np.isfinite(vector).all():
            values[row] = vector
    return values, is_unread
