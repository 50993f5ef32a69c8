"""From a release to a tree. All of this is post-processing, and spends no ε."""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from fairjax._runtime import hosts, stages
from fairjax.errors import InputError, name_of, suggest
from fairjax.hierarchy import merges
from fairjax.hierarchy.cuts import arv, coarse, dense, regraft, spectral, sweep
from fairjax.hierarchy.cuts.spectral import Cuts, seed_of
from fairjax.hierarchy.cuts.sweep import BALANCE
from fairjax.hierarchy.denoisers.methods import Method, Working, checked_method, working_graph
from fairjax.hierarchy.edges import Edges, node_capacity
from fairjax.hierarchy.linkage import to_linkage
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import Tree
from fairjax.hierarchy.units.released import Release

Cut = str | Callable[..., Any]

_RESTARTS = 4
# By whether the tree is regrafted, which mends rough cuts sooner than more steps would.
_EIGENVECTOR_STEPS = {True: 16, False: 64}


def build(
    key: Array,
    release: Release,
    method: Method = "denoised",
    *,
    refine: bool | None = None,
    cut: Cut = "spectral",
) -> Tree:
    """Clusters a released graph hierarchically.

    Args:
        key: Seeds the search. It need not be secret.
        release: From `release` or `simulate_release`.
        method: A function from the release to the [m] weights to cut by, or a name in `METHODS`.
            "denoised": posterior means. "shift": the poster's algorithm, `shifted()`.
            "input-perturbation": the noisy weights, the poster's baseline. "topology": all alike.
            "shift" and "topology" need public edges, and so the unit "weight".
        refine: Whether to regraft subtrees after cutting. By default the poster's two methods
            don't, and all others do.
        cut: A function from a key and a connected cluster's [n, n] SciPy sparse weights to [n]
            booleans, or the name of one of ours: "spectral", "arv" or "agglomerative".

    >>> release = hierarchy.simulate_release(key, graph, epsilon=1.0)
    >>> tree = hierarchy.build(key, release, lambda release: release.weights.clip(1))
    >>> tree.linkage.shape
    (33, 4)
    """
    graph, denoiser = working_graph(release, method), checked_method(method)
    refine = denoiser.refines if refine is None else refine
    return grow(key, graph, refine, cut, release.guarantee(denoiser.name), release.is_tied)


def recursive_cuts(key: Array, release: Release, method: Method = "denoised") -> Cuts:
    """The part of `build` that jits and vmaps: denoising and cuts, with no regrafting.

    It gives two [n] arrays. `tree_from_cuts` turns one such result into a `Tree`.
    """
    return _spectral_cuts(key, working_graph(release, method))


def tree_from_cuts(cuts: Cuts, release: Release, method: Method = "denoised") -> Tree:
    """The tree of one result of `recursive_cuts`, given the same release and method."""
    graph = working_graph(release, method)
    return _finish(cuts, graph, release.guarantee(name_of(method)), None, release.is_tied)


def balanced_sparsest_cut(
    key: Array,
    release: Release,
    method: Method = "denoised",
    *,
    balance: float = BALANCE,
    cut: Cut = "spectral",
) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
    """Splits a released graph in two, seeking the least weight / (|S| |V - S|) across.

    Args:
        key: Seeds the search.
        release: From `release` or `simulate_release`.
        method: As for `build`.
        balance: The least share of the nodes on each side, up to 0.5. Only our cuts are told of it.
        cut: As for `build`.

    Returns:
        The names on the two sides, the smaller side first.
    """
    graph, nodes = working_graph(release, method), release.topology.nodes
    check_balance(len(nodes), balance)
    split = checked_cut(cut, len(nodes))
    if split is spectral_cut:
        is_left = _sparsest_prefix(key, graph, balance)
    else:
        split = functools.partial(split, balance=balance) if split is arv.arv_cut else split
        is_left = _sides(split, key, graph.topology.matrix(graph.host_weights))
    sides = (frozenset(itertools.compress(nodes, side)) for side in (is_left, ~is_left))
    smaller, larger = sorted(sides, key=len)
    return smaller, larger


