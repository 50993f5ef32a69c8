"""Runs a prepared problem: a solver on the host, or a trainer on the devices."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax._runtime import compiled, hosts
from fairjax.errors import note
from fairjax.fair import stored
from fairjax.fair.algorithm import Solver
from fairjax.fair.deep import residual
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import Model
from fairjax.fair.problems import Problem
from fairjax.fair.rule import Rule
from fairjax.fair.train import loop, sharding
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.fair.train.loop import Log, Monitor


def run(
    key: Array,
    problem: Problem,
    progress: bool = False,
    log: Log | None = None,
    checkpoints: Checkpoints | None = None,
    devices: Sequence[jax.Device] | None = None,
    title: str = "",
    validate: Callable[[Model], dict[str, Any]] | None = None,
) -> Model:
    """Does what `fit` does, on a problem that is prepared already.

    Args:
        key: The source of all randomness.
        problem: From `problems.prepare`.
        progress: Show the devices and a progress bar on stderr.
        log: Gets a record every `config.log_every` steps.
        checkpoints: Where a trainer saves its state, and goes on from.
        devices: Each batch is split over these.
        title: For one of several progress bars.
        validate: At each checkpoint of the last phase, the log gets what this says of the model so
            far, as "validation".

    Returns:
        The model.

    Raises:
        DivergenceError: If the loss or the weights stop being finite.
    """
    if progress and not title:
        announce(problem, devices)
    if isinstance(problem.plan.method, Solver):
        model = _solve(key, problem)
    else:
        bar_title = title if progress else None
        model = problem.model(_train(key, problem, bar_title, log, checkpoints, devices, validate))
    for warning in model.info.warnings:
        note(warning)
    return model


def run_together(
    problems: Sequence[Problem],
    size: int,
    devices: Sequence[jax.Device],
    title: str | None = None,
    checkpoints: Checkpoints | None = None,
) -> list[Model | int]:
    """Runs a sweep's trials, each from its config's seed. Trainers are vmapped.

    Args:
        problems: From one problem's `for_trial`.
        size: The job is padded to this many trials, a multiple of the number of devices, so that
            every chunk of a sweep runs the same compiled code.
        devices: The trials are split over these.
        title: For a progress bar.
        checkpoints: Of the whole job.

    Returns:
        For each problem what `run` gives, or else the step at which it diverged.
    """
    first = problems[0]
    keys = [jax.random.key(problem.config["seed"]) for problem in problems]
    if isinstance(first.plan.method, Solver):
        return [*map(_solve, keys, problems)]

    def stacked(trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *hosts.padded(trees, size))

    compiled.make_room()
    hyper = stacked([problem.hyper for problem in problems])
    job = sharding.place(
        first.trainer, stacked(keys), first.host_data, hyper, devices, first.stream
    )
    with contextlib.closing(Monitor(job, first.config["log_every"], title, None)) as monitor:
        states = stacked([*map(_first_state, keys, problems)])
        rules = loop.run(job, states, monitor, checkpoints, upgrade=_upgrade_of(first))

    outcomes: list[Model | int] = []
    for index, problem in enumerate(problems):
        rule = jax.tree.map(lambda leaf, index=index: leaf[index], rules)
        step = int(monitor.diverged_at[index])
        is_sound = not step and _is_finite(rule)
        outcomes.append(problem.model(rule) if is_sound else step or job.steps)
    return outcomes


def announce(problem: Problem, devices: Sequence[jax.Device] | None = None) -> None:
    """Says on stderr how a table was read, and what the run computes on."""
    if isinstance(problem.preprocessor, TablePreprocessor) and hosts.is_first():
        print(problem.preprocessor.schema.describe(), end="\n\n", file=sys.stderr)
    hosts.announce(devices)


def _solve(key: Array, problem: Problem) -> Model:
    solver = problem.plan.method
    assert isinstance(solver, Solver)
    return problem.model(solver.solve(key, problem.started(key), problem.structure, problem.hyper))


def _train(
    key: Array,
    problem: Problem,
    title: str | None,
    log: Log | None,
    checkpoints: Checkpoints | None,
    devices: Sequence[jax.Device] | None,
    validate: Callable[[Model], dict[str, Any]] | None,
) -> Rule:
    compiled.make_room()
    job = sharding.place(
        problem.trainer, key, problem.host_data, problem.hyper, devices, problem.stream
    )
    watch = functools.partial(_validated, validate, problem) if validate else None
    with contextlib.closing(Monitor(job, problem.config["log_every"], title, log)) as monitor:
        state = _first_state(key, problem)
        rule = loop.run(job, state, monitor, checkpoints, watch, _upgrade_of(problem))
    if not _is_finite(rule):
        raise loop.diverged("The weights", job.steps)
    return rule


def _validated(
    validate: Callable[[Model], dict[str, Any]], problem: Problem, rule: Rule
) -> dict[str, Any]:
    return validate(problem.bare_model(rule))


def _upgrade_of(problem: Problem) -> loop.Upgrade | None:
    if problem.plan.method is not residual.METHOD:
        return None
    return functools.partial(stored.residual_state, problem.kit.structure)


def _first_state(key: Array, problem: Problem) -> Any:
    return problem.trainer.init(key, problem.started(key))


def _is_finite(tree: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
