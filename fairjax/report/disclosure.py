"""What a page may show, so that it can be passed on.

A cell is one group's members in one cluster. A cell of under `LEAST` people is withheld, and is
left out of every count and share on the page, totals included. So no subtraction gives it away.
An empty cell is withheld too, since it tells each member's group, or where a whole group is not.
Groups of under `LEAST` people are pooled as one, and no such group or cluster is named.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fairjax import limits
from fairjax.metrics import findings as audits
from fairjax.metrics import shares
from fairjax.metrics.findings import Findings
from fairjax.schema import levels
from fairjax.schema.disclosure import POOLED, pooled

LEAST = limits.LEAST_SHOWN

_BLANK = dict.fromkeys(("mean_confidence", "mean_confidence_margin", "accuracy", "accuracy_margin"))
# The metrics from which a cell's count could be worked out.
_OF_COUNTS = (*shares.KEYS, "empty_cells")
_BY_METRIC = ("judged", "intervals", "chance")  # The findings that have an entry for each metric.


def withheld(findings: Mapping[str, Any]) -> np.ndarray:
    """Gives the [clusters, groups] mask of the cells that are not shown."""
    # Where a few rows have nearly all the weight, a mean is theirs.
    return np.minimum(_counts(findings), 3 * _counts(findings, "effective_rows")) < LEAST


def described(
    findings: Mapping[str, Any], clusters: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Finds the rows that a cluster's profile or pictures may come from.

    Args:
        findings: The result of `metrics.examine`.
        clusters: [n] cluster indices.
        groups: [n] group indices, or None.

    Returns:
        An [n] mask.
    """
    hidden = withheld(findings)
    is_large = _counts(findings).sum(1) >= LEAST
    if groups is None:
        return is_large[clusters]
    # If all of a cluster's cells are withheld, the cluster as a whole may still be described.
    is_usable = ~hidden | hidden.all(1, keepdims=True)
    return (is_large[:, None] & is_usable)[clusters, groups]


def places_of_groups(findings: Mapping[str, Any]) -> np.ndarray:
    """Gives each group's index among the groups of the `censored` findings."""
    return _pooled_names(findings, _named_groups(findings))[1]


def pooled_only(findings: Findings, like: Findings | None = None) -> Findings:
    """Pools the rare groups, and withholds nothing else.

    Args:
        findings: The result of `metrics.examine`.
        like: The findings that decide which names may be shown, if others do. The held-out rows
            go by the findings of all rows.

    Returns:
        A copy of the findings for the terminal.
    """
    whole = like or findings
    by_attribute = findings.get("separately", {})
    return _with_groups_pooled(findings, _named_groups(whole)) | {
        "held_out": findings.get("held_out") and pooled_only(findings["held_out"], whole),
        "separately": {name: pooled_only(part) for name, part in by_attribute.items()},
    }


def censored(findings: Findings, like: Findings | None = None) -> Findings:
    """Removes all that tells of the small cells.

    Args:
        findings: The result of `metrics.examine`.
        like: The findings that decide which names may be shown, if others do. The held-out rows
            go by the findings of all rows.

    Returns:
        A copy of the findings for a page. In the whole, and in each cluster, group and cell,
        "withheld" counts the cells that are not shown.
    """
    whole = like or findings
    findings = _with_groups_pooled(findings, _named_groups(whole))
    findings = _with_small_clusters_renamed(findings, whole)
    hidden = withheld(findings)
    shown_rows = _counts(findings) * ~hidden
    shown_weights = _counts(findings, "weight") * ~hidden
    hidden_weights = _counts(findings, "weight") * hidden

    # The totals of groups and clusters are made again, from the cells that are shown.
    cells = [
        list(map(_censored_cell, cluster["groups"], is_hidden))
        for cluster, is_hidden in zip(findings["clusters"], hidden, strict=True)
    ]
    groups = list(map(_summed, findings["groups"], zip(*cells, strict=True)))
    clusters = [
        _summed(cluster, members) | {"groups": _with_shares(members, weights)}
        for cluster, members, weights in zip(
            findings["clusters"], cells, hidden_weights, strict=True
        )
    ]
    safe: Findings = findings | {
        "rows": int(shown_rows.sum()),
        "withheld": int(hidden.sum()),
        "set_aside": {why: n if n >= LEAST else None for why, n in findings["set_aside"].items()},
        "groups": _with_shares(groups, hidden_weights.sum(0)),
        "clusters": _with_shares(clusters, hidden_weights.sum(1)),
        "held_out": findings.get("held_out") and censored(findings["held_out"], whole),
        "kmeans": findings.get("kmeans") and without_small_cell(findings["kmeans"]),
        "k_choice": [without_small_cell(scores) for scores in findings.get("k_choice") or ()],
    }
    if not hidden.any():
        return safe

    # A withheld count could be worked out from the metrics, so they are dropped or made again.
    for key in _BY_METRIC:
        safe[key] = {name: entry for name, entry in findings[key].items() if name not in _OF_COUNTS}
    safe |= dict.fromkeys(_OF_COUNTS)
    _replace(safe, "accuracy", _rounded(findings["accuracy"]))
    _replace(safe, "mean_confidence", _mean_confidence(groups))
    if not ((shown_rows > 0).sum(1) > 1).any():  # Any gap would be one between a few people.
        for name in ("confidence_difference", "confidence_auc_gap", "equalized_odds"):
            _replace(safe, name, None)
    if findings["worst"] is None:
        return safe
    squares = shown_weights**2 / np.maximum(_counts(findings, "effective_rows"), 1)
    return _with_share_metrics(safe, shares.Counts(shown_rows, shown_weights, squares), hidden)


