import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import audits
from fairjax import metrics
from fairjax.errors import FairjaxWarning, InputError
from fairjax.metrics import uncertainty
from fairjax.report import verdict

GAPS = (
    "disparate_impact",
    "balance_relative",
    "confidence_difference",
    "confidence_auc_gap",
    "equalized_odds",
)


def sample(seed, n=600, gap=0.0):
    """Clusters that differ in confidence and in error, for groups that differ only by `gap`."""
    rng = np.random.default_rng(seed)
    groups, labels = (rng.random(n) < 0.3).astype(int), rng.integers(3, size=n)
    clusters = np.where(rng.random(n) < 0.2 + 2 * gap * groups, 0, labels)
    confidence = rng.uniform(0.5, 0.8, n) + 0.05 * clusters - gap * groups
    return {"assignments": clusters, "groups": groups, "labels": labels, "confidence": confidence}


def test_where_every_cell_is_large_the_judged_metrics_are_those_of_all_rows():
    found = metrics.examine(**sample(0, gap=0.1))
    assert found["too_small"] == [] and len(found["judged"]) == 11
    assert found["judged"] == pytest.approx({name: found[name] for name in found["judged"]})


def test_chance_is_what_shuffling_the_rows_gives():
    data, rng = sample(0, gap=0.1), np.random.default_rng(0)
    chance = metrics.examine(**data)["chance"]
    for name, within in zip(
        GAPS, (None, None, "assignments", "assignments", "labels"), strict=True
    ):
        groups = pd.Series(data["groups"]).groupby(data.get(within, np.zeros(600)))
        shuffled = (groups.transform(rng.permutation).to_numpy() for _ in range(150))
        null = [metrics.audit(**data | {"groups": own})[name] for own in shuffled]
        assert chance[name]["mean"] == pytest.approx(np.mean(null), abs=0.3 * np.std(null)), name


@pytest.mark.parametrize(
    "population",
    [
        audits.Population(2000, 6, (0.4, 0.3, 0.2, 0.1)),
        audits.Population(600, 3, (0.7, 0.3), mistakes=1, strays=2),
        audits.Population(1500, 4, (0.5, 0.3, 0.2), gap=0.2),
    ],
    ids=["no gap", "strays and unrelated labels", "a gap"],
)
def test_intervals_cover_the_truth_and_false_alarms_are_rare(population, monkeypatch):
    monkeypatch.setattr(uncertainty, "DRAWS", 119)
    covered, (fails, *alarms) = audits.simulate(population, 150)
    assert len(covered) == 11 and min(covered.values()) >= 0.9, covered
    if population.gap:
        assert min(fails, *alarms) > 0.8
    else:
        assert fails < 0.05 and sum(alarms) > 0 and max(alarms) < 0.09


def test_the_two_tests_of_errors_together_raise_no_more_false_alarms_than_one(monkeypatch):
    monkeypatch.setattr(uncertainty, "DRAWS", 119)
    population = audits.POPULATIONS["no gap; 300 rows, 3 clusters, 2 groups"]
    _, (*_, error_gaps) = audits.simulate(population, 300)
    assert 0 < error_gaps < 0.07


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_a_group_of_two_neither_hides_a_gap_nor_makes_one():
    population = audits.Population(1000, 4, (0.7, 0.3), gap=0.04, strays=2)
    found = [metrics.examine(**population.sample(seed)) for seed in range(20)]
    assert sum(verdict.confidence(own).grade == "large" for own in found) >= 19

    alike = metrics.examine(**population._replace(rows=20_000, gap=0).sample(0))
    assert (alike["selection_ratio"], alike["four_fifths"]) == (0, "pass")
    assert alike["too_small"] == [{"cluster": cluster, "group": 2} for cluster in range(4)]


def of_counts(counts, **options):
    cells = np.repeat(np.arange(np.size(counts)), np.ravel(counts))
    return metrics.examine(*np.divmod(cells, len(counts[0])), **options)


