"""The work of `fairjax audit`. It loads JAX only to encode features."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import metrics, report
from fairjax._runtime import stages, storage
from fairjax.datasets import user_files
from fairjax.errors import InputError
from fairjax.io.tables import open_table
from fairjax.metrics import weights
from fairjax.metrics.findings import separately
from fairjax.schema import inference
from fairjax.schema.declared import Declared, Names
from fairjax.schema.fields import USUAL_MISSING, Field, Schema
from fairjax.schema.table import Table
from fairjax.schema.values import read


@stages.stage("Auditing")
def write(
    path: Path,
    folder: Path | None,
    declared: Declared,
    cluster: str,
    confidence: str | None,
    min_ratio: float,
    selected: Names,
    is_separate: bool,
) -> dict[str, Any]:
    """Examines a table's clusters, and fills any folder with the findings and their page."""
    table = open_table(path, declared)
    told = table.find_all([cluster, confidence] if confidence else [cluster])
    declared = declared._replace(exclude=[*table.find_all(declared.exclude or ()), *told])
    rows = user_files.of_table(table, declared, ("feature", "group", "label", "weight"))
    assert rows.schema
    schema = Schema(tuple(field for field in rows.schema.fields if field.role))
    field = Field(told[0], "cluster", missing=inference.marks_in(declared.missing))
    (field, clusters), features = inference.typed(table, field), None
    Schema((*schema.fields, field)).tell()
    if not rows.x.columns.empty:
        from fairjax.fair.inputs.tabular import TablePreprocessor

        each = weights.checked(rows.weights, len(rows.x))
        features = TablePreprocessor.fit(rows.x, Declared(schema=schema), each)(rows.x)
    examine = functools.partial(
        metrics.examine,
        clusters,
        labels=rows.labels,
        confidence=_probabilities(table, told[-1]) if confidence else None,
        min_ratio=min_ratio,
        features=features,
        selected=selected,
        sample_weight=rows.weights,
    )
    findings = separately(examine, rows.groups) if is_separate else examine(rows.groups)
    if folder:
        about: Any = {"source": path.name, "schema": schema, "sample_weight": rows.weights}
        page = report.html(
            findings, rows.x, rows.groups, clusters=clusters, features=[*rows.x], **about
        )
        findings["safe_to_pass_on"] = ["report.html"]
        storage.write_json(folder / "metrics.json", findings)
        (folder / "report.html").write_text(page, encoding="utf-8")
    return findings


def _probabilities(table: Table, name: str) -> np.ndarray:
    """[n] of a column of confidences, with NaN where one is blank."""
    field, column = inference.typed(table, Field(name, kind="number", missing=USUAL_MISSING))
    values = column.to_numpy(float)
    is_unread = read(table.cells(name), field).is_unread
    valid = ~(is_unread | (values < 0) | (values > 1 + 1e-6))
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{table.where(row)}: the confidence is {table.texts(name).iloc[row]}. "
            "Give a probability from 0 to 1, or a percentage with its % sign."
        )
    return values
