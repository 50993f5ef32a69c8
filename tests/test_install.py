"""The command as a user gets it, run outside the checkout.

$FAIRJAX_INSTALLS lists clean installs to try, which need a network. Without it, the command is
this environment's own.

    wheel   built here; on Python 3.12 if there is one, with the newest of every dependency
    git     from the checkout's last commit, by its URL
    oldest  the wheel, with each dependency at its lower bound
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
INSTALLS = os.environ.get("FAIRJAX_INSTALLS", "checkout").split(",")


def call(*command, cwd=None):
    ours = "XLA_FLAGS", "JAX_DISABLE_MOST_OPTIMIZATIONS", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"
    env = {name: value for name, value in os.environ.items() if name not in ours}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def uv(*arguments):
    return call(sys.executable, "-m", "uv", "--quiet", *arguments)


def python_3_12():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = filter(None, [shutil.which("python3.12"), *pyenv.glob("versions/3.12*/bin/python")])
    working = (p for p in found if subprocess.run([p, "-V"], capture_output=True).returncode == 0)
    return next(working, None)


@pytest.fixture(scope="module", params=INSTALLS)
def programs(request, tmp_path_factory):
    """The folder that holds an install's `python` and `fairjax`."""
    if request.param == "checkout":
        return Path(sys.executable).parent
    folder = tmp_path_factory.mktemp(request.param)
    python = (request.param == "wheel" and python_3_12()) or sys.executable
    uv("venv", "--python", python, folder / "env")
    if request.param == "git":
        source = [f"git+{ROOT.as_uri()}"]
    else:
        uv("build", "--out-dir", folder, ROOT)
        source = [*folder.glob("*.whl")]
    if request.param == "oldest":  # Only what is named here counts as direct.
        source += ["--resolution=lowest-direct", "--requirements", ROOT / "pyproject.toml"]
    uv("pip", "install", "--python", folder / "env", *source)
    return folder / "env" / "bin"


def test_the_demo_beats_kmeans_and_writes_both_results(programs, tmp_path):
    said = call(programs / "fairjax", "demo", "--out", tmp_path, cwd=tmp_path)
    row = next(line for line in said.splitlines() if line.startswith("| accuracy"))
    kmeans, ours = map(float, row.split("|")[2:4])
    assert kmeans < 0.6 and ours > 0.9
    scores = json.loads((tmp_path / "cluster" / "metrics.json").read_text())
    assert scores["balance"] > 0.33 and scores["confidence_difference"] < 0.02
    row = next(line for line in said.splitlines() if line.startswith("| 65 and over"))
    kmeans, ours = (float(cell.strip(" %")) for cell in row.split("|")[2:4])
    assert kmeans < 50 and ours > 90 and (tmp_path / "table" / "report.html").is_file()
    assert json.loads((tmp_path / "tree" / "privacy.json").read_text())["private"]
    assert {p.name for p in tmp_path.rglob("*.png")} == {"clusters.png", "dendrogram.png"}


def test_the_readmes_commands_work_as_written(programs, tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", readme)).splitlines()
    commands = [line.partition("#")[0].split()[1:] for line in lines if line.startswith("fairjax ")]
    assert {command[0] for command in commands} >= {"cluster", "tree"}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for command in commands:
        call(programs / "fairjax", *command, cwd=tmp_path)
    assert json.loads((tmp_path / "runs/clusters/metrics.json").read_text())["empty_cells"] == 0
    assert json.loads((tmp_path / "runs/tree/privacy.json").read_text())["private"]


def test_the_quick_tests_pass_there(programs, tmp_path):
    if programs == Path(sys.executable).parent:
        pytest.skip("needs a network, and FAIRJAX_INSTALLS=wheel")
    uv("pip", "install", "--python", programs.parent, "pytest", "hypothesis")
    for name in ("tests", "launch"):  # All but the package itself.
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    quick = [p for p in tmp_path.glob("tests/*/*.py") if "mark.quick" in p.read_text("utf-8")]
    assert " passed" in call(programs / "pytest", "-m", "quick", *quick, cwd=tmp_path)
