"""Estimates how each group holds the classes, and draws its rows as if all groups held them alike.

Normalizing each group, and taking partners from other groups, both assume equal class mixes. Where
the mixes differ, they would push one group's common class onto another group's. Rows are therefore
drawn with weights that make the assumption true. No label is read: cells of a fine clustering of
the embeddings stand in for the classes.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from fairjax._runtime import compiled
from fairjax.fair import sampling
from fairjax.fair.data import Data
from fairjax.fair.solvers import lloyd
from fairjax.fair.trainer import State

# With only k cells, a cell that mixes two classes would hide the very imbalance that made it.
_CELLS_PER_CLUSTER = 3
_MOST_CELLS = 256
_ROWS = 4096
_REPEATS = 4
_LARGEST_WEIGHT = 8.0


def as_drawn(state: State, data: Data) -> Data:
    """Returns the training set as a run now draws from it, resampled by any `members`."""
    return data._replace(members=state.memory.get("members", data.members))


@functools.partial(compiled.jit, static_argnames="k")
@jax.default_matmul_precision("highest")
def members(key: Array, embeddings: Array, data: Data, drawn: Data, k: int) -> Array:
    """Estimates the groups' mixes, and resamples the rows to even them out.

    Args:
        key: Draws the cells' first centers.
        embeddings: [n, d] of all rows.
        data: The training set.
        drawn: The training set as it was last resampled.
        k: The number of clusters.

    Returns:
        [n] new `members` for the data.
    """
    count = min(max(_CELLS_PER_CLUSTER * k, 30), _MOST_CELLS)
    points = embeddings[sampling.representative_rows(drawn, min(len(embeddings), _ROWS), True)]

    def rake(weights: Array, key: Array) -> tuple[Array, None]:
        first_centers = jax.random.choice(key, points, (count,), replace=count > len(points))
        cells = lloyd.distances(embeddings, lloyd.iterate(points, first_centers)).argmin(1)
        weights = _of_mean_one(weights, data.groups, data.sizes)
        counts = jnp.zeros((len(data.sizes), count)).at[data.groups, cells].add(weights)
        weights *= evening_weights(counts)[data.groups, cells]
        return weights.clip(1 / _LARGEST_WEIGHT, _LARGEST_WEIGHT), None

    # Each clustering evens out what the impure cells of those before it left.
    weights, _ = jax.lax.scan(rake, jnp.ones(len(embeddings)), jax.random.split(key, _REPEATS))
    return resampled(data, weights)


def evening_weights(counts: Array) -> Array:
    """Finds weights that give every group the mean of the groups' mixes.

    A group's mix is shrunk toward that mean by the share of its departure that chance explains, so
    groups that hold the cells alike keep weights of about one.

    Args:
        counts: [groups, cells] rows.

    Returns:
        [groups, cells] weights.
    """
    sizes = jnp.maximum(counts.sum(1, keepdims=True), 1)
    mixes = counts / sizes
    mean = mixes.mean(0) + 1e-9
    departure = jnp.sum(jnp.square(mixes - mean) / mean, 1, keepdims=True)
    variance = (1 - 2 / len(sizes)) / sizes + jnp.mean(1 / sizes) / len(sizes)
    by_chance = jnp.sum(counts.sum(0) > 0) * variance
    trusted = jnp.maximum(1 - by_chance / jnp.maximum(departure, 1e-9), 0)
    return mean / jnp.maximum(mean + trusted * (mixes - mean), mean / _LARGEST_WEIGHT)


def resampled(data: Data, weights: Array) -> Array:
    """Returns [n] `members` in which each row stands in proportion to its weight in its group."""
    groups = data.groups[data.members]
    weights = _of_mean_one(weights[data.members], groups, data.sizes)
    # Sums of the excess over one stay small, and so keep their digits over millions of rows.
    places = jnp.arange(len(weights))
    ends = places + jnp.round(jnp.cumsum(weights - 1)).astype(jnp.int32)
    first = data.starts[groups]
    return data.members[jnp.searchsorted(ends, places).clip(first, first + data.sizes[groups] - 1)]


def _of_mean_one(weights: Array, groups: Array, sizes: Array) -> Array:
    return weights * (sizes / jax.ops.segment_sum(weights, groups, len(sizes)))[groups]
