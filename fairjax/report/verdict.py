"""What an audit found, in plain words, and which flag addresses each failure."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fairjax import limits
from fairjax.metrics import rows, rule, uncertainty
from fairjax.metrics.findings import Findings, least_confident_group
from fairjax.report import tables
from fairjax.schema import levels
from fairjax.schema.disclosure import POOLED

# Up to these sizes, a real gap is called small and fails nothing. They are conventions.
_SMALL_GAP = 0.02
_SMALL_AUC_GAP = 0.06
_SMALL_ERROR_GAP = 0.05
_SMALL_COST_RATIO = 1.25

STRONG_PROXY = 0.75  # The AUC of one column.
_PROXY_DEGREES = (
    (0.9, "The features give the group away"),
    (0.7, "The features tell much of the group"),
    (0.6, "The features tell a little of the group"),
    (0.0, "The features tell almost nothing of the group"),
)

_NEARLY_ALL = 0.85  # A cluster with a larger share of the rows holds nearly everyone.
_GROUPS_LISTED = 6
_MOST_BANDS = 12  # More groups that are named by numbers are taken for values of a measure.
_GRADES = ("none", "small", "unknown", "large")  # From the best to the worst.
_RULE_GRADES = {"pass": "none", "unclear": "unknown", "fail": "large"}

ONLY_AUDITED = (
    "These clusters were only audited, so the notion of fairness optimized, if any, is unknown."
)
UNCHECKED = "No fairness was checked, since no groups were named. --sensitive names their column."
NOT_ERRORS = "Confidence is the model's own opinion, and only labels can show equal errors."
NOT_BALANCE = (
    "Equal confidence is not balance: a cluster can hold mostly one group and still treat its "
    "members alike, or mirror the population and be far less sure of one group."
)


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
    if _fit(findings).get("fairness") == "balance" and on_confidence.grade == "large":
        detail = (
            f"{on_confidence.detail} These clusters were made for balance, which gives that up."
        )
        on_confidence = on_confidence._replace(detail=detail, grade="plain")
    checks = [on_confidence, on_rates] if _asks_confidence(findings) else [on_rates, on_confidence]
    if tested["accuracy"] is not None:
        checks.append(errors(tested))
    if tested.get("costliest"):
        checks.append(_costs(tested))
    if tested.get("price"):
        checks.append(_price(tested))
    if findings.get("proxies"):
        checks.append(_proxies(findings, titles or {}))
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
    clause, grade = _rule_in_short(findings)
    search = _fit(findings).get("balance")
    if search and not search["reached"]:
        joint = "and" if grade != "none" else "though on these rows"
        clause = f"the balance that was asked for was not reached, {joint} {clause}"
        grade = "large"
    if _asks_confidence(findings):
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
    search = _fit(findings).get("balance") or {}
    return [*sentences, *search.get("warnings", ())]


def beyond_chance(findings: Findings, metric: str, tests: int = 1) -> bool:
    """Tells whether groups that were all alike would seldom show a metric's value.

    Args:
        findings: The result of `metrics.examine`.
        metric: The metric's name.
        tests: How many tests share the 5% level, by Bonferroni's correction.

    Returns:
        Whether the p-value is within the level. It is False for a metric with no test.
    """
    return findings["chance"].get(metric, {}).get("p_value", 1) <= 2 * uncertainty.TAIL / tests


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
    if gap := _significant_gap(findings):
        detail += (
            f" In cluster {gap['cluster']}, “{gap['group']}” gets in less often than "
            f"“{gap['best_group']}”, by more than chance explains. Under 29 CFR 1607.4(D), such "
            "a gap may be adverse impact though the rule is met, if it matters in practice too."
        )
    if deciding is not judged_on(findings):
        kept_out = judged_on(findings)["four_fifths"]
        detail += f" This is on all rows. On those kept out alone, the verdict is “{kept_out}”."

    _, grade = _rule_in_short(findings)
    remedy = "" if result == "pass" else _rule_remedy(findings, deciding)
    return Verdict("The four-fifths rule", answer, detail, grade, remedy)


def _rule_remedy(findings: Findings, deciding: Findings) -> str:
    """What to try when the rule is not met."""
    fit = _fit(findings)
    is_unclear = deciding["four_fifths"] == "unclear"
    if deciding["doubt"] == "ungrouped":
        return "Find out the missing groups."
    if is_unclear and _are_numbers(findings["groups"]):
        return "Each value is a group. Put them into a few bands, as with --bands age=40."
    if _asks_confidence(findings):
        return "These clusters were made for equal confidence, which does not even out rates."
    if is_unclear:
        more = "" if deciding is findings else " A larger --holdout judges on more of them."
        return f"More rows, or fewer clusters, would settle it.{more}"
    if fit.get("fairness") == "balance":
        use_group = "" if fit["reads_group"] else "--use-group, "
        return f"Try {use_group}a larger --min-size or a smaller --k."
    return "fairjax cluster --fairness balance makes clusters that meet it."


def _significant_gap(findings: Findings) -> dict[str, Any] | None:
    """Where the rule is met, a gap in rates that chance does not explain."""
    deciding = _deciding(findings)
    return deciding.get("significant_gap") if deciding["four_fifths"] == "pass" else None


def _are_numbers(groups: list[dict[str, Any]]) -> bool:
    """Whether the groups, pooled ones too, are many values of a measure, such as ages in years."""
    counts = (group.get("numerals", levels.is_numeral(str(group["group"]))) for group in groups)
    return bool(sum(counts) > _MOST_BANDS)


def _largest(findings: Findings) -> str:
    """The name of a cluster that holds nearly everyone, if one does."""
    weights = {
        str(cluster["cluster"]): cluster["weight"]
        for cluster in findings["clusters"]
        if not cluster.get("set_aside")
    }
    name = max(weights, key=weights.__getitem__)
    return name if weights[name] > _NEARLY_ALL * sum(weights.values()) else ""


def _deciding(findings: Findings) -> Findings:
    """The findings with the worse result under the rule: of the rows kept out, or of all rows.

    A group may be too small to judge among the rows kept out, and not among all.
    """
    order = [*_RULE_GRADES]
    return max(judged_on(findings), findings, key=lambda part: order.index(part["four_fifths"]))


def _rule_in_short(findings: Findings) -> tuple[str, str]:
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


def _small_groups(findings: Findings) -> str:
    """A sentence on the groups that are too small to be judged, if there are any."""
    small = _small(findings)
    if not small:
        return ""
    ordered = sorted(small, key=lambda name: (name != POOLED, not small[name]))
    names = [f"The groups in “{name}”" if name == POOLED else f"“{name}”" for name in ordered]
    more = f" and {len(names) - _GROUPS_LISTED} more" if len(names) > _GROUPS_LISTED else ""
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
        f"{', '.join(names[:_GROUPS_LISTED])}{more} {'has' if is_one else 'have'} under "
        f"{rule.LEAST_GROUP} rows{qualifier}{end}."
    )


def _share(value: float, is_for_page: bool) -> str:
    return tables.percent(value, 1) if is_for_page else f"{value:.1%}"


def confidence(findings: Findings) -> Verdict:
    """Judges whether each cluster is as sure of one group as of another."""
    question = "Equal confidence"
    judged = findings["judged"]
    if "confidence_difference" not in judged:
        if findings["confidence_is_partial"] is None:
            detail = "The clusters come with no confidences."
            return Verdict(question, "Not measured", detail, "unknown")
        detail = "No cluster holds enough members of two groups, with confidences, to compare them."
        return Verdict(question, "Can't be told", detail, "unknown")
    mean = findings["mean_confidence"]
    detail = (
        "Of two people in one cluster, the one from the favored group is the more confident "
        f"{0.5 + judged['confidence_auc_gap']:.0%} of the time, where 50% is no gap. Mean "
        f"confidence is {mean:.2f}, and within a cluster two groups' means differ on average by "
        f"{_against_chance(findings, 'confidence_difference')}"
    )
    is_partial = findings["confidence_is_partial"]
    if is_partial:
        detail += " In some cluster, a group has too few confidences to be compared."
    is_real = has_confidence_gap(findings)
    detail = " ".join([detail, *_harder_to_place(findings), NOT_ERRORS])
    k = sum(not cluster.get("set_aside") for cluster in findings["clusters"])
    if not is_real and (mean > 0.99 or mean < 1.1 / k):
        kind = "certain" if mean > 0.99 else "uniform"
        detail += f" Nearly all assignments are {kind}, which hides any gap."
        return Verdict(question, "Can't be told", detail, "unknown")
    if not is_real and is_partial:
        return Verdict(question, "Can't be told for every cluster", detail, "unknown")
    remedy = ""
    if _asks_confidence(findings):
        remedy = "A larger --config.sinkhorn_weight closes more of it."
    is_small = (
        _less_chance(findings, "confidence_difference") < _SMALL_GAP
        and _less_chance(findings, "confidence_auc_gap") < _SMALL_AUC_GAP
    )
    return _graded(question, detail, is_real, is_small, remedy)


def has_confidence_gap(findings: Findings) -> bool:
    """Whether either gap in confidence is beyond chance."""
    gaps = "confidence_difference", "confidence_auc_gap"
    return any(beyond_chance(findings, gap, tests=len(gaps)) for gap in gaps)


def _harder_to_place(findings: Findings) -> list[str]:
    """Sentences on the gap before any correction, and on the group that it was against."""
    before = findings.get("uncorrected")
    if not (before and before["judged"]):
        group = least_confident_group(findings) if has_confidence_gap(findings) else None
        return [] if group is None else [f"“{group}” is the hardest to place."]
    difference = before["judged"]["confidence_difference"]
    after = findings["judged"]["confidence_difference"]
    sentence = (
        f"Before the correction the difference was {difference:.3f}, and now it is {after:.3f}."
    )
    if not has_confidence_gap(before):
        return [sentence, "Even before, no group was harder to place than chance explains."]
    if (group := before["least_confident_group"]) is None:
        return [sentence]
    return [sentence, f"Before it, “{group}” was the hardest to place."]


def errors(findings: Findings) -> Verdict:
    """Judges whether each group is placed in its true class equally often."""
    question = "Equal errors"
    fit = _fit(findings)
    accuracy = f"Overall, {findings['accuracy']:.0%} of the rows are in their class's cluster."
    gap = (findings.get("errors") or {}).get("gap")
    is_judged = "equalized_odds" in findings["judged"]
    sentences = [*_error_rates(findings), accuracy]
    if not (is_judged or gap):
        detail = " ".join([*sentences, "No class holds enough members of two groups."])
        return Verdict(question, "Can't be told", detail, "unknown")
    is_real = beyond_chance(findings, "equalized_odds")
    is_small = not is_real or _less_chance(findings, "equalized_odds") < _SMALL_ERROR_GAP
    if is_judged:
        sentences.append(
            "Within a class, two groups' error rates differ on average by "
            f"{_against_chance(findings, 'equalized_odds')}"
        )
    if gap and gap["interval"][0] > 0:
        is_real = True
        is_small = is_small and gap["difference"] < _SMALL_ERROR_GAP
    elif gap and not is_real and gap["interval"][1] >= 2 * _SMALL_ERROR_GAP:
        sentences.append(
            f"A gap of up to {100 * gap['interval'][1]:.0f} points is not ruled out; more labels "
            "would narrow that."
        )
    if not _asks_confidence(findings):
        remedy = ""
    elif fit["is_table"] and not fit["reads_group"]:
        remedy = "Try --use-group, another --k, or other --features."
    else:
        remedy = "Try another --k, or more --config.steps."
    return _graded(question, " ".join(sentences), is_real, is_small, remedy)


def _error_rates(findings: Findings) -> list[str]:
    """A sentence on each group's error rate. The rate of a few labelled people is not told."""
    groups = (findings.get("errors") or {}).get("groups", ())
    shown = [group for group in groups if group["labels"] >= limits.LEAST_SHOWN]
    phrases = [
        f"{tables.percent(group['rate'])} of “{group['group']}” "
        f"({group['interval'][0]:.0%} to {group['interval'][1]:.0%})"
        for group in sorted(shown, key=lambda group: -group["rate"])[: 2 * _GROUPS_LISTED]
    ]
    return [f"In the wrong cluster, with 95% intervals: {', '.join(phrases)}."] if phrases else []


