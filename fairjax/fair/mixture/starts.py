"""Partitions for EM to start from. Each takes [n, p] rows, and gives their [n] clusters."""

import numpy as np
import scipy

from fairjax.fair.core import kmeans

NEIGHBORS = 10


def by_kmeans(x: np.ndarray, k: int) -> np.ndarray:
    """Round clusters of similar spread."""
    return kmeans.rough(np.random.default_rng(0), x, k, restarts=4).labels_


def by_ward(x: np.ndarray, k: int) -> np.ndarray:
    """Likewise, but a small cluster that lies apart is kept."""
    return scipy.cluster.hierarchy.fcluster(scipy.cluster.hierarchy.ward(x), k, "maxclust") - 1


def by_spectral_cut(x: np.ndarray, k: int, links: scipy.sparse.csr_array) -> np.ndarray:
    """Clusters of any shape, from the rows' `neighbor_links` (Ng, Jordan and Weiss, 2001)."""
    degrees = links.sum(1)
    roots = np.sqrt(degrees + 0.05 * degrees.mean())
    walk, start = links / roots[:, None] / roots, np.random.default_rng(0).random(len(x))
    vectors = scipy.sparse.linalg.eigsh(walk, k, which="LA", tol=1e-4, v0=start)[1]
    return by_kmeans(unit(vectors), k)


def by_merging(x: np.ndarray, k: int, links: scipy.sparse.csr_array) -> np.ndarray:
    """Clusters of any size: small k-means cells, merged by their links over the smaller's rows."""
    count = max(min(3 * k + 2, len(x) // 8), k)
    cells = np.eye(count)[kmeans.rough(np.random.default_rng(0), x, count, restarts=1).labels_]
    joins = np.eye(count)
    while len(joins) > k:
        sizes = joins @ cells.sum(0) + 1e-9
        strengths = joins @ (cells.T @ (links @ cells)) @ joins.T + 1e-3
        strengths /= np.minimum.outer(sizes, sizes)
        a, b = np.unravel_index(np.triu(strengths, 1).argmax(), strengths.shape)
        joins[a] += joins[b]
        joins = np.delete(joins, b, axis=0)
    return (cells @ joins.T).argmax(1)


def neighbor_links(x: np.ndarray, count: int = NEIGHBORS) -> scipy.sparse.csr_array:
    """[n, n] symmetric links between each row and its nearest."""
    x, n, count = x.astype(np.float32), len(x), min(count, len(x) - 1)
    distances = np.square(x).sum(1) - 2 * x @ x.T
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, max(count - 1, 0), axis=1)[:, :count].ravel()
    links = scipy.sparse.csr_array((np.ones(n * count), nearest, count * np.arange(n + 1)), (n, n))
    return links + links.T


def whitened(x: np.ndarray, power: float = 1.0, ridge: float = 1e-3) -> np.ndarray:
    """The rows, centered, with each principal axis divided by that power of its deviation."""
    x = x - x.mean(0)
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    variances = np.maximum(variances, 0) + ridge * variances.mean() + 1e-12
    return x @ (axes / variances ** (power / 2)) @ axes.T


def unit(x: np.ndarray) -> np.ndarray:
    """Each row at length one."""
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
