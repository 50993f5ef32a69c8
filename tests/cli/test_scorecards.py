"""Balanced segments: their rule, its explanation, its SQL, and a refit."""

import dataclasses
import html
import json

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import commands, fair, metrics
from tests.databases import ENGINES, by_sql

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

QUICK = {"balance": {"restarts": 2, "rounds": 15}}
DATES = {"joined": "DATE"}
ODD = 'the "boss\'s" pay'


def people(seed, n=4000):
    rng = np.random.default_rng(seed)
    is_male, is_old = rng.random((2, n)) < 0.5
    frame = pd.DataFrame(
        {"sex": np.where(is_male, "m", "f"), "band": np.where(is_old, "old", "young")}
    )
    frame[ODD] = (30 + 8 * is_male + 8 * rng.normal(size=n)).round(1)
    frame["hours"], frame["days"] = (
        rng.normal(30 + 4 * is_old, 6).round(),
        rng.normal(5, 1, n).round(2),
    )
    frame["minutes"] = 60 * frame["hours"] + rng.integers(60, size=n)
    frame["job"] = rng.choice(["cook's mate", 'a "nurse"', "Pilot", "?"], n)
    frame["joined"] = (
        pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(2000, size=n), "D")
    ).astype(str)
    frame.loc[:40, "days"], frame.loc[41:90, "hours"] = np.nan, -99
    return frame


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segments")
    people(0).to_csv(folder / "people.csv", index=False)
    how = {"sensitive": "sex,band", "fairness": "balance", "separately": True, "config": QUICK}
    commands.cluster(folder / "people.csv", 3, folder / "out", **how)
    return folder


def points_by_column(model, rows):
    """[n, columns, k] what each cell earns on the scorecard."""
    card = model.scorecard
    ends = np.cumsum([column.width for column in card.columns])[:-1]
    entries = np.split(model.prepare(rows), ends, 1)
    points = np.stack([x @ slopes for x, slopes in zip(entries, card.slopes, strict=True)], 1)
    return np.where(np.isnan(points), card.if_blank, points)


def test_each_attribute_is_balanced_on_new_rows_by_a_linear_rule(result):
    model, new = fair.load(result / "out"), people(1)
    clusters, card = fair.assign(model, new).argmax(1), model.scorecard
    for name in ("sex", "band"):
        assert metrics.examine(clusters, new[name])["four_fifths"] == "pass"
    points = card.base + points_by_column(model, new).sum(1)
    np.testing.assert_array_equal(points.argmax(1), clusters)
    findings = json.loads((result / "out/metrics.json").read_text())
    assert [*findings["separately"]] == ["sex", "band"]
    assert model.config["min_size"] == findings["fit"]["rows"] // 6  # Half of an even share.


def test_the_page_tells_who_was_moved_and_the_profiles_have_every_column(result):
    page = html.unescape((result / "out/report.html").read_text())
    assert "set with an estimate of each person's group" in page and "Who was moved" in page
    model, rows = fair.load(result / "out"), people(0)
    unpriced = dataclasses.replace(model.rule, prices=None)
    nearest = np.array(fair.apply(unpriced, model.prepare(rows))).argmax(1)
    clusters = fair.assign(model, rows).argmax(1)
    assert f"{np.bincount(clusters[clusters != nearest]).max():,} members" in page
    profiles = pd.read_csv(result / "out/profiles.csv")
    assert {*profiles["column"]} == {*rows} - {"sex", "band"}
    assert not any("hours" in name and "minutes" in name for name in profiles["name"])


def test_reasons_are_the_columns_of_the_largest_lead(result, run, tmp_path):
    flags = "--explain", "--out", tmp_path / "a.csv"
    assert run("predict", result / "out", result / "people.csv", *flags)[0] == 0
    reasons = pd.read_csv(tmp_path / "a.csv")["reason_1"]
    model = fair.load(result / "out")
    card = model.scorecard
    for reason, points in zip(reasons[:200], points_by_column(model, people(0)[:200]), strict=True):
        second, first = np.argsort(card.base + points.sum(0))[-2:]
        is_blank = (points == card.if_blank).all(1)
        leads = np.where(is_blank, 0, points[:, first] - points[:, second])
        assert reason == card.columns[leads.argmax()].name


@ENGINES
@pytest.mark.parametrize(
    "changes", [None, {"method": "kmeans"}, {"fairness": "balance", "use_group": True}]
)
def test_sql_gives_the_segments_of_predict(result, engine, changes, tmp_path):
    folder, new = result / "out", people(2, 600)
    if changes:
        folder, config = tmp_path / "other", QUICK if "fairness" in changes else {}
        commands.cluster(
            result / "people.csv", 3, folder, sensitive="sex,band", config=config, **changes
        )
    new.loc[100:150, "job"] = ["PILOT", "astronaut", None] * 17
    new.loc[160, ODD], new.loc[161:170, "joined"], new.loc[171:175, "joined"] = (
        1e12,
        None,
        "2020-02-29",
    )
    new.loc[200, [*new][2:]] = None
    new.to_csv(tmp_path / "new.csv", index=False)
    commands.predict(folder, tmp_path / "new.csv", tmp_path / "new_out.csv", allow_drift=True)
    query = commands.export(folder, sql=tmp_path / "rule.sql", table="my people")
    expected = pd.read_csv(tmp_path / "new_out.csv")["cluster"]
    assert expected.isna().sum() == 1 and expected.nunique() == 3
    np.testing.assert_array_equal(by_sql(engine, new, query, DATES), expected)