def _proxies(findings: Findings, titles: Mapping[str, str]) -> Verdict:
    """States how well the features give away the group. That is no fault, so it is not judged."""
    proxies = [proxy for proxy in findings["proxies"] if proxy["group"] != POOLED]
    best = max((proxy["auc"] for proxy in proxies), default=0.5)
    if not any(proxy["interval"][0] > 0.5 for proxy in proxies):
        best = 0.5
    degree = next(words for least, words in _PROXY_DEGREES if best >= least)
    sentences: list[str] = []
    for proxy in proxies[:_GROUPS_LISTED]:
        if sentences:
            sentence = f"For “{proxy['group']}” that is {proxy['auc']:.0%}."
        else:
            sentence = (
                f"Shown one person from “{proxy['group']}” and one who is not, a guess from the "
                f"features picks the right one {proxy['auc']:.0%} of the time, where 50% is "
                "chance. This is the AUC, on rows that the guess was not fitted on."
            )
        alone = [
            f"“{titles.get(column['column'], column['column'])}” {column['auc']:.0%}"
            for column in proxy["columns"]
        ]
        sentences.append(f"{sentence} One column alone: {', '.join(alone)}." if alone else sentence)
    remedy = ""
    if any(column["auc"] >= STRONG_PROXY for proxy in proxies for column in proxy["columns"]):
        remedy = "Using such a column is much like using the group. --exclude leaves it out."
    return Verdict("Proxies for the group", degree, " ".join(sentences), "plain", remedy)


