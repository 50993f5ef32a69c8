"""The unit "person": noise on how many people have each pair of items, each person weighing 1."""

import dataclasses
import math

import numpy as np
from scipy import sparse

from fairjax.errors import InputError
from fairjax.privacy.noise import Noise, gaussian_deviation

_MOST_ITEMS = 3000
_GRID = 1 << 24  # Shares are whole multiples of its inverse, so that sums and noise are exact.


@dataclasses.dataclass(frozen=True)
class NoisyShares:
    """The sum of people's shares in every pair of items, plus noise of this standard deviation."""

    deviation: float


def check_size(n: int) -> None:
    """Refuses more items than all pairs can be held for. No ε would help."""
    if n > _MOST_ITEMS:
        raise InputError(
            f"Every pair of items gets noise, at any ε, and {n:,} items have too many pairs to "
            f"hold. List at most {_MOST_ITEMS:,}, such as categories in place of products."
        )


def release(
    noise: Noise, holdings: sparse.csr_array, epsilon: float, delta: float
) -> tuple[NoisyShares, np.ndarray]:
    """Releases how much each pair of items goes together, so that any one person stays hidden.

    A person with p pairs gives each 1 / √p under Gaussian noise, and with no δ 1 / p under Laplace
    noise. Either way, all that they add has length 1 at most: in L2 and in L1, respectively.

    Args:
        noise: The source of randomness.
        holdings: [people, items] ones, where a person has an item.
        epsilon: The privacy loss.
        delta: The δ of (ε, δ)-differential privacy. Above zero, the noise is Gaussian.

    Returns:
        The channel, and the noisy sum of shares for each pair of `np.triu_indices`.
    """
    basket_sizes, size_of_person = np.unique(np.diff(holdings.indptr), return_inverse=True)
    pair_counts = [max(math.comb(size, 2), 1) for size in basket_sizes.tolist()]
    # Shares are rounded down, so that no length exceeds 1.
    shares = np.array([math.isqrt(_GRID**2 // p) if delta else _GRID // p for p in pair_counts])
    sums = (holdings.T @ holdings.multiply(shares[size_of_person, None])).toarray()
    sums = sums[np.triu_indices(len(sums), 1)]
    if delta:
        deviation = gaussian_deviation(epsilon, delta)
        sums += noise.gaussian(len(sums), deviation * _GRID)
    else:
        deviation = math.sqrt(2) / epsilon
        sums += noise.laplace(len(sums), _GRID / epsilon)
    return NoisyShares(deviation), sums / _GRID
