"""Decides which of a table's columns hold numbers, dates or categories, and says so."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairjax import columns
from fairjax.data import numerals
from fairjax.data.table import Table
from fairjax.errors import InputError, note

_FEW_VALUES = 12
_TIME = r"(?:[T ]\s*[0-9]{1,2}:[0-9:.]+\s*(?:Z|[AaPp][Mm]|[+-][0-9:]+)?)?"
_YEAR_FIRST = r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + _TIME
_YEAR_LAST = r"([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})" + _TIME
_NAMED_MONTH = (
    r"(?:[0-9]{1,2}[- ][A-Za-z]{3,9}\.?[- ]|[A-Za-z]{3,9}\.? [0-9]{1,2},? )[0-9]{2,4}" + _TIME
)
_DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}"


def typed(table: Table, names: Iterable[str]) -> pd.DataFrame:
    """The named columns, each as floats, dates or text, with NA where a value is missing."""
    return pd.DataFrame({name: _infer(table, name) for name in names}, index=table.frame.index)


def as_kind(table: Table, name: str, kind: str) -> pd.Series:
    """A column as the "number", "date" or "category" that a model takes it for."""
    if kind == "category":
        return table.categories(name)
    values = _dates(table, name) if kind == "date" else _numbers(table, name)
    if values.isna().all() and not numerals.is_blank(table.texts(name)).all():
        raise InputError(
            f"{table.path}: {name!r} holds no {kind}, and the model was trained on {kind}s there. "
            "Check the column."
        )
    return values


def groups(table: Table, names: Iterable[str]) -> pd.DataFrame:
    """Sensitive columns as text, with a warning about spellings that look like one group."""
    found = pd.DataFrame({name: table.categories(name) for name in names})
    for name in found:
        values = pd.Series(found[name].dropna().unique()[:1000], dtype=object)
        if len(alike := values[values.map(columns.plain).str.strip(".").duplicated(keep=False)]):
            note(
                f"{name!r} has {columns.listed(sorted(alike))}. Each spelling is a group of "
                "its own."
            )
    return found


def _infer(table: Table, name: str) -> pd.Series:
    if table.frame[name].dtype.kind == "M":
        return table.frame[name]
    share, texts = table.share_of_numbers(name), table.texts(name)
    if share >= columns.NUMERIC_SHARE:
        return _numbers(table, name)
    sample = texts[~numerals.is_blank(texts)].head(2000)
    is_number = numerals.read(sample).is_number
    if sample[is_number].nunique() > _FEW_VALUES and sample[~is_number].nunique() <= 2:
        return _numbers(table, name)  # Numbers, and a word such as "unknown".
    if len(sample) and sample.str.fullmatch(_DATE).mean() >= columns.NUMERIC_SHARE:
        return _dates(table, name)
    if (
        len(sample)
        and (share > 0.3 or sample.str.match("[<>~]?[-+]?[0-9.,]*[0-9] ?[^0-9]+$").mean() > 0.8)
        and texts.nunique() > _FEW_VALUES
    ):
        row = int(np.argmax(~numerals.read(texts).is_number & ~numerals.is_blank(texts)))
        note(
            f"{table.where(row)}: {texts.iloc[row]!r} is not a number, and {name!r} has many "
            "like it, so it is taken as categories. To use it as numbers, write only numbers."
        )
    return table.categories(name)


def _numbers(table: Table, name: str) -> pd.Series:
    return _noting_unread(table, name, pd.Series(table.numbers(name), table.frame.index), "number")


def _dates(table: Table, name: str) -> pd.Series:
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
        raise InputError(
            f"{table.where(row)}: {texts.iloc[row]!r} in {name!r} could be day/month or "
            "month/day. Write dates as 2024-12-31, or leave the column out with --features."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dates = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
        others = written[dates.isna() & written.str.fullmatch(_DATE)]
        dates = dates.astype("datetime64[us, UTC]").fillna(
            pd.to_datetime(others, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        )
    values = dates.dt.tz_localize(None).iloc[codes].set_axis(texts.index)
    return _noting_unread(table, name, values, "date")


def _noting_unread(table: Table, name: str, values: pd.Series, kind: str) -> pd.Series:
    rows = np.flatnonzero(values.isna())
    texts = table.texts(name).iloc[rows] if len(rows) else None
    if texts is not None and (unread := ~numerals.is_blank(texts)).any():
        note(
            f"{table.where(rows[unread][0])}: {texts[unread].iloc[0]!r} in {name!r} is not a "
            f"{kind}. {unread.sum()} such value(s) count as missing."
        )
    return values
