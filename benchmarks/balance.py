"""Balance for one row at a time: the selection ratio on held-out rows, and its price.

    python -m benchmarks.balance [--splits=3] [--only=Credit]

Each seed draws a half to fit on. Costs are on z-scored columns with categories one-hot, over that
of scikit-learn's k-means with 10 starts, on the same rows.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from absl import app, flags
from sklearn.cluster import KMeans

from benchmarks import census
from fairjax import fair, metrics
from fairjax.cli import runtime
from fairjax.metrics.findings import separately
from fairjax.report import tables

_SPLITS = flags.DEFINE_integer("splits", 3, "How many seeds to run.")
_FIRST = flags.DEFINE_integer("first", 0, "The first seed.")
_ONLY = flags.DEFINE_list("only", [""], "Run the rows whose names hold one of these.")


class Case(NamedTuple):
    """A table, its sensitive columns, its features (None for all), and changes to the config."""

    table: str
    sensitive: str
    columns: list[str] | None
    changes: dict[str, Any]
    held_out: bool = True
    least_group: int = 0  # Rows. Smaller groups are left out.


_ADULT_NUMBERS = census.ADULT_NUMBERS
_BANK_NUMBERS = ["age", "balance", "duration"]
_WITH_GROUP = {"use_group": True}
_NETWORKS = {"rule": "networks"}
CASES = {
    "Adult, all columns": Case("Adult", "sex", None, {}),
    "Adult, five columns": Case("Adult", "sex", _ADULT_NUMBERS, {}),
    "Credit": Case("Credit", "SEX", None, {}),
    "Adult by sex and by white or not, separately": Case(
        "Adult", "sex,white", None, {"separately": True}
    ),
    "Adult, all columns, networks": Case("Adult", "sex", None, _NETWORKS),
    "Credit, networks": Case("Credit", "SEX", None, _NETWORKS),
    "Adult, five columns, with the group": Case("Adult", "sex", _ADULT_NUMBERS, _WITH_GROUP),
    "Adult, five columns, with, k = 10, ratio 0.98, fitted rows": Case(
        "Adult", "sex", _ADULT_NUMBERS, _WITH_GROUP | {"k": 10, "min_ratio": 0.98}, held_out=False
    ),
    "Bank by marital status, three columns, with the group": Case(
        "Bank", "marital", _BANK_NUMBERS, _WITH_GROUP
    ),
    "Bank by marital status, all columns": Case("Bank", "marital", None, {}),
    "Adult by race, all columns, with the group": Case("Adult", "race", None, _WITH_GROUP),
    "Adult by race, all columns": Case("Adult", "race", None, {}),
    "COMPAS by race, the two largest groups": Case("COMPAS", "race", None, {}, least_group=1000),
    "COMPAS by race, the four largest groups": Case("COMPAS", "race", None, {}, least_group=300),
}


def run(case: Case, seed: int) -> list[float]:
    """Fits one case on one split.

    Args:
        case: The table and the settings.
        seed: Draws the split and the fits.

    Returns:
        K-means's selection ratio, ours, our cost over k-means's, whether the four-fifths rule
        passes, and whether it fails.
    """
    table = census.read(case.table)
    names = case.sensitive.split(",")
    if case.least_group:
        table = table[table.groupby(names)[names[0]].transform("size") >= case.least_group]
    if "white" in names:
        table["white"] = table.pop("race") == "White"
    groups = table[names]
    x = table.drop(columns=names)
    x = x[case.columns or x.columns]
    train = census.half(len(x), seed) if case.held_out else np.ones(len(x), bool)
    test = ~train if case.held_out else train
    points = census.encoded(x)

    config = {"k": 5, "fairness": "balance", "keep_ids": True, **case.changes}
    model = fair.fit(jax.random.key(seed), x[train], groups[train], config)
    ours = fair.assign(model, x[test], groups[test]).argmax(1)
    plain = (
        KMeans(config["k"], n_init=10, random_state=seed).fit(points[train]).predict(points[test])
    )
    plain_audit, our_audit = (
        separately(functools.partial(metrics.examine, clusters), groups[test])
        for clusters in (plain, ours)
    )
    cost = census.cost(points[test], ours) / census.cost(points[test], plain)
    return [
        plain_audit["selection_ratio"],
        our_audit["selection_ratio"],
        cost,
        *(our_audit["four_fifths"] == verdict for verdict in ("pass", "fail")),
    ]


def main(_: list[str]) -> None:
    rows = []
    seeds = range(_FIRST.value, _FIRST.value + _SPLITS.value)
    runtime.cache_compiled_code()
    for name, case in CASES.items():
        if any(part in name for part in _ONLY.value):
            with runtime.plain_messages():
                plain, ratios, costs, *verdicts = np.transpose([run(case, seed) for seed in seeds])
            first_ratios = ", ".join(f"{ratio:.2f}" for ratio in ratios[:3])
            first_costs = ", ".join(f"{cost:.3f}" for cost in costs[:3])
            means = tables.mean_and_spread(ratios, 2), tables.mean_and_spread(costs, 3)
            counts = (f"{np.sum(outcomes):.0f} of {len(seeds)}" for outcomes in verdicts)
            rows.append([name, f"{plain.mean():.2f}", first_ratios, first_costs, *means, *counts])
    header = ["", "k-means's ratio", "ratios, first three", "their costs", "ratio", "cost"]
    print(tables.markdown([*header, "Pass", "Fail"], rows))


if __name__ == "__main__":
    app.run(main)
