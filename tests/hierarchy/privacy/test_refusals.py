"""What may not be called private is refused before it costs anything."""

import dataclasses
import gzip
import pickle
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pytest

from fairjax import hierarchy, report
from fairjax.errors import InputError
from fairjax.estimators import PrivateHierarchy

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
GRAPH = hierarchy.as_graph(nx.karate_club_graph())
LOG = "time,source,target\n1,ann,bo\n2,bo,cy\n3,ann,cy\n"
PERSON = "--protect person --person source --item target"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)
    Path("copy.csv.gz").write_bytes(gzip.compress(LOG.encode()))
    Path("export.csv").write_text("source;target\nann;bo\nbo;cy\n")
    Path("nodes.csv").write_text("name\nann\nbo\ncy\n")
    Path("upper.csv").write_text("name\nAnn\nBo\nCy\n")
    return hierarchy.Budget.open("budget.json", 30, 0.001)


def test_no_real_release_has_a_unit_by_default(run, files):
    status, _, said = run("tree", "log.csv", "--epsilon", 1, "--out", "out")
    units = [line.split()[0] for line in said.splitlines()[1:]]
    assert (status, units) == (2, ["weight", "event", "edge", "person"])
    for release in (lambda: hierarchy.release(GRAPH, 1), lambda: PrivateHierarchy().fit(GRAPH)):
        with pytest.raises(InputError, match="Say what to hide"):
            release()
    assert hierarchy.simulate_release(KEY, GRAPH, 1).unit == "weight"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--protect event --epsilon 1 --nodes upper.csv", "No row matches"),
        ("--protect weight --epsilon 1 --nodes upper.csv", "No row matches"),
        (f"{PERSON} --epsilon 1 --nodes upper.csv", "No row matches"),
        ("--protect event --epsilon 1 --nodes log.csv", "holds the private rows"),
        ("--protect edge --epsilon 1 --nodes copy.csv.gz", "holds the private rows"),
        ("--protect edge --epsilon 1 --nodes export.csv", "holds the private rows"),
        ("--protect event --epsilon 30.1 --nodes nodes.csv", "protects nothing"),
        (f"{PERSON} --epsilon 1 --delta 0.0011 --nodes nodes.csv", "0.001 or less"),
    ],
)
def test_refused_before_the_budget_is_charged(refused, files, flags, cause):
    refused(cause, *f"tree log.csv --budget budget.json --out out {flags}".split())
    assert files.statement().releases == ()


@pytest.mark.parametrize(
    ("data", "terms", "cause"),
    [
        (GRAPH, {"protect": "weight", "epsilon": 31}, "protects nothing"),
        (GRAPH, {"protect": "edge", "nodes": ["x", "y"]}, "No row matches"),
        ([("p", "a")], {"protect": "person", "nodes": ["A"]}, "No row matches"),
        ([("p", "a")], {"protect": "person", "nodes": ["a"], "delta": 0.01}, "0.001 or less"),
        (nx.path_graph(4).to_directed(), {"protect": "weight"}, "both directions"),
        (
            nx.path_graph(4).to_directed(),
            {"protect": "event", "nodes": range(3)},
            "both directions",
        ),
    ],
    ids=range(6),
)
def test_and_so_from_python(files, data, terms, cause):
    with pytest.raises(InputError, match=cause):
        hierarchy.release(data, **{"epsilon": 1} | terms, budget=files)
    assert files.statement().releases == ()


def test_the_advice_for_arcs_in_both_directions_works():
    arcs = nx.path_graph(4).to_directed()
    for graph, weight in (
        (arcs.to_undirected(), 1),
        (nx.MultiGraph(list(arcs.edges(data=True))), 2),
    ):
        release = hierarchy.release(graph, 30, 1e-3, protect="weight")
        np.testing.assert_allclose(release.weights, weight, atol=0.01)


def overwritten(release):
    release.weights[:] = GRAPH.weights
    return release


@pytest.mark.parametrize(
    ("change", "is_private"),
    [
        (lambda release: release, True),
        (jax.device_put, True),
        (lambda release: pickle.loads(pickle.dumps(release)), True),
        (lambda release: dataclasses.replace(release, weights=GRAPH.weights), False),
        (lambda release: jax.tree.map(lambda leaf: leaf * 0.5, release), False),
        (lambda release: dataclasses.replace(release, epsilon=0.01), False),
        (lambda release: dataclasses.replace(release, checksums=()), False),
        (overwritten, False),
    ],
    ids=range(8),
)
def test_a_release_that_was_altered_is_not_private(change, is_private):
    tree = hierarchy.build(
        KEY, change(hierarchy.release(GRAPH, 0.7, protect="weight")), refine=False
    )
    assert tree.privacy["private"] == bool(tree.privacy["protected"]) == is_private
    assert ("were changed after the noise" in report.tree_html(tree)) != is_private
