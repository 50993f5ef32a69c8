"""Learns each column's encoding from training rows, without recording any one person's value."""

import dataclasses
import math

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.metrics import categories
from fairjax.metrics.weights import resampled
from fairjax.schema import disclosure, levels
from fairjax.schema.values import as_floats, kind_of

_MOST_LEVELS = 50  # Rarer categories share one more.
_MOST_WILD = 0.05  # The largest share of a column that is taken to be in the wrong unit.
_WILD_GAP = 3  # How many times the range of all other values lies between those and such values.
_PLAUSIBLE = 30  # A value that many of those ranges away says nothing, and counts as a blank.
BAND_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_LEAST_BAND = 30  # Rows.


def fit_column(values: pd.Series, weights: np.ndarray, outliers: int, keeps_blanks: bool) -> Column:
    """Fits the encoding of a column that holds no text.

    Args:
        values: [n] typed values.
        weights: [n] survey weights.
        outliers: How many values at each end may be clipped.
        keeps_blanks: Whether a missing value is encoded as NaN, and not filled in.

    Returns:
        The encoding.
    """
    name = str(values.name)
    kind = kind_of(values)
    known = values.notna().to_numpy()
    if not known.any():
        raise InputError(f"{name!r} has no value in the rows that are fitted. Leave it out.")
    if kind == "category":
        column = _fit_categories(name, values, weights)
        return dataclasses.replace(column, keeps_blanks=keeps_blanks)
    column = Column(name, kind, 1.0, known=float(known.mean()), keeps_blanks=keeps_blanks)
    if kind == "vector":
        # One scale for all entries, since distances between embeddings mean something as they are.
        mean, scale = _moments(np.stack(values.dropna().tolist()).astype(float), weights[known])
        return dataclasses.replace(column, scale=scale, mean=tuple(mean.tolist()))
    numbers = as_floats(values)
    order = np.flatnonzero(known)[np.argsort(numbers[known])]
    ordered = numbers[order[resampled(weights[order], len(order))]]
    median = disclosure.at_rank(ordered, (len(ordered) - 1) / 2)
    column = dataclasses.replace(column, median=median, usual=usual_sizes(numbers))
    if keeps_blanks:
        numbers = numbers[known]
        weights = weights[known]
    else:
        numbers = np.where(known, numbers, median)
    mean, scale = _moments(numbers, weights)
    ascending = np.sort(numbers)
    if len(known) >= disclosure.LEAST_ROWS:  # A few wild values would show through the moments.
        outliers = max(outliers, limits.LEAST_SHOWN - 1, _count_wild(ascending))
    low, high = disclosure.ends(ascending, outliers)
    fences = 2 * low - high, 2 * high - low
    clipped_mean, clipped_scale = _moments(numbers.clip(*fences), weights)
    if outliers > 0 and low < high and clipped_scale < scale / 2:
        mean = clipped_mean
        scale = clipped_scale
        column = dataclasses.replace(column, limits=fences)
        if keeps_blanks:
            reach = _PLAUSIBLE * (high - low)
            column = dataclasses.replace(column, plausible=(low - reach, high + reach))
    return dataclasses.replace(column, scale=scale, mean=float(mean))


def _count_wild(ascending: np.ndarray) -> int:
    """How many values at one end lie past a wide gap, as values in another unit do."""
    counts = np.arange(1, int(_MOST_WILD * len(ascending)) + 1)
    if not len(counts):
        return 0
    low = ascending[counts[-1]]
    high = ascending[-1 - counts[-1]]
    highest_left = ascending[-1 - counts]
    lowest_left = ascending[counts]
    is_above = ascending[-counts] - highest_left > _WILD_GAP * (highest_left - low)
    is_below = lowest_left - ascending[counts - 1] > _WILD_GAP * (high - lowest_left)
    return int(counts[is_above | is_below].max(initial=0)) if low < high else 0


