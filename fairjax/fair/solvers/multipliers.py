"""Finds prices under which single rows, each taking its cheapest cluster, meet some demands.

Demands on clusters' sizes and on groups' rates are linear in the assignment. So their Lagrange
multipliers give a rule: row i takes the cluster c whose distance plus signals[i] · prices[c] is
least. The signal is the row's group, one-hot, or an estimate of that.

Rates are compared among the values of each attribute, as `Data.attributes` gives them. A row that
has no value of an attribute is in none of its rates.

The multipliers follow the *hard* assignment of the *true* groups, since a soft one can meet demands
that the hard one misses. That has no gradient, so each moves by the sign of its violation, in steps
that grow while the sign holds (Riedmiller and Braun's Rprop, 1993). A cluster of far outliers needs
a price thousands of times another's.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data
from fairjax.fair.prices import FlatPrices
from fairjax.fair.rule import Rule, embed_on_host

LEAST_CELL = 5  # Rows that a group must be expected to have in a cluster, for a rate to mean much.
SURE = 4.0  # Standard errors between parity and the ratio, at which chance seldom misses it.

_GROWTH = 1.3
_SHRINKAGE = 0.5
_FIRST_STEP = 1e-2
_LEAST_STEP = 1e-4
_LARGEST_STEP = 100.0
_RISK_PRICE = 0.2  # The share of the cost that one cluster's sure passing on new rows is worth.
_MARGIN_PRICE = 5.0  # Well above the share of the cost that a unit of ratio usually takes.
_SETTLING_MOVES = 30  # After the sizes are first met, to bring the prices down again.
_SIZE_MOVES = 300
_EMBEDDED_ROWS = 512


class Demands(NamedTuple):
    """What the clusters must meet.

    Attributes:
        size: The fewest rows in a cluster.
        ratio: The least ratio of two groups' rates of getting into a cluster.
        margin: How many standard errors above that ratio to aim.
        sampled: The share of the training rows that the prices are set on.
    """

    size: Any
    ratio: Any = 0.0
    margin: Any = 0.0
    sampled: Any = 1.0


class Population(NamedTuple):
    """The rows whose rates are compared.

    Attributes:
        signals: [versions, n, groups] what the rule knows of each row's group. The first version is
            as for new rows, and gets the margin. The last is as the model has it for these rows.
        groups: [n] the true group indices.
        weights: [n] with a mean of one.
        attributes: [groups, attributes, values], as in `Data`.
    """

    signals: Array
    groups: Array
    weights: Array
    attributes: Array


class Sizes(NamedTuple):
    """The weight of all rows, and the [attributes, values] weight of the rows with each value."""

    total: AnyArray
    by_value: AnyArray

    @classmethod
    def of(cls, group_sizes: AnyArray, attributes: AnyArray) -> "Sizes":
        """Adds up the [groups] sizes."""
        return cls(group_sizes.sum(), by_attribute(group_sizes, attributes))


class Multipliers(NamedTuple):
    """Rprop's state. Each array is [k, 1 + attributes × values²]: a size, and each ordered pair."""

    values: Array
    steps: Array
    signs: Array


class Candidate(NamedTuple):
    """[k, groups] prices, and the log of their k-means cost plus penalties for unmet demands."""

    prices: Array
    penalized_cost: Array


def start(k: int, attributes: AnyArray) -> tuple[Multipliers, Candidate]:
    """Returns the multipliers and the candidate of no prices at all."""
    zeros = jnp.zeros((k, 1 + attributes[0].size * attributes.shape[2]))
    free = Candidate(jnp.zeros((k, len(attributes))), jnp.full((), jnp.inf, float))
    return Multipliers(zeros, zeros + _FIRST_STEP, zeros), free


def charges(signals: Array, prices: Array) -> Array:
    """Returns the [..., n, k] charges of rows with [..., n, groups] signals."""
    # As a sum of broadcast products, JAX 0.10 on a CPU gets this wrong for some shapes.
    return jnp.matmul(signals, prices.T, precision="highest")


def are_balanced(sizes: AnyArray, k: int) -> AnyArray:
    """Tells which of [..., values] sizes are large enough to balance. The two largest are."""
    xp = array_api.namespace(sizes)
    second_largest = xp.sort(sizes)[..., -2:][..., :1]
    return sizes >= xp.clip(second_largest, 1, LEAST_CELL * k)


def by_attribute(counts: AnyArray, attributes: AnyArray) -> AnyArray:
    """Sums [..., groups] counts into [..., attributes, values]."""
    return (counts[..., None, None] * attributes).sum(-3)


def count(clusters: Array, groups: Array, k: int, num_groups: int, weights: Any = None) -> Array:
    """Returns the [k, groups] number of rows in each cell, or their weight."""
    cells = clusters * num_groups + groups
    return jnp.bincount(cells, weights, length=k * num_groups).reshape(k, -1)


