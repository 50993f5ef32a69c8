"""K-means, and the space in which its confidence is measured.

On the host it is scikit-learn's, which `fit` and `rough` call. The functions of JAX arrays below
those are for use between the steps of a run, where k-means must jit and vmap.
"""

import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from fairjax._runtime import stages, storage
from fairjax.fair.objective.losses import squared_distances

RADIUS = 2.0  # What the unit of `fit` is scaled to by default.

_RESTARTS = 10
_RESTART_ROWS = 50_000  # Past this, restarts see a sample, and only the best of them sees all.
_TRIMS, _MOST_TRIMMED = 6, 0.1
_LLOYD_ROUNDS, _GREEDY_CANDIDATES = 15, 4


@stages.stage("Running k-means")
def fit(
    key: Array, x: np.ndarray, k: int, min_size: int = 0, weights: Any = None, like: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """A [p, k] projection of [n, ...] prepared inputs, and the [k, k] centers that it gives.

    It projects onto the span of the centers, which changes a point's squared distances to all of
    them by the same amount, and so no assignment. That amount would otherwise flatten Student's t
    in many dimensions. The unit is the root mean square distance from a point to its center.

    A cluster of under `min_size` rows is taken for outliers, and the search is made without them.
    With `Data.like`, it first goes on from those clusters.
    """
    x, seed = np.asarray(x).reshape(len(x), -1), int(jax.random.randint(key, (), 0, 2**31 - 1))
    weights = np.ones(len(x), x.dtype) if weights is None else np.asarray(weights)
    if like is None:
        found = _best_of_restarts(seed, x, k, weights)
    else:
        found = _solve(x, k, 1, seed, like.means, weights)
    fewest = (1 - _MOST_TRIMMED) * len(x)
    for _ in range(_TRIMS):
        kept = np.bincount(found.labels_)[found.labels_] >= min_size
        if kept.all() or kept.sum() < max(fewest, k):
            break
        x, weights = x[kept], weights[kept]
        # With many clusters this loop runs long, and one start is nearly as good as another.
        found = _best_of_restarts(seed, x, k, weights, np.clip(200 // k, 1, _RESTARTS))

    centers = found.cluster_centers_.astype(np.float64)
    projection = span_of(centers)
    offsets = x @ projection - (centers @ projection).astype(np.float32)[found.labels_]
    # Points may lie exactly on their centers.
    least = 1e-3 * np.linalg.norm(centers - centers.mean(0), 2)
    spread = np.sqrt(np.average(np.square(offsets).sum(1).astype(float), weights=weights))
    projection /= np.float32(max(spread, least) or 1.0)
    return projection, (centers @ projection).astype(np.float32)


def rough(
    rng: np.random.Generator, x: np.ndarray, k: int, restarts: int, weights: Any = None
) -> Any:
    """A `KMeans` fitted to [n, p] rows, as one step of a larger search."""
    return _solve(x, k, restarts, rng.integers(2**31), None, weights)


def soften(places: np.ndarray, centers: np.ndarray, radius: float, dof: float) -> np.ndarray:
    """`soft_assignment` of [n, d] unscaled places in NumPy, which compiles nothing."""
    squares = radius**2 * scipy.spatial.distance.cdist(places, centers, "sqeuclidean")
    return scipy.special.softmax(-(dof + 1) / 2 * np.log1p(squares / dof), axis=1)


@functools.lru_cache(maxsize=4)
def _slot(*question: Any) -> list[Any]:
    """Keeps an answer, since an audit asks for the same k-means that its model started from."""
    return []


def _best_of_restarts(
    seed: int, x: np.ndarray, k: int, weights: np.ndarray, restarts: int = _RESTARTS
) -> Any:
    sample = np.sort(np.random.default_rng(seed).permutation(len(x))[:_RESTART_ROWS])
    rows, own = x[sample], weights[sample].astype(x.dtype)
    if not (known := _slot(seed, k, restarts, storage.digest(rows, own))):
        known.append(_solve(rows, k, restarts, seed, None, own))
    found = known[0]
    return found if len(rows) == len(x) else _solve(x, k, 1, seed, found.cluster_centers_, weights)


def _solve(x: np.ndarray, k: int, restarts: int, seed: Any, init: Any, weights: Any = None) -> Any:
    from sklearn.cluster import KMeans  # It takes seconds to load, and prediction needs none of it.
    from sklearn.exceptions import ConvergenceWarning

    start = "k-means++" if init is None else init
    solver = KMeans(k, init=start, n_init=restarts, random_state=seed)
    # An empty cluster is for the caller to report.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solver.fit(x, sample_weight=weights)


def span_of(centers: np.ndarray) -> np.ndarray:
    """[p, k] orthonormal axes along which [k, p] centers differ, and then columns of zeros."""
    _, lengths, axes = np.linalg.svd(centers - centers.mean(0), full_matrices=False)
    axes = axes[lengths > 1e-6 * lengths[0]]
    return np.pad(axes.T, ((0, 0), (0, len(centers) - len(axes)))).astype(np.float32)


def principal_axes(centered: np.ndarray, count: int) -> np.ndarray:
    """[count, p] directions along which [n, p] rows vary most."""
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centered, count, random_state=0)[2]


def distances(x: Array, centers: Array) -> Array:
    """[n, k] squared distances, without the [n, k, p] differences."""
    products = jnp.matmul(x, centers.T, precision="highest")
    return jnp.maximum((x * x).sum(1, keepdims=True) - 2 * products + (centers**2).sum(1), 0)


@jax.default_matmul_precision("highest")
def best_centers(key: Array, points: Array, k: int) -> Array:
    """[k, d] centers of [n, d] points: the tightest of 20 restarts of ott's solver."""
    from ott.tools import k_means

    return k_means.k_means(points, k, n_init=20, max_iterations=50, rng=key).centroids


def greedy_centers(key: Array, x: Array, k: int) -> Array:
    """[k, p] centers of [n, p] rows, from greedy k-means++ and some rounds of Lloyd's."""

    def place(nearest: Array, key: Array) -> tuple[Array, Array]:
        candidates = x[jax.random.choice(key, len(x), (_GREEDY_CANDIDATES,), p=nearest + 1e-12)]
        left = jnp.minimum(nearest[:, None], distances(x, candidates))
        return left[:, left.sum(0).argmin()], candidates[left.sum(0).argmin()]

    def improve(_: int, centers: Array) -> Array:
        return means(x, distances(x, centers).argmin(1), centers, jnp.ones(len(x)))

    _, centers = jax.lax.scan(place, jnp.full(len(x), 1e6), jax.random.split(key, k))
    return jax.lax.fori_loop(0, _LLOYD_ROUNDS, improve, centers)


def cost(x: Array, clusters: Array, k: int, weights: Array) -> Array:
    """The mean squared distance of rows from their clusters' means."""
    centers = means(x, clusters, jnp.zeros((k, x.shape[1])), weights)
    return (weights * jnp.take_along_axis(distances(x, centers), clusters[:, None], 1)[:, 0]).mean()


def means(x: Array, clusters: Array, centers: Array, weights: Array) -> Array:
    """[k, p] means of the rows in each of [n] clusters. One without rows keeps its center."""
    members = jnp.bincount(clusters, weights, length=len(centers))[:, None]
    sums = jax.ops.segment_sum(weights[:, None] * x, clusters, len(centers))
    return jnp.where(members > 0, sums / jnp.maximum(members, 1e-30), centers)


def cell_centers(key: Array, points: Array, count: int) -> Array:
    """[count, d] centers of small cells of [n, d] points, by Lloyd's from random ones."""

    def update(_: int, centers: Array) -> Array:
        cells = jax.nn.one_hot(squared_distances(points, centers).argmin(1), count)
        return (cells.T @ points + 1e-3 * centers) / (cells.sum(0)[:, None] + 1e-3)

    start = jax.random.choice(key, points, (count,), replace=count > len(points))
    return jax.lax.fori_loop(0, _LLOYD_ROUNDS, update, start)
