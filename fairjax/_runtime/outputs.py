"""What a command may replace in its output folder, and what may lie beside a private tree.

A result comes with a manifest of its files' hashes, and only a file that still has its hash is ever
removed. A workdir, and a folder of a release that wrote no manifest, are known by a JSON file.
"""

import contextlib
import csv
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fairjax._runtime import folders
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, listing, note

TREE = ("linkage.csv", "nodes.csv", "tree.nwk", folders.SEAL, "dendrogram.png", "tree.html")
HELD_OUT, PROFILES = "held_out.csv", "profiles.csv"
CLUSTERS = (
    "assignments.csv",
    "metrics.json",
    "report.html",
    "model",
    "log.jsonl",
    PROFILES,
    HELD_OUT,
)
AUDIT = ("metrics.json", "report.html")
PUBLISHED = (*TREE[:-1], "model", "verdict.json", "scorecard.csv", PROFILES, "report.html")
DEMO = ("cluster", "table", "tree")
MODEL = ("model.json", "weights.safetensors")

ASSIGNED, REASONS = ("row", "cluster", "confidence"), ("reason_1", "reason_2", "reason_3")

_MANIFEST = ".fairjax.manifest"
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # What looking at a folder leaves in it.
# Without a manifest, each of these files vouches for the names that it was written with.
_WRITTEN_WITH = {
    folders.SEAL: "|".join(TREE),
    "model.json": "|".join(MODEL),
    "metrics.json": "|".join([*CLUSTERS, "clusters.png"]),
    "run.json": r"run\.json|(chosen_)?config\.json|(validation_)?metrics\.json|log\.jsonl"
    r"|results\.(csv|json|md)|\w+\.png|checkpoints|trials|cells|tensorboard|predictions\.csv",
}
# And a file of such a name, or with such a suffix, must hold this.
_SIGNATURES = {
    "linkage.csv": rb"\Aleft,right,height,size\n",
    "nodes.csv": rb"\Anode(,cluster)?(,component)?\n",
    PROFILES: rb"\Acluster,name,column,value,",
    HELD_OUT: rb"\Arow\n",
    "results.csv": rb"\A(trial|method,epsilon,draw),",
    "predictions.csv": rb"\Arow,split,cluster,confidence\n",
    "log.jsonl": rb'\A(\{"step": |\Z)',
    "metrics.json": rb'"confidence_auc_gap"',
    ".html": rb"<footer>Made by fairjax ",
    ".png": rb"Matplotlib",
}


@contextlib.contextmanager
def writing(
    folder: PathLike, names: Sequence[str], overwrite: bool, private: bool = False
) -> Iterator[Path]:
    """Holds a folder while a command works, and yields where to put the result.

    Args:
        folder: Gets the whole result if the block succeeds, and else stays as it was.
        names: The result's entries.
        overwrite: Whether an earlier result may go. Where it or the new one is private, all of
            it goes, and otherwise only the entries of these names.
        private: Whether the result is a private release.
    """
    folder = Path(folder)
    if not private:
        check_not_in_private(folder.resolve().parent)
    with folders.held(folder):
        was_private = is_private(folder)
        earlier = [*names, *(TREE if was_private else ())]
        earlier += PUBLISHED if was_private and (folder / "verdict.json").exists() else ()
        if private:
            earlier += [name for name in _present(folder, CLUSTERS) if is_ours(folder / name)]
        check_replaceable(folder, earlier, overwrite)
        if private and (exposed := exposing(folder, earlier)):
            raise InputError(
                f"{folder} holds {listing(exposed)}, from a run that is not private. Move "
                "that away, or give the private tree a folder of its own."
            )
        before = _present(folder, earlier)
        with _staged(folder, before, unseal=was_private and not private) as stage:
            yield stage
            # Someone may have saved a file of their own here in the meantime.
            check_replaceable(folder, {*names} - {*before}, overwrite=True)
        if gone := [name for name in before if name not in names]:
            note(f"Removed the earlier result's {listing(gone)} too.")
        if private and (own := [p.name for p in contents(folder) if p.name not in names]):
            note(f"{folder} also holds {listing(own)}, which {folders.SEAL} does not cover.")


@contextlib.contextmanager
def saving(folder: PathLike, names: Sequence[str]) -> Iterator[Path]:
    """`writing` for a library call, which replaces its own kind of result and removes no other."""
    folder = Path(folder)
    with folders.held(folder):
        check_replaceable(folder, names, overwrite=True)
        with _staged(folder, names) as stage:
            yield stage
        if is_private(folder) and (exposed := exposing(folder, TREE)):
            note(f"{folder} is marked private, but {listing(exposed)} in it is not.")


def check_file(path: Path, overwrite: bool, is_alike: Callable[[Path], bool]) -> None:
    """Refuses a place for one file. Only a file that `is_alike` may be overwritten."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    folders.check_writable(path.parent)
    folders.restore(path.parent)
    check_not_in_private(path.resolve().parent)
    if path.exists() and (path.stat().st_size or not overwrite):
        if not is_alike(path):
            raise _foreign(path.parent, [path.name])
        if not overwrite:
            raise _taken(path.parent, [path.name])


def is_query(path: Path) -> bool:
    """Whether a file is one of `fairjax export`."""
    return bool(
        re.match(
            rb"(-- .*\n)*SELECT t\.\*, \(\n  (WITH cells|SELECT CASE WHEN blank)", path.read_bytes()
        )
    )


def is_schema(path: Path) -> bool:
    """Whether a file is one of `fairjax schema`."""
    return _json(path).get("format") == "fairjax schema"


def check_replaceable(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuses entries of these names, unless fairjax wrote them and they may be overwritten."""
    taken = _present(folder, names)
    if foreign := [name for name in taken if not is_ours(folder / name)]:
        raise _foreign(folder, foreign)
    if taken and not overwrite:
        raise _taken(folder, taken)


