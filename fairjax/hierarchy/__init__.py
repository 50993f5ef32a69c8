"""Private hierarchical clustering of weighted graphs. docs/privacy.md says what is protected."""

from fairjax.hierarchy.files import load, save
from fairjax.hierarchy.graph import Graph, as_graph
from fairjax.hierarchy.mechanism import Release, release, simulate_release
from fairjax.hierarchy.methods import (
    balanced_sparsest_cut,
    build,
    build_without_privacy,
    recursive_cuts,
    sparsest_cut_bound,
    tree_from_cuts,
)
from fairjax.hierarchy.tree import Tree, dasgupta_cost, flat_clusters, to_newick
from fairjax.hierarchy.weights import METHODS

__all__ = [
    "METHODS",
    "Graph",
    "Release",
    "Tree",
    "as_graph",
    "balanced_sparsest_cut",
    "build",
    "build_without_privacy",
    "dasgupta_cost",
    "flat_clusters",
    "load",
    "recursive_cuts",
    "release",
    "save",
    "simulate_release",
    "sparsest_cut_bound",
    "to_newick",
    "tree_from_cuts",
]
