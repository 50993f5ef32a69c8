"""How much more often two items go together than their popularity explains.

Raw counts would only rank items by popularity. With E the count that two items' totals lead one
to expect, their association is (count - E) / √E, and a tree is built on its positive part.
"""

import numpy as np
from scipy import special
from scipy.spatial import distance

# The typical size of the part of an association that the two items' other associations foretell.
_PRIOR_STRENGTH = 0.4
# How much of the posterior's deviation counts in the mean of the positive part.
_UNCERTAINTY_SHARE = 0.35
_FIT_PAIRS = 100_000


def exact(counts: np.ndarray) -> np.ndarray:
    """Computes the positive part of each association from true counts.

    Args:
        counts: [pairs] number of people who have both items, for each pair of `np.triu_indices`.

    Returns:
        [pairs] associations, zero or more.
    """
    expected = _expected_counts(distance.squareform(counts).sum(1) + 1e-9)
    return np.maximum(counts - expected, 0) / np.sqrt(expected)


def estimated(noisy: np.ndarray, deviation: float) -> np.ndarray:
    """Estimates the positive part of each association from noisy sums, under a normal model.

    Args:
        noisy: [pairs] released sums, for each pair of `np.triu_indices`.
        deviation: The standard deviation of the noise in each sum.

    Returns:
        [pairs] posterior means, zero or more, up to a common factor.
    """
    if not len(noisy):
        return noisy
    totals = distance.squareform(noisy).sum(1)
    # Totals below their noise can't be told apart, so they are lifted smoothly to about that size.
    total_deviation = deviation * np.sqrt(len(totals))
    expected = _expected_counts((totals + np.hypot(totals, 2 * total_deviation)) / 2)
    residuals = noisy - expected

    # A true residual's variance is taken to be E times a dispersion, which is fitted on a grid.
    stride = len(noisy) // _FIT_PAIRS + 1

    def deviance(dispersion: float) -> float:
        variances = dispersion * expected[::stride] + deviation**2
        return np.sum(np.log(variances) + residuals[::stride] ** 2 / variances)

    signal_variance = min(np.geomspace(1e-3, 1e3, 61), key=deviance) * expected
    reliability = signal_variance / (signal_variance + deviation**2)
    observed = residuals / np.sqrt(signal_variance)

    # Items that go with the same others tend to go together.
    prior = _two_steps(reliability * observed) / (_two_steps(reliability) + 1e-30) ** 0.25
    prior *= _PRIOR_STRENGTH / np.sqrt(np.average(prior**2, weights=reliability) + 1e-300)
    mean = prior + reliability * (observed - prior)
    spread = _UNCERTAINTY_SHARE * np.sqrt(1 - reliability) + 1e-6
    # The mean of the positive part of a normal variable.
    z = mean / spread
    return np.maximum(mean * special.ndtr(z) + spread * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), 0)


def _expected_counts(totals: np.ndarray) -> np.ndarray:
    """[pairs] E, from each item's total."""
    return distance.squareform(np.outer(totals, totals) / totals.sum(), checks=False)


def _two_steps(values: np.ndarray) -> np.ndarray:
    """[pairs] the sum, over all third items, of the product of a pair's two values with it."""
    matrix = distance.squareform(values)
    return distance.squareform(matrix @ matrix, checks=False)
