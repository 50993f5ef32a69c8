"""The work of `fairjax predict`. A long table is read, assigned and written a part at a time."""

import collections
import dataclasses
import tempfile
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from fairjax import fair
from fairjax._runtime import outputs, stages
from fairjax.commands import assignments, drift
from fairjax.datasets import user_files
from fairjax.datasets.user_files import UserData
from fairjax.errors import silenced
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

_SAMPLED_CELLS = 2_000_000
_TEXTS_COUNTED = 100  # Of the unreadable or missing ones in a column.


class Options(NamedTuple):
    """The flags of `commands.predict` that say what to write and what to refuse."""

    probabilities: bool
    explain: bool
    allow_drift: bool


class Predicted(NamedTuple):
    """The [n, k] probabilities, their comparison with the fit in words, and the table's columns."""

    probs: np.ndarray
    summary: str
    columns: list[str]


@stages.stage("Assigning rows")
def write(
    path: Path, model: fair.Model, data: Path, declared: Declared, options: Options
) -> Predicted:
    """Assigns new rows, and writes their file.

    Args:
        path: The file to write. After an error it is incomplete.
        model: The saved model.
        data: The new rows.
        declared: How to read them.
        options: The other flags.

    Returns:
        The probabilities, which for a long table lie in a temporary file.

    Raises:
        InputError: If the rows can't be read, or have drifted too far from the fit's.
    """
    k = len(model.centers)
    sample = _Sample()
    count = 0
    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as all_probs:
        for rows, table in user_files.in_parts_for(data, model, declared):
            probs = _write_part(file, model, rows, options, count)
            all_probs.write(probs.astype(np.float32).tobytes())
            count += len(probs)
            sample.add(rows, table)
        all_probs.flush()
        if sample.parts > 1:
            with silenced():
                rows = user_files.of_table_for(
                    table := sample.table(), model, declared, sample.fields
                )
                summary = drift.summary(
                    model, rows, assignments.assigned(model, rows, are_read=True)
                )
            if sample.step > 1:
                summary += f"\n\nThese figures are of one row in {sample.step:,}."
            probs = np.memmap(all_probs, np.float32, "r", shape=(count, k))
        else:
            summary = drift.summary(model, rows, probs)
    drift.check(model, rows, table, options.allow_drift)
    Schema(sample.fields).tell(remedy="")
    return Predicted(probs, summary, [*table.frame] if table else [])


def _write_part(
    file: BinaryIO, model: fair.Model, rows: UserData, options: Options, first_row: int
) -> np.ndarray:
    probs = assignments.assigned(model, rows, are_read=True)
    kept = assignments.renamed(rows.kept, probs.shape[1] * options.probabilities, bool(model.names))
    if options.explain:
        reasons = fair.reasons(model, rows.x, rows.groups)
        reasons[assignments.are_blank(rows.x)] = ""
        kept = {**dict(zip(outputs.REASONS, reasons.T, strict=True)), **kept}
    assignments.write(file, probs, kept, options.probabilities, model.names, first_row)
    return probs


class _Sample:
    """Every `step`-th row of a table's parts, and its fields with the counts of all rows."""

    def __init__(self) -> None:
        self.parts = 0
        self.step = 1
        self.fields: tuple[Field, ...] = ()
        self._tables: list[Table] = []

    def add(self, rows: UserData, table: Table | None) -> None:
        self.parts += 1
        if table is None or rows.schema is None:
            return
        fields = rows.schema.fields
        self.fields = tuple(map(_with_counts_of, fields, self.fields)) if self.fields else fields
        self._tables.append(_thinned(table, self.step))
        if self.parts > 1 and sum(part.frame.size for part in self._tables) > _SAMPLED_CELLS:
            self._tables = [_thinned(self.table(), 2)]
            self.step *= 2

    def table(self) -> Table:
        frame = pd.concat([part.frame for part in self._tables])
        return dataclasses.replace(self._tables[0], frame=frame)


def _thinned(table: Table, step: int) -> Table:
    return table if step == 1 else table.subset(np.arange(len(table.frame)) % step == 0)


def _with_counts_of(field: Field, earlier: Field) -> Field:
    def summed(name: str) -> dict[str, int]:
        counts = collections.Counter(getattr(field, name)) + collections.Counter(
            getattr(earlier, name)
        )
        return dict(counts.most_common(_TEXTS_COUNTED))

    return dataclasses.replace(field, absent=summed("absent"), unread=summed("unread"))
