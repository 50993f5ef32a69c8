"""Settles a table's schema, once: by the flags, then any schema file, and then the values."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.schema import reading, values
from fairjax.schema.cells import Cells
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.inference import kinds, missing, roles
from fairjax.schema.inference.spellings import Spellings, TwoReadingsError
from fairjax.schema.table import Table

_ROLES = {"keep": "kept", "features": "feature", "exclude": "left out"}
_ROLES |= {"sensitive": "group", "label": "label", "weight": "weight"}


def settle(
    table: Table, declared: Declared, only: Sequence[str] | None = None
) -> tuple[Schema, pd.DataFrame]:
    """The schema with nothing left open, and the values of the columns that it uses.

    Args:
        table: The rows.
        declared: What the user says of them.
        only: The roles that matter; by default all. The other columns are not looked at.
    """
    given = {field.name: field for field in _declared_fields(table, declared)}
    fields, frame, evidence = dict(given), dict[str, pd.Series](), Spellings(table)
    for name, field in given.items():
        if field.role not in ("kept", "left out") and (only is None or field.role in only):
            fields[name], columns = _with_role(evidence, field)
            frame |= columns if fields[name].role != "left out" else {}
    features = [field for field in fields.values() if field.role == "feature"]
    for field, column in _with_siblings_codes(table, features, frame, given):
        fields[field.name], frame[field.name] = field, column
    # Whatever the rows have added, be it one missing code or a column's name, may tell of them.
    stated = Schema((), False) if declared.schema is None else Schema.of(declared.schema)
    is_public = stated.is_public and fields == given and len(fields) == len(stated.fields)
    return Schema(tuple(fields.values()), is_public), pd.DataFrame(frame, table.frame.index)


def all_typed(table: Table, fields: Sequence[Field]) -> list[tuple[Field, pd.Series]]:
    """`typed` of each field, less those that hold neither text nor numbers."""
    evidence, columns = Spellings(table), dict[str, tuple[Field, pd.Series]]()
    for field in fields:
        try:
            columns[field.name] = typed(table, field, evidence)
        except TwoReadingsError:
            raise
        except InputError as fault:
            note(f"Left out {field.name!r}, which holds neither text nor numbers. {fault}")
    settled = [field for field, _ in columns.values()]
    frame = {name: column for name, (_, column) in columns.items()}
    for field, column in _with_siblings_codes(table, settled, frame, {f.name: f for f in fields}):
        columns[field.name] = field, column
    return [*columns.values()]


def _with_siblings_codes(
    table: Table,
    fields: Sequence[Field],
    frame: Mapping[str, pd.Series],
    given: Mapping[str, Field],
) -> list[tuple[Field, pd.Series]]:
    """The numbers that get a missing code from the others, read again. Given marks stay."""
    numbers = [field for field in fields if field.kind == "number" and field.name in frame]
    more = missing.from_siblings(numbers, frame)
    return [
        reading.read_column(table, _with_marks(field, more[field.name]))
        for field in numbers
        if given[field.name].missing is None and not {*more.get(field.name, ())} <= {*field.marks}
    ]


def features_of(table: Table, declared: Declared) -> tuple[Schema, pd.DataFrame]:
    """`settle`, for a table without its groups and labels. A settled schema stays as it is."""
    given = Schema(()) if declared.schema is None else Schema.of(declared.schema)
    if given.fields and given.is_settled:
        return given, read_by(table, given.features)[1]
    if given.fields:
        declared = declared._replace(schema=Schema(tuple(given.having("feature", None))))
    schema, frame = settle(table, declared)
    schema.tell()
    return schema, frame


def read_by(table: Table, fields: Sequence[Field]) -> tuple[list[Field], pd.DataFrame]:
    """`reading.read`, for fields that were settled on other rows.

    A table whose spelling speaks against theirs is refused.
    """
    return reading.read(table, Spellings(table).fitting(fields))


def carried_over(earlier: Schema, table: Table) -> Schema:
    """An earlier model's schema for a new fit, with any missing codes that the new rows show."""
    fields = {field.name: field for field in earlier.fields if table.matches(field.name)}
    used = [field for field in fields.values() if field.role in ("feature", "group")]
    for field in Spellings(table).fitting(used):
        cells = table.cells(field.name)
        is_open = field.heeds_file and not values.is_settled(cells.column)
        fields[field.name] = _with_marks(field, missing.marks(cells, field) if is_open else ())
    return Schema(tuple(fields.values()), is_public=False)


def _with_marks(field: Field, marks: Sequence[str]) -> Field:
    more = tuple(mark for mark in dict.fromkeys(marks) if mark not in field.marks)
    inferred = field.inferred_marks + more
    return dataclasses.replace(field, missing=field.marks + more, inferred_marks=inferred)


