"""A start for groups whose classes are distinct, but lie far from the same classes of others.

K-means on all rows then merges two classes of one group, and EM never parts them. A group's own
neighbor graph shows its classes well, and only their names must be matched with the others'.

Here `rows` is a list of each group's [rows, d] array, and `shares` of their [rows, k] posteriors.
"""

import numpy as np
import scipy

from fairjax.fair.objective.assignment import squared_distances
from fairjax.fair.solvers import kmeans
from fairjax.fair.solvers.mixture import model, starts
from fairjax.fair.solvers.mixture.sample import Sample

Arrays = list[np.ndarray]

_ROUNDS = 2
_SWEEPS = 4
_PRESSURE = 10.0  # Toward even clusters, in nats for each unit of log size.


def is_worth_trying(sample: Sample, k: int) -> bool:
    """Whether the groups lie far apart, and most are large enough to be clustered alone."""
    rows = _by_group(sample)
    sizes = np.array([*map(len, rows)])
    if len(rows) < 2 or np.median(sizes) < 2 * k or not sample.numbers.size:
        return False
    centered = np.concatenate([x - x.mean(0) for x in rows])
    within = (centered.T @ centered + np.eye(centered.shape[1])) / len(centered)
    return model.is_large_shift(np.array([x.mean(0) for x in rows])[:, None], within, sizes)


def start(sample: Sample, k: int) -> np.ndarray:
    """Clusters each group by its own neighbors, under names that all groups share.

    Args:
        sample: Rows without errors, whose blocks are in the order of their groups.
        k: The number of clusters.

    Returns:
        [b, m, k] posteriors.
    """
    posteriors = np.zeros((*sample.weights.shape, k), np.float32)
    posteriors[sample.weights > 0] = _matched(_by_group(sample), k)
    return posteriors


def _by_group(sample: Sample) -> Arrays:
    """Each group's numbers, without the padding."""
    is_row = sample.weights > 0
    masks = (is_row & (sample.groups == group)[:, None] for group in np.unique(sample.groups))
    return [sample.numbers[mask].astype(float) for mask in masks]


def _matched(rows: Arrays, k: int) -> np.ndarray:
    """[n, k] posteriors of all the groups' rows in turn."""
    standardized = [(x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3) for x in rows]
    # Partly whitened, so that the groups' clouds have more nearly one shape.
    rows = [_unit_length(starts.whitened(z, ridge=1.5)) for z in standardized]
    clusters = kmeans.rough_clusters(np.concatenate(rows), k, restarts=4)
    shares = np.split(np.eye(k)[clusters], np.cumsum([len(x) for x in rows])[:-1])
    for _ in range(_ROUNDS):
        agreed = _agreed(rows, _agreed(rows, shares))
        shares = _renamed(rows, agreed)
    # The two steps tend to err in different rows.
    return (np.concatenate(agreed) + np.concatenate(shares)) / 2


def _agreed(rows: Arrays, shares: Arrays) -> Arrays:
    """Each row goes, with its neighbors, to the cluster that the other groups suggest."""
    metric = _metric(rows, shares)
    links = scipy.sparse.block_diag([_mutual_links(x @ metric, 7) for x in rows], "csr")
    walk = links / np.maximum(links.sum(1), 1)[:, None]
    ends = np.cumsum([len(x) for x in rows])[:-1]
    for _ in range(_SWEEPS):
        smoothed = logits = np.concatenate(_suggested(rows, shares))
        for _ in range(20):
            smoothed = 0.1 * logits + 0.9 * (walk @ smoothed)
        shares = [*map(_evened, np.split(smoothed, ends))]
    return shares


def _renamed(rows: Arrays, shares: Arrays) -> Arrays:
    """Each group is clustered alone, and its clusters take the names of the likest of others'."""
    metric = _metric(rows, shares)
    rows = [x @ metric for x in rows]
    k = shares[0].shape[1]

    def named(x: np.ndarray, means: np.ndarray, neighbors: int) -> np.ndarray:
        members = np.eye(k)[_spectral_clusters(_mutual_links(x, neighbors), k)]
        likeness = _unit_length(means) @ _unit_length(members.T @ x).T
        return members[:, scipy.optimize.linear_sum_assignment(likeness, maximize=True)[1]]

    return [
        (named(x, means, 6) + named(x, means, 9)) / 2 if len(x) >= 5 * k else old
        for x, means, old in zip(rows, _others_means(rows, shares), shares, strict=True)
    ]


def _suggested(rows: Arrays, shares: Arrays) -> Arrays:
    """Each group's [rows, k] logits, by the clusters' means in the other groups."""
    metric = _metric([np.concatenate(rows)], [np.concatenate(shares)])
    pairs = zip(rows, _others_means(rows, shares), strict=True)
    return [-squared_distances(x @ metric, means @ metric) / 2 for x, means in pairs]


def _metric(rows: Arrays, shares: Arrays) -> np.ndarray:
    """The [d, d] map that whitens the rows around their own group's cluster means."""
    total = np.concatenate(rows).T @ np.concatenate(rows)
    scatter = total + 1e-3 * (np.trace(total) / len(total) + 1) * np.eye(len(total))
    for x, members in zip(rows, shares, strict=True):
        sums = members.T @ x
        scatter -= sums.T @ (sums / (members.sum(0)[:, None] + 1e-9))
    return np.linalg.cholesky(np.linalg.inv(scatter / sum(map(len, rows))))


def _others_means(rows: Arrays, shares: Arrays) -> np.ndarray:
    """[groups, k, d]: for each group, the clusters' means over all other groups."""
    sums = np.array([members.T @ x for members, x in zip(shares, rows, strict=True)])
    counts = np.array([members.sum(0) for members in shares])[..., None]
    return (sums.sum(0) - sums) / (counts.sum(0) - counts + 1e-6)


def _evened(logits: np.ndarray) -> np.ndarray:
    """[n, k] probabilities, with clusters pressed toward one size by unbalanced Sinkhorn steps."""
    odds = scipy.special.softmax(logits, axis=1) + 1e-100
    boosts = np.ones(logits.shape[1])
    for _ in range(20):
        demand = len(boosts) / len(odds) / (odds @ boosts) @ odds
        boosts = demand ** (-_PRESSURE / (1 + _PRESSURE))
    return odds * boosts / (odds @ boosts)[:, None]


def _mutual_links(x: np.ndarray, neighbors: int) -> scipy.sparse.csr_array:
    if len(x) < 2:
        return scipy.sparse.csr_array((len(x), len(x)))
    links = starts.neighbor_links(x, neighbors)
    return links + links.T


def _spectral_clusters(links: scipy.sparse.csr_array, k: int) -> np.ndarray:
    """[n] clusters of any shape (Ng, Jordan and Weiss, 2001), with regularized degrees."""
    degrees = links.sum(1)
    roots = np.sqrt(degrees + 0.05 * degrees.mean())
    first = np.random.default_rng(0).random(len(degrees))
    walk = links / roots[:, None] / roots
    vectors = scipy.sparse.linalg.eigsh(walk, k, which="LA", tol=1e-4, v0=first)[1]
    return kmeans.rough_clusters(_unit_length(vectors), k, restarts=4)


def _unit_length(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
