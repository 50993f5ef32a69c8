"""The unit "edge": randomized response on every pair or, if that would show nothing, degrees."""

import dataclasses
import math

import numpy as np

from fairjax.errors import InputError
from fairjax.hierarchy.topology import pair_count, pair_ends
from fairjax.privacy.noise import Noise

_COUNT_SHARE = 0.02  # The share of ε that buys a noisy count of the ties, if one is needed.
# The ratio of the mean degree to the noise's spectral radius from which communities can show.
# Below it, degrees gave better trees.
_VISIBLE = 1.2
_MOST_FALSE_TIES = 8_000_000
_ROUNDING_GRID = 1 << 32  # The chance of rounding a weight up is a multiple of its inverse.
# Each level adds false ties, so more levels take more ε. Each row is a least ε, and its levels.
_LEVELS = (
    (10.0, (0, *(1 << power for power in range(21)))),
    (7.0, (0, *(1 << power for power in range(9)))),
    (5.0, (0, 1, 4, 16, 64)),
    (2.9, (0, 1, 8)),
    (-math.inf, (0, 1)),
)


@dataclasses.dataclass(frozen=True)
class Responses:
    """Randomized response: a pair's true level is e^ε times as likely to come out as any other.

    Attributes:
        epsilon: The privacy loss of the responses.
        levels: The weights that can be reported, ascending from 0. Pairs at 0 are left out.
    """

    epsilon: float
    levels: tuple[int, ...]

    @property
    def false_chance(self) -> float:
        """The chance that a pair's level is changed, and so that an untied pair is released."""
        others = len(self.levels) - 1
        return others / (math.exp(self.epsilon) + others)

    @property
    def heavy(self) -> float:
        """A weight above which few levels are left."""
        return self.levels[-1] / 8

    def log_likelihood(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Computes how likely each output is, given a pair's true weight.

        Args:
            values: [values] reported levels, where 0 means that the pair is left out.
            weights: [weights] true weights.

        Returns:
            [values, weights] log chances.
        """
        levels = np.array(self.levels)
        rounding_chances = [np.interp(weights, levels, levels == value) for value in values]
        chance_of_other = self.false_chance / (len(levels) - 1)
        chance_of_same = 1 - self.false_chance
        return np.log(
            chance_of_other + np.array(rounding_chances) * (chance_of_same - chance_of_other)
        )


@dataclasses.dataclass(frozen=True)
class Degrees:
    """Each node's number of ties, plus discrete Laplace noise of this scale."""

    scale: float


def plan(n: int, epsilon: float) -> Responses:
    """Chooses the levels from public facts alone.

    Args:
        n: The number of nodes. A larger graph has more pairs to go wrong, and gets fewer levels.
        epsilon: The privacy loss of the responses.

    Returns:
        The channel of randomized response.
    """
    spare_epsilon = epsilon - math.log(max(n / 300, 1))
    return Responses(epsilon, next(levels for least, levels in _LEVELS if spare_epsilon >= least))


def check_size(n: int, epsilon: float) -> None:
    """Refuses, on public facts alone, a release with more false ties than can be held."""

    def fits(epsilon: float) -> bool:
        chance = plan(n, min(epsilon, 30) * (1 - _COUNT_SHARE)).false_chance
        return chance * pair_count(n) <= _MOST_FALSE_TIES

    if not fits(epsilon):
        enough = next(tenths / 10 for tenths in range(1, 301) if fits(tenths / 10))
        raise InputError(
            f"Hiding ties among {n:,} nodes at ε = {epsilon:g} takes more false ties than the "
            f"{_MOST_FALSE_TIES:,} that can be held. Give --epsilon {enough:g} or more, list fewer "
            "nodes, or use --protect event."
        )


def release(
    noise: Noise, ties: np.ndarray, weights: np.ndarray, n: int, epsilon: float
) -> tuple[Responses | Degrees, np.ndarray, np.ndarray]:
    """Releases a graph so that any one tie, with its weight, stays hidden.

    If communities would show through randomized response, that is used. Otherwise only noisy
    degrees are released.

    Args:
        noise: The source of randomness.
        ties: [m] numbers of the pairs that have a weight, as `pair_numbers` gives them.
        weights: [m] the true weights of those pairs.
        n: The number of nodes.
        epsilon: The privacy loss in all.

    Returns:
        The three results of `respond`; or a `Degrees` channel, no pairs, and [n] noisy degrees.
    """

    def would_show(degree: float, epsilon: float) -> bool:
        return 2 * math.sinh(epsilon / 2) * degree / math.sqrt(n) >= _VISIBLE

    # A tie that weighs under 1 counts with that chance.
    counted_ties = ties[_rounded(noise, weights, (0, 1)) > 0]
    shows = would_show(2, epsilon)
    if not shows and would_show(n - 1, epsilon):  # The data decide, so that has to be paid for.
        noisy_count = len(counted_ties) + noise.laplace(1, 1 / (_COUNT_SHARE * epsilon))[0]
        epsilon *= 1 - _COUNT_SHARE
        shows = would_show(2 * noisy_count / n, epsilon)
    if shows:
        return respond(noise, ties, weights, n, epsilon)
    degrees = np.bincount(np.concatenate(pair_ends(counted_ties, n)), minlength=n)
    channel = Degrees(2 / epsilon)  # A tie has two ends.
    return channel, ties[:0], degrees + noise.laplace(n, channel.scale)


def respond(
    noise: Noise, ties: np.ndarray, weights: np.ndarray, n: int, epsilon: float
) -> tuple[Responses, np.ndarray, np.ndarray]:
    """Applies randomized response to every pair. Which pairs change is drawn without the data.

    Args:
        noise: The source of randomness.
        ties: [m] numbers of the pairs that have a weight.
        weights: [m] the true weights of those pairs.
        n: The number of nodes.
        epsilon: The privacy loss of the responses.

    Returns:
        The channel, the ascending numbers of the pairs that come out above level 0, and the levels
        of those pairs.
    """
    channel = plan(n, epsilon)
    levels = np.array(channel.levels)
    changed = noise.scatter(pair_count(n), channel.false_chance)
    numbers = np.union1d(ties, changed)
    indices = np.zeros(len(numbers), np.int64)  # Into the levels.
    indices[np.searchsorted(numbers, ties)] = _rounded(noise, weights, channel.levels)
    # The change goes round the levels, so it takes true ties away as well as adding false ones.
    indices[np.searchsorted(numbers, changed)] += 1 + noise.below(len(changed), len(levels) - 1)
    values = levels[indices % len(levels)]
    return channel, numbers[values > 0], values[values > 0]


def _rounded(noise: Noise, weights: np.ndarray, levels: tuple[int, ...]) -> np.ndarray:
    """The index of a level next to each weight, drawn so as to keep the weight's mean."""
    indices, fractions = np.divmod(np.interp(weights, levels, np.arange(len(levels))), 1)
    between = np.flatnonzero(fractions)
    draws = noise.below(len(between), _ROUNDING_GRID)
    indices[between] += draws < fractions[between] * _ROUNDING_GRID
    return indices.astype(np.int64)