def test_sql_gives_no_cluster_where_sqlite_would_misread_a_cell(result):
    model, new = fair.load(result / "out"), people(2, 600)[100:140].astype({"days": object})
    new.loc[103:120, "days"], new.loc[121:, "joined"] = "not known", "2020/12/31"
    expected = fair.assign(model, new).argmax(1)[3:]
    new.loc[100, "joined"], new.loc[101, "days"], new.loc[102, "days"] = "12/31/2020", "4,5", "(4)"
    found = by_sql("sqlite", new, fair.to_sql(model, "my people"), DATES)
    np.testing.assert_array_equal(found, [np.nan, np.nan, np.nan, *expected])


@pytest.fixture(scope="module")
def adult_model(raw_dir):
    adult = pd.read_csv(raw_dir / "tables/adult.csv.gz", skipinitialspace=True)
    adult, config = adult.drop(columns="income"), {"k": 5, "fairness": "balance", **QUICK}
    return adult, fair.fit(jax.random.key(0), adult[:8000], "sex", config)


@ENGINES
def test_sql_on_adult(adult_model, engine):
    adult, model = adult_model
    found = by_sql(engine, adult, fair.to_sql(model, "my people"))
    np.testing.assert_array_equal(found, fair.assign(model, adult).argmax(1))


def test_a_model_that_is_no_scorecard_says_which_are(blob_model, refused, tmp_path):
    fair.save(blob_model, tmp_path / "model")
    refused(
        "--fairness balance, --method kmeans",
        "export",
        tmp_path / "model",
        "--sql",
        tmp_path / "a.sql",
    )


def test_a_refit_keeps_the_numbers_and_says_how_many_moved(result, tmp_path):
    people(3).to_csv(tmp_path / "next.csv", index=False)
    how = {"sensitive": "sex,band", "fairness": "balance", "separately": True, "config": QUICK}
    found = commands.cluster(
        tmp_path / "next.csv", 3, tmp_path / "out", like=result / "out", seed=5, **how
    )
    before, after = (
        fair.assign(fair.load(f / "out"), people(3)).argmax(1) for f in (result, tmp_path)
    )
    assert found["like"]["moved"] == np.sum(before != after) < 0.2 * len(after)


def test_a_ratio_that_no_rule_reaches_exits_1(run, tmp_path):
    sex = np.arange(400) % 2
    pd.DataFrame({"sex": sex, "a": 3.0 * sex}).to_csv(tmp_path / "a.csv", index=False)
    flags = "--k=2", "--sensitive=sex", "--fairness=balance", "--config.balance.restarts=2"
    status, printed, _ = run("cluster", tmp_path / "a.csv", *flags, "--out", tmp_path / "out")
    assert status == 1 and "not reached" in printed and (tmp_path / "out/model").exists()


def test_an_audit_of_each_attribute_fails_if_one_does(run, tmp_path):
    frame = people(0).assign(segment=lambda own: (own[ODD] > 34) * 1)
    frame.to_csv(tmp_path / "a.csv", index=False)
    flags = (
        "--cluster=segment",
        "--sensitive=band,sex",
        "--separately",
        "--check",
        "--out",
        tmp_path / "out",
    )
    status, printed, _ = run("audit", tmp_path / "a.csv", *flags)
    assert status == 1 and "By band: Pass" in printed and "By sex: Fail" in printed


@pytest.mark.parametrize("start", ["kmeans", "mixture"])
def test_a_refit_for_equal_confidence_keeps_the_numbers_too(blobs, start):
    x, groups, _ = blobs
    config = {"k": 3, "start": start}
    earlier = fair.fit(jax.random.key(0), x[:120], groups[:120], config)
    for seed in (1, 2, 3):
        later = fair.fit(jax.random.key(seed), x[120:], groups[120:], config, like=earlier)
        before, after = (fair.assign(model, x).argmax(1) for model in (earlier, later))
        np.testing.assert_array_equal(after, before)


def test_a_model_that_is_no_scorecard_has_reasons_too(blobs, quick):
    x, groups, labels = blobs
    noise = np.random.default_rng(0).normal(size=len(x))
    table = pd.DataFrame({"noise": noise, "a": x[:, 0], "b": x[:, 1], "c": x[:, 2]})
    model = fair.fit(jax.random.key(0), table, groups, quick)
    assert model.scorecard is None
    first = fair.reasons(model, table)[:, 0]
    # A row's own column usually leads, but a very low value in the runner-up's can too.
    assert np.mean(first == np.array([*"abc"])[labels]) > 0.95
    assert "noise" not in first
