"""Which rows a step sees, and which partner each of them is drawn towards."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

ROWS_AXIS = "rows"

_MAX_CANDIDATES = 4096


class Layout(NamedTuple):
    """What each of the [p] entries of a prepared row was.

    Attributes:
        in_category: Whether it is a level's indicator, which is then above zero.
        in_vector: Whether it is part of an embedding.
        zeros: For a number, where its zero has gone.
    """

    in_category: Any
    in_vector: Any
    zeros: Any

    @classmethod
    def of_vector(cls, size: int) -> "Layout":
        """That of one embedding."""
        return cls(np.zeros(size, bool), np.ones(size, bool), np.zeros(size, np.float32))


class Earlier(NamedTuple):
    """[n] clusters of the rows, and the [k, p] means of those."""

    clusters: Any
    means: Any


class Data(NamedTuple):
    """A training set. It has no place for labels.

    Attributes:
        x: [n, ...] prepared inputs.
        groups: [n] group indices.
        members: [n] row numbers, group by group and shuffled within each.
        starts: [groups] where each group starts among the members.
        sizes: [groups] rows in each group.
        start: What the method's `start` made of them on the host. Only `init` reads it.
        weights: [n] with a mean of one, if the rows have any. Rows are drawn in proportion.
        layout: Of a table's or an array's rows. Only `start` reads it.
        views: [n, count, p] a frozen backbone's features of random views of each row, if cached.
        margins: [groups, attributes, values] one-hot, if those are to be balanced separately.
        like: An earlier model's clusters, for a search to start from.
    """

    x: Array
    groups: Array
    members: Array
    starts: Array
    sizes: Array
    start: Any = None
    weights: Any = None
    layout: Layout | None = None
    views: Any = None
    margins: Any = None
    like: Earlier | None = None


class Batch(NamedTuple):
    """[m] row numbers with their [m, ...] inputs and [m] groups. Partners follow all anchors."""

    rows: Array
    x: Array
    groups: Array


def make_data(x: np.ndarray, groups: np.ndarray, num_groups: int, weights: Any = None) -> Data:
    """Indexes [n, ...] prepared inputs by their [n] groups, alike for every seed."""
    # The legacy generator never changes, so a run resumes on the same order after an upgrade.
    members = np.lexsort((np.random.RandomState(0).permutation(len(groups)), groups))
    sizes = np.bincount(groups, minlength=num_groups)
    indices: Any = (a.astype(np.int32) for a in (groups, members, np.cumsum(sizes) - sizes, sizes))
    data = Data(np.asarray(x), *indices)  # type: ignore[arg-type]
    return data if weights is None else data._replace(weights=weights.astype(np.float32))


def one_group(data: Data, group: ArrayLike) -> Data:
    """Data of the same shapes from which only one group's rows are drawn."""
    every = jnp.full(len(data.sizes), group)
    return data._replace(starts=data.starts[every], sizes=data.sizes[every])


def split_rows(batch: Any) -> Any:
    """Under a mesh with an axis "rows", has each device compute on its share of a batch."""
    if ROWS_AXIS not in jax.sharding.get_abstract_mesh().axis_names:
        return batch
    return jax.lax.with_sharding_constraint(batch, PartitionSpec(ROWS_AXIS))


def extent(data: Data) -> tuple[Array, Array]:
    """The first of the members that are drawn from, and their number."""
    return data.starts[0], data.starts[-1] + data.sizes[-1] - data.starts[0]


def rows_at(data: Data, quantiles: Array, balanced: bool) -> Array:
    """Row numbers at [m] quantiles in [0, 1): of all rows, or of each group in turn."""
    groups = jnp.arange(len(quantiles)) % len(data.sizes)
    starts, sizes = (data.starts[groups], data.sizes[groups]) if balanced else extent(data)
    places = (quantiles * sizes).astype(jnp.int32)
    if data.weights is not None:
        ends = jnp.cumulative_sum(data.weights[data.members], include_initial=True)
        wanted = ends[starts] + quantiles * (ends[starts + sizes] - ends[starts])
        places = jnp.searchsorted(ends, wanted, "right") - 1 - starts
    return data.members[starts + jnp.clip(places, 0, sizes - 1)]


def representative_rows(data: Data, count: int, balanced: bool) -> Array:
    """[count] fixed rows that stand for the whole training set."""
    return rows_at(data, (jnp.arange(count) + 0.5) / count, balanced)


def draw(key: Array, data: Data, size: int, balanced: bool) -> Batch:
    """Draws rows with replacement: from each group in turn if `balanced`."""
    rows = rows_at(data, jax.random.uniform(key, (size,)), balanced)
    return Batch(rows, data.x[rows], data.groups[rows])


def draw_pairs(
    key: Array,
    data: Data,
    size: int,
    balanced: bool,
    embeddings: Array | None = None,
    neighbors: int = 0,
    cross_group_share: ArrayLike = 0.0,
) -> Batch:
    """Draws anchors as `draw` does, and a partner for each.

    Args:
        key: For this step.
        data: The training set.
        size: How many anchors.
        balanced: As for `draw`.
        embeddings: [n, d] recent embeddings of all rows. With them a partner is a near neighbor,
            and without them the anchor itself.
        neighbors: It is one of about this many nearest.
        cross_group_share: Chance that it is sought in the other groups.
    """
    anchor_key, partner_key = jax.random.split(key)
    partners = anchors = draw(anchor_key, data, size, balanced).rows
    if embeddings is not None and neighbors:
        partners = _near_neighbors(
            partner_key, anchors, embeddings, data.groups, neighbors, cross_group_share
        )
    rows = jnp.concatenate([anchors, partners])
    return Batch(rows, data.x[rows], data.groups[rows])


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
    # This is argmax, but five times as fast on a CPU, where XLA vectorizes only plain reductions.
    is_best = similarity == similarity.max(1, keepdims=True)
    first = jnp.where(is_best, jnp.arange(size, dtype=jnp.float32), size - 1).min(1)
    nearest = pool[first.astype(jnp.int32)]
    return jnp.where((groups[nearest] != groups[anchors]) == crosses[:, 0], nearest, anchors)
