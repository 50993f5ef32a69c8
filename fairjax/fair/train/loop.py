"""The loop around any trainer: it logs, saves, resumes, and stops in good order."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from fairjax import migrate
from fairjax._runtime import hosts
from fairjax.errors import DivergenceError, note
from fairjax.fair.train import sharding
from fairjax.fair.train.checkpoints import Checkpoint, Checkpoints
from fairjax.fair.train.sharding import Job
from fairjax.fair.trainer import Losses, State

_CHECKPOINTS_IN_A_RUN = 10
_STEPS_AHEAD = 3  # How far the progress bar and a stream may run ahead of the devices.

Log = Callable[[dict[str, Any]], None]
Upgrade = Callable[[Checkpoint, State], State]


def run(
    job: Job,
    initial: State,
    monitor: "Monitor",
    checkpoints: Checkpoints | None,
    validate: Callable[[Any], dict[str, Any]] | None = None,
    upgrade: Upgrade | None = None,
) -> Any:
    """Trains from the newest checkpoint, or else from the beginning.

    Args:
        job: The trainer and its arguments, on their devices.
        initial: The state at step 0.
        monitor: Takes each step's losses.
        checkpoints: Where to save, and to go on from.
        validate: Turns a `Rule` into figures for the log.
        upgrade: Reads a checkpoint of an earlier format, if the method's state has changed since.

    Returns:
        The trainer's `Rule` on the host, with an axis of trials if the job has one.
    """
    saved = checkpoints.newest() if checkpoints else None
    first = saved.step if saved else 0
    if saved:
        monitor.recall(saved.log)
    if saved and upgrade and saved.version < migrate.VERSIONS["checkpoint"]:
        initial = upgrade(saved, initial)
        saved = None  # The state now stands in for it.
    like = sharding.shape_at(job, initial, first)
    arrays = saved.arrays(like) if saved else sharding.arrays_of(initial)
    state = sharding.put(arrays, like, job.sharding)

    steps = job.steps
    save_every = max(steps // _CHECKPOINTS_IN_A_RUN, 1)
    # Hosts must agree on a stop, and so wait for each other. They ask only when they wait anyway.
    ask_every = 1 if job.sharding.is_fully_addressable else monitor.log_every

    def keep(done: int, state: State, checkpoints: Checkpoints) -> None:
        due = done % save_every == 0 or done == steps
        stop = (due or done % ask_every == 0) and hosts.largest(max(signals, default=0))
        if due or stop:
            checkpoints.save(done, sharding.arrays_of(state), monitor.memory())
        if stop:
            monitor.close()
            note(f"Saved step {done} of {steps}. Start the same run again to go on.")
            raise _stop(stop)

    with _deferred_signals(checkpoints is not None) as signals, job.batches(first) as batches:
        for start, phase in sharding.starts(job.trainer):
            if start >= first:
                state = job.enter(phase, state)
            for done in range(max(start, first) + 1, start + phase.steps + 1):
                state, losses = job.step(phase, state, next(batches))
                monitor.add(phase.name, losses)
                is_due = done % save_every == 0 and phase.name == job.trainer.phases[-1].name
                if validate and is_due:
                    monitor.add_validation(validate, hosts.fetch(job.finish(state)))
                if checkpoints:
                    keep(done, state, checkpoints)
        if checkpoints and (stop := hosts.largest(max(signals, default=0))):
            raise _stop(stop)
    return hosts.fetch(job.finish(state))


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def _deferred_signals(wanted: bool) -> Iterator[list[int]]:
    """Lists each Ctrl-C and SIGTERM in place of acting on it. Only the main thread can."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if wanted and is_main else ()
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


