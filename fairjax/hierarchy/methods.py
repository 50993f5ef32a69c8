"""From a release to a tree. All of this is post-processing, and spends no ε."""

import itertools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.errors import InputError, suggest
from fairjax.hierarchy import arv, denoise, merges, search, sparsest_cut, statement
from fairjax.hierarchy.edges import Edges, bucket, padded_edges
from fairjax.hierarchy.graph import Graph, Topology, as_graph
from fairjax.hierarchy.mechanism import Release
from fairjax.hierarchy.sparsest_cut import Cuts
from fairjax.hierarchy.tree import Tree, to_linkage

METHODS = ("denoised", "shift", "input-perturbation", "topology")
CUTS = ("spectral", "arv")

_SHIFT_FACTOR = 5  # The c of c log2(n) / ε, as in the code of Deng et al. (2025).
_RESTARTS = 4
_BALANCE = 0.1
# On a large graph, regrafting mends rough cuts sooner than more eigenvector steps would.
_STEPS, _STEPS_BEFORE_REGRAFTING = 64, 16


def build(
    key: Array,
    release: Release,
    method: str = "denoised",
    *,
    refine: bool | None = None,
    cut: str = "spectral",
) -> Tree:
    """Clusters a released graph hierarchically.

    Args:
        key: Seeds the search. It need not be secret.
        release: From `release` or `simulate_release`.
        method: The weights to cut by. "denoised": posterior means. "shift": the noisy weights
            plus 5 log2(n) / ε, the poster's algorithm. "input-perturbation": the noisy weights,
            the poster's baseline. "topology": all ones. Negative weights count as zero.
        refine: Whether to regraft subtrees after cutting. By default the poster's two methods
            don't, and the others do.
        cut: How each cluster is split. "arv" is the poster's algorithm A-1, a semidefinite
            program with an O(√log n) guarantee. It takes up to 64 nodes, and needs SCS.
    """
    edges = _working_edges(release, method)
    if refine is None:
        refine = method in ("denoised", "topology")
    return _grow(key, release.topology, edges, refine, cut, statement.for_release(release, method))


def build_without_privacy(
    key: Array, graph: Graph, *, refine: bool = True, cut: str = "spectral"
) -> Tree:
    """Clusters a graph by its true weights. The tree protects nothing."""
    graph = as_graph(graph)
    edges = padded_edges(graph.topology, graph.weights / (graph.weights.max(initial=0) or 1))
    return _grow(key, graph.topology, edges, refine, cut, statement.without_privacy())


def recursive_cuts(key: Array, release: Release, method: str = "denoised") -> Cuts:
    """The part of `build` that jits and vmaps: denoising and cuts, with no regrafting.

    `tree_from_cuts` turns one result into a `Tree`.
    """
    return _cuts(key, release.topology, _working_edges(release, method))


def tree_from_cuts(cuts: Cuts, release: Release, method: str = "denoised") -> Tree:
    """The tree of one result of `recursive_cuts`, given the same release and method."""
    weights = _host_weights(release.topology, _working_edges(release, method))
    linkage = to_linkage(_merges(cuts), release.topology, weights)
    return Tree(linkage, release.topology.nodes, statement.for_release(release, method))


def balanced_sparsest_cut(
    key: Array,
    release: Release,
    method: str = "denoised",
    *,
    balance: float = _BALANCE,
    cut: str = "spectral",
) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
    """Splits a released graph in two, seeking the least weight / (|S| |V - S|) across.

    Args:
        key: Seeds the search.
        release: From `release` or `simulate_release`.
        method: As for `build`.
        balance: The least share of the nodes on each side, up to 0.5.
        cut: As for `build`.

    Returns:
        The names on the two sides, the smaller side first.
    """
    edges, topology = _working_edges(release, method), release.topology
    _check_balance(len(topology.nodes), balance)
    check_cut(cut, len(topology.nodes))
    weights = _host_weights(topology, edges)
    if cut == "arv":
        is_left = arv.cut(np.random.default_rng(_seed(key)), _dense(topology, weights), balance)
    else:
        keys, ends = jax.random.split(key, _RESTARTS), (topology.sources, topology.targets)
        trees = (_merges(_cuts(k, topology, edges, balance)) for k in keys)
        prefixes = (merges.sparsest_prefix(tree, *ends, weights, balance) for tree in trees)
        _, is_left = min(prefixes, key=lambda found: found[0])
    sides = (frozenset(itertools.compress(topology.nodes, side)) for side in (is_left, ~is_left))
    smaller, larger = sorted(sides, key=len)
    return smaller, larger


