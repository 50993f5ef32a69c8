"""The one place where true data become releasable. docs/privacy.md has the proofs."""

import dataclasses
import secrets
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError, note
from fairjax.hierarchy.baskets import Baskets, as_baskets
from fairjax.hierarchy.graph import Graph, as_graph
from fairjax.hierarchy.privacy import edge, event, noise, pairs, units
from fairjax.hierarchy.privacy import person as people
from fairjax.hierarchy.privacy.budget import Budget
from fairjax.hierarchy.privacy.released import Channel, Release, sealed
from fairjax.hierarchy.privacy.units import Terms
from fairjax.hierarchy.roster import Roster
from fairjax.hierarchy.topology import Topology

# Scales and chances are worked out in floating point. This share of ε is left unspent, to cover
# their rounding. At a loss below the least, it would not, and then the data are not read at all.
_SLACK, _LEAST_LOSS, _MOST_LOSS = 1e-6, 1e-7, 30.0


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
        graph: From `as_graph`, or anything that it takes. Under "person", the same of `as_baskets`.
        epsilon: The privacy loss; smaller is more private. At most 30.
        sensitivity: The largest total change in weights, or number of events, to be hidden.
        protect: What stays hidden: the "weight" of ties that are public; any one "event"; any one
            "edge", with its weight; or any one "person", in a tree of items. It has no default.
        nodes: The public list of nodes, which every unit but "weight" needs, unless the data were
            read with it.
        delta: Under "person", a δ above zero brings Gaussian noise in place of Laplace's.
        person: As for `as_baskets`.
        item: Likewise.
        budget: An account, or its file. It is charged before any noise is drawn.
    """
    terms = units.checked_terms(protect, epsilon, sensitivity, delta)
    units.check_private(terms)
    data, release_id = _checked(graph, terms, nodes, person, item), secrets.token_hex(16)
    if isinstance(data, Graph) and terms.unit in data.refusals:
        raise InputError(data.refusals[terms.unit])
    if budget is not None:
        (budget if isinstance(budget, Budget) else Budget(budget)).spend(terms, release_id)
    if isinstance(data, Graph) and protect == "weight":
        noisy = noise.add_laplace(data.weights, terms.epsilon, terms.sensitivity)
        made = _of_weights(noisy, data, terms, noise.SECURE_NOISE)
    else:
        made = _of_hidden_ties(noise.Secure(), data, terms)
    return sealed(dataclasses.replace(made, release_id=release_id))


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
) -> Release:
    """Adds reproducible noise, for experiments. Under "weight" it jits, and vmaps over key and ε.

    This is not a safe release: whoever knows the key can subtract the noise, and floating-point
    sampling leaks. The arguments are otherwise those of `release`, and the unit is by default the
    poster's, "weight".
    """
    terms = units.checked_terms(protect, epsilon, sensitivity, delta)
    is_traced = isinstance(key, jax.core.Tracer) or isinstance(epsilon, jax.core.Tracer)
    if is_traced and protect != "weight":
        raise InputError(
            f"Under {protect!r} the noise decides how many edges there are, so it can't be jitted "
            "or vmapped. Loop over the keys, as sweeps.private_trees does."
        )
    data = _checked(graph, terms, nodes, person, item)
    if not (isinstance(data, Graph) and protect == "weight"):
        return _of_hidden_ties(noise.Seeded(np.asarray(jax.random.key_data(key))), data, terms)

    # A power of two, so that one compiled sampler serves graphs of similar size.
    draws = jax.random.laplace(key, (1 << len(data.weights).bit_length(),))
    scale = terms.sensitivity / terms.epsilon
    noisy: Any
    if is_traced or isinstance(draws, jax.core.Tracer):
        # Under a transformation there may be no float64. The part of each weight that float32
        # can't hold joins the noise first, so that rounding still comes after it; the barrier
        # keeps XLA from adding the two constants together again.
        rounded = data.weights.astype(draws.dtype)
        rest = draws[: len(rounded)] * scale + (data.weights - rounded)
        noisy = rounded + jax.lax.optimization_barrier(rest)
    else:
        noisy = data.weights + np.asarray(draws, np.float64)[: len(data.weights)] * scale
    return _of_weights(noisy, data, terms, noise.SIMULATED_NOISE)


def _of_weights(noisy: Any, graph: Graph, terms: Terms, source: str) -> Release:
    return Release(
        noisy, terms.epsilon, graph.topology, terms.sensitivity, graph.min_weight, source
    )


def _of_hidden_ties(source: noise.Noise, data: Graph | Baskets, terms: Terms) -> Release:
    """Of the data, the result holds the public nodes and what the mechanism returned."""
    loss = terms.epsilon / terms.sensitivity
    is_read = int(loss >= _LEAST_LOSS)
    loss = min(max(loss, _LEAST_LOSS), _MOST_LOSS) * (1 - _SLACK)
    nodes = data.nodes
    channel: Channel
    if isinstance(data, Baskets):
        channel, values = people.release(source, data.holdings * is_read, loss, terms.delta)
        numbers = np.arange(len(values))
    else:
        mechanism = {"event": event, "edge": edge}[terms.unit]
        ties = pairs.numbered(data.topology.sources, data.topology.targets, len(nodes))
        channel, numbers, values = mechanism.release(
            source, ties, data.weights * is_read, len(nodes), loss
        )
    values = values.astype(np.float64)
    return Release(
        weights=values[: len(numbers)],
        epsilon=terms.epsilon,
        topology=Topology(nodes, *pairs.ends(numbers, len(nodes))),
        sensitivity=terms.sensitivity,
        min_weight=0.0,
        noise_source=source.source,
        unit=terms.unit,
        delta=terms.delta,
        channel=channel,
        degrees=values if isinstance(channel, edge.Degrees) else None,
    )


def _checked(data: Any, terms: Terms, nodes: Any, person: Any, item: Any) -> Graph | Baskets:
    is_listed = isinstance(data, Baskets) or (isinstance(data, Graph) and data.is_listed)
    if terms.unit != "weight" and nodes is None and not is_listed:
        raise units.missing_nodes(terms.unit)
    if terms.unit != "person":
        if isinstance(data, Baskets) or (person, item) != (None, None):
            raise InputError('People and their items are for protect="person". Give that unit.')
        data = as_graph(data, nodes=nodes)
        _note_weights(data, terms.unit)
    elif not isinstance(data, Baskets):
        data = as_baskets(data, nodes, person=person, item=item)
    elif nodes is not None and [*map(str, Roster.of(nodes).nodes)] != [*map(str, data.nodes)]:
        raise InputError("The baskets were made with another list of items. Leave out nodes=.")
    units.UNITS[terms.unit].check_size(len(data.nodes), terms.epsilon)
    return data


def _note_weights(graph: Graph, unit: str) -> None:
    """These depend on true weights, so they are told to the data's holder and stored nowhere."""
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
