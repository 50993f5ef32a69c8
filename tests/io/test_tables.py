"""Tables in every dialect and layout, and what a damaged one gives."""

import csv
import datetime
import gzip
import io
import pickle

import hypothesis
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import strategies as st

from fairjax import limits
from fairjax.errors import FairjaxWarning, InputError
from fairjax.io import read_table
from fairjax.schema import numerals
from fairjax.schema.cells import TEXT

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

CLEAN = "age,pay,town\n31,1234.5,Köln\n45,,Rome\n27,20.25,\n"
ROWS = [[31, 1234.5, "Köln"], [45, None, "Rome"], [27, 20.25, None]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **options):
        """The header and then the rows, as lists, with None for a missing value."""
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        frame = read_table(path, **options).astype(object)
        return [list(frame), *frame.where(frame.notna(), None).to_numpy().tolist()]

    return read


def workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["A cover page"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "german": "age;pay;town\r\n31;1.234,50 €;Köln\r\n45;NA;Rome\r\n27;20,25 €;?\r\n".encode(
        "cp1252"
    ),
    "excel text": CLEAN.replace(",", "\t").encode("utf-16"),
    "hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "mac": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "padded": CLEAN.replace(",", " , ").replace("1234.5", '"1,234.5"').replace("\n", " ,\n\n"),
    "title": "Staff,,\nas of today\n\n" + CLEAN + ",,\n\nSource: payroll\n",
    "full title": "Staff, all towns, draft\n\n" + CLEAN,
    "units": CLEAN.replace("town\n", "town\nyears,EUR,\n"),
    "total": CLEAN + "Total,1254.75,\n",
    "joined": CLEAN.replace("\n45", "\nage,pay,town\n# part two\n45"),
    "control codes": CLEAN + "\x1c\n",
    "short rows": CLEAN.replace("20.25,", "20.25"),
    "xlsx": workbook(
        [["Staff"], [], [None, "age", "pay", "town"], *([None, *row] for row in ROWS)]
    ),
    "parquet": pd.DataFrame(ROWS, index=[7, 3, 5], columns=["age", "pay", "town"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_table_in_every_form(read, form):
    assert read(FORMS[form]) == [["age", "pay", "town"], *ROWS]


WORDS = st.text(st.sampled_from("ab ,;\"'|\né"), max_size=6).map(lambda s: f"w{s}x")


@hypothesis.given(
    st.lists(st.tuples(st.integers(-(10**8), 10**8), WORDS), min_size=1, max_size=30),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", "."), (",", ",")]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_values_survive_any_dialect(read, rows, marks, grouped, encoding):
    separator, decimal_mark = marks

    def write(cents):
        text = f"{cents / 100:{',' * grouped}.2f}"
        return text.translate(str.maketrans(".,", ",.")) if decimal_mark == "," else text

    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(["n", "t"])
    writer.writerows((write(cents), word) for cents, word in rows)
    expected = [[cents / 100, word] for cents, word in rows]
    # By default, an outlier such as 99999.99 would be taken for a code of a missing value.
    assert read(file.getvalue().encode(encoding), missing=[]) == [["n", "t"], *expected]


@hypothesis.settings(max_examples=60)
@hypothesis.given(
    st.sampled_from(list(FORMS)), st.integers(0, 5000), st.integers(0, 60), st.binary(max_size=3)
)
def test_damage_gives_a_table_or_a_clear_error(read, form, start, length, junk):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    start %= len(content)
    try:
        assert len(read(content[:start] + junk + content[start + length :])) > 1
    except InputError as error:
        assert "\n" not in str(error)


def test_numbers_as_people_write_them():
    expected = {
        "1e+05": 1e5,
        "−3": -3,
        "(12.50)": -12.5,
        "$1,234.5": 1234.5,
        "45 %": 0.45,
        "1 234,5": 1234.5,
    }
    expected |= {"1'000": 1000, "12,34,567": 1234567, "7-": -7, "+.5": 0.5, "0,125": 0.125}
    texts = pd.Series([*expected, "1,2,3", "1-2", "inf", "1e999", "e5"], dtype=TEXT)
    numbers = numerals.read(texts).under(".")
    np.testing.assert_array_equal(numbers, [*expected.values(), *[np.nan] * 5])


@pytest.mark.parametrize("texts", [["007", "9" * 15, "007"], ["a", "", "a"], ["\uff15"], ["1", ""]])
def test_a_number_is_read_alike_whatever_else_its_column_holds(texts):
    alone, mixed = (numerals.read(pd.Series(texts + more, dtype=TEXT)) for more in ([], ["$1.5"]))
    np.testing.assert_array_equal(alone, np.array(mixed)[:, :-1])


def test_a_doubtful_number_follows_its_file_or_else_is_asked_about(read):
    assert read("a;b\n1.500;2,5\n")[1] == [1500, 2.5]
    assert read("a;b\n1.500;2.5\n")[1] == read("a,b\n1.500,2.5\n")[1] == [1.5, 2.5]
    with pytest.raises(InputError, match=r"line 2: '1,500' in 'a' could be 1500 or 1\.500"):
        read("a;b\n1,500;2\n")
    assert read("a;b\n1,500;2\n", decimal=",")[1] == [1.5, 2]


def test_dates(read):
    day = datetime.datetime(2024, 2, 1)
    for first, second in [
        ("2024-02-01", "2024-02-13"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24"),
    ]:
        assert read(f"d,n\n{first},1\n{second},2\n")[1][0] == day
    with pytest.raises(InputError, match="day/month or month/day"):
        read("d,n\n01/02/2024,1\n03/02/2024,2\n")


def test_na_is_a_place_among_places(read):
    assert read("zone,sex\nEU,female\nNA,NA\nSA,male\n")[2] == ["NA", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n" + "1,x\n" * 9 + "1O,x\n", "missing in 'a': '1O' .1."),
        ("a,b\n" + "".join(f"{i} kg,x\n" for i in range(20)), "taken as categories"),
        ("a,b\n" + "".join(f"{i},x\nunknown,y\n" for i in range(20)), "'unknown' .20."),
        (FORMS["total"], "row.s. from line 5 for a footer"),
        (FORMS["short rows"], "end early, the first on line 4"),
        ("1,x\n2,x\n3,y\n", "no header"),
    ],
    ids=range(6),
)
def test_nothing_is_dropped_or_retyped_in_silence(read, text, message):
    with pytest.warns(FairjaxWarning, match=message):
        read(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "50,1,5,Oslo\n", "line 5: it has 4 fields"),
        ("age,pay\n", "no rows"),
        (pickle.dumps(ROWS, 5), "a pickle"),
        (FORMS["xlsx"][:-50], "cut off"),
        (FORMS["parquet"][:-50], "cut off"),
    ],
    ids=range(5),
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("form", ["clean", "xlsx", "parquet"])
@pytest.mark.parametrize("kind", ["rows", "columns", "cells", "bytes"])
def test_limits(read, form, kind, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, kind, 2)
    with pytest.raises(InputError, match=f"{kind} or more, and the limit is 2"):
        read(FORMS[form])


@pytest.mark.parametrize(
    ("name", "shape", "numeric", "column", "value", "count"),
    [
        ("tables/adult.csv.gz", (32561, 15), 6, "race", "Black", 3124),
        ("tables/bank.csv", (4521, 17), 7, "marital", "single", 1196),
        ("tables/creditcard.csv.gz", (30000, 25), 25, "SEX", 2, 18112),
        ("graphs/HighSchool2013_metadata.txt", (329, 3), 1, "1", 1, 1),
    ],
)
def test_real_tables_have_their_published_counts(
    raw_dir, name, shape, numeric, column, value, count
):
    frame = read_table(raw_dir / name)
    assert (frame.shape, frame.select_dtypes("number").shape[1]) == (shape, numeric)
    assert (frame[column] == value).sum() == count
