import html.parser
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

ATTACK = "<script>alert(1)</script>$x^$"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def people(blobs, tmp_path):
    x, groups, labels = blobs
    frame = pd.DataFrame(x[:, :3], columns=["a", "b", ATTACK])
    frame = frame.assign(id=range(240), zone=np.array(["007", "7", "x"])[labels], kind=labels)
    frame["Sex"] = np.where(groups == "a", ATTACK, "=1+1")
    frame.to_csv(tmp_path / "people.csv", sep=";", decimal=",", index=False)
    return frame


@pytest.mark.parametrize("method", ["equalized", "kmeans", "falg"])
def test_a_table_is_clustered_reported_and_predicted(run, people, tmp_path, method):
    out = tmp_path / "out"
    flags = "--sensitive", "sex", "--label", "KIND", "--method", method, "--config.steps=20"
    status, said, notes = run("cluster", tmp_path / "people.csv", "--k", 3, "--out", out, *flags)
    assert status == 0 and re.search("an identifier +id", notes) and "The four-fifths rule" in said
    assert json.loads((out / "metrics.json").read_text())["accuracy"] > 0.95
    described = json.loads((out / "model" / "model.json").read_text())
    assert [column["name"] for column in described["columns"]] == ["a", "b", ATTACK, "zone"]

    page = Page(out / "report.html")
    assert "script" not in page.tags and not page.sources
    assert (
        ATTACK in page.text
        and "zone = 007" in page.text
        and "Equal confidence is not balance" in page.text
    )
    assert ("beside plain k-means" in page.text) == (method != "kmeans")

    # Without the sensitive column, and with only zones that look like numbers.
    new = people if method == "falg" else people.drop(columns=["Sex", "kind"]).query("zone != 'x'")
    new.to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", out, tmp_path / "new.csv", "--out", tmp_path / "p.csv")[0] == 0
    first, again = (
        pd.read_csv(p).iloc[:, 1:] for p in (out / "assignments.csv", tmp_path / "p.csv")
    )
    np.testing.assert_allclose(again, first.loc[new.index], atol=1e-6)


def test_a_folder_of_photographs(run, weights_folder, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(12):
        path = tmp_path / "photos" / "=b"[index % 2] / "rg"[index // 6] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        color = np.eye(3)[index // 6] * 200 + rng.integers(50, size=(70 + index, 80, 3))
        Image.fromarray(color.astype(np.uint8)).save(path)
    resnet = (
        f"--config.resnet.weights={weights_folder}",
        "--config.resnet.blocks=(1,)",
        "--config.features=resnet50",
    )
    command = (
        "cluster",
        tmp_path / "photos",
        "--k",
        2,
        "--method",
        "falg",
        "--out",
        tmp_path / "out",
    )
    assert run(*command, *resnet, "--show-pictures")[0] == 0
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["accuracy"] == 1
    page = Page(tmp_path / "out" / "report.html")
    assert "shows sample pictures" in page.text.partition("Verdict")[0]
    sources = page.sources
    assert len(sources) == 12 and all(source.startswith("data:image/png") for source in sources)

    assert (
        run("predict", tmp_path / "out", tmp_path / "photos", "--out", tmp_path / "p.csv")[0] == 0
    )
    written = (tmp_path / "p.csv").read_text()
    assert written == (tmp_path / "out" / "assignments.csv").read_text()
    assert written.splitlines()[1].endswith(",'=/g/10.png")


def test_an_audit_of_another_tools_clusters(run, people, tmp_path):
    people.assign(segment=people["zone"], sure="80%").to_excel(
        tmp_path / "theirs.xlsx", index=False
    )
    command = "audit", tmp_path / "theirs.xlsx", "--cluster", "segment", "--sensitive", "sex"
    status, said, _ = run(
        *command, "--label", "kind", "--confidence", "sure", "--json", "--out", tmp_path / "out"
    )
    found = json.loads(said)
    assert status == 0 and found == json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (found["accuracy"], found["mean_confidence"]) == pytest.approx((1, 0.8))
    assert [cluster["cluster"] for cluster in found["clusters"]] == ["007", "7", "x"]
    page = Page(tmp_path / "out" / "report.html")
    assert "script" not in page.tags and "only audited" in page.text

    said = run(*command)[1]
    assert "by chance" in said and "Not measured" in said and "accuracy" not in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("audit --cluster a", "with --sensitive. It has 'a', 'b'"),
        ("cluster --k 3 --sensitive sexx", "Did you mean 'Sex'"),
        ("cluster --k 3 --sensitive a --categorical a", "the limit is 64"),
        ("cluster --k 3 --sensitive sex --method resnet", "needs images"),
        ("audit --cluster zone --sensitive sex --confidence b", "line 2: the confidence is"),
        ("audit --cluster zones --sensitive sex", "Did you mean 'zone'"),
    ],
)
def test_mistakes(refused, people, tmp_path, arguments, cause):
    command, *flags = arguments.split()
    refused(cause, command, tmp_path / "people.csv", *flags, "--out", tmp_path / "out")


