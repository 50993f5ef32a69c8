"""The audit of a model: on rows that it was not fitted on, and beside plain k-means."""

import math
from typing import Any

import jax
import numpy as np

from fairjax import metrics
from fairjax._runtime import stages
from fairjax.errors import InputError, silenced
from fairjax.fair.core import kmeans
from fairjax.fair.inputs.arrays import subset
from fairjax.fair.model import Model, assign, with_groups
from fairjax.metrics import categories, quality
from fairjax.metrics.findings import Findings, separately
from fairjax.metrics.weights import checked

_KMEANS_ROWS = 50_000
_OTHER_STARTS = ("mixture", "aligned")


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
    """The metrics.json of `fairjax cluster`: `metrics.examine`, the costs, and the held-out rows.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that it was trained on.
        groups: Their groups; by default the table's columns that gave them in training.
        labels: Their true classes.
        fitted: [n] whether each row was fitted on, or one value for all. Where some were and some
            were not, the others are also examined alone, as "held_out".
        probs: The rows' result of `assign`, which saves making it again.
        sample_weight: [n] survey weights, or the name of that column.
    """
    x, groups, labels, weights = with_groups(model, x, groups, labels, sample_weight)
    if np.ndim(fitted) and np.shape(fitted) != (len(x),):
        raise InputError(f"fitted has shape {np.shape(fitted)}. Give one value for each row.")
    probs = assign(model, x, groups) if probs is None else np.asarray(probs)
    seen, prepared = np.broadcast_to(np.asarray(fitted, bool), len(x)), model.prepare(x)
    for_kmeans = seen if seen.any() else ~seen
    plain = _plain_probs(model, prepared.reshape(len(x), -1), for_kmeans, checked(weights, len(x)))
    plain = None if plain is None else np.where(np.isnan(probs), np.nan, plain)
    fit = _about(model) | {"rows": None if fitted is None else int(seen.sum())}

    def of(groups: Any, rows: Any) -> Findings:
        own, weight = (subset(groups, rows), subset(labels, rows)), subset(weights, rows)
        # Squared distance between pixels says little.
        features = prepared[rows] if prepared.ndim == 2 else None
        found = metrics.examine(
            probs[rows],
            *own,
            min_ratio=model.config["min_ratio"],
            features=features,
            sample_weight=weight,
        )
        beside = {"price": None, "kmeans": None}
        if plain is not None:
            beside = _beside(probs[rows], plain[rows], features, *own, weight)
        return found | beside | {"fit": fit, "held_out": None}

    def of_all(groups: Any) -> Findings:
        findings = of(groups, slice(None))
        if seen.any() and not seen.all():
            with silenced():  # All rows have had their notes.
                findings["held_out"] = of(groups, np.flatnonzero(~seen))
        return findings

    return separately(of_all, groups) if model.config.get("separately") else of_all(groups)


def least_cell(clusters: np.ndarray, groups: Any) -> int:
    """The fewest members that a group has in a cluster that has any."""
    counts = quality.contingency(clusters, categories.encode_groups(groups, len(clusters))[1])
    return int(counts[counts.any(1)].min())


def _about(model: Model) -> dict[str, Any]:
    is_ours = model.config["method"] == "equalized"
    outcome = model.outcome
    return {
        "fairness": model.config["fairness"] if is_ours else None,
        "is_table": len(model.preprocessor.raw_shape) == 1,
        "aligned": model.is_aligned,
        "reads_group": model.needs_groups,
        "balance": outcome and outcome._asdict() | {"warnings": [*outcome.warnings]},
    }


def _plain_probs(
    model: Model, x: np.ndarray, seen: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """What k-means gives after a fit on the same rows; None if the model is that already."""
    kit, k = model.fitted.kit, model.config["k"]
    differs = model.config.get("linear_correction") or model.config.get("start") in _OTHER_STARTS
    if not (differs or kit.trainer.phases or kit.method.balance) or seen.sum() < k:
        return None
    rows = np.flatnonzero(seen)
    rows = rows[:: math.ceil(len(rows) / max(_KMEANS_ROWS, k))]
    span, centers = kmeans.fit(jax.random.key(model.config["seed"]), x[rows], k, 0, weights[rows])
    return kmeans.soften(x @ span, centers, kmeans.RADIUS, model.config["dof"])


def _beside(
    probs: np.ndarray, plain: np.ndarray, x: Any, groups: Any, labels: Any, weights: Any
) -> Findings:
    with silenced():
        scores = metrics.audit(plain, groups, labels, sample_weight=weights)
    scores["least_cell"] = least_cell(plain.argmax(1), groups)
    found: Findings = {"price": None, "kmeans": scores}
    if x is not None:
        weights = checked(weights, len(x))
        ours, theirs = (
            np.mean(weights * quality.row_costs(x, own.argmax(1), weights))
            for own in (probs, plain)
        )
        found["price"] = float(ours / theirs) if theirs > 1e-6 else None
    return found
