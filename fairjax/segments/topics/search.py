"""Finds topics from noisy sums alone, by spherical k-means.

Noise grows with the dimension, so the search runs along a few private principal axes. It uses more
centers than topics where the noise allows, merges them, and returns to all dimensions only for its
last step. Nothing here reads a row, but to hand it to `queries`.
"""

from typing import NamedTuple

import numpy as np

from fairjax.fair.solvers import kmeans
from fairjax.privacy.gaussian import Secure, Simulated
from fairjax.schema.vectors import unit
from fairjax.segments.topics import queries

Answer = Secure | Simulated

# Of the budget in zero-concentrated privacy. They add up to one.
SHARES = {"mean": 0.02, "axes": 0.16, "search": 0.59, "centers": 0.2, "sizes": 0.03}

_AXES = 24, 80  # The fewest and the most.
_STEP_SHARES = 1.12 ** np.arange(8)  # Later steps are nearer the end, and deserve less noise.
_ROWS_A_CENTER = 2.5  # Times the length of the noise in a center's sum.
_LOST = 0.75  # A center with fewer rows than this times that length is mostly noise.
_MOMENTUM = 0.6  # How much of the earlier steps' sums is kept, which averages their noise.
# Members lie near their center, so their offsets from it can be clipped short and need less noise.
_ORIGIN = 0.8
_RADIUS = 0.65
_SEARCHED_SHARE = 0.35  # Of a final center along the axes. The last query gives the rest.


class Released(NamedTuple):
    """All that the noise lets out.

    Attributes:
        mean: [d] of the rows' unit vectors.
        centers: [k, d] each topic's unit direction from that mean. The largest topic is first.
        sizes: [k] noisy numbers of the rows that are nearest to each.
        size_deviation: The standard deviation of the noise in each size.
        least_size: A topic of fewer rows may be lost, since its sum hardly stands out from noise.
    """

    mean: np.ndarray
    centers: np.ndarray
    sizes: np.ndarray
    size_deviation: float
    least_size: float


class _Sums(NamedTuple):
    """Each cluster's noisy [k, d] sum of unit vectors and [k] count; and the noise's deviation."""

    vectors: np.ndarray
    counts: np.ndarray
    deviation: float


def release(rng: np.random.Generator, vectors: np.ndarray, k: int, answer: Answer) -> Released:
    """Runs the mechanism.

    Args:
        rng: Draws the first centers, and need not be secret.
        vectors: [n, d] the private rows, finite and of any length.
        k: The number of topics.
        answer: Adds the noise to each query.

    Returns:
        The noisy topics.
    """
    rows = queries.on_sphere(vectors)
    mean, count = _mean_and_count(answer, rows)
    rows = queries.centered(rows, mean)
    axes, spreads = _principal_axes(answer, rows)
    reduced = queries.projected(rows, axes)

    shares = SHARES["search"] * _STEP_SHARES / _STEP_SHARES.sum()
    least_size = _ROWS_A_CENTER * np.sqrt(len(spreads) / (2 * shares[-1] * float(answer.rho)))
    size = int(np.clip(count / least_size, k, 2 * k))
    first = unit(spreads * rng.normal(size=(size, len(spreads))))
    searched = _search(rng, answer, reduced, first, shares)

    weights = np.linalg.norm(searched, axis=1) + 1e-9
    topic_of_center = kmeans.rough_clusters(unit(searched), k, restarts=10, weights=weights)
    topics = topic_of_center[queries.nearest(reduced, unit(searched))]
    full = _sums(answer, rows, topics, np.zeros((k, len(mean))), 1, SHARES["centers"])
    centers = _denoised(full, axes, np.eye(k)[topic_of_center].T @ searched)

    members = queries.counts(queries.nearest(rows, centers), k)
    sizes, deviation = _noisy(answer, members, SHARES["sizes"])
    order = np.argsort(-sizes, kind="stable")
    return Released(mean, centers[order], sizes[order], deviation, float(least_size))


def _noisy(answer: Answer, query: queries.Query, share: float) -> tuple[np.ndarray, float]:
    # A hair under its share, so that rounding can't take the last query past the budget.
    noisy, deviation = answer(query.total[None], query.sensitivity, share * (1 - 1e-6))
    return np.asarray(noisy, float), float(deviation)