def without_small_cell(scores: dict[str, Any]) -> dict[str, Any]:
    """Drops the scores of another clustering that would give away a small "least_cell"."""
    if scores["least_cell"] >= LEAST:
        return scores
    return scores | dict.fromkeys(_OF_COUNTS) | {"accuracy": _rounded(scores.get("accuracy"))}


def _censored_cell(cell: dict[str, Any], is_hidden: bool) -> dict[str, Any]:
    if is_hidden:
        return cell | _BLANK | {"withheld": 1, "rows": 0, "weight": 0}
    # Even a large cell's accuracy may tell every member's class.
    return cell | {"withheld": 0, "accuracy": None, "accuracy_margin": None}


def _counts(findings: Mapping[str, Any], key: str = "rows") -> np.ndarray:
    """[clusters, groups] values of one key of the cells."""
    return np.array([[cell[key] for cell in cluster["groups"]] for cluster in findings["clusters"]])


def _rounded(value: Any) -> Any:
    """More digits of a share would tell its denominator."""
    return round(value, 2) if isinstance(value, float) else value


def _replace(safe: Findings, name: str, value: float | None) -> None:
    """Sets a metric's value in place, and drops its interval and its test."""
    for key in _BY_METRIC:
        safe[key].pop(name, None)
    safe[name] = value


def _mean_confidence(parts: Any) -> float | None:
    """The weighted mean confidence of the cells or groups that have one."""
    known = [part for part in parts if part["mean_confidence"] is not None]
    if not known:
        return None
    total = sum(part["weight"] for part in known)
    return sum(part["mean_confidence"] * part["weight"] for part in known) / total


def _summed(part: dict[str, Any], cells: Any) -> dict[str, Any]:
    """A cluster or a group, as far as its cells are shown."""
    if not any(cell["withheld"] for cell in cells):
        return part | {"withheld": 0}
    rounded = ("accuracy", "accuracy_margin") if part["rows"] >= LEAST else ()
    shown = {key: sum(cell[key] for cell in cells) for key in ("rows", "weight", "withheld")}
    shown["mean_confidence"] = _mean_confidence(cells)
    return part | _BLANK | {name: _rounded(part[name]) for name in rounded} | shown


def _with_shares(parts: list[dict[str, Any]], hidden: np.ndarray) -> list[dict[str, Any]]:
    """Each part's share, for drawing. `hidden` has the weight that is withheld of each.

    Withheld weight counts only in steps of `LEAST`. The parts of which nothing is shown share
    their joint weight evenly, and have at least half a step together, so that they can be seen.
    """
    steps = LEAST * np.floor(hidden / LEAST)
    sizes = np.array([part["weight"] for part in parts]) + steps
    is_unseen = sizes == 0
    if is_unseen.any():
        remainder = LEAST * np.floor(hidden[is_unseen].sum() / LEAST)
        sizes[is_unseen] = max(remainder, LEAST / 2) / is_unseen.sum()
    return [part | {"share": size / sizes.sum()} for part, size in zip(parts, sizes, strict=True)]


def _named_groups(findings: Mapping[str, Any]) -> set[Any]:
    named = (
        group for group in findings["groups"] if group["rows"] >= LEAST or group.get("set_aside")
    )
    return {group["group"] for group in named} - {POOLED}


def _pooled_names(
    findings: Mapping[str, Any], named: Collection[Any]
) -> tuple[list[Any], np.ndarray]:
    names = [group["group"] for group in findings["groups"]]
    return pooled(names, np.arange(len(names)), np.array([name in named for name in names]))


