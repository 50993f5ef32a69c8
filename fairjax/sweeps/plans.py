"""Which trials a sweep runs, and in which chunks. A trial is a dict from field names to values."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.extend
import numpy as np
from flax import traverse_util
from jax import Array
from ml_collections import ConfigDict

from fairjax._runtime import hosts
from fairjax.errors import InputError
from fairjax.fair.data import Data
from fairjax.fair.trainer import Hyper, Trainer

Trial = dict[str, Any]
Axes = Mapping[str, Any] | None

_MOST_TRIALS = 100_000

_SHARE_OF_MEMORY = 0.5
_MOST_ON_A_CPU = 4  # More outgrow its caches: 8 or 16 take half as long again for each trial.
_CPU_BYTES = 2 << 30  # A job may be allowed far less than its machine has.


def plan(
    grid: Axes = None,
    *,
    uniform: Axes = None,
    log_uniform: Axes = None,
    choice: Axes = None,
    draws: int = 8,
    seed: int = 0,
) -> list[Trial]:
    """Lists every combination of a grid's values, for each random draw of any other fields.

    A field inside a section is named like "augmentation.noise", or by nesting.

    Args:
        grid: Each field's values, such as {"sinkhorn_weight": [0, 1], "seed": range(3)}.
        uniform: Each field's (low, high), between which it is drawn evenly.
        log_uniform: The same, evenly in the logarithm.
        choice: Each field's values, of which one is drawn.
        draws: How many times those are drawn.
        seed: For the draws. More draws from one seed begin with the same ones.

    Returns:
        The trials, each a dict of changes to a config.
    """
    grid, uniform, log_uniform, choice = map(_axes, (grid, uniform, log_uniform, choice))
    grid = dict(sorted(grid.items(), key=lambda axis: axis[0] == "seed"))  # Seeds vary fastest.
    names = [*uniform, *log_uniform, *choice, *grid]
    if not names:
        raise InputError("The sweep varies nothing. Give a grid, such as {'seed': (0, 1, 2)}.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The sweep sets {twice[0]} in two ways. Keep one of them.")
    draws = draws if len(names) > len(grid) else 1
    count = draws * math.prod(map(len, grid.values()))
    if not 1 <= count <= _MOST_TRIALS:
        raise InputError(f"The sweep has {count:,} trials. Give it from 1 to {_MOST_TRIALS:,}.")
    for name, bounds in uniform.items():
        _check_range(name, bounds, above=-math.inf)
    for name, bounds in log_uniform.items():
        _check_range(name, bounds, above=0)

    rng = np.random.default_rng(seed)
    trials = []
    for _ in range(draws):
        drawn = {name: rng.uniform(*bounds) for name, bounds in uniform.items()}
        drawn |= {name: math.exp(rng.uniform(*np.log(ends))) for name, ends in log_uniform.items()}
        drawn |= {name: values[rng.integers(len(values))] for name, values in choice.items()}
        points = itertools.product(*grid.values())
        trials += [drawn | dict(zip(grid, point, strict=True)) for point in points]
    return trials


def checked_trials(trials: Iterable[Mapping[str, Any]]) -> list[Trial]:
    """Trials from anywhere, with flat names and plain Python values."""
    given = list(trials)
    if not given or not all(isinstance(trial, Mapping) for trial in given):
        raise InputError("The trials must be a list of dicts. Make one with sweeps.plan.")
    return [{name: _plain(value) for name, value in _flat(trial).items()} for trial in given]


def names_in(trials: Sequence[Trial]) -> list[str]:
    """The fields that any trial sets, in order of appearance, but ending with the seed."""
    return [*dict.fromkeys(name for trial in trials for name in trial if name != "seed"), "seed"]


def _flat(tree: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    plain = tree.to_dict() if isinstance(tree, ConfigDict) else dict(tree)
    return traverse_util.flatten_dict(plain, sep=".")


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


def _axes(axes: Axes) -> dict[str, tuple[Any, ...]]:
    listed = {name: _plain(values) for name, values in _flat(axes or {}).items()}
    for name, values in listed.items():
        if not isinstance(values, tuple) or not values:
            raise InputError(f"The sweep gives {name} as {values!r}. List its values: (a, b, ...).")
    return listed


def _check_range(name: str, bounds: tuple[Any, ...], above: float) -> None:
    is_pair = len(bounds) == 2 and all(isinstance(bound, int | float) for bound in bounds)
    if not is_pair or not above < bounds[0] <= bounds[1] < math.inf:
        positive = ", both above zero" if above == 0 else ""
        raise InputError(f"The range of {name} is {bounds}. Give a finite (low, high){positive}.")


class Chunk(NamedTuple):
    """The trials that run together, and the size that they are padded to."""

    trials: list[int]
    size: int


def check_size(chunk_size: int | None) -> None:
    """Refuses a size that is set, and is no count."""
    if chunk_size is not None and not (isinstance(chunk_size, int) and chunk_size > 0):
        raise InputError(f"chunk_size is {chunk_size!r}. Give 1 or more, or leave it unset.")


def deal(
    trials: list[int],
    devices: Sequence[jax.Device],
    chunk_size: int | None,
    bytes_for_one: Callable[[], int],
) -> list[Chunk]:
    """Deals trials into as few chunks as fit, all of one size. No load on the machine changes them.

    Args:
        trials: The numbers of trials that can run together.
        devices: Each gets the same number of a chunk's trials.
        chunk_size: The most trials in a chunk, if the user chose. It is rounded down to a
            multiple of the number of devices, or up to one trial for each.
        bytes_for_one: Estimates a trial's memory, if the user did not choose.

    Returns:
        The chunks.
    """
    rounds = -(-len(trials) // len(devices))
    if chunk_size:
        most = chunk_size // len(devices)
    else:
        most = 1 if rounds == 1 else hosts.on_first(lambda: _room(devices) // bytes_for_one())
        most = min(most, _MOST_ON_A_CPU) if devices[0].platform == "cpu" else most
    count = -(-rounds // max(most, 1))
    size = -(-rounds // count) * len(devices)
    return [Chunk(trials[start : start + size], size) for start in range(0, len(trials), size)]


def _room(devices: Sequence[jax.Device]) -> int:
    """The bytes that one device's trials may take."""
    local = [device for device in devices if device.process_index == jax.process_index()]
    if limit := (local[0].memory_stats() or {}).get("bytes_limit"):
        return int(_SHARE_OF_MEMORY * limit)
    if not hasattr(os, "sysconf"):
        return _CPU_BYTES // len(local)
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(_CPU_BYTES, int(_SHARE_OF_MEMORY * machine)) // len(local)