def test_a_run_that_fails_at_its_last_step_leaves_the_earlier_result(
    run, refused, people, tmp_path, monkeypatch
):
    def fail(*_, **__):
        raise OSError("No space left on device")

    out = tmp_path / "out"
    command = (
        "cluster",
        tmp_path / "people.csv",
        "--sensitive",
        "sex",
        "--method",
        "kmeans",
        "--out",
        out,
    )
    run(*command, "--k", 3)
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    refused("--overwrite", *command, "--k", 2)
    monkeypatch.setattr("fairjax.report.page.render", fail)
    assert run(*command, "--k", 2, "--overwrite")[0] == 2
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


def test_a_contact_log_warns_that_who_met_whom_is_exposed(run, tmp_path):
    (tmp_path / "log.txt").write_text("time caller callee\n1 a b\n2 b a\n3 b c\n")
    ends = "--source", "caller", "--target", "callee"
    status, _, notes = run(
        "tree",
        tmp_path / "log.txt",
        *ends,
        "--protect=weight",
        "--epsilon",
        1,
        "--out",
        tmp_path / "out",
    )
    warning = json.loads((tmp_path / "out" / "privacy.json").read_text())["event_log_warning"]
    assert status == 0 and "Who met whom is exposed" in warning and warning in notes
    assert run("cost", tmp_path / "log.txt", tmp_path / "out", *ends)[1] in ("7\n", "8\n", "9\n")


def test_a_list_of_pictures_is_held_out_and_predicted_in_its_own_order(run, tmp_path):
    rng, kinds = np.random.default_rng(0), np.arange(40) % 2
    for index, kind in enumerate(kinds):
        pixels = 200 * np.eye(2)[kind].repeat(4) + rng.integers(50, size=(8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{index}.png")
    files = [f"{index}.png" for index in range(40)]
    listed = pd.DataFrame({"file": files, "site": [*"aabb"] * 10, "kind": kinds})
    listed.to_csv(tmp_path / "list.csv", index=False)
    flags = "--k=2", "--sensitive=site", "--label=kind", "--method=kmeans", "--holdout=0.5"
    assert run("cluster", tmp_path / "list.csv", *flags, "--out", tmp_path / "out")[0] == 0
    held_out = json.loads((tmp_path / "out/metrics.json").read_text())["held_out"]
    assert (held_out["rows"], held_out["accuracy"]) == (20, 1)

    listed[::-1].to_csv(tmp_path / "new.csv", index=False)
    assert (
        run("predict", tmp_path / "out", tmp_path / "new.csv", "--out", tmp_path / "p.csv")[0] == 0
    )
    first, again = (pd.read_csv(tmp_path / name) for name in ("out/assignments.csv", "p.csv"))
    np.testing.assert_array_equal(again["cluster"], first["cluster"][::-1])
