"""Brings tables and columns from any library to pandas, with few dtypes, and pairs their rows."""

import contextlib
import datetime
import decimal
import sys
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.errors import InputError, note
from fairjax.schema import numerals

TEXT = pd.StringDtype("pyarrow")
GUESSED_HEADER = "guessed_header"  # The key in `attrs` of a title that may really be a value.

# Ids may be too long for floats.
_WHOLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_NOT_SCALARS = (list, tuple, set, dict, bytes, bytearray)


def as_frame(data: Any) -> pd.DataFrame | None:
    """Named columns as a pandas DataFrame with one level of names, or None for anything else.

    It takes pandas, polars and Arrow, a dict of columns, a list of dicts and a structured array.
    """
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels == 1:
            return data
        return data.set_axis([" ".join(map(str, parts)).strip() for parts in data.columns], axis=1)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):  # SciPy's DOK format is one too.
        return None if is_sparse(data) else _from_columns(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(data)
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    native = nw.from_native(data, pass_through=True)
    if isinstance(native, nw.LazyFrame):
        native = native.collect()
    if not isinstance(native, nw.DataFrame):
        return None
    # Arrow has no such integers. As text, they are typed like a file's.
    too_long = [name for name, kind in native.schema.items() if kind in (nw.Int128, nw.UInt128)]
    texts = [nw.col(name).cast(nw.String) for name in too_long]
    return from_arrow(native.with_columns(texts).to_arrow())


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table with its types, less any unnamed index that pandas stored in it."""
    kept = [i for i, name in enumerate(table.column_names) if not is_stored_index(name)]
    return table.select(kept).replace_schema_metadata().to_pandas(types_mapper=pd.ArrowDtype)


def is_stored_index(name: str) -> bool:
    """Whether this is what pandas calls an unnamed index in Arrow and Parquet."""
    return name.startswith("__index_level_")


def as_column(values: Any) -> Any:
    """A polars or Arrow column, or a masked array, as a pandas Series. Anything else as it is."""
    if isinstance(values, pd.api.extensions.ExtensionArray):  # Such as the result of `pd.cut`.
        return pd.Series(values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return pd.Series(values.tolist())
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    native = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(native, nw.Series) and not isinstance(values, pd.Series):
        return as_frame(native.to_frame()).iloc[:, 0].rename(native.name or None)  # type: ignore[union-attr]
    return values


def is_sparse(data: Any) -> bool:
    """Whether this is a SciPy sparse array. None can come from a module that was never imported."""
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(data))


def aligned(**arguments: Any) -> list[Any]:
    """The arguments, with the rows of all pandas objects in the order of the first one's.

    Rows are paired by their labels where two objects have the same ones, and else by position.
    """
    labeled = {n: v for n, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)}
    first, *others = labeled or [""]
    for name in others:
        ours, theirs = labeled[first].index, labeled[name].index
        if len(ours) != len(theirs) or ours.equals(theirs):
            continue
        comparable = ours.is_unique and theirs.is_unique and ours.nlevels == theirs.nlevels
        if comparable and ((rows := theirs.get_indexer(ours)) >= 0).all():
            arguments[name] = labeled[name].iloc[rows]
        else:
            note(
                f"The row labels of {name} don't match those of {first} one to one, so the rows "
                "were paired by position."
            )
    return [*arguments.values()]


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    found = {}
    given = aligned(**{f"the column {name!r}": values for name, values in data.items()})
    for name, values in zip(data, given, strict=True):
        values = as_column(values)
        if getattr(values, "ndim", 1) == 2:  # A vector in each row.
            values = [*(values.toarray() if is_sparse(values) else np.asarray(values))]
        found[name] = pd.Series(values).reset_index(drop=True)
    if len(lengths := {len(values): name for name, values in found.items()}) > 1:
        sizes = " and ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"The columns differ in length: {sizes}. Give each a value for every row.")
    return pd.DataFrame(found)


def narrowed(values: pd.Series) -> pd.Series:
    """The same values. Only cells that are no scalars, such as lists or bytes, stay objects."""
    if isinstance(values.dtype, pd.ArrowDtype):
        values = _from_arrow(pa.array(values)).set_axis(values.index).rename(values.name)
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype == object or values.dtype.kind == "S":
        values = _from_objects(values.astype(object))
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return values.dt.tz_convert(None)
    if values.dtype.kind == "m":
        return values / pd.Timedelta(days=1)
    if values.dtype.kind in "iufM" or values.dtype in (object, "category"):
        return values
    return values.astype(TEXT)


def cell_text(value: Any) -> str:
    """One typed value as a text that has no other reading."""
    if isinstance(value, float | np.floating | decimal.Decimal):
        return numerals.written(value)  # type: ignore[arg-type]
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    kind = array.type
    if pa.types.is_decimal(kind):  # Through text, which rounds once, and keeps long ids whole.
        array = array.cast(pa.string())
        array = array.cast(pa.float64()) if kind.scale else array
    elif pa.types.is_dictionary(kind):
        return _from_arrow(array.cast(kind.value_type)).astype("category")
    return array.to_pandas(date_as_object=False, types_mapper=_WHOLE.get)


def _from_objects(values: pd.Series) -> pd.Series:
    present = values.dropna()
    kind = pd.api.types.infer_dtype(present)
    if kind == "bytes":  # Some tools write text so.
        with contextlib.suppress(UnicodeDecodeError):
            return values.str.decode("utf-8").astype(TEXT)
    if kind in _NUMBERS:
        return values.where(values.notna(), np.nan).astype(float)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values, errors="coerce", utc=True)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values)
    if kind == "string":
        return values.astype(TEXT)
    if any(isinstance(cell, _NOT_SCALARS) or getattr(cell, "ndim", 0) for cell in present):
        return values
    return values.map(cell_text, na_action="ignore").astype(TEXT)
