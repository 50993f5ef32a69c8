"""Changes several entries of a folder at once, whatever happens to the process meanwhile.

New entries are made in a scratch folder inside the folder. Writing `plan.json` there commits the
change. If the process dies before that, the next one throws the scratch folder away. If it dies
after that, the next one finishes the swap. A scratch folder holds:

    new/          the entries that are to arrive
    old/          the entries that have left, so that a failed swap can be undone
    plan.json     the names of the entries that leave with nothing in their place
    privacy.json  the folder's seal, while it is taken away
"""

import contextlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError

# The seal says whether a whole folder is private, so it leaves first and arrives last.
SEAL = "privacy.json"

_SCRATCH = ".fairjax-"  # The prefix of scratch folders.
_LOCK = ".fairjax.lock"
_PLAN = "plan.json"

Move = tuple[Path, Path]  # A source and a target.


@contextlib.contextmanager
def held(folder: PathLike) -> Iterator[None]:
    """Keeps other processes out of a folder, and first tidies what a killed one left there.

    Args:
        folder: The folder to lock. If it has to be made, and stays empty, it is removed again.

    Yields:
        Nothing. The lock lasts for the block.

    Raises:
        InputError: If the folder can't be written, or another process holds it.
    """
    folder = Path(folder)
    created = check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _lock(folder) as is_free:
            if not is_free:
                raise InputError(
                    f"Another process is writing to {folder}. Wait for it, or choose another "
                    "place. (The hosts of one launch script need --distributed.)"
                )
            tidy(folder)
            yield
    finally:
        for path in created:
            with contextlib.suppress(OSError):
                path.rmdir()


def check_writable(folder: Path) -> list[Path]:
    """Checks that a folder can be written, or made.

    Args:
        folder: A folder, which need not exist.

    Returns:
        The folders that must be made first, from the innermost out.

    Raises:
        InputError: If a file is in the way, or permission is lacking.
    """
    absent = [path for path in (folder.absolute(), *folder.absolute().parents) if not path.exists()]
    nearest = absent[-1].parent if absent else folder
    if not nearest.is_dir():
        raise InputError(f"Can't write to {folder}: {nearest} is a file. Choose another place.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Can't write to {folder}: permission denied. Choose another place.")
    return absent


@contextlib.contextmanager
def staged(folder: PathLike, displaced: Iterable[str] = (), unseal: bool = False) -> Iterator[Path]:
    """Replaces entries of a folder, all or none.

    Args:
        folder: The folder to change. After a failure it is as it was.
        displaced: Names of more entries that go in the same change.
        unseal: Take the seal away for as long as the new entries lie within the folder.

    Yields:
        An empty folder. If the block succeeds, its contents move into `folder`, and replace any
        entries of the same names.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
    try:
        (scratch / "new").mkdir()
        (scratch / "old").mkdir()
        if unseal:
            (folder / SEAL).rename(scratch / SEAL)
        yield scratch / "new"
        _commit(scratch, displaced)
        moves: list[Move] = []
        try:
            _swap(scratch, moves)
        except BaseException:
            _roll_back(scratch, moves)
            raise
    finally:
        _settle(scratch)


@contextlib.contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Replaces one file, wholly or not at all.

    Args:
        path: The file to write. Its folder is made if need be.

    Yields:
        A temporary path to write to. It takes the place of `path` if the block succeeds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield part
        _flush(part)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def flush_names(folder: Path) -> None:
    """Makes a renaming in a folder outlast a power cut, where the system has a way to."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def tidy(folder: Path) -> None:
    """Finishes or undoes what a killed process was changing, in a folder that no other writes."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        _settle(scratch)


def restore(folder: Path) -> None:
    """Makes a folder whole before it is read. Waits for a swap that is under way."""
    if not folder.exists():  # It may be part of a larger result that is being swapped.
        folder = folder.parent
    while os.access(folder, os.W_OK):
        scratches = list(folder.glob(f"{_SCRATCH}*"))
        if not scratches:
            return
        with _lock(folder) as is_free:
            if is_free:
                tidy(folder)
        if is_free or not any(map(_is_committed, scratches)):
            return
        time.sleep(0.05)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Removes any entries of these names, all or none."""
    present = [name for name in names if os.path.lexists(folder / name)]
    if present:
        with staged(folder, present):
            pass