def demands_on_sample(sizes: Sizes, k: int, rows: int, demands: Demands) -> Demands:
    """Scales demands on all the training rows to a sample of them.

    Args:
        sizes: Of the sample.
        k: The number of clusters.
        rows: The number of training rows.
        demands: On all of them.

    Returns:
        Demands under which a cluster of the sample is seldom too small among all rows.
    """
    sampled = jnp.minimum(sizes.total / rows, 1)  # A sum of weights may be rounded upward.
    safe = sampled * demands.size + 4 * jnp.sqrt(sampled * (1 - sampled) * demands.size)
    # In a smaller cluster, the rarest group would be absent or abundant whatever the prices.
    for_rarest = sizes.total * jnp.minimum(LEAST_CELL / _rarest(sizes, k).min(), 1 / (2 * k))
    size = jnp.maximum(jnp.minimum(safe, demands.size), jnp.ceil(for_rarest))
    return demands._replace(size=size, sampled=sampled)


def sure_size(sizes: Sizes, k: int, demands: Demands) -> AnyArray:
    """Returns the size from which a cluster has room for a sure margin, up to n / 2k."""
    xp = array_api.namespace(sizes)
    variance = demands.sampled * xp.sum(sizes.total / _rarest(sizes, k), axis=-1).max()
    needed = variance * xp.square(xp.minimum(demands.margin, SURE) / xp.log(demands.ratio))
    return xp.maximum(xp.fmin(needed, sizes.total / (2 * k)), demands.size)


def adjust(
    multipliers: Multipliers,
    distances: Array,
    population: Population,
    demands: Demands,
    aimed_size: Any,
) -> tuple[Multipliers, Candidate, Array]:
    """Moves the multipliers once.

    Args:
        multipliers: From `start`, or from the last move.
        distances: [n, k] squared distances, of about 1 to the nearest center.
        population: The rows' groups, and what the rule knows of them.
        demands: What a candidate is judged by.
        aimed_size: What the multipliers strive for in place of `demands.size`.

    Returns:
        The new multipliers, the prices before the move, and the [n] clusters under those prices.
    """
    signals, groups, weights, attributes = population
    n, k = distances.shape
    num_groups = signals.shape[-1]
    sizes = Sizes.of(jnp.bincount(groups, weights, length=num_groups), attributes)
    prices = _prices(multipliers.values, sizes.by_value / n, attributes)
    clusters = (distances + charges(signals, prices)).argmin(-1)
    counts = jax.vmap(lambda version: count(version, groups, k, num_groups, weights))(clusters)

    members = counts.sum(-1).min(0)
    rates = by_attribute(counts, attributes) / jnp.maximum(sizes.by_value, 1) + 1e-9
    is_large = are_balanced(sizes.by_value, k)
    is_pair = is_large[..., None] & is_large[:, None] & ~jnp.eye(is_large.shape[1], dtype=bool)
    ratios = jnp.where(is_pair, rates[..., None] / rates[..., None, :], jnp.inf)
    design_effect = demands.sampled * jnp.square(weights).mean()
    errors = _standard_errors(members, sizes) * jnp.sqrt(design_effect)
    # Exact parity leaves no room for whole rows, so the aim stays a little under it.
    parity = jnp.maximum(jnp.exp(-0.15 * errors), jnp.sqrt(demands.ratio))
    aims = jnp.minimum(demands.ratio * jnp.exp(demands.margin * errors), parity)
    is_missed = ratios[-1] < demands.ratio
    is_low = is_missed | ((ratios[0] < aims) & ~is_missed.mT)
    signs = jnp.where(jnp.column_stack([members < aimed_size, is_low.reshape(k, -1)]), 1.0, -1.0)

    cost = (weights[:, None] * jnp.take_along_axis(distances, clusters[-1, :, None], 1)).mean()
    penalized_cost = jnp.log(cost + 1e-3) + _shortcomings(members, ratios, errors, demands)
    # Penalize a missed margin, or an early iterate would win.
    penalized_cost += _MARGIN_PRICE * jnp.maximum(aims - ratios[0] - errors / 2, 0).max()
    return _rprop_step(multipliers, signs), Candidate(prices, penalized_cost), clusters[-1]


def better(first: Any, second: Any) -> Any:
    """Returns whichever of two pytrees has the lower `penalized_cost`; the first if they tie."""
    is_better = second.penalized_cost < first.penalized_cost
    return jax.tree.map(lambda a, b: jnp.where(is_better, b, a), first, second)


