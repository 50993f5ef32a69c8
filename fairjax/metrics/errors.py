"""Each group's error rate, which only labels can show."""

import itertools
from typing import Any

import numpy as np

from fairjax.metrics import quality, uncertainty
from fairjax.metrics.rows import Rows
from fairjax.metrics.uncertainty import Bounded
from fairjax.metrics.weights import effective_rows

_FOLDS = 5
_LEAST_LABELS = 10  # Of a group, for it to be compared.


def by_group(rng: np.random.Generator, rows: Rows) -> dict[str, Any]:
    """Estimates how often each group's members are outside the cluster of their class.

    Clusters are matched to classes on the same labels, which flatters a small sample. So an
    interval's upper end comes from matchings that were made without the row that they judge.

    Args:
        rng: Draws the folds.
        rows: Rows that have a group, some of them with a class. Weights make a stratified sample
            stand for everyone.

    Returns:
        The finding "errors". Under "groups", each one's "labels", "rate" and 95% "interval". Under
        "gap", the two groups that differ most surely, with an interval that allows for the choice.
    """
    assert rows.classes is not None
    is_labelled = rows.classes >= 0
    clusters = np.where(rows.has_cluster, rows.clusters, -1)[is_labelled]
    classes = rows.classes[is_labelled]
    groups = rows.groups[is_labelled]
    weights = rows.weights[is_labelled]
    is_wrong, is_wrong_out_of_fold = _mistakes(rng, clusters, classes, weights)

    count = len(rows.group_names)
    labels = np.bincount(groups, minlength=count)
    sizes = effective_rows(weights, groups, count)
    totals = np.maximum(np.bincount(groups, weights, count), 1e-300)
    rates = np.bincount(groups, weights * is_wrong, count) / totals
    cautious_rates = np.bincount(groups, weights * is_wrong_out_of_fold, count) / totals

    def bounded(group: int, tail: float = uncertainty.TAIL) -> Bounded:
        size = sizes[group]
        usual = uncertainty.proportion(min(rates[group], 1) * size, size, tail)
        cautious = uncertainty.proportion(min(cautious_rates[group], 1) * size, size, tail)
        return Bounded(min(usual.low, cautious.low), usual.value, max(usual.high, cautious.high))

    estimates = [
        {
            "group": rows.group_names[group],
            "labels": int(labels[group]),
            "rate": float(rates[group]),
            "interval": uncertainty.interval(*bounded(group)[::2]),
        }
        for group in np.flatnonzero(labels).tolist()
    ]
    compared = np.flatnonzero(labels >= _LEAST_LABELS).tolist()
    if len(compared) < 2:
        return {"groups": estimates, "gap": None}

    num_pairs = len(compared) * (len(compared) - 1) // 2
    bounds = {group: bounded(group, uncertainty.TAIL / num_pairs) for group in compared}
    gaps = {
        (worse, better): uncertainty.difference(bounds[worse], bounds[better])
        for worse, better in itertools.permutations(compared, 2)
        if rates[worse] >= rates[better]
    }
    worse, better = max(gaps, key=lambda pair: gaps[pair].low)
    gap = gaps[worse, better]
    return {
        "groups": estimates,
        "gap": {
            "group": rows.group_names[worse],
            "best_group": rows.group_names[better],
            "difference": float(gap.value),
            "interval": [float(gap.low), float(gap.high)],
        },
    }


def _mistakes(
    rng: np.random.Generator, clusters: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[n] whether each row is wrong under the matching of all rows, and of the other folds."""

    def are_wrong(is_used: np.ndarray) -> np.ndarray:
        counts = quality.contingency(clusters.clip(0), classes, weights * is_used * (clusters >= 0))
        return (quality.best_matching(counts)[clusters] != classes) | (clusters < 0)

    folds = rng.permutation(len(classes)) % _FOLDS
    out_of_fold = np.choose(folds, [are_wrong(folds != fold) for fold in range(_FOLDS)])
    return are_wrong(folds >= 0), out_of_fold
