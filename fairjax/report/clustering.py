"""What the report shows of a model's own clustering, such as a map of its embedding.

Each dot of the map stands for several like people, and none for one person.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax import fair, metrics
from fairjax._runtime import stages
from fairjax.fair import scorecards
from fairjax.fair.inputs.arrays import subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import with_groups
from fairjax.metrics import categories
from fairjax.metrics.findings import examined_groups
from fairjax.metrics.weights import checked
from fairjax.report import disclosure, page, profiles, tables
from fairjax.report.disclosure import LEAST
from fairjax.schema.values import kind_of

_PROFILED_COLUMNS = 500

_ROWS, _MOST_CELLS, _LEAST_DOTS = 6000, 400, 12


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
) -> tuple[Mapping[str, Any], page.Contents]:
    """The findings with all that a model can add; and what it tells of itself and of any rows."""
    method = model.plan.method
    sentence = method.optimizes or f"These clusters come from the method {method.name}."
    found = page.Contents(model.sensitive, sentence, choice=model.choice, schema=model.schema)
    found = found._replace(shows_mixes=model.config.get("estimate_mixes") or model.is_aligned)
    if model.outcome and (card := scorecards.find(model)) and _may_show(card, model):
        found = found._replace(scorecard=scorecard_lines(card, model.group_names))
    if x is None:
        return findings, found
    x, groups, labels, weights = with_groups(model, x, groups, labels, weights)
    probs = np.asarray(probs) if np.ndim(probs) == 2 else fair.assign(model, x, groups)
    if "fit" not in findings:
        full = fair.examine(model, x, groups, labels, probs=probs, sample_weight=weights)
        findings = full | {name: value for name, value in findings.items() if value is not None}
    clusters = categories.encode(categories.likeliest(probs), "clusters", len(probs))[1]
    every_group, groups = groups, examined_groups(findings, groups)
    group_ids = categories.encode_groups(groups, len(probs))[1]
    shown, k = page.shown_clusters(findings, clusters, group_ids), len(findings["clusters"])

    if x.ndim == 2:
        table = model.preprocessor
        frame = table.read(x) if isinstance(table, TablePreprocessor) else _named(x)
        if any(kind_of(values) != "vector" for _, values in frame.items()):
            rows = frame, shown, k, checked(weights, len(x))
            every = profiles.every_trait(*rows)
            traits = profiles.strongest(every, frame, shown)
            found = found._replace(
                traits=traits, profiles=_profiles(findings, traits, every, frame)
            )
            if model.outcome:
                unpriced = dataclasses.replace(model, pricing={})
                plain = fair.assign(unpriced, x, every_group).argmax(1)
                names = [str(own["cluster"]) for own in findings["clusters"]]
                nearest = pd.Index(names).get_indexer(plain.astype(str))
                found = found._replace(moves=profiles.moves(frame, shown, nearest, *rows[2:]))
    elif show_pictures:
        told = np.where(disclosure.withheld(findings)[clusters, group_ids], -1, group_ids)
        # The page warns of its pictures, so a set of a handful need not go without.
        shown = shown if shown.max() >= 0 else clusters
        found = found._replace(thumbnails=profiles.thumbnails(x, shown, told, probs.max(1), k))
    if model.is_aligned and not model.config["group_norm"]:
        uses_group = not model.config["use_group"]
        other = dataclasses.replace(model, plan=model.plan.updated(use_group=uses_group))
        theirs = np.where(np.isnan(probs), np.nan, fair.assign(other, x, every_group))
        moved = np.average(theirs.argmax(1) != probs.argmax(1), weights=weights)
        audit = metrics.examine(theirs, groups, labels, sample_weight=weights)
        found = found._replace(counterpart=page.Counterpart(uses_group, audit, float(moved)))

    def embed(rows: np.ndarray) -> np.ndarray:
        return fair.embed(model, subset(x, rows), subset(every_group, rows))

    return findings, found._replace(map=dots(embed, clusters, group_ids))


def _may_show(card: scorecards.Scorecard, model: fair.Model) -> bool:
    """A small cluster's points are its few members' values, and a rare group's line names it."""
    sizes = np.sum(model.pricing["counts"], axis=1)
    return bool(
        sizes[sizes > 0].min() >= LEAST and (card.by_group is None or not model.rare_groups)
    )


