"""Rows with their groups, and the changes that an experiment makes before it splits them."""

import itertools
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from fairjax.errors import InputError, note

_HOLDOUT = 0.25  # The share of a user's rows that is kept out by default.
_LEAST_ROWS = 2000  # A smaller table keeps none out by default.


class Dataset(NamedTuple):
    """Points to cluster.

    Attributes:
        x: [n, ...] vectors or images, or a table.
        groups: [n] sensitive groups, or [n, attributes] for their combinations.
        labels: [n] true classes, for scoring only.
        origins: [n] the original that each row was made from. A split keeps its rows together.
        rows: [n] each row's number in the whole set, or None if this is the whole set.
        schema: How a table's columns were read.
    """

    x: Any
    groups: Any
    labels: Any = None
    origins: np.ndarray | None = None
    rows: np.ndarray | None = None
    schema: Any = None

    def take(self, rows: np.ndarray) -> "Dataset":
        """Selects the rows at these [m] positions, and records their numbers in the whole set."""

        def select(column: Any) -> Any:
            return None if column is None else column[rows]

        return Dataset(
            x=self.x[rows] if isinstance(self.x, np.ndarray) else self.x.take(rows),
            groups=select(self.groups),
            labels=select(self.labels),
            origins=select(self.origins),
            rows=rows if self.rows is None else self.rows[rows],
            schema=self.schema,
        )


def raw_folder(name: str) -> Path | None:
    """Returns the folder $FAIRJAX_RAW_DIR/`name`, or None if it does not exist."""
    root = os.environ.get("FAIRJAX_RAW_DIR")
    return Path(root, name) if root and Path(root, name).is_dir() else None


