import contextlib
import doctest
import importlib
import json
import pkgutil
import re
import shlex
import shutil
import sqlite3
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, hierarchy, io, metrics, segments, sweeps
from fairjax.cli import configs
from fairjax.cli.main import make_parser
from fairjax.fair.config import checked

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.long
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    if "get_config" in names:
        assert checked(names["get_config"]())


RECIPES = dict(
    re.findall(
        r"### ([^\n]*)\n\n```python\n(.*?)```",
        (ROOT / "docs/architecture.md").read_text(),
        re.DOTALL,
    )
)


@pytest.mark.parametrize(
    ("recipe", "parts", "logged"),
    [
        ("An encoder", {"encoder"}, "sinkhorn"),
        ("A loss term, an optimizer and views", {"terms", "optimizer", "augment"}, "steady"),
        ("A method", {"method"}, "contrast"),
    ],
)
def test_a_recipe_is_one_file_that_the_command_takes(recipe, parts, logged, run, tmp_path):
    (config := tmp_path / "mine.py").write_text(RECIPES[recipe])
    people, out = ROOT / "examples" / "people.csv", tmp_path / "out"
    flags = "--k=3", "--sensitive=sex", "--config.steps=4", "--config.recipe=paper"
    assert run("cluster", people, *flags, "--config", config, "--out", out)[0] == 0
    assert logged in json.loads((out / "log.jsonl").read_text())
    assert json.loads((out / "model" / "model.json").read_text())["config"]["parts"].keys() == parts

    predict = "predict", out, people, "--out", tmp_path / "again.csv"
    if "terms" not in parts:
        assert "--config FILE" in run(*predict)[2]
    assert run(*predict, "--config", config)[0] == 0
    assert (tmp_path / "again.csv").read_text() == (out / "assignments.csv").read_text()


def test_shell_examples_use_flags_files_and_fields_that_exist():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"(?m)^fairjax ([a-z]+ [^#\n]*--[^#\n]*)", text)
    launches = re.findall(r"launch/\w+\.py.*? --config=(configs/\w+\.py)(.*)", text)
    assert len(commands) > 5 and len(launches) > 5
    for command in commands:
        make_parser().parse_args(shlex.split(command))
    for config, rest in launches:
        configs.override(configs.load(ROOT / config), re.findall(r"--config\.\S+", rest))


def test_every_name_on_the_api_page_exists():
    module, found = None, []
    for line in (ROOT / "docs" / "api.md").read_text().splitlines():
        names = re.findall(r"`([\w.]+)`", line.split("|")[1]) if line.startswith("| `") else []
        if names and names[0].startswith("fairjax."):
            module = names.pop(0)
        elif not line.startswith("|"):
            module = None
        found += [pkgutil.resolve_name(f"{module}.{name}") for name in names if module]
    assert len(found) > 60


DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "fairjax").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize("name", DOCTESTS)
def test_docstring_examples_run(name, blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    given = {"key": jax.random.key(0), "x": blobs[0], "groups": blobs[1], "jax": jax, "np": np}
    given |= {"graph": hierarchy.as_graph(nx.karate_club_graph()), "hierarchy": hierarchy}
    given |= {"fair": fair, "io": io, "metrics": metrics, "sweeps": sweeps, "segments": segments}
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs=given)
    assert tried and not failed


def test_relative_links_lead_to_a_file_and_a_heading():
    links = [
        (p, *to)
        for p in PAGES
        for to in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", p.read_text())
    ]
    assert links
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), (page, name)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], page


@pytest.mark.long
def test_the_analysts_guide_ends_in_a_passed_check(run, tmp_path, monkeypatch, optimized):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "segments.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    made, scored, exported, checked, refit = (
        run(*line.split()) for line in re.findall(r"(?m)^fairjax (.* --.*)", page)
    )
    assert [own[0] for own in (made, scored, exported, checked, refit)] == [0] * 5
    assert all("The four-fifths rule: Pass" in said for _, said, _ in (made, checked))
    scores, query = pd.read_csv("scored.csv"), Path("segments.sql").read_text()
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv("next_quarter.csv").to_sql("applicants", database)
        assert pd.read_sql(query, database)["cluster"].tolist() == scores["cluster"].tolist()
    assert np.mean(pd.read_csv("refit/assignments.csv")["cluster"] == scores["cluster"]) > 0.9


@pytest.mark.long
def test_the_data_holders_guide_ends_in_private_trees(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    page = (ROOT / "docs" / "publishing.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]), {})
    assert [run(*line.split())[0] for line in re.findall(r"(?m)^fairjax (.*)", page)] == [0] * 7
    assert json.loads(Path("release/verdict.json").read_text())["four_fifths"] == "pass"
    assert hierarchy.Budget("study.json").statement().left == (2, 0)
    people, products = map(hierarchy.load, ("published", "products"))
    assert (people.privacy["unit"], people.privacy["private"]) == ("edge", True)
    clusters = dict(zip(products.nodes, hierarchy.flat_clusters(products, 2), strict=True))
    assert clusters["flour"] == clusters["yeast"] != clusters["nails"] == clusters["glue"]


def steps_of(guide):
    """Runs a guide's first block of Python, and lists its commands."""
    page = (ROOT / "docs" / guide).read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    return [shlex.split(line) for line in re.findall(r"(?m)^fairjax (.*)", page)]


@pytest.mark.long
def test_the_guide_to_decisions_ends_in_error_rates(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster, name, audit = steps_of("decisions.md")
    assert run(*cluster)[0] == run(*name)[0] == 0
    churn = pd.read_csv("result/outcomes.csv").query("value == 'yes' and group.isna()")
    np.testing.assert_allclose(sorted(churn["estimate"]), [0.05, 0.09, 0.28], atol=0.03)
    sample = pd.read_csv("result/review.csv")
    kinds = np.random.default_rng(0).integers(3, size=6000)
    sample.assign(label=kinds[sample["row"]]).to_csv("labelled.csv", index=False)
    status, said, _ = run(*audit)
    assert status == 0 and "of “65 and over” (" in " ".join(said.split())


def test_the_guide_to_texts_ends_in_published_topics(run, tmp_path, monkeypatch, default_encoder):
    monkeypatch.chdir(tmp_path)
    assert [run(*command)[0] for command in steps_of("texts.md")] == [0] * 3
    page = Path("topics/report.html").read_text("utf-8")
    assert ">parcel<" in page and ">paquete<" in page
    assert hierarchy.load("published").privacy["private"]
