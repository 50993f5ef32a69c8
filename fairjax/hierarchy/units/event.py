"""The unit "event": discrete Laplace noise on the count of every pair, the empty ones too."""

import dataclasses
import math

import numpy as np

from fairjax.hierarchy.topology import DENSE_NODES, pair_count
from fairjax.privacy.noise import Noise

_MOST_EVENTS = 1 << 28  # Of one pair. Up to here, the readers' sums are exact.
_FALSE_TIES_A_NODE, _FALSE_TIES = 10, 2_000_000


@dataclasses.dataclass(frozen=True)
class NoisyCounts:
    """Each pair's count plus noise that falls off as exp(-rate |z|), from a threshold up."""

    rate: float
    threshold: int

    @property
    def false_chance(self) -> float:
        """The chance that a pair with no events is released."""
        return math.exp(-self.rate * self.threshold) / (1 + math.exp(-self.rate))

    @property
    def heavy(self) -> float:
        """A weight that stands well clear of the noise."""
        return 24 / self.rate

    def log_likelihood(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[values, weights] log chance of each value, where 0 means that the pair is left out."""
        norm, short = math.log1p(math.exp(-self.rate)), self.threshold - weights
        left_out = np.where(
            short > 0,
            np.log1p(-np.exp(-self.rate * np.maximum(short, 1) - norm)),
            self.rate * (short - 1) - norm,
        )
        listed = math.log(math.tanh(self.rate / 2)) - self.rate * np.abs(values[:, None] - weights)
        return np.where(values[:, None] > 0, listed, left_out)


def plan(n: int, rate: float) -> NoisyCounts:
    """The lowest threshold that leaves no more false ties than can be held."""
    if n <= DENSE_NODES:
        return NoisyCounts(rate, 1)
    excess = pair_count(n) / min(_FALSE_TIES_A_NODE * n, _FALSE_TIES) / (1 + math.exp(-rate))
    return NoisyCounts(rate, max(math.ceil(math.log(excess) / rate), 1))


def release(
    noise: Noise, ties: np.ndarray, weights: np.ndarray, n: int, rate: float
) -> tuple[NoisyCounts, np.ndarray, np.ndarray]:
    """The numbers of the pairs that pass, in order, and their noisy counts.

    Args:
        noise: The source of randomness.
        ties: [m] numbers of the pairs that have a weight.
        weights: [m] their events. A fraction is dropped, or it would show through whole noise.
        n: Number of nodes.
        rate: The privacy loss for one event.
    """
    channel = plan(n, rate)
    counts = np.minimum(weights, _MOST_EVENTS).astype(np.int64)
    ties, counts = ties[counts > 0], counts[counts > 0]
    noisy = counts + noise.laplace(len(counts), 1 / rate)
    passes = noisy >= channel.threshold
    # Of the empty pairs, only those that would pass are drawn. Noise that has reached the threshold
    # goes on from there as a geometric.
    false = noise.scatter(pair_count(n), channel.false_chance)
    false = false[~np.isin(false, ties, assume_unique=True)]
    numbers = np.concatenate([ties[passes], false])
    values = np.r_[noisy[passes], channel.threshold + noise.geometric(len(false), 1 / rate)]
    order = np.argsort(numbers)  # Or the true ties would stand first.
    return channel, numbers[order], values[order]
