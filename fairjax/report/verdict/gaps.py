"""The verdicts on gaps between the groups: in confidence, in errors and in cost."""

from fairjax import limits
from fairjax.metrics import uncertainty
from fairjax.metrics.errors import TESTS as ERROR_TESTS
from fairjax.metrics.findings import Findings, least_confident_group
from fairjax.report import tables
from fairjax.report.verdict.check import GROUPS_LISTED, Verdict, asks_confidence, fit_of

# Up to these sizes, a real gap is called small and fails nothing. They are conventions.
_SMALL_GAP = 0.02
_SMALL_AUC_GAP = 0.06
_SMALL_ERROR_GAP = 0.05
_SMALL_COST_RATIO = 1.25
NOT_ERRORS = "Confidence is the model's own opinion, and only labels can show equal errors."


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
    if asks_confidence(findings):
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
    fit = fit_of(findings)
    accuracy = f"Overall, {findings['accuracy']:.0%} of the rows are in their class's cluster."
    gap = (findings.get("errors") or {}).get("gap")
    is_judged = "equalized_odds" in findings["judged"]
    sentences = [*_error_rates(findings), accuracy]
    if not (is_judged or gap):
        detail = " ".join([*sentences, "No class holds enough members of two groups."])
        return Verdict(question, "Can't be told", detail, "unknown")
    is_real = beyond_chance(findings, "equalized_odds", ERROR_TESTS)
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
    if not asks_confidence(findings):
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
        for group in sorted(shown, key=lambda group: -group["rate"])[: 2 * GROUPS_LISTED]
    ]
    return [f"In the wrong cluster, with 95% intervals: {', '.join(phrases)}."] if phrases else []


def equal_cost(findings: Findings) -> Verdict:
    """Judges whether the clusters describe each group equally well."""
    costliest = findings["costliest"]
    detail = (
        f"The clusters describe “{costliest['group']}” least well. In mean squared distance, its "
        f"members lie {costliest['ratio']:.2f} times as far from their clusters' averages as those "
        f"of “{costliest['best_group']}”."
    )
    if fit_of(findings).get("aligned"):
        detail += " These distances include the shift between the groups, which the model undoes."
        return Verdict("Equal cost", "Not judged", detail, "plain")
    remedy = "A larger --k, or other --features, may describe that group better."
    is_small = costliest["ratio"] <= _SMALL_COST_RATIO
    return _graded("Equal cost", detail, costliest["beyond_chance"], is_small, remedy)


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
