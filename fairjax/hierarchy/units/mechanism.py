"""The one place where true data become releasable. docs/privacy.md has the proofs."""

import dataclasses
import functools
import secrets
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax._runtime import stages
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, name_of, note
from fairjax.hierarchy.graph import Baskets, Graph, as_baskets, as_graph
from fairjax.hierarchy.topology import Roster, Topology, pair_ends, pair_numbers
from fairjax.hierarchy.units import edge, event
from fairjax.hierarchy.units import person as people
from fairjax.hierarchy.units.released import Channel, Release, sealed
from fairjax.privacy import guarantee, noise
from fairjax.privacy.budget import Budget, after_charge
from fairjax.privacy.guarantee import Terms

Mechanism = Callable[[Array, np.ndarray, Any], ArrayLike]

# Scales and chances are worked out in floating point. This share of ε is left unspent, to cover
# their rounding.
_SLACK = 1e-6
# The range of ε / sensitivity that a mechanism is given. Below it the slack would not cover the
# rounding, and so the data are not read at all.
_LEAST_LOSS = 1e-7
_MOST_LOSS = 30.0


@stages.stage("Drawing noise")
def release(
    graph: Any,
    epsilon: float,
    sensitivity: float = 1.0,
    *,
    protect: str | None = None,
    nodes: Any = None,
    delta: float = 0.0,
    person: Hashable | None = None,
    item: Hashable | None = None,
    budget: Budget | PathLike | None = None,
) -> Release:
    """Adds differentially private noise to the data. Each call spends ε again.

    The noise is drawn exactly, from the operating system's entropy, so there is no key.

    Args:
        graph: From `as_graph`, or anything that it takes. Under "person", from `as_baskets`, or
            any table that it takes.
        epsilon: The privacy loss; smaller is more private. At most 30.
        sensitivity: The largest total change in weights, or number of events, to be hidden.
        protect: What stays hidden: the "weight" of ties that are public; any one "event"; any one
            "edge", with its weight; or any one "person", in a tree of items. It has no default.
        nodes: The public list of nodes, which every unit but "weight" needs, unless the data were
            read with it.
        delta: Under "weight" or "person", a δ above zero brings Gaussian noise for Laplace's.
        person: Under "person", the table's column that tells people apart.
        item: Under "person", the table's column of items.
        budget: An account, or its file. It is charged before any noise is drawn.

    Returns:
        The noisy data, from which any number of trees can be built at no further cost in ε.

    Raises:
        InputError: If the terms or the data are invalid, or don't suit the unit.
        BudgetError: If the budget can't pay for the release.

    >>> release = hierarchy.release(graph, epsilon=1.0, protect="weight")
    >>> hierarchy.build(key, release).privacy["private"]
    True
    """
    terms = guarantee.checked_terms(protect, epsilon, sensitivity, delta)
    guarantee.check_private(terms)
    data = _checked(graph, terms, nodes, person, item)
    terms = terms._replace(meeting_gap=_meeting_gap(data, terms))
    release_id = secrets.token_hex(16)
    if isinstance(data, Graph) and terms.unit in data.refusals:
        raise InputError(data.refusals[terms.unit])
    if budget is not None:
        Budget(budget).spend(terms, release_id)
    with after_charge(budget, terms):
        noisy = _with_secure_noise(data, terms)
        return sealed(
            dataclasses.replace(noisy, release_id=release_id, meeting_gap=terms.meeting_gap)
        )


def _meeting_gap(data: Any, terms: Terms) -> float | None:
    """Where weights count meetings, the event that the noise hides is a meeting."""
    return data.meeting_gap if terms.unit == "event" else None


def _with_secure_noise(data: Any, terms: guarantee.Terms) -> Release:
    if not (isinstance(data, Graph) and terms.unit == "weight"):
        return _of_hidden_ties(noise.Secure(), data, terms)
    if terms.delta:  # A change's L2 length is at most its L1 length.
        deviation = terms.sensitivity * noise.gaussian_deviation(terms.epsilon, terms.delta)
        noisy = noise.add_gaussian(data.weights, deviation)
    else:
        noisy = noise.add_laplace(data.weights, terms.epsilon, terms.sensitivity)
    return _of_weights(noisy, data, terms, noise.SECURE_NOISE)


