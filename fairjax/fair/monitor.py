"""Watches a trainer's losses: the progress bar, the log, and the stop on a loss that diverges."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm.auto import tqdm

from fairjax.errors import DivergenceError

Log = Callable[[dict[str, Any]], None]
Report = Callable[[str, dict[str, Array]], None]  # Takes one step's phase and losses.


class Monitor:
    """A `Report` that waits for the device only at log points and between phases."""

    def __init__(self, bar: tqdm, log_every: int, log: Log | None) -> None:
        self._bar, self._log_every, self._log = bar, log_every, log
        self._pending: list[dict[str, Array]] = []
        self._phase, self._done = "", 0

    def __call__(self, phase: str, losses: dict[str, Array]) -> None:
        if phase != self._phase:
            self._flush()
        self._phase = phase
        self._pending.append(losses)
        self._done += 1
        if self._done % self._log_every == 0 or self._done == self._bar.total:
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        steps, self._pending = jax.device_get(self._pending), []
        for step, losses in enumerate(steps, self._done - len(steps) + 1):
            if broken := [name for name, value in losses.items() if not np.isfinite(value)]:
                raise diverged(f"The loss ({', '.join(broken)})", step)
        means = {name: float(np.mean([s[name] for s in steps], dtype=float)) for name in steps[0]}
        self._bar.set_postfix(phase=self._phase, loss=means["loss"], refresh=False)
        self._bar.update(len(steps))
        if self._log:
            self._log({"step": self._done, "phase": self._phase, **means})


def diverged(what: str, step: int) -> DivergenceError:
    """The error for numbers that stopped being finite."""
    return DivergenceError(
        f"{what} became NaN or infinite at step {step}, so training stopped. Lower "
        "config.learning_rate or the loss weights."
    )
