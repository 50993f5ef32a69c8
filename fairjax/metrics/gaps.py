"""Mean gaps between groups: in confidence within clusters, and in errors within classes.

A stratum is what groups are compared within: a cluster or a class. A cell is one group's rows in
one stratum.

A mean of absolute gaps is above zero on every sample, so a bootstrap interval of it never covers a
true gap of zero. Here the lower end allows for as much of that bias as the data can't rule out.
"""

import dataclasses
import functools

import numpy as np
import scipy

from fairjax.metrics import quality, shares, uncertainty
from fairjax.metrics.uncertainty import Estimate
from fairjax.metrics.weights import effective_rows, resampled

_BINS = 32  # The permutation test puts each stratum's confidences in bins of equal counts.
_RANK_VARIANCE = 1 / 12  # Of a uniform distribution from 0 to 1.
_MOST_ERROR_VARIANCE = 1 / 4  # Of a fair coin.


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """Values to compare between groups, within strata.

    Attributes:
        values: [n] confidences, or 1 for a mistake and 0 for none.
        strata: [n] consecutive indices of clusters or classes.
        groups: [n] consecutive indices of groups.
        weights: [n] positive weights.
    """

    values: np.ndarray
    strata: np.ndarray
    groups: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """[strata, groups] numbers of rows."""
        return quality.contingency(self.strata, self.groups)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[n] each row's share of the weight of its cell."""
        totals = quality.contingency(self.strata, self.groups, self.weights)
        return self.weights / totals[self.strata, self.groups]

    @functools.cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """The stratum and the two groups of every unordered pair of cells that have members."""
        strata, first, second = shares.pairs(self.sizes > 0)
        is_ordered = first < second
        return strata[is_ordered], first[is_ordered], second[is_ordered]

    @property
    def has_pairs(self) -> bool:
        """Whether any stratum holds two groups."""
        return len(self.pairs[0]) > 0

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """[n] each value's rank in its stratum, from 0 to 1. Ties share their mean rank."""
        ranks = np.empty(len(self.values))
        for _, rows in self._rows_by_stratum:
            values = self.values[rows]
            _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks[rows] = (counts.cumsum() - counts / 2)[levels] / len(rows)
        return ranks

    def where(self, mask: np.ndarray) -> "Cells":
        """Keeps the rows of an [n] mask, with no copy if it keeps all."""
        if mask.all():
            return self
        return Cells(self.values[mask], self.strata[mask], self.groups[mask], self.weights[mask])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Gives the [strata, groups] weighted means of any [n] values; 0 in an empty cell."""
        return quality.contingency(self.strata, self.groups, self.shares * values)

    def differences(self, by_cell: np.ndarray) -> np.ndarray:
        """Gives the [..., pairs] differences of [..., strata, groups] values."""
        strata, first, second = self.pairs
        return by_cell[..., strata, first] - by_cell[..., strata, second]

    def mean_gaps(self) -> np.ndarray:
        """Gives the [pairs] signed gaps in mean value."""
        return self.differences(self.means(self.values))

    def auc_gaps(self) -> np.ndarray:
        """Gives [pairs] P(a value of the first group exceeds one of the second), less 1/2."""
        num_strata, num_groups = self.sizes.shape
        aucs = np.zeros((num_strata, num_groups, num_groups))
        for stratum, rows in self._rows_by_stratum:
            groups = self.groups[rows]
            row_shares = self.shares[rows]
            _, levels = np.unique(self.values[rows], return_inverse=True)
            for group in np.flatnonzero(self.sizes[stratum]):
                mass = np.bincount(levels, row_shares * (groups == group))
                below = mass.cumsum() - mass / 2  # A tie counts half.
                aucs[stratum, :, group] = np.bincount(
                    groups, row_shares * below[levels], num_groups
                )
        return aucs[self.pairs] - 0.5

    def judged(self) -> "Cells | None":
        """Keeps the cells that are large enough to compare. It is None if no two groups meet."""
        is_judged = uncertainty.large_cells(self.sizes)[self.strata, self.groups]
        if not is_judged.any():
            return None
        _, strata = np.unique(self.strata[is_judged], return_inverse=True)
        _, groups = np.unique(self.groups[is_judged], return_inverse=True)
        return Cells(self.values[is_judged], strata, groups, self.weights[is_judged])

    def unweighted(self) -> "Cells":
        """Replaces each cell by as many quantiles of its values as its effective sample size.

        A permutation test needs rows of equal weight.
        """
        if not np.ptp(self.weights):
            return self
        order = np.lexsort((self.values, self.groups, self.strata))
        cell_ends = self.sizes[self.sizes > 0].cumsum()
        quantiles = []
        for rows in np.split(order, cell_ends[:-1]):
            weights = self.weights[rows]
            quantiles.append(rows[resampled(weights, round(effective_rows(weights)))])
        rows = np.concatenate(quantiles)
        return Cells(self.values[rows], self.strata[rows], self.groups[rows], np.ones(len(rows)))

    @functools.cached_property
    def _rows_by_stratum(self) -> list[tuple[int, np.ndarray]]:
        order = np.argsort(self.strata, kind="stable")
        starts = np.flatnonzero(np.diff(self.strata[order])) + 1
        return [(self.strata[rows[0]], rows) for rows in np.split(order, starts)]


def of_confidence(rng: np.random.Generator, confidences: Cells) -> dict[str, Estimate]:
    """Estimates both confidence gaps, and tests them by shuffling the groups within each cluster.

    Args:
        rng: For the shuffles and the intervals.
        confidences: The rows' confidences, with their clusters as strata.

    Returns:
        "confidence_difference" and "confidence_auc_gap"; or nothing, if no two groups meet.
    """
    judged = confidences.judged()
    if judged is None:
        return {}
    cells = judged.unweighted()
    bins = (_BINS * cells.ranks).astype(int)
    counts = _bin_counts(cells, bins)
    bin_means = Cells(cells.values, cells.strata, bins, cells.weights).means(cells.values)

    differences = []
    auc_gaps = []
    for draws in (counts[None], *uncertainty.shuffles(rng, counts)):
        # [draws, strata, groups, bins] each cell's distribution over the bins.
        histograms = draws.swapaxes(-1, -2) / np.maximum(cells.sizes, 1)[..., None]
        means = (histograms * bin_means[:, None]).sum(-1)
        differences.append(np.abs(cells.differences(means)).mean(-1))
        below = histograms.cumsum(-1) - histograms / 2
        aucs = histograms @ below.swapaxes(-1, -2)
        auc_gaps.append(np.abs(aucs[:, *cells.pairs] - 0.5).mean(-1))

    pooled_variance = np.average(_variances(cells, cells.values), weights=cells.sizes)
    mean_errors = _standard_errors(cells, cells.values, pooled_variance)
    rank_errors = _standard_errors(cells, cells.ranks, _RANK_VARIANCE)
    difference = _estimate(rng, cells, judged.mean_gaps(), mean_errors, differences)
    auc_gap = _estimate(rng, cells, judged.auc_gaps(), rank_errors, auc_gaps)
    return {"confidence_difference": difference, "confidence_auc_gap": auc_gap}


def of_errors(rng: np.random.Generator, mistakes: Cells) -> dict[str, Estimate]:
    """Estimates equalized odds, and tests it by shuffling the groups within each class.

    Args:
        rng: For the shuffles and the interval.
        mistakes: 1 for each mistake and else 0, with the true classes as strata.

    Returns:
        "equalized_odds"; or nothing, if no two groups meet.
    """
    judged = mistakes.judged()
    if judged is None:
        return {}
    cells = judged.unweighted()
    counts = _bin_counts(cells, cells.values.astype(int))
    statistics = []
    for draws in (counts[None], *uncertainty.shuffles(rng, counts)):
        error_rates = draws[:, :, -1] / np.maximum(cells.sizes, 1)
        statistics.append(np.abs(cells.differences(error_rates)).mean(-1))
    errors = _standard_errors(cells, cells.values, _MOST_ERROR_VARIANCE)
    return {"equalized_odds": _estimate(rng, cells, judged.mean_gaps(), errors, statistics)}


def _bin_counts(cells: Cells, bins: np.ndarray) -> np.ndarray:
    """[strata, bins, groups] numbers of rows, given each row's bin."""
    num_strata, num_groups = cells.sizes.shape
    counts = np.zeros((num_strata, bins.max() + 1, num_groups), np.int64)
    np.add.at(counts, (cells.strata, bins, cells.groups), 1)
    return counts


