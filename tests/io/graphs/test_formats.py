"""Each format's less common parts, against what its specification says that they mean."""

import decimal

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjax import io
from fairjax.errors import FairjaxWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

PATH = {("ann", "bob"): 4, ("bob", "cy"): 2.5}
VERTICES = '*Vertices 3\n1 "ann"\n2 "bob" 0.1 0.2\n3 cy\n'
MARKET = "%%MatrixMarket matrix "


def gexf(edges, declared="", mode=""):
    nodes = '<node id="a" label="ann"><nodes><node id="b" label="bob"/></nodes></node>'
    return (
        f'<gexf xmlns="http://gexf.net/1.3"><graph {mode}><attributes class="edge">{declared}'
        '</attributes><attributes class="node"><attribute id="0" title="r" type="short"/>'
        f'</attributes><nodes>{nodes}<node id="c" label="cy"/></nodes><edges>{edges}</edges>'
        "</graph></gexf>"
    )


def valued(source, target, *values, name="0"):
    inner = "".join(f'<attvalue for="{name}" value="{value}"/>' for value in values)
    return f'<edge source="{source}" target="{target}"><attvalues>{inner}</attvalues></edge>'


def graphml(body, keys='<key id="w" for="edge" attr.name="weight" attr.type="double"/>'):
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}<graph>{body}</graph></graphml>'


def tie(source, target, weight=None, more=""):
    data = "" if weight is None else f'<data key="w">{weight}</data>'
    return f'<edge source="{source}" target="{target}" {more}>{data}</edge>'


def parquet(**columns):
    return pd.DataFrame({"source": ["ann", "bob"], "target": ["bob", "cy"], **columns}).to_parquet()


VALID = {
    "gexf, mixed directions and equal ids": gexf(
        '<edge id="0" source="a" target="b" type="mutual" weight="3"/><edge id="0" source="a" '
        'target="b"/><edge source="b" target="c" type="directed" weight="2.5"/>'
    ),
    "gexf default": gexf(
        valued("a", "b", 4) + valued("b", "c"),
        '<attribute id="0" title="calls" type="float"><default>2.5</default></attribute>',
    ),
    "gexf weight as an attribute": gexf(
        valued("a", "b", 4, name="weight") + valued("b", "c", 2.5, name="weight"),
        '<attribute id="weight" title="Weight" type="double"/>',
    ),
    "graphml, nested and mixed": graphml(
        f'<node id="ann"><graph><node id="bob"/><node id="cy"/>{tie("bob", "cy", 2.5)}</graph>'
        + "</node>"
        + tie("ann", "bob", " 4 ", 'directed="true"')
    ),
    "graphml default for all": graphml(
        tie("ann", "bob", 4) + tie("bob", "cy"),
        '<key id="w" attr.name="n" attr.type="float"><default>2.5</default></key>',
    ),
    "gml": 'Creator "x" graph [ # a "comment\n directed 1 node [ id 1 label "ann" score -Inf ]\n'
    'node [ id 2 label "bob" note "two\n\nlines # [" ] node [ id 3 label "cy" graphics [ x 1 ] ]\n'
    "edge [ source 1 target 2 weight 3 ] edge [ source 1 target 2 weight 1 ]\n"
    "edge [ source 3 target 2 weight 25e-1 ] ]",
    "pajek project": f"*Network a\n{VERTICES}*Edges\n1 2 4\n2 3 2.5\n"
    "*Partition p\n*Vertices 3\n1\n1\n2\n",
    "pajek relations": f'{VERTICES}*Arcs :1 "r"\n1 2 3 [1-4]\n*Edgeslist\n2 1\n*Edges\n2: 2 3 2.5',
    "networkx": "ann bob {'weight': np.float64(4.0), 'kind': 'a, b'}\nbob cy {'weight': 2.5}\n",
    "networkx with commas": "ann,bob,{'weight': 4}\nbob,cy,{'weight': 2.5}\n",
    "parquet decimals": parquet(n=[decimal.Decimal("4.000"), decimal.Decimal("2.500")]),
    "parquet beside times": parquet(n=np.float32([4, 2.5]), met=pd.to_datetime([1, 2], unit="D")),
    "weight between the ends": "from,mails,to\nann,4,bob\nbob,2.5,cy\n",
    "pandas index": ",src,dst,n\n0,ann,bob,4\n1,bob,cy,2.5\n",
}