def simulate_release(
    key: Array,
    graph: Any,
    epsilon: ArrayLike,
    sensitivity: float = 1.0,
    *,
    protect: str = "weight",
    nodes: Any = None,
    delta: float = 0.0,
    person: Hashable | None = None,
    item: Hashable | None = None,
    mechanism: Mechanism | None = None,
) -> Release:
    """Adds reproducible noise, for experiments. Under "weight" it jits, and vmaps over key and ε.

    This is not a safe release: whoever knows the key can subtract the noise, and floating-point
    sampling leaks.

    Args:
        key: Seeds the noise.
        graph: The true data, as for `release`.
        epsilon: The privacy loss; smaller is more private.
        sensitivity: The largest total change in weights, or number of events, to be hidden.
        protect: The unit, as for `release`. The default is the poster's.
        nodes: The public list of nodes, which every unit but "weight" needs, unless the data were
            read with it.
        delta: Under "weight" or "person", a δ above zero brings Gaussian noise for Laplace's.
        person: Under "person", the table's column that tells people apart.
        item: Under "person", the table's column of items.
        mechanism: Under "weight", a function in place of `laplace`. It gets the key, the [m] true
            weights and ε / sensitivity, and gives [m] noisy weights.

    Returns:
        The noisy data. Trees that are built from it are marked as not private.

    Raises:
        InputError: If the terms or the data are invalid, the mechanism's output is, or a unit
            other than "weight" is traced.

    >>> def gaussian(key, weights, epsilon):
    ...     return weights + jax.random.normal(key, weights.shape) / epsilon
    >>> hierarchy.simulate_release(key, graph, 1.0, mechanism=gaussian).weights.shape
    (78,)
    """
    terms = guarantee.checked_terms(protect, epsilon, sensitivity, delta)
    is_traced = isinstance(key, jax.core.Tracer) or isinstance(epsilon, jax.core.Tracer)
    if is_traced and protect != "weight":
        raise InputError(
            f"Under {protect!r} the noise decides how many edges there are, so it can't be jitted "
            "or vmapped. Loop over the keys, as sweeps.private_trees does."
        )
    if mechanism and protect != "weight":
        raise InputError(f'A mechanism of your own is for protect="weight", and not {protect!r}.')
    data = _checked(graph, terms, nodes, person, item)
    if not (isinstance(data, Graph) and protect == "weight"):
        return _of_hidden_ties(noise.Seeded(np.asarray(jax.random.key_data(key))), data, terms)

    default_mechanism = functools.partial(_gaussian, terms) if terms.delta else laplace
    add_noise = mechanism or default_mechanism
    noisy: Any = add_noise(key, data.weights.copy(), terms.epsilon / terms.sensitivity)
    if not isinstance(noisy, jax.core.Tracer):
        noisy = np.asarray(noisy, np.float64)
    name = None if mechanism in (None, laplace) else name_of(mechanism)
    if name and (noisy.shape != data.weights.shape or not (is_traced or np.isfinite(noisy).all())):
        raise InputError(
            f"The mechanism {name} gave an array of shape {noisy.shape}. Make it return a finite "
            f"number for each of the {len(data.weights):,} weights."
        )
    release = _of_weights(noisy, data, terms, noise.SIMULATED_NOISE)
    return dataclasses.replace(release, mechanism=name)


def laplace(key: Array, weights: np.ndarray, epsilon: Any) -> Any:
    r"""Adds simulated Laplace noise. This is the default mechanism of `simulate_release`.

    .. math::
        \tilde{w}_e = w_e + \operatorname{Laplace}(1 / \varepsilon)

    Args:
        key: Seeds the noise.
        weights: [m] true weights.
        epsilon: The privacy loss over the sensitivity. The noise has scale 1 / epsilon.

    Returns:
        [m] noisy weights: in double precision, unless the key or ε is traced.
    """
    # A power of two, so that one compiled sampler serves graphs of similar size.
    draws = jax.random.laplace(key, (1 << len(weights).bit_length(),))
    scale = 1 / epsilon
    if not any(isinstance(value, jax.core.Tracer) for value in (draws, scale)):
        return weights + np.asarray(draws, np.float64)[: len(weights)] * scale
    # Under a transformation there may be no float64. The part of each weight that float32 can't
    # hold joins the noise first, so that rounding still comes after it; the barrier keeps XLA from
    # adding the two constants together again.
    rounded = weights.astype(draws.dtype)
    rest = draws[: len(weights)] * scale + (weights - rounded)
    return rounded + jax.lax.optimization_barrier(rest)


