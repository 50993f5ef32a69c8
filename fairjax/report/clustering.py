"""What the report shows of a model's own clustering, such as a map of its embedding.

Each dot of the map stands for several like people, and none for one person.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairjax import fair, metrics
from fairjax.fair.inputs.arrays import subset
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import with_groups
from fairjax.metrics import categories
from fairjax.report import disclosure, page, profiles
from fairjax.report.disclosure import LEAST
from fairjax.report.page import check_same_rows
from fairjax.schema.table import Table

_PROFILED_COLUMNS = 500

_ROWS, _MOST_CELLS, _LEAST_DOTS = 6000, 400, 12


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
    method = model.plan.method
    sentence = method.optimizes or f"These clusters come from the method {method.name}."
    shows_mixes = model.config.get("estimate_mixes", False) or model.is_aligned
    alone = page.Contents(model.sensitive, sentence, choice=model.choice, shows_mixes=shows_mixes)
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
        named = pd.DataFrame(x[:, :_PROFILED_COLUMNS]).add_prefix("column ")
        traits = profiles.traits(named, shown, k)
    elif show_pictures:
        told = np.where(disclosure.withheld(findings)[clusters, group_ids], -1, group_ids)
        # The page warns of its pictures, so a set of a handful need not go without.
        shown = shown if shown.max() >= 0 else clusters
        thumbnails = profiles.thumbnails(x, shown, told, probs.max(1), k)

    def embed(rows: np.ndarray) -> np.ndarray:
        return fair.embed(model, subset(x, rows), np.array(names)[group_ids[rows]])

    flat, other = dots(embed, clusters, group_ids), _counterpart(model, x, groups, labels, probs)
    return alone._replace(traits=traits, thumbnails=thumbnails, map=flat, counterpart=other)


def with_costs(
    findings: Mapping[str, Any], model: fair.Model, x: Any, groups: Any, labels: Any, probs: Any
) -> dict[str, Any]:
    """The findings of `metrics.examine`, with what only a model can add."""
    full = fair.examine(model, x, groups, labels, probs=probs if np.ndim(probs) == 2 else None)
    return full | {name: value for name, value in findings.items() if value is not None}


def _counterpart(
    model: fair.Model, x: Any, groups: Any, labels: Any, probs: np.ndarray
) -> page.Counterpart | None:
    if not model.is_aligned or model.config["group_norm"]:
        return None
    uses_group = not model.config["use_group"]
    other = dataclasses.replace(model, plan=model.plan.updated(use_group=uses_group))
    theirs = fair.assign(other, x, groups)
    moved = float(np.mean(theirs.argmax(1) != probs.argmax(1)))
    return page.Counterpart(uses_group, metrics.examine(theirs, groups, labels), moved)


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
