"""A trained encoder as the embedding of a `Rule`."""

from typing import Any, Protocol

import jax
import numpy as np
from jax import Array

from fairjax.fair.embeddings import Embedding, in_chunks
from fairjax.fair.prices import GroupNetworks
from fairjax.fair.pytrees import code, pytree
from fairjax.fair.rule import Rule
from fairjax.fair.trainer import Hyper, Params


class Runner(Protocol):
    """What a `Network` needs of the `Toolkit` that trained it, where these are described."""

    @property
    def structure(self) -> Any: ...

    @property
    def chunk_size(self) -> int: ...

    def encode(
        self, variables: Params, x: Array, groups: Array, group_networks: GroupNetworks | None
    ) -> Array: ...

    def for_prediction(self) -> "Runner": ...

    def assignment(self) -> dict[str, Any]: ...


@pytree
class Network(Embedding):
    """An encoder whose statistics are frozen.

    Attributes:
        variables: Its "params", and the "statistics" of the training data.
        kit: What runs it.
        group_networks: They estimate the group, if it normalizes by group.
    """

    variables: Params
    kit: Runner = code()
    group_networks: GroupNetworks | None = None

    def __call__(self, x: Array, groups: Array) -> Array:
        return self.kit.encode(self.variables, x, groups, self.group_networks)

    @property
    def needs_groups(self) -> bool:
        return self.kit.structure.needs_groups

    @property
    def estimates_missing_groups(self) -> bool:
        return self.group_networks is not None

    def on_host(self, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        on_device = jax.device_put(self)
        return in_chunks(on_device, x, groups, size=self.kit.chunk_size)


def Fitted(variables: Params, centers: Array, hyper: Hyper, kit: Runner) -> Rule:
    """Makes the rule that a trainer's `finish` returns.

    Args:
        variables: What the toolkit's encoder, or the method's `embed`, is called with.
        centers: [k, d] cluster centers, at the scale of `hyper["embedding_radius"]`.
        hyper: The run's numbers.
        kit: The toolkit that the trainer was built from.

    Returns:
        A rule whose embedding is a `Network`.
    """
    kit = kit.for_prediction()
    return Rule(Network(variables, kit), centers, dict(hyper), **kit.assignment())
