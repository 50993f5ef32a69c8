"""The four-fifths rule: who counts, what passes, and what the headline says."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import stats

from benchmarks import audits
from fairjax import metrics, report
from fairjax.errors import InputError
from fairjax.metrics import rule, shares
from fairjax.report import verdict

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


def table(counts, clusters="abcdef", groups="uvwxyz"):
    """Rows with these [clusters, groups] counts."""
    cells = np.repeat(np.arange(np.size(counts)), np.ravel(counts))
    own, members = np.divmod(cells, len(counts[0]))
    names = [np.array([*each], object) for each in (clusters, groups)]
    return pd.DataFrame({"segment": names[0][own], "group": names[1][members]})


def examined(counts, clusters="abcdef", groups="uvwxyz", **options):
    rows = table(counts, clusters, groups)
    return metrics.examine(rows["segment"], rows["group"], **options)


@pytest.mark.parametrize(
    ("counts", "result"),
    [
        ([[5000, 4800], [5000, 5200]], "pass"),
        ([[50, 48], [50, 52]], "pass"),
        ([[10, 8], [10, 12]], "pass"),  # At 0.8 exactly, with 20 rows.
        ([[5000, 3999], [5000, 6001]], "fail"),
        ([[50, 39], [50, 61]], "unclear"),
        ([[150, 105], [150, 195]], "fail"),
        ([[500, 0], [4500, 45]], "fail"),
        ([[500, 0], [4500, 25]], "unclear"),  # Shut out, where chance could do that.
        ([[0, 40], [9000, 960]], "fail"),  # A small cluster of one group alone.
        ([[1, 0], [4999, 400]], "unclear"),
        ([[800, 800, 0], [200, 200, 24]], "fail"),
        ([[800, 800, 0], [200, 200, 6]], "fail"),  # A group of any size can fail it.
        ([[500, 500, 1], [500, 500, 2]], "pass"),
        ([[500, 5], [500, 5]], "unclear"),  # There is no second group to pass it.
    ],
)
def test_the_verdict(counts, result):
    assert examined(counts)["four_fifths"] == result


@hypothesis.settings(max_examples=150)
@hypothesis.given(
    st.integers(0, 10**6), st.lists(st.sampled_from([3, 19, 20, 90, 900]), min_size=2, max_size=4)
)
def test_against_the_rule_as_it_is_worded(seed, sizes):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(3, rng.choice([5, 500])), len(sizes))
    counts, g = rng.multinomial(sizes, chances).T, len(sizes)
    fails = under = False
    for row in counts:
        for a, b in np.argwhere(5 * np.outer(row, sizes) < 4 * np.outer(sizes, row)):
            cells = [[row[a], sizes[a] - row[a]], [row[b], sizes[b] - row[b]]]
            fails |= stats.fisher_exact(cells, "less").pvalue * 3 * g * (g - 1) < 0.05
            under |= min(sizes[a], sizes[b]) >= 20
    expected = "fail" if fails else "unclear" if under or sorted(sizes)[-2] < 20 else "pass"
    counts, ungrouped = (shares.Counts(a, a, a) for a in (counts, np.outer(counts.sum(1), [1, 0])))
    assert rule.judge(counts, np.ones(3, bool), ungrouped, 0.8).verdict == expected


@pytest.mark.parametrize(
    "cells", [(0, 500, 45, 5000), (105, 150, 300, 300), (499_000, 501_000, 10**6, 10**6)]
)
def test_fishers_test_is_scipys(cells):
    hits, other_hits, trials, other_trials = cells
    expected = stats.hypergeom.cdf(hits, trials + other_trials, hits + other_hits, trials)
    assert rule.fisher(*cells) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("rows", "k", "groups"), [(50, 2, 2), (200, 5, 2), (200, 5, 6)])
def test_false_fails_are_rare_and_a_ratio_of_a_half_seldom_passes(rows, k, groups):
    assert audits.verdict_shares(rows, 1.0, k, groups, 1000)["fail"] < 0.05
    assert audits.verdict_shares(rows, 0.5, k, groups, 300)["pass"] < 0.1


def test_selected_limits_the_rule_to_the_favorable_clusters():
    counts = [[900, 850], [100, 150]]
    assert examined(counts)["four_fifths"] == "fail"
    for selected in ("a", ["A"], " a"):
        found = examined(counts, selected=selected)
        assert (found["four_fifths"], found["selected"]) == ("pass", ["a"])
        assert found["selection_ratio"] == pytest.approx(850 / 900)
    assert examined(counts, [1.0, 0.0], selected=1)["four_fifths"] == "pass"
    assert examined(counts, selected="a,b")["four_fifths"] == "fail"
    with pytest.raises(InputError, match="No row is in a cluster 'hired'"):
        examined(counts, selected="hired")


@pytest.mark.parametrize("nowhere", [None, "", -1])
def test_rows_without_a_cluster_count_in_their_groups_total(nowhere):
    found = examined([[500, 150], [500, 150], [0, 700]], [0, 1, nowhere])
    assert (found["four_fifths"], found["set_aside"]) == ("fail", {"have no cluster": 700})
    assert found["selection_ratio"] == found["worst"]["ratio"] == pytest.approx(0.3)
    everyone = examined([[50, 50, 0], [50, 50, 0], [0, 0, 30]], [0, 1, nowhere])
    assert (everyone["four_fifths"], everyone["worst"]["group"]) == ("fail", "w")
    assert examined([[50, 50], [50, 50], [1, 0]], [0, 1, nowhere])["four_fifths"] == "pass"


def test_a_labelled_row_without_a_cluster_is_a_mistake():
    scores = metrics.audit([0, 0, 1, 1, -1, -1], [*"uvuvvv"], [0, 0, 1, 1, 0, 1])
    assert (scores["accuracy"], scores["equalized_odds"]) == (pytest.approx(4 / 6), 0.5)


def test_a_blank_confidence_affects_only_the_confidence_metrics():
    rows = table([[500, 150], [500, 850]])
    sure = np.random.default_rng(0).uniform(0.5, 1, len(rows))
    blank = np.where(rows.index >= 1300, np.nan, sure)
    whole, found = (
        metrics.examine(rows["segment"], rows["group"], confidence=c) for c in (sure, blank)
    )
    assert found["worst"] == whole["worst"] and found["four_fifths"] == "fail"
    alone = metrics.audit(rows["segment"][:1300], rows["group"][:1300], confidence=sure[:1300])
    assert found["confidence_difference"] == alone["confidence_difference"]


@pytest.mark.parametrize(
    ("ungrouped", "result"), [((300, 0), "unclear"), ((150, 150), "pass"), ((100, 0), "pass")]
)
def test_many_rows_without_a_group_must_fare_as_the_others_do(ungrouped, result):
    counts = np.column_stack([[[500, 500], [500, 500]], ungrouped])
    assert examined(counts, groups=["u", "v", None])["four_fifths"] == result


def test_a_column_that_marks_one_group_loses_no_row_beside_another_column():
    rows = table([[100, 20], [100, 180]], groups=[None, "yes"]).assign(sex=[*"fm"] * 200)
    found = metrics.examine(rows["segment"], rows[["sex", "group"]])
    assert (found["four_fifths"], found["set_aside"]) == ("fail", {})


@pytest.mark.parametrize("container", [pd.Series, np.array, list])
def test_spellings_of_a_group_are_one_group(container):
    spellings = ["men", "Non binary", "non binary ", "NONBINARY", "non\xa0binary"]
    rows = table([[500, 1, 1, 1, 1], [500, 4, 3, 3, 3]], groups=spellings)
    found = metrics.examine(rows["segment"], container(rows["group"].tolist()))
    assert {own["group"]: own["rows"] for own in found["groups"]} == {"Non binary": 17, "men": 1000}


def test_the_headline_names_small_groups_and_is_not_reassuring_over_their_ratio():
    even, short = (examined([[500, 500, n], [500, 500, 8 - n]]) for n in (4, 2))
    assert even["four_fifths"] == short["four_fifths"] == "pass"
    assert verdict.overall(even) == (
        "The four-fifths rule is met. “w” has under 20 rows, too few to be sure of.",
        "none",
    )
    headline, grade = verdict.overall(short)
    assert "“w”" in headline and "under the rule" in headline and "is met" not in headline
    assert grade == "unknown"


def test_a_pass_on_the_rows_kept_out_does_not_hide_a_ratio_under_the_rule_on_all():
    found = examined([[500, 500, 12], [500, 500, 28]])
    found["held_out"] = examined([[125, 125, 5], [125, 125, 5]])
    assert found["held_out"]["four_fifths"] == "pass"
    assert verdict.four_fifths(found).answer.startswith("Unclear, at a ratio of 0.60 (95% interval")


@pytest.mark.parametrize(
    ("asked", "first", "other"),
    [("confidence", "Equal confidence", "balance"), ("balance", "The four-fifths", "confidence")],
)
def test_the_verdict_leads_with_what_was_asked_for_and_keeps_to_it(asked, first, other):
    rows = table([[500, 150], [500, 850]])
    sure = np.random.default_rng(0).uniform(0.5, 0.7, len(rows)) + 0.2 * (rows["group"] == "u")
    found = metrics.examine(rows["segment"], rows["group"], rows.index % 2, confidence=sure)
    found["fit"] = {"fairness": asked, "reads_group": False, "is_table": True}
    text = report.text(found)
    assert text.startswith(first) and text.split("\n\n")[1].startswith(first)
    assert f"--fairness {other}" not in text


@pytest.mark.parametrize(
    ("counts", "flags", "status"),
    [
        ([[50, 48], [50, 52]], (), 0),
        ([[150, 105], [150, 195]], (), 1),
        ([[12, 3], [88, 97]], (), 3),
        ([[900, 850], [100, 150]], ("--selected", "a"), 0),
        ([[900, 850], [100, 150]], ("--selected", "c"), 2),
    ],
)
def test_the_status_of_a_check(run, tmp_path, counts, flags, status):
    table(counts).to_csv(path := tmp_path / "segments.csv", index=False)
    assert (
        run("audit", path, "--cluster=segment", "--sensitive=group", "--check", *flags)[0] == status
    )
