"""What is inferred of ordinary exports, and how a user overrules it."""

import json

import numpy as np
import pandas as pd
import pytest

from fairjax.errors import FairjaxWarning, InputError
from fairjax.schema import inference
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Schema
from fairjax.schema.table import Table

N = 400
RNG = np.random.default_rng(0)
SCALE = RNG.integers(1, 6, N)
AGE = RNG.integers(18, 80, N)
DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(RNG.integers(90, size=N), "D")
TIMES = DAYS + pd.to_timedelta(RNG.integers(86_400, size=N), "s")
YEARS = pd.Timestamp("2005-01-01") + pd.to_timedelta(RNG.integers(7000, size=N), "D")


def settled(declared=None, **columns):
    return inference.settle(Table.of(pd.DataFrame(columns)), declared or Declared())


def coded(values, *codes):
    """The values, with their first rows replaced by twelve of each code."""
    values = np.array(values, object)
    values[: 12 * len(codes)] = np.repeat(np.array(codes, object), 12)
    return values


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("idno", RNG.choice(10**6, N, replace=False), "an identifier"),
        ("v1", RNG.choice(3000, N, replace=False), "an identifier"),
        ("hhid", np.arange(N) // 3, "an identifier"),
        *((name, RNG.lognormal(3, 1, N), "a survey weight") for name in ("fnlwgt", "WTMEC2YR")),
        *((name, RNG.lognormal(0, 1, N), "a survey weight") for name in ("perwt", "sample_weight")),
        ("weight", RNG.gamma(4, 0.25, N), "a survey weight"),
        ("weight", RNG.lognormal(7, 0.8, N), "a survey weight"),
        *((name, RNG.integers(30, size=N), "survey design") for name in ("psu", "SDMVSTRA")),
        ("v2", TIMES, "a time of collection"),
        ("date", DAYS, "a time of collection"),
        ("interview_date", YEARS, "a time of collection"),
        ("weight", RNG.normal(75, 12, N), ""),
        ("weight", RNG.normal(3400, 500, N).round(), ""),
        ("birthwt", RNG.normal(3.3, 0.5, N), ""),
        *((name, AGE + 100, "") for name in ("Wgt", "lwt", "Hwt", "paid", "uric_acid", "students")),
        *((name, AGE, "an identifier") for name in ("Subject", "nr", "schoolid", "idcode")),
        *((name, AGE**3, "a survey weight") for name in ("asecwt", "PWGTP", "wght")),
        ("wtssall", AGE / AGE.mean(), "a survey weight"),
        *((name, AGE**3, "") for name in ("wtime", "brainwt")),
        ("overwt", SCALE % 3, ""),
        ("growth", RNG.gamma(4, 0.25, N), ""),
        ("joined", TIMES, ""),
        ("start_date", YEARS, ""),
        ("income", RNG.choice(10**6, N, replace=False), ""),
        ("prob", RNG.random(N), ""),
        ("status", RNG.choice(["single", "married"], N), ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_describes_a_person_is_a_feature_and_nothing_else(name, values, reason):
    (field,) = settled(**{name: values})[0].fields
    assert (field.role, field.reason) == ("left out" if reason else "feature", reason)
    assert settled(Declared(features=name), **{name: values})[0].fields[0].role == "feature"


@pytest.mark.parametrize(
    ("name", "neighbor", "reason"),
    [
        ("prob", "psu", "survey design"),
        ("prob", "ResponseId", "survey design"),
        ("status", "ResponseId", "survey design"),
        ("status", "psu", ""),
    ],
)
def test_some_names_are_survey_design_only_beside_others(name, neighbor, reason):
    schema, _ = settled(**{name: SCALE, neighbor: AGE})
    assert schema.fields[0].reason == reason


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("area", RNG.choice(["02139", "10001", "94110"], N), "category"),
        *((name, SCALE, "category") for name in ("jobCode", "store_id", "region")),
        *((name, SCALE, "number") for name in ("rooms", "years in state")),
        ("state", RNG.random(N), "number"),
    ],
)
def test_codes_are_categories(name, values, kind):
    assert settled(**{name: values})[0].fields[0].kind == kind


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((SCALE, codes) for codes in ([-99], [88, 99], [8, 9], [-1], [-9, -8, 999], [".", ".a"])),
        (AGE, [999]),
        (np.r_[AGE[1:], 88], [999]),
        (RNG.integers(11, size=N), [77, 88]),
        (RNG.normal(size=N).round(2), [-99]),
        (RNG.lognormal(10, 0.5, N).round(), [9_999_999]),
        (RNG.choice(["f", "m"], N), ["-99", ".b"]),
    ],
)
def test_missing_codes_are_missing_and_are_counted(values, codes):
    schema, frame = settled(v=coded(values, *codes))
    assert frame["v"].isna().tolist() == [row < 12 * len(codes) for row in range(N)]
    assert schema.fields[0].absent == dict.fromkeys(map(str, codes), 12)


