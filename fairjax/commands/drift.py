"""How new rows differ from those that a model was fitted on, and when that is too far to go on."""

import numpy as np
import pandas as pd

from fairjax import fair
from fairjax.datasets.user_files import UserData
from fairjax.errors import InputError, note, printable
from fairjax.fair.inputs.tabular import Column, TablePreprocessor
from fairjax.metrics import weights
from fairjax.report import tables
from fairjax.schema import kinds, numerals
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

_MANY_ROWS, _MOST_CHANGED = 100, 3


def check(model: fair.Model, rows: UserData, table: Table | None, allow: bool) -> None:
    """Refuses a table in which a feature is lost or has another unit, or with `allow` notes it."""
    if table is None or rows.schema is None:
        return
    fields = [field.counted(table, rows.x[field.name]) for field in rows.schema.having("feature")]
    faults = []
    for field, column in zip(fields, _columns(model), strict=True):
        values = rows.x[field.name]
        fault = _loss(field, column, values) or _other_unit(column, values)
        faults += [f"{field.name!r} {fault}"] if fault else []
        _check_spelling(table, field)
    if faults and not allow:
        raise InputError(f"In {table}, {'; '.join(faults)}. Mend the file, or give --allow-drift.")
    for fault in faults:
        note(f"In {table}, {fault}.")
    Schema(tuple(fields)).tell(remedy="")


def summary(model: fair.Model, rows: UserData, probs: np.ndarray) -> str:
    """Each cluster's share and the most changed columns, beside the fit's."""
    k, own = probs.shape[1], weights.checked(rows.weights, len(probs))
    now = np.bincount(np.where(np.isnan(probs[:, 0]), k, probs.argmax(1)), own, k) / len(own)
    counts = np.sum(model.pricing.get("counts", [[np.nan]] * k), axis=1)
    then = [*(model.shares or counts / counts.sum()), 0]
    names = [*map(str, range(k)), "none"]
    lines = [
        [names[c], f"{now[c]:.1%}", f"{then[c]:.1%}".replace("nan%", "-")] for c in range(len(now))
    ]
    parts = [tables.markdown(["cluster", "share now", "in the fit"], lines)]
    changes = [
        _change(c, rows.x[c.name], own)
        for c in _columns(model)
        if rows.schema and c.kind != "vector"
    ]
    if changes:
        lines = [[*texts, f"{size:.2f}"] for size, *texts in sorted(changes, reverse=True)]
        header = ["most changed columns", "now", "in the fit", "change, in standard deviations"]
        parts.append(tables.markdown(header, lines[:_MOST_CHANGED]))
    return "\n\n".join(parts)


def _columns(model: fair.Model) -> tuple[Column, ...]:
    return model.preprocessor.columns if isinstance(model.preprocessor, TablePreprocessor) else ()


def _loss(field: Field, column: Column, values: pd.Series) -> str:
    """Why a column is of no use, if the fit's own gaps and rare values can't explain that."""
    n, is_usable, usual = len(values), values.notna().to_numpy(), column.known
    if column.kind == "category":
        is_usable = column.places(values) >= 0
        usual *= sum(column.shares[: len(column.levels)])
    unread = pd.Series([*{*field.absent} - {*(field.missing or ())}], dtype="string")
    # One person may lack a value, and a few may have a new category. They are assigned as ever.
    least = 10 if values.notna().any() else 2 if numerals.is_blank(unread).all() else 1
    is_lost = n >= least and not is_usable.any() and ((1 - usual) ** n < 0.01 or least == 1)
    if not (is_lost or (n >= _MANY_ROWS and is_usable.mean() < usual / 2 - 0.2)):
        return ""
    new = values[~is_usable].dropna()
    rest = f"unknown, such as {new.iloc[0]!r}" if 2 * len(new) > n else field.absences()
    return (
        f"has a usable {column.kind} in {is_usable.sum():,} of {n:,} rows, and the rest are {rest}"
    )


def _other_unit(column: Column, values: pd.Series) -> str:
    """Other people lie within the fitted range. Numbers in another unit leave it."""
    if column.kind != "number" or not column.usual or len(values) < _MANY_ROWS:
        return ""
    sizes, (low, median, high) = values[values != 0].dropna().abs(), column.usual
    factor = sizes.median() / median
    outside = (sizes > 1.01 * high if factor > 1 else sizes < 0.99 * low).mean()
    usually_outside = 0.25 if abs(np.log(factor)) > 2 else 0.5
    if len(sizes) < 10 or 1 / 1.5 < factor < 1.5 or outside < usually_outside:
        return ""
    return f"seems to be in another unit: its median is {sizes.median():.4g}, and was {median:.4g}"


def _check_spelling(table: Table, field: Field) -> None:
    """The file's other numbers never change a reading, but they can speak against it."""
    name = table.find(field.name)
    if field.decimal and not table.decimal and kinds.kind_of(table.frame[name]) == "category":
        readings = table.readings(name)
        if readings.contradict(field.decimal):
            raise table.two_numbers(name, int(readings.is_ambiguous.argmax()))
    has_unread = pd.Series([*field.absent], dtype="string").str.fullmatch(kinds.DATE).any()
    if not (field.pattern and has_unread):
        return
    if kinds.date_order(table, name) not in (None, kinds.order_of(field.pattern)):
        raise InputError(
            f"In {table}, the dates in {name!r} are not written as the model's, {field.pattern}. "
            "Write them so, or as 2024-12-31."
        )


def _change(column: Column, values: pd.Series, weights: np.ndarray) -> tuple[float, str, str, str]:
    """Its size, and the name and the two figures of the mean or the share that has changed most."""
    known = values.notna().to_numpy() | (column.kind == "category" and not column.skips_missing)
    if not (known.any() and (column.levels or column.kind != "category")):
        return 0.0, printable(column.name), "-", "-"
    if column.kind == "category":
        then = np.array(column.shares[: len(column.levels)])
        places = column.places(values[known]) + 1
        now = np.bincount(places, weights[known], len(then) + 1)[1:] / weights[known].sum()
        sizes = np.abs(now - then) / np.sqrt(np.maximum(then * (1 - then), 0.05))
        at = sizes.argmax()
        name = printable(f"{column.name} = {column.levels[at]}")
        return sizes[at], name, f"{now[at]:.1%}", f"{then[at]:.1%}"
    mean, before = np.average(column.filled(values), weights=weights), float(np.mean(column.mean))
    figures = (tables.amount(own, column.kind) for own in (mean, before))
    return abs(mean - before) / column.scale, printable(column.name), next(figures), next(figures)
