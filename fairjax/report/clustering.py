"""What the report shows of a model's own clustering, beside the audit of it."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax import fair, metrics
from fairjax._runtime import stages
from fairjax.errors import silenced
from fairjax.fair.inputs.arrays import subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.prediction import checked_for_audit, posteriors
from fairjax.fair.scorecard import Scorecard
from fairjax.metrics import categories
from fairjax.metrics.findings import examined_groups
from fairjax.metrics.weights import checked
from fairjax.report import disclosure, embedding_map, outcomes, page, profiles, tables, words
from fairjax.schema.values import kind_of

_PROFILED_COLUMNS = 500


@stages.stage("Writing the report")
def contents(
    findings: Mapping[str, Any],
    model: fair.Model,
    x: Any,
    groups: Any,
    labels: Any,
    probs: Any,
    weights: Any,
    show_pictures: bool,
    outcome_columns: pd.DataFrame | None = None,
) -> tuple[Mapping[str, Any], page.Contents]:
    """Gathers what a model tells of itself and of some rows.

    Args:
        findings: From `metrics.examine` or `fair.examine`.
        model: What assigned the rows.
        x: The rows that were examined, or None.
        groups: Their groups.
        labels: Their true classes, if any.
        probs: [n, k] their assignments, or None to make them again.
        weights: Their survey weights, if any.
        show_pictures: Whether to show some members of each cluster of pictures.
        outcome_columns: The rows' typed outcomes, if any.

    Returns:
        The findings with all that `fair.examine` adds and any "outcomes", and the rest of the
        page's contents.
    """
    info = model.info
    shown = page.Contents(
        sensitive=model.sensitive,
        optimized=info.optimized,
        choice=info.choice,
        shows_mixes=info.estimates_mixes,
        schema=model.schema,
        names=model.names,
    )
    if info.fairness == "balance" and (card := model.scorecard) and _may_show(card, model):
        shown = shown._replace(scorecard=scorecard_lines(card, model.group_names))
    if x is None:
        return findings, shown
    x, groups, labels, weights = checked_for_audit(model, x, groups, labels, weights)
    probs = np.asarray(probs) if np.ndim(probs) == 2 else fair.assign(model, x, groups)
    if "fit" not in findings:
        full = fair.examine(model, x, groups, labels, probs=probs, sample_weight=weights)
        findings = full | {name: value for name, value in findings.items() if value is not None}
    clusters = categories.encode(categories.likeliest(probs), "clusters", len(probs))[1]
    examined = examined_groups(findings, groups)
    group_ids = categories.encode_groups(examined, len(probs))[1]
    described = page.shown_clusters(findings, clusters, group_ids)

    members = outcomes.Members(described, group_ids, checked(weights, len(x)))
    if outcome_columns is not None:
        members = members._replace(posteriors=_posteriors(findings, model, x, groups))
        findings = {**findings, "outcomes": outcomes.lines(findings, outcome_columns, members)}
        shown = shown._replace(unmixes=members.posteriors is not None)
    if x.ndim == 2:
        shown = shown._replace(**_of_columns(findings, model, x, groups, members))
    elif show_pictures:
        marked = np.where(disclosure.withheld(findings)[clusters, group_ids], -1, group_ids)
        # The page warns of its pictures, so a set of a handful need not go without.
        described = described if described.max() >= 0 else clusters
        k = len(findings["clusters"])
        shown = shown._replace(
            thumbnails=profiles.thumbnails(x, described, marked, probs.max(1), k)
        )
    if x.ndim > 2:

        def embed(rows: np.ndarray) -> np.ndarray:
            return fair.embed(model, subset(x, rows), subset(groups, rows))

        shown = shown._replace(map=embedding_map.dots(embed, clusters, group_ids))
    if info.is_aligned and (other := _counterpart(model)):
        other_probs = np.where(np.isnan(probs), np.nan, fair.assign(other, x, groups))
        moved = np.average(other_probs.argmax(1) != probs.argmax(1), weights=weights)
        audit = metrics.examine(other_probs, examined, labels, sample_weight=weights)
        shown = shown._replace(
            counterpart=page.Counterpart(other.needs_groups, audit, float(moved))
        )
    return findings, shown


def _of_columns(
    findings: Mapping[str, Any],
    model: fair.Model,
    x: Any,
    groups: Any,
    members: outcomes.Members,
) -> dict[str, Any]:
    """The fields of `page.Contents` that describe the clusters by their rows' columns."""
    encoder = model.preprocessor
    frame = encoder.read(x) if isinstance(encoder, TablePreprocessor) else _named(x)
    if all(kind_of(values) == "vector" for _, values in frame.items()):
        return {}
    k = len(findings["clusters"])
    clusters, group_ids, weights, _ = members
    fields: dict[str, Any] = {}
    if texts := [values for _, values in frame.items() if kind_of(values) == "text"]:
        of_columns = [words.typical(values, clusters, group_ids, k) for values in texts]
        fields["words"] = [[*itertools.chain(*parts)] for parts in zip(*of_columns, strict=True)]
        frame = frame.drop(columns=[values.name for values in texts])
    if not frame.columns.empty:
        every_trait = profiles.every_trait(frame, clusters, k, weights)
        traits = profiles.strongest(every_trait, frame, clusters)
        fields |= {
            "traits": traits,
            "profiles": _profiles(findings, model, traits, every_trait, frame),
        }
    if not model.outcome:
        return fields
    unpriced = dataclasses.replace(model, rule=dataclasses.replace(model.rule, prices=None))
    names = pd.Index([str(cluster["cluster"]) for cluster in findings["clusters"]])
    nearest = names.get_indexer(fair.assign(unpriced, x, groups).argmax(1).astype(str))
    return fields | {"moves": profiles.moves(frame, clusters, nearest, k, weights)}


