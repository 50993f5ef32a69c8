"""A cell's value depends on that cell alone, in every container and in a release."""

import contextlib
import csv
import io
import json

import hypothesis
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import strategies as st
from pyarrow import parquet

from fairjax.errors import InputError
from fairjax.io.known_layout import Header
from fairjax.io.tables import open_table
from fairjax.schema import containers, inference, values
from fairjax.schema.fields import Schema
from fairjax.schema.table import Table
from fairjax.segments import api, reading
from tests import cells

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KINDS = st.sampled_from([*cells.FIELDS])
MARKS = st.sampled_from(cells.MISSING_VALUES)
OTHER = {"name": "other", "type": "number", "constraints": {"minimum": 0, "maximum": 9}}


def comparable(frame):
    """The rows as lists, with None for every kind of missing value."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def as_csv(column, path):
    file = io.StringIO()
    csv.writer(file).writerows([("other", "x"), *((1, cell) for cell in column)])
    path.write_bytes(file.getvalue().encode())
    return path


def as_parquet(column, path):
    parquet.write_table(pa.table({"other": [1] * len(column), "x": column}), path)
    return path


def as_spss(column, path):
    frame = pd.DataFrame({"other": 1.0, "x": column})
    is_numeric = frame["x"].dtype.kind in "if"
    declared = {"variable_value_labels": {"x": {2: "cook"}}, "missing_ranges": {"x": [7]}}
    pyreadstat.write_sav(frame, path, **(declared if is_numeric else {}))
    return path


def as_json_lines(column, path):
    path.write_text("\n".join(json.dumps({"other": 1, "x": cell}) for cell in column))
    return path


def as_workbook(column, path):
    book = openpyxl.Workbook()
    for row in [("other", "x"), *((1, cell) for cell in column)]:
        book.active.append(row)
    book.save(path)
    return path


def as_objects(column, path):
    return pd.DataFrame({"other": 1, "x": pd.Series(column, dtype=object)})


_PRINTABLE = cells.texts.filter(str.isprintable)
_JSON = st.one_of(cells.texts, st.floats(), st.integers(), st.booleans(), st.none())
_IN_SPSS = ("float", "timestamp", "date")
# Each container's writer, and a strategy for each type of cell that its columns can hold.
CONTAINERS = {
    "CSV": (as_csv, [cells.texts]),
    "Parquet": (as_parquet, [st.one_of(st.none(), typed) for typed in cells.TYPED.values()]),
    "SPSS": (as_spss, [_PRINTABLE, *(cells.TYPED[name] for name in _IN_SPSS)]),
    "JSON Lines": (as_json_lines, [_JSON]),
    "xlsx": (as_workbook, [st.one_of(_PRINTABLE, cells.amounts, cells.moments, cells.spans)]),
    "objects": (as_objects, [cells.anything]),
    "lists": (lambda column, _: {"other": [1] * len(column), "x": column}, cells.TYPED.values()),
    "records": (
        lambda column, _: [{"other": 1, "x": cell} for cell in column],
        cells.TYPED.values(),
    ),
}


def values_of(source, public):
    """A source's rows as `publish` reads them, or None if the source is refused."""
    with contextlib.suppress(InputError):
        is_file = hasattr(source, "read_bytes")
        table = (
            reading.open_rows(source, public) if is_file else Table.of(containers.as_frame(source))
        )
        return comparable(inference.read_by(table, public.schema.features)[1])
    return None


@pytest.mark.parametrize("container", CONTAINERS)
@hypothesis.settings(max_examples=60)
@hypothesis.given(KINDS, MARKS, st.data())
def test_one_more_row_changes_no_other_or_is_refused(
    container, tmp_path_factory, kind, marks, data
):
    write, strategies = CONTAINERS[container]
    usual = data.draw(st.sampled_from([*strategies]))
    column = data.draw(st.lists(usual, min_size=1, max_size=8))
    added = data.draw(cells.anything if container in ("lists", "records") else usual)
    place = data.draw(st.integers(0, len(column)))
    path = tmp_path_factory.getbasetemp() / "one"
    public = reading.public_of({"fields": [OTHER, cells.descriptor(kind, marks)]})
    before = values_of(write(column, path), public)
    after = values_of(write([*column[:place], added, *column[place:]], path), public)
    hypothesis.assume(before and after)
    assert after[:place] + after[place + 1 :] == before


