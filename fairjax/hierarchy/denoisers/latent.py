"""Posterior means of every pair's weight, where the ties themselves were hidden by noise.

Each node has a position x in a few dimensions and a sociability a (after Hoff, Raftery and
Handcock, 2002):

    P(weight of i and j ≥ t) = sigmoid(b + a_i + a_j - √(1 + |x_i - x_j|²) - c_t).

The thresholds t divide the weights into the bands of `screening.tabulate`. So a pair is believed
the more when its ends are close to the same others. Langevin steps sample the positions and
sociabilities, while the intercept b and the cutpoints c follow the data. Time and memory are
quadratic in nodes.
"""

import math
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
# The standard deviations of the normal priors.
_POSITION_SPREAD = 3.0
_SOCIABILITY_SPREAD = 0.8
_GAP_SPREAD = 0.5
_TAIL = 1.5  # A priori, the cutpoints grow as this multiple of log t.

_STEP_SIZE = 0.5
# The chain may visit this many pairs in all, within the bounds on its steps.
_PAIR_VISITS = 2e8
_FEWEST_STEPS = 300
_MOST_STEPS = 900


class _Evidence(NamedTuple):
    """What each pair's released value says of its band.

    The first two fields hold band 0's value, and for each other band the change from the band
    below. An expectation is then a sum over the chances of reaching each threshold.
    """

    likelihood: Array  # [bands, n, n]
    weighted_likelihood: Array  # [bands, n, n] the likelihood times the band's mean weight.
    is_pair: Array  # [n, n] 1 for the pairs that are neither padding nor a node with itself.


class _State(NamedTuple):
    positions: Array  # [n, dimensions] x
    sociabilities: Array  # [n] a
    intercept: Array  # b
    log_gaps: Array  # [bands - 2] between neighboring cutpoints, of which the first is 0.
    # Running estimates of the Fisher information, which set the sizes of steps.
    node_information: Array  # [n]
    gap_information: Array  # [bands - 2]


class _PairTerms(NamedTuple):
    """What one state of the chain implies for every pair. Each array is [n, n]."""

    distances: Array
    scores: list[Array]  # For each threshold, the log likelihood's slope in that threshold's logit.
    mean_weights: Array


def posterior_means(
    topology: Topology, values: np.ndarray, channel: NoisyCounts | Responses
) -> np.ndarray:
    """Estimates the true weight of every pair of nodes, released or not.

    Args:
        topology: The nodes, and the m pairs that were released.
        values: [m] released values.
        channel: How the noise was made.

    Returns:
        A posterior mean for each pair of `np.triu_indices`.
    """
    n = len(topology.nodes)
    table = screening.tabulate(values, channel)
    multiple = 64 if n <= 512 else 128  # So that graphs of similar size share compiled code.
    capacity = math.ceil(n / multiple) * multiple
    codes = np.zeros((capacity, capacity), np.int32)
    codes[topology.sources, topology.targets] = table.codes
    steps = int(np.clip(_PAIR_VISITS / n**2, _FEWEST_STEPS, _MOST_STEPS))
    likelihood = np.exp(table.log_likelihood - table.log_likelihood.max(0)) + 1e-20
    tables = (np.float32(array) for array in (likelihood, table.means, table.thresholds))
    means = _sample(codes + codes.T, *tables, n, steps)
    return np.asarray(means)[np.triu_indices(n, 1)]


