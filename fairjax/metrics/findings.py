"""Every metric of a clustering; and in a full audit, how sure each is, and its parts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.metrics import categories, gaps, quality, rows, rule, shares, traceable, uncertainty
from fairjax.metrics.uncertainty import Estimate
from fairjax.metrics.weights import effective_rows, resampled

Scores = dict[str, float | None]

KEYS = (
    *("accuracy", "nmi", "balance", "balance_ratio", "balance_relative", "disparate_impact"),
    *("confidence_difference", "confidence_auc_gap", "equalized_odds", "mean_confidence"),
    *("empty_cells", "selection_ratio"),
)

Findings = dict[str, Any]


def audit(
    assignments: ArrayLike,
    groups: Any,
    labels: ArrayLike | None = None,
    *,
    confidence: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    paper_sums: bool = False,
) -> Scores:
    """Scores a clustering for quality and fairness.

    A row with no cluster, or in DBSCAN's cluster -1, still counts in its group's total. A row with
    no group is left out, with a note. pandas objects that have the same row labels are paired by
    those.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] sensitive group of each point, or [n, attributes] for their combinations.
        labels: [n] true classes, for `accuracy`, `nmi` and `equalized_odds`. Those skip the
            rows that have none.
        confidence: [n] probability of each point's own cluster, to go with cluster names.
        sample_weight: [n] survey weights.
        paper_sums: Give `confidence_difference` and `equalized_odds` as the paper defines them:
            as sums over ordered pairs of groups, and the former on each row's whole vector of
            probabilities. With cluster names there is no such vector, so it is then None.

    Returns:
        The metrics of docs/metrics.md by name. One that is undefined for this input is None.

    >>> metrics.audit([0, 0, 1, 0, 1, 1], ["f", "f", "f", "m", "m", "m"])["selection_ratio"]
    0.5
    """
    given = rows.read(assignments, groups, labels, confidence, sample_weight, keep_probs=paper_sums)
    return of_rows(given.grouped(), paper_sums)


def of_rows(given: rows.Rows, paper_sums: bool = False) -> Scores:
    """`audit`, of rows that all have a group."""
    counts = quality.contingency(given.clusters, given.groups, given.weights)
    found: Scores = dict.fromkeys(KEYS)
    measured = shares.measure(counts, given.is_cluster[:, None])
    found |= {name: float(value) for name, value in measured.items()}
    found["empty_cells"] = int((counts[given.is_cluster] == 0).sum())
    if counts.shape[1] < 2:
        found["disparate_impact"] = found["selection_ratio"] = None

    summarize = _sum_over_ordered_pairs if paper_sums else _mean
    if (errors := mistakes(given)) is not None:
        found["accuracy"] = float(np.average(errors.values == 0, weights=errors.weights))
        found["nmi"] = quality.nmi(class_counts(given))
        found["equalized_odds"] = summarize(errors.mean_gaps())
    if (cells := confidences(given)) is not None:
        found["mean_confidence"] = float(np.average(cells.values, weights=cells.weights))
        found["confidence_difference"] = _confidence_difference(given, cells, paper_sums)
        found["confidence_auc_gap"] = _mean(cells.auc_gaps())
    return found


def class_counts(given: rows.Rows) -> np.ndarray:
    """[clusters, classes] weights of the rows that have both."""
    assert given.classes is not None
    known = (given.classes >= 0) & given.has_cluster
    return quality.contingency(given.clusters[known], given.classes[known], given.weights[known])


def mistakes(given: rows.Rows) -> gaps.Cells | None:
    """Of the labelled rows, 1 for each in the wrong cluster or none, by class and group."""
    if given.classes is None or not ((known := given.classes >= 0) & given.has_cluster).any():
        return None
    class_of_cluster = np.full(len(given.cluster_names), -1)
    matched = quality.best_matching(class_counts(given))
    class_of_cluster[: len(matched)] = matched
    correct = (class_of_cluster[given.clusters] == given.classes) & given.has_cluster
    return gaps.Cells(
        *(own[known] for own in (1.0 - correct, given.classes, given.groups, given.weights))
    )


def confidences(given: rows.Rows) -> gaps.Cells | None:
    """The confidences that are known, by cluster and group."""
    if given.confidence is None:
        return None
    known = given.has_cluster & ~np.isnan(given.confidence)
    arrays = given.confidence, given.clusters, given.groups, given.weights
    return gaps.Cells(*(own[known] for own in arrays)) if known.any() else None


def _confidence_difference(rows: rows.Rows, cells: gaps.Cells, paper_sums: bool) -> float | None:
    """The confidence difference, or None if it is undefined for these rows."""
    if (cells.sizes > 0).sum(1).max() < 2:
        return None
    k, num_groups = cells.sizes.shape
    if not paper_sums:
        return float(
            traceable.confidence_difference(
                cells.strata,
                cells.groups,
                num_groups=num_groups,
                k=k,
                confidence=cells.values,
                sample_weight=cells.weights,
            )
        )
    if rows.probs is None:
        note("The paper's confidence difference needs [n, k] probabilities, so it is None.")
        return None
    groups = np.where(rows.has_cluster, rows.groups, -1)
    return float(
        traceable.confidence_difference(
            rows.probs, groups, num_groups=num_groups, sample_weight=rows.weights, paper_sums=True
        )
    )


def _mean(signed: np.ndarray) -> float | None:
    return float(np.abs(signed).mean()) if len(signed) else None


def _sum_over_ordered_pairs(signed: np.ndarray) -> float | None:
    return float(2 * np.abs(signed).sum()) if len(signed) else None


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
    """The scores of `audit`, whether their gaps are real, and the four-fifths rule.

    Args:
        assignments: As for `audit`, and so are the next three.
        groups: Each row's.
        labels: True classes.
        confidence: To go with cluster names.
        seed: For the shuffles.
        min_ratio: The least selection ratio that passes the rule.
        features: [n, p] encoded features, in the order of the assignments, for `cost_ratio`.
        selected: The names of the favorable clusters, to which the rule is then limited.
        sample_weight: [n] survey weights. Tests and intervals go by the effective sample size.

    Returns:
        Plain JSON, as docs/metrics.md describes.
    """
    check_ratio(min_ratio)
    given = rows.read(assignments, groups, labels, confidence, sample_weight)
    names, group_names, clusters, group_ids, classes, own, *_ = given
    limits.check("clusters", len(names), "The clustering")
    judged = given.grouped()
    categories.check_groups(judged.group_names, np.bincount(judged.groups))
    found: Findings = of_rows(judged) | {"cost_ratio": None, "costliest": None}
    if features is not None:
        x = quality.checked_features(features, len(clusters))
        kept = given.has_group & given.has_cluster
        x = x if kept.all() else x[kept]  # A copy may be large.
        spread = quality.row_costs(x, clusters[kept], given.weights[kept])
        members = judged.groups[judged.has_cluster]
        found |= quality.compare_costs(spread, members, given.weights[kept], judged.group_names)
    errors = mistakes(judged)
    rngs = np.random.default_rng(seed).spawn(4)  # So that no estimate's cells move another's draws.
    ruling, estimates = _ruling(rngs[0], given, selected, min_ratio)
    found |= ruling | summarized(estimates | _estimates(rngs[1:], judged, errors, found))
    found["confidence_is_partial"] = _is_partial(judged)

    correct = np.full(len(clusters), np.nan)
    if errors is not None and classes is not None:
        correct[given.has_group & (classes >= 0)] = 1 - errors.values
    values = {
        "mean_confidence": np.full(len(clusters), np.nan) if own is None else own,
        "accuracy": correct,
    }
    g, k = len(group_names), len(names)
    cells = _parts(clusters.astype(np.int64) * g + group_ids, k * g, given.weights, values)
    by_group = _parts(group_ids, g, given.weights, values)
    by_cluster = _parts(clusters, k, given.weights, values)
    for parts, is_real in ((by_group, given.is_group), (by_cluster, given.is_cluster)):
        for code in np.flatnonzero(~is_real):
            parts[code]["set_aside"] = True

    def of_groups(parts: list[dict[str, Any]], total: float) -> list[dict[str, Any]]:
        named = zip(group_names, parts, strict=True)
        return [{"group": name, "share": part["weight"] / total, **part} for name, part in named]

    found |= {"rows": len(clusters), "set_aside": given.incomplete()}
    found["effective_rows"] = (
        None if sample_weight is None else float(effective_rows(given.weights))
    )
    found |= {"groups": of_groups(by_group, given.weights.sum()), "clusters": []}
    for index, (name, part) in enumerate(zip(names, by_cluster, strict=True)):
        own_cells = of_groups(cells[index * g : (index + 1) * g], part["weight"])
        found["clusters"].append({"cluster": name, **part, "groups": own_cells})
    return found


def check_ratio(min_ratio: float) -> None:
    """Refuses what can't be a selection ratio."""
    if not 0 <= min_ratio <= 1:
        raise InputError(f"The least ratio is {min_ratio}. Give a share from 0 to 1, such as 0.8.")


