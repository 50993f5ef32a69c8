"""Hypothesis's strategies for cells as people and tools write them, and for their fields."""

import datetime
import decimal

from hypothesis import strategies as st

MARKS = ["", " ", "NA", "n/a", "?", "-", "—", ".", ".a", "#N/A", "NaN", "null", "unknown", "\\N"]
CODES = ["-99", "-99.00", "999", "999.0", "99.9", "0", "-0", "-0.0", "01", "1.00", "1.50", "1e+16"]
WORDS = [
    "cook",
    "Cook",
    "CO OK",
    "École",
    "ÉCOLE",
    "E\u0301cole",
    "ｃｏｏｋ",
    "Жена",
    "ЖЕНА",
    "a",
    "A",
]
WORDS += ["Straße", "STRASSE", "İzmir", "izmir", "Zürich", "it's", "cook\t", "\xa0cook", "東京"]
TRUTHS = ["true", "False", "TRUE", "t", "F", "yes", "No", "y", "N", "1", "0"]
DATE_PATTERNS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d %b %Y"]
TIME_PATTERNS = ["", " %H:%M", " %H:%M:%S", "T%H:%M:%S.%fZ", " %I:%M %p", " %H:%M:%S+05:30"]

amounts = st.one_of(st.integers(-150, 150), st.integers(-(10**7), 10**7).map(lambda n: n / 1000))
moments = st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2026, 12, 31))
spans = st.timedeltas(datetime.timedelta(), datetime.timedelta(hours=30))


def _with_comma(text):
    return text.translate(str.maketrans(".,", ",."))


NUMBER_FORMS = ["{}", "{:.3f}", "{:,.2f}", "{:,.0f}", "${:,.2f}", "{:.1f} €", "{:.0f}%", "{:.2e}"]
NUMBER_FORMS += ["({:.1f})", "{:.0f}+", "<{:.0f}", "￥{:.0f}", "{:+.1f}", "{:.0f} kg", " {} "]
_numbers = st.builds(str.format, st.sampled_from(NUMBER_FORMS), amounts)
number_texts = st.one_of(
    _numbers,
    _numbers.map(_with_comma),
    st.text("0123456789.,-+eE%$ ", max_size=9),
    st.sampled_from(
        [*CODES, "9999999999999999", "５００", "70-80", "1.234.567", "1e999", "1e-999"]
    ),
)
date_texts = st.one_of(
    st.builds(
        lambda moment, date, time: moment.strftime(date + time),
        moments,
        st.sampled_from(DATE_PATTERNS),
        st.sampled_from(TIME_PATTERNS),
    ),
    st.from_regex(r"\A20[0-2][0-9]-[01][0-9]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9])?\Z"),
    st.sampled_from(["1900-01-01", "9999-12-31", "43760", "2020", "0000-00-00", "2021-02-29"]),
)
duration_texts = st.one_of(
    spans.map(str), st.from_regex(r"\A[0-9]{1,2}(:[0-6][0-9]){1,2}\Z"), st.just("PT90M")
)
option_texts = st.builds(
    str.join,
    st.sampled_from([",", ", ", ";"]),
    st.lists(st.sampled_from(["1", "2", "02", "2.0", "12", "École", "ÉCOLE", "web"]), max_size=3),
)
category_texts = st.sampled_from(WORDS + CODES + TRUTHS)
texts = st.one_of(
    st.sampled_from(MARKS),
    number_texts,
    date_texts,
    duration_texts,
    category_texts,
    option_texts,
    st.text(max_size=5),
)

# By the type of a column in a file or a database.
TYPED = {
    "integer": st.one_of(st.integers(-100, 100), st.sampled_from([-99, 999, 43760, 2**60 + 1])),
    "float": st.one_of(amounts.map(float), st.sampled_from([-99.0, 99.9, -0.0, 1e16, 1e-5, 1 / 3])),
    "decimal": st.one_of(amounts, st.sampled_from([-99, 1, 999, 1.5])).map(
        lambda amount: decimal.Decimal(f"{amount:.3f}")
    ),
    "boolean": st.booleans(),
    "date": st.one_of(moments.map(datetime.datetime.date), st.just(datetime.date(1900, 1, 1))),
    "timestamp": st.one_of(moments, st.just(datetime.datetime(1900, 1, 1))),
    "duration": spans,
    "binary": st.one_of(category_texts.map(str.encode), st.binary(max_size=3)),
    "text": texts,
}
anything = st.one_of(
    st.none(),
    *TYPED.values(),
    st.floats(),
    st.integers(),
    st.times(),
    st.lists(amounts, max_size=2),
)


def _listing(*values):
    return {"type": "string", "constraints": {"enum": [*values]}}


_NUMBER = {"type": "number", "constraints": {"minimum": -2000, "maximum": 2000}}
_DATE = {"type": "datetime", "constraints": {"minimum": "1950-01-01", "maximum": "2027-01-01"}}
_DURATION = {"type": "duration", "constraints": {"minimum": "0:00:00", "maximum": "30:00:00"}}

# Descriptors of public fields, each with the texts that it is meant for.
FIELDS = {
    "point": (_NUMBER | {"decimalChar": "."}, number_texts),
    "comma": (_NUMBER | {"decimalChar": ","}, number_texts),
    "unmarked": (_NUMBER, number_texts),
    "flag": (_NUMBER | {"flag": True, "decimalChar": "."}, category_texts),
    "units": (_NUMBER | {"bareNumber": False, "decimalChar": "."}, number_texts),
    "date": (_DATE, date_texts),
    "day first": (_DATE | {"format": "%d/%m/%Y"}, date_texts),
    "month first": (_DATE | {"format": "%m/%d/%Y"}, date_texts),
    "named month": (_DATE | {"format": "%d %b %Y"}, date_texts),
    "duration": (_DURATION, duration_texts),
    "minutes first": (_DURATION | {"format": "%M:%S"}, duration_texts),
    "words": (_listing("cook", "École", "Жена", "a", "Straße", "İzmir", "it's"), category_texts),
    "codes": (_listing(0, 1, 1.5, -99, "18-24", 10**16), category_texts),
    "labels": (
        {"categories": [{"value": 1, "label": "cook"}, {"value": 0, "label": "1"}]},
        category_texts,
    ),
    "truths": ({"type": "boolean"}, category_texts),
    "options": ({"type": "list", "levels": ["1", "2", "École", "web"]}, option_texts),
}
MISSING_VALUES = [None, ["", "-99", "999", "99.9", "1900-01-01"], [""], ["Zürich", "—", "a"]]


def descriptor(kind, marks, name="x"):
    """One of `FIELDS` by its name, with one of `MISSING_VALUES`."""
    return {"name": name, **FIELDS[kind][0]} | ({"missingValues": marks} if marks else {})
