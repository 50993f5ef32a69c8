"""Turns a DataFrame into vectors, by a transform that is fitted once and saved with the model."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from fairjax import columns, limits
from fairjax.errors import InputError, note
from fairjax.fair.column_kinds import as_numbers, is_identifier, kind_of
from fairjax.metrics import categories

_MOST_LEVELS = 50  # Rarer categories share one more.


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is encoded. Either way it gets a total variance of one.

    Attributes:
        name: As in the training data.
        kind: "number", "date" or "category".
        scale: Divides the centered values.
        mean: Of a number, or of a date in days.
        median: What a missing number or date is taken to be.
        levels: The categories that get an indicator. One more stands for all others.
        shares: How common each indicator is.
    """

    name: str
    kind: str
    scale: float
    mean: float = 0.0
    median: float = 0.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        """How many entries of the vector it takes."""
        return len(self.shares) or 1

    def encode(self, values: pd.Series, out: np.ndarray) -> None:
        """Fills [n, width] with the encoding of n values."""
        if self.kind != "category":
            numbers = as_numbers(values, self.name, self.kind)
            out[:, 0] = (np.where(np.isnan(numbers), self.median, numbers) - self.mean) / self.scale
            return
        texts = categories.as_text(values)
        codes = pd.Index(self.levels, dtype=object).get_indexer(texts.cat.categories)[
            texts.cat.codes
        ]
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
    def fit(cls, frame: pd.DataFrame, keep_ids: bool = False) -> "TablePreprocessor":
        """The map for a training table. What it leaves out, fills in or encodes, it tells."""
        if len(repeated := frame.columns[frame.columns.astype(str).duplicated()]):
            raise InputError(f"The table has two columns {repeated[0]!r}. Rename one.")
        constant = [
            name
            for name in frame
            if frame[name].nunique(dropna=kind_of(frame[name]) != "category") < 2
        ]
        ids = (
            [] if keep_ids else [n for n in frame if n not in constant and is_identifier(frame[n])]
        )
        used = [name for name in frame if name not in constant and name not in ids]
        if not used:
            raise InputError(
                "No column is left to cluster by: each is sensitive, the label, constant or an "
                "identifier. Add columns, or name them with --features."
            )
        fitted = tuple(_fit_column(frame[name]) for name in used)
        limits.check("values", len(frame) * sum(c.width for c in fitted), "Once encoded, the table")
        for what, names in {
            "Left out, as they never vary": constant,
            "Left out, as they look like identifiers": ids,
            "Taken as categories": [c.name for c in fitted if c.kind == "category"],
            "Missing values were filled in with the median in": [
                name
                for name, c in zip(used, fitted, strict=True)
                if c.kind != "category" and frame[name].isna().any()
            ],
        }.items():
            if names:
                note(f"{what}: {columns.listed(names)}.")
        return cls(fitted)

    def __call__(self, frame: Any) -> np.ndarray:
        """[n, p] float32 vectors."""
        if not isinstance(frame, pd.DataFrame):
            raise InputError(
                "The model was trained on a table. Give one with the columns "
                f"{columns.listed(column.name for column in self.columns)}."
            )
        limits.check("values", len(frame) * self.shape[0], "Once encoded, the table")
        prepared, start = np.zeros((len(frame), *self.shape), np.float32), 0
        for column in self.columns:
            values = frame[columns.find(column.name, frame.columns, "The table")]
            column.encode(values, prepared[:, start : start + column.width])
            start += column.width
        return prepared


def without_groups(frame: pd.DataFrame, groups: Any) -> tuple[pd.DataFrame, Any]:
    """A table less its sensitive columns, and the groups: as given, or from the columns named."""
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        # A list with a value for each row is the groups themselves, unless those name columns.
        is_short = len(names) <= frame.shape[1]
        if is_short and (len(names) != len(frame) or all(columns.matches(n, frame) for n in names)):
            groups = frame[[columns.find(name, frame.columns, "The table") for name in names]]
    sensitive = categories.column_names(groups)
    return frame.drop(columns=[name for name in frame if str(name) in sensitive]), groups


def _fit_column(values: pd.Series) -> Column:
    name, kind = str(values.name), kind_of(values)
    if kind == "category":
        counts = (
            categories.as_text(values)
            .value_counts(sort=False)
            .sort_values(ascending=False, kind="stable")
        )
        shares = (counts / len(values)).tolist()
        if len(shares) > _MOST_LEVELS + 1:
            note(
                f"{name!r} has {len(shares)} categories. All but the {_MOST_LEVELS} commonest "
                "count as one."
            )
            counts, shares = (
                counts[:_MOST_LEVELS],
                [*shares[:_MOST_LEVELS], sum(shares[_MOST_LEVELS:])],
            )
        scale = float(np.sqrt(1 - np.sum(np.square(shares)))) or 1.0
        return Column(name, kind, scale, levels=tuple(counts.index), shares=tuple(shares))
    numbers = as_numbers(values, name, kind)
    median = float(np.nanmedian(numbers))
    filled = np.where(np.isnan(numbers), median, numbers)
    unit = np.abs(filled).max() or 1.0  # So that squares neither overflow nor vanish.
    return Column(
        name,
        kind,
        float(unit * np.std(filled / unit)) or 1.0,
        float(unit * np.mean(filled / unit)),
        median,
    )
