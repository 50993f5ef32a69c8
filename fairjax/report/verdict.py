"""What an audit found, in plain words, and which flag addresses each failure."""

import math
from typing import Any, NamedTuple

from fairjax.metrics import rows, rule, uncertainty
from fairjax.metrics.findings import Findings
from fairjax.report import tables
from fairjax.schema import levels
from fairjax.schema.disclosure import POOLED

_SMALL_GAP, _SMALL_AUC_GAP, _SMALL_ERROR_GAP, _SMALL_COST_RATIO = 0.02, 0.06, 0.05, 1.25
_NEARLY_ALL = 0.85
_GROUPS_LISTED, _MOST_BANDS = 6, 12
_RULE_GRADES = {"pass": "none", "unclear": "unknown", "fail": "large"}

ONLY_AUDITED = (
    "These clusters were only audited, so the notion of fairness optimized, if any, is unknown."
)
NOT_BALANCE = (
    "Equal confidence is not balance: a cluster can hold mostly one group and still treat its "
    "members alike, or mirror the population and be far less sure of one group."
)


class Verdict(NamedTuple):
    """One question's answer.

    Attributes:
        grade: Of the gap: "none", "small", "large", which fails, or "unknown".
    """

    question: str
    answer: str
    detail: str
    grade: str
    remedy: str = ""


def judged_on(findings: Findings) -> Findings:
    """Those of the rows that were kept out of a fit, if any were."""
    return findings.get("held_out") or findings


def verdicts(findings: Findings) -> list[Verdict]:
    """The kind of fairness that was asked for, then the other, then errors, costs and the price."""
    own = judged_on(findings)
    found = [four_fifths(findings), confidence(own)]
    if _fit(findings).get("fairness") == "balance" and found[1].grade == "large":
        detail = f"{found[1].detail} These clusters were made for balance, which gives that up."
        found[1] = found[1]._replace(detail=detail, grade="plain")
    found = found[::-1] if _asks_confidence(findings) else found
    found += [errors(own)] if own["accuracy"] is not None else []
    found += [_costs(own)] if own.get("costliest") else []
    return found + ([_price(own)] if own.get("price") else [])


def overall(findings: Findings) -> tuple[str, str]:
    """The headline of all the verdicts, and its grade."""
    lead, *others = verdicts(findings)
    clause, grade = _rule_in_short(findings)
    if (search := _fit(findings).get("balance")) and not search["reached"]:
        joint = "and" if grade != "none" else "though on these rows"
        clause, grade = f"the balance that was asked for was not reached, {joint} {clause}", "large"
    if _asks_confidence(findings):
        state = {
            "none": "shows no gap beyond chance",
            "small": "shows a real but small gap",
            "large": "fails",
            "unknown": "can't be told",
        }[lead.grade]
        joint = "and" if (lead.grade in ("none", "small")) == (grade == "none") else "but"
        clause = f"equal confidence {state}, {joint} {clause}"
        grade = max(grade, lead.grade, key=["none", "small", "unknown", "large"].index)
        others = others[1:]
    sentences = [f"{clause[0].upper()}{clause[1:]}.", _small_groups(findings)]
    if _significant_gap(findings):
        sentences.append("A smaller gap in rates is significant all the same.")
    k = sum(not cluster.get("set_aside") for cluster in findings["clusters"])
    if k == 1 and grade != "large":
        sentences.insert(0, "There is only one cluster, so the checks tell little.")
        grade = "unknown"
    elif k > 1 and (largest := _largest(findings)):
        sentences.insert(0, f"Cluster {largest} holds nearly everyone.")
        grade = "unknown" if _fit(findings) and grade != "large" else grade
    if failed := [own.question.lower() for own in others if own.grade == "large"]:
        count = "Another check fails" if len(failed) == 1 else "Other checks fail"
        sentences.append(f"{count}: {', '.join(failed)}.")
        grade = "large"
    return " ".join(filter(None, sentences)), grade


def by_attribute(each: dict[str, Findings]) -> list[list[str]]:
    """For attributes that were examined separately: each one's name, verdict and detail."""
    return [[name, *four_fifths(own)[1:3]] for name, own in each.items()]


