"""The mean of an outcome in each cluster, allowing for rows that are in the wrong one.

Where classes overlap, each cluster holds members of the others, and the clusters' plain means lie
too close together. The BCH method undoes that mixing (Bolck, Croon and Hagenaars, 2004; Vermunt,
2010). It assumes that the outcome depends on the features only through the class.
"""

from typing import NamedTuple

import numpy as np

from fairjax.metrics import uncertainty
from fairjax.metrics.uncertainty import Bounded

_LEAST_CLASS = 0.65  # A class's expected size over that of its cluster.
_LEAST_SINGULAR_VALUE = 0.2  # Under it, undoing the mixing would do little but magnify errors.


class Sample(NamedTuple):
    """The rows whose outcome is known.

    Attributes:
        clusters: [n] cluster indices.
        weights: [n] survey weights.
        k: The number of clusters.
    """

    clusters: np.ndarray
    weights: np.ndarray
    k: int

    def sums(self, values: np.ndarray | float, power: int = 1) -> np.ndarray:
        """Returns each cluster's sum of values, times a power of the weights."""
        return np.bincount(self.clusters, values * self.weights**power, self.k)


def unmixing(sample: Sample, posteriors: np.ndarray) -> np.ndarray:
    """Gives the BCH weights: the inverse of D, where D[t, s] = P(cluster s | class t).

    Args:
        sample: The rows.
        posteriors: [n, k] their probabilities of each class, under a mixture.

    Returns:
        [k, k] what a member of each cluster counts for in each class. It is the identity if the
        classes overlap too much to be told apart.
    """
    weights = np.eye(sample.k)
    sizes = sample.sums(1.0)
    # A cluster that was filled up to its least size stands for no class, and is left as it is.
    used = np.flatnonzero((sizes > 0) & (sample.weights @ posteriors >= _LEAST_CLASS * sizes))
    if not len(used):
        return weights
    joint = np.array([sample.sums(posteriors[:, true_class])[used] for true_class in used])
    mixing = joint / np.maximum(joint.sum(1, keepdims=True), 1e-300)
    if np.linalg.svd(mixing, compute_uv=False).min() >= _LEAST_SINGULAR_VALUE:
        weights[np.ix_(used, used)] = np.linalg.inv(mixing)
    return weights


def means(sample: Sample, values: np.ndarray, unmixing: np.ndarray) -> Bounded:
    """Estimates an outcome's mean in each class, with a 95% interval from the sandwich variance.

    Args:
        sample: The rows.
        values: [n] numbers; or booleans, whose mean is a share.
        unmixing: [k, k] BCH weights, or the identity for the clusters as they are.

    Returns:
        [k] means and their bounds. A share's bounds are Jeffreys's, at the number of equal rows
        that would give that variance. A cluster with no rows gets a meaningless figure.
    """
    is_share = values.dtype == bool
    origin = 0 if is_share else values.mean()
    values = values.astype(float) - origin
    totals = np.maximum(sample.sums(1.0) @ unmixing, 1e-30)
    mean = sample.sums(values) @ unmixing / totals
    squares, first, second = (sample.sums(values**power, 2) @ unmixing**2 for power in range(3))
    variance = np.maximum(second - 2 * mean * first + mean**2 * squares, 0) / totals**2
    rows = totals**2 / np.maximum(squares, 1e-60)
    if not is_share:
        margin = uncertainty.margin(variance * rows, rows)
        return Bounded(origin + mean - margin, origin + mean, origin + mean + margin)

    share = mean.clip(0, 1)
    # Near nobody or everybody, a share's own variance would promise too much.
    spread = np.maximum(share * (1 - share), np.sqrt(variance) / 2)
    rows = np.where(variance > 1e-20, spread / np.maximum(variance, 1e-20), rows)
    return uncertainty.proportion(share * rows, rows)