@jax.jit
@jax.default_matmul_precision("highest")
def _sample(
    codes: Array, likelihood: Array, means: Array, thresholds: Array, n: int, steps: int
) -> Array:
    """Posterior means in the shape of the padded `codes`, over the last two thirds of one chain."""
    is_node = jnp.arange(len(codes)) < n
    is_pair = jnp.outer(is_node, is_node) * (1 - jnp.eye(len(codes), dtype=likelihood.dtype))

    def changes_by_band(table: Array) -> Array:
        return jnp.diff(table, axis=0, prepend=0.0)[:, codes]

    evidence = _Evidence(changes_by_band(likelihood), changes_by_band(likelihood * means), is_pair)
    heaviest = means[-1][codes]
    prior_log_gaps = jnp.log(_TAIL * jnp.diff(jnp.log(thresholds)))
    key = jax.random.key(0)

    def step(number: Array, carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, total = carry
        terms = _pair_terms(state, evidence)
        state = _move(jax.random.fold_in(key, number), state, terms, prior_log_gaps, number)
        return state, total + jnp.clip(terms.mean_weights, 0, heaviest) * (number >= steps // 3)

    start = _State(
        positions=_first_positions(key, evidence, thresholds, n),
        sociabilities=jnp.zeros_like(is_pair[0]),
        intercept=jnp.log(10 / n).astype(is_pair.dtype) + 5,
        log_gaps=prior_log_gaps,
        node_information=jnp.ones_like(is_pair[0]),
        gap_information=jnp.zeros_like(prior_log_gaps),
    )
    _, total = jax.lax.fori_loop(0, steps, step, (start, jnp.zeros_like(is_pair)))
    return total / (steps - steps // 3)


def _pair_terms(state: _State, evidence: _Evidence) -> _PairTerms:
    squared_norms = jnp.sum(state.positions**2, axis=1)
    products = state.positions @ state.positions.T
    distances = jnp.sqrt(1 + jnp.maximum(squared_norms[:, None] + squared_norms - 2 * products, 0))
    sociabilities = state.sociabilities
    log_odds_against = distances - state.intercept - sociabilities[:, None] - sociabilities
    odds_against = jnp.exp(jnp.clip(log_odds_against, -30, 30))
    cutpoints = jnp.cumsum(jnp.exp(state.log_gaps))
    # For each threshold, the model's chance that the weight reaches it.
    chances = [1 / (1 + odds_against * factor) for factor in (1, *jnp.exp(cutpoints))]

    def expectation(changes: Array) -> Array:
        steps = zip(changes[1:], chances, strict=True)
        return changes[0] + sum(change * chance for change, chance in steps)

    normalizer = evidence.is_pair / jnp.maximum(expectation(evidence.likelihood), 1e-12)
    scores = [
        change * chance * (1 - chance) * normalizer
        for change, chance in zip(evidence.likelihood[1:], chances, strict=True)
    ]
    return _PairTerms(distances, scores, expectation(evidence.weighted_likelihood) * normalizer)


def _move(
    key: Array, state: _State, terms: _PairTerms, prior_log_gaps: Array, number: Array
) -> _State:
    """One Langevin step for the nodes, and one step uphill for the intercept and the cutpoints."""
    score = jnp.clip(sum(terms.scores), -1, 1)  # The slope in a shift of all of a pair's logits.
    latest = jnp.sum(score**2, axis=1)
    information = jnp.where(number, 0.9 * state.node_information + 0.1 * latest, latest + 1)

    def langevin(
        key: Array, value: Array, slope: Array, information: Array, prior_spread: float
    ) -> Array:
        precision = 1.5 * information + prior_spread**-2
        drift = jnp.clip(_STEP_SIZE * (slope - value / prior_spread**2) / precision, -2, 2)
        jitter = jax.random.normal(key, value.shape, value.dtype)
        return value + drift + jnp.sqrt(_STEP_SIZE * (2 - _STEP_SIZE) / precision) * jitter

    position_key, sociability_key = jax.random.split(key)
    attraction = score / terms.distances
    position_slopes = attraction @ state.positions - attraction.sum(1)[:, None] * state.positions
    positions = langevin(
        position_key,
        state.positions,
        position_slopes,
        information[:, None] / _DIMENSIONS,
        _POSITION_SPREAD,
    )
    sociabilities = langevin(
        sociability_key, state.sociabilities, score.sum(1), information, _SOCIABILITY_SPREAD
    )
    # The intercept's prior has mean 1 and variance 9. Sums are halved, as each pair comes twice.
    intercept_slope = score.sum() / 2 - (state.intercept - 1) / 9
    intercept_step = intercept_slope / (information.sum() / 2 + 1 / 9)

    # Widening a gap raises every cutpoint above it.
    by_cutpoint = jnp.stack([threshold_score.sum(1) for threshold_score in terms.scores[1:]])
    by_gap = -jnp.exp(state.log_gaps)[:, None] * jax.lax.cumsum(by_cutpoint, reverse=True) / 2
    gap_information = 0.9 * state.gap_information + 0.4 * jnp.sum(by_gap**2, axis=1)
    gap_slopes = by_gap.sum(1) - (state.log_gaps - prior_log_gaps) / _GAP_SPREAD**2
    gap_steps = jnp.clip(0.15 * gap_slopes / (gap_information + _GAP_SPREAD**-2), -0.1, 0.1)
    return _State(
        positions=positions,
        # Half of the mean sociability moves into the intercept, which changes no pair's logit.
        sociabilities=sociabilities - sociabilities.mean() / 2,
        intercept=(
            state.intercept + jnp.clip(0.3 * intercept_step, -0.3, 0.3) + sociabilities.mean()
        ),
        log_gaps=state.log_gaps + gap_steps * (number >= 10),
        node_information=information,
        gap_information=gap_information,
    )


def _first_positions(key: Array, evidence: _Evidence, thresholds: Array, n: int) -> Array:
    """Starts the chain from a spectral embedding, since a random start gets stuck.

    The positions are the leading eigenvectors of the centered matrix of each pair's chance of a
    tie, given only that pair's value.
    """
    prior_chances = jnp.minimum(0.3, 10 / n) / thresholds
    likelihood_if_untied = evidence.likelihood[0]
    marginal = likelihood_if_untied + jnp.tensordot(prior_chances, evidence.likelihood[1:], 1)
    tie_chances = (1 - likelihood_if_untied * (1 - prior_chances[0]) / marginal) * evidence.is_pair
    means = tie_chances.sum(1) / n
    centered = (tie_chances - means - means[:, None] + means.sum() / n) * evidence.is_pair
    shift = jnp.sqrt(jnp.sum(centered**2) / n) + 1e-6  # So that no negative eigenvalue leads.

    def power_step(_: Array, vectors: Array) -> Array:
        return jnp.linalg.qr(centered @ vectors + shift * vectors).Q

    start = jax.random.normal(key, (len(centered), _DIMENSIONS), centered.dtype)
    vectors = jax.lax.fori_loop(0, 30, power_step, start)
    return 0.6 * _POSITION_SPREAD * jnp.clip(vectors * jnp.sqrt(n), -2, 2) + 0.1 * start
