"""Types a column, of a file or a DataFrame alike: as numbers, dates, vectors or categories."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from fairjax.columns import dates, numerals, vectors
from fairjax.columns.table import ROWS_AS_EVIDENCE, Table, TwoReadingsError
from fairjax.errors import InputError, note

_MOST = 0.8  # Of its values, for a column to be of their kind. The others then count as missing.
_FEW_VALUES = 12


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
    return (
        "number"
        if values.dtype.kind in "iuf"
        else "date"
        if values.dtype.kind == "M"
        else "category"
    )


def as_kind(table: Table, name: str, kind: str, levels: Collection[str] = ()) -> pd.Series:
    """A column as the kind that a model takes it for. `levels` are the categories that it knows."""
    if kind == "category":
        return table.categories(name, levels)
    if kind == "vector":
        return vectors.read(table, name)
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


def groups(table: Table, names: Iterable[str]) -> pd.DataFrame:
    """Sensitive columns as text."""
    return pd.DataFrame({name: table.categories(name) for name in names})


def _infer(table: Table, name: str) -> pd.Series | None:
    dtype = table.frame[name].dtype
    if dtype.kind == "M":
        return table.frame[name]
    if dtype.kind in "iuf":
        return _numbers(table, name)
    if isinstance(dtype, pd.CategoricalDtype):
        return table.categories(name).astype("category")
    try:
        return vectors.read(table, name) if dtype == np.dtype(object) else _from_text(table, name)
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
    if sample.str.fullmatch(dates.PATTERN).mean() >= _MOST:
        return _dates(table, name)
    if sample.str.fullmatch(vectors.PATTERN).mean() >= _MOST:
        return vectors.read(table, name)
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
    if (
        values.abs().max() >= 2**53
        and (texts := table.texts(name)).str.fullmatch(r"\d{1,18}").all()
    ):
        return texts.astype(np.int64)  # Ids, which a float would round.
    return _noting_unread(table, name, values, "number")


def _dates(table: Table, name: str) -> pd.Series:
    return _noting_unread(table, name, dates.read(table, name), "date")


def _noting_unread(table: Table, name: str, values: pd.Series, kind: str) -> pd.Series:
    rows = np.flatnonzero(values.isna() & table.frame[name].notna())
    texts = table.texts(name).iloc[rows] if len(rows) else None
    if texts is not None and (unread := ~numerals.is_blank(texts)).any():
        note(
            f"{table.where(rows[unread][0])}: {texts[unread].iloc[0]!r} in {name!r} is not a "
            f"{kind}. {unread.sum()} such value(s) count as missing."
        )
    return values
