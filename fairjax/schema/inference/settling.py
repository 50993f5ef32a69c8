"""Settles a table's schema, once: by the flags, then by any schema file, then by the values."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.schema import reading, values
from fairjax.schema.cells import Cells
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field, Schema
from fairjax.schema.inference import flags, kinds, missing, roles
from fairjax.schema.inference.spellings import Spellings, TwoReadingsError
from fairjax.schema.table import Table


def settle(
    table: Table, declared: Declared, only: Sequence[str] | None = None
) -> tuple[Schema, pd.DataFrame]:
    """Infers all that the user leaves open about a table's columns, and reads them.

    Args:
        table: The rows.
        declared: What the user says of the columns.
        only: The declared roles that matter; by default all. Other columns are not looked at.

    Returns:
        The schema, with a field for each column, and the values of the columns that it uses. A
        tick-all answer gives a column for each option. The schema is public only if the user gave a
        public one, and the rows added nothing to it.

    Raises:
        InputError: If the flags don't fit the table, a named feature is unusable, or a file has a
            number or a date that can be read in two ways.
    """
    declared_fields = {field.name: field for field in flags.declared_fields(table, declared)}
    fields = dict(declared_fields)
    columns: dict[str, pd.Series] = {}
    spellings = Spellings(table)
    for name, field in declared_fields.items():
        if field.role in ("kept", "left out") or (only is not None and field.role not in only):
            continue
        fields[name], new_columns = _settle_field(spellings, field)
        if fields[name].role != "left out":
            columns |= new_columns

    if not any(field.role == "feature" for field in fields.values()):
        for name in [name for name, field in fields.items() if field.reason == roles.FREE_TEXT]:
            fields[name], columns[name] = typed(table, _as_text(declared_fields[name]))

    features = [field for field in fields.values() if field.role == "feature"]
    for field, column in _reread_with_siblings_codes(table, features, columns, declared_fields):
        fields[field.name] = field
        columns[field.name] = column

    # Whatever the rows have added, even one missing code or a column's name, may reveal something.
    is_public = False
    if declared.schema is not None:
        stated = Schema.of(declared.schema)
        is_unchanged = fields == declared_fields and len(fields) == len(stated.fields)
        is_public = stated.is_public and is_unchanged
    return Schema(tuple(fields.values()), is_public), pd.DataFrame(columns, table.frame.index)


def _as_text(field: Field) -> Field:
    return dataclasses.replace(field, role="feature", kind="text", reason="")


def _settle_field(spellings: Spellings, declared: Field) -> tuple[Field, dict[str, pd.Series]]:
    """Types a field and decides any undecided role. Returns the field and its columns of values."""
    table = spellings.table
    field = declared
    try:
        field, column = typed(table, field, spellings)
    except TwoReadingsError as error:
        if table.path:  # For a file, a flag resolves it.
            raise
        note(f"{error} It stays text.")
        field, column = typed(table, dataclasses.replace(field, kind="category"))
    except InputError as error:
        if field.role:
            raise
        note(f"{error} The column is left out.")
        return dataclasses.replace(field, role="left out", reason="neither text nor numbers"), {}

    if field.role == "group" and declared.kind is None:
        roles.check_no_measure(table, field, column)
    if field.kind == "options":
        _, indicators = reading.read(table, field.indicators)
        columns = dict(indicators.items())
        flaw = None if columns else f"no option has {limits.LEAST_SHOWN} rows"
    else:
        columns = {field.name: column}
        flaw = roles.unusable(column)
    if field.role == "feature" and flaw == roles.FREE_TEXT and declared.kind is None:
        return _settle_field(spellings, _as_text(declared))
    if field.role == "feature" and flaw:
        raise InputError(f"{field.name!r} can't be a feature: {flaw}. Leave it out.")
    if field.role:
        return field, columns

    if field.kind == "options" or flaw in (roles.NO_VALUE, roles.FREE_TEXT):
        reason = flaw
    else:  # "An identifier" tells the user more than "no value has 10 rows".
        reason = roles.unwanted(column, table.frame) or flaw
    role = "left out" if reason else "feature"
    return dataclasses.replace(field, role=role, reason=reason or ""), columns


def typed(table: Table, field: Field, evidence: Spellings | None = None) -> tuple[Field, pd.Series]:
    """Settles one column's kind, spelling and missing marks, and reads it.

    Args:
        table: The rows.
        field: What is known of the column so far. Its role is left as it is.
        evidence: The table's `Spellings`. Sharing one between columns saves work.

    Returns:
        The settled field and its [n] values. Each tick-all answer stays whole, as one category.

    Raises:
        TwoReadingsError: If nothing decides how a number or a date is to be read.
        InputError: If the table lacks the column, or its cells are neither text nor numbers.
    """
    cells = table.cells(field.name)
    field = dataclasses.replace(field, title=field.title or cells.metadata.title)
    if field.bands:
        number, _ = typed(table, field.unbanded, evidence)
        spelled = {name: getattr(number, name) for name in ("decimal", "missing", "inferred_marks")}
        return reading.read_column(table, dataclasses.replace(field, kind="category", **spelled))
    if field.role in ("group", "label", "cluster"):
        kind = "category"
    else:
        kind = field.kind or kinds.infer(table, field.name)
    if kind == "category" and field.scale:  # A flag overrules the schema's rating scale.
        field = dataclasses.replace(field, labels=field.scale, scale={})
    elif kind == "number" and field.kind is None and kinds.is_rating_scale(cells):
        field = dataclasses.replace(field, scale=cells.metadata.scale)
    spellings = evidence or Spellings(table)
    field = spellings.settled(dataclasses.replace(field, kind=kind))
    if field.missing is None:
        marks = _infer_marks(cells, field)
        # A scale's missing codes are metadata, as its points are, so a model may store them all.
        declared_codes = missing.declared_codes(cells, field) if field.scale else []
        inferred = tuple(mark for mark in marks if mark not in declared_codes)
        field = dataclasses.replace(field, missing=marks, inferred_marks=inferred)
    if kind == "options":
        return _typed_tick_all(table, field)

    labels = _merged_labels(field, cells) if kind == "category" else {}
    field, column = reading.read_column(table, dataclasses.replace(field, labels=labels))
    if kind == "number" and not field.is_flag and _is_zero_or_one(column):
        return reading.read_column(table, dataclasses.replace(field, is_flag=True))
    return field, column


def _infer_marks(cells: Cells, field: Field) -> tuple[str, ...]:
    if field.role == "weight" or values.is_settled(cells.column):
        return ()
    marks = missing.marks(cells, field)
    if field.role == "cluster":  # Any tool may have a cluster 9, or -1.
        return tuple(mark for mark in marks if not re.fullmatch("-?[0-9]", mark))
    return marks


def _typed_tick_all(table: Table, field: Field) -> tuple[Field, pd.Series]:
    """Settles the delimiter and the options, and reads each whole answer as a category."""
    cells = table.cells(field.name)
    field = dataclasses.replace(field, delimiter=field.delimiter or kinds.delimiter_of(cells))
    field = dataclasses.replace(field, levels=field.levels or kinds.options_of(cells, field))
    as_category = dataclasses.replace(field, kind="category", levels=())
    as_category, answers = reading.read_column(table, as_category)
    return dataclasses.replace(field, absent=as_category.absent), answers


def _is_zero_or_one(column: pd.Series) -> bool:
    return bool(column.min() == 0 and column.max() == 1 and column.nunique() == 2)


def _merged_labels(field: Field, cells: Cells) -> dict[str, str]:
    """The schema's value labels, or else the file's.

    Where the schema labels a code differently from the file, the result also maps the file's label
    to the schema's.
    """
    file_labels = cells.metadata.labels
    if not field.labels:
        levels_are_codes = any(level in file_labels for level in field.levels)
        return {} if levels_are_codes else dict(file_labels)
    renames = {
        label: field.labels[code]
        for code, label in file_labels.items()
        if field.labels.get(code, label) != label
    }
    if renames.keys() & set(field.labels.values()):
        # The file has the same labels on other codes, so nothing is renamed.
        return dict(field.labels)
    return renames | dict(field.labels)


def all_typed(table: Table, fields: Sequence[Field]) -> list[tuple[Field, pd.Series]]:
    """Applies `typed` to several columns, and shares the missing codes among them.

    Args:
        table: The rows.
        fields: What is known of each column so far.

    Returns:
        Each settled field with its [n] values. A column that holds neither text nor numbers is left
        out, with a note.

    Raises:
        TwoReadingsError: If nothing decides how a number or a date is to be read.
    """
    spellings = Spellings(table)
    settled: dict[str, Field] = {}
    columns: dict[str, pd.Series] = {}
    for field in fields:
        try:
            settled[field.name], columns[field.name] = typed(table, field, spellings)
        except TwoReadingsError:
            raise
        except InputError as error:
            note(f"Left out {field.name!r}, which holds neither text nor numbers. {error}")
    declared_fields = {field.name: field for field in fields}
    reread = _reread_with_siblings_codes(table, list(settled.values()), columns, declared_fields)
    for field, column in reread:
        settled[field.name] = field
        columns[field.name] = column
    return [(field, columns[name]) for name, field in settled.items()]


def _reread_with_siblings_codes(
    table: Table,
    fields: Sequence[Field],
    columns: Mapping[str, pd.Series],
    declared_fields: Mapping[str, Field],
) -> list[tuple[Field, pd.Series]]:
    """Reads again the columns of numbers that gain a missing code from the other columns.

    A column whose marks the user declared gains none.
    """
    numeric = [field for field in fields if field.kind == "number" and field.name in columns]
    siblings_codes = missing.from_siblings(numeric, columns)
    reread = []
    for field in numeric:
        codes = siblings_codes.get(field.name, [])
        has_new_code = any(code not in field.marks for code in codes)
        if has_new_code and declared_fields[field.name].missing is None:
            reread.append(reading.read_column(table, _with_inferred_marks(field, codes)))
    return reread


def _with_inferred_marks(field: Field, marks: Sequence[str]) -> Field:
    known = {*field.marks, *field.scale}
    new_marks = tuple(mark for mark in dict.fromkeys(marks) if mark not in known)
    return dataclasses.replace(
        field, missing=field.marks + new_marks, inferred_marks=field.inferred_marks + new_marks
    )


def features_of(table: Table, declared: Declared) -> tuple[Schema, pd.DataFrame]:
    """Settles and reads a table that holds only features, with no groups or labels.

    Args:
        table: The rows.
        declared: What the user says of the columns. Its schema may also describe columns that are
            not features, which the table need not have.

    Returns:
        The schema and the features' values. A settled schema is returned unchanged. For any other,
        notes tell the user what was left out or taken as missing.
    """
    stated = Schema(()) if declared.schema is None else Schema.of(declared.schema)
    if stated.fields and stated.is_settled and not declared.text:
        _, frame = read_by(table, stated.features)
        return stated, frame
    if stated.fields:
        declared = declared._replace(schema=Schema(tuple(stated.having("feature", None))))
    schema, frame = settle(table, declared)
    schema.tell()
    return schema, frame


def read_by(table: Table, fields: Sequence[Field]) -> tuple[list[Field], pd.DataFrame]:
    """Reads a table by fields that were settled on other rows, such as a model's training rows.

    Args:
        table: The new rows.
        fields: The settled fields.

    Returns:
        The fields with their `absent` and `unread` counts, and a column of values for each field.

    Raises:
        InputError: If the table lacks a column, or its decimal mark or order of dates contradicts
            the fields'.
    """
    return reading.read(table, Spellings(table).fitting(fields))


def carried_over(earlier: Schema, table: Table) -> Schema:
    """Adapts an earlier model's schema for a fit on new rows.

    Args:
        earlier: The earlier model's schema.
        table: The new rows.

    Returns:
        A private schema of the columns that the table has. Its features and groups also get any
        missing codes that the new rows show.

    Raises:
        InputError: If the table's decimal mark or order of dates contradicts the schema's.
    """
    fields = {field.name: field for field in earlier.fields if table.matches(field.name)}
    used = [field for field in fields.values() if field.role in ("feature", "group")]
    for field in Spellings(table).fitting(used):
        cells = table.cells(field.name)
        # `--missing` turns `heeds_file` off, and its marks are then the only ones.
        may_gain_marks = field.heeds_file and not values.is_settled(cells.column)
        marks = missing.marks(cells, field) if may_gain_marks else ()
        fields[field.name] = _with_inferred_marks(field, marks)
    return Schema(tuple(fields.values()), is_public=False)


def categories_of(column: pd.Series) -> pd.Series:
    """Reads a user's groups or classes in the same way as a file's, with a note on missing codes.

    Args:
        column: [n] cells of any type.

    Returns:
        [n] categories, with NA where a cell is empty or a missing mark.
    """
    if values.is_settled(column):
        return column
    name = "the column" if column.name is None else str(column.name)
    table = Table.of(column.to_frame(name))
    if not kinds.is_rating_scale(table.cells(name)):
        # pandas passes a scale's labels on to whatever is computed from it, such as 0 and 1.
        table = dataclasses.replace(table, metadata={})
    field, categories = typed(table, Field(name, "group"))
    Schema((field,)).tell()
    return categories
