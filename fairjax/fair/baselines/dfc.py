"""Deep fair clustering (Li, Zhao and Liu, 2020), on the same encoder and views as our method.

An autoencoder is trained on all rows. From it, a teacher for each group clusters that group alone
by DEC (Xie et al., 2016). Then the encoder clusters all rows by DEC, while it hides the group
from an adversary and keeps together the pairs that each teacher does.
"""

import enum
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair import inference, losses, sampling, training
from fairjax.fair.augmentation import augment
from fairjax.fair.config import Hyperparams, Structure
from fairjax.fair.encoders import Decoder
from fairjax.fair.inference import Variables
from fairjax.fair.monitor import Report
from fairjax.fair.sampling import Data
from fairjax.fair.training import Params, State

_PRETRAINING_SHARE, _TEACHERS_SHARE = 0.5, 0.25
_FINE_TUNING_RATE = 0.25  # Times the learning rate, after pre-training.
_KMEANS_ROWS = 8192


class Stage(enum.Enum):
    """What a step trains."""

    AUTOENCODER = "autoencoder"
    TEACHER = "teachers"
    FAIR = "fair"


class Weights(NamedTuple):
    """Of the two terms that DFC adds to DEC's."""

    fairness_weight: ArrayLike
    structure_weight: ArrayLike


class Adversary(nn.Module):
    """Guesses a point's group from its soft assignment."""

    num_groups: int

    @nn.compact
    def __call__(self, probs: Array) -> Array:
        for _ in range(2):
            probs = nn.relu(nn.Dense(32)(probs))
        return nn.Dense(self.num_groups)(probs)


def target_distribution(probs: Array, membership: Array) -> Array:
    """DEC's [n, k] targets: squared assignments over each cluster's mass in the point's group."""
    targets = jnp.square(probs) / (membership @ (membership.T @ probs))
    return jax.lax.stop_gradient(targets / targets.sum(1, keepdims=True))


def structure_loss(probs: Array, taught: Array, membership: Array) -> Array:
    """Mean squared gap from the teachers in how alike two points of one group are assigned."""
    pairs = membership @ membership.T
    return jnp.sum(pairs * jnp.square(probs @ probs.T - taught @ taught.T)) / pairs.sum()


def reverse_gradient(x: Array, strength: ArrayLike) -> Array:
    """`x` itself, through which gradients pass times -strength (Ganin and Lempitsky, 2015)."""
    return jax.lax.stop_gradient(x) - strength * (x - jax.lax.stop_gradient(x))


def train(
    key: Array,
    data: Data,
    start: Params,
    hyper: Hyperparams,
    structure: Structure,
    report: Report,
    weights: Weights,
) -> tuple[Variables, Array]:
    """The encoder's variables and the [k, d] centers, after `structure.steps` steps in all."""
    init_key, decoder_key, adversary_key, centers_key, run_key = jax.random.split(key, 5)
    pretraining = int(_PRETRAINING_SHARE * structure.steps)
    teaching = int(_TEACHERS_SHARE * structure.steps) // structure.num_groups
    hyper, groups = jax.device_put(hyper), np.asarray(data.groups)

    def run(stage: Stage, number: int, params: Params, part: Data, steps: int) -> Params:
        state = training.first_state(params)
        for step in range(steps):
            step_key = jax.random.fold_in(jax.random.fold_in(run_key, number), step)
            batch_key, view_key = jax.random.split(step_key)
            batch = _draw(batch_key, part, taught, structure.batch_size)
            state, terms = _step(view_key, state, batch, steps, hyper, weights, structure, stage)
            report(stage.value, terms)
        return state.params

    def embed(params: Params, part: Data) -> Array:
        variables = inference.freeze(params["encoder"], part, structure)
        units = inference.encode(variables, part.x, part.groups, structure)
        return jnp.multiply(hyper.embedding_radius, units)

    def with_centers(params: Params, part: Data) -> Params:
        rows = sampling.representative_rows(part, min(len(part.x), _KMEANS_ROWS), False)
        embeddings = jnp.resize(embed(params, part)[rows], (max(len(rows), structure.k), width))
        centers = training.kmeans_centers(centers_key, embeddings, structure.k)
        return {"encoder": params["encoder"], "centers": centers}

    width, taught = structure.embedding_dim, None
    params = training.init(init_key, structure, start).params
    params["decoder"] = Decoder(structure).init(decoder_key, params["centers"])["params"]
    params = run(Stage.AUTOENCODER, 0, params, data, pretraining)

    lessons = np.empty((len(groups), structure.k), np.float32)
    for group in range(structure.num_groups):
        rows = np.flatnonzero(groups == group)
        part = sampling.make_data(run_key, data.x[rows], np.zeros(len(rows), np.int32), 1)
        teacher = run(Stage.TEACHER, 2 + group, with_centers(params, part), part, teaching)
        lessons[rows] = losses.soft_assignment(embed(teacher, part), teacher["centers"], hyper.dof)

    taught = jnp.asarray(lessons)
    params = with_centers(params, data)
    params["adversary"] = Adversary(structure.num_groups).init(adversary_key, taught[:1])["params"]
    remaining = structure.steps - pretraining - teaching * structure.num_groups
    params = run(Stage.FAIR, 1, params, data, remaining)
    return inference.freeze(params["encoder"], data, structure), params["centers"]


