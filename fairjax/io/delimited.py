"""Splits delimited text into rows of cells. Tables and graphs share this one reader of CSV."""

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
from fairjax.io.rows import CELLS_TYPE, Row, Rows
from fairjax.schema.numerals import as_arrow, mask

SPACES = " "  # As a separator, it stands for any run of white space.
SEPARATORS = ("\t", ";", "|", ",", SPACES)
COMMENT = r"\s*(#[#\s]|%[%\s]|//\s|[#%]$)"  # How a comment's line starts.

_RARE_IN_CELLS = ("\t", ";", "|")
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 16
_SENTINEL = "\uffff"  # Follows the last line, so that a quote which is never closed takes it in.


class OpenQuoteError(InputError):
    """A text ends within a quoted cell."""


def stated_separator(text: str) -> tuple[str | None, str]:
    """Reads a first line such as Excel's `sep=;`.

    Args:
        text: A file's text.

    Returns:
        The separator that the line states, or None if there is no such line; and the text with
        that line emptied, so that the other lines keep their numbers.
    """
    statement = re.match(r'"?sep=(.)"?[,;]*\n', text, re.IGNORECASE)
    if not statement:
        return None, text
    return statement[1], text[statement.end() - 1 :]


def guess_separator(text: str) -> str:
    """Guesses the separator from the first lines, with CleverCSV. It is not for private data.

    Args:
        text: A file's text.

    Returns:
        One of `SEPARATORS`.
    """
    first_lines = text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_LINES]
    stripped = (line.strip(" ") for line in first_lines)
    lines = [line for line in stripped if line and not re.match(COMMENT, line)]
    unquoted = [re.sub('"[^"]*"', "", line) for line in lines]
    support = {separator: _count_consistent_lines(unquoted, separator) for separator in SEPARATORS}
    on_every_line = [separator for separator, count in support.items() if count == len(lines)]
    if len(on_every_line) == 1 and on_every_line != [SPACES]:
        return on_every_line[0]
    import clevercsv  # It takes longer to load than a small table takes to cluster.

    # Commas and spaces occur within cells too, so they yield to a separator that fits more lines.
    best_rare = max(_RARE_IN_CELLS, key=support.__getitem__)
    if support[best_rare] > max(support[","], len(lines) / 2):
        candidates = list(_RARE_IN_CELLS)
        fallback = best_rare
    else:
        candidates = list(SEPARATORS)
        fallback = ","
    sample = re.sub(" +", " ", "\n".join(lines))
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates, method="consistency")
    return (dialect and dialect.delimiter) or fallback


def _count_consistent_lines(lines: Iterable[str], separator: str) -> int:
    """The most lines that all have the separator equally often, and at least once."""
    counts = (line.count(separator) for line in lines)
    lines_per_count = collections.Counter(count for count in counts if count)
    return max(lines_per_count.values(), default=0)


def check_lines(text: str, limit: str, path: Path) -> None:
    """Refuses a file that has too many lines, before any of them is split.

    Args:
        text: The file's text.
        limit: The limit that each line counts toward: "rows" or "edges".
        path: The file, for messages.
    """
    if text.count("\n") <= limits.LIMITS[limit]:
        return
    # Line breaks within quotes, empty lines and the header don't count.
    lines = re.sub(r'"[^"]*"', "q", text).split("\n")
    limits.check(limit, len(lines) - lines.count("") - 1, path)


def lines_of(text: str, path: Path) -> pa.Array:
    """Splits a table's text into lines, unless there are more than the limit on rows."""
    check_lines(text, "rows", path)
    return pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()


def split(text: str, path: Path, separator: str, first_line: int = 1) -> Rows:
    """Splits text into rows, in which a quoted cell may span lines. It is not for private data.

    Args:
        text: A file's text, with plain newlines.
        path: The file, for messages.
        separator: The character between cells.
        first_line: The number of the text's first line in the file.

    Returns:
        The rows, empty ones and comments included.

    Raises:
        InputError: If a quote is never closed.
    """
    lines = lines_of(text, path)
    line_numbers = np.arange(len(lines)) + first_line
    return _split(lines, line_numbers, path, separator, may_span=True)


def split_alone(lines: pd.Series | pa.Array, path: Path, separator: str) -> Rows:
    """Splits each line into one row, whatever the other lines hold, as private data require.

    Args:
        lines: [n] lines. A Series is indexed by line number, and an array counts from 1.
        path: The file, for messages.
        separator: The character between cells.

    Returns:
        The n rows.

    Raises:
        InputError: If a quote is not closed on its line.
    """
    if isinstance(lines, pd.Series):
        line_numbers = lines.index.to_numpy()
    else:
        line_numbers = np.arange(len(lines)) + 1
    return _split(as_arrow(lines), line_numbers, path, separator, may_span=False)


