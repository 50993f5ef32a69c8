"""What an analyst does with clusters: outcomes, names, bands, proxies and a review."""

import contextlib
import dataclasses
import html
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairjax import commands, fair, metrics, report
from fairjax.fair.prediction import posteriors
from fairjax.report import outcomes
from tests.databases import ENGINES, by_sql, connect

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

CHURN = np.array([0.09, 0.28, 0.05])
QUICK = {"balance": {"restarts": 2, "rounds": 15}}


def customers(n=3000, apart=9.0, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(3, size=n)
    table = pd.DataFrame(apart * np.eye(3)[kinds] + rng.normal(size=(n, 3)), columns=[*"abc"])
    table["sex"] = rng.choice(["f", "m"], n)
    table["churn"] = np.where(rng.random(n) < CHURN[kinds], "yes", "no")
    table["spend"] = rng.normal(50 + 20 * kinds, 10)
    table["w"] = rng.uniform(0.5, 3, n)
    table["name"] = [f"person {row}" for row in range(n)]
    return table.round(3), kinds


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    customers()[0].to_csv(folder / "customers.csv", index=False)
    flags = {"sensitive": "sex", "outcome": "churn,spend", "weight": "w", "keep": "name"}
    flags |= {"method": "kmeans", "review": 200, "probabilities": True}
    commands.cluster(folder / "customers.csv", 3, folder / "out", **flags)
    return folder


@pytest.fixture
def result(fitted, tmp_path):
    return shutil.copytree(fitted / "out", tmp_path / "out")


def test_outcomes_are_weighted_means_and_never_features(result):
    assert [field.name for field in fair.load(result).schema.features] == [*"abc"]
    table = customers()[0].assign(cluster=pd.read_csv(result / "assignments.csv")["cluster"])
    lines = pd.read_csv(result / "outcomes.csv")
    assert [*lines][:6] == ["cluster", "column", "value", "estimate", "low", "high"]
    assert len(lines) == 3 * 3 * 3
    for line in lines.itertuples():
        is_in = (table["cluster"] == line.cluster) & (
            pd.isna(line.group) | (table["sex"] == line.group)
        )
        values = table[line.column] if pd.isna(line.value) else table[line.column] == line.value
        expected = np.average(values[is_in], weights=table["w"][is_in])
        assert line.estimate == pytest.approx(expected, abs=1e-3)
        assert line.low < line.estimate < line.high
    page = (result / "report.html").read_text("utf-8")
    headings = "overall ", "Who is in each cluster", "<h2>Outcomes", "Is it fair?", "All metrics"
    places = [page.index(heading, page.index("<body>")) for heading in headings]
    assert places == sorted(places)


def test_audit_and_python_give_the_same_outcomes(result, run, tmp_path):
    table = customers()[0].assign(cluster=pd.read_csv(result / "assignments.csv")["cluster"])
    table.to_csv(tmp_path / "scored.csv", index=False)
    flags = "--sensitive=sex", "--outcome=churn,spend", "--weight=w", "--out", tmp_path / "audit"
    status, said, _ = run("audit", tmp_path / "scored.csv", *flags)
    assert status == 0 and "churn: yes" in said
    assert (tmp_path / "audit" / "outcomes.csv").read_text() == (
        result / "outcomes.csv"
    ).read_text()
    findings = metrics.examine(table["cluster"], table["sex"])
    page = report.html(findings, table, "sex", clusters="cluster", outcomes=table["churn"])
    assert f"{(table['churn'] == 'yes').mean():.0%}" in page.split("For everyone it is")[1][:8]


@pytest.mark.parametrize("seed", range(3))
def test_where_classes_overlap_the_estimates_are_nearer_the_truth(seed, tmp_path):
    table, _ = customers(6000, apart=2.2, seed=seed)
    table[[*"abc", "spend"]].to_csv(tmp_path / "people.csv", index=False)
    findings = commands.cluster(tmp_path / "people.csv", 3, tmp_path / "out", outcome="spend")
    lines = pd.read_csv(tmp_path / "out" / "outcomes.csv").sort_values("estimate")
    error, plain_error = (
        np.abs(lines[name] - [50, 70, 90]).max() for name in ("estimate", "as_assigned")
    )
    assert error < plain_error / 2
    assert findings["four_fifths"] is None and "No fairness was checked" in report.text(findings)
    assert "No fairness was checked" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_posteriors_follow_the_clusters_when_they_are_renumbered():
    table = customers(900, apart=4)[0][[*"abc", "sex"]]
    model = fair.fit(jax.random.key(0), table, "sex", {"k": 3})
    model = dataclasses.replace(model, rule=model.rule.reordered(np.array([2, 0, 1])))
    assert np.mean(posteriors(model, table).argmax(1) == fair.assign(model, table).argmax(1)) > 0.98


@given(arrays(int, (3, 3, 3), elements=st.sampled_from([0, 1, 4, 9, 10, 12, 40, 300])))
def test_no_subtraction_leaves_a_small_count(counts):
    hidden = outcomes._withheld(counts)
    by_cluster = counts.sum(1)
    assert hidden.cells[counts < 10].all() and hidden.clusters[by_cluster < 10].all()

    def is_safe(parts, are_hidden, axis, has_total=True):
        rest = (parts * are_hidden).sum(axis)
        return (~np.asarray(has_total) | (rest == 0) | (rest >= 10) | are_hidden.all(axis)).all()

    assert is_safe(counts, hidden.cells, 1, ~hidden.clusters) and is_safe(counts, hidden.cells, 2)
    assert is_safe(by_cluster, hidden.clusters, 0, ~hidden.overall)
    assert is_safe(by_cluster, hidden.clusters, 1)
    assert hidden.cells.all(1)[hidden.clusters].all()


def test_a_few_peoples_outcome_is_not_passed_on(run, tmp_path):
    table = pd.DataFrame({"cluster": np.arange(400) % 2, "sex": np.repeat(["f", "m"], 200)})
    table["illness"] = np.where(np.arange(400) % 3, "none", "cold")
    table.loc[:2, "illness"] = "leprosy"
    table["debt"] = np.where(np.arange(400) == 7, 9e9, np.arange(400) % 17)
    table.to_csv(tmp_path / "people.csv", index=False)
    flags = "--sensitive=sex", "--outcome=illness,debt", "--out", tmp_path / "out"
    assert run("audit", tmp_path / "people.csv", *flags)[0] == 0
    files = (tmp_path / "out" / name for name in ("outcomes.csv", "report.html"))
    assert not any("leprosy" in file.read_text("utf-8") for file in files)
    lines = pd.read_csv(tmp_path / "out" / "outcomes.csv")
    assert lines["estimate"][lines["column"] == "debt"].max() < 10
    assert lines["estimate"][lines["value"].isin(["(rare)", "cold"])].isna().all()


def test_names_reach_every_file_and_survive_a_refit(result, fitted, run, refused, tmp_path):
    odd = '=<b>it\'s "big", é'
    before = {
        name: (result / name).read_text("utf-8") for name in ("assignments.csv", "report.html")
    }
    assert run("name", result, "0=Loyal", f"2={odd}")[0] == 0
    refused("no cluster 3", "name", result, "3=Other")
    refused("Two clusters", "name", result, "1=Loyal")
    refused("0=Loyal", "name", result, "Loyal")

    page = (result / "report.html").read_text("utf-8")
    assert "Loyal" in page and html.escape(odd) in page and odd not in page
    assigned = pd.read_csv(result / "assignments.csv", keep_default_na=False)
    assert assigned["name"].tolist() == [["Loyal", "", f"'{odd}"][c] for c in assigned["cluster"]]
    assert assigned["kept_name"][5] == "person 5"
    data = fitted / "customers.csv"
    run("predict", result, data, "--keep=name", "--probabilities", "--out", tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text("utf-8") == (result / "assignments.csv").read_text(
        "utf-8"
    )

    run("cluster", data, "--k=3", "--method=kmeans", "--like", result, "--out", tmp_path / "refit")
    assert fair.load(tmp_path / "refit").names == ("Loyal", "", odd)
    assert "Loyal" in (tmp_path / "refit" / "report.html").read_text("utf-8")

    run("name", result, "0=", "2=")
    assert (result / "report.html").read_text("utf-8") == before["report.html"]
    assert (result / "assignments.csv").read_text() == before["assignments.csv"].replace(
        ",name", ",kept_name"
    )
    assert run("cluster", data, "--k=2", "--features=a", "--out", result, "--overwrite")[0] == 0


def test_naming_leaves_an_edited_file_alone(result, run):
    edited = (result / "assignments.csv").read_text() + "my notes\n"
    (result / "assignments.csv").write_text(edited)
    assert "has been edited" in run("name", result, "0=Loyal")[2]
    assert (result / "assignments.csv").read_text() == edited and fair.load(result).names[
        0
    ] == "Loyal"


@ENGINES
def test_the_sql_has_the_names(engine, result):
    query = fair.to_sql(fair.load(result).named({0: "it's \\ 100%", 1: "é"}))
    with contextlib.closing(connect(engine)) as database:
        cursor = database.cursor()
        cursor.execute("CREATE TEMP TABLE people (a REAL, b REAL, c REAL)")
        cursor.execute("INSERT INTO people VALUES (9, 0, 0), (0, 9, 0), (0, 0, 9)")
        cursor.execute(query)
        assert {row[3:] for row in cursor.fetchall()} == {(0, "it's \\ 100%"), (1, "é"), (2, None)}


def test_a_review_comes_back_as_each_groups_error_rate(result, run, refused, tmp_path):
    table, kinds = customers()
    sample = pd.read_csv(result / "review.csv")
    assert [*sample] == ["row", "cluster", "sex", "name", "weight", "label"]
    assert sample["sex"].tolist() == table["sex"][sample["row"]].tolist()
    assert sample["weight"].sum() == pytest.approx(3000, rel=0.1) and len(sample) == 200
    refused("no labels yet", "audit", result / "review.csv", "--sensitive=sex")

    is_wrong = (sample["sex"] == "f") & (sample.index % 3 == 0)
    sample["label"] = np.array(["x", "y", "z"])[(kinds[sample["row"]] + is_wrong) % 3]
    sample.to_csv(tmp_path / "labelled.csv", index=False)
    errors = json.loads(run("audit", tmp_path / "labelled.csv", "--sensitive=sex", "--json")[1])[
        "errors"
    ]
    women = sample["sex"] == "f"
    expected = np.average(is_wrong[women], weights=sample["weight"][women])
    assert [group["rate"] for group in errors["groups"]] == pytest.approx([expected, 0])
    assert (
        "Equal errors: A real gap" in run("audit", tmp_path / "labelled.csv", "--sensitive=sex")[1]
    )


def test_a_number_is_a_group_only_in_bands(run, refused, tmp_path):
    table = customers(600)[0][[*"abc"]].assign(age=np.arange(600) % 60 + 18)
    table.to_csv(path := tmp_path / "people.csv", index=False)
    command = "cluster", path, "--k=3", "--out", tmp_path / "out"
    refused("--bands age=", *command, "--sensitive=age")
    refused("rising numbers", *command, "--bands=age=65,40")
    refused("needs groups", *command, "--fairness=balance")
    refused("Give at least 9", *command, "--bands=age=40,65", "--review=8")
    assert run(*command, "--sensitive=age", "--bands=age=40,65")[0] == 0
    groups = json.loads((tmp_path / "out" / "metrics.json").read_text())["groups"]
    sizes = [(group["group"], group["rows"]) for group in groups]
    assert sizes == [("under 40", 220), ("40 to under 65", 250), ("65 and over", 130)]


@pytest.mark.parametrize(
    "categories",
    [
        {"M": "Male", "Man": "Male", "Male": "Male", "F": "Female"},
        [{"value": ["M", "Man", "Male"], "label": "Male"}, {"value": "F", "label": "Female"}],
    ],
)
def test_a_schema_merges_spellings_of_a_group(categories, tmp_path):
    table = pd.DataFrame({"cluster": np.arange(200) % 3, "sex": ["M", "Male", "Man", "F"] * 50})
    table.to_csv(tmp_path / "people.csv", index=False)
    schema = {"fields": [{"name": "sex", "role": "group", "categories": categories}]}
    groups = commands.audit(tmp_path / "people.csv", schema=schema)["groups"]
    assert {group["group"]: group["rows"] for group in groups} == {"Female": 50, "Male": 150}


def test_the_page_has_the_files_questions_and_shares_of_those_asked(tmp_path):
    rng = np.random.default_rng(0)
    kinds = np.arange(800) % 2
    table = pd.DataFrame({"q1": 1 + 3 * kinds + rng.integers(2, size=800), "cluster": kinds})
    table["q2"] = np.where(kinds & (np.arange(800) % 8 != 1), "car", "bus")
    table.loc[400:, "q2"] = ""
    table["sex"] = rng.choice(["f", "m"], 800)
    scale = dict(
        enumerate(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"], 1)
    )
    labels = {"column_labels": {"q1": "I like crowds", "q2": "How do you commute?"}}
    pyreadstat.write_sav(table, tmp_path / "s.sav", variable_value_labels={"q1": scale}, **labels)
    commands.audit(tmp_path / "s.sav", sensitive="sex", features="q1,q2", out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "high on “I like crowds”" in page
    assert "How do you commute?: car</bdi></th><td><b>75%" in page


@pytest.fixture(scope="module")
def curved(tmp_path_factory):
    """A group that lies at both ends of a number, and so in no straight line."""
    rng = np.random.default_rng(0)
    is_minor = rng.random(5000) < 0.3
    pay = np.where(is_minor, rng.choice([-1.6, 1.6], 5000), 0) + rng.normal(0, 0.7, 5000)
    table = pd.DataFrame(
        {"pay": (50 + 10 * pay).round(), "hours": rng.normal(30, 5, 5000).round(1)}
    )
    table["group"] = np.where(is_minor, "few", "many")
    table.loc[:60, "pay"] = np.nan
    folder = tmp_path_factory.mktemp("curved")
    table.to_csv(folder / "people.csv", index=False)
    flags = {"sensitive": "group", "fairness": "balance", "config": QUICK}
    return (
        table,
        folder / "out",
        commands.cluster(folder / "people.csv", 3, folder / "out", **flags),
    )


def test_bands_reach_the_ratio_and_the_proxy_is_named(curved):
    _, out, findings = curved
    assert findings["held_out"]["selection_ratio"] > 0.8
    card = fair.load(out).scorecard
    assert card.steps_of(0) and not card.steps_of(1)
    assert [column["column"] for column in findings["proxies"][0]["columns"]] == ["pay"]
    page = (out / "report.html").read_text("utf-8")
    assert "pay</bdi> <mark>proxy" in page and "or over" in page


@ENGINES
def test_the_sql_of_bands_is_the_model(engine, curved):
    table, out, _ = curved
    model = fair.load(out)
    clusters = by_sql(engine, table[:600], fair.to_sql(model, "my people"))
    np.testing.assert_array_equal(clusters, fair.assign(model, table[:600]).argmax(1))
