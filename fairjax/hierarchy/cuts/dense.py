"""Cuts that hold a cluster's weights as one [n, n] array: average linkage, and listing them all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from jax import Array

from fairjax.errors import InputError
from fairjax.hierarchy.cuts.spectral import seed_of

MOST_NODES, FEW, _MOST_LISTED = 4096, 12, 20


def check_size(n: int, most: int = MOST_NODES) -> None:
    """Refuses more nodes than a cut can take."""
    if n > most:
        raise InputError(
            f"This cut takes up to {most:,} nodes, and the graph has {n:,}. Use the default cut, "
            "'spectral'."
        )


def checked(weights: Any, most: int = MOST_NODES) -> np.ndarray:
    """Sparse weights as an array."""
    check_size(weights.shape[0], most)
    return weights.toarray()


def agglomerative_cut(key: Array, weights: Any) -> np.ndarray:
    """[n] booleans for one side of the last merge of average linkage on [n, n] sparse weights.

    Each side's own last merge is the one before, so the whole tree is that of average linkage.
    """
    similarities = scipy.spatial.distance.squareform(checked(weights), checks=False)
    linkage = scipy.cluster.hierarchy.average(similarities.max() - similarities)
    last = int(linkage[-1, 0])
    sizes = np.append(np.ones(len(linkage) + 1), linkage[:, 3])
    return scipy.cluster.hierarchy.leaves_list(linkage).argsort() < sizes[last]


def output_perturbation(epsilon: float) -> Callable[[Array, Any], np.ndarray]:
    """The poster's second baseline, as a cut of up to 20 nodes for `build_without_privacy`.

    It adds Laplace noise of scale φ / ε to the sparsity of every cut, where φ is the least of
    them, and takes the lowest. That is a simulation: φ is itself private, and every level of the
    tree gets the whole ε.
    """

    def output_perturbation(key: Array, weights: Any) -> np.ndarray:
        sides, sparsities = every_cut(checked(weights, _MOST_LISTED), 1)
        sparsities *= np.maximum(sides.sum(1), (~sides).sum(1))  # The poster's is over |S| alone.
        noise = np.random.default_rng(seed_of(key)).laplace(size=len(sides))
        return sides[np.argmin(sparsities + noise * sparsities.min() / epsilon)]

    return output_perturbation


def every_cut(weights: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The [cuts, n] sides that leave so many nodes on each, and their [cuts] sparsities."""
    n = len(weights)
    sides = (np.arange(1, 1 << (n - 1))[:, None] >> np.arange(n) & 1).astype(bool)
    sides = sides[(least <= sides.sum(1)) & (sides.sum(1) <= n - least)]
    return sides, np.sum(sides @ weights * ~sides, axis=1) / (sides.sum(1) * (~sides).sum(1))
