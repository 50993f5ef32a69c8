"""Deep fair clustering (Li, Zhao and Liu, 2020), on the same encoder and views as our method.

An autoencoder is trained on all rows. From it, a teacher for each group clusters that group alone
by DEC (Xie et al., 2016). Then the encoder clusters all rows by DEC, while it hides the group
from an adversary and keeps together the pairs that each teacher does.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from fairjax._runtime import compiled
from fairjax.fair import sampling
from fairjax.fair.algorithm import DataShape
from fairjax.fair.data import Data
from fairjax.fair.deep.method import EncoderSettings, Method, Outputs, Term, usual_defaults
from fairjax.fair.deep.nets.encoders import Decoder
from fairjax.fair.deep.nets.running import random_params
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.objective.assignment import soft_assignment
from fairjax.fair.trainer import Hyper, Losses, Phase, State, Step, Trainer, subkey

_PRETRAINING_SHARE = 0.5
_TEACHERS_SHARE = 0.25
_FINE_TUNING_RATE = 0.25  # Times the learning rate, after pre-training.


class Adversary(nn.Module):
    """Guesses a point's group from its soft assignment."""

    num_groups: int

    @nn.compact
    def __call__(self, probs: Array) -> Array:
        for _ in range(2):
            probs = nn.relu(nn.Dense(32)(probs))
        return nn.Dense(self.num_groups)(probs)


@jax.default_matmul_precision("highest")
def target_distribution(probs: Array, membership: Array) -> Array:
    """DEC's targets: squared assignments over each cluster's mass in the point's group.

    Args:
        probs: [n, k] soft assignments.
        membership: [n, groups] one-hot groups.

    Returns:
        [n, k] targets whose rows sum to one. No gradient flows through them.
    """
    targets = jnp.square(probs) / (membership @ (membership.T @ probs))
    return jax.lax.stop_gradient(targets / targets.sum(1, keepdims=True))


@jax.default_matmul_precision("highest")
def structure_loss(probs: Array, taught: Array, membership: Array) -> Array:
    """DFC's structural preservation loss.

    Args:
        probs: [n, k] soft assignments.
        taught: [n, k] the assignments of each point's teacher.
        membership: [n, groups] one-hot groups.

    Returns:
        The mean squared gap from the teachers in how alike two points of one group are assigned.
    """
    pairs = membership @ membership.T
    return jnp.sum(pairs * jnp.square(probs @ probs.T - taught @ taught.T)) / pairs.sum()


def reverse_gradient(x: Array, strength: ArrayLike) -> Array:
    """Returns `x`, through which gradients pass times -strength (Ganin and Lempitsky, 2015)."""
    return jax.lax.stop_gradient(x) - strength * (x - jax.lax.stop_gradient(x))


