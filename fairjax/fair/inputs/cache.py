"""A frozen network's results on disk, so that another seed, split or method reuses them."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fairjax._runtime import storage
from fairjax.errors import note

_FILE = "features-2.sqlite"  # A change in how features are computed needs a new name.


def cached(
    compute: Callable[[list[int]], np.ndarray], contents: Sequence[bytes], fingerprint: bytes
) -> np.ndarray:
    """Computes features only of the inputs that the cache lacks. No input is stored.

    Args:
        compute: From m places among the inputs to their [m, features].
        contents: For each of n inputs, bytes that tell it from any other.
        fingerprint: Stands for all else that the result depends on.

    Returns:
        [n, features] as float32.
    """
    keys = [hashlib.sha256(fingerprint + content).digest() for content in contents]
    rows_by_key = dict(_query("SELECT key, row FROM features WHERE key = ?", zip(keys)))
    if missing := {key: place for place, key in enumerate(keys) if key not in rows_by_key}:
        rows = compute([*missing.values()]).astype("<f4")
        fresh = {key: row.tobytes() for key, row in zip(missing, rows, strict=True)}
        _query("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())
        rows_by_key |= fresh
    return np.stack([np.frombuffer(rows_by_key[key], "<f4") for key in keys])


def _query(statement: str, arguments: Iterable[tuple[bytes, ...]]) -> list[tuple[bytes, bytes]]:
    """All in one transaction. A cache that is full, damaged or read-only only costs time."""
    path = storage.folder("features") / _FILE
    try:
        path.touch(0o600)  # Features can give a text or a face away.
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
            return [row for values in arguments for row in database.execute(statement, values)]
    except (OSError, sqlite3.Error) as error:
        note(f"Features can't be cached in {path} ({error}). Delete it, or free some space.")
        return []
