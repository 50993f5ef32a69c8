"""Runs an encoder on many rows under frozen statistics, so that no row affects another."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.fair import sampling, training
from fairjax.fair.config import Structure
from fairjax.fair.encoders import Encoder
from fairjax.fair.sampling import Data

Variables = dict[str, Any]

_CHUNK, _STATISTICS_ROWS = 512, 4096
_RESNET_ECONOMY = 16  # ResNet-50 takes this many times fewer rows at once.


def freeze(encoder: training.Params, data: Data, structure: Structure) -> Variables:
    """An encoder's parameters, with statistics taken from training rows that are not augmented."""
    balanced = structure.balanced_batches or structure.group_norm
    count = _STATISTICS_ROWS
    if structure.encoder == "resnet50":
        count = min(count // _RESNET_ECONOMY, len(data.x))
    rows = sampling.representative_rows(data, count, balanced)
    _, statistics = training.encode_batch(encoder, data.x[rows], data.groups[rows], structure)
    return {"params": encoder, "statistics": statistics}


def encode(variables: Variables, x: Any, groups: Any, structure: Structure) -> np.ndarray:
    """[n, d] embeddings of prepared inputs, before they are scaled by the radius."""
    size = _CHUNK // _RESNET_ECONOMY if structure.encoder == "resnet50" else _CHUNK
    encoder = functools.partial(_encode, variables, structure=structure)
    return in_chunks(encoder, np.asarray(x), np.asarray(groups), size=size)


@functools.partial(jax.jit, static_argnames="structure")
def _encode(variables: Variables, x: Array, groups: Array, structure: Structure) -> Array:
    return jnp.asarray(Encoder(structure).apply(variables, x, groups))


def in_chunks(
    function: Callable[..., Array], *arrays: np.ndarray, size: int = _CHUNK
) -> np.ndarray:
    """Always calls with one shape, so that it compiles once and rounds every row alike."""
    n = len(arrays[0])
    results = [
        function(*(a.take(range(start, start + size), axis=0, mode="clip") for a in arrays))
        for start in range(0, n, size)
    ]
    return np.concatenate(results)[:n]
