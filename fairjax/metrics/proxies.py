"""How well the features give away each row's group, and which columns do most of that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjax.metrics import categories, uncertainty
from fairjax.metrics.ridge import CrossFitted
from fairjax.metrics.rule import LEAST_GROUP
from fairjax.metrics.weights import checked, effective_rows

_ROWS = 10_000
_MOST_ENTRIES = 1200
_MOST_GROUPS = 12
_CUTS = np.linspace(0.1, 0.9, 9)
_NAMED = 3  # Columns, for each group.
_LEAST_AUC = 0.6  # Of a column that is named.


def examine(
    x: np.ndarray, columns: np.ndarray, names: Sequence[str], groups: Any, sample_weight: Any
) -> list[dict[str, Any]]:
    """Predicts each group against the others, for rows that the predictor was not fitted on.

    The predictor is a ridge regression in which every number is also cut at its deciles. A cleverer
    one may do better, so the figures are lower bounds on what the features tell.

    Args:
        x: [n, p] encoded features, with NaN for a blank.
        columns: [p] the index of each entry's column.
        names: The columns' names. With none, no column is tried alone.
        groups: [n] or [n, attributes] sensitive values.
        sample_weight: [n] survey weights, or None.

    Returns:
        The finding "proxies": for each large group, the best predicted first, its "auc" and 95%
        "interval", and the "columns" with the highest AUC alone. Of two groups, one stands for
        both.
    """
    group_names, codes = categories.encode_groups(groups, len(x))
    rows = np.flatnonzero(~categories.are_missing(group_names)[codes])
    if len(np.unique(codes[rows])) < 2:  # Where a column marks one group, the blank is the other.
        rows = np.arange(len(x))
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS]
    sizes = np.bincount(codes[rows])
    by_size = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    judged = by_size[np.minimum(sizes, len(rows) - sizes)[by_size] >= LEAST_GROUP]
    if not len(judged):
        return []
    if np.count_nonzero(sizes) == 2:
        judged = judged[1:]

    is_member = codes[rows, None] == judged
    weights = checked(sample_weight, len(x))[rows]
    design, column_of_entry = _design(x[rows], columns)
    regression = CrossFitted(design, is_member.astype(float))

    def aucs(is_used: np.ndarray) -> list[float]:
        scores = regression.predictions(is_used)
        return [auc(scores[:, group], is_member[:, group], weights) for group in range(len(judged))]

    alone = np.array([aucs(column_of_entry == column) for column in range(len(names))])
    proxies = []
    for place, together in enumerate(aucs(column_of_entry >= 0)):
        of_columns = alone.reshape(len(names), len(judged))[:, place]
        best = np.argsort(-of_columns, kind="stable")[:_NAMED]
        proxies.append(
            {
                "group": group_names[judged[place]],
                "auc": together,
                "interval": _interval(together, is_member[:, place], weights),
                "columns": [
                    {"column": names[column], "auc": float(of_columns[column])}
                    for column in best
                    if of_columns[column] >= _LEAST_AUC
                    and _interval(of_columns[column], is_member[:, place], weights)[0] > 0.52
                ],
            }
        )
    return sorted(proxies, key=lambda proxy: -proxy["auc"])


def auc(scores: np.ndarray, is_member: np.ndarray, weights: np.ndarray) -> float:
    """Gives the chance that a member has a higher score than a non-member. A tie counts half."""
    _, ranks = np.unique(scores, return_inverse=True)
    members = np.bincount(ranks, weights * is_member)
    others = np.bincount(ranks, weights * ~is_member)
    return float(members @ (np.cumsum(others) - others / 2) / (members.sum() * others.sum()))


def _interval(area: float, is_member: np.ndarray, weights: np.ndarray) -> list[float]:
    """By Hanley and McNeil's (1982) variance."""
    others, members = effective_rows(weights, is_member.astype(int), 2)
    variance = (
        area * (1 - area)
        + (members - 1) * (area / (2 - area) - area**2)
        + (others - 1) * (2 * area**2 / (1 + area) - area**2)
    )
    margin = 1.96 * np.sqrt(max(variance, 0) / (members * others))
    return uncertainty.interval(area - margin, area + margin)


def _design(x: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries, and as far as there is room, marks of blanks and steps of numbers."""
    x = x[:, :_MOST_ENTRIES].astype(float)
    columns = columns[:_MOST_ENTRIES]
    filled = np.nan_to_num(x).clip(-5, 5)
    parts = [filled]
    owners = [*columns]
    for column, entry, width in zip(*np.unique(columns, True, return_counts=True), strict=True):
        is_blank = np.isnan(x[:, entry])
        marks = [is_blank] if is_blank.any() else []
        if width == 1:
            cuts = np.unique(np.quantile(filled[:, entry], _CUTS, method="lower"))
            marks += [filled[:, entry] > cut for cut in cuts]
        if marks and len(owners) + len(marks) <= _MOST_ENTRIES:
            parts.append(np.transpose(marks))
            owners += [column] * len(marks)
    return np.hstack(parts), np.array(owners)
