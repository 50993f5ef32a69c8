"""Tells the tables in which a mixture has no classes to find, as a census has none."""

import math

import jax
import numpy as np

from fairjax.fair import array_api
from fairjax.fair.data import Data, Layout
from fairjax.fair.solvers import kmeans, lloyd
from fairjax.fair.solvers.mixture import features, inputs, search
from fairjax.fair.solvers.mixture.options import Options

_HEAP = 0.2  # The share of the rows from which one value is a heap.
_LEAST_HEAPED = 0.38  # Of the variance.
_RESTARTS = 5
_SCORED_ROWS = 4000


def strays_from_kmeans(data: Data, k: int, options: Options) -> bool:
    """Whether k-means should take the mixture's place.

    That is so if much of a table's variance lies in categories and repeated values, and a short
    search only splits the rows on those, at a much higher k-means cost. Groups that are shifted
    need the mixture all the same.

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
    options = options._replace(restarts=_RESTARTS, smooth_starts=False)
    prepared = inputs.prepare(data._replace(like=None), k, 0, True, options)
    if len(prepared.partitions):  # The groups were worth matching.
        return False
    rule = search.fit(jax.random.key(0), prepared._replace(final=prepared.searched), options)

    # The search saw the groups equally often, and the cost is that of the table as it is.
    scored = slice(None, None, math.ceil(len(data.x) / max(_SCORED_ROWS, len(rows))))
    classes = rule.embedding.on_host(data.x[scored], data.groups[scored]).argmax(1)
    x = array_api.fill_blanks(data.x[scored])
    weights = np.ones(len(x))
    clusters = kmeans.rough_clusters(x, k, restarts=_RESTARTS)
    most_cost = options.most_cost * lloyd.cost(x, clusters, k, weights)
    return bool(lloyd.cost(x, classes, k, weights) > most_cost + 1e-6)


def _heaped_share(x: np.ndarray, layout: Layout) -> float:
    """The share of the variance in categories, and in numbers with many equal values."""
    has_heap = features.earlier_ties(x).max(0) > _HEAP * len(x)
    is_heaped = layout.in_category | (has_heap & ~layout.in_vector)
    variances = array_api.fill_blanks(x).var(0)
    return float(variances @ is_heaped / (variances.sum() + 1e-12))
