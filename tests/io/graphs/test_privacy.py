"""Change one weight or shuffle the rows: all that is public stays, and every other weight too."""

import dataclasses
import io
import itertools
import json

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from fairjax import hierarchy
from fairjax.errors import FairjaxWarning, InputError
from fairjax.hierarchy.units.released import sealed

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

NAMES = ["from", "to", "Total", "1.1", "7", "Zoë"]
PAIRS = list(itertools.combinations(range(6), 2))


def listed(template, head="", foot="", names=NAMES, mark="."):
    """A writer of an edge a line. In the template, u and v are names, and i and j are numbers."""

    def write(rows):
        lines = (
            template.format(
                u=names[u], v=names[v], i=u + 1, j=v + 1, w=f"{w:.10g}".replace(".", mark)
            )
            for u, v, w in rows
        )
        return head + "\n".join(lines) + "\n" + foot

    return write


def without_ones(write, written, left=""):
    """A writer that leaves out the weights of 1, as some formats allow."""
    return lambda rows: write(rows).replace(written, left)


def square(rows, diagonal=0.0, keep=np.ones):
    matrix = np.full((6, 6), diagonal)
    for u, v, w in rows:
        matrix[u, v] = matrix[v, u] = w
    return pd.DataFrame(matrix).where(keep((6, 6)) > 0)


def bare(**options):
    nan = options.pop("na_rep", "")
    return lambda rows: square(rows, **options).to_csv(header=False, index=False, na_rep=nan)


def named(rows):
    order = list(dict.fromkeys(node for u, v, _ in rows for node in (u, v)))
    return square(rows).set_axis(NAMES).set_axis(NAMES, axis=1).iloc[order].to_csv()


def typed(rows):
    return pd.DataFrame([(NAMES[u], NAMES[v], w) for u, v, w in rows], columns=["src", "dst", "n"])


def workbook(rows):
    file = io.BytesIO()
    typed(rows).to_excel(file, index=False)
    return file.getvalue()


GEXF_NODES = "".join(f'<node id="{i}" label="{name}"/>' for i, name in enumerate(NAMES, 1))
VERTICES = "*Vertices 6\n" + "".join(f'{i} "{name}"\n' for i, name in enumerate(NAMES, 1))
FORMATS = {
    "header": listed("{u},{v},{w}", "source,target,weight\n"),
    "any names": listed("{u}\t{v}\t{w}", "who\twhom\tstrength\n"),
    "three bare columns": listed("{u} {v} {w}"),
    "bare numbers": listed("{i} {j} {w}"),
    "decimal commas": listed("{u};{v};{w}", mark=","),
    "commas among spaces": listed("{i} {j} {w}", mark=","),
    "both ways": listed("{u},{v},{w}\n{v},{u},9", "source,target,weight\n"),
    "utf-16": lambda rows: listed("{u},{v},{w}")(rows).encode("utf-16"),
    "networkx": without_ones(listed("{u} {v} {{'weight': {w}}}"), "'weight': 1}", "}"),
    "xlsx": workbook,
    "parquet": lambda rows: typed(rows).to_parquet(),
    "matrix": bare(),
    "matrix with nan": bare(diagonal=np.nan, na_rep="nan"),
    "triangle": bare(keep=lambda shape: np.triu(np.ones(shape), 1)),
    "named matrix": named,
    "matrix market": listed(
        "{j} {i} {w}", "%%MatrixMarket matrix coordinate real symmetric\n6 6 15\n"
    ),
    "pajek": without_ones(listed("{i} {j} {w}", VERTICES + "*Edges\n"), " 1\n", "\n"),
    "pajek matrix": lambda rows: VERTICES + "*Matrix\n" + bare()(rows).replace(",", " "),
    "gexf": without_ones(
        listed(
            '<edge source="{i}" target="{j}" weight="{w}"/>',
            f"<gexf><graph><nodes>{GEXF_NODES}</nodes><edges>",
            "</edges></graph></gexf>",
        ),
        ' weight="1"',
    ),
    "graphml": without_ones(
        listed(
            '<edge source="{u}" target="{v}"><data key="w">{w}</data></edge>',
            '<graphml><key id="w" attr.name="calls" attr.type="double"><default>1</default></key>'
            "<graph>",
            "</graph></graphml>",
        ),
        '<data key="w">1</data>',
    ),
    "gml": listed(
        "edge [ source {i} target {j} value {w} ]",
        "graph [\n" + "".join(f"node [ id {i} ]\n" for i in range(1, 7)),
        "]",
    ),
}
WEIGHTS = st.sampled_from([1, 1, 1, 0, 2, 3, 7, 0.75, 1250.5, 2019, 1.7e9])


