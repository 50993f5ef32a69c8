"""A Gaussian mixture in which each group has its own offset and scale, fitted by EM.

A row of group g in cluster c is offset[g] + scale[g] * (center[c] + quirk[g, c] + noise). The noise
has one covariance in each group, shrunk toward that of all. The quirks are random effects whose
size is estimated too: they vanish where one shift explains a group, and grow where each group has
its own way with each class.

`rows` is always a list of each group's [rows, d] array, and `shares` a list of their [rows, k]
probabilities of each cluster.
"""

from typing import NamedTuple

import numpy as np
import scipy

Arrays = list[np.ndarray]

_PRESSURE = 1.0  # Toward clusters of one size. Without it, a few outliers get their own.
_USUAL_ROWS = 20  # A group's spread is believed to be the usual one as if by this many rows.
_CELL_ROWS = 5  # A group with this many rows in a cluster has half a say in its center.
_RIDGE = 0.3


class Mixture(NamedTuple):
    """The parameters.

    Attributes:
        offsets: [groups, d].
        scales: [groups, d].
        whitener: [d, d] map under which the noise of all rows is standard normal.
        tweaks: [groups, d, d] symmetric maps after it, under which each group's own is.
        centers: [k, d], before those maps.
        quirks: [groups, k, d], likewise.
        penalty: What the quirks cost in log-likelihood.
    """

    offsets: np.ndarray
    scales: np.ndarray
    whitener: np.ndarray
    tweaks: np.ndarray
    centers: np.ndarray
    quirks: np.ndarray
    penalty: float


class Fit(NamedTuple):
    """Where EM ended, and its penalized log-likelihood there."""

    mixture: Mixture
    shares: Arrays
    merit: float


def improve(
    rows: Arrays, shares: Arrays, grain: np.ndarray, steps: int, mixture: Mixture | None = None
) -> Fit:
    """Takes one or more steps of EM. `grain` is a [d, d] covariance that the noise always has."""
    for _ in range(steps):
        mixture = estimate(rows, shares, grain, mixture)
        logits = log_densities(mixture, rows)
        shares = [evened(own, _PRESSURE) for own in logits]
    assert mixture is not None
    merit = sum(
        np.sum(own * logit - scipy.special.xlogy(own, own))
        - _PRESSURE * scipy.special.xlogy(own.sum(0), own.shape[1] * own.mean(0)).sum()
        for own, logit in zip(shares, logits, strict=True)
    )
    # As if each row were jittered by the grain.
    whiteners = mixture.whitener @ mixture.tweaks
    jitter = np.sum(whiteners * (grain @ whiteners), axis=(1, 2)) @ [len(x) for x in rows] / 2
    return Fit(mixture, shares, merit - jitter - mixture.penalty)


def log_densities(mixture: Mixture, rows: Arrays) -> Arrays:
    """Each group's [rows, k] log densities in each cluster, up to one constant."""
    found = []
    for g, x in enumerate(rows):
        whitener = mixture.whitener @ mixture.tweaks[g]
        z = (x - mixture.offsets[g]) / mixture.scales[g] @ whitener
        means = (mixture.centers + mixture.quirks[g]) @ whitener
        volume = np.linalg.slogdet(whitener)[1] - np.log(mixture.scales[g]).sum()
        found.append(volume - scipy.spatial.distance.cdist(z, means, "sqeuclidean") / 2)
    return found


def evened(logits: np.ndarray, pressure: float) -> np.ndarray:
    """[n, k] probabilities, with clusters pressed toward one size by unbalanced Sinkhorn steps."""
    odds, boosts = scipy.special.softmax(logits, axis=1) + 1e-100, np.ones(logits.shape[1])
    for _ in range(20):
        demand = len(boosts) / len(odds) / (odds @ boosts) @ odds
        boosts = demand ** (-pressure / (1 + pressure))
    return odds * boosts / (odds @ boosts)[:, None]


def estimate(
    rows: Arrays, shares: Arrays, grain: np.ndarray | float = 0.0, last: Mixture | None = None
) -> Mixture:
    """EM's second step: the parameters for these shares."""
    counts = np.array([own.sum(0) for own in shares]) + 1e-9
    offsets, scales = _offsets_and_scales(rows, counts, last)
    rows = [(x - offset) / scale for x, offset, scale in zip(rows, offsets, scales, strict=True)]
    means = np.array([own.T @ z for own, z in zip(shares, rows, strict=True)]) / counts[..., None]
    say = counts / (counts + _CELL_ROWS)
    centers = np.einsum("gk,gkd->kd", say, means) / say.sum(0)[:, None]

    def over_cells(vectors: np.ndarray) -> np.ndarray:
        return (counts[..., None] * vectors).swapaxes(1, 2) @ vectors

    totals, sizes = np.array([z.T @ z for z in rows]), counts.sum(1)[:, None, None]
    within, n, d = totals - over_cells(means), counts.sum(), centers.shape[1]
    floor = (_RIDGE * np.trace(totals.sum(0)) / n + 1e-6) * np.eye(d) + (n + d) * grain
    whitener = whitening((within.sum(0) + floor) / (n + d))
    gaps = np.square((means - centers) @ whitener).mean(-1)
    # Empirical Bayes: the quirks' variance, in units of the noise, is what chance leaves over.
    excess = gaps * len(rows) / max(len(rows) - 1, 1) - 1 / np.maximum(counts, 1)
    variance = max(np.average(excess, weights=say), 1e-3)
    trust = counts * variance / (counts * variance + 1)
    quirks = trust[..., None] * (means - centers)
    penalty = d / 2 * np.sum(np.square(trust) * gaps / variance + np.log1p(counts * variance))

    scatters = within + over_cells(means - centers - quirks)
    whitener = whitening((scatters.sum(0) + floor) / (n + d))
    own, prior = whitener.T @ (scatters + sizes * floor / n) @ whitener, _USUAL_ROWS + d
    tweaks = inverse_root((own + prior * np.eye(d)) / (sizes + prior))
    return Mixture(offsets, scales, whitener, tweaks, centers, quirks, penalty)


def inverse_root(covariances: np.ndarray) -> np.ndarray:
    """The [..., d, d] whitening maps that turn the rows least."""
    variances, axes = np.linalg.eigh(covariances)
    return axes / np.sqrt(variances)[..., None, :] @ axes.swapaxes(-1, -2)


def whitening(covariance: np.ndarray) -> np.ndarray:
    """The triangular [d, d] map under which rows of this covariance have the identity."""
    return np.linalg.cholesky(np.linalg.inv(covariance))


def _offsets_and_scales(
    rows: Arrays, counts: np.ndarray, last: Mixture | None
) -> tuple[np.ndarray, np.ndarray]:
    """Those that give each group the mean and the variance that its mix of clusters implies."""
    sizes = counts.sum(1, keepdims=True)
    mixes, ratios, expected = counts / sizes, np.array([x.var(0) for x in rows]) + 1e-3, 0.0
    if last is not None:
        expected = mixes @ last.centers
        noise = np.square(np.linalg.inv(last.whitener)).sum(0) + np.square(last.quirks).mean((0, 1))
        ratios /= mixes @ np.square(last.centers) - np.square(expected) + noise
    ratios /= np.average(ratios, 0, sizes[:, 0])
    scales = np.sqrt((sizes * ratios + _USUAL_ROWS) / (sizes + _USUAL_ROWS))
    return np.array([x.mean(0) for x in rows]) - scales * expected, scales
