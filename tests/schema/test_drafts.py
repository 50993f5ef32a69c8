"""A drafted schema reads all of its file, in a release too, and is valid by the standard."""

import datetime
import json

import frictionless
import hypothesis
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import strategies as st

from fairjax import commands
from fairjax.io.known_layout import Header
from fairjax.io.tables import open_table
from fairjax.schema import inference, values
from fairjax.schema.declared import Declared
from fairjax.schema.fields import Schema
from fairjax.segments import reading
from tests import cells

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

N = 120


def numbers(form, has_comma=False):
    def column(rng):
        texts = [form.format(amount) for amount in rng.lognormal(6, 1.5, N)]
        return [text.translate(str.maketrans(".,", ",.")) if has_comma else text for text in texts]

    return column


def moments(rng):
    seconds = rng.integers(0, 55 * 365 * 86_400, N).tolist()
    return [
        datetime.datetime(1965, 1, 1) + datetime.timedelta(seconds=offset) for offset in seconds
    ]


def dates(pattern):
    return lambda rng: [moment.strftime(pattern) for moment in moments(rng)]


def choices(*options):
    return lambda rng: [options[place] for place in rng.permutation(N) % len(options)]


# Each entry makes a column from a generator: of texts here, and of typed cells in TYPED.
SPELLED = [
    *map(numbers, ["{:.0f}", "{:.2f}", "{:,.2f}", "${:,.2f}", "{:.1f}%", "{:.2e}", "({:.1f})"]),
    *(numbers(form, has_comma=True) for form in ["{:.2f}", "{:,.2f}", "{:.1f} €"]),
    *(dates(date + time) for date in cells.DATE_PATTERNS for time in cells.TIME_PATTERNS[:3]),
    *map(dates, ["%Y-%m-%dT%H:%M:%SZ", "%b %d, %Y", "%m/%d/%Y %I:%M %p", "%H:%M:%S", "%M:%S"]),
    choices("cook", "École", "it's"),
    choices("cook", "Cook", " nurse"),
    choices("EU", "NA", "SA"),
    choices("02139", "10001"),
    choices("t", "f"),
    choices("1", "2", "3", "4", "5", "-99.0"),
    choices("web", "web, mail", "mail", "shop", "mail, shop", "web, shop"),
]
TYPED = [
    lambda rng: rng.normal(40, 9, N).round(3).tolist(),
    lambda rng: rng.integers(18, 80, N).tolist(),
    choices(1.0, 2.0, 3.0, 4.0, -99.0),
    choices(True, False),
    moments,
    lambda rng: [moment.date() for moment in moments(rng)],
]
GAPS = [[], [None] * 9, ["N/A", "NA", "?"], ["unknown", ".a", "-"]]


def write(frame, path):
    if path.suffix == ".sav":
        pyreadstat.write_sav(frame.infer_objects(), path)
    elif path.suffix == ".parquet":
        frame.infer_objects().to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep={".csv": ",", ".tsv": "\t"}[path.suffix])


def as_lower_case_text(frame):
    return frame.astype(object).map(lambda cell: str(cell).lower())


def errors_of(path, content):
    """Validates a file with Frictionless, which gets the rows of binary formats from pandas."""
    source = {"path": path.name, "basepath": str(path.parent)}
    if path.suffix in (".sav", ".parquet"):
        frame = pyreadstat.read_sav(path)[0] if path.suffix == ".sav" else pd.read_parquet(path)
        source = {
            "data": [[*frame], *frame.astype(object).where(frame.notna(), "").values.tolist()]
        }
    resource = frictionless.Resource(**source, schema=frictionless.Schema.from_descriptor(content))
    return resource.validate().flatten(["fieldName", "cell", "note"])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".sav", ".xlsx"])
