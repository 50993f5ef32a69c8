"""A workdir belongs to one run: it records what the run is, and refuses to go on with another."""

import contextlib
import importlib.metadata
import json
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flax import traverse_util

import fairjax
from fairjax import migrate
from fairjax._runtime import folders, hosts, outputs, storage
from fairjax.errors import InputError, note

CHECKPOINTS = "checkpoints"
LOG = "log.jsonl"

_LIBRARIES = (
    *("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "ott-jax"),
    *("numpy", "scipy", "scikit-learn", "numba", "pandas"),
)
_MOST_CHANGES_LISTED = 8


@contextlib.contextmanager
def claim(
    folder: storage.PathLike,
    config: Mapping[str, Any],
    inputs: Mapping[str, Any],
    results: Sequence[str] = (),
    overwrite: bool = False,
    chosen: Sequence[str] = (),
) -> Iterator[None]:
    """Holds a workdir, to start a run there or to resume the same run.

    Args:
        folder: The workdir.
        config: The run's settings, for config.json.
        inputs: All else that its result depends on, such as a description of the data.
        results: What the run will write there, besides checkpoints.
        overwrite: Remove any earlier run first.
        chosen: The fields, named with dots, whose values were defaults. `chosen_earlier` gives
            them back, so that a run still resumes after the defaults have changed.

    Yields:
        Nothing. The first host holds the folder for the block.

    Raises:
        InputError: If the folder holds a different run, or files that fairjax did not write.
    """
    folder = Path(folder)
    names = (CHECKPOINTS, *results)
    # After a trip through JSON, the run compares equal to one that was read from run.json.
    run = json.loads(json.dumps({"config": config, "inputs": inputs}))
    hosts.check_same(json.dumps(run, sort_keys=True), "config or data")

    def enter() -> None:
        stack.enter_context(holding(folder, names))
        earlier = None
        if overwrite:
            folders.remove(folder, names)
        elif not (folder / "run.json").exists():
            outputs.check_replaceable(folder, names, overwrite)
        elif any(folders.holds_anything(folder / name) for name in names):
            earlier = storage.read_document(folder / "run.json", "run")
            _check_unchanged(folder, earlier, run)
        record(folder, **run, chosen=chosen, earlier=earlier)

    with contextlib.ExitStack() as stack:
        hosts.on_first(enter)
        yield


def chosen_earlier(folder: storage.PathLike | None) -> dict[str, Any]:
    """Reads the settings that the defaults chose for an earlier run.

    Args:
        folder: The workdir, or None.

    Returns:
        The nested fields that were `chosen` in `claim`. It is empty if there is no run to resume.
    """

    def read() -> dict[str, Any]:
        if folder is None or not any(Path(folder).glob("[ct]*/[0-9]*")):  # Checkpoints or trials.
            return {}
        path = Path(folder, "run.json")
        if not path.is_file():
            return {}
        run = storage.read_document(path, "run")
        fields = traverse_util.flatten_dict(run["config"], sep=".")
        return traverse_util.unflatten_dict({name: fields[name] for name in run["chosen"]}, sep=".")

    return hosts.on_first(read)


@contextlib.contextmanager
def holding(folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Locks a workdir, and checks that a run can write there without harm to anyone's files.

    Args:
        folder: The workdir.
        names: What the run will write, besides run.json, config.json and the log.

    Yields:
        Nothing. The lock lasts for the block.

    Raises:
        InputError: If the folder is busy or private, or a user's file has one of the names.
    """
    with folders.held(folder):
        outputs.check_not_in_private(folder.resolve())
        outputs.check_replaceable(folder, (*names, "run.json", "config.json", LOG), overwrite=True)
        yield


def record(
    folder: Path,
    config: Mapping[str, Any],
    inputs: Mapping[str, Any],
    chosen: Sequence[str] = (),
    earlier: Mapping[str, Any] | None = None,
) -> None:
    """Writes config.json, and run.json with the library versions and devices as well.

    Args:
        folder: The workdir.
        config: The run's settings.
        inputs: All else that its result depends on.
        chosen: The fields, named with dots, whose values were defaults.
        earlier: The run.json of the run that is being resumed. Any change of versions or devices
            since then is noted, and added to the history.
    """
    versions = {"fairjax": fairjax.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    set_up = {"versions": versions, "devices": hosts.describe()}
    history = []
    if earlier:
        history = list(earlier.get("earlier_set_ups", []))
        earlier_set_up = {key: earlier.get(key) for key in set_up}
        changes = _differences(earlier_set_up, set_up)
        if changes:
            note(f"The run goes on, but may round differently: {'; '.join(changes)}.")
            history.append(earlier_set_up)
    content = {"config": config, "chosen": chosen, "inputs": inputs, **set_up}
    content["earlier_set_ups"] = history
    with folders.staged(folder) as stage:
        storage.write_json(stage / "run.json", storage.header("run") | content)
        storage.write_json(stage / "config.json", config)


def log_to(path: Path) -> Callable[[dict[str, Any]], None] | None:
    """A log that starts the file afresh, and adds a line of JSON for each record."""
    if not hosts.is_first():
        return None
    path.write_bytes(b"")

    def log(record: dict[str, Any]) -> None:
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)

    return log


def _check_unchanged(folder: Path, earlier: Mapping[str, Any], run: Mapping[str, Any]) -> None:
    """Refuses to resume a run whose config or inputs have changed."""
    old = traverse_util.flatten_dict(earlier["config"], sep=".")
    new = traverse_util.flatten_dict(run["config"], sep=".")
    # A field that only one run has is one that the other does not read, unless it names a part.
    shared = old.keys() & new.keys()
    names = [name for name in old | new if name in shared or name.startswith("parts.")]
    changes = _differences(
        {"config": {name: old.get(name) for name in names}},
        {"config": {name: new.get(name) for name in names}},
    )
    changes += _differences(*migrate.comparable_inputs(dict(earlier), run["inputs"]))
    if changes:
        listed = changes[:_MOST_CHANGES_LISTED]
        more = f"; and {len(changes) - len(listed)} more" if len(changes) > len(listed) else ""
        raise InputError(
            f"{folder} holds a different run: {'; '.join(listed)}{more}. Undo the change to "
            "go on with it, choose another workdir, or pass --overwrite to start again."
        )
    if "parts" in run["config"]:
        note(
            f"The run in {folder} goes on, and knows your own parts by name only. If their code or "
            "numbers have changed, choose another workdir."
        )


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """A clause for each leaf that differs between two nested dicts."""
    old = traverse_util.flatten_dict(dict(before), sep=".")
    new = traverse_util.flatten_dict(dict(after), sep=".")
    return [
        f"{name} was {old.get(name, 'absent')}, and is now {new.get(name, 'absent')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
