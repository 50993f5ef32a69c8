"""Survey weights, and how many equal rows they are worth in a test."""

from typing import Any

import numpy as np
import pandas as pd

from fairjax.errors import InputError
from fairjax.schema import columns, containers

_LEAST = 1e-9  # Of the mean weight. It stands in for zero, so that no share is 0 / 0.


def checked(sample_weight: Any, rows: int) -> np.ndarray:
    """[rows] weights with a mean of one; all one for None."""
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
        raise InputError(
            f"The weight {what} is {weights[is_valid.argmin()]} in row {is_valid.argmin()} "
            "(counted from 0). Give every row a number, zero or more, and some more than zero."
        )
    weights = weights / weights.max()
    return np.maximum(weights / weights.mean(), _LEAST)


def without_weights(x: Any, sample_weight: Any) -> tuple[Any, Any]:
    """A table less its column of weights; and the weights, as given or from the column named."""
    if not isinstance(x, pd.DataFrame) or sample_weight is None:
        return x, sample_weight
    if isinstance(sample_weight, str):
        sample_weight = x[columns.find(sample_weight, x.columns, "The table")]
    return x.drop(columns=[getattr(sample_weight, "name", None)], errors="ignore"), sample_weight


def effective_rows(weights: np.ndarray, codes: np.ndarray | None = None, count: int = 0) -> Any:
    """Kish's effective sample size of [n] weights; or with [n] codes, that of each code's."""
    if codes is None:
        return weights.sum() ** 2 / np.square(weights).sum()
    totals, squares = (np.bincount(codes, weights**power, count) for power in (1, 2))
    return np.divide(totals**2, squares, out=np.zeros(len(totals)), where=squares > 0)


def effective_sizes(totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """[groups] sample sizes for tests of rates, from [clusters, groups] sums of w and of w².

    It is Kish's, or the least of Korn and Graubard's (1998) for any cluster if that is smaller, as
    it is where the heavy rows gather in one cluster.
    """
    whole, all_squares = totals.sum(0), squares.sum(0)
    rates = totals / whole
    variances = (squares * (1 - rates) ** 2 + (all_squares - squares) * rates**2) / whole**2
    kish = whole**2 / all_squares
    is_telling = np.minimum(rates, 1 - rates) * kish >= 1
    own = np.divide(rates * (1 - rates), variances, out=0 * rates + np.inf, where=is_telling)
    return np.minimum(kish, own.min(0))


def resampled(weights: np.ndarray, count: int) -> np.ndarray:
    """[count] rising row numbers, in which each row stands in proportion to its weight."""
    ends = np.cumsum(weights)
    return ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)