def spectral_cut(key: Array, weights: Any, balance: float = BALANCE) -> np.ndarray:
    """[n] booleans for one side of a sweep along the Fiedler vector of [n, n] sparse weights.

    This is the default cut. `build` makes it in all clusters of one level at once.
    """
    return _sparsest_prefix(key, _working(weights), balance)


def _working(weights: Any) -> Working:
    upper = sparse.triu(weights, 1, "csr").tocoo()
    return Working.of(Topology(tuple(range(weights.shape[0])), upper.row, upper.col), upper.data)


_CUTS: dict[str, Callable[..., Any]] = {
    "spectral": spectral_cut,
    "arv": arv.arv_cut,
    "agglomerative": dense.agglomerative_cut,
}


def checked_cut(cut: Cut, n: int) -> Callable[..., Any]:
    """The function of a cut, if it can be made on n nodes."""
    if not callable(cut) and cut not in tuple(_CUTS):
        raise InputError(f"There is no cut {cut!r}. {suggest(str(cut), _CUTS)}")
    split = _CUTS[cut] if isinstance(cut, str) else cut
    if split in (arv.arv_cut, dense.agglomerative_cut):
        dense.check_size(n)
    return split


def check_balance(n: int, balance: float) -> None:
    """Refuses a balance that no cut of n nodes can have."""
    if n < 2 or not 0 <= balance <= 0.5:
        raise InputError(
            f"Can't cut {n} node(s) with balance {balance}. Give two nodes or more, and a balance "
            "from 0 to 0.5."
        )


@stages.stage("Building the tree")
def grow(
    key: Array, graph: Working, refine: bool, cut: Cut, privacy: dict[str, Any], is_tied: Any = True
) -> Tree:
    """The tree of a graph: cut, perhaps regrafted, and labelled with its guarantee."""
    split, is_open = checked_cut(cut, len(graph.topology.nodes)), graph.ranking is None
    if is_open and split is not spectral_cut:
        cuts = _cuts_on_host(key, graph.topology.matrix(graph.host_weights), split)
    else:
        cuts = _spectral_cuts(key, graph, refine=refine)
    return _finish(cuts, graph, privacy, key if refine and is_open else None, is_tied)


def build_together(
    starts: Sequence[tuple[Array, Release]],
    method: Method,
    refine: bool | None,
    size: int,
    devices: Sequence[jax.Device],
) -> list[Callable[[], Tree]]:
    """For each key and release of one graph, a function that gives the tree of `build`.

    The cuts are vmapped: padded to `size` trials, and split over the devices.
    """
    denoiser, mesh = checked_method(method), hosts.in_a_row(devices)
    refine = denoiser.refines if refine is None else refine
    if refine and len(starts[0][1].topology.nodes) >= coarse.LEAST_NODES:  # Their shapes differ.
        return [functools.partial(build, *start, denoiser, refine=True) for start in starts]
    graphs = [working_graph(release, denoiser) for _, release in starts]
    weights = np.stack([graph.edges.weights for graph in hosts.padded(graphs, size)])
    keys = jnp.stack([key for key, _ in hosts.padded(starts, size)])
    own = hosts.put_keys(keys, hosts.split(mesh)), hosts.put(weights, hosts.split(mesh))
    edges, topology = hosts.put(graphs[0].edges, hosts.whole(mesh)), graphs[0].topology
    cuts = hosts.fetch(_cut_all(*own, edges, _EIGENVECTOR_STEPS[refine], node_capacity(topology)))

    def finish(index: int) -> Tree:
        key, release = starts[index]
        found = Cuts(*(array[index, : len(topology.nodes)] for array in cuts))
        privacy = release.guarantee(denoiser.name)
        return _finish(found, graphs[index], privacy, key if refine else None, release.is_tied)

    return [functools.partial(finish, index) for index in range(len(starts))]


@functools.partial(jax.jit, static_argnames="n")
def _cut_all(keys: Array, weights: Array, edges: Edges, steps: int, n: int) -> Cuts:
    def trial(key: Array, weights: Array) -> Cuts:
        return spectral.recursive_cuts(key, edges._replace(weights=weights), n, BALANCE, steps)

    return jax.vmap(trial)(keys, weights)