@pytest.mark.parametrize("form", VALID)
def test_valid_files(read, edges, form):
    assert edges(read(VALID[form])) == PATH


def test_a_weight_that_graphml_does_not_declare_is_the_only_one_offered(read, edges):
    content = graphml(tie("ann", "bob", 4) + tie("bob", "cy", 2.5), keys="")
    content = content.replace('key="w"', 'key="weight"')
    with pytest.raises(InputError, match=r", 'weight' could be the weight .* --weight=weight$"):
        read(content)
    assert edges(read(content, weight="weight")) == PATH


def test_a_typed_number_is_not_parsed_again(read):
    content = parquet(
        weight=[decimal.Decimal("1.500"), decimal.Decimal("2.125")], price=["3,5", "4,5"]
    )
    assert read(content, decimal="comma").weights.tolist() == [1.5, 2.125]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_is_read_as_its_file(edges, library):
    frame = library({"p": ["ann", "bob"], "q": ["bob", "cy"], "n": [4.0, 2.5]})
    assert edges(io.read_graph(frame)) == PATH


@pytest.mark.parametrize(
    "write", [nx.write_gexf, nx.write_graphml, nx.write_gml, nx.write_pajek, nx.write_edgelist]
)
def test_what_networkx_writes(edges, tmp_path, write):
    graph = nx.les_miserables_graph()
    write(nx.MultiDiGraph(nx.DiGraph(graph.edges(data=True))), tmp_path / "graph")
    assert edges(io.read_graph(tmp_path / "graph")) == {
        tuple(sorted((u, v))): w for u, v, w in graph.edges(data="weight")
    }


WEIGHTS = np.array(
    [[0, 5, 1, 0, 9], [5, 0, 2, 7, 0], [1, 2, 0, 3, 4], [0, 7, 3, 0, 8], [9, 0, 4, 8, 0]]
)
POINTS = np.array([0, 1, 3, 50, 52])
UPPER = np.triu(np.ones((5, 5), bool), 1)
SQUARE = pd.DataFrame(WEIGHTS, range(1, 6), range(1, 6))
BARE = {"header": False, "index": False}
MATRICES = {
    "upper, strict": SQUARE.where(UPPER).to_csv(**BARE),
    "lower, strict": SQUARE.where(UPPER.T).to_csv(**BARE),
    "lower, with the diagonal": SQUARE.mask(UPPER).to_csv(**BARE),
    "upper, above zeros": SQUARE.where(UPPER, 0).to_csv(**BARE),
    "ragged": "\n".join(" ".join(map(str, row[: i + 1])) for i, row in enumerate(WEIGHTS)),
    "blank diagonal": SQUARE.where(UPPER | UPPER.T).to_csv(**BARE, na_rep="NA"),
    "named by numbers": SQUARE.to_csv(),
    "with totals": SQUARE.assign(Total=WEIGHTS.sum(1)).to_csv(),
    "named in another order": SQUARE.iloc[::-1].rename_axis("id").to_csv(),
    "parquet": SQUARE.rename(columns=str).reset_index(drop=True).to_parquet(),
    "market array": f"{MARKET}array real symmetric\n5 5\n" + "\n".join(map(str, WEIGHTS[~UPPER.T])),
    "pajek, wrapped": "*Vertices 5\n*Matrix\n" + "\n".join(map(str, WEIGHTS.ravel())),
}


@pytest.mark.parametrize("form", MATRICES)
def test_one_matrix_in_every_form(read, form):
    graph = read(MATRICES[form])
    assert graph.topology.nodes == tuple("12345") and graph.min_weight == 0
    assert graph.weights.tolist() == WEIGHTS[UPPER].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "c,a,b,\n1,0,4,a\n2,4,0,b\n0,1,2,c\n",
        ",a,b,c,remarks\na,0,4,1,left in May\nb,4,0,2,\nc,1,2,0,\n",
        '"a" "b" "c"\n"a" 0 4 1\n"b" 4 0 2\n"c" 1 2 0\n',
        "Who,How often,,\n,a,b,c\n,-,-,-\na,x,4,1\nb,4,x,2\nc,1,2,x\nTotal,5,6,3\n",
    ],
)
def test_a_matrix_as_r_writes_it_or_as_a_person_does(read, edges, text):
    graph = read(text)
    assert edges(graph) == {("a", "b"): 4, ("a", "c"): 1, ("b", "c"): 2}


