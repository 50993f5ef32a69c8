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

_TOLERANCE, _MAX_ITERATIONS = 1e-5, 4000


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
    """
    import scs
    from scipy.spatial import distance

    n, costs = len(weights), distance.squareform(weights, checks=False)
    pairs, unit = len(costs), costs.max() or 1.0
    # The solver is quickest with costs and distances near one, so here distances sum to `pairs`.
    index = distance.squareform(np.arange(pairs) + 1) - 1
    spreads = sparse.csr_array(np.array([np.isin(np.arange(pairs), row) for row in index], float))
    inequalities = sparse.vstack([_triangles(index), -sparse.eye_array(pairs), spreads / n])
    matrix = sparse.vstack([np.ones((1, pairs)) / pairs, inequalities, -_gram(index)], "csc")
    limits = np.zeros(matrix.shape[0])
    end = 1 + inequalities.shape[0]
    limits[0], limits[end - n : end] = 1, pairs / (n * smallest_side(n, balance))

    solution = scs.solve(
        {"A": sparse.csc_matrix(matrix), "b": limits, "c": costs / unit},
        {"z": 1, "l": end - 1, "s": [n - 1]},
        eps_abs=_TOLERANCE,
        eps_rel=_TOLERANCE,
        max_iters=_MAX_ITERATIONS,
        verbose=False,
    )
    # Weak duality, with what the multipliers leave unexplained charged at its worst.
    residuals = costs / unit + matrix.T @ solution["y"]
    bound = unit * (residuals.min() - limits @ solution["y"] / pairs)
    return Relaxation(distance.squareform(np.maximum(solution["x"], 0) / pairs), max(bound, 0.0))


def _triangles(index: np.ndarray) -> sparse.csr_array:
    """Rows d(i, j) - d(i, m) - d(m, j), given the [n, n] number of each pair."""
    i, j, m = np.array(list(itertools.combinations(range(len(index)), 3)), int).reshape(-1, 3).T
    sides = np.stack([index[i, j], index[j, m], index[i, m]], axis=1)
    columns = np.concatenate([np.roll(sides, shift, axis=1) for shift in range(3)])
    return _three_a_row(columns, np.tile([1.0, -1, -1], (len(columns), 1)), index)


def _gram(index: np.ndarray) -> sparse.csr_array:
    """Rows of the inner products about node 0, in the order and scale of SCS's cone."""
    j, i = np.add(np.triu_indices(len(index) - 1), 1)
    columns = np.stack([index[0, i], index[0, j], np.maximum(index[i, j], 0)], axis=1)
    values = np.where((i == j)[:, None], [0.5, 0.5, 0], math.sqrt(0.5) * np.array([1, 1, -1]))
    return _three_a_row(columns, values, index)


def _three_a_row(columns: np.ndarray, values: np.ndarray, index: np.ndarray) -> sparse.csr_array:
    rows = np.repeat(np.arange(len(columns)), 3)
    shape = len(columns), index.max() + 1
    return sparse.csr_array((values.ravel(), (rows, columns.ravel())), shape)