def remarks(findings: Findings) -> list[str]:
    """Which rows the verdicts rest on, and what a search for balance has to say."""
    worth = findings["effective_rows"]
    weighted = (
        worth and f"All shares are weighted. Tests count the rows as about {worth:,.0f} equal ones."
    )
    attribute = findings.get("attribute") and (
        f"Each attribute was judged on its own. The details are of “{findings['attribute']}”, "
        "which fares worst."
    )
    like = findings.get("like") and (
        f"The clusters are numbered after the earlier model's, and "
        f"{tables.percent(findings['like']['share'], 1)} of the rows have moved to another."
    )
    said = [attribute, like, _basis(findings), weighted, rows.in_words(findings["set_aside"])]
    return [*filter(None, said), *(_fit(findings).get("balance") or {}).get("warnings", ())]


def beyond_chance(findings: Findings, metric: str, tests: int = 1) -> bool:
    """Whether groups that were all alike would seldom show such a value, in one of some tests."""
    return findings["chance"].get(metric, {}).get("p_value", 1) <= 2 * uncertainty.TAIL / tests


def four_fifths(findings: Findings) -> Verdict:
    """The worse of the verdicts on the rows kept out and on all."""
    own, fit = _deciding(findings), _fit(findings)
    worst, wanted, result = own["worst"], own["min_ratio"], own["four_fifths"]
    answer, detail = result.capitalize(), f"The worst is cluster {worst['cluster']}, "
    if worst["ratio"] is None:
        detail += (
            f"where “{worst['group']}” gets in at a lower rate than “{worst['best_group']}”. The "
            "ratio and its interval are withheld, as they rest on a few people."
        )
    else:
        low, high = worst["interval"]
        ratio = math.floor(100 * worst["ratio"] + 1e-9) / 100  # So that 0.799 is not 0.80.
        answer += f", at a ratio of {ratio:.2f} (95% interval {low:.2f} to {high:.2f})"
        rate, best = (_share(worst[key], "withheld" in own) for key in ("rate", "best_rate"))
        detail += f"which takes {rate} of “{worst['group']}” and {best} of “{worst['best_group']}”."
    detail += f" Every {'selected ' * bool(own['selected'])}cluster must reach {wanted:g}."
    if result == "fail":
        detail += " The gap is too large to be chance."
    elif result == "pass" and worst["ratio"] is not None and worst["interval"][0] < wanted:
        detail += " The interval reaches under that, so other people may not fare as well."
    if gap := _significant_gap(findings):
        detail += (
            f" In cluster {gap['cluster']}, “{gap['group']}” gets in less often than "
            f"“{gap['best_group']}”, by more than chance explains. Under 29 CFR 1607.4(D), such "
            "a gap may be adverse impact though the rule is met, if it matters in practice too."
        )
    if own is not judged_on(findings):
        kept_out = judged_on(findings)["four_fifths"]
        detail += f" This is on all rows. On those kept out alone, the verdict is “{kept_out}”."

    if own["doubt"] == "ungrouped":
        remedy = "Find out the missing groups."
    elif result == "unclear" and _are_numbers(findings["groups"]):
        remedy = "Each value is a group. Put them into a few bands, such as under 40 and the rest."
    elif result == "unclear" and not _asks_confidence(findings):
        more = " A larger --holdout judges on more of them." * (own is not findings)
        remedy = f"More rows, or fewer clusters, would settle it.{more}"
    elif _asks_confidence(findings):
        remedy = "These clusters were made for equal confidence, which does not even out rates."
    elif fit.get("fairness") == "balance":
        other = "" if fit["reads_group"] else "--use-group, "
        remedy = f"Try {other}a larger --min-size or a smaller --k."
    else:
        remedy = "fairjax cluster --fairness balance makes clusters that meet it."
    grade = _rule_in_short(findings)[1]
    return Verdict("The four-fifths rule", answer, detail, grade, remedy * (result != "pass"))


def _significant_gap(findings: Findings) -> dict[str, Any] | None:
    """Where the rule is met, a gap in rates that chance does not explain."""
    own = _deciding(findings)
    return own.get("significant_gap") if own["four_fifths"] == "pass" else None


def _are_numbers(groups: list[dict[str, Any]]) -> bool:
    """Whether the groups, pooled ones too, are many values of a measure, such as ages in years."""
    counts = (group.get("numerals", levels.is_numeral(str(group["group"]))) for group in groups)
    return bool(sum(counts) > _MOST_BANDS)


