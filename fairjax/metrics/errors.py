"""Each group's error rate, which only labels can show."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from fairjax.metrics import quality, uncertainty
from fairjax.metrics.rows import Rows
from fairjax.metrics.uncertainty import Bounded
from fairjax.metrics.weights import effective_rows

# The verdict on errors has two tests, of this module's gap and of equalized odds. They share 5%.
TESTS = 2
_MATCHINGS = 5, 40  # The fewest, for a large table of clusters and classes, and the most.
_MATCHED_CELLS = 400_000
_LEAST_LABELS = 10  # Of a group, for it to be compared.


def by_group(rng: np.random.Generator, rows: Rows) -> dict[str, Any]:
    """Estimates how often each group's members are outside the cluster of their class.

    Clusters are matched to classes on the same labels, and a small sample may favor the wrong
    matching. So an interval also covers the rates under the matchings of bootstrap samples.

    Args:
        rng: Draws the bootstrap samples.
        rows: Rows that have a group, some of them with a class. Weights make a stratified sample
            stand for everyone.

    Returns:
        The finding "errors". Under "groups", each one's "labels", "rate" and 95% "interval". Under
        "gap", the two groups that differ most surely, with an interval at the level of one of the
        `TESTS`, which allows for that choice.
    """
    assert rows.classes is not None
    is_labelled = rows.classes >= 0
    clusters = np.where(rows.has_cluster, rows.clusters, -1)[is_labelled]
    classes = rows.classes[is_labelled]
    groups = rows.groups[is_labelled]
    weights = rows.weights[is_labelled]

    count = len(rows.group_names)
    labels = np.bincount(groups, minlength=count)
    sizes = effective_rows(weights, groups, count)
    rates, *under_others = _rates(rng, clusters, classes, groups, weights, count)
    least_rates, most_rates = np.quantile([rates, *under_others], [0.1, 0.9], axis=0)

    def bounded(group: int, tail: float = uncertainty.TAIL) -> Bounded:
        plausible = np.array([rates[group], least_rates[group], most_rates[group]])
        bounds = uncertainty.proportion(plausible * sizes[group], sizes[group], tail)
        return Bounded(bounds.low.min(), rates[group], bounds.high.max())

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
    bounds = {group: bounded(group, uncertainty.TAIL / (TESTS * num_pairs)) for group in compared}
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


def _rates(
    rng: np.random.Generator,
    clusters: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    count: int,
) -> list[np.ndarray]:
    """The groups' error rates under the best matching, and then under each bootstrap sample's."""
    rows = pd.DataFrame({"cluster": clusters, "class": classes, "group": groups, "weight": weights})
    cells = rows.groupby(["cluster", "class", "group"])["weight"].agg(["sum", "size"])
    clusters, classes, groups = (
        cells.index.get_level_values(level).to_numpy() for level in range(3)
    )
    weights, sizes = cells.to_numpy().T
    totals = np.maximum(np.bincount(groups, weights, count), 1e-300)

    def under_matching_of(matched_weights: np.ndarray) -> np.ndarray:
        counts = quality.contingency(clusters.clip(0), classes, matched_weights * (clusters >= 0))
        is_wrong = (quality.best_matching(counts)[clusters] != classes) | (clusters < 0)
        return (np.bincount(groups, weights * is_wrong, count) / totals).clip(max=1)

    draws = np.clip(_MATCHED_CELLS // ((clusters.max() + 2) * (classes.max() + 1)), *_MATCHINGS)
    resampled = (weights * rng.poisson(sizes) / sizes for _ in range(draws))
    return [*map(under_matching_of, [weights, *resampled])]
