"""Private segments: their sensitivity by replay, their account, and their folder."""

import json
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairjax import fair, hierarchy, metrics, report, segments
from fairjax.errors import FairjaxError, InputError
from fairjax.estimators import PrivateSegments
from fairjax.privacy import gaussian, noise
from fairjax.segments import api, queries, reading, verdict
from tests.databases import by_sql

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
SCHEMA = {
    "fields": [
        {"name": "age", "type": "number", "constraints": {"minimum": 0, "maximum": 100}},
        {"name": "pay", "type": "number", "constraints": {"minimum": 0, "maximum": 1e6}},
        {
            "name": "joined",
            "type": "date",
            "constraints": {"minimum": "2000-01-01", "maximum": "2030-01-01"},
        },
        {"name": "job", "type": "string", "constraints": {"enum": ["cook", "nurse", "=pilot"]}},
        {
            "name": "team",
            "type": "string",
            "constraints": {"enum": ["a", "b", "c"]},
            "role": "group",
        },
    ]
}
PUBLIC = reading.public_of(SCHEMA)


def people(seed, n=16_000):
    rng = np.random.default_rng(seed)
    team, kind = rng.integers(3, size=(2, n))
    days = pd.to_timedelta(rng.integers(3000, size=n), "D")
    return pd.DataFrame(
        {
            "age": rng.normal(25 + 15 * kind + 5 * team, 6).round(),
            "pay": rng.normal(30_000 + 9000 * team, 9000).round(),
            "joined": (pd.Timestamp("2010-01-01") + days).astype(str),
            "job": np.array(["cook", "nurse", "=pilot"])[kind],
            "team": np.array(["a", "b", "c"])[team],
        }
    )


class Query(NamedTuple):
    true_sum: np.ndarray
    sensitivity: float
    reply: tuple
    share: float


def transcript(frame, epsilon, replayed=None):
    """Each query's true sum, its stated sensitivity and its answer; and the release."""
    source = gaussian.Simulated(KEY, epsilon, 1e-6)
    asked = []

    def answer(chunks, sensitivity, share):
        reply = replayed[len(asked)].reply if replayed else source(chunks, sensitivity, share)
        asked.append(Query(np.asarray(chunks).sum(0, np.int64), float(sensitivity), reply, share))
        return reply

    return asked, api.release(
        KEY, api.private_values(frame, PUBLIC, None, False), PUBLIC, 3, answer
    )


WORST = [
    {"age": 1e300, "pay": 1e300, "joined": "2999-01-01", "job": "spy", "team": "a"},
    {"age": -5, "pay": 0, "joined": "1900-01-01T00:00+09:00", "job": "cook", "team": "c"},
    {"age": "old", "pay": "1,5", "joined": "13/01/2020", "job": None, "team": "nobody's"},
    {"age": 44, "pay": 60_000, "joined": "2014-01-01", "job": "NURSE", "team": "b"},
]


def longest_change(row, epsilon):
    """The most that a row moves any sum, over that query's sensitivity."""
    frame = people(0)
    asked, released = transcript(frame, epsilon)
    again, same = transcript(pd.concat([pd.DataFrame([row]), frame]), epsilon, asked)
    jax.tree.map(np.testing.assert_array_equal, same, released)
    assert [query.sensitivity for query in again] == [query.sensitivity for query in asked]
    assert sum(query.share for query in asked) == pytest.approx(1)
    return max(
        np.linalg.norm(a.true_sum - b.true_sum) / a.sensitivity
        for a, b in zip(asked, again, strict=True)
    )


@pytest.mark.parametrize("epsilon", [0.01, 2.0])
@pytest.mark.parametrize("row", WORST)
def test_every_query_keeps_its_sensitivity_and_the_same_answers_give_the_same_release(row, epsilon):
    assert 0.9 < longest_change(row, epsilon) <= 1


def test_the_replay_catches_a_row_that_is_not_clipped(monkeypatch):
    unclipped = queries.sums
    monkeypatch.setattr(queries, "sums", lambda *arguments: unclipped(*arguments[:-1], 60.0))
    assert longest_change(WORST[0], 2.0) > 2


