"""What a loss term and a method that trains a network are."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from fairjax.errors import InputError
from fairjax.fair import info
from fairjax.fair.algorithm import Algorithm, DataShape, Settings
from fairjax.fair.data import Data
from fairjax.fair.deep.augmentation import Augmentation
from fairjax.fair.deep.nets import encoders, pretrained
from fairjax.fair.objective.assignment import soft_assignment
from fairjax.fair.rule import Assignment
from fairjax.fair.trainer import Hyper, Losses, Params, Trainer


class Outputs(NamedTuple):
    """What a step has made of a batch of n rows. XLA computes only what some term reads.

    Attributes:
        x: [n, ...] prepared inputs.
        groups: [n] their group indices.
        anchors: [n, d] embeddings of a random view of each.
        partners: [n, d] embeddings of a view of each one's partner, which is the row itself or a
            near neighbor. A method that draws no partners has `embeddings` here.
        embeddings: [n, d] embeddings of the inputs themselves.
        probs: [n, k] assignments of those. Until the centers are placed, the batch's first rows
            stand in for them, and no gradient flows through `probs`.
        views: [n, ...] the views that `anchors` embeds.
        partner_groups: [n] the partners' group indices.
        rows: [n] row numbers in the trainer's data. A streamed picture has its stand-in's.
        state: The trainer's `State`. Gradients flow to its `params`.
    """

    x: Array
    groups: Array
    anchors: Array
    partners: Array
    embeddings: Array
    probs: Array
    views: Array
    partner_groups: Array
    rows: Array
    state: Any


class Measured(NamedTuple):
    """What a term returns if it has more to tell than its value.

    Attributes:
        value: The term.
        logged: Numbers by name, whose means go to the log.
        memory: Entries of the state's memory, for the next step.
    """

    value: Array
    logged: Losses
    memory: dict[str, Any]


Term = Callable[[Outputs, Hyper], Array | Measured]


def total(terms: Mapping[str, Term], outputs: Outputs, hyper: Hyper) -> Measured:
    """Adds up a step's terms.

    Args:
        terms: By name. Each weighs hyper["NAME_weight"], or else 1.
        outputs: What the step made of its batch.
        hyper: The step's numbers.

    Returns:
        The weighted sum. The log gets that sum as "loss", and each unweighted term by its name.
    """
    loss = jnp.zeros(())
    logged: Losses = {}
    memory: dict[str, Any] = {}
    for name, term in terms.items():
        result = term(outputs, hyper)
        if not isinstance(result, Measured):
            result = Measured(jnp.asarray(result), {}, {})
        if result.value.shape:
            raise InputError(
                f"The term {name!r} gave an array of shape {result.value.shape}. Make it return "
                "one number, such as the mean."
            )
        loss += hyper.get(f"{name}_weight", 1.0) * result.value
        logged |= {name: result.value, **result.logged}
        memory |= result.memory
    return Measured(loss, {"loss": loss, **logged}, memory)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    """The static settings of an encoder. The defaults serve a method that leaves a field out."""

    encoder: str = "mlp"
    width: int = 256
    embedding_dim: int = 32
    steps: int = 500
    batch_size: int = 128
    group_norm: bool = False
    balanced_batches: bool = False
    resnet: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.batch_size < 2 * self.num_groups:
            raise InputError(
                f"A batch of {self.batch_size} is too small for {self.num_groups} groups. Merge "
                "groups, or raise config.batch_size."
            )

    @property
    def sees_groups(self) -> bool:
        """Whether the encoder takes each row's group, or an estimate of it."""
        return self.group_norm

    @property
    def needs_groups(self) -> bool:
        """Whether a prediction reads the true group."""
        return self.sees_groups

    @property
    def streams_groups_in_turn(self) -> bool:
        """Whether a streamed batch takes the groups in turn, and not by their sizes."""
        return self.balanced_batches

    def membership(self, groups: Array) -> Array:
        """Returns what an encoder gets for [n] group indices: one-hot rows, or a column of ones."""
        if self.sees_groups:
            return jax.nn.one_hot(groups, self.num_groups)
        return jnp.ones((len(groups), 1))

    def module(self) -> nn.Module:
        """Returns the encoder that `encoder` names."""
        if self.resnet and self.encoder == "resnet50":
            pooled = encoders.PooledResNet50(self.resnet["dtype"], tuple(self.resnet["blocks"]))
            return encoders.Spherical(pooled, self.embedding_dim)
        if self.encoder == "linear":
            return encoders.Linear()
        backbone = encoders.CNN if self.encoder == "cnn" else encoders.MLP
        return encoders.Spherical(backbone(self.width), self.embedding_dim)


