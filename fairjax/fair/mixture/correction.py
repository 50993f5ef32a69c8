"""A linear map of the rows that, added to their embeddings, makes the groups' confidences alike.

It minimizes the loss of `methods.corrected` by L-BFGS, in NumPy: a table takes less time to fit
than XLA takes to compile a training step.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from fairjax.fair.core import kmeans
from fairjax.fair.objective.sinkhorn import BINS, GRID_ITERATIONS, MIN_VARIANCE, TRACE_MASS

NUMBERS = ("embedding_radius", "dof", "sinkhorn_lambda", "kernel_width")

_DIMENSIONS, _EVALUATIONS = 256, 25
_RIDGE = 0.004  # The share of the rows' variance that is added along every axis.
_WEIGHTS = (6, 3, 3, 1.5, 0.75)  # Of the displacement in each round, times rows / cells.
_MOST_REGRET = 0.005


class Cells(NamedTuple):
    """What stays fixed during a round.

    Attributes:
        clusters: [n] of the rows.
        groups: [n] likewise.
        weights: [n] above zero.
        shape: The numbers of clusters and of groups.
    """

    clusters: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    shape: tuple[int, int]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """[n] means of [n] values over each row's cluster."""
        sums, sizes = (np.bincount(self.clusters, own * self.weights) for own in (values, 1))
        return sums[self.clusters] / sizes[self.clusters]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """[n] deviations likewise."""
        return np.sqrt(self.mean(np.square(values - self.mean(values))) + MIN_VARIANCE)


