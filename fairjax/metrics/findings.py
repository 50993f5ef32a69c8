"""Examines a clustering.

The findings are the scores of `audit`, their intervals and tests, the four-fifths rule, and
figures for each group, cluster and cell.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax import limits
from fairjax.errors import InputError
from fairjax.metrics import categories, errors, gaps, quality, rule, shares, traceable, uncertainty
from fairjax.metrics.rows import Rows, read
from fairjax.metrics.scores import class_counts, confidence_cells, mistake_cells, score_rows
from fairjax.metrics.uncertainty import Estimate
from fairjax.metrics.weights import effective_rows, resampled

Findings = dict[str, Any]

_WORST_FIRST = ("fail", "unclear", "pass")


def examine(
    assignments: ArrayLike,
    groups: Any,
    labels: ArrayLike | None = None,
    *,
    confidence: ArrayLike | None = None,
    seed: int = 0,
    min_ratio: float = 0.8,
    features: ArrayLike | None = None,
    selected: Any = None,
    sample_weight: ArrayLike | None = None,
) -> Findings:
    """Scores a clustering, tests whether its gaps are real, and applies the four-fifths rule.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] sensitive group of each point, or [n, attributes] for their combinations.
            With None, no fairness is checked.
        labels: [n] true classes.
        confidence: [n] probability of each point's own cluster, to go with cluster names.
        seed: Seeds the permutation tests and the simulated intervals.
        min_ratio: The least selection ratio that passes the rule.
        features: [n, p] encoded features, in the order of the assignments, for `cost_ratio`.
        selected: The names of the favorable clusters, to which the rule is then limited.
        sample_weight: [n] survey weights. Tests and intervals go by the effective sample size.

    Returns:
        The scores of `audit` and the findings of docs/metrics.md, as plain JSON.

    Raises:
        InputError: If the arguments don't go together, or there are no two groups to compare.
    """
    check_ratio(min_ratio)
    rows = read(assignments, groups, labels, confidence, sample_weight)
    limits.check("clusters", len(rows.cluster_names), "The clustering")
    grouped = rows.grouped()
    if groups is not None:
        categories.check_groups(grouped.group_names, np.bincount(grouped.groups))

    findings: Findings = score_rows(grouped) | {"cost_ratio": None, "costliest": None}
    if features is not None:
        findings |= _cost_findings(features, rows, grouped)

    # Each kind of estimate has a stream, so that the cells of one don't move another's draws.
    rule_rng, accuracy_rng, errors_rng, confidence_rng = np.random.default_rng(seed).spawn(4)
    if groups is None:
        rule_findings = _without_groups(min_ratio)
        estimates: dict[str, Estimate] = {}
    else:
        rule_findings, estimates = _apply_rule(rule_rng, rows, selected, min_ratio)
    mistakes = mistake_cells(grouped)
    if mistakes is not None:
        estimates |= _accuracy_estimates(accuracy_rng, grouped, mistakes, findings)
        estimates |= gaps.of_errors(errors_rng, mistakes)
    estimates |= _confidence_estimates(confidence_rng, grouped, findings["mean_confidence"])

    findings |= rule_findings | summarized(estimates)
    findings["confidence_is_partial"] = _is_confidence_partial(grouped)
    findings["rows"] = len(rows.clusters)
    findings["set_aside"] = rows.incomplete()
    is_weighted = sample_weight is not None
    findings["effective_rows"] = float(effective_rows(rows.weights)) if is_weighted else None
    findings["errors"] = None if mistakes is None else errors.by_group(errors_rng, grouped)
    return findings | _breakdown(rows, mistakes)


def separately(examine: Callable[[Any], Findings], groups: Any) -> Findings:
    """Examines each sensitive attribute on its own.

    Args:
        examine: Maps one attribute's [n] groups to their findings.
        groups: [n, attributes] values.

    Returns:
        The findings of the attribute that fares worst, with its name as "attribute", and every
        attribute's findings as "separately".
    """
    frame = pd.DataFrame(categories.as_columns(groups))
    by_attribute = {str(name): examine(values) for name, values in frame.items()}

    def rank(name: str) -> tuple[int, int, float]:
        """The verdict is the worse of those on all rows and on the rows that were held out."""
        all_rows = by_attribute[name]
        held_out = all_rows.get("held_out") or all_rows
        all_rows_rank = _WORST_FIRST.index(all_rows["four_fifths"])
        held_out_rank = _WORST_FIRST.index(held_out["four_fifths"])
        ratio = held_out["judged"]["selection_ratio"]
        return min(all_rows_rank, held_out_rank), all_rows_rank, ratio

    worst = min(by_attribute, key=rank)
    return by_attribute[worst] | {"attribute": worst, "separately": by_attribute}


def least_confident_group(findings: Mapping[str, Any]) -> Any:
    """Finds the group that is hardest to place.

    Args:
        findings: From `examine`.

    Returns:
        The name of the group whose confidence lies furthest below that of its clusters' other
        members, among those that are large enough to judge. None if there is no such group.
    """
    shortfalls = np.zeros(len(findings["groups"]))
    for cluster in findings["clusters"]:
        means = np.array([cell["mean_confidence"] for cell in cluster["groups"]], float)
        weights = np.array([cell["weight"] for cell in cluster["groups"]]) * ~np.isnan(means)
        if weights.any() and not cluster.get("set_aside"):
            means = np.nan_to_num(means)
            shortfalls += weights * (np.average(means, weights=weights) - means)
    mean_shortfalls = {
        group["group"]: shortfall / group["weight"]
        for group, shortfall in zip(findings["groups"], shortfalls, strict=True)
        if shortfall > 0 and group["rows"] >= rule.LEAST_GROUP and not group.get("set_aside")
    }
    return max(mean_shortfalls, key=mean_shortfalls.__getitem__, default=None)


def examined_groups(findings: Mapping[str, Any], groups: Any) -> Any:
    """Picks, from all the sensitive attributes, the ones that the findings are about."""
    if "attribute" not in findings or groups is None:
        return groups
    frame = pd.DataFrame(categories.as_columns(groups)).rename(columns=str)
    return frame[[findings["attribute"]]]


def check_ratio(min_ratio: float) -> None:
    """Raises an `InputError` unless the number can be a selection ratio."""
    if not 0 <= min_ratio <= 1:
        raise InputError(f"The least ratio is {min_ratio}. Give a share from 0 to 1, such as 0.8.")


def summarized(estimates: dict[str, Estimate]) -> Findings:
    """Sets out estimates as the findings "judged", "intervals" and "chance", each by metric."""
    return {
        "judged": {name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: estimate.interval for name, estimate in estimates.items()},
        "chance": {
            name: estimate.chance for name, estimate in estimates.items() if estimate.chance
        },
    }


def worst_ratio(
    counts: shares.Counts, worst: tuple[int, int, int], least: Estimate | None
) -> Findings:
    """Gives the ratio of two groups' rates in one cluster, with its interval.

    Args:
        counts: The counts of all cells.
        worst: The cluster, and the groups of the lower and the higher rate.
        least: The estimate of the selection ratio over all judged cells, if there is one. If this
            pair has that ratio it gets that interval, which allows for its being the least.

    Returns:
        The "ratio" and its "interval".
    """
    cluster, group, best_group = worst
    pair = np.zeros(counts.rows.shape, bool)
    pair[cluster, [group, best_group]] = True
    ratio = float(traceable.selection_ratio_of_counts(counts.weights, pair))
    if least and np.isclose(ratio, least.value):
        return {"ratio": ratio, "interval": least.interval}
    return {"ratio": ratio, "interval": shares.ratio_interval(counts, pair)}


def _cost_findings(features: ArrayLike, rows: Rows, grouped: Rows) -> Findings:
    """The findings "cost_ratio" and "costliest"."""
    x = quality.checked_features(features, len(rows.clusters))
    is_complete = rows.has_group & rows.has_cluster
    if not is_complete.all():  # A copy may be large.
        x = x[is_complete]
    weights = rows.weights[is_complete]
    costs = quality.row_costs(x, rows.clusters[is_complete], weights)
    groups = grouped.groups[grouped.has_cluster]
    return quality.compare_costs(costs, groups, weights, grouped.group_names)


def _apply_rule(
    rng: np.random.Generator, rows: Rows, selected: Any, min_ratio: float
) -> tuple[Findings, dict[str, Estimate]]:
    """The findings of the four-fifths rule, and the metrics of shares over the cells it judges."""
    # The powers 0, 1 and 2 of the weights give the three tables of `Counts`.
    tables = [
        quality.contingency(rows.clusters, rows.groups, rows.weights**power) for power in range(3)
    ]
    counts = shares.Counts(*(table[:, rows.is_group] for table in tables))
    has_group_or_not = np.c_[rows.is_group, ~rows.is_group]
    ungrouped = shares.Counts(*(table @ has_group_or_not for table in tables))
    is_selected = rows.select(selected)
    ruling = rule.judge(counts, is_selected, ungrouped, min_ratio)
    judged = rule.judged_cells(counts.rows, is_selected & counts.rows.any(1))
    if not judged.any():
        raise InputError("No row of the selected clusters has a group. Check the columns.")
    estimates = shares.estimate(rng, counts, judged)

    cluster_names = rows.cluster_names
    group_names = [rows.group_names[group] for group in np.flatnonzero(rows.is_group)]
    selected_names = [cluster_names[cluster] for cluster in np.flatnonzero(is_selected)]
    small_groups = np.flatnonzero(counts.rows.sum(0) < rule.LEAST_GROUP)
    rates = counts.weights / counts.weights.sum(0)
    ratio = traceable.selection_ratio_of_counts(counts.weights, is_selected[:, None])
    worst = ruling.worst
    significant_gap = ruling.significant and {
        "cluster": cluster_names[ruling.significant.cluster],
        "group": group_names[ruling.significant.group],
        "best_group": group_names[ruling.significant.best_group],
    }
    findings = {
        "min_ratio": float(min_ratio),
        "selected": None if selected is None else selected_names,
        "selection_ratio": float(ratio),
        "four_fifths": ruling.verdict,
        "doubt": ruling.doubt,
        "worst": {
            "cluster": cluster_names[worst.cluster],
            "group": group_names[worst.group],
            "rate": float(rates[worst.cluster, worst.group]),
            "best_group": group_names[worst.best_group],
            "best_rate": float(rates[worst.cluster, worst.best_group]),
            **worst_ratio(counts, worst, estimates["selection_ratio"]),
            "p_value": ruling.p_value,
        },
        "significant_gap": significant_gap,
        "small_groups": [
            {"group": group_names[group], "is_under": bool(ruling.is_under[group])}
            for group in small_groups
        ],
        "too_small": [
            {"cluster": name, "group": group_names[group]}
            for name in selected_names
            for group in small_groups
        ],
    }
    return findings, estimates


def _without_groups(min_ratio: float) -> Findings:
    """What stands in for the findings of `_apply_rule`, where there is nothing to compare."""
    of_rule = ("selected", "four_fifths", "doubt", "worst", "significant_gap")
    nothing = dict.fromkeys((*of_rule, *shares.KEYS, "empty_cells", "cost_ratio"))
    return nothing | {"min_ratio": float(min_ratio), "small_groups": [], "too_small": []}


def _accuracy_estimates(
    rng: np.random.Generator, rows: Rows, mistakes: gaps.Cells, scores: Findings
) -> dict[str, Estimate]:
    """Accuracy and NMI, with intervals from whole counts of the effective sample size."""
    sample_size = round(effective_rows(mistakes.weights))
    weighted = class_counts(rows)
    num_clustered = max(round(sample_size * weighted.sum() / mistakes.weights.sum()), 1)
    cells = resampled(weighted.ravel(), num_clustered)
    counts = np.bincount(cells, minlength=weighted.size).reshape(weighted.shape)
    accuracy_interval = quality.accuracy_interval(rng, counts, sample_size)
    return {
        "accuracy": Estimate(scores["accuracy"], accuracy_interval),
        "nmi": Estimate(scores["nmi"], quality.nmi_interval(rng, counts)),
    }


def _confidence_estimates(rng: np.random.Generator, rows: Rows, mean: float) -> dict[str, Estimate]:
    """The mean confidence and both confidence gaps, if any confidence is known."""
    cells = confidence_cells(rows)
    if cells is None:
        return {}
    variance = np.average(np.square(cells.values - mean), weights=cells.weights)
    margin = uncertainty.margin(variance, effective_rows(cells.weights))
    interval = uncertainty.interval(mean - margin, mean + margin)
    return {"mean_confidence": Estimate(mean, interval)} | gaps.of_confidence(rng, cells)


def _is_confidence_partial(rows: Rows) -> bool | None:
    """Whether a group has only a few confidences in a cluster where many were to be expected."""
    if rows.confidence is None:
        return None
    counts = quality.contingency(rows.clusters, rows.groups)
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    known = quality.contingency(rows.clusters, rows.groups, ~np.isnan(rows.confidence))
    is_short = (expected >= 2 * limits.LEAST_SHOWN) & (known < limits.LEAST_SHOWN)
    return bool(is_short[rows.is_cluster].any())


def _breakdown(rows: Rows, mistakes: gaps.Cells | None) -> Findings:
    """The findings "groups" and "clusters". Each cluster lists its cells as "groups" too."""
    n = len(rows.clusters)
    k = len(rows.cluster_names)
    num_groups = len(rows.group_names)
    is_correct = np.full(n, np.nan)
    if mistakes is not None and rows.classes is not None:
        is_correct[rows.has_group & (rows.classes >= 0)] = 1 - mistakes.values
    values = {
        "mean_confidence": np.full(n, np.nan) if rows.confidence is None else rows.confidence,
        "accuracy": is_correct,
    }
    cells = rows.clusters.astype(np.int64) * num_groups + rows.groups
    by_cell = _summaries(cells, k * num_groups, rows.weights, values)
    by_group = _summaries(rows.groups, num_groups, rows.weights, values)
    by_cluster = _summaries(rows.clusters, k, rows.weights, values)
    for group in np.flatnonzero(~rows.is_group):
        by_group[group]["set_aside"] = True
    for cluster in np.flatnonzero(~rows.is_cluster):
        by_cluster[cluster]["set_aside"] = True

    def with_group_names(summaries: list[Findings], total_weight: float) -> list[Findings]:
        return [
            {"group": name, "share": summary["weight"] / total_weight, **summary}
            for name, summary in zip(rows.group_names, summaries, strict=True)
        ]

    clusters = []
    for index, (name, summary) in enumerate(zip(rows.cluster_names, by_cluster, strict=True)):
        members = by_cell[index * num_groups : (index + 1) * num_groups]
        groups = with_group_names(members, summary["weight"])
        clusters.append({"cluster": name, **summary, "groups": groups})
    return {"groups": with_group_names(by_group, rows.weights.sum()), "clusters": clusters}


def _summaries(
    codes: np.ndarray, count: int, weights: np.ndarray, values: dict[str, np.ndarray]
) -> list[Findings]:
    """For each code: its rows and their weight, each value's mean, and its 95% margin of error."""
    columns = {
        "rows": np.bincount(codes, minlength=count),
        "weight": np.bincount(codes, weights, count),
        "effective_rows": effective_rows(weights, codes, count),
    }
    for name, column in values.items():
        is_known = ~np.isnan(column)
        known_codes = codes[is_known]
        known_weights = weights[is_known]
        row_shares = known_weights / np.bincount(known_codes, known_weights)[known_codes]
        sizes = effective_rows(known_weights, known_codes, count)
        means = np.bincount(known_codes, row_shares * column[is_known], count)
        if name == "accuracy":  # With no mistake in a few rows, their variance would be zero.
            bounds = uncertainty.proportion(means.clip(0, 1) * sizes, sizes)
            margins = np.maximum(means - bounds.low, bounds.high - means)
        else:
            mean_squares = np.bincount(known_codes, row_shares * column[is_known] ** 2, count)
            margins = uncertainty.margin(np.maximum(mean_squares - means**2, 0), sizes)
        # A masked entry becomes None below.
        columns[name] = np.ma.array(means.round(12), mask=sizes == 0)
        columns[f"{name}_margin"] = np.ma.array(margins, mask=sizes < 1.5)
    records = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, record, strict=True)) for record in records]
