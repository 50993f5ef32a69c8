"""A linear map of the rows that, added to their embeddings, makes the groups' confidences alike.

It minimizes sinkhorn_weight × S + penalty × (mean squared displacement), where S is the Sinkhorn
divergence between the histograms of confidence. The penalty grows with cells / rows, so that the
chance gaps of small cells are left alone. The weight is raised to its value over a few rounds, and
a round is dropped if it pushes rows into clusters that were clearly less probable for them.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from fairjax._runtime import stages
from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data, rows_by_turns
from fairjax.fair.embeddings import Corrected, Projection
from fairjax.fair.objective import histograms
from fairjax.fair.objective.assignment import squared_distances, student_t
from fairjax.fair.objective.histograms import Cells
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import kmeans, lbfgs, lloyd
from fairjax.fair.trainer import Hyper

_ROWS = 32_768
_DIMENSIONS = 256
_RIDGE = 0.004  # The share of the rows' variance that is added along every axis.
_PENALTY = 0.25  # Of the displacement, times rows / cells.
_LEAST_CELL = 10  # A few stray rows would otherwise weigh as much as a whole group.
_MIDDLE = 0.6  # Of a cluster's stretched confidences, whose long tail is the lower one.
_LEAST_SPREAD = 0.15
_ROUNDS = 5  # Rows keep their clusters within a round.
_GROWTH = 3.0  # Of the term's weight from round to round, so that each round starts near its end.
_RETREAT = 0.4  # In its place, after a round that was dropped.
_EVALUATIONS = 10  # In each round.
_FIRST_STEP = 0.02
# For each unit of `sinkhorn_weight`: how much less probable the rows' new clusters may have been
# than their old ones, on average.
_MOST_REGRET = 0.01


class Sample(NamedTuple):
    """The rows that the correction is fitted on, and the directions that it may use.

    Attributes:
        rows: [m] row numbers in the training set.
        weights: [m] under which each group counts alike, and a row with no group not at all.
        mean: [p] of the rows.
        basis: [p, q] map under which the centered rows have about the identity covariance. The mean
            squared displacement is then the sum of the squared coefficients.
    """

    rows: AnyArray
    weights: AnyArray
    mean: AnyArray
    basis: AnyArray


class Stretch(NamedTuple):
    """A linear map of each cluster's confidences, which spreads them over the histogram's bins.

    Where a cluster is sure of nearly all its rows, one bin would otherwise hide any gap.

    Attributes:
        offset: [n] for each row's cluster.
        factor: [n] for each row's cluster; one or more.
        spread: [n] the standard deviation of the result, at which each cluster is then held.
    """

    offset: AnyArray
    factor: AnyArray
    spread: AnyArray

    @classmethod
    def of(cls, confidence: AnyArray, cells: Cells) -> "Stretch":
        """Returns the map that suits these [n] confidences."""
        mean = cells.mean(confidence)
        deviation = (cells.mean((confidence - mean) ** 2) + 1e-6) ** 0.5
        factor = (_LEAST_SPREAD / deviation).clip(min=1)
        return cls(_MIDDLE - factor * mean, factor, cells.spread(factor * confidence))


def sample_of(data: Data) -> Sample:
    """Prepares the `Sample` of a training set, on the host."""
    rows = rows_by_turns(data, _ROWS)
    groups = data.groups[rows]
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] + 1e-9
    weights = data.is_known_group[groups] * weights / np.bincount(groups, weights)[groups]
    weights = (weights / weights.sum()).astype(np.float32)
    x = array_api.fill_blanks(data.x[rows].reshape(len(rows), -1))
    mean = weights @ x
    return Sample(rows, weights, mean, _whitening((x - mean) * np.sqrt(weights)[:, None]))


@stages.stage("Correcting the confidences")
def fit(rule: Rule, data: Data, sample: Sample) -> Rule:
    """Corrects a rule, as strongly as its `hyper["sinkhorn_weight"]` says. It is pure.

    Args:
        rule: From k-means or the mixture.
        data: The training set.
        sample: From `sample_of`.

    Returns:
        The rule with a `Corrected` embedding. At a weight of zero it assigns as before.
    """
    xp = array_api.namespace(rule, data)
    hyper = rule.hyper
    if xp is np and not hyper["sinkhorn_weight"]:
        return rule
    x = data.x[sample.rows]
    groups = data.groups[sample.rows]
    embed = rule.embedding.on_host if xp is np else rule.embedding
    origins = embed(x, groups)
    centered = array_api.fill_blanks(x.reshape(len(x), -1)) - sample.mean
    features = xp.column_stack([centered @ sample.basis, xp.ones(len(x), centered.dtype)])
    k = len(rule.centers)
    num_groups = len(data.sizes)
    penalty = _PENALTY * k * num_groups / len(x)
    # What blanks add to the squared distances is taken as fixed, since the rows move little.
    unmoved = rule.radius * origins
    extra = rule.costs(unmoved, x, groups) - squared_distances(unmoved, rule.centers)
    extra = extra.astype(x.dtype)

    def embeddings_at(coefficients: AnyArray) -> AnyArray:
        return rule.radius * (origins + features @ coefficients.reshape(-1, k).astype(x.dtype))

    def probs_at(coefficients: AnyArray) -> AnyArray:
        distances = lloyd.distances(embeddings_at(coefficients), rule.centers)
        return student_t(xp.maximum(distances + extra, 0), hyper["dof"])

    none = xp.zeros(features.shape[1] * k)
    before = probs_at(none)

    def improve(carry: tuple[AnyArray, AnyArray]) -> tuple[AnyArray, AnyArray]:
        coefficients, weight = carry
        probs = probs_at(coefficients)
        clusters = probs.argmax(1)
        cell_of_row = clusters * num_groups + groups
        sizes = array_api.segment_sum(xp.ones(len(x)), cell_of_row, k * num_groups)
        weights = sample.weights * (sizes[cell_of_row] >= _LEAST_CELL)
        cells = Cells(clusters, groups, weights, k, num_groups)
        stretch = Stretch.of(probs.max(1), cells)

        def objective(coefficients: AnyArray) -> tuple[AnyArray, AnyArray]:
            embeddings = embeddings_at(coefficients)
            value, slopes = loss(embeddings, rule.centers, extra, cells, stretch, hyper)
            slopes = rule.radius * (features.T @ slopes.astype(x.dtype)).ravel()
            return weight * value + coefficients @ coefficients, weight * slopes + 2 * coefficients

        larger = lbfgs.minimize(objective, coefficients, _EVALUATIONS, _FIRST_STEP)
        new_clusters = probs_at(larger).argmax(1)
        regret = sample.weights @ (before.max(1) - before[xp.arange(len(x)), new_clusters])
        is_harmless = regret <= _MOST_REGRET * hyper["sinkhorn_weight"]
        next_weight = weight * xp.where(is_harmless, _GROWTH, _RETREAT)
        return xp.where(is_harmless, larger, coefficients), next_weight

    first_weight = hyper["sinkhorn_weight"] / penalty / _GROWTH ** (_ROUNDS - 1)
    coefficients, _ = array_api.repeat(xp, improve, (none, first_weight), _ROUNDS)

    coefficients = coefficients.reshape(-1, k).astype(x.dtype)
    matrix = sample.basis @ coefficients[:-1]
    correction = Projection(matrix, coefficients[-1] - sample.mean @ matrix)
    return dataclasses.replace(rule, embedding=Corrected(rule.embedding, correction))


def loss(
    embeddings: AnyArray,
    centers: AnyArray,
    extra: AnyArray,
    cells: Cells,
    stretch: Stretch,
    hyper: Hyper,
) -> tuple[AnyArray, AnyArray]:
    """The Sinkhorn term of some embeddings, by `histograms.divergence_at_spread`.

    Args:
        embeddings: [n, d] scaled embeddings.
        centers: [k, d] cluster centers.
        extra: [n, k] added to the squared distances.
        cells: The cluster whose probability is each row's confidence, and the row's group.
        stretch: What the confidences go through first.
        hyper: Has "dof", "sinkhorn_lambda" and "kernel_width".

    Returns:
        The divergence, and its [n, d] gradient in the embeddings.
    """
    xp = array_api.namespace(embeddings, centers)
    dof = hyper["dof"]
    distances = xp.maximum(lloyd.distances(embeddings, centers) + extra, 0)
    probs = student_t(distances, dof)
    confidence = probs[xp.arange(len(probs)), cells.clusters]
    stretched = stretch.offset + stretch.factor * confidence
    value, by_stretched = histograms.divergence_at_spread(
        stretched, cells, stretch.spread, hyper["sinkhorn_lambda"], hyper["kernel_width"]
    )
    by_confidence = (stretch.factor * by_stretched).astype(probs.dtype)
    # The chain rule through the softmax, Student's t and the squared distances.
    is_member = array_api.one_hot(cells.clusters, cells.k)
    pulls = (by_confidence * confidence)[:, None] * (probs - is_member)
    pulls *= (dof + 1) / (dof + distances)
    return value, pulls.sum(1, keepdims=True) * embeddings - pulls @ centers


def _whitening(x: np.ndarray) -> np.ndarray:
    """The [p, q] map that gives x.T @ x the identity, less a ridge, along its longest axes."""
    is_wide = x.shape[1] > _DIMENSIONS
    basis = kmeans.principal_axes(x, _DIMENSIONS).T if is_wide else np.eye(x.shape[1])
    narrow = x @ basis.astype(x.dtype)
    variances, axes = np.linalg.eigh(narrow.T @ narrow)
    return (basis @ axes / np.sqrt(variances + _RIDGE * variances.sum() + 1e-12)).astype(x.dtype)
