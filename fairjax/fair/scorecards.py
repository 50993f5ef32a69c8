"""A linear rule as a scorecard: each cluster gives points for each column, and the most win."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import silenced
from fairjax.fair.inputs.tabular import Column, TablePreprocessor

_ROWS_AT_ONCE = 1 << 15
_NEAR_TIE = 1e-3  # Of two probabilities. Their rounding in float32 is far smaller.


class Scorecard(NamedTuple):
    """A row's [k] points are base + prepared @ slopes, plus those of its group if it is read.

    Attributes:
        columns: How each is prepared.
        base: [k] the points of an average row.
        slopes: For each column, [width, k].
        by_group: [groups, k], or None.
    """

    columns: tuple[Column, ...]
    base: np.ndarray
    slopes: list[np.ndarray]
    by_group: np.ndarray | None

    def of_levels(self, index: int) -> np.ndarray:
        """[levels, k] points for each level of a category, and last for any others."""
        column, slopes = self.columns[index], self.slopes[index]
        return (slopes - np.array(column.shares) @ slopes) / column.scale

    def winners(
        self, encoder: TablePreprocessor, frame: pd.DataFrame, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """[n] the cluster of each row's most points, added up in double precision as in SQL."""
        slopes, winners = np.vstack(self.slopes), np.empty(len(frame), np.int32)
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with silenced():
                x = encoder.encode(frame.iloc[rows], np.float64)
            # Unlike BLAS, einsum rounds a row alike wherever it stands among others.
            points = self.base + np.einsum("np,pk->nk", x, slopes)
            if self.by_group is not None and groups is not None:
                points += self.by_group[groups[rows]]
            winners[rows] = points.argmax(1)
        return winners

    def settle_ties(
        self, probs: np.ndarray, encoder: TablePreprocessor, frame: pd.DataFrame, groups: np.ndarray
    ) -> None:
        """Where two of the [n, k] probabilities nearly tie, makes that of the winner the larger."""
        is_near_best = probs >= (1 - _NEAR_TIE) * probs.max(1, keepdims=True)
        rows = np.flatnonzero(is_near_best.sum(1) > 1)
        winners = self.winners(encoder, frame.iloc[rows], groups[rows])
        is_passed_over = winners != probs[rows].argmax(1)
        rows, winners = rows[is_passed_over], winners[is_passed_over]
        probs[rows, winners] = np.nextafter(probs[rows].max(1), np.float32(1))


def find(model: Any) -> Scorecard | None:
    """That of a table's `Model`, if its rule is linear in numbers, dates and categories."""
    table, pricing = model.preprocessor, model.pricing
    is_linear = {*model.variables} == {"span"} and "proxy" not in pricing
    if not (is_linear and isinstance(table, TablePreprocessor)) or model.plan.method.balance:
        return None
    if any(column.kind == "vector" for column in table.columns) or model.plan.parts.given():
        return None
    centers = np.asarray(model.centers, float) / model.config["embedding_radius"]
    slopes = 2 * np.asarray(model.variables["span"], float) @ centers.T
    base = -np.square(centers).sum(1)
    prices, by_group = np.asarray(pricing.get("prices", np.zeros((len(base), 1))), float).T, None
    if "linear" in pricing:
        slopes -= np.asarray(pricing["linear"]["slopes"], float) @ prices
        base -= np.asarray(pricing["linear"]["bias"], float) @ prices
    elif len(prices) == 1:
        base -= prices[0]
    else:
        by_group = prices.mean(1, keepdims=True) - prices
    # Only differences between clusters count, so each line is centered on zero.
    slopes = slopes - slopes.mean(1, keepdims=True)
    ends = np.cumsum([c.width for c in table.columns])
    return Scorecard(table.columns, base - base.mean(), np.split(slopes, ends[:-1]), by_group)