def cells_of(line: str, separator: str, path: Path, line_number: int) -> list[str]:
    """Splits a single line into cells, exactly as `split_alone` would."""
    (row,) = split_alone(pd.Series([line], [line_number]), path, separator).to_list()
    return row.cells


def _split(
    lines: pa.Array, line_numbers: np.ndarray, path: Path, separator: str, may_span: bool
) -> Rows:
    """Splits most lines at once in Arrow, and those with complex quoting by Python's `csv`."""
    is_comment = mask(pc.match_substring_regex(lines, f"^({COMMENT})"))
    if separator == SPACES:
        lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, r"[\s\p{Z}]+", " "))
        without_end_comments = pc.replace_substring_regex(lines, " # .*", "")
        lines = pc.if_else(is_comment, lines, without_end_comments)
    limits.check("cells", pc.sum(pc.count_substring(lines, separator)).as_py() or 0, path)

    simple_lines = lines
    complex_rows = Rows.of([])
    is_consumed = np.zeros(len(lines), bool)
    is_quoted = mask(pc.match_substring(lines, '"')) & ~is_comment
    if is_quoted.any():
        # Most quotes only wrap a word, and can be dropped. The other lines take the slower reader.
        simple_lines = pc.if_else(is_quoted, pc.replace_substring(lines, '"', ""), lines)
        is_simple = mask(pc.match_substring_regex(lines, _simple_line_pattern(separator)))
        is_complex = is_quoted & ~is_simple
        if is_complex.any():
            complex_rows = Rows.of(
                _read_with_csv(
                    lines, line_numbers, is_complex, is_consumed, path, separator, may_span
                )
            )
            simple_lines = simple_lines.filter(~is_consumed)

    cells = pc.split_pattern(simple_lines, separator).cast(CELLS_TYPE)
    simple_rows = Rows(line_numbers[~is_consumed], cells, is_comment[~is_consumed])
    return Rows.merge([simple_rows, complex_rows]) if len(complex_rows) else simple_rows


def _simple_line_pattern(separator: str) -> str:
    """A pattern for lines whose quotes wrap whole cells, with no quote or separator inside."""
    escaped = f"\\x{{{ord(separator):x}}}"
    word = f'[^"{escaped}]*'
    padding = "" if separator == SPACES else " *"
    cell = f'({padding}"{word}"|{word})'
    return f"^{cell}({escaped}{cell})*$"


def _read_with_csv(
    lines: pa.Array,
    line_numbers: np.ndarray,
    is_complex: np.ndarray,
    is_consumed: np.ndarray,
    path: Path,
    separator: str,
    may_span: bool,
) -> Iterator[Row]:
    """Reads the rows that start on lines with complex quoting.

    Args:
        lines: [n] all lines of the file.
        line_numbers: [n] their numbers.
        is_complex: [n] whether each line needs this reader.
        is_consumed: [n] flags, set here in place for every line that becomes part of a row.
        path: The file, for messages.
        separator: The character between cells.
        may_span: Whether a quoted cell may go on in the next line. If not, the reader of one line
            is never shown another.

    Yields:
        The rows, in order.
    """
    starts = np.flatnonzero(is_complex)
    for start, line in zip(starts.tolist(), lines.take(starts).to_pylist(), strict=True):
        if is_consumed[start]:
            continue
        later_indices = range(start + 1, len(lines)) if may_span else ()
        later_lines = (lines[index].as_py() + "\n" for index in later_indices)
        source = itertools.chain([line + "\n"], later_lines, [_SENTINEL])
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:  # A cell has grown past any likely length.
            raise _unclosed_quote_error(path, line_numbers[start], may_span) from None
        if cells[-1].endswith(_SENTINEL):
            raise _unclosed_quote_error(path, line_numbers[start], may_span)
        is_consumed[start : start + reader.line_num] = True
        yield Row(int(line_numbers[start]), cells)


def _unclosed_quote_error(path: Path, line_number: int, may_span: bool) -> InputError:
    reason = f"{path}, line {line_number}: a quote is never closed"
    if may_span:
        return OpenQuoteError(f"{reason}. Close it.")
    return InputError(
        f"{reason} on its line, and a cell that spans lines could swallow other rows. Close it, or "
        "if cells hold line breaks, save the table as Parquet or xlsx."
    )
