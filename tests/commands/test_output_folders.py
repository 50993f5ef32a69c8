import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fairjax import fair, hierarchy
from fairjax._runtime import folders, workdirs
from fairjax.errors import InputError

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "released" / "version_1"
TREE = "tree", ROOT / "examples" / "contacts.csv", "--protect=weight"
PRIVATE, OPEN = (*TREE, "--epsilon", 1), (*TREE, "--no-privacy")
AUDIT = "audit", ROOT / "examples" / "segments.csv", "--cluster", "segment", "--sensitive", "sex"
CLUSTER = "cluster", RELEASED / "table.csv", "--k", 2, "--sensitive", "sex", "--method", "kmeans"
TREE_FILES = {"linkage.csv", "nodes.csv", "tree.nwk", "privacy.json", "dendrogram.png", "tree.html"}


def names_in(folder):
    return {path.name for path in folder.iterdir()} - {".fairjax.manifest"}


def put(path, text="mine\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("command", "name", "text"),
    [
        (PRIVATE, "nodes.csv", "node\nann\n"),
        (PRIVATE, "privacy.json", "{}"),
        (PRIVATE, "dendrogram.png", "Matplotlib"),
        (CLUSTER, "model/weights.pt", ""),
        (CLUSTER, "metrics.json", '{"accuracy": 1}'),
        (AUDIT, "report.html", "<p>mine</p>"),
        (("demo",), "tree/notes.txt", "mine"),
    ],
)
def test_overwrite_spares_what_fairjax_did_not_write(refused, tmp_path, command, name, text):
    put(tmp_path / name, text)
    cause = f"{name.split('/')[0]}, which fairjax did not write"
    refused(cause, *command, "--out", tmp_path, "--overwrite")
    assert (tmp_path / name).read_text() == text


def test_a_result_of_the_first_release_is_replaced_unless_it_was_edited(run, refused, tmp_path):
    out = shutil.copytree(RELEASED / "tree", tmp_path / "out")
    put(out / "nodes.csv", "node\na\nb\nc\nd\ne\n")
    refused("nodes.csv", *PRIVATE, "--out", out, "--overwrite")
    shutil.copy(RELEASED / "tree" / "nodes.csv", out)
    put(out / "notes.txt")
    status, _, notes = run(*PRIVATE, "--out", out, "--overwrite")
    assert status == 0 and "'notes.txt', which privacy.json does not cover" in notes
    assert names_in(out) == TREE_FILES | {"notes.txt"}


def test_a_private_folder_holds_nothing_of_another_run(run, refused, tmp_path):
    out = tmp_path / "out"
    assert run(*CLUSTER, "--out", out)[0] == 0
    predict = "predict", shutil.copytree(out, tmp_path / "kept"), RELEASED / "table.csv"
    refused("--overwrite", *PRIVATE, "--out", out)
    assert run(*predict, "--out", out / "new.csv")[0] == run(*OPEN, "--out", out / "plain")[0] == 0
    refused(
        "'new.csv', 'plain', from a run that is not private", *PRIVATE, "--out", out, "--overwrite"
    )
    (out / "new.csv").unlink()
    shutil.rmtree(out / "plain")
    assert run(*PRIVATE, "--out", out, "--overwrite")[0] == 0 and names_in(out) == TREE_FILES

    refused("--overwrite", *AUDIT, "--out", out)
    refused("is marked private", *AUDIT, "--out", out / "audit")
    refused("is marked private", *predict, "--out", out / "new.csv")
    with pytest.raises(InputError, match="is marked private"), workdirs.claim(out, {}, {}):
        pass
    assert run(*AUDIT, "--out", out, "--overwrite")[0] == 0
    assert names_in(out) == {"metrics.json", "report.html"}

    put(tmp_path / "mine.csv")
    refused("did not write", *predict, "--out", tmp_path / "mine.csv", "--overwrite")


def test_saving_from_python_is_as_careful(run, tmp_path):
    run(*OPEN, "--out", tmp_path / "out")
    hierarchy.save(tree := hierarchy.load(RELEASED / "tree"), tmp_path / "out")
    assert names_in(tmp_path / "out") == TREE_FILES - {"dendrogram.png", "tree.html"}
    put(tmp_path / "nodes.csv")
    put(tmp_path / "model.json", "{}")
    with pytest.raises(InputError, match=r"nodes\.csv, which fairjax did not"):
        hierarchy.save(tree, tmp_path)
    with pytest.raises(InputError, match=r"model\.json, which fairjax did not"):
        fair.save(fair.load(RELEASED / "models" / "table"), tmp_path)


@pytest.mark.parametrize(
    "name", ["model/mine.txt", "checkpoints/best.pt", "config.json", "log.jsonl"]
)
def test_a_workdir_spares_its_users_files(tmp_path, name):
    put(tmp_path / name)
    with (
        pytest.raises(InputError, match="did not write"),
        workdirs.claim(tmp_path, {}, {}, ["model"], True),
    ):
        pass
    assert (tmp_path / name).read_text() == "mine\n"


def test_of_two_commands_for_one_folder_the_later_is_told(refused, tmp_path):
    with folders.held(tmp_path / "out"):
        refused("Another process is writing", *PRIVATE, "--out", tmp_path / "out", "--overwrite")


def test_a_command_that_is_killed_in_its_swap_is_finished_by_the_next(run, tmp_path):
    out = shutil.copytree(RELEASED / "tree", tmp_path / "out")
    program = (
        "import os, sys; from fairjax.cli.main import main; rename = os.rename\n"
        "os.rename = lambda a, b: os._exit(9) if 'out/nodes' in str(b) else rename(a, b)\n"
        "main(sys.argv[1:])"
    )
    arguments = [*map(str, PRIVATE), "--out", str(out), "--overwrite"]
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == 9
    assert (out / "linkage.csv").exists() and not (out / "privacy.json").exists()
    assert run("cost", TREE[1], out)[0] == 0 and names_in(out) == TREE_FILES
    assert json.loads((out / "privacy.json").read_text())["epsilon"] == 1
