"""Measures how far the groups' measurements are shifted, and fits the mixture that undoes it.

EM runs from k-means starts, and from `matched_start`. That is for groups whose classes are distinct
but lie far from other groups': k-means on all rows then merges two classes of one group, and EM
never parts them. A group's own neighbor graph shows its classes well, and only their names must be
matched with the others'. All of this is NumPy, and reads no label.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy
import threadpoolctl

from fairjax.fair.core import kmeans
from fairjax.fair.methods import mixture
from fairjax.fair.methods.mixture import Arrays
from fairjax.fair.nets.residual import Alignment, dimensions

LEAST_SHIFT = 0.1  # The smallest result of `measure_shift` that is worth leaving k-means for.

_ROWS, _RESTARTS, _OFFSET_ROUNDS = 4000, 4, 4

_STARTS, _FIRST_STEPS, _FINALISTS, _LAST_STEPS = 24, 10, 4, 30
_SEARCH_ROWS, _FINAL_ROWS = 3000, 30_000  # Shared equally among the groups.
_SMALL_GROUP = 50

_ROUNDS, _SWEEPS = 2, 4
_NEAR = 9.0  # Standard deviations of the noise.


def measure_shift(x: np.ndarray, groups: np.ndarray, k: int) -> float:
    """The share of the k-means cost of [n, p] rows that goes when each group may have an offset.

    The share of the variance that the groups explain would not do: it is also large where they
    merely hold the classes unequally.
    """
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(x))[: max(_ROWS, 20 * k)]
    # On so few rows, BLAS's waiting threads would only take the cores from those of k-means.
    with threadpoolctl.threadpool_limits(1, "blas"):
        return _gain(rng, x[sample].astype(float), groups[sample], k)


def _gain(rng: np.random.Generator, x: np.ndarray, groups: np.ndarray, k: int) -> float:
    plain = kmeans.rough(rng, x, k, _RESTARTS)
    free = len(x) - k - len(np.unique(groups)) + 1
    if free < 1 or plain.inertia_ < 1e-6 * len(x):
        return 0.0

    def offset_from(fitted: np.ndarray | float) -> np.ndarray:
        return x - pd.DataFrame(x - fitted).groupby(groups).transform("mean").to_numpy()

    found = kmeans.rough(rng, offset_from(0.0), k, _RESTARTS)
    for _ in range(_OFFSET_ROUNDS):
        centers = found.cluster_centers_
        found = kmeans.rough(rng, offset_from(centers[found.labels_]), k, 1, centers)
    # Each cost is over its degrees of freedom, since offsets gain something by chance.
    return max(1 - found.inertia_ / free / (plain.inertia_ / (len(x) - k)), 0.0)


def explained(shift: float) -> str:
    """The choice that this result of `measure_shift` leads to, and its reason."""
    gain = f"giving each group its own offset lowers the k-means cost by {shift:.0%}"
    if shift >= LEAST_SHIFT:
        return (
            f"The groups' measurements are shifted against each other: {gain}. So the groups were "
            "aligned, and then clustered."
        )
    return (
        f"The groups' measurements are hardly shifted against each other: {gain}, which is under "
        f"{LEAST_SHIFT:.0%}. So the clusters stay near those of k-means."
    )


def fit(seed: Any, x: np.ndarray, groups: np.ndarray, k: int) -> Alignment:
    """The likeliest mixture from several starts, for [n, p] rows and their [n] group indices."""
    rng, x, groups = np.random.default_rng(int(seed)), np.asarray(x), np.asarray(groups)
    members = [rng.permutation(np.flatnonzero(groups == g)) for g in range(groups.max() + 1)]
    rows = [x[own[: max(_FINAL_ROWS // len(members), 100 * k)]].astype(float) for own in members]
    rounding, rows = _rounding_variances(np.concatenate(rows)), [*map(_without_outliers, rows)]
    basis = _basis(rows, dimensions(x.shape[1], k))
    rows, grain = [own @ basis for own in rows], basis.T @ (rounding[:, None] * basis)

    sample = [own[: max(min(_SEARCH_ROWS // len(rows), 750), 20 * k)] for own in rows]
    fits = [mixture.improve(sample, s, grain, _FIRST_STEPS) for s in _starts(rng, sample, k)]
    fits = [
        mixture.improve(sample, found.shares, grain, _LAST_STEPS, found.mixture)
        for found in sorted(fits, key=lambda found: -found.merit)[:_FINALISTS]
    ]
    best = max(fits, key=lambda found: found.merit).mixture
    shares = [mixture.evened(logits, 1.0) for logits in mixture.log_densities(best, rows)]
    best = mixture.improve(rows, shares, grain, _FIRST_STEPS, best).mixture

    # Groups are taken to be equally likely, lest a minority be misread more often than the others.
    sizes = np.bincount(groups)
    priors = np.log(sizes / (sizes + _SMALL_GROUP)) - np.log(best.scales).sum(1)
    priors += np.linalg.slogdet(best.tweaks)[1]
    whitened = best.centers @ best.whitener, best.quirks @ best.whitener
    arrays = basis, best.offsets, best.scales, best.whitener, best.tweaks, *whitened, priors
    return Alignment(*(array.astype(np.float32) for array in arrays))


def _starts(rng: np.random.Generator, rows: Arrays, k: int) -> list[Arrays]:
    """K-means, on standardized rows and on whitened ones in turn; and `matched_start`."""
    plain = [standardized(x) for x in rows]
    every = np.concatenate(plain)
    whitener = mixture.whitening(every.T @ every / len(every) + 0.1 * np.eye(every.shape[1]))
    views = [plain, [x @ whitener for x in plain]] * (_STARTS // 2)
    return [matched_start(rng, rows, k), *(kmeans_shares(rng, v, k) for v in views)]


def _without_outliers(x: np.ndarray) -> np.ndarray:
    """Clips outliers, so that a few mistyped values don't become a cluster."""
    low, high = np.quantile(x, (0.05, 0.95), axis=0)
    return x.clip(2 * low - high, 2 * high - low)


