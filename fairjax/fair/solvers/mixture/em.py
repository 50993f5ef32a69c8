"""One step of EM, for s fits at once. It is pure and of fixed shape, and reads no label.

A group's class means are the shared class means plus the group's offset. In some fits they also
have random effects, which vanish where the one offset explains the group.
"""

import math
from typing import NamedTuple

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.solvers.mixture import model
from fairjax.fair.solvers.mixture.sample import Sample

PRESSURE = 0.7  # At 1, `evened` would make the classes' sizes equal.

_SINKHORN_STEPS = 5
_OFFSET_ROWS = 5.0  # The weight of the prior that a group has no offset.


class Priors(NamedTuple):
    """What stays the same from step to step.

    Attributes:
        dof: [] degrees of freedom of Student's t.
        floor: [d, d] added to the covariance.
        same_column: [levels, levels] whether two levels are of one category.
        has_offset: [groups] whether each group may have an offset.
        is_even: [s] the fits in which each group's classes have equal weights.
        has_effects: [s] the fits that have random effects.
        pressures: [e] how hard the last e fits also press their classes toward even sizes.
    """

    dof: AnyArray
    floor: AnyArray
    same_column: AnyArray
    has_offset: AnyArray
    is_even: AnyArray
    has_effects: AnyArray
    pressures: AnyArray


class MixtureState(NamedTuple):
    """The parameters of s fits.

    Attributes:
        means: [s, groups, k, d].
        covariance: [s, d, d].
        log_weights: [s, groups, k] of each group's classes.
        log_levels: [s, k, levels] of each level's chance.
    """

    means: AnyArray
    covariance: AnyArray
    log_weights: AnyArray
    log_levels: AnyArray


class Expectation(NamedTuple):
    """The result of an E-step.

    Attributes:
        posteriors: [s, b, k, m] of each row's class.
        log_joint: [s, b, k, m] of each class with the row, up to the covariance's determinant.
        density: Of the rows' numbers.
    """

    posteriors: AnyArray
    log_joint: AnyArray
    density: model.Density


class _Moments(NamedTuple):
    """Weighted [s, groups, k] masses and [s, groups, k, d] sums, and [s, d, d] outer products."""

    masses: AnyArray
    sums: AnyArray
    products: AnyArray


def init(posteriors: AnyArray, sample: Sample, priors: Priors) -> MixtureState:
    """Makes the first parameters of each fit.

    Args:
        posteriors: [s, b, k, m] a hard or soft partition for each fit.
        sample: Rows without errors.
        priors: The fixed part of the model.

    Returns:
        The parameters that best fit those partitions.
    """
    weights = posteriors * sample.weights[:, None]
    return _maximize(weights, _moments(weights, sample, priors), sample, priors)


def step(state: MixtureState, sample: Sample, priors: Priors) -> MixtureState:
    """Takes one step of EM for a mixture of Student's t (Peel and McLachlan, 2000).

    Args:
        state: The parameters so far.
        sample: The rows.
        priors: The fixed part of the model.

    Returns:
        The next parameters.
    """
    posteriors, _, density = expect(state, sample, priors.dof)
    weights = evened(posteriors, sample, priors) * sample.weights[:, None]
    if sample.errors is None:
        moments = _moments(weights * density.typicality, sample, priors)
    else:
        moments = _expected_moments(weights, density, state, sample, priors)
    return _maximize(weights, moments, sample, priors)


def run(state: MixtureState, sample: Sample, priors: Priors, rounds: int) -> MixtureState:
    """Returns the parameters after that many of `step`."""
    xp = array_api.namespace(state, sample)
    return array_api.repeat(xp, lambda state: step(state, sample, priors), state, rounds)


def expect(state: MixtureState, sample: Sample, dof: AnyArray) -> Expectation:
    """The E-step.

    Args:
        state: The parameters.
        sample: The rows.
        dof: Degrees of freedom of Student's t.

    Returns:
        Each row's posteriors under each fit, given its group.
    """
    xp = array_api.namespace(state, sample)
    means = state.means[:, sample.groups]
    covariance = state.covariance[:, None]
    density = model.density(means, covariance, dof, sample.numbers, sample.errors)
    log_joint = density.log_densities + state.log_weights[:, sample.groups, :, None]
    if sample.indicators.shape[-1]:
        log_joint += state.log_levels[:, None] @ sample.indicators.mT
    # The limit keeps the odds out of the range in which a CPU's arithmetic is slow.
    odds = xp.exp(xp.maximum(log_joint - log_joint.max(-2, keepdims=True), -30))
    return Expectation(odds / odds.sum(-2, keepdims=True), log_joint, density)


def evened(posteriors: AnyArray, sample: Sample, priors: Priors) -> AnyArray:
    """Presses each group's classes toward even sizes, by a few damped Sinkhorn steps.

    Args:
        posteriors: [s, b, k, m] from `expect`.
        sample: The rows.
        priors: Say which fits are pressed, and how hard.

    Returns:
        The posteriors, with those of the last fits changed.
    """
    xp = array_api.namespace(posteriors)
    if not len(priors.pressures):
        return posteriors
    free, pressed = xp.split(posteriors, [len(posteriors) - len(priors.pressures)])
    for _ in range(_SINKHORN_STEPS):
        counts = by_group((pressed @ sample.weights[..., None])[..., 0], sample, priors) + 1e-6
        boosts = (counts / counts.mean(-1, keepdims=True)) ** -priors.pressures[:, None, None]
        pressed = pressed * boosts[:, sample.groups, :, None]
        pressed /= pressed.sum(-2, keepdims=True)
    return xp.concatenate([free, xp.maximum(pressed, 1e-13)])


