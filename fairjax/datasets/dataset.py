"""Rows with their groups, and the changes that an experiment makes before it splits them."""

import itertools
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from fairjax.errors import InputError


class Dataset(NamedTuple):
    """Points to cluster.

    Attributes:
        x: [n, ...] vectors or images, or a table.
        groups: [n] sensitive groups, or [n, attributes] for their combinations.
        labels: [n] true classes, for scoring only.
        origins: [n] equal for rows made from one original, which a split must keep together.
        rows: [n] each one's number in the whole set, once some have been taken.
        schema: How a table's columns were read.
    """

    x: Any
    groups: Any
    labels: Any = None
    origins: np.ndarray | None = None
    rows: np.ndarray | None = None
    schema: Any = None

    def take(self, rows: np.ndarray) -> "Dataset":
        """The given rows."""
        x = self.x[rows] if isinstance(self.x, np.ndarray) else self.x.take(rows)
        others = (None if own is None else own[rows] for own in self[1:4])
        numbers = rows if self.rows is None else self.rows[rows]
        return Dataset(x, next(others), next(others), next(others), numbers, self.schema)


def raw_folder(name: str) -> Path | None:
    """A data set's folder under $FAIRJAX_RAW_DIR, if it is there."""
    root = os.environ.get("FAIRJAX_RAW_DIR")
    return Path(root, name) if root and Path(root, name).is_dir() else None


def with_binary_labels(dataset: Dataset) -> Dataset:
    """Class 0 for the lower half of the labels and 1 for the rest: digits 0-4 against 5-9."""
    names, codes = np.unique(_labels(dataset), return_inverse=True)
    return dataset._replace(labels=(codes >= len(names) // 2).astype(np.int64))


def with_imbalance(
    dataset: Dataset, imbalance: float, max_rows: int | None, seed: int, exclusive: bool = False
) -> Dataset:
    """The paper's section 5.3: two groups of one size, whose base rates part.

    The second group has `imbalance` times as many positives as the first, and the first as many
    times more negatives, so that over both groups the classes stay equally common. With more than
    two classes the upper half are the positives. If `exclusive`, each origin keeps just one row.
    """
    if not 0 < imbalance < np.inf:
        raise InputError(f"The imbalance is {imbalance}. Give a ratio above zero, such as 4.")
    groups, labels = np.asarray(dataset.groups), _labels(dataset)
    if len(np.unique(groups)) != 2 or len(np.unique(labels)) < 2:
        raise InputError(
            "An imbalance needs two groups, and two classes or more. Leave config.data.imbalance "
            "out."
        )
    rng = np.random.default_rng(seed)
    if len(np.unique(labels)) > 2:
        labels = _labels(with_binary_labels(dataset))
    if exclusive and dataset.origins is not None:
        # Each origin's rows race, and the one in its class's own group tends to win.
        speeds = np.where((groups == np.unique(groups)[1]) == labels, imbalance, 1)
        order = np.argsort(rng.exponential(1 / speeds))
        return dataset.take(np.sort(order[np.unique(dataset.origins[order], return_index=True)[1]]))
    pairs = itertools.product(np.unique(groups), np.unique(labels))
    cells = [np.flatnonzero((groups == group) & (labels == label)) for group, label in pairs]
    shares = np.array([imbalance, 1, 1, imbalance]) / (2 + 2 * imbalance)
    rows = min(*([len(cell) for cell in cells] / shares), max_rows or np.inf)
    counts = np.floor(rows * shares + 1e-9).astype(int)
    if not counts.all():
        raise InputError(f"An imbalance of {imbalance:g} leaves a class no row. Give a milder one.")
    kept = [rng.choice(cell, n, replace=False) for cell, n in zip(cells, counts, strict=True)]
    return dataset.take(np.sort(np.concatenate(kept)))


def subsample(dataset: Dataset, max_rows: int, seed: int = 0) -> Dataset:
    """At most so many rows, drawn without regard to their group, label or origin."""
    if max_rows < 1:
        raise InputError(f"max_rows is {max_rows}. Give a number above zero.")
    return dataset.take(np.sort(np.random.default_rng(seed).permutation(len(dataset.x))[:max_rows]))


def blur_last_group(dataset: Dataset, sigma: float) -> Dataset:
    """Makes one group harder: a Gaussian blur of `sigma` pixels on the last group by name."""
    if not 0 <= sigma < np.inf:
        raise InputError(f"The blur is {sigma}. Give a width in pixels, zero or more.")
    groups = np.asarray(dataset.groups)
    rows = groups == np.unique(groups)[-1]
    if dataset.x.ndim != 4:
        raise InputError("Only pictures can be blurred. Leave config.data.blur out.")
    x = np.array(dataset.x[:])
    sharp = x[rows].astype(np.float32)
    blurred = ndimage.gaussian_filter(sharp, sigma, mode="nearest", axes=(1, 2))
    x[rows] = blurred.round()
    return dataset._replace(x=x)


def _labels(dataset: Dataset) -> np.ndarray:
    if dataset.labels is None:
        raise InputError("Relabeling and imbalance need labels. Name them in config.data.label.")
    return dataset.labels
