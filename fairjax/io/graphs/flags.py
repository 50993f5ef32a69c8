"""What a user can declare of a graph file's layout, and how the reader asks for it."""

import math
import shlex
from typing import Any, NamedTuple

from fairjax.errors import InputError, suggest

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
DECIMAL_MARK_NAMES = {".": "point", ",": "comma"}


# The descriptions under `Attributes` are the help of the command's flags.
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
        time: The column of a log's times. With `gap`, a pair's consecutive rows are one meeting.
        gap: The most seconds between two rows of one meeting.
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
    time: str | None = None
    gap: float | None = None

    @property
    def names_columns(self) -> bool:
        """Whether the flags speak of columns or events, and so say that the file lists edges."""
        return bool(self.source or self.weight or self.events or self.time)

    @property
    def column_names(self) -> list[str]:
        """The columns that the flags give by name, and not by position."""
        columns = (self.source, self.target, self.weight, self.time)
        return [column for column in columns if column and not column.isdecimal()]

    def check(self) -> None:
        """Refuses flags that contradict each other, or have impossible values."""
        if self.events and self.weight:
            raise InputError("--events counts rows, and --weight reads a column. Give one of them.")
        if (self.time is None) != (self.gap is None):
            raise InputError("Give both --time and --gap, or neither.")
        if self.time and self.weight:
            raise InputError("--time counts meetings, and --weight reads a column. Give one.")
        if not 0 <= (self.gap or 0) < math.inf:
            raise InputError(f"--gap is {self.gap}. Give a number of seconds, such as 60.")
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
    """The flags and the header leave something open, or the values speak against them.

    Attributes:
        suggested_flags: The values of `Flags` that would settle the matter in the likeliest way.
        is_evident: Whether the values leave so little doubt that, without privacy, the suggested
            flags may be applied unasked.
    """

    def __init__(self, reason: str, is_evident: bool = False, **suggested_flags: Any) -> None:
        super().__init__(reason)
        self.suggested_flags = suggested_flags
        self.is_evident = is_evident


def separator_name(separator: str | None) -> str | None:
    """The name that `--separator` takes for a character, such as "tab", if it has one."""
    return next((name for name, character in SEPARATORS.items() if character == separator), None)


def format_flags(values: dict[str, Any]) -> str:
    """Writes values of `Flags` as they are typed on the command line, in the fields' order."""
    return " ".join(_format_flag(name, values[name]) for name in Flags._fields if name in values)


def _format_flag(name: str, value: Any) -> str:
    if (name, value) == ("directed", False):
        return "--symmetric"
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    if name == "decimal":
        value = DECIMAL_MARK_NAMES[value]
    return f"--{name}={shlex.quote(str(value))}"
