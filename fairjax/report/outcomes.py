"""Outcomes by cluster, and by cluster and group, as far as they may be shown.

A figure is withheld if it rests on under `LEAST` people, or tells that so few have a value or lack
it. Further figures are withheld until no subtraction from a total gives such a count away.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.metrics import categories, outcomes
from fairjax.metrics.outcomes import Sample
from fairjax.metrics.weights import effective_rows
from fairjax.report import profiles, tables
from fairjax.report.disclosure import LEAST
from fairjax.schema import containers, inference
from fairjax.schema.declared import Declared
from fairjax.schema.disclosure import POOLED
from fairjax.schema.table import Table
from fairjax.schema.values import as_floats, kind_of

HEADER = ("cluster", "column", "value", "estimate", "low", "high", "group", "as_assigned")

Line = dict[str, Any]  # Has the keys of `HEADER`, and the column's "kind".

_MOST_VALUES = 30  # Rarer ones are pooled.


class Members(NamedTuple):
    """Where each row is.

    Attributes:
        clusters: [n] indices into the findings' clusters. A -1 leaves a row out.
        groups: [n] indices into the findings' groups.
        weights: [n] survey weights.
        posteriors: [n, clusters] under a mixture, to allow for errors of assignment; or None.
    """

    clusters: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    posteriors: np.ndarray | None = None

    def where(self, is_kept: np.ndarray) -> "Members":
        """Keeps some of the rows."""
        return Members(*(None if part is None else part[is_kept] for part in self))  # type: ignore[arg-type]


def typed(x: Any, columns: Any) -> pd.DataFrame:
    """Reads the outcomes of the rows x, from a table or a single column in any container."""
    if x is None:
        raise InputError("To give outcomes by cluster, the report needs the rows as x.")
    _, columns = containers.aligned(x=x, outcomes=columns)
    frame = pd.DataFrame(categories.as_columns(columns)).rename(columns={0: "outcome"})
    if len(frame) != len(x):
        raise InputError(f"outcomes has {len(frame)} rows. Give one for each of {len(x)} in x.")
    table = Table.of(frame)
    frame = inference.settle(table, Declared(outcome=[*table.frame]), ("outcome",))[1]
    check(frame)
    return frame


def check(frame: pd.DataFrame | None) -> None:
    """Refuses an outcome that has neither a mean nor shares."""
    for name, values in () if frame is None else frame.items():
        if kind_of(values) in ("text", "vector") or not values.count():
            raise InputError(
                f"The outcome {name!r} has no numbers or categories. Name another column."
            )


def lines(findings: Mapping[str, Any], frame: pd.DataFrame, members: Members) -> list[Line]:
    """Gives the finding "outcomes".

    Args:
        findings: The result of `metrics.examine`.
        frame: [n, outcomes] typed values.
        members: The rows' clusters, from `page.shown_clusters`, and their groups.

    Returns:
        A line for each figure. A "cluster" or a "group" of None stands for all of them, a "value"
        of None for a number's mean, and an "estimate" of None for one that is withheld.
    """
    is_cluster = np.array([not cluster.get("set_aside") for cluster in findings["clusters"]])
    is_used = (members.clusters >= 0) & is_cluster[members.clusters]
    every_line: list[Line] = []
    for name, values in frame.items():
        is_known = is_used & values.notna().to_numpy()
        if is_known.sum() < LEAST:
            note(f"Under {LEAST} rows have a value of the outcome {name!r}, so it is withheld.")
            continue
        if values.nunique() == 1 and kind_of(values) == "category":  # A blank is the other value.
            is_known = is_used
        known = profiles.as_shown(values[is_known])
        every_line += _of_column(findings, str(name), known, members.where(is_known))
    return sorted(every_line, key=lambda line: line["group"] is not None)


def write(path: Path, every_line: Sequence[Line]) -> None:
    """Writes outcomes.csv, which has the lines of single clusters."""

    def cell(line: Line, key: str) -> str:
        if line[key] is None:
            return ""
        if key not in ("estimate", "low", "high", "as_assigned"):
            return storage.as_plain_text(str(line[key]))
        is_time = line["kind"] in ("date", "duration")
        return tables.amount(line[key], line["kind"]) if is_time else repr(line[key])

    of_clusters = (line for line in every_line if line["cluster"] is not None)
    storage.write_csv(path, HEADER, ([cell(line, key) for key in HEADER] for line in of_clusters))


def _of_column(
    findings: Mapping[str, Any], name: str, values: pd.Series, members: Members
) -> Iterator[Line]:
    k = len(findings["clusters"])
    num_groups = len(findings["groups"])
    cells = members.clusters * num_groups + members.groups
    kind = kind_of(values)
    measures: dict[str | None, np.ndarray]
    if kind == "category":
        measures = _indicators(values)
        counts = np.transpose(
            [np.bincount(cells[has], None, k * num_groups) for has in measures.values()]
        )
    else:
        measures = {None: _without_outliers(name, as_floats(values))}
        counts = _hiding_rows(measures[None], cells, k * num_groups)[:, None]
    # Where a few rows have nearly all the weight, a mean is theirs.
    is_thin = 3 * effective_rows(members.weights, cells, k * num_groups) < LEAST
    counts = np.where(is_thin[:, None], counts.clip(max=1), counts).reshape(k, num_groups, -1)
    hidden = _withheld(counts)

    def of_rows(
        rows: Members, names: Sequence[Any], is_kept: Any, is_hidden: np.ndarray
    ) -> Iterator[Line]:
        sample = Sample(rows.clusters, rows.weights, len(names))
        identity = np.eye(len(names))
        unmixing = (
            identity if rows.posteriors is None else outcomes.unmixing(sample, rows.posteriors)
        )
        is_listed = np.bincount(rows.clusters, minlength=len(names)) >= LEAST
        for place, (value, measure) in enumerate(measures.items()):
            estimate = outcomes.means(sample, measure[is_kept], unmixing)
            plain = outcomes.means(sample, measure[is_kept], identity).value
            figures = {
                "estimate": estimate.value,
                "low": estimate.low,
                "high": estimate.high,
                "as_assigned": plain,
            }
            for cluster in np.flatnonzero(is_listed).tolist():
                line = {"cluster": names[cluster], "column": name, "kind": kind, "value": value}
                yield line | {
                    key: None if is_hidden[cluster, place] else _rounded(figure[cluster], kind)
                    for key, figure in figures.items()
                }

    names = [cluster["cluster"] for cluster in findings["clusters"]]
    everyone = members._replace(clusters=np.zeros_like(cells), posteriors=None)
    for line in of_rows(everyone, [None], slice(None), hidden.overall[None]):
        yield line | {"group": None}
    for line in of_rows(members, names, slice(None), hidden.clusters):
        yield line | {"group": None}
    for index, group in enumerate(findings["groups"] if num_groups > 1 else ()):
        is_member = members.groups == index
        if is_member.sum() >= LEAST and not group.get("set_aside"):
            for line in of_rows(members.where(is_member), names, is_member, hidden.cells[:, index]):
                yield line | {"group": group["group"]}


class _Withheld(NamedTuple):
    """Masks of the [values], [clusters, values] and [clusters, groups, values] figures."""

    overall: np.ndarray
    clusters: np.ndarray
    cells: np.ndarray


def _withheld(counts: np.ndarray) -> _Withheld:
    """Decides what to withhold, from [clusters, groups, values] numbers of people."""
    by_cluster = counts.sum(1)
    clusters = _with_complements(by_cluster, by_cluster < LEAST, axes=(1,))
    cells = _with_complements(counts, (counts < LEAST) | clusters[:, None], axes=(1, 2))
    # A total would give away the sum of its hidden parts.
    gives_away = (clusters & by_cluster.any(1, keepdims=True)).any(0)
    gives_away &= (by_cluster * clusters).sum(0) < LEAST
    return _Withheld(_with_complements(by_cluster.sum(0), gives_away, (0,)), clusters, cells)


def _with_complements(counts: np.ndarray, hidden: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """Hides the next smallest counts, until the hidden ones in each line add up to `LEAST`."""
    has_rows = counts.any(-1, keepdims=True)
    while True:
        more = np.zeros_like(hidden)
        for axis in axes:
            is_short = (counts * hidden).sum(axis, keepdims=True) < LEAST
            is_short &= (hidden & has_rows).any(axis, keepdims=True)
            shown = np.where(hidden, np.inf, counts)
            more |= is_short & ~hidden & (shown == shown.min(axis, keepdims=True))
        if not more.any():
            return hidden
        hidden = hidden | more


def _indicators(values: pd.Series) -> dict[str | None, np.ndarray]:
    """[n] whether each row has each value. A value of a few people's is not named."""
    texts = categories.as_text(values)
    counts = texts.value_counts()
    common = counts.index[counts >= LEAST][:_MOST_VALUES]
    named = [value for value in texts.cat.categories if value in common]
    indicators = {value: (texts == value).to_numpy() for value in named}
    is_rare = ~texts.isin(named).to_numpy()
    if is_rare.any() or len(named) == 1:
        indicators[POOLED] = is_rare
    return indicators


def _without_outliers(name: str, numbers: np.ndarray) -> np.ndarray:
    """Clips a few values that make most of the spread, since a mean would give them away."""
    clipped = profiles.clipped(numbers)
    if clipped.std() >= numbers.std() / 2:
        return numbers
    note(f"A few outliers of the outcome {name!r} were clipped, since a mean would show them.")
    return clipped


def _hiding_rows(numbers: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """How many people each cell's mean tells of: those who don't have its commonest value."""
    rows = pd.DataFrame({"cell": cells, "number": numbers})
    commonest = rows.value_counts().groupby("cell").max().reindex(range(count), fill_value=0)
    sizes = np.bincount(cells, minlength=count)
    return np.where(2 * commonest > sizes, np.maximum(sizes - commonest, 1), sizes)


def _rounded(figure: float, kind: str) -> float:
    """More digits would tell how many people a share is of."""
    return round(float(figure), 3) if kind == "category" else float(f"{figure:.5g}")