class _Batch(NamedTuple):
    x: Array
    groups: Array
    taught: Array | None


@functools.partial(jax.jit, static_argnames="size")
def _draw(key: Array, data: Data, taught: Array | None, size: int) -> _Batch:
    """Equal draws from each group."""
    rows = sampling.rows_at(data, jax.random.uniform(key, (size,)), balanced=True)
    return _Batch(data.x[rows], data.groups[rows], None if taught is None else taught[rows])


@functools.partial(jax.jit, static_argnames=("structure", "stage"))
def _step(
    key: Array,
    state: State,
    batch: _Batch,
    steps: int,
    hyper: Hyperparams,
    weights: Weights,
    structure: Structure,
    stage: Stage,
) -> tuple[State, dict[str, Array]]:
    progress = state.step / steps
    views = augment(key, batch.x, hyper.augmentation)
    gradients, terms = jax.grad(_objective, has_aux=True)(
        state.params, batch, views, progress, hyper, weights, structure, stage
    )
    rate = hyper.learning_rate * (0.51 + 0.49 * jnp.cos(jnp.pi * progress))
    rate *= 1 if stage is Stage.AUTOENCODER else _FINE_TUNING_RATE
    return training.descend(state, gradients, rate, hyper.weight_decay), terms


def _objective(
    params: Params,
    batch: _Batch,
    views: Array,
    progress: Array,
    hyper: Hyperparams,
    weights: Weights,
    structure: Structure,
    stage: Stage,
) -> tuple[Array, dict[str, Array]]:
    def embed(x: Array) -> Array:
        units, _ = training.encode_batch(params["encoder"], x, batch.groups, structure)
        return hyper.embedding_radius * units

    if stage is Stage.AUTOENCODER:
        decoded = jnp.asarray(Decoder(structure).apply({"params": params["decoder"]}, embed(views)))
        loss = jnp.mean(jnp.square(decoded - batch.x.reshape(decoded.shape)))
        return loss, {"loss": loss}

    # Targets come from the inputs and are asked of their views (Guo et al., 2018).
    membership = jax.nn.one_hot(batch.groups, structure.num_groups)
    probs, seen = (
        losses.soft_assignment(embed(x), params["centers"], hyper.dof) for x in (views, batch.x)
    )
    targets = target_distribution(seen, membership)
    loss = clustering = optax.kl_divergence(jnp.log(probs), targets).mean()
    terms = {"clustering": clustering}
    if batch.taught is not None:
        hidden = reverse_gradient(probs, jnp.tanh(5 * progress))
        logits = Adversary(structure.num_groups).apply({"params": params["adversary"]}, hidden)
        terms["adversary"] = optax.softmax_cross_entropy(jnp.asarray(logits), membership).mean()
        terms["structure"] = structure_loss(probs, batch.taught, membership)
        loss += weights.fairness_weight * terms["adversary"]
        loss += weights.structure_weight * terms["structure"]
    return loss, {"loss": loss, **terms}