def _posteriors(
    findings: Mapping[str, Any], model: fair.Model, x: Any, groups: Any
) -> np.ndarray | None:
    """A mixture's posteriors, with a column for each of the findings' clusters."""
    with silenced():
        of_classes = posteriors(model, x, groups)
    if of_classes is None:
        return None
    classes = [
        0 if part.get("set_aside") else int(part["cluster"]) for part in findings["clusters"]
    ]
    return of_classes[:, classes]


def _counterpart(model: fair.Model) -> fair.Model | None:
    """The model that reads the group if this one estimates it, or the other way round."""
    embedding = model.rule.embedding.with_groups(not model.needs_groups)
    other = dataclasses.replace(model, rule=dataclasses.replace(model.rule, embedding=embedding))
    return other if other.needs_groups != model.needs_groups else None


def _may_show(card: Scorecard, model: fair.Model) -> bool:
    """A small cluster's points are its few members' values, and a rare group's line names it."""
    return not model.info.has_small_cluster and (card.by_group is None or not model.rare_groups)


def scorecard_lines(card: Scorecard, group_names: Sequence[Any] = ()) -> list[list[str]]:
    """Writes a scorecard out for people.

    Args:
        card: The scorecard.
        group_names: The model's groups, if it gives points for them.

    Returns:
        For each line its column, the value that it is for, and all clusters' points in hundredths.
    """
    lines: list[tuple[str, str, np.ndarray]] = [("everyone", "", card.base)]
    for index, column in enumerate(card.columns):
        if column.kind == "category":
            levels = zip([*column.levels, "any other"], card.of_levels(index), strict=False)
            lines += [(column.name, level, points) for level, points in levels]
        else:
            step, in_words = _round_step(column.scale, column.kind)
            value = f"for each {in_words} over {tables.amount(np.mean(column.mean), column.kind)}"
            lines.append((column.name, value, card.slopes[index][0] * step / column.scale))
            for cut, _, points in card.steps_of(index):
                lines.append((column.name, f"and once more, if {cut:,.15g} or over", points))
        if column.keeps_blanks and column.known != 1:
            at_mean = sum(points for _, cut, points in card.steps_of(index) if cut < 0)
            lines.append((column.name, "if blank", card.if_blank[index] + at_mean))
    if card.by_group is not None:
        by_group = zip(group_names, card.by_group, strict=True)
        lines += [("the group", str(name), points) for name, points in by_group]
    return [
        [name, value, *(f"{round(100 * point):+,}" for point in points)]
        for name, value, points in lines
    ]


def _round_step(scale: float, kind: str) -> tuple[float, str]:
    """A round amount near a column's scale, and that in words."""
    per_unit, unit = {"date": (1, " days"), "duration": (1440, " minutes")}.get(kind, (1, ""))
    count = float(f"{scale * per_unit:.0e}")
    return count / per_unit, tables.amount(count) + unit


def _profiles(
    findings: Mapping[str, Any],
    model: fair.Model,
    strongest: Any,
    every_trait: list[list[profiles.Trait]],
    frame: pd.DataFrame,
) -> Iterator[list[str]]:
    """The lines of profiles.csv. A column of which nothing may be shown gets one too."""
    yield ["cluster", "name", "column", "value", "in_cluster", "overall"]
    for cluster, best, traits in zip(findings["clusters"], strongest, every_trait, strict=True):
        if cluster.get("set_aside"):
            continue
        name = model.names and model.names[int(cluster["cluster"])]
        name = name or profiles.name_of(profiles.in_own_words(best, model.schema))
        for column in frame:
            lines = [[t.level or "", t.inside, t.overall] for t in traits if t.column == column]
            for line in lines or [["", "withheld", ""]]:
                yield [str(cluster["cluster"]), name, column, *line]


def _named(x: Any) -> pd.DataFrame:
    return pd.DataFrame(np.asarray(x)[:, :_PROFILED_COLUMNS]).add_prefix("column ")