@pytest.mark.parametrize(
    "values",
    [
        coded(RNG.integers(1, 99, N), 99),
        coded(RNG.integers(15, 95, N), 88),
        coded(RNG.lognormal(8, 0.7, N).round() * (RNG.random(N) < 0.2), 99_999),
        RNG.choice([-1, 1], N),
        RNG.choice([-3, -2, -1, 1, 2, 3], N),
        RNG.integers(-2, 9, N),
        RNG.choice([9, 19, 29, 99], N),
        np.r_[RNG.poisson(1.2, N).clip(0, 5), 8],
        coded(SCALE % 4 + 3, 8),  # Cylinders.
        coded(np.array([0.25, 0.5, 1, 2, 3, 4])[SCALE], 8),
    ],
)
def test_values_that_only_look_like_codes_stay(values):
    assert settled(v=values)[1]["v"].notna().all()


def test_a_top_coded_value_counts_as_its_bound_unless_it_is_a_missing_mark():
    ages = coded(AGE, "90+", "< 18", "≥85", "unknown")
    with pytest.warns(FairjaxWarning, match="'age', a value in the form"):
        schema, frame = settled(age=ages)
        declared = settled(Declared(missing="90+"), age=ages)[1]
    np.testing.assert_array_equal(frame["age"][:60:12], [90, 18, 85, np.nan, AGE[48]])
    np.testing.assert_array_equal(declared["age"][:24:12], [np.nan, 18])
    assert schema.fields[0].absent == {"unknown": 12}


def test_a_code_is_no_group_and_missing_replaces_the_marks():
    columns = {"sex": coded(SCALE % 2 + 1, 9), "region": coded(["Süd"] * N, "NA", "Øst", "x")}
    frame = settled(Declared("sex,region"), **columns)[1]
    assert frame.isna().sum().tolist() == [12, 12] and frame["sex"].nunique() == 2
    assert not settled(Declared("sex,region", missing=""), **columns)[1].isna().any(axis=None)
    assert settled(Declared("sex,region", missing="x"), **columns)[1]["region"][24:36].isna().all()


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (Declared("sex", features="sex,age"), "--features and --sensitive both name 'sex'"),
        (Declared(features="name"), "'name' can't be a feature: no value has 10 rows"),
        (Declared(features="empty"), "'empty' can't be a feature: has no value"),
        (Declared(schema={"fields": [{"name": "age", "type": "numbre"}]}), "mean 'number'"),
        (Declared(schema={"fields": [{"name": "pay"}]}), "no column 'pay'"),
        (Declared(schema={"columns": []}), "lacks 'fields'"),
    ],
)
def test_what_is_declared_is_kept_to_or_refused(declared, message):
    with pytest.raises(InputError, match=message):
        settled(declared, sex=SCALE % 2, age=AGE, name=[f"p{i}" for i in range(N)], empty=np.nan)


def test_a_schema_goes_through_its_file_unchanged():
    columns = {
        "id": range(N),
        "sex": SCALE % 2,
        "pay": coded(["1.200,5"] * N, "3.000", "-99"),
        "joined": YEARS.strftime("%d/%m/%Y"),
        "q": coded(SCALE, 88),
    }
    schema, frame = settled(Declared("sex"), **columns)
    stored = json.loads(json.dumps(schema.to_json()))
    assert Schema.of(stored) == schema and not schema.is_public
    schema_again, frame_again = settled(Declared(schema=stored), **columns)
    assert schema_again == schema and frame_again.equals(frame)


def test_a_frictionless_schema_from_elsewhere():
    fields = [
        {"name": "job", "type": "integer", "categories": [{"value": 1, "label": "cook"}]},
        {"name": "pay", "type": "number", "groupChar": ".", "missingValues": ["0"]},
        {"name": "seen", "type": "date", "format": "%Y%m%d", "role": "feature"},
    ]
    columns = {"job": [1, 2] * 20, "pay": ["1.500", "0"] * 20, "seen": "20240131", "other": 1}
    schema, frame = settled(Declared(features="job,pay,seen", schema={"fields": fields}), **columns)
    assert frame.iloc[0].tolist() == ["cook", 1500, pd.Timestamp("2024-01-31")]
    assert frame["pay"].count() == 20 and schema.fields[-1].reason == "not in the schema"
