"""Atomic, versioned files."""

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairjax.errors import InputError

PathLike = str | os.PathLike[str]

# Text that a spreadsheet would run, after any apostrophes that guard it. A number is harmless.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)\s*[=+\-@\t\r]")
_SCRATCH = ".fairjax-"


class NewerFormatError(InputError):
    """A file is whole, but from a later release."""


def cache_dir(name: str) -> Path:
    """A folder for files that can be made again: under $FAIRJAX_CACHE_DIR or ~/.cache/fairjax."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairjax"
    return Path(os.environ.get("FAIRJAX_CACHE_DIR") or default) / name


def check_destination(folder: PathLike, names: Iterable[str], overwrite: bool) -> None:
    """Refuses, before the work is done, a folder that could not take the named results."""
    folder = Path(folder)
    nearest = _nearest_existing(folder)
    if not nearest.is_dir():
        raise InputError(f"Can't write to {folder}: {nearest} is a file. Choose another place.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Can't write to {folder}: permission denied. Choose another place.")
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. "
            "Choose another place, or pass --overwrite to replace the earlier result."
        )


@contextlib.contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """Yields an empty folder whose contents move into `folder` if the block succeeds.

    Entries of the same names are replaced and all others stay. After a failure `folder` is as
    it was, or still absent.
    """
    folder = Path(folder)
    # Renames are atomic only within one file system, so stage as near the target as possible.
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=_nearest_existing(folder)))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        old.mkdir()
        yield new
        _flush(new)
        if folder.exists():
            _swap_entries(new, folder, old)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            new.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Removes any entries of these names. None is ever seen half removed."""
    for name in names:
        if os.path.lexists(folder / name):
            scratch = folder / f"{_SCRATCH}removed-{name}"
            _delete(scratch)
            _delete((folder / name).rename(scratch))


def remove_leftovers(folder: Path) -> None:
    """Removes what a killed process was staging in a folder that no other is writing to."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        _delete(scratch)


def holds_anything(path: Path) -> bool:
    """Whether this is a file, or a folder with more in it than leftovers."""
    return path.is_file() or any(not entry.name.startswith(_SCRATCH) for entry in path.glob("*"))


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _swap_entries(new: Path, folder: Path, old: Path) -> None:
    names = sorted(entry.name for entry in new.iterdir())
    # All old entries leave before any new one arrives, so two results are never seen mixed.
    moves = [(folder / name, old / name) for name in names if os.path.lexists(folder / name)]
    moves += [(new / name, folder / name) for name in names]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Writes strict JSON: a NaN is an error, never a bare token that other tools reject."""
    text = json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes a UTF-8 table with Unix line ends."""
    with path.open("w", encoding="utf-8", newline="") as file:
        plain = csv.writer(file, lineterminator="\n")
        quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        plain.writerow(header)
        for row in rows:
            # With these line ends, the csv module would leave a carriage return unquoted.
            has_return = any(isinstance(cell, str) and "\r" in cell for cell in row)
            (quoted if has_return else plain).writerow(row)


def as_plain_text(cell: str) -> str:
    """Text with an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return "'" * bool(_FORMULA.match(cell)) + cell


def from_plain_text(cell: str) -> str:
    """The inverse of `as_plain_text`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def digest(*arrays: Any) -> str:
    """The SHA-256 of NumPy arrays' types, shapes and values."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()


def format_header(kind: str, version: int) -> dict[str, Any]:
    """The keys by which `read_versioned_json` knows a file."""
    return {"format": kind, "format_version": version}


def read_versioned_json(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Reads a JSON file that carries the `format_header` of `kind`, up to version `newest`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{path.parent} holds no {path.name}. Name the folder that the {kind} was saved to."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}. Restore it from a copy.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or content.get("format") != kind:
        raise InputError(f"{path} does not describe a {kind}. Check the folder's name.")
    if version > newest:
        raise NewerFormatError(
            f"{path} has format version {version}, and this fairjax reads up to {newest}. "
            "Upgrade fairjax."
        )
    return content
