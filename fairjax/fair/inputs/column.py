"""How one column of a table is encoded."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note
from fairjax.fair.inputs.arrays import standardized
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.schema import columns, vectors
from fairjax.schema.values import as_floats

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
