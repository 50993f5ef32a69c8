"""The demo's private tree."""

from pathlib import Path

import jax
import networkx as nx

from fairjax import hierarchy
from fairjax.commands import trees


def cluster_characters(folder: Path) -> tuple[str, hierarchy.Tree]:
    """Writes the result of `tree`, and returns a summary and the tree."""
    graph, key = hierarchy.as_graph(nx.les_miserables_graph()), jax.random.key(0)
    release = hierarchy.release(graph, epsilon=1.0, protect="weight")
    private = hierarchy.build(key, release)
    trees.write_tree(private, 6, folder, release)

    exposed = hierarchy.build_without_privacy(key, graph)
    summary = (
        f"A private tree of Les Misérables costs {hierarchy.dasgupta_cost(private, graph):,.0f}, "
        f"against {hierarchy.dasgupta_cost(exposed, graph):,.0f} without privacy."
    )
    return summary, private
