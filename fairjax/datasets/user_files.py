"""Users' rows: read from a table, a folder of pictures or an .npz, and written with clusters."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax._runtime import outputs, stages, storage
from fairjax.errors import InputError, listing, note, silenced
from fairjax.images import LazyImages
from fairjax.io import image_files, tables, text
from fairjax.io.arrays import read_npz
from fairjax.metrics import categories
from fairjax.schema import inference
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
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
        weights: Survey weights.
        schema: Of a table.
        kept: Columns of text to write beside the assignments. A folder's is its "file" names.
    """

    x: Any
    groups: Any = None
    labels: Any = None
    kept: Kept | None = None
    weights: Any = None
    schema: Schema | None = None


@stages.stage("Reading")
def for_training(path: Path, declared: Declared, earlier: Schema | None = None) -> UserData:
    """Reads data to cluster: by the flags, and else by any earlier model's schema."""
    if not _is_table(path, declared):
        return _from_folder(path, need_groups=True) if path.is_dir() else UserData(*read_npz(path))
    table = tables.open_table(path, declared)
    pictures = _picture_column(table, table.find_all(declared.features or [*table.frame]))
    if pictures is None:
        _refuse_folder_of_pictures(table, declared)
        if earlier and declared.schema is None:
            declared = declared._replace(schema=inference.carried_over(earlier, table))
        return of_table(table, declared)
    note(f"Clustering the pictures that {pictures!r} names, and no other column.")
    rows = of_table(table, declared._replace(features=None), ("group", "label", "weight"))
    return rows._replace(
        x=_open(image_files.paths_in(table, pictures, declared.pictures_in)), schema=None
    )


def of_table(table: Table, declared: Declared, only: Sequence[str] | None = None) -> UserData:
    """A table's columns by their roles. The arguments are those of `inference.settle`."""
    schema, frame = inference.settle(table, declared, only)
    x, groups, labels, weights = (
        frame[[field.name for field in fields if field.name in frame]]
        for fields in (schema.features, *map(schema.having, ("group", "label", "weight")))
    )
    if groups.columns.empty:
        raise InputError(
            f"Say which column of {table} holds the groups, with --sensitive. It has "
            f"{listing(table.frame, 30)}."
        )
    label, weight = (own.iloc[:, 0] if own.shape[1] else None for own in (labels, weights))
    kept = _kept(table, declared.keep or [field.name for field in schema.having("kept")])
    return UserData(x, groups, label, kept, weight, schema)


@contextlib.contextmanager
def explained(schema: Schema | None, only_errors: bool) -> Iterator[None]:
    """Notes what a schema leaves out; or only after a refusal, if training will show it all."""
    try:
        yield
    except InputError:
        only_errors = False
        raise
    finally:
        if schema and not only_errors:
            schema.tell()


def _is_table(path: Path, declared: Declared) -> bool:
    """Refuses the flags of a table for anything else."""
    is_table = tables.is_table(path)
    given = [name for name, value in declared._asdict().items() if value]
    if given and not is_table:
        holder = "A folder's subfolders give" if path.is_dir() else "An .npz holds"
        raise InputError(
            f"--{given[0].replace('_', '-')} is for tables. {holder} the groups and labels. "
            "Leave it out."
        )
    return is_table


def _refuse_folder_of_pictures(table: Table, declared: Declared) -> None:
    if declared.pictures_in is not None:
        raise InputError(
            f"No column of {table} names pictures, such as 001.jpg. Add one, or leave out "
            "--pictures-in."
        )


def _kept(table: Table, keep: Names) -> dict[str, list[str]]:
    """The columns as they are written, so that 007 stays that."""
    return {name: table.texts(name).tolist() for name in table.find_all(keep or ())}


@stages.stage("Reading")
def for_model(path: Path, model: "Model", declared: Declared) -> tuple[UserData, Table | None]:
    """Reads new data as a model's were read, with groups only if it needs them; and any table."""
    is_table = _is_table(path, declared)
    if text.suffix(path) == ".npz":
        x, groups, _ = read_npz(path, need_groups=model.needs_groups)
        return UserData(x, groups if model.needs_groups else None), None
    if len(model.preprocessor.raw_shape) == 1 and not (is_table and model.schema):
        kind = "a table" if model.schema else "an .npz of vectors"
        raise InputError(f"The model was trained on {kind}, and {path} is not one. Give it one.")
    if not is_table:
        return _from_folder(path, model.needs_groups, model), None

    table = tables.open_table(path, declared)
    groups = _groups_for(model, table, declared.sensitive) if model.needs_groups else None
    rows = UserData(None, groups, kept=_kept(table, declared.keep))
    if not model.schema:
        pictures = _picture_column(table, [*table.frame])
        if pictures is None:
            raise InputError(
                f"The model takes pictures, and no column of {path} names any. Add one."
            )
        return rows._replace(
            x=_open(image_files.paths_in(table, pictures, declared.pictures_in), model)
        ), table
    _refuse_folder_of_pictures(table, declared)
    fields, x = inference.read_by(table, model.preprocessor.fields)  # type: ignore[union-attr]
    weights = [field for field in model.schema.having("weight") if table.matches(field.name)]
    weight = inference.read_by(table, weights)[1].fillna(0).sum(axis=1)
    weight = weight if weight.any() else None
    return rows._replace(x=x, weights=weight, schema=Schema(tuple(fields))), table


