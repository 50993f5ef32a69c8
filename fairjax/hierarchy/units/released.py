"""What a mechanism puts out, and how much of it may be noise. All that follows sees only this."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import linalg
from scipy.spatial import distance

from fairjax._runtime import storage
from fairjax.hierarchy.topology import DENSE_NODES, Topology, pair_count, pair_numbers
from fairjax.hierarchy.units.edge import Degrees, Responses
from fairjax.hierarchy.units.event import NoisyCounts
from fairjax.hierarchy.units.person import NoisyShares
from fairjax.privacy import guarantee, noise
from fairjax.privacy.guarantee import Terms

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
        checksums: Digests of the secure mechanism's output, in double and in single precision.
        mechanism: The name of the user's simulated mechanism, if there was one.
        meeting_gap: Under "event", the gap in seconds that ends a meeting, if events are meetings.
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
    mechanism: str | None = dataclasses.field(default=None, metadata=_STATIC)
    meeting_gap: float | None = dataclasses.field(default=None, metadata=_STATIC)

    def guarantee(self, method: str) -> dict[str, Any]:
        """States what a tree that is built from this release protects.

        Args:
            method: The name of the method that builds the tree.

        Returns:
            The content of the tree's privacy.json.
        """
        terms = Terms(self.unit, self.epsilon, self.sensitivity, self.delta, self.meeting_gap)
        promise = guarantee.statement(terms, self.noise_source, self.is_intact, self.release_id)
        is_of_weights = self.unit == "weight"
        scale = float(self.noise_scale) * (2**0.5 if self.delta else 1)  # For a Gaussian, σ.
        return promise | {
            "mechanism": self.mechanism or promise["mechanism"],
            "min_weight": self.min_weight if is_of_weights else None,
            "noise_scale": scale if is_of_weights and not self.mechanism else None,
            "method": method,
            "event_log_warning": guarantee.EVENTS_WARNING if self.topology.from_events else None,
        }

    @property
    def is_intact(self) -> bool:
        """Whether the values and terms are still exactly what the secure mechanism put out."""
        return bool(self.checksums) and _checksum(self, float) in self.checksums

    @property
    def is_tied(self) -> np.ndarray:
        """[n] whether the release gives each node a tie."""
        if self.degrees is not None:
            return np.asarray(self.degrees) > 0
        ends = np.concatenate([self.topology.sources, self.topology.targets])
        return np.bincount(ends, minlength=len(self.topology.nodes)) > 0

    @property
    def noise_scale(self) -> float | Array:
        """The scale of Laplace noise that gives this ε at this sensitivity.

        With a δ, it is the scale at which Laplace noise has the added Gaussian's variance.
        """
        if self.delta:
            deviation = noise.gaussian_deviation(float(self.epsilon), self.delta)
            return self.sensitivity * deviation / 2**0.5
        return self.sensitivity / self.epsilon


def sealed(release: Release) -> Release:
    """Adds the checksums by which `Release.is_intact` later tells that nothing has changed.

    Args:
        release: What the secure mechanism has just put out.

    Returns:
        The release with two checksums. One is of its values in single precision, since passing
        through JAX may round them, which is post-processing.
    """
    checksums = _checksum(release, np.float64), _checksum(release, np.float32)
    return dataclasses.replace(release, checksums=checksums)


def _checksum(release: Release, precision: type) -> str:
    topology = release.topology
    degrees = () if release.degrees is None else release.degrees
    values = np.append(np.asarray(release.weights, float), np.append(release.epsilon, degrees))
    with np.errstate(over="ignore"):
        values = values.astype(precision).astype(float)
    terms = (
        release.unit,
        release.sensitivity,
        release.delta,
        release.meeting_gap,
        len(topology.nodes),
    )
    return storage.digest(values, topology.sources, topology.targets, np.array(repr(terms)))


class NoiseEstimate(NamedTuple):
    """How much of a release may be noise. These estimates spend no ε.

    Attributes:
        noise_share: Where ties are hidden, the share of the released pairs that noise alone would
            give. Elsewhere, the noise's share of the released numbers' variance.
        released_pairs: How many pairs were released, where ties are hidden.
        patterns: How many independent patterns among the nodes stand above what the same values
            show when dealt to pairs at random. It is counted for hidden ties among few nodes.
        is_ranking: Whether only degrees were released.
    """

    noise_share: float
    released_pairs: int | None = None
    patterns: int | None = None
    is_ranking: bool = False


def estimate_noise(release: Release) -> NoiseEstimate:
    """Compares what was released with what noise alone would have given.

    Args:
        release: A release under any unit.

    Returns:
        The estimates that suit the release's channel.
    """
    values = np.asarray(release.weights)
    channel = release.channel
    n = len(release.topology.nodes)
    if isinstance(channel, NoisyCounts | Responses):
        share = min(channel.false_chance * pair_count(n) / max(len(values), 1), 1)
        patterns = _count_patterns(release) if n <= DENSE_NODES else None
        return NoiseEstimate(share, len(values), patterns)
    if isinstance(channel, Degrees):
        deviation = np.sqrt(0.5) / np.sinh(0.5 / channel.scale)  # Of discrete Laplace noise.
        share = _share_of_variance(np.asarray(release.degrees), deviation)
        return NoiseEstimate(share, is_ranking=True)
    if isinstance(channel, NoisyShares):
        # Popularity is plain to see, but makes no tree. So only what it leaves unexplained counts.
        totals = np.maximum(distance.squareform(values).sum(1), 0)
        expected = np.outer(totals, totals)[np.triu_indices(n, 1)] / (totals.sum() or 1)
        return NoiseEstimate(_share_of_variance(values - expected, channel.deviation))
    return NoiseEstimate(_share_of_variance(values, np.sqrt(2) * float(release.noise_scale)))


def _share_of_variance(values: np.ndarray, deviation: float) -> float:
    """The share of the values' variance that noise of this deviation explains, at most 1."""
    with np.errstate(over="ignore", invalid="ignore"):
        ratio = np.nan_to_num(np.var(values / deviation), nan=np.inf) if len(values) else 1
    return 1 / max(float(ratio), 1)


def _count_patterns(release: Release) -> int:
    """How many eigenvalues of the released matrix exceed those of its values in random places."""
    topology = release.topology
    n = len(topology.nodes)
    values = np.asarray(release.weights)
    if not len(values):
        return 0
    # The logarithm keeps a few heavy pairs from passing for patterns.
    log_values = np.zeros(pair_count(n))
    pairs = pair_numbers(topology.sources, topology.targets, n)
    log_values[pairs] = np.log1p(values / np.median(values))
    log_values -= log_values.mean()
    shuffled = np.random.default_rng(0).permutation(log_values)
    eigenvalues = linalg.eigvalsh(distance.squareform(log_values))
    largest_by_chance = linalg.eigvalsh(distance.squareform(shuffled))[-1]
    # The largest eigenvalue of noise varies by about n^(-2/3) of itself (Tracy and Widom, 1996).
    return int(np.sum(eigenvalues > largest_by_chance * (1 + 3 * n ** (-2 / 3))))
