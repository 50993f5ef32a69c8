"""From a release to a tree. All of this is post-processing, and spends no ε."""

import concurrent.futures
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import Array
from scipy import sparse

from fairjax._runtime import hosts, stages
from fairjax.errors import InputError, name_of, suggest
from fairjax.hierarchy import merges as merge_lists
from fairjax.hierarchy.cuts import arv, coarse, dense, regraft, spectral, sweep
from fairjax.hierarchy.cuts.spectral import Cuts, seed_of
from fairjax.hierarchy.cuts.sweep import BALANCE
from fairjax.hierarchy.denoisers.methods import Method, WorkingGraph, checked_method, working_graph
from fairjax.hierarchy.edges import Edges, node_capacity
from fairjax.hierarchy.linkage import to_linkage
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import Tree
from fairjax.hierarchy.units.released import Release

Cut = str | Callable[..., Any]

_RESTARTS = 4  # A single cut is the best along the leaves of this many trees.
# The eigenvector steps that each level is allowed, by whether the tree will be regrafted.
# Regrafting mends rough cuts sooner than more steps would.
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

    Returns:
        A binary tree over the release's nodes, which carries the release's guarantee.

    Raises:
        InputError: If the method or the cut is unknown, does not suit the release, or returns the
            wrong shape.

    >>> release = hierarchy.simulate_release(key, graph, epsilon=1.0)
    >>> tree = hierarchy.build(key, release, lambda release: release.weights.clip(1))
    >>> tree.linkage.shape
    (33, 4)
    """
    graph = working_graph(release, method)
    denoiser = checked_method(method)
    refine = denoiser.refines if refine is None else refine
    return grow(key, graph, refine, cut, release.guarantee(denoiser.name), release.is_tied)


def recursive_cuts(key: Array, release: Release, method: Method = "denoised") -> Cuts:
    """Denoises a release and cuts it down to single nodes: the part of `build` that jits and vmaps.

    The cuts are spectral, and nothing is regrafted.

    Args:
        key: Seeds the search.
        release: From `release` or `simulate_release`.
        method: As for `build`.

    Returns:
        Two [n] arrays, which `tree_from_cuts` turns into a `Tree` and `dasgupta_cost_of_arrays`
        can score.
    """
    return _spectral_cuts(key, working_graph(release, method))


def tree_from_cuts(cuts: Cuts, release: Release, method: Method = "denoised") -> Tree:
    """Turns one result of `recursive_cuts` into a tree.

    Args:
        cuts: One result, with no batch axis.
        release: The release that was cut.
        method: The method that it was cut by, whose weights give the merges their heights.

    Returns:
        The tree, which is not regrafted.
    """
    graph = working_graph(release, method)
    privacy = release.guarantee(name_of(method))
    return _to_tree(cuts, graph, privacy, release.is_tied, regraft_key=None)


def balanced_sparsest_cut(
    key: Array,
    release: Release,
    method: Method = "denoised",
    *,
    balance: float = BALANCE,
    cut: Cut = "spectral",
) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
    r"""Splits a released graph in two, seeking the least sparsity.

    .. math::
        \min_{S} \frac{w(S, V \setminus S)}{|S| \, |V \setminus S|}

    Args:
        key: Seeds the search.
        release: From `release` or `simulate_release`.
        method: As for `build`.
        balance: The least share of the nodes on each side, up to 0.5. Only the cuts "spectral"
            and "arv" keep to it.
        cut: As for `build`.

    Returns:
        The names on the two sides, the smaller side first.

    Raises:
        InputError: If there are fewer than two nodes, or the balance is out of range.
    """
    graph = working_graph(release, method)
    nodes = release.topology.nodes
    check_balance(len(nodes), balance)
    cut_function = checked_cut(cut, len(nodes))
    if cut_function is arv.arv_cut:
        cut_function = functools.partial(cut_function, balance=balance)
    if cut_function is spectral_cut:
        is_left = _sparsest_prefix(key, graph, balance)
    else:
        is_left = _checked_sides(cut_function, key, graph.matrix())
    sides = (frozenset(itertools.compress(nodes, side)) for side in (is_left, ~is_left))
    smaller, larger = sorted(sides, key=len)
    return smaller, larger


def spectral_cut(key: Array, weights: Any, balance: float = BALANCE) -> np.ndarray:
    """Cuts a graph in two by sweeping along its Fiedler vector.

    This is the default cut. `build` makes it in all clusters of one level at once.

    Args:
        key: Seeds the search for the vector.
        weights: [n, n] symmetric SciPy sparse weights.
        balance: The least share of the nodes on each side.

    Returns:
        [n] booleans that mark one side.
    """
    return _sparsest_prefix(key, _graph_of_matrix(weights), balance)


_CUTS: dict[str, Callable[..., Any]] = {
    "spectral": spectral_cut,
    "arv": arv.arv_cut,
    "agglomerative": dense.agglomerative_cut,
}


def checked_cut(cut: Cut, n: int) -> Callable[..., Any]:
    """Looks a cut up, and checks that it can take a graph of this size.

    Args:
        cut: The name of one of our cuts, or a function.
        n: The number of nodes.

    Returns:
        The cut's function.

    Raises:
        InputError: If the name is unknown, or the graph is too large for the cut.
    """
    if not callable(cut) and cut not in tuple(_CUTS):
        raise InputError(f"There is no cut {cut!r}. {suggest(str(cut), _CUTS)}")
    cut_function = _CUTS[cut] if isinstance(cut, str) else cut
    if cut_function in (arv.arv_cut, dense.agglomerative_cut):
        dense.check_size(n)
    return cut_function


def check_balance(n: int, balance: float) -> None:
    """Refuses a balance that no cut of n nodes can have."""
    if n < 2 or not 0 <= balance <= 0.5:
        raise InputError(
            f"Can't cut {n} node(s) with balance {balance}. Give two nodes or more, and a balance "
            "from 0 to 0.5."
        )


@stages.stage("Building the tree")
def grow(
    key: Array,
    graph: WorkingGraph,
    refine: bool,
    cut: Cut,
    privacy: dict[str, Any],
    is_tied: Any = True,
) -> Tree:
    """Cuts a graph down to single nodes, and makes a tree of the cuts.

    Args:
        key: Seeds the cuts and the regrafting.
        graph: The weights to cut by.
        refine: Whether to regraft subtrees after cutting.
        cut: As for `build`.
        privacy: The guarantee that the tree will carry.
        is_tied: [n] whether the release gives each node a tie, or True for all.

    Returns:
        The tree.
    """
    cut_function = checked_cut(cut, len(graph.topology.nodes))
    needs_search = graph.ranking is None  # A ranking already decides the best tree.
    if needs_search and cut_function is not spectral_cut:
        cuts = _cuts_on_host(key, graph.matrix(), cut_function)
    else:
        cuts = _spectral_cuts(key, graph, refine=refine)
    regraft_key = key if refine and needs_search else None
    return _to_tree(cuts, graph, privacy, is_tied, regraft_key)


def build_together(
    starts: Sequence[tuple[Array, Release]],
    method: Method,
    refine: bool | None,
    size: int,
    devices: Sequence[jax.Device],
) -> list[Callable[[], Tree]]:
    """Starts `build` on several releases of one graph, and vmaps their spectral cuts.

    Args:
        starts: The key and the release of each trial. The releases have the same edges.
        method: As for `build`.
        refine: As for `build`.
        size: The batch is padded to this many trials, a multiple of the number of devices.
        devices: The batch is split over these.

    Returns:
        For each trial, a function that does the rest on the host and returns the tree.
    """
    denoiser = checked_method(method)
    refine = denoiser.refines if refine is None else refine
    keys = [key for key, _ in starts]
    releases = [release for _, release in starts]
    n = len(releases[0].topology.nodes)
    if refine and n >= coarse.LEAST_NODES:  # Each graph may be shrunk to a different shape.
        return [functools.partial(build, *start, denoiser, refine=True) for start in starts]

    graphs = [working_graph(release, denoiser) for release in releases]
    mesh = hosts.in_a_row(devices)
    edges = hosts.put(graphs[0].edges, hosts.whole(mesh))

    def cuts_of(trials: Sequence[int]) -> Cuts:
        batch_keys = hosts.put_keys(jnp.stack([keys[trial] for trial in trials]), hosts.split(mesh))
        weights = hosts.put(
            np.stack([graphs[trial].edges.weights for trial in trials]), hosts.split(mesh)
        )
        capacity = node_capacity(graphs[0].topology)
        return hosts.fetch(
            _vmapped_cuts(batch_keys, weights, edges, _EIGENVECTOR_STEPS[refine], capacity)
        )

    # One CPU device runs a small graph's cuts on one core, so each core gets a batch of its own.
    is_one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
    threads = min(joblib.cpu_count(), size) if is_one_cpu else 1
    batches = np.resize(np.arange(len(starts)), (threads, -(-size // threads))).tolist()
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        batch_cuts = jax.tree.map(lambda *parts: np.concatenate(parts), *pool.map(cuts_of, batches))

    def finish(index: int) -> Tree:
        cuts = Cuts(batch_cuts.order[index, :n], batch_cuts.depths[index, :n])
        privacy = releases[index].guarantee(denoiser.name)
        regraft_key = keys[index] if refine else None
        return _to_tree(cuts, graphs[index], privacy, releases[index].is_tied, regraft_key)

    return [functools.partial(finish, index) for index in range(len(starts))]


@functools.partial(jax.jit, static_argnames="n")
def _vmapped_cuts(keys: Array, weights: Array, edges: Edges, steps: int, n: int) -> Cuts:
    """[trials, n] cuts of one list of edges, under [trials] keys and [trials, capacity] weights."""

    def trial(key: Array, weights: Array) -> Cuts:
        return spectral.recursive_cuts(key, edges._replace(weights=weights), n, BALANCE, steps)

    return jax.vmap(trial)(keys, weights)


def _graph_of_matrix(weights: Any) -> WorkingGraph:
    upper = sparse.triu(weights, 1, "csr").tocoo()
    topology = Topology(tuple(range(weights.shape[0])), upper.row, upper.col)
    return WorkingGraph.of(topology, upper.data)


def _spectral_cuts(
    key: Array, graph: WorkingGraph, balance: float = BALANCE, refine: bool = False
) -> Cuts:
    """The default cuts of a graph. `refine` says that regrafting will mend rough ones."""
    n = len(graph.topology.nodes)
    if graph.ranking is not None:  # One node is peeled off at each depth.
        peeled: Any = graph.ranking.astype(np.int32), np.arange(n, dtype=np.int32)
        return Cuts(*peeled)
    if refine and n >= coarse.LEAST_NODES:
        small_graph = coarse.shrunk(graph.matrix())
        if small_graph is not None:
            set_cuts = _spectral_cuts(key, _graph_of_matrix(small_graph.weights), balance, refine)
            return coarse.expanded(set_cuts, small_graph.labels)

    capacity = node_capacity(graph.topology)
    steps = _EIGENVECTOR_STEPS[bool(refine)]
    cuts = spectral.recursive_cuts(key, graph.edges, capacity, float(balance), steps)
    # Padding nodes have no edges and the highest indices, so they stay at the right end. They are
    # dropped on the host, since slicing on the device would compile once for each length.
    if not isinstance(cuts.order, jax.core.Tracer):
        cuts = jax.device_get(cuts)
    return Cuts(cuts.order[:n], cuts.depths[:n])


def _cuts_on_host(key: Array, weights: sparse.csr_array, cut_function: Callable[..., Any]) -> Cuts:
    """Splits a graph until single nodes remain: into its components, or else by the function."""
    n = weights.shape[0]
    order = np.arange(n)
    depths = np.zeros(n, np.int32)
    pending = [(0, n, 0)]  # Each cluster's start and stop in the order, and its depth.
    while pending:
        start, stop, depth = pending.pop()
        nodes = order[start:stop]
        inner_weights = weights[nodes][:, nodes]
        count, parts = sparse.csgraph.connected_components(inner_weights, directed=False)
        if count == 1 and len(nodes) == 2:  # A pair has one cut, and few eigensolvers take it.
            parts = np.array([1, 0])
        elif count == 1 and len(nodes) > 2:
            cut_key = jax.random.fold_in(jax.random.fold_in(key, depth), start) if depth else key
            parts = _checked_sides(cut_function, cut_key, inner_weights).astype(int)
        order[start:stop] = nodes[np.argsort(parts, kind="stable")]
        bounds = start + np.cumsum([0, *np.bincount(parts)])
        depths[bounds[1:-1]] = depth
        for part_start, part_stop in itertools.pairwise(bounds):
            if part_stop - part_start > 1:
                pending.append((part_start, part_stop, depth + 1))
    return Cuts(order.astype(np.int32), depths)  # type: ignore[arg-type]


def _checked_sides(
    cut_function: Callable[..., Any], key: Array, weights: sparse.csr_array
) -> np.ndarray:
    """[n] booleans from a cut that may be the user's, if they really split the nodes."""
    sides = np.asarray(cut_function(key, weights))
    n = weights.shape[0]
    if sides.shape != (n,) or set(sides.tolist()) != {False, True}:
        raise InputError(
            f"The cut {name_of(cut_function)} did not split a cluster of {n} nodes. Make it return "
            f"{n} booleans, some true and some false."
        )
    return sides.astype(bool)


