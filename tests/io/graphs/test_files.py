"""One graph in every format and dialect, and what a damaged file gives."""

import csv
import gzip
import io

import hypothesis
import networkx as nx
import pytest
import scipy.io
from hypothesis import strategies as st

from fairjax import limits
from fairjax.errors import InputError
from fairjax.io import read_graph

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

CLEAN = "source,target,weight\n007,NA,1.5\nNA,Zoë,1e+05\n"
EDGES = {("007", "NA"): 1.5, ("NA", "Zoë"): 1e5}


def written(write, attribute="weight"):
    file = io.BytesIO()
    write(nx.Graph((*pair, {attribute: weight}) for pair, weight in EDGES.items()), file)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "thousands": CLEAN.replace("1e+05", '"100,000"'),
    "german": "source;target;weight\n007;NA;1,500\nNA;Zoë;100.000,0",
    "mac": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "excel text": CLEAN.replace("\n", "\r\n").replace(",", "\t").encode("utf-16"),
    "units": CLEAN.replace("weight\n", "weight\n(id),(id),(calls)\n"),
    "blank units": CLEAN.replace("weight\n", "weight\n,,-\n"),
    "total": CLEAN + "Total,,100001.5\n\nSource: a survey\n",
    "networkx": written(nx.write_edgelist),
    "title": "Contacts\n\n" + CLEAN.replace(",", " , ") + ",,\n\n",
    "two headers": "Who,,How often\n" + CLEAN,
    "reordered": 'Weight,id,TARGET,Source\n"1.5",1,"NA",007\n100000,2,NA,Zoë',
    "other names": "who,whom,time,calls\n007,NA,17,1.5\nNA,Zoë,18,1e5",
    "spaces": "% a comment\n# a b c\n007  NA 1.5 # why\n\nNA Zoë 1e+05\n",
    "spaces and commas": "007 NA 1,5\nNA Zoë 100000,0\n",
    "no header": "007|NA|1.5\nZoë|NA|100000\n",
    "a title with the words": "Calls from March to May\n\n" + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "two files in one": CLEAN.replace("\nNA", "\nsource,target,weight\nNA"),
    "stems": CLEAN.replace("source,target,weight", "Person 1,person_2,n_calls"),
    "graphml": written(nx.write_graphml, "calls"),
    "gexf": written(nx.write_gexf),
    "gml": written(nx.write_gml, "value"),
    "pajek": '*Vertices 3\n1 "007"\n2 "NA"\n3 "Zoë"\n*Arcs\n1 2 .5\n2 1\n*Edges\n2 3 1e5 c Red\n',
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_one_graph_in_every_form(read, edges, form, pack):
    content = FORMS[form]
    graph = read(pack(content.encode() if isinstance(content, str) else content))
    assert edges(graph) == EDGES and not graph.topology.from_events


NAMES = st.text(st.sampled_from("ab0 ,\"'|é=-."), min_size=1, max_size=5).map(lambda s: f"n{s}x")


@hypothesis.given(
    st.dictionaries(
        st.frozensets(NAMES, min_size=2, max_size=2), st.integers(0, 10**6), min_size=1
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_names_survive_any_dialect(read, edges, weights, separator, line_end, encoding):
    file = io.StringIO()
    rows = [("source", "target", "weight"), *((*sorted(pair), w) for pair, w in weights.items())]
    csv.writer(file, delimiter=separator, lineterminator=line_end).writerows(rows)
    assert edges(read(file.getvalue().encode(encoding))) == {row[:2]: row[2] for row in rows[1:]}


@hypothesis.settings(max_examples=80)
@hypothesis.given(
    st.sampled_from(list(FORMS)), st.integers(0, 900), st.integers(0, 900), st.binary(max_size=3)
)
def test_damage_gives_a_graph_or_a_clear_error(read, form, start, length, junk):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    start %= len(content)
    try:
        graph = read(content[:start] + junk + content[start + length % len(content) :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert (graph.weights >= 0).all()


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("from,to\na,b\nb,a\nb,c\n", {}),
        ("a b\nb a\nb c\n", {}),
        ("time,caller,callee\n5,a,b\n6,b,a\n7,b,c\n", {"source": "Caller", "target": "callee"}),
        (
            "1385982020 a b X Y\n1385982020 a b X Y\n1385982040 b c Y Y\n",
            {"source": 2, "target": 3},
        ),
        ("20 a b\n40 b a\n60 b c\n", {"source": "2", "target": "3", "events": True}),
    ],
)
def test_a_log_counts_its_rows_and_never_weighs_by_time(read, edges, text, flags):
    graph = read(text, **flags)
    assert edges(graph) == {("a", "b"): 2, ("b", "c"): 1} and graph.topology.from_events


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,1,.5,0\nb,.5,1,2\nc,0,2,1\n",
        "name;C;A;B\na;0;;0,5\nb;2;0,5;\nc;;0;2\n",
        "\ta\tb\tc\na\t1\t\t\nb\t.5\t1\t\nc\t0\t2\t1\n",
    ],
)
def test_in_a_labeled_matrix_every_pair_is_an_edge(read, edges, text):
    graph = read(text)
    assert edges(graph) == {("a", "b"): 0.5, ("a", "c"): 0, ("b", "c"): 2} and graph.min_weight == 0


