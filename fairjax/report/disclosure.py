"""What a page may show, so that it can be passed on.

A cell is one group's members in one cluster. A cell of under `LEAST` people is withheld, and is
left out of every count and share on the page, totals included. So no subtraction gives it away.
An empty cell is withheld too, since it tells each member's group, or where a whole group is not.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax import limits
from fairjax.metrics import findings as audits
from fairjax.metrics import shares
from fairjax.metrics.findings import Findings

LEAST = limits.LEAST_SHOWN

_BLANK = dict.fromkeys(("mean_confidence", "mean_confidence_margin", "accuracy", "accuracy_margin"))
_OF_COUNTS = (*shares.KEYS, "empty_cells")
_BY_METRIC = ("judged", "intervals", "chance")


def withheld(findings: Mapping[str, Any]) -> np.ndarray:
    """[clusters, groups] which cells are not shown."""
    # Where a few rows have nearly all the weight, a mean is theirs.
    return np.minimum(_counts(findings), 3 * _counts(findings, "effective_rows")) < LEAST


def described(
    findings: Mapping[str, Any], clusters: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """[n] which rows a cluster's profile or pictures may come from."""
    hidden, is_large = withheld(findings), _counts(findings).sum(1) >= LEAST
    if groups is None:
        return is_large[clusters]
    return (is_large[:, None] & (~hidden | hidden.all(1, keepdims=True)))[clusters, groups]


def censored(findings: Findings) -> Findings:
    """Findings that tell nothing of the small cells. "withheld" counts those in each part."""
    hidden = withheld(findings)
    counts, weights = (_counts(findings, key) * ~hidden for key in ("rows", "weight"))
    squares = weights**2 / np.maximum(_counts(findings, "effective_rows"), 1)
    cells = [
        [
            cell
            | {"withheld": int(is_hidden)}
            | (_BLANK | {"rows": 0, "weight": 0} if is_hidden else {})
            for cell, is_hidden in zip(cluster["groups"], row, strict=True)
        ]
        for cluster, row in zip(findings["clusters"], hidden, strict=True)
    ]
    groups = [*map(_summed, findings["groups"], zip(*cells, strict=True))]
    safe: Findings = findings | {
        "rows": int(counts.sum()),
        "withheld": int(hidden.sum()),
        "set_aside": {why: n if n >= LEAST else None for why, n in findings["set_aside"].items()},
        "groups": _with_shares(groups),
        "clusters": [
            _summed(cluster, own) | {"groups": _with_shares(own)}
            for cluster, own in zip(findings["clusters"], cells, strict=True)
        ],
        "held_out": findings.get("held_out") and censored(findings["held_out"]),
        "kmeans": findings.get("kmeans") and without_small_cell(findings["kmeans"]),
        "k_choice": [*map(without_small_cell, findings.get("k_choice") or ())],
    }
    for cell in (cell for cluster in safe["clusters"] for cell in cluster["groups"]):
        cell |= {"accuracy": None, "accuracy_margin": None}  # It may tell every member's class.
    if not hidden.any():
        return safe
    for key in _BY_METRIC:
        safe[key] = {name: own for name, own in findings[key].items() if name not in _OF_COUNTS}
    safe |= dict.fromkeys(_OF_COUNTS) | {"accuracy": _rounded(findings["accuracy"])}
    _replace(safe, "accuracy", safe["accuracy"])
    _replace(safe, "mean_confidence", _mean_confidence(groups))
    if not ((counts > 0).sum(1) > 1).any():  # Any gap would be one between a few people.
        for name in ("confidence_difference", "confidence_auc_gap", "equalized_odds"):
            _replace(safe, name, None)
    return _with_share_metrics(safe, shares.Counts(counts, weights, squares), hidden)


def without_small_cell(scores: dict[str, Any]) -> dict[str, Any]:
    """The scores of another clustering, less those that would give away its "least_cell"."""
    if scores["least_cell"] >= LEAST:
        return scores
    return scores | dict.fromkeys(_OF_COUNTS) | {"accuracy": _rounded(scores.get("accuracy"))}


def _counts(findings: Mapping[str, Any], key: str = "rows") -> np.ndarray:
    return np.array([[cell[key] for cell in own["groups"]] for own in findings["clusters"]])


def _rounded(value: Any) -> Any:
    """More digits of a share would tell its denominator."""
    return round(value, 2) if isinstance(value, float) else value


def _replace(safe: Findings, name: str, value: float | None) -> None:
    for key in _BY_METRIC:
        safe[key].pop(name, None)
    safe[name] = value


def _mean_confidence(parts: Any) -> float | None:
    known = [(p["mean_confidence"], p["weight"]) for p in parts if p["mean_confidence"] is not None]
    total = sum(weight for _, weight in known)
    return sum(mean * weight for mean, weight in known) / total if known else None


def _summed(part: dict[str, Any], cells: Any) -> dict[str, Any]:
    """A cluster or a group, as far as its cells are shown."""
    if not any(cell["withheld"] for cell in cells):
        return part | {"withheld": 0}
    kept = ("accuracy", "accuracy_margin") if part["rows"] >= LEAST else ()
    shown = {key: sum(cell[key] for cell in cells) for key in ("rows", "weight", "withheld")}
    shown["mean_confidence"] = _mean_confidence(cells)
    return part | _BLANK | {name: _rounded(part[name]) for name in kept} | shown


def _with_shares(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For drawing, a part that is wholly withheld counts as half of the least that is shown."""
    sizes = [part["weight"] or LEAST / 2 * bool(part["withheld"]) for part in parts]
    return [part | {"share": size / sum(sizes)} for part, size in zip(parts, sizes, strict=True)]


def _with_share_metrics(safe: Findings, counts: shares.Counts, hidden: np.ndarray) -> Findings:
    """They are made again from the cells that are shown, unless they rest on one that is not."""
    is_group = [not group.get("set_aside") for group in safe["groups"]]
    # A group that is wholly withheld is not judged, and needs only some weight to divide by.
    counts = shares.Counts(*(own[:, is_group] + 1e-12**p for p, own in enumerate(counts)))
    hidden = hidden[:, is_group]
    groups = [group["group"] for group in safe["groups"] if not group.get("set_aside")]
    clusters = [cluster["cluster"] for cluster in safe["clusters"]]
    ruled = safe["selected"] or [c["cluster"] for c in safe["clusters"] if not c.get("set_aside")]
    small = [group["group"] for group in safe["small_groups"]]
    judged = np.outer([name in ruled for name in clusters], [name not in small for name in groups])
    estimates = {}
    if judged.sum(1).max() > 1 and not (judged & hidden).any():
        estimates = shares.estimate(np.random.default_rng(0), counts, judged)
        found = audits.summarized(estimates)
        safe |= {key: safe[key] | found[key] for key in _BY_METRIC} | found["judged"]

    worst = safe["worst"] | dict.fromkeys(("rate", "best_rate", "ratio", "interval", "p_value"))
    cluster = clusters.index(worst["cluster"])
    low, high = (groups.index(worst[key]) for key in ("group", "best_group"))
    rates = (counts.weights / counts.weights.sum(0))[cluster, [low, high]]
    is_shown = ~hidden[:, [low, high]]
    if is_shown[cluster].all() and is_shown.sum(0).min() > 1:  # Else a rate is all or none.
        worst |= {"rate": rates[0], "best_rate": rates[1]}
        worst |= audits.worst_ratio(counts, (cluster, low, high), estimates.get("selection_ratio"))
    return safe | {"worst": worst}