def summarized(estimates: dict[str, Estimate]) -> Findings:
    """The findings "judged", "intervals" and "chance"."""
    return {
        "judged": {name: found.value for name, found in estimates.items()},
        "intervals": {name: found.interval for name, found in estimates.items()},
        "chance": {name: found.chance for name, found in estimates.items() if found.chance},
    }


def _ruling(
    rng: np.random.Generator, given: rows.Rows, selected: Any, min_ratio: float
) -> tuple[Findings, dict[str, Estimate]]:
    """The four-fifths rule, and the metrics of shares over the cells that must reach it."""
    everyone = [
        quality.contingency(given.clusters, given.groups, given.weights**p) for p in range(3)
    ]
    counts = shares.Counts(*(own[:, given.is_group] for own in everyone))
    ungrouped = shares.Counts(*(own @ np.c_[given.is_group, ~given.is_group] for own in everyone))
    clusters = given.cluster_names
    groups = [name for name, known in zip(given.group_names, given.is_group, strict=True) if known]
    is_selected = given.select(selected)
    ruling = rule.judge(counts, is_selected, ungrouped, min_ratio)
    cells = rule.judged_cells(counts.rows, is_selected & counts.rows.any(1))
    if not cells.any():
        raise InputError("No row of the selected clusters has a group. Check the columns.")
    estimates = shares.estimate(rng, counts, cells)

    (cluster, low, high), rates = ruling.worst, counts.weights / counts.weights.sum(0)
    small = np.flatnonzero(counts.rows.sum(0) < rule.LEAST_GROUP)
    gap = ruling.significant
    ruled = [clusters[c] for c in np.flatnonzero(is_selected)]
    found = {
        "min_ratio": float(min_ratio),
        "selected": None if selected is None else ruled,
        "selection_ratio": float(
            shares.measure(counts.weights, is_selected[:, None])["selection_ratio"]
        ),
        "four_fifths": ruling.verdict,
        "doubt": ruling.doubt,
        "worst": {
            "cluster": clusters[cluster],
            "group": groups[low],
            "rate": float(rates[cluster, low]),
            "best_group": groups[high],
            "best_rate": float(rates[cluster, high]),
            **worst_ratio(counts, ruling.worst, estimates["selection_ratio"]),
            "p_value": ruling.p_value,
        },
        "significant_gap": gap
        and {"cluster": clusters[gap[0]], "group": groups[gap[1]], "best_group": groups[gap[2]]},
        "small_groups": [{"group": groups[g], "is_under": bool(ruling.is_under[g])} for g in small],
        "too_small": [{"cluster": name, "group": groups[g]} for name in ruled for g in small],
    }
    return found, estimates


