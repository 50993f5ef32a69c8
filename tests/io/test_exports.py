"""Tables as statistics packages and survey tools write them."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from fairjax import io
from fairjax.errors import FairjaxWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

BODY = "".join(f"{7000 + i},{'fm'[i % 2]},{20 + i},{i % 5},{i % 3}\n" for i in range(30))


def test_spss_with_labels_and_declared_missing_values(tmp_path):
    frame = pd.DataFrame(
        {"job": [1, 2, 3, 1.0], "trust": [0, 4, 10, 55.0], "age": [30, 41, 5, 52.0]}
    )
    labels = {"job": {1: "cook", 2: "nurse", 3: "Refused"}, "trust": {0: "none", 10: "full"}}
    missing = {"trust": [{"lo": 50, "hi": 60}], "age": [5]}
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=missing
    )
    with pytest.warns(FairjaxWarning, match=r"'trust': '55' \(1\)"):
        table = io.read_table(tmp_path / "a.sav")
    assert table["job"].fillna("").tolist() == ["cook", "nurse", "", "cook"]
    np.testing.assert_array_equal(
        table[["trust", "age"]].T, [[0, 4, 10, np.nan], [30, 41, np.nan, 52]]
    )


def test_stata_with_labels_and_tagged_missing_values(tmp_path):
    frame = pd.DataFrame({"sex": [1, 2, 1, 2], "visits": [3.5, "a", 1.0, 2.0]})
    declarations = {
        "variable_value_labels": {"sex": {1: "f", 2: "m"}},
        "missing_user_values": {"visits": ["a"]},
    }
    pyreadstat.write_dta(frame, tmp_path / "a.dta", **declarations)
    with pytest.warns(FairjaxWarning, match=r"'visits': '\.a' \(1\)"):
        table = io.read_table(tmp_path / "a.dta")
    assert table["sex"].tolist() == [*"fmfm"] and table["visits"].sum() == 6.5
    (tmp_path / "a.dta").write_bytes((tmp_path / "a.dta").read_bytes()[:300])
    with pytest.raises(InputError, match="can't be read"):
        io.read_table(tmp_path / "a.dta")


@pytest.mark.parametrize(
    ("head", "names"),
    [
        (
            "id,Q1,Q2,Q3_1,Q3_2\nId,Your sex?,Age?,Rate - A,Rate - B\n"
            + ",".join(['"{""ImportId"":""x""}"'] * 5),
            ["id", "Q1", "Q2", "Q3_1", "Q3_2"],
        ),
        (
            "id,Sex,Age,Rate,\n,Response,Open-Ended Response,Food,Price",
            ["id", "Sex", "Age", "Rate - Food", "Rate - Price"],
        ),
        ('"sex","age","a","b"', ["Unnamed: 1", "sex", "age", "a", "b"]),
    ],
    ids=["Qualtrics", "SurveyMonkey", "R"],
)
def test_headers_of_other_tools(head, names, tmp_path):
    (tmp_path / "a.csv").write_text(f"{head}\n{BODY}")
    table = io.read_table(tmp_path / "a.csv")
    assert [*table] == names and table[names[2]].tolist() == [*range(20, 50)]


def test_merged_cells_give_their_value_to_each_row(tmp_path):
    frame = pd.DataFrame({"team": [*"aaabbb"], "sex": [*"ffmfmm"], "age": range(30, 36)})
    frame.set_index(["team", "sex"]).to_excel(tmp_path / "a.xlsx")
    assert io.read_table(tmp_path / "a.xlsx").to_dict("list") == frame.to_dict("list")


def test_formulas_with_no_saved_result_are_named(tmp_path):
    book = openpyxl.Workbook()
    for row in (["kg", "twice"], [70, "=2*A2"], [80, "=2*A3"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(FairjaxWarning, match=r"2 formula\(s\) have no saved result.* B2"):
        io.read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("пол;возраст\nжен;56\nмуж;41\n", "cp1251"), ("性別,年齢\n女性,23\n男性,22\n", "shift_jis")],
)
def test_another_script_needs_its_encoding(text, encoding, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        io.read_table(tmp_path / "a.csv", columns=[text[:2]])
    assert io.read_table(tmp_path / "a.csv", encoding=encoding).columns[0].startswith(text[:2])


def test_arff_is_refused_by_name(tmp_path):
    (tmp_path / "a.arff").write_text(
        "% People\n@RELATION people\n@attribute age numeric\n@data\n3\n"
    )
    with pytest.raises(InputError, match="ARFF"):
        io.read_table(tmp_path / "a.arff")
