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

# The entries of each kind of result.
TREE = ("linkage.csv", "nodes.csv", "tree.nwk", folders.SEAL, "dendrogram.png", "tree.html")
HELD_OUT = "held_out.csv"
PROFILES = "profiles.csv"
OUTCOMES = "outcomes.csv"
REVIEW = "review.csv"
CLUSTERS = (
    "assignments.csv",
    "metrics.json",
    "report.html",
    "model",
    "log.jsonl",
    PROFILES,
    HELD_OUT,
    OUTCOMES,
    REVIEW,
)
AUDIT = ("metrics.json", "report.html", OUTCOMES)
PUBLISHED = (*TREE[:-1], "model", "verdict.json", "scorecard.csv", PROFILES, "report.html")
TOPIC_LIST = "topics.csv"
TOPICS = (*TREE, "model", TOPIC_LIST, "report.html")
DEMO = ("cluster", "table", "tree")
MODEL = ("model.json", "weights.safetensors")

# The columns of a file of assignments.
ASSIGNED = ("row", "cluster", "confidence")
NAME = "name"  # Of the cluster, if the model has names.
REASONS = ("reason_1", "reason_2", "reason_3")
PROBABILITY = "p_{}"  # Of each cluster.

_MANIFEST = ".fairjax.manifest"
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # What looking at a folder leaves in it.
# Without a manifest, each of these JSON files vouches for the files beside it whose names match.
_WRITTEN_WITH = {
    folders.SEAL: "|".join(TREE),
    "model.json": "|".join(MODEL),
    "metrics.json": "|".join([*CLUSTERS, "clusters.png"]),
    "run.json": r"run\.json|(chosen_)?config\.json|(validation_)?metrics\.json|log\.jsonl"
    r"|results\.(csv|json|md)|\w+\.png|checkpoints|trials|cells|tensorboard|predictions\.csv",
}
# A file that is vouched for must also hold the pattern of its name, or else that of its suffix.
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
# The subfolders of a workdir, and the names of their entries. Checkpoints and trials go by their
# numbers, and a reproduction's runs by a digest.
_WORKDIR_FOLDERS = ("checkpoints", "trials", "cells", "tensorboard")
_WORKDIR_ENTRY = r"\d+|\w+-[0-9a-f]{16}\.json|\.\w+\.part|events\.out\.tfevents\..*"
_QUERY_OPENING = (
    rb"(-- .*\n)*(SELECT s\.\*, CASE .*\n)?"
    rb"SELECT t\.\*, \(\n  (WITH cells|SELECT CASE WHEN blank)"
)


@contextlib.contextmanager
def writing(
    folder: PathLike, names: Sequence[str], overwrite: bool, private: bool = False
) -> Iterator[Path]:
    """Holds a folder while a command works, and then puts its result there.

    Args:
        folder: Gets the whole result if the block succeeds, and else stays as it was.
        names: The names of the result's entries.
        overwrite: Whether an earlier result may go. Where it or the new one is private, all of
            it goes, and otherwise only the entries of these names.
        private: Whether the result is a private release.

    Yields:
        An empty folder to write the result in.

    Raises:
        InputError: If the result would replace what it may not, or if a private result and one
            that is not would lie together.
    """
    folder = Path(folder)
    if not private:
        check_not_in_private(folder.resolve().parent)
    with folders.held(folder):
        was_private = is_private(folder)
        earlier = list(names)
        if was_private:
            earlier += TREE
            if (folder / "verdict.json").exists():
                earlier += PUBLISHED
            if TOPIC_LIST in _json(folder / _MANIFEST):
                earlier += TOPICS
        if private:
            earlier += [name for name in _present(folder, CLUSTERS) if is_ours(folder / name)]
        check_replaceable(folder, earlier, overwrite)
        if private and (exposed := exposing(folder, earlier)):
            raise InputError(
                f"{folder} holds {listing(exposed)}, from a run that is not private. Move "
                "that away, or give the private tree a folder of its own."
            )
        displaced = _present(folder, earlier)
        with _staged(folder, displaced, unseal=was_private and not private) as stage:
            yield stage
            # Someone may have saved a file of their own here in the meantime.
            check_replaceable(folder, set(names) - set(displaced), overwrite=True)
        removed = [name for name in displaced if name not in names]
        if removed:
            note(f"Removed the earlier result's {listing(removed)} too.")
        if private:
            others = [path.name for path in contents(folder) if path.name not in names]
            if others:
                note(f"{folder} also holds {listing(others)}, which {folders.SEAL} does not cover.")


