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
        """[n] whether the release gives each node a tie. An untied node's place means nothing."""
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

    Raises:
        InputError: Unless exactly one of `k` and `max_size` is given, and is in range.

    >>> tree = hierarchy.build_without_privacy(key, graph)
    >>> hierarchy.flat_clusters(tree, 2).shape
    (34,)
    """
    n = len(tree.nodes)
    merges = tree.merges
    side_masses = masses(merges, tree.components)[merges]
    if k is not None and max_size is None:
        check_k(k, n)
        # All merges with two large enough sides tie, and of those the highest come first.
        priorities = np.minimum(side_masses.min(1), least_cluster_size(tree.is_tied.sum(), k))
        cut_rows = np.argsort(priorities, kind="stable")[::-1][: k - 1]
    elif k is None and max_size is not None:
        if max_size < 1:
            raise InputError(f"max_size is {max_size}. Give 1 or more.")
        cut_rows = np.flatnonzero(merge_lists.subtree_sizes(merges)[n:] > max_size)
    else:
        raise InputError("Give exactly one of k and max_size.")

    # The smaller side of each cut merge leaves its parent's cluster.
    starts_cluster = np.zeros(2 * n - 1, bool)
    starts_cluster[merges[cut_rows, side_masses[cut_rows].argmin(1)]] = True
    cluster_roots = merge_lists.nearest_marked_ancestors(merges, starts_cluster)[:n]
    return merge_lists.numbered_by_size(cluster_roots)


def least_cluster_size(nodes: int, k: int) -> float:
    """The size under which a piece is not worth one of k clusters of so many nodes."""
    return max(2, np.sqrt(nodes / k), nodes / k / 8)


def masses(merges: np.ndarray, components: np.ndarray | None) -> np.ndarray:
    """Measures each subtree by its largest connected part, so that loose nodes count for nothing.

    Args:
        merges: [n - 1, 2] the tree.
        components: As in `Tree`.

    Returns:
        [2n - 1] the most leaves of any one component that lie under each node of the tree.
    """
    if components is None:
        return merge_lists.subtree_sizes(merges)
    is_tied = components >= 0
    component_sizes = np.bincount(components + 1)[components + 1] * is_tied  # By leaf.
    among_children = np.pad(component_sizes, (0, len(merges)))[merges].max(1)
    largest_component = merge_lists.running_maximum(merges, among_children)
    tied_leaves = merge_lists.subtree_sums(merges, is_tied.astype(np.float64))
    return np.minimum(tied_leaves, np.concatenate([component_sizes, largest_component]))


def check_k(k: int, n: int) -> None:
    """Refuses a number of clusters that n nodes can't be cut into."""
    if not isinstance(k, int | np.integer) or not 1 <= k <= n:
        raise InputError(f"k is {k}, and there are {n} nodes. Give a whole number from 1 to {n}.")


def to_newick(tree: Tree) -> str:
    """Writes a tree as Newick text, with differences in height as branch lengths."""
    n = len(tree.nodes)
    merges = tree.merges.tolist()
    heights = [0.0] * n + tree.linkage[:, 2].tolist()
    parts: list[str] = []
    # A stack of text to write and of nodes to expand, since a tree can be too deep for recursion.
    pending: list[int | str] = [";", 2 * n - 2]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
        elif item < n:
            parts.append(_newick_label(str(tree.nodes[item])))
        else:
            left, right = merges[item - n]
            left_length = heights[item] - heights[left]
            right_length = heights[item] - heights[right]
            pending += [f":{right_length:.6f})", right, f":{left_length:.6f},", left, "("]
    return "".join(parts)


def _newick_label(name: str) -> str:
    # Outside quotes an underscore reads as a space.
    is_bare = name and name.isprintable() and not re.search(r"""[ _()\[\]'":;,]""", name)
    return name if is_bare else "'" + name.replace("'", "''") + "'"


def save(tree: Tree, folder: storage.PathLike, k: int | None = None) -> None:
    """Writes a tree as linkage.csv, nodes.csv, tree.nwk and privacy.json.

    Args:
        tree: The hierarchy.
        folder: Where to write. Any tree in it is replaced.
        k: If given, nodes.csv also says which of k flat clusters each node is in.

    Raises:
        InputError: If two nodes have the same name as text.
    """
    names = [str(name) for name in tree.nodes]
    name, uses = collections.Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} nodes are all written {name!r}. Give them distinct names.")
    columns: dict[str, list] = {"node": [*map(storage.as_plain_text, names)]}
    if k is not None:
        columns["cluster"] = _where_tied(flat_clusters(tree, k), tree)
    if tree.components is not None:
        columns["component"] = _where_tied(tree.components, tree)
    rows = (
        (int(left), int(right), height, int(size))
        for left, right, height, size in tree.linkage.tolist()
    )
    with outputs.saving(folder, outputs.TREE) as stage:
        storage.write_csv(stage / "linkage.csv", ("left", "right", "height", "size"), rows)
        storage.write_csv(stage / "nodes.csv", list(columns), zip(*columns.values(), strict=True))
        (stage / "tree.nwk").write_text(to_newick(tree) + "\n", encoding="utf-8", newline="")
        header = storage.header("tree")
        storage.write_json(stage / "privacy.json", header | tree.privacy)


def load(folder: storage.PathLike) -> Tree:
    """Reads a tree that `save` or `fairjax tree` wrote.

    Args:
        folder: The tree's folder.

    Returns:
        The tree. Its nodes' names come back as text.

    Raises:
        InputError: If the folder holds no tree, or a damaged one.
    """
    folder = Path(folder)
    folders.restore(folder)
    privacy = storage.read_document(folder / "privacy.json", "tree")
    try:
        titles, *rows = _rows(folder / "nodes.csv")
        names = [row[0] for row in rows]
        components = None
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
    """The [n] values as cells of a column, which are empty for the nodes without a tie."""
    return np.where(tree.is_tied, values, np.array(None)).tolist()


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.reader(file) if row]


def from_linkage(linkage: np.ndarray, nodes: tuple[Hashable, ...]) -> Tree:
    """Checks a linkage from outside, since the compiled loops trust a tree's indices.

    Args:
        linkage: [n - 1, 4] rows in SciPy's convention.
        nodes: The name of each of the n leaves.

    Returns:
        The tree, with no guarantee.

    Raises:
        ValueError: If the rows are not a binary tree over these nodes.
    """
    n = len(nodes)
    if linkage.shape != (n - 1, 4):
        raise ValueError(f"{n} nodes need {n - 1} merges of 4 numbers, and not {linkage.shape}")
    children = linkage[:, :2]
    is_each_used_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    is_used_too_early = children.max(1, initial=0) >= np.arange(n, 2 * n - 1)
    if not is_each_used_once or is_used_too_early.any():
        raise ValueError("its merges form no tree")
    if not np.array_equal(merge_lists.subtree_sizes(children.astype(np.int32))[n:], linkage[:, 3]):
        raise ValueError("its sizes don't match its merges")
    return Tree(linkage, nodes)
