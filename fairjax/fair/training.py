"""The trainer's pure core: `init`, `step`, and the objective."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair import losses, residual
from fairjax.fair.augmentation import Augmentation, augment
from fairjax.fair.config import Hyperparams, Structure
from fairjax.fair.encoders import Decoder, Encoder, onto_span
from fairjax.fair.sampling import Batch
from fairjax.fair.sinkhorn import sinkhorn_loss

Params = dict[str, Any]
Losses = dict[str, Array]

_RAMP_STEPS = 50
_ALIGNMENT_STEPS = 500
_KEY_USES = ("init", "centers", "batch", "views", "decoder", "adversary")


class Phase(enum.Enum):
    """Which terms a step trains. The contrastive term is in all three."""

    WARMUP = "warmup"  # With reconstruction, which aligns the groups.
    NEIGHBORS = "neighbors"  # Alone, drawing near neighbors together.
    JOINT = "joint"  # With the terms on assignments: Sinkhorn, entropy and mutual information.


class State(NamedTuple):
    """All that changes in training. `params` holds "encoder", "centers" and any "decoder"."""

    step: Array
    params: Params
    opt_state: optax.OptState


class Progress(NamedTuple):
    """A run between two steps: its state, and any arrays that its method keeps beside that."""

    state: State
    memory: dict[str, Any]


def subkey(key: Array, use: str, step: ArrayLike = 0) -> Array:
    """A run's key for one use at one step. No key is carried along, so none needs saving."""
    return jax.random.fold_in(jax.random.fold_in(key, _KEY_USES.index(use)), step)


def phase_at(step: int, structure: Structure) -> Phase:
    """The phase that a step, counted from 0, belongs to."""
    if step < structure.warmup_steps:
        return Phase.WARMUP
    if step < structure.warmup_steps + structure.neighbor_steps:
        return Phase.NEIGHBORS
    return Phase.JOINT


@functools.partial(jax.jit, static_argnames="structure")
def init(key: Array, structure: Structure, start: Params | None = None) -> State:
    """Random networks, and centers at zero, which wait to be placed before the joint phase.

    `start` holds any parameters to use in their place, such as a pretrained backbone's.
    """
    encoder_key, decoder_key = jax.random.split(key)
    x, groups = jnp.zeros((1, *structure.input_shape)), jnp.zeros(1, jnp.int32)
    centers = jnp.zeros((structure.k, structure.embedding_dim))
    encoder = Encoder(structure).init(encoder_key, x, groups)["params"]
    params: Params = {"encoder": encoder, "centers": centers}
    if structure.warmup_steps:
        params["decoder"] = Decoder(structure).init(decoder_key, centers)["params"]
    flat = traverse_util.flatten_dict(params) | traverse_util.flatten_dict(start or {})
    return first_state(traverse_util.unflatten_dict(flat))


def first_state(params: Params) -> State:
    """The state before any step."""
    return State(jnp.int32(0), params, _optimizer(0.0, 0.0).init(params))


def descend(state: State, gradients: Params, rate: ArrayLike, weight_decay: ArrayLike) -> State:
    """The state after one step of AdamW."""
    optimizer = _optimizer(rate, weight_decay)
    updates, opt_state = optimizer.update(gradients, state.opt_state, state.params)
    return State(state.step + 1, optax.apply_updates(state.params, updates), opt_state)


@functools.partial(jax.jit, static_argnames=("structure", "phase"))
def step(
    key: Array, state: State, batch: Batch, hyper: Hyperparams, structure: Structure, phase: Phase
) -> tuple[State, Losses]:
    """One update on random views of a batch. Returns the new state, and the loss and its terms."""
    if structure.encoder == "residual":
        gradients, info = jax.grad(residual_objective, has_aux=True)(
            state.params, batch, hyper, structure
        )
    else:
        views = augment(key, batch.x, _view_strength(hyper.augmentation, state.step, phase))
        gradients, info = jax.grad(objective, has_aux=True)(
            state.params, batch, views, state.step, hyper, structure, phase
        )
    rate = hyper.learning_rate * _schedule(structure.steps)(state.step)
    return descend(state, gradients, rate, hyper.weight_decay), info


def _view_strength(full: Augmentation, step: Array, phase: Phase) -> Augmentation:
    if phase is not Phase.WARMUP:
        return full
    # Erased and re-toned views keep the groups from aligning, so they wait until that is done.
    share = jnp.clip(step / _ALIGNMENT_STEPS - 1, 0, 1)
    return full._replace(erase=share * full.erase, tone=share * full.tone)