def usual_sizes(numbers: np.ndarray) -> tuple[float, ...]:
    """Returns `Column.usual`, rounded and without the ten furthest people at each end."""
    sizes = np.sort(np.abs(numbers[np.abs(numbers) > 0]))
    tail = max(len(sizes) // 100, limits.LEAST_SHOWN)
    ranks = (tail, len(sizes) // 2, len(sizes) - 1 - tail) if len(sizes) > 4 * tail else ()
    return tuple(float(f"{disclosure.at_rank(sizes, rank):.3g}") for rank in ranks)


def _moments(numbers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of [n] or [n, d] numbers, and their root mean square distance from it by entry."""
    unit = np.abs(numbers).max() or 1.0  # So that squares neither overflow nor vanish.
    mean = np.average(numbers / unit, 0, weights)
    deviation = np.sqrt(np.average(np.square(numbers / unit - mean), 0, weights).mean())
    return unit * mean, float(unit * deviation) if deviation > 1e-14 else 1.0


def _fit_categories(name: str, values: pd.Series, weights: np.ndarray) -> Column:
    # Where a column only marks some rows, the blank is the other value.
    skips = values.nunique() > 1
    rows = pd.DataFrame({"text": categories.as_text(values), "rows": 1, "weight": weights})
    rows = rows[values.notna().to_numpy() | (not skips)]
    totals = rows.groupby("text", observed=True).sum()
    totals = totals.sort_values("rows", ascending=False, kind="stable")
    totals = totals.groupby(levels.merged([*totals.index]), sort=False).sum()
    totals = totals.sort_values("rows", ascending=False, kind="stable")
    shares = (totals["weight"] / totals["weight"].sum()).tolist()
    # The model's file names each level, so none may be a few people's.
    named = int(np.sum(totals["rows"] >= limits.LEAST_SHOWN))
    named = min(named, _MOST_LEVELS + (len(totals) == _MOST_LEVELS + 1))
    if len(totals) > named + 1:
        note(f"The {len(totals) - named} rarest categories of {name!r} count as one.")
    shares = [*shares[:named], sum(shares[named:])] if named < len(totals) else shares
    scale = float(np.sqrt(max(1 - np.sum(np.square(shares)), 0))) or 1.0
    column = Column(name, "category", scale, known=len(rows) / len(values), skips_missing=skips)
    return dataclasses.replace(column, levels=tuple(totals.index[:named]), shares=tuple(shares))


def fit_texts(
    values: pd.Series, weights: np.ndarray, encoder: TextEncoder, variance: int, keeps_blanks: bool
) -> Column:
    """Fits the encoding of a column of texts.

    Args:
        values: [n] texts.
        weights: [n] survey weights.
        encoder: Turns a text into a unit vector.
        variance: The total variance that the column gets.
        keeps_blanks: Whether a missing text is encoded as NaN, and not as the average.

    Returns:
        The encoding.
    """
    name = str(values.name)
    texts = values.dropna().tolist()
    if not texts:
        raise InputError(f"{name!r} has no value in the rows that are fitted. Leave it out.")
    if long := encoder.count_long(texts):
        note(
            f"{long:,} text(s) in {name!r} are known by their beginning alone, the first "
            f"{encoder.network.most_tokens} tokens. To use all of a text, split it into rows."
        )
    is_known = values.notna().to_numpy()
    shares = (weights[is_known] + 1e-9) / np.sum(weights[is_known] + 1e-9)
    mean = shares.astype(np.float32) @ encoder(texts)
    spread = max(1 - float(mean @ mean), 1e-3)  # Of unit vectors about their mean.
    return Column(
        name=name,
        kind="text",
        scale=math.sqrt(spread / variance),
        mean=tuple(mean.astype(float).round(6).tolist()),
        known=float(is_known.mean()),
        keeps_blanks=keeps_blanks,
        text_encoder=encoder,
    )


def as_in_scorecard(column: Column, values: pd.Series) -> Column:
    """Gives a number its `cuts`, and leaves a category's indicators unscaled."""
    if column.kind != "number":
        return dataclasses.replace(column, scale=1.0) if column.shares else column
    numbers = column.clipped(values)
    ascending = np.sort(numbers[~np.isnan(numbers)])
    count = len(ascending)
    cuts = []
    below = 0
    for quantile in BAND_QUANTILES:
        low = ascending[int(quantile * (count - 1))]
        start = np.searchsorted(ascending, low, "right")
        if min(start - below, count - start) < _LEAST_BAND:
            continue
        # The cut must not be one person's value, so it is chosen from among many.
        cut = _roundest(
            low, ascending[min(start + max(limits.LEAST_SHOWN, count // 50), count - 1)]
        )
        start = np.searchsorted(ascending, cut)
        if count - start >= _LEAST_BAND:
            cuts.append(cut)
            below = int(start)
    return dataclasses.replace(column, cuts=tuple(cuts))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and at most `high`."""
    for power in range(math.ceil(math.log10(max(abs(low), abs(high)))), -324, -1):
        cut = float(f"{math.floor(low / 10.0**power + 1e-9) + 1}e{power}")
        if cut <= high:
            return cut
    return float(high)
