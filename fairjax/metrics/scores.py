"""Every metric of a clustering, from one call."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.metrics import gaps, quality, rows, shares

Scores = dict[str, float | None]

KEYS = (
    *("accuracy", "nmi", "balance", "balance_ratio", "balance_relative", "disparate_impact"),
    *("confidence_difference", "confidence_auc_gap", "equalized_odds", "mean_confidence"),
    *("empty_cells", "selection_ratio"),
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

    A row with no cluster, or in DBSCAN's cluster -1, still counts in its group's total. A row with
    no group is left out, with a note. pandas objects that have the same row labels are paired by
    those.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] sensitive group of each point, or [n, attributes] for their combinations.
        labels: [n] true classes, for `accuracy`, `nmi` and `equalized_odds`. Those skip the
            rows that have none.
        confidence: [n] probability of each point's own cluster, to go with cluster names.
        paper_sums: Give `confidence_difference` and `equalized_odds` as the paper writes them,
            as sums over ordered pairs of groups, and not as means.

    Returns:
        The metrics of docs/metrics.md by name. One that is undefined for this input is None.
    """
    return of_rows(rows.read(assignments, groups, labels, confidence).grouped(), paper_sums)


def of_rows(given: rows.Rows, paper_sums: bool = False) -> Scores:
    """`audit`, of rows that all have a group."""
    counts = quality.contingency(given.clusters, given.groups)
    found: Scores = dict.fromkeys(KEYS)
    measured = shares.measure(counts, given.is_cluster[:, None])
    found |= {name: float(value) for name, value in measured.items()}
    found["empty_cells"] = int((counts[given.is_cluster] == 0).sum())
    if counts.shape[1] < 2:
        found["disparate_impact"] = found["selection_ratio"] = None

    summarize = _sum_over_ordered_pairs if paper_sums else _mean
    if (errors := mistakes(given)) is not None:
        found["accuracy"] = float(np.mean(errors.values == 0))
        found["nmi"] = quality.nmi(class_counts(given))
        found["equalized_odds"] = summarize(errors.mean_gaps())
    if (cells := confidences(given)) is not None:
        found["mean_confidence"] = float(cells.values.mean())
        found["confidence_difference"] = summarize(cells.mean_gaps())
        found["confidence_auc_gap"] = _mean(cells.auc_gaps())
    return found


def class_counts(given: rows.Rows) -> np.ndarray:
    """[clusters, classes] counts of the rows that have both."""
    assert given.classes is not None
    known = (given.classes >= 0) & given.has_cluster
    return quality.contingency(given.clusters[known], given.classes[known])


def mistakes(given: rows.Rows) -> gaps.Cells | None:
    """Of the labelled rows, 1 for each in the wrong cluster or none, by class and group."""
    if given.classes is None or not ((known := given.classes >= 0) & given.has_cluster).any():
        return None
    class_of_cluster = np.full(len(given.cluster_names), -1)
    matched = quality.best_matching(class_counts(given))
    class_of_cluster[: len(matched)] = matched
    correct = (class_of_cluster[given.clusters] == given.classes) & given.has_cluster
    return gaps.Cells(1.0 - correct[known], given.classes[known], given.groups[known])


def confidences(given: rows.Rows) -> gaps.Cells | None:
    """The confidences that are known, by cluster and group."""
    if given.confidence is None:
        return None
    known = given.has_cluster & ~np.isnan(given.confidence)
    cells = gaps.Cells(given.confidence[known], given.clusters[known], given.groups[known])
    return cells if known.any() else None


def _mean(signed: np.ndarray) -> float | None:
    return float(np.abs(signed).mean()) if len(signed) else None


def _sum_over_ordered_pairs(signed: np.ndarray) -> float | None:
    return float(2 * np.abs(signed).sum()) if len(signed) else None
