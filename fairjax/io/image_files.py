"""Pictures in files: in `group/[label/]file` folders, in archives, or named in a table."""

import collections
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.images import LazyImages
from fairjax.io import pictures
from fairjax.io.text import is_hidden
from fairjax.schema.cells import Cells, Type
from fairjax.schema.table import Table

_SPLIT = re.compile(
    r"(?i)(\w+[-_ ])?(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval|holdout)"
    r"([-_ ]?(set|data|\d+))?"
)
_CONVERT = "Convert them to JPEG or PNG."

Wanted = Callable[[PurePosixPath], bool]

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def open_pictures(
    paths: Sequence[Path],
    shape: tuple[int, ...] | None = None,
    ranges: pictures.Ranges | None = None,
) -> LazyImages:
    """Pictures that are decoded a few at a time.

    Args:
        paths: Their files.
        shape: What a model takes. By default, their typical one.
        ranges: What that model took for black and white. By default, their own extremes.
    """
    limits.check("rows", len(paths), "The set of pictures")
    # This reads every header, so a file that is missing or is no picture is found at once.
    headers = [pictures.header_of(path, path) for path in paths]
    if several := [path.name for path, h in zip(paths, headers, strict=True) if h.has_frames]:
        note(f"Only the first frame or page was read of {listing(several, 3)}.")
    known = {} if ranges is None else {**pictures.NOMINAL, **ranges}
    unknown = {header.depth for header in headers if header.depth} - known.keys()
    known |= pictures.ranges_of(paths, headers, unknown, "The set")
    shape = shape or pictures.common_shape([header.shape for header in headers])
    if shape[2] not in (1, 3):
        raise InputError("The model was trained on arrays with an alpha channel. Give an .npz.")

    def read(row: int) -> np.ndarray:
        image = pictures.decode(paths[row], paths[row], max(shape[:2]), known)
        return pictures.to_array(image, shape)

    return LazyImages(read, (len(paths), *shape), known)


def list_folder(folder: Path) -> list[tuple[str, ...]]:
    """The parts of each picture's path within a folder, in order. All are equally deep."""
    files = sorted(path.relative_to(folder).parts for path in walk(folder))
    found = [parts for parts in files if parts[-1].lower().endswith(pictures.SUFFIXES)]
    formats = {parts: pictures.UNOPENED.get(Path(parts[-1]).suffix.lower()) for parts in files}
    unopened = collections.Counter(kind for kind in formats.values() if kind)
    counts = ", ".join(f"{count} in {kind}" for kind, count in unopened.items())
    if unopened and not found:
        raise InputError(f"No picture in {folder} can be opened ({counts}). {_CONVERT}")
    if unopened:
        note(f"{folder}: skipped the pictures that can't be opened ({counts}). {_CONVERT}")
    if not found:
        raise InputError(
            f"{folder} holds no pictures ({', '.join(pictures.SUFFIXES)}). Give a folder of "
            "group/file or group/label/file pictures, or a table."
        )
    if others := sorted({parts for parts in files if not formats[parts]} - {*found}):
        names = ("/".join(parts) for parts in others)
        note(f"{folder}: skipped {len(others)} file(s) that are no pictures: {listing(names, 3)}.")
    shallow, deep = min(found, key=len), max(found, key=len)
    if len(shallow) != len(deep):
        raise InputError(
            f"In {folder}, {'/'.join(shallow)} and {'/'.join(deep)} lie at different depths. Lay "
            "all pictures out as group/file, or all as group/label/file."
        )
    return found


def depth_of_splits(files: Sequence[tuple[str, ...]]) -> int:
    """1 if the first folders are such as `train` and `test`, and else 0."""
    return int(len(files[0]) > 1 and all(map(_SPLIT.fullmatch, {parts[0] for parts in files})))


def holds_paths(table: Table, name: str) -> bool:
    """Whether most of a column's cells end as the names of pictures do."""
    cells = Cells(table.frame[name].head(1000))
    if cells.usual_type != Type.TEXT:
        return False
    texts, suffixes = cells.distinct.texts.to_pylist(), (*pictures.SUFFIXES, *pictures.UNOPENED)
    is_path = [text.lower().endswith(suffixes) for text in texts]
    return bool(cells.distinct.counts @ is_path > len(cells) / 2)


def paths_in(table: Table, name: str, folder: str | Path | None = None) -> list[Path]:
    """A column's files. A relative path starts from `folder`, the table's, or the current one."""
    written, home = table.texts(name).tolist(), Path(str(table)).parent
    first = written[0].replace("\\", "/")
    base = Path() if Path(first).is_file() and not (home / first).is_file() else home
    if folder is not None:
        base = Path(folder) if Path(folder).is_dir() else home / folder
        if not base.is_dir():
            raise InputError(f"There is no folder {folder}. Check the name after --pictures-in.")
    paths = [base / cell.replace("\\", "/") for cell in written]
    for row, path in enumerate(paths):
        if not path.is_file():
            raise InputError(
                f"{table.where(row)}: there is no file {written[row]!r} in {base}. Name the "
                "pictures' folder with --pictures-in, mend the path, or remove the row."
            )
    return paths


def read_files(folder: Path, wanted: Wanted) -> dict[PurePosixPath, bytes]:
    """The wanted files under a folder, in order of path. Nothing is unpacked onto the disk.

    An archive's files have the paths that unpacking it in place would give them, so an archive
    left beside its contents changes nothing.
    """
    packed, loose = {}, {}
    for path in sorted(walk(folder)):
        name = PurePosixPath(path.relative_to(folder).as_posix())
        try:
            if path.name.lower().endswith((".zip", *_TAR_SUFFIXES)):
                members = _zip_members if path.suffix.lower() == ".zip" else _tar_members
                for member, read in members(path):
                    if not is_hidden(member) and wanted(name.parent / member):
                        packed[name.parent / member] = read()
            elif wanted(name):
                loose[name] = path.read_bytes()
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise InputError(
                f"{path} is cut off or damaged: {cause}. Replace it with a fresh copy."
            ) from None
    return dict(sorted((packed | loose).items()))


def walk(folder: Path, _ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files under a folder, through links too, without hidden ones."""
    if folder.resolve() in _ancestors:
        return
    for path in folder.iterdir():
        if is_hidden(PurePosixPath(path.name)):
            continue
        if path.is_dir():
            yield from walk(path, _ancestors | {folder.resolve()})
        else:
            yield path


def _zip_members(path: Path) -> Iterator[tuple[PurePosixPath, Callable[[], bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as file:
                    yield PurePosixPath(member.filename.replace("\\", "/")), file.read


def _tar_members(path: Path) -> Iterator[tuple[PurePosixPath, Callable[[], bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield PurePosixPath(member.name), file.read
        # tarfile takes an archive that is cut off between two members for a whole one.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end marker")
