"""Reads a user's rows from a table, a folder of pictures or an .npz."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from fairjax._runtime import stages
from fairjax.errors import InputError, listing, note
from fairjax.images import sources
from fairjax.io import image_files, parts, tables, text
from fairjax.io.arrays import read_npz
from fairjax.schema import inference
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

if TYPE_CHECKING:
    from fairjax.fair import Model

Kept = Mapping[str, Sequence[str]]  # Columns of text to copy to the output, by their names.


class UserData(NamedTuple):
    """A user's rows, split by role.

    Attributes:
        x: [n, ...] the features: an array, a DataFrame or `LazyImages`.
        groups: [n] an array, or a DataFrame of the sensitive columns.
        labels: [n] true classes, for scoring only.
        kept: Columns of text to write beside the assignments. For a folder, the column "file".
        weights: [n] survey weights.
        schema: How a table's columns were read.
        outcomes: A DataFrame of the columns to report by cluster.
    """

    x: Any
    groups: Any = None
    labels: Any = None
    kept: Kept | None = None
    weights: Any = None
    schema: Schema | None = None
    outcomes: pd.DataFrame | None = None


# Reading rows to train on.


@stages.stage("Reading")
def for_training(path: Path, declared: Declared, earlier: Schema | None = None) -> UserData:
    """Reads the data to cluster.

    Args:
        path: A table, a folder of pictures or an .npz. If one of a table's columns names picture
            files, those pictures are the only features.
        declared: The user's flags, which apply only to a table.
        earlier: An earlier model's schema, which is used if the flags name no schema.

    Returns:
        The rows.

    Raises:
        InputError: If the data can't be read, or does not fit the flags.
    """
    if not tables.is_table(path):
        _refuse_table_flags(path, declared)
        if path.is_dir():
            return _from_folder(path)
        return UserData(*read_npz(path, need_groups=False))

    table = tables.open_table(path, declared)
    picture_column = _picture_column(table, table.find_all(declared.features or list(table.frame)))
    if picture_column is None:
        _refuse_pictures_in(table, declared)
        if earlier and declared.schema is None:
            declared = declared._replace(schema=inference.carried_over(earlier, table))
        return of_table(table, declared)
    note(f"Clustering the pictures that {picture_column!r} names, and no other column.")
    rows = of_table(
        table, declared._replace(features=None), only=("group", "outcome", "label", "weight")
    )
    paths = image_files.paths_in(table, picture_column, declared.pictures_in)
    return rows._replace(x=sources.of_files(paths), schema=None)


def of_table(table: Table, declared: Declared, only: Sequence[str] | None = None) -> UserData:
    """Settles a table's schema, and splits its columns by role.

    Args:
        table: The rows.
        declared: The user's flags.
        only: The declared roles that matter; by default all. Other columns are not looked at.

    Returns:
        The rows, with DataFrames of the features, and of any groups and outcomes.

    Raises:
        InputError: If `inference.settle` refuses the table.
    """
    schema, frame = inference.settle(table, declared, only)

    def columns_of(fields: Sequence[Field]) -> pd.DataFrame:
        return frame[[field.name for field in fields if field.name in frame]]

    def first_column(role: str) -> pd.Series | None:
        columns = columns_of(schema.having(role))
        return None if columns.columns.empty else columns.iloc[:, 0]

    groups = columns_of(schema.having("group"))
    outcomes = columns_of([part for field in schema.having("outcome") for part in field.indicators])
    return UserData(
        x=columns_of(schema.features),
        groups=None if groups.columns.empty else groups,
        outcomes=None if outcomes.columns.empty else outcomes,
        labels=first_column("label"),
        kept=_kept_columns(table, declared.keep or [field.name for field in schema.having("kept")]),
        weights=first_column("weight"),
        schema=schema,
    )


@contextlib.contextmanager
def explained(schema: Schema | None, only_errors: bool) -> Iterator[None]:
    """Issues a schema's notes, on columns left out and values taken as missing, after a block.

    Args:
        schema: A table's schema, or None for other data.
        only_errors: Whether to issue the notes only if the block raises an `InputError`, because
            training will show the whole schema anyway.

    Yields:
        Nothing.
    """
    should_tell = not only_errors
    try:
        yield
    except InputError:
        should_tell = True
        raise
    finally:
        if schema and should_tell:
            schema.tell()


# Reading new rows for a trained model.


@stages.stage("Reading")
def for_model(path: Path, model: "Model", declared: Declared) -> tuple[UserData, Table | None]:
    """Reads new data in the same way as a model's training data.

    Args:
        path: A table, a folder of pictures or an .npz.
        model: The trained model.
        declared: The user's flags, which apply only to a table.

    Returns:
        The rows, with groups only if the model needs them; and the table, if the data is one.

    Raises:
        InputError: If the data can't be read, or is not what the model takes.
    """
    is_table = tables.is_table(path)
    if not is_table:
        _refuse_table_flags(path, declared)
    if text.suffix(path) == ".npz":
        x, groups, _ = read_npz(path, need_groups=model.needs_groups)
        return UserData(x, groups if model.needs_groups else None), None
    takes_pictures = len(model.preprocessor.raw_shape) != 1
    if not takes_pictures and not (is_table and model.schema):
        kind = "a table" if model.schema else "an .npz of vectors"
        raise InputError(f"The model was trained on {kind}, and {path} is not one. Give it one.")
    if not is_table:
        return _from_folder(path, model), None

    table = tables.open_table(path, declared)
    return of_table_for(table, model, declared), table


def in_parts_for(
    path: Path, model: "Model", declared: Declared
) -> Iterator[tuple[UserData, Table | None]]:
    """Does what `for_model` does, a part at a time if the model and the file allow that."""
    if model.rule.assign_batch or not (model.schema and tables.is_table(path)):
        yield for_model(path, model, declared)
        return
    fields = None
    for table in parts.open_in_parts(path, declared):
        rows = of_table_for(table, model, declared, fields)
        fields = rows.schema.fields if rows.schema else None
        yield rows, table


def of_table_for(
    table: Table, model: "Model", declared: Declared, fields: Sequence[Field] | None = None
) -> UserData:
    """Reads a table's new rows for a model.

    Args:
        table: The rows.
        model: The trained model.
        declared: The user's flags.
        fields: The model's fields as an earlier part of the file has settled them, if any has.

    Returns:
        The rows, with groups only if the model needs them.
    """
    groups = _groups_for(model, table, declared.sensitive) if model.needs_groups else None
    kept = _kept_columns(table, declared.keep)
    if not model.schema:
        picture_column = _picture_column(table, list(table.frame))
        if picture_column is None:
            raise InputError(
                f"The model takes pictures, and no column of {table} names any. Add one."
            )
        paths = image_files.paths_in(table, picture_column, declared.pictures_in)
        return UserData(sources.of_files(paths, model.pixel_ranges), groups, kept=kept)
    _refuse_pictures_in(table, declared)
    fields, x = inference.read_by(table, fields or model.preprocessor.fields)  # type: ignore[union-attr]
    weights = _weights_for(model.schema, table)
    return UserData(x, groups, kept=kept, weights=weights, schema=Schema(tuple(fields)))


def _groups_for(model: "Model", table: Table, sensitive: Names) -> pd.DataFrame:
    """Reads the groups from the columns of `--sensitive`, or else from the model's columns."""
    from fairjax.fair.prediction import groups_in

    absent = [name for name in model.sensitive if not table.matches(name)]
    if not sensitive and (absent or not model.sensitive):
        cause = f", and {table} has no column {absent[0]!r}" if absent else ""
        alternative = ", or train without --use-group" if model.config.get("use_group") else ""
        raise InputError(
            f"This model needs each row's group{cause}. Name its column with "
            f"--sensitive{alternative}."
        )
    names = table.find_all(sensitive or model.sensitive)
    if len(model.group_fields) == len(names):
        fields = [
            dataclasses.replace(field, name=name)
            for field, name in zip(model.group_fields, names, strict=True)
        ]
    else:
        fields = [Field(name, "group") for name in names]
    return groups_in(table, fields)


