"""`fairjax demo`: both halves of the package, on data that needs no download.

Each half runs in a process of its own, and loads its libraries there.
"""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from joblib.externals import loky

if TYPE_CHECKING:
    from fairjax.hierarchy import Tree


def run(folder: Path, progress: bool) -> tuple[str, "Tree"]:
    """The summary and the private tree."""
    if progress:
        print("Building a private tree of the characters of Les Misérables.", file=sys.stderr)
    worker = loky.ProcessPoolExecutor(1, timeout=30, env={"JAX_PLATFORMS": "cpu"})
    try:
        characters = worker.submit(_cluster_characters, folder / "tree")
        from fairjax.commands.tour import fair_half

        digits, drawn = fair_half.cluster_digits(folder / "cluster", progress)
        picture = worker.submit(_draw, folder / "cluster" / "clusters.png", *drawn)
        people = fair_half.cluster_people(folder / "table", progress)
        picture.result()
        summary, tree = characters.result()
        return f"{digits}\n\n{people}\n\n{summary}", tree
    finally:
        worker.shutdown(kill_workers=True)


def _cluster_characters(folder: Path) -> tuple[str, "Tree"]:
    gc.disable()  # Importing and compiling make little garbage, and this process ends soon.
    from fairjax.commands.tour import private_half

    return private_half.cluster_characters(folder)


def _draw(*arguments: Any) -> None:
    from fairjax.commands.tour import picture

    picture.save(*arguments)
