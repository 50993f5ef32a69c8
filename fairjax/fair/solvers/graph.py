"""Spectral clustering on a graph of neighbors that reaches across the groups, for embeddings.

An encoder puts texts of one language or dialect close together, and spreads the topics of a
language that it knows well further apart. Plain neighbors then stay within a group. So each group
is centered, and the similarities between each pair of groups are put on one scale. No row is made
to take neighbors from another group, so a topic may still be one group's alone.

A ridge regression carries the clusters over to new rows, and needs no group. It is all NumPy.
"""

import itertools

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import sparse

from fairjax._runtime import stages
from fairjax.fair import array_api
from fairjax.fair.data import Data, stratified_sample
from fairjax.fair.embeddings import CORNER, Projection
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers import kmeans
from fairjax.schema.vectors import unit

_ROWS = 4096  # The graph takes memory by the square of its rows, so it has a sample of them,
_ROWS_A_CLUSTER = 8  # or this many for each cluster if that is more.
_NEIGHBORS = 10, 100  # The fewest and the most. Between those, half of an even cluster.
_EXTRA_EIGENVECTORS = 4
_REFINEMENTS = 2
_REFINED_SHARE = 0.3
_LEAST_MEANING = 0.8  # Of the variance in meaning that clusters of the meanings alone explain.


@stages.stage("Linking neighbors")
def fit(key: Array, data: Data, k: int) -> Rule:
    """Clusters rows by their cosines.

    Args:
        key: Seeds the eigenvectors' search and k-means.
        data: The training set, on the host. With `data.like`, k-means starts from there.
        k: The number of clusters.

    Returns:
        A linear rule at the usual radius.
    """
    seed = int(jax.random.randint(key, (), 0, 2**31 - 1))
    rows = stratified_sample(data.groups, max(_ROWS, _ROWS_A_CLUSTER * k))
    x = array_api.fill_blanks(data.x[rows].reshape(len(rows), -1))
    groups = data.groups[rows]
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] + 1e-9

    def clusters_of(x: np.ndarray) -> np.ndarray:
        points = _spectral_points(seed, x, groups, data.is_known_group, k)
        first_centers = data.like and unit(np.eye(k)[data.like.clusters[rows]].T @ points)
        _, clusters = kmeans.best_of_restarts(
            seed, points, k, weights, kmeans.FULL_EFFORT, first_centers
        )
        return np.eye(k)[clusters]

    members = clusters_of(x)
    in_spelling = np.array(data.layout.in_spelling if data.layout else (), bool)
    if in_spelling.any():
        # Where texts share stock phrases, the spelling finds those, and loses the topics.
        meanings = x[:, ~in_spelling]
        by_meaning = clusters_of(meanings)
        meanings = unit(_centered(meanings, groups, data.is_known_group))
        if _explained(meanings, members) < _LEAST_MEANING * _explained(meanings, by_meaning):
            members = by_meaning
    return _linear_rule(x, members, weights)


def _spectral_points(
    seed: int, x: np.ndarray, groups: np.ndarray, is_known_group: np.ndarray, k: int
) -> np.ndarray:
    """The rows as unit vectors, which are near each other where the graph joins them closely."""
    # Many people give the same answer, and its copies would be all of each other's neighbors.
    nodes, node_of_row = _distinct(x, groups, k)
    directions = unit(_centered(x, groups, is_known_group))[nodes]
    groups = groups[nodes]
    cosines = _standardized(directions @ directions.T)
    points = _spectral_embedding(seed, _neighbor_graph(cosines.copy(), groups, k), k)
    for _ in range(_REFINEMENTS):  # Rows that share many neighbors become nearer.
        similarities = _standardized(points @ points.T) * _REFINED_SHARE
        similarities += (1 - _REFINED_SHARE) * cosines
        points = _spectral_embedding(seed, _neighbor_graph(similarities, groups, k), k)
    return points[node_of_row]


def _explained(x: np.ndarray, members: np.ndarray) -> float:
    """The sum of squares between the clusters of centered rows, given as [m, k] indicators."""
    return float(np.square(members.T @ x).sum(1) @ (1 / np.maximum(members.sum(0), 1)))


