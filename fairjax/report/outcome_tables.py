"""Sets out the finding "outcomes" for a page and for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fairjax.report import tables
from fairjax.report.outcomes import Line
from fairjax.schema.disclosure import POOLED

_MOST_VALUES = 6  # outcomes.csv has the rest.
_YES = ("1", "yes", "y", "true", "ja", "oui", "sí", "si")
_NOTICEABLE = 0.25  # Of an interval's width.


class Figure(NamedTuple):
    """An estimate, its interval, and the members' plain figure if that differs; all as text."""

    estimate: str = "withheld"
    interval: str = ""
    as_assigned: str = ""


class Outcome(NamedTuple):
    """A number's mean, or one value's share.

    Attributes:
        title: What is measured.
        overall: The figure for everyone.
        groups: The groups that have any figure.
        by_cluster: For each cluster, the figure for all its members, and then for each group's.
        highest: The cluster with the highest estimate, if two or more have one.
        lowest: The cluster with the lowest.
        is_clear: Whether the intervals of those two lie apart.
        leads: Whether the clusters differ more in it than in any other value of its column.
    """

    title: str
    overall: Figure
    groups: list[Any]
    by_cluster: dict[Any, list[Figure]]
    highest: Any
    lowest: Any
    is_clear: bool
    leads: bool


def of_lines(lines: Sequence[Line], titles: Mapping[str, str]) -> list[Outcome]:
    """Gathers the lines of each number and of each category's main values.

    Args:
        lines: From `outcomes.lines`.
        titles: The questions of the columns that have one.

    Returns:
        The outcomes to show. Of two values, one stands for both.
    """
    shown = []
    for column in dict.fromkeys(line["column"] for line in lines):
        of_column = [line for line in lines if line["column"] == column]
        title = titles.get(column, column)
        values = _main_values([line for line in of_column if line["cluster"] is None])
        by_value = {
            value: [line for line in of_column if line["value"] == value] for value in values
        }
        leader = max(by_value.values(), key=_spread, default=None)
        for value, of_value in by_value.items():
            subject = f"{title}, mean" if value is None else f"{title}: {value}"
            shown.append(_outcome(subject, of_value, leads=of_value is leader))
    return shown


def as_text(outcomes: Sequence[Outcome]) -> str:
    """Writes a Markdown table with a line for each cluster."""
    rows = []
    for cluster in dict.fromkeys(name for outcome in outcomes for name in outcome.by_cluster):
        figures = (outcome.by_cluster.get(cluster, [Figure()])[0] for outcome in outcomes)
        rows.append(
            [
                str(cluster),
                *(
                    f"{estimate} ({interval})" if interval else estimate
                    for estimate, interval, _ in figures
                ),
            ]
        )
    return tables.markdown(["cluster", *(outcome.title for outcome in outcomes)], rows)


def _main_values(overall: Sequence[Line]) -> list[str | None]:
    named = [line for line in overall if line["value"] != POOLED]
    by_share = [line["value"] for line in sorted(named, key=lambda line: -(line["estimate"] or 0))]
    if len(overall) == 2:
        return [value for value in by_share if value.lower() in _YES][:1] or by_share[-1:]
    return [line["value"] for line in named if line["value"] in by_share[:_MOST_VALUES]]


def _spread(lines: Sequence[Line]) -> float:
    known = [line["estimate"] for line in lines if line["group"] is None and line["estimate"]]
    return max(known, default=0) - min(known, default=0)


def _outcome(title: str, lines: Sequence[Line], leads: bool) -> Outcome:
    figures = {(line["cluster"], line["group"]): _figure(line) for line in lines}
    known = [line for line in lines if line["estimate"] is not None and line["cluster"] is not None]
    groups = [*dict.fromkeys(line["group"] for line in known if line["group"] is not None)]
    ranked = sorted(
        (line for line in known if line["group"] is None), key=lambda line: line["estimate"]
    )
    are_compared = len(ranked) > 1
    return Outcome(
        title=title,
        overall=figures[None, None],
        groups=groups,
        by_cluster={
            cluster: [figures.get((cluster, group), Figure()) for group in (None, *groups)]
            for cluster, _ in figures
            if cluster is not None
        },
        highest=ranked[-1]["cluster"] if are_compared else None,
        lowest=ranked[0]["cluster"] if are_compared else None,
        is_clear=are_compared and ranked[0]["high"] < ranked[-1]["low"],
        leads=leads,
    )


def _figure(line: Line) -> Figure:
    if line["estimate"] is None:
        return Figure()

    def written(key: str) -> str:
        if line["kind"] != "category":
            return tables.amount(line[key], line["kind"])
        digits = int(line["estimate"] < 0.095)
        is_end = key in ("low", "high")
        return f"{line[key]:.{digits}%}" if is_end else tables.percent(line[key], digits)

    shift = abs(line["estimate"] - line["as_assigned"])
    differs = shift > _NOTICEABLE * (line["high"] - line["low"]) and written("estimate") != written(
        "as_assigned"
    )
    return Figure(
        written("estimate"),
        f"{written('low')} to {written('high')}",
        written("as_assigned") * differs,
    )
