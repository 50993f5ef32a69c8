"""Tells a table's header from its first record, by the values under it, and names the columns."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.errors import note
from fairjax.io.layout import RESPONSE
from fairjax.schema import numerals
from fairjax.schema.table import ROWS_AS_EVIDENCE

_CELLS_AS_EVIDENCE, _ROWS_UNDER_UNITS = 100_000, 50


class _Head(NamedTuple):
    """[rows, columns] of a table's first cells, stripped, and what each spells."""

    texts: np.ndarray
    is_number: np.ndarray
    is_blank: np.ndarray

    @classmethod
    def of(cls, cells: pd.DataFrame) -> "_Head":
        rows = np.clip(
            _CELLS_AS_EVIDENCE // cells.shape[1], _ROWS_UNDER_UNITS + 1, ROWS_AS_EVIDENCE
        )
        head = cells.head(rows).to_numpy(object)
        texts = [text.strip() for text in head.ravel()]
        array = pa.array(texts, pa.large_string())
        each = np.array(texts, object), numerals.read(array).is_number, numerals.is_blank(array)
        return cls(*(array.reshape(head.shape) for array in each))

    def rows(self, which: slice | np.ndarray) -> "_Head":
        return _Head(*(array[which] for array in self))

    @property
    def shares_of_numbers(self) -> np.ndarray:
        """[columns] how many of the cells are numbers, of those that hold a value."""
        return self.is_number.sum(0) / np.maximum(np.sum(~self.is_blank, 0), 1)


def named(cells: pd.DataFrame, path: Path, is_list: bool) -> pd.DataFrame:
    """The records among a table's cells, under the names of their columns."""
    head = _Head.of(cells)
    if not _has_header(head, is_list):
        note(f"{path} has no header, so its columns are named 1 to {cells.shape[1]}.")
        return cells.set_axis([str(number + 1) for number in range(cells.shape[1])], axis=1)
    header, body = pd.Series(head.texts[0], dtype=object), cells.iloc[1:]
    is_repeat = _are_repeats(body, header.tolist())
    if is_repeat.any():
        first = body.index[is_repeat.argmax()]
        note(f"{path}: skipped {is_repeat.sum()} repeat(s) of the header, from line {first}.")
        body = body[~is_repeat]
    head = head.rows(1 + np.flatnonzero(~is_repeat[: len(head.texts) - 1]))
    # Qualtrics has a row of questions and one of import ids, and SurveyMonkey one of sub-questions.
    imports = [any(cell.startswith('{"ImportId"') for cell in row) for row in head.texts[:2]]
    more = imports.index(True) + 1 if any(imports) else int(_starts_with_units(head))
    if more:
        note(
            f"{path}, line {body.index[0]}: took {more} row(s) under the header for units or "
            "questions."
        )
    if more == 1 and (header == "").iloc[1:].any():  # A question spans its sub-questions.
        spans = (header == "") | (header == "").shift(-1, fill_value=False)
        joined = header.mask(header == "").ffill().fillna("") + " - " + head.texts[0]
        header = header.mask(spans & (head.texts[0] != ""), joined.str.removeprefix(" - "))
    return body.iloc[more:].set_axis(distinct_names(header, path), axis=1)


def _are_repeats(body: pd.DataFrame, header: list[str]) -> np.ndarray:
    is_repeat = np.ones(len(body), bool)
    for place, name in enumerate(header):
        is_repeat &= (body.iloc[:, place].str.strip() == name).to_numpy(bool)
        if not is_repeat.any():
            break
    return is_repeat


def _has_header(head: _Head, is_list: bool) -> bool:
    """Names may be numbers, such as years, but not beside a value that its column has again."""
    first, rest = head.texts[0], head.rows(slice(1, None))
    if is_list and _is_like_the_rest(first[0], rest.texts[:, 0]):
        return False
    is_mark = head.is_blank[0] & (first != "")
    # For each column that holds numbers below its first cell, whether that cell is one too.
    is_numeric = (head.is_number[0] | is_mark)[rest.shares_of_numbers > 0.5]
    alike, is_text = rest.texts == first, ~head.is_number[0]
    recurs = alike[~alike.all(1)].any(0)[is_text]
    if not len(is_numeric):
        return not recurs.all()
    return not is_numeric.all() or bool(is_text.any() and not recurs.any())


def _is_like_the_rest(name: str, others: np.ndarray) -> bool:
    """Whether a list starts with an address, or with an id such as p01 above p02."""
    pattern = re.sub(r"\d+", "[0-9]+", re.escape(name))
    is_numbered = re.search(r"\d", name) and any(re.fullmatch(pattern, other) for other in others)
    return bool(is_numbered or re.fullmatch(r"\S+@\S+", name))


def _starts_with_units(head: _Head) -> bool:
    if len(head.texts) < 3:
        return False
    first = head.texts[0]
    if any(map(RESPONSE.fullmatch, first)) and (first == "").any():
        return True
    # A record may have no number, but then it has a value that others have too.
    if head.is_number[0].any() or ((head.texts[1:] == first).any(0) & ~head.is_blank[0]).any():
        return False
    has_numbers_below = head.rows(slice(1, _ROWS_UNDER_UNITS)).shares_of_numbers == 1
    units = first[~head.is_blank[0] & has_numbers_below]
    return len(units) > 1 or any(unit[0] in "([" for unit in units)


def distinct_names(header: Iterable[str], path: Path) -> list[str]:
    """A header's cells as names, of which none is empty and no two are the same."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"Unnamed: {position}"
        if name in names:
            note(f"{path} has two columns {name!r}. The later one is called '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
