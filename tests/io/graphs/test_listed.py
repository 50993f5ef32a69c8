"""Reading beside a public list of nodes, where no row may decide how another is read."""

import networkx as nx
import pandas as pd
import pytest

from fairjax import io
from fairjax.errors import FairjaxWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

NODES = ["1", "2", "3", "Ann", "Bo b", "Zoë", "i", "j"]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("source,target,weight\nAnn,1,2\n1,Ann,1\nAnn,Stranger,7\n", {}),
        ("Ann 1 3\n", {"weight": 3}),
        ("Ann,1\n1,Ann\nAnn,1.0\n", {}),
        ("9,Stranger\nAnn,1\n1,Ann\nAnn,1\n", {}),
        ("Contacts, May\n\nfrom;to;note;meetings\nAnn;1;a, b;2,5\nAnn;1;;0,5\n", {}),
        (
            "date,who,whom,place\n2026-01-01,Ann,1,hall\n2026-01-02,1,Ann,\n2026-01-02,1,Ann,lab\n",
            {},
        ),
        (",source,target,count\n0,Ann,1,3\n", {}),
        ("20 Ann 1 A B\n40 Ann 1 A B\n60 1 Ann B A\n", {"source": 2, "target": 3, "events": True}),
        ("Ann 1 3 1700000000\n", {"source": 1, "target": 2, "weight": 3}),
        ("Ann,1,3\n1,Ann,2\n", {"directed": False, "weight": 3}),
        ("t,a,b,w\n5,Ann,1,3\n", {"source": "a", "target": "b", "weight": "w"}),
        (",Ann,1\nAnn,0,3\n1,3,0\n", {"matrix": True, "header": True}),
        ("Ann 1 {'weight': 3}\n", {}),
        (
            'graph [ node [ id 0 label "Ann" ] node [ id 1 ] node [ id 5 label "Ann2" ]'
            " edge [ source 0 target 1 value 3 ] ]",
            {},
        ),
    ],
)
def test_files_as_people_save_them(read, edges, content, flags):
    assert edges(read(content, nodes=NODES, **flags)) == {("1", "Ann"): 3}


@pytest.mark.parametrize(
    "content", ["", "\n\n", "source,target,weight\n", "who whom\n", "# none\n"]
)
@pytest.mark.parametrize("flags", [{}, {"source": 1, "target": 2, "events": True}])
def test_a_file_with_no_rows(read, edges, content, flags):
    graph = read(content, nodes=NODES, **flags)
    assert len(graph.nodes) == len(NODES) and not edges(graph) and graph.is_listed


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "graphml", "gexf", "gml", "net", "frame"])
def test_other_formats_with_rows_and_without(tmp_path, edges, suffix, rows):
    frame = pd.DataFrame({"source": ["Ann", "Ann"], "target": ["i", "Stranger"], "weight": [3, 5]})
    frame = frame[:rows]
    network = nx.from_pandas_edgelist(frame, edge_attr=True)
    path = tmp_path / f"ties.{suffix}"
    writers = {
        "parquet": frame.to_parquet,
        "xlsx": lambda path: frame.to_excel(path, index=False),
        "net": lambda path: nx.write_pajek(network, path),
        "frame": lambda path: None,
    }
    if suffix in writers:
        writers[suffix](path)
    else:
        getattr(nx, f"write_{suffix}")(network, path)
    graph = io.read_graph(frame if suffix == "frame" else path, nodes=NODES)
    assert edges(graph) == ({("Ann", "i"): 3} if rows else {})


def test_mirrored_entries_of_a_sparse_matrix_decide_nothing(read, edges):
    start = "%%MatrixMarket matrix coordinate integer general\n3 3 "
    for entries, expected in (
        ("2\n1 2 5\n2 1 5\n", {}),
        ("3\n1 2 5\n2 1 5\n1 3 1\n", {("1", "3"): 1}),
    ):
        graph = read(start + entries, nodes=NODES, directed=False)
        assert edges(graph) == {("1", "2"): 5} | expected
    with pytest.raises(InputError, match="--symmetric"):
        read(start + "2\n1 2 5\n2 1 5\n", nodes=NODES)


