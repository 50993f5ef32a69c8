"""Private hierarchical clustering of weighted graphs. docs/privacy.md says what is protected."""

from fairjax.hierarchy.api import (
    balanced_sparsest_cut,
    build,
    recursive_cuts,
    spectral_cut,
    tree_from_cuts,
)
from fairjax.hierarchy.cost import dasgupta_cost_of_arrays
from fairjax.hierarchy.cuts.arv import arv_cut
from fairjax.hierarchy.cuts.dense import agglomerative_cut, output_perturbation
from fairjax.hierarchy.denoisers.methods import METHODS, shifted
from fairjax.hierarchy.graph import Baskets, Graph, as_baskets, as_graph
from fairjax.hierarchy.not_private import (
    build_without_privacy,
    cost_by_chance,
    dasgupta_cost,
    sparsest_cut_bound,
    true_graph,
)
from fairjax.hierarchy.tree import Tree, flat_clusters, load, save, to_newick
from fairjax.hierarchy.units.mechanism import laplace, release, simulate_release
from fairjax.hierarchy.units.released import Release
from fairjax.privacy.budget import Budget, BudgetError