def typed(table: Table, field: Field, evidence: Spellings | None = None) -> tuple[Field, pd.Series]:
    """The field with its kind and spelling settled, and its values. Tick-all answers stay text."""
    cells, is_name = table.cells(field.name), field.role in ("group", "label", "cluster")
    kind = "category" if is_name else field.kind or kinds.infer(table, field.name)
    field = (evidence or Spellings(table)).settled(dataclasses.replace(field, kind=kind))
    if field.missing is None:
        is_read = field.role == "weight" or values.is_settled(cells.column)
        marks = () if is_read else missing.marks(cells, field)
        if field.role == "cluster":  # Any tool may have a cluster 9, or -1.
            marks = tuple(mark for mark in marks if not re.fullmatch("-?[0-9]", mark))
        field = dataclasses.replace(field, missing=marks, inferred_marks=marks)
    if kind == "options":
        field = dataclasses.replace(field, delimiter=field.delimiter or kinds.delimiter_of(cells))
        field = dataclasses.replace(field, levels=field.levels or kinds.options_of(cells, field))
        answers = dataclasses.replace(field, kind="category", levels=())
        answers, column = reading.read_column(table, answers)
        return dataclasses.replace(field, absent=answers.absent), column
    field = dataclasses.replace(field, labels=_labels(field, cells) if kind == "category" else {})
    field, column = reading.read_column(table, field)
    is_flag = kind == "number" and column.min() == 0 and column.max() == 1
    if is_flag and not field.is_flag and column.nunique() == 2:
        return reading.read_column(table, dataclasses.replace(field, is_flag=True))
    return field, column


def _labels(field: Field, cells: Cells) -> dict[str, str]:
    """The schema's or else the file's. Where a schema renames a file's label, that is kept too."""
    theirs, ours = cells.metadata.labels, field.labels
    if not ours:
        return {} if {*field.levels} & {*theirs} else dict(theirs)
    known = {*ours.values()}
    differing = {label: code for code, label in theirs.items() if ours.get(code, label) != label}
    if known & differing.keys():  # The file has the same labels on other codes.
        return dict(ours)
    return {label: ours[code] for label, code in differing.items()} | dict(ours)


def marks_in(given: Names) -> tuple[str, ...] | None:
    """The marks of `--missing`."""
    marks = given.split(",") if isinstance(given, str) else given
    return None if marks is None else tuple(str(mark).strip() for mark in marks)


def categories_of(column: pd.Series) -> pd.Series:
    """A user's groups or classes, read as those of a file are."""
    if values.is_settled(column):
        return column
    name = "the column" if column.name is None else str(column.name)
    field, categories = typed(Table.of(column.to_frame(name)), Field(name, "group"))
    Schema((field,)).tell()
    return categories


def _with_role(evidence: Spellings, field: Field) -> tuple[Field, dict[str, pd.Series]]:
    """Types a field, and decides whether one that has no role is a feature. With its columns."""
    table = evidence.table
    try:
        field, column = typed(table, field, evidence)
    except TwoReadingsError as doubt:
        if table.path:
            raise
        note(f"{doubt} It stays text.")
        field, column = typed(table, dataclasses.replace(field, kind="category"))
    except InputError as fault:
        if field.role:
            raise
        note(f"{fault} The column is left out.")
        return dataclasses.replace(field, role="left out", reason="neither text nor numbers"), {}
    if field.kind == "options":
        columns = dict(reading.read(table, field.indicators)[1].items())
        flaw = None if columns else f"no option has {limits.LEAST_SHOWN} rows"
    else:
        columns, flaw = {field.name: column}, roles.unusable(column)
    if field.role == "feature" and flaw:
        raise InputError(f"{field.name!r} can't be a feature: {flaw}. Leave it out.")
    if field.role:
        return field, columns
    is_plain = field.kind == "options" or flaw in ("has no value", roles.FREE_TEXT)
    reason = (flaw if is_plain else roles.unwanted(column, table.frame) or flaw) or ""
    role = "left out" if reason else "feature"
    return dataclasses.replace(field, role=role, reason=reason), columns


def _declared_fields(table: Table, declared: Declared) -> list[Field]:
    """One for each column, with all that the flags and the schema say of it."""
    fields = {table.find(name): Field(name) for name in table.frame}
    if declared.schema is not None:
        fields = {name: Field(name, "left out", reason="not in the schema") for name in fields}
        for field in Schema.of(declared.schema).fields:
            if field.role != "left out" or table.matches(field.name):
                name = table.find(field.name)
                fields[name] = dataclasses.replace(field, name=name)

    def change(names: Sequence[str], **values: Any) -> None:
        fields.update({name: dataclasses.replace(fields[name], **values) for name in names})

    named = {
        flag: table.find_all(getattr(declared, flag) or ()) for flag in (*_ROLES, "categorical")
    }
    for flag in ("exclude", "sensitive", "label", "weight"):
        if twice := {*named["features"]} & {*named[flag]}:
            raise InputError(
                f"--features and --{flag} both name {listing(twice)}, which is then no feature. "
                "Name it once."
            )
    for flag, role in _ROLES.items():
        if named[flag] and role not in ("kept", "left out"):
            rivals = (role, None) if role == "feature" else (role,)
            others = [name for name in fields if fields[name].role in rivals]
            change(others, role="left out", reason="not named")
        change(named[flag], role=role, reason="excluded" if role == "left out" else "")
    change(named["categorical"], kind="category")
    if declared.missing is not None:
        change([*fields], missing=marks_in(declared.missing), heeds_file=False)
    return [*fields.values()]
