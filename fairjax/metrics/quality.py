"""Agreement between clusters and true labels."""

import numpy as np
from scipy import optimize


def contingency(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[r, c] counts of each pair of values in two [n] arrays of consecutive integers."""
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return counts


def best_matching(counts: np.ndarray) -> np.ndarray:
    """Each cluster's label, or -1, in the one-to-one matching that gets most `counts` right."""
    matched, label = optimize.linear_sum_assignment(counts, maximize=True)
    label_of_cluster = np.full(len(counts), -1)
    label_of_cluster[matched] = label
    return label_of_cluster


def correct_under_best_matching(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[n] whether each point is right once clusters are matched one-to-one to labels."""
    return best_matching(contingency(clusters, labels))[clusters] == labels
