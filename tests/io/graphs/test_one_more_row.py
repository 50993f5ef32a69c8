"""Add one row of arbitrary bytes: the file is refused, or the data move by one unit at most."""

import functools
import itertools

import hypothesis
import pytest
from hypothesis import strategies as st

from fairjax import io
from fairjax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

NODES = ["1", "2", "3", "Ann", "Zoë", "i", "j"]
PAIRS = [("1", "2"), ("2", "3"), ("Ann", "Zoë"), ("1", "2"), ("3", "Ann"), ("Zoë", "1"), ("j", "1")]


def rows(template, head="", mark=","):
    lines = (template.format(u=u, v=v, w=index % 3 + 1) for index, (u, v) in enumerate(PAIRS))
    return [line.replace(",", mark).encode() for line in (*head.splitlines(), *lines)]


LOGS = [
    (rows("{u},{v}", "source,target"), {}),
    (rows("9:00,{u},{v},a note", "Calls in May\ntime,from,to,subject", ", "), {}),
    (rows("{u},{v}", mark=" "), {}),
    (rows("{u},{v},{w}"), {"events": True}),
    (rows("{w},{u},{v},Ann", mark="\t"), {"source": 2, "target": 3, "events": True}),
    (rows("{u},{v},Ann", "p,q,cc", ";"), {"source": "p", "target": "q"}),
    (rows("{u},{v}", "p,q"), {"source": 1, "target": 2, "header": True}),
    (rows("{w},{u},{v}", "time,from,to"), {"header": True}),
    (rows("{u},{v},Ann", "i,j,cc"), {"header": True}),
    (rows("{u},{v}", "i,j"), {"directed": False, "header": True}),
]
COUNTS = [(rows("{u},{v},{w}", "source,target,count"), {}), (rows("{u},{v},{w}"), {"weight": 3})]
BASKETS = [
    (rows("c{w},{u},{v}", "customer,item,other"), {"person": "customer", "item": "item"}),
    (rows("c{w},{u},{v}", mark=", "), {"person": 1, "item": 2}),
]
FILES = {
    "weight": [*LOGS[:3], *COUNTS, (rows("{u},{v},{w}", mark=" "), {})],
    "event": LOGS + COUNTS,
    "edge": LOGS + COUNTS,
    "person": BASKETS,
}

WORDS = [
    *NODES,
    "source",
    "target",
    "from",
    "to",
    "p",
    "q",
    "cc",
    "count",
    "time",
    "item",
    "customer",
]
ODD_BYTES = [
    b'"',
    b'"a',
    b"\xe9",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\0",
    b"#",
    b"sep=",
    b"Total",
    b"",
    b"{}",
]
CELLS = st.sampled_from([word.encode() for word in WORDS] + ODD_BYTES) | st.binary(max_size=4)
ROWS = st.builds(
    bytes.join, st.sampled_from([b",", b", ", b";", b"\t", b" "]), st.lists(CELLS, max_size=4)
)
ROWS = (ROWS | st.binary(max_size=12)).map(lambda row: row.translate(None, b"\r\n"))
CRAFTED = [
    b"time,source,target",
    b"source,count,target",
    b"source;target",
    b"source,note,target",
    b"source,target",
    b"cc;q;p",
    b"item,customer,other",
    b"visitor,guest,unknown",
    b'Ann,1,"lunch?',
    b"Ann,1,caf\xe9",
    b"sep=;",
    b"*Vertices 9",
    b"\xff\xfe" + "Ann,1,".encode("utf-16-le"),
]


@pytest.fixture(scope="module")
def mechanism_input(tmp_path_factory, edges):
    """What the mechanism is given: each pair's weight, or each person's items."""
    path = tmp_path_factory.mktemp("rows") / "data.csv"

    @functools.cache  # Many cases share the file as it was before their row.
    def read(content, unit, **flags):
        path.write_bytes(content)
        if unit == "person":
            return [tuple(row) for row in io.read_baskets(path, NODES, **flags).holdings.toarray()]
        return edges(
            io.read_graph(path, nodes=None if unit == "weight" else NODES, protect=unit, **flags)
        )

    return lambda lines, unit, flags: read(b"\n".join(lines) + b"\n", unit, **flags)


def check(mechanism_input, unit, lines, flags, row, place):
    """Checks that one more row moves the data by one unit at most. Returns whether it is read."""
    before = mechanism_input(lines, unit, flags)
    try:
        after = mechanism_input([*lines[:place], row, *lines[place:]], unit, flags)
    except InputError:
        return False
    if unit == "person":
        assert len([basket for basket in before if basket not in after]) <= 1
        assert len([basket for basket in after if basket not in before]) <= 1
        return True
    changes = [abs(after.get(pair, 0) - before.get(pair, 0)) for pair in before | after]
    is_weighted = "weight" in flags or b"count" in lines[0] or unit == "weight"
    assert sum(map(bool, changes)) <= 1 and (is_weighted or sum(changes) <= 1)
    return True


@pytest.mark.parametrize("unit", FILES)
@hypothesis.settings(max_examples=60, phases=[hypothesis.Phase.generate])
@hypothesis.given(st.integers(0, 99), ROWS, st.sampled_from([0, 0, 1, 2, 5, 9]))
def test_any_row(mechanism_input, unit, file, row, place):
    check(mechanism_input, unit, *FILES[unit][file % len(FILES[unit])], row, place)


@pytest.mark.parametrize("unit", ["event", "person"])
def test_rows_that_are_made_to_change_the_layout(mechanism_input, unit):
    cases = itertools.product(FILES[unit], CRAFTED, (0, 4))
    accepted = [check(mechanism_input, unit, *file, row, place) for file, row, place in cases]
    assert 0 < sum(accepted) < len(accepted)


@pytest.mark.parametrize("unit", FILES)
def test_an_ordinary_row_is_accepted(mechanism_input, unit):
    assert all(
        check(mechanism_input, unit, lines, flags, lines[-1], 4) for lines, flags in FILES[unit]
    )


def test_two_stray_quotes_swallow_no_row_between_them(mechanism_input):
    with pytest.raises(InputError, match="line 2: a quote is never closed"):
        mechanism_input([b"from,to,note", b'1,2,"a', b"2,3,b", b'3,1,c"'], "event", {})