def _distinct(x: np.ndarray, groups: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group with each value, and every row's place among those."""
    places = pd.factorize(pd.Series([row.tobytes() for row in np.c_[x, groups]], dtype=object))[0]
    if places.max() < k + _EXTRA_EIGENVECTORS:  # Too few for a graph.
        places = np.arange(len(x))
    return np.unique(places, return_index=True)[1], places


def _centered(x: np.ndarray, groups: np.ndarray, is_known_group: np.ndarray) -> np.ndarray:
    """The rows less their group's mean. A row with no group loses the mean of all rows."""
    centered = x - x.mean(0)
    for group in np.intersect1d(groups, np.flatnonzero(is_known_group)):
        centered[groups == group] -= centered[groups == group].mean(0)
    return centered


def _neighbor_graph(similarities: np.ndarray, groups: np.ndarray, k: int) -> sparse.csr_array:
    """Links each row to its nearest, with weights that fall by rank. It overwrites its input."""
    size = len(groups)
    count = min(int(np.clip(size / (2 * k), *_NEIGHBORS)), size - 1)
    np.fill_diagonal(similarities, similarities.min())
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    for block in itertools.starmap(np.ix_, itertools.product(members, members)):
        # Between any two groups, a typical pair gets 0 and a typical pair of neighbors 1.
        typical, near = np.quantile(similarities[block], [0.5, 1 - count / (2 * size)])
        similarities[block] = (similarities[block] - typical) / max(near - typical, 0.1)
    np.fill_diagonal(similarities, -np.inf)

    nearest = np.argpartition(-similarities, count - 1, axis=1)[:, :count]
    ranks = np.argsort(np.argsort(-np.take_along_axis(similarities, nearest, 1), 1), 1)
    weights = (1 - (ranks + 0.5) / count).astype(np.float32)
    starts = count * np.arange(size + 1)
    graph = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (size, size))
    return graph + graph.T


def _spectral_embedding(seed: int, graph: sparse.csr_array, k: int) -> np.ndarray:
    """Unit rows of the leading eigenvectors (Ng et al., 2002), weighted as by a four-step walk."""
    from sklearn.utils.extmath import randomized_svd

    roots = np.sqrt(graph.sum(1))
    normalized = sparse.diags_array(1 / roots) @ graph @ sparse.diags_array(1 / roots)
    # The shift leaves no eigenvalue negative. Unlike Lanczos's method, a block of vectors finds all
    # the eigenvectors of a repeated eigenvalue, which a graph in several pieces has.
    shifted = normalized + sparse.eye_array(len(roots), dtype=np.float32)
    count = min(k + _EXTRA_EIGENVECTORS, len(roots))
    vectors, values, _ = randomized_svd(shifted, count, n_iter=16, random_state=seed)
    stationary = roots / np.linalg.norm(roots)  # It is the same for every cluster.
    vectors -= np.outer(stationary, stationary @ vectors)
    return unit(vectors * (values - 1) ** 4).astype(np.float32)


def _linear_rule(x: np.ndarray, members: np.ndarray, weights: np.ndarray) -> Rule:
    """Regresses [m, k] indicators on the rows. The cluster most above its mean share wins."""
    from sklearn.linear_model import Ridge

    ridge = x.var(0).sum() + 1e-9
    matrix = Ridge(ridge).fit(x.astype(float), members, weights).coef_.T
    bias = -np.average(x, 0, weights) @ matrix
    # A row that is surer than nine in ten lies at its cluster's center.
    scale = CORNER / max(np.quantile((x @ matrix + bias).max(1), 0.9), 1e-6)
    return Rule(
        embedding=Projection(np.float32(scale * matrix), np.float32(scale * bias)),
        centers=RADIUS * CORNER * np.eye(members.shape[1], dtype=np.float32),
        hyper=USUAL_HYPER,
    )


def _standardized(similarities: np.ndarray) -> np.ndarray:
    return similarities / (similarities.std() + 1e-12)
