"""A large graph shrunk to one of small, tightly knit sets of its nodes.

Its cuts take less time, and its Fiedler vectors converge in fewer steps. Regrafting then frees
the nodes from their sets. The sets come from size-constrained label propagation (Meyerhenke,
Sanders and Schulz, 2014).
"""

import numpy as np
from scipy import sparse

from fairjax.hierarchy.cuts.spectral import Cuts
from fairjax.hierarchy.merges import compiled

LEAST_NODES = 20_000
_LARGEST_SET, _LEAST_MEAN_SET, _ROUNDS = 8, 5, 3


def shrunk(weights: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array] | None:
    """Each of n nodes' sets, and the weights between the sets.

    A cut takes the sets to be of one size, so there is no result where many stay small, as they do
    around hubs and in random graphs.
    """
    labels = _propagate(weights.indptr, weights.indices, weights.data)
    sets, owners = np.unique(labels, return_inverse=True)
    if _LEAST_MEAN_SET * len(sets) > len(owners):
        return None
    members = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
    return owners, members.T @ (weights @ members)


def expanded(cuts: Cuts, owners: np.ndarray) -> Cuts:
    """The cuts of the nodes, given those of their sets. A set falls apart last."""
    ranks = np.argsort(cuts.order)[owners]
    order = np.argsort(ranks, kind="stable").astype(np.int32)
    is_first = np.diff(ranks[order], prepend=-1) > 0
    depths = np.where(is_first, cuts.depths[ranks[order]], np.iinfo(np.int32).max)
    return Cuts(order, depths)  # type: ignore[arg-type]


@compiled()
def _propagate(offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[n] labels. Each node in turn joins the set with room to which it is tied most heavily."""
    n = len(offsets) - 1
    labels, sizes, ties = np.arange(n), np.ones(n), np.zeros(n)
    for turn in range(_ROUNDS * n):
        node = turn % n
        best, heaviest = labels[node], 0.0
        sizes[best] -= 1
        for at in range(offsets[node], offsets[node + 1]):
            label = labels[neighbors[at]]
            ties[label] += weights[at]
            if ties[label] > heaviest and sizes[label] < _LARGEST_SET:
                best, heaviest = label, ties[label]
        for at in range(offsets[node], offsets[node + 1]):
            ties[labels[neighbors[at]]] = 0
        labels[node] = best
        sizes[best] += 1
    return labels
