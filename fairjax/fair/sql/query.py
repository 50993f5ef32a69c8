"""The query: it reads each column in a few steps, adds up the points, and picks the most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.inputs.arrays import FARTHEST
from fairjax.fair.inputs.column import Column
from fairjax.fair.model import Model
from fairjax.fair.scorecard import Scorecard
from fairjax.fair.sql import amounts, categories
from fairjax.fair.sql.syntax import case, joined, name, number, text
from fairjax.schema import bands, columns, dates, disclosure, values
from fairjax.schema.fields import Field

_MOST_COLUMNS = 1600  # PostgreSQL takes 1,664 in one SELECT, and SQLite 2,000.
_MISSING = -2  # The place of a missing category.
_AMOUNT_STEPS = {
    "number": amounts.number_steps,
    "date": amounts.date_steps,
    "duration": amounts.duration_steps,
}
_PREFACE = """\
-- Each row's cluster, as `fairjax predict` gives it. It is NULL for a row with no feature, and for
-- one with a cell that SQL can't be sure to read alike. Numbers may be typed, or text such as
-- 1,234.5 or 45%; dates may be typed, or text such as 2024-12-31.
-- The query is refused as ambiguous if the table already has a column of the new one's name."""


class _Input(NamedTuple):
    """How one column is read. In each expression, `alias` is the result of the one before.

    Attributes:
        alias: Its name in the query.
        steps: From the cell to its text, and in three more steps to its value.
        is_missing: Of that value.
        is_unknown: Whether SQL could not read it.
        encoded: What the points go by: a centered number, or the place of a level.
    """

    alias: str
    steps: tuple[str, ...]
    is_missing: str
    is_unknown: str
    encoded: str


def to_sql(model: Model, table: str = "people", column: str = "cluster") -> str:
    """Writes a query that gives every column of the table, and each row's cluster.

    A row gets the cluster of `assign`, or none if SQL can't be sure to read one of its cells alike.
    docs/segments.md lists the spellings that it reads.

    Args:
        model: Of a table: k-means, or a scorecard for balance.
        table: Its name in the database. A point parts it from its schema's.
        column: The name of the new column. The database refuses a table that has it already.

    Returns:
        One SELECT, for SQLite, DuckDB or PostgreSQL.

    >>> model = fair.fit(key, {"a": x[:, 0], "b": x[:, 1]}, groups, {"k": 3, "method": "kmeans"})
    >>> fair.to_sql(model, "customers").splitlines()[-2]
    'FROM "customers" AS t, (SELECT 1 AS "cluster") AS new_column'
    """
    card = model.scorecard
    if card is None:
        raise InputError(
            "This model is no scorecard. Those of --fairness balance, --method kmeans and `fairjax "
            "publish` are, on a table of numbers, dates and categories. Fit one of those."
        )
    if card.by_group is not None and not model.sensitive:
        raise InputError("This model reads groups that had no column's name. Fit it on named ones.")
    group_fields = [] if card.by_group is None else model.group_fields
    _check_columns([*card.encoder.fields, *group_fields], column)
    features = [
        _amount(f"v{index}", field, column)
        if column.kind != "category"
        else _category(f"v{index}", field, column.levels)
        for index, (field, column) in enumerate(zip(card.encoder.fields, card.columns, strict=True))
    ]
    groups = [
        _category(f"g{index}", field, field.levels) for index, field in enumerate(group_fields)
    ]
    inputs = features + groups
    k = len(card.base)

    steps = [
        {cell.alias: cell.steps[step] for cell in inputs} for step in range(len(inputs[0].steps))
    ]
    is_empty = joined(" AND ", [cell.is_missing for cell in features])
    is_blank = joined(" OR ", [f"({is_empty})", *(cell.is_unknown for cell in inputs)])
    steps.append(
        {cell.alias: cell.encoded for cell in inputs} | {"blank": case([(is_blank, 1)], 0)}
    )
    points = {
        f"p{c}": joined("\n      + ", _terms(card, c, features, groups, model)) for c in range(k)
    }
    steps.append(points | {"blank": "blank"})
    wins = [
        joined(" AND ", [f"p{c} >= p{other}" for other in range(c + 1, k)]) for c in range(k - 1)
    ]
    choices = [("blank = 1 OR p0 IS NULL", "NULL"), *((test, c) for c, test in enumerate(wins))]
    titles = ("cells", "bare", "respelled", "read", "encoded", "points")
    query = (
        f"SELECT t.*, (\n  WITH {_with(titles, steps)}\n"
        f"  SELECT {case(choices, k - 1)} FROM points\n) AS {name(column)}\n"
        f"FROM {'.'.join(map(name, table.split('.')))} AS t, (SELECT 1 AS {name(column)}) "
        f"AS new_column\nWHERE {name(column)} = 1\n"
    )
    return f"{_PREFACE}\n{_with_names(query, column, model.names) if model.names else query}"


def _with_names(query: str, column: str, names: Sequence[str]) -> str:
    """Adds the column "name"; or beside a column "segment", "segment_name"."""
    new = name("name" if column == "cluster" else f"{column}_name")
    named = [(cluster, text(words)) for cluster, words in enumerate(names) if words]
    return (
        f"SELECT s.*, {case(named, 'NULL', f's.{name(column)}')} AS {new} FROM (\n{query}) AS s, "
        f"(SELECT 1 AS {new}) AS new_name\nWHERE {new} = 1\n"
    )


