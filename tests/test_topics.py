"""Private topics: each query's sensitivity, the whole mechanism on neighbors, and the command."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairjax import fair, hierarchy, metrics, segments
from fairjax.privacy import gaussian
from fairjax.segments.topics import queries, search
from tests import sentences as made_up

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

TERMS = "--k=3", "--epsilon=8", "--delta=1e-6"


def blobs(n, k=4, width=12, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % k
    return 4 * np.eye(width)[labels] + rng.normal(size=(n, width)) / 2 + 1, labels


@given(arrays(float, (4, 6), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_no_vector_is_longer_than_the_bound(vectors):
    rows = queries.on_sphere(vectors).astype(np.int64)
    assert (np.square(rows).sum(1) <= queries.LENGTH**2).all()


class Replay:
    """Gives the answers of one run again, and keeps the true totals of the run that it is in."""

    def __init__(self, answers=None):
        self.noise = gaussian.Simulated(jax.random.key(0), 4.0, 1e-6)
        self.rho = self.noise.rho
        self.replayed = answers and iter(answers)
        self.answers, self.asked = [], []

    def __call__(self, chunks, sensitivity, share):
        assert chunks.dtype == np.int64
        self.asked.append((chunks.sum(0), sensitivity, share))
        fresh = None if self.replayed else self.noise(chunks, sensitivity, share)
        self.answers.append(fresh or next(self.replayed))
        return self.answers[-1]


@pytest.mark.parametrize(
    "extra",
    [np.zeros(12), np.full(12, 1e300), -np.eye(12)[0], np.full(12, -1e-300), blobs(1)[0][0]],
)
def test_one_more_row_moves_no_query_past_its_sensitivity_and_nothing_else(extra):
    x = blobs(500)[0]
    first = Replay()
    released = search.release(np.random.default_rng(0), x, 4, first)
    second = Replay(first.answers)
    again = search.release(np.random.default_rng(0), np.insert(x, 7, extra, 0), 4, second)

    jax.tree.map(np.testing.assert_array_equal, released, again)
    assert 0.999 < sum(share for *_, share in first.asked) <= 1
    used = []
    for (total, *terms), (other_total, *other_terms) in zip(first.asked, second.asked, strict=True):
        assert terms == other_terms
        used.append(np.linalg.norm((other_total - total).astype(float)) / terms[0])
    assert 0.9 < max(used) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_clear_topics_are_found_with_their_sizes(seed):
    x, labels = blobs(4000, seed=seed)
    topics = segments.simulate_topics(jax.random.key(seed), x, 4, 4.0, 1e-6, vector="v")
    clusters = fair.assign(topics.model, {"v": [*x]}).argmax(1)
    assert metrics.audit(clusters, None, labels)["accuracy"] > 0.98
    error = np.abs(topics.sizes - np.bincount(clusters))
    assert error.max() < 4 * topics.released.size_deviation + 5
    assert not topics.privacy["private"]


@pytest.fixture
def tickets(tmp_path):
    texts, labels = made_up.texts(1500)
    table = pd.DataFrame({"customer_id": np.arange(1500) // 2 + 1000, "ticket": texts})
    table.loc[3, "ticket"] = "zanzibar"
    table.to_csv(tmp_path / "tickets.csv", index=False)
    return tmp_path / "tickets.csv", labels


def test_texts_are_published_by_person_from_a_budget(
    tickets, encoder_folder, run, refused, tmp_path
):
    path, labels = tickets
    out, budget = tmp_path / "out", tmp_path / "budget.json"
    run("budget", budget, "--total=10", "--delta=1e-5")
    command = "publish", path, "--text=ticket", "--text-encoder", encoder_folder, *TERMS
    command += "--budget", budget, "--out", out
    refused("--person", *command)
    assert hierarchy.Budget(budget).statement().releases == ()
    assert run(*command, "--person=customer_id")[0] == 0
    refused("budget", *command, "--person=customer_id", "--overwrite")

    privacy = json.loads((out / "privacy.json").read_text())
    assert (privacy["private"], privacy["unit"], privacy["epsilon"]) == (True, "person", 8)
    topics = pd.read_csv(out / "topics.csv")
    assert abs(topics["rows"].sum() - 750) < 3 * topics["margin"].max()
    firsts = [words.split(", ")[0] for words in topics["words"]]
    assert all(any(word in topic for word in firsts) for topic in made_up.TOPICS)
    assert len(hierarchy.load(out).nodes) == 3
    assert "may be lost in the noise" in (out / "report.html").read_text("utf-8")
    assert not any(b"zanzibar" in file.read_bytes() for file in out.rglob("*") if file.is_file())

    assert run("name", out, "0=Largest")[0] == 0
    assert run("predict", out, path, "--out", tmp_path / "assigned.csv")[0] == 0
    assigned = pd.read_csv(tmp_path / "assigned.csv")
    assert metrics.audit(assigned["cluster"], None, labels)["accuracy"] > 0.95
    assert (assigned["name"].notna() == (assigned["cluster"] == 0)).all()
    assert "Largest" in (out / "report.html").read_text("utf-8")
    assert hierarchy.load(out).privacy["private"]

    status, number, words = run("cost", path, out, "--person=customer_id")
    assert status == 0 and float(number) > 0 and "not private" in " ".join(words.split())


def test_a_vocabulary_names_the_topics_but_may_not_be_the_data(
    tickets, encoder_folder, run, refused, tmp_path
):
    (vocabulary := tmp_path / "words.txt").write_text("bank fee\nlate parcel\nlogin code\n")
    command = "publish", tickets[0], "--text=ticket", "--text-encoder", encoder_folder, *TERMS
    command += "--one-row-each", "--out", tmp_path / "out"
    refused("holds the private rows", *command, "--vocabulary", tickets[0])
    assert run(*command, "--vocabulary", vocabulary)[0] == 0
    firsts = pd.read_csv(tmp_path / "out" / "topics.csv")["words"].str.split(", ").str[0]
    assert sorted(firsts) == ["bank fee", "late parcel", "login code"]


def test_vectors_need_no_schema(run, refused, tmp_path):
    x, labels = blobs(1500, k=3)
    pd.DataFrame({"v": [*x]}).to_parquet(path := tmp_path / "vectors.parquet")
    refused(
        "from 2 to 200", "publish", path, "--vector=v", *TERMS, "--k=201", "--out", tmp_path / "a"
    )
    assert run("publish", path, "--vector=v", *TERMS, "--out", tmp_path / "a")[0] == 0
    probs = fair.assign(fair.load(tmp_path / "a"), {"v": [*(1000 * x)]})
    assert metrics.audit(probs, None, labels)["accuracy"] > 0.98
