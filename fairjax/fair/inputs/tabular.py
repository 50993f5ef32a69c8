"""The one encoder from a table's values to vectors. Its scales come from a fit or a release."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.fair.data import Layout
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.column_fitting import (
    BAND_QUANTILES,
    as_in_scorecard,
    fit_column,
    fit_texts,
)
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.schema import columns, disclosure, inference
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table
from fairjax.schema.values import as_floats, kind_of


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
        cuts = np.full((len(self.columns), len(BAND_QUANTILES)), np.inf)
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
            fit_texts(frame[name], weights, text_encoder(), text_variance, keeps_blanks)
            if kind_of(frame[name]) == "text"
            else fit_column(frame[name], weights, outliers, keeps_blanks)
            for name in frame
        ]
        if for_scorecard:
            fitted = [as_in_scorecard(column, frame[column.name]) for column in fitted]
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
