"""Fits the mixture from many starts at once, and makes one model of the best fits."""

from typing import NamedTuple

import jax
import numpy as np
import optax
import scipy
from jax import Array

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data, Layout, rows_by_turns
from fairjax.fair.embeddings import CORNER
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers import kmeans, lloyd
from fairjax.fair.solvers.mixture import em, features, matching, model, sample, starts
from fairjax.fair.solvers.mixture.features import Features
from fairjax.fair.solvers.mixture.model import Mixture
from fairjax.fair.solvers.mixture.options import MOST_CLUSTERS, Options
from fairjax.fair.solvers.mixture.sample import Sample

_SEARCH_ROWS = 1500
_FINAL_ROWS = 20_000
_FINAL_VALUES = 1 << 23  # With blanks: rows × d × max(d, k).
_FINAL_ROUNDS = 3
_AVERAGED = 8
_COST_OF_EFFECTS = 1.0  # Nats a row. Without it, random effects would explain a class away.
# Nats a row for each unit of log shift. A group that holds one class could as well be shifted.
_COST_OF_SHIFT = 0.1
_LEAST_SHIFT_TO_MATCH = 1.0  # The variance of the groups' means, in units of that within groups.
_LEAST_HEAPED = 0.45
_SMALL_GROUP = 50
_PRESSURE = 0.7
_K0 = 1
_K1 = 2

# The starts take these kinds in turn: whether the groups are centered, the sizes are even, and there
# are random effects. A given partition starts a fit of each of the last three kinds.
_KINDS = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 0, 1]], bool)


class Inputs(NamedTuple):
    """All that `fit` needs of a training set. It does not depend on the key.

    Attributes:
        features: How the mixture reads a row.
        priors: The fixed part of the model, for the k-means++ starts and then the given ones.
        searched: The rows of the search, with their blanks filled in.
        final: The rows of the last steps, as they are.
        views: [2, metrics, b × m, size] the searched rows under each metric, if k-means++ is run.
        partitions: [count, b, k, m] the given starts.
        log_priors: [groups] of a new row's group.
        least_share: [] the share of the searched rows that a cluster should have. It is half
            of the least size, as prices can make up the rest.
    """

    features: Features
    priors: em.Priors
    searched: Sample
    final: Sample
    views: AnyArray | None
    partitions: AnyArray
    log_priors: AnyArray
    least_share: AnyArray
    order: AnyArray


def prepare(data: Data, k: int, min_size: int, align_groups: bool, options: Options) -> Inputs:
    """Reads a training set for the mixture, on the host.

    Args:
        data: The training set. With `data.like`, EM starts from those clusters alone.
        k: The number of clusters.
        min_size: The fewest rows in a cluster. Fits that have enough are preferred.
        align_groups: Whether each group has its own offset.
        options: The mixture's options.

    Returns:
        The arrays that `fit` takes.
    """
    rows = rows_by_turns(data, max(_SEARCH_ROWS, 30 * k))
    reading = features.fit(data.x[rows], _layout(data), k, options)
    exact = sample.of_rows(data, rows, reading.features)
    searched = sample.completed(exact, data, reading.covariance)
    more_rows = final_rows(data, reading.features, k)
    final = (
        sample.of_rows(data, more_rows, reading.features) if len(more_rows) > len(rows) else exact
    )

    views = None
    partitions = np.zeros((0, *searched.weights.shape, k), np.float32)
    if data.like is not None:
        partitions = array_api.one_hot(data.like.clusters[searched.rows], k)[None]
    else:
        views = starts.views(searched, reading.same_column, options)
        if align_groups and options.match_groups and _are_worth_matching(searched, k):
            partitions = _matched(searched, k)[None]
    drawn_kinds = np.resize(_KINDS, (0 if views is None else options.restarts, 3))
    kinds = np.vstack([drawn_kinds, *[_KINDS[-3:]] * len(partitions)])
    order = np.argsort(kinds[:, 1], kind="stable")
    kinds = kinds[order]
    priors = em.Priors(
        pressures=np.full(kinds[:, 1].sum() * (options.even_bonus > 0), _PRESSURE, np.float32),
        dof=np.float32(options.dof),
        floor=reading.floor,
        same_column=reading.same_column,
        has_offset=data.is_known_group & align_groups,
        is_even=kinds[:, 1] & (options.even_bonus > 0),
        has_effects=kinds[:, 2] & (options.random_effects and align_groups),
    )
    # Groups are taken to be equally likely, lest a minority be misread more often than others.
    log_priors = np.log((data.sizes + 1e-9) / (data.sizes + _SMALL_GROUP))
    return Inputs(
        features=reading.features,
        priors=priors,
        searched=searched,
        final=final,
        views=views,
        order=order,
        partitions=np.repeat(partitions, 3, 0).mT,
        log_priors=np.where(data.is_known_group, log_priors, model.IMPOSSIBLE).astype(np.float32),
        least_share=np.float32(min_size / 2 / len(data.x)),
    )