def worst_ratio(
    counts: shares.Counts, worst: tuple[int, int, int], least: Estimate | None
) -> Findings:
    """The "ratio" of two cells, and its "interval": that of the `least` ratio, if this is it."""
    pair = np.zeros(counts.rows.shape, bool)
    pair[worst[0], worst[1:]] = True
    ratio = float(shares.measure(counts.weights, pair)["selection_ratio"])
    if least and np.isclose(ratio, least.value):
        return {"ratio": ratio, "interval": least.interval}
    return {"ratio": ratio, "interval": shares.ratio_interval(counts, pair)}


def _estimates(
    rngs: list[np.random.Generator], given: rows.Rows, errors: gaps.Cells | None, scored: Findings
) -> dict[str, Estimate]:
    """Those of errors and of confidence."""
    found = {}
    if errors is not None:
        size, exact = round(effective_rows(errors.weights)), class_counts(given)
        drawn = resampled(exact.ravel(), max(round(size * exact.sum() / errors.weights.sum()), 1))
        table = np.bincount(drawn, minlength=exact.size).reshape(exact.shape)
        interval = quality.accuracy_interval(rngs[0], table, size)
        found["accuracy"] = Estimate(scored["accuracy"], interval)
        found["nmi"] = Estimate(scored["nmi"], quality.nmi_interval(rngs[0], table))
        found |= gaps.of_errors(rngs[1], errors)
    if (cells := confidences(given)) is not None:
        mean = scored["mean_confidence"]
        variance = np.average(np.square(cells.values - mean), weights=cells.weights)
        margin = uncertainty.margin(variance, effective_rows(cells.weights))
        interval = uncertainty.interval(mean - margin, mean + margin)
        found["mean_confidence"] = Estimate(mean, interval)
        found |= gaps.of_confidence(rngs[2], cells)
    return found


