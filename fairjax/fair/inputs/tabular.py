"""The one encoder from a table's values to vectors. Its scales come from a fit or a release."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.fair.data import Layout
from fairjax.fair.inputs.arrays import standardized
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.metrics import categories
from fairjax.metrics.weights import resampled
from fairjax.schema import columns, disclosure, inference, levels, vectors
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table
from fairjax.schema.values import as_floats, kind_of

_MOST_LEVELS = 50  # Rarer categories share one more.
_MOST_WILD = 0.05  # The largest share of a column that is taken to be in the wrong unit.
_WILD_GAP = 3  # How many times the range of all other values lies between those and such values.
_PLAUSIBLE = 30  # A value that many of those ranges away says nothing, and counts as a blank.
_BAND_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_LEAST_BAND = 30  # Rows.
_HAIR = 1e-4  # Standard deviations. It is far above float32's rounding of a z-score.


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is encoded. It gets a total variance of one; a vector, one for each entry.

    Attributes:
        name: As in the training data.
        kind: "number", "date", "duration", "category", "text" or "vector".
        scale: Divides the centered values.
        mean: Of a number, of a time in days, or of each entry of a vector or a text's vector.
        median: What a missing number or date is taken to be, unless it stays blank.
        levels: The categories that get an indicator. One more stands for all others.
        shares: How common each indicator is.
        limits: If a number or date had outliers, the least and the most that it counts as.
        usual: The 1st, 50th and 99th percentiles of a number's size, where it is not zero.
        known: The share of the training rows that had a value. A release does not tell it.
        skips_missing: Whether a missing category is no level. It then counts as the average, unless
            it stays blank.
        keeps_blanks: Whether a missing value, or a category that the fit never saw, is encoded as
            NaN. The rule then places the row by its other columns.
        plausible: If given, a value outside this range is taken to be in the wrong unit, and is
            encoded as a blank.
        text_encoder: What turns a text into a vector.
        has_unit_length: Whether each vector is scaled to a length of one, before it is centered.
        cuts: Round values of a number at which a scorecard may start a band.
    """

    name: str
    kind: str
    scale: float
    mean: float | tuple[float, ...] = 0.0
    median: float = 0.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    limits: tuple[float, ...] = ()
    usual: tuple[float, ...] = ()
    known: float | None = 1.0
    skips_missing: bool = False
    keeps_blanks: bool = False
    plausible: tuple[float, ...] = ()
    text_encoder: TextEncoder | None = None
    has_unit_length: bool = False
    cuts: tuple[float, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Column":
        """The inverse of `dataclasses.asdict`, once that has been through JSON."""
        restored = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        encoder = fields.get("text_encoder")
        return cls(**{**fields, **restored, "text_encoder": encoder and TextEncoder(**encoder)})

    @property
    def is_embedding(self) -> bool:
        """Whether it is a vector or a text, whose entries have one scale and no names."""
        return self.kind in ("vector", "text")

    @property
    def width(self) -> int:
        """How many entries of the vector it takes."""
        return len(self.shares) or np.size(self.mean)

    @property
    def in_spelling(self) -> np.ndarray:
        """[width] which entries are a text's spelling. They come last."""
        spelling_width = self.text_encoder.spelling_width if self.text_encoder else 0
        return np.arange(self.width) >= self.width - spelling_width

    @property
    def scaled_cuts(self) -> np.ndarray:
        """The `cuts` as z-scores. Each is a hair lower, so that a value at a cut is above it."""
        return (np.array(self.cuts) - np.mean(self.mean)) / self.scale - _HAIR

    def places(self, values: pd.Series) -> np.ndarray:
        """Returns [n] each category's place among the levels, or -1."""
        place_of = {level: place for place, level in enumerate(self.levels)}
        names = [*values.array.categories.tolist(), columns.MISSING]
        return np.array([place_of.get(name, -1) for name in names], int)[values.array.codes]

    def clipped(self, values: pd.Series) -> np.ndarray:
        """Returns [n] numbers or days within any limits, and NaN for a missing or wild one."""
        numbers = as_floats(values)
        if self.plausible:
            low, high = self.plausible
            numbers = np.where((low <= numbers) & (numbers <= high), numbers, np.nan)
        return numbers.clip(self.limits[0], self.limits[1]) if self.limits else numbers

    def filled(self, values: pd.Series) -> np.ndarray:
        """Returns `clipped`, with the median for a missing value unless that stays blank."""
        numbers = self.clipped(values)
        return numbers if self.keeps_blanks else np.where(np.isnan(numbers), self.median, numbers)

    def encode(self, values: pd.Series, out: np.ndarray) -> None:
        """Fills [n, width] zeros with the encoding of n typed values."""
        if self.kind == "category":
            self._indicate(values, out)
            return
        if self.text_encoder:
            is_known = values.notna().to_numpy()
            encoded = self.text_encoder(values.dropna().tolist())
            encoded -= np.array(self.mean)
            encoded /= self.scale
            out[is_known] = encoded
        elif self.kind == "vector":
            out[:] = standardized(
                self._vectors(values), np.array(self.mean), self.scale, repr(self.name)
            )
            out[np.isnan(out)] = 0
        else:
            numbers = self.filled(values)[:, None]
            out[:] = standardized(numbers, np.array(self.mean), self.scale, repr(self.name))
        if self.is_embedding:
            out[values.isna().to_numpy()] = np.nan if self.keeps_blanks else 0

    def _vectors(self, values: pd.Series) -> np.ndarray:
        if (width := next(map(len, values.dropna()), self.width)) != self.width:
            raise InputError(
                f"The vectors in {self.name!r} have {width} numbers, and the model was trained "
                f"on {self.width}. Embed them as the training data were."
            )
        stacked = vectors.stacked(values, np.array(self.mean))
        return vectors.unit(stacked) if self.has_unit_length else stacked

    def _indicate(self, values: pd.Series, out: np.ndarray) -> None:
        codes = self.places(values)
        has_others = len(self.shares) > len(self.levels)
        is_missing = values.array.codes < 0
        is_skipped = is_missing & self.skips_missing
        known = ((codes >= 0) | has_others) & ~is_skipped
        out[known] = -np.array(self.shares) / self.scale
        out[np.flatnonzero(known), codes[known]] += 1 / self.scale
        if self.keeps_blanks:
            out[~known] = np.nan
        if len(new := np.flatnonzero(~known & ~is_missing)):
            treatment = "blanks" if self.keeps_blanks else "the column's average"
            note(
                f"{self.name!r} has {len(new)} value(s) that the training data lacked, such as "
                f"{values.iloc[new[0]]!r}. They count as {treatment}."
            )


@dataclasses.dataclass(frozen=True, eq=False)
class TablePreprocessor:
    """A fixed map from a DataFrame with these columns, in any order and case, to vectors."""

    columns: tuple[Column, ...]
    schema: Schema

    @functools.cached_property
    def fields(self) -> tuple[Field, ...]:
        """The field of each column. A category's knows the column's levels."""
        by_name = {field.name: field for field in self.schema.features}
        return tuple(_with_levels(by_name[column.name], column) for column in self.columns)

    @property
    def text_columns(self) -> list[Column]:
        """The columns of free text."""
        return [column for column in self.columns if column.text_encoder]

    def with_text_encoder(self, source: str) -> "TablePreprocessor":
        """Returns the map that finds the same sentence encoder in another place."""

        def moved(column: Column) -> Column:
            encoder = column.text_encoder
            encoder = encoder and dataclasses.replace(encoder, source=source)
            return dataclasses.replace(column, text_encoder=encoder)

        return dataclasses.replace(self, columns=tuple(map(moved, self.columns)))

    @property
    def raw_shape(self) -> tuple[int, ...]:
        """Shape of one row as the user gives it."""
        return (len(self.columns),)

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of one prepared row."""
        return (sum(column.width for column in self.columns),)

    @property
    def layout(self) -> Layout:
        """What each entry of a prepared row was."""
        widths = [column.width for column in self.columns]
        kinds = np.repeat([column.kind for column in self.columns], widths)
        zeros = [-np.mean(column.mean) / column.scale for column in self.columns]
        cuts = np.full((len(self.columns), len(_BAND_QUANTILES)), np.inf)
        for of_column, column in zip(cuts, self.columns, strict=True):
            of_column[: len(column.cuts)] = column.scaled_cuts
        return Layout(
            columns=np.repeat(np.arange(len(widths)), widths),
            in_category=kinds == "category",
            in_vector=np.repeat([column.is_embedding for column in self.columns], widths),
            zeros=np.repeat(zeros, widths),
            cuts=np.repeat(cuts, widths, axis=0) if np.isfinite(cuts).any() else None,
            in_spelling=np.concatenate([column.in_spelling for column in self.columns]),
        )

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        declared: Declared | None = None,
        weights: np.ndarray | None = None,
        outliers: int = 0,
        for_scorecard: bool = False,
        groups: dict[str, tuple[str, ...]] | None = None,
        keeps_blanks: bool = False,
        text_encoder: Callable[[], TextEncoder] = lambda: TextEncoder.of(None),
    ) -> "TablePreprocessor":
        """Fits the map to a training table. It tells what it leaves out, fills in or clips.

        Args:
            frame: The table.
            declared: What the user said of its columns.
            weights: [n] survey weights.
            outliers: Where up to this many values at each end make most of a column's spread, they
                are clipped.
            for_scorecard: Whether numbers get `cuts`, and a category's indicators are not scaled up
                to a total variance of one.
            groups: The values of each sensitive column that are common enough to be named.
            keeps_blanks: Whether a missing value is encoded as NaN, and not filled in.
            text_encoder: Gives the encoder of any column of text. No other table loads one.

        Returns:
            The map.
        """
        schema, frame = inference.features_of(Table.of(frame), declared or Declared())
        if len(frame) >= disclosure.LEAST_ROWS:
            schema, frame = _without_sparse_columns(schema, frame)
        if frame.columns.empty:
            raise InputError(
                "No column is left to cluster by: each is sensitive, the label, constant, an "
                "identifier or all rare values. Add columns, or name them with --features; or with "
                "--text, if they are people's own words."
            )
        weights = np.ones(len(frame)) if weights is None else weights
        # Each text weighs as much as all the other columns together.
        text_variance = max(sum(kind_of(frame[name]) != "text" for name in frame), 1)
        fitted = [
            _fit_texts(frame[name], weights, text_encoder(), text_variance, keeps_blanks)
            if kind_of(frame[name]) == "text"
            else _fit_column(frame[name], weights, outliers, keeps_blanks)
            for name in frame
        ]
        if for_scorecard:
            fitted = [_for_scorecard(column, frame[column.name]) for column in fitted]
        limits.check("values", len(frame) * sum(c.width for c in fitted), "Once encoded, the table")
        clipped = [c.name for c in fitted if c.limits]
        gaps = [c.name for c in fitted if c.known != 1]
        if clipped:
            furthest = " Any that look like another unit count as blanks." * keeps_blanks
            note(
                f"A few outliers were clipped, lest they set the scale of {listing(clipped)}."
                + furthest
            )
        if gaps and keeps_blanks:
            note(
                f"A row that lacks a value of {listing(gaps)} is placed by the values that it has."
            )
        elif gaps:
            note(f"A missing value counts as the column's median or average in {listing(gaps)}.")
        named = {column.name: column.levels for column in fitted} | (groups or {})
        numbers = [column.name for column in fitted if column.kind == "number"]
        ranges = {name: _usual_range(as_floats(frame[name])) for name in numbers}
        return cls(tuple(fitted), disclosure.passed_on(schema, named, ranges))

    def read(self, x: Any) -> pd.DataFrame:
        """Returns the values of a table's features, read as they were in training."""
        names = [column.name for column in self.columns]
        if not isinstance(x, pd.DataFrame):
            if x.shape[1:] != self.raw_shape or {c.kind for c in self.columns} != {"number"}:
                raise InputError(
                    f"The model was trained on a table. Give one with the columns {listing(names)}."
                )
            note(f"Took the columns of x for {listing(names)}, in that order.")
            x = pd.DataFrame(x, columns=names)
        return inference.read_by(Table.of(x), self.fields)[1]

    def __call__(self, x: Any) -> np.ndarray:
        """Returns [n, p] float32 vectors."""
        return self.encode(self.read(x))

    def encode(self, frame: pd.DataFrame, dtype: type = np.float32) -> np.ndarray:
        """Returns [n, p] vectors of what `read` gives."""
        limits.check("values", len(frame) * self.shape[0], "Once encoded, the table")
        prepared: np.ndarray = np.zeros((len(frame), *self.shape), dtype)
        start = 0
        for column in self.columns:
            column.encode(frame[column.name], prepared[:, start : start + column.width])
            start += column.width
        return prepared


def _with_levels(field: Field, column: Column) -> Field:
    if field.kind != "category":
        return field
    named = tuple(level for level in column.levels if level != columns.MISSING)
    return dataclasses.replace(field, levels=named)


def _without_sparse_columns(schema: Schema, frame: pd.DataFrame) -> tuple[Schema, pd.DataFrame]:
    """A model's mean of such a column, times its rows, would be a few people's values."""

    def is_sparse(values: pd.Series) -> bool:
        if kind_of(values) in ("category", "text", "vector"):
            return 0 < values.count() < limits.LEAST_SHOWN
        return values.count() > 0 and disclosure.is_sparse(as_floats(values))

    if not (sparse := [name for name, values in frame.items() if is_sparse(values)]):
        return schema, frame
    note(f"Left out {listing(sparse)}: {disclosure.SPARSE}.")
    left_out = {name: Field(name, "left out", reason=disclosure.SPARSE) for name in sparse}
    fields = tuple(left_out.get(field.name, field) for field in schema.fields)
    return dataclasses.replace(schema, fields=fields), frame.drop(columns=sparse)


def _usual_range(numbers: np.ndarray) -> tuple[float, float]:
    """A rounded range that holds all of [n] numbers but the few furthest."""
    low, high = disclosure.ends(np.sort(numbers[~np.isnan(numbers)]), limits.LEAST_SHOWN - 1)
    return float(f"{low - 0.5:.3g}"), float(f"{high + 0.5:.3g}")


def _for_scorecard(column: Column, values: pd.Series) -> Column:
    if column.kind != "number":
        return dataclasses.replace(column, scale=1.0) if column.shares else column
    numbers = column.clipped(values)
    ascending = np.sort(numbers[~np.isnan(numbers)])
    count = len(ascending)
    cuts = []
    below = 0
    for quantile in _BAND_QUANTILES:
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


def _fit_texts(
    values: pd.Series, weights: np.ndarray, encoder: TextEncoder, variance: int, keeps_blanks: bool
) -> Column:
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


def _fit_column(
    values: pd.Series, weights: np.ndarray, outliers: int, keeps_blanks: bool
) -> Column:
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