def by_group(by_block: AnyArray, sample: Sample, priors: Priors) -> AnyArray:
    """Sums [s, b, ...] values over each group's blocks, into [s, groups, ...]."""
    s, b, *rest = by_block.shape
    members = array_api.one_hot(sample.groups, len(priors.has_offset), by_block.dtype).T
    sums = members @ by_block.reshape(s, b, by_block.size // (s * b))
    return sums.reshape(s, len(members), *rest)


def _moments(weights: AnyArray, sample: Sample, priors: Priors) -> _Moments:
    numbers = sample.numbers.reshape(sample.weights.size, sample.numbers.shape[-1])
    row_weights = weights.sum(-2).reshape(len(weights), 1, -1)
    return _Moments(
        masses=by_group(weights.sum(-1), sample, priors),
        sums=by_group(weights @ sample.numbers, sample, priors),
        products=(numbers.T * row_weights) @ numbers,
    )


def _expected_moments(
    weights: AnyArray, density: model.Density, state: MixtureState, sample: Sample, priors: Priors
) -> _Moments:
    """The expected moments of the whole rows, given each class and the numbers that they have."""
    xp = array_api.namespace(weights)
    covariance = state.covariance
    expected = state.means[:, sample.groups, None] + density.corrections @ covariance[:, None, None]
    masses = weights * density.typicality
    weighted = masses.mT[..., None] * expected
    flat_shape = len(weights), -1, expected.shape[-1]
    precision = xp.einsum("bm,sbmde->sde", sample.weights, density.precisions)
    uncertainty = sample.weights.sum() * covariance - covariance @ precision @ covariance
    return _Moments(
        masses=by_group(masses.sum(-1), sample, priors),
        sums=by_group(weighted.sum(2), sample, priors),
        products=weighted.reshape(flat_shape).mT @ expected.reshape(flat_shape) + uncertainty,
    )


def _maximize(weights: AnyArray, moments: _Moments, sample: Sample, priors: Priors) -> MixtureState:
    """The M-step, from the rows' [s, b, k, m] weights in each class."""
    xp = array_api.namespace(weights, moments)
    rows = sample.weights.sum()
    means = _additive_means(moments, priors)
    means += _random_effects(means, moments, _covariance(means, moments, rows, priors), priors)

    counts = by_group(weights.sum(-1), sample, priors)
    k = counts.shape[-1]
    overall = (counts.sum(1, keepdims=True) + 1e-3) / rows
    shares = (counts + k * overall) / (counts.sum(2, keepdims=True) + k)

    usual_levels = (sample.weights[:, None] @ sample.indicators).sum(0) / rows
    levels = (weights @ sample.indicators).sum(1) + usual_levels + 1e-6
    return MixtureState(
        means=means,
        covariance=_covariance(means, moments, rows, priors),
        log_weights=xp.where(priors.is_even[:, None, None], -math.log(k), xp.log(shares)),
        log_levels=xp.log(levels / (levels @ priors.same_column)),
    )


def _additive_means(moments: _Moments, priors: Priors) -> AnyArray:
    """The [s, groups, k, d] class means plus group offsets that fit best, by least squares."""
    xp = array_api.namespace(moments)
    masses, sums, _ = moments
    num_groups, k = masses.shape[1:]
    by_class = masses.sum(1) + 1e-3
    by_offset = masses.sum(2) + xp.where(priors.has_offset, _OFFSET_ROWS, 1e9).astype(masses.dtype)
    upper = xp.concatenate([by_class[..., None] * xp.eye(k, dtype=masses.dtype), masses.mT], 2)
    lower = xp.concatenate(
        [masses, by_offset[..., None] * xp.eye(num_groups, dtype=masses.dtype)], 2
    )
    totals = xp.concatenate([sums.sum(1), sums.sum(2)], 1)
    solution = array_api.solve(xp.concatenate([upper, lower], 1), totals)
    return solution[:, None, :k] + solution[:, k:, None]


def _random_effects(
    means: AnyArray, moments: _Moments, covariance: AnyArray, priors: Priors
) -> AnyArray:
    """The part of each cell's gap from its additive mean that chance does not explain."""
    xp = array_api.namespace(means)
    num_groups, k, d = means.shape[1:]
    masses = moments.masses + 1e-6
    gaps = moments.sums / masses[..., None] - means
    squares = xp.vecdot(gaps @ array_api.inverse(covariance)[:, None], gaps) / max(d, 1)
    by_chance = (num_groups - 1) * (k - 1)
    variance = ((masses * squares).sum((1, 2)) - by_chance) / masses.sum((1, 2))
    variance = (variance.clip(0, 1) * priors.has_effects)[:, None, None]
    return (masses * variance / (masses * variance + 1))[..., None] * gaps


def _covariance(means: AnyArray, moments: _Moments, rows: AnyArray, priors: Priors) -> AnyArray:
    """The [s, d, d] scatter around the means, plus the floor.

    It is rescaled so that the rows' mean squared distance stays d, or the floor would make every
    row look less sure of its class.
    """
    xp = array_api.namespace(means)
    s, num_groups, k, d = means.shape
    means = means.reshape(s, num_groups * k, d)
    sums = moments.sums.reshape(means.shape)
    cross = (sums - moments.masses.reshape(s, -1, 1) * means / 2).mT @ means
    scatter = (moments.products - cross - cross.mT) / rows
    covariance = scatter + priors.floor
    relative_distance = (array_api.inverse(covariance) * scatter).sum((1, 2)) / max(d, 1)
    return covariance * xp.maximum(relative_distance, 0.01)[:, None, None]
