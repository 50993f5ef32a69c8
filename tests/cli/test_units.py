"""`fairjax tree --protect`, `fairjax budget` and tree.html."""

import json
import re

import networkx as nx
import pytest

from fairjax import hierarchy

CLUB = nx.karate_club_graph()
ODD = '</script><img src=x onerror="alert(1)">'


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ties = "".join(f"m{u},m{v},{w}\n" for u, v, w in CLUB.edges(data="weight"))
    (tmp_path / "ties.csv").write_text(f"source,target,weight\n{ties}m0,Unlisted,4\n")
    (tmp_path / "none.csv").write_text("source,target,weight\n")
    members = "".join(f"m{node},{club}\n" for node, club in CLUB.nodes(data="club"))
    quoted = ODD.replace('"', '""')
    (tmp_path / "list.csv").write_text(f'name,club\n{members}"{quoted}","{quoted}"\n')
    return tmp_path


PERSON = "--protect=person --person=source --item=target --delta=1e-6"


@pytest.mark.parametrize("flags", ["--protect=event", "--protect=edge", PERSON])
def test_a_release_shows_nothing_of_which_rows_there_are(run, files, files_in, flags):
    statements = []
    for name in ("ties", "none"):
        command = f"tree {name}.csv --epsilon 6 --nodes list.csv --k 2 --out {name} {flags}"
        status, said, err = run(*command.split())
        assert status == 0 and "listed names are public" in said
        assert ("Unlisted" in err) == (name == "ties")
        assert not any(b"Unlisted" in content for content in files_in(files / name).values())
        assert len(hierarchy.load(files / name).nodes) == 35
        statements.append(json.loads((files / name / "privacy.json").read_text()))
    assert statements[0].pop("release_id") != statements[1].pop("release_id")
    assert statements[0] == statements[1] and statements[0]["private"]
    assert statements[0]["unit"] in flags and statements[0]["delta"] == 1e-6 * (flags == PERSON)
    columns = flags.split()[1:3]
    assert float(run("cost", "ties.csv", "ties", *columns)[1]) > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--protect event", "needs --nodes"),
        ("--protect edge", "would give away"),
        ("--protect person --person source --item target", "public list of the items"),
        ("--protect person --nodes list.csv", "--person COL and --item COL"),
        (
            "--protect edge --nodes list.csv --person source --item target",
            "are for --protect person",
        ),
        ("--protect edge --nodes list.csv --method shift", "public edges"),
        ("--protect edge --nodes list.csv --min-weight 1", "Leave out --min-weight"),
        ("--protect edge --nodes missing.csv", "no file missing.csv"),
        (f"{PERSON} --nodes list.csv --events", "is for graphs"),
        ("--color-by club", "Give --nodes"),
        ("--nodes list.csv --color-by clubb", "Did you mean 'club'"),
        ("--budget missing.json", "fairjax budget missing.json --total"),
    ],
)
def test_mistakes(refused, files, flags, cause):
    refused(cause, *f"tree ties.csv --epsilon 1 --protect weight --out out {flags}".split())


def test_too_dense_is_refused_before_the_data_are_opened(refused, files):
    (files / "many.csv").write_text("id\n" + "".join(f"n{i}\n" for i in range(20_000)))
    command = "tree absent.csv --protect edge --epsilon 1 --nodes many.csv --out out"
    refused("Give --epsilon 3.3 or more", *command.split())


def test_a_budget_from_opening_to_empty(run, refused, files):
    assert "0 spent of 1.5" in run("budget", "b.json", "--total", 1.5)[1]
    tree = ["tree", "ties.csv", "--protect=weight", "--budget", "b.json", "--out"]
    refused("no budget could cover", *tree, "out", "--epsilon", 1, "--seed", 0)
    refused("no budget could cover", *tree, "out", "--no-privacy")
    refused("35 nodes", *tree, "out", "--epsilon", 1, "--k", 99)
    assert "ε = 0.5 left" in run(*tree, "first", "--epsilon", 1)[2]
    refused("--overwrite", *tree, "first", "--epsilon", 0.5)
    refused("--epsilon 0.5 or less", *tree, "out", "--epsilon", 1)
    refused("don't add up", *tree, "out", "--epsilon", 0.5, "--protect=edge", "--nodes=list.csv")
    refused("exists already", "budget", "b.json", "--total", 9)
    refused("Give --total too", "budget", "b.json", "--delta", 0.1)
    listing = run("budget", "b.json")[1]
    assert "1 spent of 1.5" in listing
    assert hierarchy.load(files / "first").privacy["release_id"] in listing


def test_the_page_stands_alone_and_keeps_names_as_text(run, files):
    command = (
        "tree ties.csv --protect edge --epsilon 4 --nodes list.csv --color-by club --k 2 --out out"
    )
    assert run(*command.split())[0] == 0
    page, tree = (files / "out/tree.html").read_text("utf-8"), hierarchy.load(files / "out")
    assert (
        "<img" not in page
        and page.count("</script>") == 2
        and "http" not in page.replace("http-equiv", "")
    )
    data = json.loads(re.search(r'application/json">(.*?)</script>', page, re.DOTALL)[1])
    assert data["names"] == [*tree.nodes] and data["merges"] == tree.merges.ravel().tolist()
    values = dict(zip(data["names"], data["values"], strict=True))
    assert (values[ODD], values["m33"]) == (ODD, "Officer")
    for words in (
        "whether any two people are tied",
        "at most 55 times",
        "98.3% sure",
        "Noise alone",
    ):
        assert words in page
    assert run(*command.split(), "--overwrite", "--seed", 1)[0] == 0
    page = (files / "out/tree.html").read_text("utf-8")
    assert "Not private" in page and "noise that hides" not in page


def test_a_ranking_says_that_it_is_one(run, files):
    flags = "--protect edge --epsilon 0.01 --nodes list.csv --out out"
    assert "finds no communities" in run("tree", "ties.csv", *flags.split())[2]
    assert "finds no communities" in (files / "out/tree.html").read_text("utf-8")
