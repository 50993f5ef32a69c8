"""Fits each of several numbers of clusters, and picks one without labels."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from sklearn.metrics import adjusted_rand_score, silhouette_score

from fairjax import fair, metrics
from fairjax.errors import note, silenced
from fairjax.fair import problems
from fairjax.fair.assessment import least_cell
from fairjax.fair.config import Config, checked
from fairjax.fair.core import sampling
from fairjax.fair.inputs.arrays import checked_rows, subset
from fairjax.fair.methods import corrected
from fairjax.fair.plan import resolve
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
    key: Array,
    x: Any,
    groups: Any,
    config: Config,
    ks: Iterable[int],
    progress: bool = False,
    **more: Any,
) -> Choice:
    """The k of the best silhouette, among those that have the fewest flaws.

    The arguments are as for `fair.fit`, which with the chosen k gives the same model.
    """
    rows = checked_rows(x, groups, **more, separately=config["separately"])
    plans = [resolve(checked(config, k=k), rows.inputs, len(rows.group_names)) for k in ks]
    names = np.array(rows.group_names, object)[rows.groups]
    models, logs, table = [], [], []
    for plan in plans:
        problem, log = problems.prepare(rows, plan), list[dict[str, Any]]()
        if progress and plan is plans[0]:
            problems.announce(problem)
        with silenced():
            title = f"k = {plan.config['k']}"
            models.append(problems.train(key, problem, progress, log.append, title=title))
            table.append(_row(key, problem, models[-1], names))
        logs.append(log)

    def rank(row: dict[str, Any]) -> tuple[bool, int, float]:
        return "unbalanced" in row["flaws"], len(row["flaws"]), -row["silhouette"]

    best = table.index(min(table, key=rank))
    for warning in problems.shortfalls(models[best], plans[best]):
        note(warning)
    return Choice(models[best], logs[best], [row | {"chosen": row is table[best]} for row in table])


def _row(key: Array, problem: Problem, model: fair.Model, names: np.ndarray) -> dict[str, Any]:
    inputs, k = problem.rows.inputs, model.config["k"]
    probs = fair.assign(model, inputs, names)
    found = metrics.examine(probs, names, sample_weight=problem.rows.weights)
    clusters = probs.argmax(1)
    sample = np.sort(np.random.default_rng(0).permutation(len(names))[:_SCORED_ROWS])
    refits = (_refit(jax.random.fold_in(key, turn), problem, turn) for turn in range(_REFITS))
    scored = subset(inputs, sample), names[sample]
    again = (fair.assign(other, *scored).argmax(1) for other in refits)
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
        "selection_ratio": found["judged"].get("selection_ratio"),
        "confidence_difference": found["judged"].get("confidence_difference"),
        "least_cell": least_cell(clusters, names),
        "flaws": [name for name, fails in tests.items() if fails],
    }


def _refit(key: Array, problem: Problem, seed: int) -> fair.Model:
    """On a bootstrap sample of each group, which has the same shapes and so compiles nothing."""
    data, plan = problem.host_data, problem.plan
    groups = np.asarray(data.groups)
    places = np.random.default_rng(seed).integers(data.sizes[groups])
    rows = np.asarray(data.members[data.starts[groups] + places])
    if plan.method is corrected.METHOD:  # Its correction moves few rows, and takes most time.
        rows = np.unique(rows)
        plan = plan.updated(steps=0, linear_correction=False)
    weights = subset(data.weights, rows)
    drawn = sampling.make_data(np.asarray(data.x[rows]), groups[rows], len(data.sizes), weights)
    drawn = drawn._replace(layout=data.layout, margins=data.margins, views=subset(data.views, rows))
    return problems.train(key, dataclasses.replace(problem, plan=plan, host_data=drawn))


def _silhouette(x: np.ndarray, clusters: np.ndarray, groups: np.ndarray) -> float:
    """Within each group, so that neither a shift between groups nor parting them counts."""
    total = 0.0
    for own in groups == np.unique(groups)[:, None]:
        if 1 < len(np.unique(clusters[own])) < own.sum():
            total += own.mean() * silhouette_score(x[own], clusters[own])
    return float(total)
