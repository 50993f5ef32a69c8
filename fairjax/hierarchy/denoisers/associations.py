"""How much more often two items go together than their popularity explains.

Raw counts would only rank items by popularity. With E the count that two items' totals lead one
to expect, their association is (count - E) / √E, and a tree is built on its positive part.
"""

import numpy as np
from scipy import special
from scipy.spatial import distance

_BORROWED = 0.4  # How much of an association the two items' other associations foretell.
_DOUBT = 0.35  # The weight of what stays unknown, in the mean of the positive part.


def exact(counts: np.ndarray) -> np.ndarray:
    """The positive associations of the pairs of `np.triu_indices`, from their true counts."""
    expected = _expected(distance.squareform(counts).sum(1) + 1e-9)
    return np.maximum(counts - expected, 0) / np.sqrt(expected)


def estimated(noisy: np.ndarray, deviation: float) -> np.ndarray:
    """Their posterior means, from sums with noise of this standard deviation."""
    if not len(noisy):
        return noisy
    totals = distance.squareform(noisy).sum(1)
    blur = deviation * np.sqrt(len(totals))  # Totals below it can't be told apart.
    expected = _expected((totals + np.hypot(totals, 2 * blur)) / 2)
    residuals = noisy - expected

    def misfit(dispersion: float) -> float:
        variances = dispersion * expected[::stride] + deviation**2
        return np.sum(np.log(variances) + residuals[::stride] ** 2 / variances)

    stride = len(noisy) // 100_000 + 1
    signal = min(np.geomspace(1e-3, 1e3, 61), key=misfit) * expected
    trust, seen = signal / (signal + deviation**2), residuals / np.sqrt(signal)
    # Items that go with the same others tend to go together.
    prior = _two_steps(trust * seen) / (_two_steps(trust) + 1e-30) ** 0.25
    prior *= _BORROWED / np.sqrt(np.average(prior**2, weights=trust) + 1e-300)
    mean, spread = prior + trust * (seen - prior), _DOUBT * np.sqrt(1 - trust) + 1e-6
    z = mean / spread
    return np.maximum(mean * special.ndtr(z) + spread * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), 0)


def _expected(totals: np.ndarray) -> np.ndarray:
    return distance.squareform(np.outer(totals, totals) / totals.sum(), checks=False)


def _two_steps(values: np.ndarray) -> np.ndarray:
    matrix = distance.squareform(values)
    return distance.squareform(matrix @ matrix, checks=False)
