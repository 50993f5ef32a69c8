"""Each mechanism on its worst neighbors: the loss shown is within ε, and a fault's is not."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import integrate, stats

from fairjax import hierarchy
from fairjax.hierarchy.graph import from_edges
from fairjax.hierarchy.units import edge, event, person
from fairjax.privacy import noise

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")]

DRAWS, FALSE_ALARM = 1000, 1e-7


def tie(weight, n=2):
    listed = [[0], [1], [weight]] if weight else [[], [], []]
    return hierarchy.as_graph(from_edges(range(n), *listed), nodes=range(n))


def shopper(items):
    return hierarchy.as_baskets([("one", item) for item in range(items)], range(max(items, 2)))


def nobody(items):
    return hierarchy.as_baskets([], range(items))


class Case(NamedTuple):
    unit: str
    epsilon: float
    neighbors: tuple
    telling: Callable  # Of a release: the outcome that most favors the second neighbor.
    delta: float = 0.0
    sensitivity: int = 1


def is_listed(release):
    return len(release.weights) > 0


def sums_to(least):
    return lambda release: release.weights.sum() >= least


def both_ends_count(release):
    return release.degrees is not None and release.degrees[:2].min() >= 1


CASES = {
    "first event": Case("event", 1.5, (tie(0), tie(1)), is_listed),
    "three events": Case("event", 1.5, (tie(4), tie(7)), sums_to(7), sensitivity=3),
    "part of an event": Case("event", 1.5, (tie(3), tie(3.5)), lambda r: r.weights.sum() % 1 > 0),
    "tie": Case("edge", 1.5, (tie(0), tie(1000)), is_listed),
    "level": Case("edge", 3.0, (tie(1), tie(1000)), sums_to(8)),
    "degrees": Case("edge", 1.5, (tie(0, 60), tie(1000, 60)), both_ends_count),
    "person": Case("person", 1.5, (nobody(2), shopper(2)), sums_to(1)),
    "large basket": Case("person", 1.5, (nobody(5), shopper(5)), sums_to(0.8)),
    "person with δ": Case("person", 1.5, (nobody(5), shopper(5)), sums_to(3), delta=1e-4),
}


def shown_loss(case):
    """A lower bound on the privacy loss, in either direction, but for FALSE_ALARM."""
    terms = {"protect": case.unit, "delta": case.delta}

    def chance(data):
        releases = (
            hierarchy.release(data, case.epsilon, case.sensitivity, **terms) for _ in range(DRAWS)
        )
        count = sum(map(case.telling, releases))
        return stats.binomtest(int(count), DRAWS).proportion_ci(1 - FALSE_ALARM / 2)

    without, within = map(chance, case.neighbors)
    ratios = (
        (within.low - case.delta) / without.high,
        (1 - without.high - case.delta) / (1 - within.low),
    )
    return math.log(max(*ratios, 1))


@pytest.fixture
def seeded(monkeypatch):
    source = noise.Seeded(0)
    monkeypatch.setattr(noise, "Secure", lambda: source)
    return source


@pytest.mark.parametrize("name", CASES)
def test_real_releases_hold_epsilon(name):
    assert shown_loss(CASES[name]) <= CASES[name].epsilon


@pytest.mark.parametrize("name", ["first event", "three events", "tie", "degrees", "person"])
def test_the_audit_comes_near_epsilon(name, seeded):
    assert 0.5 * CASES[name].epsilon < shown_loss(CASES[name]) <= CASES[name].epsilon


@pytest.mark.parametrize(
    "name", ["three events", "degrees", "person", "large basket", "person with δ"]
)
def test_the_audit_catches_too_little_noise(name, seeded, monkeypatch):
    share = 0.5 if name in ("three events", "degrees", "person") else 0.1
    for sampler in ("laplace", "gaussian"):
        draw = getattr(seeded, sampler)
        monkeypatch.setattr(
            seeded, sampler, lambda count, scale, draw=draw: draw(count, share * scale)
        )
    if name == "degrees":  # Its count must still choose degrees.
        monkeypatch.setattr(edge, "_VISIBLE", 5)
    assert shown_loss(CASES[name]) > CASES[name].epsilon


@pytest.mark.parametrize("name", ["first event", "tie", "level"])
def test_the_audit_catches_pairs_left_without_noise(name, seeded, monkeypatch):
    monkeypatch.setattr(seeded, "scatter", lambda total, chance: np.zeros(0, np.int64))
    assert shown_loss(CASES[name]) > CASES[name].epsilon


def test_the_audit_catches_flips_that_only_add_ties(seeded, monkeypatch):
    respond = edge.respond

    def union(source, ties, *rest):
        channel, numbers, _ = respond(source, ties, *rest)
        return channel, (numbers := np.union1d(ties, numbers)), np.ones(len(numbers))

    monkeypatch.setattr(edge, "respond", union)
    assert shown_loss(CASES["tie"]) > 3


def test_the_audit_catches_a_fraction_that_shows(seeded, monkeypatch):
    release = event.release

    def unrounded(source, ties, weights, *rest):
        channel, numbers, values = release(source, ties, weights, *rest)
        return channel, numbers, values + weights.sum() % 1

    monkeypatch.setattr(event, "release", unrounded)
    assert shown_loss(CASES["part of an event"]) > 3


@pytest.mark.parametrize(
    ("unit", "epsilon", "n", "weight"),
    [("event", 0.7, 3000, w) for w in (0, 1, 6, 9)] + [("edge", 6.5, 400, w) for w in (0, 2.5, 99)],
)
def test_released_values_follow_the_stated_channel(unit, epsilon, n, weight, seeded):
    """Also above a threshold, where empty pairs are drawn in another way than listed ones."""
    watched = np.triu_indices(400, 1)
    graph = from_edges(range(n), *watched, np.full(len(watched[0]), weight))
    release = hierarchy.release(graph, epsilon, protect=unit, nodes=range(n))
    assert unit == "edge" or release.channel.threshold > 5
    order = np.lexsort((release.topology.targets, release.topology.sources))
    np.testing.assert_array_equal(order, np.arange(len(order)))
    seen = release.weights[release.topology.targets < 400]
    values, counts = np.unique(np.pad(seen, (0, len(watched[0]) - len(seen))), return_counts=True)
    expected = counts.sum() * np.exp(
        release.channel.log_likelihood(values, np.array([weight]))[:, 0]
    )
    assert expected.sum() == pytest.approx(counts.sum(), 1e-3)
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize(
    "channel",
    [event.NoisyCounts(0.7, 1), event.NoisyCounts(0.7, 9), edge.plan(50, 0.7), edge.plan(50, 7.5)],
)
def test_no_value_is_likelier_by_more_than_epsilon(channel):
    if isinstance(channel, event.NoisyCounts):
        logs = channel.log_likelihood(np.r_[0, channel.threshold : 200], np.arange(40))
        loss, epsilon = np.abs(np.diff(logs)).max(), channel.rate
    else:
        logs = channel.log_likelihood(np.array(channel.levels), np.arange(0, 400, 0.5))
        loss, epsilon = np.ptp(logs, axis=1).max(), channel.epsilon
    np.testing.assert_allclose(np.exp(logs).sum(0), 1)
    assert loss == pytest.approx(epsilon)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 40])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_a_person_adds_a_length_of_one_at_most(size, delta, seeded, monkeypatch):
    for sampler in ("laplace", "gaussian"):
        monkeypatch.setattr(seeded, sampler, lambda count, scale: np.zeros(count, np.int64))
    rows = [("other", 0), ("other", 1), ("other", 5)]
    before, after = (
        hierarchy.release(rows + more, 1, protect="person", nodes=range(40), delta=delta).weights
        for more in ([], [("one", item) for item in range(size)] * 3)
    )
    length = np.linalg.norm(after - before, 2 if delta else 1)
    assert length <= 1 and length == pytest.approx(float(size > 1), abs=1e-4)


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-6), (4, 1e-6), (0.01, 1e-3), (20, 1e-9)])
def test_the_gaussian_deviation_is_the_least_that_holds_delta(epsilon, delta):
    def failure(deviation):
        first, second = stats.norm(1, deviation).pdf, stats.norm(0, deviation).pdf
        start = 0.5 + epsilon * deviation**2
        gap = lambda x: first(x) - np.exp(epsilon) * second(x)  # noqa: E731
        return integrate.quad(gap, start, start + 12 * deviation, epsabs=0)[0]

    deviation = person.gaussian_deviation(epsilon, delta)
    assert failure(deviation) <= delta < failure(0.999 * deviation)


@pytest.mark.parametrize("unit", ["event", "edge"])
def test_below_the_least_loss_the_data_are_not_read(unit, monkeypatch):
    monkeypatch.setattr(noise, "Secure", lambda: noise.Seeded(0))
    first, second = (hierarchy.release(tie(w, 9), 1e-200, protect=unit) for w in (0, 1e9))
    for field in ("weights", "degrees"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
    assert dataclasses.astuple(first.channel) == dataclasses.astuple(second.channel)
