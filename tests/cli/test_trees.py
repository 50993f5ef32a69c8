import json
import random

import networkx as nx
import numpy as np
import pytest

from fairjax import hierarchy

GRAPH = nx.les_miserables_graph()
ROWS = list(GRAPH.edges(data="weight"))


def write(path, rows):
    path.write_text("source,target,weight\n" + "".join(f"{u},{v},{w}\n" for u, v, w in rows))
    return path


@pytest.fixture
def graph(tmp_path):
    return write(tmp_path / "graph.csv", ROWS)


def test_a_real_release_and_its_cost(run, graph, tmp_path):
    out = tmp_path / "out"
    status, said, _ = run(
        "tree",
        graph,
        "--protect=weight",
        "--epsilon",
        2,
        "--sensitivity",
        3,
        "--k",
        4,
        "--out",
        out,
    )
    assert status == 0
    assert "nodes and edges are not protected" in said and "spends ε again" in said
    assert "ties are public" in said and "--protect edge" in said and said.count("\n") == 1
    names = {"linkage.csv", "nodes.csv", "tree.nwk", "privacy.json", "dendrogram.png", "tree.html"}
    assert {path.name for path in out.glob("[!.]*")} == names
    privacy = json.loads((out / "privacy.json").read_text())
    expected = {"private": True, "epsilon": 2, "sensitivity": 3, "noise_source": "opendp"}
    assert privacy.items() >= (expected | {"format_version": 1, "unit": "weight"}).items()
    assert "at most 3" in privacy["neighboring_relation"]

    linkage = np.loadtxt(out / "linkage.csv", delimiter=",", skiprows=1)
    nodes, clusters = np.loadtxt(out / "nodes.csv", str, delimiter=",", skiprows=1).T
    assert set(clusters) == set("0123")
    cost = hierarchy.dasgupta_cost(hierarchy.Tree(linkage, tuple(nodes)), GRAPH)
    assert float(run("cost", graph, out)[1].split()[-1]) == cost


@pytest.mark.parametrize("flags", [("--epsilon", 1), ("--no-privacy",)])
def test_one_seed_gives_the_same_bytes_in_any_row_order(run, tmp_path, flags):
    rows = [(u, v, w * share) for u, v, w in ROWS for share in (0.7, 0.1, 0.3)]
    rng, written = random.Random(0), []
    for name in ("first", "second"):
        graph = write(tmp_path / f"{name}.csv", rows)
        _, _, err = run(
            "tree",
            graph,
            "--protect=weight",
            *flags,
            "--seed",
            7,
            "--k",
            3,
            "--out",
            tmp_path / name,
        )
        assert "note: Summed 508" in err and "warning: This" in err
        written.append({path.name: path.read_bytes() for path in (tmp_path / name).glob("[!.]*")})
        rows = [(*rng.sample([u, v], 2), w) for u, v, w in rng.sample(rows, len(rows))]
    assert written[0] == written[1]
    assert json.loads(written[0]["privacy.json"])["private"] is False


def test_the_cost_of_a_tree_with_listed_nodes_that_have_no_tie(run, tmp_path):
    graph = write(tmp_path / "graph.csv", [("a", "b", 3), ("b", "c", 1)])
    (tmp_path / "nodes.csv").write_text("name\na\nb\nc\nd\n")
    flags = "--no-privacy", "--nodes", tmp_path / "nodes.csv"
    assert run("tree", graph, *flags, "--out", tmp_path / "out")[0] == 0
    assert run("cost", graph, tmp_path / "out")[1] == f"{3 * 2 + 1 * 3}\n"


def test_a_single_node(run, tmp_path):
    graph = write(tmp_path / "graph.csv", [("a", "a", 1)])
    assert run("tree", graph, "--protect=weight", "--epsilon", 1, "--out", tmp_path / "out")[0] == 0
    assert (tmp_path / "out" / "tree.nwk").read_text() == "a;\n"
    assert run("cost", graph, tmp_path / "out")[1] == "0\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "exactly one of"),
        ("--epsilon 1 --no-privacy", "exactly one of"),
        ("--epsilon 0", "epsilon is 0"),
        ("--epsilon -1", "epsilon is -1"),
        ("--epsilon nan", "epsilon is nan"),
        ("--epsilon inf", "epsilon is inf"),
        ("--epsilon 1 --sensitivity 0", "sensitivity is 0"),
        ("--epsilon 1 --min-weight -1", "min_weight is -1"),
        ("--epsilon 1 --method shfit", "Did you mean 'shift'"),
        ("--epsilon 1 --k 78", "77 nodes"),
        ("--epsilon 1 --weight wieght", "Did you mean 'weight'"),
        ("--epsilon 1 --seed -1", "whole number"),
        ("--epsilon 1 --sede 1", "unrecognized"),
        ("--no-privacy --method shift", "adds none"),
    ],
)
def test_mistakes(refused, graph, tmp_path, flags, cause):
    refused(cause, "tree", graph, "--protect=weight", "--out", tmp_path / "out", *flags.split())


def test_an_earlier_release_is_replaced_only_on_request(run, refused, graph, tmp_path):
    command = "tree", graph, "--protect=weight", "--out", tmp_path / "out", "--epsilon"
    run(*command, 1)
    refused("--overwrite", *command, 2)
    run(*command, 3, "--overwrite")
    assert hierarchy.load(tmp_path / "out").privacy["epsilon"] == 3
    refused("is a file", "tree", graph, "--protect=weight", "--out", graph / "out", "--epsilon", 1)
    refused("holds no privacy.json", "cost", graph, tmp_path)
