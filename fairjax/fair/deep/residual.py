"""Equalized confidence for a table, with a small network in place of the linear correction.

It starts from the table default's k-means or mixture, which it holds fixed. Only the Sinkhorn term
and a user's terms then have cause to move the rows.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from fairjax.errors import InputError
from fairjax.fair import info
from fairjax.fair.algorithm import DataShape
from fairjax.fair.data import Data
from fairjax.fair.deep import contrastive
from fairjax.fair.deep.method import EncoderSettings, Method, Outputs, Term, usual_defaults
from fairjax.fair.deep.nets import encoders
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.embeddings import Corrected
from fairjax.fair.objective import histograms
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import table
from fairjax.fair.trainer import Hyper, Params, Phase, State, Trainer

_LEAST_DISPLACEMENT_WEIGHT = 1e-3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(EncoderSettings, table.StartSettings):
    """The settings of the start and of the network."""

    hold_confidence: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embedding_dim != self.k:
            raise InputError(
                "The residual encoder has k outputs. Leave config.embedding_dim unset."
            )

    @property
    def sees_groups(self) -> bool:
        return self.group_norm or self.use_group

    @property
    def needs_groups(self) -> bool:
        return self.group_norm  # The start, which is no part of the `Network`, speaks for itself.

    def module(self) -> nn.Module:
        return encoders.Residual(self.width, self.k, self.group_norm)


def defaults(shape: DataShape) -> dict[str, Any]:
    """Returns the recipe's settings for this data."""
    is_ours = shape.recipe != "paper"
    is_large = shape.rows >= 4096
    # A gap between two cells is the likelier to be chance, the fewer rows they have.
    for_few_rows = np.float32(3 * shape.k * shape.num_groups / shape.rows)
    chosen = usual_defaults(shape) | table.defaults(shape)
    chosen |= {
        # A step solves a transport problem for each cluster and group.
        "steps": min(max(30_000 // (shape.k * shape.num_groups), 100), 300),
        # Batches of thousands have accurate gradients, so a narrower network takes longer steps.
        "width": 32 if is_large else 64,
        "learning_rate": 0.02 if is_large else 6e-3,
        "embedding_dim": shape.k,
        # Each row of a batch takes k² numbers.
        "batch_size": max(min(2 * shape.rows, 8192, 2**27 // shape.k**2), 256),
        "entropy_weight": 0.0 if is_ours else 0.5,
        "displacement_weight": float(str(_LEAST_DISPLACEMENT_WEIGHT + for_few_rows)),
        "balanced_batches": is_ours,
        "hold_confidence": is_ours,
        "linear_correction": False,
    }
    del chosen["augmentation"]  # No term reads a view.
    del chosen["fill_groups"]  # A row with no group is left out of the term.
    return chosen


def start(key: Array, data: Data, settings: Settings) -> Params:
    """Runs the table default's clustering on the host.

    Args:
        key: Seeds the clustering.
        data: The training set.
        settings: Say whether it is k-means or the mixture.

    Returns:
        The "params" that training holds fixed, and the rule's "blank_terms".
    """
    rule = table.cluster(key, table.prepare_clustering(key, data, settings), settings)
    params = {"encoder": {"start": rule.embedding}, "centers": rule.centers / rule.radius}
    return {"params": params, "blank_terms": rule.blank_terms}


def sinkhorn(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """The fairness term, on histograms of the confidence in each cluster and group."""
    weights = outputs.state.memory["is_known_group"][outputs.groups].astype(float)
    clusters = outputs.probs.argmax(1)
    cells = histograms.Cells(clusters, outputs.groups, weights, structure.k, structure.num_groups)
    numbers = hyper["sinkhorn_lambda"], hyper["kernel_width"]
    return histograms.loss(outputs.probs.max(1), cells, *numbers, structure.hold_confidence)


def displacement(outputs: Outputs, hyper: Hyper) -> Array:
    """The mean squared distance by which the embeddings have left where they started."""
    origins = outputs.state.params["encoder"]["start"](outputs.x, outputs.groups)
    return jnp.square(outputs.embeddings / hyper["embedding_radius"] - origins).sum(-1).mean()


def build(kit: Toolkit) -> Trainer:
    """Returns a trainer of one phase, in which the start is held and only the correction learns."""
    terms: dict[str, Term] = {
        "sinkhorn": functools.partial(sinkhorn, kit.structure),
        "entropy": functools.partial(contrastive.entropy, kit.structure),
        "displacement": displacement,
    }
    step = kit.step(terms, held=("centers", "start"))
    phase = Phase("joint", kit.structure.steps, _scale_centers, step)
    return Trainer(functools.partial(_init, kit), (phase,), functools.partial(_finish, kit))


def _init(kit: Toolkit, key: Array, data: Data) -> State:
    state = kit.init(key, data._replace(start=data.start["params"]))
    memory = {"blank_terms": data.start["blank_terms"], "is_known_group": data.is_known_group}
    return state._replace(memory=memory)


def _scale_centers(key: Array, state: State, data: Data, hyper: Hyper) -> State:
    centers = hyper["embedding_radius"] * state.params["centers"]
    return state._replace(params=state.params | {"centers": centers})


def _finish(kit: Toolkit, state: State, data: Data, hyper: Hyper) -> Rule:
    encoder = dict(state.params["encoder"])
    start = encoder.pop("start")
    rule = kit.finish(state._replace(params=state.params | {"encoder": encoder}), data, hyper)
    rule = dataclasses.replace(
        rule, embedding=Corrected(start, rule.embedding), blank_terms=state.memory["blank_terms"]
    )
    return kit.with_min_size(rule, data)


METHOD = Method(
    "residual",
    build,
    title="Equalized confidence",
    optimizes=info.EQUAL_CONFIDENCE,
    fairness="confidence",
    defaults=defaults,
    structure=Settings,
    skips_blanks=True,
    settle=table.settle,
    start=start,
    describe=table.describe,
)
