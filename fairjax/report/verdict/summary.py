"""Puts the verdicts in order, and sums them up in a headline."""

from collections.abc import Mapping

from fairjax.metrics import rows
from fairjax.metrics.findings import Findings
from fairjax.report import tables
from fairjax.report.verdict.check import Verdict, asks_confidence, fit_of, has_groups, judged_on
from fairjax.report.verdict.gaps import confidence, equal_cost, errors
from fairjax.report.verdict.rates import four_fifths, rule_in_short, significant_gap, small_groups
from fairjax.report.verdict.statements import cost_of_fairness, proxies_of_groups

_NEARLY_ALL = 0.85  # A cluster with a larger share of the rows holds nearly everyone.
_GRADES = ("none", "small", "unknown", "large")  # From the best to the worst.

ONLY_AUDITED = (
    "These clusters were only audited, so the notion of fairness optimized, if any, is unknown."
)
UNCHECKED = "No fairness was checked, since no groups were named. --sensitive names their column."
NOT_BALANCE = (
    "Equal confidence is not balance: a cluster can hold mostly one group and still treat its "
    "members alike, or mirror the population and be far less sure of one group."
)


def verdicts(findings: Findings, titles: Mapping[str, str] | None = None) -> list[Verdict]:
    """Answers each question that the findings bear on.

    Args:
        findings: The result of `metrics.examine`, pooled or censored.
        titles: The questions of the columns that have one.

    Returns:
        The verdict on the kind of fairness that was asked for, then on the other kind, and then
        any on errors, on the groups' costs, on the cost of fairness and on proxies.
    """
    if not has_groups(findings):
        return []
    tested = judged_on(findings)
    on_rates = four_fifths(findings)
    on_confidence = confidence(tested)
    if fit_of(findings).get("fairness") == "balance" and on_confidence.grade == "large":
        detail = (
            f"{on_confidence.detail} These clusters were made for balance, which gives that up."
        )
        on_confidence = on_confidence._replace(detail=detail, grade="plain")
    checks = [on_confidence, on_rates] if asks_confidence(findings) else [on_rates, on_confidence]
    if tested["accuracy"] is not None:
        checks.append(errors(tested))
    if tested.get("costliest"):
        checks.append(equal_cost(tested))
    if tested.get("price"):
        checks.append(cost_of_fairness(tested))
    if findings.get("proxies"):
        checks.append(proxies_of_groups(findings, titles or {}))
    return checks


def overall(findings: Findings) -> tuple[str, str]:
    """Sums up all the verdicts.

    Args:
        findings: The result of `metrics.examine`, pooled or censored.

    Returns:
        The headline, and its grade as in `Verdict`.
    """
    if not has_groups(findings):
        return UNCHECKED, "unknown"
    lead, *others = verdicts(findings)
    clause, grade = rule_in_short(findings)
    search = fit_of(findings).get("balance")
    if search and not search["reached"]:
        joint = "and" if grade != "none" else "though on these rows"
        clause = f"the balance that was asked for was not reached, {joint} {clause}"
        grade = "large"
    if asks_confidence(findings):
        state = {
            "none": "shows no gap beyond chance",
            "small": "shows a real but small gap",
            "large": "fails",
            "unknown": "can't be told",
        }[lead.grade]
        joint = "and" if (lead.grade in ("none", "small")) == (grade == "none") else "but"
        clause = f"equal confidence {state}, {joint} {clause}"
        grade = max(grade, lead.grade, key=_GRADES.index)
        others = others[1:]
    sentences = [f"{clause[0].upper()}{clause[1:]}.", small_groups(findings)]
    if significant_gap(findings):
        sentences.append("A smaller gap in rates is significant all the same.")
    k = sum(not cluster.get("set_aside") for cluster in findings["clusters"])
    if k == 1 and grade != "large":
        sentences.insert(0, "There is only one cluster, so the checks tell little.")
        grade = "unknown"
    elif k > 1 and (largest := _largest(findings)):
        sentences.insert(0, f"Cluster {largest} holds nearly everyone.")
        grade = "unknown" if fit_of(findings) and grade != "large" else grade
    failed = [check.question.lower() for check in others if check.grade == "large"]
    if failed:
        count = "Another check fails" if len(failed) == 1 else "Other checks fail"
        sentences.append(f"{count}: {', '.join(failed)}.")
        grade = "large"
    return " ".join(filter(None, sentences)), grade


def by_attribute(separately: dict[str, Findings]) -> list[list[str]]:
    """Gives the name, answer and detail of the rule for each attribute examined on its own."""
    lines = []
    for name, findings in separately.items():
        check = four_fifths(findings)
        lines.append([name, check.answer, check.detail])
    return lines


def remarks(findings: Findings) -> list[str]:
    """Says which rows the verdicts rest on, and passes on the warnings of a search for balance."""
    sentences = []
    if findings.get("attribute"):
        sentences.append(
            f"Each attribute was judged on its own. The details are of “{findings['attribute']}”, "
            "which fares worst."
        )
    if findings.get("like"):
        sentences.append(
            f"The clusters are numbered after the earlier model's, and "
            f"{tables.percent(findings['like']['share'], 1)} of the rows have moved to another."
        )
    if has_groups(findings) and (basis := _basis(findings)):
        sentences.append(basis)
    if size := findings["effective_rows"]:
        sentences.append(
            f"All shares are weighted. Tests count the rows as about {size:,.0f} equal ones."
        )
    if findings["set_aside"]:
        sentences.append(rows.in_words(findings["set_aside"]))
    search = fit_of(findings).get("balance") or {}
    return [*sentences, *search.get("warnings", ())]


def _largest(findings: Findings) -> str:
    """The name of a cluster that holds nearly everyone, if one does."""
    weights = {
        str(cluster["cluster"]): cluster["weight"]
        for cluster in findings["clusters"]
        if not cluster.get("set_aside")
    }
    name = max(weights, key=weights.__getitem__)
    return name if weights[name] > _NEARLY_ALL * sum(weights.values()) else ""


def _basis(findings: Findings) -> str:
    """A sentence on whether the model was fitted on the rows that are judged."""
    num_fitted = fit_of(findings).get("rows")
    if num_fitted is None:
        return ""
    if findings.get("held_out"):
        return (
            "The verdict is about new people: it rests on the rows that were kept out of the fit."
        )
    if not num_fitted:
        return "The verdict is about new people: the model was fitted on none of these rows."
    return (
        "The verdict is in-sample: the model was fitted on all of these rows, and may treat new "
        "people less evenly. --holdout keeps a share out."
    )
