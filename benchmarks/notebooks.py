"""Runs the notebooks at full size, and stores their outputs for the manual.

python -m benchmarks.notebooks [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"


def run(path: Path) -> None:
    """Runs one notebook, and saves it without its progress bars, notes and timings."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        nbclient.NotebookClient(
            notebook, resources=resources, record_timing=False, coalesce_streams=True
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata["language_info"] = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for notebook_path in sorted(FOLDER.glob("*.ipynb")):
        if notebook_path.stem in (sys.argv[1:] or [notebook_path.stem]):
            run(notebook_path)
