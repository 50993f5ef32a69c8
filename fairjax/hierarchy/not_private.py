"""The functions that read true weights past any mechanism. Nothing they return is private."""

from collections.abc import Hashable

import numpy as np
from jax import Array

from fairjax.errors import InputError
from fairjax.hierarchy import api
from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.cuts import relaxation
from fairjax.hierarchy.cuts.sweep import BALANCE
from fairjax.hierarchy.denoisers import associations
from fairjax.hierarchy.denoisers.methods import WorkingGraph
from fairjax.hierarchy.graph import Baskets, Graph, as_graph, from_edges, nodes_as_given
from fairjax.hierarchy.tree import Tree, from_linkage
from fairjax.hierarchy.units import person
from fairjax.privacy import guarantee


def build_without_privacy(
    key: Array, graph: Graph | Baskets, *, refine: bool = True, cut: api.Cut = "spectral"
) -> Tree:
    """Clusters a graph by its true weights. The tree protects nothing.

    Args:
        key: Seeds the search.
        graph: From `as_graph` or `as_baskets`, or anything that `as_graph` takes.
        refine: Whether to regraft subtrees after cutting.
        cut: As for `build`.

    Returns:
        A tree that is marked as not private.
    """
    graph = true_graph(graph)
    working = WorkingGraph.of(graph.topology, graph.weights)
    return api.grow(key, working, refine, cut, guarantee.without_privacy())


def true_graph(data: Graph | Baskets) -> Graph:
    """Gives the graph that trees of some data are judged on.

    Args:
        data: From `as_graph` or `as_baskets`, or anything that `as_graph` takes.

    Returns:
        The graph itself; or for baskets, the graph of the positive associations between items.
    """
    if not isinstance(data, Baskets):
        return as_graph(data)
    person.check_size(len(data.nodes))
    sources, targets = np.triu_indices(len(data.nodes), 1)
    counts = (data.holdings.T @ data.holdings).toarray()[sources, targets]
    weights = associations.exact(counts.astype(float))
    is_edge = weights > 0
    return from_edges(
        data.nodes, sources[is_edge], targets[is_edge], weights[is_edge], min_weight=0.0
    )


def sparsest_cut_bound(graph: Graph, *, balance: float = BALANCE) -> float:
    """Bounds the sparsest balanced cut from below, by solving the "arv" relaxation exactly.

    The bound comes from the true weights, and so is not private.

    Args:
        graph: From `as_graph`, or anything that it takes, with up to 64 nodes.
        balance: The least share of the nodes on each side of a cut, up to 0.5.

    Returns:
        A number that no balanced cut's sparsity is below. See `balanced_sparsest_cut`.

    Raises:
        InputError: If the graph's size or the balance is out of range, or SCS is not installed.
    """
    graph = as_graph(graph)
    api.check_balance(len(graph.topology.nodes), balance)
    relaxation.check_usable(len(graph.topology.nodes))
    return relaxation.relax(graph.topology.matrix(graph.weights).toarray(), balance).bound


def dasgupta_cost(tree: Tree | np.ndarray, graph: Graph | Baskets) -> float:
    r"""Computes a tree's Dasgupta cost on a graph. Lower is better.

    .. math::
        \operatorname{cost}(T) = \sum_{i < j} w_{ij} \, |\operatorname{leaves}(T[i \vee j])|

    This reads the true weights: the result is not private. `dasgupta_cost_of_arrays` is the same
    cost as a function that JAX can trace.

    Args:
        tree: A `Tree`, or an [n - 1, 4] SciPy linkage whose leaf i is node i of the graph as you
            give it: of `graph.nodes`, or in the order of a matrix's rows.
        graph: From `as_graph` or `as_baskets`, or anything that `as_graph` takes.

    Returns:
        The sum over edges of the weight times the number of leaves under the ends' lowest common
        ancestor.

    Raises:
        InputError: If the tree's leaves are not the graph's nodes.

    >>> from scipy.cluster.hierarchy import linkage
    >>> weights = np.array([[0, 5, 1], [5, 0, 1], [1, 1, 0]])
    >>> hierarchy.dasgupta_cost(linkage([1 / 5, 1, 1]), weights)
    16.0
    """
    truth = true_graph(graph)
    if not isinstance(tree, Tree):
        try:
            tree = from_linkage(np.asarray(tree, float), nodes_as_given(graph))
        except (TypeError, ValueError) as error:
            raise InputError(f"The tree is no linkage of this graph: {error}.") from None
    if tree.privacy.get("unit") in ("event", "edge"):  # The tree's nodes come from a public list.
        truth = as_graph(truth, nodes=tree.nodes)
    leaves = _leaf_of_each_node(tree.nodes, truth.topology.nodes)
    sources = leaves[truth.topology.sources]
    targets = leaves[truth.topology.targets]
    return merge_lists.cost(tree.merges, sources, targets, truth.weights)


def cost_by_chance(graph: Graph | Baskets) -> float:
    """Gives the mean Dasgupta cost of any binary tree whose leaves are shuffled. It is not private.

    Args:
        graph: From `as_graph` or `as_baskets`, or anything that `as_graph` takes.

    Returns:
        2 (n + 1) / 3 times the total weight, since every tree of a clique costs (n³ - n) / 3.
    """
    truth = true_graph(graph)
    return 2 * (len(truth.nodes) + 1) / 3 * float(np.sum(truth.weights))


def _leaf_of_each_node(leaves: tuple[Hashable, ...], nodes: tuple[Hashable, ...]) -> np.ndarray:
    """[n] the number of the tree's leaf that has the name of each of the graph's nodes."""
    if set(leaves) != set(nodes):  # A tree read from disk knows its nodes only as text.
        leaves = tuple(map(str, leaves))
        nodes = tuple(map(str, nodes))
    index = {name: leaf for leaf, name in enumerate(leaves)}
    strays = sorted(map(repr, index.keys() ^ set(nodes)))
    if strays or len(leaves) != len(nodes):
        raise InputError(
            f"The tree's {len(leaves)} nodes are not the graph's {len(nodes)}; only one of them "
            f"has {', '.join(strays[:3])}. Use the graph and the list of nodes that the tree was "
            "built from."
        )
    return np.array([index[name] for name in nodes], np.int32)
