"""Users' rows: read from a table, a folder of pictures or an .npz, and written with clusters."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax._runtime import outputs, storage
from fairjax.commands.api import Columns
from fairjax.errors import InputError, listing, note
from fairjax.images import LazyImages
from fairjax.io import image_files, text
from fairjax.io.arrays import read_npz
from fairjax.io.tables import open_table
from fairjax.schema import columns, kinds, numerals
from fairjax.schema.table import Table

if TYPE_CHECKING:
    from fairjax.fair import Model

Kept = Mapping[str, Sequence[str]]


class UserData(NamedTuple):
    """A user's data.

    Attributes:
        x: An array, a DataFrame or `LazyImages`.
        groups: An array, or a DataFrame of the sensitive columns.
        labels: True classes, for scoring only.
        kept: Columns of text to write beside the assignments. A folder's is its "file" names.
    """

    x: Any
    groups: Any = None
    labels: Any = None
    kept: Kept | None = None


def for_training(
    path: Path,
    sensitive: Columns = None,
    label: str | None = None,
    features: Columns = None,
    keep: Columns = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> UserData:
    """Reads data to cluster. The rest is for a table: its columns, and `open_table`'s options."""
    _check_keep(path, keep)
    if path.is_dir() or text.suffix(path) == ".npz":
        if sensitive or label or features:
            holder = "A folder's subfolders give them" if path.is_dir() else "An .npz holds them"
            raise InputError(f"--sensitive, --label and --features are for tables. {holder}.")
        return _from_folder(path, need_groups=True) if path.is_dir() else UserData(*read_npz(path))

    table = open_table(path, decimal, encoding)
    if not sensitive:
        raise InputError(
            f"Say which column of {path} holds the groups, with --sensitive. It has "
            f"{listing(table.frame, 30)}."
        )
    attributes, classes = table.find_all(sensitive), table.find(label) if label else None
    chosen = table.find_all(features) if features else list(table.frame)
    others = attributes + [classes] + (table.find_all(keep) if keep else [])
    if features and (barred := [name for name in chosen if name in others]):
        note(
            "Left out, as the sensitive, label and kept columns are never features: "
            f"{listing(barred)}."
        )
    chosen = [name for name in chosen if name not in others]
    x: Any
    if pictures := _picture_column(table, chosen):
        if unused := [name for name in chosen if name != pictures]:
            note(f"Clustering the pictures that {pictures!r} names, and not {listing(unused)}.")
        x = _open(image_files.paths_in(table, pictures))
    else:
        x = kinds.typed(table, chosen)
    labels = table.categories(classes) if classes else None
    return UserData(x, table.groups(attributes), labels, _kept(table, keep))