def rounds(
    x: np.ndarray,
    origins: np.ndarray,
    centers: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    numbers: Mapping[str, float],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ever larger corrections of [n, k] embeddings, each as [p, k] slopes and a [k] bias.

    They end where rows are pushed into clusters that were clearly less probable for them, by
    `_MOST_REGRET` on average. A network does less harm there.

    Args:
        x: [n, p] prepared rows.
        origins: Their embeddings, unscaled.
        centers: [k, k] likewise.
        groups: [n] indices. Each group counts alike.
        weights: [n] above zero.
        numbers: The config's `NUMBERS`.
    """
    weights = weights / np.bincount(groups, weights)[groups]
    mean = np.average(x, 0, weights).astype(x.dtype)
    basis = _whitening((x - mean) * np.sqrt(weights / weights.sum()).astype(x.dtype)[:, None])
    # Under these features, the mean squared displacement is the sum of the squared coefficients.
    features = np.column_stack([(x - mean) @ basis, np.ones(len(x), x.dtype)])
    shape, size = (len(centers), groups.max() + 1), features.shape[1]

    def places(flat: np.ndarray) -> np.ndarray:
        return origins + features @ flat.reshape(size, -1).astype(x.dtype)

    def objective(cells: Cells, spread: np.ndarray, weight: float, flat: np.ndarray) -> Any:
        value, slopes = loss(places(flat), centers, cells, spread, numbers)
        slopes = (features.T @ slopes.astype(x.dtype)).ravel()
        return value / weight + flat @ flat, slopes / weight + 2 * flat

    def soften(flat: np.ndarray) -> np.ndarray:
        return kmeans.soften(places(flat), centers, numbers["embedding_radius"], numbers["dof"])

    flat = np.zeros(size * len(centers))
    first = probs = soften(flat)
    for weight in _WEIGHTS:
        cells = Cells(probs.argmax(1), groups, weights, shape)
        fixed = cells, cells.spread(probs.max(1)), weight * np.prod(shape) / len(x)
        solver: Any = {"method": "L-BFGS-B", "jac": True, "options": {"maxfun": _EVALUATIONS}}
        flat = scipy.optimize.minimize(functools.partial(objective, *fixed), flat, **solver).x
        probs = soften(flat)
        regrets = first.max(1) - first[np.arange(len(x)), probs.argmax(1)]
        if not np.average(regrets, weights=weights) <= _MOST_REGRET:
            return
        slopes = basis @ flat.reshape(size, -1)[:-1]
        yield slopes, flat[-len(centers) :] - mean @ slopes


def loss(
    places: np.ndarray,
    centers: np.ndarray,
    cells: Cells,
    spread: np.ndarray,
    numbers: Mapping[str, float],
) -> tuple[float, np.ndarray]:
    """The Sinkhorn term of [n, k] embeddings, and its gradient.

    Each cluster's confidences are first stretched to their [n] `spread`, so that nothing is gained
    by making them all alike.
    """
    own, dof = (np.arange(len(places)), cells.clusters), numbers["dof"]
    scale = numbers["embedding_radius"] ** 2 / dof
    tails = 1 + scale * scipy.spatial.distance.cdist(places, centers, "sqeuclidean")
    probs = (tails.min(1, keepdims=True) / tails) ** ((dof + 1) / 2)
    probs /= probs.sum(1, keepdims=True)
    mean, now = cells.mean(probs[own]), cells.spread(probs[own])
    z = (probs[own] - mean) / now
    value, slopes = _divergence(mean + z * spread, cells, numbers)

    slopes /= cells.weights
    level = cells.mean(slopes)
    slopes = cells.weights * (level + spread / now * (slopes - level - z * cells.mean(slopes * z)))
    slopes *= (dof + 1) * scale * probs[own]
    probs[own] -= 1
    pulls = slopes[:, None] * probs / tails
    return value, pulls.sum(1, keepdims=True) * places - pulls @ centers


def _divergence(
    confidence: np.ndarray, cells: Cells, numbers: Mapping[str, float]
) -> tuple[float, np.ndarray]:
    """`histogram_sinkhorn_loss` of [n] confidences, and its gradient."""
    place = confidence.clip(0, 1) * (BINS - 1)
    lower, (clusters, groups, weights, shape) = place.astype(int).clip(max=BINS - 2), cells
    bins = np.ravel_multi_index((clusters, groups, lower), (*shape, BINS))
    shares = np.tile(weights, 2) * np.append(lower + 1 - place, place - lower)
    counts = np.bincount(np.append(bins, bins + 1), shares, BINS * np.prod(shape))
    counts = counts.reshape(*shape, BINS)
    sizes = counts.sum(-1, keepdims=True) + 1e-30
    totals = sizes.sum(1, keepdims=True)
    a, b = np.broadcast_arrays(counts / sizes, counts.sum(1, keepdims=True) / totals)
    masses = np.stack([[a, a, b], [b, a, b]]) + TRACE_MASS
    rows, columns = masses / masses.sum(-1, keepdims=True)

    steps = np.subtract.outer(*2 * [np.linspace(0, 1 / numbers["kernel_width"], BINS)])
    kernel = np.exp(numbers["sinkhorn_lambda"] * np.expm1(-np.square(steps) / 2)).clip(1e-15)
    u = np.ones_like(rows)
    for _ in range(GRID_ITERATIONS):
        u, last = 1 / ((columns / ((rows * u) @ kernel)) @ kernel), u
        if np.abs(rows * (last / u - 1)).sum(-1).max() < 1e-6:
            break
    present = counts.any(-1, keepdims=True)
    signs = np.multiply.outer([2, -1, -1], present / present.sum())
    f, g = signs * np.log(u), -signs * np.log((rows * u) @ kernel)
    by_bin = (f[0] + f[1] + g[1]) / sizes + (g[0] + f[2] + g[2]).sum(1, keepdims=True) / totals
    slopes = (BINS - 1) * weights * np.diff(by_bin)[clusters, groups, lower]
    return np.sum(rows * f + columns * g), slopes * (confidence > 0) * (confidence < 1)


def _whitening(x: np.ndarray) -> np.ndarray:
    """[p, d] map that gives x.T @ x the identity, less a ridge, along its longest axes."""
    is_wide = x.shape[1] > _DIMENSIONS
    basis = kmeans.principal_axes(x, _DIMENSIONS).T if is_wide else np.eye(x.shape[1])
    narrow = x @ basis.astype(x.dtype)
    variances, axes = np.linalg.eigh(narrow.T @ narrow)
    return (basis @ axes / np.sqrt(variances + _RIDGE * variances.sum() + 1e-12)).astype(x.dtype)
