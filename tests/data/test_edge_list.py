import pytest

from fairjax.data.edge_list import read_edge_list
from fairjax.errors import InputError

CLEAN = "source,target,weight\n007,NA,1.5\nNA,Zoë,1e+05\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("1e+05", '"100,000"').encode(),
        "source;target;weight\n007;NA;1,500\nNA;Zoë;100.000,0".encode(),
        CLEAN.replace("\n", "\r").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
        ("Contacts\n\n" + CLEAN.replace(",", " , ") + ",,\n\n").encode(),
        'Weight,id,TARGET,Source\n"1.5",1,"NA",007\n100000,2,NA,Zoë'.encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "g.csv").write_bytes(content)
    graph = read_edge_list(tmp_path / "g.csv")
    assert graph.topology.nodes == ("007", "NA", "Zoë")
    assert (graph.topology.sources.tolist(), graph.topology.targets.tolist()) == ([0, 1], [1, 2])
    assert graph.weights.tolist() == [1.5, 1e5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "a,b,-1\n", "line 4: the weight is -1"),
        (CLEAN + "a,b,nan\n", "line 4: the weight is nan"),
        (CLEAN + "a,b,inf\n", "line 4: the weight is inf"),
        (CLEAN + "a,b,\n", "not a number"),
        (CLEAN + "a,b", "line 4: it has 2 field"),
        (CLEAN + "a,b,1,5\n", "it has 4 field"),
        ("source;target;weight\na;b;1,500\n", "1500 or 1.500"),
        (CLEAN + 'a,b,"1,5"\n', "line 4: the weight '1,5' is not a number"),
        (CLEAN + ",b,1\n", "name is empty"),
        (CLEAN.replace("weight", "weights"), "Did you mean 'weights'"),
        ("source,target,weight\n", "no nodes"),
        ("a,b,1\n", "no header"),
        ("", "no header"),
        ("\0\0", "not a text file"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "g.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_edge_list(tmp_path / "g.csv")


def test_the_real_file_with_bare_carriage_returns(raw_dir):
    graph = read_edge_list(raw_dir / "graphs" / "asoiaf-all-edges.csv")
    assert (len(graph.topology.nodes), len(graph.weights), graph.weights.max()) == (796, 2823, 334)
