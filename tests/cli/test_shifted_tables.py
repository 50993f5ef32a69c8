"""The default on tables whose groups' measurements are shifted, and on those where they are not."""

import html
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics, sweeps
from fairjax.cli import configs
from fairjax.datasets import table_sets
from fairjax.errors import InputError
from fairjax.experiments import datasets, training

SURVEY = table_sets.made_up_survey(600)
PEOPLE = pd.DataFrame(SURVEY.x, columns=table_sets.PASTIMES).assign(
    age=SURVEY.groups, kind=SURVEY.labels
)
SMALL = {"k": 4, "steps": 20, "batch_size": 64}
KEY = jax.random.key(0)


@pytest.fixture
def cluster(run, tmp_path):
    """Clusters half of the people, and returns what was said and the report."""

    def cluster(*flags, people=PEOPLE):
        people[:300].to_csv(tmp_path / "old.csv", index=False)
        people[300:].drop(columns="age").to_csv(tmp_path / "new.csv", index=False)
        flags += ("--sensitive=age", "--label=kind")
        status, _, said = run(
            "cluster", tmp_path / "old.csv", "--k=4", "--out", tmp_path / "out", *flags
        )
        assert status == 0, said
        return said, html.unescape((tmp_path / "out/report.html").read_text(encoding="utf-8"))

    return cluster


def test_the_default_aligns_says_why_and_predicts_without_the_group(cluster, run, tmp_path):
    said, page = cluster()
    for text in (said, page):
        assert "are shifted against each other" in text and "does not read a row's group" in text
    assert "<strong>Not judged</strong>" in page and "Equal confidence shows no gap" in page
    assert "<th>without the group</th><th>with the group</th>" in page
    assert "accuracy for <bdi>65 and over" in page

    clusters = pd.read_csv(tmp_path / "out/assignments.csv")["cluster"]
    shares = pd.crosstab(clusters, PEOPLE["age"][:300], normalize="columns")
    mixes = page.partition("estimated class mix")[2]
    for number, younger, older in shares[["under 65", "65 and over"]].itertuples():
        assert f'"{number}"></bdi></th><td>{younger:.1%}</td><td>{older:.1%}</td>' in mixes

    assert (
        run("predict", tmp_path / "out", tmp_path / "new.csv", "--out", tmp_path / "p.csv")[0] == 0
    )
    found = pd.read_csv(tmp_path / "p.csv")["cluster"]
    findings = metrics.examine(found, SURVEY.groups[300:], SURVEY.labels[300:])
    assert min(group["accuracy"] for group in findings["groups"]) > 0.93
    assert fair.load(tmp_path / "out").choice in said


def test_a_model_that_may_use_the_group_asks_for_it(cluster, run, tmp_path):
    assert "<th>with the group</th><th>without the group</th>" in cluster("--use-group")[1]
    status, _, said = run(
        "predict", tmp_path / "out", tmp_path / "new.csv", "--out", tmp_path / "p.csv"
    )
    assert status == 2 and "no column 'age'" in said and "without --use-group" in said

    model, x = fair.load(tmp_path / "out"), PEOPLE.drop(columns=["age", "kind"])
    with pytest.raises(InputError, match="train without --use-group"):
        fair.assign(model, x)
    probs = fair.assign(model, x, SURVEY.groups)
    assert np.abs(probs - fair.assign(model, x, SURVEY.groups[::-1])).max() > 0.1
    np.testing.assert_allclose(
        fair.assign(model, x[7:8], SURVEY.groups[7:8]), probs[7:8], atol=1e-5
    )


def test_groups_that_are_alike_are_not_said_to_be_aligned(cluster, tmp_path):
    alike = PEOPLE.assign(age=SURVEY.groups[::-1])
    for text in cluster(people=alike):
        assert "were aligned" not in text
    assert not fair.load(tmp_path / "out").info.is_aligned


def test_the_choice_can_be_overruled_but_not_for_pixels():
    model = fair.fit(KEY, SURVEY.x, SURVEY.groups, SMALL | {"align_groups": False})
    scores = metrics.audit(fair.assign(model, SURVEY.x), SURVEY.groups, SURVEY.labels)
    assert scores["equalized_odds"] > 0.5 and not model.info.is_aligned
    settings = SMALL | {"encoder": "residual", "start": "mixture"}
    with pytest.raises(InputError, match="A mixture needs a table or vectors"):
        fair.fit(KEY, np.random.default_rng(0).random((600, 8, 8)), SURVEY.groups, settings)


def test_a_column_of_embeddings_takes_the_same_path():
    vectors = SURVEY.x @ np.random.default_rng(0).normal(size=(5, 96))
    table = pd.DataFrame({"text": list(vectors), "age": SURVEY.groups})
    probs = fair.assign(fair.fit(KEY, table, "age", SMALL), table[["text"]])
    assert metrics.audit(probs, SURVEY.groups, SURVEY.labels)["accuracy"] > 0.95


def test_a_vmapped_trial_aligns_as_a_fit_does():
    sweep = sweeps.fair_clustering(
        SURVEY.x, SURVEY.groups, SMALL, sweeps.plan({"sinkhorn_weight": (0.5, 1.0)})
    )
    assert sweep.config.align_groups
    alone = fair.fit(KEY, SURVEY.x, SURVEY.groups, sweep.config)
    np.testing.assert_allclose(*(fair.assign(m, SURVEY.x) for m in (alone, sweep.model)), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "accuracy", "odds"), [("peterson_barney", 0.76, 0.16), ("spoken_digits", 0.92, 0.16)]
)
def test_voices_are_told_apart_in_every_group(name, accuracy, odds, raw_dir):
    config = configs.load(Path(__file__).parents[2] / "configs" / f"{name}.py")
    train, _, test = datasets.load(config)
    scores = training.score(fair.fit(KEY, train.x, train.groups, config), test)
    assert scores["accuracy"] > accuracy and scores["equalized_odds"] < odds


def test_missing_voices_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRJAX_RAW_DIR", str(tmp_path))
    with pytest.raises(InputError, match=r"Put spoken_digits\.csv in \$FAIRJAX_RAW_DIR/voices"):
        datasets.whole(datasets.default_config("spoken_digits"))
