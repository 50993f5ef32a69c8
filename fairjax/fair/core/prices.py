"""Prices under which single rows, each taking its cheapest cluster, meet some demands.

Demands on clusters' sizes and on groups' rates are linear in the assignment. So their Lagrange
multipliers give a rule: row i takes the cluster c whose distance plus signals[i] · prices[c] is
least. The signal is its group, one-hot, or an estimate of that.

Rates are compared within each attribute. There is one, whose values are the groups, unless several
are balanced separately. `margins` is [groups, attributes, values], one-hot in its last axis.

The multipliers follow the *hard* assignment of the *true* groups, since a soft one can meet demands
that the hard one misses. That has no gradient, so each moves by the sign of its violation, in steps
that grow while the sign holds (Riedmiller and Braun's Rprop, 1993). A cluster of far outliers needs
a price thousands of times another's.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from fairjax.fair.core import proxy
from fairjax.fair.objective.losses import squared_distances, student_t_shares

LEAST_CELL = 5  # Rows that a group must be expected to have in a cluster, for a rate to mean much.
SURE = 4.0  # Standard errors between parity and the ratio, at which chance seldom misses it.

_GROWTH, _SHRINKAGE = 1.3, 0.5
_FIRST_STEP, _LEAST_STEP, _LARGEST_STEP = 1e-2, 1e-4, 100.0
_RISK_PRICE = 0.2  # The share of the cost that one cluster's sure passing on new rows is worth.
_MARGIN_PRICE = 5.0  # Well above the share of the cost that a unit of ratio usually takes.

Pricing = dict[str, Any]
"""A model's "prices", any "linear" or "proxy" estimate of the group, and its fit's "counts"."""

_SIZE_MOVES = 300


class Demands(NamedTuple):
    """What the clusters must meet.

    Attributes:
        size: The fewest rows in a cluster.
        ratio: The least ratio of two groups' rates of getting into one.
        margin: How many standard errors above that ratio to aim.
        sampled: The share of the training rows that the prices are set on.
    """

    size: Any
    ratio: Any = 0.0
    margin: Any = 0.0
    sampled: Any = 1.0


class Multipliers(NamedTuple):
    """[k, 1 + attributes × values²] each: for a cluster's size, and for each ordered pair."""

    values: Array
    steps: Array
    signs: Array


class Candidate(NamedTuple):
    """[k, groups] prices, and the log of their k-means cost plus penalties for unmet demands."""

    prices: Array
    penalized_cost: Array


def start(k: int, margins: Any) -> tuple[Multipliers, Candidate]:
    """No prices at all."""
    zeros = jnp.zeros((k, 1 + margins[0].size * margins.shape[2]))
    free = Candidate(jnp.zeros((k, len(margins))), jnp.float32(jnp.inf))
    return Multipliers(zeros, zeros + _FIRST_STEP, zeros), free


def charges(signals: Array, prices: Array) -> Array:
    """[n, k] what each row pays for each cluster."""
    # As a sum of broadcast products, JAX 0.10 on a CPU gets this wrong for some shapes.
    return jnp.matmul(signals, prices.T, precision="highest")


def counted(sizes: Any, k: int) -> Any:
    """[..., values] which are large enough to be balanced. The two largest always are."""
    xp = sizes.__array_namespace__()
    return sizes >= xp.clip(xp.sort(sizes)[..., -2:][..., :1], 1, LEAST_CELL * k)


def by_attribute(counts: Any, margins: Any) -> Any:
    """[..., attributes, values] sums of [..., groups] counts."""
    return (counts[..., None, None] * margins).sum(-3)


def count(clusters: Array, groups: Array, k: int, num_groups: int, weights: Any = None) -> Array:
    """[k, groups] rows in each cell, or their weight."""
    cells = clusters * num_groups + groups
    return jnp.bincount(cells, weights, length=k * num_groups).reshape(k, -1)


