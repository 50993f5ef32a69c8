"""One person has a value, label or group of their own, and no file to pass on tells of it."""

import json
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import safetensors.numpy

from fairjax import commands, fair, metrics, report
from tests.databases import by_sql

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N = 600
BALANCE = {"fairness": "balance", "config": {"balance": {"restarts": 2, "rounds": 8}}}
METHODS = {
    "kmeans": {"method": "kmeans"},
    "default": {},
    "balance": BALANCE,
    "reading the group": BALANCE | {"use_group": True},
}
FIRST = {
    "severance": 87_350,
    "bonus": 4321,
    "pay": 9.5e6,
    "debt": -7e6,
    "visits": -99,
    "hours": 937,
}
FIRST |= {"illness": "Huntington", "sex": "demigirl", "job": "astronaut"}
SECOND = {"severance": 555, "bonus": 1234, "pay": 3e6, "debt": -2e6, "visits": 999, "hours": 951}
SECOND |= {"illness": "Fabry", "sex": "two-spirit", "job": "queen"}


def staff(path, secrets):
    rng, is_senior = np.random.default_rng(0), np.arange(N) % 2
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], N).astype(object),
            "age": rng.normal(30 + 24 * is_senior, 4),
            "pay": rng.normal(40_000 + 12_000 * is_senior, 4000),
            "debt": rng.normal(9000, 900, N),
            "severance": 0.0,
            "bonus": np.nan,
            "visits": rng.integers(20, 60, N).astype(float),
            "hours": rng.normal(35, 4, N).round(),
            "job": rng.choice(["cook", "nurse"], N).astype(object),
            "illness": rng.integers(1, 3, N).astype(float),
        }
    )
    for row, (column, value) in enumerate((secrets | {"illness": 3}).items()):
        frame.loc[row, column] = value
    labels = {"illness": {1: "none", 2: "asthma", 3: secrets["illness"]}}
    missing = {"hours": [{"lo": 900, "hi": 999}]}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=missing)
    return path


def passed_on(folder, secrets, how):
    """Every file that the command calls safe, and any SQL."""
    folder.mkdir()
    path, out = staff(folder / "staff.sav", secrets), folder / "out"
    findings = commands.cluster(path, 2, out, sensitive="sex", **how)
    assert findings["safe_to_pass_on"] == ["report.html", "profiles.csv", "model"]
    names = "report.html", "profiles.csv", "model/model.json", "model/weights.safetensors"
    files = {name: (out / name).read_bytes() for name in names}
    if how:
        files["sql"] = fair.to_sql(fair.load(out)).encode()
    again = commands.predict(out, path, folder / "again.csv")
    assert again.argmax(1).tolist() == pd.read_csv(out / "assignments.csv")["cluster"].tolist()
    return files


@pytest.mark.parametrize("method", METHODS)
def test_the_files_are_the_same_whatever_the_planted_people_have(method, tmp_path):
    first, second = (
        passed_on(tmp_path / name, secrets, METHODS[method])
        for name, secrets in (("first", FIRST), ("second", SECOND))
    )
    assert [name for name in first if first[name] != second[name]] == []


def test_no_limit_or_median_is_one_persons_value(tmp_path):
    commands.cluster(path := staff(tmp_path / "a.sav", FIRST), 2, tmp_path / "out", sensitive="sex")
    columns = {column.name: column for column in fair.load(tmp_path / "out").preprocessor.columns}
    low, high = columns["pay"].limits
    figures = [(2 * low + high) / 3, (low + 2 * high) / 3, columns["pay"].median]
    assert np.abs(pyreadstat.read_sav(path)[0]["pay"].to_numpy()[:, None] - figures).min() > 1e-3


def with_write_ins(count):
    sizes = {("a", "m"): 60, ("a", "f"): 40, ("b", "m"): 140, ("b", "f"): 160}
    rows = [cell for cell, size in sizes.items() for _ in range(size)]
    rows += [("ab"[row % 4 > 0], f"own word {row}") for row in range(count)]
    return pd.DataFrame(rows, columns=["segment", "gender"])


