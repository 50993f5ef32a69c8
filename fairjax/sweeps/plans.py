"""Which trials a sweep runs. A trial is a dict from field names to values."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax.errors import InputError

Trial = dict[str, Any]
Axes = Mapping[str, Any] | None

_MOST_TRIALS = 100_000


def plan(
    grid: Axes = None,
    *,
    uniform: Axes = None,
    log_uniform: Axes = None,
    choice: Axes = None,
    draws: int = 8,
    seed: int = 0,
) -> list[Trial]:
    """Every combination of a grid's values, for each random draw of any other fields.

    A field inside a section is named like "augmentation.noise", or by nesting.

    Args:
        grid: Each field's values, such as {"sinkhorn_weight": [0, 1], "seed": range(3)}.
        uniform: Each field's (low, high), between which it is drawn evenly.
        log_uniform: The same, evenly in the logarithm.
        choice: Each field's values, of which one is drawn.
        draws: How many times those are drawn.
        seed: For the draws. More draws from one seed begin with the same ones.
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

    rng, trials = np.random.default_rng(seed), []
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
    found = {name: _plain(values) for name, values in _flat(axes or {}).items()}
    for name, values in found.items():
        if not isinstance(values, tuple) or not values:
            raise InputError(f"The sweep gives {name} as {values!r}. List its values: (a, b, ...).")
    return found


def _check_range(name: str, bounds: tuple[Any, ...], above: float) -> None:
    is_pair = len(bounds) == 2 and all(isinstance(bound, int | float) for bound in bounds)
    if not is_pair or not above < bounds[0] <= bounds[1] < math.inf:
        positive = ", both above zero" if above == 0 else ""
        raise InputError(f"The range of {name} is {bounds}. Give a finite (low, high){positive}.")
