"""Turns a DataFrame into vectors, by a transform that is fitted once and saved with the model."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.fair.inputs.arrays import standardized
from fairjax.metrics import categories
from fairjax.schema import columns, kinds, roles
from fairjax.schema.table import Table

_MOST_LEVELS = 50  # Rarer categories share one more.
_AS_VECTORS = (
    "To cluster by it, embed each text with a model such as sentence-transformers, and give the "
    "vectors as one column, in a DataFrame or in Parquet."
)


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is encoded. It gets a total variance of one; a vector, one for each entry.

    Attributes:
        name: As in the training data.
        kind: "number", "date", "category" or "vector".
        scale: Divides the centered values.
        mean: Of a number, of a date in days, or of each entry of a vector.
        median: What a missing number or date is taken to be.
        levels: The categories that get an indicator. One more stands for all others.
        shares: How common each indicator is.
        limits: If a number or date had outliers, the least and the most that it counts as.
    """

    name: str
    kind: str
    scale: float
    mean: float | tuple[float, ...] = 0.0
    median: float = 0.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    limits: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        """How many entries of the vector it takes."""
        return len(self.shares) or np.size(self.mean)

    def read(self, table: Table) -> pd.Series:
        """This column of a table, typed as it was in training."""
        return kinds.as_kind(table, table.find(self.name), self.kind, self.levels)

    def encode(self, values: pd.Series, out: np.ndarray) -> None:
        """Fills [n, width] zeros with the encoding of n typed values."""
        if self.kind == "category":
            self._indicate(categories.as_text(values), out)
            return
        if self.kind == "vector":
            if (width := next(map(len, values.dropna()), self.width)) != self.width:
                raise InputError(
                    f"The vectors in {self.name!r} have {width} numbers, and the model was trained "
                    f"on {self.width}. Embed them as the training data were."
                )
            numbers = kinds.stacked(values, np.array(self.mean))
        else:
            numbers = kinds.as_floats(values)[:, None]
            numbers = np.where(np.isnan(numbers), self.median, numbers)
            numbers = numbers.clip(self.limits[0], self.limits[1]) if self.limits else numbers
        out[:] = standardized(numbers, np.array(self.mean), self.scale, repr(self.name))

    def _indicate(self, texts: pd.Series, out: np.ndarray) -> None:
        places = pd.Index(self.levels, dtype=object).get_indexer(texts.cat.categories)
        codes = places[texts.cat.codes]
        has_others = len(self.shares) > len(self.levels)
        known = (codes >= 0) | has_others
        out[known] = -np.array(self.shares) / self.scale
        out[np.flatnonzero(known), codes[known]] += 1 / self.scale
        if not known.all():
            note(
                f"{self.name!r} has {np.sum(~known)} value(s) that the training data lacked, such "
                f"as {texts[~known].iloc[0]!r}. They count as the column's average."
            )


