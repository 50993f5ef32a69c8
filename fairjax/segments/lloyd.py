"""Noisy Lloyd's algorithm, and noisy prices for balance.

The rows pass through here only on their way into `queries`, whose results go straight to `answer`.
All else is post-processing. With simulated answers, the whole of it jits and vmaps.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from fairjax.fair.core import kmeans
from fairjax.segments import queries, scales
from fairjax.segments.queries import GRID, WEIGHT, Linear
from fairjax.segments.reading import Public, Rows
from fairjax.segments.scales import Answer, Scales

# Each stage's share of the budget, without balance and with it.
_PLAIN = {"scales": 0.2, "lloyd": 0.7, "profiles": 0.07, "audit": 0.03}
_BALANCED = {"scales": 0.13, "estimate": 0.12, "lloyd": 0.18, "prices": 0.28, "centers": 0.12}
_BALANCED |= {"check": 0.04, "profiles": 0.05, "audit": 0.08}
_FINE_ROUNDS, _COARSE_ROUNDS, _ESTIMATE_STEPS = 4, 3, 12
_BLOCKS, _BLOCK_ROUNDS, _FROZEN_ROUNDS, _AVERAGED_ROUNDS = 9, 4, 32, 16
RADIUS = 1.1  # To which rows are clipped, in root mean square distances from the mean.
_COUNT_SHARE = 0.15  # Of a round of Lloyd's; the sums get the rest.
_WEAK = 0.1  # The share of the group's variance at which its estimate is half taken out.
_SLACK = 0.1  # The relative excess of a group in a large cluster that is left alone.
_TELLING = 0.2  # The part of the estimate that is taken out, from which prices are cheap.
_MOST_DOUBT = 0.05  # In a ratio, the most that is put down to noise.
_CLOSED = 1e4  # The bias of a cell that takes no row.


class Segments(NamedTuple):
    """What the search finds. Points are standardized numbers, and then levels' shares.

    Attributes:
        scales: Of the columns.
        centers: [k, p].
        rule: A row joins the cluster of its lowest score.
    """

    scales: Scales
    centers: Array
    rule: Linear


class _Proxy(NamedTuple):
    """A linear estimate of the group, less its mean; and how the rows lie along it.

    Attributes:
        slopes: [p, groups], scaled so that each estimate has a variance of one.
        along: [groups, p] regression of the rows on the estimates.
    """

    slopes: Array
    along: Array


class _Prices(NamedTuple):
    """[k, groups + 1] each: for every group's estimate, and last for the cluster's size."""

    values: Array
    steps: Array
    gaps: Array


def shares_of(public: Public) -> dict[str, float]:
    """Each stage's share of the budget. The last two are left for `measurement.measure`."""
    return _BALANCED if public.groups else _PLAIN


@jax.default_matmul_precision("highest")
def search(
    key: Array, rows: Rows, public: Public, k: int, answer: Answer, min_ratio: float
) -> Segments:
    """Segments of `queries.chunked` rows. The key seeds the search, and need not be secret."""
    groups = len(public.group_names)
    shares = shares_of(public)
    known = scales.release(rows, public, answer, shares["scales"])
    rows = queries.standardized(rows, known.means, known.deviations)
    radius = RADIUS * known.variance**0.5

    def count(rule: Linear, share: float, groups: int = groups) -> tuple[Array, Array]:
        merged = rows._replace(groups=jnp.minimum(rows.groups, groups))
        return answer(queries.counts(merged, rule, groups), 1, share)

    def shifts(rule: Linear, centers: Array, sizes: Array, share: float) -> tuple[Array, Array]:
        """How far each cluster's mean lies from its center, and the noise in that."""
        query = queries.sums(rows, rule, centers, radius)
        sums, deviation = answer(query, queries.on_grid(radius), share)
        unit = GRID * WEIGHT * jnp.maximum(sizes, 1)
        return sums / unit[:, None], deviation / unit

    proxy = _Proxy(jnp.zeros((len(known.mean), 1)), jnp.zeros((1, len(known.mean))))
    if groups:
        proxy = _estimate(rows, known, radius, answer, shares["estimate"])
    rounds = _FINE_ROUNDS + _COARSE_ROUNDS
    share, least = shares["lloyd"] / rounds, _least_size(known, k)
    centers, is_open = _first_cells(key, known, k, public.widths)
    closed, sizes = jnp.where(is_open, 0, _CLOSED)[:, None] * np.array([0, 1]), jnp.zeros(3 * k)
    for turn in range(rounds):
        rule = _rule(centers, known.mean, proxy, closed[: len(centers)])
        table, deviation = count(rule, _COUNT_SHARE * share, 0)
        # Small cells change little, and are known better from two counts than from one.
        is_small = (sizes < 5 * deviation) & (turn > 0)
        sizes = jnp.maximum(jnp.where(is_small, (2 * sizes + table[:, 0]) / 3, table[:, 0]), 0)
        found = shifts(rule, centers, jnp.maximum(sizes, 2 * deviation), (1 - _COUNT_SHARE) * share)
        centers = _moved(centers, *found, known, proxy, public.widths)
        if turn + 1 == _FINE_ROUNDS:
            smallest = jnp.maximum(least, 1.5 * deviation)
            centers, sizes = _merged(centers, sizes * is_open, smallest, k)
        elif _FINE_ROUNDS <= turn < rounds - 1:
            centers = _refilled(jax.random.fold_in(key, turn), centers, sizes, deviation / 2)

    zeros = jnp.zeros((k, len(proxy.along) + 1))
    unpriced = Segments(known, centers, _rule(centers, known.mean, proxy, zeros))
    if not groups:
        return unpriced
    prices, history = _Prices(zeros, zeros + 0.025 * known.variance, zeros), [zeros]
    rounds = _BLOCKS * _BLOCK_ROUNDS + _FROZEN_ROUNDS
    for turn in range(1, rounds + 1):
        rule = _rule(centers, known.mean, proxy, prices.values)
        table, deviation = count(rule, shares["prices"] / rounds)
        prices = _repriced(prices, table, deviation, known, least)
        history.append(prices.values)
        if turn % _BLOCK_ROUNDS == 0 and turn <= _BLOCKS * _BLOCK_ROUNDS:
            found = shifts(rule, centers, table.sum(1), shares["centers"] / _BLOCKS)
            centers = _moved(centers, *found, known, proxy, public.widths)

    rule = _rule(centers, known.mean, proxy, jnp.stack(history[-_AVERAGED_ROUNDS:]).mean(0))
    # Prices follow noisy counts, and so would pull apart segments that needed none.
    is_balanced = _is_balanced(*count(unpriced.rule, shares["check"]), proxy, min_ratio)
    priced = Segments(known, centers, rule)
    return jax.tree.map(functools.partial(jnp.where, is_balanced), unpriced, priced)


