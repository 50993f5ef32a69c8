"""A trained model, and prediction with it."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from fairjax.errors import InputError
from fairjax.fair import config as configuration
from fairjax.fair.config import Structure
from fairjax.fair.encoders import Encoder
from fairjax.fair.losses import soft_assignment
from fairjax.fair.preprocessing import Preprocessor, checked_inputs
from fairjax.metrics import categories

_CHUNK = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `fit` learns.

    Attributes:
        config: The settings that it was trained with, none left open.
        group_names: The groups seen in training, sorted.
        preprocessor: Prepares users' rows.
        variables: The encoder's "params", and the "statistics" frozen from the training data.
        centers: [k, d] cluster centers.
    """

    config: dict[str, Any]
    group_names: tuple[Any, ...]
    preprocessor: Preprocessor = dataclasses.field(repr=False)
    variables: dict[str, Any] = dataclasses.field(repr=False)
    centers: Array = dataclasses.field(repr=False)

    @property
    def needs_groups(self) -> bool:
        """Whether prediction needs each point's group."""
        return self.config["group_norm"]

    @property
    def structure(self) -> Structure:
        """The encoder's static description."""
        return configuration.split(self.config, self.preprocessor.shape, len(self.group_names))[0]


def embed(model: Model, x: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
    """[n, d] embeddings, in the space of `model.centers`. The arguments are those of `assign`."""
    prepared = model.preprocessor(checked_inputs(x))
    group_ids = _group_ids(model, groups, len(prepared))
    return model.config["embedding_radius"] * encode(
        model.variables, prepared, group_ids, model.structure
    )


def assign(model: Model, x: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
    """[n, k] probability of each point's belonging to each cluster; the largest is its confidence.

    A point's result does not depend on the others that it comes with.

    Args:
        model: From `fit` or `load`.
        x: Rows of the shape that the model was trained on.
        groups: [n] group of each row. May be left out unless `model.needs_groups`.
    """
    return _in_chunks(
        functools.partial(_soft_assignment, centers=model.centers, dof=model.config["dof"]),
        embed(model, x, groups),
    )


def encode(variables: dict[str, Any], x: Any, groups: Any, structure: Structure) -> np.ndarray:
    """[n, d] unit embeddings of prepared inputs under frozen statistics."""
    return _in_chunks(functools.partial(_encode, variables, structure=structure), x, groups)


@functools.partial(jax.jit, static_argnames="structure")
def _encode(variables: dict[str, Any], x: Array, groups: Array, structure: Structure) -> Array:
    return jnp.asarray(Encoder(structure).apply(variables, x, groups))


_soft_assignment = jax.jit(soft_assignment)


def _in_chunks(function: Any, *arrays: np.ndarray) -> np.ndarray:
    """Always calls with one shape, so that it compiles once and rounds every row alike."""
    n = len(arrays[0])
    results = [
        function(*(a.take(range(start, start + _CHUNK), axis=0, mode="clip") for a in arrays))
        for start in range(0, n, _CHUNK)
    ]
    return np.concatenate(results)[:n]


def _group_ids(model: Model, groups: ArrayLike | None, n: int) -> np.ndarray:
    if groups is None:
        if model.needs_groups:
            raise InputError(
                "This model normalizes each group separately, so it needs every row's group. Give "
                "groups, or train with config.group_norm=False."
            )
        return np.zeros(n, np.int32)
    names, codes = categories.encode(groups, "groups", n)
    if unseen := [name for name in names if name not in model.group_names]:
        remedy = "Train on data that includes it" if model.needs_groups else "Leave out the groups"
        raise InputError(
            f"The group {unseen[0]!r} (row {np.argmax(codes == names.index(unseen[0]))}) is not "
            f"one of the training data's, {list(model.group_names)}. {remedy}, or remove its rows."
        )
    return np.array([model.group_names.index(name) for name in names], np.int32)[codes]
