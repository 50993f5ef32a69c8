"""A mixture of Student's t in which each group has its own offset and class weights, fitted by EM.

The numbers of a row of group g in cluster c lie around mean[c] + offset[g] + quirk[g, c]. Quirks
are random effects, which vanish where one offset explains a group. Categories are independent
given the cluster. All of this is NumPy, and reads no label.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from fairjax.fair.nets.residual import DOF

_TOLERANCE = 2e-4  # In nats a row.
_RIDGE = 0.1  # Rows' worth of the mean variance, added along every axis.
_OFFSET_ROWS, _COVARIANCE_ROWS = 2.0, 3  # The priors' weights; the latter for each dimension.
_PRESSURE = 5.0  # Toward even clusters, in nats for each unit of log size.


class Sample(NamedTuple):
    """The rows as the mixture sees them.

    Attributes:
        numbers: [n, d].
        indicators: [n, levels] of the categories.
        groups: [n] indices, in ascending order.
        weights: [n] with a mean of one.
        grain: [d, d] covariance that every cluster has, lest it close in on a rounded value.
        num_groups: In the whole data.
    """

    numbers: np.ndarray
    indicators: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    grain: np.ndarray
    num_groups: int

    @property
    def members(self) -> list[slice]:
        """Each group's rows."""
        ends = np.searchsorted(self.groups, np.arange(self.num_groups + 1))
        return [*map(slice, ends[:-1], ends[1:])]


class Parameters(NamedTuple):
    """Those of one mixture.

    Attributes:
        cells: [groups, k, d] means.
        offsets: [groups, d] the part of them that all of a group's clusters share.
        whiteners: [k, d, d] triangular maps to standard noise; or [1, d, d] if they are tied.
        log_mixes: [groups, k] of each group's class weights.
        log_levels: [k, levels] of each level's chance.
        penalty: What the quirks and the grain cost, in nats a row.
    """

    cells: np.ndarray
    offsets: np.ndarray
    whiteners: np.ndarray
    log_mixes: np.ndarray
    log_levels: np.ndarray
    penalty: float


class Fit(NamedTuple):
    """Where EM ended: with these [n, k] posteriors, at this penalized log-likelihood a row."""

    parameters: Parameters
    posteriors: np.ndarray
    likelihood: float

    @property
    def icl(self) -> float:
        """The likelihood less the posteriors' entropy (Biernacki, Celeux and Govaert, 2000)."""
        return self.likelihood + xlogy(self.posteriors, self.posteriors).sum(1).mean()


def run(sample: Sample, posteriors: np.ndarray, steps: int, tied: bool, even: bool = False) -> Fit:
    """Up to so many steps of EM, from [n, k] posteriors.

    With `tied`, all clusters have one covariance. With `even`, each holds about an equal share of
    every group.
    """
    trust, last, k = np.ones_like(posteriors), -np.inf, posteriors.shape[1]
    for _ in range(steps):
        found = maximize(sample, posteriors, trust, tied)
        if even:
            found = found._replace(log_mixes=np.full_like(found.log_mixes, -np.log(k)))
        logits, trust = expect(sample, found)
        if even:
            posteriors = np.concatenate([evened(logits[own]) for own in sample.members])
            each = np.sum(posteriors * logits - xlogy(posteriors, posteriors), axis=1)
        else:
            posteriors = softmax(logits, axis=1)
            each = logits.max(1) - np.log(posteriors.max(1))
        likelihood = np.mean(sample.weights * each)
        if abs(likelihood - last) < _TOLERANCE:
            break
        last = likelihood
    return Fit(found, posteriors, likelihood - found.penalty)


