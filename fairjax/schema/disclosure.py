"""What may stand in a file that is passed on: only figures and names that rest on ten people.

A model, its scorecard and its SQL get their columns' figures and their schema through here. A page
and its profiles go through `report.disclosure`, which pools the same groups.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairjax.limits import LEAST_SHOWN
from fairjax.schema import dates, levels, numerals, values
from fairjax.schema.fields import USUAL_MISSING, Field, Schema

POOLED = "(rare)"  # The name of all groups of under ten people, as one.
SPARSE = f"under {LEAST_SHOWN} rows differ from the rest"

# A smaller table has no figure that is safe, and its model is as sensitive as its rows.
LEAST_ROWS = 4 * LEAST_SHOWN


def is_sparse(numbers: np.ndarray) -> bool:
    """Whether under ten of [n] numbers differ from the rest, so that a mean would be theirs."""
    known = numbers[~np.isnan(numbers)]
    if len(known) < LEAST_SHOWN:
        return True
    # A value that all but a few have is the median.
    return 0 < np.sum(known != np.partition(known, len(known) // 2)[len(known) // 2]) < LEAST_SHOWN


def at_rank(ordered: np.ndarray, rank: float) -> float:
    """The sorted number at a rank if ten people have it, and else the mean of the ten around it."""
    value = (ordered[int(np.floor(rank))] + ordered[int(np.ceil(rank))]) / 2
    if np.ptp(np.searchsorted(ordered, [value, np.nextafter(value, np.inf)])) >= LEAST_SHOWN:
        return float(value)
    first = max(min(round(rank - (LEAST_SHOWN - 1) / 2), len(ordered) - LEAST_SHOWN), 0)
    return float(ordered[first : first + LEAST_SHOWN].mean())


def ends(ordered: np.ndarray, outliers: int) -> tuple[float, float]:
    """The least and the greatest of sorted numbers past so many outliers, from ten people each."""
    inward = min(max(outliers, 0) + LEAST_SHOWN // 2, (len(ordered) - 1) // 2)
    return at_rank(ordered, inward), at_rank(ordered, len(ordered) - 1 - inward)


def passed_on(
    schema: Schema, named: Mapping[str, Sequence[str]], ranges: Mapping[str, tuple[float, float]]
) -> Schema:
    """The schema without any label, listed value, bound or missing code that may be a few people's.

    Args:
        schema: Settled, with each field's counts of `absent` cells.
        named: For each category or group, the values that ten people have.
        ranges: For each number, a least and a greatest value that rest on ten people each.
    """
    fields = (_gated(f, named.get(f.name, ()), ranges.get(f.name)) for f in schema.fields)
    return schema if schema.is_public else Schema(tuple(fields), is_public=False)


def _gated(field: Field, named: Sequence[str], ends: tuple[float, float] | None) -> Field:
    if field.role in ("left out", "kept"):
        return Field(field.name, field.role, reason=field.reason)
    any_case = field.role == "group"
    keys = {levels.spelling(name, any_case) for name in named}

    def is_named(name: str) -> bool:
        return levels.spelling(name, any_case) in keys

    labels = {code: label for code, label in field.labels.items() if is_named(label)}
    listed = field.levels if field.kind == "options" else tuple(filter(is_named, field.levels))
    field = dataclasses.replace(field, labels=labels, levels=listed, constraints={})
    return _without_rare_marks(field, ends)


def _without_rare_marks(field: Field, ends: tuple[float, float] | None) -> Field:
    """A mark that the user gave stays, unless it is a rare text that could be no value anyway."""
    counts = collections.Counter[str]()
    for text, count in field.absent.items():
        counts[levels.spelling(text)] += count
    rows = {mark: counts[levels.spelling(mark)] for mark in field.marks if _is_telling(mark, field)}
    rare = [mark for mark, count in rows.items() if 0 < count < LEAST_SHOWN]
    dropped = set()
    if rare and field.kind in ("number", "date", "duration"):
        amounts = values.of_texts(rare, dataclasses.replace(field, missing=()))
        dropped = {mark for mark, is_unread in zip(rare, amounts.isna(), strict=True) if is_unread}
    if {*rare} & {*field.inferred_marks} - dropped:
        # Those that no row had go too, or the one that is left out would stand out among them.
        dropped |= {m for m in field.inferred_marks if rows.get(m, LEAST_SHOWN) < LEAST_SHOWN}
        field = dataclasses.replace(field, codes_beyond=ends)
    kept = tuple(mark for mark in field.marks if mark not in dropped)
    return dataclasses.replace(field, missing=kept) if dropped else field


def _is_telling(mark: str, field: Field) -> bool:
    """Whether a mark could say more than that somebody gave no answer."""
    if mark in USUAL_MISSING or mark.lower() in numerals.BLANKS:
        return False
    if field.kind == "date" and dates.match_date(mark):
        return False
    return field.kind == "number" or mark not in map(str, numerals.CODES)


def pooled(
    names: Sequence[Any], codes: np.ndarray, is_kept: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    """Groups' names and [n] indices, with all groups that are not kept as a last one, `POOLED`."""
    kept = [name for name, stays in zip(names, is_kept, strict=True) if stays]
    places = np.where(is_kept, np.cumsum(is_kept) - 1, len(kept))
    return kept + [POOLED] * (not is_kept.all()), places[codes].astype(np.int32)
