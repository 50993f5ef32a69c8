"""Tells by its content whether fairjax wrote a file. A name alone is never enough to delete one."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairjax._runtime import folders, storage

ASSIGNED = ("row", "cluster", "confidence")

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # What looking at a folder leaves in it.
_HEAD_BYTES, _JSON_BYTES = 4096, 1 << 28


def is_ours(path: Path) -> bool:
    """Whether an entry is as some release wrote it; for a folder, all that is in it."""
    try:
        if path.is_symlink():
            return False
        if path.name in _BY_NAME:
            return _BY_NAME[path.name](path)
        if path.is_dir():
            return all(map(is_ours, contents(path)))
        if path.suffix == ".png":
            return _is_figure(path)
        return are_assignments(path)
    except (OSError, ValueError, csv.Error):
        return False


def are_assignments(path: Path, kept: Sequence[str] | None = ()) -> bool:
    """Whether a file is what `cluster` or `predict` wrote of each row, with these kept columns.

    Any other column is one that a user has added. `None` allows all.
    """
    if not path.is_file():
        return False
    lines = io.StringIO(_head(path).decode("utf-8-sig", "replace").replace("\0", ""), newline="")
    header = next(csv.reader(lines), [])
    ours, more = tuple(header[:3]), header[3:]
    return ours == ASSIGNED and (kept is None or more in ([], ["file"], [*kept]))


def is_private(folder: Path) -> bool:
    """Whether a folder is marked as safe to publish."""
    return (
        _has_format(folder / folders.SEAL) and _json(folder / folders.SEAL).get("private") is True
    )


def contents(folder: Path) -> list[Path]:
    """A folder's entries, less those that hold nothing of anyone's."""
    entries = sorted(folder.iterdir())
    return [path for path in entries if path.name not in _LITTER and not folders.is_scratch(path)]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _first_line(path: Path) -> str:
    return _head(path).decode("utf-8-sig", "replace").partition("\n")[0].strip()


def _json(path: Path) -> dict[str, Any]:
    try:
        content = path.stat().st_size < _JSON_BYTES and json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _has_format(path: Path) -> bool:
    return str(_json(path).get("format")).startswith("fairjax ")


def _beside(name: str) -> Callable[[Path], bool]:
    return lambda path: path.is_file() and _has_format(path.with_name(name))


def _are_metrics(path: Path) -> bool:
    return _json(path).keys() >= {"balance_relative", "confidence_auc_gap", "empty_cells"}


def _is_page(path: Path) -> bool:
    return b"<footer>Made by fairjax " in path.read_bytes()


def _is_log(path: Path) -> bool:
    first = _first_line(path)
    return not first or (first.startswith('{"step": ') and '"phase": ' in first)


def _is_figure(path: Path) -> bool:
    """Figures carry no mark of ours, so they go by their names and by the result around them."""
    anchors = {"dendrogram": folders.SEAL, "clusters": "model/model.json"}
    anchor = path.parent / anchors.get(path.stem, "run.json")
    return b"Matplotlib" in _head(path) and _has_format(anchor)


def _is_part_of_tree(path: Path) -> bool:
    """The leaves' names must be those of the same tree."""
    nodes, newick = path.with_name("nodes.csv"), path.with_name("tree.nwk")
    if not _has_format(path.with_name(folders.SEAL)):
        return False
    if not nodes.exists() or not re.fullmatch("node(,cluster)?(,component)?", _first_line(nodes)):
        return path == newick
    if not newick.exists():
        return True
    with nodes.open(encoding="utf-8-sig", newline="") as file:
        names = [storage.from_plain_text(row[0]) for row in csv.reader(file) if row][1:]
    text = newick.read_bytes().decode()
    has_as_many = text.count(",") + 1 == sum(1 + name.count(",") for name in names)
    return has_as_many and all(name.replace("'", "''") in text for name in names[:20])


def _is_kept_work(path: Path) -> bool:
    """Checkpoints and trials go by their numbers, and the runs in cells/ by a digest."""
    names = (entry.name for entry in contents(path))
    is_regular = all(
        re.fullmatch(r"\d+|\w+-[0-9a-f]{16}\.json|\.\w+\.part", name) for name in names
    )
    return is_regular and _has_format(path.with_name("run.json"))


_BY_NAME: dict[str, Callable[[Path], bool]] = {
    **dict.fromkeys((folders.SEAL, "model.json", "run.json", "results.json"), _has_format),
    **dict.fromkeys(("metrics.json", "validation_metrics.json"), _are_metrics),
    **dict.fromkeys(("nodes.csv", "tree.nwk"), _is_part_of_tree),
    **dict.fromkeys(("checkpoints", "trials", "cells"), _is_kept_work),
    **dict.fromkeys(("config.json", "chosen_config.json"), _beside("run.json")),
    "results.md": _beside("results.json"),
    "weights.safetensors": _beside("model.json"),
    "assignments.csv": lambda path: are_assignments(
        path, _json(path.with_name("metrics.json")).get("kept") or ()
    ),
    "held_out.csv": lambda path: (
        _first_line(path) == "row" and _are_metrics(path.with_name("metrics.json"))
    ),
    "linkage.csv": lambda path: _first_line(path) == "left,right,height,size",
    "results.csv": lambda path: (
        _first_line(path).startswith(("trial,", "method,epsilon,draw,"))
        and _has_format(path.with_name("run.json"))
    ),
    **dict.fromkeys(("report.html", "tree.html"), _is_page),
    "log.jsonl": _is_log,
}