def _gaussian(terms: Terms, key: Array, weights: np.ndarray, _: Any) -> Any:
    deviation = terms.sensitivity * noise.gaussian_deviation(terms.epsilon, terms.delta)
    return weights + deviation * jax.random.normal(key, weights.shape)


def check_size(terms: Terms, n: int) -> None:
    """Refuses, on public facts alone, a release of n nodes that would be too large to hold."""
    if terms.unit == "edge":
        edge.check_size(n, terms.epsilon)
    if terms.unit == "person":
        people.check_size(n)


def _of_weights(noisy: Any, graph: Graph, terms: Terms, source: str) -> Release:
    """The release of [m] noisy weights under "weight", where all else about a graph is public."""
    return Release(
        weights=noisy,
        epsilon=terms.epsilon,
        topology=graph.topology,
        sensitivity=terms.sensitivity,
        min_weight=graph.min_weight,
        noise_source=source,
        delta=terms.delta,
    )


def _of_hidden_ties(source: noise.Noise, data: Graph | Baskets, terms: Terms) -> Release:
    """Runs the mechanism of "event", "edge" or "person".

    Of the data, the release holds only the public nodes and what the mechanism returned.
    """
    loss = terms.epsilon / terms.sensitivity
    is_read = int(loss >= _LEAST_LOSS)  # Multiplying by 0 hides the data from the mechanism.
    loss = min(max(loss, _LEAST_LOSS), _MOST_LOSS) * (1 - _SLACK)
    nodes = data.nodes
    channel: Channel
    if isinstance(data, Baskets):
        channel, values = people.release(source, data.holdings * is_read, loss, terms.delta)
        numbers = np.arange(len(values))
    else:
        mechanism = {"event": event, "edge": edge}[terms.unit]
        ties = pair_numbers(data.topology.sources, data.topology.targets, len(nodes))
        weights = data.weights * is_read
        channel, numbers, values = mechanism.release(source, ties, weights, len(nodes), loss)
    values = values.astype(np.float64)
    return Release(
        weights=values[: len(numbers)],  # Empty, if the values are degrees.
        epsilon=terms.epsilon,
        topology=Topology(nodes, *pair_ends(numbers, len(nodes))),
        sensitivity=terms.sensitivity,
        min_weight=0.0,
        noise_source=source.source,
        unit=terms.unit,
        delta=terms.delta,
        channel=channel,
        degrees=values if isinstance(channel, edge.Degrees) else None,
    )


def _checked(data: Any, terms: Terms, nodes: Any, person: Any, item: Any) -> Graph | Baskets:
    """The data in canonical form, if they suit the unit."""
    is_listed = isinstance(data, Baskets) or (isinstance(data, Graph) and data.is_listed)
    if terms.unit != "weight" and nodes is None and not is_listed:
        raise guarantee.missing_nodes(terms.unit)
    if terms.unit != "person":
        if isinstance(data, Baskets) or (person, item) != (None, None):
            raise InputError('People and their items are for protect="person". Give that unit.')
        data = as_graph(data, nodes=nodes)
        _note_weights(data, terms.unit)
    elif not isinstance(data, Baskets):
        data = as_baskets(data, nodes, person=person, item=item)
    elif nodes is not None:
        listed_items = [str(name) for name in Roster.of(nodes).nodes]
        if listed_items != [str(name) for name in data.nodes]:
            raise InputError("The baskets were made with another list of items. Leave out nodes=.")
    check_size(terms, len(data.nodes))
    return data


def _note_weights(graph: Graph, unit: str) -> None:
    """Warns of weights that suit the unit badly.

    The notes depend on true weights, so they go to the data's holder and are stored nowhere.
    """
    weights = graph.weights
    if unit == "weight" and (weights < graph.min_weight).any():
        note(
            f"Some weights are below the stated minimum of {graph.min_weight:g}. Privacy is "
            "unaffected, but the tree may be worse: state a true min_weight (--min-weight), "
            "such as 0."
        )
    if unit == "event" and (weights % 1 > 1e-3).any():
        note(
            "Some weights are no whole numbers. Under --protect event a weight counts events, so "
            "each pair's total was rounded down."
        )
    if unit == "edge" and np.sum((weights > 0) & (weights < 1)) > np.sum(weights >= 1):
        note(
            "Most weights are under 1, and under --protect edge such a tie counts only with that "
            "chance. If they are all real ties, multiply them by a publicly known number."
        )
