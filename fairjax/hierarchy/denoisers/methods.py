"""Denoisers, which estimate the weights to cut by from a release alone, and their names."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from fairjax.errors import InputError, name_of, note, suggest
from fairjax.hierarchy.denoisers import associations, complete, latent, lognormal, screening
from fairjax.hierarchy.edges import Edges, node_capacity, padded_edges
from fairjax.hierarchy.topology import DENSE_NODES, Topology, pair_count, pair_ends
from fairjax.hierarchy.units.edge import Responses
from fairjax.hierarchy.units.event import NoisyCounts
from fairjax.hierarchy.units.person import NoisyShares
from fairjax.hierarchy.units.released import Release
from fairjax.privacy import guarantee

Method = str | Callable[[Release], Any]


@dataclasses.dataclass(frozen=True)
class Denoiser:
    """A function from a release to its [m] weights, with what `build` should know of it.

    Attributes:
        name: What tables and privacy.json call it.
        function: Gives a weight for each of the release's m edges; or else for every pair of
            nodes, in the order of `np.triu_indices`.
        refines: Whether its trees are regrafted by default.
        needs_public_edges: Whether it is for the unit "weight" alone.
    """

    name: str
    function: Callable[[Release], Any]
    refines: bool = True
    needs_public_edges: bool = False

    def __call__(self, release: Release) -> Any:
        return self.function(release)

    @property
    def __name__(self) -> str:
        return self.name


def posterior_means(release: Release) -> Any:
    """Estimates the true weights by their posterior means, under the model that suits the release.

    Args:
        release: A release of pairs, under any unit.

    Returns:
        A weight for each of the release's m edges; or, where ties were hidden among few nodes, for
        every pair of nodes.
    """
    topology = release.topology
    channel = release.channel
    n = len(topology.nodes)
    if isinstance(channel, NoisyShares):
        return associations.estimated(np.asarray(release.weights), channel.deviation)
    if isinstance(channel, NoisyCounts | Responses):
        model = screening.expected_weights if n > DENSE_NODES else latent.posterior_means
        return model(topology, np.asarray(release.weights), channel)

    is_complete = 16 <= n <= 2 * DENSE_NODES and len(topology.sources) >= 0.9 * pair_count(n)
    posterior = complete.posterior_weights if is_complete else lognormal.posterior_weights
    # The models work in single precision, so they get numbers of at most about 1.
    unit = _magnitude(release)
    xp = _numpy_for(release)
    noise_scale = xp.float32(release.noise_scale / unit)
    min_weight = xp.float32(release.min_weight / unit)
    edges = padded_edges(topology, release.weights / unit)
    means = posterior(edges, node_capacity(topology), noise_scale, min_weight).weights
    return _numpy_for(means).asarray(means, float)[: len(topology.sources)] * unit


def shifted(factor: float = 5) -> Denoiser:
    r"""Makes the poster's algorithm, which adds the same amount to every noisy weight.

    For n nodes, the sensitivity s and the `factor` c, the cuts see the weights

    .. math::
        \tilde{w}_e + c \log_2(n) \, s / \varepsilon

    Args:
        factor: The amount is factor × log2(n) × sensitivity / ε. The default is the factor in the
            code of Deng et al. (2025).

    Returns:
        A denoiser for the unit "weight", whose trees are not regrafted by default.

    >>> release = hierarchy.simulate_release(key, graph, 1.0)
    >>> hierarchy.build(key, release, hierarchy.shifted(factor=2)).privacy["method"]
    'shift(2)'
    """
    name = "shift" if factor == 5 else f"shift({factor:g})"
    return Denoiser(name, functools.partial(_shift, factor), refines=False, needs_public_edges=True)


def _shift(factor: float, release: Release) -> Any:
    return release.weights + factor * np.log2(len(release.topology.nodes)) * release.noise_scale


def _as_released(release: Release) -> Any:
    return release.weights


def _all_alike(release: Release) -> Any:
    return np.ones(len(release.topology.sources)) * _magnitude(release)


METHODS = {
    "denoised": Denoiser("denoised", posterior_means),
    "shift": shifted(),
    "input-perturbation": Denoiser("input-perturbation", _as_released, refines=False),
    "topology": Denoiser("topology", _all_alike, needs_public_edges=True),
}


def checked_method(method: Method, unit: str = "weight") -> Denoiser:
    """Looks a method up, and checks that it can be used under a unit of privacy.

    Args:
        method: A name in `METHODS`, or a function of a release.
        unit: What the release protects.

    Returns:
        The method as a denoiser.

    Raises:
        InputError: If the name is unknown, or the method needs edges that the unit hides.
    """
    if not callable(method) and method not in tuple(METHODS):
        raise InputError(f"There is no method {method!r}. {suggest(str(method), METHODS)}")
    denoiser = METHODS[method] if isinstance(method, str) else method
    if not isinstance(denoiser, Denoiser):
        return Denoiser(name_of(denoiser), denoiser)
    if unit != "weight" and denoiser.needs_public_edges:
        raise InputError(
            f"The method {denoiser.name} relies on public edges, which --protect {unit} hides. Use "
            "denoised or input-perturbation."
        )
    return denoiser


class WorkingGraph(NamedTuple):
    """The graph that a tree is searched on.

    Attributes:
        topology: The nodes and edges.
        edges: The same edges, padded, with their weights up to a common factor.
        ranking: [n] nodes, if the best tree is known to peel them off in this order.
    """

    topology: Topology
    edges: Edges
    ranking: np.ndarray | None = None

    @classmethod
    def of(cls, topology: Topology, weights: Any, unit: Any = None) -> "WorkingGraph":
        """Rescales weights of any size, and puts them on the device.

        Args:
            topology: The nodes and the m edges.
            weights: [m] weights, concrete or traced. Negative ones count as 0.
            unit: What the weights are divided by. The default, the largest weight, is only for
                concrete weights.

        Returns:
            The graph, with weights below 1.
        """
        xp = _numpy_for((weights, unit))
        if unit is None:
            unit = weights.max(initial=0) or 1
        weights = xp.maximum(weights, 0) / unit
        # Scaling by a power of two rounds nothing, and brings any weights into float32's range.
        _, exponent = xp.frexp(xp.max(weights, initial=0))
        weights = xp.ldexp(weights, -exponent)
        return cls(topology, padded_edges(topology, weights))

    @property
    def host_weights(self) -> np.ndarray:
        """[m] the weights without their padding, as NumPy's float64."""
        return np.asarray(self.edges.weights)[: len(self.topology.sources)].astype(np.float64)

    def matrix(self) -> sparse.csr_array:
        """Puts the weights in a symmetric [n, n] matrix on the host."""
        return self.topology.matrix(self.host_weights)


