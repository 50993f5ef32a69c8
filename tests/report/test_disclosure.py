"""A page is the same whatever a small cell holds, so nothing on it can give the cell away."""

import re

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics, report
from fairjax.report import embedding_map, profiles

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


def strongest(frame, clusters):
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("string"), "category"))
    every = profiles.every_trait(frame, clusters, 2, np.ones(len(frame)))
    return profiles.strongest(every, frame, clusters)


def page(counts, secret=0.0):
    """Of clusters and groups with these counts. The rows of small cells depend on the secret."""
    parts = []
    for (cluster, group), rows in np.ndenumerate(counts):
        rng, own = np.random.default_rng([cluster, group]), secret * (rows < 10)
        pay, job = rng.normal(50 + 10 * cluster + 1000 * own, 5, rows), f"job {cluster + own}"
        columns = {"segment": cluster, "sex": "fmx"[group], "pay": pay, "job": job}
        parts.append(pd.DataFrame(columns | {"sure": rng.uniform(0.5, 0.8, rows) + own / 10}))
    table = pd.concat(parts, ignore_index=True)
    findings = metrics.examine(table["segment"], table["sex"], confidence=table["sure"])
    return report.html(findings, table, "sex", clusters="segment", features="pay,job")


@pytest.mark.parametrize(
    "counts",
    [
        lambda n: [[400, 380], [300, n], [200, 310]],
        lambda n: [[400, 380, n], [300, 250, 0], [200, 310, 0]],
        lambda n: [[400, 380], [300, 250], [n, 0]],
    ],
    ids=["a cell", "a group", "a cluster"],
)
def test_a_page_is_blind_to(counts):
    first, second = page(counts(1)), page(counts(4), secret=1.0)
    assert first == second and "withheld" in first and "job = job 0.0" in first
    assert page(counts(10)) != page(counts(11))


def test_a_page_does_not_tell_which_cluster_a_tiny_group_is_in():
    assert page([[400, 380, 2], [300, 250, 0]]) == page([[400, 380, 0], [300, 250, 2]])


def test_a_small_or_empty_cell_still_fails_the_rule_and_no_share_is_all_or_none():
    small, empty = (page([[4000, 380], [3000, n]]) for n in (3, 0))
    assert "<strong>Fail</strong>" in small and "its interval are withheld" in small
    shown = re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", empty)
    assert small == empty and not re.search(r"(?<![\d.])(100|0)(\.0)?%", shown)


def test_a_page_does_not_say_that_a_whole_group_is_in_one_cluster():
    shown = page([[400, 380, 24], [800, 800, 0], [800, 800, 0], [800, 800, 0], [800, 800, 0]])
    assert "<strong>Fail</strong>" in shown and "99%" not in re.sub(r"<[^>]*>", "", shown)


def test_an_audit_describes_only_the_columns_that_are_named(run, tmp_path):
    rng, segments = np.random.default_rng(0), np.repeat(["a", "b"], [40, 160])
    table = pd.DataFrame({"segment": segments, "sex": ["f", "m"] * 100})
    table["hiv"] = np.where(segments == "a", "positive", "negative")
    table["pay"] = rng.normal(50, 5, 200) + 20 * (segments == "a")
    table.to_csv(path := tmp_path / "people.csv", index=False)
    for out, flags in (("plain", ()), ("named", ("--features", "pay"))):
        run("audit", path, "--cluster=segment", "--sensitive=sex", "--out", tmp_path / out, *flags)
        text = (tmp_path / out / "report.html").read_text("utf-8")
        assert "hiv" not in text and ("<bdi>pay</bdi>" in text) == bool(flags)


@pytest.mark.parametrize(
    ("usual", "odd", "others", "shown"),
    [
        (1, 0, [0], {"x = 1": "most"}),
        (2.0, 1.0, [1.0], {"x = 2": "most"}),
        ("yes", "no", ["no"], {"x = yes": "most"}),
        (0, 7, [3, 4, 5], {"x": "mostly 0"}),
    ],
)
def test_a_profile_is_the_same_with_no_exception_as_with_a_few(usual, odd, others, shown):
    def traits(exceptions):
        values = [usual] * (40 - exceptions) + [odd] * exceptions + (others * 60)[:60]
        frame = pd.DataFrame({"x": values}).convert_dtypes()
        return strongest(frame, np.repeat([0, 1], [40, 60]))

    assert traits(0) == traits(1) == traits(9) != traits(10)
    assert {trait.feature: trait.inside for trait in traits(1)[0]} == shown


@pytest.mark.parametrize("method", ["kmeans", "equalized"])
def test_a_model_file_names_nothing_that_under_ten_people_have(tmp_path, method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pay": rng.normal(size=99), "sex": ["f", "m"] * 48 + ["intersex"] * 3})
    table["job"] = ["cook"] * 79 + ["nurse"] * 10 + ["spy"] * 9 + ["queen"]
    table["street"] = [f"lane {i % 15}" for i in range(99)]
    model = fair.fit(jax.random.key(0), table, "sex", {"k": 2, "method": method, "steps": 2})
    fair.save(model, tmp_path)
    text = (tmp_path / "model.json").read_text("utf-8")
    assert "nurse" in text and not re.search("spy|queen|lane|intersex", text)
    again = fair.assign(fair.load(tmp_path), table, table["sex"])
    np.testing.assert_array_equal(again, fair.assign(model, table))


def test_pictures_are_shown_only_on_request(run, tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "x.npz", x=pictures, groups=np.arange(60) % 2)
    for out, flags in (("plain", ()), ("shown", ("--show-pictures",))):
        options = "--k=2", "--method=kmeans", "--out", tmp_path / out, *flags
        assert run("cluster", tmp_path / "x.npz", *options)[0] == 0
        text = (tmp_path / out / "report.html").read_text("utf-8")
        assert ("data:image" in text) == bool(flags)


def test_a_profile_tells_of_no_wild_value_and_no_rare_one():
    clusters = np.repeat([0, 1], 20)
    frame = pd.DataFrame({"pay": 10.0 * clusters + np.arange(40) % 2, "bonus": np.nan})
    frame.loc[:2, "bonus"], frame.loc[20:, "bonus"] = [777.0, 778.0, 779.0], 1.0
    frame["job"] = pd.Series(["spy"] * 6 + ["cook"] * 14 + ["nurse"] * 20, dtype="string")
    found = [strongest(frame.assign(pay=[*frame["pay"][:-1], v]), clusters) for v in (1e6, 1e9)]
    assert found[0] == found[1]
    shown = {trait.feature: trait.inside for trait in found[0][0]}
    assert shown == {"pay": "0.5", "job = cook": "most"}


def test_a_dot_on_the_map_stands_for_ten_people_or_more():
    clusters, groups = np.repeat([0, 1, 2], [205, 100, 9]), np.arange(314) % 2
    x = np.random.default_rng(0).normal(size=(314, 3)) + 9 * clusters[:, None]
    points = pd.DataFrame(embedding_map.dots(x.__getitem__, clusters, groups)["points"])
    assert pd.crosstab(points["cluster"], points["group"]).to_numpy().tolist() == [[10, 10], [5, 5]]
    assert embedding_map.dots(x.__getitem__, clusters[:60], groups[:60]) is None
