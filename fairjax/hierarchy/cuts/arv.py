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

_RANK, _STEPS = 16, 400
_BLOCK = 16  # Each step checks every triangle within random blocks of this many nodes.
_BALLS, _DIRECTIONS = 64, 100


def arv_cut(key: Array, weights: Any, balance: float = BALANCE) -> np.ndarray:
    """[n] booleans for one side of a balanced cut of [n, n] sparse weights.

    It is the sparsest that rounding the relaxation finds.
    """
    rng, weights = np.random.default_rng(seed_of(key)), dense.checked(weights)
    if len(weights) <= dense.FEW:  # Listing every cut is then quicker, and exact.
        sides, sparsities = dense.every_cut(weights, smallest_side(len(weights), balance))
        return sides[sparsities.argmin()]
    points = embedding(key, weights, balance)
    distances = distance.squareform(distance.pdist(points, "sqeuclidean"))
    cores = _cores(rng, points, distances)
    return _sweep(weights, np.array([distances[core].min(0) for core in cores]), balance)


def embedding(key: Array, weights: np.ndarray, balance: float) -> np.ndarray:
    """[n, rank] points that about minimize Σ w d over the squared distances d that have a mean of
    one, obey the triangle inequality, and leave no node far from all others.
    """
    n = len(weights)
    size = max(1 << (n - 1).bit_length(), _BLOCK) if n < 512 else -(-n // 256) * 256
    padded = np.pad(weights / (weights.sum() or 1), (0, size - n)).astype(np.float32)
    return np.asarray(_descend(key, padded, n, n / (2 * smallest_side(n, balance))), float)[:n]


@jax.jit
@jax.default_matmul_precision("highest")
def _descend(key: Array, weights: Array, n: Array, farthest: Array) -> Array:
    size, degrees = len(weights), weights.sum(1)
    is_node = jnp.arange(size) < n

    def normalized(points: Array) -> Array:
        points = (points - points.mean(0, where=is_node[:, None])) * is_node[:, None]
        return points * jax.lax.rsqrt(2 * jnp.square(points).sum() / n)

    def loss(points: Array, key: Array, penalty: Array) -> Array:
        points = normalized(points)
        squares = jnp.square(points).sum(1)
        cost = 2 * (degrees @ squares - jnp.sum(points * (weights @ points)))
        nodes = jax.random.randint(key, (max(size // _BLOCK, 8), _BLOCK), 0, n)
        d = jnp.square(points[nodes][:, :, None] - points[nodes][:, None]).sum(-1)
        shortcuts = d[:, :, None] - d[:, :, :, None] - d[:, None]
        lonely = is_node * jax.nn.relu(squares + 0.5 - farthest)  # Its mean distance to others.
        broken = jnp.square(jax.nn.relu(shortcuts)).mean() + jnp.square(lonely).sum() / n
        return jnp.log(cost + 1e-6) + penalty * broken

    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, _STEPS))

    def step(state: tuple[Array, Any], given: tuple[Array, Array]) -> tuple[Any, None]:
        updates, moments = optimizer.update(jax.grad(loss)(state[0], *given), state[1])
        return (normalized(state[0] + updates), moments), None

    start = normalized(jax.random.normal(key, (size, _RANK)))
    schedule = jax.random.split(key, _STEPS), jnp.geomspace(3, 30_000, _STEPS)
    return jax.lax.scan(step, (start, optimizer.init(start)), schedule)[0][0]


def _cores(
    rng: np.random.Generator, points: np.ndarray, distances: np.ndarray
) -> Iterator[list[int]]:
    """Sets of nodes to grow a side from, for each of the two cases of ARV's analysis."""
    n = len(distances)
    yield from ([node] for node in rng.permutation(n)[:_BALLS])  # Many nodes in one small ball.

    # Nodes that are well spread: the two ends along a random direction, less the near pairs.
    near = distances < distances.mean() / math.sqrt(math.log2(n))
    for _ in range(_DIRECTIONS):
        order = np.argsort(points @ rng.normal(size=_RANK))
        size = rng.integers(1, n // 2, endpoint=True)
        core, is_opposite = [], np.isin(np.arange(n), order[-size:])
        for node in order[:size]:
            partners = near[node] & is_opposite
            if partners.any():
                is_opposite[partners.argmax()] = False
            else:
                core.append(node)
        if core:
            yield core


def _sweep(weights: np.ndarray, scores: np.ndarray, balance: float) -> np.ndarray:
    """[n] one side of the sparsest balanced cut at a threshold on any row of [rows, n] scores."""
    orders = np.argsort(scores, axis=1, kind="stable")
    ranks = np.argsort(orders, axis=1)
    to_earlier_nodes = np.array([weights.sum(1, where=row < row[:, None]) for row in ranks])
    changes = weights.sum(1) - 2 * to_earlier_nodes
    return sweep.sparsest_prefix(ranks, np.take_along_axis(changes, orders, axis=1), balance)