def demands(sizes: Array, k: int, rows: int, min_size: int, ratio: Any, margin: Any) -> Demands:
    """Those on a sample of these [attributes, values] sizes, from so many rows in all."""
    sampled = jnp.minimum(sizes[0].sum() / rows, 1)  # A sum of weights may be rounded upward.
    safe = sampled * min_size + 4 * jnp.sqrt(sampled * (1 - sampled) * min_size)
    # In a smaller cluster, the rarest group would be absent or abundant whatever the prices.
    roomy = sizes[0].sum() * jnp.minimum(LEAST_CELL / _rarest(sizes, k).min(), 1 / (2 * k))
    size = jnp.maximum(jnp.minimum(safe, min_size), jnp.ceil(roomy))
    return Demands(size, ratio, margin, sampled)


def sure_size(sizes: Any, k: int, demands: Demands) -> Any:
    """The size from which a cluster has room for a sure margin, up to half of an even share."""
    xp, n = sizes.__array_namespace__(), sizes[0].sum()
    variance = demands.sampled * xp.sum(n / _rarest(sizes, k), axis=-1).max()
    needed = variance * xp.square(xp.minimum(demands.margin, SURE) / xp.log(demands.ratio))
    return xp.maximum(xp.fmin(needed, n / (2 * k)), demands.size)


def adjust(
    multipliers: Multipliers,
    distances: Array,
    signals: Array,
    groups: Array,
    weights: Array,
    margins: Array,
    demands: Demands,
    aimed_size: Any,
) -> tuple[Multipliers, Candidate, Array]:
    """One move of the multipliers. Also gives the prices before it, and their [n] clusters.

    Args:
        multipliers: From `start`, or the last move.
        distances: [n, k] squared, of about 1 to the nearest center.
        signals: [versions, n, groups] what the rule knows of each row's group. The first is as for
            new rows, and gets the margin. The last is as the model has it for these.
        groups: [n] the true ones.
        weights: [n] with a mean of one.
        margins: What the groups are made of.
        demands: What a candidate is judged by.
        aimed_size: What the multipliers strive for in place of `demands.size`.
    """
    (n, k), num_groups = distances.shape, signals.shape[-1]
    sizes = by_attribute(jnp.bincount(groups, weights, length=num_groups), margins)
    prices = _prices(multipliers.values, sizes / n, margins)
    clusters = (distances + charges(signals, prices)).argmin(-1)
    counts = jax.vmap(lambda own: count(own, groups, k, num_groups, weights))(clusters)

    members = counts.sum(-1).min(0)
    rates = by_attribute(counts, margins) / jnp.maximum(sizes, 1) + 1e-9
    large = counted(sizes, k)
    pairs = large[..., None] & large[:, None] & ~jnp.eye(large.shape[1], dtype=bool)
    ratios = jnp.where(pairs, rates[..., None] / rates[..., None, :], jnp.inf)
    design_effect = demands.sampled * jnp.square(weights).mean()
    errors = _standard_errors(members, sizes) * jnp.sqrt(design_effect)
    # Exact parity leaves no room for whole rows, so the aim stays a little under it.
    parity = jnp.maximum(jnp.exp(-0.15 * errors), jnp.sqrt(demands.ratio))
    aims = jnp.minimum(demands.ratio * jnp.exp(demands.margin * errors), parity)
    missed = ratios[-1] < demands.ratio
    low = missed | ((ratios[0] < aims) & ~missed.mT)
    signs = jnp.where(jnp.column_stack([members < aimed_size, low.reshape(k, -1)]), 1.0, -1.0)

    cost = (weights[:, None] * jnp.take_along_axis(distances, clusters[-1, :, None], 1)).mean()
    penalized_cost = jnp.log(cost + 1e-3) + _shortcomings(members, ratios, errors, demands)
    # Penalize a missed margin, or an early iterate would win.
    penalized_cost += _MARGIN_PRICE * jnp.maximum(aims - ratios[0] - errors / 2, 0).max()
    return _moved(multipliers, signs), Candidate(prices, penalized_cost), clusters[-1]


def better(first: Any, second: Any) -> Any:
    """Of two pytrees with a `penalized_cost`, that with less; the first if they tie."""
    is_better = second.penalized_cost < first.penalized_cost
    return jax.tree.map(lambda a, b: jnp.where(is_better, b, a), first, second)


def _rarest(sizes: Any, k: int) -> Any:
    """[attributes, 2] sizes of the smallest groups that are balanced."""
    xp = sizes.__array_namespace__()
    return xp.sort(xp.where(counted(sizes, k), sizes, xp.inf))[:, :2]


