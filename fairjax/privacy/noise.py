"""Where a mechanism's randomness comes from: exact, secure samplers, or a seed for experiments."""

import abc
import concurrent.futures
import math
import os
import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

SECURE_NOISE = "opendp"
SIMULATED_NOISE = "jax-simulation"

_CHUNK = 1 << 15  # The values that one thread adds noise to at a time.
_LARGEST_DRAW = float(1 << 62)  # Simulated draws are clipped here, to fit in int64.


class Noise(abc.ABC):
    """A source of independent whole numbers. No draw is told anything of the data.

    Each sampler returns [count] int64.

    Attributes:
        source: The name of the source in privacy.json.
    """

    source: str

    @abc.abstractmethod
    def laplace(self, count: int, scale: float) -> np.ndarray:
        """Draws discrete Laplace noise: P(z) ∝ exp(-|z| / scale)."""

    @abc.abstractmethod
    def gaussian(self, count: int, scale: float) -> np.ndarray:
        """Draws discrete Gaussian noise: P(z) ∝ exp(-z² / (2 scale²))."""

    @abc.abstractmethod
    def below(self, count: int, bound: int) -> np.ndarray:
        """Draws uniformly from 0 to bound - 1."""

    def geometric(self, count: int, scale: float) -> np.ndarray:
        """Draws geometric noise: P(z) ∝ exp(-z / scale) for z ≥ 0."""
        draws = self.laplace(count, scale)
        return np.where(draws < 0, ~draws, draws)  # -1, -2, ... fall off as 0, 1, ... do.

    def scatter(self, total: int, chance: float) -> np.ndarray:
        """Picks each of 0 to total - 1 independently, by drawing the gaps between the picks.

        Args:
            total: The number of candidates.
            chance: The probability that any one candidate is picked.

        Returns:
            The picks, in increasing order.
        """
        scale = -1 / math.log1p(-chance)
        batches = [np.zeros(0, np.int64)]
        last_pick = -1
        while last_pick < total - 1:
            count = math.ceil(1.01 * chance * (total - 1 - last_pick)) + 2
            gaps = np.minimum(self.geometric(count, scale), total) + 1
            batches.append(last_pick + np.cumsum(gaps))
            last_pick = batches[-1][-1]
        picks = np.concatenate(batches)
        return picks[picks < total]


class Secure(Noise):
    """OpenDP's exact samplers, on the operating system's entropy."""

    source = SECURE_NOISE

    def laplace(self, count: int, scale: float) -> np.ndarray:
        domains, measurements, metrics = _opendp()
        space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l1_distance(T="i64")
        zeros = np.zeros(count, np.int64)
        return _in_threads(lambda _: measurements.make_laplace(*space, scale=float(scale)), zeros)

    def gaussian(self, count: int, scale: float) -> np.ndarray:
        return _in_threads(lambda _: whole_gaussian(scale), np.zeros(count, np.int64))

    def below(self, count: int, bound: int) -> np.ndarray:
        if bound == 1:
            return np.zeros(count, np.int64)
        return np.array([secrets.randbelow(bound) for _ in range(count)], np.int64)


class Seeded(Noise):
    """The same distributions in floating point, from a seed. It protects nothing."""

    source = SIMULATED_NOISE

    def __init__(self, seed: Any) -> None:
        self._rng = np.random.default_rng(seed)

    def laplace(self, count: int, scale: float) -> np.ndarray:
        up, down = np.floor(self._rng.exponential(scale, (2, count)))
        return np.clip(up - down, -_LARGEST_DRAW, _LARGEST_DRAW).astype(np.int64)

    def gaussian(self, count: int, scale: float) -> np.ndarray:
        return np.rint(self._rng.normal(0, scale, count)).astype(np.int64)

    def below(self, count: int, bound: int) -> np.ndarray:
        return self._rng.integers(bound, size=count)