def with_binary_labels(dataset: Dataset) -> Dataset:
    """Merges the classes into two, such as the digits 0-4 against 5-9.

    Args:
        dataset: A data set with labels.

    Returns:
        The data set with the label 0 for the lower half of the sorted classes, and 1 for the rest.

    Raises:
        InputError: If the data set has no labels.
    """
    classes, codes = np.unique(_required_labels(dataset), return_inverse=True)
    return dataset._replace(labels=(codes >= len(classes) // 2).astype(np.int64))


def with_imbalance(
    dataset: Dataset, imbalance: float, max_rows: int | None, seed: int, exclusive: bool = False
) -> Dataset:
    """Resamples two groups to one size and different base rates, as in the paper's section 5.3.

    The second group gets `imbalance` times as many positives as the first, and the first gets
    `imbalance` times as many negatives as the second. So over both groups, the two classes stay
    equally common. With more than two classes, the upper half count as positives.

    Args:
        dataset: A data set with two groups, and two classes or more.
        imbalance: The ratio between the groups' base rates; above zero.
        max_rows: The most rows to keep, or None for as many as the ratio allows.
        seed: For the choice of rows.
        exclusive: Whether to keep exactly one row of each origin, if the data set has origins. The
            ratio then holds only in expectation, and `max_rows` is ignored.

    Returns:
        The chosen rows, in their original order and with their original labels.

    Raises:
        InputError: If the data set or the imbalance does not allow such a sample.
    """
    if not 0 < imbalance < np.inf:
        raise InputError(f"The imbalance is {imbalance}. Give a ratio above zero, such as 4.")
    groups = np.asarray(dataset.groups)
    labels = _required_labels(dataset)
    group_names = np.unique(groups)
    if len(group_names) != 2 or len(np.unique(labels)) < 2:
        raise InputError(
            "An imbalance needs two groups, and two classes or more. Leave config.data.imbalance "
            "out."
        )
    if len(np.unique(labels)) > 2:
        labels = with_binary_labels(dataset).labels
    rng = np.random.default_rng(seed)

    if exclusive and dataset.origins is not None:
        # An exponential race: of an origin's rows, each comes first in proportion to its rate.
        is_favored = (groups == group_names[1]) == labels
        rates = np.where(is_favored, imbalance, 1)
        finishing_order = np.argsort(rng.exponential(1 / rates))
        _, winners = np.unique(dataset.origins[finishing_order], return_index=True)
        return dataset.take(np.sort(finishing_order[winners]))

    # The strata are the first group's negatives and positives, and then the second group's.
    strata = [
        np.flatnonzero((groups == group) & (labels == label))
        for group, label in itertools.product(group_names, np.unique(labels))
    ]
    shares = np.array([imbalance, 1, 1, imbalance]) / (2 + 2 * imbalance)
    available = np.array([len(stratum) for stratum in strata])
    num_rows = min((available / shares).min(), max_rows or np.inf)
    counts = np.floor(num_rows * shares + 1e-9).astype(int)
    if not counts.all():
        raise InputError(f"An imbalance of {imbalance:g} leaves a class no row. Give a milder one.")
    chosen = [
        rng.choice(stratum, count, replace=False)
        for stratum, count in zip(strata, counts, strict=True)
    ]
    return dataset.take(np.sort(np.concatenate(chosen)))


def subsample(dataset: Dataset, max_rows: int, seed: int = 0) -> Dataset:
    """Draws rows uniformly without replacement, regardless of their group, label or origin.

    Args:
        dataset: Any data set.
        max_rows: The most rows to keep.
        seed: For the choice of rows.

    Returns:
        The chosen rows, in their original order.

    Raises:
        InputError: If `max_rows` is below 1.
    """
    if max_rows < 1:
        raise InputError(f"max_rows is {max_rows}. Give a number above zero.")
    shuffled = np.random.default_rng(seed).permutation(len(dataset.x))
    return dataset.take(np.sort(shuffled[:max_rows]))


def blur_last_group(dataset: Dataset, sigma: float) -> Dataset:
    """Makes one group harder to cluster, by blurring its images.

    Args:
        dataset: A data set of [n, h, w, c] images.
        sigma: The standard deviation of the Gaussian blur, in pixels.

    Returns:
        The data set with all images in memory, and those of the last group by name blurred.

    Raises:
        InputError: If `sigma` is negative or not finite, or the rows are not images.
    """
    if not 0 <= sigma < np.inf:
        raise InputError(f"The blur is {sigma}. Give a width in pixels, zero or more.")
    groups = np.asarray(dataset.groups)
    in_last_group = groups == np.unique(groups)[-1]
    if dataset.x.ndim != 4:
        raise InputError("Only pictures can be blurred. Leave config.data.blur out.")
    images = np.array(dataset.x[:])
    sharp = images[in_last_group].astype(np.float32)
    blurred = ndimage.gaussian_filter(sharp, sigma, mode="nearest", axes=(1, 2))
    images[in_last_group] = blurred.round()
    return dataset._replace(x=images)


def with_spoiled_groups(dataset: Dataset, missing: float, wrong: float, seed: int) -> Dataset:
    """Takes away some rows' groups and changes others', at random.

    Args:
        dataset: A data set with [n] groups.
        missing: The share of the rows whose group becomes None.
        wrong: The share of the rows that get one of the other groups.
        seed: For the choice of rows.

    Returns:
        The data set with the spoiled groups.

    Raises:
        InputError: If the shares are negative, or leave no row its group.
    """
    if min(missing, wrong) < 0 or not missing + wrong < 1:
        raise InputError(
            f"config.data.group_missing is {missing} and group_noise {wrong}. Give shares of 0 or "
            "more that add up to less than 1."
        )
    if not missing and not wrong:
        return dataset
    rng = np.random.default_rng([seed, 1])  # Apart from the draws of the split.
    names, codes = np.unique(dataset.groups, return_inverse=True)
    ranks = (rng.permutation(len(codes)) + 0.5) / len(codes)
    others = (codes + rng.integers(1, len(names), len(codes))) % len(names)
    groups = names[np.where(ranks < wrong, others, codes)]
    if missing:
        groups = groups.astype(object)
        groups[ranks > 1 - missing] = None
    return dataset._replace(groups=groups)


def _required_labels(dataset: Dataset) -> np.ndarray:
    if dataset.labels is None:
        raise InputError("Relabeling and imbalance need labels. Name them in config.data.label.")
    return dataset.labels


def to_fit(groups: np.ndarray, share: float | None, seed: int) -> np.ndarray:
    """Chooses which of a user's rows to fit on, and keeps the rest out to judge the fit.

    Args:
        groups: [n] each row's group, from 0.
        share: The share of each group to keep out, though never its last row. By default a quarter,
            or nothing in a table of under 2,000 rows.
        seed: Draws the rows.

    Returns:
        [n] whether each row is fitted on. All are, if fewer than two groups would be kept out.
    """
    if share is None:
        share = _HOLDOUT if len(groups) >= _LEAST_ROWS else 0
    sizes = np.bincount(groups)
    held_out = np.minimum(np.round(share * sizes), sizes - 1)
    if np.count_nonzero(held_out) < min(len(sizes), 2):
        if share:
            note("Too few rows of a second group would be kept out to judge on, so all are fitted.")
        return np.ones(len(groups), bool)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(groups)), groups))
    group_starts = sizes.cumsum() - sizes
    rank_in_group = order.argsort() - group_starts[groups]
    return rank_in_group >= held_out[groups]
