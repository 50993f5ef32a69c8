"""Sweep cuts: put the nodes in a row, and split it where the cut is sparsest.

The sparsity of a cut of the nodes V into S and V - S is

    w(S, V - S) / (|S| |V - S|).

The poster divides by |S| alone; docs/trees.md compares the two. Each caller adds up the weight
across the cuts in the way that suits its graph's layout, and this module judges the cuts.
"""

from types import ModuleType
from typing import Any

import numpy as np

BALANCE = 0.1  # The least share of a cluster's nodes on each side of its cut.


def smallest_side(n: Any, balance: Any, xp: ModuleType = np) -> Any:
    """The fewest nodes that a balanced cut leaves on a side: at least one, and at most half.

    Args:
        n: The number of nodes, or an array of such numbers.
        balance: The least share of the nodes on each side.
        xp: The array namespace, `numpy` or `jax.numpy`.

    Returns:
        Whole numbers as floats, in the shape of `n`.
    """
    # Without the margin, 0.07 * 100 = 7.000000000000001 would be rounded up to 8.
    return xp.clip(xp.ceil(balance * n - 1e-9), 1, n // 2)


def balanced_sparsity(cut_weights: Any, side_sizes: Any, n: Any, balance: Any) -> Any:
    """The sparsity of each cut that is balanced. It takes NumPy arrays, or JAX's under `jit`.

    Args:
        cut_weights: [..., cuts] weight across each cut, as floats.
        side_sizes: [cuts] number of nodes on one side of each cut.
        n: The number of nodes on both sides together: one for all cuts, or [cuts].
        balance: The least share of the nodes on each side.

    Returns:
        [..., cuts] sparsities. A cut that is not balanced gets the largest finite float.
    """
    xp = cut_weights.__array_namespace__()
    other_sizes = n - side_sizes
    is_balanced = xp.minimum(side_sizes, other_sizes) >= smallest_side(n, balance, xp)
    # In floats, since the product can overflow 32-bit integers.
    pairs = xp.maximum(side_sizes * other_sizes.astype(cut_weights.dtype), 1)
    sparsities = xp.nan_to_num(cut_weights / pairs, nan=1.0)
    return xp.where(is_balanced, sparsities, xp.finfo(cut_weights.dtype).max)


def sparsest_prefix(ranks: np.ndarray, changes: np.ndarray, balance: float) -> np.ndarray:
    """Finds the sparsest balanced cut among the prefixes of several orders of one graph's nodes.

    Args:
        ranks: [orders, n] position of each node in each order.
        changes: [orders, n] by how much the weight across the cut grows when the prefix takes in
            the node at each position.
        balance: The least share of the nodes on each side.

    Returns:
        [n] whether each node is in the best prefix. Ties go to the first order, and within it to
        the shortest prefix.
    """
    n = ranks.shape[1]
    cut_weights = changes.cumsum(axis=1).astype(float)
    sparsities = balanced_sparsity(cut_weights, np.arange(1, n + 1), n, balance)
    best_order, last_position = np.unravel_index(sparsities.argmin(), sparsities.shape)
    return ranks[best_order] <= last_position
