"""The unit "event": discrete Laplace noise on the count of every pair, the empty ones too."""

import dataclasses
import math

import numpy as np

from fairjax.hierarchy.topology import DENSE_NODES, pair_count
from fairjax.privacy.noise import Noise

_MOST_EVENTS = 1 << 28  # Of one pair. Up to here, the readers' sums are exact.
# A large graph's threshold keeps the expected number of false ties under both of these.
_MOST_FALSE_TIES_A_NODE = 10
_MOST_FALSE_TIES = 2_000_000


@dataclasses.dataclass(frozen=True)
class NoisyCounts:
    """Each pair's count plus discrete Laplace noise, released if it reaches a threshold.

    Attributes:
        rate: The chance of noise z falls off as exp(-rate |z|). It is the privacy loss of an event.
        threshold: The least noisy count that is released.
    """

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
        """Computes how likely each output is, given a pair's true count.

        Args:
            values: [values] noisy counts, where 0 means that the pair is left out.
            weights: [weights] true counts.

        Returns:
            [values, weights] log chances.
        """
        # For a whole t of 0 or more, noise reaches t with chance exp(-rate t) / (1 + exp(-rate)).
        log_norm = math.log1p(math.exp(-self.rate))
        shortfall = self.threshold - weights
        if_left_out = np.where(
            shortfall > 0,
            np.log1p(-np.exp(-self.rate * np.maximum(shortfall, 1) - log_norm)),
            self.rate * (shortfall - 1) - log_norm,
        )
        distances = np.abs(values[:, None] - weights)
        if_released = math.log(math.tanh(self.rate / 2)) - self.rate * distances
        return np.where(values[:, None] > 0, if_released, if_left_out)


def plan(n: int, rate: float) -> NoisyCounts:
    """Chooses, from public facts alone, the lowest threshold whose false ties can be held.

    Args:
        n: The number of nodes.
        rate: The privacy loss for one event.

    Returns:
        The channel of noisy counts.
    """
    if n <= DENSE_NODES:
        return NoisyCounts(rate, 1)
    most_false_ties = min(_MOST_FALSE_TIES_A_NODE * n, _MOST_FALSE_TIES)
    excess = pair_count(n) / most_false_ties / (1 + math.exp(-rate))  # At a threshold of 0.
    return NoisyCounts(rate, max(math.ceil(math.log(excess) / rate), 1))


def release(
    noise: Noise, ties: np.ndarray, weights: np.ndarray, n: int, rate: float
) -> tuple[NoisyCounts, np.ndarray, np.ndarray]:
    """Releases the pairs whose noisy counts reach the threshold, so that any one event is hidden.

    Args:
        noise: The source of randomness.
        ties: [m] numbers of the pairs that have a weight, as `pair_numbers` gives them.
        weights: [m] their events. A fraction is dropped, or it would show through whole noise.
        n: The number of nodes.
        rate: The privacy loss for one event.

    Returns:
        The channel, the ascending numbers of the pairs that pass, and their noisy counts.
    """
    channel = plan(n, rate)
    counts = np.minimum(weights, _MOST_EVENTS).astype(np.int64)
    has_events = counts > 0
    ties = ties[has_events]
    counts = counts[has_events]
    noisy_counts = counts + noise.laplace(len(counts), 1 / rate)
    passes = noisy_counts >= channel.threshold
    # Of the empty pairs, only those that would pass are drawn. Noise that has reached the threshold
    # goes on from there as a geometric.
    false_ties = noise.scatter(pair_count(n), channel.false_chance)
    false_ties = false_ties[~np.isin(false_ties, ties, assume_unique=True)]
    false_counts = channel.threshold + noise.geometric(len(false_ties), 1 / rate)
    numbers = np.concatenate([ties[passes], false_ties])
    values = np.concatenate([noisy_counts[passes], false_counts])
    order = np.argsort(numbers)  # Or the true ties would stand first.
    return channel, numbers[order], values[order]
