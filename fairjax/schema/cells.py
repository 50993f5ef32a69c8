"""One column's cells. Each has its own type and its own text, whatever the others hold."""

import dataclasses
import datetime
import decimal
import enum
import functools
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.schema import dates, numerals

TEXT = pd.StringDtype("pyarrow")

_EXACT_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


class Type(enum.IntEnum):
    """What a cell holds. A boolean is text; a list, or bytes that are no UTF-8, are `OTHER`."""

    EMPTY = 0
    TEXT = 1
    NUMBER = 2
    DATE = 3
    DURATION = 4
    OTHER = 5


_TYPE_OF_DTYPE = dict.fromkeys("iuf", Type.NUMBER) | {"M": Type.DATE, "m": Type.DURATION}


class Metadata(NamedTuple):
    """What a file of SPSS, Stata or SAS declares of one column.

    Attributes:
        labels: What codes stand for.
        missing_codes: The codes that it declares missing.
        is_missing: [n] whether each cell is among those, or in a range that it declares missing.
    """

    labels: Mapping[str, str] = {}
    missing_codes: tuple[str, ...] = ()
    is_missing: np.ndarray | None = None


class Distinct(NamedTuple):
    """Cells as text, with each spelling stored once.

    Attributes:
        codes: [n] the place of each cell's text.
        texts: Stripped. An empty cell has "".
        unstripped: The same texts as they were written.
    """

    codes: np.ndarray
    texts: pa.Array
    unstripped: pa.Array

    @property
    def counts(self) -> np.ndarray:
        """The number of cells that have each text."""
        return np.bincount(self.codes, minlength=len(self.texts))


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A column of any dtype, and what its file declares of it."""

    source: pd.Series
    metadata: Metadata = dataclasses.field(default_factory=Metadata)

    def __len__(self) -> int:
        return len(self.source)

    @functools.cached_property
    def column(self) -> pd.Series:
        """The same values as text, numbers, times, categories or objects, by their dtype alone."""
        return _with_plain_dtype(self.source)

    @property
    def is_categorical(self) -> bool:
        """Whether the column's own type says that it holds categories."""
        return isinstance(self.column.dtype, pd.CategoricalDtype)

    @functools.cached_property
    def types(self) -> np.ndarray:
        """[n] each cell's `Type`."""
        if self.is_categorical:
            return np.append(self._categories.types, Type.EMPTY)[self.column.array.codes]
        is_empty = pd.isna(self.column.array)
        if self.column.dtype == object:
            types = np.fromiter(map(_type_of, self.column), np.int8, len(self))
            return np.where(is_empty, Type.EMPTY, types)
        return np.where(is_empty, Type.EMPTY, _TYPE_OF_DTYPE.get(self.column.dtype.kind, Type.TEXT))

    @functools.cached_property
    def has_text(self) -> bool:
        """Whether any cell is text."""
        return bool((self.types == Type.TEXT).any())

    @functools.cached_property
    def usual_type(self) -> Type:
        """The type of most of the cells that hold anything."""
        counts = np.bincount(self.types, minlength=len(Type))
        counts[Type.EMPTY] = 0
        return Type(int(counts.argmax()))

    @functools.cached_property
    def amounts(self) -> np.ndarray:
        """[n] float64: a number, a date's microseconds since 1970 or a duration's, or NaN."""
        column, amounts = self.column, np.full(len(self), np.nan)
        if self.is_categorical:
            return np.append(self._categories.amounts, np.nan)[column.array.codes]
        if column.dtype.kind in "iuf":
            return column.to_numpy(float, na_value=np.nan)
        is_typed = (self.types >= Type.NUMBER) & (self.types <= Type.DURATION)
        if column.dtype.kind in "mM":
            times = column.to_numpy()[is_typed]
            amounts[is_typed] = times.astype(f"{column.dtype.kind}8[us]").view(np.int64)
        elif is_typed.any():
            amounts[is_typed] = [_amount_of(cell) for cell in column.to_numpy()[is_typed]]
        return amounts

    @functools.cached_property
    def distinct(self) -> Distinct:
        """The cells as text."""
        column = self.column
        if self.is_categorical:
            inner = self._categories.distinct
            codes = np.append(inner.codes, len(inner.texts))[column.array.codes]
            texts = pa.array([*inner.unstripped.to_pylist(), ""], pa.large_string())
        elif column.dtype == object:  # Hashing would take 1, 1.0 and True for one value.
            is_filled = self.types != Type.EMPTY
            each = [
                text_of(cell) if has else "" for cell, has in zip(column, is_filled, strict=True)
            ]
            codes, texts = _encoded(pa.array(each, pa.large_string()))
        elif column.dtype == TEXT or column.dtype.kind in "iu":
            codes, texts = _encoded(pa.array(column.array).cast(pa.large_string()))
        else:
            codes, values = pd.factorize(column.array)
            texts = pa.array([*map(text_of, values), ""], pa.large_string())
            codes = codes % len(texts)
        return Distinct(codes, pc.utf8_trim_whitespace(texts), texts)

    @functools.cached_property
    def readings(self) -> numerals.Readings:
        """The number that each of the `distinct` texts spells, under either decimal mark."""
        return numerals.read(self.distinct.texts)

    def as_numbers(self) -> np.ndarray:
        """[n] floats if the column holds only typed numbers and gaps, and else its own values."""
        are_numbers = np.isin(self.types, (Type.EMPTY, Type.NUMBER)).all()
        return self.amounts if are_numbers else self.column.to_numpy()

    def texts(self) -> pd.Series:
        """Each cell's stripped text."""
        codes, texts, _ = self.distinct
        return pd.Series(pd.array(texts.take(codes), TEXT), self.source.index)

    @functools.cached_property
    def _categories(self) -> "Cells":
        return Cells(pd.Series(self.column.array.categories))


