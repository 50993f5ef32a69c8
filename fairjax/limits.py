"""The largest inputs that are taken, and the fewest people that an output may describe."""

from fairjax.errors import InputError

LEAST_SHOWN = 10  # No output names a value, or gives a figure, that rests on fewer people.
MOST_PUBLIC_LEVELS = 200  # The most categories that a public schema lists for a column.

LIMITS = {
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,  # Rows times columns, for a table in a file.
    # Entries in the encoded inputs, and in the [rows, k] assignments: 4 GB each.
    "values": 1 << 30,
    "groups": 64,
    "combinations": 1_000,  # Combinations of groups that are balanced separately.
    "clusters": 1_000,
    "classes": 10_000,
    "nodes": 5_000_000,
    "edges": 50_000_000,
    "pixels": 120_000_000,  # In one picture.
    "bytes": 2 << 30,  # In one file, once unpacked.
}
_REMEDIES = {
    "columns": "Leave some out",
    "groups": "Merge groups, or put a continuous attribute into bands",
    "combinations": "Merge groups, or name fewer sensitive columns",
    "clusters": "Use fewer",
    "classes": "Check that this is the column of true classes",
    "nodes": "Split the graph",
    "edges": "Split the graph",
    "pixels": "Make it smaller",
}
_DEFAULT_REMEDY = "Use a sample, or work on it in parts"


def check(kind: str, count: int, subject: object) -> None:
    """Refuses an input that is too large.

    Args:
        kind: What is counted; a key of `LIMITS`.
        count: How many there are, or how many have been seen so far.
        subject: What the message calls the input, such as a path or "The table".

    Raises:
        InputError: If the count is over the limit.
    """
    if count > LIMITS[kind]:
        raise InputError(
            f"{subject} has {count:,} {kind} or more, and the limit is {LIMITS[kind]:,}. "
            f"{_REMEDIES.get(kind, _DEFAULT_REMEDY)}."
        )