def _spectral_cuts(
    key: Array, graph: Working, balance: float = BALANCE, refine: bool = False
) -> Cuts:
    n, steps = len(graph.topology.nodes), _EIGENVECTOR_STEPS[bool(refine)]
    if graph.ranking is not None:
        peeled: Any = graph.ranking.astype(np.int32), np.arange(n, dtype=np.int32)
        return Cuts(*peeled)
    may_shrink = refine and n >= coarse.LEAST_NODES
    if may_shrink and (found := coarse.shrunk(graph.topology.matrix(graph.host_weights))):
        owners, between = found
        return coarse.expanded(_spectral_cuts(key, _working(between), balance, refine), owners)
    capacity = node_capacity(graph.topology)
    cuts = spectral.recursive_cuts(key, graph.edges, capacity, float(balance), steps)
    # Padding nodes have no edges and the highest indices, so they stay at the right end. They are
    # dropped on the host, since slicing on the device would compile once for each length.
    is_traced = isinstance(cuts.order, jax.core.Tracer)
    return jax.tree.map(lambda array: array[:n], cuts if is_traced else jax.device_get(cuts))


def _cuts_on_host(key: Array, weights: sparse.csr_array, split: Callable[..., Any]) -> Cuts:
    """Splits a graph until single nodes remain: into its components, or else by the function."""
    n = weights.shape[0]
    order, depths, runs = np.arange(n), np.zeros(n, np.int32), [(0, n, 0)]
    while runs:
        start, stop, depth = runs.pop()
        nodes = order[start:stop]
        inside = weights[nodes][:, nodes]
        count, parts = sparse.csgraph.connected_components(inside, directed=False)
        if count == 1 and len(nodes) > 1:
            own_key = jax.random.fold_in(jax.random.fold_in(key, depth), start) if depth else key
            # A pair has only one cut, and few eigensolvers would take it.
            parts = (_sides(split, own_key, inside) if len(nodes) > 2 else np.array([1, 0])) * 1
        order[start:stop] = nodes[np.argsort(parts, kind="stable")]
        ends = start + np.cumsum([0, *np.bincount(parts)])
        depths[ends[1:-1]] = depth
        runs += [(a, b, depth + 1) for a, b in itertools.pairwise(ends) if b - a > 1]
    return Cuts(order.astype(np.int32), depths)  # type: ignore[arg-type]


def _sides(split: Callable[..., Any], key: Array, weights: sparse.csr_array) -> np.ndarray:
    sides, n = np.asarray(split(key, weights)), weights.shape[0]
    if sides.shape != (n,) or {*sides.tolist()} != {False, True}:
        raise InputError(
            f"The cut {name_of(split)} did not split a cluster of {n} nodes. Make it return {n} "
            "booleans, some true and some false."
        )
    return sides.astype(bool)


def _sparsest_prefix(key: Array, graph: Working, balance: float) -> np.ndarray:
    """[n] one side of the sparsest balanced cut along the leaves of several spectral trees."""
    topology = graph.topology
    weights = graph.host_weights
    n = len(topology.nodes)
    ranks = []
    changes = []
    for restart_key in jax.random.split(key, _RESTARTS):
        tree = _merges(_spectral_cuts(restart_key, graph, balance))
        positions = merges.first_positions(tree, merges.subtree_sizes(tree))[:n]
        # An edge is cut from when the prefix takes in its first end until it takes in the other.
        first, last = np.sort([positions[topology.sources], positions[topology.targets]], axis=0)
        ranks.append(positions)
        changes.append(np.bincount(first, weights, n) - np.bincount(last, weights, n))
    # With no edge at all, `bincount` gives integers.
    return sweep.sparsest_prefix(np.array(ranks), np.array(changes, float), balance)


def _finish(
    cuts: Cuts, graph: Working, privacy: dict[str, Any], key: Array | None, is_tied: Any
) -> Tree:
    """The tree of these cuts of a graph; regrafted, if there is a key."""
    tree, topology, weights = _merges(cuts), graph.topology, graph.host_weights
    if key is not None:
        tree = regraft.refine(tree, topology.sources, topology.targets, weights, seed_of(key))
    linkage, components = to_linkage(tree, topology, weights, is_tied)
    return Tree(linkage, topology.nodes, privacy, components if components.any() else None)


def _merges(cuts: Cuts) -> np.ndarray:
    return merges.from_cuts(np.array(cuts.order), np.array(cuts.depths))
