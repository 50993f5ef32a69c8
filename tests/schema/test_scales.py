"""A rating scale is the same numbers from a CSV of codes and from a labelled file."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fairjax import io
from fairjax.errors import InputError
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.sql import amounts
from fairjax.io.tables import open_table
from fairjax.schema import inference, values
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Field, Schema
from fairjax.schema.inference import drafts
from fairjax.schema.table import Table, with_labels
from tests.databases import ENGINES, by_sql

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

AGREE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
GERMAN = ["gar nicht", "kaum", "teils", "ziemlich", "völlig"]
PARTIES = ["Labour", "Conservative", "Green"]
NAN = np.nan


def numbered(labels, first=1):
    return dict(enumerate(labels, first))


def survey(path, labels, codes=None, names=("q",), **declared):
    """A file in which each named column has these labels; by default 20 rows have each code."""
    frame = pd.DataFrame(dict.fromkeys(names, [*labels] * 20 if codes is None else codes))
    write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    write(frame, path, variable_value_labels=dict.fromkeys(names, labels), **declared)
    return open_table(path)


def fitted(table):
    """The field of the column q, as a model stores it."""
    schema, frame = inference.settle(table, Declared())
    stored = TablePreprocessor.fit(frame, Declared(schema=schema)).schema
    return Schema.of(json.loads(json.dumps(stored.to_json()))).fields[0]


def read(table, field):
    return inference.read_by(table, [field])[1]["q"].to_numpy(float)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
@pytest.mark.parametrize("labels", [AGREE, GERMAN])
@pytest.mark.parametrize("no_answer", ["Refused", "Keine Angabe"])
def test_a_labelled_file_gives_what_its_csv_gives(suffix, labels, no_answer, tmp_path):
    codes = [1, 2, 3, 4, 5, 9] * 20
    path = tmp_path / f"a{suffix}"
    table = survey(path, numbered(labels) | {9: no_answer}, codes, names="abc")
    table.frame.to_csv(tmp_path / "a.csv", index=False)
    expected = pd.DataFrame(dict.fromkeys("abc", [1, 2, 3, 4, 5, NAN] * 20))
    for source in (path, tmp_path / "a.csv"):
        pd.testing.assert_frame_equal(io.read_table(source), expected)
        np.testing.assert_array_equal(inference.settle(open_table(source), Declared())[1], expected)


@pytest.mark.parametrize(
    ("labels", "names", "level", "kind"),
    [
        (["Never", "Sometimes", "Always"], ["q"], "nominal", "number"),
        (["Excellent", "Good", "Fair", "Poor"], ["q"], "unknown", "number"),
        (["Under 18", "18-24", "25-34", "35+"], ["age_category"], "unknown", "number"),
        (["Less than $5,000", "$5,000-$9,999", "$10,000 or more"], ["q"], "unknown", "number"),
        (["Links", "2", "3", "Rechts"], ["q"], "unknown", "number"),
        (["1 wenig", "2 mittel", "3 viel"], ["q"], "unknown", "number"),
        (["1. Low", "2. Medium", "3. High"], ["q"], "unknown", "number"),
        (GERMAN, ["q"], "ordinal", "number"),
        (GERMAN, ["q"], "scale", "category"),
        (GERMAN, ["q", "r"], "unknown", "category"),
        (["Disagree", "Agree"], ["q"], "ordinal", "category"),
        ([f"{years} years" for years in range(12)], ["q"], "ordinal", "category"),
        (["Agree", "Disagree", "Neither agree nor disagree"], ["q"], "unknown", "category"),
        (["Never married", "Married", "Divorced"], ["q"], "scale", "category"),
        (["1. North", "2. South", "3. West"], ["q"], "unknown", "category"),
        (["1 North", "2 South", "3 West"], ["region"], "unknown", "category"),
        (["Zone 1", "Zone 2", "Zone 3"], ["q"], "unknown", "category"),
        (PARTIES, ["party1", "party2", "party_of_father"], "unknown", "category"),
        ([*PARTIES, "Other"], ["q", "r", "s"], "unknown", "category"),
        (["Yes", "No", "Maybe"], ["q", "r", "s"], "unknown", "category"),
    ],
)
def test_a_scale_needs_evidence_of_order(labels, names, level, kind, tmp_path):
    measure = dict.fromkeys(names, level)
    table = survey(tmp_path / "a.sav", numbered(labels), names=names, variable_measure=measure)
    assert {field.kind for field in inference.settle(table, Declared())[0].fields} == {kind}


def test_uneven_codes_are_categories_and_no_opinion_is_missing(tmp_path):
    uneven = survey(tmp_path / "a.sav", {1: "Never", 2: "Often", 5: "Always"})
    assert fitted(uneven).kind == "category"
    table = survey(tmp_path / "b.sav", numbered([*AGREE, "No opinion"]))
    np.testing.assert_array_equal(read(table, fitted(table))[:6], [1, 2, 3, 4, 5, NAN])


@pytest.mark.parametrize("flag", ["sensitive", "label", "categorical"])
def test_a_flag_keeps_the_labels_as_names(flag, tmp_path):
    table = survey(tmp_path / "a.sav", numbered(AGREE))
    _, draft = drafts.draft(table, *inference.settle(table, Declared()))
    for schema in (None, draft):
        settled, frame = inference.settle(table, Declared(schema=schema, **{flag: "q"}))
        assert frame["q"].tolist() == AGREE * 20 and not settled.fields[0].scale


@pytest.mark.parametrize(
    ("labels", "codes", "expected"),
    [
        (numbered(AGREE[::-1]), [1, 2, 5], [5, 4, 1]),
        (numbered(map(str.upper, AGREE), 0), [0, 4, 5], [1, 5, NAN]),
        (numbered(AGREE, 5) | {1: "Refused"}, [5, 9, 1], [1, 5, NAN]),
        (numbered(GERMAN), [1, 5, 9], [1, 5, NAN]),
        (numbered([*AGREE[:2], "So-so", *AGREE[3:], "Who?"]), [2, 3, 6], [2, 3, NAN]),
        (numbered([*AGREE[:3], "Mildly agree", *AGREE[3:]]), [3, 4, 5], [3, NAN, 4]),
    ],
    ids=["reversed", "shifted", "on missing codes", "translated", "reworded", "longer"],
)
def test_a_later_wave_is_read_by_its_labels(labels, codes, expected, tmp_path):
    field = fitted(survey(tmp_path / "a.sav", numbered(AGREE) | {9: "Refused"}))
    later = survey(tmp_path / "b.sav", labels, codes)
    np.testing.assert_array_equal(read(later, field), expected)

    # A refit reads the file, and then the values that it got, by one schema.
    carried = inference.carried_over(Schema((field,)), later)
    schema, frame = inference.settle(later, Declared(schema=carried))
    drafted = Schema.of(drafts.draft(later, schema, frame)[1])
    for settled in (schema, drafted):
        np.testing.assert_array_equal(read(Table.of(frame), settled.fields[0]), expected)


def test_an_unlabelled_cell_is_a_code_or_a_label(tmp_path):
    labels = {1: "None", 2: "1", 3: "2-4", 4: "5+", 9: "Refused"}
    field = fitted(survey(tmp_path / "a.sav", labels))
    cells = ["none", "1", "2 - 4", "5+", 2, "3.0", "9", "Refused"]
    np.testing.assert_array_equal(values.of_texts(cells, field), [1, 1, 3, 4, 2, 3, NAN, NAN])


def test_read_table_keeps_the_labels_for_groups_and_later_waves(tmp_path):
    first = io.read_table(survey(tmp_path / "a.sav", numbered(AGREE)).path)
    later = io.read_table(survey(tmp_path / "b.sav", numbered(AGREE[::-1]), [1, 2]).path)
    assert TablePreprocessor.fit(first).read(later)["q"].tolist() == [5, 4]
    assert inference.categories_of(first["q"]).tolist() == AGREE * 20

    # A stored model may hold the labels as its categories.
    as_categories = TablePreprocessor.fit(pd.DataFrame({"q": AGREE * 20}))
    assert as_categories.read(later)["q"].tolist() == ["Strongly agree", "Agree"]


def test_a_frame_carries_its_labels():
    def wave(labels):
        scale = {str(code): label for code, label in numbered(labels).items()}
        return with_labels(pd.DataFrame({"q": [1, 2, 3, 4, 5] * 20}), [Field("q", scale=scale)])

    first = wave(AGREE)
    assert TablePreprocessor.fit(first).read(wave(AGREE[::-1])[:2])["q"].tolist() == [5, 4]
    assert inference.categories_of(first["q"]).tolist() == AGREE * 20
    assert set(inference.categories_of((first["q"] > 3).astype(int))) == {"0", "1"}


def test_a_schema_does_not_show_which_rare_answers_were_chosen(tmp_path):
    labels = numbered(["Not at all", *"123456789", "Fully"], 0) | {11: "Refused"}
    usual = [2, 3, 4, 5] * 20
    tables = [survey(tmp_path / "a.sav", labels, usual + rare) for rare in ([], [9, 10, 11])]
    assert fitted(tables[0]) == fitted(tables[1])
    assert len(fitted(tables[0]).scale) == 11
    for table in tables:
        _, draft = drafts.draft(table, *inference.settle(table, Declared()))
        assert draft["fields"][0]["constraints"] == {"minimum": 0, "maximum": 10}

    # A rare code that the file does not declare goes unnamed, and takes no point with it.
    field = fitted(survey(tmp_path / "a.sav", labels, [*usual, 999]))
    assert "999" not in field.marks
    np.testing.assert_array_equal(values.of_texts([9, 11, 999], field), [9, NAN, NAN])


def test_a_schema_file_says_whether_labels_are_a_scale():
    def field_of(**descriptor):
        return Schema.of({"fields": [{"name": "q", **descriptor}]}).fields[0]

    points = [{"value": 1, "label": "Low"}, {"value": 2, "label": "High"}]
    assert values.of_texts([2], field_of(type="integer", categories=points))[0] == "High"
    assert values.of_texts([2], field_of(type="string", scale=points))[0] == "High"
    assert values.of_texts(["High"], field_of(scale=points))[0] == 2
    with pytest.raises(InputError, match="no whole number"):
        field_of(scale=[{"value": "a", "label": "Low"}])


@ENGINES
def test_sql_reads_a_code_or_a_label_alike_or_not_at_all(engine):
    labels = ["None", "Don't mind", "Très élevé", "65+", "100 €", "2"]
    scale = {str(code): label for code, label in numbered(labels).items()}
    field = Field("q", kind="number", scale=scale)
    sure = {"NONE": 1, "don't  mind": 2, "TRÈS ÉLEVÉ": 3, "65+": 4, "100€": 5, "2": 2, "6.0": 6}
    sure |= {"what": NAN, "": NAN}
    doubtful = {"trÈs élevé": 3, "Don't\tmind": 2, "Ｎｏｎｅ": 1, "100\xa0€": 5}
    cells = sure | doubtful
    expected = np.array([*cells.values()])
    np.testing.assert_array_equal(values.of_texts([*cells], field), expected)

    query = f'SELECT q, place, {amounts.text_of_number("q", field)} AS v FROM "my people"'
    for step in amounts.number_steps("v", field):
        query = f"SELECT q, place, {step} AS v FROM ({query} LIMIT 99) AS step"
    numbers = by_sql(engine, pd.DataFrame({"q": [*cells]}), query, column="v")
    is_read = numbers != float(amounts.UNKNOWN)
    assert is_read[: len(sure)].all()
    np.testing.assert_array_equal(numbers[is_read], expected[is_read])
