"""From a table to a verdict about new people, and to assignments that can be joined back."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import commands, fair
from fairjax.datasets import dataset
from fairjax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

BALANCE = "--fairness=balance", "--use-group", "--config.balance.restarts=4"


@pytest.fixture
def people(tmp_path):
    """Three kinds of person, of which men lean to the first."""
    rng, n = np.random.default_rng(0), 40_000
    is_man = rng.random(n) < 0.5
    kinds = np.where(is_man & (rng.random(n) < 0.4), 0, rng.integers(3, size=n))
    table = pd.DataFrame(5 * np.eye(3)[kinds] + rng.normal(size=(n, 3)), columns=[*"abc"]).round(3)
    table = table.assign(sex=np.where(is_man, "m", "f"), number=[f"{i:05}" for i in range(n)])
    table.to_csv(tmp_path / "people.csv", index=False)
    return table


@pytest.fixture
def cluster(run, people, tmp_path):
    def cluster(*flags, data="people.csv", out="out"):
        status, said, _ = run(
            "cluster", tmp_path / data, "--sensitive=sex", "--out", tmp_path / out, *flags
        )
        assert status == 0
        return " ".join(said.split()), json.loads((tmp_path / out / "metrics.json").read_text())

    return cluster


def test_a_failure_names_its_flag_and_the_flag_passes_the_gate(cluster, run, people, tmp_path):
    gate = "audit", tmp_path / "out/assignments.csv", "--cluster=cluster", "--sensitive=sex"
    said, _ = cluster("--k=3", "--method=kmeans", "--keep=number,sex")
    assert said.startswith("The four-fifths rule fails.") and "--fairness balance" in said
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert 'class="overall large"' in page and "verdict none" not in page
    assert [run(*gate, *more)[0] for more in ([], ["--check"], ["--check", "--min-ratio=50%"])] == [
        0,
        1,
        0,
    ]

    said, found = cluster("--k=3", *BALANCE, "--keep=number,sex", "--overwrite")
    assert "The four-fifths rule: Pass" in said and "times the cost of k-means" in said
    assert found["rows"] == 40_000 and {*found} - {*found["held_out"]} == {
        "safe_to_pass_on",
        "proxies",
    }
    assert found["fit"]["balance"]["reached"] and run(*gate, "--check")[0] == 0

    written = pd.read_csv(tmp_path / "out/assignments.csv", dtype={"number": str})
    assert written["number"].tolist() == people["number"].tolist()
    new = written.iloc[pd.read_csv(tmp_path / "out/held_out.csv")["row"]]
    rates = pd.crosstab(new["cluster"], new["sex"], normalize="columns")
    assert len(new) == found["held_out"]["rows"] == 10_000
    assert found["held_out"]["selection_ratio"] == pytest.approx(
        (rates.min(axis=1) / rates.max(axis=1)).min()
    )


def test_rows_kept_out_choose_nothing(cluster, people, tmp_path):
    people = people[:2400].copy()
    people.to_csv(tmp_path / "people.csv", index=False)
    flags = "--k=2:3", *BALANCE, "--keep=number"
    _, first = cluster(*flags)
    people.loc[pd.read_csv(tmp_path / "out/held_out.csv")["row"], [*"abc"]] *= -7
    people.to_csv(tmp_path / "changed.csv", index=False)
    _, second = cluster(*flags, data="changed.csv", out="again")
    assert first["k_choice"] == second["k_choice"] and first["price"] != second["price"]
    for name in ("model.json", "weights.safetensors"):
        assert (tmp_path / "out/model" / name).read_bytes() == (
            tmp_path / "again/model" / name
        ).read_bytes()


def test_a_range_of_k_finds_the_three_kinds_and_gives_that_fit(cluster, people, tmp_path):
    people = people[:3000]
    people.to_csv(tmp_path / "people.csv", index=False)
    said, found = cluster("--k=2:5", "--method=kmeans", "--holdout=0", "--keep=number")
    table = pd.DataFrame(found["k_choice"]).set_index("k")
    assert table.index[table["chosen"]].tolist() == [3] and table["stability"][3] > 0.99
    assert table["stability"][5] < 0.95 and "silhouette" in said and "in-sample" in said
    assert found["held_out"] is None and not (tmp_path / "out/held_out.csv").exists()
    model = fair.fit(
        jax.random.key(0), people[[*"abc", "sex"]], "sex", {"k": 3, "method": "kmeans"}
    )
    np.testing.assert_allclose(fair.load(tmp_path / "out").centers, model.centers, atol=1e-5)


def test_a_range_of_k_with_the_default_method(blobs, quick, tmp_path):
    np.savez(tmp_path / "blobs.npz", x=blobs[0], groups=blobs[1])
    found = commands.cluster(tmp_path / "blobs.npz", range(2, 4), tmp_path / "out", config=quick)
    assert [(row["k"], row["chosen"]) for row in found["k_choice"]] == [(2, False), (3, True)]
    assert found["held_out"] is None and (tmp_path / "out/log.jsonl").read_text().count("\n") == 6


def test_each_group_gives_its_share_but_never_its_last_row():
    groups = np.repeat([0, 1, 2], [1600, 399, 1])
    assert np.bincount(groups[~dataset.to_fit(groups, None, 0)]).tolist() == [400, 100]
    assert dataset.to_fit(groups[1:], None, 0).all()
    assert np.bincount(groups[dataset.to_fit(groups, 0.9, 0)]).tolist() == [160, 40, 1]
    assert (dataset.to_fit(groups, None, 0) != dataset.to_fit(groups, None, 1)).any()


def test_kept_columns_stay_text_and_are_never_features(cluster, run, people, tmp_path):
    people[:300].assign(cluster="=1+1").to_csv(tmp_path / "few.csv", index=False)
    cluster("--k=3", "--method=kmeans", "--keep=A,cluster", "--exclude=number", data="few.csv")
    assert [column.name for column in fair.load(tmp_path / "out").preprocessor.columns] == [
        "b",
        "c",
    ]
    predict = (
        "predict",
        tmp_path / "out",
        tmp_path / "few.csv",
        "--out",
        tmp_path / "p.csv",
        "--overwrite",
    )
    for _ in range(2):
        assert run(*predict, "--keep=a,cluster")[0] == 0
    text = (tmp_path / "p.csv").read_text()
    assert text == (tmp_path / "out/assignments.csv").read_text()
    assert text.startswith("row,cluster,confidence,a,kept_cluster\n") and text.endswith(",'=1+1\n")

    # A column that someone has added since makes the file theirs.
    pd.read_csv(tmp_path / "p.csv").assign(remark="call").to_csv(tmp_path / "p.csv", index=False)
    assert run(*predict, "--keep=a,cluster")[0] == 2 and "call" in (tmp_path / "p.csv").read_text()


def test_an_audit_gives_the_cost_ratio_on_the_features_named(people, tmp_path):
    people.assign(segment=people["a"] > 2.5).to_csv(tmp_path / "theirs.csv", index=False)
    options = {"cluster": "segment", "sensitive": "sex"}
    found = commands.audit(tmp_path / "theirs.csv", **options, features="b,c", out=tmp_path / "out")
    z = people[["b", "c"]] / people[["b", "c"]].std()
    costs = np.square(z - z.groupby(people["a"] > 2.5).transform("mean")).sum(axis=1)
    means = costs.groupby(people["sex"]).mean()
    assert found["cost_ratio"] == pytest.approx(means.max() / means.min(), rel=1e-4)
    assert commands.audit(tmp_path / "theirs.csv", **options)["cost_ratio"] is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--k=5:2", "give 2:5"),
        ("--k=2-5", "LOW:HIGH"),
        ("--k=1:3", "2 or more"),
        ("--k=3 --holdout=1", "below 1"),
        ("--k=3 --min-ratio=80", "such as 0.8 or 80%"),
        ("--k=3 --keep=numbr", "Did you mean 'number'"),
        ("--k=2:4 --min-size=8000", "4 clusters of 8,000 rows"),
    ],
)
def test_mistakes(refused, people, tmp_path, flags, cause):
    refused(
        cause,
        "cluster",
        tmp_path / "people.csv",
        "--sensitive=sex",
        "--out",
        tmp_path / "out",
        *flags.split(),
    )


def test_arrays_have_no_column_to_keep(blobs, tmp_path):
    np.savez(tmp_path / "blobs.npz", x=blobs[0], groups=blobs[1])
    with pytest.raises(InputError, match="--keep is for tables"):
        commands.cluster(tmp_path / "blobs.npz", 3, tmp_path / "out", keep="id")