def check_not_in_private(folder: Path) -> None:
    """Refuses to put what is not private in or just under a folder that is marked so."""
    for place in (folder, folder.parent):
        if is_private(place):
            raise InputError(
                f"{place} is marked private, and this result would not be. Choose a place "
                "outside it."
            )


def exposing(folder: Path, besides: Iterable[str]) -> list[str]:
    """What fairjax has written in a folder, or two levels under it, that is no private tree."""
    skipped = {*besides}
    files = [path for path in contents(folder) if path.is_file()]
    patterns = (f"{depth}/{sign}" for depth in ("*", "*/*") for sign in _WRITTEN_WITH)
    inner = [p for each in patterns for p in folder.glob(each) if not is_private(p.parent)]
    found = {path.relative_to(folder).parts[0] for path in files + inner if is_ours(path)}
    return sorted(found - skipped)


def is_ours(path: Path) -> bool:
    """Whether an entry is as some release wrote it; for a folder, all that is in it."""
    if path.is_symlink():
        return False
    if path.name in ("checkpoints", "trials", "cells", "tensorboard") and _is_vouched_for(path):
        # Checkpoints and trials go by their numbers, and a reproduction's runs by a digest.
        pattern = r"\d+|\w+-[0-9a-f]{16}\.json|\.\w+\.part|events\.out\.tfevents\..*"
        return all(re.fullmatch(pattern, entry.name) for entry in contents(path))
    if path.is_dir():
        return all(map(is_ours, contents(path)))
    hashes = _json(path.with_name(_MANIFEST))
    if path.name in hashes:
        return hashes[path.name] == _hash(path)
    if path.suffix == ".csv" and path.name not in _SIGNATURES:
        return are_assignments(path, _json(path.with_name("metrics.json")).get("kept") or ())
    signature = _SIGNATURES.get(path.name) or _SIGNATURES.get(path.suffix, b"")
    if not (_is_vouched_for(path) and re.search(signature, path.read_bytes())):
        return False
    return path.name != "nodes.csv" or _names_the_leaves(path)


def are_assignments(path: Path, kept: Sequence[str] | None = ()) -> bool:
    """Whether a file is the assignments of `cluster` or `predict`, with no other kept columns.

    Any other column is one that a user has added. `None` allows all.
    """
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header = next(csv.reader([file.readline(1 << 16).replace("\0", "")]), [])
    rest = [name for name in header[3:] if name not in REASONS]
    return tuple(header[:3]) == ASSIGNED and (kept is None or {*rest} <= {"file", *kept})


def is_private(folder: Path) -> bool:
    """Whether a folder is marked as safe to publish."""
    seal = _json(folder / folders.SEAL)
    return seal.get("format") == "fairjax tree" and seal.get("private") is True


def contents(folder: Path) -> list[Path]:
    """A folder's entries, less those that hold nothing of anyone's."""
    entries = sorted(folder.iterdir())
    return [path for path in entries if path.name not in _LITTER and not folders.is_scratch(path)]


@contextlib.contextmanager
def _staged(folder: Path, displaced: Sequence[str], unseal: bool = False) -> Iterator[Path]:
    """`folders.staged`, which also lists the new files in the manifest of each of their folders."""
    with folders.staged(folder, displaced, unseal) as stage:
        yield stage
        kept = {n: h for n, h in _json(folder / _MANIFEST).items() if n not in displaced}
        for place in (stage, *(path for path in stage.rglob("*") if path.is_dir())):
            hashes = {path.name: _hash(path) for path in contents(place) if path.is_file()}
            (place / _MANIFEST).write_text(json.dumps(kept | hashes if place == stage else hashes))


def _is_vouched_for(path: Path) -> bool:
    anchors = [name for name, names in _WRITTEN_WITH.items() if re.fullmatch(names, path.name)]
    found = [_json(path.with_name(name)) for name in anchors]
    return any("empty_cells" in own or "fairjax " in str(own.get("format")) for own in found)


def _names_the_leaves(nodes: Path) -> bool:
    """A user's own list of nodes has the same header, and so is told apart by its names."""
    newick = nodes.with_name("tree.nwk")
    tree = newick.read_text("utf-8", "replace") if newick.is_file() else None
    words = re.findall(r"(?m)^\W*(\w+)", nodes.read_text("utf-8", "replace"))[1:21]
    return tree is None or all(word in tree for word in words)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if os.path.lexists(folder / name)]


def _foreign(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} already holds {', '.join(names)}, which fairjax did not write, or which has "
        "been changed since. Not even --overwrite replaces that: move it, or choose another place."
    )


def _taken(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} already holds {', '.join(names)}. Choose another place, or pass --overwrite to "
        "replace the earlier result."
    )
