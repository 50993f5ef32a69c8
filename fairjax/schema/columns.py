"""Finds a table's columns by the names that people give for them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from fairjax.errors import InputError, suggest

MISSING = "(missing)"  # The category of the rows that have no value.


def plain(name: object) -> str:
    """A name without its case, and with one space for any run of spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def words(name: object) -> str:
    """A `plain` name in which camelCase and dots part words too."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])|\.(?=\w)", " ", str(name)))


def folded(value: object) -> str:
    """A value without its case and spaces, as a group or a person's id is compared."""
    return "".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def matches(name: object, names: Iterable[Any]) -> list[Any]:
    """The names that are `name`, or if there are none, those that are so when both are `plain`."""
    names = list(names)
    exact = [known for known in names if str(known) == str(name)]
    return exact or [known for known in names if plain(known) == plain(name)]


def find(name: object, names: Iterable[Any], table: object, hint: str = "") -> Any:
    """The one name that `matches`, or an error that offers the nearest."""
    names = list(names)
    found = matches(name, names)
    if not found:
        nearest = suggest(str(name), map(str, names))
        raise InputError(f"{table} has no column {name!r}. {nearest}{hint}")
    if len(found) > 1:
        raise InputError(f"{table} has {len(found)} columns {name!r}. Rename all but one.")
    return found[0]
