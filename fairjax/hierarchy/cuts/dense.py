"""Cuts that hold a cluster's weights as one [n, n] array: average linkage, and listing them all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from jax import Array

from fairjax.errors import InputError
from fairjax.hierarchy.cuts import sweep
from fairjax.hierarchy.cuts.spectral import seed_of

MOST_NODES = 4096
_MOST_LISTED = 20  # These have half a million cuts.


def check_size(n: int, most: int = MOST_NODES) -> None:
    """Refuses more nodes than a cut can take."""
    if n > most:
        raise InputError(
            f"This cut takes up to {most:,} nodes, and the graph has {n:,}. Use the default cut, "
            "'spectral'."
        )


def to_array(weights: Any, most: int = MOST_NODES) -> np.ndarray:
    """Turns [n, n] sparse weights into a dense array, or refuses more than `most` nodes."""
    check_size(weights.shape[0], most)
    return weights.toarray()


def agglomerative_cut(key: Array, weights: Any) -> np.ndarray:
    """Cuts a graph in two at the last merge of average linkage.

    Average linkage on either side alone repeats the merges inside that side, so cutting
    recursively gives the whole tree of average linkage.

    Args:
        key: Unused, since nothing is random.
        weights: [n, n] symmetric SciPy sparse weights.

    Returns:
        [n] booleans that mark one side.

    Raises:
        InputError: If there are more than 4,096 nodes.
    """
    similarities = scipy.spatial.distance.squareform(to_array(weights), checks=False)
    linkage = scipy.cluster.hierarchy.average(similarities.max() - similarities)
    left_child = int(linkage[-1, 0])
    sizes = np.append(np.ones(len(linkage) + 1), linkage[:, 3])
    positions = scipy.cluster.hierarchy.leaves_list(linkage).argsort()
    return positions < sizes[left_child]


def output_perturbation(epsilon: float) -> Callable[[Array, Any], np.ndarray]:
    """Makes the poster's second baseline, as a cut of up to 20 nodes for `build_without_privacy`.

    The cut adds Laplace noise of scale φ / ε to the sparsity of every cut, where φ is the least
    sparsity, and takes the lowest. That is a simulation: φ is itself private, and every level of
    the tree gets the whole ε. Sparsity here is the poster's: weight over the smaller side's size.

    Args:
        epsilon: The ε in the noise's scale.

    Returns:
        A function from a key and [n, n] sparse weights to [n] booleans that mark one side.
    """

    def output_perturbation(key: Array, weights: Any) -> np.ndarray:
        sides, sparsities = every_cut(to_array(weights, _MOST_LISTED), 1)
        sparsities *= np.maximum(sides.sum(1), (~sides).sum(1))  # From ours to the poster's.
        noise = np.random.default_rng(seed_of(key)).laplace(size=len(sides))
        return sides[np.argmin(sparsities + noise * sparsities.min() / epsilon)]

    return output_perturbation


def every_cut(weights: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Lists every cut of a small graph that leaves enough nodes on each side.

    Args:
        weights: [n, n] symmetric weights.
        least: The fewest nodes on a side, at least 1.

    Returns:
        [cuts, n] booleans that mark one side of each cut, and [cuts] weight / (|S| |V - S|).
    """
    n = len(weights)
    # The bits of each number are one side. The last node is never in it, so no cut comes twice.
    numbers = np.arange(1, 1 << (n - 1))
    sides = ((numbers[:, None] >> np.arange(n)) & 1).astype(bool)
    sides = sides[(least <= sides.sum(1)) & (sides.sum(1) <= n - least)]
    cut_weights = np.sum(sides @ weights * ~sides, axis=1).astype(float)
    return sides, sweep.balanced_sparsity(cut_weights, sides.sum(1), n, balance=0)
