"""One column's cells. A cell's type and text never depend on what the other cells hold."""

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

# pandas' nullable integers stay exact beside a null, where NumPy's would become floats.
_DTYPE_OF_ARROW_TYPE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.string(): TEXT,
    pa.large_string(): TEXT,
}


class Type(enum.IntEnum):
    """What a cell holds. A boolean is `TEXT`; a list, or bytes that are not UTF-8, are `OTHER`."""

    EMPTY = 0
    TEXT = 1
    NUMBER = 2
    DATE = 3
    DURATION = 4
    OTHER = 5


_TYPE_OF_DTYPE_KIND = dict.fromkeys("iuf", Type.NUMBER) | {"M": Type.DATE, "m": Type.DURATION}


class Metadata(NamedTuple):
    """What an SPSS, Stata or SAS file declares about one column.

    Attributes:
        labels: The label of each code.
        missing_codes: The codes that the file declares missing.
        is_missing: [n] whether each cell is such a code, or in a range that is declared missing.
        scale: The labels of the codes that form a rating scale, if any do.
        title: The variable's label, or the question under a survey tool's header.
    """

    labels: Mapping[str, str] = {}
    missing_codes: tuple[str, ...] = ()
    is_missing: np.ndarray | None = None
    scale: Mapping[str, str] = {}
    title: str = ""


class Distinct(NamedTuple):
    """A column as dictionary-encoded text, so that each spelling is parsed only once.

    Attributes:
        codes: [n] each cell's index into `texts`.
        texts: [m] the texts, stripped of surrounding whitespace. An empty cell has "".
        unstripped: [m] the same texts as they were written.
    """

    codes: np.ndarray
    texts: pa.Array
    unstripped: pa.Array

    @property
    def counts(self) -> np.ndarray:
        """[m] the number of cells that have each text."""
        return np.bincount(self.codes, minlength=len(self.texts))


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A column of any dtype, with cached views of its cells as types, amounts and texts.

    Attributes:
        source: [n] the column as it came.
        metadata: What the column's file declares about it.
    """

    source: pd.Series
    metadata: Metadata = dataclasses.field(default_factory=Metadata)

    def __len__(self) -> int:
        return len(self.source)

    @functools.cached_property
    def column(self) -> pd.Series:
        """The source as text, numbers, times, categories or objects, chosen by its dtype alone."""
        return _with_plain_dtype(self.source)

    @property
    def is_categorical(self) -> bool:
        """Whether the column's dtype says that it holds categories."""
        return isinstance(self.column.dtype, pd.CategoricalDtype)

    @functools.cached_property
    def types(self) -> np.ndarray:
        """[n] each cell's `Type`."""
        column = self.column
        if self.is_categorical:
            # An empty cell has the code -1, which selects the appended entry.
            return np.append(self._categories.types, Type.EMPTY)[column.array.codes]
        is_empty = pd.isna(column.array)
        if column.dtype == object:
            types = np.fromiter(map(_type_of, column), np.int8, len(self))
            return np.where(is_empty, Type.EMPTY, types)
        return np.where(is_empty, Type.EMPTY, _TYPE_OF_DTYPE_KIND.get(column.dtype.kind, Type.TEXT))

    @functools.cached_property
    def has_text(self) -> bool:
        """Whether any cell is text."""
        return bool((self.types == Type.TEXT).any())

    @functools.cached_property
    def usual_type(self) -> Type:
        """The commonest type among the cells that are not empty."""
        counts = np.bincount(self.types, minlength=len(Type))
        counts[Type.EMPTY] = 0
        return Type(int(counts.argmax()))

    @functools.cached_property
    def amounts(self) -> np.ndarray:
        """[n] float64 values of the typed cells, with NaN for all others, including text.

        A duration is in microseconds, and a date in microseconds since 1970.
        """
        column = self.column
        if self.is_categorical:
            return np.append(self._categories.amounts, np.nan)[column.array.codes]
        if column.dtype.kind in "iuf":
            return column.to_numpy(float, na_value=np.nan)
        amounts = np.full(len(self), np.nan)
        is_typed = (self.types >= Type.NUMBER) & (self.types <= Type.DURATION)
        if column.dtype.kind in "mM":
            times = column.to_numpy()[is_typed]
            amounts[is_typed] = times.astype(f"{column.dtype.kind}8[us]").view(np.int64)
        elif is_typed.any():
            amounts[is_typed] = [_amount_of(cell) for cell in column.to_numpy()[is_typed]]
        return amounts

    @functools.cached_property
    def distinct(self) -> Distinct:
        """The cells as dictionary-encoded text."""
        column = self.column
        if self.is_categorical:
            categories = self._categories.distinct
            codes = np.append(categories.codes, len(categories.texts))[column.array.codes]
            texts = pa.array([*categories.unstripped.to_pylist(), ""], pa.large_string())
        elif column.dtype == object:
            # Each cell is written out first, since hashing takes 1, 1.0 and True for one value.
            is_empty = self.types == Type.EMPTY
            cell_texts = [
                "" if empty else text_of(cell) for cell, empty in zip(column, is_empty, strict=True)
            ]
            codes, texts = _dictionary_encode(pa.array(cell_texts, pa.large_string()))
        elif column.dtype == TEXT or column.dtype.kind in "iu":
            codes, texts = _dictionary_encode(pa.array(column.array).cast(pa.large_string()))
        else:
            codes, values = pd.factorize(column.array)
            texts = pa.array([*map(text_of, values), ""], pa.large_string())
            codes = codes % len(texts)  # Sends an empty cell's -1 to the final "".
        return Distinct(codes, pc.utf8_trim_whitespace(texts), texts)

    @functools.cached_property
    def readings(self) -> numerals.Readings:
        """The number that each of the `distinct` texts spells, under either decimal mark."""
        return numerals.read(self.distinct.texts)

    def as_numbers(self) -> np.ndarray:
        """Returns [n] floats if every cell is a typed number or empty, and else the cells."""
        are_numbers = np.isin(self.types, (Type.EMPTY, Type.NUMBER)).all()
        return self.amounts if are_numbers else self.column.to_numpy()

    def texts(self) -> pd.Series:
        """Returns each cell's stripped text, with "" for an empty cell."""
        codes, texts, _ = self.distinct
        return pd.Series(pd.array(texts.take(codes), TEXT), self.source.index)

    @functools.cached_property
    def _categories(self) -> "Cells":
        """The categories of a categorical column, with one cell for each."""
        return Cells(pd.Series(self.column.array.categories))


