"""Lloyd's iteration, in NumPy or in JAX, for where scikit-learn's k-means can't serve.

That is between the steps of a run, where k-means must jit and vmap, and on rows with blanks. Such
rows come with zeros in place of the blanks, and with `blanks`, an [n, p] mask of where they are.
"""

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray

_ROUNDS = 15
_GREEDY_CANDIDATES = 4


def distances(x: AnyArray, centers: AnyArray, blanks: AnyArray | None = None) -> AnyArray:
    """Squared distances, by one matrix product.

    Args:
        x: [n, p] rows.
        centers: [k, p] centers.
        blanks: [n, p] the entries to leave out of every distance.

    Returns:
        [n, k] squared distances.
    """
    products = array_api.matmul(x, centers.T)
    squares = (x * x).sum(1, keepdims=True) - 2 * products + (centers**2).sum(1)
    if blanks is not None:
        squares -= array_api.matmul(blanks.astype(x.dtype), (centers**2).T)
    return array_api.namespace(squares).maximum(squares, 0)


def means(
    x: AnyArray,
    clusters: AnyArray,
    centers: AnyArray,
    weights: AnyArray,
    blanks: AnyArray | None = None,
) -> AnyArray:
    """Moves each center to the mean of its rows.

    Args:
        x: [n, p] rows.
        clusters: [n] their clusters.
        centers: [k, p] what a center keeps where none of its rows has a value.
        weights: [n] the rows' weights.
        blanks: [n, p] the entries to leave out of the means.

    Returns:
        [k, p] new centers.
    """
    xp = array_api.namespace(x, clusters, centers)
    k = len(centers)
    if blanks is None:
        members = array_api.segment_sum(weights, clusters, k)[:, None]
    else:
        members = array_api.segment_sum(weights[:, None] * ~blanks, clusters, k)
    sums = array_api.segment_sum(weights[:, None] * x, clusters, k)
    return xp.where(members > 0, sums / xp.maximum(members, 1e-30), centers)


def iterate(
    x: AnyArray,
    centers: AnyArray,
    weights: AnyArray | None = None,
    blanks: AnyArray | None = None,
    rounds: int = _ROUNDS,
) -> AnyArray:
    """Runs a fixed number of rounds of Lloyd's iteration.

    Args:
        x: [n, p] rows.
        centers: [k, p] centers to start from.
        weights: [n] the rows' weights; one by default.
        blanks: [n, p] the entries to leave out.
        rounds: How often the centers move.

    Returns:
        [k, p] centers.
    """
    xp = array_api.namespace(x, centers)
    row_weights = xp.ones(len(x), x.dtype) if weights is None else weights

    def step(centers: AnyArray) -> AnyArray:
        return means(x, distances(x, centers, blanks).argmin(1), centers, row_weights, blanks)

    return array_api.repeat(xp, step, centers, rounds)


def plus_plus(points: AnyArray, weights: AnyArray, draws: AnyArray) -> AnyArray:
    """Draws first centers by k-means++ (Arthur and Vassilvitskii, 2007). It is pure.

    Args:
        points: [n, p] rows.
        weights: [n] their weights.
        draws: [k] uniform random numbers, one for each center.

    Returns:
        [k, p] centers.
    """
    xp = array_api.namespace(points, draws)
    k = len(draws)
    squares = xp.vecdot(points, points)

    def add_center(carry: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        count, centers, nearest = carry
        cumulative = xp.cumsum(weights * nearest)
        center = points[xp.searchsorted(cumulative, draws[count] * cumulative[-1]) % len(points)]
        distances = xp.maximum(squares - 2 * points @ center + center @ center, 0)
        return count + 1, xp.vstack([centers[1:], center]), xp.minimum(nearest, distances)

    no_centers = xp.zeros((k, points.shape[1]), points.dtype)
    _, centers, _ = array_api.repeat(xp, add_center, (0, no_centers, squares * 0 + 1e6), k)
    return centers


def greedy_centers(key: Array, x: Array, k: int, blanks: Array | None = None) -> Array:
    """One run of k-means in JAX, from greedy k-means++ (Arthur and Vassilvitskii, 2007).

    ott's solver does the same, but takes seconds to import and can't leave out blanks.

    Args:
        key: Draws the first centers.
        x: [n, p] rows.
        k: The number of centers.
        blanks: [n, p] the entries to leave out.

    Returns:
        [k, p] centers.
    """

    def place(nearest: Array, key: Array) -> tuple[Array, Array]:
        candidates = x[jax.random.choice(key, len(x), (_GREEDY_CANDIDATES,), p=nearest + 1e-12)]
        remaining = jnp.minimum(nearest[:, None], distances(x, candidates, blanks))
        best = remaining.sum(0).argmin()
        return remaining[:, best], candidates[best]

    _, centers = jax.lax.scan(place, jnp.full(len(x), 1e6), jax.random.split(key, k))
    return iterate(x, centers, blanks=blanks)


def cost(
    x: AnyArray, clusters: AnyArray, k: int, weights: AnyArray, blanks: AnyArray | None = None
) -> AnyArray:
    """The k-means cost of a clustering.

    Args:
        x: [n, p] rows.
        clusters: [n] their clusters.
        k: The number of clusters.
        weights: [n] the rows' weights, with a mean of one.
        blanks: [n, p] the entries to leave out.

    Returns:
        The mean squared distance of the rows from their clusters' means.
    """
    xp = array_api.namespace(x, clusters)
    centers = means(x, clusters, xp.zeros((k, x.shape[1]), x.dtype), weights, blanks)
    to_center = xp.take_along_axis(distances(x, centers, blanks), clusters[:, None], 1)[:, 0]
    return (weights * to_center).mean()