def scorecard_lines(card: scorecards.Scorecard, groups: Sequence[Any] = ()) -> list[list[str]]:
    """Each line's column, the value that it is for, and every cluster's points in hundredths."""
    lines: list[tuple[str, str, np.ndarray]] = [("everyone", "", card.base)]
    for index, column in enumerate(card.columns):
        if column.kind == "category":
            each = zip([*column.levels, "any other"], card.of_levels(index), strict=False)
            lines += [(column.name, level, points) for level, points in each]
            continue
        step, in_words = _round_step(column.scale, column.kind)
        value = f"for each {in_words} over {tables.amount(np.mean(column.mean), column.kind)}"
        lines.append((column.name, value, card.slopes[index][0] * step / column.scale))
    if card.by_group is not None:
        lines += [("the group", str(n), own) for n, own in zip(groups, card.by_group, strict=True)]
    return [[name, value, *(f"{round(100 * p):+,}" for p in own)] for name, value, own in lines]


def _round_step(scale: float, kind: str) -> tuple[float, str]:
    """A round amount near a column's scale, and that in words."""
    per_unit, unit = {"date": (1, " days"), "duration": (1440, " minutes")}.get(kind, (1, ""))
    count = float(f"{scale * per_unit:.0e}")
    return count / per_unit, tables.amount(count) + unit


def _profiles(
    findings: Mapping[str, Any],
    telling: Any,
    every: list[list[profiles.Trait]],
    frame: pd.DataFrame,
) -> Iterator[list[str]]:
    """The lines of profiles.csv. A column of which nothing may be shown gets one too."""
    yield ["cluster", "name", "column", "value", "in_cluster", "overall"]
    for cluster, best, own in zip(findings["clusters"], telling, every, strict=True):
        for column in frame if not cluster.get("set_aside") else ():
            lines = [[t.level or "", t.inside, t.overall] for t in own if t.column == column]
            for line in lines or [["", "withheld", ""]]:
                yield [str(cluster["cluster"]), profiles.name_of(best), column, *line]


def _named(x: Any) -> pd.DataFrame:
    return pd.DataFrame(np.asarray(x)[:, :_PROFILED_COLUMNS]).add_prefix("column ")


def dots(
    embed: Callable[[np.ndarray], np.ndarray], clusters: np.ndarray, groups: np.ndarray
) -> dict[str, Any] | None:
    """The "points", and a place for each of the clusters' "names", in a square of side 100.

    Args:
        embed: From row numbers to their embeddings.
        clusters: [n] indices.
        groups: [n] indices.
    """
    from sklearn.manifold import TSNE

    order = np.random.default_rng(0).permutation(len(clusters))
    cells = pd.Series(order).groupby([clusters[order], groups[order]]).indices.values()
    large = sorted((own for own in cells if len(own) >= LEAST), key=len)[-_MOST_CELLS:]
    if not (samples := [order[own[: max(len(own) * _ROWS // len(order), LEAST)]] for own in large]):
        return None
    rows = np.concatenate(samples)
    x = embed(rows).astype(float)
    places = np.split(np.arange(len(rows)), np.cumsum([*map(len, samples)])[:-1])
    bunches = [bunch for own in places for bunch in _bunches(x, own)]
    middles = np.array([np.median(x[bunch], axis=0) for bunch in bunches])
    if len(bunches) < _LEAST_DOTS or not np.ptp(middles, axis=0).any():
        return None

    layout = TSNE(perplexity=min(30, len(middles) / 4), max_iter=500, random_state=0)
    flat = layout.fit_transform(middles)
    flat = 5 + 90 * (flat - flat.min(0)) / np.maximum(np.ptp(flat, axis=0), 1e-12)
    members = rows[[bunch[0] for bunch in bunches]]
    points = pd.DataFrame(flat.astype(float), columns=["x", "y"])
    points = points.assign(cluster=clusters[members], group=groups[members])
    names = points.groupby("cluster", as_index=False)[["x", "y"]].median()
    return {
        "points": points.sample(frac=1, random_state=0).round(1).to_dict("records"),
        "names": names.round(1).to_dict("records"),
    }


def _bunches(x: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halves the rows along their widest axis, for as long as both halves are large enough."""
    if len(rows) < 2 * LEAST:
        yield rows
        return
    rows = rows[np.argsort(x[rows, x[rows].var(0).argmax()], kind="stable")]
    for half in np.split(rows, [len(rows) // (2 * LEAST) * LEAST]):
        yield from _bunches(x, half)
