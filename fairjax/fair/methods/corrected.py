"""Equalized confidence for tables and vectors: a classical clustering, and a small correction.

It starts as k-means, or as a mixture that aligns the groups. Only the Sinkhorn term then has cause
to move the encoder away from that start.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
from flax import linen as nn
from jax import Array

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
from fairjax.fair.methods import alignment, contrastive
from fairjax.fair.nets import residual
from fairjax.fair.objective import losses
from fairjax.fair.objective import sinkhorn as divergences

_LEAST_DISPLACEMENT_WEIGHT = 1e-3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(EncoderSettings):
    """What the start is, and what the model may read."""

    features: str
    image_size: int | None
    align_groups: bool
    use_group: bool
    hold_confidence: bool
    min_size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embedding_dim != self.k:
            raise InputError(
                "The residual encoder has k outputs. Leave config.embedding_dim unset."
            )
        if self.align_groups and self.features == "input" and self.image_size:
            raise InputError(
                "Pixels can't be aligned as a table is. Leave config.align_groups unset."
            )

    @property
    def sees_groups(self) -> bool:
        return self.group_norm or (self.use_group and self.align_groups)

    def module(self) -> nn.Module:
        if self.align_groups:
            return residual.Aligned(self.width, self.k, self.num_groups, self.group_norm)
        return residual.Residual(self.width, self.k)


def defaults(shape: DataShape) -> dict[str, Any]:
    """The recipe's settings for this data."""
    is_ours, is_large = shape.recipe != "paper", shape.rows >= 4096
    # A gap between two cells is the likelier to be chance, the fewer rows they have.
    for_few_rows = np.float32(12 * shape.k * shape.num_groups / shape.rows)
    chosen = usual_defaults(shape) | {
        **dict.fromkeys(("recipe", "sinkhorn_lambda", "kernel_width", "use_group")),
        "steps": 500,
        # Batches of thousands have accurate gradients, so a narrower network takes longer steps.
        "width": 32 if is_large else 64,
        "learning_rate": 0.015 if is_large else 4e-3,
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
        # None leaves it to the rows' shift.
        "align_groups": None if is_ours and shape.image_size is None else False,
    }
    del chosen["augmentation"]  # No term reads a view.
    return chosen | {"erase_group": is_ours} if shape.frozen_features else chosen


def start(key: Array, data: Data, settings: Settings) -> Params:
    """The [p, k] span and the [k, k] unscaled centers of k-means, or of the aligned mixture."""
    seed, x = kmeans.seed_of(key), np.asarray(data.x)
    if not settings.align_groups:
        span, centers = kmeans.fit(seed, x, settings.k, settings.min_size, data.weights)
        return {"encoder": {"span": span}, "centers": centers}
    found = alignment.fit(seed, x, np.asarray(data.groups), settings.k)
    span = kmeans.span_of(found.means.astype(float))
    span /= max(np.linalg.norm(span), 1)  # The noise has unit length, as under k-means.
    return {"encoder": {"span": span, "alignment": found._asdict()}, "centers": found.means @ span}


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
    terms: dict[str, Term] = {
        "sinkhorn": functools.partial(sinkhorn, kit.structure),
        "entropy": functools.partial(contrastive.entropy, kit.structure),
        "displacement": functools.partial(displacement, kit.structure),
    }
    step = kit.step(terms, held=("centers", "span", "alignment"))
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
