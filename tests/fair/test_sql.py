"""The exported SQL gives the cluster of `assign`, or none where the manual says so."""

import decimal
import functools

import hypothesis
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from fairjax import fair
from fairjax.schema import values
from fairjax.schema.cells import Cells
from tests import cells
from tests.databases import ENGINES, ERRORS, by_sql

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY, N = jax.random.key(0), 240
TYPES = {
    "text": "TEXT",
    "integer": "BIGINT",
    "decimal": "NUMERIC(12, 3)",
    "float": "DOUBLE PRECISION",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}
# The types of column that each of the standard's types may have in a database.
FITTING = {
    "number": ["text", "integer", "decimal", "float", "boolean"],
    "datetime": ["text", "date", "timestamp"],
    "duration": ["text"],
}


def fit(columns, k=3, **more):
    groups = np.arange(len(next(iter(columns.values())))) % 2
    return fair.fit(KEY, columns, groups, {"k": k, "method": "kmeans"}, **more)


@functools.cache
def model_of(kind, marks):
    """Many clusters along one column, so that a cell that is misread would land in another."""
    descriptor, rng = cells.descriptor(kind, cells.MISSING_VALUES[marks]), np.random.default_rng(0)
    column = {
        "number": rng.choice([-1, 1], N) * rng.lognormal(2, 2, N).clip(0, 500),
        "datetime": pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(24_000, size=N), "D"),
        "duration": pd.to_timedelta(rng.lognormal(8, 1.5, N).clip(0, 99_000).round(), "s"),
        "list": rng.choice(["1", "2", "1,2", "École,web", "web", "2,École"], N),
        "boolean": rng.choice(["true", "false"], N),
    }.get(descriptor.get("type"))
    if column is None:
        listed = descriptor["constraints"]["enum"] if "constraints" in descriptor else [0, 1]
        column = [*[str(own) for own in listed] * 30, "rare", "rarer"]
    other = np.arange(len(column)) % 7 / 100
    schema = {"fields": [descriptor | {"role": "feature"}, {"name": "other", "role": "feature"}]}
    model = fit({"x": column, "other": other}, k=12, schema=schema)
    return model, fair.to_sql(model, "my people")


def clusters_of(model, frame):
    """Each row's alone, as a file's other rows could have it refused."""
    encoder = model.preprocessor
    read = {f.name: values.read(Cells(frame[f.column or f.name]), f).values for f in encoder.fields}
    return fair.assign(model, pd.DataFrame(read)).argmax(1)


@ENGINES
@pytest.mark.parametrize("kind", cells.FIELDS)
@hypothesis.settings(max_examples=4)
@hypothesis.given(st.integers(0, len(cells.MISSING_VALUES) - 1), st.data())
def test_sql_never_gives_another_cluster(engine, kind, marks, data):
    (model, query), (descriptor, meant) = model_of(kind, marks), cells.FIELDS[kind]
    of_type = data.draw(st.sampled_from(FITTING.get(descriptor.get("type"), [*TYPES])))
    for own in {"text", of_type}:
        cell = st.one_of(meant, meant, cells.texts) if own == "text" else cells.TYPED[own]
        column = data.draw(st.lists(cell, min_size=30, max_size=30))
        column = [None, *(cell for cell in column if "\0" not in str(cell))]
        if (engine, own) == ("sqlite", "boolean"):  # It keeps them as integers.
            column = [None, *map(int, column[1:])]
        frame = pd.DataFrame({"x": pd.Series(column, dtype=object), "other": 0.03})
        given = by_sql(engine, frame, query, {"x": TYPES[own]})
        is_given = ~np.isnan(given)
        np.testing.assert_array_equal(given[is_given], clusters_of(model, frame)[is_given])
        assert is_given[0]
        if own != "text" and descriptor.get("type") in FITTING:
            assert is_given.all()


D = decimal.Decimal


