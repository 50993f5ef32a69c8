"""Computes runs, several at a time, and keeps each result so that none is computed twice."""

import concurrent.futures
import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import joblib
from flax import traverse_util
from tqdm.auto import tqdm

from fairjax._runtime import compiled, folders, storage
from fairjax.errors import FairjaxError

Result = dict[str, Any]


class Run(NamedTuple):
    """A call whose arguments, all plain JSON, decide its result."""

    function: Callable[..., Result]
    arguments: dict[str, Any]


class Store:
    """A folder with one file for each finished run."""

    def __init__(
        self,
        folder: Path,
        workers: int,
        set_up: Callable[[], None] | None = None,
        usual: Mapping[str, Any] | None = None,
    ) -> None:
        """Opens a store, whose folder need not exist yet.

        Args:
            folder: Holds the results.
            workers: How many processes compute runs. A single worker computes in this process.
            set_up: Called before each run, in the process that computes it.
            usual: The arguments' usual values. An argument with its usual value counts as absent,
                so a run that was stored before a setting existed is still found.
        """
        self._folder = folder
        self._workers = workers
        self._set_up = set_up
        self._usual = _flat(usual or {})

    def __contains__(self, run: Run) -> bool:
        return self._path(run).exists()

    def __getitem__(self, run: Run) -> Result:
        return storage.read_document(self._path(run), "cell")["result"]

    def name(self, run: Run) -> str:
        """Names a run by a hash of its arguments, so no changed setting meets an old result."""
        return self._name(run.function.__name__, run.arguments)

    def _name(self, function: str, arguments: Mapping[str, Any]) -> str:
        usual = self._usual.items()
        unusual = dict(setting for setting in _flat(arguments).items() if setting not in usual)
        digest = hashlib.sha256(json.dumps(unusual, sort_keys=True).encode()).hexdigest()
        return f"{function}-{digest[:16]}"

    @functools.cached_property
    def _stored(self) -> dict[str, Path]:
        """The files, by the names that their runs have today."""
        paths = {}
        for path in sorted(self._folder.glob("[!.]*-*.json")):
            arguments = storage.read_document(path, "cell")["arguments"]
            paths[self._name(path.stem.rpartition("-")[0], arguments)] = path
        return paths

    def _path(self, run: Run) -> Path:
        name = self.name(run)
        return self._stored.get(name, self._folder / f"{name}.json")

    def fill(self, runs: Iterable[Run], description: str) -> None:
        """Computes and stores the runs that have no result yet.

        Args:
            runs: The runs that are wanted. A run that repeats is computed once.
            description: The label of the progress bar.

        Raises:
            FairjaxError: If a worker was killed. Finished runs are kept.
        """
        distinct = {self.name(run): run for run in runs}.values()
        pending = [(run, self._path(run)) for run in distinct if run not in self]
        if not pending:
            return
        workers = min(self._workers, len(pending))
        done = len(distinct) - len(pending)
        jobs = (joblib.delayed(_compute)(*job, self._set_up) for job in pending)
        finished = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(jobs)
        try:
            list(tqdm(finished, description, len(distinct), initial=done, unit="run"))
        except concurrent.futures.BrokenExecutor:
            raise FairjaxError(
                "A worker was killed, perhaps for lack of memory. Run again with "
                "--config.workers=1; finished runs are kept."
            ) from None


def _flat(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as JSON would give them back, with dotted names for nested ones."""
    return traverse_util.flatten_dict(json.loads(json.dumps(arguments)), sep=".")


def _compute(run: Run, path: Path, set_up: Callable[[], None] | None) -> None:
    if set_up:
        set_up()
    compiled.make_room()
    start = time.perf_counter()
    result = run.function(**run.arguments)
    result["seconds"] = time.perf_counter() - start
    content = {"arguments": run.arguments, "result": result}
    with folders.staged_file(path) as staged:
        storage.write_json(staged, storage.header("cell") | content)