def sparsest_cut_bound(graph: Graph, *, balance: float = _BALANCE) -> float:
    """A number that no balanced cut's weight / (|S| |V - S|) is below, from the "arv" relaxation.

    It comes from the true weights, and so is not private.
    """
    graph = as_graph(graph)
    _check_balance(len(graph.topology.nodes), balance)
    arv.check_usable(len(graph.topology.nodes))
    return arv.relax(_dense(graph.topology, graph.weights), balance).bound


def check_cut(cut: str, n: int) -> None:
    """Refuses a cut that does not exist, or can't be made on n nodes."""
    if cut not in CUTS:
        raise InputError(f"There is no cut {cut!r}. {suggest(str(cut), CUTS)}")
    if cut == "arv":
        arv.check_usable(n)


def _check_balance(n: int, balance: float) -> None:
    if n < 2 or not 0 <= balance <= 0.5:
        raise InputError(
            f"Can't cut {n} node(s) with balance {balance}. Give two nodes or more, and a balance "
            "from 0 to 0.5."
        )


def check_method(method: str) -> None:
    """Refuses a method that does not exist."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. {suggest(str(method), METHODS)}")


def _working_edges(release: Release, method: str) -> Edges:
    """The weights that a method cuts by, up to a common factor."""
    if not isinstance(release, Release):
        raise InputError(
            f"A private tree is built from a Release, not a {type(release).__name__}. Call "
            "hierarchy.release first, or use hierarchy.build_without_privacy."
        )
    check_method(method)
    topology = release.topology
    if method == "topology":
        return padded_edges(topology, np.ones(len(topology.sources)))

    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(release))
    xp: Any = jnp if traced else np
    # Any float64 weights fit in float32 once they are divided by the largest.
    unit = xp.max(xp.abs(release.weights), initial=release.min_weight) + release.noise_scale
    noisy, scale = release.weights / unit, release.noise_scale / unit
    if method == "denoised":
        floor = release.min_weight / unit
        return denoise.posterior_weights(
            padded_edges(topology, noisy),
            _node_capacity(topology),
            *map(xp.float32, (scale, floor)),
        )
    shift = _SHIFT_FACTOR * np.log2(len(topology.nodes)) * scale if method == "shift" else 0
    return padded_edges(topology, xp.maximum(noisy + shift, 0))


def _node_capacity(topology: Topology) -> int:
    return bucket(len(topology.nodes), 128)


def _cuts(
    key: Array, topology: Topology, edges: Edges, balance: float = _BALANCE, min_steps: int = _STEPS
) -> Cuts:
    cuts = sparsest_cut.recursive_cuts(
        key, edges, _node_capacity(topology), float(balance), min_steps
    )
    # Padding nodes have no edges and the highest indices, so they stay at the right end.
    return jax.tree.map(lambda array: _on_host(array)[: len(topology.nodes)], cuts)


def _on_host(array: Array) -> Any:
    """Slicing on the device would compile once for each length."""
    return array if isinstance(array, jax.core.Tracer) else np.asarray(array)


def _host_weights(topology: Topology, edges: Edges) -> np.ndarray:
    return np.asarray(edges.weights)[: len(topology.sources)].astype(np.float64)


def _dense(topology: Topology, weights: np.ndarray) -> np.ndarray:
    matrix = np.zeros((len(topology.nodes),) * 2)
    matrix[topology.sources, topology.targets] = weights
    return matrix + matrix.T


def _seed(key: Array) -> int:
    return int(np.asarray(jax.random.key_data(key))[-1]) >> 1


def _merges(cuts: Cuts) -> np.ndarray:
    return merges.from_cuts(np.array(cuts.order), np.array(cuts.depths))


def _grow(
    key: Array, topology: Topology, edges: Edges, refine: bool, cut: str, privacy: dict[str, Any]
) -> Tree:
    check_cut(cut, len(topology.nodes))
    weights, seed = _host_weights(topology, edges), _seed(key)
    if cut == "arv":
        cuts = arv.recursive_cuts(np.random.default_rng(seed), _dense(topology, weights), _BALANCE)
    else:
        cuts = _cuts(key, topology, edges, min_steps=_STEPS_BEFORE_REGRAFTING if refine else _STEPS)
    tree = _merges(cuts)
    if refine:
        tree = search.refine(tree, topology.sources, topology.targets, weights, seed)
    return Tree(to_linkage(tree, topology, weights), topology.nodes, privacy)