@jax.jit
def _is_balanced(table: Array, noise: Array, proxy: _Proxy, min_ratio: float) -> Array:
    """Whether [k, groups + 1] noisy counts are so even that prices would not be worth their cost.

    Where the features tell of the group, prices are cheap, and are used unless the ratio is well
    above the least. Where they tell nothing, prices can only mix the segments up, and are used
    only if the ratio is under it by more than the noise.
    """
    cells = jnp.maximum(table[:, :-1], 1)
    rates = cells / cells.sum(0)
    ratios = rates.min(1) / rates.max(1)
    errors = jnp.minimum(2**0.5 * noise / cells.min(1), _MOST_DOUBT)
    strength = jnp.minimum(jnp.trace(proxy.along @ proxy.slopes) / _TELLING, 1)
    wanted = min_ratio + strength * (1 - min_ratio) / 3 - (1 - strength) * errors
    return jnp.all(ratios >= wanted)


def _estimate(rows: Rows, known: Scales, radius: Array, answer: Answer, share: float) -> _Proxy:
    """Least squares by gradient descent with momentum. The first gradient is the covariance."""
    shares, clip = known.group_sizes / known.group_sizes.sum(), 0.6 * radius
    slopes = velocity = jnp.zeros((len(known.mean), len(shares)))
    history, rate = [], 1.5 / (1 + 0.35 * len(known.means) + 0.15 * rows.levels.shape[-1])
    for step in range(_ESTIMATE_STEPS):
        estimate = Linear(slopes, shares - known.mean @ slopes)
        own = share * (0.3 if step == 0 else 0.7 / (_ESTIMATE_STEPS - 1))
        query = queries.gradient(rows, estimate, known.mean, clip)
        total, _ = answer(query, queries.on_grid(clip), own)
        descent = (total - total.mean(0)).T / (GRID * WEIGHT * known.group_sizes.sum())
        if step == 0:
            covariance = descent
        velocity = 0.7 * velocity + rate * descent
        slopes += velocity
        history.append(slopes)
    slopes = jnp.stack(history[_ESTIMATE_STEPS // 2 :]).mean(0)
    deviations = jnp.sqrt(jnp.maximum(jnp.sum(slopes * covariance, 0), 1e-3 * shares))
    slopes, covariance = slopes / deviations, covariance / deviations
    between = (slopes.T @ covariance + covariance.T @ slopes) / 2
    values, axes = jnp.linalg.eigh(between)
    inverse = (axes * jnp.where(values > 0.1, 1 / values, 0)) @ axes.T
    # Where the features tell little of the group, most of the rows' spread along them can stay.
    explained = jnp.sum(jnp.square(deviations)) / (1 - shares @ shares)
    return _Proxy(slopes, explained / (explained + _WEAK) * inverse @ covariance.T)


def _least_size(known: Scales, k: int) -> Array:
    """For balance, the size from which neither chance nor noise is likely to undo a ratio."""
    if not len(known.group_sizes):
        return jnp.zeros(())
    is_clear = known.group_sizes > 10 * known.noise
    rarest = jnp.sort(jnp.where(is_clear, known.group_sizes, jnp.inf))[:2]
    return jnp.minimum(0.6 * known.rows / k, 200 * jnp.sum(known.rows / rarest) + 4 * known.noise)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _first_cells(key: Array, known: Scales, k: int, widths: tuple[int, ...]) -> tuple[Array, Array]:
    """K-means on rows drawn from the histograms. Only as many are open as the noise allows."""
    drawn = scales.draw(key, known, widths)
    drawn = drawn.clip(-3, 3) if len(known.group_sizes) else drawn
    is_open = jnp.arange(3 * k) < jnp.maximum(known.rows / (4 * known.noise), k)
    return kmeans.greedy_centers(key, drawn, 3 * k), is_open


@jax.jit
def _rule(centers: Array, mean: Array, proxy: _Proxy, prices: Array) -> Linear:
    """The nearest center to a row less its part along the group, plus the prices."""
    charges = 2 * proxy.along @ (centers - mean).T + prices[:, :-1].T
    slopes = proxy.slopes @ charges
    bias = jnp.square(centers).sum(1) - mean @ slopes + prices[:, -1]
    return Linear(slopes - 2 * (centers - centers.mean(0)).T, bias - bias.min())


@functools.partial(jax.jit, static_argnums=5)
def _moved(
    centers: Array,
    shifts: Array,
    noise: Array,
    known: Scales,
    proxy: _Proxy,
    widths: tuple[int, ...],
) -> Array:
    """Each move is shrunk by signal / (signal + noise), and categories stay shares."""
    count, parts = len(known.means), []
    for part in jnp.split(shifts, [count], axis=1):
        power = jnp.square(part).sum(1, keepdims=True) + 1e-12
        parts.append(part * jnp.maximum(1 - part.shape[1] * noise[:, None] ** 2 / power, 0))
    centers += jnp.hstack(parts)
    numbers, *categories = jnp.split(centers, np.cumsum([count, *widths])[:-1], axis=1)
    as_shares = jax.vmap(optax.projections.projection_simplex)
    centers = jnp.hstack([numbers, *map(as_shares, categories)])
    return centers - (centers - known.mean) @ proxy.slopes @ proxy.along


@functools.partial(jax.jit, static_argnums=3)
def _merged(centers: Array, sizes: Array, least: Array, k: int) -> tuple[Array, Array]:
    """The centers and sizes after Ward's merges down to k. Cells under the least size go first."""

    def merge(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        centers, sizes = state
        costs = kmeans.distances(centers, centers) / (1 / sizes + 1 / sizes[:, None])
        costs *= jnp.minimum(jnp.minimum(sizes, sizes[:, None]) / least, 1) ** 2
        is_pair = jnp.triu(jnp.outer(sizes > 0, sizes > 0), 1)
        a, b = jnp.divmod(jnp.where(is_pair, costs, jnp.inf).argmin(), len(sizes))
        both = sizes[a] + sizes[b]
        centers = centers.at[a].set((sizes[a] * centers[a] + sizes[b] * centers[b]) / both)
        return centers, sizes.at[a].set(both).at[b].set(0)

    centers, sizes = jax.lax.fori_loop(0, len(sizes) - k, merge, (centers, sizes + 1e-3))
    kept = jnp.argsort(-sizes)[:k]
    return centers[kept], sizes[kept]


@jax.jit
def _refilled(key: Array, centers: Array, sizes: Array, noise: Array) -> Array:
    """If the smallest cell may be empty, it takes half of the largest."""
    nudge = 0.05 * jax.random.normal(key, centers.shape[1:])
    split = centers.at[sizes.argmin()].set(centers[sizes.argmax()] + nudge)
    return jnp.where(sizes.min() < noise, split.at[sizes.argmax()].add(-nudge), centers)


@jax.jit
def _repriced(prices: _Prices, table: Array, noise: Array, known: Scales, least: Array) -> _Prices:
    """Each price follows its group's relative excess in the cluster, in steps that adapt."""
    members = jnp.maximum(table[:, :-1].sum(1, keepdims=True), noise)
    expected = members * known.group_sizes / known.group_sizes.sum()
    excess = (table[:, :-1] - expected) * expected / (jnp.square(expected) + 9 * noise**2)
    slack = jnp.maximum(_SLACK - 1.5 / jnp.sqrt(expected), 0)
    excess -= excess.clip(-slack, slack)
    lack = jnp.minimum(table.sum(1, keepdims=True) / least - 1, 0.3)
    lack = jnp.where((prices.values[:, -1:] < 0) | (lack < 0), lack, 0)
    gaps = jnp.hstack([excess, lack]).clip(-1, 1)
    persists = (gaps * prices.gaps > 0) & (jnp.abs(gaps) > noise / members)
    steps = prices.steps * jnp.select([persists, gaps * prices.gaps < 0], [1.3, 0.7], 1)
    steps = steps.clip(0.005 * known.variance, 2 * known.variance)
    values = prices.values + steps * gaps
    return _Prices(values.at[:, -1].min(0), steps, gaps)