def _variances(cells: Cells, values: np.ndarray) -> np.ndarray:
    """[strata, groups] variances of [n] values."""
    return cells.means(np.square(values - cells.means(values)[cells.strata, cells.groups]))


def _standard_errors(cells: Cells, values: np.ndarray, prior_variance: float) -> np.ndarray:
    """[strata, groups] standard errors of the cells' means.

    Two more rows with the prior variance keep a small cell from seeming sure.
    """
    sizes = np.maximum(cells.sizes, 1)
    return np.sqrt((sizes * _variances(cells, values) + 2 * prior_variance) / (sizes + 1) / sizes)


def _estimate(
    rng: np.random.Generator,
    cells: Cells,
    gaps: np.ndarray,
    errors: np.ndarray,
    statistics: list[np.ndarray],
) -> Estimate:
    """The mean absolute gap, with a simulated interval and a permutation test.

    Args:
        rng: For the interval.
        cells: The cells that are compared.
        gaps: [pairs] signed gaps.
        errors: [strata, groups] standard errors.
        statistics: Batches of the test's statistic. The first holds only its value on the real
            counts, and the others its values on shuffles.

    Returns:
        The estimate.
    """
    strata, first, second = cells.pairs
    # Among this many gaps, one that is truly zero would hardly reach so many standard errors.
    threshold = max(2.3, 1 + np.sqrt(2 * np.log(len(gaps))))
    gap_errors = np.hypot(errors[strata, first], errors[strata, second])
    # The bias of an absolute value is largest at zero, so any gap that may be zero is set to it.
    clear_gaps = gaps * (np.abs(gaps) > threshold * gap_errors)
    signs = np.where(gaps < 0, -1, 1)

    overestimates = []
    linear_errors = []
    for size in uncertainty.batches(len(gaps) + errors.size):
        noise = cells.differences(errors * rng.standard_normal((size, *errors.shape)))
        overestimates.append(np.abs(clear_gaps + noise).mean(1) - np.abs(clear_gaps).mean())
        linear_errors.append(noise @ signs / len(gaps))

    value = float(np.abs(gaps).mean())
    down = np.quantile(np.concatenate(overestimates), 1 - uncertainty.TAIL)
    up = scipy.special.ndtri(1 - uncertainty.TAIL) * np.concatenate(linear_errors).std()
    observed, *shuffled = statistics
    chance = uncertainty.chance(observed[0], np.concatenate(shuffled))
    return Estimate(value, uncertainty.interval(value - down, value + up), chance)
