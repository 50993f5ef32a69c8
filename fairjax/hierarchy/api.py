"""From a release to a tree. All of this is post-processing, and spends no ε."""

import itertools
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array

from fairjax.errors import InputError, suggest
from fairjax.hierarchy import merges
from fairjax.hierarchy.cuts import arv, sparsest_cut
from fairjax.hierarchy.cuts.sparsest_cut import Cuts
from fairjax.hierarchy.edges import node_capacity
from fairjax.hierarchy.linkage import to_linkage
from fairjax.hierarchy.privacy import guarantee
from fairjax.hierarchy.privacy.released import Release
from fairjax.hierarchy.refine import search
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import Tree
from fairjax.hierarchy.weights.working import Working, working_graph

CUTS = ("spectral", "arv")
BALANCE = 0.1

_RESTARTS = 4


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
            "shift" and "topology" need public edges, and so the unit "weight".
        refine: Whether to regraft subtrees after cutting. By default the poster's two methods
            don't, and the others do.
        cut: How each cluster is split. "arv" is the poster's algorithm A-1, a semidefinite
            program with an O(√log n) guarantee. It takes up to 64 nodes, and needs SCS.
    """
    graph, refine = working_graph(release, method), refines(method, refine)
    privacy = guarantee.for_release(release, method)
    return grow(key, graph, refine, cut, privacy, release.is_tied)


def recursive_cuts(key: Array, release: Release, method: str = "denoised") -> Cuts:
    """The part of `build` that jits and vmaps: denoising and cuts, with no regrafting.

    `tree_from_cuts` turns one result into a `Tree`.
    """
    return _cuts(key, working_graph(release, method))


def tree_from_cuts(cuts: Cuts, release: Release, method: str = "denoised") -> Tree:
    """The tree of one result of `recursive_cuts`, given the same release and method."""
    graph, privacy = working_graph(release, method), guarantee.for_release(release, method)
    return finish(cuts, graph.topology, graph.host_weights, privacy, None, release.is_tied)


def balanced_sparsest_cut(
    key: Array,
    release: Release,
    method: str = "denoised",
    *,
    balance: float = BALANCE,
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
    graph = working_graph(release, method)
    topology, weights = graph.topology, graph.host_weights
    check_balance(len(topology.nodes), balance)
    check_cut(cut, len(topology.nodes))
    if cut == "arv":
        is_left = arv.cut(np.random.default_rng(_seed(key)), dense(topology, weights), balance)
    else:
        keys, ends = jax.random.split(key, _RESTARTS), (topology.sources, topology.targets)
        trees = (_merges(_cuts(k, graph, balance)) for k in keys)
        prefixes = (merges.sparsest_prefix(tree, *ends, weights, balance) for tree in trees)
        _, is_left = min(prefixes, key=lambda found: found[0])
    sides = (frozenset(itertools.compress(topology.nodes, side)) for side in (is_left, ~is_left))
    smaller, larger = sorted(sides, key=len)
    return smaller, larger


def check_cut(cut: str, n: int) -> None:
    """Refuses a cut that does not exist, or can't be made on n nodes."""
    if cut not in CUTS:
        raise InputError(f"There is no cut {cut!r}. {suggest(str(cut), CUTS)}")
    if cut == "arv":
        arv.check_usable(n)


def check_balance(n: int, balance: float) -> None:
    """Refuses a balance that no cut of n nodes can have."""
    if n < 2 or not 0 <= balance <= 0.5:
        raise InputError(
            f"Can't cut {n} node(s) with balance {balance}. Give two nodes or more, and a balance "
            "from 0 to 0.5."
        )


def refines(method: str, refine: bool | None) -> bool:
    """Whether `build` regrafts."""
    return method in ("denoised", "topology") if refine is None else refine


def eigenvector_steps(refine: bool) -> int:
    """On a large graph, regrafting mends rough cuts sooner than more steps would."""
    return 16 if refine else 64


def finish(
    cuts: Cuts,
    topology: Topology,
    weights: np.ndarray,
    privacy: dict[str, Any],
    key: Array | None,
    is_tied: Any = True,
) -> Tree:
    """The tree of cuts that were made by these [m] weights; regrafted, if there is a key."""
    tree = _merges(cuts)
    if key is not None:
        tree = search.refine(tree, topology.sources, topology.targets, weights, _seed(key))
    linkage, components = to_linkage(tree, topology, weights, is_tied)
    return Tree(linkage, topology.nodes, privacy, components if components.any() else None)


def _cuts(key: Array, graph: Working, balance: float = BALANCE, refine: bool = False) -> Cuts:
    n, steps = len(graph.topology.nodes), eigenvector_steps(refine)
    if graph.ranking is not None:
        peeled: Any = graph.ranking.astype(np.int32), np.arange(n, dtype=np.int32)
        return Cuts(*peeled)
    cuts = sparsest_cut.recursive_cuts(
        key, graph.edges, node_capacity(graph.topology), float(balance), steps
    )
    # Padding nodes have no edges and the highest indices, so they stay at the right end.
    return jax.tree.map(lambda array: _on_host(array)[:n], cuts)


def _on_host(array: Array) -> Any:
    """Slicing on the device would compile once for each length."""
    return array if isinstance(array, jax.core.Tracer) else np.asarray(array)


def dense(topology: Topology, weights: np.ndarray) -> np.ndarray:
    """The symmetric [n, n] matrix of [m] weights."""
    matrix = np.zeros((len(topology.nodes),) * 2)
    matrix[topology.sources, topology.targets] = weights
    return matrix + matrix.T


def _seed(key: Array) -> int:
    return int(np.asarray(jax.random.key_data(key))[-1]) >> 1


def _merges(cuts: Cuts) -> np.ndarray:
    return merges.from_cuts(np.array(cuts.order), np.array(cuts.depths))


def grow(
    key: Array, graph: Working, refine: bool, cut: str, privacy: dict[str, Any], is_tied: Any = True
) -> Tree:
    """The tree of a graph: cut, perhaps regrafted, and labelled with its guarantee."""
    topology, weights, is_open = graph.topology, graph.host_weights, graph.ranking is None
    check_cut(cut, len(topology.nodes))
    if cut == "arv" and is_open:
        rng = np.random.default_rng(_seed(key))
        cuts = arv.recursive_cuts(rng, dense(topology, weights), BALANCE)
    else:
        cuts = _cuts(key, graph, refine=refine)
    return finish(cuts, topology, weights, privacy, key if refine and is_open else None, is_tied)
