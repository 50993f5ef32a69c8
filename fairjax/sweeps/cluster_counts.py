"""Fits each of several numbers of clusters, and picks one without labels."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from sklearn.metrics import adjusted_rand_score, silhouette_score

from fairjax import fair, metrics
from fairjax._runtime import hosts
from fairjax.errors import note, silenced
from fairjax.fair import problems, trials
from fairjax.fair.assessment import least_cell
from fairjax.fair.config import Config, changed
from fairjax.fair.core import sampling
from fairjax.fair.inputs.rows import checked_rows, subset
from fairjax.fair.problems import Problem
from fairjax.sweeps import selection

_REFITS, _SCORED_ROWS = 2, 4000
_LEAST_STABILITY = 0.7


class Choice(NamedTuple):
    """The model that was picked, the records of its training, and a row of figures for each k."""

    model: fair.Model
    log: list[dict[str, Any]]
    table: list[dict[str, Any]]


def choose(
    key: Array, x: Any, groups: Any, config: Config, ks: Iterable[int], progress: bool = False
) -> Choice:
    """The k of the best silhouette, among those that have the fewest flaws.

    The arguments are as for `fair.fit`, which with the chosen k gives the same model.
    """
    rows = checked_rows(x, groups)
    recipes = [problems.resolve(rows, changed(config, k=k)) for k in ks]
    names = np.array(rows.group_names, object)[rows.groups]
    if progress:
        hosts.announce()
    models, logs, table = [], [], []
    for recipe in recipes:
        problem, log = problems.prepare(rows, recipe), list[dict[str, Any]]()
        with silenced():
            models.append(
                trials.train(key, problem, progress, log.append, title=f"k = {recipe.fields['k']}")
            )
            table.append(_row(key, problem, models[-1], names))
        logs.append(log)

    def rank(row: dict[str, Any]) -> tuple[bool, int, float]:
        return "unbalanced" in row["flaws"], len(row["flaws"]), -row["silhouette"]

    best = table.index(min(table, key=rank))
    for warning in trials.shortfalls(models[best], recipes[best]):
        note(warning)
    return Choice(models[best], logs[best], [row | {"chosen": row is table[best]} for row in table])


def _row(key: Array, problem: Problem, model: fair.Model, names: np.ndarray) -> dict[str, Any]:
    inputs, k = problem.rows.inputs, model.config["k"]
    probs = fair.assign(model, inputs, names)
    found, clusters = metrics.examine(probs, names), probs.argmax(1)
    sample = np.sort(np.random.default_rng(0).permutation(len(names))[:_SCORED_ROWS])
    refits = (_refit(jax.random.fold_in(key, turn), problem, turn) for turn in range(_REFITS))
    again = (
        fair.assign(other, subset(inputs, sample), names[sample]).argmax(1) for other in refits
    )
    stability = float(np.mean([adjusted_rand_score(clusters[sample], own) for own in again]))
    tests = {
        "unbalanced": model.outcome and not model.outcome.reached,
        "collapsed": selection.is_collapsed(clusters, k),
        "unstable": stability < _LEAST_STABILITY,
    }
    x, groups = np.asarray(problem.host_data.x)[sample], problem.rows.groups[sample]
    return {
        "k": k,
        "silhouette": _silhouette(x.reshape(len(x), -1), clusters[sample], groups),
        "stability": stability,
        **{
            name: found["judged"].get(name) for name in ("selection_ratio", "confidence_difference")
        },
        "least_cell": least_cell(clusters, names),
        "flaws": [name for name, fails in tests.items() if fails],
    }


def _refit(key: Array, problem: Problem, seed: int) -> fair.Model:
    """On a bootstrap sample of each group, which has the same shapes and so compiles nothing."""
    data = problem.host_data
    groups = np.asarray(data.groups)
    rows = data.members[
        data.starts[groups] + np.random.default_rng(seed).integers(data.sizes[groups])
    ]
    drawn = sampling.make_data(np.asarray(data.x[rows]), groups, len(data.sizes))
    other = dataclasses.replace(problem, host_data=drawn)
    # A correction of k-means moves few rows, and takes most of the time.
    return (
        trials.untrained(key, other) if other.kit.network.from_kmeans else trials.train(key, other)
    )


def _silhouette(x: np.ndarray, clusters: np.ndarray, groups: np.ndarray) -> float:
    """Within each group, so that neither a shift between groups nor parting them counts."""
    total = 0.0
    for own in groups == np.unique(groups)[:, None]:
        if 1 < len(np.unique(clusters[own])) < own.sum():
            total += own.mean() * silhouette_score(x[own], clusters[own])
    return float(total)
