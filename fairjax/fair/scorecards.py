"""A linear rule as a scorecard: each cluster gives points for each column, and the most win."""

from typing import Any, NamedTuple

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.inputs.tabular import Column, TablePreprocessor
from fairjax.fair.model import Model, prepared_rows, probs_of

_REASONS = 3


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


def find(model: Model) -> Scorecard | None:
    """That of a table's model, if its rule is linear in numbers, dates and categories."""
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


def reasons(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """[n, 3] names of the columns that most favor each row's cluster over the runner-up.

    A column's favor is how much of the lead would go if its value were the average. A name is
    empty where fewer columns favor it.
    """
    if not isinstance(model.preprocessor, TablePreprocessor) or model.plan.method.balance:
        raise InputError("Only a table's model with a rule for single rows has columns to name.")
    (prepared, group_ids), card = prepared_rows(model, x, groups), find(model)
    probs, columns = probs_of(model, prepared, group_ids), model.preprocessor.columns
    best = np.argsort(-probs, axis=1, kind="stable")[:, :2]

    def lead(scores: np.ndarray) -> np.ndarray:
        return np.take_along_axis(scores, best, 1) @ [1, -1]

    favors, owners = [], np.repeat(range(len(columns)), [column.width for column in columns])
    for index in range(len(columns)):
        if card:
            favors.append(lead(prepared[:, owners == index] @ card.slopes[index]))
        else:
            without = probs_of(model, prepared * (owners != index), group_ids)
            favors.append(lead(np.log(probs + 1e-30) - np.log(without + 1e-30)))
    table = np.pad(np.transpose(favors), ((0, 0), (0, _REASONS)))
    order = np.argsort(-table, axis=1, kind="stable")[:, :_REASONS]
    names = np.array([*(column.name for column in columns), *[""] * _REASONS], object)
    return np.where(np.take_along_axis(table, order, 1) > 0, names[order], "")
