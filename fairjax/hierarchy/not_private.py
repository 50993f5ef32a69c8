"""The functions that read true weights past any mechanism. No result of theirs is private."""

from collections.abc import Hashable

import numpy as np
from jax import Array

from fairjax.errors import InputError
from fairjax.hierarchy import api
from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.cuts import relaxation
from fairjax.hierarchy.denoisers import associations
from fairjax.hierarchy.denoisers.methods import Working
from fairjax.hierarchy.graph import Baskets, Graph, as_graph, from_edges, nodes_as_given
from fairjax.hierarchy.tree import Tree, from_linkage
from fairjax.hierarchy.units import person
from fairjax.privacy import guarantee


def build_without_privacy(
    key: Array, graph: Graph | Baskets, *, refine: bool = True, cut: api.Cut = "spectral"
) -> Tree:
    """Clusters a graph by its true weights. The tree protects nothing."""
    graph = true_graph(graph)
    working = Working.of(graph.topology, graph.weights)
    return api.grow(key, working, refine, cut, guarantee.without_privacy())


def true_graph(data: Graph | Baskets) -> Graph:
    """What trees are judged on: a graph itself, or the positive associations of baskets' items."""
    if not isinstance(data, Baskets):
        return as_graph(data)
    person.check_size(len(data.nodes))
    ends = np.triu_indices(len(data.nodes), 1)
    weights = associations.exact((data.holdings.T @ data.holdings).toarray()[ends].astype(float))
    sources, targets = (end[weights > 0] for end in ends)
    return from_edges(data.nodes, sources, targets, weights[weights > 0], min_weight=0.0)


def sparsest_cut_bound(graph: Graph, *, balance: float = api.BALANCE) -> float:
    """A number that no balanced cut's weight / (|S| |V - S|) is below, from the "arv" relaxation.

    It comes from the true weights, and so is not private.
    """
    graph = as_graph(graph)
    api.check_balance(len(graph.topology.nodes), balance)
    relaxation.check_usable(len(graph.topology.nodes))
    return relaxation.relax(graph.topology.matrix(graph.weights).toarray(), balance).bound


def dasgupta_cost(tree: Tree | np.ndarray, graph: Graph | Baskets) -> float:
    """The sum over edges of weight times the number of leaves under the ends' common ancestor.

    Lower is better. This reads the true weights: the result is not private.

    Args:
        tree: Or an [n - 1, 4] SciPy linkage, whose leaf i is node i of the graph as you give it:
            of `graph.nodes`, or in the order of a matrix's rows.
        graph: From `as_graph` or `as_baskets`, or anything that `as_graph` takes.

    >>> from scipy.cluster.hierarchy import linkage
    >>> weights = np.array([[0, 5, 1], [5, 0, 1], [1, 1, 0]])
    >>> hierarchy.dasgupta_cost(linkage([1 / 5, 1, 1]), weights)
    16.0
    """
    given, graph = graph, true_graph(graph)
    if not isinstance(tree, Tree):
        try:
            tree = from_linkage(np.asarray(tree, float), nodes_as_given(given))
        except (TypeError, ValueError) as error:
            raise InputError(f"The tree is no linkage of this graph: {error}.") from None
    if tree.privacy.get("unit") in ("event", "edge"):  # Its nodes come from a list.
        graph = as_graph(graph, nodes=tree.nodes)
    leaves = _leaf_of_each_node(tree.nodes, graph.topology.nodes)
    sources, targets = leaves[graph.topology.sources], leaves[graph.topology.targets]
    return merge_lists.cost(tree.merges, sources, targets, graph.weights)


def _leaf_of_each_node(leaves: tuple[Hashable, ...], nodes: tuple[Hashable, ...]) -> np.ndarray:
    if set(leaves) != set(nodes):  # A tree read from disk knows its nodes only as text.
        leaves, nodes = tuple(map(str, leaves)), tuple(map(str, nodes))
    index = {name: leaf for leaf, name in enumerate(leaves)}
    strays = sorted(map(repr, index.keys() ^ set(nodes)))
    if strays or len(leaves) != len(nodes):
        raise InputError(
            f"The tree's {len(leaves)} nodes are not the graph's {len(nodes)}; only one of them "
            f"has {', '.join(strays[:3])}. Use the graph and the list of nodes that the tree was "
            "built from."
        )
    return np.array([index[name] for name in nodes], np.int32)