def test_a_matrix_between_two_kinds_of_node(read, edges):
    graph = read('*Vertices 3 2\n1 "ann"\n2 "bob"\n3 "gym"\n*Matrix\n4\n0\n')
    assert edges(graph) == {("ann", "gym"): 4, ("bob", "gym"): 0}


def test_matrix_market_numbers_are_read_whole(read):
    text = MARKET + "coordinate integer symmetric\n3 3 2\n2 1 1.5D+02\n3 2 2.5\n"
    assert read(text).weights.tolist() == [150, 2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gexf(valued("a", "b", 9, 2, name="weight"), mode='mode="dynamic"'), "several values"),
        (gexf(valued("a", "b", 7), '<attribute id="0" title="km" type="double"/>'), "a distance"),
        (graphml("</graph><graph>"), "holds 2 graphs"),
        (graphml('<hyperedge><endpoint node="a"/></hyperedge>'), "hyperedge"),
        (graphml(tie("a", "b", 1) + tie("b", "c")), "from 'b' to 'c' .* is missing"),
        (graphml(tie("a", "b", "NaN")), "the weight is NaN"),
        (f"{VERTICES}*Edges\n1 2\n*Network b\n{VERTICES}", "several networks"),
        (f"{VERTICES}*Edges\n1 4\n", "line 6, .* '4' is not"),
        (f"{VERTICES}*Matrix\n0 1 2\n1 0\n", "5 numbers for 3 by 3"),
        (MARKET + "coordinate real general\n2 2 1\n1 2 1,5\n", "'1 2 1,5' is not"),
        (MARKET + "coordinate real skew-symmetric\n2 2 1\n2 1 1\n", "skew"),
        ("5\n1,2\n7,3,9\n4,4,1,2\n8,1,1,2,6\n", "could be the diagonal of 5"),
        (",a,b,Total\na,0,2,2\nb,2,0,2\nTotal,2,2,4\n", "'Total' sums the other"),
        (pd.DataFrame(abs(POINTS - POINTS[:, None])).to_csv(), "matrix of distances"),
        ("from,to,n\na,b,1\nb,c,2\na,c,3\nTotal,c,6\n", "line 5 is the sum"),
        ("a,b,about 7\na,c,1\nb,c,2\n", "line 1: the weight is about 7"),
        ("a\tb 5\nb\tc 7\n", "--separator=space"),
        ("A B C D {'weight': 2}\n", "two names and a dictionary"),
        ("digraph G {\n a -> b\n}\n", "is DOT"),
        ('{"nodes": [], "links": []}', "is JSON"),
        ("DL n=3\nformat = edgelist1\n", "UCINET"),
    ],
    ids=lambda value: value[-16:].encode("unicode_escape").decode(),
)
def test_what_is_not_read_is_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("from,to,created_at\na,b,1700000001\n", "left out 'created_at'"),
        ("from,to,talk\na,b,5 min\n", "left out 'talk'"),
        ("from,to,n\nJos\u00e9,b,1\nJose\u0301,c,2\n", "two forms of Unicode"),
        ("# a b 1\nb c 2\n", "skipped 1 comment"),
        (VALID["pajek project"], r"left out the \*Partition"),
        (gexf('<edge source="a" target="b"/>', mode='mode="dynamic"'), "times were left out"),
    ],
    ids=range(6),
)
def test_nothing_is_dropped_in_silence(read, content, message):
    with pytest.warns(FairjaxWarning, match=message):
        assert len(read(content).weights)


def test_one_name_in_two_forms_is_one_node(read):
    for nodes in (None, ["A b", "c"]):
        assert read("from,to\nA b,c\nA\xa0b,c\n", nodes=nodes).weights.tolist() == [2]
    graph = read("from,to,n\nJos\u00e9,b,1\nJose\u0301,c,2\n")
    assert graph.topology.nodes == ("Jos\u00e9", "b", "c")


@pytest.mark.filterwarnings("error")
def test_similarities_get_no_note_on_distances(read):
    assert len(read(SQUARE.to_csv()).weights) == 10