def test_the_account_holds_delta_and_refuses_to_overspend():
    account = gaussian.Secure(1.0, 1e-6)
    assert 1 <= (2 * account.rho) ** -0.5 / noise.gaussian_deviation(1.0, 1e-6) < 1.1
    noisy, deviation = account(np.full((2, 4000), 5, np.int32), 3, 0.6)
    assert deviation == pytest.approx(3 / np.sqrt(1.2 * account.rho), rel=1e-5)
    assert (
        not (noisy % 1).any()
        and stats.kstest(noisy + np.linspace(-0.5, 0.5, 4000), "norm", (10, deviation)).pvalue
        > 1e-6
    )
    with pytest.raises(FairjaxError, match="more than their privacy budget"):
        account(np.zeros((1, 1), np.int32), 1, 0.41)


def test_three_groups_are_balanced_on_new_rows_and_the_model_is_the_released_rule():
    publication = segments.simulate(KEY, people(0), SCHEMA, 3, 2.0, 1e-6)
    new = people(1)
    assert (
        metrics.audit(fair.assign(publication.model, new).argmax(1), new["team"])["selection_ratio"]
        > 0.8
    )
    sizes = np.bincount(fair.assign(publication.model, people(0)).argmax(1))
    np.testing.assert_allclose(sizes, publication.sizes, atol=100)
    assert (
        verdict.findings(publication)["four_fifths"] == "pass"
        and not publication.privacy["private"]
    )


def test_a_simulation_vmaps_over_keys_and_epsilons():
    schema = {"fields": SCHEMA["fields"][:1]}

    def deviation(key, epsilon):
        return segments.simulate_arrays(key, people(0), schema, 2, epsilon, 1e-6).count_deviation

    deviations = jax.vmap(deviation)(jax.random.split(KEY), np.array([0.5, 4.0]))
    np.testing.assert_allclose(deviations, [deviation(KEY, 0.5), deviation(KEY, 4.0)], rtol=0.01)


@pytest.fixture
def publish(run, tmp_path):
    people(0).to_csv(tmp_path / "people.csv", index=False, sep=";")
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    files = tmp_path / "people.csv", "--schema", tmp_path / "schema.json", "--out", tmp_path / "out"
    return "publish", *files, "--k=3", "--delta=1e-6"


def test_the_folder_is_whole_and_charged_and_predicts(publish, run, tmp_path):
    hierarchy.Budget.open(tmp_path / "budget.json", 2.01, 2e-6)
    assert run(*publish, "--epsilon=2", "--budget", tmp_path / "budget.json")[0] == 0
    tree = hierarchy.load(tmp_path / "out")
    account = hierarchy.Budget(tmp_path / "budget.json").statement()
    assert (tree.privacy["private"], tree.privacy["unit"], len(tree.nodes)) == (True, "row", 3)
    assert (
        account.spent == (2, 1e-6) and account.releases[0].release_id == tree.privacy["release_id"]
    )
    assert "'=pilot" in (tmp_path / "out/profiles.csv").read_text()
    assert (
        run("predict", tmp_path / "out", tmp_path / "people.csv", "--out", tmp_path / "a.csv")[0]
        == 0
    )
    assert run("export", tmp_path / "out", "--sql", tmp_path / "a.sql")[0] == 0
    assert run(*publish, "--epsilon=1", "--overwrite", "--budget", tmp_path / "budget.json")[0] == 2
    status, printed, _ = run(*publish, "--epsilon=0.002", "--overwrite")
    assert status == 0 and printed.startswith("This ε is too small")
    assert "too small for this table" in (tmp_path / "out/report.html").read_text()


