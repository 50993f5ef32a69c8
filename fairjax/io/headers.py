"""Tells a table's header from its first record, by the values under it, and names the columns.

Only `distinct_names` is fit for private data: it looks at the header alone.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.errors import note
from fairjax.io.layout import SURVEY_RESPONSE
from fairjax.schema import numerals
from fairjax.schema.table import ROWS_AS_EVIDENCE

_CELLS_AS_EVIDENCE = 100_000
_ROWS_UNDER_UNITS = 50  # The rows that show whether a column under a unit holds numbers.


class _Sample(NamedTuple):
    """A table's first rows, and what each of their cells spells.

    Attributes:
        texts: [rows, columns] the stripped cells.
        is_number: [rows, columns] whether a cell is a number.
        is_blank: [rows, columns] whether a cell is empty, or a mark of a missing value such as NA.
    """

    texts: np.ndarray
    is_number: np.ndarray
    is_blank: np.ndarray

    @classmethod
    def of(cls, cells: pd.DataFrame) -> "_Sample":
        """Samples the first rows of a table: fewer of them, the wider the table is."""
        row_count = np.clip(
            _CELLS_AS_EVIDENCE // cells.shape[1], _ROWS_UNDER_UNITS + 1, ROWS_AS_EVIDENCE
        )
        head = cells.head(row_count).to_numpy(object)
        texts = [text.strip() for text in head.ravel()]
        arrow_texts = pa.array(texts, pa.large_string())
        return cls(
            texts=np.array(texts, object).reshape(head.shape),
            is_number=numerals.read(arrow_texts).is_number.reshape(head.shape),
            is_blank=numerals.is_blank(arrow_texts).reshape(head.shape),
        )

    def take(self, rows: slice | np.ndarray) -> "_Sample":
        """Selects some of the rows."""
        return _Sample(self.texts[rows], self.is_number[rows], self.is_blank[rows])

    @property
    def numeric_shares(self) -> np.ndarray:
        """[columns] the share of numbers among the cells that hold a value."""
        return self.is_number.sum(0) / np.maximum(np.sum(~self.is_blank, 0), 1)


def name_columns(
    cells: pd.DataFrame, path: Path, is_list: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Splits a table's cells into the names of its columns and its records.

    Args:
        cells: The table's text, indexed by line. The first row may be a header.
        path: The file, for messages.
        is_list: Whether the first column lists names, as a list of nodes does.

    Returns:
        The records, without repeats of the header or rows of units under it. If there is no header,
        the columns are named "1", "2" and so on. Then the question of each column that has one.
    """
    sample = _Sample.of(cells)
    if not _has_header(sample, is_list):
        width = cells.shape[1]
        note(f"{path} has no header, so its columns are named 1 to {width}.")
        return cells.set_axis([str(number) for number in range(1, width + 1)], axis=1), {}

    header = pd.Series(sample.texts[0], dtype=object)
    body = cells.iloc[1:]
    is_repeat = _is_repeated_header(body, header.tolist())
    if is_repeat.any():
        first_line = body.index[is_repeat.argmax()]
        note(f"{path}: skipped {is_repeat.sum()} repeat(s) of the header, from line {first_line}.")
        body = body[~is_repeat]
    is_sampled_repeat = is_repeat[: len(sample.texts) - 1]
    body_sample = sample.take(1 + np.flatnonzero(~is_sampled_repeat))

    subheader_count = _count_subheaders(body_sample)
    if subheader_count:
        note(
            f"{path}, line {body.index[0]}: took {subheader_count} row(s) under the header for "
            "units or questions."
        )
    if subheader_count == 1 and (header == "").iloc[1:].any():
        header = _join_subquestions(header, body_sample.texts[0])
    names = distinct_names(header, path)
    questions = dict(zip(names, body_sample.texts[0], strict=True)) if subheader_count == 2 else {}
    return body.iloc[subheader_count:].set_axis(names, axis=1), questions