def _sparsest_prefix(key: Array, graph: WorkingGraph, balance: float) -> np.ndarray:
    """[n] one side of the sparsest balanced cut along the leaves of several spectral trees."""
    topology = graph.topology
    weights = graph.host_weights
    n = len(topology.nodes)
    ranks = []
    changes = []
    for restart_key in jax.random.split(key, _RESTARTS):
        merges = _merges_of(_spectral_cuts(restart_key, graph, balance))
        positions = merge_lists.first_positions(merges, merge_lists.subtree_sizes(merges))[:n]
        # An edge is cut from when the prefix takes in its first end until it takes in the other.
        first, last = np.sort([positions[topology.sources], positions[topology.targets]], axis=0)
        ranks.append(positions)
        changes.append(np.bincount(first, weights, n) - np.bincount(last, weights, n))
    return sweep.sparsest_prefix(np.array(ranks), np.array(changes), balance)


def _to_tree(
    cuts: Cuts,
    graph: WorkingGraph,
    privacy: dict[str, Any],
    is_tied: Any,
    regraft_key: Array | None,
) -> Tree:
    """The tree of these cuts of a graph. It is regrafted if there is a key for that."""
    merges = _merges_of(cuts)
    topology = graph.topology
    weights = graph.host_weights
    if regraft_key is not None:
        seed = seed_of(regraft_key)
        merges = regraft.refine(merges, topology.sources, topology.targets, weights, seed)
    linkage, components = to_linkage(merges, topology, weights, is_tied)
    return Tree(linkage, topology.nodes, privacy, components if components.any() else None)


def _merges_of(cuts: Cuts) -> np.ndarray:
    return merge_lists.from_cuts(np.array(cuts.order), np.array(cuts.depths))
