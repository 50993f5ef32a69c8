"""Fits the mixture from many starts, and averages the best fits. It draws nothing from a key.

docs/fair-clustering.md gives the reason for each rule.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import scipy
import threadpoolctl
from scipy.special import softmax

from fairjax._runtime import stages
from fairjax.fair.core import kmeans
from fairjax.fair.core.sampling import Data, Layout
from fairjax.fair.mixture import columns, em, matching, starts
from fairjax.fair.nets.residual import Alignment, Mixture, Reading
from fairjax.metrics import quality

MOST_CLUSTERS = 100

_SEARCH_ROWS, _FINAL_ROWS = 2000, 20_000  # Shared as equally as can be among the groups.
_TIED_STEPS, _OWN_STEPS = 25, 8
_LINKS_WEIGHT, _TEMPERATURE, _AVERAGED = 0.15, 0.012, 8  # The first two in nats a dimension.
# The variance of the groups' offsets, in units of the noise, from which they count as shifted,
# and from which clusters of even size are tried.
_SHIFTED, _FAR_SHIFTED = 1.0, 4.0
_EVEN_COST = 0.12  # Nats a row. Sizes that fall from 10 to 1 are worth twice that.
_MOST_HEAPED, _MOST_COST = 0.45, 1.06
_SMALL_GROUP, _VIEW_DIMENSIONS = 50, 128


class Result(NamedTuple):
    """The mixture, or None where k-means is better; whether it aligns the groups; and why."""

    mixture: Mixture | None
    is_aligned: bool
    reason: str


class _Candidate(NamedTuple):
    fit: em.Fit
    score: float
    shift: float


@threadpoolctl.threadpool_limits.wrap(limits=1)  # On so few rows, threads only wait.
@stages.stage("Fitting mixtures")
def search(data: Data, k: int, min_size: int, insist: bool = False) -> Result:
    """The mixture for a training set of vectors. With `insist`, it never yields to k-means."""
    x, sample, reading = _read(data, k, plain=False)
    views = _views(x, sample, reading)
    links = _links_within_groups(views["plain"], sample, k)
    most_cost = np.inf
    if not insist and columns.heaped_share(x, _layout(data)) >= _MOST_HEAPED:
        plain = kmeans.rough(np.random.default_rng(0), x, k, 10, weights=sample.weights)
        most_cost = _MOST_COST * plain.inertia_
        # Where EM strays even from k-means, and finds no shift, no other start is worth its time.
        nearest = np.eye(k)[[plain.labels_, starts.by_kmeans(views["centered"], k)]]
        if data.like is None and all(
            own.shift < _SHIFTED and _cost(x, own.fit.posteriors, sample) > most_cost
            for own in _fitted(sample, [*nearest], links, even=False)
        ):
            return Result(None, False, _HEAPED)
    if data.like is None:
        partitions = [*_partitions(views, sample, k)]
    else:
        partitions = [(True, np.eye(k)[data.like.clusters[_searched_rows(data, k)]])]
    found = _fitted(sample, [own for _, own in partitions], links, even=False)
    least = min_size * len(x) / len(data.x)
    roomy = [own for own in found if own.fit.posteriors.sum(0).min() >= least]
    if not (roomy or insist):
        return Result(None, False, "Every mixture had a cluster that was too small.")
    evens = []
    if max(own.shift for own in found) >= _FAR_SHIFTED:
        evens = _fitted(sample, [own for is_fit, own in partitions if is_fit], links, even=True)
    needed = max(own.fit.likelihood for own in found) - _EVEN_COST
    is_even = any(own.shift >= _FAR_SHIFTED and own.fit.likelihood >= needed for own in evens)
    chosen = sorted(evens if is_even else roomy or found, key=lambda own: -own.score)
    # Fits that match the groups' classes in different ways have no useful average.
    posteriors, shift = _averaged(chosen[: 1 if is_even else _AVERAGED]), chosen[0].shift
    if shift < _FAR_SHIFTED and _cost(x, posteriors, sample) > most_cost:
        return Result(None, False, _HEAPED)

    # One step from the average makes a single mixture of it.
    parameters = em.run(sample, posteriors, 1, tied=False, even=is_even).parameters
    if len(x) < len(data.x):
        sample = _sample(data, rows_of(data, _FINAL_ROWS), reading, sample.grain)
        posteriors = softmax(em.expect(sample, parameters)[0], axis=1)
        parameters = em.run(sample, posteriors, 2, tied=False, even=is_even).parameters
    reason = _EVEN if is_even else f"They average the best of {len(found)} fits."
    return Result(_mixture(data, sample, reading, parameters), shift >= _SHIFTED, reason)


_EVEN = "Each cluster is taken to hold an even share of every group, as the rows allow."
_HEAPED = (
    "Most columns are categories or have many equal values, and a mixture would only have split "
    "the rows on those."
)


@threadpoolctl.threadpool_limits.wrap(limits=1)
def aligned(data: Data, k: int) -> Alignment:
    """The best tied mixture in which each cluster holds an even share of every group."""
    x, sample, reading = _read(data, k, plain=True)
    partitions = (
        own for is_fit, own in _partitions(_views(x, sample, reading), sample, k) if is_fit
    )
    fits = (em.run(sample, own, _TIED_STEPS, tied=True, even=True) for own in partitions)
    cells, offsets, (whitener,), *_ = max(fits, key=lambda fit: fit.likelihood).parameters
    cells = (cells - offsets[:, None]) @ whitener
    arrays = Alignment(
        basis=reading.basis,
        offsets=offsets + reading.mean @ reading.basis,
        scales=np.ones_like(offsets),
        whitener=whitener,
        tweaks=np.array([np.eye(len(whitener))] * len(cells)),
        means=cells.mean(0),
        quirks=cells - cells.mean(0),
        priors=_log_priors(data),
    )
    return Alignment(*(array.astype(np.float32) for array in arrays))


def _read(data: Data, k: int, plain: bool) -> tuple[np.ndarray, em.Sample, Reading]:
    """The rows that the search sees, as they are prepared and as they are read."""
    rows = _searched_rows(data, k)
    x = np.asarray(data.x)[rows].astype(float)
    reading, grain = columns.reading_of(x, _layout(data), k, plain)
    return x, _sample(data, rows, reading, grain), reading


def _searched_rows(data: Data, k: int) -> np.ndarray:
    return rows_of(data, max(_SEARCH_ROWS, 30 * k))


def _links_within_groups(x: np.ndarray, sample: em.Sample, k: int) -> scipy.sparse.coo_array:
    parts = filter(len, (x[own] for own in sample.members))
    each = [starts.neighbor_links(z, np.clip(len(z) // k, 2, starts.NEIGHBORS)) for z in parts]
    return scipy.sparse.block_diag(each, "coo")


def _layout(data: Data) -> Layout:
    return data.layout or Layout.of_vector(data.x.shape[1])


def rows_of(data: Data, most: int) -> np.ndarray:
    """Up to so many row numbers, group by group. A small group gives all that it has."""
    sizes = np.asarray(data.sizes)
    totals = np.minimum.outer(np.arange(most + 1), sizes).sum(1)
    taken = np.minimum(sizes, max(int(np.searchsorted(totals, most, "right")) - 1, 1))
    ranges = map(np.arange, np.asarray(data.starts), np.asarray(data.starts) + taken)
    return np.asarray(data.members)[np.concatenate([*ranges])]


def _sample(data: Data, rows: np.ndarray, reading: Reading, grain: np.ndarray) -> em.Sample:
    numbers, indicators = reading(np.asarray(data.x)[rows].astype(float))
    weights = np.ones(len(rows)) if data.weights is None else np.asarray(data.weights)[rows] + 1e-6
    groups = np.asarray(data.groups)[rows]
    weights = weights / weights.mean(dtype=float)
    return em.Sample(numbers, indicators.astype(float), groups, weights, grain, len(data.sizes))


def _views(x: np.ndarray, sample: em.Sample, reading: Reading) -> dict[str, np.ndarray]:
    """The rows under several metrics, with each group at its own place or all at one."""
    plain = sample.numbers
    # Any category parts the rows cleanly, so beside many numbers it has no say in the starts.
    if plain.shape[1] <= 2 * sample.indicators.sum(1).mean():
        plain = np.column_stack([plain, x[:, np.unique(reading.places).astype(int)]])
    low, high = np.quantile(plain, (0.01, 0.99), axis=0)
    plain = plain.clip(2 * low - high, 2 * high - low)  # A few mistyped values are no cluster.
    if plain.shape[1] > _VIEW_DIMENSIONS:
        plain = plain @ kmeans.principal_axes(plain - plain.mean(0), _VIEW_DIMENSIONS).T
    parts = (plain[own] for own in sample.members)
    centered = np.concatenate([part - part.mean(0) for part in parts if len(part)])
    return {
        "plain": plain,
        "half whitened": starts.whitened(plain, 0.5),
        "whitened": starts.whitened(plain),
        "centered": centered,
        "centered and whitened": starts.whitened(centered),
    }


def _partitions(
    views: dict[str, np.ndarray], sample: em.Sample, k: int
) -> Iterator[tuple[bool, np.ndarray]]:
    """Each start's [n, k] posteriors, after whether it suits clusters of even size."""
    for name, x in views.items():
        links, is_centered = starts.neighbor_links(x), name.startswith("centered")
        yield is_centered, np.eye(k)[starts.by_kmeans(x, k)]
        yield is_centered, np.eye(k)[starts.by_ward(x, k)]
        if len(x) > 2 * k:
            yield is_centered, np.eye(k)[starts.by_spectral_cut(x, k, links)]
            yield False, np.eye(k)[starts.by_merging(x, k, links)]
    rows = [own for own in map(views["plain"].__getitem__, sample.members) if len(own)]
    if np.median([*map(len, rows)]) >= 2 * k and views["plain"].var(0).any():
        yield True, matching.matched(rows, k)


