"""What a mechanism puts out. Everything after it sees this, and nothing else."""

import dataclasses

import jax
import numpy as np
from jax import Array

from fairjax._runtime import storage
from fairjax.hierarchy.privacy.edge import Degrees, Responses
from fairjax.hierarchy.privacy.event import NoisyCounts
from fairjax.hierarchy.privacy.person import NoisyShares
from fairjax.hierarchy.topology import Topology

Channel = NoisyCounts | Responses | Degrees | NoisyShares


_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Release:
    """Noisy weights, and public facts. Whatever is computed from it spends no further ε.

    A pytree whose leaves are `weights`, `epsilon` and any `degrees`.

    Attributes:
        weights: [m] noisy weights, in the topology's order. Some may be negative.
        epsilon: The privacy loss of publishing them.
        topology: Nodes and edges. Under "weight" the edges are the true ones, which are public.
            Under the other units they are the mechanism's output, and many are false.
        sensitivity: The change in weights, or the number of events, that is hidden.
        min_weight: The public lower bound on the true weights.
        noise_source: "opendp", or "jax-simulation" for an experiment.
        unit: What is protected: "weight", "event", "edge" or "person".
        delta: The δ of (ε, δ)-differential privacy.
        release_id: Random, to find this release in a budget. An experiment has none.
        channel: How the noise was made, under any unit but "weight".
        degrees: [n] noisy numbers of ties, if "edge" released those and no pairs.
        checksums: Of what the secure mechanism put out, in double and in single precision.
    """

    weights: np.ndarray | Array
    epsilon: float | Array
    topology: Topology = dataclasses.field(metadata=_STATIC)
    sensitivity: float = dataclasses.field(metadata=_STATIC)
    min_weight: float = dataclasses.field(metadata=_STATIC)
    noise_source: str = dataclasses.field(metadata=_STATIC)
    unit: str = dataclasses.field(default="weight", metadata=_STATIC)
    delta: float = dataclasses.field(default=0.0, metadata=_STATIC)
    release_id: str | None = dataclasses.field(default=None, metadata=_STATIC)
    channel: Channel | None = dataclasses.field(default=None, metadata=_STATIC)
    degrees: np.ndarray | None = None
    checksums: tuple[str, ...] = dataclasses.field(default=(), repr=False, metadata=_STATIC)

    @property
    def is_intact(self) -> bool:
        """Whether its values and terms are still those that the secure mechanism put out."""
        return bool(self.checksums) and _checksum(self, float) in self.checksums

    @property
    def is_tied(self) -> np.ndarray:
        """[n] whether it gives each node a tie."""
        if self.degrees is not None:
            return np.asarray(self.degrees) > 0
        ends = np.concatenate([self.topology.sources, self.topology.targets])
        return np.bincount(ends, minlength=len(self.topology.nodes)) > 0

    @property
    def noise_scale(self) -> float | Array:
        """The scale of Laplace noise that gives this ε at this sensitivity."""
        return self.sensitivity / self.epsilon


def sealed(release: Release) -> Release:
    """With its checksums. Passing through JAX may round it, which is post-processing."""
    checksums = _checksum(release, np.float64), _checksum(release, np.float32)
    return dataclasses.replace(release, checksums=checksums)


def _checksum(release: Release, precision: type) -> str:
    topology, degrees = release.topology, () if release.degrees is None else release.degrees
    values = np.append(np.asarray(release.weights, float), np.append(release.epsilon, degrees))
    with np.errstate(over="ignore"):
        values = values.astype(precision).astype(float)
    terms = np.array(repr((release.unit, release.sensitivity, release.delta, len(topology.nodes))))
    return storage.digest(values, topology.sources, topology.targets, terms)
