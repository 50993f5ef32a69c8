"""What a DataFrame's column holds: numbers, dates, categories, or only the rows' names."""

import re

import numpy as np
import pandas as pd

from fairjax import columns
from fairjax.errors import InputError, note

_FEW = 20  # With no more distinct values than this, a column is no identifier.
_ID_NAME = re.compile(r"(^| )(id|uuid|guid)$|^id |^unnamed: \d+$|^index$")
_SERIAL_NAME = re.compile(r"(^| )(no\.?|nr\.?|num|number|key|code|row|#|phone)$|[a-z]id$")


def kind_of(values: pd.Series) -> str:
    """One of "number", "date" and "category". Text that is all numbers is numbers."""
    if values.dtype.kind in "iufm":
        return "number"
    if values.dtype.kind == "M":
        return "date"
    if values.dtype.kind == "b" or isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    sample = values.dropna().head(2000)
    if pd.api.types.infer_dtype(sample) in ("date", "datetime"):
        return "date"
    share = pd.to_numeric(sample.astype(str), errors="coerce").notna().mean()
    return "number" if share >= columns.NUMERIC_SHARE else "category"


def as_numbers(values: pd.Series, name: str, kind: str) -> np.ndarray:
    """[n] float64, NaN where missing. Dates become days."""
    if kind == "date":
        dates = pd.to_datetime(values, errors="coerce", utc=True)
        values = dates - pd.Timestamp(0, tz="UTC")
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1)
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isinf(numbers).any():
        raise InputError(
            f"{name!r} is infinite in row {np.isinf(numbers).argmax()}. Replace or blank that "
            "value."
        )
    if (unread := np.isnan(numbers) & values.notna().to_numpy()).any():
        note(
            f"{values[unread].iloc[0]!r} in {name!r} is not a number. {unread.sum()} such value(s) "
            "count as missing."
        )
    return numbers


def is_identifier(values: pd.Series) -> bool:
    """Whether a column names its rows rather than describes them."""
    name = columns.plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(values.name)))
    kind, distinct, count = kind_of(values), values.nunique(), values.count()
    if _ID_NAME.search(name) and (distinct > _FEW or distinct == count):
        return True
    if kind == "category":
        return distinct > count / 2 if distinct > _FEW else distinct == count > 5
    if kind == "date" or distinct < count or distinct <= _FEW:
        return False
    numbers = pd.to_numeric(values, errors="coerce").dropna()
    is_serial = numbers.max() - numbers.min() < 1.2 * count or _SERIAL_NAME.search(name)
    return values.dtype.kind != "m" and bool(is_serial and (numbers % 1 == 0).all())
