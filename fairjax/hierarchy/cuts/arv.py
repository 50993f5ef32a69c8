"""The poster's algorithm A-1: the sparsest cut of Arora, Rao and Vazirani (2009), by SCS.

Elsewhere than in `arv_cut`, `weights` is a symmetric [n, n] array.
A cut's sparsity is the weight across it divided by |S| |V - S|.
"""

import importlib.util
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy import sparse

from fairjax.errors import InputError
from fairjax.hierarchy.cuts.spectral import BALANCE, seed_of

MAX_NODES = 64  # There are n³ / 2 triangle inequalities.

_TOLERANCE, _MAX_ITERATIONS = 1e-5, 4000
_DIRECTIONS = 100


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
            f"The arv cut takes up to {MAX_NODES} nodes, and this graph has {n:,}. Use the "
            "default cut, 'spectral'."
        )
    if importlib.util.find_spec("scs") is None:
        raise InputError("The arv cut needs the solver SCS. Run `pip install scs`.")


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
    limits[0], limits[end - n : end] = 1, pairs / (n * _smallest_side(n, balance))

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


def arv_cut(key: Array, weights: Any, balance: float = BALANCE) -> np.ndarray:
    """[n] booleans for one side of a balanced cut of [n, n] sparse weights, for n up to 64.

    It is the sparsest that rounding the semidefinite program finds, with an O(√log n) guarantee.
    """
    check_usable(weights.shape[0])
    rng, weights = np.random.default_rng(seed_of(key)), weights.toarray()
    distances = relax(weights, balance).distances
    grown = (_sweep(weights, distances[core].min(0), balance) for core in _cores(rng, distances))
    return min(grown, key=lambda found: found[0])[1]


def _cores(rng: np.random.Generator, distances: np.ndarray) -> Iterator[list[int]]:
    """Sets of nodes to grow a side from, for each of the two cases of ARV's analysis."""
    n = len(distances)
    yield from ([node] for node in range(n))  # Many nodes in one small ball.

    # Nodes that are well spread: the two ends along a random direction, less the near pairs.
    centering = np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(-centering @ distances @ centering / 2)
    points = vectors * np.sqrt(np.maximum(values, 0))
    near = distances < distances.mean() / math.sqrt(math.log2(n))
    for _ in range(_DIRECTIONS):
        order = np.argsort(points @ rng.normal(size=n)).tolist()
        size = rng.integers(1, n // 2, endpoint=True)
        core, opposite = [], order[-size:]
        for node in order[:size]:
            if partners := [other for other in opposite if near[node, other]]:
                opposite.remove(partners[0])
            else:
                core.append(node)
        if core:
            yield core


def _sweep(weights: np.ndarray, scores: np.ndarray, balance: float) -> tuple[float, np.ndarray]:
    """The sparsest balanced cut at a threshold on the scores, after its sparsity."""
    n, least = len(weights), _smallest_side(len(weights), balance)
    sizes = np.arange(least, n - least + 1)
    sides = np.argsort(np.argsort(scores, kind="stable")) < sizes[:, None]
    sparsities = np.sum(sides @ weights * ~sides, axis=1) / (sizes * (n - sizes))
    return sparsities.min(), sides[sparsities.argmin()]


def _smallest_side(n: int, balance: float) -> int:
    return min(max(math.ceil(balance * n - 1e-9), 1), n // 2)
