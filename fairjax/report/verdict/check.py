"""The answer to one question, and what every check reads from the findings."""

from typing import Any, NamedTuple

from fairjax.metrics.findings import Findings

GROUPS_LISTED = 6


class Verdict(NamedTuple):
    """One question's answer.

    Attributes:
        question: The check's title.
        answer: The result in a few words.
        detail: The figures behind it, in sentences.
        grade: The size of the gap: "none", "small", "large", which fails, or "unknown". It is
            "plain" for a figure that is stated and not judged.
        remedy: What to try, if the check is not passed.
    """

    question: str
    answer: str
    detail: str
    grade: str
    remedy: str = ""


def judged_on(findings: Findings) -> Findings:
    """Gives the findings of the rows that were kept out of a fit, or else of all rows."""
    return findings.get("held_out") or findings


def has_groups(findings: Findings) -> bool:
    """Tells whether the findings compare any groups."""
    return findings["four_fifths"] is not None


def fit_of(findings: Findings) -> dict[str, Any]:
    """Gives what the findings record of the fit, which is nothing after a plain audit."""
    return findings.get("fit") or {}


def asks_confidence(findings: Findings) -> bool:
    """Tells whether the clusters were made for equal confidence."""
    return fit_of(findings).get("fairness") == "confidence"