def _is_partial(given: rows.Rows) -> bool | None:
    """Whether a group has only a few confidences in a cluster where many were to be expected."""
    if given.confidence is None:
        return None
    counts = quality.contingency(given.clusters, given.groups)
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    cells = np.ravel_multi_index((given.clusters, given.groups), counts.shape)
    known = np.bincount(cells, ~np.isnan(given.confidence), counts.size).reshape(counts.shape)
    is_short = (expected >= 2 * limits.LEAST_SHOWN) & (known < limits.LEAST_SHOWN)
    return bool(is_short[given.is_cluster].any())


def _parts(
    codes: np.ndarray, count: int, weights: np.ndarray, values: dict[str, np.ndarray]
) -> list[Findings]:
    """For each code: its rows and their weight, each value's mean, and its 95% margin of error."""
    found = {
        "rows": np.bincount(codes, minlength=count),
        "weight": np.bincount(codes, weights, count),
    }
    found["effective_rows"] = effective_rows(weights, codes, count)
    for name, column in values.items():
        known = ~np.isnan(column)
        own, kept = codes[known], weights[known]
        shares_of_part, n = kept / np.bincount(own, kept)[own], effective_rows(kept, own, count)
        means, squares = (
            np.bincount(own, shares_of_part * column[known] ** p, count) for p in (1, 2)
        )
        if name == "accuracy":  # With no mistake in a few rows, their variance would be zero.
            low, _, high = uncertainty.proportion(means.clip(0, 1) * n, n)
            margins = np.maximum(means - low, high - means)
        else:
            margins = uncertainty.margin(np.maximum(squares - means**2, 0), n)
        found[name] = np.ma.array(means.round(12), mask=n == 0)
        found[f"{name}_margin"] = np.ma.array(margins, mask=n < 1.5)
    lists = (column.tolist() for column in found.values())
    return [dict(zip(found, part, strict=True)) for part in zip(*lists, strict=True)]


def separately(examine: Callable[[Any], Findings], groups: Any) -> Findings:
    """The findings of the attribute that fares worst, with every attribute's as "separately".

    Args:
        examine: From one attribute's [n] groups to their findings.
        groups: [n, attributes].
    """
    frame = pd.DataFrame(categories.as_columns(groups))
    each = {str(name): examine(values) for name, values in frame.items()}

    def rank(name: str) -> tuple[int, int, float]:
        """The verdict is the worse of those on all rows and on the rows that were held out."""
        parts = each[name], each[name].get("held_out") or each[name]
        of_all, held_out = (
            ["fail", "unclear", "pass"].index(part["four_fifths"]) for part in parts
        )
        return min(of_all, held_out), of_all, parts[1]["judged"]["selection_ratio"]

    worst = min(each, key=rank)
    return each[worst] | {"attribute": worst, "separately": each}


def examined_groups(findings: Mapping[str, Any], groups: Any) -> Any:
    """Of all the attributes, those that the findings are about."""
    if "attribute" not in findings or groups is None:
        return groups
    return pd.DataFrame(categories.as_columns(groups)).rename(columns=str)[[findings["attribute"]]]