@hypothesis.settings(max_examples=150)
@hypothesis.given(KINDS, MARKS, st.lists(cells.anything, min_size=2, max_size=12))
def test_a_cell_among_any_others_has_the_value_that_it_has_alone_and_typed(kind, marks, column):
    (field,) = Schema.of({"fields": [cells.descriptor(kind, marks)]}).fields
    field = field.indicators[-1]
    one_by_one = []
    for cell in column:
        alone = Table.of(containers.as_frame({"x": [cell]})).cells("x")
        one_by_one += comparable(values.read(alone, field).values.to_frame())
    assert comparable(values.of_texts(column, field).to_frame()) == one_by_one


_LINES = st.one_of(
    st.binary(max_size=12),
    st.text('x,other;"\t 1#\ufeff', max_size=12).map(str.encode),
    st.sampled_from(
        [b"x,other", b"other;x", b"other,x", b"sep=;", b'1,"', b"Total,3", b'{"x": 1}']
    ),
)


@hypothesis.settings(max_examples=150)
@hypothesis.given(_LINES.filter(lambda line: not {*line} & {*b"\r\n"}), st.integers(0, 5))
def test_one_more_line_of_any_bytes_adds_one_row_at_most(tmp_path_factory, line, place):
    lines = [b"A title", b"other,x", b"1,10", b'2,"1,200.5"', b"3,"]
    public = reading.public_of({"fields": [OTHER, cells.descriptor("point", None)]})
    path = tmp_path_factory.getbasetemp() / "lines"
    path.write_bytes(b"\n".join([*lines[:place], line, *lines[place:]]))
    after = values_of(path, public)
    hypothesis.assume(after)
    without_one_row = [after[:row] + after[row + 1 :] for row in range(len(after) + 1)]
    assert [[1, 10], [2, 1200.5], [3, None]] in without_one_row


@pytest.mark.parametrize(
    ("kind", "column", "added"),
    [
        ("point", ["39", "999"] * 9, "9999999999999999"),
        ("point", ["￥550", "￥582"] * 9, "５００"),
        ("comma", [1.234, 2.5] * 9, "refused"),
        ("duration", [pd.Timedelta(hours=3), pd.Timedelta(days=1)] * 9, "refused"),
        ("words", [b"cook", b"a"] * 9, b"K\xf6ln"),
        (
            "date",
            pd.to_datetime(["1900-01-01", "2021-05-26"] * 9).tolist(),
            pd.Timestamp("2021-03-04 09:30"),
        ),
    ],
)
def test_the_mechanism_gets_the_same_rows_and_one_more(kind, column, added):
    public = reading.public_of({"fields": [cells.descriptor(kind, cells.MISSING_VALUES[1])]})

    def mechanism_input(column):
        return reading.rows_of(api.private_values({"x": column}, public, None, False), public)

    before = mechanism_input(column)
    after = mechanism_input([*column, added])
    assert len(np.unique(np.hstack(before[:2]))) == 2
    np.testing.assert_array_equal(np.hstack(after[:2])[:-1], np.hstack(before[:2]))


def test_a_key_that_is_spelled_more_like_the_schemas_is_refused():
    public = reading.public_of({"fields": [OTHER]})
    with pytest.raises(InputError, match="'Other', 'other'"):
        reading.checked_table([{"Other": 1}, {"Other": 2}, {"other": 3}], public.schema)


def test_merged_cells_and_two_sheets_are_no_rows_of_their_own(tmp_path):
    frame = pd.DataFrame({"x": [*"aabb"], "y": [1, 2, 1, 2], "other": 1}).set_index(["x", "y"])
    frame.to_excel(tmp_path / "merged.xlsx")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        for sheet in "ab":
            frame.reset_index().to_excel(writer, sheet_name=sheet)
    for name, cause in (("merged", "has the merged cells"), ("two", "both have the schema's")):
        with pytest.raises(InputError, match=cause):
            open_table(tmp_path / f"{name}.xlsx", header=Header(["x", "other"]))
