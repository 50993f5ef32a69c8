"""What a released value says of its pair, and which pairs of a large graph noise may have made.

Band 0 is no tie. Within each other band, a weight w is believed in proportion to 1 / w².

False ties fall on pairs at random, and the mechanism says how many. So pairs drawn at random show
what false ties look like, in shared neighbors and degrees, and a regression finds the surplus.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from fairjax.hierarchy.merges import compiled
from fairjax.hierarchy.topology import Topology, pair_count, pair_ends
from fairjax.hierarchy.units.edge import Responses
from fairjax.hierarchy.units.event import NoisyCounts

_BANDS, _POINTS = 6, 1024


_SAMPLE = 200_000
_ROUNDS = 3
_STEPS, _PRIOR_TIES = 100, 10


class Table(NamedTuple):
    """Values go by codes. Code 0 is for the pairs that were not released.

    Attributes:
        codes: [m] of the released pairs.
        thresholds: [bands - 1] least weight of each band but the first.
        log_likelihood: [bands, codes] of the value, given the band.
        means: [bands, codes] of the weight, given the band and the value.
    """

    codes: np.ndarray
    thresholds: np.ndarray
    log_likelihood: np.ndarray
    means: np.ndarray


def tabulate(values: np.ndarray, channel: NoisyCounts | Responses) -> Table:
    """The table for [m] released values. It has one shape for all, so that code compiles once."""
    thresholds = np.round(np.geomspace(1, max(channel.heavy, 32), _BANDS))
    top = max(values.max(initial=1), 8 * thresholds[-1])
    weights = np.unique(np.round(np.geomspace(1, top, _POINTS - 1)))
    seen, codes = np.unique(values, return_inverse=True)
    if isinstance(channel, NoisyCounts):  # A count goes to a weight within a percent or two of it.
        seen, codes = weights, np.searchsorted(weights, values).clip(max=len(weights) - 1)
    seen = np.pad(seen, (1, _POINTS - 1 - len(seen)))

    joint = channel.log_likelihood(seen, weights)
    prior, band = np.gradient(weights) / weights**2, np.searchsorted(thresholds, weights, "right")
    logs, means = [channel.log_likelihood(seen, np.zeros(1))[:, 0]], [np.zeros(_POINTS)]
    for inside in (band == number for number in range(1, _BANDS + 1)):
        within = joint[:, inside] + np.log(prior[inside] / prior[inside].sum())
        logs.append(special.logsumexp(within, axis=1))
        means.append(special.softmax(within, axis=1) @ weights[inside])
    return Table(codes + 1, thresholds, np.array(logs), np.array(means))


def expected_weights(
    topology: Topology, values: np.ndarray, channel: NoisyCounts | Responses
) -> np.ndarray:
    """[m] each released pair's chance of being a true tie, times its weight if it is one."""
    n, table = len(topology.nodes), tabulate(values, channel)
    if not len(values):
        return values
    rng, false = np.random.default_rng(0), channel.false_chance * pair_count(n)
    weights, evidence = _by_value(table, false)
    decoys = pair_ends(np.sort(rng.integers(pair_count(n), size=_SAMPLE)), n)
    sample = rng.choice(len(values), min(len(values), _SAMPLE), replace=False)
    ends = topology.sources, topology.targets
    chances = special.expit(evidence + np.log(max(len(values) / false - 1, 0.01)))
    for _ in range(_ROUNDS):
        half = sparse.csr_array((chances, ends), shape=(n, n))
        graph = half + half.T
        released, random = _features(graph, *ends, chances), _features(graph, *decoys, 0.0)
        slopes = _surplus(released[sample], len(values), random, false)
        chances = special.expit(released @ slopes + evidence)
    return chances * weights


def _by_value(table: Table, false: float) -> tuple[np.ndarray, np.ndarray]:
    """[m] each pair's weight if it is a tie, and the log odds that its value gives for that.

    How many ties each band has is estimated from all values, by expectation maximization.
    """
    given_release = table.log_likelihood - np.log(-np.expm1(table.log_likelihood[:, :1]))
    counts = np.bincount(table.codes, minlength=given_release.shape[1])
    prior = np.diff(1 / table.thresholds, append=0) * np.expm1(table.log_likelihood[1:, 0])
    ties = (prior := prior / prior.sum()) * max(counts.sum() - false, 1)
    for _ in range(_STEPS):
        blame = special.softmax(given_release + np.log(np.r_[false, ties])[:, None], axis=0)
        ties = blame[1:] @ counts + _PRIOR_TIES * prior
    joint = given_release[1:] + np.log(ties / ties.sum())[:, None]
    weights = np.sum(special.softmax(joint, axis=0) * table.means[1:], axis=0)
    evidence = special.logsumexp(joint, axis=0) - given_release[0]
    return weights[table.codes], evidence[table.codes]


def _features(
    graph: sparse.csr_array, sources: np.ndarray, targets: np.ndarray, own: np.ndarray | float
) -> np.ndarray:
    """[pairs, 5] what the rest of the graph says of each pair. Its own tie is left out."""
    degrees = graph.sum(1)
    typical = max(degrees.mean(), 1e-9)
    first, second = (
        np.log(np.maximum(degrees[e] - own, 0) / typical + 0.1) for e in (sources, targets)
    )
    shared = _shared(graph.indptr, graph.indices, graph.data, sources, targets)
    unit = max(float(np.sum(graph.data**2) / max(graph.data.sum(), 1e-9)) ** 2, 1e-9)
    common = np.log1p(shared / unit), np.sqrt(shared / unit)
    columns = *common, first + second, np.abs(first - second)
    return np.stack([np.ones(len(shared)), *columns], axis=1, dtype=np.float32)


def _surplus(released: np.ndarray, count: int, random: np.ndarray, false: float) -> np.ndarray:
    """The slopes for which true ties outnumber false ones by exp(features @ slopes).

    They are fitted by logistic regression of a sample of released pairs against the random ones.
    """
    true = max(count - false, 0.01 * count)

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits, parts = released @ slopes, random @ slopes
        odds = [np.logaddexp(0, each) + np.log(false / count) for each in (logits, parts)]
        value = np.logaddexp(0, -odds[0]).mean() + np.logaddexp(0, odds[1]).mean()
        slope = random.T @ (special.expit(odds[1]) * special.expit(parts)) / len(random)
        slope -= released.T @ (special.expit(-odds[0]) * special.expit(logits)) / len(released)
        return value + 1e-6 * slopes[1:] @ slopes[1:], slope + 2e-6 * np.r_[0, slopes[1:]]

    start = np.r_[np.log(true / false), np.zeros(released.shape[1] - 1)]
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-8).x


@compiled()
def _shared(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """For each pair, the sum over shared neighbors of the product of their two ties."""
    n, degrees = len(starts) - 1, np.diff(starts)
    # The end with more neighbors is spread out once for all its pairs, and the other is walked.
    larger = np.where(degrees[sources] >= degrees[targets], sources, targets)
    totals, row, spread = np.zeros(len(sources)), np.zeros(n), np.int64(0)
    row[others[starts[0] : starts[1]]] = weights[starts[0] : starts[1]]
    for pair in np.argsort(larger):
        if larger[pair] != spread:
            row[others[starts[spread] : starts[spread + 1]]] = 0
            spread = np.int64(larger[pair])
            start, end = starts[spread], starts[spread + 1]
            row[others[start:end]] = weights[start:end]
        walked = sources[pair] + targets[pair] - spread
        for slot in range(starts[walked], starts[walked + 1]):
            totals[pair] += weights[slot] * row[others[slot]]
    return totals