def _reconstruction(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> Array:
    decoder = Decoder(structure.width, structure.input_shape)
    decoded: Any = decoder.apply({"params": outputs.state.params["decoder"]}, outputs.anchors)
    return jnp.mean(jnp.square(decoded - outputs.x.reshape(decoded.shape)))


def _viewed(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> tuple[Array, Array]:
    """The views' [n, k] assignments, and their [n, groups] membership."""
    probs = soft_assignment(outputs.anchors, outputs.state.params["centers"], hyper["dof"])
    return probs, jax.nn.one_hot(outputs.groups, structure.num_groups)


def _clustering(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> Array:
    # Targets come from the inputs and are asked of their views (Guo et al., 2018).
    probs, membership = _viewed(structure, outputs, hyper)
    targets = target_distribution(outputs.probs, membership)
    return optax.kl_divergence(jnp.log(probs), targets).mean()


def adversary(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> Array:
    """The adversary's error in guessing the group, which the encoder's gradient makes larger."""
    probs, membership = _viewed(structure, outputs, hyper)
    hidden = reverse_gradient(probs, hyper["reversal"])
    variables = {"params": outputs.state.params["adversary"]}
    logits: Any = Adversary(structure.num_groups).apply(variables, hidden)
    return optax.softmax_cross_entropy(logits, membership).mean()


def _structure(structure: EncoderSettings, outputs: Outputs, hyper: Hyper) -> Array:
    probs, membership = _viewed(structure, outputs, hyper)
    return structure_loss(probs, outputs.state.memory["lessons"][outputs.rows], membership)


def build(kit: Toolkit) -> Trainer:
    """Returns the trainer: the autoencoder, a phase for each group's teacher, then fairness."""
    structure = kit.structure
    groups = range(structure.num_groups)
    pretraining = int(_PRETRAINING_SHARE * structure.steps)
    teaching = int(_TEACHERS_SHARE * structure.steps) // len(groups)
    remaining = structure.steps - pretraining - len(groups) * teaching

    def stage(number: int, steps: int, **terms: Any) -> Any:
        bound: dict[str, Term] = {n: functools.partial(t, structure) for n, t in terms.items()}
        schedule = functools.partial(_schedule, steps, _FINE_TUNING_RATE if number else 1)
        step = kit.step(bound, schedule=schedule, paired=False, clustering=number > 0)
        return compiled.jit(functools.partial(_step, step, number))

    def enter(group: int) -> Any:
        return functools.partial(_enter, kit, group)

    autoencoder = stage(0, pretraining, reconstruction=_reconstruction)
    teacher = stage(1, teaching, clustering=_clustering)
    fair = stage(2, remaining, clustering=_clustering, adversary=adversary, structure=_structure)
    # A Partial's arguments are traced, so the teachers share their compiled code.
    teachers = (
        Phase("teachers", teaching, enter(g), Partial(teacher, np.int32(g))) for g in groups
    )
    phases = (
        Phase("autoencoder", pretraining, kit.keep, Partial(autoencoder, None)),
        *teachers,
        Phase("fair", remaining, enter(len(groups)), Partial(fair, None)),
    )
    return Trainer(functools.partial(_init, kit), phases, kit.finish)


def _init(kit: Toolkit, key: Array, data: Data) -> State:
    structure = kit.structure
    decoder = Decoder(structure.width, structure.input_shape)
    params = random_params(decoder, subkey(key, "decoder"), (structure.embedding_dim,))
    lessons = jnp.zeros((len(data.x), structure.k))
    return kit.init(key, data, decoder=params)._replace(memory={"lessons": lessons})


def _enter(kit: Toolkit, group: int, key: Array, state: State, data: Data, hyper: Hyper) -> State:
    """Keeps what the phase before has learned, and starts again from the autoencoder's encoder.

    The phase is a group's teacher, or after the last group the fair one.
    """
    structure = kit.structure
    memory = dict(state.memory)
    if group == 0:
        memory["pretrained"] = state.params["encoder"]
    else:
        units = kit.embed_all(state.params["encoder"], sampling.one_group(data, group - 1))
        taught = _lessons(units, state.params["centers"], hyper)
        is_in_group = (data.groups == group - 1)[:, None]
        memory["lessons"] = jnp.where(is_in_group, taught, memory["lessons"])
    params = {"encoder": memory["pretrained"]}
    if group < structure.num_groups:
        data = sampling.one_group(data, group)
    else:
        rival = Adversary(structure.num_groups)
        params["adversary"] = random_params(rival, subkey(key, "adversary"), (structure.k,))
    params["centers"] = kit.centers(key, kit.embed_all(params["encoder"], data), data, hyper)
    return kit.restart(params, memory)


@jax.jit
def _lessons(units: Array, centers: Array, hyper: Hyper) -> Array:
    return soft_assignment(units * hyper["embedding_radius"], centers, hyper["dof"])


def _step(
    step: Step, stage: int, group: Array | None, key: Array, state: State, data: Data, hyper: Hyper
) -> tuple[State, Losses]:
    data = data if group is None else sampling.one_group(data, group)
    # Each phase counts its steps from zero, so the key tells phases apart too.
    key = jax.random.fold_in(jax.random.fold_in(key, stage), data.starts[0])
    return step(key, state, data, hyper)


def _schedule(steps: int, slowing: float, hyper: Hyper, step: Array) -> Hyper:
    share = step / steps
    return {
        **hyper,
        "learning_rate": hyper["learning_rate"] * (0.51 + 0.49 * jnp.cos(jnp.pi * share)) * slowing,
        "reversal": jnp.tanh(5 * share),
        "adversary_weight": hyper["dfc.fairness_weight"],
        "structure_weight": hyper["dfc.structure_weight"],
    }


def defaults(shape: DataShape) -> dict[str, Any]:
    """Returns the usual settings, with DEC's small embedding."""
    return usual_defaults(shape) | {"embedding_dim": max(10, shape.k)}


METHOD = Method(
    "dfc",
    build,
    title="DFC",
    optimizes="These clusters were optimized for balance (DFC), and not for equal confidence.",
    defaults=defaults,
    settings={"fairness_weight": 1.0, "structure_weight": 1.0},
)
