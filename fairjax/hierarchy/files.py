"""Trees on disk: linkage.csv, nodes.csv, tree.nwk and privacy.json in one folder."""

import collections
import csv
from pathlib import Path

import numpy as np

from fairjax._runtime import folders, outputs, storage
from fairjax.errors import InputError
from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.tree import Tree, flat_clusters, to_newick

_KIND, _VERSION = "fairjax tree", 1


def save(tree: Tree, folder: storage.PathLike, k: int | None = None) -> None:
    """Writes a tree, replacing any in that folder; with `k`, also each node's flat cluster."""
    names = [str(name) for name in tree.nodes]
    name, uses = collections.Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} nodes are all written {name!r}. Give them distinct names.")
    columns: dict[str, list] = {"node": [*map(storage.as_plain_text, names)]}
    if k is not None:
        columns["cluster"] = _where_tied(flat_clusters(tree, k), tree)
    if tree.components is not None:
        columns["component"] = _where_tied(tree.components, tree)
    rows = ((int(a), int(b), height, int(size)) for a, b, height, size in tree.linkage.tolist())
    with outputs.saving(folder, outputs.TREE) as stage:
        storage.write_csv(stage / "linkage.csv", ("left", "right", "height", "size"), rows)
        storage.write_csv(stage / "nodes.csv", list(columns), zip(*columns.values(), strict=True))
        (stage / "tree.nwk").write_text(to_newick(tree) + "\n", encoding="utf-8", newline="")
        header = storage.format_header(_KIND, _VERSION)
        storage.write_json(stage / "privacy.json", header | tree.privacy)


def load(folder: storage.PathLike) -> Tree:
    """Reads a tree that `save` or `fairjax tree` wrote. Node names come back as text."""
    folder = Path(folder)
    folders.restore(folder)
    privacy = storage.read_versioned_json(folder / "privacy.json", _KIND, _VERSION)
    try:
        titles, *rows = _rows(folder / "nodes.csv")
        names, components = [row[0] for row in rows], None
        if titles[-1] == "component":
            components = np.array([int(row[len(titles) - 1] or -1) for row in rows])
        linkage = np.array(_rows(folder / "linkage.csv")[1:], np.float64).reshape(-1, 4)
        _check_linkage(linkage, len(names))
    except (OSError, ValueError, IndexError, csv.Error) as error:
        raise InputError(
            f"The tree in {folder} is damaged: {error}. Restore it from a copy."
        ) from None
    nodes = tuple(map(storage.from_plain_text, names))
    header = storage.format_header(_KIND, _VERSION)
    privacy.setdefault("unit", None if privacy.get("epsilon") is None else "weight")
    privacy = {key: privacy[key] for key in privacy if key not in header}
    return Tree(linkage, nodes, privacy, components)


def _where_tied(values: np.ndarray, tree: Tree) -> list[int | None]:
    return np.where(tree.is_tied, values, np.array(None)).tolist()


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.reader(file) if row]


def _check_linkage(linkage: np.ndarray, n: int) -> None:
    # The compiled loops trust their indices, so nothing unchecked may reach them.
    if len(linkage) != n - 1:
        raise ValueError(f"{n} nodes need {n - 1} merges, and there are {len(linkage)}")
    children = linkage[:, :2]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    if not each_once or (children.max(1, initial=0) >= np.arange(n, 2 * n - 1)).any():
        raise ValueError("the merges of linkage.csv form no tree")
    if not np.array_equal(merge_lists.subtree_sizes(children.astype(np.int32))[n:], linkage[:, 3]):
        raise ValueError("the sizes in linkage.csv don't match its merges")
