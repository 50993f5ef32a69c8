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
    from opendp.combinators import make_zCDP_to_approxDP

    return make_zCDP_to_approxDP(noise.whole_gaussian((2 * rho) ** -0.5)).map(1.0).epsilon(delta)


@functools.cache
def rho_for(epsilon: float, delta: float) -> float:
    """The most ρ that OpenDP converts to this ε at this δ."""

    def excess(log_rho: float) -> float:
        return _epsilon(np.exp(log_rho), delta) - epsilon

    log_rho = scipy.optimize.bisect(excess, -60, np.log(2 * epsilon + 1), xtol=1e-6)
    return float(np.exp(log_rho - 1e-5))


class Secure:
    """Answers with exact discrete noise, and refuses any answer that would pass its ρ."""

    def __init__(self, epsilon: float, delta: float) -> None:
        self.rho, self.spent = rho_for(epsilon, delta), 0.0

    def __call__(self, chunks: Array, sensitivity: Any, share: float) -> tuple[Any, Any]:
        """The sum of [chunks, ...] whole numbers plus noise; and the noise's deviation."""
        deviation = float(sensitivity) * (2 * share * self.rho) ** -0.5 * (1 + 1e-6)
        measurement = noise.whole_gaussian(deviation)
        self.spent += measurement.map(float(sensitivity)) * (1 + 1e-9)
        if self.spent > self.rho:
            raise FairjaxError("The queries asked for more than their privacy budget.")
        total = np.asarray(chunks).sum(0, np.int64)
        noisy = measurement(total.ravel().tolist())
        return np.array(noisy, np.float32).reshape(total.shape), deviation


class Simulated:
    """Answers likewise from a key, which protects nothing. The key and ε may be traced."""

    def __init__(self, key: Array, epsilon: Any, delta: float) -> None:
        self._key = key
        if isinstance(epsilon, jax.core.Tracer):
            rhos = np.geomspace(1e-9, 1e3, 60)
            known = np.log([max(_epsilon(rho, delta), 1e-30) for rho in rhos])
            self.rho: Any = jnp.exp(jnp.interp(jnp.log(epsilon), known, np.log(rhos)))
        else:
            self.rho = rho_for(float(epsilon), delta)

    def __call__(self, chunks: Array, sensitivity: Any, share: float) -> tuple[Any, Any]:
        self._key, key = jax.random.split(self._key)
        deviation = sensitivity * (2 * share * self.rho) ** -0.5
        draws = jax.random.normal(key, chunks.shape[1:])
        return chunks.sum(0, float) + deviation * draws, deviation