@dataclasses.dataclass(frozen=True, eq=False)
class TablePreprocessor:
    """A fixed map from a DataFrame with these columns, in any order and case, to vectors."""

    columns: tuple[Column, ...]

    @property
    def raw_shape(self) -> tuple[int, ...]:
        """Shape of one row as the user gives it."""
        return (len(self.columns),)

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of one prepared row."""
        return (sum(column.width for column in self.columns),)

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, keep_ids: bool = False, outliers: int = 0, one_hot: bool = False
    ) -> "TablePreprocessor":
        """The map for a training table. What it leaves out, fills in or encodes, it tells.

        Where up to `outliers` values at each end make most of a column's spread, they are clipped.
        With `one_hot`, a category's indicators are not scaled up to a total variance of one.
        """
        frame = kinds.typed(Table.of(frame))
        for test, remark in (
            (_is_constant, "Left out, as they never vary: {}."),
            (roles.is_free_text, "Left out, as they hold free text: {}. " + _AS_VECTORS),
            (not keep_ids and roles.is_identifier, "Left out, as they look like identifiers: {}."),
            (_are_all_rare, f"Left out, as no value has {limits.LEAST_SHOWN} rows: {{}}."),
        ):
            if test and (unfit := [name for name in frame if test(frame[name])]):
                note(remark.format(listing(unfit)))
                frame = frame.drop(columns=unfit)
        if frame.columns.empty:
            raise InputError(
                "No column is left to cluster by: each is sensitive, the label, constant, free "
                "text, an identifier or all rare values. Add columns, or name them with --features."
            )
        fitted = tuple(_fit_column(frame[name], outliers) for name in frame)
        if one_hot:
            fitted = tuple(dataclasses.replace(c, scale=1.0) if c.shares else c for c in fitted)
        limits.check("values", len(frame) * sum(c.width for c in fitted), "Once encoded, the table")
        gaps = [column for column in fitted if frame[column.name].hasnans]
        for what, names in {
            "Taken as categories": [c.name for c in fitted if c.kind == "category"],
            "A few outliers were clipped, so that they do not set the scale of": [
                c.name for c in fitted if c.limits
            ],
            "Missing values were filled in with the median in": [
                c.name for c in gaps if c.kind in ("number", "date")
            ],
            "Missing vectors were filled in with the mean in": [
                c.name for c in gaps if c.kind == "vector"
            ],
        }.items():
            if names:
                note(f"{what}: {listing(names)}.")
        return cls(fitted)

    def __call__(self, x: Any) -> np.ndarray:
        """[n, p] float32 vectors."""
        names = [column.name for column in self.columns]
        if not isinstance(x, pd.DataFrame):
            if x.shape[1:] != self.raw_shape or {c.kind for c in self.columns} != {"number"}:
                raise InputError(
                    f"The model was trained on a table. Give one with the columns {listing(names)}."
                )
            note(f"Took the columns of x for {listing(names)}, in that order.")
            x = pd.DataFrame(x, columns=names)
        limits.check("values", len(x) * self.shape[0], "Once encoded, the table")
        table = Table.of(x[[columns.find(name, x.columns, "The table") for name in names]])
        prepared, start = np.zeros((len(x), *self.shape), np.float32), 0
        for column in self.columns:
            column.encode(column.read(table), prepared[:, start : start + column.width])
            start += column.width
        return prepared


def _is_constant(values: pd.Series) -> bool:
    if (kind := kinds.kind_of(values)) == "vector":
        present = values.dropna()
        return all(np.array_equal(vector, present.iloc[0]) for vector in present)
    return values.nunique(dropna=kind != "category") < 2


def _are_all_rare(values: pd.Series) -> bool:
    return kinds.kind_of(values) == "category" and values.value_counts().max() < limits.LEAST_SHOWN


def _fit_column(values: pd.Series, outliers: int) -> Column:
    name, kind = str(values.name), kinds.kind_of(values)
    if kind == "category":
        return _fit_categories(name, categories.as_text(values))
    if kind == "vector":
        # One scale for all entries, since distances between embeddings mean something as they are.
        mean, deviation = _moments(np.stack(values.dropna().tolist()).astype(float))
        return Column(name, kind, deviation, tuple(mean.tolist()))
    numbers = kinds.as_floats(values)
    median = float(np.nanmedian(numbers))
    numbers = np.where(np.isnan(numbers), median, numbers)
    mean, deviation = _moments(numbers)
    if outliers > 0:
        low, high = np.partition(numbers, (outliers, -1 - outliers))[
            [outliers, -1 - outliers]
        ].tolist()
        fences = 2 * low - high, 2 * high - low
        clipped_mean, clipped_deviation = _moments(numbers.clip(*fences))
        if low < high and clipped_deviation < deviation / 2:
            return Column(name, kind, clipped_deviation, float(clipped_mean), median, limits=fences)
    return Column(name, kind, deviation, float(mean), median)


def _moments(numbers: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of [n] or [n, d] numbers, and their root mean square distance from it by entry."""
    unit = np.abs(numbers).max() or 1.0  # So that squares neither overflow nor vanish.
    scaled = numbers / unit
    return unit * scaled.mean(0), float(unit * np.sqrt(scaled.var(0).mean())) or 1.0


def _fit_categories(name: str, texts: pd.Series) -> Column:
    counts = texts.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    shares = (counts / len(texts)).tolist()
    # The model's file names each level, so none may be a few people's.
    named = int(np.sum(counts >= limits.LEAST_SHOWN))
    named = min(named, _MOST_LEVELS + (len(counts) == _MOST_LEVELS + 1))
    if named < len(counts):
        if len(counts) > named + 1:
            note(f"The {len(counts) - named} rarest categories of {name!r} count as one.")
        counts, shares = counts[:named], [*shares[:named], sum(shares[named:])]
    scale = float(np.sqrt(1 - np.sum(np.square(shares)))) or 1.0
    return Column(name, "category", scale, levels=tuple(counts.index), shares=tuple(shares))
