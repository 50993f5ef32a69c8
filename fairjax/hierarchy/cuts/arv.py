"""The poster's algorithm A-1: the sparsest cut of Arora, Rao and Vazirani (2009).

Its semidefinite program is solved in low rank (Burer and Monteiro, 2003), with a growing penalty
in place of the constraints. A cut's sparsity is the weight across it divided by |S| |V - S|.
"""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.spatial import distance

from fairjax.hierarchy.cuts import dense, sweep
from fairjax.hierarchy.cuts.spectral import seed_of
from fairjax.hierarchy.cuts.sweep import BALANCE, smallest_side

_MOST_LISTED = 12  # Up to this many nodes, listing every cut is quicker, and exact.

_RANK = 16
_STEPS = 400
_BLOCK = 16  # Each step checks every triangle within random blocks of this many nodes.

# Rounding tries this many balls around single nodes, and this many random directions.
_BALLS = 64
_DIRECTIONS = 100


def arv_cut(key: Array, weights: Any, balance: float = BALANCE) -> np.ndarray:
    """Cuts a graph in two by solving the relaxation of Arora, Rao and Vazirani and rounding it.

    Args:
        key: Seeds the solver and the rounding.
        weights: [n, n] symmetric SciPy sparse weights.
        balance: The least share of the nodes on each side.

    Returns:
        [n] booleans that mark one side of the sparsest balanced cut that rounding finds.

    Raises:
        InputError: If there are more than 4,096 nodes.
    """
    weights = dense.to_array(weights)
    if len(weights) <= _MOST_LISTED:
        sides, sparsities = dense.every_cut(weights, smallest_side(len(weights), balance))
        return sides[sparsities.argmin()]
    points = embedding(key, weights, balance)
    distances = distance.squareform(distance.pdist(points, "sqeuclidean"))
    cores = _cores(np.random.default_rng(seed_of(key)), points, distances)
    distances_to_cores = np.array([distances[core].min(0) for core in cores])
    return _sweep(weights, distances_to_cores, balance)


def embedding(key: Array, weights: np.ndarray, balance: float) -> np.ndarray:
    """Solves the relaxation approximately, as a point for each node.

    The points about minimize Σ w(i, j) d(i, j) over the squared distances d that have a mean of
    one, obey the triangle inequality, and leave no node far from all others.

    Args:
        key: Seeds the first points and the choice of triangles.
        weights: [n, n] symmetric weights.
        balance: The least share of the nodes on each side, which sets how far a node may be.

    Returns:
        [n, rank] points.
    """
    n = len(weights)
    # Padding lets clusters of similar size share compiled code.
    capacity = max(1 << (n - 1).bit_length(), _BLOCK) if n < 512 else math.ceil(n / 256) * 256
    padded = np.pad(weights / (weights.sum() or 1), (0, capacity - n)).astype(np.float32)
    # The mean distance from a node on the smallest side that a balanced cut can have.
    max_mean_distance = n / (2 * int(smallest_side(n, balance)))
    return np.asarray(_descend(key, padded, n, max_mean_distance), float)[:n]


@jax.jit
@jax.default_matmul_precision("highest")
def _descend(key: Array, weights: Array, n: Array, max_mean_distance: Array) -> Array:
    """[capacity, rank] points, by Adam on the penalized objective. The first n are nodes."""
    capacity = len(weights)
    degrees = weights.sum(1)
    is_node = jnp.arange(capacity) < n

    def normalized(points: Array) -> Array:
        """Centered, and scaled so that the mean squared distance is one."""
        points = (points - points.mean(0, where=is_node[:, None])) * is_node[:, None]
        return points * jax.lax.rsqrt(2 * jnp.square(points).sum() / n)

    def loss(points: Array, key: Array, penalty: Array) -> Array:
        points = normalized(points)
        squared_norms = jnp.square(points).sum(1)
        cost = 2 * (degrees @ squared_norms - jnp.sum(points * (weights @ points)))
        blocks = jax.random.randint(key, (max(capacity // _BLOCK, 8), _BLOCK), 0, n)
        d = jnp.square(points[blocks][:, :, None] - points[blocks][:, None]).sum(-1)
        shortcuts = d[:, :, None] - d[:, :, :, None] - d[:, None]  # d(i, k) - d(i, j) - d(j, k)
        # A node's mean distance to the others is its squared norm plus a half.
        too_far = is_node * jax.nn.relu(squared_norms + 0.5 - max_mean_distance)
        violation = jnp.square(jax.nn.relu(shortcuts)).mean() + jnp.square(too_far).sum() / n
        return jnp.log(cost + 1e-6) + penalty * violation

    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, _STEPS))

    def step(state: tuple[Array, Any], inputs: tuple[Array, Array]) -> tuple[Any, None]:
        points, moments = state
        step_key, penalty = inputs
        updates, moments = optimizer.update(jax.grad(loss)(points, step_key, penalty), moments)
        return (normalized(points + updates), moments), None

    start = normalized(jax.random.normal(key, (capacity, _RANK)))
    step_keys = jax.random.split(key, _STEPS)
    penalties = jnp.geomspace(3, 30_000, _STEPS)
    (points, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), (step_keys, penalties))
    return points


def _cores(
    rng: np.random.Generator, points: np.ndarray, distances: np.ndarray
) -> Iterator[list[int]]:
    """Sets of nodes to grow a side from, for each of the two cases of ARV's analysis."""
    n = len(distances)
    # If many nodes lie in one small ball, a side grows from the ball's center.
    for node in rng.permutation(n)[:_BALLS]:
        yield [node]

    # If the nodes are well spread, take those at the two ends of a random direction. Pairs that
    # are near each other, with a node at each end, are discarded.
    is_near = distances < distances.mean() / math.sqrt(math.log2(n))
    for _ in range(_DIRECTIONS):
        order = np.argsort(points @ rng.normal(size=_RANK))
        size = rng.integers(1, n // 2, endpoint=True)
        is_at_far_end = np.isin(np.arange(n), order[-size:])
        core = []
        for node in order[:size]:
            partners = is_near[node] & is_at_far_end
            if partners.any():
                is_at_far_end[partners.argmax()] = False
            else:
                core.append(node)
        if core:
            yield core


def _sweep(weights: np.ndarray, scores: np.ndarray, balance: float) -> np.ndarray:
    """[n] one side of the sparsest balanced cut at a threshold on any row of [rows, n] scores."""
    orders = np.argsort(scores, axis=1, kind="stable")
    ranks = np.argsort(orders, axis=1)
    # A node that joins the prefix adds its edges to the cut, but takes out those to earlier nodes.
    to_earlier_nodes = np.array([weights.sum(1, where=row < row[:, None]) for row in ranks])
    changes = weights.sum(1) - 2 * to_earlier_nodes
    return sweep.sparsest_prefix(ranks, np.take_along_axis(changes, orders, axis=1), balance)
