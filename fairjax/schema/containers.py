"""Converts tables and columns from any library to pandas, and pairs their rows."""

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

# The key in a frame's `attrs` for a column title that may really be the first value.
GUESSED_HEADER = "guessed_header"

_OBJECT = np.dtype(object)


def as_frame(data: Any) -> pd.DataFrame | None:
    """Converts anything that has named columns to a pandas DataFrame.

    Args:
        data: A pandas, polars or Arrow table, a dict of columns, a list of dicts, a structured
            array, or anything else.

    Returns:
        A DataFrame with one level of column names, or None if the data has no named columns.

    Raises:
        InputError: If a dict's columns differ in length, or a list of dicts is over the limits.
    """
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels == 1:
            return data
        joined_names = [" ".join(map(str, parts)).strip() for parts in data.columns]
        return data.set_axis(joined_names, axis=1)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return None if is_sparse(data) else _from_columns(data)  # SciPy's DOK format is a Mapping.
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return from_records(data)
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    # Arrow has no 128-bit integers. As text, they are typed as they would be in a file.
    too_wide = [name for name, dtype in frame.schema.items() if dtype in (nw.Int128, nw.UInt128)]
    as_text = [nw.col(name).cast(nw.String) for name in too_wide]
    return from_arrow(frame.with_columns(as_text).to_arrow())


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Converts an Arrow table to pandas with its Arrow types, dropping any stored unnamed index."""
    positions = [
        position for position, name in enumerate(table.column_names) if not is_stored_index(name)
    ]
    return table.select(positions).replace_schema_metadata().to_pandas(types_mapper=pd.ArrowDtype)


def is_stored_index(name: str) -> bool:
    """Whether a column's name is the one that pandas gives an unnamed index in Arrow or Parquet."""
    return name.startswith("__index_level_")


def as_column(values: Any) -> Any:
    """Converts a column of another library to pandas.

    Args:
        values: A polars or Arrow column, a masked array, a pandas array such as the result of
            `pd.cut`, or anything else.

    Returns:
        A pandas Series for the listed types. Anything else is returned unchanged.
    """
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return pd.Series(values.tolist())
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    series = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series) and not isinstance(values, pd.Series):
        frame: Any = as_frame(series.to_frame())
        return frame.iloc[:, 0].rename(series.name or None)
    return values


def is_sparse(data: Any) -> bool:
    """Whether the data is a SciPy sparse array."""
    # If nothing has imported the module, no such array exists, and the import can be saved.
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(data))


def aligned(**arguments: Any) -> list[Any]:
    """Puts the rows of all pandas arguments in the order of the first pandas argument.

    Rows are paired by their labels where two objects have the same unique labels. Otherwise they
    stay paired by position, with a note if the objects are of one length and their labels differ.

    Args:
        **arguments: Columns and tables of any type, under the names that a note should use.

    Returns:
        The arguments in their given order, with the rows of some reordered.
    """
    indexed = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, pd.Series | pd.DataFrame)
    }
    if not indexed:
        return list(arguments.values())
    first_name, *other_names = indexed
    reference = indexed[first_name].index
    for name in other_names:
        index = indexed[name].index
        if len(index) != len(reference) or reference.equals(index):
            continue
        rows = _rows_in_order(index, reference)
        if rows is not None:
            arguments[name] = indexed[name].iloc[rows]
        else:
            note(
                f"The row labels of {name} don't match those of {first_name} one to one, so the "
                "rows were paired by position."
            )
    return list(arguments.values())


def _rows_in_order(index: pd.Index, reference: pd.Index) -> np.ndarray | None:
    """[n] where each label of `reference` is in `index`, or None unless they match one to one."""
    if not (reference.is_unique and index.is_unique and reference.nlevels == index.nlevels):
        return None
    rows = index.get_indexer(reference)
    return rows if (rows >= 0).all() else None


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {}
    in_order = aligned(**{f"the column {name!r}": values for name, values in data.items()})
    for name, values in zip(data, in_order, strict=True):
        values = as_column(values)
        if getattr(values, "ndim", 1) == 2:  # Each row of a matrix is one cell, a vector.
            values = list(values.toarray() if is_sparse(values) else np.asarray(values))
        columns[name] = _as_series(values).reset_index(drop=True)
    name_by_length = {len(values): name for name, values in columns.items()}
    if len(name_by_length) > 1:
        sizes = " and ".join(f"{name!r} has {length}" for length, name in name_by_length.items())
        raise InputError(f"The columns differ in length: {sizes}. Give each a value for every row.")
    return pd.DataFrame(columns)


def from_records(records: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    """Builds a DataFrame from one mapping for each row.

    Args:
        records: The rows. They need not have the same keys.

    Returns:
        A column for each key that any record has, empty where a record lacks the key.

    Raises:
        InputError: If the table would have too many columns or cells.
    """
    names = dict.fromkeys(name for record in records for name in record)
    limits.check("columns", len(names), "The table")
    limits.check("cells", len(names) * len(records), "The table")
    columns = {name: _as_series([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, pd.RangeIndex(len(records)))


def _as_series(values: Any) -> pd.Series:
    """Makes a column, which keeps its cells as objects if a common dtype would change any.

    For example, a long integer id beside a None would be rounded to a float.
    """
    if not isinstance(values, list | tuple):
        holds_objects = getattr(values, "dtype", None) is _OBJECT
        return pd.Series(values, dtype=object if holds_objects else None)
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 or types == {int, float}:
        with contextlib.suppress(UnicodeError, OverflowError):
            series = pd.Series(values)
            if series.dtype.kind != "f" or types == {float}:
                return series
            if types <= {int, float} and not (series.abs() >= 2**53).any():
                return series  # Every integer is exact as a float.
    return pd.Series(values, dtype=object)


def flattened(name: str, column: pd.Series) -> list[tuple[str, pd.Series]]:
    """Splits a column of nested records into a column for each of their fields.

    Args:
        name: The column's name, such as "address".
        column: Cells of any type. Spark's vectors, though they are records, stay whole.

    Returns:
        Pairs of a name, such as "address.city", and its column. Any cells that are not records
        come first, under `name` itself.
    """
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_struct(column.dtype.pyarrow_dtype):
        if vectors.is_spark_vector([field.name for field in column.dtype.pyarrow_dtype]):
            return [(name, column)]
        nested = column.struct.explode()
        columns = []
    elif column.dtype == object and any(issubclass(cls, Mapping) for cls in {*map(type, column)}):
        nested = from_records([cell if _is_record(cell) else {} for cell in column])
        non_records = column.mask(np.array([_is_record(cell) for cell in column]))
        columns = [(name, non_records)] if non_records.notna().any() else []
    else:
        return [(name, column)]
    for key, values in nested.set_axis(column.index).items():
        columns += flattened(f"{name}.{key}", values)
    return columns


def _is_record(cell: Any) -> bool:
    return isinstance(cell, Mapping) and not vectors.is_spark_vector(cell)