def objective(
    params: Params,
    batch: Batch,
    views: Array,
    step: Array,
    hyper: Hyperparams,
    structure: Structure,
    phase: Phase,
) -> tuple[Array, Losses]:
    """The phase's loss on a batch and its random views, and the unweighted terms by name."""

    def embed(x: Array, groups: Array) -> Array:
        return hyper.embedding_radius * encode_batch(params["encoder"], x, groups, structure)[0]

    def assign(embeddings: Array) -> Array:
        return losses.soft_assignment(embeddings, params["centers"], hyper.dof)

    anchors, partners = jnp.split(embed(views, batch.groups), 2)
    size, groups = len(anchors), batch.groups[: len(anchors)]
    rivals = batch.groups if structure.group_negatives else None
    terms = {"contrastive": losses.contrastive_loss(anchors, partners, hyper.temperature, rivals)}
    weights = {"contrastive": hyper.contrastive_weight}

    if phase is Phase.WARMUP:
        decoded = jnp.asarray(Decoder(structure).apply({"params": params["decoder"]}, anchors))
        terms["reconstruction"] = losses.reconstruction_loss(
            decoded,
            views[:size].reshape(decoded.shape),
            jax.nn.one_hot(groups, structure.num_groups),
        )
        weights["reconstruction"] = hyper.reconstruction_weight
        # Contrast would fix each group's layout before reconstruction had aligned the layouts.
        weights["contrastive"] *= jnp.clip(4 * step / max(structure.warmup_steps, 1) - 1, 0, 1)

    if phase is Phase.JOINT:
        # The confidence to equalize is that of real inputs, not of their views.
        probs = assign(embed(batch.x[:size], groups))
        terms["sinkhorn"] = sinkhorn_loss(
            losses.hold_spread(probs) if structure.hold_confidence else probs,
            groups,
            structure.num_groups,
            hyper.sinkhorn_lambda,
            hyper.kernel_width,
            capacity=_group_capacity(structure),
        ).mean
        terms["entropy"] = losses.entropy_loss(probs)
        terms["information"] = losses.mutual_information(
            *(losses.sharpen(assign(view), hyper.sharpening) for view in (anchors, partners))
        )
        weights["sinkhorn"] = hyper.sinkhorn_weight
        weights["entropy"] = hyper.entropy_weight
        weights["information"] = -1 * hyper.information_weight

    loss = jnp.asarray(sum(weights[name] * terms[name] for name in terms))
    return loss, {"loss": loss, **terms}


def residual_objective(
    params: Params, batch: Batch, hyper: Hyperparams, structure: Structure
) -> tuple[Array, Losses]:
    """`objective` for the residual encoder, which needs no views and whose centers stay put."""
    size, k = structure.batch_size, structure.k
    x, groups = batch.x[:size], batch.groups[:size]
    embeddings, _ = encode_batch(params["encoder"], x, groups, structure)
    centers = jax.lax.stop_gradient(params["centers"])
    probs = losses.soft_assignment(hyper.embedding_radius * embeddings, centers, hyper.dof)
    confidence, clusters = probs.max(1), probs.argmax(1)
    if structure.hold_confidence:
        confidence = residual.hold_spread(confidence, clusters, k)
    cells = clusters * structure.num_groups + groups
    counts = residual.histograms(confidence, cells, k * structure.num_groups)
    terms = {
        "sinkhorn": residual.histogram_sinkhorn_loss(
            counts.reshape(k, structure.num_groups, -1), hyper.sinkhorn_lambda, hyper.kernel_width
        ),
        "entropy": losses.entropy_loss(probs),
        "displacement": residual.displacement_loss(
            embeddings, onto_span(x, params["encoder"]["span"])
        ),
    }
    loss = jnp.asarray(sum(getattr(hyper, f"{name}_weight") * terms[name] for name in terms))
    return loss, {"loss": loss, **terms}


@functools.partial(jax.jit, static_argnames="structure")
def encode_batch(
    params: Params, x: Array, groups: Array, structure: Structure
) -> tuple[Array, Params]:
    """Unscaled embeddings under the batch's own normalization statistics, and those statistics."""
    embeddings, state = Encoder(structure).apply(
        {"params": params}, x, groups, mutable="statistics"
    )
    return embeddings, state["statistics"]


def _group_capacity(structure: Structure) -> int:
    """How many of a group's anchors the Sinkhorn term takes. All would be slow with many groups."""
    even_share = -(-structure.batch_size // structure.num_groups)
    return even_share if structure.balanced_batches else min(4 * even_share, structure.batch_size)


def _schedule(steps: int) -> optax.Schedule:
    return optax.warmup_cosine_decay_schedule(0.02, 1, min(_RAMP_STEPS, steps // 2), steps, 0.02)


def _optimizer(rate: Any, weight_decay: Any) -> optax.GradientTransformation:
    def is_kernel(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    return optax.adamw(rate, weight_decay=weight_decay, mask=is_kernel)
