"""Which rows a step sees, and which partner each of them is drawn towards."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair.config import Structure

_MAX_CANDIDATES = 4096


class Data(NamedTuple):
    """A training set on the device. It has no place for labels.

    Attributes:
        x: [n, ...] prepared inputs.
        groups: [n] group indices.
        members: [n] row numbers, group by group and shuffled within each.
        group_sizes: [groups] rows in each group.
    """

    x: Array
    groups: Array
    members: Array
    group_sizes: Array


class Batch(NamedTuple):
    """[2b, ...] inputs and their [2b] groups: b anchors, and then the partner of each."""

    x: Array
    groups: Array


@functools.partial(jax.jit, static_argnames="num_groups")
def make_data(key: Array, x: Array, groups: Array, num_groups: int) -> Data:
    """Indexes [n, ...] prepared inputs by their [n] groups."""
    members = jnp.lexsort((jax.random.bits(key, groups.shape), groups))
    return Data(x, groups, members, jnp.bincount(groups, length=num_groups))


def rows_at(data: Data, quantiles: Array, balanced: bool) -> Array:
    """Row numbers at [m] quantiles in [0, 1): of all rows, or of each group in turn."""
    groups = jnp.arange(len(quantiles)) % len(data.group_sizes)
    sizes = data.group_sizes[groups] if balanced else len(data.x)
    starts = (jnp.cumsum(data.group_sizes) - data.group_sizes)[groups] if balanced else 0
    return data.members[starts + jnp.minimum((quantiles * sizes).astype(jnp.int32), sizes - 1)]


def representative_rows(data: Data, count: int, balanced: bool) -> Array:
    """[count] fixed rows that stand for the whole training set."""
    return rows_at(data, (jnp.arange(count) + 0.5) / count, balanced)


@functools.partial(jax.jit, static_argnames="structure")
def draw_batch(
    key: Array,
    data: Data,
    structure: Structure,
    embeddings: Array | None = None,
    cross_group_share: ArrayLike = 0.0,
) -> Batch:
    """Draws anchors with replacement, and a partner for each.

    Args:
        key: For this step.
        data: The training set.
        structure: Gives the batch's size and balance.
        embeddings: [n, d] recent embeddings of all rows. With them a partner is a near neighbor,
            and without them the anchor itself.
        cross_group_share: Chance that a neighbor is sought in the other groups.
    """
    anchor_key, partner_key = jax.random.split(key)
    quantiles = jax.random.uniform(anchor_key, (structure.batch_size,))
    partners = anchors = rows_at(data, quantiles, structure.balanced_batches)
    if embeddings is not None:
        partners = _near_neighbors(
            partner_key, anchors, embeddings, data.groups, structure.neighbors, cross_group_share
        )
    rows = jnp.concatenate([anchors, partners])
    return Batch(data.x[rows], data.groups[rows])


def _near_neighbors(
    key: Array,
    anchors: Array,
    embeddings: Array,
    groups: Array,
    neighbors: int,
    cross_group_share: ArrayLike,
) -> Array:
    """The nearest of a random 1/`neighbors` of the rows.

    That is a random one of about the `neighbors` nearest, found with no all-pairs search.
    """
    pool_key, cross_key = jax.random.split(key)
    size = min(-(-len(groups) // neighbors), _MAX_CANDIDATES)
    pool = jax.random.randint(pool_key, (size,), 0, len(groups))
    crosses = jax.random.uniform(cross_key, (len(anchors), 1)) < cross_group_share
    eligible = (groups[anchors, None] != groups[pool]) == crosses
    similarity = jnp.where(eligible, embeddings[anchors] @ embeddings[pool].T, -jnp.inf)
    nearest = pool[similarity.argmax(1)]
    return jnp.where((groups[nearest] != groups[anchors]) == crosses[:, 0], nearest, anchors)
