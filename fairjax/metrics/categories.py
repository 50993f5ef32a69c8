"""Turns groups, labels and cluster names of any type into consecutive integers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.errors import InputError


def encode(values: ArrayLike, what: str, length: int) -> tuple[list[Any], np.ndarray]:
    """Numbers the distinct values in sorted order.

    Args:
        values: [n] numbers, booleans or strings.
        what: The argument's name, for messages.
        length: The n that is expected.

    Returns:
        The distinct values as plain Python objects, and the [n] index of each value among them.
    """
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} has shape {array.shape}. Give one value for each row.")
    if len(array) != length:
        raise InputError(
            f"{what} has {len(array)} values for {length} rows. Give one value for each row."
        )
    if array.dtype.kind == "O":
        array = _from_objects(array, what)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind not in "biufU":
        raise InputError(f"{what} has type {array.dtype}. Give numbers or strings.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise _missing(what, int(np.argmin(np.isfinite(array))))
    names, codes = np.unique(array, return_inverse=True)
    return names.tolist(), codes.astype(np.int32)


def encode_groups(
    groups: ArrayLike, length: int, what: str = "groups"
) -> tuple[list[Any], np.ndarray]:
    """`encode`, where [n, attributes] values stand for their combinations, such as "f & young"."""
    columns = attributes(groups, length, what)
    if len(columns) == 1:
        return columns[0]
    combinations, codes = np.unique([codes for _, codes in columns], axis=1, return_inverse=True)
    names = [
        " & ".join(
            str(values[code]) for (values, _), code in zip(columns, combination, strict=True)
        )
        for combination in combinations.T
    ]
    if len(set(names)) < len(names):
        raise InputError(
            f"Two combinations of {what} read alike, as values hold ' & '. Rename them."
        )
    return names, codes.reshape(-1).astype(np.int32)


def attributes(
    groups: ArrayLike, length: int, what: str = "groups"
) -> list[tuple[list[Any], np.ndarray]]:
    """`encode` of each column of [n] or [n, attributes] values."""
    array = np.asarray(groups)
    columns = array.T if array.ndim == 2 and array.shape[1] else [array]
    return [encode(column, what, length) for column in columns]


def _from_objects(array: np.ndarray, what: str) -> np.ndarray:
    for row, value in enumerate(array):
        if not isinstance(value, str | bytes | int | float | np.generic) or value != value:
            raise _missing(what, row)
    return np.array(array.tolist())


def _missing(what: str, row: int) -> InputError:
    return InputError(
        f"{what} is missing, NaN or infinite in row {row}. Give that row a value, or remove it."
    )