def test_an_inferred_schema_is_refused_until_it_is_marked_public(publish, run, refused, tmp_path):
    (tmp_path / "schema.json").unlink()
    run("schema", tmp_path / "people.csv", "--sensitive=team", "--out", tmp_path / "schema.json")
    refused('set "public": true', *publish, "--epsilon=1")
    marked = json.loads((tmp_path / "schema.json").read_text()) | {"public": True}
    assert reading.public_of(marked).group_names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("line", "cause"),
    [('1;2;2020-01-01;"cook;a\n1;2;2020-01-01;cook";a\n', "spans lines"), ("1;2\n", "fewer cells")],
)
def test_a_line_that_could_change_others_is_refused(publish, refused, tmp_path, line, cause):
    with (tmp_path / "people.csv").open("a") as file:
        file.write(line)
    refused(cause, *publish, "--epsilon=1")


def test_a_schema_must_have_bounds_and_categories():
    for field, cause in (
        ({"type": "number"}, "public bounds for 'a'"),
        ({}, "list the values of 'a'"),
    ):
        with pytest.raises(InputError, match=cause):
            segments.publish({"a": [1]}, {"fields": [{"name": "a", **field}]}, 2, 1.0, 1e-6)


def test_the_estimator_takes_even_a_few_rows_and_keeps_nothing_of_one():
    estimator = PrivateSegments(3, schema=SCHEMA).fit(people(0)[:3])
    assert estimator.predict(people(1)[:5]).shape == (5,) and not hasattr(estimator, "labels_")
    assert verdict.findings(estimator.publication_)["is_mostly_noise"]


def test_a_parquet_file_gives_the_rows_of_its_csv(tmp_path):
    frame = people(0, 200)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.astype({"joined": "datetime64[s]", "job": "category"}).to_parquet(tmp_path / "b")
    rows = (
        reading.rows_of(reading.read(reading.open_rows(tmp_path / n, PUBLIC), PUBLIC), PUBLIC)
        for n in ("a.csv", "b")
    )
    jax.tree.map(np.testing.assert_array_equal, *rows)


def test_a_table_of_categories_alone_is_published_and_saved(tmp_path):
    frame = people(0).assign(cooks=lambda table: table["job"] == "cook")
    schema = {"fields": [SCHEMA["fields"][3], {"name": "cooks", "type": "boolean"}]}
    segments.save(segments.simulate(KEY, frame, schema, 3, 2.0, 1e-6), tmp_path / "out")
    clusters = fair.assign(fair.load(tmp_path / "out"), frame).argmax(1)
    assert metrics.audit(clusters, frame["team"], frame["job"])["accuracy"] == 1


@pytest.mark.parametrize("is_balanced", [False, True])
def test_the_report_of_a_release_says_what_it_optimized(is_balanced, tmp_path):
    schema = SCHEMA if is_balanced else {"fields": SCHEMA["fields"][:-1]}
    segments.save(segments.simulate(KEY, people(0), schema, 3, 2.0, 1e-6), tmp_path / "out")
    model = fair.load(tmp_path / "out")
    new = people(1, 600)
    page = report.html(fair.examine(model, new, "team"), new, "team", model=model)
    assert ("optimized for balance" in page) == is_balanced
    assert ("No notion of fairness was optimized" in page) != is_balanced


def test_a_blank_is_left_out_of_a_release_and_of_its_sql():
    rng = np.random.default_rng(0)
    types = rng.choice(3, 16_000, p=[0.5, 0.3, 0.2])
    answers = 3 + 3 * np.eye(3)[types][:, np.arange(9) % 3] + rng.normal(size=(16_000, 9))
    table = pd.DataFrame(answers.round(1)).add_prefix("q")
    table.loc[::2, "q3":] = np.nan
    bounds = {"type": "number", "constraints": {"minimum": -2, "maximum": 11}}
    schema = {"fields": [{"name": name, **bounds} for name in table]}
    model = segments.simulate(KEY, table, schema, 3, 4.0, 1e-6).model
    probs = fair.assign(model, table)
    clusters = probs.argmax(1)
    assert metrics.audit(clusters[::2], np.arange(8000) % 2, types[::2])["accuracy"] > 0.95
    assert probs[::2].max(1).mean() < probs[1::2].max(1).mean()
    given = by_sql("sqlite", table[:500], fair.to_sql(model, "my people"))
    np.testing.assert_array_equal(given, clusters[:500])
