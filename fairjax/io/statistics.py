"""The files of SPSS, Stata and SAS, with their value labels and declared missing values."""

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
from fairjax.schema.cells import Cells, Metadata, text_of
from fairjax.schema.table import Table

_NO_ANSWER = re.compile(
    r"(?i)\W*(don.?t know|do not know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked"
    r"|answered|ascertained|available)|inapplicable|iap|n/?a|missing)\b.{0,30}"
)
_CODES_OF_RANGE = 10


def read(kind: str, content: bytes, path: Path, encoding: str | None) -> Table:
    """The table in a file whose format has this name in pyreadstat."""
    import pyreadstat

    def opened(**options: Any) -> Any:
        options |= {} if kind == "por" else {"encoding": encoding}
        options |= {} if kind in ("por", "xport") else {"user_missing": True}
        return getattr(pyreadstat, f"read_{kind}")(io.BytesIO(content), **options)

    try:
        about = opened(metadataonly=True)[1]
        limits.check("rows", about.number_rows or 0, path)
        limits.check("cells", (about.number_rows or 0) * about.number_columns, path)
        frame, about = opened()
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} can't be read: {error}. Save it again, or give --encoding."
        ) from None
    for name, letters in about.missing_user_values.items():  # Stata's .a comes as a letter.
        frame[name] = frame[name].replace({letter: f".{letter.lower()}" for letter in letters})
    labels, ranges = about.variable_value_labels, about.missing_ranges
    metadata = {
        name: _metadata(Cells(frame[name]), labels.get(name, {}), ranges.get(name, ()))
        for name in {*labels, *ranges}
    }
    return dataclasses.replace(Table.of(frame, path), metadata=metadata)


def _metadata(cells: Cells, labels: Mapping[Any, str], ranges: Sequence[Any]) -> Metadata:
    """A code that is labelled "Refused" is missing, though the file may not declare it so."""
    ends = [(span["lo"], span["hi"]) for span in ranges]
    ends += [(code, code) for code, label in labels.items() if _NO_ANSWER.fullmatch(label)]
    is_missing, codes = np.zeros(len(cells), bool), list[Any]()
    for low, high in ends:
        if isinstance(low, str):
            is_missing |= (cells.texts() == low.strip()).to_numpy(bool)
        else:
            least, most = Cells(pd.Series([low, high], dtype=object)).amounts
            is_missing |= (least <= cells.amounts) & (cells.amounts <= most)
        codes += [low] if low == high else _codes_between(low, high, labels)
    texts = {text_of(code).strip(): label.strip() for code, label in labels.items()}
    return Metadata(texts, tuple(dict.fromkeys(map(text_of, codes))), is_missing)


def _codes_between(low: Any, high: Any, labels: Mapping[Any, str]) -> list[float]:
    """The likely codes of a range, for a later file that declares none: those nearest to zero."""
    if not isinstance(low, float):
        return []
    nearest = round(min(max(low, 0), high))
    whole = range(nearest - _CODES_OF_RANGE + 1, nearest + _CODES_OF_RANGE)
    labelled = (code for code in labels if not isinstance(code, str) and math.isfinite(code))
    return [code for code in (*whole, *labelled) if low <= code <= high]
