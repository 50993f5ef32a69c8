"""A scorecard as one SELECT, in SQL that SQLite, DuckDB and PostgreSQL all read alike."""

import itertools
import string
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fairjax.errors import InputError
from fairjax.fair import scorecards
from fairjax.fair.inputs.arrays import FARTHEST
from fairjax.fair.inputs.tabular import Column
from fairjax.fair.model import Model
from fairjax.metrics import categories
from fairjax.schema import columns
from fairjax.schema.fields import Field
from fairjax.schema.table import USUAL_MISSING

_TRUTHS = {"true": ("1", "t"), "false": ("0", "f")}
_DAYS_BEFORE = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)


def to_sql(model: Model, table: str = "people") -> str:
    """A query that gives every column of the table, and each row's `cluster`.

    Numbers must be stored as numbers or with a decimal point, and dates as dates or as 2024-12-31.
    A row with one that is not gets no cluster, unless the database itself refuses it.

    Args:
        model: Of a table: k-means, or a scorecard for balance.
        table: Its name in the database. A point parts it from its schema's.

    >>> model = fair.fit(key, {"a": x[:, 0], "b": x[:, 1]}, groups, {"k": 3, "method": "kmeans"})
    >>> fair.to_sql(model, "customers").splitlines()[-1]
    'FROM "customers" AS t'
    """
    if (card := scorecards.find(model)) is None or model.schema is None:
        raise InputError(
            "This model is no scorecard. Those of --fairness balance, --method kmeans and `fairjax "
            "publish` are, on a table of numbers, dates and categories. Fit one of those."
        )
    fields = {field.name: field for field in model.schema.fields}
    read, terms, k = [], [[_number(base)] for base in card.base], len(card.base)
    for index, column in enumerate(card.columns):
        name = f"v{index}"
        if column.kind == "category":
            read.append(_level(fields[column.name], column.levels))
            points = [_of_level(name, column, own) for own in card.of_levels(index).T]
        else:
            read.append(_amount(fields[column.name]))
            value = _centered(name, column)
            points = [f"{_number(own / column.scale)} * {value}" for own in card.slopes[index][0]]
        for own, term in zip(terms, points, strict=True):
            own.append(term)
    if card.by_group is not None:
        read.append(_group(model, fields))
        for own, points in zip(terms, card.by_group.T, strict=True):
            own.append(_case(f"v{len(read) - 1}", enumerate(map(_number, points)), "NULL"))
    is_blank = " AND ".join(f"v{index} IS NULL" for index in range(len(card.columns)))
    amounts = (fields[column.name] for column in card.columns if column.kind != "category")
    is_blank = "\n      OR ".join([is_blank, *map(_is_misspelled, amounts)])
    wins = (" AND ".join(f"p{c} >= p{other}" for other in range(c + 1, k)) for c in range(k - 1))
    choices = [("blank = 1 OR p0 IS NULL", "NULL"), *((own, c) for c, own in enumerate(wins))]
    lines = [
        "SELECT t.*, (",
        f"  SELECT {_case('', choices, k - 1)}",
        "  FROM (SELECT",
        *("    " + "\n      + ".join(own) + f" AS p{c}," for c, own in enumerate(terms)),
        f"    CASE WHEN {is_blank} THEN 1 ELSE 0 END AS blank",
        "    FROM (SELECT",
        ",\n".join(f"      {own} AS v{index}" for index, own in enumerate(read)),
        # Without the limits, PostgreSQL would compute each value again wherever it is used.
        "    LIMIT 1) AS v",
        "  LIMIT 1) AS p",
        ") AS cluster",
        f"FROM {'.'.join(map(_quoted, table.split('.')))} AS t",
    ]
    return "\n".join(lines) + "\n"


def _text(field: Field) -> str:
    """A column's cell as text, or NULL if it is missing."""
    text = f"TRIM(CAST(t.{_quoted(field.name)} AS TEXT))"
    marks = {"", *(USUAL_MISSING if field.missing is None else field.missing)}
    marks = {spelling.lower() for mark in marks for spelling in _spellings(mark)}
    return f"CASE WHEN LOWER({text}) IN ({_texts(marks)}) THEN NULL ELSE {text} END"