def public(graph):
    """All that a release under the unit "weight" reveals without noise."""
    topology = graph.topology
    ends = topology.sources.tolist(), topology.targets.tolist()
    return topology.nodes, ends, topology.from_events, graph.min_weight


@pytest.mark.parametrize("form", FORMATS)
@hypothesis.settings(max_examples=8)
@hypothesis.example([1] * 15, 2, list(range(15)))
@hypothesis.given(st.lists(WEIGHTS, min_size=15, max_size=15), WEIGHTS, st.permutations(range(15)))
def test_neighbors_differ_in_one_weight_alone(read, form, weights, changed, order):
    hypothesis.assume({*weights, changed} != {1.7e9} and len({*weights[1:]} - {1.7e9}))
    before = [(*pair, w) for pair, w in zip(PAIRS, weights, strict=True)]
    after = [(*PAIRS[0], changed), *before[1:]]
    first = read(FORMATS[form](before))
    second = read(FORMATS[form]([after[i] for i in order]))
    assert public(first) == public(second) and len(first.topology.nodes) == 6
    assert sorted(first.weights - 9 * (form == "both ways")) == sorted(weights)
    assert np.abs(first.weights - second.weights).sum() == abs(weights[0] - changed)


CELLS = st.sampled_from(["from", "to", "i", "j", "Total", "1", "2", "1.1", "a b", "NA"])
WRITTEN = st.sampled_from(["0", "1", "2", "2019", "1.250", "1,250", "0,750", "1.5", "1700000000"])


@hypothesis.settings(max_examples=60)
@hypothesis.given(
    st.lists(st.tuples(CELLS, CELLS, WRITTEN), min_size=1, max_size=6),
    WRITTEN,
    st.sampled_from(",;\t "),
    st.sampled_from([2, 3, 3]),
    st.randoms(),
)
def test_awkward_neighbors_agree_unless_one_is_refused(
    read, rows, changed, separator, width, random
):
    after = random.sample([(*rows[0][:2], changed), *rows[1:]], len(rows))
    texts = [
        pd.DataFrame(table).iloc[:, :width].to_csv(sep=separator, header=False, index=False)
        for table in (rows, after)
    ]
    try:
        first, second = map(read, texts)
    except InputError:
        hypothesis.reject()
    assert public(first) == public(second) and np.sum(first.weights != second.weights) <= 1


@pytest.mark.parametrize("form", ["three bare columns", "gexf", "matrix with nan"])
def test_with_the_same_noisy_weights_a_release_is_the_same_bytes(
    run, files_in, tmp_path, monkeypatch, form
):
    def release(*args, **kwargs):
        real = secure(*args, **kwargs)
        return sealed(dataclasses.replace(real, weights=np.arange(15.0) % 4, release_id="random"))

    secure = hierarchy.release
    rows = [(*pair, 1) for pair in PAIRS]
    monkeypatch.setattr(hierarchy, "release", release)
    for name, listing in {"a": rows, "b": [*rows[:0:-1], (*PAIRS[0], 2)]}.items():
        (tmp_path / "graph").write_text(FORMATS[form](listing))
        flags = "--epsilon=1", "--protect=weight", "--out", tmp_path / name
        assert run("tree", tmp_path / "graph", *flags)[0] == 0
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")
    assert json.loads((tmp_path / "a" / "privacy.json").read_text())["private"]


RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "term": RNG.choice([6, 12, 24], 60),
        "owed": RNG.integers(1000, 15000, 60),
        "reading": RNG.integers(20, 60, 60),
        "writing": RNG.integers(20, 60, 60),
        "age": RNG.integers(20, 60, 60),
        "name": [f"person {i}" for i in range(60)],
        "town": RNG.choice(["Oslo", "Rome"], 60),
        "job": RNG.choice(["cook", "nurse"], 60),
    }
)


