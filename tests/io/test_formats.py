"""One table in the formats and layouts that need a library's call or a rule of their own."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from fairjax import io
from fairjax.errors import InputError
from fairjax.io.known_layout import Header
from fairjax.io.tables import open_table

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

FRAME = pd.DataFrame({"PAY": np.arange(30) + 0.125, "TOWN": ["Leeds", "York", "Bath"] * 10})


def write_zip(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {"__MACOSX/._a": "x", **members}.items():
            archive.writestr(name, content)


def write_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number, start in enumerate((0, 15)):
        FRAME[start : start + 15].to_parquet(path / f"part-{number}.snappy.parquet", index=False)


WRITERS = {
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.txt": lambda path: path.write_bytes(gzip.compress(FRAME.to_json(orient="records").encode())),
    "a.csv.zip": lambda path: write_zip(path, a=FRAME.to_csv(index=False)),
    "out.parquet": write_parts,
    "by_town": lambda path: FRAME.to_parquet(path, partition_cols=["TOWN"]),
    "a.por": lambda path: pyreadstat.write_por(FRAME, path),
    "a.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2),
    "a.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.csv": lambda path: path.write_text(f"Staff\n\n{FRAME.to_csv(index=False)}\nSource: payroll"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_table_to_a_fit_and_to_a_release(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    assert io.read_table(path).sort_values("PAY").to_dict("list") == FRAME.to_dict("list")
    private = open_table(path, header=Header(["town", "pay"]))
    assert sorted(private.texts("town")) == sorted(FRAME["TOWN"])


def test_what_is_no_single_table_is_refused_for_its_own_cause(tmp_path):
    write_zip(tmp_path / "two.zip", a="x\n1\n", b="x\n2\n")
    (tmp_path / "cut.jsonl").write_text('{"a": 1}\n{"a": ')
    (tmp_path / "parts").mkdir()
    for number, column in enumerate(([1], ["x"])):
        pd.DataFrame({"a": column}).to_parquet(tmp_path / "parts" / f"{number}.parquet")
    causes = {"two.zip": "archive of 2 files", "cut.jsonl": "line 2", "parts": "parts that differ"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            io.read_table(tmp_path / name)


@pytest.mark.parametrize("separator", "\t;|")
def test_commas_within_cells_do_not_outvote_the_separator(separator, tmp_path):
    rows = [f"Diaz{row % 7}, M{separator}Leeds, UK" for row in range(60)]
    (tmp_path / "a.csv").write_text("\n".join([f"name{separator}city", *rows]))
    assert io.read_table(tmp_path / "a.csv")["city"].tolist() == ["Leeds, UK"] * 60


def test_a_question_that_spans_most_columns_is_a_header(tmp_path):
    lines = ["ID,Rate each,,,,,Gender", ",Bus,Tram,Ferry,Bike,Taxi,Response"]
    lines += [f"{900 + row},Fair,Good,Poor,Fair,Good,{'fm'[row % 2]}" for row in range(20)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    table = io.read_table(tmp_path / "a.csv")
    assert len(table) == 20 and [*table][::5] == ["ID", "Rate each - Taxi"] and "Gender" in table


def test_a_first_record_with_no_number_is_no_row_of_units(tmp_path):
    rows = "".join(f"f,{row},{row + 1}\n" for row in range(20))
    (tmp_path / "a.csv").write_text(f"sex,a,b\nf,unknown,unknown\n{rows}")
    assert len(io.read_table(tmp_path / "a.csv")) == 21


def test_excels_numbers_of_days_are_dates_among_dates(tmp_path):
    book = openpyxl.Workbook()
    for row in [["joined", "n"], *[[pd.Timestamp("2019-03-04"), 1]] * 6, *[[43528, 2]] * 30]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert (io.read_table(tmp_path / "a.xlsx")["joined"] == "2019-03-04").all()


def test_an_encoding_and_an_order_of_dates_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("día,n\n01/02/2024,1\n", encoding="utf-8-sig")
    for dates, month in (("day-first", 2), ("month-first", 1)):
        table = io.read_table(tmp_path / "a.csv", encoding="utf-8-sig", dates=dates)
        assert table["día"][0].month == month


@pytest.mark.parametrize("name", ["ties.lgl", "ties.txt"])
def test_lgl_is_refused_by_name(name, tmp_path):
    (tmp_path / name).write_text("# ida\njo 2\nkim 6\n# jo\nkim 1\n")
    with pytest.raises(InputError, match="is LGL"):
        io.read_graph(tmp_path / name)


def test_a_release_skips_a_row_of_totals_unless_it_could_be_a_person(tmp_path):
    (tmp_path / "a.csv").write_text("loss,pay\nPartial,1\nTotal,2\n")
    for names, rows in ((["pay"], 1), (["loss", "pay"], 2)):
        assert len(open_table(tmp_path / "a.csv", header=Header(names)).frame) == rows
