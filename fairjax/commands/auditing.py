"""The work of `fairjax audit`. It loads JAX only to encode features."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import metrics
from fairjax._runtime import outputs, stages, storage
from fairjax.commands import review
from fairjax.datasets import user_files
from fairjax.errors import InputError, listing
from fairjax.io.tables import open_table
from fairjax.metrics import weights
from fairjax.metrics.findings import examined_groups, separately
from fairjax.report import outcomes, page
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
    declared = review.with_its_columns(table, declared)
    declared = declared._replace(exclude=[*table.find_all(declared.exclude or ()), *told])
    rows = user_files.of_table(table, declared, ("feature", "group", "outcome", "label", "weight"))
    if rows.groups is None and rows.outcomes is None:
        raise InputError(
            f"Say which column of {table} holds the groups, with --sensitive. It has "
            f"{listing(table.frame, most=30)}."
        )
    outcomes.check(rows.outcomes)
    assert rows.schema
    schema = Schema(tuple(field for field in rows.schema.fields if field.role))
    field = Field(told[0], "cluster", missing=inference.marks_in(declared.missing))
    field, clusters = inference.typed(table, field)
    Schema((*schema.fields, field)).tell()
    features = encoder = None
    if not rows.x.columns.empty:
        from fairjax.fair.inputs.tabular import TablePreprocessor

        each = weights.checked(rows.weights, len(rows.x))
        encoder = TablePreprocessor.fit(rows.x, Declared(schema=schema), each)
        features = encoder(rows.x)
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
    is_separate = is_separate and rows.groups is not None
    findings = separately(examine, rows.groups) if is_separate else examine(rows.groups)
    if encoder:
        from fairjax.fair.audit import proxies_in

        groups = examined_groups(findings, rows.groups)
        findings["proxies"] = proxies_in(encoder, features, groups, rows.weights)
    if not (folder or rows.outcomes is not None):
        return findings

    shown = Declared(features=[*rows.x], schema=schema)
    reported, contents = page.of_table(
        findings, rows.x, rows.groups, clusters, shown, rows.weights, rows.outcomes
    )
    findings = dict(reported)
    if folder:
        findings["safe_to_pass_on"] = ["report.html"]
        if rows.outcomes is not None:
            outcomes.write(folder / outputs.OUTCOMES, findings["outcomes"])
            findings["safe_to_pass_on"].append(outputs.OUTCOMES)
        storage.write_json(folder / "metrics.json", findings)
        (folder / "report.html").write_text(page.render(findings, path.name, contents), "utf-8")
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
