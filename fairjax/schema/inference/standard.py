"""Makes a drafted schema valid for its table under the Frictionless standard.

fairjax reads more spellings than the standard allows, such as `$1,200`, or two forms of date in one
column. So a field keeps the standard's type only if a validator would accept all of its cells.
"""

import datetime
import itertools
import re

import numpy as np
import pandas as pd

from fairjax.schema import dates, descriptors, levels, values
from fairjax.schema.cells import Cells, Type
from fairjax.schema.descriptors import ENDS, Descriptor
from fairjax.schema.fields import Field
from fairjax.schema.table import Table

_DEFAULT_DATE_PATTERN = "%Y-%m-%d"
_DATE_PATTERNS = (
    *(_DEFAULT_DATE_PATTERN, "%Y/%m/%d", "%Y.%m.%d"),
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_PATTERNS = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M")
_UNTIL_LAST_SECOND = datetime.timedelta(hours=23, minutes=59, seconds=59)


def conforming(descriptor: Descriptor, field: Field, table: Table) -> Descriptor:
    """Adjusts a descriptor so that a validator accepts every cell of its column.

    Args:
        descriptor: The field's descriptor.
        field: The field, with its missing marks as the cells spell them.
        table: The rows.

    Returns:
        A descriptor with one of the standard's types if every cell is valid as that type, and
        otherwise with the type "any".
    """
    if field.kind is None or field.bands:
        return descriptor
    return _strict(descriptor, field, table) or descriptors.loosened(descriptor, field.kind)


def _strict(descriptor: Descriptor, field: Field, table: Table) -> Descriptor | None:
    """The descriptor with one of the standard's types, or None if a cell would be invalid."""
    cells = table.cells(field.name)
    marks = {"", *field.marks}
    are_all_marked = set(map(levels.spelling, field.absent)) <= set(map(levels.spelling, marks))
    if cells.metadata.is_missing is not None and not are_all_marked:
        return None  # A validator does not know what the file declares missing.
    texts = [text for text in cells.distinct.unstripped.to_pylist() if text not in marks]
    if field.kind == "number" and _are_valid_numbers(descriptor, field, cells, texts):
        return descriptor
    if field.kind in ("category", "text") and _are_valid_strings(descriptor, table, cells, texts):
        return descriptor
    if field.kind == "date":
        return _as_date(descriptor, field, texts)
    return None


def _are_valid_strings(
    descriptor: Descriptor, table: Table, cells: Cells, texts: list[str]
) -> bool:
    is_workbook = table.separator is None and table.frame.index.name == "line"
    if is_workbook and any(map(_may_be_typed, texts)):
        return False
    is_text = cells.usual_type == Type.TEXT and pd.api.types.infer_dtype(cells.source) == "string"
    listed = descriptor.get("constraints", {}).get("enum", texts)
    return is_text and set(texts) <= set(listed)


def _may_be_typed(text: str) -> bool:
    """Whether a workbook's cell, which comes here as text, may be a number, a date or a boolean."""
    return text in ("True", "False") or bool(re.fullmatch("[-0-9.:e +]+", text))


def _are_valid_numbers(
    descriptor: Descriptor, field: Field, cells: Cells, texts: list[str]
) -> bool:
    if values.is_renumbered(cells, field):  # The bounds are not those of this file's codes.
        return False
    if cells.column.dtype.kind in "iuf":
        if np.isinf(cells.amounts).any():
            return False
    else:
        decimal = re.escape(descriptor["decimalChar"])
        separator = re.escape(descriptor["groupChar"])
        whole = f"([0-9]+|[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+)"
        unsigned = f"({whole}({decimal}[0-9]*)?|{decimal}[0-9]+)([eE][-+]?[0-9]+)?"
        if not all(map(re.compile(f" *[-+]?{unsigned} *").fullmatch, texts)):
            return False
    # A code that fairjax reads as missing must be among the marks, or it would be out of bounds.
    return bool(values.of_texts(texts, field).notna().all())


def _as_date(descriptor: Descriptor, field: Field, texts: list[str]) -> Descriptor | None:
    """The descriptor with a format under which `strptime` reads every cell as fairjax does."""
    ends = [end for end in ENDS if end in field.constraints]
    column = values.of_texts([*texts, *(field.constraints[end] for end in ends)], field)
    if column.isna().any():
        return None
    moments = column.dt.to_pydatetime().tolist()
    cell_moments = dict(zip(texts, moments[: len(texts)], strict=True))
    bounds = dict(zip(ends, moments[len(texts) :], strict=True))
    order = dates.order_of(field.pattern)

    for date_pattern, time_pattern in itertools.product(_DATE_PATTERNS, _TIME_PATTERNS):
        pattern = date_pattern + time_pattern
        if order is not None and order != dates.order_of(pattern):
            continue
        if any(_strptime(text, pattern) != moment for text, moment in cell_moments.items()):
            continue
        written_bounds = _written_bounds(bounds, pattern, has_time=bool(time_pattern))
        if written_bounds is None:
            continue
        changes: Descriptor = {"type": "datetime" if time_pattern else "date"}
        if pattern != _DEFAULT_DATE_PATTERN:
            changes["format"] = pattern
        if written_bounds:
            changes["constraints"] = {**field.constraints, **written_bounds}
        return descriptor | changes
    return None


def _written_bounds(
    bounds: dict[str, datetime.datetime], pattern: str, has_time: bool
) -> dict[str, str] | None:
    """The bounds in the pattern, or None if one would read back as another day, as with %y."""
    written = {}
    for end, bound in bounds.items():
        covers_whole_day = end == "maximum" and has_time
        moment = bound + _UNTIL_LAST_SECOND if covers_whole_day else bound
        written[end] = moment.strftime(pattern)
        if _strptime(written[end], pattern).date() != bound.date():
            return None
    return written


def _strptime(text: str, pattern: str) -> datetime.datetime:
    """Parses a date, and returns `datetime.min` if the text does not fit the pattern."""
    try:
        return datetime.datetime.strptime(text, pattern)
    except ValueError:
        return datetime.datetime.min
