import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
SMALLER = {
    "1_fair_clustering": (
        "STEPS = 3; DIGITS = dict(k=10, steps=4, width=8, image_size=8, recipe='paper')"
    ),
    "2_private_trees": "EPSILONS, DRAWS, UNITS = (0.1, 1.0), 1, {'edge': (4.0,)}",
    "3_vmap_sweep": "CONFIG.update(steps=4, batch_size=64); SEEDS = 1",
    "4_your_own_table": "SETTINGS = dict(steps=4, batch_size=64)",
    "5_your_own_parts": "CONFIG.update(steps=4, batch_size=64); del WEIGHTS[2:]",
    "6_topics_of_texts": "ROWS = 1000",
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def count_pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return sum("image/png" in output.get("data", ()) for output in outputs)


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))
def test_a_notebook_runs_and_draws_the_pictures_that_it_stores(name, tmp_path, request):
    if "texts" in name:
        request.getfixturevalue("default_encoder")
    notebook = read(name)
    stored = count_pictures(notebook)
    assert notebook.cells[0].source == read("1_fair_clustering").cells[0].source
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source += f"\n{SMALLER[name]}\nimport gc; gc.set_threshold(200_000)"
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    client.execute()
    assert stored >= count_pictures(notebook) >= 2


@pytest.fixture
def first_cell(tmp_path):
    """Runs it with this source, where it finds only the programs and packages in `tmp_path`."""

    def run(source, *options):
        cell = read("1_fair_clustering").cells[0].source
        pretend = "import subprocess; subprocess.run = lambda command, **_: print(*command[1:])\n"
        script = pretend + cell.replace('SOURCE = ""', f"SOURCE = {source!r}")
        env = os.environ | {"PYTHONPATH": "", "PATH": str(tmp_path), "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, *options, "-c", script]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_the_first_cell_installs_only_what_is_missing_and_only_from_the_source(
    first_cell, tmp_path
):
    (tmp_path / "fairjax").mkdir()  # As a clone beside the notebook would be.
    present = first_cell("mine.whl")
    assert (present.returncode, present.stdout, present.stderr) == (0, "", "")
    assert first_cell("mine.whl", "-S").stdout.startswith("-m pip install --quiet mine.whl\n")
    assert "Set SOURCE" in first_cell("", "-S").stderr
    (tmp_path / "fairjax" / "fair").mkdir()
    assert f"install --quiet {tmp_path}\n" in first_cell("", "-S").stdout
    (tmp_path / "fairjax-0.1.0-py3-none-any.whl").touch()
    assert "fairjax-0.1.0-py3-none-any.whl\n" in first_cell("", "-S").stdout


def test_the_first_cell_keeps_a_gpu_plugin_in_step_with_jax(first_cell, tmp_path):
    (tmp_path / "jax_cuda12_plugin-0.7.2.dist-info").mkdir()
    assert "install --quiet mine.whl jax[cuda12]\n" in first_cell("mine.whl", "-S").stdout


@pytest.mark.parametrize("status", [0, 1])
def test_the_first_cell_warns_of_a_gpu_that_is_not_used(status, first_cell, tmp_path):
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {status}\n")
    program.chmod(0o755)
    assert ("JAX IS NOT USING IT" in first_cell("").stderr) == (status == 0)
