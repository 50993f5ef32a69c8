"""report.html: one self-contained page, with no script. All of a user's text is escaped."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax import __version__
from fairjax.errors import InputError
from fairjax.metrics import categories, rule
from fairjax.metrics.findings import Findings, examined_groups
from fairjax.metrics.weights import checked, without_weights
from fairjax.report import disclosure, profiles, tables, verdict
from fairjax.schema import containers
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Schema
from fairjax.schema.inference import features_of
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
        map: The result of `clustering.dots`.
        choice: What the model chose for these rows, and why.
        shows_mixes: Whether it estimated how each group holds the classes.
        counterpart: The same model, with the group if it has none, and else without.
        schema: Of a table.
        scorecard: The lines of a model's, each a column, a value, and the clusters' points.
        moves: For each cluster, who is in it because of the prices.
        profiles: The rows of profiles.csv.
    """

    sensitive: tuple[str, ...]
    optimized: str = verdict.ONLY_AUDITED
    traits: list[list[profiles.Trait] | None] | None = None
    thumbnails: list[list[profiles.Thumbnail]] | None = None
    map: dict[str, Any] | None = None
    choice: str = ""
    shows_mixes: bool = False
    counterpart: Counterpart | None = None
    schema: Schema | None = None
    scorecard: list[list[str]] | None = None
    moves: list[profiles.Move | None] | None = None
    profiles: Any = None


def render(findings: Findings, source: str, contents: Contents) -> str:
    """The page for the result of `metrics.examine` on the data of this name."""
    # From here on, nothing can see a small cell.
    attributes = verdict.by_attribute(
        {n: disclosure.censored(own) for n, own in findings.get("separately", {}).items()}
    )
    contents = _with_groups_pooled(contents, disclosure.places_of_groups(findings))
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
        schema_table=contents.schema and contents.schema.lines(disclosure.LEAST, is_brief=True),
        k_table=tables.k_choice(findings["k_choice"]),
        names=[profiles.name_of(own) for own in contents.traits or ()],
        attributes=attributes,
        not_balance=verdict.NOT_BALANCE,
        real=[name for name in judged["chance"] if verdict.beyond_chance(judged, name)],
        colors=tables.palette(len(findings["groups"])),
        cluster_colors=tables.shades(len(findings["clusters"])),
        axis=_confidence_axis(findings),
        version=__version__,
    )


def _with_groups_pooled(contents: Contents, places: np.ndarray) -> Contents:
    """The dots and pictures by the groups' new places. None of them is of a pooled group."""
    place_of = [*places.tolist(), -1]
    if contents.map:
        points = [dot | {"group": place_of[dot["group"]]} for dot in contents.map["points"]]
        contents = contents._replace(map=contents.map | {"points": points})
    if contents.thumbnails:
        each = [
            [one._replace(group=place_of[one.group]) for one in pictures]
            for pictures in contents.thumbnails
        ]
        contents = contents._replace(thumbnails=each)
    return contents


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
    declared: Declared,
    weights: Any,
) -> Contents:
    """What describes any tool's clusters. The arguments are as for `report.html`."""
    if x is None:
        return Contents(() if groups is None else categories.column_names(groups))
    x, clusters, weights = containers.aligned(x=x, clusters=clusters, weights=weights)
    frame = containers.as_frame(x)
    frame = pd.DataFrame(x).add_prefix("column ") if frame is None else frame
    frame, weights = without_weights(frame, weights)
    frame, groups = categories.without_groups(frame, groups)
    table, groups = Table.of(frame), examined_groups(findings, groups)
    if isinstance(clusters, str):
        clusters = table.frame[table.find(clusters)]
    elif np.ndim(clusters) == 2:
        clusters = categories.likeliest(np.asarray(clusters))
    names, codes = categories.encode(clusters, "clusters", len(frame))
    members = None if groups is None else categories.encode_groups(groups, len(codes))[1]
    shown = shown_clusters(findings, codes, members)
    schema, features = features_of(table, declared) if declared.features else (declared.schema, ())
    weights, traits = checked(weights, len(frame)), None
    if len(features):
        every = profiles.every_trait(features, shown, len(names), weights)
        traits = profiles.strongest(every, features, shown)
    return Contents(categories.column_names(groups), traits=traits, schema=schema)


def shown_clusters(findings: Mapping[str, Any], clusters: np.ndarray, groups: Any) -> np.ndarray:
    """[n] clusters, with -1 for rows that no profile may use. They must be the rows examined."""
    rows, k = len(clusters), clusters.max() + 1
    if (rows, k) != (findings["rows"], len(findings["clusters"])):
        raise InputError(
            f"The findings are of {findings['rows']} rows in {len(findings['clusters'])} clusters, "
            f"and x has {rows} in {k}. Give the rows that were examined."
        )
    if groups is not None and groups.max() + 1 != len(findings["groups"]):
        raise InputError("These are not the groups of the findings. Give those that were examined.")
    return np.where(disclosure.described(findings, clusters, groups), clusters, -1)
