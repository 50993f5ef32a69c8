"""Disclosure control: a shared file holds only figures and names that rest on ten people or more.

A model, its scorecard and its SQL get their columns' figures and their schema through this module.
A page and its profiles go through `report.disclosure`, which pools the same groups.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairjax.limits import LEAST_SHOWN
from fairjax.schema import dates, levels, numerals, values
from fairjax.schema.fields import USUAL_MISSING, Field, Schema

POOLED = "(rare)"  # The one group into which all groups of under ten people are merged.
SPARSE = f"under {LEAST_SHOWN} rows differ from the rest"

# A smaller table has no figure that is safe, and its model is as sensitive as its rows.
LEAST_ROWS = 4 * LEAST_SHOWN


def is_sparse(numbers: np.ndarray) -> bool:
    """Tells whether a column's mean would reveal the values of a few people.

    Args:
        numbers: [n] values, with NaN where one is missing.

    Returns:
        True if under ten values are present, or if all but one to nine of them are equal.
    """
    present = numbers[~np.isnan(numbers)]
    if len(present) < LEAST_SHOWN:
        return True
    # A value that all but a few people have is the median.
    middle = len(present) // 2
    median = np.partition(present, middle)[middle]
    return 0 < np.sum(present != median) < LEAST_SHOWN


def at_rank(ordered: np.ndarray, rank: float) -> float:
    """Computes an order statistic that rests on at least ten people.

    Args:
        ordered: [n] numbers in ascending order.
        rank: A position from 0 to n - 1. A fractional one averages its two neighbors.

    Returns:
        The number at that rank if ten people have it, and else the mean of the ten around it.
    """
    value = (ordered[int(np.floor(rank))] + ordered[int(np.ceil(rank))]) / 2
    first_tie, past_last_tie = np.searchsorted(ordered, [value, np.nextafter(value, np.inf)])
    if past_last_tie - first_tie >= LEAST_SHOWN:
        return float(value)
    centered_start = round(rank - (LEAST_SHOWN - 1) / 2)
    start = max(min(centered_start, len(ordered) - LEAST_SHOWN), 0)
    return float(ordered[start : start + LEAST_SHOWN].mean())


def ends(ordered: np.ndarray, outliers: int) -> tuple[float, float]:
    """Computes a column's range from ten people at each end.

    Args:
        ordered: [n] numbers in ascending order.
        outliers: How many numbers to skip at each end.

    Returns:
        The low and the high end, each from `at_rank`.
    """
    last = len(ordered) - 1
    rank = min(max(outliers, 0) + LEAST_SHOWN // 2, last // 2)
    return at_rank(ordered, rank), at_rank(ordered, last - rank)


def passed_on(
    schema: Schema, named: Mapping[str, Sequence[str]], ranges: Mapping[str, tuple[float, float]]
) -> Schema:
    """Removes from a schema every label, level, bound and missing code that may be a few people's.

    Args:
        schema: A settled schema, whose fields have their counts of `absent` cells.
        named: For each column of categories or groups, the values that ten people or more have.
        ranges: For each column of numbers, a low and a high end that rest on ten people each.

    Returns:
        The schema that may be stored with a model. A public schema is returned unchanged.
    """
    if schema.is_public:
        return schema
    fields = tuple(
        _redacted(field, named.get(field.name, ()), ranges.get(field.name))
        for field in schema.fields
    )
    return Schema(fields, is_public=False)


def _redacted(
    field: Field, common_values: Sequence[str], safe_range: tuple[float, float] | None
) -> Field:
    if field.role in ("left out", "kept", "outcome"):
        title = field.title if field.role == "outcome" else ""
        return Field(field.name, field.role, title=title, reason=field.reason)
    any_case = field.role == "group"
    common_spellings = {levels.spelling(value, any_case) for value in common_values}

    def is_common(value: str) -> bool:
        return levels.spelling(value, any_case) in common_spellings

    labels = {code: label for code, label in field.labels.items() if is_common(label)}
    is_declared = field.kind == "options" or field.bands
    listed = field.levels if is_declared else tuple(filter(is_common, field.levels))
    field = dataclasses.replace(field, labels=labels, levels=listed, constraints={})
    return _without_rare_marks(field, safe_range)


def _without_rare_marks(field: Field, safe_range: tuple[float, float] | None) -> Field:
    """Drops the missing marks that under ten rows had.

    A mark that the user gave stays, unless it is a rare text that could not be read as a value
    anyway. Where inferred codes are dropped, `codes_beyond` keeps them missing without naming them.
    """
    rows_by_spelling = collections.Counter[str]()
    for text, count in field.absent.items():
        rows_by_spelling[levels.spelling(text)] += count
    rows_by_mark = {
        mark: rows_by_spelling[levels.spelling(mark)]
        for mark in field.marks
        if _is_revealing(mark, field)
    }
    rare = [mark for mark, rows in rows_by_mark.items() if 0 < rows < LEAST_SHOWN]

    dropped = set()
    if rare and field.kind in ("number", "date", "duration"):
        amounts = values.of_texts(rare, dataclasses.replace(field, missing=()))
        dropped = {mark for mark, is_unread in zip(rare, amounts.isna(), strict=True) if is_unread}
    if any(mark in field.inferred_marks and mark not in dropped for mark in rare):
        # Marks that no row had go too, or the gap among them would show which one was rare.
        dropped |= {
            mark
            for mark, rows in rows_by_mark.items()
            if mark in field.inferred_marks and rows < LEAST_SHOWN
        }
        field = dataclasses.replace(field, codes_beyond=safe_range)
    if not dropped:
        return field
    remaining = tuple(mark for mark in field.marks if mark not in dropped)
    return dataclasses.replace(field, missing=remaining)


def _is_revealing(mark: str, field: Field) -> bool:
    """Whether a mark could say more than that somebody gave no answer."""
    if mark in USUAL_MISSING or mark.lower() in numerals.BLANKS:
        return False
    if field.kind == "date" and dates.match_date(mark):
        return False
    return field.kind == "number" or mark not in map(str, numerals.CODES)


def pooled(
    names: Sequence[Any], codes: np.ndarray, is_kept: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    """Merges some groups into one last group, named `POOLED`.

    Args:
        names: [g] the groups' names.
        codes: [n] each row's index into `names`.
        is_kept: [g] whether each group stays separate.

    Returns:
        The new names, and each row's [n] int32 index into them. `POOLED` is among the names only
        if a group was merged into it.
    """
    new_names = [name for name, stays in zip(names, is_kept, strict=True) if stays]
    new_code_of_group = np.where(is_kept, np.cumsum(is_kept) - 1, len(new_names))
    if not is_kept.all():
        new_names.append(POOLED)
    return new_names, new_code_of_group[codes].astype(np.int32)
