"""What a page shows of a table whose clusters came from any tool."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax.columns import containers, kinds, roles
from fairjax.columns.table import Table
from fairjax.errors import InputError, note
from fairjax.metrics import categories
from fairjax.report import disclosure, profiles
from fairjax.report.page import Contents


def of_table(
    findings: Mapping[str, Any],
    x: Any,
    groups: Any,
    clusters: Any,
    features: Any,
    others: tuple[Any, ...],
) -> Contents:
    """The arguments are as for `report.html`. `others` are more columns that are no features."""
    if x is None:
        return Contents(() if groups is None else categories.column_names(groups))
    if not isinstance(x, Table):
        x, clusters = containers.aligned(x=x, clusters=clusters)
        frame = containers.as_frame(x)
        x = Table.of(pd.DataFrame(x).add_prefix("column ") if frame is None else frame)
    rest, groups = categories.without_groups(x.frame, groups)
    told = [
        x.find(column) if isinstance(column, str) else getattr(column, "name", None)
        for column in (clusters, *others)
    ]
    if isinstance(clusters, str):
        clusters = x.categories(told[0])
    elif np.ndim(clusters) == 2:
        clusters = np.argmax(clusters, axis=1)
    names, codes = categories.encode(clusters, "clusters", len(rest))
    check_same_rows(findings, len(codes), len(names))
    named = [] if features is None else x.find_all(features)
    features = _features(x, [name for name in named if name in rest and name not in told])
    members = None if groups is None else categories.encode_groups(groups, len(codes))[1]
    if members is not None and members.max() + 1 != len(findings["groups"]):
        raise InputError("These are not the groups of the findings. Give those that were examined.")
    shown = np.where(disclosure.described(findings, codes, members), codes, -1)
    traits = profiles.traits(features, shown, len(names)) if features.size else None
    return Contents(categories.column_names(groups), traits=traits)


def check_same_rows(findings: Mapping[str, Any], rows: int, clusters: int) -> None:
    """Refuses rows that can't be those that were examined."""
    if (rows, clusters) != (findings["rows"], len(findings["clusters"])):
        raise InputError(
            f"The findings are of {findings['rows']} rows in {len(findings['clusters'])} clusters, "
            f"and x has {rows} in {clusters}. Give the rows that were examined."
        )


def _features(table: Table, names: list[str]) -> pd.DataFrame:
    features = {}
    for name in names:
        try:
            values = kinds.typed(table, [name]).get(name)
        except InputError:  # These columns only describe, so a doubt about one stops nothing.
            note(f"{name!r} has two readings, so the report does not describe clusters by it.")
            continue
        if values is not None and not (roles.is_identifier(values) or roles.is_free_text(values)):
            features[name] = values
    return pd.DataFrame(features)