def test_one_more_event_adds_exactly_one_whatever_the_rounding(read, edges):
    rows = "from,to,count\n" + "Ann,1,0.9999999999999999\n" * 2
    before, after = (
        edges(read(rows + more, nodes=NODES))["1", "Ann"] for more in ("", "Ann,1,1\n")
    )
    assert int(after) - int(before) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1700000000 1 2\n1700000020 2 3\n", "--source=2 --target=3"),
        ("from,to,n\nAnn,1,3\nAnn,2\n", "weight is missing"),
        ("Ann,1,3\nAnn,3,3\nAnn;2;3\n", "--separator=comma"),
        ("0 1 2\n1 0 3\n2 3 0\n", "--matrix"),
        ('source,target\n"Ann,1\nAnn,2\n"Ann,3\n', "line 2: a quote is never closed"),
        (
            "source,target\nZoë,1\n".encode() + "Renée,2\n".encode("cp1252"),
            "line 3, is not in utf-8",
        ),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, nodes=NODES)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("name\nJean Valjean\nMarius Pontmercy\n", ["Jean Valjean", "Marius Pontmercy"]),
        ("full name\nJean Valjean\nMarius Pontmercy\n", ["Jean Valjean", "Marius Pontmercy"]),
        ('name\n"Valjean, Jean"\nNA\n\nNA\n', ["Valjean, Jean", "NA"]),
        ("id\n007\n7\n", ["007", "7"]),
        ("id class\n7 2B\n8 2B\n", ["7", "8"]),
        ("650\t2B\tF\n498\t2B\tF\n", ["650", "498"]),
        ("id;class\nZoë;1\n", ["Zoë"]),
        ("p09\np10\n", ["p09", "p10"]),
        ("p1,design\np2,sales\n", ["p1", "p2"]),
        ("ann@a.example\nbo@b.example\n", ["ann@a.example", "bo@b.example"]),
        ("Our staff\nMarch\n\nFull name\nAnn\nBo\n", ["Ann", "Bo"]),
        ("Our staff\n\nEmployee\nAnn\nBo\n", ["Ann", "Bo"]),
        ("Staff in 2026\nE-mail\nAnn\nBo\n", ["Ann", "Bo"]),
        ("```text\nname\nAnn\nBo\n```\n", ["Ann", "Bo"]),
        ("full name\nPower user\nBo\n", ["Power user", "Bo"]),
        ("name\n\nAnn\nBo\n", ["Ann", "Bo"]),
        ("class2024\nAnn\nBo\n", ["Ann", "Bo"]),
    ],
)
def test_lists_of_nodes(tmp_path, content, names):
    (tmp_path / "nodes.csv").write_text(content, encoding="utf-8")
    assert io.read_nodes(tmp_path / "nodes.csv").iloc[:, 0].tolist() == names


def test_a_list_without_a_header_does_not_lose_its_first_name(tmp_path):
    def read(names, ties, **flags):
        (tmp_path / "nodes.txt").write_text(names)
        (tmp_path / "ties.csv").write_text(ties)
        return io.read_graph(
            tmp_path / "ties.csv", nodes=io.read_nodes(tmp_path / "nodes.txt"), **flags
        )

    for ties in ("from,to\nAnn,Bo\nBo,Cy\n", "from,to\nBo,Cy\nBo,Ann\n"):
        with pytest.raises(InputError, match=r"'Ann'.* taken for a header"):
            read("Ann\nBo\nCy\n", ties)
        assert read("name\nAnn\nBo\nCy\n", ties).nodes == ("Ann", "Bo", "Cy")
    graph = read("pupil\nAnn\nBo\n", "pupil,friend\nAnn,Bo\n", source=1, target=2)
    assert graph.weights.tolist() == [1]


def test_baskets_count_an_item_once_and_leave_strays_out(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text(
        "day;Customer;item\n1;c1;Ann\n2;c1;Ann\n2;c1;Bo b\n3;c2;secret\n3;c3;Zoe\u0308\n"
    )
    with pytest.warns(FairjaxWarning, match="'secret'"):
        baskets = io.read_baskets(path, NODES, person="customer", item="item")
    items = [[baskets.nodes[i] for i in row.nonzero()[0]] for row in baskets.holdings.toarray()]
    assert items == [["Ann", "Bo b"], ["Zoë"]]
    for content in ("", "day;Customer;item\n"):
        path.write_text(content)
        assert not io.read_baskets(path, NODES, person="customer", item="item").holdings.nnz
    path.write_text("day;Customer;item\n1;;Ann\n")
    with pytest.raises(InputError, match="Row 2 has an item and no"):
        io.read_baskets(path, NODES, person="customer", item="item")