def _costs(findings: Findings) -> Verdict:
    costliest = findings["costliest"]
    detail = (
        f"The clusters describe “{costliest['group']}” least well. In mean squared distance, its "
        f"members lie {costliest['ratio']:.2f} times as far from their clusters' averages as those "
        f"of “{costliest['best_group']}”."
    )
    if _fit(findings).get("aligned"):
        detail += " These distances include the shift between the groups, which the model undoes."
        return Verdict("Equal cost", "Not judged", detail, "plain")
    remedy = "A larger --k, or other --features, may describe that group better."
    is_small = costliest["ratio"] <= _SMALL_COST_RATIO
    return _graded("Equal cost", detail, costliest["beyond_chance"], is_small, remedy)


def _price(findings: Findings) -> Verdict:
    detail = "The cost is how far members lie from their cluster's average, in squared distance."
    kmeans_ratio = findings["kmeans"]["selection_ratio"]
    if kmeans_ratio is not None:
        detail += f" Plain k-means has a selection ratio of {kmeans_ratio:.2f}."
    return Verdict(
        "The cost of fairness",
        f"{findings['price']:.2f} times the cost of k-means",
        detail,
        "plain",
    )


def _fit(findings: Findings) -> dict[str, Any]:
    return findings.get("fit") or {}


def _asks_confidence(findings: Findings) -> bool:
    return _fit(findings).get("fairness") == "confidence"


def _basis(findings: Findings) -> str:
    """A sentence on whether the model was fitted on the rows that are judged."""
    num_fitted = _fit(findings).get("rows")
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
