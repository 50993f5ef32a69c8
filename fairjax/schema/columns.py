"""Finds a table's columns by the names that people give for them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from fairjax.errors import InputError, suggest

MISSING = "(missing)"  # The category of the rows that have no value.


def plain(name: object) -> str:
    """Casefolds a name, and turns each run of spaces, hyphens or underscores into one space."""
    casefolded = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_-]+", " ", casefolded).strip()


def words(name: object) -> str:
    """Makes a name `plain`, and also splits it at camelCase and dots: jobCode is "job code"."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])|\.(?=\w)", " ", str(name)))


def folded(value: object) -> str:
    """Drops a value's case and spaces, for comparing the names of groups or people's ids."""
    return "".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def matches(name: object, names: Iterable[Any]) -> list[Any]:
    """Lists the columns that a name could mean.

    Args:
        name: What the user typed.
        names: The table's column names.

    Returns:
        The names that equal `name`, or if there are none, those that equal it once both are
        `plain`.
    """
    names = list(names)
    exact = [candidate for candidate in names if str(candidate) == str(name)]
    return exact or [candidate for candidate in names if plain(candidate) == plain(name)]


def find(name: object, names: Iterable[Any], table: object, hint: str = "") -> Any:
    """Finds the one column that a name means.

    Args:
        name: What the user typed.
        names: The table's column names.
        table: What a message calls the table.
        hint: Is appended to the message if no column matches.

    Returns:
        The column's name as the table has it.

    Raises:
        InputError: If no column `matches` the name, or several do.
    """
    names = list(names)
    candidates = matches(name, names)
    if not candidates:
        suggestion = suggest(str(name), map(str, names))
        raise InputError(f"{table} has no column {name!r}. {suggestion}{hint}")
    if len(candidates) > 1:
        raise InputError(f"{table} has {len(candidates)} columns {name!r}. Rename all but one.")
    return candidates[0]