def fit(key: Array, inputs: Inputs, options: Options, reads_group: bool = False) -> Rule:
    """Runs EM from every start, and fits one model to the average of the best fits. It is pure.

    Args:
        key: Draws the k-means++ starts.
        inputs: From `prepare`, as NumPy or as JAX arrays.
        options: The mixture's options.
        reads_group: Whether the rule reads each row's group.

    Returns:
        A rule whose embedding is the `Mixture`, at the usual radius.
    """
    xp = array_api.namespace(inputs)
    searched = inputs.searched
    priors = inputs.priors
    state = _run(
        em.init(_first_partitions(key, inputs, options)[inputs.order], searched, priors),
        searched,
        priors,
        options.rounds,
    )
    expectation = em.expect(state, searched, priors.dof)
    expectation = expectation._replace(
        posteriors=em.evened(expectation.posteriors, searched, priors)
    )
    scores = _scores(state, expectation, inputs, options)

    best = xp.argsort(-scores)[: _AVERAGED if options.averaging else 1]
    weights = array_api.softmax(scores[best] / (options.averaging or 1))
    posteriors = _averaged(expectation.posteriors[best], weights, searched)
    priors = priors._replace(
        pressures=xp.zeros(0),
        is_even=priors.is_even[best[:1]],
        has_effects=priors.has_effects[best[:1]],
    )
    state = _run(em.init(posteriors[None], searched, priors), inputs.final, priors, _FINAL_ROUNDS)

    means, covariance, log_weights, log_levels = (array[0].astype(xp.float32) for array in state)
    mixture = Mixture(
        inputs.features,
        means,
        covariance,
        priors.dof,
        log_weights,
        log_levels,
        inputs.log_priors,
        reads_group,
    )
    return Rule(mixture, RADIUS * CORNER * xp.eye(means.shape[1], dtype=xp.float32), USUAL_HYPER)


def strays_from_kmeans(data: Data, k: int, options: Options) -> bool:
    """Whether a table has no classes for the mixture to find, as a census has none.

    That is so if most of its variance lies in categories and repeated values, and EM from k-means's
    clusters only splits the rows on those, at a much higher k-means cost.

    Args:
        data: The training set, on the host.
        k: The number of clusters.
        options: Have the cost from which the mixture has strayed.

    Returns:
        True if k-means should take the mixture's place.
    """
    rows = rows_by_turns(data, max(_SEARCH_ROWS, 30 * k))
    if not options.most_cost or features.heaped_share(data.x[rows], _layout(data)) < _LEAST_HEAPED:
        return False
    reading = features.fit(data.x[rows], _layout(data), k, options)
    searched = sample.completed(
        sample.of_rows(data, rows, reading.features), data, reading.covariance
    )
    weights = searched.weights.ravel()
    x = array_api.fill_blanks(data.x[searched.rows.ravel()])
    clusters = kmeans.rough_clusters(x, k, restarts=3, weights=weights)
    neither = np.zeros(1, bool)
    priors = em.Priors(
        np.float32(options.dof),
        reading.floor,
        reading.same_column,
        data.is_known_group,
        neither,
        neither,
        np.zeros(0),
    )
    partition = array_api.one_hot(clusters.reshape(1, *searched.rows.shape), k).mT
    state = _run(em.init(partition, searched, priors), searched, priors, options.rounds)
    classes = em.expect(state, searched, priors.dof).posteriors.argmax(-2).ravel()
    ratio = lloyd.cost(x, classes, k, weights) / (lloyd.cost(x, clusters, k, weights) + 1e-9)
    import os

    if os.environ.get("DBG"):
        print("heaped", x.shape, round(float(ratio), 3), end="; ")
    return bool(ratio > options.most_cost)


def shift(means: AnyArray, covariance: AnyArray, shares: AnyArray) -> AnyArray:
    """Measures how far the groups lie apart.

    Args:
        means: [..., groups, k, d] of each group's classes.
        covariance: [..., d, d] within a class.
        shares: [groups] the groups' shares of the rows.

    Returns:
        [...] the variance of the groups' offsets, in units of that covariance.
    """
    xp = array_api.namespace(means)
    offsets = means.mean(-2)
    offsets = offsets - (shares @ offsets)[..., None, :]
    return xp.vecdot(offsets @ xp.linalg.inv(covariance), offsets) @ shares


