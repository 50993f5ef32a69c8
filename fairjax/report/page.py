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
from fairjax.report import disclosure, names, outcome_tables, outcomes, profiles, tables, verdict
from fairjax.report.words import Words
from fairjax.schema import containers
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Schema
from fairjax.schema.inference import features_of
from fairjax.schema.table import Table


class Counterpart(NamedTuple):
    """The same model with the group if it has none, and else without the group.

    Attributes:
        uses_group: Whether the counterpart reads the group.
        findings: The findings of its clusters.
        moved: The share of the rows that it puts in another cluster.
    """

    uses_group: bool
    findings: Findings
    moved: float


class Contents(NamedTuple):
    """What a page shows beside the findings.

    Attributes:
        sensitive: The names of the sensitive columns, if they have any.
        optimized: What the clusters were made for, in a sentence.
        traits: For each cluster of the findings, the features in which it stands out.
        thumbnails: For each cluster, some of its pictures, in place of traits.
        map: The result of `embedding_map.dots`.
        choice: What the model chose for these rows, and why.
        shows_mixes: Whether the model estimated how each group holds the classes.
        counterpart: The same model, with the group if it has none, and else without.
        schema: How a table's columns were read.
        scorecard: The lines of a model's scorecard: a column, a value, and the clusters' points.
        moves: For each cluster, who is in it because of the prices.
        profiles: The rows of profiles.csv.
        words: For each cluster, the words that are typical of each group's texts.
        names: What people call the model's clusters, by their numbers.
        unmixes: Whether the outcomes allow for errors of assignment.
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
    words: list[list[Words]] | None = None
    names: tuple[str, ...] = ()
    unmixes: bool = False


def render(findings: Findings, source: str, contents: Contents) -> str:
    """Fills report.html.

    Args:
        findings: The result of `metrics.examine`. The template gets only a censored copy.
        source: What to call the data.
        contents: What to show beside the findings.

    Returns:
        The page.
    """
    # From here on, nothing can see a small cell.
    by_attribute = findings.get("separately", {})
    attributes = verdict.by_attribute(
        {name: disclosure.censored(by_attribute[name]) for name in by_attribute}
    )
    contents = _with_groups_pooled(contents, disclosure.places_of_groups(findings))
    findings = disclosure.censored(findings)
    judged = verdict.judged_on(findings)
    if other := contents.counterpart:
        other = other._replace(findings=disclosure.censored(other.findings))
        contents = contents._replace(counterpart=other)
    values = judged | judged["judged"]
    titles = profiles.titles_in(contents.schema)
    traits = [profiles.in_own_words(traits, contents.schema) for traits in contents.traits or ()]
    page = tables.filled(
        "report.html",
        {"figure": _figure, "percent": tables.percent, "count": _count},
        findings=findings,
        source=source,
        **contents._replace(traits=traits)._asdict(),
        titles=titles,
        has_groups=verdict.has_groups(findings),
        outcomes=outcome_tables.of_lines(findings.get("outcomes") or (), titles),
        strong_proxies={
            column["column"]
            for proxy in findings.get("proxies") or ()
            for column in proxy["columns"]
            if column["auc"] >= verdict.STRONG_PROXY
        },
        verdicts=verdict.verdicts(findings, titles),
        overall=verdict.overall(findings),
        remarks=verdict.remarks(findings),
        judged=judged,
        values=values,
        least=disclosure.LEAST,
        least_group=rule.LEAST_GROUP,
        schema_table=contents.schema and contents.schema.lines(disclosure.LEAST, is_brief=True),
        k_table=tables.k_choice(findings["k_choice"]),
        descriptions=[*map(profiles.name_of, traits)],
        attributes=attributes,
        not_balance=verdict.NOT_BALANCE,
        real=[name for name in judged["chance"] if verdict.beyond_chance(judged, name)],
        colors=tables.palette(len(findings["groups"])),
        cluster_colors=tables.shades(len(findings["clusters"])),
        axis=_confidence_axis(findings),
        version=__version__,
    )
    return names.filled(page, contents.names)


def _with_groups_pooled(contents: Contents, places: np.ndarray) -> Contents:
    """Renumbers the groups of the dots, pictures and words. None of them is of a pooled group."""
    place_of = [*places.tolist(), -1]  # So that a group of -1 stays -1.
    if contents.map:
        points = [dot | {"group": place_of[dot["group"]]} for dot in contents.map["points"]]
        contents = contents._replace(map=contents.map | {"points": points})
    if contents.thumbnails:
        thumbnails = [
            [picture._replace(group=place_of[picture.group]) for picture in pictures]
            for pictures in contents.thumbnails
        ]
        contents = contents._replace(thumbnails=thumbnails)
    if contents.words:
        words = [
            [part._replace(group=place_of[part.group]) for part in of_cluster]
            for of_cluster in contents.words
        ]
        contents = contents._replace(words=words)
    return contents


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _count(part: dict[str, Any]) -> str:
    """Writes the size of a censored cell, group or cluster."""
    if not part["withheld"]:
        return f"{part['rows']:,}"
    return f"{part['rows']:,}+" if part["rows"] else "few"


def _confidence_axis(findings: Findings) -> tuple[float, float] | None:
    """Tenths that enclose every cell's mean confidence."""
    cells = (cell for cluster in findings["clusters"] for cell in cluster["groups"])
    means = [cell["mean_confidence"] for cell in cells if cell["mean_confidence"] is not None]
    if not means:
        return None
    low = np.floor(10 * min(means) - 0.1) / 10
    high = np.ceil(10 * max(means) + 0.1) / 10
    return max(low, 0), min(high, 1)


