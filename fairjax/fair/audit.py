"""The audit of a model: on rows that it was not fitted on, and beside plain k-means."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from fairjax import metrics
from fairjax._runtime import stages
from fairjax.errors import InputError, silenced
from fairjax.fair import array_api
from fairjax.fair.data import make_data
from fairjax.fair.inputs.arrays import comparable_rows, subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.prediction import assign, checked_for_audit
from fairjax.fair.rule import RADIUS, apply_on_host
from fairjax.fair.solvers import kmeans
from fairjax.metrics import categories, proxies, quality, weights
from fairjax.metrics.findings import Findings, least_confident_group, separately

_KMEANS_ROWS = 50_000


@stages.stage("Auditing")
def examine(
    model: Model,
    x: Any,
    groups: Any = None,
    labels: Any = None,
    *,
    fitted: Any = None,
    probs: Any = None,
    sample_weight: Any = None,
) -> Findings:
    """Audits a model: `metrics.examine`, with the costs, k-means and the held-out rows beside it.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that it was fitted on.
        groups: Their groups; by default the table's columns that gave them in the fit.
        labels: Their true classes.
        fitted: [n] whether each row was fitted on, or one value for all. Where some were and some
            were not, the others are also examined alone, as "held_out".
        probs: The rows' result of `assign`, which saves making it again.
        sample_weight: [n] survey weights, or the name of that column.

    Returns:
        The metrics.json of `fairjax cluster`.
    """
    x, groups, labels, row_weights = checked_for_audit(model, x, groups, labels, sample_weight)
    if np.ndim(fitted) and np.shape(fitted) != (len(x),):
        raise InputError(f"fitted has shape {np.shape(fitted)}. Give one value for each row.")
    probs = assign(model, x, groups) if probs is None else np.asarray(probs)
    is_fitted = np.broadcast_to(np.asarray(fitted, bool), len(x))
    are_pixels = len(model.preprocessor.shape) > 1
    prepared = None if are_pixels else model.prepare(x)
    for_kmeans = is_fitted if is_fitted.any() else ~is_fitted
    others = {
        "kmeans": _of_kmeans(model, x, prepared, for_kmeans, weights.checked(row_weights, len(x))),
        "uncorrected": _of_uncorrected(model, x, groups, prepared),
    }
    for other in others.values():
        if other is not None:
            other[np.isnan(probs)] = np.nan
    about_fit = _about(model) | {"rows": None if fitted is None else int(is_fitted.sum())}

    # Squared distance between pixels says little.
    filled = None if prepared is None else array_api.fill_blanks(prepared)

    def of_rows(groups: Any, rows: Any, is_judged: bool) -> Findings:
        groups = subset(groups, rows)
        row_labels = subset(labels, rows)
        sample_weight = subset(row_weights, rows)
        features = None if filled is None else filled[rows]
        findings = metrics.examine(
            probs[rows],
            groups,
            row_labels,
            min_ratio=model.config["min_ratio"],
            features=features,
            sample_weight=sample_weight,
        )
        findings |= {"price": None, "kmeans": None, "uncorrected": None}
        if (plain := others["kmeans"]) is not None:
            with silenced():
                scores = metrics.audit(plain[rows], groups, row_labels, sample_weight=sample_weight)
            findings["kmeans"] = scores | {"least_cell": least_cell(plain[rows].argmax(1), groups)}
            findings["price"] = _price(features, probs[rows], plain[rows], sample_weight)
        if is_judged and (before := others["uncorrected"]) is not None:
            findings["uncorrected"] = _confidence_gaps(before[rows], groups, sample_weight)
        return findings | {"fit": about_fit, "held_out": None}

    def of_all_rows(groups: Any) -> Findings:
        has_held_out = bool(is_fitted.any() and not is_fitted.all())
        findings = of_rows(groups, slice(None), is_judged=not has_held_out)
        findings["proxies"] = proxies_in(model.preprocessor, prepared, groups, row_weights)
        if has_held_out:
            with silenced():  # All rows have had their notes.
                findings["held_out"] = of_rows(groups, np.flatnonzero(~is_fitted), is_judged=True)
        return findings

    if model.config.get("separately") and groups is not None:
        return separately(of_all_rows, groups)
    return of_all_rows(groups)


def proxies_in(
    preprocessor: AnyPreprocessor, prepared: np.ndarray | None, groups: Any, sample_weight: Any
) -> list[dict[str, Any]] | None:
    """Gives the finding "proxies" of prepared rows; or None, of pixels or without groups."""
    if prepared is None or groups is None:
        return None
    if not isinstance(preprocessor, TablePreprocessor):
        return proxies.examine(
            prepared, np.zeros(prepared.shape[1], int), (), groups, sample_weight
        )
    names = [column.name for column in preprocessor.columns] if preprocessor.columns[1:] else []
    return proxies.examine(prepared, preprocessor.layout.columns, names, groups, sample_weight)


def least_cell(clusters: np.ndarray, groups: Any) -> int:
    """Returns the fewest members that a group has in a cluster that has any."""
    counts = quality.contingency(clusters, categories.encode_groups(groups, len(clusters))[1])
    return int(counts[counts.any(1)].min())


def _about(model: Model) -> dict[str, Any]:
    info = model.info
    return {
        "fairness": info.fairness,
        "is_table": len(model.preprocessor.raw_shape) == 1,
        "aligned": info.is_aligned,
        "reads_group": model.needs_groups,
        "balance": info.outcome and info.outcome._asdict() | {"warnings": [*info.outcome.warnings]},
        "likelihood": info.likelihood and info.likelihood._asdict(),
    }


def _of_kmeans(
    model: Model, x: Any, prepared: Any, is_fitted: np.ndarray, row_weights: np.ndarray
) -> np.ndarray | None:
    """The probabilities of the model's k-means start, or else of a new fit; None for k-means."""
    k = len(model.centers)
    if model.info.is_plain_kmeans or is_fitted.sum() < k:
        return None
    no_groups = np.zeros(len(x), int)
    start = model.rule.uncorrected()
    if start and model.config.get("start") == "kmeans" and prepared is not None:
        return apply_on_host(dataclasses.replace(start, prices=None), prepared, no_groups)
    rows = np.flatnonzero(is_fitted)
    rows = rows[:: math.ceil(len(rows) / max(_KMEANS_ROWS, k))]
    rows = rows[comparable_rows(len(rows), model.preprocessor.shape, k)]
    points = model.prepare(subset(x, rows)) if prepared is None else prepared[rows]
    data = make_data(points, no_groups[rows], 1)._replace(weights=row_weights[rows])
    key = jax.random.key(model.config.get("seed", 0))
    rule = kmeans.fit(key, data, k, effort=kmeans.Effort.for_comparison(points.size, k))
    rule = rule.with_hyper({"embedding_radius": np.float32(RADIUS), "dof": model.rule.hyper["dof"]})
    if prepared is None:
        return assign(dataclasses.replace(model, rule=rule), x)
    return apply_on_host(rule, prepared, no_groups)