def _with_groups_pooled(findings: Findings, named: Collection[Any]) -> Findings:
    """The same findings, with all groups that may not be named as one."""
    if _pooled_names(findings, named)[0][-1] != POOLED:
        return findings

    def merged(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        rare = [part for part in parts if part["group"] not in named]
        keys = "rows", "weight", "effective_rows", "share"
        sums = {key: sum(part[key] for part in rare) for key in keys}
        sums["numerals"] = sum(levels.is_numeral(str(part["group"])) for part in rare)
        return [
            *(part for part in parts if part["group"] in named),
            {"group": POOLED, **_BLANK, **sums},
        ]

    def renamed(finding: dict[str, Any] | None) -> dict[str, Any] | None:
        if not finding:
            return finding
        keys = ("group", "best_group")
        return finding | {key: POOLED for key in keys if finding[key] not in named}

    small_groups = [group for group in findings["small_groups"] if group["group"] in named]
    pool = [group for group in findings["small_groups"] if group["group"] not in named]
    if pool:
        small_groups.append({"group": POOLED, "is_under": any(group["is_under"] for group in pool)})
    costliest = renamed(findings.get("costliest"))
    return findings | {
        "groups": merged(findings["groups"]),
        "clusters": [
            cluster | {"groups": merged(cluster["groups"])} for cluster in findings["clusters"]
        ],
        "small_groups": small_groups,
        "too_small": [],
        "fit": _without_names_of_small_groups(findings.get("fit")),
        "worst": renamed(findings["worst"]),
        "significant_gap": renamed(findings.get("significant_gap")),
        "costliest": costliest if costliest == findings.get("costliest") else None,
    }


def _without_names_of_small_groups(fit: dict[str, Any] | None) -> dict[str, Any] | None:
    if not (fit and fit["balance"]):
        return fit
    warnings = fit["balance"]["warnings"]
    warnings = [text for text in warnings if not text.startswith("Too small to be")]
    return fit | {"balance": fit["balance"] | {"warnings": warnings}}


def _with_small_clusters_renamed(findings: Findings, whole: Findings) -> Findings:
    """Replaces the names of small clusters, unless they are numbers.

    A number names nobody, but another tool's cluster may be named in somebody's own words.
    """
    small = [
        cluster
        for cluster in whole["clusters"]
        if cluster["rows"] < LEAST and not cluster.get("set_aside")
    ]
    worded = (
        cluster["cluster"] for cluster in small if not levels.is_numeral(str(cluster["cluster"]))
    )
    names = {name: f"(small {number})" for number, name in enumerate(worded, 1)}

    def renamed(finding: dict[str, Any] | None) -> dict[str, Any] | None:
        return finding and finding | {"cluster": names.get(finding["cluster"], finding["cluster"])}

    return findings | {
        "clusters": [*map(renamed, findings["clusters"])],
        "selected": findings["selected"]
        and [names.get(name, name) for name in findings["selected"]],
        **{key: renamed(findings.get(key)) for key in ("worst", "significant_gap")},
    }


def _with_share_metrics(safe: Findings, counts: shares.Counts, hidden: np.ndarray) -> Findings:
    """Computes the metrics of shares from the cells shown, unless they rest on a hidden one."""
    is_group = [not group.get("set_aside") for group in safe["groups"]]
    # A group that is wholly withheld is not judged, and needs only some weight to divide by.
    counts = shares.Counts(
        rows=counts.rows[:, is_group] + 1.0,
        weights=counts.weights[:, is_group] + 1e-12,
        squares=counts.squares[:, is_group] + 1e-12**2,
    )
    hidden = hidden[:, is_group]
    groups = [group["group"] for group in safe["groups"] if not group.get("set_aside")]
    clusters = [cluster["cluster"] for cluster in safe["clusters"]]
    selected = safe["selected"] or [
        cluster["cluster"] for cluster in safe["clusters"] if not cluster.get("set_aside")
    ]
    small = [group["group"] for group in safe["small_groups"]]
    judged = np.outer(
        [name in selected for name in clusters], [name not in small for name in groups]
    )
    estimates = {}
    if judged.sum(1).max() > 1 and not (judged & hidden).any():
        estimates = shares.estimate(np.random.default_rng(0), counts, judged)
        summary = audits.summarized(estimates)
        safe |= {key: safe[key] | summary[key] for key in _BY_METRIC} | summary["judged"]

    worst = safe["worst"] | dict.fromkeys(("rate", "best_rate", "ratio", "interval", "p_value"))
    cluster = clusters.index(worst["cluster"])
    low = groups.index(worst["group"])
    high = groups.index(worst["best_group"])
    rates = (counts.weights / counts.weights.sum(0))[cluster, [low, high]]
    is_shown = ~hidden[:, [low, high]] & (POOLED not in (worst["group"], worst["best_group"]))
    if is_shown[cluster].all() and is_shown.sum(0).min() > 1:  # Else a rate is all or none.
        worst |= {"rate": rates[0], "best_rate": rates[1]}
        worst |= audits.worst_ratio(counts, (cluster, low, high), estimates.get("selection_ratio"))
    return safe | {"worst": worst}
