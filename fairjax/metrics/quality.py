"""How good clusters are: their agreement with true labels, and their k-means cost."""

from typing import Any

import numpy as np
import scipy

from fairjax.errors import InputError
from fairjax.metrics import uncertainty
from fairjax.metrics.rule import LEAST_GROUP

_FOLDS = 5
_SHUFFLES = 5
_ROWS_AT_ONCE = 1 << 14


def contingency(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts each pair of values in two arrays of indices.

    Args:
        rows: [n] indices into the table's rows.
        columns: [n] indices into its columns.
        weights: [n] weights to add up, in place of counting.

    Returns:
        A table of [largest row + 1, largest column + 1] counts or total weights.
    """
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def best_matching(counts: np.ndarray) -> np.ndarray:
    """Matches clusters to labels one to one, so that the most rows are right.

    Args:
        counts: [clusters, labels] counts.

    Returns:
        [clusters] each cluster's label, or -1 if it has none.
    """
    clusters, labels = scipy.optimize.linear_sum_assignment(counts, maximize=True)
    label_of_cluster = np.full(len(counts), -1)
    label_of_cluster[clusters] = labels
    return label_of_cluster


def accuracy_interval(rng: np.random.Generator, counts: np.ndarray, rows: int) -> list[float]:
    """Gives a 95% interval for the accuracy under the best matching.

    The best matching flatters the rows that chose it, so the lower end is cross-validated.

    Args:
        rng: For the folds.
        counts: [clusters, labels] whole counts.
        rows: The number of labelled rows, with or without a cluster.

    Returns:
        The two ends.
    """
    clusters, labels = np.nonzero(counts)
    folds = rng.multinomial(counts[clusters, labels], np.full(_FOLDS, 1 / _FOLDS)).T
    held_out_hits = 0
    for fold in folds:
        training = counts.copy()
        training[clusters, labels] -= fold
        held_out_hits += fold[best_matching(training)[clusters] == labels].sum()
    hits = counts[clusters, labels][best_matching(counts)[clusters] == labels].sum()
    low = uncertainty.proportion(min(held_out_hits, hits), rows).low
    high = uncertainty.proportion(hits, rows).high
    return uncertainty.interval(low, high)


def nmi(counts: np.ndarray) -> float:
    """Gives the normalized mutual information, 2 I(C; Y) / (H(C) + H(Y)).

    Args:
        counts: [clusters, labels] counts or total weights.

    Returns:
        A number from 0 to 1. It is 1 if there is one cluster and one label.
    """
    total = counts.sum()
    joint_entropy = _entropy(counts / total)
    if not joint_entropy:
        return 1.0
    marginal_entropies = _entropy(counts.sum(1) / total) + _entropy(counts.sum(0) / total)
    return float(np.clip(2 - 2 * joint_entropy / marginal_entropies, 0, 1))


def nmi_interval(rng: np.random.Generator, counts: np.ndarray) -> list[float]:
    """Gives a 95% interval for the NMI, by the delta method.

    The lower end also takes off the information that unrelated labels would show.

    Args:
        rng: For shuffling the labels.
        counts: [clusters, labels] whole counts.

    Returns:
        The two ends.
    """
    n = counts.sum()
    cluster_shares = counts.sum(1) / n
    label_shares = counts.sum(0) / n
    entropy = (_entropy(cluster_shares) + _entropy(label_shares)) / 2
    if not entropy:
        return [1.0, 1.0]
    clusters, labels = np.nonzero(counts)
    shares = counts[clusters, labels] / n
    surprise = -np.log(cluster_shares[clusters] * label_shares[labels])
    value = shares @ (np.log(shares) + surprise) / entropy
    influence = (np.log(shares) + surprise - value * surprise / 2) / entropy

    row_clusters = np.repeat(clusters, counts[clusters, labels])
    row_labels = np.repeat(labels, counts[clusters, labels])
    shuffled_entropies = [
        _entropy(contingency(row_clusters, rng.permutation(row_labels)) / n)
        for _ in range(_SHUFFLES)
    ]
    bias = max(2 - np.mean(shuffled_entropies) / entropy, 0)
    variance = shares @ influence**2 + (2 * bias + 1 / n / entropy) / entropy
    margin = uncertainty.margin(variance, n)
    return uncertainty.interval(value - bias - margin, value + margin)


def checked_features(features: Any, rows: int) -> np.ndarray:
    """Checks the features that costs are measured in.

    Args:
        features: [rows, ...] numbers.
        rows: The number of rows that is expected.

    Returns:
        [rows, p] floats, with no copy if none is needed.

    Raises:
        InputError: If the shape is wrong, or a value is no finite number.
    """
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
    """Gives each row's k-means cost.

    Args:
        x: [n, p] features.
        clusters: [n] cluster indices.
        weights: [n] weights of the rows in their clusters' means.

    Returns:
        [n] squared distances of the rows from their clusters' means.
    """
    n = len(x)
    if weights is None:
        weights = np.ones(n)
    shares = weights / np.bincount(clusters, weights)[clusters]
    averaging = scipy.sparse.csc_array((shares, (clusters, np.arange(n))))
    # Working in chunks avoids a float64 copy of all the features.
    chunks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, n, _ROWS_AT_ONCE)]
    means = np.sum([averaging[:, chunk] @ x[chunk] for chunk in chunks], axis=0)
    return np.concatenate([np.square(x[chunk] - means[clusters[chunk]]).sum(1) for chunk in chunks])


def compare_costs(
    costs: np.ndarray, groups: np.ndarray, weights: np.ndarray, names: list[Any]
) -> dict[str, Any]:
    """Compares the groups' mean costs.

    Args:
        costs: [n] the result of `row_costs`.
        groups: [n] group indices.
        weights: [n] weights.
        names: The groups' names.

    Returns:
        The findings "cost_ratio", over all groups, and "costliest", among the groups that are
        large enough to judge. Either is None if it is undefined.
    """
    shares = weights / np.bincount(groups, weights)[groups]
    means = np.bincount(groups, shares * costs)
    has_cost = means > 1e-12 * means.max()
    cost_ratio = float(means.max() / means.min()) if has_cost.all() else None
    large = np.flatnonzero((np.bincount(groups) >= LEAST_GROUP) & has_cost)
    if len(large) < 2:
        return {"cost_ratio": cost_ratio, "costliest": None}

    variances = np.bincount(groups, np.square(shares * (costs - means[groups])))[large]
    means = means[large]
    errors = np.sqrt(variances[:, None] + variances + 1e-12 * means**2)
    z_scores = (means[:, None] - means) / errors
    num_pairs = len(large) * (len(large) - 1)
    is_significant = z_scores > scipy.special.ndtri(1 - 2 * uncertainty.TAIL / num_pairs)
    log_ratios = np.log(means)[:, None] - np.log(means)
    # The bonus picks the widest of the significant gaps, if there is one.
    high, low = np.unravel_index((log_ratios + 1000 * is_significant).argmax(), log_ratios.shape)
    costliest = {
        "group": names[large[high]],
        "best_group": names[large[low]],
        "ratio": float(np.exp(log_ratios[high, low])),
        "beyond_chance": bool(is_significant[high, low]),
    }
    return {"cost_ratio": cost_ratio, "costliest": costliest}


def _entropy(shares: np.ndarray) -> float:
    return scipy.special.entr(shares).sum()