def bytes_for_one(trainer: Trainer, key: Array, data: Data, hyper: Hyper) -> int:
    """Estimates one trial's memory generously, by tracing each phase.

    It counts the arrays that are alive at once, as if the compiler fused none of them away.

    Args:
        trainer: The trial's trainer.
        key: Its key.
        data: Its training set.
        hyper: Its numbers.

    Returns:
        Bytes.
    """
    state = jax.eval_shape(trainer.init, key, data)
    most = 1
    for phase in trainer.phases:
        entering, state = jax.make_jaxpr(phase.enter, return_shape=True)(key, state, data, hyper)
        stepping = jax.make_jaxpr(phase.step)(key, state, data, hyper)
        held = 2 * sum(map(_bytes, jax.tree.leaves(state)))
        most = max(most, held + max(_peak_bytes(entering.jaxpr), _peak_bytes(stepping.jaxpr)))
    return most


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def _peak_bytes(jaxpr: Any) -> int:
    """The most memory that a program's own results hold at once, listed from its last line up."""
    alive = {variable for variable in jaxpr.outvars if isinstance(variable, jax.extend.core.Var)}
    arguments = {*jaxpr.invars, *jaxpr.constvars}
    peak = 0
    for line in reversed(jaxpr.eqns):
        alive -= {*line.outvars}
        alive |= {variable for variable in line.invars if isinstance(variable, jax.extend.core.Var)}
        inner = map(_peak_bytes, jax.extend.core.jaxprs_in_params(line.params))
        of_line = max(sum(_bytes(variable.aval) for variable in line.outvars), *inner, 0)
        peak = max(peak, of_line + sum(_bytes(variable.aval) for variable in alive - arguments))
    return peak
