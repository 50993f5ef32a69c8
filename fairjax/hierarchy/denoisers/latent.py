"""Posterior means of every pair's weight, where the ties themselves were hidden by noise.

Each node has a place x in a few dimensions and a reach a (after Hoff, Raftery and Handcock, 2002):

    P(weight of i and j ≥ t) = sigmoid(b + a_i + a_j - √(1 + |x_i - x_j|²) - c_t).

So a pair is believed the more when its ends are close to the same others. Langevin steps sample the
places and reaches, while b and the cuts c follow the data. Time and memory are quadratic in nodes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.hierarchy.denoisers import screening
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.units.edge import Responses
from fairjax.hierarchy.units.event import NoisyCounts

_DIMENSIONS = 4
_PLACE_SPREAD, _REACH_SPREAD, _GAP_SPREAD = 3.0, 0.8, 0.5
_TAIL = 1.5  # A priori, the cuts grow as this multiple of log t.
_STEP = 0.5
_PAIR_VISITS, _FEWEST_STEPS, _MOST_STEPS = 2e8, 300, 900


class _Evidence(NamedTuple):
    """[bands, n, n] for band 0, its own values; for each other, the change from the band below."""

    likelihood: Array
    weighted: Array  # Times the band's mean weight.
    real: Array  # [n, n] 1 for the pairs that are neither padding nor a node with itself.


class _State(NamedTuple):
    places: Array
    reaches: Array
    base: Array
    log_gaps: Array  # Between neighboring cuts.
    node_information: Array  # Running estimates of Fisher's, which set the sizes of steps.
    gap_information: Array


def posterior_means(
    topology: Topology, values: np.ndarray, channel: NoisyCounts | Responses
) -> np.ndarray:
    """A weight for each pair of `np.triu_indices`, from the [m] values of the released ones."""
    n, table = len(topology.nodes), screening.tabulate(values, channel)
    grain = 64 if n <= 512 else 128  # So that graphs of similar size share compiled code.
    codes = np.zeros((-(-n // grain) * grain,) * 2, np.int32)
    codes[topology.sources, topology.targets] = table.codes
    steps = int(np.clip(_PAIR_VISITS / n**2, _FEWEST_STEPS, _MOST_STEPS))
    likelihood = np.exp(table.log_likelihood - table.log_likelihood.max(0)) + 1e-20
    tables = (np.float32(array) for array in (likelihood, table.means, table.thresholds))
    return np.asarray(_sample(codes + codes.T, *tables, n, steps))[np.triu_indices(n, 1)]


@jax.jit
@jax.default_matmul_precision("highest")
def _sample(
    codes: Array, likelihood: Array, means: Array, thresholds: Array, n: int, steps: int
) -> Array:
    """[n, n] posterior means, over the last two thirds of one chain."""
    is_node = jnp.arange(len(codes)) < n
    real = jnp.outer(is_node, is_node) * (1 - jnp.eye(len(codes), dtype=likelihood.dtype))
    plain, weighted = (
        jnp.diff(t, axis=0, prepend=0.0)[:, codes] for t in (likelihood, likelihood * means)
    )
    evidence, heaviest = _Evidence(plain, weighted, real), means[-1][codes]
    usual_gaps, key = jnp.log(_TAIL * jnp.diff(jnp.log(thresholds))), jax.random.key(0)

    def step(number: Array, carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, total = carry
        distances, pulls, mean = _weigh(state, evidence)
        state = _move(jax.random.fold_in(key, number), state, distances, pulls, usual_gaps, number)
        return state, total + jnp.clip(mean, 0, heaviest) * (number >= steps // 3)

    start = _State(
        places=_first_places(key, evidence, thresholds, n),
        reaches=jnp.zeros_like(real[0]),
        base=jnp.log(10 / n).astype(real.dtype) + 5,
        log_gaps=usual_gaps,
        node_information=jnp.ones_like(real[0]),
        gap_information=jnp.zeros_like(usual_gaps),
    )
    total = jax.lax.fori_loop(0, steps, step, (start, jnp.zeros_like(real)))[1]
    return total / (steps - steps // 3)


def _weigh(state: _State, evidence: _Evidence) -> tuple[Array, list[Array], Array]:
    """[n, n] distances; the log likelihood's slope in each threshold's logit; and mean weights."""
    squares = jnp.sum(state.places**2, axis=1)
    products = state.places @ state.places.T
    distances = jnp.sqrt(1 + jnp.maximum(squares[:, None] + squares - 2 * products, 0))
    against = distances - state.base - state.reaches[:, None] - state.reaches
    odds = jnp.exp(jnp.clip(against, -30, 30))
    cuts = jnp.cumsum(jnp.exp(state.log_gaps))
    reaching = [1 / (1 + odds * factor) for factor in (1, *jnp.exp(cuts))]

    def expected(changes: Array) -> Array:
        return changes[0] + sum(c * p for c, p in zip(changes[1:], reaching, strict=True))

    share = evidence.real / jnp.maximum(expected(evidence.likelihood), 1e-12)
    pulls = [
        c * p * (1 - p) * share for c, p in zip(evidence.likelihood[1:], reaching, strict=True)
    ]
    return distances, pulls, expected(evidence.weighted) * share


def _move(
    key: Array,
    state: _State,
    distances: Array,
    pulls: list[Array],
    usual_gaps: Array,
    number: Array,
) -> _State:
    """One Langevin step for the nodes, and one step uphill for what they share."""
    pull = jnp.clip(sum(pulls), -1, 1)
    fresh = jnp.sum(pull**2, axis=1)
    information = jnp.where(number, 0.9 * state.node_information + 0.1 * fresh, fresh + 1)

    def langevin(key: Array, value: Array, slope: Array, known: Array, spread: float) -> Array:
        precision = 1.5 * known + spread**-2
        drift = jnp.clip(_STEP * (slope - value / spread**2) / precision, -2, 2)
        jitter = jax.random.normal(key, value.shape, value.dtype)
        return value + drift + jnp.sqrt(_STEP * (2 - _STEP) / precision) * jitter

    first, second = jax.random.split(key)
    attraction = pull / distances
    toward = attraction @ state.places - attraction.sum(1)[:, None] * state.places
    places = langevin(
        first, state.places, toward, information[:, None] / _DIMENSIONS, _PLACE_SPREAD
    )
    reaches = langevin(second, state.reaches, pull.sum(1), information, _REACH_SPREAD)
    rise = (pull.sum() / 2 - (state.base - 1) / 9) / (information.sum() / 2 + 1 / 9)

    # Widening a gap raises every cut above it.
    by_cut = jnp.stack([each.sum(1) for each in pulls[1:]])
    by_gap = -jnp.exp(state.log_gaps)[:, None] * jax.lax.cumsum(by_cut, reverse=True) / 2
    gap_information = 0.9 * state.gap_information + 0.4 * jnp.sum(by_gap**2, axis=1)
    slope = by_gap.sum(1) - (state.log_gaps - usual_gaps) / _GAP_SPREAD**2
    widening = jnp.clip(0.15 * slope / (gap_information + _GAP_SPREAD**-2), -0.1, 0.1)
    return _State(
        places,
        reaches - reaches.mean() / 2,
        state.base + jnp.clip(0.3 * rise, -0.3, 0.3) + reaches.mean(),
        state.log_gaps + widening * (number >= 10),
        information,
        gap_information,
    )


def _first_places(key: Array, evidence: _Evidence, thresholds: Array, n: int) -> Array:
    """The leading eigenvectors of each pair's own chance of a tie. A random start gets stuck."""
    reaching = jnp.minimum(0.3, 10 / n) / thresholds
    untied, real = evidence.likelihood[0], evidence.real
    total = untied + jnp.tensordot(reaching, evidence.likelihood[1:], 1)
    ties = (1 - untied * (1 - reaching[0]) / total) * real
    means = ties.sum(1) / n
    ties = (ties - means - means[:, None] + means.sum() / n) * real
    shift = jnp.sqrt(jnp.sum(ties**2) / n) + 1e-6  # So that no negative eigenvalue leads.
    start = jax.random.normal(key, (len(ties), _DIMENSIONS), ties.dtype)
    vectors = jax.lax.fori_loop(0, 30, lambda _, v: jnp.linalg.qr(ties @ v + shift * v)[0], start)
    return 0.6 * _PLACE_SPREAD * jnp.clip(vectors * jnp.sqrt(n), -2, 2) + 0.1 * start
