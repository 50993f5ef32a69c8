"""Checkpoints on disk: an orbax tree and checkpoint.json, in a folder named after the step.

It holds a state's arrays in order, so it takes any method and any optimizer. What they are is told
by the trainer, when the run goes on.
"""

import errno
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from fairjax import migrate
from fairjax._runtime import folders, hosts, storage
from fairjax.errors import FairjaxError, InputError, note

_KEPT = 3
_SLACK_BYTES = 1 << 16  # For orbax's own files.


class Checkpoint(NamedTuple):
    """A run after some steps.

    Attributes:
        step: The number of steps.
        tree: Its state's arrays, as orbax restored them.
        log: What its monitor remembers.
        version: Of its format.
    """

    step: int
    tree: dict[str, Any]
    log: dict[str, Any]
    version: int

    def arrays(self, like: Any) -> list[np.ndarray]:
        """Returns the arrays in the order of the leaves of a state of the right form."""
        arrays = migrate.checkpoint_arrays(self.version, self.tree, like)
        for place, leaf in enumerate(jax.tree.leaves(like)):
            if not leaf.size:
                arrays.insert(place, np.zeros(leaf.shape, leaf.dtype))
        return arrays


class Checkpoints:
    """The checkpoints of one run. Only the first host reads and writes them.

    Attributes:
        resumed_from_step: The step that `newest` found, or 0.
    """

    def __init__(self, folder: storage.PathLike, trials: list[int] | None = None) -> None:
        """In a sweep, `trials` tells which trials' checkpoints these are."""
        self._folder = Path(folder).absolute()
        self._trials = trials
        self.resumed_from_step = 0

    def newest(self) -> Checkpoint | None:
        """Returns the latest checkpoint that is whole, if there is one."""
        if (stored := hosts.on_first(self._read_newest)) is None:
            return None
        self.resumed_from_step = stored["step"]
        return Checkpoint(stored["step"], stored["tree"], stored["log"], stored["format_version"])

    def save(self, step: int, arrays: list[np.ndarray], log: dict[str, Any]) -> None:
        """Adds a checkpoint, whole or not at all, and only then removes the oldest.

        Args:
            step: The number of steps so far.
            arrays: The leaves of the state.
            log: What the monitor remembers.
        """
        hosts.on_first(lambda: self._write(step, arrays, log))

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

    def _write(self, step: int, arrays: list[np.ndarray], log: dict[str, Any]) -> None:
        leaves = [leaf for leaf in arrays if leaf.size]  # Orbax takes no empty array.
        tree = {f"{index:06}": leaf for index, leaf in enumerate(leaves)}
        about = storage.header("checkpoint") | {"step": step, "trials": self._trials}
        about |= {"sha256": storage.digest(*leaves), "log": log}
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
