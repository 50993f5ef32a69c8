"""The unit "edge": randomized response on every pair or, if that would show nothing, degrees."""

import dataclasses
import math

import numpy as np

from fairjax.errors import InputError
from fairjax.hierarchy.topology import pair_count, pair_ends
from fairjax.privacy.noise import Noise

_COUNT_SHARE = 0.02  # Of ε, for the number of ties.
_VISIBLE = 1.2  # Mean degree over the noise's spectral radius. Below it, degrees gave better trees.
_MOST_FALSE_TIES = 8_000_000
_FINE = 1 << 32
# Each level adds false ties, so more of them take more ε. From this ε up, these levels:
_LEVELS = (
    (10.0, (0, *(1 << power for power in range(21)))),
    (7.0, (0, *(1 << power for power in range(9)))),
    (5.0, (0, 1, 4, 16, 64)),
    (2.9, (0, 1, 8)),
    (-math.inf, (0, 1)),
)


@dataclasses.dataclass(frozen=True)
class Responses:
    """Each pair's level, which is e^ε times as likely to be its own as to be any one other."""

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
        """[values, weights] log chance of each level, where 0 means that the pair is left out."""
        levels = np.array(self.levels)
        rounded = np.array([np.interp(weights, levels, levels == value) for value in values])
        other = self.false_chance / (len(levels) - 1)
        return np.log(other + rounded * (1 - self.false_chance - other))


@dataclasses.dataclass(frozen=True)
class Degrees:
    """Each node's number of ties, plus discrete Laplace noise of this scale."""

    scale: float


def plan(n: int, epsilon: float) -> Responses:
    """The levels for a graph of this size. A larger one has more pairs to go wrong."""
    spare = epsilon - math.log(max(n / 300, 1))
    return Responses(epsilon, next(levels for least, levels in _LEVELS if spare >= least))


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
    """The numbers of the released pairs and their levels; or no pairs, and [n] noisy degrees."""

    def would_show(degree: float, epsilon: float) -> bool:
        return 2 * math.sinh(epsilon / 2) * degree / math.sqrt(n) >= _VISIBLE

    present = ties[_rounded(noise, weights, (0, 1)) > 0]
    shows = would_show(2, epsilon)
    if not shows and would_show(n - 1, epsilon):  # The data decide, so that has to be paid for.
        count = len(present) + noise.laplace(1, 1 / (_COUNT_SHARE * epsilon))[0]
        epsilon *= 1 - _COUNT_SHARE
        shows = would_show(2 * count / n, epsilon)
    if shows:
        return respond(noise, ties, weights, n, epsilon)
    degrees = np.bincount(np.concatenate(pair_ends(present, n)), minlength=n)
    channel = Degrees(2 / epsilon)  # A tie has two ends.
    return channel, ties[:0], degrees + noise.laplace(n, channel.scale)


def respond(
    noise: Noise, ties: np.ndarray, weights: np.ndarray, n: int, epsilon: float
) -> tuple[Responses, np.ndarray, np.ndarray]:
    """Randomized response over the levels. Which pairs change is drawn without the data."""
    channel = plan(n, epsilon)
    levels = np.array(channel.levels)
    changed = noise.scatter(pair_count(n), channel.false_chance)
    numbers = np.union1d(ties, changed)
    steps = np.zeros(len(numbers), np.int64)
    steps[np.searchsorted(numbers, ties)] = _rounded(noise, weights, channel.levels)
    # The change goes round the levels, so it takes true ties away as well as adding false ones.
    steps[np.searchsorted(numbers, changed)] += 1 + noise.below(len(changed), len(levels) - 1)
    values = levels[steps % len(levels)]
    return channel, numbers[values > 0], values[values > 0]


def _rounded(noise: Noise, weights: np.ndarray, levels: tuple[int, ...]) -> np.ndarray:
    """The index of a level next to each weight, drawn so as to keep the weight's mean."""
    steps, fractions = np.divmod(np.interp(weights, levels, np.arange(len(levels))), 1)
    between = np.flatnonzero(fractions)
    steps[between] += noise.below(len(between), _FINE) < fractions[between] * _FINE
    return steps.astype(np.int64)
