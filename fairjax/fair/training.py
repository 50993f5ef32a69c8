"""The trainer's pure core: `init`, `step`, and what happens between phases."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from ott.tools import k_means

from fairjax.fair import losses
from fairjax.fair.augmentation import augment
from fairjax.fair.config import Hyperparams, Structure
from fairjax.fair.encoders import Decoder, Encoder
from fairjax.fair.sampling import Batch
from fairjax.fair.sinkhorn import sinkhorn_loss

Params = dict[str, Any]

_RAMP_STEPS = 50
_KMEANS_RESTARTS = 20


class Phase(enum.Enum):
    """Which terms a step trains. The contrastive term is in all three."""

    WARMUP = "warmup"  # With reconstruction, which aligns the groups.
    NEIGHBORS = "neighbors"  # Alone, drawing near neighbors together.
    JOINT = "joint"  # With the terms on assignments: Sinkhorn, entropy and mutual information.


class State(NamedTuple):
    """All that changes in training. `params` holds "encoder", "decoder" and "centers"."""

    step: Array
    params: Params
    opt_state: optax.OptState


def phase_at(step: int, structure: Structure) -> Phase:
    """The phase that a step, counted from 0, belongs to."""
    if step < structure.warmup_steps:
        return Phase.WARMUP
    if step < structure.warmup_steps + structure.neighbor_steps:
        return Phase.NEIGHBORS
    return Phase.JOINT


@functools.partial(jax.jit, static_argnames="structure")
def init(key: Array, structure: Structure) -> State:
    """Random networks, and centers that wait for `place_centers`."""
    encoder_key, decoder_key = jax.random.split(key)
    x, groups = jnp.zeros((1, *structure.input_shape)), jnp.zeros(1, jnp.int32)
    centers = jnp.zeros((structure.k, structure.embedding_dim))
    params = {
        "encoder": Encoder(structure).init(encoder_key, x, groups)["params"],
        "decoder": Decoder(structure).init(decoder_key, centers)["params"],
        "centers": centers,
    }
    return State(jnp.int32(0), params, _optimizer(0.0, 0.0).init(params))


@functools.partial(jax.jit, static_argnames=("structure", "phase"))
def step(
    key: Array, state: State, batch: Batch, hyper: Hyperparams, structure: Structure, phase: Phase
) -> tuple[State, dict[str, Array]]:
    """One update on random views of a batch. Returns the new state, and the loss and its terms."""
    views = batch._replace(x=augment(key, batch.x, hyper.augmentation))
    gradients, info = jax.grad(objective, has_aux=True)(
        state.params, views, state.step, hyper, structure, phase
    )
    rate = hyper.learning_rate * _schedule(structure.steps)(state.step)
    optimizer = _optimizer(rate, hyper.weight_decay)
    updates, opt_state = optimizer.update(gradients, state.opt_state, state.params)
    return State(state.step + 1, optax.apply_updates(state.params, updates), opt_state), info


def objective(
    params: Params,
    views: Batch,
    step: Array,
    hyper: Hyperparams,
    structure: Structure,
    phase: Phase,
) -> tuple[Array, dict[str, Array]]:
    """The phase's loss on a batch of views, and its unweighted terms by name."""
    embeddings, _ = encode_batch(params["encoder"], views.x, views.groups, structure)
    anchors, partners = jnp.split(hyper.embedding_radius * embeddings, 2)
    size, groups = len(anchors), views.groups[: len(anchors)]
    rivals = views.groups if structure.group_negatives else None
    terms = {"contrastive": losses.contrastive_loss(anchors, partners, hyper.temperature, rivals)}
    weights = {"contrastive": hyper.contrastive_weight}

    if phase is Phase.WARMUP:
        decoded = jnp.asarray(Decoder(structure).apply({"params": params["decoder"]}, anchors))
        terms["reconstruction"] = losses.reconstruction_loss(
            decoded, views.x[:size].reshape(size, -1), jax.nn.one_hot(groups, structure.num_groups)
        )
        weights["reconstruction"] = hyper.reconstruction_weight
        # Contrast would fix each group's layout before reconstruction had aligned the layouts.
        weights["contrastive"] *= jnp.clip(4 * step / max(structure.warmup_steps, 1) - 1, 0, 1)

    if phase is Phase.JOINT:
        probs = [
            losses.soft_assignment(z, params["centers"], hyper.dof) for z in (anchors, partners)
        ]
        terms["sinkhorn"] = sinkhorn_loss(
            probs[0],
            groups,
            structure.num_groups,
            hyper.sinkhorn_lambda,
            hyper.kernel_width,
            capacity=-(-size // structure.num_groups) if structure.balanced_batches else size,
        ).mean
        terms["entropy"] = losses.entropy_loss(probs[0])
        terms["information"] = losses.mutual_information(
            *(losses.sharpen(p, hyper.sharpening) for p in probs)
        )
        weights["sinkhorn"] = hyper.sinkhorn_weight
        weights["entropy"] = hyper.entropy_weight
        weights["information"] = -1 * hyper.information_weight

    loss = jnp.asarray(sum(weights[name] * terms[name] for name in terms))
    return loss, {"loss": loss, **terms}


@functools.partial(jax.jit, static_argnames="structure")
def encode_batch(
    params: Params, x: Array, groups: Array, structure: Structure
) -> tuple[Array, Params]:
    """Unit embeddings under the batch's own normalization statistics, and those statistics."""
    embeddings, state = Encoder(structure).apply(
        {"params": params}, x, groups, mutable="statistics"
    )
    return embeddings, state["statistics"]


@jax.jit
def place_centers(key: Array, state: State, embeddings: Array) -> State:
    """Moves the centers to the k-means of [n, d] embeddings; the tightest of several restarts."""
    k = len(state.params["centers"])
    found = k_means.k_means(embeddings, k, n_init=_KMEANS_RESTARTS, max_iterations=50, rng=key)
    return state._replace(params={**state.params, "centers": found.centroids})


def _schedule(steps: int) -> optax.Schedule:
    return optax.warmup_cosine_decay_schedule(0.02, 1, min(_RAMP_STEPS, steps // 2), steps, 0.02)


def _optimizer(rate: Any, weight_decay: Any) -> optax.GradientTransformation:
    def is_kernel(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    return optax.adamw(rate, weight_decay=weight_decay, mask=is_kernel)
