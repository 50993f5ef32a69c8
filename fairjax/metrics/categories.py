"""Turns groups, labels and cluster names of any type into consecutive integers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.metrics.rule import LEAST_GROUP
from fairjax.schema import columns, containers, disclosure, levels
from fairjax.schema.cells import Cells
from fairjax.schema.fields import Field
from fairjax.schema.inference import categories_of
from fairjax.schema.values import is_settled, read

Encoded = tuple[list[Any], np.ndarray]


def encode(values: Any, what: str, length: int) -> Encoded:
    """Numbers the distinct values in sorted order. Any that are missing form a last category.

    Args:
        values: [n] numbers, booleans or strings, in any container.
        what: The argument's name, for messages.
        length: The n that is expected.

    Returns:
        The distinct values as plain Python objects, and the [n] index of each value among them.
        The values of a Series become text, as in a file, and so do any beside a missing one.
    """
    values = as_columns(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    array = values if isinstance(values, pd.Series) else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} has shape {array.shape}. Give one value for each row.")
    if len(array) != length:
        raise InputError(
            f"{what} has {len(array)} values for {length} rows. Give one value for each row."
        )
    if isinstance(array, pd.Series) or pd.isna(array).any():
        return _from_series(pd.Series(array))
    if array.dtype.kind == "O" and all(map(np.isscalar, array)):
        array = np.array(array.tolist())
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind not in "biufU":
        raise InputError(f"{what} has type {array.dtype}. Give numbers or strings.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise InputError(f"{what} is infinite in row {np.isinf(array).argmax()}. Give it a value.")
    names, codes = np.unique(array, return_inverse=True)
    # NumPy writes a NaN among strings as "nan".
    if array.dtype.kind == "U" and columns.MISSING in (found := _from_series(pd.Series(names)))[0]:
        return found[0], found[1][codes]
    return names.tolist(), codes.astype(np.int32)


def encode_groups(groups: Any, length: int, what: str = "groups") -> Encoded:
    """`encode`, where [n, attributes] values stand for their combinations, such as "f & young"."""
    return within_limit(*combined(attributes(groups, length, what), what))


def within_limit(names: list[Any], codes: np.ndarray) -> Encoded:
    """The groups as they are; or if they are too many to compare, with the rare ones pooled."""
    is_kept = (np.bincount(codes) >= limits.LEAST_SHOWN) | are_missing(names)
    if len(names) <= limits.LIMITS["groups"] or is_kept.sum() < 2:
        return names, codes
    return disclosure.pooled(names, codes, is_kept)


def for_fitting(names: list[Any], codes: np.ndarray) -> Encoded:
    """The groups with none of under ten rows, since a model keeps figures of each.

    The rare ones are pooled, and if they are still so few, they join the largest. A table that has
    no two larger groups keeps its own.
    """
    sizes = np.bincount(codes, minlength=len(names))
    is_common = sizes >= limits.LEAST_SHOWN
    if is_common.all() or is_common.sum() < 2:
        return names, codes
    rare = (names[index] for index in np.flatnonzero(~is_common))
    said = f"The group(s) {listing(rare)} have under {limits.LEAST_SHOWN} rows each, and are fitted"
    kept, places = disclosure.pooled(names, codes, is_common)
    if sizes[~is_common].sum() >= limits.LEAST_SHOWN:
        note(f"{said} as one.")
        return kept, places
    largest = int(sizes[is_common].argmax())
    note(f"{said} with the largest, {kept[largest]!r}.")
    return kept[:-1], np.where(is_common[codes], places, largest).astype(np.int32)


def combined(encoded: list[Encoded], what: str = "groups") -> Encoded:
    """The combinations of several attributes that occur."""
    (names, codes), *others = encoded
    for values, more in others:
        pairs, codes = np.unique(codes.astype(np.int64) * len(values) + more, return_inverse=True)
        names = [f"{names[pair // len(values)]} & {values[pair % len(values)]}" for pair in pairs]
    if len(set(names)) < len(names):
        raise InputError(
            f"Two combinations of {what} read alike, as values hold ' & '. Rename them."
        )
    return names, codes.astype(np.int32)


def encode_labels(labels: Any, length: int) -> np.ndarray:
    """[n] indices of true classes, and -1 where there is none."""
    labels = categories_of(labels) if isinstance(labels, pd.Series) else labels
    names, codes = encode(labels, "labels", length)
    limits.check("classes", len(names), "The label")
    if (unknown := are_missing(names)[codes]).any():
        note(
            f"{unknown.sum()} row(s) have no label, so accuracy, NMI and equalized odds skip them."
        )
    return np.where(unknown, np.int32(-1), codes)


def attributes(groups: Any, length: int, what: str = "groups") -> list[Encoded]:
    """`as_written`, with values that differ only in case or spaces made one."""
    return [_one_spelling(*encoded) for encoded in as_written(groups, length, what)]


def as_written(groups: Any, length: int, what: str = "groups") -> list[Encoded]:
    """`encode` of each column of [n] or [n, attributes] values."""
    groups = as_columns(groups)
    if isinstance(groups, pd.DataFrame) and groups.shape[1]:
        return [encode(categories_of(column), what, length) for _, column in groups.items()]
    if np.ndim(groups) == 2 and np.shape(groups)[1]:
        return [encode(column, what, length) for column in np.asarray(groups).T]
    groups = categories_of(groups) if isinstance(groups, pd.Series) else groups
    return [encode(groups, what, length)]


def _one_spelling(names: list[Any], codes: np.ndarray) -> Encoded:
    """Each group goes by its commonest spelling."""
    by_size = np.argsort(-np.bincount(codes, minlength=len(names)), kind="stable").tolist()
    texts = [str(names[index]) for index in by_size]
    usual = levels.merged(texts, any_case=True)
    if usual == texts:
        return names, codes
    index_of = dict(zip(texts, by_size, strict=True))
    kept, places = np.unique(
        [index_of[usual[rank]] for rank in np.argsort(by_size)], return_inverse=True
    )
    others = listing(names[index] for index in np.delete(np.arange(len(names)), kept))
    note(
        f"Groups that differ only in case, spaces or spelling are one, so {others} joined another."
    )
    return [names[index] for index in kept], places[codes].astype(np.int32)


def as_columns(values: Any) -> Any:
    """Another library's table or column as that of pandas. Arrays and lists stay as they are."""
    frame = containers.as_frame(values)
    return containers.as_column(values) if frame is None else frame


