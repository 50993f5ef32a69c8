"""FCMI: fair clustering by mutual information (Zeng et al., CVPR 2023), on our encoder.

An autoencoder with a decoder for each group is warmed up. Then it also makes its clusters tell
much of the input, I(X; C), and little of the group, I(G; C). K-means places the centers again
each round.
"""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from fairjax.errors import InputError
from fairjax.fair.algorithm import DataShape
from fairjax.fair.data import Data
from fairjax.fair.deep import steps
from fairjax.fair.deep.method import EncoderSettings, Method, Outputs, Term, usual_defaults
from fairjax.fair.deep.nets.encoders import Decoder
from fairjax.fair.deep.nets.running import random_params
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.objective import losses
from fairjax.fair.trainer import Hyper, Phase, State, Trainer, subkey

_WARPS = ("rotation", "zoom", "aspect", "shear", "shift", "elastic")
_Decoders = nn.vmap(Decoder, {"params": 0}, {"params": True}, in_axes=1, out_axes=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(EncoderSettings):
    """The share of the steps that only reconstruct."""

    warmup_fraction: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.warmup_fraction >= 1:
            raise InputError("warmup_fraction leaves no steps for clustering. Make it less than 1.")

    @property
    def streams_groups_in_turn(self) -> bool:
        return True


def assign(embeddings: Array, centers: Array, hyper: Hyper) -> Array:
    """Returns the [n, k] softmax of each embedding's cosine to each center."""
    units = losses.unit_length(embeddings)
    directions = losses.unit_length(centers)
    cosines = jnp.matmul(units, directions.T, precision="highest")
    return jax.nn.softmax(cosines / hyper["fcmi.temperature"])


def input_information(probs: Array) -> Array:
    """I(X; C) = H(C) - H(C | X) of [n, k] assignments, in nats."""
    return losses.entropy_loss(probs.mean(0, keepdims=True)) - losses.entropy_loss(probs)


@jax.default_matmul_precision("highest")
def group_information(probs: Array, membership: Array) -> Array:
    """I(G; C) = H(C) - H(C | G) of [n, k] assignments and [n, groups] one-hot groups, in nats."""
    by_group = membership.T @ probs / jnp.maximum(membership.sum(0), 1)[:, None]
    return input_information(membership @ by_group)


def _decoders(structure: Settings) -> nn.Module:
    """One for each group, which takes [rows, groups, d] embeddings."""
    return _Decoders(structure.width, structure.input_shape, depth=2)


def reconstruction(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """The mean squared error of each row's own group's decoder, which is given a view of it."""
    # A batch has the groups in turn, so no decoder need run on another group's rows.
    rows = structure.batch_size // structure.num_groups * structure.num_groups
    codes = outputs.anchors[:rows].reshape(-1, structure.num_groups, structure.embedding_dim)
    decoded: Any = _decoders(structure).apply({"params": outputs.state.params["decoder"]}, codes)
    return jnp.mean(jnp.square(decoded - outputs.x[:rows].reshape(decoded.shape)))


def _probs(outputs: Outputs, hyper: Hyper) -> Array:
    """P(C | X), as the mean over an input and a view of it. It is firm only if the two agree."""
    return (outputs.probs + assign(outputs.anchors, outputs.state.params["centers"], hyper)) / 2


def clustering(outputs: Outputs, hyper: Hyper) -> Array:
    """H(C | X) - H(C): clusters must be firm, and of like size."""
    return -input_information(_probs(outputs, hyper))


def fairness(structure: Settings, outputs: Outputs, hyper: Hyper) -> Array:
    """I(G; C): a cluster must tell nothing of the group."""
    membership = jax.nn.one_hot(outputs.groups, structure.num_groups)
    return group_information(_probs(outputs, hyper), membership)


def build(kit: Toolkit) -> Trainer:
    """Returns the trainer: the warm-up, a phase for each round, and a last placing of centers."""
    structure = kit.structure
    autoencoder: dict[str, Term] = {"reconstruction": functools.partial(reconstruction, structure)}
    terms: dict[str, Term] = {
        "clustering": clustering,
        "fairness": functools.partial(fairness, structure),
    }
    schedule = functools.partial(_schedule, structure)
    warm = kit.step(autoencoder, paired=False, clustering=False)
    step = kit.step(autoencoder | terms, schedule=schedule, paired=False, held=("centers",))

    warmup = int(structure.steps * structure.warmup_fraction)
    rest = structure.steps - warmup
    rounds = structure.settings["rounds"]
    ends = sorted({rest * done // rounds for done in range(rounds + 1)})
    phases = (
        Phase("warmup", warmup, kit.keep, warm),
        *(Phase("fair", b - a, kit.place_centers, step) for a, b in itertools.pairwise(ends)),
        Phase("fair", 0, kit.place_centers, step),
    )

    def init(key: Array, data: Data) -> State:
        codes = structure.num_groups, structure.embedding_dim
        params = random_params(_decoders(structure), subkey(key, "decoder"), codes)
        return kit.init(key, data, decoder=params)

    return Trainer(init, phases, kit.finish)


def _schedule(structure: Settings, hyper: Hyper, step: Array) -> Hyper:
    weights = {name: hyper[f"fcmi.{name}"] for name in ("clustering_weight", "fairness_weight")}
    return {**steps.cosine_decay(hyper, step, structure.steps), **weights}


def defaults(shape: DataShape) -> dict[str, Any]:
    """Returns settings for the 15 or so epochs of a run here. The paper trains for 300."""
    usual = usual_defaults(shape)
    # Warps that hide an image's slant and size leave its class for the code to hold.
    stronger = {name: 2 * usual["augmentation"][name] for name in _WARPS}
    return usual | {
        "augmentation": usual["augmentation"] | stronger,
        "warmup_fraction": 0.4,
        "reconstruction_weight": 0.25,
    }


METHOD = Method(
    "fcmi",
    build,
    title="FCMI",
    optimizes="These clusters were optimized for balance (FCMI), and not for equal confidence.",
    defaults=defaults,
    settings={
        "clustering_weight": 0.04,  # The paper's α,
        "fairness_weight": 0.2,  # β
        "temperature": 0.1,  # and τ.
        "rounds": 3,  # How often the centers are placed. The paper does it every epoch.
    },
    assign=assign,
    structure=Settings,
    streams=True,
)
