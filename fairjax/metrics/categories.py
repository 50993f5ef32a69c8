"""Turns groups, labels and cluster names of any type into consecutive integers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax import columns, limits
from fairjax.errors import InputError, note

_SMALL_GROUP = 20


def encode(values: ArrayLike, what: str, length: int) -> tuple[list[Any], np.ndarray]:
    """Numbers the distinct values in sorted order.

    Args:
        values: [n] numbers, booleans or strings. Those missing in a Series form a category.
        what: The argument's name, for messages.
        length: The n that is expected.

    Returns:
        The distinct values as plain Python objects, and the [n] index of each value among them.
    """
    if isinstance(values, pd.Series) and len(values) == length:
        return _from_series(values, what)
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


def encode_groups(groups: Any, length: int, what: str = "groups") -> tuple[list[Any], np.ndarray]:
    """`encode`, where [n, attributes] values stand for their combinations, such as "f & young"."""
    (names, codes), *others = attributes(groups, length, what)
    for values, more in others:
        pairs, codes = np.unique(codes.astype(np.int64) * len(values) + more, return_inverse=True)
        names = [f"{names[pair // len(values)]} & {values[pair % len(values)]}" for pair in pairs]
    if len(set(names)) < len(names):
        raise InputError(
            f"Two combinations of {what} read alike, as values hold ' & '. Rename them."
        )
    return names, codes.astype(np.int32)


def encode_labels(labels: Any, length: int) -> np.ndarray:
    """[n] indices of true classes, and -1 where a Series has none."""
    codes = np.full(length, -1, np.int32)
    known = np.ones(length, bool)
    if isinstance(labels, pd.Series) and len(labels) == length and labels.hasnans:
        known = labels.notna().to_numpy()
        note(
            f"{np.sum(~known)} row(s) have no label, so accuracy, NMI and equalized odds skip them."
        )
        labels = labels[known]
    names, codes[known] = encode(labels, "labels", int(known.sum()))
    limits.check("classes", len(names), "The label")
    return codes


def attributes(
    groups: Any, length: int, what: str = "groups"
) -> list[tuple[list[Any], np.ndarray]]:
    """`encode` of each column of [n] or [n, attributes] values."""
    if isinstance(groups, pd.DataFrame) and groups.shape[1]:
        return [encode(column, what, length) for _, column in groups.items()]
    if np.ndim(groups) == 2 and np.shape(groups)[1]:
        return [encode(column, what, length) for column in np.asarray(groups).T]
    return [encode(groups, what, length)]


def column_names(groups: Any) -> tuple[str, ...]:
    """The names that pandas has for the sensitive attributes, if any."""
    if isinstance(groups, pd.DataFrame):
        return tuple(map(str, groups.columns))
    return (str(groups.name),) if isinstance(groups, pd.Series) and groups.name is not None else ()


def check_groups(names: list[Any], sizes: np.ndarray) -> None:
    """Refuses too few or too many groups, and warns of small ones."""
    if len(names) < 2:
        raise InputError(
            f"Every row is in the group {names[0]!r}, so there is nothing to compare. Give two "
            "groups or more."
        )
    limits.check("groups", len(names), "The sensitive attribute")
    if small := [name for name, size in zip(names, sizes, strict=True) if size < _SMALL_GROUP]:
        note(
            f"The group(s) {columns.listed(small)} have under {_SMALL_GROUP} rows, the smallest "
            f"only {sizes.min()}, so their clusters and fairness figures will be unreliable."
        )


def as_text(values: pd.Series) -> pd.Series:
    """Values as categories of text, one of them `columns.MISSING` if need be."""
    codes, distinct = pd.factorize(values)
    names = [
        str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in distinct
    ]
    names = [name.lower() if name.lower() in ("true", "false") else name for name in names]
    names.append(columns.MISSING)
    levels = pd.Index(sorted(set(names), key=_natural), dtype=object)
    renamed = levels.get_indexer(names)
    return pd.Series(
        pd.Categorical.from_codes(renamed[codes], levels)
    ).cat.remove_unused_categories()


def _natural(name: str) -> tuple[bool, float, str]:
    """Orders whole numbers by value, before other text, and the missing last."""
    is_whole = name.removeprefix("-").isdecimal()
    return name == columns.MISSING, float(name) if is_whole else np.inf, name


def _from_series(values: pd.Series, what: str) -> tuple[list[Any], np.ndarray]:
    if (missing := values.isna()).any():
        note(
            f"{values.name or what!r} is missing in {missing.sum()} row(s), which are counted "
            f"together as {columns.MISSING!r}."
        )
    texts = as_text(values)
    return texts.cat.categories.tolist(), texts.cat.codes.to_numpy(np.int32)


def _from_objects(array: np.ndarray, what: str) -> np.ndarray:
    for row, value in enumerate(array):
        if not isinstance(value, str | bytes | int | float | np.generic) or value != value:
            raise _missing(what, row)
    return np.array(array.tolist())


def _missing(what: str, row: int) -> InputError:
    return InputError(
        f"{what} is missing, NaN or infinite in row {row}. Give that row a value, or remove it."
    )
