"""Finds clusters of unequal size in embeddings, where k-means would split the large ones.

Small k-means cells are merged along the links between neighbors. That partition replaces k-means's
only on clear evidence, since on classes of equal size it tends to join two and split a third.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fairjax._runtime import compiled
from fairjax.fair.solvers import lloyd

_NEIGHBORS = 25
_CELLS_PER_CLUSTER = 4
_TRIES = 8
# K-means must have cut through a dense region, two of its clusters sharing this much of their
# links. The merged cells must cut only this share of the links that it cuts, and not by splitting
# off slivers, which would raise the normalized cut.
_DENSE = 0.04
_BETTER = 0.72
_SLIVERS = 1.15
# Unequal classes seldom leave k-means's clusters even. Where the deviation of their sizes is under
# this share of the mean, the merged cells may cut only half as many links.
_EVEN = 0.2


class Partition(NamedTuple):
    """[m] clusters, and whether they are to replace those of k-means."""

    clusters: Array
    is_better: Array


@compiled.jit
@jax.default_matmul_precision("highest")
def unequal(key: Array, points: Array, centers: Array) -> Partition:
    """Merges small cells into k clusters, and judges them against k-means's.

    Args:
        key: Draws the cells.
        points: [m, d] embeddings of unit length.
        centers: [k, d] their k-means centers.

    Returns:
        The best of several tries, and whether it is clearly better than k-means.
    """
    m = len(points)
    k = len(centers)
    count = max(min(_NEIGHBORS, m // (4 * k)), 1)
    # A slice here would make XLA sort whole rows, which takes 30 times as long.
    nearest = jax.lax.top_k(points @ points.T, count + 1)[1].take(jnp.arange(1, count + 1), axis=1)
    tries = jax.lax.map(
        functools.partial(_merged, points, nearest, k), jax.random.split(key, _TRIES)
    )
    tables = jax.vmap(lambda clusters: _links(clusters, nearest, k))(tries)
    is_whole = tables.sum(2).min(1) > tables[0].sum() / (20 * k)
    best = jnp.argmax(is_whole * jnp.trace(tables, axis1=1, axis2=2))

    plain = _links(_smoothed(lloyd.distances(points, centers).argmin(1), nearest, k), nearest, k)
    shared = jnp.triu(plain / jnp.sqrt(jnp.outer(plain.sum(1), plain.sum(1)) + 1), 1).max()
    is_even = plain.sum(1).std() < _EVEN * plain.sum(1).mean()
    is_better = _cuts(tables[best]).sum() < _BETTER / (1 + is_even) * _cuts(plain).sum()
    is_better &= _normalized_cut(tables[best]) < _SLIVERS * _normalized_cut(plain)
    return Partition(tries[best], is_whole[best] & is_better & (shared > _DENSE))


def _merged(points: Array, nearest: Array, k: int, key: Array) -> Array:
    """[m] clusters. The two cells that share most of the smaller one's links are joined first."""
    count = _CELLS_PER_CLUSTER * k
    cells = lloyd.distances(points, lloyd.greedy_centers(key, points, count)).argmin(1)
    cells = _smoothed(cells, nearest, count)
    links = _links(cells, nearest, count)

    def join(_: int, owners: Array) -> Array:
        members = jax.nn.one_hot(owners, count)
        table = members.T @ links @ members
        is_left = members.any(0)
        strengths = (table + 1e-3) / (jnp.minimum(table.sum(0), table.sum(1)[:, None]) + 1e-4)
        pairs = jnp.triu(jnp.outer(is_left, is_left), 1)
        first, second = jnp.divmod(jnp.where(pairs, strengths, -1).argmax(), count)
        return jnp.where(owners == second, first, owners)

    owners = jax.lax.fori_loop(0, count - k, join, jnp.arange(count))
    names = jnp.cumsum(owners == jnp.arange(count)) - 1
    return _smoothed(names[owners[cells]], nearest, k)


def _smoothed(clusters: Array, nearest: Array, k: int) -> Array:
    """Each point takes the commonest cluster of its neighbors, a few times over."""

    def vote(_: int, clusters: Array) -> Array:
        votes = jax.nn.one_hot(clusters, k)
        return votes[nearest].sum(1).at[nearest].add(votes[:, None]).argmax(1)

    return jax.lax.fori_loop(0, 4, vote, clusters)


def _links(clusters: Array, nearest: Array, k: int) -> Array:
    """[k, k] symmetric counts of the links between clusters."""
    counts = jnp.zeros((k, k)).at[clusters[:, None], clusters[nearest]].add(1)
    return counts + counts.T


def _cuts(links: Array) -> Array:
    return links.sum(1) - jnp.diag(links)


def _normalized_cut(links: Array) -> Array:
    return jnp.sum(_cuts(links) / jnp.maximum(links.sum(1), 1))
