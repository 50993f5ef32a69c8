"""Reads the files of SPSS, Stata and SAS, with their value labels and declared missing values."""

import dataclasses
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError
from fairjax.schema import scales
from fairjax.schema.cells import Cells, Metadata, text_of
from fairjax.schema.table import Table

# The labels of codes that stand for no answer, such as "Don't know" and "Refused".
_NO_ANSWER = re.compile(
    r"(?i)\W*(don.?t know|do not know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked"
    r"|answered|ascertained|available)|inapplicable|iap|n/?a|missing)\b.{0,30}"
)
_CODES_PER_RANGE = 10  # How many integers of a missing range are listed, from its end nearest to 0.


def read(file_format: str, content: bytes, path: Path, encoding: str | None) -> Table:
    """Reads a file of SPSS, Stata or SAS.

    Args:
        file_format: The format's name in pyreadstat, one of `formats.STATISTICS`.
        content: The file's bytes.
        path: The file, for messages.
        encoding: The user's choice, in place of the encoding that the file declares.

    Returns:
        The table, with codes as they are stored. Its metadata has their labels, which of them are
        missing, and which form a rating scale.

    Raises:
        InputError: If the file is damaged, too large or in another encoding.
    """
    import pyreadstat

    read_file = getattr(pyreadstat, f"read_{file_format}")
    options: dict[str, Any] = {}  # Not every reader takes every option.
    if file_format != "por":
        options["encoding"] = encoding
    if file_format not in ("por", "xport"):
        options["user_missing"] = True
    try:
        _, declared = read_file(io.BytesIO(content), metadataonly=True, **options)
        row_count = declared.number_rows or 0
        limits.check("rows", row_count, path)
        limits.check("cells", row_count * declared.number_columns, path)
        frame, declared = read_file(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} can't be read: {error}. Save it again, or give --encoding."
        ) from None

    # pyreadstat gives Stata's missing value .a as the bare letter.
    for name, letters in declared.missing_user_values.items():
        frame[name] = frame[name].replace({letter: f".{letter.lower()}" for letter in letters})
    labels = declared.variable_value_labels
    missing_ranges = declared.missing_ranges
    metadata = {
        name: _column_metadata(
            Cells(frame[name]), labels.get(name, {}), missing_ranges.get(name, ())
        )
        for name in {*labels, *missing_ranges}
    }
    # The level "scale" is no evidence of order, since SPSS gives it to every number by default.
    ordinal = {name for name, level in declared.variable_measure.items() if level == "ordinal"}
    for name, scale in scales.find(metadata, ordinal).items():
        metadata[name] = metadata[name]._replace(scale=scale)
    for name, title in declared.column_names_to_labels.items():
        if title and title.strip() != name:
            metadata[name] = metadata.get(name, Metadata())._replace(title=title.strip())
    return dataclasses.replace(Table.of(frame, path), metadata=metadata)


def _column_metadata(
    cells: Cells, labels: Mapping[Any, str], missing_ranges: Sequence[Mapping[str, Any]]
) -> Metadata:
    """One column's labels, and which of its codes and cells are missing."""
    bounds = [(missing_range["lo"], missing_range["hi"]) for missing_range in missing_ranges]
    # A code that is labelled "Refused" is missing, though the file may not declare it so.
    bounds += [(code, code) for code, label in labels.items() if _NO_ANSWER.fullmatch(label)]

    is_missing = np.zeros(len(cells), bool)
    missing_codes: list[Any] = []
    for low, high in bounds:
        is_missing |= _is_between(cells, low, high)
        missing_codes += [low] if low == high else _likely_codes(low, high, labels)
    return Metadata(
        labels={text_of(code).strip(): label.strip() for code, label in labels.items()},
        missing_codes=tuple(dict.fromkeys(text_of(code) for code in missing_codes)),
        is_missing=is_missing,
    )


def _is_between(cells: Cells, low: Any, high: Any) -> np.ndarray:
    """[n] whether each cell lies in a closed range. A range of text is just its lower bound."""
    if isinstance(low, str):
        return (cells.texts() == low.strip()).to_numpy(bool)
    # The bounds may be dates, so they are converted to numbers as the cells are.
    low_amount, high_amount = Cells(pd.Series([low, high], dtype=object)).amounts
    return (low_amount <= cells.amounts) & (cells.amounts <= high_amount)


def _likely_codes(low: Any, high: Any, labels: Mapping[Any, str]) -> list[float]:
    """The codes of a missing range that are likely in use: those nearest to 0, or labelled.

    A later file, such as a CSV export, may hold the same codes and declare no range.
    """
    if not isinstance(low, float):
        return []
    nearest_to_zero = round(min(max(low, 0), high))
    integers = range(nearest_to_zero - _CODES_PER_RANGE + 1, nearest_to_zero + _CODES_PER_RANGE)
    labelled = [code for code in labels if not isinstance(code, str) and math.isfinite(code)]
    return [code for code in (*integers, *labelled) if low <= code <= high]
