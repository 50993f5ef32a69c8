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
    """One of `NAMES`. A block model is drawn from the seed, with `scale` times 150 nodes.

    The kernels are Gaussian, on standardized columns. They break the poster's condition that
    weights be 1 or more, so each also comes rescaled to run from 1 to 100.
    """
    if name not in NAMES:
        raise InputError(f"There is no graph {name!r}. {suggest(name, NAMES)}")
    if name in ("sbm", "hsbm"):
        flat = planted_probabilities(len(BLOCK_SIZES), 0.7, 0.1)
        sizes = [scale * size for size in BLOCK_SIZES]
        return block_model(seed, sizes, flat if name == "sbm" else _HSBM_PROBABILITIES)
    source, gamma = _KERNELS[name.removesuffix(_RESCALED)]
    weights = np.exp(-gamma * distance.pdist(preprocessing.scale(source().data), "sqeuclidean"))
    if name.endswith(_RESCALED):
        rescaled = 1 + 99 * preprocessing.minmax_scale(weights)
        return as_graph(distance.squareform(rescaled), min_weight=1)
    return as_graph(distance.squareform(weights))


def hidden_cycles(seed: int, n: int, weight: float) -> tuple[Graph, float]:
    """Disjoint 5-cycles in a complete graph whose other weights are 1 / n³; and its least cost.

    Every binary tree pays (n³ - n) / 3 for a unit of weight on all pairs. On top of that, a cycle
    is best kept apart from the others and cut into paths of two and three nodes, which pays
    5 + 5 + 2 + 3 + 2 = 17 times its weight.
    """
    if n < 5 or n % 5:
        raise InputError(f"{n} nodes can't be parted into 5-cycles. Give a multiple of 5.")
    cycles = np.random.default_rng(seed).permutation(n).reshape(-1, 5)
    weights = np.zeros((n, n))
    weights[cycles, np.roll(cycles, 1, axis=1)] = weight
    sources, targets = np.triu_indices(n, 1)
    of_pairs = (weights + weights.T)[sources, targets] + n**-3.0
    graph = from_edges(range(n), sources, targets, of_pairs)
    return as_graph(graph, min_weight=0), 17 * weight * n / 5 + (n**3 - n) / (3 * n**3)


def block_model(seed: int, sizes: Sequence[int], probabilities: ArrayLike) -> Graph:
    """A stochastic block model, in time and memory linear in its edges.

    Args:
        seed: For edges and weights.
        sizes: Nodes in each block. Nodes are numbered block by block.
        probabilities: [blocks, blocks] chance of an edge between two blocks' nodes.
    """
    chances = np.asarray(probabilities)
    if not sizes or min(sizes) < 1 or not ((chances >= 0) & (chances <= 1)).all():
        raise InputError("A block model needs sizes of 1 or more, and probabilities in [0, 1].")
    rng = np.random.default_rng(seed)
    starts = np.cumsum([0, *sizes])
    edges = []
    for a, b in itertools.combinations_with_replacement(range(len(sizes)), 2):
        pairs = sizes[a] * sizes[b]
        chosen = rng.choice(pairs, rng.binomial(pairs, chances[a, b]), replace=False)
        sources, targets = starts[a] + chosen // sizes[b], starts[b] + chosen % sizes[b]
        edges.append(np.stack([sources, targets])[:, sources < targets])
    sources, targets = np.concatenate(edges, axis=1)
    return from_edges(range(starts[-1]), sources, targets, rng.uniform(1, 10, len(sources)))


def planted_probabilities(blocks: int, inside: float, between: float) -> np.ndarray:
    """[blocks, blocks] chances: one inside blocks and one between them."""
    return np.where(np.eye(blocks, dtype=bool), inside, between)