def text_of(cell: Any) -> str:
    """Writes one cell as text.

    Args:
        cell: A value of any type that is not empty.

    Returns:
        The text. A whole number has no decimals, whatever its type, so 1 and 1.0 are both "1".
    """
    match _type_of(cell):
        case Type.NUMBER if isinstance(cell, numbers.Integral):
            return str(cell)
        case Type.NUMBER if isinstance(cell, decimal.Decimal):
            digits = f"{cell:f}"
            return digits.rstrip("0").removesuffix(".") if "." in digits else digits
        case Type.NUMBER:
            number = cell if isinstance(cell, np.floating) else float(cell)
            return np.format_float_positional(number + 0, trim="-")  # Adding 0 turns -0.0 into 0.0.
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
    """Writes one cell as text that reads back as the same value under either decimal mark.

    Args:
        cell: A value of any type, or None.

    Returns:
        The result of `text_of`, or "" for None. A number with three decimals gets a fourth, since
        1.234 could be read as over a thousand, and 1.2340 can't.
    """
    if cell is None:
        return ""
    text = text_of(cell)
    has_three_decimals = text[-4:-3] == "." and _type_of(cell) == Type.NUMBER
    return text + "0" if has_three_decimals else text


def _type_of(cell: Any) -> Type:
    if isinstance(cell, bytes | bytearray):
        is_utf8 = cell.decode(errors="ignore").encode() == cell
        return Type.TEXT if is_utf8 else Type.OTHER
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
    """A typed number as a float, or NaN if it is too large; a date or duration in microseconds."""
    if _type_of(cell) != Type.NUMBER:
        return dates.microseconds(cell)
    try:
        return float(cell)
    except OverflowError:
        return np.nan


def _dictionary_encode(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """[n] indices, and the distinct texts that they point to. A null becomes the empty text."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if texts.null_count:
        texts = texts.fill_null("")
    encoded = texts.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


def _with_plain_dtype(column: pd.Series) -> pd.Series:
    """Reduces pandas' many dtypes to numbers, times without a zone, text, categories or objects."""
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
    """Converts an Arrow column to pandas without losing the digits of a long integer."""
    if pa.types.is_dictionary(array.type):
        return _from_arrow(array.cast(array.type.value_type)).astype("category")
    if pa.types.is_decimal(array.type):
        # Going through text rounds only once, and keeps long ids whole.
        texts = array.cast(pa.string())
        array = texts.cast(pa.float64()) if array.type.scale else texts
    if pa.types.is_integer(array.type):
        array = array.cast(pa.uint64() if array.type == pa.uint64() else pa.int64())
    return array.to_pandas(date_as_object=False, types_mapper=_DTYPE_OF_ARROW_TYPE.get)