def _groups_for(model: "Model", table: Table, sensitive: Names) -> pd.DataFrame:
    from fairjax.fair.model import groups_in

    absent = [name for name in model.sensitive if not table.matches(name)]
    if not sensitive and (absent or not model.sensitive):
        lack = f", and {table} has no column {absent[0]!r}" if absent else ""
        other = ", or train without --use-group" * model.config.get("use_group", False)
        raise InputError(
            f"This model needs each row's group{lack}. Name its column with --sensitive{other}."
        )
    names, known = table.find_all(sensitive or model.sensitive), model.group_fields
    fields = known if len(known) == len(names) else [Field("", "group")] * len(names)
    pairs = zip(fields, names, strict=True)
    return groups_in(table, [dataclasses.replace(field, name=name) for field, name in pairs])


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
    files = image_files.list_folder(folder)
    # Below any folders that only split the set, the first is the group and the last the label.
    splits = image_files.depth_of_splits(files)
    depth = len(files[0]) - splits
    if need_groups and depth < 2:
        split = f", since {files[0][0]!r} is only a part of the set" * bool(splits)
        raise InputError(
            f"The pictures in {folder} have no groups{split}. Put them in a subfolder for each "
            "group."
        )
    if depth > 3 or (splits and need_groups):
        label = f", and {files[0][-2]!r} its label" * (depth > 2)
        note(f"In {'/'.join(files[0])}, {files[0][splits]!r} is the picture's group{label}.")
    return UserData(
        _open([folder.joinpath(*parts) for parts in files], model),
        np.array([parts[splits] for parts in files]) if need_groups else None,
        np.array([parts[-2] for parts in files]) if depth > 2 else None,
        {"file": ["/".join(parts) for parts in files]},
    )


def renamed(kept: Kept | None) -> Kept:
    """The user's columns, under names that are safe in a spreadsheet and unlike our own."""
    found: dict[str, Sequence[str]] = {}
    for given, values in (kept or {}).items():
        name = storage.as_plain_text(given)
        while name.lower() in (*outputs.ASSIGNED, *outputs.REASONS) or name in found:
            name = f"kept_{name}"
        if name != given:
            note(f"The kept column {given!r} is written as {name!r}.")
        found[name] = values
    return found


def kept_names(names: Iterable[str]) -> list[str]:
    """What `renamed` calls these columns."""
    with silenced():
        return [*renamed(dict.fromkeys(names, ()))]


@stages.stage("Assigning rows")
def assigned(model: "Model", rows: UserData, are_read: bool = False) -> np.ndarray:
    """[n, k] probabilities, which are NaN for a row that has no feature.

    With `are_read`, the rows came from `for_model`, so a table's need no second reading.
    """
    from fairjax.fair.model import assign, assign_values

    probs = (assign_values if are_read and model.schema else assign)(model, rows.x, rows.groups)
    is_blank = are_blank(rows.x)
    if is_blank.any():
        note(f"{is_blank.sum():,} row(s) have no value in any feature, and get no cluster.")
    return np.where(is_blank[:, None], np.nan, probs)


def are_blank(x: Any) -> np.ndarray:
    """[n] whether each row has no feature at all."""
    has_gaps = x.ndim == 2 and x.shape[1]
    return np.asarray(pd.isna(x).all(axis=1)) if has_gaps else np.zeros(len(x), bool)


@stages.stage("Writing the assignments")
def write_assignments(path: Path, probs: np.ndarray, kept: Kept) -> None:
    """Each row's number, cluster and confidence, and then its cells of the kept columns."""
    confidence = (None if np.isnan(own) else own for own in probs.max(1))
    theirs = (map(storage.as_plain_text, values) for values in kept.values())
    lines = zip(range(len(probs)), categories.likeliest(probs), confidence, *theirs, strict=True)
    storage.write_csv(path, [*outputs.ASSIGNED, *kept], lines)