def _sums(
    answer: Answer,
    rows: np.ndarray,
    clusters: np.ndarray,
    origins: np.ndarray,
    radius: float,
    share: float,
) -> _Sums:
    whole_radius = int(radius * queries.LENGTH)
    noisy, deviation = _noisy(answer, queries.sums(rows, clusters, origins, whole_radius), share)
    counts = noisy[:, -1] / queries.vote(whole_radius)
    vectors = noisy[:, :-1] / queries.LENGTH + counts[:, None] * origins
    return _Sums(vectors, counts, deviation / queries.LENGTH)


def _mean_and_count(answer: Answer, rows: np.ndarray) -> tuple[np.ndarray, float]:
    origin = np.zeros((1, rows.shape[1]))
    whole = _sums(answer, rows, np.zeros(len(rows), int), origin, 1, SHARES["mean"])
    count = max(whole.counts[0], np.linalg.norm(whole.vectors), 1)
    return _shrunk(whole.vectors, whole.deviation, rows.shape[1])[0] / count, float(count)


def _principal_axes(answer: Answer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[d, m] the axes that stand out from the noise (Dwork et al., 2014), and their [m] spreads."""
    width = rows.shape[1]
    noisy, deviation = _noisy(answer, queries.second_moments(rows), SHARES["axes"])
    upper = np.zeros((width, width))
    upper[np.triu_indices(width)] = noisy / queries.OFF_DIAGONAL
    upper[np.diag_indices(width)] *= queries.OFF_DIAGONAL / queries.DIAGONAL
    variances, axes = np.linalg.eigh(upper, UPLO="U")
    largest_of_noise = 2.1 * deviation / queries.OFF_DIAGONAL * np.sqrt(width)
    count = np.clip(np.sum(variances > largest_of_noise), *_AXES)
    return axes[:, ::-1][:, :count], np.sqrt(np.abs(variances[::-1][:count]))


def _search(
    rng: np.random.Generator,
    answer: Answer,
    rows: np.ndarray,
    directions: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Takes a step of Lloyd's algorithm for each share. Returns each center's running sum."""
    totals = np.zeros_like(directions)
    for step, share in enumerate(shares):
        origins, radius = (_ORIGIN * directions, _RADIUS) if step else (0 * directions, 1)
        sums = _sums(answer, rows, queries.nearest(rows, directions), origins, radius, share)
        totals = sums.vectors + (_MOMENTUM * totals if step > 1 else 0)
        if step < len(shares) - 1:
            least_count = _LOST * sums.deviation / radius * np.sqrt(rows.shape[1])
            totals = _with_lost_centers_moved(rng, totals, sums.counts, least_count)
        directions = unit(totals)
    return totals


def _with_lost_centers_moved(
    rng: np.random.Generator, totals: np.ndarray, counts: np.ndarray, least_count: float
) -> np.ndarray:
    """Each center that is mostly noise moves to split the largest cluster."""
    totals = totals.copy()
    counts = counts.copy()
    for lost in np.flatnonzero(counts < least_count):
        largest = counts.argmax()
        if counts[largest] < 2 * least_count:
            break
        # The two halves will part, so little of their joint past is kept.
        total = totals[largest] / 4
        nudge = 0.05 * np.linalg.norm(total) * unit(rng.normal(size=len(total)))
        totals[[lost, largest]] = total + nudge, total - nudge
        counts[[lost, largest]] = counts[largest] / 2
    return totals


def _denoised(full: _Sums, axes: np.ndarray, searched: np.ndarray) -> np.ndarray:
    """[k, d] unit centers, from sums in all dimensions and the [k, m] sums of the search."""
    along = full.vectors @ axes
    across = _shrunk(full.vectors - along @ axes.T, full.deviation, len(axes) - axes.shape[1])
    searched = unit(searched) * np.linalg.norm(along, axis=1, keepdims=True)
    along += _SEARCHED_SHARE * (searched - along)
    return unit(along @ axes.T + across)


def _shrunk(vectors: np.ndarray, deviation: float, dimensions: int) -> np.ndarray:
    """Takes from each vector the share of it that is noise (James and Stein, 1961)."""
    squares = np.square(vectors).sum(1, keepdims=True) + 1e-30
    return vectors * np.maximum(1 - deviation**2 * dimensions / squares, 0)
