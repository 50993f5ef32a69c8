"""Delimited text as rows of cells: the one reader of CSV and its kin, for tables and graphs."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax import limits
from fairjax.errors import InputError
from fairjax.io.rows import CELLS, Row, Rows
from fairjax.schema.numerals import as_arrow, mask

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)
COMMENT = r"\s*(#[#\s]|%[%\s]|//\s|[#%]$)"

_SAMPLE_LINES, _SAMPLE_LETTERS = 200, 1 << 16
_END = "\uffff"  # Follows the last line, so that a quote which is never closed takes it in.


def stated_separator(text: str) -> tuple[str | None, str]:
    """The separator that a first line such as Excel's `sep=;` gives, and the text without that."""
    stated = re.match(r'"?sep=(.)"?[,;]*\n', text, re.IGNORECASE)
    return (stated[1], text[stated.end() - 1 :]) if stated else (None, text)


def sniff(text: str) -> str:
    """The separator that CleverCSV finds among the first lines."""
    import clevercsv

    lines = (line.strip(" ") for line in text[:_SAMPLE_LETTERS].split("\n")[:_SAMPLE_LINES])
    kept = [line for line in lines if line and not re.match(COMMENT, line)]
    # Commas and spaces stand within cells too, so they yield to a mark that fits more lines.
    unquoted = [re.sub('"[^"]*"', "", line) for line in kept]
    alike = {mark: _most_alike(line.count(mark) for line in unquoted) for mark in SEPARATORS}
    is_plain = max(alike[mark] for mark in "\t;|") > max(alike[","], len(kept) / 2)
    marks = [*"\t;|"] if is_plain else [*SEPARATORS]
    sample = re.sub(" +", " ", "\n".join(kept))
    dialect = clevercsv.Detector().detect(sample, delimiters=marks, method="consistency")
    return (dialect and dialect.delimiter) or max(marks if is_plain else ",", key=alike.__getitem__)


def _most_alike(counts: Iterable[int]) -> int:
    return max(collections.Counter(filter(None, counts)).values(), default=0)


def check_lines(text: str, limit: str, path: Path) -> None:
    """Refuses too many "rows" or "edges" by counting lines, before any of them is split."""
    if text.count("\n") > limits.LIMITS[limit]:
        filled = re.sub(r'"[^"]*"', "q", text).split("\n")
        limits.check(limit, len(filled) - filled.count("") - 1, path)


def lines_of(text: str, path: Path) -> pa.Array:
    """The lines of a table's text."""
    check_lines(text, "rows", path)
    return pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()


def split(text: str, path: Path, separator: str) -> Rows:
    """The rows of text whose lines end in newlines. A quoted cell may go on over several."""
    lines = lines_of(text, path)
    return _split(lines, np.arange(len(lines)) + 1, path, separator, may_span=True)


def split_alone(lines: pd.Series | pa.Array, path: Path, separator: str) -> Rows:
    """A row of each line, whatever the others hold. A Series is indexed by the lines' numbers."""
    numbers = lines.index.to_numpy() if isinstance(lines, pd.Series) else np.arange(len(lines)) + 1
    return _split(as_arrow(lines), numbers, path, separator, may_span=False)


def cells_of(line: str, separator: str, path: Path, number: int) -> list[str]:
    """`split_alone` for one line."""
    return split_alone(pd.Series([line], [number]), path, separator).listed()[0].cells


def _split(lines: pa.Array, numbers: np.ndarray, path: Path, mark: str, may_span: bool) -> Rows:
    is_comment = mask(pc.match_substring_regex(lines, f"^({COMMENT})"))
    if mark == SPACES:
        lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, r"[\s\p{Z}]+", " "))
        lines = pc.if_else(is_comment, lines, pc.replace_substring_regex(lines, " # .*", ""))
    limits.check("cells", pc.sum(pc.count_substring(lines, mark)).as_py() or 0, path)
    is_quoted = mask(pc.match_substring(lines, '"')) & ~is_comment
    is_taken, quoted, bare = np.zeros(len(lines), bool), Rows.of([]), lines
    if is_quoted.any():
        # Most quotes only wrap a word, and can go. The other lines take Python's slower reader.
        word = f'[^"\\x{{{ord(mark):x}}}]*'
        cell = f'({"" if mark == SPACES else " *"}"{word}"|{word})'
        simple = f"^{cell}(\\x{{{ord(mark):x}}}{cell})*$"
        is_hard = is_quoted & ~mask(pc.match_substring_regex(lines, simple))
        bare = pc.if_else(is_quoted, pc.replace_substring(lines, '"', ""), lines)
        if is_hard.any():
            each = _quoted_rows(lines, numbers, is_hard, is_taken, path, mark, may_span)
            quoted = Rows.of(each)
    cells = pc.split_pattern(bare.filter(~is_taken) if len(quoted) else bare, mark).cast(CELLS)
    rows = Rows(numbers[~is_taken], cells, is_comment[~is_taken])
    return Rows.joined([rows, quoted]) if len(quoted) else rows


def _quoted_rows(
    lines: pa.Array,
    numbers: np.ndarray,
    is_hard: np.ndarray,
    is_taken: np.ndarray,
    path: Path,
    mark: str,
    may_span: bool,
) -> Iterator[Row]:
    """The rows that start on the hard lines. Every line that they use is marked in `is_taken`."""
    places = np.flatnonzero(is_hard)
    for place, line in zip(places.tolist(), lines.take(places).to_pylist(), strict=True):
        if is_taken[place]:
            continue
        below = (lines[i].as_py() + "\n" for i in range(place + 1, len(lines) * may_span))
        source = itertools.chain([line + "\n"], below, [_END])
        reader = csv.reader(source, delimiter=mark, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:  # A cell has grown past any likely length.
            cells = [_END]
        if cells[-1].endswith(_END):
            remedy = (
                ". Close it."
                if may_span
                else " on its line, and a cell that spans lines could swallow other rows. Close "
                "it, or if cells hold line breaks, save the table as Parquet or xlsx."
            )
            raise InputError(f"{path}, line {numbers[place]}: a quote is never closed{remedy}")
        is_taken[place : place + reader.line_num] = True
        yield Row(int(numbers[place]), cells)
