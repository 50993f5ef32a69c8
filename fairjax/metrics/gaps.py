"""Mean gaps between groups: in confidence within clusters, and in errors within classes.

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

_BINS = 32  # In each stratum, of equal counts.


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """[n] values, with the [n] consecutive indices of their strata and groups, and weights."""

    values: np.ndarray
    strata: np.ndarray
    groups: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """[strata, groups] rows."""
        return quality.contingency(self.strata, self.groups)

    def means(self, values: np.ndarray) -> np.ndarray:
        """[strata, groups] of any [n] values."""
        return quality.contingency(self.strata, self.groups, self.shares * values)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[n] each row's part of the weight of its cell."""
        totals = quality.contingency(self.strata, self.groups, self.weights)
        return self.weights / totals[self.strata, self.groups]

    @functools.cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """The stratum and the two groups of every unordered pair of cells that have members."""
        strata, first, second = shares.pairs(self.sizes > 0)
        return strata[first < second], first[first < second], second[first < second]

    def differences(self, by_cell: np.ndarray) -> np.ndarray:
        """[..., pairs] of [..., strata, groups] values."""
        strata, first, second = self.pairs
        return by_cell[..., strata, first] - by_cell[..., strata, second]

    def mean_gaps(self) -> np.ndarray:
        """[pairs] signed gaps in mean."""
        return self.differences(self.means(self.values))

    def auc_gaps(self) -> np.ndarray:
        """[pairs] P(a value of the first group exceeds one of the second) less 1/2."""
        ahead = np.zeros((*self.sizes.shape, self.sizes.shape[1]))
        for stratum, rows in self._members:
            groups, levels = self.groups[rows], np.unique(self.values[rows], return_inverse=True)[1]
            own = self.shares[rows]
            for group in np.flatnonzero(self.sizes[stratum]):
                mass = np.bincount(levels, own * (groups == group))
                below = mass.cumsum() - mass / 2  # A tie counts half.
                ahead[stratum, :, group] = np.bincount(groups, own * below[levels], len(ahead.T))
        return ahead[self.pairs] - 0.5

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """[n] each value's rank in its stratum, from 0 to 1."""
        ranks = np.empty(len(self.values))
        for _, rows in self._members:
            values = self.values[rows]
            _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks[rows] = (counts.cumsum() - counts / 2)[levels] / len(rows)
        return ranks

    @functools.cached_property
    def _members(self) -> list[tuple[int, np.ndarray]]:
        order = np.argsort(self.strata, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1)
        return [(self.strata[rows[0]], rows) for rows in parts]

    def judged(self) -> "Cells | None":
        """Only the cells that are large enough; None if no two groups meet."""
        large = uncertainty.large_cells(self.sizes)
        if not (kept := large[self.strata, self.groups]).any():
            return None
        codes = (np.unique(own[kept], return_inverse=True)[1] for own in (self.strata, self.groups))
        return Cells(self.values[kept], next(codes), next(codes), self.weights[kept])

    def unweighted(self) -> "Cells":
        """For tests: each cell as so many quantiles of its values as its effective sample size."""
        if not np.ptp(self.weights):
            return self
        order, kept = np.lexsort((self.values, self.groups, self.strata)), []
        for rows in np.split(order, self.sizes[self.sizes > 0].cumsum()[:-1]):
            own = self.weights[rows]
            kept += [*rows[resampled(own, round(effective_rows(own)))]]
        return Cells(self.values[kept], self.strata[kept], self.groups[kept], np.ones(len(kept)))


def of_confidence(rng: np.random.Generator, every: Cells) -> dict[str, Estimate]:
    """Both confidence gaps. For chance, the groups are shuffled within each cluster."""
    if (judged := every.judged()) is None:
        return {}
    cells = judged.unweighted()
    counts, levels = _binned(cells, (_BINS * cells.ranks).astype(int))
    means, aucs = [], []
    for dealt in (counts[None], *uncertainty.shuffles(rng, counts)):
        spread = dealt.swapaxes(-1, -2) / np.maximum(cells.sizes, 1)[..., None]
        means.append(np.abs(cells.differences((spread * levels[:, None]).sum(-1))).mean(-1))
        ahead = spread @ (spread.cumsum(-1) - spread / 2).swapaxes(-1, -2)
        aucs.append(np.abs(ahead[:, *cells.pairs] - 0.5).mean(-1))
    pooled = np.average(_variances(cells, cells.values), weights=cells.sizes)
    errors = _errors(cells, cells.values, pooled), _errors(cells, cells.ranks, 1 / 12)
    return {
        "confidence_difference": _estimate(rng, cells, judged.mean_gaps(), errors[0], means),
        "confidence_auc_gap": _estimate(rng, cells, judged.auc_gaps(), errors[1], aucs),
    }


def of_errors(rng: np.random.Generator, every: Cells) -> dict[str, Estimate]:
    """Equalized odds, of values that are 1 for a mistake. Groups are shuffled within each class."""
    if (judged := every.judged()) is None:
        return {}
    cells = judged.unweighted()
    counts, _ = _binned(cells, cells.values.astype(int))
    null = [
        np.abs(cells.differences(dealt[:, :, -1] / np.maximum(cells.sizes, 1))).mean(-1)
        for dealt in (counts[None], *uncertainty.shuffles(rng, counts))
    ]
    errors = _errors(cells, cells.values, 1 / 4)
    return {"equalized_odds": _estimate(rng, cells, judged.mean_gaps(), errors, null)}


def _binned(cells: Cells, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[strata, bins, groups] counts, and each bin's [strata, bins] mean value."""
    counts = np.zeros((len(cells.sizes), bins.max() + 1, cells.sizes.shape[1]), np.int64)
    np.add.at(counts, (cells.strata, bins, cells.groups), 1)
    return counts, Cells(cells.values, cells.strata, bins, cells.weights).means(cells.values)


def _variances(cells: Cells, values: np.ndarray) -> np.ndarray:
    return cells.means(np.square(values - cells.means(values)[cells.strata, cells.groups]))


def _errors(cells: Cells, values: np.ndarray, usual: float) -> np.ndarray:
    """Of each cell's mean. Two more rows of usual variance keep a small cell from seeming sure."""
    sizes = np.maximum(cells.sizes, 1)
    return np.sqrt((sizes * _variances(cells, values) + 2 * usual) / (sizes + 1) / sizes)


def _estimate(
    rng: np.random.Generator,
    cells: Cells,
    gaps: np.ndarray,
    errors: np.ndarray,
    drawn: list[np.ndarray],
) -> Estimate:
    """`drawn` has the statistic of the real counts first, and then those of the shuffles."""
    strata, first, second = cells.pairs
    clear = max(2.3, 1 + np.sqrt(2 * np.log(len(gaps))))  # No gap of zero would reach it.
    sure = gaps * (np.abs(gaps) > clear * np.hypot(errors[strata, first], errors[strata, second]))
    excess, slopes = [], []
    for size in uncertainty.batches(len(gaps) + errors.size):
        noise = cells.differences(errors * rng.standard_normal((size, *errors.shape)))
        excess.append(np.abs(sure + noise).mean(1) - np.abs(sure).mean())
        slopes.append(noise @ np.where(gaps < 0, -1, 1) / len(gaps))
    value = float(np.abs(gaps).mean())
    down = np.quantile(np.concatenate(excess), 1 - uncertainty.TAIL)
    up = scipy.special.ndtri(1 - uncertainty.TAIL) * np.concatenate(slopes).std()
    chance = uncertainty.chance(drawn[0][0], np.concatenate(drawn[1:]))
    return Estimate(value, uncertainty.interval(value - down, value + up), chance)
