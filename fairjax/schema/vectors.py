"""Reads a cell that holds a vector: a list, an array, its text, or the record that Spark writes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fairjax import limits

PATTERN = r"\[\s*[-+.0-9][-+.0-9eEnaif,\s]*\]"  # A list or an array, printed to a text file.


def is_spark_vector(keys: Iterable[Any]) -> bool:
    """Whether these keys are the fields of Spark's record for a dense or sparse vector."""
    return {"type", "values"} <= set(keys) <= {"type", "size", "indices", "values"}


def read(cell: Any) -> np.ndarray | None:
    """Reads one cell as a vector.

    Args:
        cell: A list or an array of any shape, a text such as "[1, 2]", or Spark's record.

    Returns:
        [d] floats, or None if the cell is not a list of numbers.
    """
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
    if record["type"]:  # Spark's type is 1 for a dense vector, and 0 for a sparse one.
        return values
    size = int(record["size"])
    limits.check("values", size, "A sparse vector")
    vector = np.zeros(size)
    vector[np.asarray(record["indices"], int)] = values
    return vector


def stacked(vectors: Iterable[np.ndarray | None], filler: np.ndarray) -> np.ndarray:
    """Stacks a column of vectors into a matrix.

    Args:
        vectors: n vectors of length d, with None where one is missing.
        filler: [d] the row to use for a missing vector.

    Returns:
        [n, d] float64.
    """
    return np.array([filler if vector is None else vector for vector in vectors], np.float64)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales finite vectors to a length of one, along the last axis. Zeros stay zeros."""
    largest = np.abs(vectors).max(-1, keepdims=True)
    vectors = vectors / np.where(largest > 0, largest, 1)  # So that no square overflows.
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1)
