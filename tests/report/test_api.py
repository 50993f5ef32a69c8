"""From Python, the very page that the command writes."""

import html
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairjax import commands, fair, io, metrics, report
from fairjax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_page_of_a_model(run, tmp_path):
    flags = "--k=3", "--sensitive=sex", "--method=falg", "--out", tmp_path
    status, printed, _ = run("cluster", EXAMPLES / "people.csv", *flags)
    people = io.read_table(EXAMPLES / "people.csv")
    schema = commands.schema(EXAMPLES / "people.csv", tmp_path / "schema.json", sensitive="sex")
    model = fair.fit(jax.random.key(0), people, "sex", {"k": 3, "method": "falg"}, schema=schema)
    findings = fair.examine(model, people, fitted=True)
    page = report.html(findings, people, model=model, source="people.csv")
    assert page == (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (status, printed) == (0, report.text(findings) + "\n")
    plain = metrics.examine(fair.assign(model, people), people["sex"])
    assert "times the cost of k-means" in report.html(plain, people, model=model)
    with pytest.raises(InputError, match="Give the rows that were examined"):
        report.html(findings, people[:99], model=model)


def test_the_page_of_an_audit(tmp_path):
    path = EXAMPLES / "segments.csv"
    findings = commands.audit(path, cluster="segment", sensitive=["sex"], out=tmp_path)
    table, sex = pd.read_csv(path), {"name": "sex", "type": "string", "role": "group"}
    assert findings.pop("safe_to_pass_on") == ["report.html"]
    assert findings == metrics.examine(table["segment"], table["sex"])
    for groups, clusters in [("sex", "segment"), (table["sex"], table["segment"])]:
        about = {"source": path.name, "schema": {"fields": [sex]}}
        page = report.html(findings, table, groups, clusters=clusters, **about)
        assert page == (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_picture_of_a_tree(tmp_path):
    tree = commands.tree(
        EXAMPLES / "contacts.csv", tmp_path / "tree", epsilon=1, protect="weight", k=4
    )
    report.dendrogram(tree, 4).savefig(tmp_path / "mine.png")
    pictures = (Image.open(tmp_path / name) for name in ("mine.png", "tree/dendrogram.png"))
    np.testing.assert_array_equal(*pictures)
    with pytest.raises(InputError, match="exactly one of --epsilon and --no-privacy"):
        commands.tree(EXAMPLES / "contacts.csv", tmp_path / "other")


def test_a_page_needs_only_findings_and_shows_itself_as_text_in_a_frame():
    page = report.html(metrics.examine([0, 1] * 20, ['"><script>', "b"] * 10 + ["b"] * 20))
    frame = page._repr_html_()
    assert isinstance(page, str) and "<script" not in page + frame
    assert html.unescape(frame.split('"')[1]) == page
    with pytest.raises(InputError, match=r"metrics\.examine"):
        report.html(metrics.audit([0, 1] * 20, [0] * 20 + [1] * 20))
