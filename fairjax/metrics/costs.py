"""How closely each group's members lie to their clusters' means, in encoded features."""

from typing import Any

import numpy as np
import scipy

from fairjax.errors import InputError
from fairjax.metrics import uncertainty
from fairjax.metrics.rule import LEAST_GROUP

_ROWS_AT_ONCE = 1 << 14


def checked(features: Any, rows: int) -> np.ndarray:
    """[rows, p] finite numbers, or an error."""
    x = np.asarray(features)
    if x.dtype.kind not in "biuf" or not x.size or len(np.atleast_1d(x)) != rows:
        raise InputError(
            f"features has shape {x.shape} and type {x.dtype}. Give numbers for each of the "
            f"{rows} rows, such as model.prepare(x)."
        )
    if not np.isfinite([x.min(), x.max()]).all():
        raise InputError("features has a NaN or an infinite value. Fill it in.")
    return x.reshape(rows, -1).astype(np.result_type(x, np.float32), copy=False)


def of_rows(x: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """[n] squared distances of [n, p] rows from their clusters' means."""
    k, starts = clusters.max() + 1, range(0, len(x), _ROWS_AT_ONCE)
    parts = [(x[i : i + _ROWS_AT_ONCE], clusters[i : i + _ROWS_AT_ONCE]) for i in starts]
    sums = sum(scipy.sparse.eye_array(k, format="csc")[:, own] @ rows for rows, own in parts)
    means = sums / np.maximum(np.bincount(clusters), 1)[:, None]
    return np.concatenate([np.square(rows - means[own]).sum(1) for rows, own in parts])


def compare(costs: np.ndarray, groups: np.ndarray, names: list[Any]) -> dict[str, Any]:
    """The findings "cost_ratio", of all groups, and "costliest", among those that can be judged."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, costs) / np.maximum(sizes, 1)
    found: dict[str, Any] = {"cost_ratio": None, "costliest": None}
    if (is_spread := means > 1e-12 * means.max()).all():
        found["cost_ratio"] = float(means.max() / means.min())
    if len(large := np.flatnonzero((sizes >= LEAST_GROUP) & is_spread)) > 1:
        variances = np.bincount(groups, np.square(costs - means[groups]))[large] / sizes[large] ** 2
        own, logs = means[large], np.log(means[large])
        scores = (own[:, None] - own) / np.sqrt(variances[:, None] + variances + 1e-12 * own**2)
        limit = scipy.special.ndtri(1 - 2 * uncertainty.TAIL / (len(large) * (len(large) - 1)))
        # The widest gap of those that are beyond chance, if any is.
        gaps = (logs[:, None] - logs) + 1000 * (scores > limit)
        high, low = np.unravel_index(gaps.argmax(), gaps.shape)
        found["costliest"] = {
            "group": names[large[high]],
            "best_group": names[large[low]],
            "ratio": float(np.exp(logs[high] - logs[low])),
            "beyond_chance": bool(scores[high, low] > limit),
        }
    return found
