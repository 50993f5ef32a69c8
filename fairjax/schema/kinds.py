"""Types a column, of a file or a DataFrame alike: as numbers, dates, vectors or categories."""

import re
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import numerals
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table, TwoReadingsError

_MOST = 0.8  # Of its values, for a column to be of their kind. The others then count as missing.
_FEW_VALUES = 12

_TIME = r"(?:[T ]\s*[0-9]{1,2}:[0-9:.]+\s*(?:Z|[AaPp][Mm]|[+-][0-9:]+)?)?"
_YEAR_FIRST = r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + _TIME
_YEAR_LAST = r"([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})" + _TIME
_NAMED_MONTH = (
    r"(?:[0-9]{1,2}[- ][A-Za-z]{3,9}\.?[- ]|[A-Za-z]{3,9}\.? [0-9]{1,2},? )[0-9]{2,4}" + _TIME
)
DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}"

# How a list or an array stands in a text file.
VECTOR = r"\[\s*[-+.0-9][-+.0-9eEnaif,\s]*\]"


def typed(table: Table, names: Iterable[str] | None = None) -> pd.DataFrame:
    """The named columns, or all, with NA where a value is missing. Typing them again is harmless.

    A column of anything else, such as bytes or records, is left out with a note.
    """
    found = {name: _infer(table, name) for name in (table.frame if names is None else names)}
    usable = {name: values for name, values in found.items() if values is not None}
    return pd.DataFrame(usable, index=table.frame.index)


def kind_of(values: pd.Series) -> str:
    """What a column of `typed` is: "number", "date", "vector" or "category"."""
    if values.dtype == object:
        return "vector"
    if values.dtype.kind == "M":
        return "date"
    return "number" if values.dtype.kind in "iuf" else "category"


def as_kind(table: Table, name: str, kind: str, levels: Collection[str] = ()) -> pd.Series:
    """A column as the kind that a model takes it for. `levels` are the categories that it knows."""
    if kind == "category":
        return table.categories(name, levels)
    if kind == "vector":
        return read_vectors(table, name)
    values = _dates(table, name) if kind == "date" else _numbers(table, name)
    if values.isna().all() and not numerals.is_blank(table.texts(name)).all():
        raise InputError(
            f"{table}: {name!r} holds no {kind}, and the model was trained on {kind}s there. "
            "Check the column."
        )
    return values


def as_floats(values: pd.Series) -> np.ndarray:
    """[n] float64 of typed numbers or dates, NaN where missing. Dates become days."""
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / pd.Timedelta(days=1)
    return values.to_numpy(float, na_value=np.nan)


def _infer(table: Table, name: str) -> pd.Series | None:
    dtype = table.frame[name].dtype
    if dtype.kind == "M":
        return table.frame[name]
    if dtype.kind in "iuf":
        return _numbers(table, name)
    if isinstance(dtype, pd.CategoricalDtype):
        return table.categories(name).astype("category")
    try:
        return read_vectors(table, name) if dtype == np.dtype(object) else _from_text(table, name)
    except TwoReadingsError as doubt:
        if table.path:
            raise
        note(f"{doubt} It stays text.")
        return table.categories(name)
    except InputError as fault:
        note(f"Left out {name!r}, which holds neither text nor numbers. {fault}")
        return None


def _from_text(table: Table, name: str) -> pd.Series:
    share, texts = table.share_of_numbers(name), table.texts(name)
    if share >= _MOST:
        return _numbers(table, name)
    sample = texts[~numerals.is_blank(texts)].head(ROWS_AS_EVIDENCE)
    if not len(sample):
        return table.categories(name)
    is_number = numerals.read(sample).is_number
    if sample[is_number].nunique() > _FEW_VALUES and sample[~is_number].nunique() <= 2:
        return _numbers(table, name)  # Numbers, and a word such as "unknown".
    if sample.str.fullmatch(DATE).mean() >= _MOST:
        return _dates(table, name)
    if sample.str.fullmatch(VECTOR).mean() >= _MOST:
        return read_vectors(table, name)
    has_units = sample.str.match("[<>~]?[-+]?[0-9.,]*[0-9] ?[^0-9]+$").mean() > _MOST
    if (share > 0.3 or has_units) and texts.nunique() > _FEW_VALUES:
        row = int(np.argmax(~numerals.read(texts).is_number & ~numerals.is_blank(texts)))
        note(
            f"{table.where(row)}: {texts.iloc[row]!r} is not a number, and {name!r} has many "
            "like it, so it is taken as categories. To use it as numbers, write only numbers."
        )
    return table.categories(name)