@ENGINES
@pytest.mark.parametrize(
    ("kind", "of_type", "column"),
    [
        (
            "point",
            "text",
            ["-", "n/a", "-99.0", "1,234.5", "$12", "45%", ".5", "1e+02", "90+", "<5"],
        ),
        (
            "comma",
            "text",
            ["36.500", "0.036", "1.234,5", "-4,5", "4,5 %", "12 €", "36.5", " -1.218 "],
        ),
        ("comma", "decimal", [D("36.500"), D("-99.000"), D("1.234")]),
        ("flag", "text", cells.TRUTHS),
        ("day first", "text", ["04.03.2019", "31/01/1999 09:30", "2019/03/04", "1900-01-01"]),
        ("date", "text", ["2020-02-29T23:59:59.5Z", "1999-12-31 23:00:00-05:00", "unknown"]),
        ("duration", "text", ["1:35:20", "09:30", "27:00:00"]),
        ("minutes first", "text", ["45:10", "5:10", "1:02:30"]),
        (
            "words",
            "text",
            ["COOK", " co ok", "ÉCOLE", "E\u0301cole", "ЖЕНА", "A", "Zürich", "東京"],
        ),
        ("codes", "decimal", [D("1.000"), D("1.500"), D("0.000"), D("-99.000"), D("7.000")]),
        ("labels", "float", [1.0, 0.0, 5.0]),
        ("truths", "text", cells.TRUTHS),
        ("truths", "boolean", [True, False]),
        ("options", "text", ["1, 2", "web,École", "WEB", "12", "other"]),
    ],
)
def test_sql_reads_the_spellings_that_the_manual_lists(engine, kind, of_type, column):
    model, query = model_of(kind, 1)
    frame = pd.DataFrame({"x": pd.Series(column, dtype=object), "other": 0.03})
    given = by_sql(engine, frame, query, {"x": TYPES[of_type]})
    np.testing.assert_array_equal(given, clusters_of(model, frame))


@ENGINES
@pytest.mark.parametrize(
    ("kind", "column"),
    [
        ("point", ["70-80", "1.234.567", "1,5", "(12.5)", "5 kg", "1e999", "５", "88%$"]),
        ("truths", ["００", "ｙｅｓ"]),
        ("date", ["01/02/2020", "2021-02-29", "31 Jan 2024", "43760", "2020-01-01 25:00"]),
    ],
)
def test_sql_gives_none_for_other_spellings(engine, kind, column):
    frame = pd.DataFrame({"x": column, "other": 0.03})
    assert np.isnan(by_sql(engine, frame, model_of(kind, 0)[1])).all()


@ENGINES
def test_a_table_that_has_a_cluster_is_refused_until_the_new_one_has_another_name(engine):
    frame = pd.DataFrame({"x": [1.0, 400.0], "other": 0.03, "cluster": 99})
    model, query = model_of("point", 0)
    with pytest.raises(ERRORS, match=r"(?i)ambiguous"):
        by_sql(engine, frame, query)
    given = by_sql(engine, frame, fair.to_sql(model, "my people", "segment"), column="segment")
    np.testing.assert_array_equal(given, clusters_of(model, frame))


@pytest.mark.long
@ENGINES
def test_a_table_of_many_columns(engine):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 520)) + np.arange(60)[:, None] % 3).add_prefix("c")
    model = fit(dict(frame.items()))
    given = by_sql(engine, frame, fair.to_sql(model, "my people"))
    np.testing.assert_array_equal(given, fair.assign(model, frame).argmax(1))


def test_rows_at_a_border_go_to_the_same_side():
    model = fit({"x": np.repeat([0.0, 10.0], 20) + np.arange(40) / 97}, k=2)
    (column,), card = model.preprocessor.columns, model.scorecard
    border = column.mean - column.scale * card.base[0] / card.slopes[0][0, 0]
    frame = pd.DataFrame({"x": border + np.linspace(-1e-7, 1e-7, 40)})
    given = by_sql("sqlite", frame, fair.to_sql(model, "my people"))
    assert given.sum() == 20
    np.testing.assert_array_equal(given, fair.assign(model, frame).argmax(1))
