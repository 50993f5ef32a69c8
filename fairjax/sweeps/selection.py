"""Picks among trained models on validation data, without labels.

The confidence difference can't serve: flat, saturated and segregated solutions all make it zero.
So a candidate that is any of those ranks below every sound one, and the rest rank by `merit`.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import mutual_info_score
from sklearn.neighbors import NearestNeighbors

from fairjax import fair, metrics
from fairjax.fair.inputs.arrays import checked_inputs, comparable_rows, subset
from fairjax.metrics import categories
from fairjax.schema import containers

_LEAST_FIRMNESS = 0.2
_MOST_FIRMNESS = 0.97
_MOST_SEGREGATION = 0.25
_LEAST_USE = 0.6
_ROWS_IN_A_GROUP = 4000


class Assessment(NamedTuple):
    """How a clustering looks without labels.

    Attributes:
        flaws: Which it is of "flat", "saturated", "segregated" and "collapsed".
        merit: Its agreement, less its scale-free confidence gap.
        agreement: How often nearest neighbors share a cluster: 0 by chance, and 1 always.
    """

    flaws: tuple[str, ...]
    merit: float
    agreement: float = math.nan


def assess(probs: np.ndarray, x: np.ndarray, groups: np.ndarray) -> Assessment:
    """Judges a clustering without labels.

    Args:
        probs: [n, k] assignments.
        x: [n, ...] the prepared rows, with no blanks.
        groups: [n] their groups.

    Returns:
        Its flaws and its merit.
    """
    k = probs.shape[1]
    clusters = probs.argmax(1)
    _, group_ids = categories.encode_groups(groups, len(probs))
    # From 0 for uniform assignments to 1 for certain ones.
    firmness = (probs.max(1).mean() - 1 / k) / (1 - 1 / k)
    group_entropy = stats.entropy(np.bincount(group_ids))
    gap = metrics.audit(probs, group_ids)["confidence_auc_gap"] if group_ids.any() else 0.0
    tests = {
        "flat": firmness < _LEAST_FIRMNESS,
        "saturated": firmness > _MOST_FIRMNESS,
        "segregated": mutual_info_score(clusters, group_ids)
        > _MOST_SEGREGATION * min(group_entropy, np.log(k)),
        "collapsed": is_collapsed(clusters, k),
    }
    flaws = tuple(name for name, fails in tests.items() if fails)
    agreement = _agreement(clusters, x, group_ids)
    return Assessment(flaws, agreement - (0.5 if gap is None else gap), agreement)


def is_collapsed(clusters: np.ndarray, k: int) -> bool:
    """Whether a few of the clusters hold nearly all rows."""
    return bool(np.exp(stats.entropy(np.bincount(clusters))) < _LEAST_USE * k)


def score(model: fair.Model, x: Any, groups: Any = None) -> float:
    """Ranks a model as `pick` does, in one number.

    Args:
        model: Any model.
        x: Rows of the form that it was fitted on.
        groups: Their groups. Without them there is no gap to subtract, and no segregation to find.

    Returns:
        The merit, less 2 for each flaw.
    """
    x, groups = containers.aligned(x=x, groups=groups)
    if isinstance(x := checked_inputs(x), pd.DataFrame):
        if groups is None and model.sensitive and {*model.sensitive} <= {*x}:
            groups = model.sensitive
        groups = categories.without_groups(x, groups)[1]
    compared = comparable_rows(len(x), model.preprocessor.shape)
    x = subset(x, compared)
    groups = subset(groups, compared)
    probs = fair.assign(model, x, groups)
    prepared = np.nan_to_num(model.prepare(x))
    assessment = assess(probs, prepared, np.zeros(len(x)) if groups is None else groups)
    return float(assessment.merit - 2 * len(assessment.flaws))


def pick(assessments: Sequence[Assessment]) -> int:
    """Returns the index of the one with the fewest flaws, and of those the most merit."""
    return min(range(len(assessments)), key=lambda index: _rank(assessments[index]))


def pick_over_seeds(settings: Sequence[Hashable], assessments: Sequence[Assessment | None]) -> int:
    """Returns the index of the best trial of the best setting on average. None has diverged."""
    seeds: dict[Hashable, dict[int, Assessment]] = {}
    for index, (setting, assessment) in enumerate(zip(settings, assessments, strict=True)):
        if assessment is not None:
            seeds.setdefault(setting, {})[index] = assessment

    def rank(setting: Hashable) -> tuple[float, ...]:
        diverged = 1 - len(seeds[setting]) / settings.count(setting)
        return diverged, *np.mean([*map(_rank, seeds[setting].values())], axis=0)

    best = seeds[min(seeds, key=rank)]
    return min(best, key=lambda index: _rank(best[index]))


def _rank(assessment: Assessment) -> tuple[int, float]:
    return len(assessment.flaws), -assessment.merit


def _agreement(clusters: np.ndarray, x: np.ndarray, groups: np.ndarray) -> float:
    """Both neighbors and chance are taken within a group, so parting the groups earns nothing."""
    kappas = []
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)[:_ROWS_IN_A_GROUP]
        in_group = clusters[rows]
        chance = np.sum(np.square(np.bincount(in_group) / len(in_group)))
        if chance == 1:
            kappas.append(0.0)
            continue
        search = NearestNeighbors(n_neighbors=1).fit(x[rows].reshape(len(rows), -1))
        observed = np.mean(in_group[search.kneighbors(return_distance=False)[:, 0]] == in_group)
        kappas.append((observed - chance) / (1 - chance))
    return float(np.mean(kappas))
