"""Whether the groups' measurements are shifted, judged without labels."""

from typing import Any

import numpy as np
import pandas as pd
import threadpoolctl

from fairjax.fair import classics

LEAST = 0.1  # The smallest result of `measure` that is worth leaving k-means for.

_ROWS, _RESTARTS, _ROUNDS = 4000, 4, 4


def measure(x: np.ndarray, groups: np.ndarray, k: int) -> float:
    """The share of the k-means cost of [n, p] rows that goes when each group may have an offset.

    The share of the variance that the groups explain would not do: it is also large where they
    merely hold the classes unequally.
    """
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(x))[: max(_ROWS, 20 * k)]
    # On so few rows, BLAS's waiting threads would only take the cores from those of k-means.
    with threadpoolctl.threadpool_limits(1, "blas"):
        return _gain(rng, x[sample].astype(float), groups[sample], k)


def _gain(rng: np.random.Generator, x: np.ndarray, groups: np.ndarray, k: int) -> float:
    plain = rough_clusters(rng, x, k, _RESTARTS)
    free = len(x) - k - len(np.unique(groups)) + 1
    if free < 1 or plain.inertia_ < 1e-6 * len(x):
        return 0.0

    def offset_from(fitted: np.ndarray | float) -> np.ndarray:
        return x - pd.DataFrame(x - fitted).groupby(groups).transform("mean").to_numpy()

    found = rough_clusters(rng, offset_from(0.0), k, _RESTARTS)
    for _ in range(_ROUNDS):
        centers = found.cluster_centers_
        found = rough_clusters(rng, offset_from(centers[found.labels_]), k, 1, centers)
    # Each cost is over its degrees of freedom, since offsets gain something by chance.
    return max(1 - found.inertia_ / free / (plain.inertia_ / (len(x) - k)), 0.0)


def explained(shift: float) -> str:
    """The choice that this result of `measure` leads to, and its reason."""
    gain = f"giving each group its own offset lowers the k-means cost by {shift:.0%}"
    if shift >= LEAST:
        return (
            f"The groups' measurements are shifted against each other: {gain}. So the groups were "
            "aligned, and then clustered."
        )
    return (
        f"The groups' measurements are hardly shifted against each other: {gain}, which is under "
        f"{LEAST:.0%}. So the clusters stay near those of k-means."
    )


def rough_clusters(
    rng: np.random.Generator, x: np.ndarray, k: int, restarts: int, init: np.ndarray | None = None
) -> Any:
    """K-means that is only a step on the way, and so may leave a cluster empty in silence."""
    return classics.kmeans(x, k, restarts, rng.integers(2**31), init)