def for_model(
    path: Path,
    model: "Model",
    sensitive: Columns = None,
    keep: Columns = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> UserData:
    """Reads new data in the form that a model takes, with groups only if it needs them."""
    _check_keep(path, keep)
    shape, features = model.preprocessor.raw_shape, getattr(model.preprocessor, "columns", ())
    if text.suffix(path) == ".npz":
        x, groups, _ = read_npz(path, need_groups=model.needs_groups)
        return UserData(x, groups if model.needs_groups else None)
    if len(shape) == 1 and (path.is_dir() or not features):
        kind = "a table" if features else "an .npz of vectors"
        raise InputError(f"The model was trained on {kind}, and {path} is not one. Give it one.")
    if path.is_dir():
        return _from_folder(path, model.needs_groups, model)

    table, groups = open_table(path, decimal, encoding), None
    if model.needs_groups:
        absent = [name for name in model.sensitive if not columns.matches(name, table.frame)]
        if not sensitive and (absent or not model.sensitive):
            lack = f", and {path} has no column {absent[0]!r}" if absent else ""
            other = ", or train without --use-group" * model.config.get("use_group", False)
            raise InputError(
                f"This model needs each row's group{lack}. Name its column with --sensitive{other}."
            )
        names = table.find_all(sensitive) if sensitive else map(table.find, model.sensitive)
        groups = table.groups(names)
    if features:
        typed = {column.name: column.read(table) for column in features}
        return UserData(pd.DataFrame(typed), groups, kept=_kept(table, keep))
    if (pictures := _picture_column(table, list(table.frame))) is None:
        raise InputError(
            f"The model was trained on pictures, and no column of {path} names any. Add one."
        )
    images = _open(image_files.paths_in(table, pictures), model)
    return UserData(images, groups, kept=_kept(table, keep))


def _check_keep(path: Path, keep: Columns) -> None:
    if keep and (path.is_dir() or text.suffix(path) == ".npz"):
        raise InputError(f"--keep names a table's columns, and {path} is no table. Leave it out.")


def _kept(table: Table, keep: Columns) -> dict[str, list[str]]:
    """The columns as they are written, so that 007 stays that."""
    return {name: table.texts(name).tolist() for name in (table.find_all(keep) if keep else ())}


def _open(paths: Sequence[Path], model: "Model | None" = None) -> LazyImages:
    if model is None:
        return image_files.open_pictures(paths)
    return image_files.open_pictures(paths, model.preprocessor.raw_shape, model.pixel_ranges)


def _picture_column(table: Table, names: Sequence[str]) -> str | None:
    found = [name for name in names if image_files.holds_paths(table, name)]
    if len(found) > 1:
        raise InputError(
            f"{listing(found)} of {table} each name pictures. Keep one, or choose it "
            "with --features."
        )
    return found[0] if found else None


def _from_folder(folder: Path, need_groups: bool, model: "Model | None" = None) -> UserData:
    found = image_files.list_folder(folder)
    if need_groups and len(found[0]) < 2:
        raise InputError(
            f"The pictures in {folder} have no groups. Put them in a subfolder for each group."
        )
    if len(found[0]) > 3:
        note(
            "Each picture's first folder is its group and its last its label, as in "
            f"{'/'.join(found[0])}."
        )
    return UserData(
        _open([folder.joinpath(*parts) for parts in found], model),
        np.array([parts[0] for parts in found]) if need_groups else None,
        np.array([parts[-2] for parts in found]) if len(found[0]) > 2 else None,
        {"file": ["/".join(parts) for parts in found]},
    )


def renamed(kept: Kept | None) -> Kept:
    """The user's columns, under names that are safe in a spreadsheet and unlike our own."""
    found: dict[str, Sequence[str]] = {}
    for given, values in (kept or {}).items():
        name = storage.as_plain_text(given)
        while name.lower() in outputs.ASSIGNED or name in found:
            name = f"kept_{name}"
        if name != given:
            note(f"The kept column {given!r} is written as {name!r}.")
        found[name] = values
    return found


def write_assignments(path: Path, probs: np.ndarray, kept: Kept) -> None:
    """Each row's number, cluster and confidence, and then its cells of the kept columns."""
    ours = range(len(probs)), probs.argmax(1), probs.max(1)
    theirs = (map(storage.as_plain_text, values) for values in kept.values())
    storage.write_csv(path, [*outputs.ASSIGNED, *kept], zip(*ours, *theirs, strict=True))


def encoded(table: Table, names: list[str]) -> np.ndarray:
    """[n, p] of these columns, as a model would encode them."""
    from fairjax.fair.inputs.tabular import TablePreprocessor  # It loads JAX.

    typed = kinds.typed(table, names)
    return TablePreprocessor.fit(typed, keep_ids=True)(typed)


def probabilities(table: Table, name: str) -> np.ndarray:
    """[n] of a column of confidences, with NaN where one is blank."""
    values = table.numbers(name)
    valid = ((values >= 0) & (values <= 1 + 1e-6)) | numerals.is_blank(table.texts(name))
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{table.where(row)}: the confidence is {table.texts(name).iloc[row]}. "
            "Give a probability from 0 to 1, or a percentage with its % sign."
        )
    return values
