"""The figures that are stated and not judged: proxies, and the cost of fairness."""

from collections.abc import Mapping

from fairjax.metrics.findings import Findings
from fairjax.report.verdict.check import GROUPS_LISTED, Verdict
from fairjax.schema.disclosure import POOLED

STRONG_PROXY = 0.75  # The AUC of one column.
_PROXY_DEGREES = (
    (0.9, "The features give the group away"),
    (0.7, "The features tell much of the group"),
    (0.6, "The features tell a little of the group"),
    (0.0, "The features tell almost nothing of the group"),
)


def proxies_of_groups(findings: Findings, titles: Mapping[str, str]) -> Verdict:
    """States how well the features give away the group. That is no fault, so it is not judged."""
    proxies = [proxy for proxy in findings["proxies"] if proxy["group"] != POOLED]
    best = max((proxy["auc"] for proxy in proxies), default=0.5)
    if not any(proxy["interval"][0] > 0.5 for proxy in proxies):
        best = 0.5
    degree = next(words for least, words in _PROXY_DEGREES if best >= least)
    sentences: list[str] = []
    for proxy in proxies[:GROUPS_LISTED]:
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


def cost_of_fairness(findings: Findings) -> Verdict:
    """States the clusters' cost over that of k-means."""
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
