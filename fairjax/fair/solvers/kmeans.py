"""Plain k-means, by scikit-learn on the host, and the space in which its confidence is measured."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
from jax import Array

from fairjax._runtime import stages
from fairjax.fair import array_api
from fairjax.fair.algorithm import Settings, Solver
from fairjax.fair.data import Data
from fairjax.fair.embeddings import Projection
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers import lloyd
from fairjax.fair.trainer import Hyper

_RESTARTS = 10
_RESTART_ROWS = 50_000  # Past this, restarts see a sample, and only the best of them sees all.
_TRIMMING_ROUNDS = 6
_MOST_TRIMMED = 0.1


@stages.stage("Running k-means")
def fit(key: Array, data: Data, k: int, min_size: int = 0) -> Rule:
    """Finds k-means clusters. A blank is left out of every distance.

    Args:
        key: Seeds the restarts.
        data: The training set, on the host. With `data.like`, the search starts from there.
        k: The number of clusters.
        min_size: A cluster of fewer rows is taken for outliers, and the search is made again
            without them.

    Returns:
        A rule at the usual radius, which gives each row its nearest center.
    """
    seed = int(jax.random.randint(key, (), 0, 2**31 - 1))
    x = array_api.fill_blanks(data.x.reshape(len(data.x), -1))
    weights = np.ones(len(x), x.dtype) if data.weights is None else data.weights
    blanks = data.blanks

    def search(restarts: int, first_centers: np.ndarray | None = None) -> tuple[Any, Any]:
        if blanks is None:
            solution = best_of_restarts(seed, x, k, weights, restarts, first_centers)
            return solution.cluster_centers_, solution.labels_
        # Rows that are mostly filled in lie in one heap, which must not draw a center to itself.
        telling = weights * (1.01 - blanks.mean(1)) ** 4
        solution = best_of_restarts(seed, x, k, telling, restarts, first_centers)
        centers = lloyd.iterate(x, solution.cluster_centers_, weights, blanks)
        return centers, lloyd.distances(x, centers, blanks).argmin(1)

    centers, clusters = search(_RESTARTS, data.like and data.like.means)
    fewest_rows = max((1 - _MOST_TRIMMED) * len(x), k)
    for _ in range(_TRIMMING_ROUNDS):
        is_kept = np.bincount(clusters)[clusters] >= min_size
        if is_kept.all() or is_kept.sum() < fewest_rows:
            break
        x = x[is_kept]
        weights = weights[is_kept]
        blanks = None if blanks is None else blanks[is_kept]
        # With many clusters this loop runs long, and one start is nearly as good as another.
        centers, clusters = search(np.clip(200 // k, 1, _RESTARTS))
    rule = _rule_of(centers.astype(float), x, clusters, weights, blanks)
    return rule if data.x.ndim == 2 else dataclasses.replace(rule, blank_terms=None)


def _rule_of(
    centers: np.ndarray,
    x: np.ndarray,
    clusters: np.ndarray,
    weights: np.ndarray,
    blanks: np.ndarray | None,
) -> Rule:
    """Makes the rule that gives each row its nearest center.

    It projects onto the span of the centers, which changes a row's squared distances to all of them
    by the same amount, and so no assignment. That amount would otherwise flatten Student's t in
    many dimensions. The unit is the root mean square distance from a row to its center.

    Args:
        centers: [k, p] centers.
        x: [n, p] the rows that set the unit.
        clusters: [n] their clusters.
        weights: [n] their weights.
        blanks: [n, p] their blanks, which add nothing to a distance.

    Returns:
        A rule at the usual radius.
    """
    span = span_of(centers)
    if blanks is not None:
        x = np.where(blanks, centers.astype(np.float32)[clusters], x)
    offsets = x @ span - (centers @ span).astype(np.float32)[clusters]
    spread = np.sqrt(np.average(np.square(offsets).sum(1).astype(float), weights=weights))
    least_spread = 1e-3 * np.linalg.norm(centers - centers.mean(0), 2)  # Rows may be the centers.
    unit = np.float32(max(spread, least_spread) or 1.0)
    return Rule(
        embedding=Projection(span / unit),
        centers=RADIUS * (centers @ (span / unit)).astype(np.float32),
        hyper=USUAL_HYPER,
        blank_terms=np.square(centers / unit).astype(np.float32),
    )


def span_of(centers: np.ndarray) -> np.ndarray:
    """Returns [p, k] orthonormal axes along which [k, p] centers differ, padded with zeros."""
    _, lengths, axes = np.linalg.svd(centers - centers.mean(0), full_matrices=False)
    axes = axes[lengths > 1e-6 * lengths[0]]
    return np.pad(axes.T, ((0, 0), (0, len(centers) - len(axes)))).astype(np.float32)


def rough_clusters(x: np.ndarray, k: int, restarts: int, weights: Any = None) -> np.ndarray:
    """Returns the [n] k-means clusters of [n, p] rows, as one step of a larger search."""
    seed = np.random.default_rng(0).integers(2**31)
    return _solve(x, k, restarts, seed, None, weights).labels_


def principal_axes(centered: np.ndarray, count: int) -> np.ndarray:
    """Returns the [count, p] directions along which [n, p] centered rows vary most."""
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centered, count, random_state=0)[2]


def best_of_restarts(
    seed: int,
    x: np.ndarray,
    k: int,
    weights: np.ndarray,
    restarts: int,
    first_centers: np.ndarray | None,
) -> Any:
    """Runs scikit-learn's k-means from [k, p] first centers, or else from so many restarts."""
    if first_centers is None:
        sample = np.sort(np.random.default_rng(seed).permutation(len(x))[:_RESTART_ROWS])
        solution = _solve(x[sample], k, restarts, seed, None, weights[sample].astype(x.dtype))
        if len(sample) == len(x):
            return solution
        first_centers = solution.cluster_centers_
    return _solve(x, k, 1, seed, first_centers, weights)


def _solve(
    x: np.ndarray, k: int, restarts: int, seed: Any, first_centers: Any, weights: Any
) -> Any:
    from sklearn.cluster import KMeans  # It takes seconds to load, and prediction needs none of it.
    from sklearn.exceptions import ConvergenceWarning

    init = "k-means++" if first_centers is None else first_centers
    solver = KMeans(k, init=init, n_init=restarts, random_state=seed)
    # An empty cluster is for the caller to report.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solver.fit(x, sample_weight=weights)


def _start(key: Array, data: Data, settings: Settings) -> Rule:
    return fit(key, data, settings.k)


def _at_radius(key: Array, data: Data, settings: Settings, hyper: Hyper) -> Rule:
    return data.start.with_hyper(hyper)


SOLVER = Solver(
    "kmeans",
    _at_radius,
    title="K-means",
    optimizes="These are plain k-means clusters. No notion of fairness was optimized.",
    defaults=lambda shape: {"embedding_radius": RADIUS},
    fixed={"features": "input"},
    skips_blanks=True,
    start=_start,
    describe=lambda summary: {"is_plain_kmeans": True},
)
ON_RESNET_FEATURES = dataclasses.replace(
    SOLVER,
    name="resnet",
    title="ResNet",
    optimizes=(
        "These are k-means clusters of ResNet-50 features. No notion of fairness was optimized."
    ),
    fixed={"features": "resnet50"},
)