def student_t(embeddings: Array, centers: Array, hyper: Hyper) -> Array:
    """Returns the paper's [n, k] soft assignments, with the config's degrees of freedom."""
    return soft_assignment(embeddings, centers, hyper["dof"])


def usual_defaults(shape: DataShape) -> dict[str, Any]:
    """Chooses each config field that a `Toolkit` reads. A method adds to these, or changes them.

    Args:
        shape: What is known of the data.

    Returns:
        Values by field. None leaves a field as `default_config` has it.

    >>> shape = fair.DataShape(2000, 5, 2, None, "default", False, False)
    >>> fair.usual_defaults(shape)["batch_size"]
    128
    """
    n = shape.rows
    k = shape.k
    fewest_steps, most_steps = (1500, 10_000) if shape.image_size else (500, 3000)
    views = Augmentation()._asdict()
    usual = {
        **dict.fromkeys(("encoder", "weight_decay")),
        "embedding_dim": max(32, 2 * k),
        "width": 256,
        "embedding_radius": 4.0,
        "steps": min(max(100 * round(0.4 * math.sqrt(n)), fewest_steps), most_steps),
        "batch_size": min(max(128, 4 * k, 16 * shape.num_groups), 1024),
        "learning_rate": 4e-3,
        "group_norm": False,
        "balanced_batches": False,
        "fill_groups": True,
        "augmentation": views,
    }
    if shape.frozen_features:
        return usual | {"steps": 600, "augmentation": views | {"noise": 1.0}}
    if shape.pretrained:
        views |= {"flip": 0.5, "zoom": 0.3, "shift": 0.12, "elastic": 0.0}
        return usual | {"learning_rate": 2e-4}
    if shape.image_size and shape.image_size < 20:  # Too small to turn far or to erase.
        views |= {"rotation": 0.15, "erase": 0.0, "tone": 0.0}
    return usual


def usual_start(key: Array, data: Data, settings: Any) -> Params:
    """Returns the published weights of an encoder that has any."""
    if getattr(settings, "encoder", None) != "resnet50":
        return {}
    return {"encoder": {"backbone": pretrained.RESNET.load(settings.resnet["weights"])["params"]}}


def usual_description(summary: info.Summary) -> dict[str, Any]:
    """Returns the fields of `FitInfo` that tell how an encoder treats the groups."""
    sees_groups = summary.config.get("group_norm")
    return {
        "choice": info.use_of_group(summary.rule.needs_groups) if sees_groups else "",
        "estimates_mixes": bool(summary.config.get("estimate_mixes")),
    }


@dataclasses.dataclass(frozen=True, eq=False)
class Method(Algorithm):
    """An algorithm that trains a network. `Algorithm` has its other fields, such as `settings`.

    Attributes:
        name: Its `config.method`.
        build: From a `Toolkit` to its `Trainer`, whose functions are pure JAX.
        assign: From `(embeddings, centers, hyper)` to [n, k] probabilities.
        embed: From `(variables, x, groups)` to unscaled embeddings, in place of the toolkit's
            encoder.
        start: From `(key, data, settings)` to the arrays that `init` finds in `data.start`. It runs
            on the host, so it may read files or call NumPy. `kit.init` takes them for parameters.
        structure: The frozen dataclass of its static settings, which become `kit.structure`.
        streams: Whether its steps take pictures that are streamed past the sample on the device.
            If not, it trains on that sample alone.
    """

    build: Callable[[Any], Trainer]
    _: dataclasses.KW_ONLY
    assign: Assignment = student_t
    embed: Callable[[Params, Array, Array], Array] | None = None
    defaults: Callable[[DataShape], Mapping[str, Any]] = usual_defaults
    start: Callable[[Array, Data, Any], Any] | None = usual_start
    structure: type[Settings] = EncoderSettings
    describe: Callable[[info.Summary], Mapping[str, Any]] | None = usual_description
    streams: bool = False
