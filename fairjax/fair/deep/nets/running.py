"""Runs a Flax module as an encoder.

An encoder is called with no flag for training. Flax's `BatchNorm` and `Dropout` are therefore
switched from here, unless the module itself has turned them off.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from flax.errors import FlaxError
from jax import Array

from fairjax.errors import InputError
from fairjax.fair.deep.nets import from_nnx

Variables = dict[str, Any]


def first_params(module: nn.Module, key: Array, x: Array, membership: Array) -> Variables:
    """Returns random parameters for inputs of this shape."""
    with _switched(batch_statistics=True, dropout=False):
        return nn.unbox(module.init(_streams(key), x, membership).get("params", {}))


@functools.partial(jax.jit, static_argnums=(0, 2))
def random_params(module: nn.Module, key: Array, row_shape: tuple[int, ...]) -> Variables:
    """Returns random parameters of a module that takes one array, such as a decoder."""
    return dict(module.init(key, jnp.zeros((1, *row_shape)))["params"])


def on_batch(
    module: nn.Module, params: Variables, x: Array, membership: Array, key: Array | None
) -> tuple[Array, Variables]:
    """Runs an encoder under the batch's own statistics, as in training.

    Args:
        module: The encoder.
        params: Its parameters.
        x: [n, ...] prepared rows.
        membership: [n, groups] one-hot groups, or a column of ones.
        key: For dropout; None turns it off.

    Returns:
        The embeddings, and every collection but the parameters. Those are made afresh at each call,
        and from one key, so that any constants stay the same.
    """
    rngs = _streams(jax.random.key(0)) | ({} if key is None else {"dropout": key})
    with _switched(batch_statistics=True, dropout=key is not None):
        embeddings, collections = module.apply(
            {"params": params}, x, membership, rngs=rngs, mutable=nn.DenyList("params")
        )
    return embeddings, {name: part for name, part in collections.items() if not _is_sown(part)}


@jax.default_matmul_precision("highest")
def frozen(module: nn.Module, variables: Variables, x: Array, membership: Array) -> Any:
    """Returns embeddings under stored statistics, with no randomness, alike on any device."""
    with _switched(batch_statistics=False, dropout=False):
        return module.apply(variables, x, membership)


def _streams(key: Array) -> dict[str, Array]:
    return {"params": key, "default": key}  # An NNX module under `to_linen` needs the second.


def _is_sown(collection: Variables) -> bool:
    return any(isinstance(leaf, tuple) for leaf in traverse_util.flatten_dict(collection).values())


def _switched(batch_statistics: bool, dropout: bool) -> Any:
    return nn.intercept_methods(functools.partial(_switch, batch_statistics, dropout))


def _switch(
    batch_statistics: bool,
    dropout: bool,
    call: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    context: Any,
) -> Any:
    layer = context.module  # A copy that lasts for this call of the encoder.
    if context.method_name == "__call__" and "nnx_class" in vars(layer):  # From `to_linen`.
        key = layer.make_rng("dropout") if dropout else None
        mode = functools.partial(from_nnx.call_in_mode, batch_statistics, key)
        return call(*args, **{"nnx_method": mode} | kwargs)
    if context.method_name != "__call__" or not isinstance(layer, nn.BatchNorm | nn.Dropout):
        return call(*args, **kwargs)
    is_normalization = isinstance(layer, nn.BatchNorm)
    off_flag = "use_running_average" if is_normalization else "deterministic"
    is_wanted = batch_statistics if is_normalization else dropout
    if is_normalization:
        object.__setattr__(layer, "momentum", 0.0)  # So that one pass gives the statistics.
    is_off = any((kwargs.pop(off_flag, None), getattr(layer, off_flag), *args[1:2]))
    object.__setattr__(layer, off_flag, is_off or not is_wanted)
    return call(*args[:1], **kwargs)


def embedding_size(module: nn.Module, input_shape: tuple[int, ...], columns: int) -> int:
    """Checks a user's encoder by tracing it as prediction does.

    Args:
        module: The encoder.
        input_shape: The shape of one prepared row.
        columns: The number of columns of its `membership`.

    Returns:
        How many numbers it gives a row.

    Raises:
        InputError: If it fails, or returns no [n, d] array.
    """
    rows = 3

    def embed() -> Any:
        inputs = jnp.zeros((rows, *input_shape)), jnp.ones((rows, columns))
        params = first_params(module, jax.random.key(0), *inputs)
        _, collections = on_batch(module, params, *inputs, None)
        return frozen(module, {"params": params, **collections}, *inputs)

    try:
        shape = getattr(jax.eval_shape(embed), "shape", None)
    except (TypeError, ValueError, FlaxError) as error:
        raise InputError(
            f"The encoder fails as module(x, membership), on shapes {(rows, *input_shape)} and "
            f"{(rows, columns)}: {error} Make it take these two, and draw no random numbers but "
            "in nn.Dropout."
        ) from error
    if shape is None or len(shape) != 2 or shape[0] != rows or shape[1] < 2:
        raise InputError(
            f"For {rows} rows the encoder returned {shape or 'no array'}. Make it return "
            "[rows, d], with d of 2 or more."
        )
    return shape[1]
