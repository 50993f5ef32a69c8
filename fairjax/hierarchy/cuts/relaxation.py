"""The semidefinite program of Arora, Rao and Vazirani (2009), solved exactly by SCS.

It gives a certified bound, and is what the low-rank solver in `arv` is checked against.
"""

import importlib.util
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairjax.errors import InputError
from fairjax.hierarchy.cuts.sweep import smallest_side

MAX_NODES = 64  # There are n³ / 2 triangle inequalities.

_TOLERANCE = 1e-5
_MAX_ITERATIONS = 4000


class Relaxation(NamedTuple):
    """A solution of the semidefinite program.

    Attributes:
        distances: [n, n] squared Euclidean distances that also obey the triangle inequality.
        bound: No balanced cut is sparser. This holds however roughly the solver converged.
    """

    distances: np.ndarray
    bound: float


def check_usable(n: int) -> None:
    """Refuses a graph past the limit, or an installation without the solver."""
    if n > MAX_NODES:
        raise InputError(
            f"The bound takes up to {MAX_NODES} nodes, and this graph has {n:,}. Give a part of it."
        )
    if importlib.util.find_spec("scs") is None:
        raise InputError("The bound needs the solver SCS. Run `pip install scs`.")


def relax(weights: np.ndarray, balance: float) -> Relaxation:
    """Minimizes Σ w d over ℓ₂² metrics d whose distances sum to one.

    A cut is the metric that is 1 / (|S| |V - S|) across it and 0 elsewhere. There a node's
    distances sum to one over the size of its side, and bounding that sum asks for balance.

    Args:
        weights: [n, n] symmetric weights.
        balance: The least share of the nodes on each side of a cut.

    Returns:
        The metric, and a lower bound on the sparsity of every balanced cut.
    """
    import scs
    from scipy.spatial import distance

    n = len(weights)
    # The solver is quickest with costs and distances near one. So the costs are divided by the
    # largest, and here the distances sum to the number of pairs.
    pair_weights = distance.squareform(weights, checks=False)
    heaviest = pair_weights.max() or 1.0
    costs = pair_weights / heaviest
    pairs = len(costs)
    pair_index = distance.squareform(np.arange(pairs) + 1) - 1  # The diagonal holds -1.

    # SCS wants `limits - constraints @ d` in a cone. The rows are one equality, the inequalities,
    # and then a matrix that must be positive semidefinite.
    mean_distance = np.ones((1, pairs)) / pairs
    pairs_of_node = np.array([np.isin(np.arange(pairs), row) for row in pair_index], float)
    node_means = sparse.csr_array(pairs_of_node) / n
    inequalities = sparse.vstack([_triangles(pair_index), -sparse.eye_array(pairs), node_means])
    constraints = sparse.vstack([mean_distance, inequalities, -_gram(pair_index)], "csc")
    linear_rows = 1 + inequalities.shape[0]
    limits = np.zeros(constraints.shape[0])
    limits[0] = 1
    limits[linear_rows - n : linear_rows] = pairs / (n * smallest_side(n, balance))

    solution = scs.solve(
        {"A": sparse.csc_matrix(constraints), "b": limits, "c": costs},
        {"z": 1, "l": linear_rows - 1, "s": [n - 1]},
        eps_abs=_TOLERANCE,
        eps_rel=_TOLERANCE,
        max_iters=_MAX_ITERATIONS,
        verbose=False,
    )
    # Weak duality, with what the multipliers leave unexplained charged at its worst.
    multipliers = solution["y"]
    residuals = costs + constraints.T @ multipliers
    bound = heaviest * (residuals.min() - limits @ multipliers / pairs)
    return Relaxation(distance.squareform(np.maximum(solution["x"], 0) / pairs), max(bound, 0.0))


def _triangles(pair_index: np.ndarray) -> sparse.csr_array:
    """Rows d(i, j) - d(i, m) - d(m, j), given the [n, n] number of each pair."""
    triples = np.array(list(itertools.combinations(range(len(pair_index)), 3)), int)
    i, j, m = triples.reshape(-1, 3).T
    sides = np.stack([pair_index[i, j], pair_index[j, m], pair_index[i, m]], axis=1)
    # Each side of a triangle takes its turn as the one that is bounded.
    columns = np.concatenate([np.roll(sides, shift, axis=1) for shift in range(3)])
    return _rows_of_three(columns, np.tile([1.0, -1, -1], (len(columns), 1)), pair_index)


def _gram(pair_index: np.ndarray) -> sparse.csr_array:
    """Rows (d(0, i) + d(0, j) - d(i, j)) / 2: the inner products about node 0.

    They have the order and scale of SCS's cone, which multiplies entries off the diagonal by √2.
    """
    j, i = np.add(np.triu_indices(len(pair_index) - 1), 1)
    between = np.maximum(pair_index[i, j], 0)  # Where i = j, any column will do for a zero.
    columns = np.stack([pair_index[0, i], pair_index[0, j], between], axis=1)
    values = np.where((i == j)[:, None], [0.5, 0.5, 0], math.sqrt(0.5) * np.array([1, 1, -1]))
    return _rows_of_three(columns, values, pair_index)


def _rows_of_three(
    columns: np.ndarray, values: np.ndarray, pair_index: np.ndarray
) -> sparse.csr_array:
    """[rows, pairs] matrix with the [rows, 3] values in the [rows, 3] columns."""
    rows = np.repeat(np.arange(len(columns)), 3)
    shape = len(columns), pair_index.max() + 1
    return sparse.csr_array((values.ravel(), (rows, columns.ravel())), shape)