def _largest(findings: Findings) -> str:
    """The name of a cluster that holds nearly everyone, if one does."""
    weights = {
        str(c["cluster"]): c["weight"] for c in findings["clusters"] if not c.get("set_aside")
    }
    name = max(weights, key=weights.__getitem__)
    return name if weights[name] > _NEARLY_ALL * sum(weights.values()) else ""


def _deciding(findings: Findings) -> Findings:
    """A group may be too small to judge among the rows kept out, and not among all."""
    order = [*_RULE_GRADES]
    return max(judged_on(findings), findings, key=lambda own: order.index(own["four_fifths"]))


def _rule_in_short(findings: Findings) -> tuple[str, str]:
    """A clause for the headline, and its grade."""
    own, name = _deciding(findings), "the four-fifths rule"
    name += f" at {own['min_ratio']:g}" * (own["min_ratio"] != 0.8)
    if own["four_fifths"] == "pass" and any(_small(findings).values()):
        return f"{name} holds only among the larger groups", "unknown"
    clause = {
        "pass": f"{name} is met" + " in the selected clusters" * bool(own["selected"]),
        "fail": f"{name} fails",
        "ratio": f"a ratio is under {name}, on too few rows to rule out chance",
        "ungrouped": f"{name} is unclear, as many rows have no group and their rates differ",
        "small groups": f"{name} is unclear, as no two groups are large enough to compare",
    }[own["doubt"] or own["four_fifths"]]
    return clause, _RULE_GRADES[own["four_fifths"]]


def _small(findings: Findings) -> dict[Any, bool]:
    """The groups that are too small to be judged, and whether each is under the rule."""
    small: dict[Any, bool] = {}
    for group in findings["small_groups"] + judged_on(findings)["small_groups"]:
        small[group["group"]] = group["is_under"] or small.get(group["group"], False)
    return small


def _small_groups(findings: Findings) -> str:
    if not (small := _small(findings)):
        return ""
    ordered = sorted(small, key=lambda name: (name != POOLED, not small[name]))
    names = [f"The groups in “{name}”" if name == POOLED else f"“{name}”" for name in ordered]
    more = f" and {len(names) - _GROUPS_LISTED} more" * (len(names) > _GROUPS_LISTED)
    is_one = len(small) == 1 and POOLED not in small
    part = " each" * (POOLED in small) + " kept out" * bool(findings.get("held_out"))
    end = ", too few to be sure of"
    if any(small.values()):
        some = "" if all(small.values()) else "some of "
        whose = "its ratio is" if is_one else f"{some}their ratios are"
        end = f", and {whose} under the rule"
    return (
        f"{', '.join(names[:_GROUPS_LISTED])}{more} {'has' if is_one else 'have'} under "
        f"{rule.LEAST_GROUP} rows{part}{end}."
    )


def _share(value: float, is_for_page: bool) -> str:
    return tables.percent(value, 1) if is_for_page else f"{value:.1%}"


def confidence(findings: Findings) -> Verdict:
    """Whether each cluster is as sure of one group as of another."""
    question, judged = "Equal confidence", findings["judged"]
    if "confidence_difference" not in judged:
        if findings["confidence_is_partial"] is None:
            detail = "The clusters come with no confidences."
            return Verdict(question, "Not measured", detail, "unknown")
        detail = "No cluster holds enough members of two groups, with confidences, to compare them."
        return Verdict(question, "Can't be told", detail, "unknown")
    mean = findings["mean_confidence"]
    detail = (
        "Within a cluster, two groups' mean confidence differs on average by "
        f"{_against_chance(findings, 'confidence_difference')} Mean confidence is {mean:.2f}, and "
        f"the scale-free gap is {judged['confidence_auc_gap']:.3f} of a possible 0.5."
    )
    if is_partial := findings["confidence_is_partial"]:
        detail += " In some cluster, a group has too few confidences to be compared."
    gaps = "confidence_difference", "confidence_auc_gap"
    is_real = any(beyond_chance(findings, gap, 2) for gap in gaps)
    k = sum(not cluster.get("set_aside") for cluster in findings["clusters"])
    if not is_real and (mean > 0.99 or mean < 1.1 / k):
        kind = "certain" if mean > 0.99 else "uniform"
        detail += f" Nearly all assignments are {kind}, which hides any gap."
        return Verdict(question, "Can't be told", detail, "unknown")
    if not is_real and is_partial:
        return Verdict(question, "Can't be told for every cluster", detail, "unknown")
    remedy = "A larger --config.sinkhorn_weight closes more of it." * _asks_confidence(findings)
    is_small = (
        _less_chance(findings, "confidence_difference") < _SMALL_GAP
        and _less_chance(findings, "confidence_auc_gap") < _SMALL_AUC_GAP
    )
    return _graded(question, detail, is_real, is_small, remedy)


