"""How good clusters are: their agreement with true labels, and their k-means cost."""

from typing import Any

import numpy as np
import scipy

from fairjax.errors import InputError
from fairjax.metrics import uncertainty
from fairjax.metrics.rule import LEAST_GROUP

_FOLDS = _SHUFFLES = 5

_ROWS_AT_ONCE = 1 << 14


def contingency(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """[r, c] counts, or total weights, of each pair of values in two [n] arrays of indices."""
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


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
    tables = counts.sum(1), counts.sum(0), counts
    first, second, joint = (scipy.special.entr(each / counts.sum()).sum() for each in tables)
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


def checked_features(features: Any, rows: int) -> np.ndarray:
    """[rows, p] finite numbers, or an error."""
    x = np.asarray(features)
    if x.dtype.kind not in "biuf" or not x.size or len(np.atleast_1d(x)) != rows:
        raise InputError(
            f"features has shape {x.shape} and type {x.dtype}. Give numbers for each of the "
            f"{rows} rows, such as model.prepare(x)."
        )
    if not np.isfinite([x.min(), x.max()]).all():
        raise InputError("features has a NaN or an infinite value. Fill it in.")
    return x.reshape(rows, -1).astype(np.result_type(x, np.float32), copy=False)


def row_costs(x: np.ndarray, clusters: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """[n] squared distances of [n, p] rows from their clusters' means."""
    n, weights = len(x), np.ones(len(x)) if weights is None else weights
    shares = weights / np.bincount(clusters, weights)[clusters]
    averaging = scipy.sparse.csc_array((shares, (clusters, np.arange(n))))
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, n, _ROWS_AT_ONCE)]
    means = np.sum([averaging[:, part] @ x[part] for part in parts], axis=0)
    return np.concatenate([np.square(x[part] - means[clusters[part]]).sum(1) for part in parts])


def compare_costs(
    costs: np.ndarray, groups: np.ndarray, weights: np.ndarray, names: list[Any]
) -> dict[str, Any]:
    """The findings "cost_ratio", of all groups, and "costliest", among those that can be judged."""
    sizes, shares = np.bincount(groups), weights / np.bincount(groups, weights)[groups]
    means = np.bincount(groups, shares * costs)
    found: dict[str, Any] = {"cost_ratio": None, "costliest": None}
    if (is_spread := means > 1e-12 * means.max()).all():
        found["cost_ratio"] = float(means.max() / means.min())
    if len(large := np.flatnonzero((sizes >= LEAST_GROUP) & is_spread)) > 1:
        variances = np.bincount(groups, np.square(shares * (costs - means[groups])))[large]
        own, logs = means[large], np.log(means[large])
        scores = (own[:, None] - own) / np.sqrt(variances[:, None] + variances + 1e-12 * own**2)
        limit = scipy.special.ndtri(1 - 2 * uncertainty.TAIL / (len(large) * (len(large) - 1)))
        # The widest gap of those that are beyond chance, if any is.
        gaps = (logs[:, None] - logs) + 1000 * (scores > limit)
        high, low = np.unravel_index(gaps.argmax(), gaps.shape)
        found["costliest"] = {
            "group": names[large[high]],
            "best_group": names[large[low]],
            "ratio": float(np.exp(logs[high] - logs[low])),
            "beyond_chance": bool(scores[high, low] > limit),
        }
    return found
