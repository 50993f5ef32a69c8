"""Shrinks a large graph to a graph of small, tightly knit sets of its nodes.

The small graph's cuts take less time, and its Fiedler vectors converge in fewer steps. Regrafting
then frees the nodes from their sets. The sets come from size-constrained label propagation
(Meyerhenke, Sanders and Schulz, 2014).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairjax.hierarchy.cuts.spectral import Cuts
from fairjax.hierarchy.merges import compiled

LEAST_NODES = 20_000  # A smaller graph is cut as it is.
_LARGEST_SET = 8
_LEAST_MEAN_SET = 5
_ROUNDS = 3


class CoarseGraph(NamedTuple):
    """A graph of sets of nodes.

    Attributes:
        labels: [n] set of each node.
        weights: [sets, sets] total weight between each two sets.
    """

    labels: np.ndarray
    weights: sparse.csr_array


def shrunk(weights: sparse.csr_array) -> CoarseGraph | None:
    """Groups a graph's nodes into sets of up to eight.

    Args:
        weights: [n, n] symmetric weights.

    Returns:
        The graph of the sets; or None if many sets stay small, as they do around hubs and in random
        graphs, since a cut takes the sets to be of one size.
    """
    raw_labels = _propagate_labels(weights.indptr, weights.indices, weights.data)
    sets, labels = np.unique(raw_labels, return_inverse=True)
    n = len(labels)
    if _LEAST_MEAN_SET * len(sets) > n:
        return None
    membership = sparse.csr_array((np.ones(n), (np.arange(n), labels)))
    return CoarseGraph(labels, membership.T @ (weights @ membership))


def expanded(cuts: Cuts, labels: np.ndarray) -> Cuts:
    """Turns cuts of the sets into cuts of the nodes.

    Args:
        cuts: The cuts of a `CoarseGraph`.
        labels: [n] set of each node.

    Returns:
        The cuts of the n nodes, in which each set falls apart last.
    """
    set_positions = np.argsort(cuts.order)[labels]
    order = np.argsort(set_positions, kind="stable").astype(np.int32)
    starts_set = np.diff(set_positions[order], prepend=-1) > 0
    depths = np.where(starts_set, cuts.depths[set_positions[order]], np.iinfo(np.int32).max)
    return Cuts(order, depths)  # type: ignore[arg-type]


@compiled()
def _propagate_labels(
    offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[n] labels. Each node in turn joins the set with room to which it is tied most heavily."""
    n = len(offsets) - 1
    labels = np.arange(n)
    sizes = np.ones(n)
    weight_to_set = np.zeros(n)
    for turn in range(_ROUNDS * n):
        node = turn % n
        best = labels[node]
        heaviest = 0.0
        sizes[best] -= 1
        for entry in range(offsets[node], offsets[node + 1]):
            label = labels[neighbors[entry]]
            weight_to_set[label] += weights[entry]
            if weight_to_set[label] > heaviest and sizes[label] < _LARGEST_SET:
                best = label
                heaviest = weight_to_set[label]
        for entry in range(offsets[node], offsets[node + 1]):
            weight_to_set[labels[neighbors[entry]]] = 0
        labels[node] = best
        sizes[best] += 1
    return labels
