"""A workdir belongs to one run: it records what the run is, and refuses to go on with another."""

import contextlib
import importlib.metadata
import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flax import traverse_util

import fairjax
from fairjax._runtime import folders, hosts, outputs, storage
from fairjax.errors import InputError, note

CHECKPOINTS, LOG = "checkpoints", "log.jsonl"

_LIBRARIES = (
    *("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "ott-jax"),
    *("numpy", "scipy", "scikit-learn", "numba", "pandas"),
)


@contextlib.contextmanager
def claim(
    folder: storage.PathLike,
    config: Mapping[str, Any],
    inputs: Mapping[str, Any],
    results: Sequence[str] = (),
    overwrite: bool = False,
    chosen: Sequence[str] = (),
) -> Iterator[None]:
    """Holds a folder for a run, which is new or the very run that the folder has.

    Args:
        folder: The workdir.
        config: The run's settings, for config.json.
        inputs: All else that its result depends on, such as a description of the data.
        results: What the run will write there, besides checkpoints.
        overwrite: Remove any earlier run first.
        chosen: The fields, named with dots, whose values were defaults. `chosen_earlier` gives
            them back, so that a run still resumes after the defaults have changed.
    """
    folder, names = Path(folder), (CHECKPOINTS, *results)
    run = json.loads(json.dumps({"config": config, "inputs": inputs}))
    hosts.check_same(json.dumps(run, sort_keys=True), "config or data")

    def enter() -> None:
        held.enter_context(holding(folder, names))
        earlier = None
        if overwrite:
            folders.remove(folder, names)
        elif not (folder / "run.json").exists():
            outputs.check_replaceable(folder, names, overwrite)
        elif any(folders.holds_anything(folder / name) for name in names):
            earlier = storage.read_document(folder / "run.json", "run")
            _check_unchanged(folder, earlier, run)
        record(folder, **run, chosen=chosen, earlier=earlier)

    with contextlib.ExitStack() as held:
        hosts.on_first(enter)
        yield


def chosen_earlier(folder: storage.PathLike | None) -> dict[str, Any]:
    """The part of a config that the defaults chose for the run in this folder, if it has one."""

    def read() -> dict[str, Any]:
        if folder is None or not any(Path(folder).glob("[ct]*/[0-9]*")):  # Checkpoints or trials.
            return {}
        path = Path(folder, "run.json")
        run = storage.read_document(path, "run") if path.is_file() else {"config": {}, "chosen": []}
        fields = traverse_util.flatten_dict(run["config"], sep=".")
        return traverse_util.unflatten_dict({name: fields[name] for name in run["chosen"]}, sep=".")

    return hosts.on_first(read)


@contextlib.contextmanager
def holding(folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Holds a workdir in which a run may write these names without harm to anyone's files."""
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
    """Writes config.json, and run.json with the library versions and devices as well."""
    versions = {"fairjax": fairjax.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    set_up = {"versions": versions, "devices": hosts.describe()}
    history = [*earlier.get("earlier_set_ups", [])] if earlier else []
    if earlier and (changes := _differences(old := {k: earlier.get(k) for k in set_up}, set_up)):
        note(f"The run goes on, but may round differently: {'; '.join(changes)}.")
        history.append(old)
    content = {"config": config, "chosen": chosen, "inputs": inputs, **set_up}
    content["earlier_set_ups"] = history
    with folders.staged(folder) as stage:
        storage.write_json(stage / "run.json", storage.header("run") | content)
        storage.write_json(stage / "config.json", config)


def _check_unchanged(folder: Path, earlier: Mapping[str, Any], run: Mapping[str, Any]) -> None:
    old, new = (traverse_util.flatten_dict(each["config"], sep=".") for each in (earlier, run))
    # A field that only one of them has is one that the other does not read.
    names = [n for n in old | new if (n in old and n in new) or n.startswith("parts.")]
    changes = _differences(*({"config": {n: own.get(n) for n in names}} for own in (old, new)))
    changes += _differences(earlier.get("inputs", {}), run["inputs"])
    if changes:
        more = f"; and {len(changes) - 8} more" if changes[8:] else ""
        raise InputError(
            f"{folder} holds a different run: {'; '.join(changes[:8])}{more}. Undo the change to "
            "go on with it, choose another workdir, or pass --overwrite to start again."
        )
    if "parts" in run["config"]:
        note(
            f"The run in {folder} goes on, and knows your own parts by name only. If their code or "
            "numbers have changed, choose another workdir."
        )


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    old, new = (traverse_util.flatten_dict(dict(tree), sep=".") for tree in (before, after))
    return [
        f"{name} was {old.get(name, 'absent')}, and is now {new.get(name, 'absent')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
