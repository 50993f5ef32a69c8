"""The one training step, which every method gives its own terms, and its usual optimizer."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from fairjax.errors import InputError
from fairjax.fair.core import mixes, sampling
from fairjax.fair.core.augmentation import Augmentation, augment
from fairjax.fair.core.interface import Hyper, Losses, Outputs, Params, State, Term, subkey, total
from fairjax.fair.core.sampling import Batch, Data

if TYPE_CHECKING:
    from fairjax.fair.core.toolkit import Toolkit

Schedule = Callable[[Hyper, Array], Hyper]

_RAMP_STEPS = 50


class Rules(NamedTuple):
    """What sets one phase's step apart. `Toolkit.step` says what each means."""

    terms: Mapping[str, Term]
    schedule: Schedule
    paired: bool
    clustering: bool
    held: Collection[str]


def step(
    kit: "Toolkit", rules: Rules, key: Array, state: State, data: Data, hyper: Hyper
) -> tuple[State, Losses]:
    """One update. Its keys come from the step's number, which is thus the place in the data."""
    batch_key, view_key, dropout_key = (
        subkey(key, use, state.step) for use in ("batch", "views", "dropout")
    )
    hyper = rules.schedule(hyper, state.step)
    batch = sampling.split_rows(_draw(kit, rules.paired, batch_key, state, data, hyper))
    if data.views is None:
        views = _views(kit, view_key, batch.x, hyper)
    else:  # A row and its partner, which may be the same row, get different ones.
        count, half = data.views.shape[1], kit.structure.batch_size
        first, ahead = jax.random.randint(view_key, (2, half), jnp.array([[0], [1]]), count)
        views = data.views[batch.rows, jnp.append(first, (first + ahead) % count)[: len(batch.x)]]

    def objective(params: Params, terms: Mapping[str, Term] = rules.terms) -> tuple[Array, Losses]:
        params = _holding(rules.held, jax.lax.stop_gradient(params), params)
        trained = state._replace(params=params)
        made = outputs(kit, dropout_key, trained, batch, views, hyper, rules.clustering)
        return total(terms, made, hyper)

    for name, term in kit.parts.terms.items() if rules.clustering else ():
        if not _has_gradient(functools.partial(objective, terms={name: term}), state.params):
            raise InputError(
                f"No gradient of the term {name!r} reaches a parameter that is trained, so its "
                "weight would change nothing. Make it a smooth function of the embeddings or probs."
            )

    gradients, losses = jax.grad(objective, has_aux=True)(state.params)
    optimizer = kit.parts.optimizer or adamw(hyper["learning_rate"], hyper["weight_decay"])
    # Line searches and plateau schedules ask for more than the gradients.
    more = {"value": losses["loss"], "grad": gradients, "value_fn": lambda p: objective(p)[0]}
    updates, opt_state = optax.with_extra_args_support(optimizer).update(
        gradients, state.opt_state, state.params, **more
    )
    params = _holding(rules.held, state.params, optax.apply_updates(state.params, updates))
    return State(state.step + 1, params, opt_state, state.memory), losses


def _has_gradient(objective: Callable[[Params], tuple[Array, Any]], params: Params) -> bool:
    """Whether JAX finds any path from the parameters to the loss. It only traces."""
    tangents, watch = [], jax.custom_jvp(lambda loss: loss)

    def rule(primals: tuple[Array], given: tuple[Any]) -> tuple[Array, Any]:
        tangents.append(given[0])
        return primals[0], given[0]

    watch.defjvp(rule, symbolic_zeros=True)
    jax.eval_shape(jax.grad(lambda own: watch(objective(own)[0].astype(float))), params)
    return any(not isinstance(own, jax.custom_derivatives.SymbolicZero) for own in tangents)


def outputs(
    kit: "Toolkit",
    key: Array,
    state: State,
    batch: Batch,
    views: Array,
    hyper: Hyper,
    clustering: bool,
) -> Outputs:
    """Encodes a batch and its views. Any rows past the batch size are partners."""

    def embed(x: Array, groups: Array) -> Array:
        units, _ = kit.encode_batch(state.params["encoder"], x, groups, key)
        return hyper["embedding_radius"] * units

    n = kit.structure.batch_size
    seen, x, groups = embed(views, batch.groups), batch.x[:n], batch.groups[:n]
    # The confidence to equalize is that of real inputs, not of their views.
    embeddings = embed(x, groups)
    anchors, partners = jnp.split(seen, 2) if len(seen) > n else (seen, embeddings)
    if clustering:
        probs = kit.method.assign(embeddings, state.params["centers"], hyper)
    else:
        still = jax.lax.stop_gradient(embeddings)
        probs = kit.method.assign(still, still[jnp.arange(kit.structure.k) % n], hyper)
    rest = views[:n], batch.groups[-n:], batch.rows[:n], state
    return Outputs(x, groups, anchors, partners, embeddings, probs, *rest)


def _draw(
    kit: "Toolkit", paired: bool, key: Array, state: State, data: Data, hyper: Hyper
) -> Batch:
    structure, data = kit.structure, mixes.as_drawn(state, data)
    if not paired:
        return sampling.draw(key, data, structure.batch_size, balanced=True)
    size, balanced = structure.batch_size, structure.balanced_batches
    if "embeddings" not in state.memory:
        return sampling.draw_pairs(key, data, size, balanced)
    search = state.memory["embeddings"], structure.neighbors, hyper["cross_group_share"]
    return sampling.draw_pairs(key, data, size, balanced, *search)


def _views(kit: "Toolkit", key: Array, x: Array, hyper: Hyper) -> Array:
    if kit.parts.augment is None:
        # A method whose terms read no view has no such fields.
        usual = Augmentation()._asdict()
        strength = (hyper.get(f"augmentation.{name}", value) for name, value in usual.items())
        return augment(key, x, Augmentation(*strength))
    views = kit.parts.augment(key, x)
    if getattr(views, "shape", None) != x.shape:
        raise InputError(
            f"augment was given a batch of shape {x.shape}, and returned "
            f"{getattr(views, 'shape', type(views).__name__)}. Make it return one view of each row."
        )
    return views


def _holding(names: Collection[str], held: Params, others: Params) -> Params:
    """The leaves under these names from one tree, and the rest from another."""

    def pick(path: tuple[object, ...], own: Array, other: Array) -> Array:
        return own if any(_leaf_name((key,)) in names for key in path) else other

    return jax.tree.map_with_path(pick, held, others)


def adamw(rate: Array | float, weight_decay: Array | float) -> optax.GradientTransformation:
    """Only kernels decay. Its state does not depend on the two numbers."""

    def is_kernel(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: _leaf_name(path) == "kernel", params)

    return optax.adamw(rate, weight_decay=weight_decay, mask=is_kernel)


def _leaf_name(path: tuple[object, ...]) -> str:
    """What a leaf is called in its own dict."""
    return jax.tree_util.keystr(path[-1:], simple=True)


def cosine_decay(hyper: Hyper, step: Array, steps: int) -> Hyper:
    """The numbers with the learning rate of one step of a run."""
    ramp = min(_RAMP_STEPS, steps // 2)
    share = optax.warmup_cosine_decay_schedule(0.02, 1, ramp, steps, 0.02)(step)
    return {**hyper, "learning_rate": hyper["learning_rate"] * share}