@contextlib.contextmanager
def saving(folder: PathLike, names: Sequence[str]) -> Iterator[Path]:
    """Saves the result of a library call. It replaces a result of its kind, and removes no other.

    Args:
        folder: Gets the whole result if the block succeeds, and else stays as it was.
        names: The names of the result's entries.

    Yields:
        An empty folder to write the result in.

    Raises:
        InputError: If the result would replace a file that fairjax did not write.
    """
    folder = Path(folder)
    with folders.held(folder):
        check_replaceable(folder, names, overwrite=True)
        with _staged(folder, names) as stage:
            yield stage
        if is_private(folder) and (exposed := exposing(folder, TREE)):
            note(f"{folder} is marked private, but {listing(exposed)} in it is not.")


@contextlib.contextmanager
def amending(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Replaces some entries of a result, all or none.

    Args:
        folder: The result. It is held while the block reads it.
        names: The entries that must be as fairjax wrote them. The block checks any others.

    Yields:
        An empty folder to write the new entries in.
    """
    with folders.held(folder):
        check_replaceable(folder, names, overwrite=True)
        with _staged(folder, ()) as stage:
            yield stage


def check_file(path: Path, overwrite: bool, is_alike: Callable[[Path], bool]) -> None:
    """Checks that a command may write a single file to a path.

    Args:
        path: Where the file is to go.
        overwrite: Whether an earlier file of the same kind, or an empty one, may be replaced.
        is_alike: Tells whether an existing file is of the same kind.

    Raises:
        InputError: If the path is taken, can't be written, or is in a private folder.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    folders.check_writable(path.parent)
    folders.restore(path.parent)
    check_not_in_private(path.resolve().parent)
    if path.exists() and (path.stat().st_size or not overwrite):
        if not is_alike(path):
            raise _foreign_error(path.parent, [path.name])
        if not overwrite:
            raise _taken_error(path.parent, [path.name])


def is_query(path: Path) -> bool:
    """Tells whether a file is a query from `fairjax export`."""
    return bool(re.match(_QUERY_OPENING, path.read_bytes()))


def is_schema(path: Path) -> bool:
    """Tells whether a file is a schema from `fairjax schema`."""
    return _json(path).get("format") == "fairjax schema"


def check_replaceable(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Checks that entries of a folder are absent, or may be replaced.

    Args:
        folder: The output folder.
        names: The names of the entries.
        overwrite: Whether entries that fairjax wrote may be replaced. No others ever may.

    Raises:
        InputError: If an entry has to stay.
    """
    taken = _present(folder, names)
    foreign = [name for name in taken if not is_ours(folder / name)]
    if foreign:
        raise _foreign_error(folder, foreign)
    if taken and not overwrite:
        raise _taken_error(folder, taken)


def check_not_in_private(folder: Path) -> None:
    """Refuses to put what is not private in or just under a folder that is marked so."""
    for place in (folder, folder.parent):
        if is_private(place):
            raise InputError(
                f"{place} is marked private, and this result would not be. Choose a place "
                "outside it."
            )


def exposing(folder: Path, besides: Iterable[str]) -> list[str]:
    """Finds results that are not private, in a folder or up to two levels under it.

    Args:
        folder: The folder to search.
        besides: The names of entries to pass over.

    Returns:
        The sorted names of the folder's entries that are, or hold, such a result of fairjax.
    """
    files = [path for path in contents(folder) if path.is_file()]
    for depth in ("*", "*/*"):
        for name in _WRITTEN_WITH:
            files += [
                path for path in folder.glob(f"{depth}/{name}") if not is_private(path.parent)
            ]
    entries = {path.relative_to(folder).parts[0] for path in files if is_ours(path)}
    return sorted(entries - set(besides))


def is_ours(path: Path) -> bool:
    """Tells whether a file, or all that a folder holds, is as a release of fairjax wrote it."""
    if path.is_symlink():
        return False
    if path.name in _WORKDIR_FOLDERS and _is_vouched_for(path):
        return all(re.fullmatch(_WORKDIR_ENTRY, entry.name) for entry in contents(path))
    if path.is_dir():
        return all(map(is_ours, contents(path)))
    hashes = _json(path.with_name(_MANIFEST))
    if path.name in hashes:
        return hashes[path.name] == _hash(path)
    if path.suffix == ".csv" and path.name not in _SIGNATURES:
        findings = _json(path.with_name("metrics.json"))
        return are_assignments(path, findings.get("kept") or ())
    signature = _SIGNATURES.get(path.name) or _SIGNATURES.get(path.suffix, b"")
    if not (_is_vouched_for(path) and re.search(signature, path.read_bytes())):
        return False
    return path.name != "nodes.csv" or _names_the_leaves(path)


def are_assignments(path: Path, kept: Sequence[str] | None = ()) -> bool:
    """Tells whether a file holds the assignments of `cluster` or `predict`, and nothing more.

    Args:
        path: The file.
        kept: The columns that `--keep` copied into it. Any other column is one that a user has
            added. None allows all columns.

    Returns:
        Whether its header is that of such a file.
    """
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        first_line = file.readline(1 << 16).replace("\0", "")
    header = next(csv.reader([first_line]), [])
    if tuple(header[:3]) != ASSIGNED:
        return False
    probabilities = map(PROBABILITY.format, range(len(header)))
    return kept is None or set(header[3:]) <= {"file", NAME, *REASONS, *probabilities, *kept}


def is_private(folder: Path) -> bool:
    """Tells whether a folder is marked as safe to publish."""
    seal = _json(folder / folders.SEAL)
    return seal.get("format") == "fairjax tree" and seal.get("private") is True


def contents(folder: Path) -> list[Path]:
    """Lists a folder's entries, less locks, manifests, scratch folders and `_LITTER`."""
    entries = sorted(folder.iterdir())
    return [path for path in entries if path.name not in _LITTER and not folders.is_scratch(path)]


@contextlib.contextmanager
def _staged(folder: Path, displaced: Sequence[str], unseal: bool = False) -> Iterator[Path]:
    """`folders.staged`, which also lists the new files in the manifest of each of their folders."""
    with folders.staged(folder, displaced, unseal) as stage:
        yield stage
        earlier = _json(folder / _MANIFEST)
        staying = {name: digest for name, digest in earlier.items() if name not in displaced}
        for place in (stage, *(path for path in stage.rglob("*") if path.is_dir())):
            hashes = {path.name: _hash(path) for path in contents(place) if path.is_file()}
            if place == stage:
                hashes = staying | hashes
            (place / _MANIFEST).write_text(json.dumps(hashes))


def _is_vouched_for(path: Path) -> bool:
    """Whether a JSON file of fairjax's lies beside this entry, and is written with such entries."""
    for name, pattern in _WRITTEN_WITH.items():
        if re.fullmatch(pattern, path.name):
            document = _json(path.with_name(name))
            # metrics.json names no format, and is known by one of its keys.
            if "empty_cells" in document or "fairjax " in str(document.get("format")):
                return True
    return False


def _names_the_leaves(nodes: Path) -> bool:
    """Whether the first names in nodes.csv are in the tree beside it, if there is one.

    A user's own list of nodes has the same header, and so is told apart by its names.
    """
    newick = nodes.with_name("tree.nwk")
    if not newick.is_file():
        return True
    tree = newick.read_text("utf-8", "replace")
    first_words = re.findall(r"(?m)^\W*(\w+)", nodes.read_text("utf-8", "replace"))
    return all(word in tree for word in first_words[1:21])


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json(path: Path) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if the path holds no such thing."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if os.path.lexists(folder / name)]


def _foreign_error(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} already holds {', '.join(names)}, which fairjax did not write, or which has "
        "been changed since. Not even --overwrite replaces that: move it, or choose another place."
    )


def _taken_error(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} already holds {', '.join(names)}. Choose another place, or pass --overwrite to "
        "replace the earlier result."
    )
