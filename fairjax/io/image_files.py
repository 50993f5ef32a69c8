"""Finds pictures in files: in `group/[label/]file` folders, in archives, or named in a table."""

import collections
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from fairjax.errors import InputError, listing, note
from fairjax.images import decoding, sources
from fairjax.images.lazy import LazyImages
from fairjax.io.text import is_hidden
from fairjax.schema.cells import Cells, Type
from fairjax.schema.table import Table

# A file in an archive: its path there, and a function that reads it until the next one is taken.
_Member = tuple[PurePosixPath, Callable[[], bytes]]

_SPLIT_NAME = re.compile(
    r"(?i)(\w+[-_ ])?(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval|holdout)"
    r"([-_ ]?(set|data|\d+))?"
)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SAMPLE_ROWS = 1000


class Pictures(NamedTuple):
    """The pictures of a folder, in order of path.

    Attributes:
        x: [n, height, width, channels] pixels as uint8, which are decoded when they are indexed.
        groups: [n] the names of their top folders, or None if they lie in no subfolder.
        labels: [n] the names of their innermost folders, or None if those are the groups.
        files: Their paths within the folder.
    """

    x: LazyImages
    groups: np.ndarray | None
    labels: np.ndarray | None
    files: list[str]


def read_pictures(folder: str | Path, *, ranges: decoding.Ranges | None = None) -> Pictures:
    """Opens a folder of any size whose pictures lie at [SPLIT/][GROUP/[.../LABEL/]]FILE.

    Args:
        folder: The folder. Top folders such as `train` and `test` only split the set.
        ranges: The values of black and white in pictures of over 8 bits; by default their extremes.

    Returns:
        The pictures, whose `x` and `groups` are arguments for `fair.fit`.

    Raises:
        InputError: If there is no picture, one is damaged, or they lie at different depths.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check the name.")
    files = list_folder(folder)
    group_level = depth_of_splits(files)
    num_subfolders = len(files[0]) - group_level - 1
    if num_subfolders > 2 or (num_subfolders and group_level):
        example = files[0]
        label = f", and {example[-2]!r} its label" if num_subfolders > 1 else ""
        note(f"In {'/'.join(example)}, {example[group_level]!r} is the picture's group{label}.")
    return Pictures(
        x=sources.of_files([folder.joinpath(*parts) for parts in files], ranges),
        groups=np.array([parts[group_level] for parts in files]) if num_subfolders else None,
        labels=np.array([parts[-2] for parts in files]) if num_subfolders > 1 else None,
        files=["/".join(parts) for parts in files],
    )


def list_folder(folder: Path) -> list[tuple[str, ...]]:
    """Lists the pictures under a folder, with a note of the files that are skipped.

    Args:
        folder: The folder.

    Returns:
        The parts of each picture's path within the folder, sorted. All have equally many parts.

    Raises:
        InputError: If there is no picture that can be opened, or they lie at different depths.
    """
    picture_files = []
    other_files = []
    unsupported: collections.Counter[str] = collections.Counter()
    for parts in sorted(path.relative_to(folder).parts for path in _walk(folder)):
        name = parts[-1].lower()
        if name.endswith(decoding.SUFFIXES):
            picture_files.append(parts)
        elif Path(name).suffix in decoding.UNSUPPORTED:
            unsupported[decoding.UNSUPPORTED[Path(name).suffix]] += 1
        else:
            other_files.append("/".join(parts))

    if unsupported:
        counts = ", ".join(
            f"{count} in {file_format}" for file_format, count in unsupported.items()
        )
        remedy = "Convert them to JPEG or PNG."
        if not picture_files:
            raise InputError(f"No picture in {folder} can be opened ({counts}). {remedy}")
        note(f"{folder}: skipped the pictures that can't be opened ({counts}). {remedy}")
    if not picture_files:
        raise InputError(
            f"{folder} holds no pictures ({', '.join(decoding.SUFFIXES)}). Give a folder of "
            "group/file or group/label/file pictures, or a table."
        )
    if other_files:
        note(
            f"{folder}: skipped {len(other_files)} file(s) that are no pictures: "
            f"{listing(other_files, 3)}."
        )

    shallowest = min(picture_files, key=len)
    deepest = max(picture_files, key=len)
    if len(shallowest) != len(deepest):
        raise InputError(
            f"In {folder}, {'/'.join(shallowest)} and {'/'.join(deepest)} lie at different depths. "
            "Lay all pictures out as group/file, or all as group/label/file."
        )
    return picture_files


def depth_of_splits(files: Sequence[tuple[str, ...]]) -> int:
    """Counts the levels of folders, above the groups, that only split the data.

    Args:
        files: The parts of each picture's path, as `list_folder` gives them.

    Returns:
        1 if all top folders have names such as `train` and `test`, and otherwise 0.
    """
    has_folders = len(files[0]) > 1
    top_folders = {parts[0] for parts in files}
    return int(has_folders and all(_SPLIT_NAME.fullmatch(name) for name in top_folders))


def holds_paths(table: Table, name: str) -> bool:
    """Whether most of the first cells in the column `name` end in the suffix of a picture."""
    cells = Cells(table.frame[name].head(_SAMPLE_ROWS))
    if cells.usual_type != Type.TEXT:
        return False
    suffixes = (*decoding.SUFFIXES, *decoding.UNSUPPORTED)
    is_path = [text.lower().endswith(suffixes) for text in cells.distinct.texts.to_pylist()]
    path_count = cells.distinct.counts @ is_path
    return bool(path_count > len(cells) / 2)


def paths_in(table: Table, name: str, folder: str | Path | None = None) -> list[Path]:
    """Finds the files that a column names.

    Args:
        table: The table.
        name: The column of paths, written with slashes or backslashes.
        folder: Where relative paths start. By default that is the table's folder, or the current
            folder if the first file is only there.

    Returns:
        The file of each row.

    Raises:
        InputError: If the folder or any file does not exist.
    """
    written_paths = table.texts(name).tolist()
    relative_paths = [path.replace("\\", "/") for path in written_paths]
    base = _base_folder(Path(str(table)).parent, relative_paths[0], folder)
    paths = [base / path for path in relative_paths]
    for row, path in enumerate(paths):
        if not path.is_file():
            raise InputError(
                f"{table.where(row)}: there is no file {written_paths[row]!r} in {base}. Name the "
                "pictures' folder with --pictures-in, mend the path, or remove the row."
            )
    return paths


def _base_folder(table_folder: Path, first_path: str, folder: str | Path | None) -> Path:
    """The folder from which a table's relative paths start. See `paths_in`."""
    if folder is None:
        is_only_here = Path(first_path).is_file() and not (table_folder / first_path).is_file()
        return Path() if is_only_here else table_folder
    base = Path(folder) if Path(folder).is_dir() else table_folder / folder
    if not base.is_dir():
        raise InputError(f"There is no folder {folder}. Check the name after --pictures-in.")
    return base