def errors(findings: Findings) -> Verdict:
    """Whether each group is placed in its true class equally often."""
    question, fit = "Equal errors", _fit(findings)
    accuracy = f"Overall, {findings['accuracy']:.0%} of the rows are in their class's cluster."
    if "equalized_odds" not in findings["judged"]:
        detail = f"No class holds enough members of two groups. {accuracy}"
        return Verdict(question, "Can't be told", detail, "unknown")
    detail = (
        "Within a class, two groups' error rates differ on average by "
        f"{_against_chance(findings, 'equalized_odds')} {accuracy}"
    )
    if not _asks_confidence(findings):
        remedy = ""
    elif fit["is_table"] and not fit["reads_group"]:
        remedy = "Try --use-group, another --k, or other --features."
    else:
        remedy = "Try another --k, or more --config.steps."
    is_small = _less_chance(findings, "equalized_odds") < _SMALL_ERROR_GAP
    return _graded(question, detail, beyond_chance(findings, "equalized_odds"), is_small, remedy)


def _costs(findings: Findings) -> Verdict:
    found = findings["costliest"]
    detail = (
        f"In mean squared distance, “{found['group']}” lies {found['ratio']:.2f} times as far from "
        f"its clusters' means as “{found['best_group']}” does. The cost_ratio is the largest such "
        "figure."
    )
    if _fit(findings).get("aligned"):
        detail += " These distances include the shift between the groups, which the model undoes."
        return Verdict("Equal cost", "Not judged", detail, "plain")
    remedy = "A larger --k, or other --features, may describe that group better."
    is_small = found["ratio"] <= _SMALL_COST_RATIO
    return _graded("Equal cost", detail, found["beyond_chance"], is_small, remedy)


def _price(findings: Findings) -> Verdict:
    detail = "The cost is the squared distance from each row to its cluster's mean."
    if (theirs := findings["kmeans"]["selection_ratio"]) is not None:
        detail += f" Plain k-means has a selection ratio of {theirs:.2f}."
    return Verdict(
        "The price", f"{findings['price']:.2f} times the cost of k-means", detail, "plain"
    )


def _fit(findings: Findings) -> dict[str, Any]:
    return findings.get("fit") or {}


def _asks_confidence(findings: Findings) -> bool:
    return _fit(findings).get("fairness") == "confidence"


def _basis(findings: Findings) -> str:
    if (fitted := _fit(findings).get("rows")) is None:
        return ""
    if findings.get("held_out"):
        return (
            "The verdict is about new people: it rests on the rows that were kept out of the fit."
        )
    if not fitted:
        return "The verdict is about new people: the model was fitted on none of these rows."
    return (
        "The verdict is in-sample: the model was fitted on all of these rows, and may treat new "
        "people less evenly. --holdout keeps a share out."
    )


def _graded(question: str, detail: str, is_real: bool, is_small: bool, remedy: str) -> Verdict:
    if not is_real:
        return Verdict(question, "No gap beyond chance", detail, "none")
    if is_small:
        return Verdict(question, "A real but small gap", detail, "small")
    return Verdict(question, "A real gap", detail, "large", remedy)


def _less_chance(findings: Findings, metric: str) -> float:
    """A gap without its noise, which adds to it about as squares do."""
    return max(findings["judged"][metric] ** 2 - findings["chance"][metric]["mean"] ** 2, 0) ** 0.5


def _interval(findings: Findings, metric: str) -> str:
    if metric not in findings["intervals"]:
        return ""
    low, high = findings["intervals"][metric]
    return f" (95% interval {low:.3f} to {high:.3f})"


def _against_chance(findings: Findings, metric: str) -> str:
    return (
        f"{findings['judged'][metric]:.3f}{_interval(findings, metric)}. With these numbers of "
        f"rows, chance alone would give about {findings['chance'][metric]['mean']:.3f}."
    )