def _numbers(table: Table, name: str) -> pd.Series:
    values = pd.Series(table.numbers(name), table.frame.index)
    if (values % 1 == 0).all() and values.abs().max() < 2**53:
        return values.astype(np.int64)
    if values.abs().max() >= 2**53 and table.texts(name).str.fullmatch(r"\d{1,18}").all():
        return table.texts(name).astype(np.int64)  # Ids, which a float would round.
    return _noting_unread(table, name, values, "number")


def _dates(table: Table, name: str) -> pd.Series:
    return _noting_unread(table, name, read_dates(table, name), "date")


def _noting_unread(table: Table, name: str, values: pd.Series, kind: str) -> pd.Series:
    rows = np.flatnonzero(values.isna() & table.frame[name].notna())
    texts = table.texts(name).iloc[rows] if len(rows) else None
    if texts is not None and (unread := ~numerals.is_blank(texts)).any():
        note(
            f"{table.where(rows[unread][0])}: {texts[unread].iloc[0]!r} in {name!r} is not a "
            f"{kind}. {unread.sum()} such value(s) count as missing."
        )
    return values


def read_dates(table: Table, name: str) -> pd.Series:
    """A column as dates in UTC, with NaT for all that is none."""
    if table.frame[name].dtype.kind == "M":
        return table.frame[name]
    texts = table.texts(name)
    codes, distinct = pd.factorize(texts)
    written = pd.Series(distinct, dtype=object)
    parts = written.str.extract(f"^{_YEAR_LAST}$")
    first, second = parts[0].astype(float), parts[2].astype(float)
    day_first = bool((first > 12).any() or (parts[1] == ".").any())
    if not day_first and not (second > 12).any() and (doubtful := (first - second).abs() > 0).any():
        row = int(np.argmax(codes == doubtful.argmax()))
        other = "leave the column out with --features" if table.path else "use pd.to_datetime"
        raise TwoReadingsError(
            f"{table.where(row)}: {texts.iloc[row]!r} in {name!r} could be day/month or "
            f"month/day. Write dates as 2024-12-31, or {other}."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dates = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
        others = written[dates.isna() & written.str.fullmatch(DATE)]
        more = pd.to_datetime(others, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        dates = dates.astype("datetime64[us, UTC]").fillna(more)
    return dates.dt.tz_localize(None).iloc[codes].set_axis(texts.index)


def read_vectors(table: Table, name: str) -> pd.Series:
    """A column as arrays of one length, with None where a vector is missing or not finite."""
    cells = table.frame[name]
    if cells.dtype != object:
        texts = table.texts(name)
        cells = texts.astype(object).mask(numerals.is_blank(texts))
    found, width = np.full(len(cells), None), None
    present = np.flatnonzero(cells.notna())
    for row, cell in zip(present.tolist(), cells.iloc[present], strict=True):
        vector = _vector(cell)
        if vector is None:
            cause = "is cut short by '...'" if "..." in str(cell) else "is no list of numbers"
            raise InputError(f"{table.where(row)}: the value in {name!r} {cause}. Give vectors.")
        if not len(vector):
            continue
        if width is None:
            width = len(vector)
            limits.check("values", width * len(cells), f"The column {name!r}")
        if len(vector) != width:
            raise InputError(
                f"{table.where(row)}: the vector in {name!r} has {len(vector)} numbers, and the "
                f"first has {width}. Give them one length."
            )
        found[row] = vector if np.isfinite(vector).all() else None
    return pd.Series(found, cells.index, object)


def stacked(vectors: pd.Series, filler: np.ndarray) -> np.ndarray:
    """[n, d] float64 of what `read_vectors` gives, with the [d] filler for a missing vector."""
    return np.array([filler if vector is None else vector for vector in vectors], np.float64)


def _vector(cell: Any) -> np.ndarray | None:
    try:
        if isinstance(cell, str):
            return np.array(re.split(r"[,\s]+", cell.strip("[], \n")), float)
        vector = np.asarray(cell)
        if vector.ndim == 0 or vector.dtype.kind not in "biufO":
            return None
        return vector.ravel() if vector.dtype.kind == "f" else vector.astype(float).ravel()
    except (TypeError, ValueError):
        return None