def expect(sample: Sample, found: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """[n, k] log joint densities up to a constant, and the weights that discount far rows."""
    z, d, whiteners = sample.numbers, sample.numbers.shape[1], found.whiteners
    if len(whiteners) == 1:
        z, cells = z @ whiteners[0], found.cells @ whiteners[0]
        pairs = zip(sample.members, cells, strict=True)
        squares = np.concatenate([np.square(c).sum(1) - 2 * z[own] @ c.T for own, c in pairs])
        squares = np.maximum(squares + np.square(z).sum(1, keepdims=True), 0)
    else:
        errors = ((z - found.cells[sample.groups, c]) @ own for c, own in enumerate(whiteners))
        squares = np.column_stack([np.einsum("nd,nd->n", own, own) for own in errors])
    logits = found.log_mixes[sample.groups] + sample.indicators @ found.log_levels.T
    logits += np.log(whiteners.diagonal(0, 1, 2)).sum(1) - (DOF + d) / 2 * np.log1p(squares / DOF)
    return logits, (DOF + d) / (DOF + squares)


def maximize(sample: Sample, posteriors: np.ndarray, trust: np.ndarray, tied: bool) -> Parameters:
    """The parameters for [n, k] posteriors, and as many weights from `expect`."""
    z, (n, d), k = sample.numbers, sample.numbers.shape, posteriors.shape[1]
    posteriors = posteriors * sample.weights[:, None]
    weights = posteriors * trust
    counts = np.array([posteriors[own].sum(0) for own in sample.members])
    masses = np.array([weights[own].sum(0) for own in sample.members]) + 1e-9
    means = np.array([weights[own].T @ z[own] for own in sample.members]) / masses[..., None]

    def scatter(vectors: np.ndarray) -> np.ndarray:
        return np.tensordot(masses[..., None] * vectors, vectors, ((0, 1), (0, 1)))

    floor = n * sample.grain + (_RIDGE * z.var(0).sum() / max(d, 1) + 1e-6) * np.eye(d)
    within = (weights.sum(1) * z.T) @ z - scatter(means) + floor
    cells, offsets = _additive(means, masses)
    quirks, penalty = _quirks(means - cells, masses, whitening(within / n))
    cells += quirks
    covariances = (within + scatter(means - cells))[None] / n
    sizes = counts.sum(0)
    if not tied:
        prior, own = _COVARIANCE_ROWS * d + 1e-9, np.empty((k, d, d))
        for c, rows in enumerate(weights.T > 1e-4):
            errors = z[rows] - cells[sample.groups[rows], c]
            own[c] = (weights[rows, c] * errors.T) @ errors + sizes[c] / n * floor
        covariances = (own + prior * covariances) / (sizes + prior)[:, None, None]
    whiteners = whitening(covariances)
    jitter = np.sum(whiteners * (sample.grain @ whiteners)) / len(whiteners) / 2
    mixes = (counts + k * (sizes + 1e-3) / n) / (counts.sum(1, keepdims=True) + k)
    levels = posteriors.T @ sample.indicators + sample.indicators.mean(0) + 1e-9
    log_levels = np.log(levels / (sizes[:, None] + 1))
    return Parameters(cells, offsets, whiteners, np.log(mixes), log_levels, penalty / n + jitter)


def _additive(means: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cluster means plus group offsets nearest to [groups, k, d] means; and those offsets."""
    sums, k = masses[..., None] * means, masses.shape[1]
    by_cluster, by_group = np.diag(masses.sum(0) + 1e-6), np.diag(masses.sum(1) + _OFFSET_ROWS)
    normal = np.block([[by_cluster, masses.T], [masses, by_group]])
    centers, offsets = np.split(np.linalg.solve(normal, np.vstack([sums.sum(0), sums.sum(1)])), [k])
    return centers + offsets[:, None], offsets


def _quirks(gaps: np.ndarray, masses: np.ndarray, whitener: np.ndarray) -> tuple[np.ndarray, float]:
    """The part of [groups, k, d] gaps that chance does not explain, and its cost in nats."""
    num_groups, _, d = gaps.shape
    squares = np.square(gaps @ whitener).sum(-1) / max(d, 1)
    excess = squares * num_groups / max(num_groups - 1, 1) - 1 / np.maximum(masses, 1)
    variance = np.average(excess, weights=(masses > 2) * masses / (masses + 5) + 1e-9)
    # Cells of few rows get a low ceiling, or their quirks would fit the noise.
    variance = min(max(variance, 1e-3), masses.mean() / 100, 1)
    kept = masses * variance / (masses * variance + 1)
    cost = d / 2 * np.sum(np.square(kept) * squares / variance + np.log1p(masses * variance))
    return kept[..., None] * gaps, cost


def evened(logits: np.ndarray, pressure: float = _PRESSURE) -> np.ndarray:
    """[n, k] probabilities, with clusters pressed toward one size by unbalanced Sinkhorn steps."""
    if not len(logits):
        return logits
    odds, boosts = softmax(logits, axis=1) + 1e-100, np.ones(logits.shape[1])
    for _ in range(20):
        demand = len(boosts) / len(odds) / (odds @ boosts) @ odds
        boosts = demand ** (-pressure / (1 + pressure))
    return odds * boosts / (odds @ boosts)[:, None]


def whitening(covariances: np.ndarray) -> np.ndarray:
    """The triangular [..., d, d] maps under which rows of these covariances have the identity."""
    return np.linalg.cholesky(np.linalg.inv(covariances))
