"""`fairjax audit`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import metrics, report
from fairjax._runtime import outputs, storage
from fairjax._runtime.storage import PathLike
from fairjax.columns import kinds, numerals
from fairjax.columns.table import Table
from fairjax.errors import InputError
from fairjax.io.tables import open_table
from fairjax.metrics.findings import Findings, check_ratio


def audit(
    table: PathLike,
    *,
    cluster: str,
    sensitive: str | Sequence[str],
    label: str | None = None,
    confidence: str | None = None,
    decimal: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    min_ratio: float = 0.8,
    features: str | Sequence[str] | None = None,
    selected: str | Sequence[str] | None = None,
) -> Findings:
    """Scores the clusters in a file, whatever made them. Returns the content of metrics.json."""
    check_ratio(min_ratio)
    writing = outputs.writing(out, outputs.AUDIT, overwrite) if out else contextlib.nullcontext()
    with writing as folder:
        rows = open_table(table, decimal)
        cluster, attributes = rows.find(cluster), rows.find_all(sensitive)
        label, confidence = (name and rows.find(name) for name in (label, confidence))
        clusters = rows.categories(cluster)
        told = [cluster, *attributes, label, confidence]
        chosen = (
            [name for name in rows.find_all(features) if name not in told] if features else None
        )
        findings = metrics.examine(
            clusters,
            kinds.groups(rows, attributes),
            rows.categories(label) if label else None,
            confidence=_confidence(rows, confidence) if confidence else None,
            min_ratio=min_ratio,
            features=None if chosen is None else _encoded(rows, chosen),
            selected=selected,
        )
        if folder:
            roles: Any = {"labels": label, "clusters": cluster, "confidence": confidence}
            source = Path(str(rows)).name
            page = report.html(findings, rows, attributes, **roles, source=source, features=chosen)
            storage.write_json(folder / "metrics.json", findings)
            (folder / "report.html").write_text(page, encoding="utf-8")
    return findings


def _encoded(table: Table, names: list[str]) -> np.ndarray:
    from fairjax.fair.inputs.tabular import TablePreprocessor  # It loads JAX.

    typed = kinds.typed(table, names)
    return TablePreprocessor.fit(typed, keep_ids=True)(typed)


def _confidence(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    valid = ((values >= 0) & (values <= 1 + 1e-6)) | numerals.is_blank(table.texts(name))
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{table.where(row)}: the confidence is {table.texts(name).iloc[row]}. "
            "Give a probability from 0 to 1, or a percentage with its % sign."
        )
    return values
