"""Why a row is in its cluster: the columns that most favor it."""

from typing import Any

import numpy as np

from fairjax.errors import InputError
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import Model
from fairjax.fair.prediction import prepared_rows
from fairjax.fair.rule import apply_on_host

_REASONS = 3


def reasons(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """Names the columns that most favor each row's cluster over the runner-up.

    A column's favor is how much of the lead would go if its value were the average. A blank favors
    nothing.

    Args:
        model: A table's model.
        x: Rows of the form that it was fitted on.
        groups: Each row's group, if the model needs it.

    Returns:
        [n, 3] names of columns, which are empty where fewer columns favor the cluster.
    """
    if not isinstance(model.preprocessor, TablePreprocessor) or model.rule.assign_batch:
        raise InputError("Only a table's model with a rule for single rows has columns to name.")
    prepared, group_ids = prepared_rows(model, x, groups)
    probs = apply_on_host(model.rule, prepared, group_ids)
    first_two = np.argsort(-probs, axis=1, kind="stable")[:, :2]

    def lead(scores: np.ndarray) -> np.ndarray:
        return np.take_along_axis(scores, first_two, 1) @ [1, -1]

    card = model.scorecard
    columns = model.preprocessor.columns
    column_of_entry = model.preprocessor.layout.columns
    average = model.rule.embedding.average_row(prepared.shape[1])
    favors = []
    for index in range(len(columns)):
        is_in_column = column_of_entry == index
        if card:
            favors.append(lead(card.points_of(index, np.nan_to_num(prepared[:, is_in_column]))))
        else:
            averaged = np.where(is_in_column & ~np.isnan(prepared), average, prepared)
            without = apply_on_host(model.rule, averaged, group_ids)
            favors.append(lead(np.log(probs + 1e-30) - np.log(without + 1e-30)))
    table = np.pad(np.transpose(favors), ((0, 0), (0, _REASONS)))
    order = np.argsort(-table, axis=1, kind="stable")[:, :_REASONS]
    names = np.array([*(column.name for column in columns), *[""] * _REASONS], object)
    return np.where(np.take_along_axis(table, order, 1) > 0, names[order], "")
