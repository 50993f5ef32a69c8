"""Many Gaussian answers under one (ε, δ). OpenDP draws the noise, and keeps the account in zCDP.

An answer with the share s of ρ, to a query of L2 sensitivity Δ, has the deviation Δ / √(2 s ρ).
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from fairjax.errors import FairjaxError
from fairjax.privacy import noise


def _epsilon(rho: float, delta: float) -> float:
    """The ε to which OpenDP converts ρ-zCDP at this δ."""
    from opendp.combinators import make_zCDP_to_approxDP

    measurement = noise.whole_gaussian((2 * rho) ** -0.5)
    return make_zCDP_to_approxDP(measurement).map(1.0).epsilon(delta)


@functools.cache
def rho_for(epsilon: float, delta: float) -> float:
    """Finds the budget in zero-concentrated privacy that (ε, δ) allows.

    Args:
        epsilon: The ε of (ε, δ)-differential privacy.
        delta: The δ of (ε, δ)-differential privacy.

    Returns:
        The largest ρ that OpenDP converts to this ε at this δ, rounded down.
    """

    def excess(log_rho: float) -> float:
        return _epsilon(np.exp(log_rho), delta) - epsilon

    log_rho = scipy.optimize.bisect(excess, -60, np.log(2 * epsilon + 1), xtol=1e-6)
    return float(np.exp(log_rho - 1e-5))


class Secure:
    """Answers queries with exact discrete noise, and refuses any answer that would overspend.

    Attributes:
        rho: The whole budget, in zCDP.
        spent: The part of `rho` that the answers so far have used.
    """

    def __init__(self, epsilon: float, delta: float) -> None:
        self.rho = rho_for(epsilon, delta)
        self.spent = 0.0

    def __call__(
        self, chunks: Array | np.ndarray, sensitivity: Any, share: float
    ) -> tuple[Any, Any]:
        """Answers one query.

        Args:
            chunks: [chunks, ...] whole numbers, whose sum over the first axis is the true answer.
            sensitivity: The most that one row changes the true answer, in L2 norm.
            share: The share of `rho` to spend.

        Returns:
            The [...] noisy sum, and the standard deviation of the noise in each entry.

        Raises:
            FairjaxError: If the answers together would spend more than `rho`.
        """
        deviation = float(sensitivity) * (2 * share * self.rho) ** -0.5 * (1 + 1e-6)
        measurement = noise.whole_gaussian(deviation)
        self.spent += measurement.map(float(sensitivity)) * (1 + 1e-9)
        if self.spent > self.rho:
            raise FairjaxError("The queries asked for more than their privacy budget.")
        total = np.asarray(chunks).sum(0, np.int64)
        noisy = measurement(total.ravel().tolist())
        return np.array(noisy, np.float32).reshape(total.shape), deviation


class Simulated:
    """Stands in for `Secure` with noise from a key, which protects nothing.

    The key and ε may be traced.
    """

    def __init__(self, key: Array, epsilon: Any, delta: float) -> None:
        self._key = key
        if isinstance(epsilon, jax.core.Tracer):
            # OpenDP can't be traced, so ρ is interpolated from a table of its conversions.
            rhos = np.geomspace(1e-9, 1e3, 60)
            log_epsilons = np.log([max(_epsilon(rho, delta), 1e-30) for rho in rhos])
            self.rho: Any = jnp.exp(jnp.interp(jnp.log(epsilon), log_epsilons, np.log(rhos)))
        else:
            self.rho = rho_for(float(epsilon), delta)

    def __call__(
        self, chunks: Array | np.ndarray, sensitivity: Any, share: float
    ) -> tuple[Any, Any]:
        """Answers one query as `Secure` does, with continuous noise and no account."""
        self._key, key = jax.random.split(self._key)
        deviation = sensitivity * (2 * share * self.rho) ** -0.5
        draws = jax.random.normal(key, chunks.shape[1:])
        return chunks.sum(0, float) + deviation * draws, deviation