def values_in(group_names: Iterable[Any], count: int) -> list[tuple[str, ...]]:
    """For each of so many attributes, its values in these combinations, less the missing one."""
    parts = [str(name).split(" & ", count - 1) for name in group_names if name != disclosure.POOLED]
    each = ((values[place] for values in parts if place < len(values)) for place in range(count))
    return [tuple(dict.fromkeys(v for v in values if v != columns.MISSING)) for values in each]


def are_missing(names: list[Any]) -> np.ndarray:
    """Whether each name stands for no value, or is a combination of which a part does."""
    return np.array([columns.MISSING in str(name).split(" & ") for name in names], bool)


def column_names(groups: Any) -> tuple[str, ...]:
    """The names that the sensitive attributes come with, if any."""
    groups = as_columns(groups)
    if isinstance(groups, pd.DataFrame):
        return tuple(map(str, groups.columns))
    return (str(groups.name),) if isinstance(groups, pd.Series) and groups.name is not None else ()


def without_groups(frame: pd.DataFrame, groups: Any) -> tuple[pd.DataFrame, Any]:
    """A table less its sensitive columns, and the groups: as given, or from the columns named."""
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        # A list with a value for each row is the groups themselves, unless those name columns.
        is_short = len(names) <= frame.shape[1]
        if is_short and (len(names) != len(frame) or all(columns.matches(n, frame) for n in names)):
            groups = frame[[columns.find(name, frame.columns, "The table") for name in names]]
    sensitive = column_names(groups)
    return frame.drop(columns=[name for name in frame if str(name) in sensitive]), groups


def check_groups(names: list[Any], sizes: np.ndarray) -> None:
    """Refuses too few or too many groups, and warns of small ones."""
    if len(names) < 2:
        raise InputError(
            f"Every row is in the group {names[0]!r}, so there is nothing to compare. Give two "
            "groups or more."
        )
    limits.check("groups", len(names), "The sensitive attribute")
    if small := [name for name, size in zip(names, sizes, strict=True) if size < LEAST_GROUP]:
        note(
            f"The group(s) {listing(small)} have under {LEAST_GROUP} rows, the smallest "
            f"only {sizes.min()}, so their clusters and fairness figures will be unreliable."
        )


def as_text(values: pd.Series) -> pd.Series:
    """Typed categories in their natural order, one of them `columns.MISSING` if need be."""
    codes, distinct = pd.factorize(values)
    names = [name.lower() if name.lower() in ("true", "false") else name for name in distinct]
    names.append(columns.MISSING)
    ordered = pd.Index(sorted(set(names), key=_natural), dtype=object)
    renamed = ordered.get_indexer(names)
    return pd.Series(pd.Categorical.from_codes(renamed[codes], ordered).remove_unused_categories())


def _natural(name: str) -> tuple[bool, float, str]:
    """Orders whole numbers by value, before other text, and the missing last."""
    is_whole = name.removeprefix("-").isdecimal()
    return name == columns.MISSING, float(name) if is_whole else np.inf, name


def likeliest(probs: np.ndarray) -> np.ndarray:
    """[n] clusters of [n, k] probabilities. A row of NaN gets None."""
    is_blank = np.isnan(probs[:, 0])
    clusters = probs.argmax(1).astype(object if is_blank.any() else int)
    clusters[is_blank] = None if is_blank.any() else 0
    return clusters


def _from_series(values: pd.Series) -> Encoded:
    if not is_settled(values):
        values = read(Cells(values), Field("values", kind="category")).values
    texts = as_text(values)
    return texts.cat.categories.tolist(), texts.cat.codes.to_numpy(np.int32)
