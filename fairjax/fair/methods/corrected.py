"""Equalized confidence for tables and vectors: a classical clustering, and a small correction.

It starts as k-means, or as a mixture that allows for the groups. Only the Sinkhorn term then has
cause to move the rows: not at all where they show no gap in confidence, by a linear map where that
closes the gap, and else by a network.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import threadpoolctl
from flax import linen as nn
from jax import Array

from fairjax._runtime import stages
from fairjax.errors import InputError
from fairjax.fair.core import kmeans
from fairjax.fair.core.interface import (
    DataShape,
    EncoderSettings,
    Hyper,
    Outputs,
    Params,
    Phase,
    State,
    Term,
    Trainer,
    usual_defaults,
    usual_min_size,
)
from fairjax.fair.core.sampling import Data
from fairjax.fair.core.toolkit import Toolkit
from fairjax.fair.methods import contrastive
from fairjax.fair.methods import kmeans as kmeans_method
from fairjax.fair.mixture import correction, search
from fairjax.fair.nets import residual, running
from fairjax.fair.objective import losses
from fairjax.fair.objective import sinkhorn as divergences
from fairjax.metrics import gaps, uncertainty

_LEAST_DISPLACEMENT_WEIGHT = 1e-3
_CORRECTED_ROWS, _LEAST_ROUNDS = 32_768, 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(EncoderSettings):
    """What the start is, and what the model may read."""

    features: str
    image_size: int | None
    align_groups: bool
    use_group: bool
    hold_confidence: bool
    min_size: int
    start: str | None = None
    linear_correction: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embedding_dim != self.k:
            raise InputError(
                "The residual encoder has k outputs. Leave config.embedding_dim unset."
            )
        are_pixels = self.features == "input" and self.image_size
        if are_pixels and (self.align_groups or self.start == "mixture"):
            raise InputError(
                "Pixels can't be aligned as a table is. Leave config.align_groups and "
                "config.start unset."
            )
        if self.linear_correction and (self.start == "aligned" or self.group_norm):
            raise InputError(
                "A linear correction goes with neither an aligned start nor config.group_norm. "
                "Leave config.linear_correction unset."
            )

    @property
    def sees_groups(self) -> bool:
        return self.group_norm or (self.use_group and self.align_groups)

    def module(self) -> nn.Module:
        return residual.Residual(self.width, self.k, self.group_norm)


def defaults(shape: DataShape) -> dict[str, Any]:
    """The recipe's settings for this data."""
    is_ours, is_large = shape.recipe != "paper", shape.rows >= 4096
    # A gap between two cells is the likelier to be chance, the fewer rows they have.
    for_few_rows = np.float32(3 * shape.k * shape.num_groups / shape.rows)
    chosen = usual_defaults(shape) | {
        **dict.fromkeys(("recipe", "sinkhorn_lambda", "kernel_width", "use_group")),
        # A step solves a transport problem for each cluster and group.
        "steps": min(max(30_000 // (shape.k * shape.num_groups), 100), 300),
        # Batches of thousands have accurate gradients, so a narrower network takes longer steps.
        "width": 32 if is_large else 64,
        "learning_rate": 0.02 if is_large else 6e-3,
        "embedding_dim": shape.k,
        "embedding_radius": kmeans.RADIUS,
        # Each row of a batch takes k² numbers.
        "batch_size": max(min(2 * shape.rows, 8192, 2**27 // shape.k**2), 256),
        "sinkhorn_weight": 0.5,
        "entropy_weight": 0.0 if is_ours else 0.5,
        "displacement_weight": float(str(_LEAST_DISPLACEMENT_WEIGHT + for_few_rows)),
        "balanced_batches": is_ours,
        "hold_confidence": is_ours,
        "min_size": usual_min_size(shape) if is_ours else 0,
        "start": None,  # Left to `settle`, like the next two.
        "linear_correction": None,
        "align_groups": None if is_ours and shape.image_size is None else False,
    }
    del chosen["augmentation"]  # No term reads a view.
    return chosen | {"erase_group": is_ours} if shape.frozen_features else chosen


def settle(
    data: Data, config: Mapping[str, Any], may_rest: bool
) -> tuple[dict[str, Any], Params | None, str]:
    """Chooses the fields that depend on the rows' values, alike for every key.

    Args:
        data: The training set.
        config: Resolved, but for "start", "align_groups" and "linear_correction".
        may_rest: Whether "steps" may become 0, as the user has asked nothing of training.

    Returns:
        Those fields, any start that was found on the way, and the reason for it.
    """
    k, min_size = config["k"], config["min_size"]
    kind = config["start"] or {True: "aligned", False: "kmeans"}.get(config["align_groups"])
    fields, found, reason = {"start": kind or "kmeans", "align_groups": kind == "aligned"}, None, ""
    if kind == "mixture" or (kind is None and k <= search.MOST_CLUSTERS):
        mixture, fields["align_groups"], reason = search.search(data, k, min_size, bool(kind))
        if mixture:
            fields["start"], found = "mixture", _of_mixture(mixture)
    is_linear = fields["linear_correction"] = bool(config["linear_correction"])
    if (may_rest or is_linear) and kind != "aligned":
        plain = found = found or _of_kmeans(jax.random.key(0), data, k, min_size)
        numbers = {name: config[name] for name in correction.NUMBERS}
        rest = data, numbers, bool(config["use_group"] and fields["align_groups"])

        def is_roomy(start: Params) -> bool:
            return np.bincount(_probs(start, *rest).argmax(1), minlength=k).min() >= min_size

        has_gap = is_linear or _has_gap(plain, *rest)
        if is_linear or (has_gap and config["linear_correction"] is None and is_roomy(plain)):
            found, has_gap = _corrected(plain, *rest)
        if may_rest and not has_gap and is_roomy(found):
            fields |= {"steps": 0, "linear_correction": found is not plain}
        elif not is_linear:
            found = plain
    return fields, found, reason


def start(key: Array, data: Data, settings: Settings) -> Params:
    """The fixed part of the encoder, and the [k, k] unscaled centers."""
    found = data.start  # `settle` may have done the work.
    if settings.start == "kmeans" and (not found or jax.random.key_data(key).any()):
        found = _of_kmeans(key, data, settings.k, settings.min_size)
        if settings.linear_correction:
            found = _corrected(found, data, data.start["numbers"], False)[0]
    elif settings.start == "mixture" and not found:
        found = _of_mixture(search.search(data, settings.k, settings.min_size, True).mixture)
    found = found or _aligned(data, settings.k)
    return {"encoder": found["encoder"], "centers": found["centers"]}


def _aligned(data: Data, k: int) -> Params:
    found = search.aligned(data, k)
    span = kmeans.span_of(found.means.astype(float))
    span /= max(np.linalg.norm(span), 1)  # The noise has unit length, as under k-means.
    return {"encoder": {"span": span, "alignment": found._asdict()}, "centers": found.means @ span}


def _of_kmeans(key: Array, data: Data, k: int, min_size: int) -> Params:
    span, centers = kmeans.fit(key, np.asarray(data.x), k, min_size, data.weights, data.like)
    return {"encoder": {"span": span}, "centers": centers}


def _of_mixture(mixture: Any) -> Params:
    centers = residual.CORNER * np.eye(len(mixture.whiteners), dtype=np.float32)
    return {"encoder": {"mixture": mixture.to_params()}, "centers": centers}


def _places(start: Params, data: Data, sees: bool, rows: Any = slice(None)) -> np.ndarray:
    x, groups = np.asarray(data.x)[rows], np.asarray(data.groups)[rows]
    membership = np.eye(len(data.sizes), dtype=bool)[groups] if sees else np.ones((len(x), 1))
    embed = functools.partial(residual.uncorrected, start["encoder"])
    return running.in_chunks(embed, x, membership)


def _probs(start: Params, data: Data, numbers: Mapping[str, float], sees: bool) -> np.ndarray:
    places = _places(start, data, sees)
    return kmeans.soften(places, start["centers"], numbers["embedding_radius"], numbers["dof"])


@threadpoolctl.threadpool_limits.wrap(limits=1)  # Its products are too small for threads.
@stages.stage("Correcting the confidences")
def _corrected(
    start: Params, data: Data, numbers: Mapping[str, float], sees: bool
) -> tuple[Params, bool]:
    """The start with a linear correction, and whether that has left a gap."""
    rows = search.rows_of(data, _CORRECTED_ROWS)
    x, groups = np.asarray(data.x)[rows].reshape(len(rows), -1), np.asarray(data.groups)[rows]
    given = x, _places(start, data, sees, rows), start["centers"], groups, _weights(data)[rows]
    found = start | {"numbers": numbers}
    for done, (slopes, bias) in enumerate(correction.rounds(*given, numbers), 1):
        span = (start["encoder"].get("span", 0) + slopes).astype(np.float32)
        centers = (start["centers"] - bias).astype(np.float32)
        found |= {"encoder": start["encoder"] | {"span": span}, "centers": centers}
        # New rows show more of a gap than these, so it goes on a little past the test's limit.
        if done >= _LEAST_ROUNDS and not _has_gap(found, data, numbers, sees):
            return found, False
    return found, _has_gap(found, data, numbers, sees)


def _weights(data: Data) -> np.ndarray:
    return np.ones(len(data.x)) if data.weights is None else np.asarray(data.weights) + 1e-9


def _has_gap(start: Params, data: Data, numbers: Mapping[str, float], sees: bool) -> bool:
    """Whether the rows' confidences differ by group beyond chance."""
    probs = _probs(start, data, numbers, sees)
    clusters = np.unique(probs.argmax(1), return_inverse=True)[1]
    cells = gaps.Cells(probs.max(1), clusters, np.asarray(data.groups), _weights(data))
    if np.sum(cells.sizes >= uncertainty.LEAST_CELL, axis=1).max() < 2:
        return False
    found = gaps.of_confidence(np.random.default_rng(0), cells).values()
    return any(own.chance and own.chance["p_value"] < 0.05 / len(found) for own in found)


def sinkhorn(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """The fairness term, on histograms of the confidence in each cluster and group."""
    k, num_groups = structure.k, structure.num_groups
    confidence, clusters = outputs.probs.max(1), outputs.probs.argmax(1)
    if structure.hold_confidence:
        confidence = divergences.hold_spread_by_cluster(confidence, clusters, k)
    cells = clusters * num_groups + outputs.groups
    counts = divergences.histograms(confidence, cells, k * num_groups)
    numbers = hyper["sinkhorn_lambda"], hyper["kernel_width"]
    return divergences.histogram_sinkhorn_loss(counts.reshape(k, num_groups, -1), *numbers)


def displacement(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """No row may move further from where it started than need be."""
    membership = structure.membership(outputs.groups)
    origins = residual.uncorrected(outputs.state.params["encoder"], outputs.x, membership)
    return losses.displacement_loss(outputs.embeddings / hyper["embedding_radius"], origins)


def build(kit: Toolkit) -> Trainer:
    """One phase, in which the start is held and only the correction learns."""
    if not kit.structure.steps:
        return kmeans_method.build(kit)
    terms: dict[str, Term] = {
        "sinkhorn": functools.partial(sinkhorn, kit.structure),
        "entropy": functools.partial(contrastive.entropy, kit.structure),
        "displacement": functools.partial(displacement, kit.structure),
    }
    step = kit.step(terms, held=("centers", "span", "alignment", "mixture"))
    phase = Phase("joint", kit.structure.steps, _scale_centers, step)
    return Trainer(kit.init, (phase,), kit.finish_with_min_size)


def _scale_centers(key: Array, state: State, data: Data, hyper: Hyper) -> State:
    centers = hyper["embedding_radius"] * state.params["centers"]
    return state._replace(params=state.params | {"centers": centers})


METHOD = dataclasses.replace(
    contrastive.METHOD,
    name="corrected",
    build=build,
    defaults=defaults,
    start=start,
    structure=Settings,
)
