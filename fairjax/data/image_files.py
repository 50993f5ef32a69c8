"""Pictures in files: in `group/[label/]file` folders, or named in a column of a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairjax import columns, limits
from fairjax.data import archives, pictures
from fairjax.data.table import Table
from fairjax.errors import InputError, note
from fairjax.fair.preprocessing import LazyImages


def open_pictures(paths: Sequence[Path], shape: tuple[int, ...] | None = None) -> LazyImages:
    """Pictures that are decoded a few at a time, to the given shape or else their typical one."""
    limits.check("rows", len(paths), "The set of pictures")
    # This reads every header, so a file that is missing or is no picture is found at once.
    found = [pictures.shape_of(path, path) for path in paths]
    shape = shape or pictures.common_shape(found)
    if shape[2] not in (1, 3):
        raise InputError("The model was trained on arrays with an alpha channel. Give an .npz.")

    def read(row: int) -> np.ndarray:
        return pictures.to_array(pictures.decode(paths[row], paths[row], max(shape[:2])), shape)

    return LazyImages(read, (len(paths), *shape))


def list_folder(folder: Path) -> list[tuple[str, ...]]:
    """The parts of each picture's path within a folder, in order. All are equally deep."""
    files = sorted(path.relative_to(folder).parts for path in archives.walk(folder))
    found = [parts for parts in files if parts[-1].lower().endswith(pictures.SUFFIXES)]
    if not found:
        raise InputError(
            f"{folder} holds no pictures ({', '.join(pictures.SUFFIXES)}). Give a folder of "
            "group/file or group/label/file pictures, or a table."
        )
    if others := sorted({*files} - {*found}):
        names = ("/".join(parts) for parts in others)
        note(
            f"{folder}: skipped {len(others)} file(s) that are no pictures: "
            f"{columns.listed(names, 3)}."
        )
    shallow, deep = min(found, key=len), max(found, key=len)
    if len(shallow) != len(deep):
        raise InputError(
            f"In {folder}, {'/'.join(shallow)} and {'/'.join(deep)} lie at different depths. Lay "
            "all pictures out as group/file, or all as group/label/file."
        )
    return found


def holds_paths(table: Table, name: str) -> bool:
    """Whether most of a column's cells end as the names of pictures do."""
    texts = table.texts(name).head(1000).str.lower()
    return bool(texts.str.endswith(pictures.SUFFIXES).mean() > 0.5) if len(texts) else False


def paths_in(table: Table, name: str) -> list[Path]:
    """A column's files. A relative path starts from the table's folder, or else the current one."""
    written = table.texts(name).tolist()
    for base in (table.path.parent, Path()):
        if (base / written[0].replace("\\", "/")).is_file():
            break
    else:
        base = table.path.parent
    paths = [base / cell.replace("\\", "/") for cell in written]
    for row, path in enumerate(paths):
        if not path.is_file():
            raise InputError(
                f"{table.where(row)}: there is no file {written[row]!r} in {base}. Give the path "
                "from the table's folder, or remove the row."
            )
    return paths
