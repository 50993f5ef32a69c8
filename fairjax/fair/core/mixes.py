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

from fairjax.fair.core import kmeans, sampling
from fairjax.fair.core.interface import State
from fairjax.fair.core.sampling import Data
from fairjax.fair.objective.losses import squared_distances

# With only k cells, a cell that mixes two classes would hide the very imbalance that made it.
_CELLS_PER_CLUSTER, _MOST_CELLS = 3, 256
_ROWS, _REPEATS = 4096, 4
_LARGEST_WEIGHT = 8.0


def as_drawn(state: State, data: Data) -> Data:
    """The training set as a run now draws from it: resampled, if its memory has "members"."""
    return data._replace(members=state.memory.get("members", data.members))


@functools.partial(jax.jit, static_argnames="k")
@jax.default_matmul_precision("highest")
def members(key: Array, embeddings: Array, data: Data, drawn: Data, k: int) -> Array:
    """[n] new `members` for the data, given all rows' embeddings and how they were last drawn."""
    count = min(max(_CELLS_PER_CLUSTER * k, 30), _MOST_CELLS)
    points = embeddings[sampling.representative_rows(drawn, min(len(embeddings), _ROWS), True)]

    def rake(weights: Array, key: Array) -> tuple[Array, None]:
        cells = squared_distances(embeddings, kmeans.cell_centers(key, points, count)).argmin(1)
        weights = _of_mean_one(weights, data.groups, data.sizes)
        counts = jnp.zeros((len(data.sizes), count)).at[data.groups, cells].add(weights)
        weights *= evening_weights(counts)[data.groups, cells]
        return weights.clip(1 / _LARGEST_WEIGHT, _LARGEST_WEIGHT), None

    # Each clustering evens out what the impure cells of those before it left.
    weights, _ = jax.lax.scan(rake, jnp.ones(len(embeddings)), jax.random.split(key, _REPEATS))
    return resampled(data, weights)


def evening_weights(counts: Array) -> Array:
    """Weights for [groups, cells] counts that give every group the mean of the groups' mixes.

    A group's mix is shrunk toward that mean by the share of its departure that chance explains, so
    groups that hold the cells alike keep weights of about one.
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
    """[n] `members` in which each row stands in proportion to its weight within its group."""
    groups = data.groups[data.members]
    weights = _of_mean_one(weights[data.members], groups, data.sizes)
    # Sums of the excess over one stay small, and so keep their digits over millions of rows.
    places = jnp.arange(len(weights))
    ends = places + jnp.round(jnp.cumsum(weights - 1)).astype(jnp.int32)
    first = data.starts[groups]
    return data.members[jnp.searchsorted(ends, places).clip(first, first + data.sizes[groups] - 1)]


def _of_mean_one(weights: Array, groups: Array, sizes: Array) -> Array:
    return weights * (sizes / jax.ops.segment_sum(weights, groups, len(sizes)))[groups]