@pytest.mark.parametrize(
    "names",
    [
        "term owed age",
        "name town owed",
        "town job owed",
        "reading writing owed",
        "age reading owed",
        "name owed",
    ],
)
def test_records_are_no_edge_list_until_the_ends_are_named(read, names):
    text = PEOPLE[names.split()].to_csv(index=False)
    source, target, *_ = names.split()
    with pytest.raises(InputError, match="seems a header"):
        read(text)
    assert str(PEOPLE[target][0]) in read(text, source=source, target=target, events=True).nodes


def test_one_refusal_names_every_flag(read, edges):
    text = "".join(f"{100 + 20 * t};{t % 4 + 1};{(t + 1) % 4 + 1};1,{t}00;{t}\n" for t in range(8))
    with pytest.raises(InputError, match=r"give --source=2 --target=3 --weight=4 --decimal=comma$"):
        read(text)
    assert edges(read(text, source=2, target=3, weight=4, decimal="comma"))["1", "2"] == 2.4


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (
            "from;to;n\na;b;1.250\nb;c;2.5\n",
            {"decimal": "point"},
            {("a", "b"): 1.25, ("b", "c"): 2.5},
        ),
        ("0,5,1\n5,0,2\n1,2,0\n", {"matrix": True}, {("1", "2"): 5, ("1", "3"): 1, ("2", "3"): 2}),
        (
            ",7,8,9\n7,,5,1\n8,5,,2\n9,1,2,\n",
            {"header": True},
            {("7", "8"): 5, ("7", "9"): 1, ("8", "9"): 2},
        ),
        ("1385982020 1 2\n1385982040 1 2\n", {"source": 2, "target": 3}, {("1", "2"): 2}),
        ("p,q\na,b\na,b\n", {"source": "p", "target": "q"}, {("a", "b"): 2}),
        ("All calls of the year\n\na b 3\nb c 4\n", {"skip": 1}, {("a", "b"): 3, ("b", "c"): 4}),
        ("*Vertices 2\n*Matrix\n0 2\n3 0\n", {"directed": True}, {("1", "2"): 5}),
    ],
)
def test_what_the_values_show_is_guessed_only_without_privacy(read, edges, text, flags, expected):
    with pytest.raises(InputError, match=f"give --{next(iter(flags))}"):
        read(text)
    with pytest.warns(FairjaxWarning, match="which a private tree needs"):
        assert edges(read(text, private=False)) == edges(read(text, **flags)) == expected


def test_a_flag_is_never_outvoted(read, edges):
    graph = read("from;to;n\na;b;1250.5\nb;c;2.250\nc;d;0.5\n", decimal=",")
    assert edges(graph) == {("a", "b"): 1250.5, ("b", "c"): 2250, ("c", "d"): 0.5}
    assert edges(read("from,to,9\na,b,1\n", header=False))["from", "to"] == 9
    assert edges(read("a,b,1700000001\n", weight=3)) == {("a", "b"): 1700000001}


def test_ties_in_both_directions_are_refused_until_it_is_stderr_what_they_are(run, tmp_path):
    (tmp_path / "g.csv").write_text("source,target,weight\na,b,5\nb,a,5\nb,c,3\nc,b,3\n")
    tree = "tree", tmp_path / "g.csv", "--epsilon=30", "--protect=weight", "--out"
    status, _, stderr = run(*tree, tmp_path / "0")
    assert status == 2 and "--symmetric" in stderr and "--directed" in stderr
    for flag, times in (("--directed", 2), ("--symmetric", 1)):
        out = tmp_path / str(times)
        assert run(*tree, out, flag)[0] == 0
        assert float(run("cost", tmp_path / "g.csv", out, flag)[1]) == times * (2 * 5 + 3 * 3)


def test_which_way_events_went_is_not_public(read, edges):
    one_way = read("from,to\na,b\n")
    both = read("from,to\na,b\nb,a\n", directed=True)
    assert public(one_way) == public(both)
    assert edges(read("from,to\na,b\nb,a\nb,c\n", directed=False)) == {("a", "b"): 1, ("b", "c"): 1}