class Monitor:
    """Lets the devices run idle only at log points, between phases, and for a checkpoint.

    A single run that diverges is stopped. A trial is only marked, so that the others go on.

    Attributes:
        diverged_at: For each trial, the first step whose loss was not finite, or 0.
    """

    def __init__(self, job: Job, log_every: int, title: str | None, log: Log | None) -> None:
        """With a `title`, which may be empty, the first host shows a progress bar on stderr."""
        self._job, self.log_every, self._log = job, log_every, log
        hidden = title is None or not hosts.is_first()
        steps = job.steps
        self._bar = tqdm(desc=title, total=steps, disable=hidden, unit="step", mininterval=1)
        self.diverged_at = np.zeros(job.key.shape, int)
        self._on_device: list[Losses] = []
        self._unlogged: list[dict[str, Any]] = []
        self._records: list[dict[str, Any]] = []
        self._phase, self._done = "", 0

    def add(self, phase: str, losses: Losses) -> None:
        """Takes one step's losses."""
        if phase != self._phase:
            self._flush()
        self._phase = phase
        self._on_device.append(losses)
        self._done += 1
        # The steps that it does not wait for keep the devices busy, and each holds a batch.
        if self._job.stream or not self._bar.disable:
            jax.block_until_ready(self._on_device[:-_STEPS_AHEAD][-1:])
        self._bar.update()
        if self._done % self.log_every == 0 or self._done == self._job.steps:
            self._flush()

    def add_validation(self, validate: Callable[[Any], dict[str, Any]], fitted: Any) -> None:
        """Logs the figures of a model that has not diverged."""
        self._fetch()
        self._record({"step": self._done, "validation": validate(fitted)})

    def memory(self) -> dict[str, Any]:
        """Returns all that it has seen, as plain JSON."""
        self._fetch()
        return {
            "step": self._done,
            "phase": self._phase,
            "records": self._records,
            "unlogged": self._unlogged,
            "diverged_at": self.diverged_at.tolist(),
        }

    def recall(self, memory: dict[str, Any]) -> None:
        """Goes on from a `memory`. The log hears its records again, and so ends up whole."""
        self._done, self._phase = memory["step"], memory["phase"]
        self._unlogged, self.diverged_at = [*memory["unlogged"]], np.array(memory["diverged_at"])
        self._bar.initial = self._bar.last_print_n = self._bar.n = self._done
        if not self._bar.disable:
            self._bar.write(f"Resuming from step {self._done}.", file=sys.stderr)
        for record in memory["records"]:
            self._record(record)

    def close(self) -> None:
        """Ends the progress bar's line."""
        self._bar.close()

    def _fetch(self) -> None:
        steps, self._on_device = hosts.fetch(self._on_device), []
        for step, losses in enumerate(steps, self._done - len(steps) + 1):
            broken = ~np.isfinite([*losses.values()])
            if broken.any() and not self._job.has_trials:
                names = (name for name, is_broken in zip(losses, broken, strict=True) if is_broken)
                raise diverged(f"The loss ({', '.join(names)})", step)
            first_time = broken.any(0) & (self.diverged_at == 0)
            self.diverged_at = np.where(first_time, step, self.diverged_at)
            if not self._job.has_trials:
                self._unlogged.append({name: float(value) for name, value in losses.items()})

    def _flush(self) -> None:
        self._fetch()
        if steps := self._unlogged:
            # A checkpoint of an earlier release may lack a name.
            names = sorted(steps[-1])
            means = {name: float(np.mean([s[name] for s in steps if name in s])) for name in names}
            self._bar.set_postfix(phase=self._phase, loss=means["loss"], refresh=False)
            self._record({"step": self._done, "phase": self._phase, **means})
        self._unlogged = []

    def _record(self, record: dict[str, Any]) -> None:
        self._records.append(record)
        if self._log:
            self._log(dict(record))


def diverged(what: str, step: int) -> DivergenceError:
    """Returns the error for numbers that stopped being finite."""
    return DivergenceError(
        f"{what} became NaN or infinite at step {step}, so training stopped. Lower "
        "config.learning_rate or the loss weights."
    )