def _check_columns(fields: Sequence[Field], column: str) -> None:
    if len(fields) > _MOST_COLUMNS:
        raise InputError(
            f"The model has {len(fields):,} features, and a database takes {_MOST_COLUMNS:,} in a "
            "query. Fit on fewer, or use `fairjax predict`."
        )
    if not column or column.lower() in ((field.column or field.name).lower() for field in fields):
        raise InputError(f"The new column can't be called {column!r}. Name another with --column.")


def _with(titles: Sequence[str], steps: Sequence[dict[str, str]]) -> str:
    """Steps of one row each. Without the limits, a value would be computed anew at every use."""
    tables = []
    for title, earlier, step in zip(titles, ["", *titles], steps, strict=False):
        selected = ",\n".join(f"    {value} AS {alias}" for alias, value in step.items())
        source = f"FROM {earlier} " if earlier else ""
        tables.append(f"{title} AS (SELECT\n{selected}\n    {source}LIMIT 1)")
    return ",\n  ".join(tables)


def _amount(v: str, field: Field, column: Column) -> _Input:
    cell = _bare_amount(v, field)
    is_missing = cell.is_missing
    mean = float(np.mean(column.mean))
    reach = FARTHEST * column.scale
    low, high = map(number, np.clip(column.limits or (-np.inf, np.inf), mean - reach, mean + reach))
    if_missing = "NULL" if column.keeps_blanks else number(column.median)
    cases = [(is_missing, if_missing), (f"{v} < {low}", low), (f"{v} > {high}", high)]
    if column.plausible:
        least, most = map(number, column.plausible)
        cases.insert(1, (f"{v} NOT BETWEEN {least} AND {most}", "NULL"))
    return cell._replace(encoded=f"{case(cases, v)} - {number(mean)}")


def _bare_amount(v: str, field: Field) -> _Input:
    codes = values.missing_amounts(field) / (1 if field.kind == "number" else dates.DAY)
    listed = f" OR {v} IN ({', '.join(map(number, np.unique(codes)))})" if len(codes) else ""
    written = amounts.text_of_number(f"t.{name(field.name)}", field)
    steps = written, *_AMOUNT_STEPS[str(field.kind)](v, field)
    return _Input(v, steps, f"({v} IS NULL{listed})", f"{v} = {amounts.UNKNOWN}", v)


def _band(v: str, field: Field, known: Sequence[str]) -> _Input:
    cell = _bare_amount(v, field.unbanded)
    *places, last = (
        known.index(band) if band in known else -1 for band in bands.names(field.bands)
    )
    cases = [
        (f"{v} < {number(cut)}", place) for cut, place in zip(field.bands, places, strict=True)
    ]
    return cell._replace(encoded=case([(cell.is_missing, _MISSING), *cases], last))


def _category(v: str, field: Field, known: Sequence[str]) -> _Input:
    if field.bands:
        return _band(v, field, known)
    read = categories.option_steps if field.kind == "option" else categories.category_steps
    steps = f"TRIM(CAST(t.{name(field.column or field.name)} AS TEXT))", *read(v, field, known)
    is_unknown = f"{v} = {categories.UNKNOWN}"
    return _Input(v, steps, f"{v} IS NULL", is_unknown, f"COALESCE({v}, {_MISSING})")


def _terms(
    card: Scorecard,
    cluster: int,
    features: Sequence[_Input],
    groups: Sequence[_Input],
    model: Model,
) -> list[str]:
    """What adds up to one cluster's points."""
    terms = [number(card.base[cluster])]
    for index, (column, feature) in enumerate(zip(card.columns, features, strict=True)):
        if_blank = number(card.if_blank[index, cluster]) if column.keeps_blanks else "0"
        if column.kind == "category":
            points = card.of_levels(index)[:, cluster]
            terms.append(_of_level(feature.alias, column, points, if_blank))
        else:
            term = f"{number(card.slopes[index][0, cluster] / column.scale)} * {feature.alias}"
            terms.append(f"COALESCE({term}, {if_blank})" if column.keeps_blanks else term)
            for _, cut, points in card.steps_of(index):
                is_above = f"COALESCE({feature.alias}, 0) > {number(cut * column.scale)}"
                terms.append(case([(is_above, number(points[cluster]))], 0))
    if card.by_group is not None:
        by_group = [*map(number, card.by_group[:, cluster])]
        other = "NULL" if model.stand_in is None else by_group[model.stand_in]
        terms.append(case(zip(_group_tests(model, groups), by_group, strict=True), other))
    return terms


def _of_level(v: str, column: Column, points: np.ndarray, if_blank: str) -> str:
    known = [*map(number, points[: len(column.levels)])]
    other = number(points[-1]) if len(points) > len(known) else if_blank
    is_level = columns.MISSING in column.levels
    missing = known[column.levels.index(columns.MISSING)] if is_level else other
    return case(
        [(_MISSING, if_blank if column.skips_missing else missing), *enumerate(known)], other, v
    )


def _group_tests(model: Model, groups: Sequence[_Input]) -> list[str]:
    """For each of the model's groups, whether a row is in it."""
    fields = model.group_fields
    tests = []
    for group_name in model.group_names:
        if group_name == disclosure.POOLED:  # It takes whoever is in no other.
            tests.append("1 = 0")
            continue
        parts = str(group_name).split(" & ", len(fields) - 1)
        places = (
            _MISSING if part == columns.MISSING else field.levels.index(part)
            for field, part in zip(fields, parts, strict=True)
        )
        pairs = zip(groups, places, strict=True)
        tests.append(" AND ".join(f"{group.alias} = {place}" for group, place in pairs))
    return tests