def _of_uncorrected(model: Model, x: Any, groups: Any, prepared: Any) -> np.ndarray | None:
    """The model's probabilities without its correction; None if it has none."""
    if (rule := model.rule.uncorrected()) is None:
        return None
    if prepared is not None and not rule.needs_groups:
        return apply_on_host(rule, prepared, np.zeros(len(x), int))
    with silenced():
        return assign(dataclasses.replace(model, rule=rule), x, groups)


def _price(features: Any, probs: np.ndarray, plain: np.ndarray, sample_weight: Any) -> float | None:
    """The k-means cost of the model's clusters over the cost of plain k-means's."""
    if features is None:
        return None
    row_weights = weights.checked(sample_weight, len(features))

    def cost(probs: np.ndarray) -> float:
        return np.mean(row_weights * quality.row_costs(features, probs.argmax(1), row_weights))

    plain_cost = cost(plain)
    return float(cost(probs) / plain_cost) if plain_cost > 1e-6 else None


def _confidence_gaps(probs: np.ndarray, groups: Any, sample_weight: Any) -> Findings:
    """The two gaps as a verdict takes them: among the large cells, and against chance."""
    with silenced():
        findings = metrics.examine(probs, groups, sample_weight=sample_weight)
    names = [name for name in findings["judged"] if name.startswith("confidence_")]
    return {
        "judged": {name: findings["judged"][name] for name in names},
        "chance": {name: findings["chance"][name] for name in names if name in findings["chance"]},
        "least_confident_group": least_confident_group(findings),
    }
