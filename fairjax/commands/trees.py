"""What `fairjax tree` and `fairjax cost` check, read and write."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairjax import hierarchy, io, report
from fairjax._runtime import stages
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, note
from fairjax.io import text
from fairjax.io.graphs import vocabulary
from fairjax.privacy import guarantee
from fairjax.schema import columns


@stages.stage("Writing the tree")
def write_tree(
    result: hierarchy.Tree,
    k: int | None,
    folder: Path,
    release: hierarchy.Release | None = None,
    colors: pd.Series | None = None,
) -> None:
    """Fills a folder with the results of `tree`."""
    from fairjax.report import dendrograms  # `cost` has no use for matplotlib.

    hierarchy.save(result, folder, k)
    clusters = None if k is None else hierarchy.flat_clusters(result, k)
    is_ranking = release is not None and release.degrees is not None
    dendrograms.save(result, folder / "dendrogram.png", clusters, is_ranking)
    page = report.tree_html(result, k, release=release, colors=colors)
    (folder / "tree.html").write_text(page, encoding="utf-8", newline="")


def check_unit(
    unit: str, no_privacy: bool, nodes: Any, person: Any, item: Any, min_weight: float | None
) -> None:
    """Refuses flags that the unit has no use for, and asks for those that it needs."""
    if person or item:
        if unit != "person" and not (no_privacy and unit == "weight"):
            raise InputError("--person and --item are for --protect person. Give that too.")
        unit = "person"
    if unit != "weight" and nodes is None:
        raise guarantee.missing_nodes(unit)
    check_columns(unit == "person", person, item)
    if unit != "weight" and min_weight is not None:
        raise InputError(f"Under --protect {unit}, any pair may weigh 0. Leave out --min-weight.")


def check_public(listed: pd.DataFrame, nodes: Path, data: Path, person: Any, item: Any) -> None:
    """Refuses the private rows as a list of nodes: the file itself, a copy, or another export."""
    titles = [*listed.columns]
    has_ties = 0 in (vocabulary.named_ends(titles, vocabulary.PLAIN_ENDS) or ())
    has_people = person and all(columns.matches(name, titles) for name in (person, item))
    is_copy = data.is_file() and text.read_bytes(nodes) == text.read_bytes(data)
    if is_copy or has_ties or (has_people and not person.isdecimal()):
        raise InputError(
            f"{nodes} holds the private rows, so each name on the tree would give away that it has "
            "one. Give --nodes a list from a public source, such as a roster or a catalogue."
        )


def check_columns(are_needed: bool, person: str | None, item: str | None) -> None:
    """Refuses a table of people's items unless both of its columns are named."""
    if (are_needed or person or item) and not (person and item):
        raise InputError(
            "A tree of items needs --person COL and --item COL: the column that tells people "
            "apart, and the one that holds their items."
        )


@stages.stage("Reading")
def read(
    path: PathLike,
    listed: Any,
    person: str | None,
    item: str | None,
    layout: dict[str, Any],
    private: bool,
    unit: str,
) -> hierarchy.Graph | hierarchy.Baskets:
    """The file as people's items if their columns are named, and else as a graph."""
    if person and item:
        return io.read_baskets(path, listed, person=person, item=item, **layout)
    return io.read_graph(path, **layout, nodes=listed, protect=unit, private=private)


def colors_of(listed: pd.DataFrame | None, name: str | None, path: Any) -> pd.Series | None:
    """The column of the list of nodes that `--color-by` names."""
    if name is None:
        return None
    if listed is None:
        raise InputError(
            "--color-by names a column of --nodes, which must be public. Give --nodes."
        )
    column = columns.find(name, listed.columns, path)
    note(f"The column {column!r} of {path} goes into tree.html as it is, so it must be public.")
    return listed[column].set_axis(listed.iloc[:, 0])