def holds_anything(path: Path) -> bool:
    """Tells whether a path is a file, or a folder with more in it than leftovers."""
    return path.is_file() or any(not is_scratch(entry) for entry in path.glob("*"))


def is_scratch(path: Path) -> bool:
    """Tells whether a path is a lock, a manifest or a scratch folder."""
    return path.name.startswith((_SCRATCH, ".fairjax."))


def _commit(scratch: Path, displaced: Iterable[str]) -> None:
    """Flushes the new files to disk, and then writes the plan."""
    for path in (scratch / "new").rglob("*"):
        if path.is_file():
            _flush(path)
    leaving = [name for name in displaced if not (scratch / "new" / name).exists()]
    with staged_file(scratch / _PLAN) as part:
        part.write_text(json.dumps(leaving), encoding="utf-8")


def _is_committed(scratch: Path) -> bool:
    # The first release wrote no plan, and began its swap by moving the old entries out.
    return (scratch / _PLAN).exists() or any(scratch.glob("old/*"))


def _swap(scratch: Path, moves: list[Move]) -> None:
    """Finishes a committed change from wherever it stands, and adds each move to `moves`."""

    def move(names: Iterable[str], source: Path, target: Path) -> None:
        for name in names:
            moves.append((source / name, target / name))
            (source / name).rename(target / name)

    folder = scratch.parent
    new = scratch / "new"
    old = scratch / "old"
    plan = scratch / _PLAN
    arriving = sorted(path.name for path in new.glob("*"))
    displaced = json.loads(plan.read_bytes()) if plan.exists() else []
    affected = {*arriving, *displaced}
    leaving = [path.name for path in folder.iterdir() if path.name in affected]
    # All old entries leave before any new one arrives, so two results are never seen mixed.
    move(sorted(leaving, key=lambda name: name != SEAL), folder, old)
    move((name for name in arriving if name != SEAL), new, folder)
    if SEAL in arriving:
        # The earlier result may not be private, so it is gone before the seal says otherwise.
        if not plan.exists():
            _commit(scratch, ())
        if old.exists():
            old.rename(scratch / "gone")
        shutil.rmtree(scratch / "gone", ignore_errors=True)
        move([SEAL], new, folder)


def _roll_back(scratch: Path, moves: list[Move]) -> None:
    """Undoes a failed swap, unless the old entries are gone and it can only go forward."""
    if not (scratch / "old").exists():
        return
    for source, target in reversed(moves):
        if not source.exists():  # The last move may not have been made.
            target.rename(source)
    (scratch / _PLAN).unlink()


def _settle(scratch: Path) -> None:
    """Finishes a change if it was committed, or else drops it, and removes the scratch folder."""
    if _is_committed(scratch):
        _swap(scratch, [])
        (scratch / SEAL).unlink(missing_ok=True)
    elif (scratch / SEAL).exists():
        shutil.rmtree(scratch / "new", ignore_errors=True)
        (scratch / SEAL).rename(scratch.parent / SEAL)
    if scratch.is_dir():
        (scratch / _PLAN).unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Tries to lock a folder, and yields whether it could. The lock ends with the process."""
    lock = filelock.FileLock(folder / _LOCK, blocking=False, mode=0o666)
    try:
        lock.acquire()
    except (filelock.Timeout, PermissionError):
        yield False
        return
    try:
        yield True
    finally:
        with contextlib.suppress(OSError):  # Windows removes it only once it is released.
            (folder / _LOCK).unlink()
        lock.release()
