"""What a released value says of its pair, and which pairs of a large graph noise may have made.

True weights are divided into bands. Band 0 is no tie. Within each other band, a weight w has a
prior chance in proportion to 1 / w².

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

_TIE_BANDS = 6  # The bands above band 0.
_CODES = 1024

_SAMPLE = 200_000  # The regression sees up to this many released pairs, and this many random ones.
_ROUNDS = 3  # The features and the chances of the ties are estimated from each other in turn.
_EM_STEPS = 100
_PRIOR_TIES = 10  # The prior on the bands' shares counts for this many ties.


class Table(NamedTuple):
    """What each released value says of its pair's band.

    Each value has a code, which is its column. Code 0 is for the pairs that were not released.

    Attributes:
        codes: [m] code of each released pair's value.
        thresholds: [bands - 1] least weight of each band but the first.
        log_likelihood: [bands, codes] log chance of the value, given the band.
        means: [bands, codes] mean of the true weight, given the band and the value.
    """

    codes: np.ndarray
    thresholds: np.ndarray
    log_likelihood: np.ndarray
    means: np.ndarray


def tabulate(values: np.ndarray, channel: NoisyCounts | Responses) -> Table:
    """Works out what each released value says of its pair's true weight.

    Args:
        values: [m] released values.
        channel: How the noise was made.

    Returns:
        The table. Its numbers of bands and codes are always the same, so that code compiles once.
    """
    thresholds = np.round(np.geomspace(1, max(channel.heavy, 32), _TIE_BANDS))
    heaviest = max(values.max(initial=1), 8 * thresholds[-1])
    weights = np.unique(np.round(np.geomspace(1, heaviest, _CODES - 1)))
    if isinstance(channel, NoisyCounts):  # A count goes to a weight within a percent or two of it.
        coded_values = weights
        codes = np.searchsorted(weights, values).clip(max=len(weights) - 1)
    else:
        coded_values, codes = np.unique(values, return_inverse=True)
    coded_values = np.pad(coded_values, (1, _CODES - 1 - len(coded_values)))

    by_weight = channel.log_likelihood(coded_values, weights)
    prior = np.gradient(weights) / weights**2
    band_of_weight = np.searchsorted(thresholds, weights, "right")
    by_band = [channel.log_likelihood(coded_values, np.zeros(1))[:, 0]]
    means = [np.zeros(_CODES)]
    for band in range(1, _TIE_BANDS + 1):
        is_inside = band_of_weight == band
        log_joint = by_weight[:, is_inside] + np.log(prior[is_inside] / prior[is_inside].sum())
        by_band.append(special.logsumexp(log_joint, axis=1))
        means.append(special.softmax(log_joint, axis=1) @ weights[is_inside])
    return Table(codes + 1, thresholds, np.array(by_band), np.array(means))


def expected_weights(
    topology: Topology, values: np.ndarray, channel: NoisyCounts | Responses
) -> np.ndarray:
    """Estimates the true weights of the released pairs of a graph too large to weigh every pair.

    Args:
        topology: The nodes, and the m pairs that were released.
        values: [m] released values.
        channel: How the noise was made.

    Returns:
        [m] each pair's chance of being a true tie, times its mean weight if it is one.
    """
    if not len(values):
        return values
    n = len(topology.nodes)
    false_count = channel.false_chance * pair_count(n)
    weights, log_ratios = _judge_by_value(tabulate(values, channel), false_count)
    rng = np.random.default_rng(0)
    random_ends = pair_ends(np.sort(rng.integers(pair_count(n), size=_SAMPLE)), n)
    sample = rng.choice(len(values), min(len(values), _SAMPLE), replace=False)

    prior_odds = max(len(values) / false_count - 1, 0.01)
    chances = special.expit(log_ratios + np.log(prior_odds))
    for _ in range(_ROUNDS):
        graph = topology.matrix(chances)
        released_features = _features(graph, topology.sources, topology.targets, chances)
        random_features = _features(graph, *random_ends, 0.0)
        slopes = _fit_odds(released_features[sample], len(values), random_features, false_count)
        chances = special.expit(released_features @ slopes + log_ratios)
    return chances * weights


def _judge_by_value(table: Table, false_count: float) -> tuple[np.ndarray, np.ndarray]:
    """[m] each pair's mean weight if it is a tie, and [m] its value's log likelihood ratio for one.

    How many ties each band has is estimated from all values, by expectation maximization.
    """
    log_release_chances = np.log(-np.expm1(table.log_likelihood[:, :1]))
    given_release = table.log_likelihood - log_release_chances
    code_counts = np.bincount(table.codes, minlength=given_release.shape[1])
    # Each band's mass under 1 / w², times its chance of release. Both factors are negated.
    prior = np.diff(1 / table.thresholds, append=0) * np.expm1(table.log_likelihood[1:, 0])
    prior /= prior.sum()
    tie_counts = prior * max(code_counts.sum() - false_count, 1)
    for _ in range(_EM_STEPS):
        log_counts = np.log(np.r_[false_count, tie_counts])
        responsibilities = special.softmax(given_release + log_counts[:, None], axis=0)
        tie_counts = responsibilities[1:] @ code_counts + _PRIOR_TIES * prior
    log_joint = given_release[1:] + np.log(tie_counts / tie_counts.sum())[:, None]
    weights = np.sum(special.softmax(log_joint, axis=0) * table.means[1:], axis=0)
    log_ratios = special.logsumexp(log_joint, axis=0) - given_release[0]
    return weights[table.codes], log_ratios[table.codes]


def _features(
    graph: sparse.csr_array,
    sources: np.ndarray,
    targets: np.ndarray,
    pair_chances: np.ndarray | float,
) -> np.ndarray:
    """[pairs, 5] what the rest of the graph says of each pair, by shared neighbors and degrees.

    `pair_chances` is what each pair itself weighs in the graph. It is left out of the degrees.
    """
    degrees = graph.sum(1)
    mean_degree = max(degrees.mean(), 1e-9)

    def log_degrees(ends: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(degrees[ends] - pair_chances, 0) / mean_degree + 0.1)

    first = log_degrees(sources)
    second = log_degrees(targets)
    shared = _shared_neighbors(graph.indptr, graph.indices, graph.data, sources, targets)
    # The unit is one neighbor that is shared through two typical ties.
    typical_tie = float(np.sum(graph.data**2) / max(graph.data.sum(), 1e-9))
    shared = shared / max(typical_tie**2, 1e-9)
    columns = np.log1p(shared), np.sqrt(shared), first + second, np.abs(first - second)
    return np.stack([np.ones(len(shared)), *columns], axis=1, dtype=np.float32)


def _fit_odds(
    released: np.ndarray, released_count: int, random: np.ndarray, false_count: float
) -> np.ndarray:
    """The slopes for which true ties outnumber false ones by exp(features @ slopes).

    They are fitted by logistic regression of the features of a sample of released pairs against
    the features of random pairs.
    """
    true_count = max(released_count - false_count, 0.01 * released_count)
    log_false_share = np.log(false_count / released_count)

    def loss_and_gradient(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        released_logits = released @ slopes
        random_logits = random @ slopes
        # Released pairs are false share × (1 + odds of a true tie) times as dense as random ones.
        released_ratios = np.logaddexp(0, released_logits) + log_false_share
        random_ratios = np.logaddexp(0, random_logits) + log_false_share
        loss = np.logaddexp(0, -released_ratios).mean() + np.logaddexp(0, random_ratios).mean()
        random_errors = special.expit(random_ratios) * special.expit(random_logits)
        released_errors = special.expit(-released_ratios) * special.expit(released_logits)
        gradient = random.T @ random_errors / len(random)
        gradient -= released.T @ released_errors / len(released)
        # A slight ridge penalty, on all slopes but the intercept.
        return loss + 1e-6 * slopes[1:] @ slopes[1:], gradient + 2e-6 * np.r_[0, slopes[1:]]

    start = np.r_[np.log(true_count / false_count), np.zeros(released.shape[1] - 1)]
    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-8).x


@compiled()
def _shared_neighbors(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """For each pair, the sum over shared neighbors of the product of their two ties."""
    n = len(offsets) - 1
    degrees = np.diff(offsets)
    # The end with more neighbors is the hub. Its row is made dense once for all its pairs, and the
    # other end's neighbors are looked up in it.
    hubs = np.where(degrees[sources] >= degrees[targets], sources, targets)
    totals = np.zeros(len(sources))
    hub = np.int64(0)
    hub_row = np.zeros(n)
    hub_row[neighbors[offsets[0] : offsets[1]]] = weights[offsets[0] : offsets[1]]
    for pair in np.argsort(hubs):
        if hubs[pair] != hub:
            hub_row[neighbors[offsets[hub] : offsets[hub + 1]]] = 0
            hub = np.int64(hubs[pair])
            start = offsets[hub]
            stop = offsets[hub + 1]
            hub_row[neighbors[start:stop]] = weights[start:stop]
        other_end = sources[pair] + targets[pair] - hub
        for entry in range(offsets[other_end], offsets[other_end + 1]):
            totals[pair] += weights[entry] * hub_row[neighbors[entry]]
    return totals
