"""A release hides one row, so each person may have only one. This ensures or checks that."""

import re

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.schema import columns, levels, numerals
from fairjax.schema.fields import Schema
from fairjax.schema.inference import roles
from fairjax.schema.table import Table

_FEW_VALUES = 20
# The names of ids that many people share.
_NO_PERSON = re.compile(
    r"(store|shop|school|class|course|team|unit|site|branch|department|dept|region|state|county"
    r"|country|city|district|tract|area|zone|hospital|clinic|company|firm|employer|org\w*|product"
    r"|item|plan|campaign|category|group|cluster|segment|job|manager|household|hh|family) ?"
    r"(id|no|nr|num|number|code)?"
)


def one_row_each(table: Table, schema: Schema, person: str | None, is_vouched: bool) -> Table:
    """Returns `first_rows` by `person`, or else the table. Unless vouched for, it is checked."""
    if person is not None:
        return first_rows(table, person)
    if not is_vouched:
        check_one_row_each(table, schema)
    return table


def first_rows(table: Table, person: str) -> Table:
    """Keeps each person's first row alone.

    Which of a person's rows is first depends on no other person's, so adding or removing all of
    someone's rows adds or removes one of these.

    Args:
        table: The private rows.
        person: The column that tells people apart.

    Returns:
        The table with one row for each person.

    Raises:
        InputError: If a row has no id.
    """
    ids = _ids(table, person)
    if (ids < 0).any():
        raise InputError(
            f"{table.where(int(ids.argmin()))} has no {person!r}. Say whose it is, or remove it."
        )
    is_first = ~pd.Series(ids).duplicated().to_numpy()
    if not is_first.all():
        note(
            f"For you alone: kept the first row of each of {is_first.sum():,} people, and left out "
            f"{np.sum(~is_first):,} more."
        )
    return table.subset(is_first)


def check_one_row_each(table: Table, schema: Schema) -> None:
    """Refuses a table in which an id of people repeats.

    Args:
        table: The private rows.
        schema: Public. Its features and groups are never taken for ids.

    Raises:
        InputError: If another column is named like an id of people, has many values and repeats.
    """
    used = {table.find(field.name) for field in schema.fields}
    for name in table.frame.columns.difference([*used], sort=False):
        words = columns.words(name)
        if not roles.names_an_id(words) or _NO_PERSON.fullmatch(words):
            continue
        ids = _ids(table, name)
        people = len(np.unique(ids[ids >= 0]))
        repeats = int(np.sum(ids >= 0)) - people
        # A column of a few values, such as `student` with yes and no, is no id.
        if people > _FEW_VALUES and repeats:
            raise InputError(
                f"In {table}, {name!r} repeats in {repeats:,} row(s), and a release hides only one "
                f"row. Give --person {name} to keep one for each person, or --one-row-each if that "
                "is no id of people. No ε was spent."
            )


def _ids(table: Table, name: str) -> np.ndarray:
    """[n] a number for each row's id, or -1 for none. Ids that differ only in spelling are one."""
    codes, texts, _ = table.cells(name).distinct
    keys = [levels.spelling(text, any_case=True) for text in texts.to_pylist()]
    id_of_text, _ = pd.factorize(np.array(keys, object))
    return np.where(numerals.is_blank(texts), -1, id_of_text)[codes]
