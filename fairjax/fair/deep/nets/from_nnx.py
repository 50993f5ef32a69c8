"""Flax NNX modules as encoders. Each call gets a copy, so the user's module never changes."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn
from jax import Array


def wrapped(module: Any) -> Any:
    """Wraps an NNX module in a Linen one that starts from its parameters. Returns others as is."""
    nnx = sys.modules.get("flax.nnx")  # It is slow to load, and only its users have any.
    if not (nnx and isinstance(module, nnx.Module)):
        return module
    named = type(type(module).__name__, (_Wrapper,), {})
    return named(functools.partial(nnx.clone, nnx.clone(module)))


class _Wrapper(nn.Module):
    make: Callable[[], Any]

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        from flax import nnx

        module = self.make()
        statistics = []
        for path, leaf in nnx.iter_graph(module):
            name = ".".join(map(str, path))
            if isinstance(leaf, nnx.Param):
                leaf.set_value(self.param(name, lambda _, leaf=leaf: leaf[...]))
            elif isinstance(leaf, nnx.BatchStat):
                statistics.append((self.variable("batch_stats", name, leaf.get_value), leaf))
                leaf.set_value(statistics[-1][0].value)
        is_batch = self.is_mutable_collection("batch_stats")
        key = self.make_rng("dropout") if self.has_rng("dropout") else None
        embeddings = call_in_mode(is_batch, key, module, x, membership)
        for variable, leaf in statistics if is_batch else ():
            variable.value = leaf[...]
        return embeddings


def call_in_mode(is_batch: bool, key: Array | None, module: Any, x: Array, *more: Array) -> Array:
    """Calls a module with a batch's own statistics or stored ones, and with dropout given a key.

    A layer that is turned off stays off. The arguments after `x` are for a module that needs them.
    """
    from flax import nnx

    for number, (_, layer) in enumerate(nnx.iter_graph(module)):
        if isinstance(layer, nnx.BatchNorm):
            layer.use_running_average = layer.use_running_average or not is_batch
            layer.momentum = 0.0
        elif isinstance(layer, nnx.Dropout | nnx.MultiHeadAttention):
            layer.deterministic = layer.deterministic or key is None
            if key is not None:
                layer.rngs = nnx.data(nnx.Rngs(dropout=jax.random.fold_in(key, number)).dropout)
    arguments = [*inspect.signature(module.__call__).parameters.values()][1:2]
    takes_more = any(
        second.default is second.empty or second.name == "membership" for second in arguments
    )
    return module(x, *more) if takes_more else module(x)
