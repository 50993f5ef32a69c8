"""Parquet: one file, or the folder of parts that Spark and Hive write."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairjax import limits
from fairjax.errors import InputError

MAGIC = b"PAR1"


def read(content: bytes, path: Path, row_limit: str = "rows") -> pa.Table:
    """The columns with the types that the file gives them. `row_limit` is what rows count as."""
    from pyarrow import parquet

    with _explained(path):
        file = parquet.ParquetFile(pa.BufferReader(content))
        _check_size([file.metadata], path, row_limit)
        return file.read()


def parts_in(folder: Path) -> list[Path]:
    """The Parquet files in a folder, and in subfolders such as `year=2024`."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(("_", "."))]
    below = [
        part for path in entries if "=" in path.name and path.is_dir() for part in parts_in(path)
    ]
    named = (path for path in entries if path.suffix.lower() in (".parquet", ".pq", ""))
    return [path for path in named if path.is_file() and _is_part(path)] + below


def _is_part(path: Path) -> bool:
    """Hive gives its parts no suffix."""
    with path.open("rb") as file:
        return bool(path.suffix) or file.read(len(MAGIC)) == MAGIC


def read_folder(folder: Path) -> pa.Table:
    """The rows of all parts, in order of path, with a column for each key such as `year=2024`."""
    from pyarrow import dataset

    if not (parts := [*map(str, parts_in(folder))]):
        raise InputError(f"{folder} is a folder with no Parquet parts. Name a table's file.")
    where = {"format": "parquet", "partition_base_dir": str(folder)}
    with _explained(folder):
        first = dataset.dataset(parts, partitioning="hive", **where)
        fragments = [*first.get_fragments()]
        _check_size([fragment.metadata for fragment in fragments], folder, "rows")
        # By default the first part's types would be forced on the others.
        schema = pa.unify_schemas([first.schema, *(part.physical_schema for part in fragments)])
        return dataset.dataset(parts, schema, partitioning="hive", **where).to_table()


def _check_size(parts: Sequence[Any], path: Path, row_limit: str) -> None:
    rows, width = sum(part.num_rows for part in parts), max(part.num_columns for part in parts)
    limits.check(row_limit, rows, path)
    limits.check("columns", width, path)
    limits.check("cells", rows * width, path)
    groups = (part.row_group(index) for part in parts for index in range(part.num_row_groups))
    limits.check("bytes", sum(group.total_byte_size for group in groups), f"Unpacked, {path}")


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        fault = (
            "has parts that differ, or are damaged" if path.is_dir() else "is cut off or damaged"
        )
        raise InputError(f"{path} {fault}: {cause}. Save it again.") from None