def _fitted(
    sample: em.Sample, partitions: list[np.ndarray], links: scipy.sparse.coo_array, even: bool
) -> list[_Candidate]:
    """EM from each start: with one covariance, and then with each cluster's own."""
    size = max(sample.numbers.shape[1] + sample.indicators.sum(1).mean(), 1)
    found: dict[bytes, _Candidate] = {}
    keys = []
    for posteriors in partitions:
        tied = em.run(sample, posteriors, _TIED_STEPS, tied=True, even=even)
        keys.append(pd.factorize(tied.posteriors.argmax(1))[0].tobytes())
        if keys[-1] not in found:
            own = em.run(sample, tied.posteriors, _OWN_STEPS, tied=False, even=even)
            score = (2 * own.icl + tied.icl) / 3 / size
            score += _LINKS_WEIGHT * _cohesion(own.posteriors.argmax(1), sample.groups, links)
            found[keys[-1]] = _Candidate(own, score, _shift(sample, tied.parameters))
    return [found[key] for key in keys]


def _cost(x: np.ndarray, posteriors: np.ndarray, sample: em.Sample) -> float:
    return float(quality.row_costs(x, posteriors.argmax(1), sample.weights) @ sample.weights)


def _cohesion(clusters: np.ndarray, groups: np.ndarray, links: scipy.sparse.coo_array) -> float:
    """The share of the links within groups that stay inside a cluster, as Cohen's kappa."""
    counts = quality.contingency(groups, clusters)
    chance = np.mean(counts[groups, clusters] / counts.sum(1)[groups])
    inside = links.data @ (clusters[links.row] == clusters[links.col]) / max(links.data.sum(), 1)
    return float((inside - chance) / (1.05 - chance))