@functools.partial(jax.jit, static_argnames="min_size")
def _prices_for_sizes(distances: Array, min_size: int) -> FlatPrices:
    """Finds prices under which every cluster gets enough rows.

    Args:
        distances: [n, k] unscaled squared distances.
        min_size: The fewest rows in a cluster.

    Returns:
        The prices, which are zero if each cluster has enough rows without them.
    """
    n, k = distances.shape
    everyone = Population(
        signals=jnp.ones((1, n, 1)),
        groups=jnp.zeros(n, jnp.int32),
        weights=jnp.ones(n),
        attributes=jnp.ones((1, 1, 1)),
    )

    def move(state: tuple[Any, ...]) -> tuple[Any, ...]:
        moves_left, multipliers, best = state
        multipliers, candidate, clusters = adjust(
            multipliers, distances, everyone, Demands(min_size), min_size
        )
        is_met = jnp.bincount(clusters, length=k).min() >= min_size
        moves_left = jnp.where(is_met, jnp.minimum(moves_left, _SETTLING_MOVES), moves_left)
        return moves_left - 1, multipliers, better(best, candidate)

    is_short = jnp.bincount(distances.argmin(1), length=k).min() < min_size
    first = _SIZE_MOVES * is_short, *start(k, everyone.attributes)
    *_, best = jax.lax.while_loop(lambda state: state[0] > 0, move, first)
    return FlatPrices(best.prices[:, 0])


def with_min_size(rule: Rule, data: Data, min_size: int) -> Rule:
    """Discounts the distances to any cluster that has too few of the training rows.

    Args:
        rule: A rule without prices.
        data: The training set.
        min_size: The fewest rows in a cluster.

    Returns:
        The rule with prices. On the host it gets none unless it needs them, as they compile.
    """
    if not min_size:
        return rule
    is_on_host = array_api.namespace(rule, data) is np
    if is_on_host:
        embeddings = embed_on_host(rule, data.x, data.groups)
    else:
        embeddings = rule.radius * _embed_in_batches(rule, data)
    distances = rule.costs(embeddings, data.x, data.groups) / rule.radius**2
    if (
        is_on_host
        and np.bincount(distances.argmin(1), minlength=len(distances.T)).min() >= min_size
    ):
        return rule
    prices = _prices_for_sizes(distances, min_size)
    return dataclasses.replace(rule, prices=jax.device_get(prices) if is_on_host else prices)


def _embed_in_batches(rule: Rule, data: Data) -> Array:
    def embed_one(row: tuple[Array, Array]) -> Array:
        x, group = row
        return rule.embedding(x[None], group[None])[0]

    return jax.lax.map(embed_one, (data.x, data.groups), batch_size=_EMBEDDED_ROWS)


def _rarest(sizes: Sizes, k: int) -> AnyArray:
    """[attributes, 2] sizes of the smallest groups that are balanced."""
    xp = array_api.namespace(sizes)
    return xp.sort(xp.where(are_balanced(sizes.by_value, k), sizes.by_value, xp.inf))[:, :2]


def _prices(values: Array, shares: Array, attributes: Array) -> Array:
    """The pair (g, h) pays group g to join, and charges h. Over all rows that comes to nothing."""
    pairs = values[:, 1:].reshape(len(values), *shares.shape, -1)
    pairs *= jnp.minimum(shares[..., None], shares[:, None])
    by_value = (pairs.sum(-2) - pairs.sum(-1)) / jnp.maximum(shares, 1e-9)
    return jnp.einsum("kav,gav->kg", by_value, attributes, precision="highest") - values[:, :1]


def _standard_errors(members: Array, sizes: Sizes) -> Array:
    """[k, attributes, values, values] of the log of two rates' ratio, where the rates are alike."""
    rates = (jnp.maximum(members, 1) / sizes.total)[:, None, None]
    variances = (1 - rates + 1e-6) / (rates * jnp.maximum(sizes.by_value, 1))
    return jnp.sqrt(variances[..., None] + variances[..., None, :])


def _shortcomings(members: Array, ratios: Array, errors: Array, demands: Demands) -> Array:
    """Clusters that are too small weigh most, then a ratio that is missed, and then the risk."""
    missing = jnp.maximum(1 - members / demands.size, 0).max()
    short = jnp.maximum(demands.ratio - ratios[-1].min(), 0)
    # The chance that each pair misses the ratio among as many new rows.
    risks = ndtr(jnp.log(demands.ratio / ratios.min(0) + 1e-9) / (2**0.5 * errors))
    risk = _RISK_PRICE * risks.sum((1, 2, 3)).clip(max=1).sum()
    return 100 * (jnp.sign(missing) + missing) + 10 * (jnp.sign(short) + short) + risk


def _rprop_step(multipliers: Multipliers, signs: Array) -> Multipliers:
    values, steps, last_signs = multipliers
    signs = jnp.where((values == 0) & (signs < 0), 0, signs)
    steps *= jnp.select([signs * last_signs > 0, signs * last_signs < 0], [_GROWTH, _SHRINKAGE], 1)
    steps = steps.clip(_LEAST_STEP, _LARGEST_STEP)
    return Multipliers(jnp.maximum(values + signs * steps, 0), steps, signs)
