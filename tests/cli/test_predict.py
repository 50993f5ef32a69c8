"""`predict` reads by the saved schema, and tells how the new rows differ."""

import json

import numpy as np
import pandas as pd
import pytest

from fairjax import commands

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N, RNG = 300, np.random.default_rng(0)
KIND = np.arange(N) % 3
PAY = (np.array([40e3, 400e3, 800e3])[KIND] * RNG.uniform(0.8, 1.3, N)).round().astype(int)
DAYS = pd.Timestamp("2015-01-01") + pd.to_timedelta(900 * KIND + RNG.integers(300, size=N), "D")
PEOPLE = pd.DataFrame(
    {
        "sex": RNG.choice(["f", "m"], N),
        "pay": [f"{pay:,}".replace(",", ".") for pay in PAY],
        "joined": DAYS.strftime("%d/%m/%Y"),
        "job": np.array(["Cook", "Nurse", "Pilot"])[KIND],
        "zip": np.array(["02139", "02140", "10001"])[KIND],
        "trust": np.where(np.arange(N) % 10, 1 + 2 * KIND, 88),
    }
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    PEOPLE.to_csv(folder / "people.csv", index=False)
    commands.cluster(folder / "people.csv", 3, folder / "result", sensitive="sex", method="kmeans")
    return folder / "result"


@pytest.fixture
def predict(result, run, tmp_path):
    def predict(frame, *flags):
        frame.to_csv(tmp_path / "new.csv", index=False)
        out = "--out", tmp_path / "out.csv", "--overwrite"
        status, *said = run("predict", result, tmp_path / "new.csv", *out, *flags)
        return None if status else pd.read_csv(tmp_path / "out.csv"), *said

    return predict


@pytest.mark.parametrize(
    "new",
    [
        PEOPLE[PAY < 1e6],
        PEOPLE[DAYS.day <= 12],
        PEOPLE[KIND == 0],
        PEOPLE[:1],
        PEOPLE.assign(job=PEOPLE["job"].str.upper(), zip=PEOPLE["zip"].astype(int)),
        PEOPLE.assign(joined=DAYS, pay=PAY),
    ],
    ids=["no millions", "early days", "one segment", "alone", "respelled", "retyped"],
)
def test_a_row_gets_the_same_cluster_in_any_file(new, result, predict):
    fitted, found = pd.read_csv(result / "assignments.csv").iloc[new.index], predict(new)[0]
    np.testing.assert_allclose(found[["cluster", "confidence"]], fitted[["cluster", "confidence"]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pay": ""}, "'pay' has a usable number in 0 of 300 rows"),
        ({"pay": "high"}, "'pay' has a usable number in 0 of 300 rows, and the rest are 'high'"),
        ({"trust": 88}, "'trust' has a usable number in 0"),
        ({"job": KIND}, "'job' has a usable category in 0"),
        ({"pay": PAY // 1000}, "'pay' seems to be in another unit"),
        ({"pay": PAY * 12}, "'pay' seems to be in another unit"),
    ],
)
def test_a_lost_feature_or_another_unit_is_refused_until_allowed(changes, message, predict):
    found, _, said = predict(PEOPLE.assign(**changes))
    assert found is None and message in said and "--allow-drift" in said
    found, _, said = predict(PEOPLE.assign(**changes), "--allow-drift")
    assert len(found) == N and message in said


def test_values_that_speak_against_the_saved_spelling_are_refused(predict):
    assert "--decimal" in predict(PEOPLE.assign(pay=[f"{pay:,}" for pay in PAY]))[2]
    assert predict(PEOPLE.assign(pay=[f"{pay:,}" for pay in PAY]), "--decimal=point")[0] is not None
    swapped = PEOPLE.assign(joined=DAYS.strftime("%m/%d/%Y"))
    assert "not written as the model's" in predict(swapped)[2]


def test_a_row_with_no_feature_gets_no_cluster(predict, run, tmp_path):
    new = PEOPLE.astype(str)
    new.iloc[5, 1:] = ""
    assert predict(new)[0]["cluster"].isna().tolist() == [row == 5 for row in range(N)]
    flags = "--k=3", "--sensitive=sex", "--method=kmeans", "--out", tmp_path / "result"
    assert run("cluster", tmp_path / "new.csv", *flags)[0] == 0
    assert (tmp_path / "result" / "assignments.csv").read_text().splitlines()[6] == "5,,"
    findings = json.loads((tmp_path / "result" / "metrics.json").read_text())
    assert (findings["rows"], findings["set_aside"]) == (N, {"have no cluster": 1})


def test_shares_and_changed_columns_stand_beside_the_fits(predict):
    lines = [line.split("|")[1:-1] for line in predict(PEOPLE[KIND > 0])[1].splitlines()]
    cells = [[cell.strip() for cell in line] for line in lines]
    assert sorted(line[1:] for line in cells[2:5]) == [["0.0%", "33.3%"], *[["50.0%", "33.3%"]] * 2]
    assert ["job = Cook", "0.0%", "33.3%", "0.71"] in cells


def test_a_schema_is_written_edited_and_kept_to(run, tmp_path):
    table, file = tmp_path / "people.csv", tmp_path / "schema.json"
    PEOPLE.to_csv(table, index=False)
    assert run("schema", table, "--sensitive=sex", "--out", file)[0] == 0
    assert run("schema", table, "--out", table, "--overwrite")[0] == 2
    schema = json.loads(file.read_text())
    schema["fields"][1]["role"] = "left out"
    schema["fields"][4]["categories"] = [{"value": "10001", "label": "Manhattan"}]
    file.write_text(json.dumps(schema))
    flags = "--k=3", "--method=kmeans", "--schema", file, "--missing", "-99,88", "--exclude=job"
    status, _, said = run("cluster", table, *flags, "--out", tmp_path / "result")
    model = json.loads((tmp_path / "result" / "model" / "model.json").read_text())
    assert status == 0 and [own["name"] for own in model["columns"]] == ["joined", "zip", "trust"]
    page = (tmp_path / "result" / "report.html").read_text()
    assert "'88' (30)" in said and "zip = Manhattan" in page and "&#39;88&#39; (30)" in page


def test_every_clusters_probability_is_written_on_request(run, tmp_path):
    PEOPLE.assign(p_0="mine").to_csv(tmp_path / "people.csv", index=False)
    flags = tmp_path / "people.csv", "--probabilities", "--keep=p_0", "--out"
    assert run("cluster", *flags, tmp_path / "out", "--k=3", "--sensitive=sex")[0] == 0
    assert run("predict", tmp_path / "out", *flags, tmp_path / "new.csv")[0] == 0
    written = pd.read_csv(tmp_path / "new.csv")
    pd.testing.assert_frame_equal(written, pd.read_csv(tmp_path / "out/assignments.csv"))
    probs = written[["p_0", "p_1", "p_2"]].to_numpy()
    np.testing.assert_allclose(probs.sum(1), 1, atol=1e-6)
    np.testing.assert_array_equal(probs.argmax(1), written["cluster"])
    np.testing.assert_array_equal(probs.max(1), written["confidence"])
    assert (written["kept_p_0"] == "mine").all()
