"""A log's rows, merged into meetings, which are then the unit."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjax import hierarchy, io
from fairjax.io.graphs import meetings

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

ROWS = st.lists(st.tuples(st.sampled_from([(0, 1), (1, 0), (1, 2), (0, 3)]), st.integers(0, 60)))


def counts(rows):
    ends = np.array([pair for pair, _ in rows], int).reshape(-1, 2).T
    merged = meetings.merged(ends, np.array([time for _, time in rows], float), 5)
    return np.bincount(4 * merged[0] + merged[1], minlength=16)


@given(ROWS.filter(len))
def test_without_one_meeting_one_count_is_one_less(rows):
    pair, start = rows[0]
    meeting = {start}
    for _ in rows:
        meeting |= {t for p, t in rows if {*p} == {*pair} and any(abs(t - s) <= 5 for s in meeting)}
    others = [(p, t) for p, t in rows if not ({*p} == {*pair} and t in meeting)]
    change = counts(rows) - counts(others)
    assert change[4 * min(pair) + max(pair)] == np.abs(change).sum() == 1


@pytest.mark.parametrize(
    "written",
    [
        str,
        lambda s: str(1000 * (1_700_000_000 + s)),
        lambda s: str(np.datetime64("2024-03-01T09:00:00") + s),
        lambda s: str(np.datetime64("2024-03-01T09:00:00") + s).replace("T", " "),
    ],
)
def test_times_in_any_form_give_the_same_meetings(written, tmp_path):
    rows = [("a", "b", 40), ("b", "a", 20), ("a", "b", 0), ("a", "b", 61), ("b", "c", 20)]
    lines = [f"{a},{b},{written(seconds)}" for a, b, seconds in rows]
    (path := tmp_path / "log.csv").write_text("\n".join(["source,target,when", *lines]))
    graph = io.read_graph(path, nodes=[*"abc"], protect="event", time="when", gap=20)
    assert graph.weights.tolist() == [2, 1]


def test_the_release_and_its_budget_say_that_a_meeting_is_the_unit(run, refused, tmp_path):
    lines = [f"{a},{b},{20 * step}" for a, b in ("ab", "cd") for step in range(400) if step % 4]
    (log := tmp_path / "log.csv").write_text("\n".join(["source,target,when", *lines, "b,c,0"]))
    (nodes := tmp_path / "nodes.csv").write_text("name\na\nb\nc\nd\n")
    hierarchy.Budget.open(budget := tmp_path / "budget.json", 10)
    command = "tree", log, "--protect=event", "--nodes", nodes, "--epsilon=4", "--budget", budget
    refused("both --time and --gap", *command, "--time=when", "--out", tmp_path / "a")
    status, said, _ = run(*command, "--time=when", "--gap=20", "--out", tmp_path / "a")
    assert status == 0 and "any one meeting" in said
    assert json.loads((tmp_path / "a" / "privacy.json").read_text())["meeting_gap"] == 20
    refused("don't add up", *command, "--time=when", "--gap=60", "--out", tmp_path / "b")

    refused("--time", "cost", log, tmp_path / "a")
    _, number, words = run("cost", log, tmp_path / "a", "--time=when")
    assert float(number) == 2 * 100 + 2 * 100 + 4
    assert "1.00 times as much" in words and "not private" in " ".join(words.split())


def test_a_random_trees_cost_is_the_mean_over_all_orders_of_the_leaves():
    weights = np.triu(np.random.default_rng(0).uniform(1, 2, (4, 4)), 1)
    weights += weights.T
    linkage = np.array([[0, 1, 1, 2], [2, 4, 2, 3], [3, 5, 3, 4]], float)
    orders = map(list, itertools.permutations(range(4)))
    costs = [hierarchy.dasgupta_cost(linkage, weights[np.ix_(order, order)]) for order in orders]
    assert hierarchy.cost_by_chance(weights) == pytest.approx(np.mean(costs))
