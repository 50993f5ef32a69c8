"""Fits the mixture from many starts at once, and makes one model of the best fits. It is pure."""

import jax
import numpy as np
import optax
import scipy
from jax import Array

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.embeddings import CORNER
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers.mixture import em, model, starts
from fairjax.fair.solvers.mixture.inputs import KINDS_OF_DRAWN, Inputs
from fairjax.fair.solvers.mixture.model import Mixture
from fairjax.fair.solvers.mixture.options import MOST_CLUSTERS, Options
from fairjax.fair.solvers.mixture.sample import Sample

_FINAL_ROUNDS = 3
_AVERAGED = 8
# Costs in nats a row. A group that holds one class could as well be shifted, so a shift costs a
# little for each unit of its log. Free random effects would explain a class away, so they cost for
# each unit of their variance, up to one nat.
_COST_OF_SHIFT = 0.05
_COST_OF_EFFECTS = 3.0


def fit(key: Array, inputs: Inputs, options: Options, reads_group: bool = False) -> Rule:
    """Runs EM from every start, and fits one model to the best fits' vote on each row.

    Args:
        key: Draws the k-means++ starts.
        inputs: From `inputs.prepare`, as NumPy or as JAX arrays.
        options: The mixture's options.
        reads_group: Whether the rule reads each row's group.

    Returns:
        A rule whose embedding is the `Mixture`, at the usual radius.
    """
    xp = array_api.namespace(inputs)
    searched = inputs.searched
    priors = inputs.priors
    state = em.init(_first_partitions(key, inputs, options)[inputs.order], searched, priors)
    state = em.run(state, searched, priors, options.rounds)
    posteriors, log_joint, _ = em.expect(state, searched, priors.dof)
    posteriors = em.evened(posteriors, searched, priors)
    scores = _scores(state, posteriors, log_joint, inputs, options)

    best = xp.argsort(-scores)[: _AVERAGED if options.averaging else 1]
    weights = array_api.softmax(scores[best] / (options.averaging or 1))
    votes = _averaged(posteriors[best], weights, searched)
    # Rounding decides which of several equal fits comes first, so its numbering would not repeat.
    sizes = (votes * searched.weights[:, None]).sum((0, 2))
    votes = votes[:, xp.argsort(-sizes)]
    partition = array_api.one_hot(votes.argmax(-2), votes.shape[-2]).mT
    priors = priors._replace(
        is_even=priors.is_even[best[:1]],
        has_effects=priors.has_effects[best[:1]],
        pressures=np.float32(em.PRESSURE) * priors.is_even[best[:1]],
    )
    state = em.run(em.init(partition[None], searched, priors), inputs.final, priors, _FINAL_ROUNDS)

    means, covariance, log_weights, log_levels = (array[0].astype(xp.float32) for array in state)
    mixture = Mixture(
        features=inputs.features,
        means=means,
        covariance=covariance,
        dof=priors.dof,
        log_weights=log_weights,
        log_levels=log_levels,
        log_priors=inputs.log_priors,
        reads_group=reads_group,
    )
    return Rule(mixture, RADIUS * CORNER * xp.eye(means.shape[1], dtype=xp.float32), USUAL_HYPER)


def _first_partitions(key: Array, inputs: Inputs, options: Options) -> AnyArray:
    """[s, b, k, m] the k-means++ starts, and then the given ones."""
    if inputs.views is None:
        return inputs.partitions
    xp = array_api.namespace(inputs)
    views = inputs.views
    weights = inputs.searched.weights
    k = inputs.partitions.shape[2]
    laps, kinds = np.divmod(np.arange(options.restarts), len(KINDS_OF_DRAWN))
    centerings = np.array([int(KINDS_OF_DRAWN[kind].centers_groups) for kind in kinds])
    # One shape for every k, so that drawing compiles once.
    draws = xp.asarray(jax.random.uniform(key, (options.restarts, max(k, MOST_CLUSTERS))))[:, :k]

    def partition(centering: AnyArray, metric: AnyArray, draws: AnyArray) -> AnyArray:
        clusters = starts.by_kmeans(views[centering, metric], weights.ravel(), draws)
        return array_api.one_hot(clusters.reshape(weights.shape), k).mT

    drawn = array_api.map(xp, partition, centerings, laps % views.shape[1], draws)
    return xp.concatenate([drawn, inputs.partitions])


def _scores(
    state: em.MixtureState,
    posteriors: AnyArray,
    log_joint: AnyArray,
    inputs: Inputs,
    options: Options,
) -> AnyArray:
    """[s] each fit's ICL (Biernacki, Celeux and Govaert, 2000), in nats for each row and column."""
    xp = array_api.namespace(state)
    rows = inputs.searched
    priors = inputs.priors
    weights = posteriors * (rows.weights[:, None] / rows.weights.sum())
    shares = em.by_group(weights.sum(-1), rows, priors)
    _, log_determinants = xp.linalg.slogdet(state.covariance)
    scores = (weights * log_joint).sum((1, 2, 3)) - log_determinants / 2

    # The further a fit moves the groups, the more easily free weights match their classes wrongly.
    log_shift = xp.log1p(model.shift(state.means, state.covariance, shares[0].sum(-1)))
    scores += priors.is_even * options.even_bonus * xp.minimum(log_shift, 1)
    effects = _effects_variance(state, shares)
    scores -= _COST_OF_SHIFT * log_shift + xp.minimum(_COST_OF_EFFECTS * effects, 1)

    columns = rows.numbers.shape[-1] + (1 / priors.same_column.sum(0)).sum()
    has_small_cluster = shares.sum(1).min(-1) < inputs.least_share
    return scores / xp.maximum(columns, 1) - 10 * has_small_cluster


def _effects_variance(state: em.MixtureState, shares: AnyArray) -> AnyArray:
    """[s] the variance of the means around class plus group, in units of the covariance."""
    xp = array_api.namespace(state)
    effects = state.means - state.means.mean(1, keepdims=True)
    effects = effects - effects.mean(2, keepdims=True)
    squares = xp.vecdot(effects @ array_api.inverse(state.covariance)[:, None], effects)
    return (shares * squares).sum((1, 2))


def _averaged(posteriors: AnyArray, weights: AnyArray, rows: Sample) -> AnyArray:
    """The weighted mean of [s, b, k, m] posteriors, with their classes matched to the first's."""
    xp = array_api.namespace(posteriors)
    overlaps = ((posteriors[0] * rows.weights[:, None]) @ posteriors.mT).sum(1)

    def renamed(posteriors: AnyArray, overlaps: AnyArray) -> AnyArray:
        if xp is np:
            return posteriors[:, scipy.optimize.linear_sum_assignment(-overlaps)[1]]
        first, other = optax.assignment.hungarian_algorithm(-overlaps)
        return posteriors[:, other[first.argsort()]]

    matched = array_api.map(xp, renamed, posteriors, overlaps)
    return xp.tensordot(weights.astype(matched.dtype), matched, 1)
