"""A table from any supported file, and the public list of a tree's nodes."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.io import layout, spreadsheets, text
from fairjax.schema import containers, inference, numerals
from fairjax.schema.containers import GUESSED_HEADER, TEXT
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table, TwoReadingsError


def read_table(
    path: storage.PathLike,
    *,
    decimal: str | None = None,
    columns: Iterable[str] | None = None,
    encoding: str | None = None,
    missing: inference.Names = None,
) -> pd.DataFrame:
    """Reads a table as the command does. Whatever is skipped or taken as missing gets a warning.

    Args:
        path: Delimited text, xlsx, Parquet, or a file of SPSS, Stata or SAS; gzipped or not.
        decimal: "point" or "comma", for numbers such as 1,500.
        columns: The names of those to read; all by default.
        encoding: Of a text file that is not Unicode or Windows-1252.
        missing: The marks of a missing value, in place of those that would be inferred.

    Returns:
        Columns of numbers, dates, text or vectors, with NA where a value is missing. Codes are
        categorical.

    >>> io.read_table("examples/people.csv", columns=["sex"]).shape
    (600, 1)
    """
    table, found = open_table(path, decimal, encoding), {}
    names = [columns] if isinstance(columns, str) else columns
    for name in table.frame if names is None else map(table.find, names):
        try:
            field, values = inference.typed(table, Field(name, missing=inference.marks_in(missing)))
        except TwoReadingsError:
            raise
        except InputError as fault:
            note(f"Left out {name!r}, which holds neither text nor numbers. {fault}")
            continue
        Schema((field,)).tell()
        is_text = field.kind == "category" and table.frame[name].dtype != "category"
        is_text = is_text and missing is None and not values.str.fullmatch("-?[0-9]+").any()
        found[name] = values.astype(TEXT) if is_text else values
    return pd.DataFrame(found, table.frame.index).reset_index(drop=True)


def open_table(
    path: storage.PathLike,
    decimal: str | None = None,
    encoding: str | None = None,
    is_list: bool = False,
) -> Table:
    """A file's columns, not yet typed. Its content tells its format. A list may have just one."""
    path, decimal = Path(path), numerals.decimal_mark(decimal)
    content = text.read_bytes(path)
    spreadsheets.refuse_unreadable(content, path)
    if content.startswith(spreadsheets.PARQUET):
        frame = containers.from_arrow(spreadsheets.read_parquet(content, path))
        table = Table.of(frame, path, decimal)
    elif reader := spreadsheets.statistics_reader(content, path):
        table = spreadsheets.read_statistics(reader, content, path, encoding)
    elif _has_header(table := _cells(content, path, decimal, encoding, is_list), is_list):
        table = _with_header(table)
    else:
        note(f"{path} has no header, so its columns are named 1 to {table.frame.shape[1]}.")
    if table.frame.empty:
        raise InputError(f"{path} has a header and no rows. Give a file that holds the data.")
    return table


def _cells(
    content: bytes, path: Path, decimal: str | None, encoding: str | None, is_list: bool
) -> Table:
    """The table whose columns are numbered, with its first row not yet taken for a header."""
    if content.startswith(spreadsheets.WORKBOOK):
        separator, rows = None, spreadsheets.workbook_rows(content, path)
    else:
        declared, lines = text.declared_separator(text.decode(content, path, encoding))
        separator = declared or text.sniff(lines)
        if is_list and separator == text.SPACES and not _is_spaced_table(lines):
            separator = "\t"
        rows = text.split(lines, path, separator)
    cells = layout.find_cells(rows, path)
    numbers = [str(number) for number in range(1, cells.shape[1] + 1)]
    return Table(path, cells.set_axis(numbers, axis=1), separator, decimal)


def _is_spaced_table(lines: str) -> bool:
    """Whether spaces part columns, and not the words of names. Then each row starts with an id."""
    rows = [line.split() for line in lines.split("\n", ROWS_AS_EVIDENCE)[:-1] if line.strip()]
    return len({*map(len, rows)}) == 1 and all(re.search(r"\d", row[0]) for row in rows[1:])


