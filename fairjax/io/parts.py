"""Reads a long table a part at a time, so that memory does not grow with its length.

Every part of a text file goes through the reader of whole files, behind the file's first rows. So
each gets the same header, and the same rules.
"""

import dataclasses
import gzip
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

from fairjax.errors import InputError
from fairjax.io import delimited, formats, json_records, layout, parquet, tables, text
from fairjax.io.rows import Rows
from fairjax.schema import containers
from fairjax.schema.declared import Declared
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table

PART_BYTES = 1 << 23

_BYTES_A_CELL = 8
_HEAD_ROWS = ROWS_AS_EVIDENCE + 200  # All that the search for a header looks at.


def open_in_parts(path: Path, declared: Declared) -> Iterator[Table]:
    """Reads a table's cells, as `tables.open_table` does.

    Args:
        path: CSV and JSON Lines, which may be gzipped, and Parquet come in parts, and may have any
            length. A small file, another format, or text in UTF-16 comes whole.
        declared: The user's flags.

    Yields:
        Tables of one row or more, in the file's order.

    Raises:
        InputError: If the file can't be read as a table, or has no rows.
    """
    spelling = tables.spelling_of(declared)
    is_read = False
    for table in _parts(path, declared.encoding):
        if not table.frame.empty:
            is_read = True
            yield dataclasses.replace(table, **spelling)
    if not is_read:
        yield tables.open_table(path, declared)


def _parts(path: Path, encoding: str | None) -> Iterator[Table]:
    """The parts of a long table, or nothing if it is to be read whole."""
    if path.is_dir() or (path.is_file() and parquet.is_parquet(path)):
        batches = parquet.batches(path, PART_BYTES // _BYTES_A_CELL)
        return _numbered(Table.of(containers.from_arrow(batch), path) for batch in batches)
    blocks = _blocks(path) if path.is_file() else iter(())
    first_two = list(itertools.islice(blocks, 2))
    if len(first_two) < 2 or b"\0" in first_two[0]:
        return iter(())
    file_format = formats.detect(first_two[0], path)
    is_array = first_two[0].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    blocks = itertools.chain(first_two, blocks)
    if file_format == "json" and not is_array:
        return _numbered(_of_json(blocks, path, encoding))
    return _of_delimited(blocks, path, encoding) if file_format == "delimited" else iter(())


def _blocks(path: Path) -> Iterator[bytes]:
    """The unpacked content, cut at the ends of lines."""
    with path.open("rb") as packed:
        is_gzipped = packed.peek(2).startswith(text.GZIP_MAGIC)
        file = gzip.GzipFile(fileobj=packed) if is_gzipped else packed
        try:
            while block := file.read(PART_BYTES):
                yield block + file.readline(16 * PART_BYTES)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise text.damaged(path, error) from None


def _numbered(parts: Iterator[Table]) -> Iterator[Table]:
    """Numbers the rows on from one part to the next."""
    start = 0
    for table in parts:
        yield dataclasses.replace(table, frame=table.frame.set_axis(table.frame.index + start))
        start += len(table.frame)


def _of_json(blocks: Iterator[bytes], path: Path, encoding: str | None) -> Iterator[Table]:
    first_line = 1
    names: dict[str, None] = {}
    for block in blocks:
        lines = tables.decode_without_guessing(block, path, encoding)
        table = Table.of(json_records.read(lines, path, first_line), path)
        names |= dict.fromkeys(table.frame)  # A record may leave out the keys that it lacks.
        yield dataclasses.replace(table, frame=table.frame.reindex(columns=[*names]))
        first_line += lines.count("\n")


def _of_delimited(blocks: Iterator[bytes], path: Path, encoding: str | None) -> Iterator[Table]:
    texts = (text.decode(block, path, encoding) for block in blocks)
    stated_separator, first = delimited.stated_separator(next(texts))
    separator = stated_separator or delimited.guess_separator(first)
    head = pending = Rows.of([])
    names = None
    for rows in itertools.chain(_split(itertools.chain([first], texts), path, separator), [None]):
        pending = pending if rows is None else Rows.merge([pending, rows.drop_empty()])
        # The last rows wait for the next part, since they may turn out to be a footer.
        count = len(pending) if rows is None else len(pending) - layout.TAIL_ROWS
        if rows is not None and count < max(_HEAD_ROWS - len(head), 1):
            continue
        table = tables.of_rows(
            Rows.merge([head, pending[:count]]), path, separator, has_end=rows is None
        )
        if [*table.frame] != (names := names or [*table.frame]):
            raise InputError(
                f"{path}: a column that has no name and is empty at first has values from about "
                f"line {pending.lines[0]} on. Give every column a name."
            )
        yield table.subset(table.frame.index >= pending.lines[0])
        head = head if len(head) else pending[:_HEAD_ROWS]
        pending = pending[count:]


def _split(texts: Iterator[str], path: Path, separator: str) -> Iterator[Rows]:
    """The rows of each text. One that ends within a quoted cell is joined to the next."""
    first_line = 1
    for lines in texts:
        while True:
            try:
                rows = delimited.split(lines, path, separator, first_line)
                break
            except delimited.OpenQuoteError:
                if len(lines) > 8 * PART_BYTES or (more := next(texts, None)) is None:
                    raise
                lines += more
        yield rows
        first_line += lines.count("\n")
