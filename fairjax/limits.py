"""The largest inputs that are taken, and the fewest people that an output may describe."""

from fairjax.errors import InputError

LEAST_SHOWN = 10
MOST_PUBLIC_LEVELS = 200  # Of a category in a public schema.

LIMITS = {
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,  # Of a table in a file.
    "values": 1 << 30,  # Of the inputs once encoded, and of the [rows, k] assignments: 4 GB each.
    "groups": 64,
    "combinations": 1_000,  # Of groups that are balanced separately.
    "clusters": 1_000,
    "classes": 10_000,
    "nodes": 5_000_000,
    "edges": 50_000_000,
    "pixels": 120_000_000,  # Of one picture.
    "bytes": 2 << 30,  # Of one file once unpacked.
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


def check(kind: str, count: int, subject: object) -> None:
    """Refuses a count past the limit of its kind. `subject` is what has so many."""
    if count > LIMITS[kind]:
        raise InputError(
            f"{subject} has {count:,} {kind} or more, and the limit is {LIMITS[kind]:,}. "
            f"{_REMEDIES.get(kind, 'Use a sample, or work on it in parts')}."
        )
