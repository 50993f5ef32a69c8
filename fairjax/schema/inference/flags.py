"""Turns the user's flags, and any schema file, into fields. No cell is looked at here."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from fairjax.errors import InputError, listing
from fairjax.schema import bands
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

# The flags are applied in this order, so a later one overrules an earlier one.
_ROLE_OF_FLAG = {
    "keep": "kept",
    "features": "feature",
    "exclude": "left out",
    "outcome": "outcome",
    "sensitive": "group",
    "label": "label",
    "weight": "weight",
}
_NO_FEATURE_FLAGS = ("exclude", "outcome", "sensitive", "label", "weight")


def declared_fields(table: Table, declared: Declared) -> list[Field]:
    """Collects all that the user says of a table's columns.

    Args:
        table: The table, of which only the column names are used.
        declared: The flags, which overrule the schema that they may name.

    Returns:
        A field for each column, in the table's order. What the user does not say stays None.

    Raises:
        InputError: If a flag or the schema names a column that the table lacks, or if a column is
            named both as a feature and as something else.
    """
    fields = _fields_from_schema(table, declared.schema)

    def update(names: Sequence[str], **changes: Any) -> None:
        for name in names:
            fields[name] = dataclasses.replace(fields[name], **changes)

    columns_of_flag = {
        flag: table.find_all(getattr(declared, flag) or ())
        for flag in (*_ROLE_OF_FLAG, "categorical", "text")
    }
    cuts_of = {table.find(name): cuts for name, cuts in bands.by_column(declared.bands).items()}
    named_otherwise = {*itertools.chain.from_iterable(columns_of_flag.values())}
    _check_no_feature_is_named_twice(columns_of_flag)
    for flag, role in _ROLE_OF_FLAG.items():
        if columns_of_flag[flag] and role not in ("kept", "left out"):
            # The flag lists all the columns of its role, so any others lose that role. An undecided
            # column would become a feature.
            displaced_roles = (role, None) if role == "feature" else (role,)
            displaced = [name for name, field in fields.items() if field.role in displaced_roles]
            update(displaced, role="left out", reason="not named")
        update(columns_of_flag[flag], role=role, reason="excluded" if role == "left out" else "")
    update(columns_of_flag["categorical"], kind="category")
    update(columns_of_flag["text"], role="feature", kind="text", reason="", levels=())
    for name, cuts in cuts_of.items():
        its_role = fields[name].role if name in named_otherwise else "group"
        banded = {"kind": "category", "bands": cuts, "levels": bands.names(cuts), "labels": {}}
        update([name], role=its_role, reason="", scale={}, **banded)
    if declared.missing is not None:
        update(list(fields), missing=marks_in(declared.missing), heeds_file=False)
    return list(fields.values())


def _fields_from_schema(table: Table, schema: Any) -> dict[str, Field]:
    """A field for each column: the schema's, or an undecided one if there is no schema."""
    names = [table.find(name) for name in table.frame]  # `find` refuses a duplicate name.
    if schema is None:
        return {name: Field(name) for name in names}
    fields = {name: Field(name, "left out", reason="not in the schema") for name in names}
    for field in Schema.of(schema).fields:
        if field.role == "left out" and not table.matches(field.name):
            continue
        name = table.find(field.name)
        fields[name] = dataclasses.replace(field, name=name)
    return fields


def _check_no_feature_is_named_twice(columns_of_flag: Mapping[str, Sequence[str]]) -> None:
    for feature_flag, flag in itertools.product(("features", "text"), _NO_FEATURE_FLAGS):
        named_twice = set(columns_of_flag[feature_flag]) & set(columns_of_flag[flag])
        if named_twice:
            raise InputError(
                f"--{feature_flag} and --{flag} both name {listing(named_twice)}, which is then no "
                "feature. Name it once."
            )


def marks_in(given: Names) -> tuple[str, ...] | None:
    """Parses the value of the flag `--missing`.

    Args:
        given: A list of marks, one text with commas between the marks, or None.

    Returns:
        The stripped marks, or None if the flag was not given.
    """
    if given is None:
        return None
    marks = given.split(",") if isinstance(given, str) else given
    return tuple(str(mark).strip() for mark in marks)
