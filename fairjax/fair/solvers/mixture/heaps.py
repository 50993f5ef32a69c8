"""Tells the tables in which a mixture has no classes to find, as a census has none."""

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.data import Data, Layout
from fairjax.fair.solvers import kmeans, lloyd
from fairjax.fair.solvers.mixture import em, features, inputs, matching, sample
from fairjax.fair.solvers.mixture.options import Options

_HEAP = 0.2  # The share of the rows from which one value is a heap.
_LEAST_HEAPED = 0.45  # Of the variance.


def strays_from_kmeans(data: Data, k: int, options: Options) -> bool:
    """Whether k-means should take the mixture's place.

    That is so if much of a table's variance lies in categories and repeated values, and EM from
    k-means's clusters only splits the rows on those, at a much higher k-means cost. Groups that are
    shifted need the mixture all the same.

    Args:
        data: The training set, on the host.
        k: The number of clusters.
        options: Have the cost from which the mixture has strayed.

    Returns:
        The answer, which does not depend on any key.
    """
    rows = inputs.search_rows(data, k)
    layout = inputs.layout_of(data)
    if not options.most_cost or _heaped_share(data.x[rows], layout) < _LEAST_HEAPED:
        return False
    reading = features.fit(data.x[rows], layout, k, options)
    exact = sample.of_rows(data, rows, reading.features)
    searched = sample.completed(exact, data, reading.covariance)
    if matching.is_worth_trying(searched, k):
        return False

    weights = searched.weights.ravel()
    x = array_api.fill_blanks(data.x[searched.rows.ravel()])
    clusters = kmeans.rough_clusters(x, k, restarts=3, weights=weights)
    partition = array_api.one_hot(clusters.reshape(1, *searched.rows.shape), k).mT
    neither = np.zeros(1, bool)
    priors = inputs.priors_of(reading, options, data.is_known_group, neither, neither)
    state = em.run(em.init(partition, searched, priors), searched, priors, options.rounds)
    classes = em.expect(state, searched, priors.dof).posteriors.argmax(-2).ravel()
    most_cost = options.most_cost * lloyd.cost(x, clusters, k, weights)
    return bool(lloyd.cost(x, classes, k, weights) > most_cost + 1e-9)


def _heaped_share(x: np.ndarray, layout: Layout) -> float:
    """The share of the variance in categories, and in numbers with many equal values."""
    has_heap = features.earlier_ties(x).max(0) > _HEAP * len(x)
    is_heaped = layout.in_category | (has_heap & ~layout.in_vector)
    variances = array_api.fill_blanks(x).var(0)
    return float(variances @ is_heaped / (variances.sum() + 1e-12))
