"""Who reads `Graph.weights`. The import contracts in pyproject.toml check who could."""

import ast
import re
import sys
from pathlib import Path

import jax
import networkx as nx
import pytest

from fairjax import hierarchy, report


@pytest.fixture
def readers(monkeypatch):
    """The modules that have read the true weights of any graph."""
    modules = set()

    def spy(graph, name):
        if name == "weights":
            modules.add(sys._getframe(1).f_globals["__name__"])
        return object.__getattribute__(graph, name)

    monkeypatch.setattr(hierarchy.Graph, "__getattribute__", spy, raising=False)
    return modules


@pytest.mark.parametrize("method", hierarchy.METHODS)
def test_a_private_tree_has_its_weights_read_by_the_mechanism_alone(readers, run, method, tmp_path):
    nx.write_weighted_edgelist(nx.les_miserables_graph(), tmp_path / "ties.txt")
    flags = "--epsilon=1", "--protect=weight", "--k=3", "--min-weight=1", f"--method={method}"
    assert run("tree", tmp_path / "ties.txt", *flags, "--out", tmp_path / "tree")[0] == 0
    outsiders = {name for name in readers if not name.startswith("fairjax.io.graphs.")}
    assert outsiders - {"dataclasses"} == {"fairjax.hierarchy.units.mechanism"}


@pytest.mark.parametrize("unit", ["event", "edge"])
def test_hidden_ties_are_read_by_the_mechanism_alone(monkeypatch, unit):
    graph, seen = hierarchy.as_graph(nx.florentine_families_graph()), set()

    def spy(topology, name):
        if topology is graph.topology and name in ("sources", "targets"):
            seen.add(sys._getframe(1).f_globals["__name__"])
        return object.__getattribute__(topology, name)

    graph = hierarchy.as_graph(graph, nodes=graph.nodes)
    monkeypatch.setattr(type(graph.topology), "__getattribute__", spy, raising=False)
    release = hierarchy.release(graph, 4, protect=unit)
    report.tree_html(hierarchy.build(jax.random.key(0), release), 2, release=release)
    assert seen == {"fairjax.hierarchy.units.mechanism"}


def test_above_the_readers_only_experiments_that_say_so_ask_for_weights():
    package = Path(hierarchy.__file__).parents[1]
    sources = {path.relative_to(package): path.read_text("utf-8") for path in package.rglob("*.py")}
    asking = {
        path.as_posix(): ast.get_docstring(tree)
        for path, tree in zip(sources, map(ast.parse, sources.values()), strict=True)
        if path.parts[0] not in ("hierarchy", "io", "fair")
        and re.search("import.*hierarchy|hierarchy.*import", sources[path])
        and any(getattr(node, "attr", None) == "weights" for node in ast.walk(tree))
    }
    assert asking.keys() == {"sweeps/trees.py", "experiments/reproduction/tree_runs.py"}
    assert all("true weights" in about for about in asking.values())


def test_the_functions_that_are_not_private_stand_in_one_module(readers):
    graph = hierarchy.as_graph(nx.florentine_families_graph())
    hierarchy.dasgupta_cost(hierarchy.build_without_privacy(jax.random.key(0), graph), graph)
    assert readers == {"fairjax.hierarchy.not_private"}
