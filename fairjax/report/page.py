"""report.html: one self-contained page, with no script. All of a user's text is escaped."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax import __version__
from fairjax.errors import InputError, note
from fairjax.metrics import categories, rule
from fairjax.metrics.findings import Findings
from fairjax.report import disclosure, profiles, tables, verdict
from fairjax.schema import containers, kinds, roles
from fairjax.schema.table import Table


class Counterpart(NamedTuple):
    """Whether it reads the group, its findings, and the share of rows that it places elsewhere."""

    uses_group: bool
    findings: Findings
    moved: float


class Contents(NamedTuple):
    """What a page shows beside the findings.

    Attributes:
        sensitive: The names of the sensitive columns, if they have any.
        optimized: What the clusters were made for, in a sentence.
        traits: For each cluster of the findings, its features.
        thumbnails: Or its pictures.
        map: The result of `maps.dots`.
        choice: What the model chose for these rows, and why.
        shows_mixes: Whether it estimated how each group holds the classes.
        counterpart: The same model, with the group if it has none, and else without.
    """

    sensitive: tuple[str, ...]
    optimized: str = verdict.ONLY_AUDITED
    traits: list[list[profiles.Trait] | None] | None = None
    thumbnails: list[list[profiles.Thumbnail]] | None = None
    map: dict[str, Any] | None = None
    choice: str = ""
    shows_mixes: bool = False
    counterpart: Counterpart | None = None


def render(findings: Findings, source: str, contents: Contents) -> str:
    """The page for the result of `metrics.examine` on the data of this name."""
    # From here on, nothing can see a small cell.
    findings = disclosure.censored(findings)
    judged = verdict.judged_on(findings)
    if other := contents.counterpart:
        other = other._replace(findings=disclosure.censored(other.findings))
        contents = contents._replace(counterpart=other)
    values = judged | judged["judged"]
    return tables.filled(
        "report.html",
        {"figure": _figure, "percent": tables.percent, "count": _count},
        findings=findings,
        source=source,
        **contents._asdict(),
        verdicts=verdict.verdicts(findings),
        overall=verdict.overall(findings),
        remarks=verdict.remarks(findings),
        judged=judged,
        values=values,
        least=disclosure.LEAST,
        least_group=rule.LEAST_GROUP,
        k_table=tables.k_choice(findings["k_choice"]),
        not_balance=verdict.NOT_BALANCE,
        real=[name for name in judged["chance"] if verdict.beyond_chance(judged, name)],
        colors=tables.palette(len(findings["groups"])),
        cluster_colors=tables.shades(len(findings["clusters"])),
        axis=_confidence_axis(findings),
        version=__version__,
    )


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _count(part: dict[str, Any]) -> str:
    """The rows of a part of censored findings."""
    if not part["withheld"]:
        return f"{part['rows']:,}"
    return f"{part['rows']:,}+" if part["rows"] else "few"


def _confidence_axis(findings: Findings) -> tuple[float, float] | None:
    """Tenths that enclose every cell's mean confidence."""
    cells = (cell for cluster in findings["clusters"] for cell in cluster["groups"])
    means = [cell["mean_confidence"] for cell in cells if cell["mean_confidence"] is not None]
    if not means:
        return None
    return max(np.floor(10 * min(means) - 0.1) / 10, 0), min(np.ceil(10 * max(means) + 0.1) / 10, 1)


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
