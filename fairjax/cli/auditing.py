"""`fairjax audit`."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax import metrics, storage
from fairjax.cli import runtime
from fairjax.data import column_types
from fairjax.data.table import Table, read_table
from fairjax.errors import InputError, note
from fairjax.metrics import categories
from fairjax.metrics.examination import Findings
from fairjax.report import terminal

_RESULTS = ("metrics.json", "report.html")


def audit(args: argparse.Namespace) -> None:
    """Scores the clusters in a table, whatever made them."""
    if args.out:
        storage.check_destination(args.out, _RESULTS, args.overwrite)
    table = read_table(args.table, args.decimal)
    cluster, sensitive = table.find(args.cluster), table.find_all(args.sensitive)
    label, confidence = (name and table.find(name) for name in (args.label, args.confidence))
    clusters = table.categories(cluster)
    findings = metrics.examine(
        clusters,
        column_types.groups(table, sensitive),
        table.categories(label) if label else None,
        confidence=_confidence(table, confidence) if confidence else None,
    )
    if args.out:
        others = [
            name for name in table.frame if name not in (cluster, *sensitive, label, confidence)
        ]
        with storage.staged(args.out) as stage:
            storage.write_json(stage / "metrics.json", findings)
            _write_report(
                stage / "report.html", table, others, clusters, findings, tuple(sensitive)
            )
    print(
        json.dumps(findings, indent=2) if args.json else terminal.audit(findings, by_cluster=True)
    )
    if args.out:
        runtime.tell(f"Wrote {', '.join(_RESULTS)} to {args.out}")


def _confidence(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    if not (valid := (values >= 0) & (values <= 1 + 1e-6)).all():
        row = int(valid.argmin())
        raise InputError(
            f"{table.where(row)}: the confidence is {table.texts(name).iloc[row] or 'missing'}. "
            "Give a probability from 0 to 1, or a percentage with its % sign."
        )
    return values


def _write_report(
    path: Path,
    table: Table,
    names: list[str],
    clusters: pd.Series,
    findings: Findings,
    sensitive: tuple[str, ...],
) -> None:
    from fairjax.fair.column_kinds import is_identifier
    from fairjax.report import page, profiles

    features = {}
    for name in names:
        try:
            values = column_types.typed(table, [name])[name]
        except InputError:  # These columns only describe, so a doubt about one stops nothing.
            note(f"{name!r} has two readings, so the report does not describe clusters by it.")
            continue
        if not is_identifier(values):
            features[name] = values
    codes = categories.encode(clusters, "clusters", len(clusters))[1]
    traits = profiles.traits(pd.DataFrame(features), codes) if features else None
    page.write(path, findings, source=table.path.name, sensitive=sensitive, traits=traits)
