"""What kind a column is: numbers, dates, vectors or categories. And dates and vectors, read."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import columns, numerals
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table, TwoReadingsError

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"

_MOST = 0.8  # Of its values, for a column to be of their kind. The others then count as missing.
_FEW_VALUES = 12
_CODE_NAME = re.compile(
    r"(^| )(id|\w*code|cd|zip\d?|plz|cep|fips|isco\d*|naics|nace|icd\d*|nuts\d?|type|category"
    r"|region|state|county|country|district|province|municipality|branch|department"
    r"|race|ethnicity|religion|occupation|industry|marital( status)?)$"
)
_MEASURE_NAME = re.compile(r"(^| )(per|in|at|of|by|to|from|n|num|years|days) ")
_TIME = r"(?:[T ]\s*[0-9]{1,2}:[0-9:.]+\s*(?:Z|[AaPp][Mm]|[+-][0-9:]+)?)?"
_YEAR_FIRST = r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + _TIME
_YEAR_LAST = r"([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})" + _TIME
_NAMED_MONTH = r"(?:[0-9]{1,2}[- ][A-Za-z]{3,9}\.?[- ]|[A-Za-z]{3,9}\.? [0-9]{1,2},? )[0-9]{2,4}"
DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}{_TIME}"
_VECTOR = r"\[\s*[-+.0-9][-+.0-9eEnaif,\s]*\]"  # How a list or an array stands in a text file.


def infer(table: Table, name: str) -> str:
    """The kind of a column, by its type, its values and its name."""
    kind = kind_of(table.frame[name])
    if kind == "category" and table.frame[name].dtype != "category":
        kind = _of_text(table, name)
    return "category" if kind == "number" and _are_codes(table, name) else kind


def kind_of(values: pd.Series) -> str:
    """The kind of a column by its type alone: "number", "date", "vector" or "category"."""
    if values.dtype == object:
        return "vector"
    if values.dtype.kind == "M":
        return "date"
    return "number" if values.dtype.kind in "iuf" else "category"


def as_floats(values: pd.Series) -> np.ndarray:
    """[n] float64 of typed numbers or dates, NaN where missing. Dates become days."""
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / pd.Timedelta(days=1)
    return values.to_numpy(float, na_value=np.nan)


def _of_text(table: Table, name: str) -> str:
    texts = table.texts(name)
    filled = texts[~numerals.is_blank(texts)]
    sample = filled.iloc[:: len(filled) // ROWS_AS_EVIDENCE + 1]
    if not len(sample):
        return "category"
    is_number = numerals.read(sample).is_number
    # Numbers may stand beside a word such as "unknown".
    has_words = sample[is_number].nunique() > _FEW_VALUES and sample[~is_number].nunique() <= 2
    if is_number.mean() >= _MOST or has_words:
        return "number"
    for kind, pattern in (("date", DATE), ("vector", _VECTOR)):
        if sample.str.fullmatch(pattern).mean() >= _MOST:
            return kind
    has_units = sample.str.match("[<>~]?[-+]?[0-9.,]*[0-9] ?[^0-9]+$").mean() > _MOST
    if (is_number.mean() > 0.3 or has_units) and texts.nunique() > _FEW_VALUES:
        row = int(np.argmax(~table.readings(name).is_number & ~numerals.is_blank(texts)))
        note(
            f"{table.where(row)}: {texts.iloc[row]!r} is not a number, and {name!r} has many "
            "like it, so it is taken as categories. To use it as numbers, write only numbers."
        )
    return "category"


def _are_codes(table: Table, name: str) -> bool:
    """Whether whole numbers only name things: by value labels, leading zeros, or the name."""
    words, labels = columns.words(name), table.labels.get(name, {})
    is_named = _CODE_NAME.search(words) and not _MEASURE_NAME.search(words)
    if not (is_named or labels) and table.frame[name].dtype.kind in "iuf":
        return False
    texts = pd.Series(table.texts(name).unique())
    texts = texts[~numerals.is_blank(texts) & ~texts.isin(table.missing.get(name, ()))]
    is_named = is_named and len(texts) < len(table.frame)  # Or else they are the rows' ids.
    if not texts.str.fullmatch("-?[0-9]+").all():
        return False
    # A scale may have labels at its ends alone, and an age for "refused" alone.
    return bool(is_named or texts.str.match("0[0-9]").any() or texts.isin([*labels]).mean() > _MOST)


def date_order(table: Table, name: str) -> str | None:
    """`DAY_FIRST` or `MONTH_FIRST` if some date shows which, and None if no date needs it."""
    if table.frame[name].dtype.kind == "M":
        return None
    texts = table.texts(name)
    codes, distinct = pd.factorize(texts)
    parts = pd.Series(distinct, dtype=object).str.extract(f"^{_YEAR_LAST}$")
    first, second = parts[0].astype(float), parts[2].astype(float)
    if (first > 12).any() or (second > 12).any() or (parts[1] == ".").any():
        return MONTH_FIRST if (second > 12).sum() > (first > 12).sum() else DAY_FIRST
    doubtful = (first - second).abs() > 0
    if not doubtful.any():
        return None
    row = int(np.argmax(codes == doubtful.argmax()))
    other = "give its format in a --schema, or --exclude it" if table.path else "use pd.to_datetime"
    raise TwoReadingsError(
        f"{table.where(row)}: {texts.iloc[row]!r} in {name!r} could be day/month or month/day. "
        f"Write dates as 2024-12-31, or {other}."
    )


def order_of(pattern: str) -> str:
    """`DAY_FIRST` or `MONTH_FIRST`, of any `strptime` pattern."""
    return MONTH_FIRST if re.search("%m.*%d", pattern) else DAY_FIRST


def read_dates(table: Table, name: str, pattern: str | None) -> pd.Series:
    """Dates in UTC, or NaT. The `strptime` pattern also gives the order in any other spelling."""
    if table.frame[name].dtype.kind == "M":
        return table.frame[name]
    pattern = pattern or date_order(table, name) or DAY_FIRST
    codes, distinct = pd.factorize(table.texts(name))
    written, day_first = pd.Series(distinct, dtype=object), order_of(pattern) == DAY_FIRST
    # pandas would swap the day and the month of a date that does not fit their order.
    fits = ~(written.str.extract(f"^{_YEAR_LAST}$")[2 * day_first].astype(float) > 12)
    dates = pd.Series(pd.NaT, written.index, "datetime64[us, UTC]")
    with warnings.catch_warnings(action="ignore"):
        for form in (pattern, "ISO8601", "mixed"):
            rest = written[dates.isna() & fits & (form != "mixed" or written.str.fullmatch(DATE))]
            is_day_first = day_first and form == "mixed"
            found = pd.to_datetime(rest, "coerce", is_day_first, utc=True, format=form)
            dates = dates.fillna(found)
    return dates.dt.tz_localize(None).iloc[codes].set_axis(table.frame.index)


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