def distinct_names(header: Iterable[str], path: Path) -> list[str]:
    """Turns a header's cells into names, of which none is empty and no two are the same.

    Args:
        header: The cells.
        path: The file, for messages.

    Returns:
        The names. In the third column, an empty cell becomes "Unnamed: 3", and a second "age"
        becomes "age (3)".
    """
    names: dict[str, None] = {}  # An ordered set.
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"Unnamed: {position}"
        if name in names:
            note(f"{path} has two columns {name!r}. The later one is called '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def _has_header(sample: _Sample, is_list: bool) -> bool:
    """Whether the first row holds names: it has words over numbers, or words that never recur."""
    first_row = sample.texts[0]
    below = sample.take(slice(1, None))
    if is_list and _is_list_entry(first_row[0], below.texts[:, 0]):
        return False

    # For each word in the first row, whether its column has it again, outside of repeated headers.
    is_same = below.texts == first_row
    is_repeated_header = is_same.all(1)
    is_word = ~sample.is_number[0]
    word_recurs = is_same[~is_repeated_header].any(0)[is_word]

    is_numeric_column = below.numeric_shares > 0.5
    if not is_numeric_column.any():
        return not word_recurs.all()
    is_missing_mark = sample.is_blank[0] & (first_row != "")
    could_be_amount = sample.is_number[0] | is_missing_mark
    if not could_be_amount[is_numeric_column].all():
        return True
    # Names may be numbers, such as years, but not beside a value that its column has again.
    return bool(is_word.any() and not word_recurs.any())


def _is_list_entry(first_cell: str, later_cells: np.ndarray) -> bool:
    """Whether a list starts with an e-mail address, or with an id such as p01 above p02."""
    if re.fullmatch(r"\S+@\S+", first_cell):
        return True
    if not re.search(r"\d", first_cell):
        return False
    id_pattern = re.sub(r"\d+", "[0-9]+", re.escape(first_cell))
    return any(re.fullmatch(id_pattern, cell) for cell in later_cells)


def _is_repeated_header(body: pd.DataFrame, header: list[str]) -> np.ndarray:
    """[rows] whether each row repeats the header, as happens where files were joined."""
    is_repeat = np.ones(len(body), bool)
    for column, name in enumerate(header):
        is_repeat &= (body.iloc[:, column].str.strip() == name).to_numpy(bool)
        if not is_repeat.any():
            break
    return is_repeat


def _count_subheaders(body: _Sample) -> int:
    """How many rows under the header describe the columns, and are no records.

    Qualtrics writes a row of questions and a row of import ids. SurveyMonkey writes a row of
    sub-questions, and people write a row of units.
    """
    for count, row in enumerate(body.texts[:2], 1):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return count
    return 1 if _starts_with_units(body) else 0


def _starts_with_units(body: _Sample) -> bool:
    """Whether the first row under the header holds units, or a survey's sub-questions."""
    if len(body.texts) < 3:
        return False
    first_row = body.texts[0]
    if any(SURVEY_RESPONSE.fullmatch(cell) for cell in first_row) and (first_row == "").any():
        return True

    # A record may have no number, but then it has a value that other records have too.
    is_filled = ~body.is_blank[0]
    recurs = (body.texts[1:] == first_row).any(0) & is_filled
    if body.is_number[0].any() or recurs.any():
        return False
    has_only_numbers_below = body.take(slice(1, _ROWS_UNDER_UNITS)).numeric_shares == 1
    units = first_row[is_filled & has_only_numbers_below]
    return len(units) > 1 or any(unit[0] in "([" for unit in units)


def _join_subquestions(header: pd.Series, subquestions: np.ndarray) -> pd.Series:
    """Names columns as "Rate - Food" and "Rate - Price", where "Rate" spans both of them."""
    is_empty = header == ""
    is_spanned = is_empty | is_empty.shift(-1, fill_value=False)
    questions = header.mask(is_empty).ffill().fillna("")
    joined = (questions + " - " + subquestions).str.removeprefix(" - ")
    return header.mask(is_spanned & (subquestions != ""), joined)
