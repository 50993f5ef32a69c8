"""How far each metric would move on another sample, and what chance alone would make of it.

Rows are first counted into cells, and only the counts are drawn again. So a million rows take no
longer than a thousand.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fairjax.metrics import fairness, quality
from fairjax.metrics.scores import Scores

DRAWS = 400
LEVEL = 0.95
BALANCES = ("balance", "balance_ratio", "balance_relative")  # For these, more is fairer.

_CONFIDENCE_BINS = 32  # In each cluster, of equal counts.
_UNTESTED = ("accuracy", "nmi", "mean_confidence")  # They compare no groups.


class _Tally(NamedTuple):
    """Counts of rows by cell and group, and the metrics that follow from such counts.

    Attributes:
        counts: [cells, groups].
        strata: [cells] the sets of cells within which groups would be alike if there were no gap.
        measure: From counts to metrics.
    """

    counts: np.ndarray
    strata: np.ndarray
    measure: Callable[[np.ndarray], Scores]


def estimate(
    scores: Scores,
    clusters: np.ndarray,
    groups: np.ndarray,
    classes: np.ndarray | None,
    confidence: np.ndarray | None,
    seed: int = 0,
) -> tuple[dict[str, list[float]], dict[str, dict[str, float]]]:
    """Each metric's bootstrap interval, and each gap's distribution if groups were all alike.

    Args:
        scores: The result of `audit`.
        clusters: [n] consecutive integers.
        groups: [n] consecutive integers.
        classes: [n] consecutive integers, or -1 where the label is unknown.
        confidence: [n] probability of each point's own cluster.
        seed: For the draws.

    Returns:
        By metric, the two ends of its interval. And by metric, its "mean" under chance, the
        "limit" that chance goes past once in twenty times, and the "p_value" of the real one.
    """
    rng = np.random.default_rng(seed)
    intervals, chance = {}, {}
    for tally in _tallies(clusters, groups, classes, confidence):
        observed = tally.measure(tally.counts)
        resampled, shuffled = (
            [tally.measure(draw(rng, tally)) for _ in range(DRAWS)]
            for draw in (_resample, _shuffle)
        )
        for name, binned in observed.items():
            if (value := scores[name]) is None or binned is None:
                continue
            again, null = (
                np.array([d[name] for d in ds if d[name] is not None])
                for ds in (resampled, shuffled)
            )
            # Resampling inflates an absolute gap, so its spread is centered on the real value.
            low, middle, high = np.quantile(again, [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2])
            intervals[name] = np.clip([value + low - middle, value + high - middle], 0, 1).tolist()
            if name not in _UNTESTED and len(null):
                sign = -1 if name in BALANCES else 1
                chance[name] = {
                    "mean": float(null.mean()),
                    "limit": float(sign * np.quantile(sign * null, LEVEL)),
                    "p_value": float(
                        (1 + np.sum(sign * (null - binned) >= -1e-12)) / (1 + len(null))
                    ),
                }
    return intervals, chance


def _resample(rng: np.random.Generator, tally: _Tally) -> np.ndarray:
    """The bootstrap within each group, so that no group vanishes."""
    sizes = tally.counts.sum(0)
    return rng.multinomial(sizes, (tally.counts / np.maximum(sizes, 1)).T).T


def _shuffle(rng: np.random.Generator, tally: _Tally) -> np.ndarray:
    """Counts after dealing out the groups of each stratum's rows again at random."""
    left = tally.counts.sum(1)
    totals = np.zeros((tally.strata.max() + 1, tally.counts.shape[1]), np.int64)
    np.add.at(totals, tally.strata, tally.counts)
    dealt = np.zeros_like(tally.counts)
    starts = np.searchsorted(tally.strata, np.arange(len(totals) + 1))
    for stratum, group in zip(*np.nonzero(totals), strict=True):
        cells = slice(*starts[stratum : stratum + 2])
        dealt[cells, group] = rng.multivariate_hypergeometric(left[cells], totals[stratum, group])
        left[cells] -= dealt[cells, group]
    return dealt