def text_of(cell: Any) -> str:
    """The text of one cell that is not empty. A whole number has no decimals, whatever its type."""
    match _type_of(cell):
        case Type.NUMBER if isinstance(cell, numbers.Integral):
            return str(cell)
        case Type.NUMBER if isinstance(cell, decimal.Decimal):
            return f"{cell:f}".rstrip("0").removesuffix(".") if "." in f"{cell:f}" else f"{cell:f}"
        case Type.NUMBER:
            number = cell if isinstance(cell, np.floating) else float(cell)
            return np.format_float_positional(number + 0, trim="-")
        case Type.DATE:
            return dates.date_text(_amount_of(cell))
        case Type.DURATION:
            return dates.duration_text(_amount_of(cell))
        case Type.TEXT if isinstance(cell, bytes | bytearray):
            return cell.decode()
        case Type.TEXT:
            return str(cell).encode(errors="replace").decode()  # Arrow takes no lone surrogate.
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def lossless_text(cell: Any) -> str:
    """`text_of`, which reads back as the same value under either decimal mark; "" for None."""
    text = "" if cell is None else text_of(cell)
    # A last zero tells 1.234 from a thousand and more.
    return text + "0" * (text[-4:-3] == "." and _type_of(cell) == Type.NUMBER)


def _type_of(cell: Any) -> Type:
    if isinstance(cell, bytes | bytearray):
        is_text = cell.decode(errors="ignore").encode() == cell
        return Type.TEXT if is_text else Type.OTHER
    return _type_of_class(cell.__class__)


@functools.cache
def _type_of_class(cls: type) -> Type:
    if issubclass(cls, str | bool | np.bool_):
        return Type.TEXT
    if issubclass(cls, datetime.date | np.datetime64 | pd.Period):
        return Type.DATE
    if issubclass(cls, datetime.timedelta | np.timedelta64 | datetime.time):
        return Type.DURATION
    if issubclass(cls, numbers.Real | decimal.Decimal):
        return Type.NUMBER
    return Type.OTHER if hasattr(cls, "__len__") else Type.TEXT


def _amount_of(cell: Any) -> float:
    if _type_of(cell) != Type.NUMBER:
        return dates.microseconds(cell)
    try:
        return float(cell)
    except OverflowError:
        return np.nan


def _encoded(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    whole = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    encoded = (whole.fill_null("") if whole.null_count else whole).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


def _with_plain_dtype(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.ArrowDtype):
        column = _from_arrow(pa.array(column))
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_convert(None)
    if column.dtype.kind in "iufmM" or column.dtype in (TEXT, "category"):
        return column
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind == "b":
        return column.astype(TEXT)
    return column.astype(object)


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(array.type):
        return _from_arrow(array.cast(array.type.value_type)).astype("category")
    if pa.types.is_decimal(array.type):  # Through text, which rounds once and keeps long ids whole.
        texts = array.cast(pa.string())
        array = texts.cast(pa.float64()) if array.type.scale else texts
    if pa.types.is_integer(array.type):  # Beside a gap, pandas would make them floats.
        array = array.cast(pa.uint64() if array.type == pa.uint64() else pa.int64())
    dtypes = _EXACT_INTEGERS | dict.fromkeys((pa.string(), pa.large_string()), TEXT)
    return array.to_pandas(date_as_object=False, types_mapper=dtypes.get)
