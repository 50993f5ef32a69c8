"""Reads rows and their groups from an .npz archive."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from fairjax import limits
from fairjax._runtime import storage
from fairjax.errors import InputError
from fairjax.images import lazy
from fairjax.metrics import categories

# Before a member's content: 26 bytes, and the lengths of a name and of extra fields, which follow.
_ZIP_HEADER = struct.Struct("<26xHH")
_KEYS = ("x", "groups", "labels")
_HOW_TO_SAVE = "Save it with np.savez(path, x=..., groups=...) and, if you have them, labels=..."


def read_npz(
    path: storage.PathLike, *, need_groups: bool = True
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Reads `x`, `groups` and `labels` from a NumPy archive, whatever the case of their names.

    Args:
        path: The archive.
        need_groups: Whether to refuse an archive that has no `groups`.

    Returns:
        The [n, ...] rows, their groups and their [n] labels, as stored. The groups or the labels
        are None if the archive lacks them. Many images that are stored uncompressed are a memmap.

    Raises:
        InputError: If the file is damaged, lacks an array or holds pickled objects, or the groups
            or labels don't fit the rows.
    """
    path = Path(path)
    arrays, stored_names = _load(path)
    required = ("x", "groups") if need_groups else ("x",)
    for key in required:
        if key not in arrays or np.ndim(arrays[key]) == 0:
            raise InputError(f"{path} has no array {key!r}, only {stored_names}. {_HOW_TO_SAVE}")

    # The codes are not needed here. Encoding checks the values, in messages that name the file.
    if "groups" in arrays:
        categories.encode_groups(arrays["groups"], len(arrays["x"]), f"groups in {path}")
    if "labels" in arrays:
        categories.encode(arrays["labels"], f"labels in {path}", len(arrays["x"]))
    return arrays["x"], arrays.get("groups"), arrays.get("labels")


def _load(path: Path) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays that an archive has of `_KEYS`, and the names of all its arrays."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the name.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut off, or is not an .npz archive. {_HOW_TO_SAVE}")
    try:
        with np.load(path, allow_pickle=False) as archive:
            members = {m.filename.removesuffix(".npy"): m for m in archive.zip.infolist()}
            name_by_key = {name.lower(): name for name in sorted(members)}
            wanted = {key: name_by_key[key] for key in _KEYS if key in name_by_key}
            arrays = {}
            if "x" in wanted and (images := _mapped(path, members[wanted["x"]])) is not None:
                arrays["x"] = images
                del wanted["x"]
            size = sum(members[name].file_size for name in wanted.values())
            limits.check("bytes", size, f"Unpacked, {path}")
            arrays |= {key: archive[name] for key, name in wanted.items()}
    except InputError:  # It is a ValueError, which the next clause would reword.
        raise
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are unsafe to load. Save numbers or strings: "
                "array.astype(str) converts text."
            ) from None
        raise InputError(f"{path} is damaged: {error}. Save or copy it again.") from None
    return arrays, list(name_by_key.values())


def _mapped(path: Path, member: zipfile.ZipInfo) -> np.ndarray | None:
    """A large member that holds images as a memmap, which NumPy offers only for a lone .npy."""
    if member.compress_type != zipfile.ZIP_STORED or member.file_size <= lazy.MOST_IN_MEMORY:
        return None
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        if np.lib.format.read_magic(file) != (1, 0):
            return None
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if len(shape) < 3 or is_fortran or dtype.hasobject:
            return None
        return np.memmap(path, dtype, "r", file.tell(), shape)
