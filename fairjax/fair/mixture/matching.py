"""A start for groups whose classes are distinct, but lie far from the same classes of others.

K-means on all rows then merges two classes of one group, and EM never parts them. A group's own
neighbor graph shows its classes well, and only their names must be matched with the others'.

`rows` is a list of each group's [rows, d] array, and `shares` of their [rows, k] posteriors.
"""

import numpy as np
import scipy
from scipy.spatial.distance import cdist

from fairjax.fair.mixture import em, starts

Arrays = list[np.ndarray]

_ROUNDS, _SWEEPS = 2, 4


def matched(rows: Arrays, k: int) -> np.ndarray:
    """[n, k] posteriors of all the groups' rows in turn."""
    rows = [(x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3) for x in rows]
    # Partly whitened, so that the groups' clouds have more nearly one shape.
    rounded = [starts.unit(starts.whitened(z, ridge=1.5)) for z in rows]
    clusters = starts.by_kmeans(np.concatenate(rounded), k)
    shares = np.split(np.eye(k)[clusters], np.cumsum([len(x) for x in rows])[:-1])
    for _ in range(_ROUNDS):
        agreed = _agreed(rounded, _agreed(rounded, shares))
        shares = _renamed(rounded, agreed)
    # The two steps tend to err in different rows.
    return (np.concatenate(agreed) + np.concatenate(shares)) / 2


def _agreed(rows: Arrays, shares: Arrays) -> Arrays:
    """Each row goes, with its neighbors, to the cluster that the other groups suggest."""
    walks = [starts.neighbor_links(z, 7) for z in _whitened(rows, shares)]
    walks = [walk / np.maximum(walk.sum(1), 1)[:, None] for walk in walks]

    def smoothed(logits: np.ndarray, walk: scipy.sparse.csr_array) -> np.ndarray:
        smooth = logits
        for _ in range(20):
            smooth = 0.1 * logits + 0.9 * (walk @ smooth)
        return smooth

    for _ in range(_SWEEPS):
        shares = [em.evened(s, 10.0) for s in map(smoothed, _suggested(rows, shares), walks)]
    return shares


def _renamed(rows: Arrays, shares: Arrays) -> Arrays:
    """Each group is clustered alone, and its clusters take the names of the likest of others'."""
    rows, k = _whitened(rows, shares), shares[0].shape[1]

    def named(x: np.ndarray, means: np.ndarray, count: int) -> np.ndarray:
        own = np.eye(k)[starts.by_spectral_cut(x, k, starts.neighbor_links(x, count))]
        likeness = starts.unit(means) @ starts.unit(own.T @ x).T
        return own[:, scipy.optimize.linear_sum_assignment(likeness, maximize=True)[1]]

    return [
        (named(x, means, 6) + named(x, means, 9)) / 2 if len(x) >= 5 * k else old
        for x, means, old in zip(rows, _others_means(rows, shares), shares, strict=True)
    ]


def _suggested(rows: Arrays, shares: Arrays) -> Arrays:
    """Each group's [rows, k] logits, by the clusters' means in the other groups."""
    metric = _metric([np.concatenate(rows)], [np.concatenate(shares)])
    pairs = zip(rows, _others_means(rows, shares), strict=True)
    return [-cdist(x @ metric, means @ metric, "sqeuclidean") / 2 for x, means in pairs]


def _whitened(rows: Arrays, shares: Arrays) -> Arrays:
    metric = _metric(rows, shares)
    return [x @ metric for x in rows]


def _metric(rows: Arrays, shares: Arrays) -> np.ndarray:
    """The [d, d] map that whitens the rows around their own group's cluster means."""
    total = np.concatenate(rows).T @ np.concatenate(rows)
    scatter = total + 1e-3 * (np.trace(total) / len(total) + 1) * np.eye(len(total))
    for x, own in zip(rows, shares, strict=True):
        scatter -= (own.T @ x).T @ (own.T @ x / (own.sum(0)[:, None] + 1e-9))
    return em.whitening(scatter / sum(map(len, rows)))


def _others_means(rows: Arrays, shares: Arrays) -> np.ndarray:
    """[groups, k, d]: for each group, the clusters' means over all other groups."""
    sums = np.array([own.T @ x for own, x in zip(shares, rows, strict=True)])
    counts = np.array([own.sum(0) for own in shares])[..., None]
    return (sums.sum(0) - sums) / (counts.sum(0) - counts + 1e-6)
