"""Agreement between clusters and true labels."""

import numpy as np
import scipy

from fairjax.metrics import uncertainty

_FOLDS = _SHUFFLES = 5


def contingency(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[r, c] counts of each pair of values in two [n] arrays of consecutive integers."""
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return counts


def best_matching(counts: np.ndarray) -> np.ndarray:
    """Each cluster's label, or -1, in the one-to-one matching that gets most `counts` right."""
    matched, label = scipy.optimize.linear_sum_assignment(counts, maximize=True)
    label_of_cluster = np.full(len(counts), -1)
    label_of_cluster[matched] = label
    return label_of_cluster


def accuracy_interval(rng: np.random.Generator, counts: np.ndarray, rows: int) -> list[float]:
    """From [clusters, labels] counts, and the number of rows with or without a cluster.

    The best matching flatters its own rows, so the lower end scores rows that did not choose it.
    """
    folds = rng.multinomial(counts[counts > 0], np.full(_FOLDS, 1 / _FOLDS)).T
    clusters, labels = np.nonzero(counts)
    unseen = 0
    for fold in folds:
        others = counts.copy()
        others[clusters, labels] -= fold
        unseen += fold[best_matching(others)[clusters] == labels].sum()
    seen = counts[clusters, labels][best_matching(counts)[clusters] == labels].sum()
    low, high = (uncertainty.proportion(right, rows) for right in (min(unseen, seen), seen))
    return uncertainty.interval(low.low, high.high)


def nmi(counts: np.ndarray) -> float:
    """The mutual information of [clusters, labels] counts, over the mean of their entropies."""
    first, second, joint = (
        scipy.special.entr(each / counts.sum()).sum()
        for each in (counts.sum(1), counts.sum(0), counts)
    )
    return float(np.clip(2 - 2 * joint / (first + second), 0, 1)) if joint else 1.0


def nmi_interval(rng: np.random.Generator, counts: np.ndarray) -> list[float]:
    """The lower end takes off the information that unrelated labels would show."""
    n, (clusters, labels) = counts.sum(), np.nonzero(counts)
    margins = counts.sum(1) / n, counts.sum(0) / n
    if not (entropy := sum(scipy.special.entr(margin).sum() for margin in margins) / 2):
        return [1.0, 1.0]
    shares = counts[clusters, labels] / n
    surprise = -np.log(margins[0][clusters] * margins[1][labels])
    value = shares @ (np.log(shares) + surprise) / entropy
    influence = (np.log(shares) + surprise - value * surprise / 2) / entropy

    rows = [np.repeat(codes, counts[clusters, labels]) for codes in (clusters, labels)]
    shuffled = (contingency(rows[0], rng.permutation(rows[1])) / n for _ in range(_SHUFFLES))
    bias = max(2 - np.mean([scipy.special.entr(table).sum() for table in shuffled]) / entropy, 0)
    variance = shares @ influence**2 + (2 * bias + 1 / n / entropy) / entropy
    margin = uncertainty.margin(variance, n)
    return uncertainty.interval(value - bias - margin, value + margin)
