"""The report on a model's own clustering, with its embedding."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax import fair, metrics
from fairjax.columns.table import Table
from fairjax.fair.inputs.rows import subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import with_groups
from fairjax.metrics import categories
from fairjax.report import disclosure, maps, page, profiles
from fairjax.report.audits import check_same_rows

_PROFILED_COLUMNS = 500


def contents(
    findings: Mapping[str, Any],
    model: fair.Model,
    x: Any,
    groups: Any,
    labels: Any,
    probs: Any,
    show_pictures: bool,
) -> page.Contents:
    """What a model tells of itself, and of any rows that it has assigned."""
    kit = model.fitted.kit
    sentence = kit.method.optimizes or f"These clusters come from the method {kit.method.name}."
    alone = page.Contents(
        model.sensitive,
        sentence,
        choice=model.choice,
        shows_mixes=kit.structure.estimate_mixes or kit.structure.align_groups,
    )
    if x is None:
        return alone
    x, groups, labels = with_groups(model, x, groups, labels)
    probs = np.asarray(probs) if np.ndim(probs) == 2 else fair.assign(model, x, groups)
    clusters = np.unique(probs.argmax(1), return_inverse=True)[1]
    check_same_rows(findings, len(clusters), clusters.max() + 1)
    names, group_ids = categories.encode_groups(groups, len(probs))
    traits = thumbnails = None
    shown = np.where(disclosure.described(findings, clusters, group_ids), clusters, -1)
    k = len(findings["clusters"])
    if isinstance(model.preprocessor, TablePreprocessor):
        table = Table.of(x)
        read = {c.name: c.read(table) for c in model.preprocessor.columns if c.kind != "vector"}
        traits = profiles.traits(pd.DataFrame(read), shown, k) if read else None
    elif x.ndim == 2:
        traits = profiles.traits(
            pd.DataFrame(x[:, :_PROFILED_COLUMNS]).add_prefix("column "), shown, k
        )
    elif show_pictures:
        told = np.where(disclosure.withheld(findings)[clusters, group_ids], -1, group_ids)
        # The page warns of its pictures, so a set of a handful need not go without.
        shown = shown if shown.max() >= 0 else clusters
        thumbnails = profiles.thumbnails(x, shown, told, probs.max(1), k)

    def embed(rows: np.ndarray) -> np.ndarray:
        return fair.embed(model, subset(x, rows), np.array(names)[group_ids[rows]])

    return alone._replace(
        traits=traits,
        thumbnails=thumbnails,
        map=maps.dots(embed, clusters, group_ids),
        counterpart=_counterpart(model, x, groups, labels, probs),
    )


def with_costs(
    findings: Mapping[str, Any], model: fair.Model, x: Any, groups: Any, labels: Any, probs: Any
) -> dict[str, Any]:
    """The findings of `metrics.examine`, with what only a model can add."""
    full = fair.examine(model, x, groups, labels, probs=probs if np.ndim(probs) == 2 else None)
    return full | {name: value for name, value in findings.items() if value is not None}


def _counterpart(
    model: fair.Model, x: Any, groups: Any, labels: Any, probs: np.ndarray
) -> page.Counterpart | None:
    if not model.structure.align_groups or model.structure.group_norm:
        return None
    uses_group = not model.config["use_group"]
    other = dataclasses.replace(model, config=model.config | {"use_group": uses_group})
    theirs = fair.assign(other, x, groups)
    moved = float(np.mean(theirs.argmax(1) != probs.argmax(1)))
    return page.Counterpart(uses_group, metrics.examine(theirs, groups, labels), moved)
