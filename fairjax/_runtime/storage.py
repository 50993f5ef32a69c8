"""The files that results are made of, and folders for files that can be made again."""

import atexit
import csv
import functools
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import platformdirs

from fairjax import migrate
from fairjax.errors import InputError

PathLike = str | os.PathLike[str]

# Text that a spreadsheet would run, after any apostrophes that guard it. A number is harmless.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)\s*[=+\-@\t\r]")


class NewerFormatError(InputError):
    """A file is whole, but from a later release."""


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
    """Puts an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_plain_text(cell: str) -> str:
    """Removes the apostrophe that `as_plain_text` may have added."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def digest(*arrays: Any) -> str:
    """Gives the SHA-256 of NumPy arrays' types, shapes and values."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()


def header(kind: str) -> dict[str, Any]:
    """Gives the keys that mark a JSON file as of a kind in `migrate.VERSIONS`."""
    return {"format": f"fairjax {kind}", "format_version": migrate.VERSIONS[kind]}


def read_document(path: Path, kind: str) -> dict[str, Any]:
    """Reads a JSON file that has the `header` of this or an earlier release.

    Args:
        path: The file.
        kind: The kind that it must be of: a key of `migrate.VERSIONS`.

    Returns:
        The file's content, migrated to the current format.

    Raises:
        NewerFormatError: If a later release wrote the file.
        InputError: If the file is absent, damaged or of another kind.
    """
    name, newest = header(kind).values()
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{path.parent} holds no {path.name}. Name the folder that the {name} was saved to."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}. Restore it from a copy.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or content.get("format") != name:
        raise InputError(f"{path} does not describe a {name}. Check the folder's name.")
    if version > newest:
        raise NewerFormatError(
            f"{path} has format version {version}, and this fairjax reads up to {newest}. "
            "Upgrade fairjax."
        )
    try:
        return migrate.migrate(kind, content)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error!r}. Restore it from a copy.") from None


def lasting(name: str) -> Path | None:
    """Makes a cache folder that lasts between runs.

    Args:
        name: The folder's name, under $FAIRJAX_CACHE_DIR or else the user's cache.

    Returns:
        The folder, or None if it can't be written.
    """
    root = os.environ.get("FAIRJAX_CACHE_DIR") or platformdirs.user_cache_dir("fairjax")
    path = Path(root, name)
    return path if is_writable(path) else None


def folder(name: str) -> Path:
    """Gives a `lasting` cache folder if one can be written, and else a `temporary` one."""
    return lasting(name) or temporary(name)


@functools.cache
def temporary(name: str) -> Path:
    """Gives a folder for this name that is removed when the process ends."""
    path = tempfile.mkdtemp(prefix=f"fairjax-{name}-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def is_writable(path: Path) -> bool:
    """Makes a folder if need be, and tells whether it takes new files."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(path, os.W_OK)