def final_rows(data: Data, reading: Features, k: int) -> np.ndarray:
    """Returns the row numbers of the last steps. With blanks, each row takes a matrix."""
    d = reading.basis.shape[1]
    most = _FINAL_ROWS
    if data.blanks is not None and d:
        most = min(most, _FINAL_VALUES // (d * max(d, k)))
    return rows_by_turns(data, max(most, _SEARCH_ROWS, 30 * k))


def _layout(data: Data) -> Layout:
    return data.layout or Layout.of_vector(data.x.shape[1])


def _run(state: em.MixtureState, rows: Sample, priors: em.Priors, rounds: int) -> em.MixtureState:
    xp = array_api.namespace(state, rows)
    return array_api.repeat(xp, lambda state: em.step(state, rows, priors), state, rounds)


def _first_partitions(key: Array, inputs: Inputs, options: Options) -> AnyArray:
    """[s, b, k, m] the k-means++ starts, and then the given ones."""
    if inputs.views is None:
        return inputs.partitions
    xp = array_api.namespace(inputs)
    views = inputs.views
    weights = inputs.searched.weights
    k = inputs.partitions.shape[2]
    turns = np.arange(options.restarts)
    centerings = _KINDS[turns % len(_KINDS), 0].astype(int)
    metrics = turns // len(_KINDS) % views.shape[1]
    # One shape for every k, so that drawing compiles once.
    draws = xp.asarray(jax.random.uniform(key, (options.restarts, max(k, MOST_CLUSTERS))))[:, :k]

    def partition(centering: AnyArray, metric: AnyArray, draws: AnyArray) -> AnyArray:
        clusters = starts.by_kmeans(views[centering, metric], weights.ravel(), draws)
        return array_api.one_hot(clusters.reshape(weights.shape), k).mT

    return xp.concatenate(
        [array_api.map(xp, partition, centerings, metrics, draws), inputs.partitions]
    )


def _scores(
    state: em.MixtureState, expectation: em.Expectation, inputs: Inputs, options: Options
) -> AnyArray:
    """[s] each fit's ICL (Biernacki, Celeux and Govaert, 2000), in nats for each row and column."""
    xp = array_api.namespace(state)
    rows = inputs.searched
    priors = inputs.priors
    weights = expectation.posteriors * (rows.weights[:, None] / rows.weights.sum())
    shares = em.by_group(weights.sum(-1), rows, priors)
    group_shares = shares[0].sum(-1)
    scores = (weights * expectation.log_joint).sum((1, 2, 3)) - xp.linalg.slogdet(state.covariance)[
        1
    ] / 2

    # The further a fit moves the groups, the more easily free weights match their classes wrongly.
    log_shift = xp.log1p(shift(state.means, state.covariance, group_shares))
    bonus = options.even_bonus * (_K0 + _K1 * log_shift)
    scores += priors.is_even * bonus - _COST_OF_SHIFT * log_shift
    scores -= priors.has_effects * _COST_OF_EFFECTS

    columns = rows.numbers.shape[-1] + (1 / priors.same_column.sum(0)).sum()
    has_small_cluster = shares.sum(1).min(-1) < inputs.least_share
    return scores / xp.maximum(columns, 1) - 10 * has_small_cluster


def _averaged(posteriors: AnyArray, weights: AnyArray, rows: Sample) -> AnyArray:
    """The weighted mean of [s, b, k, m] posteriors, once their classes are matched to the first's."""
    xp = array_api.namespace(posteriors)
    overlaps = ((posteriors[0] * rows.weights[:, None]) @ posteriors.mT).sum(1)

    def renamed(posteriors: AnyArray, overlaps: AnyArray) -> AnyArray:
        if xp is np:
            return posteriors[:, scipy.optimize.linear_sum_assignment(-overlaps)[1]]
        first, other = optax.assignment.hungarian_algorithm(-overlaps)
        return posteriors[:, other[first.argsort()]]

    matched = array_api.map(xp, renamed, posteriors, overlaps)
    return xp.tensordot(weights.astype(matched.dtype), matched, 1)


def _by_group(rows: Sample) -> list[np.ndarray]:
    """Each group's [rows, d] numbers, without the padding."""
    is_row = rows.weights > 0
    masks = (is_row & (rows.groups == group)[:, None] for group in np.unique(rows.groups))
    return [rows.numbers[mask].astype(float) for mask in masks]


def _are_worth_matching(rows: Sample, k: int) -> bool:
    """Whether the groups lie far apart, and most are large enough to be clustered alone."""
    parts = _by_group(rows)
    sizes = np.array([*map(len, parts)])
    if len(parts) < 2 or np.median(sizes) < 2 * k or not rows.numbers.size:
        return False
    centered = np.concatenate([part - part.mean(0) for part in parts])
    within = (centered.T @ centered + np.eye(centered.shape[1])) / len(centered)
    means = np.array([part.mean(0) for part in parts])
    by_chance = len(within) * (len(parts) - 1) / len(centered)
    import os

    if os.environ.get("DBG"):
        print(
            "shift",
            round(float(shift(means[:, None], within, sizes / sizes.sum()) - by_chance), 2),
            end="; ",
        )
    return shift(means[:, None], within, sizes / sizes.sum()) - by_chance >= _LEAST_SHIFT_TO_MATCH


def _matched(rows: Sample, k: int) -> np.ndarray:
    """[b, m, k] the posteriors of `matching`. The blocks are in the order of their groups."""
    posteriors = np.zeros((*rows.weights.shape, k), np.float32)
    posteriors[rows.weights > 0] = matching.matched(_by_group(rows), k)
    return posteriors