def _weights_for(schema: Schema, table: Table) -> pd.Series | None:
    """[n] survey weights, with 0 for a missing one; None if the table has no nonzero weight."""
    fields = [field for field in schema.having("weight") if table.matches(field.name)]
    _, columns = inference.read_by(table, fields)
    weights = columns.fillna(0).sum(axis=1)
    return weights if weights.any() else None


# Steps that both kinds of reading share.


def _refuse_table_flags(path: Path, declared: Declared) -> None:
    """Refuses any of a table's flags, for a path that is not a table."""
    flags = [name.replace("_", "-") for name, value in declared._asdict().items() if value]
    if flags:
        source = "A folder's subfolders give" if path.is_dir() else "An .npz holds"
        raise InputError(
            f"--{flags[0]} is for tables. {source} the groups and labels. Leave it out."
        )


def _refuse_pictures_in(table: Table, declared: Declared) -> None:
    """Refuses the flag `--pictures-in`, for a table that is not read as a list of pictures."""
    if declared.pictures_in is not None:
        raise InputError(
            f"No column of {table} names pictures, such as 001.jpg. Add one, or leave out "
            "--pictures-in."
        )


def _kept_columns(table: Table, names: Names) -> Kept:
    """The columns as they are written, so that an id such as 007 keeps its zeros."""
    return {name: table.texts(name).array for name in table.find_all(names or ())}


def _picture_column(table: Table, names: Sequence[str]) -> str | None:
    """The one column among these that names picture files, or None if none does."""
    candidates = [name for name in names if image_files.holds_paths(table, name)]
    if len(candidates) > 1:
        raise InputError(
            f"{listing(candidates)} of {table} each name pictures. Keep one, or choose it "
            "with --features."
        )
    return candidates[0] if candidates else None


def _from_folder(folder: Path, model: "Model | None" = None) -> UserData:
    """Reads a folder whose files are laid out as [SPLIT/]GROUP/[.../LABEL/]FILE."""
    pictures = image_files.read_pictures(folder, ranges=model.pixel_ranges if model else None)
    if model and model.needs_groups and pictures.groups is None:
        top, slash, _ = pictures.files[0].partition("/")
        cause = f", since {top!r} is only a part of the set" if slash else ""
        raise InputError(
            f"The pictures in {folder} have no groups{cause}. Put them in a subfolder for each "
            "group."
        )
    groups = pictures.groups if model is None or model.needs_groups else None
    return UserData(pictures.x, groups, pictures.labels, kept={"file": pictures.files})