def test_the_bounds_on_a_ratio_are_those_of_the_delta_method_on_many_rows():
    found = of_counts([[1000, 350], [9000, 4650]], min_ratio=0.6)
    assert {key: found["worst"][key] for key in [*found["worst"]][:5]} == {
        "cluster": 0,
        "group": 1,
        "rate": 0.07,
        "best_group": 0,
        "best_rate": 0.1,
    }
    error = np.sqrt(0.9 / 1000 + 0.93 / 350)
    ends = 0.7 * np.exp(error * stats.norm.ppf([0.025, 1 - 0.025 / 4]))
    assert found["intervals"]["selection_ratio"] == pytest.approx(ends, abs=0.002)
    assert found["four_fifths"] == "pass"
    with pytest.raises(InputError, match="from 0 to 1"):
        of_counts([[5, 5], [5, 5]], min_ratio=80)


def test_the_cost_ratio_by_hand_and_that_one_outlier_is_no_finding():
    groups, clusters = np.arange(400) // 2 % 2, np.arange(400) // 200
    x = (100.0 * clusters + (-1) ** np.arange(400) * (1 + groups))[:, None]
    found = metrics.examine(clusters, groups, features=x)
    assert found["cost_ratio"] == pytest.approx(4) and found["costliest"]["group"] == 1
    assert verdict.overall(found)[1] == "large" and verdict.verdicts(found)[-1].grade == "large"
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[0] = 60
    found = metrics.examine(clusters, groups, features=x)
    assert found["cost_ratio"] > 5 and not found["costliest"]["beyond_chance"]
    with pytest.raises(InputError, match="each of the 400 rows"):
        metrics.examine(clusters, groups, features=x[1:])


def test_unequal_shares_alone_make_no_gap_in_confidence():
    data = sample(0, 3000)
    data["groups"] = np.random.default_rng(1).random(3000) < 0.1 + 0.3 * data["assignments"]
    balance, confidence, _ = verdict.verdicts(metrics.examine(**data))
    assert (confidence.grade, balance.grade) == ("none", "large")


def test_degenerate_clusterings_are_not_called_fair():
    groups = np.arange(100) % 2
    for clusters, confidence in [(groups, np.full(100, 0.8)), (np.arange(100) // 50, np.ones(100))]:
        found = metrics.examine(clusters, groups, confidence=confidence)
        assert verdict.confidence(found).answer == "Can't be told"
        json.dumps(found, allow_nan=False)
    assert verdict.overall(metrics.examine([0] * 100, groups))[1] == "unknown"


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_confidence_is_not_called_equal_where_a_group_has_none():
    data = sample(0)
    assert verdict.confidence(metrics.examine(**data)).grade == "none"
    data["confidence"][(data["assignments"] == 2) & (data["groups"] == 1)] = np.nan
    assert verdict.confidence(metrics.examine(**data)).answer == "Can't be told for every cluster"


def test_the_parts_by_hand():
    clusters, groups = pd.Series(["10", "9", "9", "9"]), ["a", "a", "b", "b"]
    with pytest.warns(FairjaxWarning):
        found = metrics.examine(
            clusters, groups, pd.Series([1, 0, None, 1]), confidence=[0.5, 0.6, 0.7, 0.9]
        )
    nine, ten = found["clusters"]
    assert (nine["cluster"], nine["rows"], found["accuracy"]) == ("9", 3, 2 / 3)
    expected = {
        "rows": 2,
        "share": 2 / 3,
        "mean_confidence": 0.8,
        "mean_confidence_margin": 0.1 * stats.t.ppf(0.975, 1),
        "accuracy": 0,
    }
    assert {name: nine["groups"][1][name] for name in expected} == pytest.approx(expected)
    assert (ten["groups"][1]["rows"], ten["groups"][1]["mean_confidence"]) == (0, None)


def test_minus_one_is_a_cluster_beside_one_and_a_blank_is_a_group_beside_a_mark():
    found = metrics.examine([-1, 1] * 40, ["yes", None] * 40)
    assert (found["set_aside"], found["disparate_impact"]) == ({}, 1)
