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


def header(kind: str) -> dict[str, Any]:
    """The keys by which `read_document` knows a file. Its kind is one of `migrate.VERSIONS`."""
    return {"format": f"fairjax {kind}", "format_version": migrate.VERSIONS[kind]}


def read_document(path: Path, kind: str) -> dict[str, Any]:
    """Reads a JSON file that has the `header` of this or an earlier release, in today's form."""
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
    """A folder under $FAIRJAX_CACHE_DIR or the user's cache, or None if none can be written."""
    root = os.environ.get("FAIRJAX_CACHE_DIR") or platformdirs.user_cache_dir("fairjax")
    return Path(root, name) if is_writable(Path(root, name)) else None


def folder(name: str) -> Path:
    """`lasting`, or else a folder that ends with this process."""
    return lasting(name) or passing(name)


@functools.cache
def passing(name: str) -> Path:
    """A folder that ends with this process."""
    path = tempfile.mkdtemp(prefix=f"fairjax-{name}-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def is_writable(path: Path) -> bool:
    """Whether a folder, which this makes if need be, takes new files."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(path, os.W_OK)
