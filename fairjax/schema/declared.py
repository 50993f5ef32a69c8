"""The flags that say what a table's columns are.

The command builds its flags and their help from `Declared`, so this module imports no library.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

Names = str | Sequence[str] | None


class Declared(NamedTuple):
    """What a user can say of a table's columns.

    Attributes:
        sensitive: The column of groups. Several mean their combinations.
        bands: Cuts a number into groups: age=40 gives under 40, and 40 and over. May be repeated.
        outcome: Columns to report by cluster, which are never features.
        label: The column of true classes, for scoring only.
        weight: The column of survey weights.
        features: The columns to use; by default all that describe a person.
        exclude: Columns to leave out.
        keep: Columns, such as ids, to copy to the output.
        categorical: Columns whose numbers are codes.
        text: Columns of free text, to cluster by their meaning.
        missing: The marks of a missing value, in place of ours. '' leaves only blanks.
        schema: A file from `fairjax schema`. The other flags overrule it.
        decimal: The decimal mark of numbers such as 1,500: point or comma.
        encoding: Of a text file, such as cp1250, if it is not Unicode or Windows-1252.
        dates: The order of dates such as 01/02/2024: day-first or month-first.
        pictures_in: The folder of the pictures that a table names, if it is not the table's.
    """

    sensitive: Names = None
    label: str | None = None
    weight: str | None = None
    features: Names = None
    exclude: Names = None
    keep: Names = None
    categorical: Names = None
    missing: Names = None
    schema: Any = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    pictures_in: Any = None
    text: Names = None
    bands: Any = None
    outcome: Names = None
