"""A finished hierarchy: its flat cuts, its Newick form, and its folder on disk."""

import collections
import csv
import dataclasses
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from fairjax._runtime import folders, outputs, storage
from fairjax.errors import InputError
from fairjax.hierarchy import merges as merge_lists


@dataclasses.dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree over a graph's nodes.

    Attributes:
        linkage: [n - 1, 4] rows of (left, right, height, size) in SciPy's convention. Heights
            rise from each row to the next.
        nodes: The name of each leaf.
        privacy: What the tree does and does not protect; the contents of privacy.json.
        components: [n] connected component of each leaf, numbered from the largest, or -1 for a
            node that the release leaves without a tie. None stands for a single component.
    """

    linkage: np.ndarray = dataclasses.field(repr=False)
    nodes: tuple[Hashable, ...] = dataclasses.field(repr=False)
    privacy: dict[str, Any] = dataclasses.field(default_factory=dict)
    components: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @property
    def is_tied(self) -> np.ndarray:
        """[n] whether the release gives each node a tie. The others' places mean nothing."""
        return np.ones(len(self.nodes), bool) if self.components is None else self.components >= 0

    @property
    def merges(self) -> np.ndarray:
        """[n - 1, 2] the two children of each inner node, as integers."""
        return self.linkage[:, :2].astype(np.int32)


def flat_clusters(tree: Tree, k: int | None = None, *, max_size: int | None = None) -> np.ndarray:
    """Cuts a tree into clusters. Give one of `k` and `max_size`.

    Args:
        tree: The hierarchy.
        k: Make exactly this many, at the highest merges. Nodes without a tie, and pieces under an
            eighth of the mean cluster size or under its square root, get a cluster only when
            nothing larger is left to split; until then they stay with the larger side.
        max_size: Make the fewest clusters that are subtrees of at most this many nodes.

    Returns:
        [n] cluster of each leaf, numbered from 0 by falling size.

    >>> tree = hierarchy.build_without_privacy(key, graph)
    >>> hierarchy.flat_clusters(tree, 2).shape
    (34,)
    """
    n, merges = len(tree.nodes), tree.merges
    sides = masses(merges, tree.components)[merges]
    if k is not None and max_size is None:
        check_k(k, n)
        priority = np.minimum(sides.min(1), least_cluster(tree.is_tied.sum(), k))
        cut = np.argsort(priority, kind="stable")[::-1][: k - 1]
    elif k is None and max_size is not None:
        if max_size < 1:
            raise InputError(f"max_size is {max_size}. Give 1 or more.")
        cut = np.flatnonzero(merge_lists.subtree_sizes(merges)[n:] > max_size)
    else:
        raise InputError("Give exactly one of k and max_size.")

    starts_cluster = np.zeros(2 * n - 1, bool)
    starts_cluster[merges[cut, sides[cut].argmin(1)]] = True
    return merge_lists.numbered_by_size(merge_lists.inherited(merges, starts_cluster)[:n])


def least_cluster(nodes: int, k: int) -> float:
    """The size under which a piece is not worth one of k clusters."""
    return max(2, np.sqrt(nodes / k), nodes / k / 8)


def masses(merges: np.ndarray, components: np.ndarray | None) -> np.ndarray:
    """[2n - 1] the most leaves of any one component that lie under each node of the tree."""
    if components is None:
        return merge_lists.subtree_sizes(merges)
    is_tied = components >= 0
    own = np.bincount(components + 1)[components + 1] * is_tied
    largest = merge_lists.running_maximum(merges, np.pad(own, (0, len(merges)))[merges].max(1))
    tied = merge_lists.subtree_sums(merges, is_tied.astype(np.float64))
    return np.minimum(tied, np.concatenate([own, largest]))


def check_k(k: int, n: int) -> None:
    """Refuses a number of clusters that n nodes can't be cut into."""
    if not isinstance(k, int | np.integer) or not 1 <= k <= n:
        raise InputError(f"k is {k}, and there are {n} nodes. Give a whole number from 1 to {n}.")


def to_newick(tree: Tree) -> str:
    """The tree in Newick format, with differences in height as branch lengths."""
    n, merges = len(tree.nodes), tree.merges.tolist()
    heights = [0.0] * n + tree.linkage[:, 2].tolist()
    parts: list[str] = []
    pending: list[int | str] = [";", 2 * n - 2]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
        elif item < n:
            parts.append(_newick_label(str(tree.nodes[item])))
        else:
            left, right = merges[item - n]
            to_left, to_right = (f":{heights[item] - heights[c]:.6f}" for c in (left, right))
            pending += [to_right + ")", right, to_left + ",", left, "("]
    return "".join(parts)


def _newick_label(name: str) -> str:
    # Outside quotes an underscore reads as a space.
    is_bare = name and name.isprintable() and not re.search(r"""[ _()\[\]'":;,]""", name)
    return name if is_bare else "'" + name.replace("'", "''") + "'"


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
        header = storage.header("tree")
        storage.write_json(stage / "privacy.json", header | tree.privacy)


def load(folder: storage.PathLike) -> Tree:
    """Reads a tree that `save` or `fairjax tree` wrote. Node names come back as text."""
    folder = Path(folder)
    folders.restore(folder)
    privacy = storage.read_document(folder / "privacy.json", "tree")
    try:
        titles, *rows = _rows(folder / "nodes.csv")
        names, components = [row[0] for row in rows], None
        if titles[-1] == "component":
            components = np.array([int(row[len(titles) - 1] or -1) for row in rows])
        linkage = np.array(_rows(folder / "linkage.csv")[1:], np.float64).reshape(-1, 4)
        tree = from_linkage(linkage, tuple(map(storage.from_plain_text, names)))
    except (OSError, ValueError, IndexError, csv.Error) as error:
        raise InputError(
            f"The tree in {folder} is damaged: {error}. Restore it from a copy."
        ) from None
    header = storage.header("tree")
    privacy = {key: privacy[key] for key in privacy if key not in header}
    return dataclasses.replace(tree, privacy=privacy, components=components)


def _where_tied(values: np.ndarray, tree: Tree) -> list[int | None]:
    return np.where(tree.is_tied, values, np.array(None)).tolist()


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.reader(file) if row]


def from_linkage(linkage: np.ndarray, nodes: tuple[Hashable, ...]) -> Tree:
    """The tree of an [n - 1, 4] array, or a ValueError. The compiled loops trust its indices."""
    n = len(nodes)
    if linkage.shape != (n - 1, 4):
        raise ValueError(f"{n} nodes need {n - 1} merges of 4 numbers, and not {linkage.shape}")
    children = linkage[:, :2]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    if not each_once or (children.max(1, initial=0) >= np.arange(n, 2 * n - 1)).any():
        raise ValueError("its merges form no tree")
    if not np.array_equal(merge_lists.subtree_sizes(children.astype(np.int32))[n:], linkage[:, 3]):
        raise ValueError("its sizes don't match its merges")
    return Tree(linkage, nodes)
