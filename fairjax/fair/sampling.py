"""Which rows a jitted step sees, and which partner each of them is drawn towards."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from fairjax.fair.data import Data

ROWS_AXIS = "rows"

_MAX_CANDIDATES = 4096


class Batch(NamedTuple):
    """[m] row numbers with their [m, ...] inputs and [m] groups. Partners follow all anchors."""

    rows: Array
    x: Array
    groups: Array


def one_group(data: Data, group: ArrayLike) -> Data:
    """Returns data of the same shapes from which only one group's rows are drawn."""
    every = jnp.full(len(data.sizes), group)
    return data._replace(starts=data.starts[every], sizes=data.sizes[every])


def split_rows(batch: Any) -> Any:
    """Under a mesh with an axis "rows", has each device compute on its share of a batch."""
    if ROWS_AXIS not in jax.sharding.get_abstract_mesh().axis_names:
        return batch
    return jax.lax.with_sharding_constraint(batch, PartitionSpec(ROWS_AXIS))


def extent(data: Data) -> tuple[Array, Array]:
    """Returns the first of the members that are drawn from, and their number."""
    return data.starts[0], data.starts[-1] + data.sizes[-1] - data.starts[0]


def rows_at(data: Data, quantiles: Array, balanced: bool) -> Array:
    """Looks up rows by where they stand among the members, in proportion to their weights.

    Args:
        data: The training set.
        quantiles: [m] numbers from 0 to below 1.
        balanced: Whether they are quantiles of each group in turn, and not of all rows.

    Returns:
        [m] row numbers.
    """
    groups = jnp.arange(len(quantiles)) % len(data.sizes)
    starts, sizes = (data.starts[groups], data.sizes[groups]) if balanced else extent(data)
    places = (quantiles * sizes).astype(jnp.int32)
    if data.weights is not None:
        ends = jnp.cumulative_sum(data.weights[data.members], include_initial=True)
        wanted = ends[starts] + quantiles * (ends[starts + sizes] - ends[starts])
        places = jnp.searchsorted(ends, wanted, "right") - 1 - starts
    return data.members[starts + jnp.clip(places, 0, sizes - 1)]


def representative_rows(data: Data, count: int, balanced: bool) -> Array:
    """Returns [count] fixed row numbers that stand for the whole training set."""
    return rows_at(data, (jnp.arange(count) + 0.5) / count, balanced)


def draw(key: Array, data: Data, size: int, balanced: bool) -> Batch:
    """Draws rows with replacement: from each group in turn if `balanced`."""
    rows = rows_at(data, jax.random.uniform(key, (size,)), balanced)
    return take(data, rows)


def take(data: Data, rows: Array) -> Batch:
    """Returns the batch of these [m] row numbers."""
    return Batch(rows, data.x[rows], data.groups[rows])


def near_neighbors(
    key: Array,
    anchors: Array,
    embeddings: Array,
    groups: Array,
    neighbors: int,
    cross_group_share: ArrayLike,
) -> Array:
    """Draws a partner for each anchor: the nearest of a random 1/`neighbors` of the rows.

    That is a random one of about the `neighbors` nearest, found with no all-pairs search.

    Args:
        key: For this step.
        anchors: [m] row numbers.
        embeddings: [n, d] recent embeddings of all rows.
        groups: [n] their group indices.
        neighbors: A partner is one of about this many nearest rows.
        cross_group_share: The chance that a partner is sought in the other groups.

    Returns:
        [m] row numbers of the partners.
    """
    pool_key, cross_key = jax.random.split(key)
    size = min(-(-len(groups) // neighbors), _MAX_CANDIDATES)
    pool = jax.random.randint(pool_key, (size,), 0, len(groups))
    crosses = jax.random.uniform(cross_key, (len(anchors), 1)) < cross_group_share
    eligible = (groups[anchors, None] != groups[pool]) == crosses
    similarity = jnp.where(eligible, embeddings[anchors] @ embeddings[pool].T, -jnp.inf)
    # This is argmax, but five times as fast on a CPU, where XLA vectorizes only plain reductions.
    is_best = similarity == similarity.max(1, keepdims=True)
    first = jnp.where(is_best, jnp.arange(size, dtype=jnp.float32), size - 1).min(1)
    nearest = pool[first.astype(jnp.int32)]
    return jnp.where((groups[nearest] != groups[anchors]) == crosses[:, 0], nearest, anchors)
