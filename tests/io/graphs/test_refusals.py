"""Where the layout is not declared, one refusal gives flags that work, or else none."""

import shlex

import networkx as nx
import pandas as pd
import pytest

from fairjax import hierarchy, io
from fairjax.cli.main import make_parser
from fairjax.errors import InputError
from fairjax.io.graphs.flags import Flags

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

NODES = ["ann", "bo", "cy", "zoë"]
TIES = [("ann", "bo", 4), ("bo", "cy", 2), ("ann", "cy", 7), ("cy", "zoë", 3)]
WEIGHTS = {(u, v): w for u, v, w in TIES}
ONES = {(u, v): 1 for u, v, _ in TIES}


def table(template, head=""):
    return head + "".join(template.format(u=u, v=v, w=w) + "\n" for u, v, w in TIES)


def offered(error):
    """The flags that a refusal suggests, as the command would parse them."""
    words = shlex.split(str(error.value).rpartition("To read it so, give ")[2])
    parsed = vars(make_parser().parse_args(["cost", "graph", "tree", *words]))
    return {name: parsed[name] for name in Flags._fields}


@pytest.mark.parametrize(
    ("content", "unit", "expected"),
    [
        (table("9:00,{u},{v},{w}00", "time,caller,callee,duration\n"), "event", ONES),
        (table("{u},{v},{w}", "from,to,fee\n"), "event", ONES),
        (table("{u} {v} {w}82"), "event", ONES),
        (table("{u} {v} {w}"), "edge", WEIGHTS),
        (table("{u},{v},call,{w}"), "event", ONES),
        (table("{u},{v}\n{v},{u}", "source,target\n"), "event", ONES),
        (table("{u}\tinteracts with\t{v}"), "weight", ONES),
        (table("{u},{v},{w}", "author,critic,reviews\n"), "weight", WEIGHTS),
        (table("{u},{v},{w}", "source,target,2019\n"), "weight", WEIGHTS),
        (table("{u},{w},{v}", "p,mails,q\n"), "weight", WEIGHTS),
        (table("{u} {v} {w} 1700000000"), "weight", WEIGHTS),
        (table("2024-01-02 09:00 {u} {v} {w}"), "weight", WEIGHTS),
        (table("{u},{v},{w}", "Contacts, May\n\nowner,friend,hours\n"), "weight", WEIGHTS),
        (table("{u},{v},{w}", "All of last year\n"), "weight", WEIGHTS),
        (table("{u};{v};{w}\n{v};{u};{w}", "x;y;score\n").encode("cp1252"), "weight", WEIGHTS),
    ],
    ids=range(15),
)
def test_the_flags_that_are_offered_work(read, edges, content, unit, expected):
    terms = {"protect": unit, "nodes": None if unit == "weight" else NODES}
    with pytest.raises(InputError, match="To read it so") as error:
        read(content, **terms)
    assert edges(read(content, **terms, **offered(error))) == expected


@pytest.mark.parametrize("name", ["weight", "Count", "n_calls", "number of visits", "meetings"])
def test_a_name_can_say_that_a_column_counts_events(read, edges, name):
    content = table("{u},{v},99,{w}", f"from,to,duration,{name}\n")
    assert edges(read(content, nodes=NODES)) == WEIGHTS


def test_an_attribute_is_no_count_until_it_is_named(read, edges, tmp_path):
    nx.write_graphml(nx.Graph((u, v, {"minutes": w}) for u, v, w in TIES), tmp_path / "g")
    content = (tmp_path / "g").read_bytes()
    with pytest.raises(InputError, match="nothing says that 'minutes' counts events"):
        read(content, nodes=NODES)
    assert edges(read(content, nodes=NODES, weight="minutes")) == WEIGHTS
    assert edges(read(content, nodes=NODES, protect="edge")) == WEIGHTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("{u},{v},{w}", "from,to,distance_km\n"), "is a distance"),
        ('from,to\nann,bo\nann,"bo; cy"\n', "is a list of names"),
        ('from,to\nann,bo\ncy,"bo, ann"\n', "is a list of names"),
        ("from,to\nann,bo\nann,x@firm.example y@firm.example\n", "is a list of names"),
        ("from\tto\nann\tbo\ncy\t['bo', 'ann']\n", "is a list of names"),
        ("ann;bo;cy\nbo;cy;zoë\ncy;zoë\n", "each node's neighbors"),
        ("from,to,n\nann,bo,1\nto,from,n\ncy,bo,1\n", "two different headers"),
        (
            "kind,name,shared name,weight\n"
            + "".join(f"pp,a{i} (pp) b,a{i} (pp) b,{i}\n" for i in range(12)),
            "a column for each end",
        ),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("nodes", [None, NODES])
def test_no_flag_is_offered_where_none_would_be_right(read, content, cause, nodes):
    with pytest.raises(InputError, match=cause) as error:
        read(content, nodes=nodes)
    assert "To read it so" not in str(error.value)


def test_a_name_may_hold_a_comma_and_a_distance_may_be_named(read, edges):
    assert read('from,to\n"Valjean, Jean","Thénardier, M."\n').nodes[1] == "Valjean, Jean"
    assert len(read('from,to\nann,"R; D"\n', nodes=["ann", "R; D"]).weights) == 1
    assert edges(read(table("{u},{v},{w}", "from,to,distance\n"), weight="distance")) == WEIGHTS


@pytest.mark.parametrize(
    ("content", "flags", "unit"),
    [
        (table("{u},{v},{w}", "from,to,duration\n"), {}, "event"),
        (table("{u},{v},{w}", "from,to,duration\n"), {"nodes": NODES, "protect": "edge"}, "event"),
        (table("{u},{v},{w}"), {}, "edge"),
        (table("{u},{v},{w}", "from,to,count\n"), {"directed": False}, "event"),
        (table("{u},{v},{w}", "p,q,count\n"), {"private": False}, "weight"),
        (table("{u},{v}\n{v},{u}", "from,to\n"), {"private": False}, "event"),
    ],
    ids=range(6),
)
def test_a_graph_is_not_released_under_a_unit_that_it_was_not_read_for(read, content, flags, unit):
    with pytest.raises(InputError, match=r"for this unit|a private tree needs|both directions"):
        hierarchy.release(read(content, **flags), 1.0, protect=unit, nodes=NODES)


def test_a_plain_file_serves_every_unit_as_it_was_read(read):
    graph = read(table("{u},{v},{w}", "source,target,weight\n"))
    for unit in ("weight", "event", "edge"):
        assert hierarchy.release(graph, 9.0, protect=unit, nodes=NODES).unit == unit


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "mac-roman"])
def test_another_encoding_is_read_once_it_is_named(read, edges, encoding):
    content = table("{u},{v},{w}", "from,to,n\n").encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert edges(read(content, encoding=encoding)) == WEIGHTS
    with pytest.raises(InputError, match="reads no encoding"):
        read(content, encoding="iso2022_jp")


def test_spellings_of_an_id_are_one_person():
    ids = ["Ann@x.org", "ann@x.org ", "ANN@X.ORG", 7, "7.0", 7.0, "07"]
    baskets = hierarchy.as_baskets(pd.DataFrame({"id": ids, "item": (NODES * 2)[:7]}), NODES)
    assert baskets.holdings.sum(1).tolist() == [3, 3, 1]
    with pytest.raises(InputError, match="is a list of names"):
        io.read_baskets(
            pd.DataFrame({"id": [1], "item": ["ann; bo"]}), NODES, person="id", item="item"
        )