def _tallies(
    clusters: np.ndarray,
    groups: np.ndarray,
    classes: np.ndarray | None,
    confidence: np.ndarray | None,
) -> Iterator[_Tally]:
    def count(
        cells: np.ndarray, rows: Any = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distinct, codes = np.unique(cells[rows], return_inverse=True)
        shape = len(distinct), groups.max() + 1
        flat = np.bincount(codes * shape[1] + groups[rows], minlength=shape[0] * shape[1])
        return flat.reshape(shape), distinct, codes

    counts, distinct, _ = count(clusters)
    yield _Tally(counts, 0 * distinct, _shares)

    k = int(clusters.max()) + 1
    if classes is not None and (classes >= 0).any():
        counts, distinct, _ = count(classes.astype(np.int64) * k + clusters, classes >= 0)
        cell_classes, cell_clusters = np.divmod(distinct, k)
        yield _Tally(counts, cell_classes, lambda c: _errors(c, cell_clusters, cell_classes))

    if confidence is not None:
        counts, distinct, codes = count(clusters * _CONFIDENCE_BINS + _bins(confidence, clusters))
        levels, strata = (
            np.bincount(codes, confidence) / counts.sum(1),
            distinct // _CONFIDENCE_BINS,
        )
        yield _Tally(counts, strata, lambda c: _confidences(c, strata, levels))


def _bins(confidence: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    bins = np.empty(len(clusters), np.int64)
    for rows in fairness.indices_by_value(clusters):
        below = np.searchsorted(np.sort(confidence[rows]), confidence[rows])
        bins[rows] = below * _CONFIDENCE_BINS // len(rows)
    return bins


def _shares(counts: np.ndarray) -> Scores:
    counts = counts[counts.any(1)]
    return {name: getattr(fairness, name)(counts) for name in (*BALANCES, "disparate_impact")}


def _errors(counts: np.ndarray, clusters: np.ndarray, classes: np.ndarray) -> Scores:
    table = np.zeros((clusters.max() + 1, classes.max() + 1), np.int64)
    table[clusters, classes] = counts.sum(1)
    wrong = quality.best_matching(table)[clusters] != classes
    entropy = sum(_entropy(table.sum(axis)) for axis in (0, 1)) / 2
    information = 2 * entropy - _entropy(table.ravel())
    return {
        "accuracy": float(counts[~wrong].sum() / table.sum()),
        "nmi": information / entropy if entropy else 1.0,
        "equalized_odds": _mean_gap(counts, classes, wrong),
    }


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _confidences(counts: np.ndarray, clusters: np.ndarray, levels: np.ndarray) -> Scores:
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    sizes = np.add.reduceat(counts, starts)
    # [clusters, bins, groups] shares, with the bins in order of confidence.
    shares = np.zeros((len(starts), _CONFIDENCE_BINS, counts.shape[1]))
    shares[clusters, np.arange(len(clusters)) - starts[clusters]] = counts
    shares /= np.maximum(sizes, 1)[:, None]
    ahead = shares.transpose(0, 2, 1) @ (shares.cumsum(1) - shares / 2)
    return {
        "confidence_difference": _mean_gap(counts, clusters, levels),
        "confidence_auc_gap": _over_pairs(np.abs(ahead - 0.5), sizes),
        "mean_confidence": float(levels @ counts.sum(1) / counts.sum()),
    }


def _mean_gap(counts: np.ndarray, strata: np.ndarray, values: np.ndarray) -> float | None:
    starts = np.flatnonzero(np.diff(strata, prepend=-1))
    sizes = np.add.reduceat(counts, starts)
    means = np.add.reduceat(counts * values[:, None], starts) / np.maximum(sizes, 1)
    return _over_pairs(np.abs(means[:, :, None] - means[:, None]), sizes)


def _over_pairs(gaps: np.ndarray, sizes: np.ndarray) -> float | None:
    """The mean of [strata, groups, groups] gaps, over the pairs of groups that meet."""
    meet = np.triu((sizes[:, :, None] > 0) & (sizes[:, None] > 0), 1)
    return float(gaps[meet].mean()) if meet.any() else None
