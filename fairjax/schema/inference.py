"""Settles a table's schema, once: by the flags, then any schema file, and then the values."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.schema import columns, kinds, missing, roles
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table, TwoReadingsError, is_settled

_ROLES = {"keep": "kept", "features": "feature", "exclude": "left out"}
_ROLES |= {"sensitive": "group", "label": "label", "weight": "weight"}


def settle(
    table: Table, declared: Declared, only: Sequence[str] | None = None
) -> tuple[Schema, pd.DataFrame]:
    """The schema with nothing left open, and the typed columns that it uses.

    Args:
        table: The rows.
        declared: What the user says of them.
        only: The roles that matter; by default all. The other columns are not looked at.
    """
    fields, frame = [], dict[str, Any]()
    for field in _declared_fields(table, declared):
        if field.role not in ("kept", "left out") and (only is None or field.role in only):
            field, values = _with_role(table, field)
            frame |= {field.name: values} if field.role != "left out" else {}
        fields.append(field)
    is_public = declared.schema is not None and Schema.of(declared.schema).is_public
    return Schema(tuple(fields), is_public), pd.DataFrame(frame, table.frame.index)


def features_of(table: Table, declared: Declared) -> tuple[Schema, pd.DataFrame]:
    """`settle`, for a table without its groups and labels. A settled schema stays as it is."""
    given = Schema(()) if declared.schema is None else Schema.of(declared.schema)
    if given.fields and given.is_settled:
        return given, given.read(table)
    if given.fields:
        declared = declared._replace(schema=Schema(tuple(given.having("feature", None))))
    schema, frame = settle(table, declared)
    schema.tell()
    return schema, frame


def typed(table: Table, field: Field) -> tuple[Field, pd.Series]:
    """The field with its kind and spelling settled, and its values."""
    name, is_name = field.name, field.role in ("group", "label", "cluster")
    kind = "category" if is_name else field.kind or kinds.infer(table, name)
    decimal = (field.decimal or table.decimal_mark(name)) if kind == "number" else None
    pattern = (field.pattern or kinds.date_order(table, name)) if kind == "date" else None
    marks = field.missing
    if marks is None:
        is_read = field.role == "weight" or is_settled(table.frame[name])
        marks = () if is_read else missing.marks(table, name, kind, decimal, not is_name)
        if field.role == "cluster":  # Any tool may have a cluster 9, or -1.
            marks = tuple(mark for mark in marks if not re.fullmatch("-?[0-9]", mark))
    labels = (field.labels or table.labels.get(name, {})) if kind == "category" else {}
    field = Field(name, field.role, kind, marks, labels, decimal, pattern, field.constraints)
    values = field.read(table)
    return field.counted(table, values), values


def marks_in(given: Names) -> tuple[str, ...] | None:
    """The marks of `--missing`."""
    marks = given.split(",") if isinstance(given, str) else given
    return None if marks is None else tuple(str(mark).strip() for mark in marks)


def categories_of(values: pd.Series) -> pd.Series:
    """A user's groups or classes, read as those of a file are."""
    if is_settled(values):
        return values
    name = "the column" if values.name is None else str(values.name)
    field, found = typed(Table.of(values.to_frame(name)), Field(name, "group"))
    Schema((field,)).tell()
    return found


def _with_role(table: Table, field: Field) -> tuple[Field, pd.Series | None]:
    """Types a field, and decides whether one that has no role is a feature."""
    try:
        field, values = typed(table, field)
    except TwoReadingsError as doubt:
        if table.path:
            raise
        note(f"{doubt} It stays text.")
        field, values = typed(table, dataclasses.replace(field, kind="category"))
    except InputError as fault:
        if field.role:
            raise
        note(f"{fault} The column is left out.")
        return dataclasses.replace(field, role="left out", reason="neither text nor numbers"), None
    if field.role == "feature" and (reason := roles.unusable(values)):
        raise InputError(f"{field.name!r} can't be a feature: {reason}. Leave it out.")
    if field.role:
        return field, values
    flaw = roles.unusable(values)
    is_plain = flaw in ("has no value", roles.FREE_TEXT)
    reason = (flaw if is_plain else roles.unwanted(values, table.frame) or flaw) or ""
    role = "left out" if reason else "feature"
    return dataclasses.replace(field, role=role, reason=reason), values


def _declared_fields(table: Table, declared: Declared) -> list[Field]:
    """One for each column, with all that the flags and the schema say of it."""
    fields = {name: Field(name) for name in table.frame}
    if declared.schema is not None:
        fields = {name: Field(name, "left out", reason="not in the schema") for name in fields}
        for field in Schema.of(declared.schema).fields:
            if field.role != "left out" or columns.matches(field.name, fields):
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
        change([*fields], missing=marks_in(declared.missing))
    change([*fields] if table.decimal else [], decimal=None)
    return [*fields.values()]


def with_constraints(schema: Schema, frame: pd.DataFrame) -> Schema:
    """Suggests the bounds and the categories that `publish` needs, where a field has none."""
    fields = []
    for field in schema.fields:
        found: dict[str, Any] = {}
        values: Any = frame[field.name].dropna() if field.role in ("feature", "group") else ()
        if len(values) and field.kind == "category":
            counts = values.value_counts()
            found = {"enum": sorted(counts.index[counts >= limits.LEAST_SHOWN][:200])}
        elif len(values) and field.kind == "date":
            found = {
                "minimum": f"{values.min().year}-01-01",
                "maximum": f"{values.max().year}-12-31",
            }
        elif len(values) and field.kind == "number":
            step = 10.0 ** math.floor(math.log10(float(values.max() - values.min()) or 1) - 0.5)
            ends = step * math.floor(values.min() / step), step * math.ceil(values.max() / step)
            found = {"minimum": float(f"{ends[0]:.12g}"), "maximum": float(f"{ends[1]:.12g}")}
        is_new = not field.constraints and any(found.values())
        fields.append(dataclasses.replace(field, constraints=found) if is_new else field)
    return Schema(tuple(fields), schema.is_public and tuple(fields) == schema.fields)
