"""Reads a weighted graph from a table with the columns source, target and weight."""

import codecs
import csv
import io
import math
from pathlib import Path

from fairjax import storage
from fairjax.data import numerals
from fairjax.errors import InputError, suggest
from fairjax.hierarchy.graph import Graph, from_edges

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # Lines that may hold a title or comments.


def read_edge_list(path: storage.PathLike, weight: str = "weight") -> Graph:
    """Reads a CSV with a header, as any spreadsheet saves it. Names stay text, as written.

    Args:
        path: The file. Its columns may come in any order and case, and others are ignored.
        weight: The name of the weights' column.
    """
    path = Path(path)
    lines = io.StringIO(_read_text(path), newline="").readlines()
    start, delimiter, header = _find_header(path, lines)
    columns = [_column(path, header, name) for name in ("source", "target", weight)]

    index: dict[str, int] = {}
    sources, targets, weights = [], [], {}
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if not "".join(row).strip():
                continue
            if len(row) <= max(columns) or "".join(row[len(header) :]).strip():
                raise ValueError(
                    f"it has {len(row)} field(s), and the header has {len(header)}. Complete the "
                    f"row, and quote any value that holds {delimiter!r}"
                )
            source, target, value = (row[column].strip() for column in columns)
            if not (source and target):
                raise ValueError("a node's name is empty. Name both ends, or remove the row")
            sources.append(index.setdefault(source, len(index)))
            targets.append(index.setdefault(target, len(index)))
            weights[start + reader.line_num] = value
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}.") from None
    if not index:
        raise InputError(f"{path} has a header and no edges, so no nodes. Add a row for each edge.")
    return from_edges(list(index), sources, targets, _parse_weights(path, weights))


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the name.") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.removesuffix("\x1a")
    raise InputError(f"{path} is not a text file. Unpack it, or save it as CSV in UTF-8.")


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number from 1, its delimiter, and its names in lower case."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            names = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = [name.strip().lower() for name in names]
            if {"source", "target"} <= set(header):
                return number, delimiter, header
    raise InputError(
        f"{path} has no header that names the columns source and target. Make its first line "
        "source,target,weight."
    )


def _column(path: Path, header: list[str], name: str) -> int:
    name = name.strip().lower()
    if header.count(name) > 1:
        raise InputError(f"{path} has more than one column {name!r}. Rename all but one.")
    if name not in header:
        others = [other for other in header if other not in ("source", "target", "")]
        remedy = f"{suggest(name, others)} Name it with --weight." if others else "Add one."
        raise InputError(f"{path} has no column {name!r} for the weights. {remedy}")
    return header.index(name)


def _parse_weights(path: Path, text_by_line: dict[int, str]) -> list[float]:
    mark, weights = numerals.decimal_mark(text_by_line.values()), []
    for line, text in text_by_line.items():
        try:
            weights.append(numerals.parse(text, mark))
            if not 0 <= weights[-1] < math.inf:
                raise ValueError(f"is {text}. Make it finite, and zero or more")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: the weight {error}.") from None
    return weights
