"""Plain k-means, by scikit-learn on the host, and the space in which its confidence is measured."""

import dataclasses
import warnings
from typing import Any, NamedTuple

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
_RESTART_ROWS = 50_000
_TRIMMING_ROUNDS = 6
_MOST_TRIMMED = 0.1
_SMALL = 200_000  # Rows × entries × clusters.


class Effort(NamedTuple):
    """How hard k-means searches.

    Attributes:
        restarts: How many k-means++ starts it tries.
        restart_rows: The most rows that they see. Only the best of them sees more.
        most_rows: The most rows that it sees at all.
        in_numpy: Whether to do without scikit-learn, which takes long to load.
    """

    restarts: int = _RESTARTS
    restart_rows: int = _RESTART_ROWS
    most_rows: int | None = None
    in_numpy: bool = False

    @classmethod
    def as_a_start(cls, k: int) -> "Effort":
        """Enough for a start that is then corrected. Its cost is within 1% of the full search's."""
        return cls(_restarts_for(k), max(6000, 100 * k), max(60_000, 500 * k))

    @classmethod
    def for_comparison(cls, values: int, k: int) -> "Effort":
        """Enough for the k-means that a report sets beside a model, on so many values."""
        return cls(2 * _RESTARTS, in_numpy=True) if values * k <= _SMALL else cls.as_a_start(k)


FULL_EFFORT = Effort()


@stages.stage("Running k-means")
def fit(key: Array, data: Data, k: int, min_size: int = 0, effort: Effort = FULL_EFFORT) -> Rule:
    """Finds k-means clusters. A blank is left out of every distance.

    Args:
        key: Seeds the restarts.
        data: The training set, on the host. With `data.like`, the search starts from there.
        k: The number of clusters.
        min_size: A cluster of fewer rows is taken for outliers, and the search is made again
            without them.
        effort: How hard to search.

    Returns:
        A rule at the usual radius, which gives each row its nearest center.
    """
    seed = int(jax.random.randint(key, (), 0, 2**31 - 1))
    x = data.x.reshape(len(data.x), -1)
    weights = np.ones(len(x), x.dtype) if data.weights is None else data.weights
    blanks = data.blanks
    if len(x) > (effort.most_rows or len(x)):
        sample = _sample(seed + 1, len(x), effort.most_rows)
        min_size = min_size * len(sample) // len(x)
        x = x[sample]
        weights = weights[sample]
        blanks = None if blanks is None else blanks[sample]
    x = array_api.fill_blanks(x)

    def search(effort: Effort, first_centers: np.ndarray | None = None) -> tuple[Any, Any]:
        if blanks is None:
            return best_of_restarts(seed, x, k, weights, effort, first_centers)
        # Rows that are mostly filled in lie in one heap, which must not draw a center to itself.
        telling = weights * (1.01 - blanks.mean(1)) ** 4
        centers, _ = best_of_restarts(seed, x, k, telling, effort, first_centers)
        centers = lloyd.iterate(x, centers, weights, blanks)
        return centers, lloyd.distances(x, centers, blanks).argmin(1)

    centers, clusters = search(effort, data.like and data.like.means)
    fewest_rows = max((1 - _MOST_TRIMMED) * len(x), k)
    for _ in range(_TRIMMING_ROUNDS):
        is_kept = np.bincount(clusters)[clusters] >= min_size
        if is_kept.all() or is_kept.sum() < fewest_rows:
            break
        x = x[is_kept]
        weights = weights[is_kept]
        blanks = None if blanks is None else blanks[is_kept]
        centers, clusters = search(effort._replace(restarts=_restarts_for(k)))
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
    effort: Effort,
    first_centers: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Runs k-means from [k, p] first centers, or else from restarts. Gives centers and clusters."""
    if effort.in_numpy:
        draws = np.random.default_rng(seed).random((effort.restarts, k))
        starts = (lloyd.plus_plus(x, weights, uniforms) for uniforms in draws)
        tries = (lloyd.iterate(x, start, weights) for start in starts)
        best = min(tries, key=lambda centers: weights @ lloyd.distances(x, centers).min(1))
        best = lloyd.iterate(x, best, weights, rounds=50)
        return best, lloyd.distances(x, best).argmin(1)
    if first_centers is None:
        sample = _sample(seed, len(x), effort.restart_rows)
        solution = _solve(
            x[sample], k, effort.restarts, seed, None, weights[sample].astype(x.dtype)
        )
        if len(sample) == len(x):
            return solution.cluster_centers_, solution.labels_
        first_centers = solution.cluster_centers_
    solution = _solve(x, k, 1, seed, first_centers, weights)
    return solution.cluster_centers_, solution.labels_


def _restarts_for(k: int) -> int:
    """With many clusters, one start is nearly as good as another."""
    return int(np.clip(200 // k, 1, _RESTARTS))


def _sample(seed: int, n: int, size: int | None) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(n)[:size])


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