def whole_gaussian(scale: float) -> Any:
    """Makes OpenDP's measurement that adds discrete Gaussian noise to a list of whole numbers.

    Args:
        scale: The noise's standard deviation.

    Returns:
        A callable measurement, whose `map` gives the ρ that an L2 sensitivity costs.
    """
    domains, measurements, metrics = _opendp()
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T=float)
    return measurements.make_gaussian(*space, scale=float(scale))


def add_laplace(values: np.ndarray, epsilon: float, sensitivity: float) -> np.ndarray:
    """Applies OpenDP's Laplace mechanism, at the scale that OpenDP's accounting allows.

    Args:
        values: [n] real numbers.
        epsilon: The ε of pure differential privacy.
        sensitivity: The most that neighbors' values differ, in L1 norm.

    Returns:
        [n] noisy values, as float64.
    """
    domains, measurements, metrics = _opendp()
    # OpenDP works on a grid, by default the finest that floats have. This grid is twice as quick,
    # and rounding all values to it adds under a millionth to the sensitivity.
    grid = max(math.frexp(sensitivity)[1] - 21 - max(len(values), 1 << 19).bit_length(), -1074)

    def mechanism(size: int) -> Any:
        vectors = domains.vector_domain(domains.atom_domain(T=float, nan=False), size=size)
        return measurements.make_laplace(vectors, metrics.l1_distance(T=float), scale=scale, k=grid)

    scale = sensitivity / epsilon
    # Rounding to the grid costs a little ε, so the scale grows until OpenDP's account fits.
    while len(values) and (loss := mechanism(len(values)).map(sensitivity)) > epsilon:
        scale *= loss / epsilon * (1 + 1e-12)
    return _in_threads(mechanism, np.asarray(values, np.float64))


def add_gaussian(values: np.ndarray, deviation: float) -> np.ndarray:
    """Applies OpenDP's Gaussian mechanism, on the finest grid, so that no value is rounded.

    Args:
        values: [n] real numbers.
        deviation: The noise's standard deviation.

    Returns:
        [n] noisy values.
    """
    domains, measurements, metrics = _opendp()
    vectors = domains.vector_domain(domains.atom_domain(T=float, nan=False))

    def mechanism(size: int) -> Any:
        return measurements.make_gaussian(vectors, metrics.l2_distance(T=float), deviation)

    return _in_threads(mechanism, np.asarray(values, float))


def _opendp() -> tuple[Any, Any, Any]:
    from opendp import domains, measurements, metrics, mod  # The prelude takes seconds to load.

    mod.enable_features("contrib")
    return domains, measurements, metrics


def _in_threads(mechanism: Callable[[int], Any], values: np.ndarray) -> np.ndarray:
    """Applies `mechanism(size)` to chunks side by side, as each value's noise is independent."""

    def noised(start: int) -> np.ndarray:
        part = values[start : start + _CHUNK]
        return np.array(mechanism(len(part))(part.tolist()), values.dtype)

    if len(values) <= _CHUNK:
        return noised(0) if len(values) else values
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate([*pool.map(noised, range(0, len(values), _CHUNK))])


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """Calibrates the analytic Gaussian mechanism (Balle and Wang, 2018).

    It solves δ = Φ(1 / 2σ - εσ) - exp(ε) Φ(-1 / 2σ - εσ) for σ.

    Args:
        epsilon: The ε of (ε, δ)-differential privacy.
        delta: The δ of (ε, δ)-differential privacy.

    Returns:
        The least standard deviation σ that hides a change of L2 norm 1, rounded up.
    """

    def excess(log_deviation: float) -> float:
        half = 0.5 * math.exp(-log_deviation)
        shift = epsilon * math.exp(log_deviation)
        log_first = scipy.special.log_ndtr(half - shift)
        log_second = epsilon + scipy.special.log_ndtr(-half - shift)
        # The floor stands for what rounding may have lost of the difference.
        remainder = -math.expm1(min(log_second - log_first, 0)) + 1e-15
        return log_first + math.log(remainder) - math.log(delta)

    return math.exp(scipy.optimize.bisect(excess, -10, 30, xtol=1e-12)) * (1 + 1e-6)
