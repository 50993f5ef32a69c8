"""A linear rule as a scorecard: each cluster gives points for each column, and the most win."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import silenced
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.prices import Steps
from fairjax.fair.rule import Rule

_ROWS_AT_ONCE = 1 << 15
_NEAR_TIE = 1e-3  # Of two probabilities. Their rounding in float32 is far smaller.


class Scorecard(NamedTuple):
    """A row's [k] points are base + prepared @ slopes, plus those of its blanks and of its group.

    Attributes:
        encoder: How each column is prepared.
        base: [k] the points of an average row.
        slopes: For each column, [width, k].
        if_blank: [columns, k] what a column earns when it is blank, if its `keeps_blanks`.
        by_group: [groups, k], if the rule reads the group.
        steps: What an entry earns where it is above a cut. A blank counts as the mean for that.
    """

    encoder: TablePreprocessor
    base: np.ndarray
    slopes: list[np.ndarray]
    if_blank: np.ndarray
    by_group: np.ndarray | None
    steps: Steps | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        """The encoder's columns."""
        return self.encoder.columns

    def of_levels(self, index: int) -> np.ndarray:
        """Returns [levels, k] points for each level of a category, and last for any others."""
        column = self.columns[index]
        slopes = self.slopes[index]
        return (slopes - np.array(column.shares) @ slopes) / column.scale

    def steps_of(self, index: int) -> list[tuple[float, float, np.ndarray]]:
        """Lists a number's steps: each one's round cut, the cut's z-score, and its [k] points."""
        if self.steps is None:
            return []
        column = self.columns[index]
        is_its = self.encoder.layout.columns[self.steps.entries] == index
        return [
            (column.cuts[np.abs(column.scaled_cuts - cut).argmin()], float(cut), points)
            for cut, points in zip(self.steps.cuts[is_its], self.steps.amounts[is_its], strict=True)
        ]

    def points_of(self, index: int, entries: np.ndarray) -> np.ndarray:
        """Returns the [n, k] points of one column's [n, width] filled entries, over the mean's."""
        points = entries @ self.slopes[index]
        for _, cut, amounts in self.steps_of(index):
            points += ((entries > cut) - float(cut < 0)) * amounts
        return points

    def winners(self, frame: pd.DataFrame, groups: np.ndarray | None = None) -> np.ndarray:
        """Finds the cluster of each row's most points, added up in double precision as in SQL.

        Args:
            frame: The rows' values, as the encoder reads them.
            groups: [n] their group indices, if the rule reads the group.

        Returns:
            [n] clusters.
        """
        slopes = np.vstack(self.slopes)
        first_entries = np.cumsum([0, *(column.width for column in self.columns[:-1])])
        winners = np.empty(len(frame), np.int32)
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with silenced():
                x = self.encoder.encode(frame.iloc[rows], np.float64)
            is_blank = np.isnan(x[:, first_entries])
            # Unlike BLAS, einsum rounds a row alike wherever it stands among others.
            points = self.base + np.einsum("np,pk->nk", np.nan_to_num(x, copy=False), slopes)
            if self.steps:
                are_taken = x[:, self.steps.entries] > self.steps.cuts
                points += np.einsum("ns,sk->nk", are_taken, self.steps.amounts)
            if is_blank.any():
                points += np.einsum("nc,ck->nk", is_blank, self.if_blank)
            if self.by_group is not None and groups is not None:
                points += self.by_group[groups[rows]]
            winners[rows] = points.argmax(1)
        return winners

    def settle_ties(self, probs: np.ndarray, frame: pd.DataFrame, groups: np.ndarray) -> None:
        """Where two of the [n, k] probabilities nearly tie, makes the winner's the larger."""
        is_near_best = probs >= (1 - _NEAR_TIE) * probs.max(1, keepdims=True)
        rows = np.flatnonzero(is_near_best.sum(1) > 1)
        winners = self.winners(frame.iloc[rows], groups[rows])
        is_passed_over = winners != probs[rows].argmax(1)
        rows = rows[is_passed_over]
        probs[rows, winners[is_passed_over]] = np.nextafter(probs[rows].max(1), np.float32(1))


def of(rule: Rule, encoder: TablePreprocessor) -> Scorecard | None:
    """Splits a rule's points by the table's columns.

    Args:
        rule: Any rule.
        encoder: What prepares its rows.

    Returns:
        The scorecard, or None unless the rule is linear in numbers, dates and categories.
    """
    points = rule.linear_points()
    if points is None or any(column.is_embedding for column in encoder.columns):
        return None

    def centered(lines: np.ndarray) -> np.ndarray:
        """Only differences between clusters count, so each line is centered on zero."""
        return lines - lines.mean(-1, keepdims=True)

    starts = np.cumsum([0, *(column.width for column in encoder.columns[:-1])])
    if_blank = np.zeros((len(starts), len(points.base)))
    if rule.blank_terms is not None:
        if_blank = np.add.reduceat(rule.blank_terms.T.astype(float), starts)
    return Scorecard(
        encoder=encoder,
        base=centered(points.base),
        slopes=np.split(centered(points.slopes), starts[1:]),
        if_blank=centered(if_blank),
        by_group=None if points.by_group is None else centered(points.by_group),
        steps=points.steps and points.steps._replace(amounts=centered(points.steps.amounts)),
    )
