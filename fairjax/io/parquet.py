"""Reads Parquet: one file, or the folder of parts that Spark and Hive write."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairjax import limits
from fairjax.errors import InputError

MAGIC = b"PAR1"


def read(content: bytes, path: Path, row_limit: str = "rows") -> pa.Table:
    """Reads one Parquet file.

    Args:
        content: The file's bytes.
        path: The file, for messages.
        row_limit: The limit that each row counts toward: "rows" or "edges".

    Returns:
        The columns, with the types that the file gives them.

    Raises:
        InputError: If the file is damaged or too large.
    """
    from pyarrow import parquet

    with _as_input_error(path):
        file = parquet.ParquetFile(pa.BufferReader(content))
        _check_size([file.metadata], path, row_limit)
        return file.read()


def read_folder(folder: Path) -> pa.Table:
    """Reads a table that is stored as a folder of Parquet parts.

    Args:
        folder: The folder.

    Returns:
        The rows of all parts, in the order of `parts_in`. Subfolders such as `year=2024` give a
        column for their key.

    Raises:
        InputError: If there are no parts, or they are damaged, too large or of different types.
    """
    with _as_input_error(folder):
        table = _dataset(folder)
        _check_size([fragment.metadata for fragment in table.get_fragments()], folder, "rows")
        return table.to_table()


def batches(path: Path, cells: int) -> Iterator[pa.Table]:
    """Reads a file or a folder of any size, in order, about this many cells at a time."""
    from pyarrow import parquet

    with _as_input_error(path):
        if path.is_dir():
            table = _dataset(path)
            size = max(cells // len(table.schema), 1)
            parts = table.to_batches(batch_size=size, batch_readahead=0, fragment_readahead=0)
        else:
            file = parquet.ParquetFile(path, buffer_size=1 << 20)
            size = max(cells // max(file.metadata.num_columns, 1), 1)
            parts = file.iter_batches(size)
        gathered: list[pa.RecordBatch] = []
        for part in parts:
            gathered.append(part)
            if sum(map(len, gathered)) >= size:
                yield pa.Table.from_batches(gathered)
                gathered = []
        if sum(map(len, gathered)):
            yield pa.Table.from_batches(gathered)


def _dataset(folder: Path) -> Any:
    from pyarrow import dataset

    parts = [str(part) for part in parts_in(folder)]
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet parts. Name a table's file.")
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(folder)}
    discovered = dataset.dataset(parts, **options)
    # By default the first part's types would be forced on the others.
    part_schemas = [fragment.physical_schema for fragment in discovered.get_fragments()]
    return dataset.dataset(parts, pa.unify_schemas([discovered.schema, *part_schemas]), **options)


def parts_in(folder: Path) -> list[Path]:
    """Lists the Parquet files in a folder, and then those in subfolders such as `year=2024`."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(("_", "."))]
    parts = [path for path in entries if _is_part(path)]
    for path in entries:
        if "=" in path.name and path.is_dir():
            parts += parts_in(path)
    return parts


def _is_part(path: Path) -> bool:
    """Whether a path is a Parquet file. Hive gives its parts no suffix, so their bytes tell."""
    if path.suffix.lower() not in (".parquet", ".pq", "") or not path.is_file():
        return False
    return bool(path.suffix) or is_parquet(path)


def is_parquet(path: Path) -> bool:
    """Tells by its first bytes whether a file is Parquet."""
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _check_size(parts: Sequence[Any], path: Path, row_limit: str) -> None:
    """Refuses a table that is too large, by the `FileMetaData` of its parts."""
    row_count = sum(part.num_rows for part in parts)
    width = max(part.num_columns for part in parts)
    limits.check(row_limit, row_count, path)
    limits.check("columns", width, path)
    limits.check("cells", row_count * width, path)
    row_groups = (part.row_group(index) for part in parts for index in range(part.num_row_groups))
    limits.check("bytes", sum(group.total_byte_size for group in row_groups), f"Unpacked, {path}")


@contextlib.contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    """Rewords Arrow's errors for the user."""
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        fault = (
            "has parts that differ, or are damaged" if path.is_dir() else "is cut off or damaged"
        )
        raise InputError(f"{path} {fault}: {cause}. Save it again.") from None