@hypothesis.settings(max_examples=12)
@hypothesis.given(st.data(), st.integers(0, 99))
def test_a_draft_reads_every_cell_and_is_valid(suffix, tmp_path_factory, data, seed):
    rng = np.random.default_rng(seed)
    folder = tmp_path_factory.mktemp("draft")
    frame = pd.DataFrame({"id": [f"p{row}" for row in range(N)], "sex": choices("f", "m")(rng)})
    makers = st.one_of(st.sampled_from(SPELLED), st.sampled_from(TYPED))
    for place, make in enumerate(data.draw(st.lists(makers, min_size=3, max_size=6))):
        gaps = data.draw(st.sampled_from(GAPS if make in SPELLED else GAPS[:2]))
        frame[f"joined{place}"] = pd.Series([*gaps, *make(rng)[len(gaps) :]], dtype=object)
    path = folder / f"people{suffix}"
    write(frame, path)
    commands.schema(path, folder / "schema.json", sensitive="sex")
    content = json.loads((folder / "schema.json").read_text())
    assert errors_of(path, content) == []

    inferred, expected = inference.settle(open_table(path), Declared("sex"))
    assert len(inferred.having("feature")) == frame.shape[1] - 2
    _, by_draft = inference.settle(open_table(path), Declared(schema=content))
    pd.testing.assert_frame_equal(as_lower_case_text(by_draft), as_lower_case_text(expected))

    public = reading.public_of(content | {"public": True})
    fields, released = inference.read_by(reading.open_rows(path, public), public.schema.features)
    for field in fields:
        assert released[field.name].isna().equals(expected[field.name].isna())
        assert {*field.unread} <= {*GAPS[-1]}  # A category that so few have is not listed.
        if field.kind not in ("category", "option"):
            amounts = values.as_floats(released[field.name])
            np.testing.assert_array_equal(amounts, values.as_floats(expected[field.name]))
            low, high = public.bounds[public.numbers.index(field)]
            assert not field.unread
            assert low <= np.nanmin(amounts) <= np.nanmax(amounts) <= high


def test_a_plain_file_gets_the_standards_own_types(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"sex": choices("f", "m"), "pay": numbers("{:.2f}"), "hired": dates("%d.%m.%Y")}
    columns |= {"bonus": numbers("${:.2f}")}
    pd.DataFrame({name: make(rng) for name, make in columns.items()}).to_csv(
        tmp_path / "a.csv", index=False
    )
    commands.schema(tmp_path / "a.csv", tmp_path / "schema.json")
    sex, pay, hired, bonus = json.loads((tmp_path / "schema.json").read_text())["fields"]
    assert (sex["type"], sex["constraints"]) == ("string", {"enum": ["f", "m"]})
    assert (pay["type"], pay["constraints"]["minimum"]) == ("number", 0)
    assert (hired["type"], hired["format"]) == ("date", "%d.%m.%Y")
    assert (bonus["type"], bonus["kind"], bonus["bounds"]["minimum"]) == ("any", "number", 0)


@pytest.mark.parametrize(
    ("descriptor", "texts", "expected"),
    [
        ({"type": "string", "constraints": {"enum": ["EU", "NA"]}}, ["NA", "n/a"], ["NA", None]),
        ({"type": "number", "constraints": {"enum": [1, 2]}}, ["1.0", "02"], ["1", "2"]),
        ({"type": "date", "format": "any"}, ["31 Jan 2024"], [pd.Timestamp("2024-01-31")]),
        (
            {"type": "date", "format": "any"},
            ["1/31/2024", "2/1/2024"],
            pd.date_range("2024-01-31", periods=2),
        ),
        ({"type": "time"}, ["09:30:00"], [pd.Timedelta("9.5h")]),
        ({"type": "time", "format": "%H%M"}, ["0930"], [pd.Timedelta("9.5h")]),
        ({"type": "duration"}, ["P1DT2H"], [pd.Timedelta("26h")]),
        ({"type": "yearmonth"}, ["2024-02"], [pd.Timestamp("2024-02-01")]),
        ({"type": "number", "bareNumber": False}, ["95%", "EUR 7 net"], [95, 7]),
        ({"type": "number", "missingValues": "-99"}, ["-99", "9"], [None, 9]),
        (
            {"type": "boolean", "trueValues": ["ja"], "falseValues": ["nein"]},
            ["ja", "0"],
            ["true", "false"],
        ),
    ],
)
def test_a_schema_from_elsewhere_is_read_as_the_standard_says(
    descriptor, texts, expected, tmp_path
):
    pd.DataFrame({"x": texts}).to_csv(tmp_path / "a.csv", index=False)
    (field,) = Schema.of({"fields": [{"name": "x", **descriptor}]}).fields
    column = inference.typed(open_table(tmp_path / "a.csv", header=Header(["x"])), field)[1]
    assert column.astype(object).where(column.notna(), None).tolist() == [*expected]
