"""A training set as arrays, which is all that a solver or a trainer sees of the user's rows."""

from typing import Any, NamedTuple

import jax
import numpy as np

from fairjax.fair.array_api import AnyArray
from fairjax.images.pixels import unit_pixels

_LEAST_SAMPLED = 32  # Of each group's rows.


class Layout(NamedTuple):
    """What each of the p entries of a prepared row stands for.

    Attributes:
        columns: [p] the index of the table's column that the entry came from.
        in_category: [p] whether it indicates a level. It is then above zero for that level.
        in_vector: [p] whether it is part of an embedding, whose entries share one scale.
        zeros: [p] for a number, the z-score of the value zero.
        cuts: [p, most] for a number, the z-scores at which bands may start; padded with infinity.
        in_spelling: [p] whether it tells how a text is spelled, and not what it means.
    """

    columns: AnyArray
    in_category: AnyArray
    in_vector: AnyArray
    zeros: AnyArray
    cuts: AnyArray | None = None
    in_spelling: AnyArray | None = None

    @classmethod
    def of_vector(cls, size: int) -> "Layout":
        """Returns the layout of rows that are one embedding of this size."""
        return cls(np.zeros(size, int), np.zeros(size, bool), np.ones(size, bool), np.zeros(size))


class Earlier(NamedTuple):
    """An earlier model's clusters, for a fit to start from.

    Attributes:
        clusters: [n] the cluster that the earlier model gives each row.
        means: [k, p] the mean of each cluster's prepared rows.
    """

    clusters: AnyArray
    means: AnyArray


class Streamed(NamedTuple):
    """One step's pictures from the whole set, as the loader hands them over.

    Attributes:
        pixels: [m, h, w, c] uint8, in the shape that the user gave. Any past the batch size only
            make the batch divide among the devices.
        groups: [m] their group indices.
    """

    pixels: AnyArray
    groups: AnyArray


class Data(NamedTuple):
    """A training set. It has no place for labels.

    Attributes:
        x: [n, ...] prepared inputs. For a method that places a row by what it has, a blank is NaN.
        groups: [n] group indices.
        members: [n] row numbers, group by group and shuffled within each.
        starts: [groups] where each group starts among the members.
        sizes: [groups] rows in each group.
        start: What the method's `start` made of the rows on the host.
        weights: [n] survey weights with a mean of one, if the rows have any.
        layout: Of a table's or an array's rows.
        views: [n, count, p] a frozen backbone's features of random views of each row, if cached.
        attributes: [groups, attributes, values] indicators of the value that each group has of
            each sensitive attribute, and zeros where it has none. Unless attributes are balanced
            separately there is one, whose values are the groups.
        like: An earlier model's clusters, for the fit to start from.
        blanks: [n, p] where `x` is NaN, or None if it never is.
        sampled_rows: [n] the rows' numbers in the whole set, if they are only a sample of it.
        streamed: For such a sample, the pictures that the next step trains on.
    """

    x: AnyArray
    groups: AnyArray
    members: AnyArray
    starts: AnyArray
    sizes: AnyArray
    start: Any = None
    weights: AnyArray | None = None
    layout: Layout | None = None
    views: AnyArray | None = None
    attributes: AnyArray = None
    like: Earlier | None = None
    blanks: AnyArray | None = None
    sampled_rows: AnyArray | None = None
    streamed: Streamed | None = None

    @property
    def is_known_group(self) -> AnyArray:
        """[groups] False for an index that only gathers the rows whose group is missing."""
        return self.attributes.any(-1).all(-1)


def make_data(
    x: np.ndarray,
    groups: np.ndarray,
    num_groups: int,
    weights: np.ndarray | None = None,
    attributes: np.ndarray | None = None,
) -> Data:
    """Indexes prepared inputs by their groups, in an order that is the same for every seed.

    Args:
        x: [n, ...] prepared inputs.
        groups: [n] indices below `num_groups`.
        num_groups: The number of groups.
        weights: [n] survey weights with a mean of one.
        attributes: `Data.attributes`. By default every index is a group.

    Returns:
        The training set, as NumPy arrays.
    """
    # The legacy generator never changes, so a run resumes on the same order after an upgrade.
    members = np.lexsort((np.random.RandomState(0).permutation(len(groups)), groups))
    sizes = np.bincount(groups, minlength=num_groups)
    x = np.asarray(x)
    return Data(
        x=x,
        groups=groups.astype(np.int32),
        members=members.astype(np.int32),
        starts=(np.cumsum(sizes) - sizes).astype(np.int32),
        sizes=sizes.astype(np.int32),
        weights=None if weights is None else weights.astype(np.float32),
        attributes=np.eye(num_groups, dtype=np.float32)[:, None]
        if attributes is None
        else attributes,
        blanks=np.isnan(x) if x.ndim == 2 and np.isnan(x.min()) else None,
    )


def rows_by_turns(data: Data, most: int) -> np.ndarray:
    """Picks a sample in which the groups are as equally represented as they can be.

    Args:
        data: A training set on the host.
        most: The largest size of the sample.

    Returns:
        Row numbers, taken from each group in turn, so that any first part is such a sample too.
    """
    ranks = np.arange(len(data.members)) - data.starts[data.groups[data.members]]
    return data.members[np.argsort(ranks, kind="stable")[:most]]


def stratified_sample(groups: np.ndarray, size: int) -> np.ndarray:
    """Picks about `size` row numbers, the same for every seed, with each group at its share."""
    shuffled = np.random.RandomState(0).permutation(len(groups))  # This generator never changes.
    counts = np.maximum(np.bincount(groups) * size // len(groups), _LEAST_SAMPLED)
    parts = [shuffled[groups[shuffled] == group][:count] for group, count in enumerate(counts)]
    return np.sort(np.concatenate(parts)).astype(np.int32)


def prepared_pixels(images: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """Brings [n, h, w, c] images to an encoder's shape, and to values from -0.5 to 0.5."""
    pixels = unit_pixels(images)
    if pixels.shape[1:] != shape:
        pixels = jax.image.resize(pixels, (len(pixels), *shape), "linear")
    return pixels - 0.5
