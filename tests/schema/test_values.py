"""The right value of each spelling, and the columns that are inferred to have it."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairjax.errors import InputError
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.schema import containers, inference, values
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field
from fairjax.schema.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N = 240
RNG = np.random.default_rng(0)
THIS_YEAR = datetime.date.today().year


def settled(**columns):
    return inference.settle(Table.of(containers.as_frame(columns)), Declared())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "2019-03-04") for text in ("04.03.2019", "4/3/19", "2019/03/04", "20190304")),
        *((text, "2019-03-04") for text in ("4 Mar 2019", "04MAR2019", "March 4th, 2019", "43528")),
        ("04.03.2019 9:05 pm", "2019-03-04 21:05"),
        ("Mon, 04 Mar 2019 12:30:00 +0100", "2019-03-04 11:30"),
        ("20190304T101500", "2019-03-04 10:15"),
        *(
            (text, None)
            for text in ("03/13/2019", "2019-13-04", "2019-02-29", "-99", ".2", "13:00")
        ),
    ],
)
def test_dates(text, expected):
    (value,) = values.of_texts([text], Field("x", kind="date", pattern="%d/%m/%Y"))
    assert value is pd.NaT if expected is None else value == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, -5) for text in ("-$5", "$(5)", "5- €", "－５", "(500%)")),
        *((text, np.nan) for text in ("2$21", "83$ 51", "88%$", "10²", "1 EUR 50")),
        ("TRUE", 1),
    ],
)
def test_numbers(text, expected):
    np.testing.assert_equal(values.of_texts([text], Field("x", kind="number")).item(), expected)


@pytest.mark.parametrize(
    ("column", "seconds"),
    [
        (["1:35:20", "0:42:00", "26:00:00"], [5720, 2520, 93_600]),
        (["45:10", "1:02:30", "59:59.5"], [2710, 3750, 3599.5]),
        (["9:30", "17:45", "12:15 am"], [34_200, 63_900, 900]),
        (["1 day, 2:00:00", "0 days 00:01:00", "PT90M"], [93_600, 60, 5400]),
        ([datetime.time(9, 30), datetime.timedelta(hours=30), None], [34_200, 108_000, np.nan]),
    ],
)
def test_durations_and_times_of_day_are_amounts(column, seconds):
    frame = settled(finish=column * 20)[1]
    np.testing.assert_allclose(values.as_floats(frame["finish"])[:3] * 86_400, seconds)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("birth_date", THIS_YEAR - 97, THIS_YEAR - 1),
        ("v3", 1945, 2000),
        ("joined", 1975, THIS_YEAR),
        ("expires", THIS_YEAR - 2, THIS_YEAR + 25),
    ],
)
def test_two_digit_years_keep_their_century(name, first, last):
    years = np.linspace(first, last, N).round().astype(int)
    frame = settled(**{name: [f"16/04/{year % 100:02}" for year in years]})[1]
    assert frame[name].dt.year.tolist() == years.tolist()


def test_an_open_order_of_dates_is_taken_only_where_all_agree():
    def read(*texts):
        table = Table.of(pd.DataFrame({"x": texts}))
        return inference.read_by(table, [Field("x", kind="date")])[1]["x"].dt.month.tolist()

    assert read("01/02/2020", "13/02/2020") == [2, 2] and read("01/02/2020", "01/13/2020") == [1, 1]
    for texts in (["01/02/2020"], ["13/02/2020", "01/13/2020"], ["01.02.2020", "01.13.2020"]):
        with pytest.raises(InputError, match="to_datetime"):
            read(*texts)


@pytest.mark.parametrize(
    "write",
    [
        ",".join,
        "; ".join,
        list,
        lambda options: "|".join(f"option {option}" for option in options),
    ],
    ids=["commas", "semicolons", "lists", "words"],
)
@pytest.mark.parametrize("most", [2, 4])
def test_a_tick_all_answer_is_an_indicator_for_each_option(write, most):
    answers = [
        sorted(RNG.choice([*"123456"], RNG.integers(most) + 1, False).tolist()) for _ in range(N)
    ]
    frame = settled(channels=[write(answer) for answer in answers])[1]
    expected = [[option in answer for option in "123456"] for answer in answers]
    assert (frame == "yes").to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (
            [f"{score:.1f}".replace(".", ",").removesuffix(",0") for score in RNG.uniform(1, 6, N)],
            "number",
        ),
        (RNG.choice(["1", "1,5", "2", "2,5", "3", "3,5", "4,5"], N), "number"),
        (RNG.choice(["1,3", "1,7", "2", "2,3", "2,7", "3,3", "3,7"], N), "number"),
        (RNG.choice(["Leeds, UK", "York, UK", "Austin, TX"], N), "category"),
        (RNG.choice(["Yes, often", "Yes, sometimes", "No"], N), "category"),
    ],
)
def test_decimals_and_phrases_are_no_tick_all_answers(column, kind):
    assert settled(x=column)[0].fields[0].kind == kind


@pytest.mark.parametrize("fitted", [[True, False], ["Y", "N"], ["yes", "no"], [1, 0]])
@pytest.mark.parametrize(
    "new", [["t", "f"], ["TRUE", "false"], [1, 0], [True, False], ["Yes", "NO"]]
)
def test_booleans_match_in_any_usual_spelling(fitted, new):
    encoder = TablePreprocessor.fit(pd.DataFrame({"x": fitted * 20}))
    expected = encoder(pd.DataFrame({"x": fitted}))
    np.testing.assert_array_equal(encoder(pd.DataFrame({"x": new})), expected)


def test_a_letter_is_no_boolean_without_its_pair():
    field = Field("sex", kind="category", levels=("f", "m"))
    assert values.of_texts(["no", "0", "f"], field).tolist() == ["no", "0", "f"]


def test_structs_and_sparks_vectors_are_features():
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [7.0]}
    homes = [{"rooms": row % 5, "place": {"town": "ab"[row % 2]}} for row in range(N - 1)]
    columns = {"features": [dense, sparse] * (N // 2), "home": [*homes, None]}
    for data in (columns, pa.table(columns)):
        frame = inference.settle(Table.of(containers.as_frame(data)), Declared())[1]
        assert {*frame} == {"features", "home.rooms", "home.place.town"}
        assert frame["features"][1].tolist() == [0, 0, 7] and frame["home.rooms"].count() == N - 1


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        *(
            (name, RNG.integers(10**8, 10**9, N), "an identifier")
            for name in ("ACCTNUM", "card_no")
        ),
        ("v1", 10**17 + np.arange(N), "an identifier"),
        *((name, RNG.choice([*"abc"], N), "a person's name") for name in ("Surname", "firstName")),
        ("name", [f"n{row % 22}" for row in range(N)], "a person's name"),
        *((name, RNG.choice([*"abc"], N), "") for name in ("name", "product_name", "account")),
        *(
            (name, RNG.integers(10**8, 10**9, N), "")
            for name in ("account_balance", "num_accounts")
        ),
    ],
)
def test_account_numbers_and_peoples_names_are_no_features(name, column, reason):
    assert settled(**{name: column})[0].fields[0].reason == reason


def test_a_missing_code_that_one_column_shows_holds_in_its_siblings():
    def coded(column, code, rows=30):
        return np.where(np.arange(N) < rows, code, column)

    scale = np.arange(N) % 5 + 1
    count = np.arange(N) % 10
    columns = {"loans": coded(count + 3, -9), "arrears": coded(count, -9), "change": count - 9}
    columns |= {"q1": coded(scale, 8) + coded(0, 1, 15), "q2": coded(scale, 9, 1), "q3": scale}
    schema, frame = settled(**columns)
    assert frame.isna().sum().tolist() == [30, 30, 0, 30, 1, 0]
    assert "9" in schema.fields[-1].missing and "9" not in schema.fields[1].missing
