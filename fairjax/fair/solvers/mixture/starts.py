"""Partitions for EM to start from: k-means of the rows under several metrics."""

import numpy as np
import scipy

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.solvers import lloyd
from fairjax.fair.solvers.mixture.options import Options
from fairjax.fair.solvers.mixture.sample import Sample

_WHITENING_POWERS = (0, 1 / 3, 2 / 3, 1)
_NEIGHBORS = 10
_LLOYD_ROUNDS = 3


def views(sample: Sample, same_column: np.ndarray, options: Options) -> np.ndarray:
    """Lays the rows out under each metric, on the host.

    Args:
        sample: Rows without errors.
        same_column: [levels, levels] whether two levels are of one category.
        options: Say which metrics there are.

    Returns:
        [2, metrics, b × m, size] points: first with each group at its own place, and then with all
        groups' means moved to one.
    """
    is_row = sample.weights.ravel() > 0
    numbers = sample.numbers.reshape(len(is_row), -1)[is_row]
    indicators = sample.indicators.reshape(len(is_row), -1)[is_row]
    categories = indicators - indicators.mean(0) * (indicators @ same_column)
    groups = np.repeat(sample.groups, sample.weights.shape[1])[is_row]
    powers = _WHITENING_POWERS if options.whiten_starts and numbers.size else (0,)

    points = []
    for centered in (numbers - numbers.mean(0), numbers - _group_means(numbers, groups)):
        for power in powers:
            view = whitened(centered, power)
            view *= np.sqrt(view.size / max(np.square(view).sum(), 1e-9))
            points.append(np.hstack([view, categories]))
            if options.smooth_starts:
                links = neighbor_links(points[-1], _NEIGHBORS)
                points.append((points[-1] + links @ points[-1]) / (1 + links.sum(1))[:, None])
    padded = np.zeros((len(points), len(is_row), points[0].shape[1]), np.float32)
    padded[:, is_row] = points
    return padded.reshape(2, len(points) // 2, *padded.shape[1:])


def by_kmeans(points: AnyArray, weights: AnyArray, draws: AnyArray) -> AnyArray:
    """A few rounds of k-means from k-means++. It is pure.

    Args:
        points: [n, size] points.
        weights: [n] their weights.
        draws: [k] uniform random numbers, one for each center.

    Returns:
        [n] clusters.
    """
    centers = lloyd.plus_plus(points, weights, draws)
    centers = lloyd.iterate(points, centers, weights, rounds=_LLOYD_ROUNDS)
    return lloyd.distances(points, centers).argmin(1)


def _group_means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns, for each of [n, d] rows, the mean of its group."""
    sizes = np.bincount(groups)
    sums = array_api.segment_sum(x, groups, len(sizes))
    return (sums[groups] / sizes[groups, None]).astype(x.dtype)


def neighbor_links(x: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """Returns [n, n] links from each of a sample's [n, d] rows to its `count` nearest."""
    n = len(x)
    count = min(count, n - 1)
    distances = lloyd.distances(x, x)  # scikit-learn takes longer to load than this to run.
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    links = np.ones(nearest.size, x.dtype), nearest.ravel(), count * np.arange(n + 1)
    return scipy.sparse.csr_array(links, (n, n))


def whitened(x: np.ndarray, power: float = 1.0, ridge: float = 1e-3) -> np.ndarray:
    """Returns centered rows with each principal axis divided by that power of its deviation."""
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    variances = np.maximum(variances, 0) + ridge * variances.sum() / max(len(variances), 1) + 1e-12
    return x @ ((axes / variances ** (power / 2)) @ axes.T)
