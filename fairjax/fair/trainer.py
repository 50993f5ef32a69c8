"""An iterative method as pure functions, which the driver in `train` logs, saves and shards."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair.data import Data

Hyper = Mapping[str, Any]  # The config's real numbers by name; flat, so that it vmaps.
Losses = dict[str, Array]
Params = dict[str, Any]

# A new use goes at the end, or a stored run would resume with other random numbers.
_KEY_USES = ("init", "centers", "batch", "views", "decoder", "adversary", "dropout", "mixes")


class State(NamedTuple):
    """All that changes in training.

    Attributes:
        step: [] updates since the optimizer started.
        params: What the optimizer updates: "encoder", "centers", and any more of the method's.
        opt_state: The optimizer's state.
        memory: A pytree of all else that the method keeps, such as recent embeddings of all rows.
    """

    step: Array
    params: Params
    opt_state: Any
    memory: Any


Enter = Callable[[Array, Any, Data, Hyper], Any]
Step = Callable[[Array, Any, Data, Hyper], tuple[Any, Losses]]


class Phase(NamedTuple):
    """A stretch of training. Both functions take `(key, state, data, hyper)`, with the run's key.

    Attributes:
        name: For the log. Phases in a row may share one.
        steps: How often `step` is called.
        enter: Returns the state to start from. It may place centers, or embed all rows.
        step: Returns the state after one update, and the loss and its terms by name.
    """

    name: str
    steps: int
    enter: Enter
    step: Step


class Trainer(NamedTuple):
    """A method for one shape of problem, as pure functions that jit and vmap.

    Attributes:
        init: From `(key, data)` to the first state: a `State`, or any other pytree.
        phases: The phases in order.
        finish: From `(state, data, hyper)` to the `Rule` that `apply` takes.
    """

    init: Callable[[Array, Data], Any]
    phases: tuple[Phase, ...]
    finish: Callable[[Any, Data, Hyper], Any]


def keep(key: Array, state: Any, data: Data, hyper: Hyper) -> Any:
    """The `enter` of a phase that goes on from the state as it is."""
    return state


def subkey(key: Array, use: str, step: ArrayLike = 0) -> Array:
    """Derives a run's key for one use at one step. No key is carried along, so none is saved."""
    return jax.random.fold_in(jax.random.fold_in(key, _KEY_USES.index(use)), step)
