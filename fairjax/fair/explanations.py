"""Why a row is in its cluster: the columns that most favor it."""

from typing import Any

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import Model, prepared_rows, probs_of
from fairjax.fair.scorecards import find

_REASONS = 3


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