def of_table(
    findings: Mapping[str, Any],
    x: Any,
    groups: Any,
    clusters: Any,
    declared: Declared,
    weights: Any,
    outcome_columns: Any = None,
) -> tuple[Mapping[str, Any], Contents]:
    """Describes the clusters of any tool, from the table that was audited.

    Args:
        findings: The result of `metrics.examine`.
        x: The rows that were examined, or None.
        groups: Their groups, or the names of those columns of x.
        clusters: Their clusters or [n, k] probabilities, or the name of that column.
        declared: Which columns may describe the clusters, and how to read them.
        weights: The rows' weights, the name of that column, or None.
        outcome_columns: A table of outcomes, or None.

    Returns:
        The findings with any "outcomes", and the rest of the page's contents.
    """
    if x is None:
        return findings, Contents(() if groups is None else categories.column_names(groups))
    x, clusters, weights = containers.aligned(x=x, clusters=clusters, weights=weights)
    frame = containers.as_frame(x)
    frame = pd.DataFrame(x).add_prefix("column ") if frame is None else frame
    frame, weights = without_weights(frame, weights)
    frame, groups = categories.without_groups(frame, groups)
    table = Table.of(frame)
    groups = examined_groups(findings, groups)
    if isinstance(clusters, str):
        clusters = table.frame[table.find(clusters)]
    elif np.ndim(clusters) == 2:
        clusters = categories.likeliest(np.asarray(clusters))
    cluster_names, codes = categories.encode(clusters, "clusters", len(frame))
    group_ids = None if groups is None else categories.encode_groups(groups, len(codes))[1]
    shown = shown_clusters(findings, codes, group_ids)
    schema, features = features_of(table, declared) if declared.features else (declared.schema, ())
    weights = checked(weights, len(frame))
    traits = None
    if len(features):
        all_traits = profiles.every_trait(features, shown, len(cluster_names), weights)
        traits = profiles.strongest(all_traits, features, shown)
    if outcome_columns is not None:
        group_ids = np.zeros_like(codes) if group_ids is None else group_ids
        members = outcomes.Members(shown, group_ids, weights)
        findings = {**findings, "outcomes": outcomes.lines(findings, outcome_columns, members)}
    return findings, Contents(categories.column_names(groups), traits=traits, schema=schema)


def shown_clusters(findings: Mapping[str, Any], clusters: np.ndarray, groups: Any) -> np.ndarray:
    """Marks the rows that no profile may use.

    Args:
        findings: The result of `metrics.examine`.
        clusters: [n] cluster indices of the rows that were examined.
        groups: [n] group indices, or None.

    Returns:
        [n] cluster indices, with -1 for each such row.

    Raises:
        InputError: If these can't be the rows of the findings.
    """
    rows = len(clusters)
    k = clusters.max() + 1
    if (rows, k) != (findings["rows"], len(findings["clusters"])):
        raise InputError(
            f"The findings are of {findings['rows']} rows in {len(findings['clusters'])} clusters, "
            f"and x has {rows} in {k}. Give the rows that were examined."
        )
    if groups is not None and groups.max() + 1 != len(findings["groups"]):
        raise InputError("These are not the groups of the findings. Give those that were examined.")
    return np.where(disclosure.described(findings, clusters, groups), clusters, -1)
