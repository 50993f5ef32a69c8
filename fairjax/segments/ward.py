"""The tree of a release's clusters, which is made from their noisy centers and sizes alone."""

import numpy as np
from scipy.spatial import distance


def linkage(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Merges clusters by Ward's criterion. SciPy's own takes no sizes.

    Args:
        centers: [k, d] the clusters' centers.
        sizes: [k] their numbers of rows, each above zero.

    Returns:
        [k - 1, 4] merges in SciPy's convention. A height is the variance that has been merged away.
    """
    k = len(sizes)
    centers = np.array(centers, float)
    sizes = np.array(sizes, float)
    total = sizes.sum()
    nodes = np.arange(k)
    leaf_counts = np.ones(k)
    merges = []
    height = 0.0
    for node in range(k, 2 * k - 1):
        costs = distance.cdist(centers, centers, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
        costs[np.tril_indices(len(costs))] = np.inf
        pair = [*np.unravel_index(costs.argmin(), costs.shape)]
        height += costs.min() / total + 1e-6
        merges.append([*nodes[pair], round(height, 6), leaf_counts[pair].sum()])
        centers = np.vstack(
            [np.delete(centers, pair, 0), np.average(centers[pair], 0, sizes[pair])]
        )
        sizes = np.append(np.delete(sizes, pair), sizes[pair].sum())
        leaf_counts = np.append(np.delete(leaf_counts, pair), leaf_counts[pair].sum())
        nodes = np.append(np.delete(nodes, pair), node)
    return np.array(merges, float)