def _shift(sample: em.Sample, tied: em.Parameters) -> float:
    """The variance of the groups' offsets in units of the noise, less what chance gives."""
    offsets = tied.offsets[sample.groups] @ tied.whiteners[0]
    return float(offsets.var(0).sum() - offsets.shape[1] * sample.num_groups / len(offsets))


def _averaged(candidates: list[_Candidate]) -> np.ndarray:
    """Their [n, k] posteriors, with clusters matched to the first one's, weighted by score."""
    each = [own.fit.posteriors for own in candidates]
    orders = (scipy.optimize.linear_sum_assignment(-each[0].T @ own)[1] for own in each)
    weights = softmax([own.score / _TEMPERATURE for own in candidates])
    return np.average([own[:, order] for own, order in zip(each, orders, strict=True)], 0, weights)


def _log_priors(data: Data) -> np.ndarray:
    """Groups are taken to be equally likely, lest a minority be misread more often than others."""
    sizes = np.asarray(data.sizes) + 1e-9
    return np.log(sizes / (sizes + _SMALL_GROUP))


def _mixture(data: Data, sample: em.Sample, reading: Reading, found: em.Parameters) -> Mixture:
    """The form that a model keeps. Its temperature gives a usual row odds of about 20 to 1."""
    logits = np.sort(em.expect(sample, found)[0], axis=1)
    volumes = np.log(found.whiteners.diagonal(0, 1, 2)).sum(1)
    arrays = Mixture(
        reading,
        whiteners=found.whiteners,
        cells=np.einsum("gkd,kde->gke", found.cells, found.whiteners),
        log_weights=found.log_mixes + volumes + _log_priors(data)[:, None],
        log_levels=found.log_levels,
        temperature=np.maximum(np.median(logits[:, -1] - logits[:, -2]) / 3, 1),
    )
    return jax.tree.map(lambda array: np.asarray(array, np.float32), arrays)
