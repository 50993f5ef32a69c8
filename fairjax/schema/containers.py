"""Brings tables and columns from any library to pandas, and pairs their rows."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import vectors

GUESSED_HEADER = "guessed_header"  # The key in `attrs` of a title that may really be a value.

_OBJECT = np.dtype(object)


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
        return from_records(data)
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
    columns = {}
    given = aligned(**{f"the column {name!r}": values for name, values in data.items()})
    for name, values in zip(data, given, strict=True):
        values = as_column(values)
        if getattr(values, "ndim", 1) == 2:  # A vector in each row.
            values = [*(values.toarray() if is_sparse(values) else np.asarray(values))]
        columns[name] = as_series(values).reset_index(drop=True)
    if len(lengths := {len(values): name for name, values in columns.items()}) > 1:
        sizes = " and ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"The columns differ in length: {sizes}. Give each a value for every row.")
    return pd.DataFrame(columns)


def from_records(records: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    """A column for each key that any record has."""
    names = dict.fromkeys(name for record in records for name in record)
    limits.check("columns", len(names), "The table")
    limits.check("cells", len(names) * len(records), "The table")
    columns = {name: as_series([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, pd.RangeIndex(len(records)))


def as_series(values: Any) -> pd.Series:
    """A column. A list gets one dtype only if that changes no cell, as it would a long id."""
    if not isinstance(values, list | tuple):
        return pd.Series(values, dtype=object if getattr(values, "dtype", "") is _OBJECT else None)
    types = {*map(type, values)} - {type(None)}
    if len(types) == 1 or types == {int, float}:
        with contextlib.suppress(UnicodeError, OverflowError):
            series = pd.Series(values)
            if series.dtype.kind != "f" or types == {float}:
                return series
            if types <= {int, float} and not (series.abs() >= 2**53).any():
                return series
    return pd.Series(values, dtype=object)


def flattened(name: str, column: pd.Series) -> list[tuple[str, pd.Series]]:
    """A column of records as one for each of their fields, such as `address.city`."""
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_struct(column.dtype.pyarrow_dtype):
        fields = [field.name for field in column.dtype.pyarrow_dtype]
        if vectors.is_spark_vector(fields):
            return [(name, column)]
        inner, others = column.struct.explode(), []
    elif column.dtype == object and any(issubclass(cls, Mapping) for cls in {*map(type, column)}):
        is_record = [isinstance(c, Mapping) and not vectors.is_spark_vector(c) for c in column]
        inner = from_records([c if has else {} for c, has in zip(column, is_record, strict=True)])
        rest = column.mask(np.array(is_record))
        others = [(name, rest)] if rest.notna().any() else []
    else:
        return [(name, column)]
    inner = inner.set_axis(column.index)
    return others + [
        pair for field, values in inner.items() for pair in flattened(f"{name}.{field}", values)
    ]