def _amount(field: Field) -> str:
    """A number, or a date as days since 1970."""
    cell = f"t.{_quoted(field.name)}"
    if field.kind == "number":
        return f"CASE WHEN {_has_amount(field)} THEN CAST({cell} AS DOUBLE PRECISION) END"

    def part(start: int, length: int = 2) -> str:
        return f"CAST('0' || SUBSTR(CAST({cell} AS TEXT), {start}, {length}) AS INTEGER)"

    year = f"({part(1, 4)} - CASE WHEN {part(6)} < 3 THEN 1 ELSE 0 END)"
    leaps = [f"({year} - {year} % {n}) / {n}" for n in (4, 100, 400)]
    days = f"365 * {part(1, 4)} + {leaps[0]} - {leaps[1]} + {leaps[2]} - 719528"
    days += f" + {_case(part(6), enumerate(_DAYS_BEFORE, 1), 'NULL')} + {part(9)}"
    seconds = f"3600 * {part(12)} + 60 * {part(15)} + {part(18)}"
    return f"CASE WHEN {_has_amount(field)} THEN {days} + ({seconds}) / 86400e0 END"


def _has_amount(field: Field) -> str:
    """Words such as "unknown" are missing values, as they are in `predict`."""
    return f"LTRIM(LOWER({_text(field)}), '{string.ascii_lowercase} ') <> ''"


def _is_misspelled(field: Field) -> str:
    """SQLite would read 1,5 as 1, and any number from a date such as 12/31/2024."""
    text = f"TRIM(CAST(t.{_quoted(field.name)} AS TEXT))"
    if field.kind == "number":
        return f"{_has_amount(field)} AND LTRIM({text}, '0123456789.eE+-') <> ''"
    dashed = f"REPLACE(REPLACE({text}, '/', '-'), '.', '-')"
    return f"{_has_amount(field)} AND {dashed} NOT LIKE '____-__-__%'"


def _centered(name: str, column: Column) -> str:
    mean, reach = float(np.mean(column.mean)), FARTHEST * column.scale
    low, high = map(_number, column.limits or (mean - reach, mean + reach))
    cases = [
        (f"{name} IS NULL", _number(column.median)),
        (f"{name} < {low}", low),
        (f"{name} > {high}", high),
    ]
    return f"({_case('', cases, name)} - {_number(mean)})"


def _level(field: Field, levels: Sequence[str]) -> str:
    """The place of a cell's category among the levels; -1 for another, and NULL for none."""
    text, exact, alike = _text(field), [], []
    for place, level in enumerate(levels):
        codes = [level, *(code for code, label in field.labels.items() if label == level)]
        written = {spelling for code in codes for spelling in _spellings(code)}
        exact += [(_texts([own]), place) for own in sorted(written)]
        # As in `predict`, the case of a single letter matters.
        alike += [(_texts([columns.folded(level)]), place)] * (len(level) > 1)
    other = _case(f"LOWER(REPLACE({text}, ' ', ''))", alike, -1)
    return _case("", [(f"{text} IS NULL", "NULL")], _case(text, exact, other))


def _of_level(name: str, column: Column, points: np.ndarray) -> str:
    known = [*map(_number, points[: len(column.levels)])]
    other = _number(points[-1]) if len(points) > len(known) else "0"
    blank = (
        known[column.levels.index(columns.MISSING)] if columns.MISSING in column.levels else other
    )
    cases = [(-2, "0" if column.skips_missing else blank), *enumerate(known)]
    return _case(f"COALESCE({name}, -2)", cases, other)


def _group(model: Model, fields: dict[str, Field]) -> str:
    """The place of a row's group, or NULL if the model does not know it."""
    if not model.sensitive:
        raise InputError("This model reads groups that had no column's name. Fit it on named ones.")
    texts = categories.as_text(pd.Series(model.group_names))
    parts = [name.split(" & ", len(model.sensitive) - 1) for name in texts]
    tests: list[list[str]] = [[] for _ in parts]
    for name, values in zip(model.sensitive, zip(*parts, strict=True), strict=True):
        levels = sorted({*values, columns.MISSING})
        found = _level(fields.get(name, Field(name)), levels)
        place = f"COALESCE({found}, {levels.index(columns.MISSING)})"
        for own, value in zip(tests, values, strict=True):
            own.append(f"{place} = {levels.index(value)}")
    return _case("", zip(map(" AND ".join, tests), itertools.count()), "NULL")


def _spellings(value: str) -> list[str]:
    """How a database may write a value that it keeps as a number or a boolean."""
    if value.removeprefix("-").isdecimal() and value.isascii():
        return [value, str(int(value)), f"{int(value)}.0"]
    return [value, *_TRUTHS.get(value.lower(), ())]


def _case(subject: str, cases: Iterable[tuple[object, object]], other: object) -> str:
    whens = " ".join(f"WHEN {test} THEN {result}" for test, result in cases)
    return f"CASE {subject}{' ' * bool(subject)}{whens} ELSE {other} END" if whens else str(other)


def _number(value: float) -> str:
    return f"{value:.15e}"


def _texts(values: Iterable[str]) -> str:
    return ", ".join("'" + value.replace("'", "''") + "'" for value in sorted(values))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
