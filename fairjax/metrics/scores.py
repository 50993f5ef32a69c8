"""Every metric of a clustering, from one call."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import normalized_mutual_info_score

from fairjax.errors import InputError
from fairjax.metrics import categories, fairness, quality

Scores = dict[str, float | None]

KEYS = (
    *("accuracy", "nmi", "balance", "balance_ratio", "balance_relative", "disparate_impact"),
    *("confidence_difference", "confidence_auc_gap", "equalized_odds", "mean_confidence"),
    "empty_cells",
)


def audit(
    assignments: ArrayLike,
    groups: Any,
    labels: ArrayLike | None = None,
    *,
    confidence: ArrayLike | None = None,
    paper_sums: bool = False,
) -> Scores:
    """Scores a clustering for quality and fairness.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] sensitive group of each point, or [n, attributes] for their combinations.
        labels: [n] true classes, for `accuracy`, `nmi` and `equalized_odds`. Those skip the
            rows where a pandas Series has none.
        confidence: [n] probability of each point's own cluster, to go with cluster names.
        paper_sums: Give `confidence_difference` and `equalized_odds` as the paper writes them,
            as sums over ordered pairs of groups, and not as means.

    Returns:
        The metrics of docs/metrics.md by name. One that is undefined for this input is None.
    """
    _, clusters, own = clusters_and_confidence(assignments, confidence)
    _, group_ids = categories.encode_groups(groups, len(clusters))
    counts = quality.contingency(clusters, group_ids)

    accuracy = nmi = mean_confidence = None
    error_gaps, confidence_gaps, auc_gaps = [], [], []
    classes = None if labels is None else categories.encode_labels(labels, len(clusters))
    if classes is not None and (known := classes >= 0).any():
        correct = quality.correct_under_best_matching(clusters[known], classes[known])
        accuracy = float(correct.mean())
        nmi = float(normalized_mutual_info_score(classes[known], clusters[known]))
        error_gaps = fairness.pairwise_gaps(
            fairness.mean_gap, ~correct, classes[known], group_ids[known]
        )
    if own is not None:
        mean_confidence = float(own.mean())
        confidence_gaps = fairness.pairwise_gaps(fairness.mean_gap, own, clusters, group_ids)
        auc_gaps = fairness.pairwise_gaps(fairness.auc_gap, own, clusters, group_ids)

    summarize = _sum_over_ordered_pairs if paper_sums else _mean
    return {
        "accuracy": accuracy,
        "nmi": nmi,
        "balance": fairness.balance(counts),
        "balance_ratio": fairness.balance_ratio(counts),
        "balance_relative": fairness.balance_relative(counts),
        "disparate_impact": fairness.disparate_impact(counts) if counts.shape[1] > 1 else None,
        "confidence_difference": summarize(confidence_gaps),
        "confidence_auc_gap": _mean(auc_gaps),
        "equalized_odds": summarize(error_gaps),
        "mean_confidence": mean_confidence,
        "empty_cells": int((counts == 0).sum()),
    }


def _mean(gaps: list[float]) -> float | None:
    return float(np.mean(gaps)) if gaps else None


def _sum_over_ordered_pairs(gaps: list[float]) -> float | None:
    return 2 * sum(gaps) if gaps else None


def clusters_and_confidence(
    assignments: ArrayLike, confidence: ArrayLike | None
) -> tuple[list[Any], np.ndarray, np.ndarray | None]:
    """The names of the non-empty clusters, each point's index among them, and its confidence."""
    array: Any = assignments if isinstance(assignments, pd.Series) else np.asarray(assignments)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"assignments has shape {array.shape}. Give [n, k] probabilities or [n] cluster names."
        )
    own = None if confidence is None else _probabilities(confidence, "confidence")
    if array.ndim == 2 and array.shape[1] > 1:
        if own is not None:
            raise InputError("Probabilities carry their own confidence. Leave out `confidence`.")
        probs = _probabilities(array, "assignments")
        if (off := np.abs(probs.sum(1) - 1) > 0.02).any():
            raise InputError(
                f"Row {off.argmax()} of assignments sums to {probs[off.argmax()].sum():.3g}, "
                "not 1. Normalize the rows, or give cluster names."
            )
        array, own = probs.argmax(1), probs.max(1)
    if own is not None and own.shape != (len(array),):
        raise InputError(
            f"confidence has shape {own.shape} for {len(array)} rows. Give one value for each row."
        )
    return *categories.encode(array, "assignments", len(array)), own


def _probabilities(values: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not numeric. Give probabilities in [0, 1].") from None
    if not (valid := (array >= 0) & (array <= 1 + 1e-6)).all():
        where = tuple(np.argwhere(~np.atleast_1d(valid))[0])
        raise InputError(
            f"{what} is {np.atleast_1d(array)[where]} in row {where[0]}. "
            "Give probabilities in [0, 1]."
        )
    return array