@pytest.mark.parametrize("symmetry", ["symmetric", "general"])
def test_matrix_market_keeps_isolated_nodes_and_counts_an_edge_once(read, edges, symmetry):
    network = nx.empty_graph(4)
    network.add_weighted_edges_from([(0, 1, 3), (1, 2, 4)])
    file = io.BytesIO()
    scipy.io.mmwrite(file, nx.to_scipy_sparse_array(network), symmetry=symmetry)
    graph = read(file.getvalue())
    assert edges(graph) == {("1", "2"): 3, ("2", "3"): 4} and len(graph.topology.nodes) == 4


def test_one_changed_entry_of_a_matrix_changes_no_other_weight(read, edges):
    text = "%%MatrixMarket matrix coordinate real general\n3 3 4\n1 2 3\n2 1 {}\n2 3 9\n3 2 9\n"
    assert edges(read(text.format(3))) == {("1", "2"): 3, ("2", "3"): 9}
    assert edges(read(text.format(4))) == {("1", "2"): 3.5, ("2", "3"): 9}
    assert edges(read(text.format(0))) == {("1", "2"): 1.5, ("2", "3"): 9}
    with pytest.raises(InputError, match="-1"):
        read(text.format(-1))


def test_the_zeros_of_a_pajek_matrix_are_edges(read, edges):
    graph = read("*Vertices 3\n*Matrix\n0 2 0\n0 0 5\n0 0 0\n")
    assert edges(graph) == {("1", "2"): 2, ("1", "3"): 0, ("2", "3"): 5} and graph.min_weight == 0


BOMB = '<?xml version="1.0"?><!DOCTYPE graphml [<!ENTITY a "aaaa">]><graphml>&a;</graphml>'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "a,b,-1\n", "line 4: the weight is -1"),
        (CLEAN + "a,b,inf\n", "line 4: the weight is inf"),
        (CLEAN + "a,b", "line 4: the weight is missing"),
        (CLEAN + "a,b,1,5\n", "line 4: it has 4 fields"),
        (CLEAN + 'a,"b,1\nc,d,2\n', "line 4: a quote is never closed"),
        (CLEAN + ",b,1\n", "line 4: a node's name is empty"),
        ("source;target;weight\na;b;1,500\n", "1500 or 1.500"),
        ("source,target,calls,mails\na,b,1,2\n", "'calls' or 'mails' could be"),
        ("a b 1385982020\nb c 1385982040\n", "weights or times"),
        ("20 1 2\n40 2 1\n60 2 3\n80 3 1\n", "--source=2 --target=3"),
        ("x,y\na,b\nb,c\n", "seems a header"),
        (",a,b\na,1,2\nb,3,1\n", "'a' and 'b' have two different"),
        (",a,b,c\na,1,2,3\nb,2,1,3\nd,3,3,1\n", "'d' does not name one row and one column"),
        ("name\na\nb\n", "needs two ends"),
        ("source,target,weight\n", "no nodes"),
        ("", "is empty"),
        ("\0a\0b", "not a text file"),
        (gzip.compress(CLEAN.encode())[:-5], "cut off"),
        (FORMS["gexf"][:-30], "cut off"),
        (BOMB, "XML entities"),
        (BOMB.encode("utf-16"), "XML entities"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n", "cut off"),
        ("%%MatrixMarket matrix coordinate real general\n9000000000 9000000000 1\n1 2 1", "limit"),
        ("*Vertices 9000000000\n", "limit"),
    ],
    ids=lambda value: str(value)[-20:].encode("unicode_escape").decode(),
)
def test_bad_files(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("title", ["", "Calls\n"])
def test_a_mistaken_name_gets_the_nearest(read, title):
    with pytest.raises(InputError, match="Did you mean 'weight'"):
        read(title + CLEAN, weight="wieght")
    with pytest.raises(InputError, match="has no column 'sorce'"):
        read(title + "p,q\na,b\n", source="sorce", target="q")


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "bytes", 1000)
    with pytest.raises(InputError, match=r"Unpacked, .* the limit is 1,000"):
        read(gzip.compress(b"a b 1\n" * 1000))


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("sp_school_day1.gexf.gz", {"weight": "count"}, (236, 5899, 149)),
        ("HighSchool2013_proximity_net.csv.gz", {"source": 2, "target": 3}, (327, 5818, 2949)),
        ("HighSchool2013_weighted.csv", None, (327, 5818, 2949)),
        ("celegansneural.gml", None, (297, 2148, None)),
        ("asoiaf-all-edges.csv", None, (796, 2823, 334)),
        ("USairport_2010.txt", None, (1574, 17215, None)),
        ("condmat_1995_1999.mtx.gz", None, (16726, 47594, 37)),
    ],
)
def test_real_graphs_have_their_published_counts(raw_dir, name, flags, expected):
    graph = read_graph(raw_dir / "graphs" / name, **flags or {})
    assert (len(graph.topology.nodes), len(graph.weights)) == expected[:2]
    assert graph.weights.max() == (expected[2] or graph.weights.max()) > 1