def _basis(rows: Arrays, size: int) -> np.ndarray:
    """[p, size]: the columns themselves if they are few, or else principal axes within groups."""
    if size == rows[0].shape[1]:
        return np.eye(size)
    axes = kmeans.principal_axes(np.concatenate([x - x.mean(0) for x in rows]), size)
    return np.pad(axes, ((0, size - len(axes)), (0, 0))).T


def _rounding_variances(x: np.ndarray) -> np.ndarray:
    """[p] by Sheppard's rule. Without them, a split on a yes-or-no column would always win."""
    steps = (np.diff(np.unique(column)) for column in x.T)
    return np.array([np.median(step) ** 2 / 12 if len(step) else 0.0 for step in steps])


def matched_start(rng: np.random.Generator, rows: Arrays, k: int) -> Arrays:
    """Shares for `mixture.improve`."""
    rows = [standardized(x) for x in rows]
    rounded = [_unit(_rounded(z)) for z in rows]
    shares = kmeans_shares(rng, rounded, k, restarts=10)
    for _ in range(_ROUNDS):
        agreed = _agreed(rounded, _agreed(rounded, shares))
        shares = _matched(rng, rounded, agreed)
    # The two steps tend to err in different rows.
    return _dealt_again(rows, [(a + b) / 2 for a, b in zip(agreed, shares, strict=True)])


def kmeans_shares(rng: np.random.Generator, rows: Arrays, k: int, restarts: int = 1) -> Arrays:
    """The shares that k-means on all groups at once gives."""
    clusters = kmeans.rough(rng, np.concatenate(rows), k, restarts).labels_
    return np.split(np.eye(k)[clusters], np.cumsum([len(x) for x in rows])[:-1])


def standardized(x: np.ndarray) -> np.ndarray:
    """One group's rows, with a mean of zero and a variance of at most one."""
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3)


def _rounded(z: np.ndarray) -> np.ndarray:
    """Standardized rows, partly whitened, so that the groups' clouds have more nearly one shape."""
    return z @ mixture.inverse_root(0.4 * z.T @ z / len(z) + 0.6 * np.eye(z.shape[1]))


