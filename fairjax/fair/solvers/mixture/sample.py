"""The rows as EM sees them: in blocks of one group each, so that every shape is fixed."""

from typing import NamedTuple

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data
from fairjax.fair.solvers.mixture.features import Features

_LARGEST_BLOCK = 256


class Sample(NamedTuple):
    """Rows in b blocks of m. A group's last block is padded with rows of weight zero.

    Attributes:
        rows: [b, m] row numbers in the training set.
        groups: [b] the group of each block.
        weights: [b, m] which sum to the number of rows.
        numbers: [b, m, d] the rows' components.
        errors: [b, m, d, d] the covariances of their errors, if any row has a blank number.
        indicators: [b, m, levels] of the categories.
    """

    rows: AnyArray
    groups: AnyArray
    weights: AnyArray
    numbers: AnyArray
    errors: AnyArray | None
    indicators: AnyArray


def of_rows(data: Data, rows: np.ndarray, features: Features) -> Sample:
    """Reads some rows of a training set.

    Args:
        data: The training set, on the host.
        rows: Their row numbers.
        features: How to read them.

    Returns:
        The rows in blocks, in float32.
    """
    x = data.x[rows].astype(float)
    numbers, errors = features.components(x)
    groups = _with_missing_drawn(numbers, data.groups[rows], data.is_known_group)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] + 1e-6

    sizes = np.bincount(groups)
    size = int(np.clip(len(rows) // (8 * np.count_nonzero(sizes)), 8, _LARGEST_BLOCK))
    members = (np.flatnonzero(groups == group) for group in np.flatnonzero(sizes))
    padded = [np.append(places, np.full(-len(places) % size, -1)) for places in members]
    places = np.concatenate(padded).reshape(-1, size)
    return Sample(
        rows=rows[places],
        groups=groups[places[:, 0]],
        weights=(weights[places] * (places >= 0) / weights.mean()).astype(np.float32),
        numbers=numbers[places].astype(np.float32),
        errors=None if errors is None else errors.astype(np.float32)[places],
        indicators=features.indicators(x)[places].astype(np.float32),
    )


def completed(sample: Sample, data: Data, covariance: np.ndarray) -> Sample:
    """Fills the blanks in for the search from many starts, which can't afford a solve for each row.

    Each row's numbers become their expected values under one normal distribution. Rows that are
    mostly filled in then lie in a heap, and so count for little.

    Args:
        sample: From `of_rows`.
        data: The training set.
        covariance: [d, d] of all rows' components.

    Returns:
        A sample without errors.
    """
    if sample.errors is None:
        return sample
    variances, axes = np.linalg.eigh(covariance)
    covariance = (axes * variances.clip(0.02)) @ axes.T  # With blanks it may not be positive.
    solved = np.linalg.solve(covariance + sample.errors, sample.numbers[..., None])[..., 0]
    weights = sample.weights * (1.001 - np.isnan(data.x[sample.rows]).mean(-1)) ** 2
    return sample._replace(
        weights=(weights * sample.weights.sum() / weights.sum()).astype(np.float32),
        numbers=(solved @ covariance).astype(np.float32),
        errors=None,
    )


def _with_missing_drawn(
    numbers: np.ndarray, groups: np.ndarray, is_known_group: np.ndarray
) -> np.ndarray:
    """Rows with no group are no group to align, so each is drawn into one, by its numbers."""
    is_known = is_known_group[groups]
    if is_known.all() or not is_known.any():
        return groups
    names, codes = np.unique(groups[is_known], return_inverse=True)
    sizes = np.bincount(codes)
    means = array_api.segment_sum(numbers[is_known], codes, len(names)) / sizes[:, None]
    residuals = numbers[is_known] - means[codes]
    covariance = (residuals.T @ residuals + np.eye(numbers.shape[1])) / len(residuals)
    # Linear discriminant analysis, and Gumbel noise for a draw from its posteriors.
    slopes = np.linalg.solve(covariance, means.T)
    logits = numbers @ slopes - np.vecdot(means, slopes.T) / 2 + np.log(sizes)
    drawn = names[np.argmax(logits + np.random.default_rng(0).gumbel(size=logits.shape), 1)]
    return np.where(is_known, groups, drawn)
