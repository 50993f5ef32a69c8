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
        checksums: Of what the secure mechanism put out, in double and in single precision.
        mechanism: The name of a simulated mechanism of the user's own.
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

    def guarantee(self, method: str) -> dict[str, Any]:
        """The content of privacy.json, for a tree that this method builds from it."""
        terms = Terms(self.unit, self.epsilon, self.sensitivity, self.delta)
        promise = guarantee.statement(terms, self.noise_source, self.is_intact, self.release_id)
        of_weights = self.unit == "weight"
        scale = float(self.noise_scale) * (2**0.5 if self.delta else 1)  # A Gaussian's is its σ.
        return promise | {
            "mechanism": self.mechanism or promise["mechanism"],
            "min_weight": self.min_weight if of_weights else None,
            "noise_scale": scale if of_weights and not self.mechanism else None,
            "method": method,
            "event_log_warning": guarantee.EVENTS_WARNING if self.topology.from_events else None,
        }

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
        """The scale of Laplace noise that gives this ε at this sensitivity.

        With a δ, it is that of Laplace noise with the variance of the Gaussian that was added.
        """
        if self.delta:
            deviation = noise.gaussian_deviation(float(self.epsilon), self.delta)
            return self.sensitivity * deviation / 2**0.5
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


class NoiseEstimate(NamedTuple):
    """Estimates, which spend no ε.

    Attributes:
        noise_share: Where ties are hidden, the share of the released pairs that noise alone would
            give. Elsewhere, the noise's share of the released numbers' variance.
        released_pairs: How many pairs were released, in the first case.
        patterns: How many independent patterns among the nodes stand above what the same values
            show when dealt to pairs at random. It is counted for hidden ties among few nodes.
        is_ranking: Whether only degrees were released.
    """

    noise_share: float
    released_pairs: int | None = None
    patterns: int | None = None
    is_ranking: bool = False


def estimate_noise(release: Release) -> NoiseEstimate:
    """Compares what was released with what noise alone would have given."""
    values, channel, n = np.asarray(release.weights), release.channel, len(release.topology.nodes)
    if isinstance(channel, NoisyCounts | Responses):
        share = min(channel.false_chance * pair_count(n) / max(len(values), 1), 1)
        return NoiseEstimate(share, len(values), _patterns(release) if n <= DENSE_NODES else None)
    if isinstance(channel, Degrees):
        deviation = np.sqrt(0.5) / np.sinh(0.5 / channel.scale)
        return NoiseEstimate(_share(np.asarray(release.degrees), deviation), is_ranking=True)
    if isinstance(channel, NoisyShares):
        # Popularity is plain to see, but makes no tree. What is left of most pairs does.
        totals = np.maximum(distance.squareform(values).sum(1), 0)
        expected = np.outer(totals, totals)[np.triu_indices(n, 1)] / (totals.sum() or 1)
        return NoiseEstimate(_share(values - expected, channel.deviation))
    return NoiseEstimate(_share(values, np.sqrt(2) * float(release.noise_scale)))


def _share(values: np.ndarray, deviation: float) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        ratio = np.nan_to_num(np.var(values / deviation), nan=np.inf) if len(values) else 1
    return 1 / max(float(ratio), 1)


def _patterns(release: Release) -> int:
    topology, n = release.topology, len(release.topology.nodes)
    if not len(values := np.asarray(release.weights)):
        return 0
    tamed = np.zeros(pair_count(n))
    pairs = pair_numbers(topology.sources, topology.targets, n)
    tamed[pairs] = np.log1p(values / np.median(values))
    tamed -= tamed.mean()
    dealt = np.random.default_rng(0).permutation(tamed)
    seen, by_chance = (linalg.eigvalsh(distance.squareform(each)) for each in (tamed, dealt))
    # The largest eigenvalue of noise varies by about n^(-2/3) of itself (Tracy and Widom, 1996).
    return int(np.sum(seen > by_chance[-1] * (1 + 3 * n ** (-2 / 3))))
