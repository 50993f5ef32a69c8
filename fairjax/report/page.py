"""report.html: one self-contained page, with no script. All of a user's text is escaped."""

from typing import Any, NamedTuple

import numpy as np

from fairjax import __version__
from fairjax.metrics import rule
from fairjax.metrics.findings import Findings
from fairjax.report import disclosure, profiles, tables, templating, verdict

_MEANINGS = {
    "accuracy": "Share of rows in the cluster matched to their class.",
    "nmi": "Information shared by clusters and classes, from 0 to 1.",
    "balance": "The smallest share that any group has of any cluster.",
    "balance_ratio": "A cluster's smallest group over its largest, at worst.",
    "balance_relative": (
        "A group's share of a cluster against its share of all rows, at worst; 1 is exact."
    ),
    "disparate_impact": "The largest gap in two groups' chances of falling in one cluster.",
    "selection_ratio": "The groups' lowest rate in a cluster over their highest, at worst.",
    "confidence_difference": "The mean gap in two groups' confidence within a cluster.",
    "confidence_auc_gap": (
        "The same gap on ranks, from 0 to 0.5, so flat confidences can't hide it."
    ),
    "equalized_odds": "The mean gap in two groups' error rates within a class.",
    "mean_confidence": "The mean probability of a row's own cluster.",
    "empty_cells": "How often a group is absent from a cluster.",
}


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
        contents = contents._replace(
            counterpart=other._replace(findings=disclosure.censored(other.findings))
        )
    values = judged | judged["judged"]
    return templating.render(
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
        meanings={name: text for name, text in _MEANINGS.items() if values[name] is not None},
        real=[name for name in judged["chance"] if verdict.beyond_chance(judged, name)],
        colors=templating.palette(len(findings["groups"])),
        cluster_colors=templating.shades(len(findings["clusters"])),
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
