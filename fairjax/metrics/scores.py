"""Scores a clustering: one number for each metric."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.errors import note
from fairjax.metrics import gaps, quality, shares, traceable
from fairjax.metrics.rows import Rows, read

Scores = dict[str, float | None]

KEYS = (
    "accuracy",
    "nmi",
    "balance",
    "balance_ratio",
    "balance_relative",
    "disparate_impact",
    "confidence_difference",
    "confidence_auc_gap",
    "equalized_odds",
    "mean_confidence",
    "empty_cells",
    "selection_ratio",
)


def audit(
    assignments: ArrayLike,
    groups: Any,
    labels: ArrayLike | None = None,
    *,
    confidence: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    paper_sums: bool = False,
) -> Scores:
    """Scores a clustering for quality and fairness.

    A row with no cluster, or in DBSCAN's cluster -1, still counts in its group's total. A row with
    no group is left out, with a note. pandas objects that have the same row labels are paired by
    their labels.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] sensitive group of each point, or [n, attributes] for their combinations.
        labels: [n] true classes, for `accuracy`, `nmi` and `equalized_odds`. These metrics skip
            the rows that have no label.
        confidence: [n] probability of each point's own cluster, to go with cluster names.
        sample_weight: [n] survey weights.
        paper_sums: Give `confidence_difference` and `equalized_odds` as the paper defines them:
            as sums over ordered pairs of groups, and the former on each row's whole vector of
            probabilities. With cluster names there is no such vector, so it is then None.

    Returns:
        The metrics of docs/metrics.md by name. One that is undefined for this input is None.

    Raises:
        InputError: If the arguments differ in length, or hold what they can't.

    >>> metrics.audit([0, 0, 1, 0, 1, 1], ["f", "f", "f", "m", "m", "m"])["selection_ratio"]
    0.5
    """
    rows = read(assignments, groups, labels, confidence, sample_weight, keep_probs=paper_sums)
    return score_rows(rows.grouped(), paper_sums)


def score_rows(rows: Rows, paper_sums: bool = False) -> Scores:
    """The result of `audit`, for rows that all have a group."""
    counts = quality.contingency(rows.clusters, rows.groups, rows.weights)
    scores: Scores = dict.fromkeys(KEYS)
    for name, value in shares.measure(counts, rows.is_cluster[:, None]).items():
        scores[name] = float(value)
    scores["empty_cells"] = int((counts[rows.is_cluster] == 0).sum())
    if counts.shape[1] < 2:
        scores["disparate_impact"] = scores["selection_ratio"] = None

    mistakes = mistake_cells(rows)
    if mistakes is not None:
        scores["accuracy"] = float(np.average(mistakes.values == 0, weights=mistakes.weights))
        scores["nmi"] = quality.nmi(class_counts(rows))
        if mistakes.has_pairs:
            error_gaps = np.abs(mistakes.mean_gaps())
            # The paper sums over ordered pairs, and so counts each pair twice.
            equalized_odds = 2 * error_gaps.sum() if paper_sums else error_gaps.mean()
            scores["equalized_odds"] = float(equalized_odds)

    cells = confidence_cells(rows)
    if cells is not None:
        scores["mean_confidence"] = float(np.average(cells.values, weights=cells.weights))
        if cells.has_pairs:
            scores["confidence_difference"] = (
                _papers_confidence_difference(rows) if paper_sums else _confidence_difference(cells)
            )
            # `traceable.confidence_auc_gap` is equal, but its fixed shapes take twice the time.
            scores["confidence_auc_gap"] = float(np.abs(cells.auc_gaps()).mean())
    return scores


def _confidence_difference(cells: gaps.Cells) -> float:
    k, num_groups = cells.sizes.shape
    difference = traceable.confidence_difference(
        cells.strata,
        cells.groups,
        k=k,
        num_groups=num_groups,
        confidence=cells.values,
        sample_weight=cells.weights,
    )
    return float(difference)


def _papers_confidence_difference(rows: Rows) -> float | None:
    if rows.probs is None:
        note("The paper's confidence difference needs [n, k] probabilities, so it is None.")
        return None
    difference = traceable.confidence_difference(
        rows.probs,
        np.where(rows.has_cluster, rows.groups, -1),
        num_groups=len(rows.group_names),
        sample_weight=rows.weights,
        paper_sums=True,
    )
    return float(difference)


def class_counts(rows: Rows) -> np.ndarray:
    """[clusters, classes] total weights of the rows that have both a cluster and a class."""
    assert rows.classes is not None
    known = (rows.classes >= 0) & rows.has_cluster
    return quality.contingency(rows.clusters[known], rows.classes[known], rows.weights[known])


def mistake_cells(rows: Rows) -> gaps.Cells | None:
    """The labelled rows by class and group, with a value of 1 for a wrong cluster or none."""
    if rows.classes is None:
        return None
    is_labelled = rows.classes >= 0
    if not (is_labelled & rows.has_cluster).any():
        return None
    class_of_cluster = np.full(len(rows.cluster_names), -1)
    matched = quality.best_matching(class_counts(rows))
    class_of_cluster[: len(matched)] = matched
    is_correct = (class_of_cluster[rows.clusters] == rows.classes) & rows.has_cluster
    return gaps.Cells(1.0 - is_correct, rows.classes, rows.groups, rows.weights).where(is_labelled)


def confidence_cells(rows: Rows) -> gaps.Cells | None:
    """The confidences that are known, by cluster and group."""
    if rows.confidence is None:
        return None
    is_known = rows.has_cluster & ~np.isnan(rows.confidence)
    if not is_known.any():
        return None
    return gaps.Cells(rows.confidence, rows.clusters, rows.groups, rows.weights).where(is_known)
