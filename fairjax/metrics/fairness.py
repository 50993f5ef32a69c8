"""Disparities between groups. `counts` is always [non-empty clusters, groups]."""

import itertools
from collections.abc import Callable

import numpy as np

Gap = Callable[[np.ndarray, np.ndarray], float]


def balance(counts: np.ndarray) -> float:
    """The smallest share that any group has of any cluster."""
    return float((counts / counts.sum(1, keepdims=True)).min())


def balance_ratio(counts: np.ndarray) -> float:
    """The worst ratio of a cluster's smallest group to its largest (Chierichetti et al., 2017)."""
    return float((counts.min(1) / counts.max(1)).min())


def balance_relative(counts: np.ndarray) -> float:
    """The worst ratio between a group's shares of a cluster and of all data (Bera et al., 2019)."""
    ratios = (counts / counts.sum(1, keepdims=True)) / (counts.sum(0) / counts.sum())
    return float(min(ratios.min(), 1 / ratios.max()))


def disparate_impact(counts: np.ndarray) -> float:
    """The largest gap between two groups' chances of falling in one cluster."""
    return float(np.ptp(counts / counts.sum(0), axis=1).max())


def mean_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between two samples' means."""
    return float(abs(first.mean() - second.mean()))


def auc_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The distance from 1/2 of P(a draw from `first` exceeds one from `second`); ties count 1/2."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(abs(below.mean() / (2 * len(second)) - 0.5))


def pairwise_gaps(
    gap: Gap, values: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> list[float]:
    """The gap in `values` for every unordered pair of groups that meet in a stratum.

    Args:
        gap: Compares two groups' values.
        values: [n] confidences or errors.
        strata: [n] clusters or classes.
        groups: [n] group indices.
    """
    gaps = []
    for members in indices_by_value(strata):
        cells = [values[members[cell]] for cell in indices_by_value(groups[members])]
        gaps += [gap(first, second) for first, second in itertools.combinations(cells, 2)]
    return gaps


def indices_by_value(codes: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct code, in order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
