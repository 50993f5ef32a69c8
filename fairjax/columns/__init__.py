"""Columns of data, alike from a file and from a DataFrame: their names, types and values."""

from fairjax.columns.names import find, folded, listed, matches, plain

MISSING = "(missing)"  # The category of the rows that have no value.

__all__ = ["MISSING", "find", "folded", "listed", "matches", "plain"]