def read_files(folder: Path, wanted: Callable[[PurePosixPath], bool]) -> dict[PurePosixPath, bytes]:
    """Reads files under a folder, and in its zip and tar archives, without unpacking to the disk.

    An archive's files have the paths that unpacking it in place would give them, so an archive
    left beside its contents changes nothing.

    Args:
        folder: The folder.
        wanted: Whether to read a file, by its path within the folder.

    Returns:
        The content of each wanted file by its path within the folder, in order of path.

    Raises:
        InputError: If a file or an archive is damaged.
    """
    packed_files = {}
    loose_files = {}
    for path in sorted(_walk(folder)):
        relative_path = PurePosixPath(path.relative_to(folder).as_posix())
        try:
            if path.name.lower().endswith(_ARCHIVE_SUFFIXES):
                list_members = _zip_members if path.suffix.lower() == ".zip" else _tar_members
                for member_path, read in list_members(path):
                    unpacked_path = relative_path.parent / member_path
                    if not is_hidden(member_path) and wanted(unpacked_path):
                        packed_files[unpacked_path] = read()
            elif wanted(relative_path):
                loose_files[relative_path] = path.read_bytes()
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise InputError(
                f"{path} is cut off or damaged: {cause}. Replace it with a fresh copy."
            ) from None
    return dict(sorted((packed_files | loose_files).items()))


def _walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files under a folder, without hidden ones. Links are followed, but not in a circle."""
    if folder.resolve() in ancestors:
        return
    for path in folder.iterdir():
        if is_hidden(PurePosixPath(path.name)):
            continue
        if path.is_dir():
            yield from _walk(path, ancestors | {folder.resolve()})
        else:
            yield path


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as file:
                    yield PurePosixPath(member.filename.replace("\\", "/")), file.read


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file:
                yield PurePosixPath(member.name), file.read
        # tarfile takes an archive that is cut off between two members for a whole one.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end marker")
