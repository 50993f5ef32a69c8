"""A trainer on its devices. Methods are written for one trial on one device, and lifted here.

A single run has its batch split over the devices, and XLA adds the communication that keeps every
sum global. Several trials are vmapped, and then it is they that are split.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.tree_util import Partial

from fairjax._runtime import compiled, hosts
from fairjax.errors import InputError
from fairjax.fair.data import Data, Streamed
from fairjax.fair.sampling import ROWS_AXIS
from fairjax.fair.train.stream import Stream
from fairjax.fair.trainer import Hyper, Losses, Phase, State, Trainer


class Job(NamedTuple):
    """All that stays the same from a run's first step to its last.

    Attributes:
        trainer: Shared by all trials.
        key: [] the source of all randomness, or [trials] of them.
        data: The training set, or a sample of it, whole on every device.
        hyper: Numbers of the same shape as the key.
        sharding: Of whatever each trial has its own of.
        stream: The pictures to train on, if `data` is a sample.
    """

    trainer: Trainer
    key: Array
    data: Data
    hyper: Hyper
    sharding: NamedSharding
    stream: Stream | None = None

    @property
    def has_trials(self) -> bool:
        """Whether there is an axis of trials."""
        return bool(self.key.shape)

    @property
    def _on_mesh(self) -> Any:
        return jax.set_mesh(cast(Mesh, self.sharding.mesh))

    @property
    def steps(self) -> int:
        """The number of steps in all phases."""
        return sum(phase.steps for phase in self.trainer.phases)

    def enter(self, phase: Phase, state: State) -> State:
        """The phase's `enter`. Each array is then a copy of its own, which a step may use up."""
        with self._on_mesh:
            state = for_each(self.key, phase.enter)(self.key, state, self.data, self.hyper)
        return jax.device_put(state, self.sharding, may_alias=False)

    def batches(self, first: int) -> contextlib.AbstractContextManager[Iterator[Streamed | None]]:
        """Opens what each step from this one on is given. Trials share a batch; a run splits it."""
        if self.stream is None:
            return contextlib.nullcontext(itertools.repeat(None))
        mesh = cast(Mesh, self.sharding.mesh)
        sharding = hosts.whole(mesh) if self.has_trials else hosts.split(mesh)
        return self.stream.batches(range(first, self.steps), sharding)

    def step(
        self, phase: Phase, state: State, batch: Streamed | None = None
    ) -> tuple[State, Losses]:
        """The phase's `step`. The old state gives its memory to the new one."""
        step = phase.step if isinstance(phase.step, Partial) else Partial(phase.step)
        data = self.data._replace(streamed=batch)
        return _step(self.sharding, step, self.key, state, data, self.hyper)

    def finish(self, state: State) -> Any:
        """The trainer's `finish`."""
        finish = for_each(self.key, lambda _, *rest: self.trainer.finish(*rest))
        with self._on_mesh:
            return finish(self.key, state, self.data, self.hyper)


def place(
    trainer: Trainer,
    key: Array,
    data: Data,
    hyper: Hyper,
    devices: Sequence[jax.Device] | None,
    stream: Stream | None = None,
) -> Job:
    """Puts a job on the devices.

    Args:
        trainer: Shared by all trials.
        key: [] the run's key, or [trials] keys, which must divide evenly among the devices.
        data: The training set.
        hyper: Numbers of the same shape as the key.
        devices: By default all, on every host.
        stream: The pictures to train on, if `data` is a sample.

    Returns:
        The job.
    """
    mesh = hosts.in_a_row(devices or jax.devices(), "trials" if key.shape else ROWS_AXIS)
    by_trial = hosts.split(mesh) if key.shape else hosts.whole(mesh)
    data = hosts.put(data._replace(start=None), hosts.whole(mesh))  # Only `init` reads a start.
    keys = hosts.put_keys(key, by_trial)
    return Job(trainer, keys, data, hosts.put(hyper, by_trial), by_trial, stream)


def for_each(key: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """Vmaps a function of (key, state, data, hyper) over the trials, if there are several keys."""
    return jax.vmap(function, (0, 0, None, 0)) if key.shape else function


@functools.partial(compiled.jit, static_argnames="sharding", donate_argnames="state")
def _step(
    sharding: NamedSharding, step: Partial, key: Array, state: State, data: Data, hyper: Hyper
) -> tuple[State, Losses]:
    with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
        result = for_each(key, step)(key, state, data, hyper)
        # Results lie as arguments do, so that feeding them back compiles nothing again.
        return jax.lax.with_sharding_constraint(result, sharding)


def starts(trainer: Trainer) -> Iterator[tuple[int, Phase]]:
    """Yields each phase, after the number of steps that come before it."""
    before = itertools.accumulate((phase.steps for phase in trainer.phases), initial=0)
    return zip(before, trainer.phases, strict=False)


def shape_at(job: Job, first: State, step: int) -> State:
    """Returns the form that a run's first state has after so many steps, found by tracing."""

    def replay(key: Any, state: State, data: Any, hyper: Any) -> State:
        for start, phase in starts(job.trainer):
            state = phase.enter(key, state, data, hyper) if start < step else state
        return state

    arguments = job.key, first, job.data, job.hyper
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(jnp.shape(a), jax.typeof(a).dtype), arguments
    )
    return jax.eval_shape(for_each(job.key, replay), *shapes)


def arrays_of(state: State) -> list[np.ndarray]:
    """Returns the leaves, whole in every process. An optimizer may keep keys among them."""
    leaves: Any = [jax.random.key_data(a) if _is_key(a) else a for a in jax.tree.leaves(state)]
    return hosts.fetch(leaves)


def put(arrays: list[Any], like: State, sharding: NamedSharding) -> State:
    """Returns the state of that form on the devices, from the result of `arrays_of`."""
    wanted, structure = jax.tree.flatten(like)
    plain = [jax.eval_shape(jax.random.key_data, a) if _is_key(a) else a for a in wanted]
    if [array.shape for array in arrays] != [array.shape for array in plain]:
        raise InputError(
            "The newest checkpoint does not fit this run's encoder and optimizer. Restore them as "
            "they were, choose another workdir, or pass --overwrite to start again."
        )
    leaves = [
        jax.random.wrap_key_data(array, dtype=a.dtype) if _is_key(a) else array
        for array, a in zip(hosts.put(arrays, sharding), wanted, strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)


def _is_key(array: Any) -> bool:
    return hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
