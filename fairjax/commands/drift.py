"""How new rows differ from those that a model was fitted on, and when that is too far to go on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax import fair
from fairjax.datasets.user_files import UserData
from fairjax.errors import InputError, note, printable
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.metrics import weights
from fairjax.report import tables
from fairjax.schema import columns
from fairjax.schema.fields import Field
from fairjax.schema.table import Table
from fairjax.schema.values import as_floats

_MANY_ROWS = 100
_MOST_CHANGED = 3


def check(model: fair.Model, rows: UserData, table: Table | None, allow: bool) -> None:
    """Refuses a table in which a feature is lost or has another unit, or with `allow` notes it."""
    if table is None or rows.schema is None:
        return
    faults = []
    for field, column in zip(rows.schema.fields, _columns(model), strict=True):
        values = rows.x[field.name]
        fault = _loss(field, column, values) or _other_unit(column, values)
        faults += [f"{field.column or field.name!r} {fault}"] if fault else []
    faults = [*dict.fromkeys(faults)]
    if faults and not allow:
        raise InputError(f"In {table}, {'; '.join(faults)}. Mend the file, or give --allow-drift.")
    for fault in faults:
        note(f"In {table}, {fault}.")


def summary(model: fair.Model, rows: UserData, probs: np.ndarray) -> str:
    """Each cluster's share, the most changed columns and their blanks, beside the fit's."""
    k = probs.shape[1]
    row_weights = weights.checked(rows.weights, len(probs))
    clusters = np.where(np.isnan(probs[:, 0]), k, probs.argmax(1))
    now = np.bincount(clusters, row_weights, k) / len(probs)
    then = [*(model.info.shares or [np.nan] * k), 0]
    names = [*map(str, range(k)), "none"]
    lines = [
        [names[c], f"{now[c]:.1%}", f"{then[c]:.1%}".replace("nan%", "-")] for c in range(len(now))
    ]
    parts = [tables.markdown(["cluster", "share now", "in the fit"], lines)]
    described = [c for c in _columns(model) if rows.schema and not c.is_embedding]
    if changes := [_change(column, rows.x[column.name], row_weights) for column in described]:
        largest = sorted(changes, key=lambda change: -change.size)[:_MOST_CHANGED]
        header = ["most changed columns", "now", "in the fit", "change, in standard deviations"]
        parts.append(tables.markdown(header, [change.line() for change in largest]))
    if rows.schema and (lines := _blanks(rows, _columns(model))):
        header = ["columns with blanks", "rows now", "share now", "in the fit"]
        parts.append(tables.markdown(header, lines))
    return "\n\n".join(parts)


def _columns(model: fair.Model) -> tuple[Column, ...]:
    return model.preprocessor.columns if isinstance(model.preprocessor, TablePreprocessor) else ()


def _blanks(rows: UserData, encoder: tuple[Column, ...]) -> list[list[str]]:
    """A line for each column that lacks values now, or lacked some in the fit."""
    assert rows.schema
    lines = {}
    for field, column in zip(rows.schema.fields, encoder, strict=True):
        name, count = printable(field.column or field.name), sum(field.absent.values())
        then = None if column.known is None else 1 - column.known
        if columns.MISSING in column.levels:
            then = column.shares[column.levels.index(columns.MISSING)]
        if count or then:
            before = "-" if then is None else f"{then:.1%}"
            lines[name] = [name, f"{count:,}", f"{count / len(rows.x):.1%}", before]
    return [*lines.values()]


def _loss(field: Field, column: Column, values: pd.Series) -> str:
    """Why a column is of no use, if the fit's own gaps and rare values can't explain that."""
    n, unread = len(values), sum(field.unread.values())
    usable = filled = n - sum(field.absent.values())
    usual = 1.0 if column.known is None else column.known
    if field.kind == "option":
        usable -= unread
    elif column.kind == "category":
        usable = int(np.sum(column.places(values) >= 0))
        usual *= sum(column.shares[: len(column.levels)])
    # One person may lack a value, and a few may have a new category. They are assigned as ever.
    least = 10 if filled else 1 if unread else 2
    is_lost = n >= least and not usable and ((1 - usual) ** n < 0.01 or least == 1)
    # A release does not tell how many values its column lacked, so there blanks are no sign.
    telling = usable + unread if column.known is None else n
    if not (is_lost or (n >= _MANY_ROWS and usable < telling * (usual / 2 - 0.2))):
        return ""
    are_unknown = column.kind == "category" and 2 * unread > n
    rest = f"unknown, such as {next(iter(field.unread))!r}" if are_unknown else field.absences()
    return f"has a usable {column.kind} in {usable:,} of {n:,} rows, and the rest are {rest}"


def _other_unit(column: Column, values: pd.Series) -> str:
    """Other people lie within the fitted range. Numbers in another unit leave it.

    The fewer the rows, the further they must leave it: 100 times for one, 10 times for two, and
    1.6 times for ten.
    """
    if column.kind not in ("number", "duration"):
        return ""
    sizes, usual = np.abs(as_floats(values)), column.usual or _sizes_from_moments(column)
    sizes = sizes[sizes > 0]
    if not len(sizes) or usual[0] <= sizes.min() <= sizes.max() <= usual[2]:
        return ""
    (low, median, high), now = usual, float(np.median(sizes))
    factor, slack = now / median, max(100 ** (1 / len(sizes)), 1.01)
    outside = np.mean(sizes > slack * high if factor > 1 else sizes < low / slack)
    usually_outside = 0.25 if abs(np.log(factor)) > 2 and len(sizes) >= 10 else 0.5
    if 1 / 1.5 < factor < 1.5 or outside <= usually_outside:
        return ""
    figures = (tables.amount(size, column.kind) for size in (now, median))
    return "seems to be in another unit: its median is {}, and was about {}".format(*figures)


def _sizes_from_moments(column: Column) -> tuple[float, ...]:
    """A wide guess at `Column.usual`, for a model that has none."""
    mean, scale = abs(float(np.mean(column.mean))), column.scale
    low = max(mean - 4 * scale, mean / 100) if mean > scale / 4 else 0.0
    return low, float(np.hypot(mean, scale)), mean + 10 * scale


class _Change(NamedTuple):
    """A mean or a share, now and in the fit, and their distance in standard deviations."""

    name: str
    kind: str
    now: float = np.nan
    then: float = np.nan
    size: float = 0.0

    def line(self) -> list[str]:
        def written(figure: float) -> str:
            if np.isnan(figure):
                return "-"
            return f"{figure:.1%}" if self.kind == "category" else tables.amount(figure, self.kind)

        return [printable(self.name), written(self.now), written(self.then), f"{self.size:.2f}"]


def _change(column: Column, values: pd.Series, weights: np.ndarray) -> _Change:
    """That of a column's mean, or of the share of its level that has changed most."""
    if column.kind != "category":
        numbers = column.filled(values)
        weights = weights * ~np.isnan(numbers)
        if values.isna().all() or not weights.any():
            return _Change(column.name, column.kind)
        now = np.average(np.nan_to_num(numbers), weights=weights)
        then = float(np.mean(column.mean))
        return _Change(column.name, column.kind, now, then, abs(now - then) / column.scale)
    is_counted = (values.array.codes >= 0) | (not column.skips_missing)
    if not (is_counted.any() and column.levels):
        return _Change(column.name, column.kind)
    before, weights = np.array(column.shares[: len(column.levels)]), weights * is_counted
    shares = np.bincount(column.places(values) + 1, weights, len(before) + 1)[1:] / weights.sum()
    sizes = np.abs(shares - before) / np.sqrt(np.maximum(before * (1 - before), 0.05))
    at = sizes.argmax()
    name = f"{column.name} = {column.levels[at]}"
    return _Change(name, column.kind, shares[at], before[at], sizes[at])