def working_graph(release: Release, method: Method) -> WorkingGraph:
    """Denoises a release into the graph that its tree is searched on.

    Args:
        release: From `release` or `simulate_release`.
        method: A name in `METHODS`, or a function of the release. It is not called if only degrees
            were released.

    Returns:
        The release's nodes, with the denoiser's edges and weights. Negative weights count as 0.

    Raises:
        InputError: If the release is none, or the method does not suit it or gives invalid weights.
    """
    if not isinstance(release, Release):
        raise InputError(
            f"A private tree is built from a Release, not a {type(release).__name__}. Call "
            "hierarchy.release first, or use hierarchy.build_without_privacy."
        )
    denoiser = checked_method(method, release.unit)
    topology = release.topology
    n = len(topology.nodes)
    if release.degrees is not None:
        note(guarantee.RANKING_WARNING)
        return _ranked(topology, np.asarray(release.degrees))

    weights = denoiser(release)
    is_traced = isinstance(weights, jax.core.Tracer)
    weights = weights if is_traced else np.asarray(weights, float)
    valid_shapes = topology.sources.shape, (pair_count(n),)
    if weights.shape not in valid_shapes or not (is_traced or np.isfinite(weights).all()):
        raise InputError(
            f"The denoiser {denoiser.name} gave an array of shape {weights.shape}. Make it return "
            f"a finite weight for each of the release's {len(topology.sources):,} edges."
        )
    if weights.shape != topology.sources.shape:  # Every pair has a weight.
        topology = Topology(topology.nodes, *pair_ends(np.arange(pair_count(n)), n))
    unit = _magnitude(release) if release.unit == "weight" else None
    return WorkingGraph.of(topology, weights, unit)


def _ranked(topology: Topology, degrees: np.ndarray) -> WorkingGraph:
    """The graph for a release of [n] degrees alone, with the ranking that decides its tree.

    Knowing only degrees, one expects weights in proportion to their products. Of any three nodes,
    the two of highest degree are then best joined first, and one tree does that for all triples at
    once. The edges, a star on the node of highest degree, only give the merges their heights.
    """
    ranking = np.argsort(degrees, kind="stable")
    others = np.sort(ranking[:-1])
    ends = np.sort([others, np.full_like(others, ranking[-1])], axis=0).astype(np.int32)
    star = WorkingGraph.of(Topology(topology.nodes, *ends), np.maximum(degrees[others], 1))
    return star._replace(ranking=ranking)


def _magnitude(release: Release) -> Any:
    """A number above all noisy weights. Divided by it, any float64 weights fit in float32."""
    xp = _numpy_for(release)
    return xp.max(xp.abs(release.weights), initial=release.min_weight) + release.noise_scale


def _numpy_for(tree: Any) -> Any:
    """`jax.numpy` if any leaf of the pytree is traced, and else `numpy`, which keeps float64."""
    return jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree)) else np