def _prices(values: Array, shares: Array, margins: Array) -> Array:
    """The pair (g, h) pays group g to join, and charges h. Over all rows that comes to nothing."""
    pairs = values[:, 1:].reshape(len(values), *shares.shape, -1)
    pairs *= jnp.minimum(shares[..., None], shares[:, None])
    each = (pairs.sum(-2) - pairs.sum(-1)) / jnp.maximum(shares, 1e-9)
    return jnp.einsum("kav,gav->kg", each, margins, precision="highest") - values[:, :1]


def _standard_errors(members: Array, sizes: Array) -> Array:
    """[k, attributes, values, values] of the log of two rates' ratio, where they are alike."""
    rates = (jnp.maximum(members, 1) / sizes[0].sum())[:, None, None]
    variances = (1 - rates + 1e-6) / (rates * jnp.maximum(sizes, 1))
    return jnp.sqrt(variances[..., None] + variances[..., None, :])


def _shortcomings(members: Array, ratios: Array, errors: Array, demands: Demands) -> Array:
    """Clusters that are too small weigh most, then a ratio that is missed, and then the risk."""
    missing = jnp.maximum(1 - members / demands.size, 0).max()
    short = jnp.maximum(demands.ratio - ratios[-1].min(), 0)
    # The chance that each pair misses the ratio among as many new rows.
    risks = ndtr(jnp.log(demands.ratio / ratios.min(0) + 1e-9) / (2**0.5 * errors))
    risk = _RISK_PRICE * risks.sum((1, 2, 3)).clip(max=1).sum()
    return 100 * (jnp.sign(missing) + missing) + 10 * (jnp.sign(short) + short) + risk


def _moved(multipliers: Multipliers, signs: Array) -> Multipliers:
    values, steps, last = multipliers
    signs = jnp.where((values == 0) & (signs < 0), 0, signs)
    steps *= jnp.select([signs * last > 0, signs * last < 0], [_GROWTH, _SHRINKAGE], 1)
    steps = steps.clip(_LEAST_STEP, _LARGEST_STEP)
    return Multipliers(jnp.maximum(values + signs * steps, 0), steps, signs)


def charges_of(pricing: Pricing, x: Array, groups: Array) -> Array:
    """[n, k] what prepared rows pay for each cluster, in unscaled squared distance."""
    if "proxy" in pricing:
        signals = proxy.estimate(pricing["proxy"], x.reshape(len(x), -1))
    elif "linear" in pricing:
        signals = proxy.linear_estimate(pricing["linear"], x.reshape(len(x), -1))
    else:  # Prices for size alone have one column, which is every group's.
        columns = pricing["prices"].shape[1]
        signals = jax.nn.one_hot(groups % columns, columns)
    return charges(signals, pricing["prices"])


def priced_assignment(embeddings: Array, centers: Array, charges: Array, dof: ArrayLike) -> Array:
    """`soft_assignment`, in which the cheapest cluster counts as near as the nearest one is."""
    distances = squared_distances(embeddings, centers)
    dues = distances + charges
    return student_t_shares(dues - (dues.min(1) - distances.min(1))[:, None], dof)


@functools.partial(jax.jit, static_argnames="min_size")
def for_sizes(embeddings: Array, centers: Array, min_size: int) -> Pricing:
    """Prices under which every cluster gets that many of these rows: zero, if it has them."""
    distances, k = squared_distances(embeddings, centers), len(centers)
    signals, groups = jnp.ones((1, len(distances), 1)), jnp.zeros(len(distances), jnp.int32)

    margins = jnp.ones((1, 1, 1))

    def counts(candidate: Candidate) -> Array:
        return count((distances + candidate.prices.T).argmin(1), groups, k, 1)

    def move(turn: int, state: tuple[Any, Candidate]) -> tuple[Any, Candidate]:
        wanted = Demands(min_size)
        multipliers, candidate, _ = adjust(
            state[0], distances, signals, groups, signals[0, :, 0], margins, wanted, min_size
        )
        return multipliers, better(state[1], candidate)

    first = start(k, margins)
    _, best = jax.lax.fori_loop(0, _SIZE_MOVES * (counts(first[1]).min() < min_size), move, first)
    return {"prices": best.prices, "counts": counts(best)}
