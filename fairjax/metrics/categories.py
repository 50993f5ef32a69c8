"""Turns groups, labels and cluster names of any type into consecutive integers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.metrics.rule import LEAST_GROUP
from fairjax.schema import bands, columns, containers, disclosure, levels
from fairjax.schema.cells import Cells
from fairjax.schema.fields import Field
from fairjax.schema.inference import categories_of
from fairjax.schema.values import is_settled, read

# The distinct values, and the [n] index of each row's value among them.
Encoded = tuple[list[Any], np.ndarray]

EVERYONE = "all"  # The one group of rows that come with none.


def encode(values: Any, what: str, length: int) -> Encoded:
    """Numbers the distinct values in sorted order. Any that are missing form a last category.

    Args:
        values: [n] numbers, booleans or strings, in any container.
        what: The argument's name, for messages.
        length: The n that is expected.

    Returns:
        The distinct values as plain Python objects, and the [n] index of each value among them.
        The values of a Series become text, as in a file, and so do any beside a missing one.

    Raises:
        InputError: If the shape or the type is wrong, or a value is infinite.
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
        return _encode_as_text(pd.Series(array))

    if array.dtype.kind == "O" and all(map(np.isscalar, array)):
        array = np.array(array.tolist())
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind not in "biufU":
        raise InputError(f"{what} has type {array.dtype}. Give numbers or strings.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise InputError(f"{what} is infinite in row {np.isinf(array).argmax()}. Give it a value.")
    names, codes = np.unique(array, return_inverse=True)
    if array.dtype.kind == "U":  # NumPy writes a NaN among strings as "nan".
        texts, text_codes = _encode_as_text(pd.Series(names))
        if columns.MISSING in texts:
            return texts, text_codes[codes]
    return names.tolist(), codes.astype(np.int32)


def encode_groups(groups: Any, length: int, what: str = "groups") -> Encoded:
    """Encodes sensitive groups. Several attributes give their combinations, such as "f & young".

    Args:
        groups: [n] or [n, attributes] values.
        length: The n that is expected.
        what: The argument's name, for messages.

    Returns:
        The groups' names, and each row's index among them.
    """
    return within_limit(*combined(attributes(groups, length, what), what))


def encode_labels(labels: Any, length: int) -> np.ndarray:
    """Encodes true classes, and notes any rows that have none.

    Args:
        labels: [n] values.
        length: The n that is expected.

    Returns:
        [n] indices of classes, and -1 where there is no label.
    """
    if isinstance(labels, pd.Series):
        labels = categories_of(labels)
    names, codes = encode(labels, "labels", length)
    limits.check("classes", len(names), "The label")
    unknown = are_missing(names)[codes]
    if unknown.any():
        note(
            f"{unknown.sum()} row(s) have no label, so accuracy, NMI and equalized odds skip them."
        )
    return np.where(unknown, np.int32(-1), codes)


def attributes(groups: Any, length: int, what: str = "groups") -> list[Encoded]:
    """Encodes each sensitive attribute, and merges values that differ only in case or spaces.

    Args:
        groups: [n] or [n, attributes] values; or [n, groups] probabilities, from which each row's
            group is drawn. Each group's rows are then a fair sample of it. None gives one group.
        length: The n that is expected.
        what: The argument's name, for messages.

    Returns:
        The names and codes of each attribute.
    """
    if groups is None:
        return [([EVERYONE], np.zeros(length, np.int32))]
    groups = _from_probabilities(groups, drawn)
    return [_merge_spellings(*encoded) for encoded in as_written(groups, length, what)]


def as_written(groups: Any, length: int, what: str = "groups") -> list[Encoded]:
    """Encodes each sensitive attribute, and keeps every spelling apart.

    Args:
        groups: [n] or [n, attributes] values; or [n, groups] probabilities, of which the largest
            counts.
        length: The n that is expected.
        what: The argument's name, for messages.

    Returns:
        The names and codes of each attribute.
    """
    groups = _from_probabilities(groups, lambda probs: probs.argmax(1))
    if isinstance(groups, pd.DataFrame) and groups.shape[1]:
        return [encode(categories_of(column), what, length) for _, column in groups.items()]
    if np.ndim(groups) == 2 and np.shape(groups)[1]:
        return [encode(column, what, length) for column in np.asarray(groups).T]
    if isinstance(groups, pd.Series):
        groups = categories_of(groups)
    return [encode(groups, what, length)]


def are_probabilities(groups: Any) -> bool:
    """Whether groups are [n, groups] floats that sum to one in each row, and are not all 0 or 1."""
    groups = as_columns(groups)
    if np.ndim(groups) != 2 or np.shape(groups)[1] < 2:
        return False
    types = groups.dtypes if isinstance(groups, pd.DataFrame) else [np.asarray(groups).dtype]
    if not all(dtype.kind in "fiu" for dtype in types):
        return False
    probs = np.asarray(groups, float)
    probs = probs[~np.isnan(probs).all(1)]  # A row of NaN has no group.
    is_distribution = (probs >= 0).all() and np.allclose(probs.sum(1), 1, atol=0.02)
    return bool(is_distribution and (probs != probs.round()).any())


def drawn(probs: np.ndarray) -> np.ndarray:
    """Draws an index for each row, in proportion to its [n, count] values. It is repeatable."""
    ends = probs.cumsum(1)
    quantiles = np.random.RandomState(0).random(len(probs))  # This generator never changes.
    return (ends > quantiles[:, None] * ends[:, -1:]).argmax(1)


def combined(encoded: list[Encoded], what: str = "groups") -> Encoded:
    """Crosses several attributes.

    Args:
        encoded: The names and codes of each attribute.
        what: The argument's name, for messages.

    Returns:
        The combinations that occur, with their values joined by " & ", and each row's index.

    Raises:
        InputError: If two combinations get the same name.
    """
    names, codes = encoded[0]
    for next_names, next_codes in encoded[1:]:
        width = len(next_names)
        pairs, codes = np.unique(codes.astype(np.int64) * width + next_codes, return_inverse=True)
        names = [f"{names[pair // width]} & {next_names[pair % width]}" for pair in pairs]
    if len(set(names)) < len(names):
        raise InputError(
            f"Two combinations of {what} read alike, as values hold ' & '. Rename them."
        )
    return names, codes.astype(np.int32)


def within_limit(names: list[Any], codes: np.ndarray) -> Encoded:
    """Pools the rare groups, but only if there are too many groups to compare.

    Args:
        names: The groups' names.
        codes: [n] indices into the names.

    Returns:
        The names and codes, pooled or as they were.
    """
    stays_apart = (np.bincount(codes) >= limits.LEAST_SHOWN) | are_missing(names)
    if len(names) <= limits.LIMITS["groups"] or stays_apart.sum() < 2:
        return names, codes
    return disclosure.pooled(names, codes, stays_apart)


def for_fitting(names: list[Any], codes: np.ndarray) -> Encoded:
    """Leaves no group of under ten rows, since a model keeps figures of each group.

    The rare groups are pooled, and if they are still so few, they join the largest. A table that
    has no two larger groups is left as it is.

    Args:
        names: The groups' names.
        codes: [n] indices into the names.

    Returns:
        The names and codes of the groups to fit.
    """
    sizes = np.bincount(codes, minlength=len(names))
    is_common = sizes >= limits.LEAST_SHOWN
    if is_common.all() or is_common.sum() < 2:
        return names, codes
    rare = listing(names[index] for index in np.flatnonzero(~is_common))
    opening = f"The group(s) {rare} have under {limits.LEAST_SHOWN} rows each, and are fitted"
    pooled_names, pooled_codes = disclosure.pooled(names, codes, is_common)
    if sizes[~is_common].sum() >= limits.LEAST_SHOWN:
        note(f"{opening} as one.")
        return pooled_names, pooled_codes
    largest = int(sizes[is_common].argmax())
    note(f"{opening} with the largest, {pooled_names[largest]!r}.")
    return pooled_names[:-1], np.where(is_common[codes], pooled_codes, largest).astype(np.int32)


def as_columns(values: Any) -> Any:
    """Converts another library's table or column to pandas. Arrays and lists stay as they are."""
    frame = containers.as_frame(values)
    return containers.as_column(values) if frame is None else frame


def values_in(group_names: Iterable[Any], count: int) -> list[tuple[str, ...]]:
    """Takes the names of combined groups apart.

    Args:
        group_names: Names such as "f & young".
        count: The number of attributes in each name.

    Returns:
        For each attribute, its distinct values, less the missing one.
    """
    combinations = [
        str(name).split(" & ", count - 1) for name in group_names if name != disclosure.POOLED
    ]
    by_attribute = []
    for index in range(count):
        values = dict.fromkeys(parts[index] for parts in combinations if index < len(parts))
        by_attribute.append(tuple(value for value in values if value != columns.MISSING))
    return by_attribute


def are_missing(names: list[Any]) -> np.ndarray:
    """Tells for each name whether it, or a part of it as a combination, stands for no value."""
    return np.array([columns.MISSING in str(name).split(" & ") for name in names], bool)


def column_names(groups: Any) -> tuple[str, ...]:
    """Gives the names that the sensitive attributes come with, if any."""
    groups = as_columns(groups)
    if are_probabilities(groups):
        return ()
    if isinstance(groups, pd.DataFrame):
        return tuple(map(str, groups.columns))
    if isinstance(groups, pd.Series) and groups.name is not None:
        return (str(groups.name),)
    return ()


def without_groups(frame: pd.DataFrame, groups: Any) -> tuple[pd.DataFrame, Any]:
    """Takes the sensitive columns out of a table, so that they are no features.

    Args:
        frame: The table.
        groups: The groups themselves, or the name or names of their columns.

    Returns:
        The table without those columns, and the groups.
    """
    names = [groups] if isinstance(groups, str) else groups
    if _are_column_names(names, frame):
        groups = frame[[columns.find(name, frame.columns, "The table") for name in names]]
    sensitive = (*column_names(groups), *map(str, getattr(groups, "columns", ())))
    return frame.drop(columns=[name for name in frame if str(name) in sensitive]), groups


def check_groups(names: list[Any], sizes: np.ndarray) -> None:
    """Refuses too few or too many groups, and warns of small ones.

    Args:
        names: The groups' names.
        sizes: [groups] numbers of rows.

    Raises:
        InputError: If there is one group, or more than the limit.
    """
    if len(names) < 2:
        raise InputError(
            f"Every row is in the group {names[0]!r}, so there is nothing to compare. Give two "
            "groups or more."
        )
    limits.check("groups", len(names), "The sensitive attribute")
    small = [name for name, size in zip(names, sizes, strict=True) if size < LEAST_GROUP]
    if small:
        note(
            f"The group(s) {listing(small)} have under {LEAST_GROUP} rows, the smallest "
            f"only {sizes.min()}, so their clusters and fairness figures will be unreliable."
        )


def as_text(values: pd.Series) -> pd.Series:
    """Puts the categories of a typed column in their natural order.

    Args:
        values: [n] categories, as `schema.values.read` gives them.

    Returns:
        [n] categorical texts, with `columns.MISSING` for a missing value.
    """
    codes, distinct = pd.factorize(values)
    names = [name.lower() if name.lower() in ("true", "false") else name for name in distinct]
    names.append(columns.MISSING)  # A missing value has the code -1, and so gets the last name.
    ordered = pd.Index(sorted(set(names), key=_natural_order), dtype=object)
    new_codes = ordered.get_indexer(names)[codes]
    return pd.Series(pd.Categorical.from_codes(new_codes, ordered).remove_unused_categories())


def likeliest(probs: np.ndarray) -> np.ndarray:
    """Gives the [n] likeliest clusters of [n, k] probabilities. A row of NaN gets None."""
    clusters = probs.argmax(1)
    is_blank = np.isnan(probs[:, 0])
    if is_blank.any():
        clusters = clusters.astype(object)
        clusters[is_blank] = None
    return clusters


def _from_probabilities(groups: Any, choose: Callable[[np.ndarray], np.ndarray]) -> Any:
    """One group for each row of probabilities, named by its column. Other groups are unchanged."""
    groups = as_columns(groups)
    if not are_probabilities(groups):
        return groups
    probs = np.asarray(groups, float)
    names = np.array([*getattr(groups, "columns", range(probs.shape[1]))], object)
    return np.where(np.isnan(probs[:, 0]), None, names[choose(np.nan_to_num(probs))])


def _are_column_names(names: Any, frame: pd.DataFrame) -> bool:
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        return False
    if len(names) > frame.shape[1]:
        return False
    # A list with a value for each row is the groups themselves, unless every value names a column.
    return len(names) != len(frame) or all(columns.matches(name, frame) for name in names)


def _merge_spellings(names: list[Any], codes: np.ndarray) -> Encoded:
    """Gives each group its commonest spelling."""
    by_size = np.argsort(-np.bincount(codes, minlength=len(names)), kind="stable").tolist()
    texts = [str(names[index]) for index in by_size]
    merged = levels.merged(texts, any_case=True)
    if merged == texts:
        return names, codes
    index_of = dict(zip(texts, by_size, strict=True))
    targets = [index_of[merged[rank]] for rank in np.argsort(by_size)]
    survivors, new_codes = np.unique(targets, return_inverse=True)
    others = listing(names[index] for index in np.delete(np.arange(len(names)), survivors))
    note(
        f"Groups that differ only in case, spaces or spelling are one, so {others} joined another."
    )
    return [names[index] for index in survivors], new_codes[codes].astype(np.int32)


def _natural_order(name: str) -> tuple[bool, float, str]:
    """Orders whole numbers and bands by value, before other text, and the missing last."""
    is_whole = name.removeprefix("-").isdecimal()
    return name == columns.MISSING, float(name) if is_whole else bands.start_of(name), name


def _encode_as_text(values: pd.Series) -> Encoded:
    if not is_settled(values):
        values = read(Cells(values), Field("values", kind="category")).values
    texts = as_text(values)
    return texts.cat.categories.tolist(), texts.cat.codes.to_numpy(np.int32)