def _agreed(rows: Arrays, shares: Arrays) -> Arrays:
    """Each row goes, with its neighbors, to the cluster that the other groups suggest."""
    whitener = mixture.estimate(rows, shares).whitener
    walks = [scipy.sparse.csr_array(_neighbors(own @ whitener, 7)) for own in rows]
    walks = [walk / walk.sum(1)[:, None] for walk in walks]

    def smoothed(logits: np.ndarray, walk: scipy.sparse.csr_array) -> np.ndarray:
        smooth = logits
        for _ in range(20):
            smooth = 0.1 * logits + 0.9 * (walk @ smooth)
        return smooth

    for _ in range(_SWEEPS):
        shares = [mixture.evened(s, 10.0) for s in map(smoothed, _suggested(rows, shares), walks)]
    return shares


def _dealt_again(rows: Arrays, shares: Arrays) -> Arrays:
    """Rows of a group's clusters that lie near each other go where the other groups suggest.

    A group may split such rows by a habit of its own. Their likelihood can't show that to be wrong.
    """
    found, shares, _ = mixture.improve(rows, shares, np.zeros((rows[0].shape[1],) * 2), 3)
    barred = [
        np.where(scipy.spatial.distance.cdist(cells, cells) < _NEAR, 0, np.inf)[own.argmax(1)]
        for cells, own in zip((found.centers + found.quirks) @ found.whitener, shares, strict=True)
    ]
    for _ in range(_SWEEPS):
        allowed = map(np.subtract, _suggested(rows, shares), barred)
        shares = [mixture.evened(logits, 30.0) for logits in allowed]
    return shares


def _suggested(rows: Arrays, shares: Arrays) -> Arrays:
    """Each group's [rows, k] logits, by the clusters' means in the other groups."""
    x, every = np.concatenate(rows), np.concatenate(shares)
    sums = every.T @ x
    scatter = x.T @ x - sums.T @ (sums / (every.sum(0)[:, None] + 1e-9))
    metric = mixture.whitening(scatter / len(x) + 1e-3 / len(scatter) * np.eye(len(scatter)))
    return [
        -scipy.spatial.distance.cdist(own @ metric, means @ metric, "sqeuclidean") / 2
        for own, means in zip(rows, _others_means(rows, shares), strict=True)
    ]


def _matched(rng: np.random.Generator, rows: Arrays, shares: Arrays) -> Arrays:
    """Each group is clustered alone, and its clusters take the names of the likest of others'."""
    whitener, k = mixture.estimate(rows, shares).whitener, shares[0].shape[1]
    rows = [x @ whitener for x in rows]

    def named(x: np.ndarray, means: np.ndarray, neighbors: int) -> np.ndarray:
        own = np.eye(k)[_spectral(rng, _neighbors(x, neighbors), k)]
        likeness = _unit(means) @ _unit(own.T @ x).T
        return own[:, scipy.optimize.linear_sum_assignment(likeness, maximize=True)[1]]

    return [
        (named(x, means, 6) + named(x, means, 9)) / 2 if len(x) >= 5 * k else old
        for x, means, old in zip(rows, _others_means(rows, shares), shares, strict=True)
    ]


def _others_means(rows: Arrays, shares: Arrays) -> np.ndarray:
    """[groups, k, d]: for each group, the clusters' means over all other groups."""
    sums = np.array([own.T @ x for own, x in zip(shares, rows, strict=True)])
    counts = np.array([own.sum(0) for own in shares])[..., None]
    return (sums.sum(0) - sums) / (counts.sum(0) - counts + 1e-6)


def _neighbors(x: np.ndarray, count: int) -> np.ndarray:
    """[n, n] symmetric links between each row and its nearest."""
    distances = scipy.spatial.distance.cdist(x, x, "sqeuclidean")
    nearest = np.argsort(distances, axis=1)[:, 1 : count + 1]
    links = 1e-6 * np.eye(len(x))
    np.put_along_axis(links, nearest, 1, axis=1)
    return links + links.T


def _spectral(rng: np.random.Generator, links: np.ndarray, k: int) -> np.ndarray:
    """[n] clusters of a graph (Ng, Jordan and Weiss, 2001)."""
    roots, n = np.sqrt(links.sum(1)), len(links)
    vectors = scipy.linalg.eigh(links / np.outer(roots, roots), subset_by_index=(n - k, n - 1))[1]
    return kmeans.rough(rng, _unit(vectors), k, restarts=4).labels_


def _unit(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
