"""Survey weights, and how many equal rows they are worth in a test."""

from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import InputError
from fairjax.schema import columns, containers

_LEAST_WEIGHT = 1e-9  # Relative to the mean. It stands in for zero, so that no share is 0 / 0.


def checked(sample_weight: Any, rows: int) -> np.ndarray:
    """Checks and normalizes survey weights.

    Args:
        sample_weight: [rows] weights in any container, or None for equal weights.
        rows: The number of rows that is expected.

    Returns:
        [rows] positive weights with a mean of one.

    Raises:
        InputError: If the shape is wrong, a weight is negative or no number, or all are zero.
    """
    if sample_weight is None:
        return np.ones(rows)
    values = containers.as_column(sample_weight)
    what = repr(values.name) if getattr(values, "name", None) else "sample_weight"
    if np.shape(values) != (rows,):
        raise InputError(
            f"{what} has shape {np.shape(values)}. Give a weight to each of {rows} rows."
        )
    weights = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not (is_valid.all() and weights.any()):
        row = is_valid.argmin()
        raise InputError(
            f"The weight {what} is {weights[row]} in row {row} (counted from 0). Give every row a "
            "number, zero or more, and some more than zero."
        )
    weights = weights / weights.max()  # So that their sum can't overflow.
    return np.maximum(weights / weights.mean(), _LEAST_WEIGHT)


def without_weights(x: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Takes the column of weights out of a table, so that it is no feature.

    Args:
        x: The data. Anything but a DataFrame is left as it is.
        sample_weight: The weights, the name of their column, or None.

    Returns:
        The data without that column, and the weights.
    """
    if not isinstance(x, pd.DataFrame) or sample_weight is None:
        return x, sample_weight
    if isinstance(sample_weight, str):
        sample_weight = x[columns.find(sample_weight, x.columns, "The table")]
    return x.drop(columns=[getattr(sample_weight, "name", None)], errors="ignore"), sample_weight


def effective_rows(weights: np.ndarray, codes: np.ndarray | None = None, count: int = 0) -> Any:
    """Gives Kish's effective sample size, (Σ w)² / Σ w².

    Args:
        weights: [n] weights.
        codes: [n] indices of subsets, to get a size for each subset.
        count: The least number of subsets.

    Returns:
        One size; or with codes, one for each subset, which is 0 if it is empty.
    """
    if codes is None:
        return weights.sum() ** 2 / np.square(weights).sum()
    totals = np.bincount(codes, weights, count)
    squares = np.bincount(codes, weights**2, count)
    return np.divide(totals**2, squares, out=np.zeros(len(totals)), where=squares > 0)


def effective_sizes(totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Gives each group's sample size for tests of its rates.

    It is Kish's, or the least of Korn and Graubard's (1998) for any cluster if that is smaller, as
    it is where the heavy rows gather in one cluster.

    Args:
        totals: [clusters, groups] sums of weights.
        squares: [clusters, groups] sums of squared weights.

    Returns:
        [groups] sizes.
    """
    group_totals = totals.sum(0)
    group_squares = squares.sum(0)
    kish = group_totals**2 / group_squares
    rates = totals / group_totals
    squared_residuals = squares * (1 - rates) ** 2 + (group_squares - squares) * rates**2
    variances = squared_residuals / group_totals**2
    # A rate within one row of none or of all says nothing of its variance.
    is_informative = np.minimum(rates, 1 - rates) * kish >= 1
    korn_graubard = np.divide(
        rates * (1 - rates), variances, out=np.full_like(rates, np.inf), where=is_informative
    )
    return np.minimum(kish, korn_graubard.min(0))


def resampled(weights: np.ndarray, count: int) -> np.ndarray:
    """Resamples rows systematically, with no randomness.

    Args:
        weights: [n] weights.
        count: How many rows to draw.

    Returns:
        [count] rising row numbers, in which each row stands in proportion to its weight.
    """
    ends = np.cumsum(weights)
    return ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)
