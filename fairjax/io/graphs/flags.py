"""What a user can declare of a graph file's layout, and how the reader asks for it."""

import shlex
from typing import Any, NamedTuple

from fairjax.errors import InputError, suggest

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}


class Flags(NamedTuple):
    """How a graph file is laid out. None leaves a matter open.

    Attributes:
        source: With `target`, the columns of the two ends: names, or positions from 1.
        target: See `source`.
        weight: The column or attribute of the weights, if several could be.
        events: Each row or edge is one event, whatever numbers it holds: count them.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        header: Whether the first row holds names.
        matrix: The table has a row and a column for each node.
        directed: A pair's two directions are two ties: add them up. Its opposite, --symmetric, says
            that they are one, and takes their mean; or the larger, where ties are hidden.
        separator: Between cells: comma, semicolon, tab, bar or space.
        skip: How many lines stand above the table.
        encoding: Of text that is not UTF-8 and has no byte-order mark, such as cp1252.
    """

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    events: bool = False
    decimal: str | None = None
    header: bool | None = None
    matrix: bool = False
    directed: bool | None = None
    separator: str | None = None
    skip: int = 0
    encoding: str | None = None

    @property
    def names_columns(self) -> bool:
        """Whether they say that the file is an edge list."""
        return bool(self.source or self.weight or self.events)

    @property
    def column_names(self) -> list[str]:
        """Those of them that are names, and not positions."""
        return [n for n in (self.source, self.target, self.weight) if n and not n.isdecimal()]

    def check(self) -> None:
        """Refuses flags that contradict each other."""
        if self.events and self.weight:
            raise InputError("--events counts rows, and --weight reads a column. Give one of them.")
        if bool(self.source) != bool(self.target):
            raise InputError("Give both --source and --target, or neither.")
        if self.matrix and self.names_columns:
            raise InputError("A matrix has no columns to name. Give --matrix or those, not both.")
        if self.separator not in (None, *SEPARATORS):
            choices = suggest(str(self.separator), SEPARATORS)
            raise InputError(f"There is no such separator. {choices}")
        if self.skip < 0:
            raise InputError(f"--skip is {self.skip}. Give 0 or more.")


class UndeclaredError(InputError):
    """The flags and names leave something open, or the values speak against them.

    Attributes:
        answer: The flags that would settle it in the likeliest way.
        is_evident: Whether the values leave so little doubt that, without privacy, that will do.
    """

    def __init__(self, reason: str, is_evident: bool = False, **answer: Any) -> None:
        super().__init__(reason)
        self.answer, self.is_evident = answer, is_evident


def spelled(answer: dict[str, Any]) -> str:
    """Flags as they are typed on the command line."""

    def spell(name: str, value: Any) -> str:
        if (name, value) == ("directed", False):
            return "--symmetric"
        if isinstance(value, bool):
            return f"--{'' if value else 'no-'}{name}"
        value = {".": "point", ",": "comma"}[value] if name == "decimal" else value
        return f"--{name}={shlex.quote(str(value))}"

    return " ".join(spell(name, answer[name]) for name in Flags._fields if name in answer)
