"""The one training step, which every method gives its own terms, and its usual optimizer."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array

from fairjax.errors import InputError
from fairjax.fair import sampling
from fairjax.fair.data import Data
from fairjax.fair.deep import batches
from fairjax.fair.deep.augmentation import Augmentation, augment
from fairjax.fair.deep.method import Measured, Method, Outputs, Term, total
from fairjax.fair.deep.parts import Parts
from fairjax.fair.sampling import Batch
from fairjax.fair.trainer import Hyper, Losses, Params, State, subkey

Schedule = Callable[[Hyper, Array], Hyper]

_RAMP_STEPS = 50


class Kit(Protocol):
    """What a step needs of a `Toolkit`, where these are described."""

    @property
    def structure(self) -> Any: ...

    @property
    def method(self) -> Method: ...

    @property
    def parts(self) -> Parts: ...

    def encode_batch(
        self, encoder: Params, x: Array, groups: Array, key: Array | None = None
    ) -> tuple[Array, Params]: ...

    def encode(self, variables: Params, x: Array, groups: Array) -> Array: ...


class StepOptions(NamedTuple):
    """What sets one phase's step apart. `Toolkit.step` says what each means."""

    terms: Mapping[str, Term]
    schedule: Schedule
    paired: bool
    clustering: bool
    held: Collection[str]


def step(
    kit: Kit, options: StepOptions, key: Array, state: State, data: Data, hyper: Hyper
) -> tuple[State, Losses]:
    """Draws a batch and views of it, and descends once on the weighted sum of the terms.

    Its keys come from the step's number, which is thus the place in the data.

    Args:
        kit: The run's static part.
        options: The phase's terms and schedule.
        key: The run's key.
        state: The state before the step.
        data: The training set.
        hyper: The run's numbers.

    Returns:
        The state after the step, and the loss with its terms by name.
    """
    batch_key, view_key, dropout_key = (
        subkey(key, use, state.step) for use in ("batch", "views", "dropout")
    )
    hyper = options.schedule(hyper, state.step)
    batch = batches.draw(kit.structure, kit.encode, options.paired, batch_key, state, data, hyper)
    batch = sampling.split_rows(batch)
    if data.views is None:
        views = _views(kit, view_key, batch.x, hyper)
    else:  # A row and its partner, which may be the same row, get different ones.
        count = data.views.shape[1]
        half = kit.structure.batch_size
        first, ahead = jax.random.randint(view_key, (2, half), jnp.array([[0], [1]]), count)
        views = data.views[batch.rows, jnp.append(first, (first + ahead) % count)[: len(batch.x)]]

    def objective(
        params: Params, terms: Mapping[str, Term] = options.terms
    ) -> tuple[Array, Measured]:
        params = _holding(options.held, jax.lax.stop_gradient(params), params)
        trained = state._replace(params=params)
        batch_outputs = outputs(kit, dropout_key, trained, batch, views, hyper, options.clustering)
        measured = total(terms, batch_outputs, hyper)
        return measured.value, measured

    for name, term in kit.parts.terms.items() if options.clustering else ():
        if not _has_gradient(functools.partial(objective, terms={name: term}), state.params):
            raise InputError(
                f"No gradient of the term {name!r} reaches a parameter that is trained, so its "
                "weight would change nothing. Make it a smooth function of the embeddings or probs."
            )

    gradients, measured = jax.grad(objective, has_aux=True)(state.params)
    optimizer = kit.parts.optimizer or adamw(hyper["learning_rate"], hyper["weight_decay"])
    # Line searches and plateau schedules ask for more than the gradients.
    more = {"value": measured.value, "grad": gradients, "value_fn": lambda p: objective(p)[0]}
    updates, opt_state = optax.with_extra_args_support(optimizer).update(
        gradients, state.opt_state, state.params, **more
    )
    params = _holding(options.held, state.params, optax.apply_updates(state.params, updates))
    memory = state.memory | measured.memory if measured.memory else state.memory
    return State(state.step + 1, params, opt_state, memory), measured.logged


def _has_gradient(objective: Callable[[Params], tuple[Array, Any]], params: Params) -> bool:
    """Whether JAX finds any path from the parameters to the loss. It only traces."""
    tangents = []
    watch = jax.custom_jvp(lambda loss: loss)

    def rule(primals: tuple[Array], incoming: tuple[Any]) -> tuple[Array, Any]:
        tangents.append(incoming[0])
        return primals[0], incoming[0]

    watch.defjvp(rule, symbolic_zeros=True)
    jax.eval_shape(jax.grad(lambda params: watch(objective(params)[0].astype(float))), params)
    return not all(isinstance(tangent, jax.custom_derivatives.SymbolicZero) for tangent in tangents)


def outputs(
    kit: Kit,
    key: Array,
    state: State,
    batch: Batch,
    views: Array,
    hyper: Hyper,
    clustering: bool,
) -> Outputs:
    """Encodes a batch and its views.

    Args:
        kit: The run's static part.
        key: For dropout.
        state: Has the parameters.
        batch: The rows. Any past the batch size are partners.
        views: One view of each of those rows.
        hyper: The step's numbers.
        clustering: Whether the centers have been placed.

    Returns:
        What the terms read.
    """

    def embed(x: Array, groups: Array) -> Array:
        units, _ = kit.encode_batch(state.params["encoder"], x, groups, key)
        return hyper["embedding_radius"] * units

    n = kit.structure.batch_size
    of_views = embed(views, batch.groups)
    x = batch.x[:n]
    groups = batch.groups[:n]
    # The confidence to equalize is that of real inputs, not of their views.
    embeddings = embed(x, groups)
    anchors, partners = jnp.split(of_views, 2) if len(of_views) > n else (of_views, embeddings)
    if clustering:
        probs = kit.method.assign(embeddings, state.params["centers"], hyper)
    else:
        still = jax.lax.stop_gradient(embeddings)
        probs = kit.method.assign(still, still[jnp.arange(kit.structure.k) % n], hyper)
    return Outputs(
        x=x,
        groups=groups,
        anchors=anchors,
        partners=partners,
        embeddings=embeddings,
        probs=probs,
        views=views[:n],
        partner_groups=batch.groups[-n:],
        rows=batch.rows[:n],
        state=state,
    )


def _views(kit: Kit, key: Array, x: Array, hyper: Hyper) -> Array:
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

    def pick(path: tuple[object, ...], if_held: Array, other: Array) -> Array:
        return if_held if any(_leaf_name((key,)) in names for key in path) else other

    return jax.tree.map_with_path(pick, held, others)


def adamw(rate: Array | float, weight_decay: Array | float) -> optax.GradientTransformation:
    """Returns AdamW in which only kernels decay. Its state does not depend on the two numbers."""

    def is_kernel(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: _leaf_name(path) == "kernel", params)

    return optax.adamw(rate, weight_decay=weight_decay, mask=is_kernel)


def _leaf_name(path: tuple[object, ...]) -> str:
    """What a leaf is called in its own dict."""
    return jax.tree_util.keystr(path[-1:], simple=True)


def cosine_decay(hyper: Hyper, step: Array, steps: int) -> Hyper:
    """Returns `hyper` with the learning rate of one step: a short ramp, and then a cosine."""
    ramp = min(_RAMP_STEPS, steps // 2)
    share = optax.warmup_cosine_decay_schedule(0.02, 1, ramp, steps, 0.02)(step)
    return {**hyper, "learning_rate": hyper["learning_rate"] * share}
