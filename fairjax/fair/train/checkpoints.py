"""Checkpoints on disk: an orbax tree and checkpoint.json, in a folder named after the step.

It holds a state's arrays in order, so it takes any method and any optimizer. What they are is told
by the trainer, when the run goes on.
"""

import errno
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from fairjax import migrate
from fairjax._runtime import folders, hosts, storage
from fairjax.errors import FairjaxError, InputError, note
from fairjax.fair.core.interface import State

_KEPT = 3
_SLACK_BYTES = 1 << 16  # For orbax's own files.


class Checkpoint(NamedTuple):
    """A run after `step` steps: its state's arrays, and what its monitor remembers."""

    step: int
    arrays: list[np.ndarray]
    log: dict[str, Any]


class Checkpoints:
    """The checkpoints of one run. Only the first host reads and writes them.

    Attributes:
        resumed_from_step: The step that `newest` found, or 0.
    """

    def __init__(self, folder: storage.PathLike, trials: list[int] | None = None) -> None:
        """In a sweep, `trials` tells which trials' checkpoints these are."""
        self._folder, self._trials = Path(folder).absolute(), trials
        self.resumed_from_step = 0

    def newest(self, shape_at: Callable[[int], State]) -> Checkpoint | None:
        """The latest that is whole, if any. `shape_at` gives the form of the state at a step."""
        if (found := hosts.on_first(self._read_newest)) is None:
            return None
        step, tree = found["step"], found["tree"]
        arrays = migrate.checkpoint_arrays(found["format_version"], tree, shape_at(step))
        for place, leaf in enumerate(jax.tree.leaves(shape_at(step))):
            if not leaf.size:
                arrays.insert(place, np.zeros(leaf.shape, leaf.dtype))
        self.resumed_from_step = step
        return Checkpoint(step, arrays, found["log"])

    def save(self, checkpoint: Checkpoint) -> None:
        """Adds one, whole or not at all, and only then removes the oldest."""
        hosts.on_first(lambda: self._write(checkpoint))

    def _steps(self) -> list[int]:
        names = (path.name for path in self._folder.glob("*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def _read_newest(self) -> dict[str, Any] | None:
        for step in reversed(self._steps()):
            folder = self._folder / str(step)
            try:
                about = storage.read_document(folder / "checkpoint.json", "checkpoint")
                if about["trials"] != self._trials:
                    continue
                tree = _checkpointer().restore(folder)
                if storage.digest(*jax.tree.leaves(tree)) == about["sha256"]:
                    return about | {"tree": tree}
            except storage.NewerFormatError:
                raise
            except (InputError, OSError, ValueError, KeyError):
                pass
            note(f"The checkpoint {folder} is damaged, so its steps will be taken again.")
        return None

    def _write(self, checkpoint: Checkpoint) -> None:
        # Orbax takes no empty array.
        step, leaves = checkpoint.step, [leaf for leaf in checkpoint.arrays if leaf.size]
        tree = {f"{index:06}": leaf for index, leaf in enumerate(leaves)}
        about = storage.header("checkpoint") | {"step": step, "trials": self._trials}
        about |= {"sha256": storage.digest(*leaves), "log": checkpoint.log}
        try:
            self._folder.mkdir(exist_ok=True)
            folders.tidy(self._folder)
            with folders.staged(self._folder) as stage:
                _check_room(stage, sum(leaf.nbytes for leaf in leaves) + _SLACK_BYTES)
                _checkpointer().save(stage / str(step), tree)
                storage.write_json(stage / str(step) / "checkpoint.json", about)
        except (OSError, ValueError) as error:  # TensorStore raises the second.
            earlier = [other for other in self._steps() if other < step]
            raise FairjaxError(
                f"Can't save step {step} in {self._folder}: "
                f"{getattr(error, 'strerror', None) or error}. Free some space and start the run "
                f"again: it will go on from step {max(earlier, default=0)}."
            ) from None
        so_far = [str(other) for other in self._steps() if other <= step]
        folders.remove(self._folder, so_far[:-_KEPT])


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # Slow to load, and most runs keep no checkpoints.

    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _check_room(folder: Path, size: int) -> None:
    """Meets a full disk or quota here, since orbax's threads would print pages about it."""
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as probe:
            try:
                os.posix_fallocate(probe.fileno(), 0, size)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