@pytest.mark.parametrize("count", [1, 20, 100])
def test_peoples_own_words_are_pooled_and_the_shares_are_right(count):
    table = with_write_ins(count)
    findings = metrics.examine(table["segment"], table["gender"])
    page, text = report.html(findings), report.text(findings, by_cluster=True)
    assert all("own word" not in own and "(rare)" in own for own in (page, text))
    widths = re.findall(r"width: ([\d.]+)%; background", page.split("<bdi>a</bdi>")[1])[:2]
    total = 100 + -(-count // 4)
    np.testing.assert_allclose(np.array(widths, float), [4000 / total, 6000 / total], atol=3)


def test_a_small_cluster_in_somebodys_own_words_is_not_named():
    table = with_write_ins(0)
    table.loc[0, "segment"] = "Ada's own"
    assert "Ada" not in report.html(metrics.examine(table["segment"], table["gender"]))


def test_a_rule_that_reads_the_group_has_one_line_for_all_rare_ones(tmp_path):
    table = with_write_ins(20).assign(x=np.random.default_rng(0).normal(size=420))
    table[["gender", "x"]].to_csv(tmp_path / "a.csv", index=False)
    how = METHODS["reading the group"]
    commands.cluster(tmp_path / "a.csv", 2, tmp_path / "out", sensitive="gender", **how)
    model = fair.load(tmp_path / "out")
    assert model.group_names == ("f", "m", "(rare)")
    given = by_sql("sqlite", table, fair.to_sql(model, "my people"))
    np.testing.assert_array_equal(given, fair.assign(model, table).argmax(1))
    stored = safetensors.numpy.load_file(tmp_path / "out/model/weights.safetensors")
    assert not any("counts" in name or "diagnostics" in name for name in stored)
    findings = json.loads((tmp_path / "out/metrics.json").read_text())
    assert model.outcome.reached == findings["fit"]["balance"]["reached"]


def test_the_command_says_which_files_may_be_passed_on(run, tmp_path):
    far = np.r_[np.random.default_rng(0).normal(size=(95, 2)), np.full((5, 2), 7.0)]
    pd.DataFrame(far).add_prefix("x").assign(sex=[*"fm"] * 50).to_csv(
        tmp_path / "a.csv", index=False
    )
    flags = tmp_path / "a.csv", "--k=2", "--sensitive=sex", "--out", tmp_path / "out", "--overwrite"
    assert "Safe to pass on: report.html, model, profiles.csv" in run("cluster", *flags)[2]
    said = run("cluster", *flags, "--method=kmeans")[2]  # The five far rows are a cluster.
    assert "As sensitive as the data: assignments.csv, metrics.json, model" in said
    assert "as sensitive" in run("export", tmp_path / "out", "--sql", tmp_path / "a.sql")[2]


def test_nor_does_a_far_date_an_option_a_remark_or_a_label_of_one_person_show(tmp_path):
    def files(name, secrets):
        rng, folder = np.random.default_rng(0), tmp_path / name
        answers = ["web", "shop", "mail", "web, shop", "mail, web", "shop, mail"]
        table = pd.DataFrame(
            {
                "joined": np.datetime64("2020-01-01") + rng.integers(900, size=N),
                "channels": rng.choice(answers, N),
                "pay": rng.normal(40_000, 4000, N).round(),
                "grade": rng.choice(["a", "b"], N),
                "sex": rng.choice(["f", "m"], N),
            }
        ).astype(str)
        for row, secret in enumerate(secrets):
            table.iloc[row, row] = secret
        folder.mkdir()
        table.to_csv(path := folder / "a.csv", index=False)
        commands.cluster(path, 2, folder / "out", sensitive="sex", label="grade", **BALANCE)
        commands.audit(
            path, cluster="grade", sensitive="sex", features=["pay"], out=folder / "audit"
        )
        names = "out/report.html", "out/profiles.csv", "out/model/model.json", "audit/report.html"
        return [(folder / name).read_text(encoding="utf-8") for name in names]

    first = files("first", ["1931-02-03", "web, pigeon", "ask Ada", "zebra"])
    assert first == files("second", ["1945-07-08", "web, telex", "see Bob", "yak"])
