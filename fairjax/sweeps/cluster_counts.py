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
from fairjax.fair import fitting, problems
from fairjax.fair.audit import least_cell
from fairjax.fair.config import Config, checked
from fairjax.fair.data import make_data
from fairjax.fair.inputs.arrays import subset
from fairjax.fair.inputs.rows import checked_rows
from fairjax.fair.plan import resolve
from fairjax.fair.problems import Problem
from fairjax.sweeps import selection

_REFITS = 2
_SCORED_ROWS = 4000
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
    """Picks the k of the best silhouette, among those that have the fewest flaws.

    Args:
        key: As for `fair.fit`, which with the chosen k gives the same model.
        x: The rows, as for `fair.fit`.
        groups: Their groups.
        config: The settings other than k.
        ks: The numbers of clusters to try.
        progress: Show a progress bar for each.
        **more: The `sample_weight` and `schema` of `fair.fit`.

    Returns:
        The chosen model, with a row of figures for each k.
    """
    rows = checked_rows(x, groups, **more, separately=config["separately"])
    plans = [resolve(checked(config, k=k), rows.inputs, len(rows.group_names)) for k in ks]
    names = None if groups is None else np.array(rows.group_names, object)[rows.groups]
    choices = []
    for plan in plans:
        problem = problems.prepare(rows, plan)
        if progress and plan is plans[0]:
            fitting.announce(problem)
        log: list[dict[str, Any]] = []
        with silenced():
            model = fitting.run(key, problem, progress, log.append, title=f"k = {plan.config['k']}")
            choices.append(Choice(model, log, [_row(key, problem, model, names)]))

    def rank(choice: Choice) -> tuple[bool, int, float]:
        (row,) = choice.table
        return "unbalanced" in row["flaws"], len(row["flaws"]), -row["silhouette"]

    best = min(choices, key=rank)
    for warning in best.model.info.warnings:
        note(warning)
    return best._replace(table=[choice.table[0] | {"chosen": choice is best} for choice in choices])


def _row(key: Array, problem: Problem, model: fair.Model, names: Any) -> dict[str, Any]:
    inputs = problem.rows.inputs
    k = model.config["k"]
    probs = fair.assign(model, inputs, names)
    judged = metrics.examine(probs, names, sample_weight=problem.rows.weights)["judged"]
    clusters = probs.argmax(1)
    data = problem.host_data
    places = np.sort(np.random.default_rng(0).permutation(len(data.x))[:_SCORED_ROWS])
    sample = places if data.sampled_rows is None else data.sampled_rows[places]
    agreements = []
    for seed in range(_REFITS):
        refit = _refit(jax.random.fold_in(key, seed), problem, seed)
        other_clusters = fair.assign(refit, subset(inputs, sample), subset(names, sample)).argmax(1)
        agreements.append(adjusted_rand_score(clusters[sample], other_clusters))
    stability = float(np.mean(agreements))
    tests = {
        "unbalanced": model.outcome and not model.outcome.reached,
        "collapsed": selection.is_collapsed(clusters, k),
        "unstable": stability < _LEAST_STABILITY,
    }
    points = np.nan_to_num(data.x[places].reshape(len(sample), -1))
    likelihood = model.info.likelihood
    return {
        "k": k,
        "silhouette": _silhouette(points, clusters[sample], problem.rows.groups[sample]),
        "stability": stability,
        "selection_ratio": judged.get("selection_ratio"),
        "confidence_difference": judged.get("confidence_difference"),
        "log_likelihood": likelihood and likelihood.log_likelihood,
        "bic": likelihood and likelihood.bic,
        "entropy": likelihood and likelihood.entropy,
        "least_cell": least_cell(clusters, names),
        "flaws": [name for name, fails in tests.items() if fails],
    }


def _refit(key: Array, problem: Problem, seed: int) -> fair.Model:
    """On a bootstrap sample of each group, which has the same shapes and so compiles nothing."""
    data = problem.host_data
    plan = problem.plan
    places = np.random.default_rng(seed).integers(data.sizes[data.groups])
    rows = data.members[data.starts[data.groups] + places]
    if "start" in plan.config:  # A table's correction moves few rows, and takes most of the time.
        rows = np.unique(rows)
        plan = plan.updated(steps=0, linear_correction=False)
    weights = subset(data.weights, rows)
    drawn = make_data(data.x[rows], data.groups[rows], len(data.sizes), weights, data.attributes)
    drawn = drawn._replace(layout=data.layout, views=subset(data.views, rows))
    return fitting.run(key, dataclasses.replace(problem, plan=plan, host_data=drawn))


def _silhouette(x: np.ndarray, clusters: np.ndarray, groups: np.ndarray) -> float:
    """Within each group, so that neither a shift between groups nor parting them counts."""
    total = 0.0
    for is_member in groups == np.unique(groups)[:, None]:
        if 1 < len(np.unique(clusters[is_member])) < is_member.sum():
            total += is_member.mean() * silhouette_score(x[is_member], clusters[is_member])
    return float(total)
