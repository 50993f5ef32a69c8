"""The graphs of Deng et al. (2025): two block models, three kernels, and the hard instance."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance
from sklearn import datasets, preprocessing

from fairjax.errors import InputError, suggest
from fairjax.hierarchy.graph import Graph, as_graph, from_edges

BLOCK_SIZES = (20, 30, 20, 30, 50)

# Each table's loader, and the gamma of its kernel exp(-gamma |x - y|²).
_KERNELS = {
    "iris": (datasets.load_iris, 5.0),
    "wine": (datasets.load_wine, 0.65),
    "breast_cancer": (datasets.load_breast_cancer, 0.65),
}
_RESCALED = "_rescaled"
NAMES = ("sbm", "hsbm", *_KERNELS, *(name + _RESCALED for name in _KERNELS))

# The blocks' hierarchy is ((0, 1), 2), (3, 4).
_HSBM_PROBABILITIES = (
    (0.7, 0.3, 0.2, 0.1, 0.1),
    (0.3, 0.7, 0.2, 0.1, 0.1),
    (0.2, 0.2, 0.7, 0.1, 0.1),
    (0.1, 0.1, 0.1, 0.7, 0.3),
    (0.1, 0.1, 0.1, 0.3, 0.7),
)


def load(name: str, seed: int = 0, scale: int = 1) -> Graph:
    """Builds one of the poster's graphs.

    "sbm" and "hsbm" are a flat and a hierarchical stochastic block model. The others are Gaussian
    kernels on a table's standardized columns. The kernels break the poster's condition that weights
    be 1 or more, so each also comes as NAME_rescaled, with weights from 1 to 100.

    Args:
        name: One of `NAMES`.
        seed: For a block model's edges and weights.
        scale: A block model has this many times 150 nodes.

    Returns:
        The graph.

    Raises:
        InputError: If the name is unknown.
    """
    if name not in NAMES:
        raise InputError(f"There is no graph {name!r}. {suggest(name, NAMES)}")
    if name in ("sbm", "hsbm"):
        flat = planted_probabilities(len(BLOCK_SIZES), inside=0.7, between=0.1)
        sizes = [scale * size for size in BLOCK_SIZES]
        return block_model(seed, sizes, flat if name == "sbm" else _HSBM_PROBABILITIES)
    load_table, gamma = _KERNELS[name.removesuffix(_RESCALED)]
    points = preprocessing.scale(load_table().data)
    weights = np.exp(-gamma * distance.pdist(points, "sqeuclidean"))
    if name.endswith(_RESCALED):
        rescaled = 1 + 99 * preprocessing.minmax_scale(weights)
        return as_graph(distance.squareform(rescaled), min_weight=1)
    return as_graph(distance.squareform(weights))


def hidden_cycles(seed: int, n: int, weight: float) -> tuple[Graph, float]:
    """Builds the hard instance: disjoint 5-cycles, in a complete graph of weights 1 / n³.

    Every binary tree pays (n³ - n) / 3 for a unit of weight on all pairs. On top of that, a cycle
    is best kept apart from the others and cut into paths of two and three nodes, which pays
    5 + 5 + 2 + 3 + 2 = 17 times its weight.

    Args:
        seed: For the nodes' assignment to cycles.
        n: The number of nodes; a multiple of 5.
        weight: What each edge of a cycle has on top of 1 / n³.

    Returns:
        The graph, and the least Dasgupta cost of any tree on it.

    Raises:
        InputError: If `n` is not a positive multiple of 5.
    """
    if n < 5 or n % 5:
        raise InputError(f"{n} nodes can't be parted into 5-cycles. Give a multiple of 5.")
    cycles = np.random.default_rng(seed).permutation(n).reshape(-1, 5)
    cycle_weights = np.zeros((n, n))
    cycle_weights[cycles, np.roll(cycles, 1, axis=1)] = weight
    sources, targets = np.triu_indices(n, 1)
    weights = (cycle_weights + cycle_weights.T)[sources, targets] + n**-3.0
    graph = as_graph(from_edges(range(n), sources, targets, weights), min_weight=0)
    cycles_cost = 17 * weight * n / 5
    background_cost = (n**3 - n) / (3 * n**3)
    return graph, cycles_cost + background_cost


def block_model(seed: int, sizes: Sequence[int], probabilities: ArrayLike) -> Graph:
    """Draws a stochastic block model, in time and memory that are linear in its edges.

    Args:
        seed: For the edges and their weights.
        sizes: The number of nodes in each block. Nodes are numbered block by block.
        probabilities: [blocks, blocks] the chance of an edge between two blocks' nodes.

    Returns:
        The graph, with weights that are uniform from 1 to 10.

    Raises:
        InputError: If a block is empty, or a probability is outside [0, 1].
    """
    chances = np.asarray(probabilities)
    if not sizes or min(sizes) < 1 or not ((chances >= 0) & (chances <= 1)).all():
        raise InputError("A block model needs sizes of 1 or more, and probabilities in [0, 1].")
    rng = np.random.default_rng(seed)
    starts = np.cumsum([0, *sizes])
    edges = []
    for first, second in itertools.combinations_with_replacement(range(len(sizes)), 2):
        num_pairs = sizes[first] * sizes[second]
        num_edges = rng.binomial(num_pairs, chances[first, second])
        pairs = rng.choice(num_pairs, num_edges, replace=False)
        sources = starts[first] + pairs // sizes[second]
        targets = starts[second] + pairs % sizes[second]
        # Within a block, each pair could be drawn in both directions. Only one of them counts.
        edges.append(np.stack([sources, targets])[:, sources < targets])
    sources, targets = np.concatenate(edges, axis=1)
    return from_edges(range(starts[-1]), sources, targets, rng.uniform(1, 10, len(sources)))


def planted_probabilities(blocks: int, inside: float, between: float) -> np.ndarray:
    """Builds the edge probabilities of a planted partition.

    Args:
        blocks: The number of blocks.
        inside: The chance of an edge within a block.
        between: The chance of an edge between two blocks.

    Returns:
        [blocks, blocks] probabilities for `block_model`.
    """
    return np.where(np.eye(blocks, dtype=bool), inside, between)
