"""The verdict on the four-fifths rule, which compares the groups' rates in each cluster."""

import math
from typing import Any

from fairjax.metrics import rule
from fairjax.metrics.findings import Findings
from fairjax.report import tables
from fairjax.report.verdict.check import GROUPS_LISTED, Verdict, asks_confidence, fit_of, judged_on
from fairjax.schema import levels
from fairjax.schema.disclosure import POOLED

_MOST_BANDS = 12  # More groups that are named by numbers are taken for values of a measure.
_RULE_GRADES = {"pass": "none", "unclear": "unknown", "fail": "large"}


def four_fifths(findings: Findings) -> Verdict:
    """Judges the four-fifths rule, by the worse result of the rows kept out and of all rows."""
    deciding = _deciding(findings)
    worst = deciding["worst"]
    min_ratio = deciding["min_ratio"]
    result = deciding["four_fifths"]
    answer = result.capitalize()
    detail = f"The worst is cluster {worst['cluster']}, "
    if worst["ratio"] is None:
        detail += (
            f"where “{worst['group']}” gets in at a lower rate than “{worst['best_group']}”. The "
            "ratio and its interval are withheld, as they rest on a few people."
        )
    else:
        low, high = worst["interval"]
        ratio = math.floor(100 * worst["ratio"] + 1e-9) / 100  # So that 0.799 is not 0.80.
        answer += f", at a ratio of {ratio:.2f} (95% interval {low:.2f} to {high:.2f})"
        is_for_page = "withheld" in deciding  # Only censored findings have this key.
        rate = _share(worst["rate"], is_for_page)
        best = _share(worst["best_rate"], is_for_page)
        detail += f"which takes {rate} of “{worst['group']}” and {best} of “{worst['best_group']}”."
    scope = "selected cluster" if deciding["selected"] else "cluster"
    detail += f" Every {scope} must reach {min_ratio:g}."
    if result == "fail":
        detail += " The gap is too large to be chance."
    elif result == "pass" and worst["ratio"] is not None and worst["interval"][0] < min_ratio:
        detail += " The interval reaches under that, so other people may not fare as well."
    if gap := significant_gap(findings):
        detail += (
            f" In cluster {gap['cluster']}, “{gap['group']}” gets in less often than "
            f"“{gap['best_group']}”, by more than chance explains. Under 29 CFR 1607.4(D), such "
            "a gap may be adverse impact though the rule is met, if it matters in practice too."
        )
    if deciding is not judged_on(findings):
        kept_out = judged_on(findings)["four_fifths"]
        detail += f" This is on all rows. On those kept out alone, the verdict is “{kept_out}”."

    _, grade = rule_in_short(findings)
    remedy = "" if result == "pass" else _rule_remedy(findings, deciding)
    return Verdict("The four-fifths rule", answer, detail, grade, remedy)


def _rule_remedy(findings: Findings, deciding: Findings) -> str:
    """What to try when the rule is not met."""
    fit = fit_of(findings)
    is_unclear = deciding["four_fifths"] == "unclear"
    if deciding["doubt"] == "ungrouped":
        return "Find out the missing groups."
    if is_unclear and _are_numbers(findings["groups"]):
        return "Each value is a group. Put them into a few bands, as with --bands age=40."
    if asks_confidence(findings):
        return "These clusters were made for equal confidence, which does not even out rates."
    if is_unclear:
        more = "" if deciding is findings else " A larger --holdout judges on more of them."
        return f"More rows, or fewer clusters, would settle it.{more}"
    if fit.get("fairness") == "balance":
        use_group = "" if fit["reads_group"] else "--use-group, "
        return f"Try {use_group}a larger --min-size or a smaller --k."
    return "fairjax cluster --fairness balance makes clusters that meet it."


def significant_gap(findings: Findings) -> dict[str, Any] | None:
    """Where the rule is met, a gap in rates that chance does not explain."""
    deciding = _deciding(findings)
    return deciding.get("significant_gap") if deciding["four_fifths"] == "pass" else None


def _are_numbers(groups: list[dict[str, Any]]) -> bool:
    """Whether the groups, pooled ones too, are many values of a measure, such as ages in years."""
    counts = (group.get("numerals", levels.is_numeral(str(group["group"]))) for group in groups)
    return bool(sum(counts) > _MOST_BANDS)


def _deciding(findings: Findings) -> Findings:
    """The findings with the worse result under the rule: of the rows kept out, or of all rows.

    A group may be too small to judge among the rows kept out, and not among all.
    """
    order = [*_RULE_GRADES]
    return max(judged_on(findings), findings, key=lambda part: order.index(part["four_fifths"]))


def rule_in_short(findings: Findings) -> tuple[str, str]:
    """A clause for the headline, and its grade."""
    deciding = _deciding(findings)
    name = "the four-fifths rule"
    if deciding["min_ratio"] != 0.8:
        name += f" at {deciding['min_ratio']:g}"
    if deciding["four_fifths"] == "pass" and any(_small(findings).values()):
        return f"{name} holds only among the larger groups", "unknown"
    clause = {
        "pass": f"{name} is met in the selected clusters"
        if deciding["selected"]
        else f"{name} is met",
        "fail": f"{name} fails",
        "ratio": f"a ratio is under {name}, on too few rows to rule out chance",
        "ungrouped": f"{name} is unclear, as many rows have no group and their rates differ",
        "small groups": f"{name} is unclear, as no two groups are large enough to compare",
    }[deciding["doubt"] or deciding["four_fifths"]]
    return clause, _RULE_GRADES[deciding["four_fifths"]]


def _small(findings: Findings) -> dict[Any, bool]:
    """The groups that are too small to be judged, and whether each is under the rule."""
    small: dict[Any, bool] = {}
    for group in findings["small_groups"] + judged_on(findings)["small_groups"]:
        small[group["group"]] = group["is_under"] or small.get(group["group"], False)
    return small


def small_groups(findings: Findings) -> str:
    """A sentence on the groups that are too small to be judged, if there are any."""
    small = _small(findings)
    if not small:
        return ""
    ordered = sorted(small, key=lambda name: (name != POOLED, not small[name]))
    names = [f"The groups in “{name}”" if name == POOLED else f"“{name}”" for name in ordered]
    more = f" and {len(names) - GROUPS_LISTED} more" if len(names) > GROUPS_LISTED else ""
    is_one = len(small) == 1 and POOLED not in small
    qualifier = " each" if POOLED in small else ""
    if findings.get("held_out"):
        qualifier += " kept out"
    end = ", too few to be sure of"
    if any(small.values()):
        some = "" if all(small.values()) else "some of "
        whose = "its ratio is" if is_one else f"{some}their ratios are"
        end = f", and {whose} under the rule"
    return (
        f"{', '.join(names[:GROUPS_LISTED])}{more} {'has' if is_one else 'have'} under "
        f"{rule.LEAST_GROUP} rows{qualifier}{end}."
    )


def _share(value: float, is_for_page: bool) -> str:
    return tables.percent(value, 1) if is_for_page else f"{value:.1%}"
