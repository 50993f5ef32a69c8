"""A cell that holds a vector: a list, an array, its text, or the record that Spark writes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fairjax import limits

PATTERN = r"\[\s*[-+.0-9][-+.0-9eEnaif,\s]*\]"  # How a list or an array stands in a text file.


def is_spark_vector(keys: Iterable[Any]) -> bool:
    """Whether these are the fields of Spark's record for a dense or sparse vector."""
    return {"type", "values"} <= {*keys} <= {"type", "size", "indices", "values"}


def read(cell: Any) -> np.ndarray | None:
    """[d] floats, or None if the cell is no list of numbers."""
    try:
        if isinstance(cell, str):
            return np.array(re.split(r"[,\s]+", cell.strip("[], \n")), float)
        if isinstance(cell, Mapping) and is_spark_vector(cell):
            return _from_spark(cell)
        vector = np.asarray(cell)
        if vector.ndim == 0 or vector.dtype.kind not in "biufO":
            return None
        return vector.ravel() if vector.dtype.kind == "f" else vector.astype(float).ravel()
    except (TypeError, ValueError, LookupError, OverflowError):
        return None


def _from_spark(record: Mapping[str, Any]) -> np.ndarray:
    values = np.asarray(record["values"], float).ravel()
    if record["type"]:  # It is dense.
        return values
    limits.check("values", int(record["size"]), "A sparse vector")
    vector = np.zeros(int(record["size"]))
    vector[np.asarray(record["indices"], int)] = values
    return vector


def stacked(vectors: Iterable[np.ndarray | None], filler: np.ndarray) -> np.ndarray:
    """[n, d] float64, with the [d] filler for a missing vector."""
    return np.array([filler if vector is None else vector for vector in vectors], np.float64)