def _with_header(table: Table) -> Table:
    header, body = table.frame.iloc[0], table.frame.iloc[1:]
    if (repeats := (body == header).all(axis=1)).any():
        note(
            f"{table}: skipped {repeats.sum()} repeat(s) of the header, from line "
            f"{repeats.idxmax()}."
        )
        body = body[~repeats]
    # Qualtrics has a row of questions and one of import ids, and SurveyMonkey one of sub-questions.
    imports = [
        any(cell.startswith('{"ImportId"') for cell in row) for row in body.head(2).to_numpy()
    ]
    more = imports.index(True) + 1 if any(imports) else 0
    more = more or int(_starts_with_units(dataclasses.replace(table, frame=body)))
    if more:
        note(f"{table.where(1)}: took {more} row(s) under the header for units or questions.")
    if more == 1 and (header == "").iloc[1:].any():  # A question spans its sub-questions.
        spans = (header == "") | (header == "").shift(-1, fill_value=False)
        joined = header.mask(header == "").ffill().fillna("") + " - " + body.iloc[0]
        header = header.mask(spans & (body.iloc[0] != ""), joined.str.removeprefix(" - "))
    names = _distinct_names(header, table)
    return dataclasses.replace(table, frame=body.iloc[more:].set_axis(names, axis=1))


def _first_row_is_numeric(table: Table) -> list[bool]:
    """For each column that holds numbers below its first cell, whether that cell is one too."""
    rest = dataclasses.replace(table, frame=table.frame.iloc[1:ROWS_AS_EVIDENCE])
    first = table.frame.iloc[0].astype(TEXT)
    is_mark = numerals.is_blank(first) & (first != "").to_numpy(bool)
    is_number = numerals.read(first).is_number | is_mark
    return is_number[[rest.share_of_numbers(name) > 0.5 for name in table.frame]].tolist()


def _has_header(table: Table, is_list: bool) -> bool:
    """Names may be numbers, such as years, but not beside a value that its column has again."""
    numeric = _first_row_is_numeric(table)
    first, rest = table.frame.iloc[0], table.frame.iloc[1:ROWS_AS_EVIDENCE]
    alike = rest == first
    is_text = ~numerals.read(first.astype(TEXT)).is_number
    recurs = alike[~alike.all(axis=1)].any().to_numpy(bool)[is_text]
    if is_list and _is_like_the_rest(first.iloc[0], rest.iloc[:, 0]):
        return False
    if not numeric:
        return not recurs.all()
    return not all(numeric) or bool(is_text.any() and not recurs.any())


def _is_like_the_rest(name: str, others: pd.Series) -> bool:
    """Whether a list starts with an address, or with an id such as p01 above p02."""
    pattern = re.sub(r"\d+", "[0-9]+", re.escape(name))
    is_numbered = re.search(r"\d", name) and any(re.fullmatch(pattern, other) for other in others)
    return bool(is_numbered or re.fullmatch(r"\S+@\S+", name))


def _starts_with_units(table: Table) -> bool:
    if len(table.frame) < 3:
        return False
    first = table.frame.iloc[0].astype(TEXT)
    if first.str.fullmatch("(Open-Ended )?Response").any() and (first == "").any():
        return True
    worded = ~numerals.read(first).is_number & ~numerals.is_blank(first)
    rest = dataclasses.replace(table, frame=table.frame.iloc[1:50])
    if numerals.read(first).is_number.any() or not worded.any():
        return False
    units = [first[name] for name in first.index[worded] if rest.share_of_numbers(name) == 1]
    return len(units) > 1 or any(unit[0] in "([" for unit in units)


def _distinct_names(header: pd.Series, path: object) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = re.sub(r"\s+", " ", cell) or f"Unnamed: {position}"
        if name in names:
            note(f"{path} has two columns {name!r}. The later one is called '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def read_nodes(path: storage.PathLike) -> pd.DataFrame:
    """Reads a table whose first column lists nodes, as `--nodes` does. All of it stays text."""
    table = open_table(Path(path), is_list=True)
    frame = pd.DataFrame({name: table.texts(name) for name in table.frame})
    first = frame.columns[0]
    frame = frame[frame[first] != ""]
    if frame.empty:
        raise InputError(f"The first column of {path} names no node. List the nodes there.")
    if (repeats := frame[first].duplicated()).any():
        note(f"{path} lists {repeats.sum()} node(s) again. The first row of each counts.")
    frame = frame[~repeats].reset_index(drop=True)
    frame.attrs[GUESSED_HEADER] = None if first == "1" else first
    return frame
