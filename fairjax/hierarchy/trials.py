"""Builds trees from several releases of one graph, with their denoising and cuts vmapped."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax._runtime import meshes
from fairjax.hierarchy import api
from fairjax.hierarchy.cuts import sparsest_cut
from fairjax.hierarchy.cuts.sparsest_cut import Cuts
from fairjax.hierarchy.edges import Edges, bucket, node_capacity
from fairjax.hierarchy.privacy import guarantee
from fairjax.hierarchy.privacy.released import Release
from fairjax.hierarchy.topology import Topology
from fairjax.hierarchy.tree import Tree
from fairjax.hierarchy.weights import working
from fairjax.hierarchy.weights.working import Denoiser, Scaled

Finish = Callable[[], Tree]

_OWN = Scaled(Edges(None, None, 0, None), 0, 0)  # type: ignore[arg-type]  # The ends are shared.


def cut(
    starts: Sequence[tuple[Array, Release]],
    method: str,
    refine: bool | None,
    size: int,
    devices: Sequence[jax.Device],
) -> list[Finish]:
    """For each key and release, a function that regrafts its cuts into the tree of `build`.

    The trials are padded to `size`, a multiple of the number of devices, and split over those.
    """
    topology, refine = starts[0][1].topology, api.refines(method, refine)
    padded, mesh = meshes.padded(starts, size), meshes.in_a_row(devices)
    own, shared = meshes.split(mesh), meshes.whole(mesh)

    def place(axis: int | None, *leaves: Array) -> ArrayLike:
        return meshes.put(leaves[0], shared) if axis is None else meshes.put(np.stack(leaves), own)

    scaled = [working.scale(release, method) for _, release in padded]
    stacked = jax.tree.map(place, _OWN, *scaled, is_leaf=lambda axis: axis is None)
    keys = meshes.put_keys(jnp.stack([key for key, _ in padded]), own)
    steps = api.eigenvector_steps(refine)
    n, denoiser = node_capacity(topology), working.denoiser(topology, method)
    cuts, estimates = meshes.fetch(_cut_all(keys, stacked, steps, n, denoiser))

    def finish(index: int) -> Tree:
        (key, release), n = starts[index], len(topology.nodes)
        found = Cuts(cuts.order[index, :n], cuts.depths[index, :n])
        used = estimates[index, : len(topology.sources)].astype(np.float64)
        privacy = guarantee.for_release(release, method)
        return api.finish(found, topology, used, privacy, key if refine else None, release.is_tied)

    return [functools.partial(finish, index) for index in range(len(starts))]


def bytes_for_one(topology: Topology) -> int:
    """A generous estimate of a trial's memory: some dozens of floats for each edge and node."""
    nodes = node_capacity(topology)
    neighbor_bits = min(nodes * nodes, 1 << 22)
    return 320 * (bucket(len(topology.sources), 1024) + nodes) + neighbor_bits + (8 << 20)


@functools.partial(jax.jit, static_argnames=("n", "denoiser"))
def _cut_all(
    keys: Array, scaled: Scaled, steps: int, n: int, denoiser: Denoiser | None
) -> tuple[Cuts, Array]:
    def trial(key: Array, scaled: Scaled) -> tuple[Cuts, Array]:
        edges = working.estimate(scaled, n, denoiser)
        return sparsest_cut.recursive_cuts(key, edges, n, api.BALANCE, steps), edges.weights

    return jax.vmap(trial, (0, _OWN))(keys, scaled)
