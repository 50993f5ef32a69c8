"""Noisy Lloyd's algorithm, and noisy prices for balance.

A search has up to four stages:

1. Histograms give each column's scale.
2. With groups, a linear estimate of the group is fitted, so that it can be taken out of the rows.
3. Lloyd's algorithm moves 3k cells, merges them down to k, and moves those.
4. With groups, prices are tuned until the clusters are balanced. A price is a term in a cluster's
   score that grows with a row's estimated group, so the rule never reads the group itself.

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

from fairjax.fair.solvers.lloyd import distances, greedy_centers
from fairjax.segments import queries
from fairjax.segments.queries import GRID, WEIGHT, Linear
from fairjax.segments.reading import Public, Rows
from fairjax.segments.scales import Answer, Scales
from fairjax.segments.scales import draw as draw_points
from fairjax.segments.scales import release as release_scales

# Each stage's share of the budget, without balance and with it. Each set adds up to 1.
_PLAIN_SHARES = {"scales": 0.2, "lloyd": 0.7, "profiles": 0.07, "audit": 0.03}
_BALANCED_SHARES = {
    "scales": 0.13,
    "estimate": 0.12,
    "lloyd": 0.18,
    "prices": 0.28,
    "centers": 0.12,
    "check": 0.04,
    "profiles": 0.05,
    "audit": 0.08,
}

_FINE_ROUNDS = 4  # Lloyd's rounds with 3k cells.
_COARSE_ROUNDS = 3  # Lloyd's rounds after the cells are merged down to k.
_COUNT_SHARE = 0.15  # The part of a round's budget that goes to counts; the sums get the rest.
_RADIUS = 1.1  # The clipping radius, in root mean square distances from the mean.
_CLOSED_BIAS = 1e4  # Added to the score of a cell that may take no row.

_ESTIMATE_STEPS = 12  # Steps of gradient descent for the estimate of the group.
_WEAK_ESTIMATE = 0.1  # An estimate that explains this much of the group is half taken out.

_BLOCKS = 9  # Blocks of rounds on the prices. The centers move after each.
_BLOCK_ROUNDS = 4
_FROZEN_ROUNDS = 32  # Further rounds on the prices, with the centers fixed.
_AVERAGED_ROUNDS = 16  # The last rounds, whose prices are averaged.
_SLACK = 0.1  # The relative excess of a group in a large cluster that is left alone.
_STRONG_ESTIMATE = 0.2  # Once this much of the estimate is taken out, prices are cheap.
_MOST_RATIO_NOISE = 0.05  # The largest shortfall in a selection ratio that is put down to noise.


class Segments(NamedTuple):
    """What the search finds. A point is a row's standardized numbers, and then its levels.

    Attributes:
        scales: The columns' released scales.
        centers: [k, p] the segments' centers, in which a level's entry is its share.
        rule: The k segments' scores. A row joins the segment of its lowest score.
    """

    scales: Scales
    centers: Array
    rule: Linear


class _GroupEstimate(NamedTuple):
    """A linear estimate of each group's indicator, less its mean; and how the rows lie along it.

    Attributes:
        slopes: [p, groups], scaled so that each estimate has a variance of one.
        along: [groups, p] regression of the rows on the estimates.
    """

    slopes: Array
    along: Array


class _Prices(NamedTuple):
    """Each cluster's price on each group's estimate, and last on the cluster's size.

    Attributes:
        values: [k, groups + 1] the prices.
        steps: [k, groups + 1] each price's step size.
        gaps: [k, groups + 1] each price's last error, whose sign adapts the step.
    """

    values: Array
    steps: Array
    gaps: Array


class _NoisyRows(NamedTuple):
    """The private rows, behind the three noisy queries that the search puts to them.

    Attributes:
        rows: Chunked, standardized rows.
        answer: Adds the noise.
        radius: The clipping radius, in standard deviations.
    """

    rows: Rows
    answer: Answer
    radius: Array

    def counts(self, rule: Linear, groups: int, share: float) -> tuple[Array, Array]:
        """[k, groups + 1] noisy counts, and their noise. With 0 groups, all rows count as one."""
        merged = self.rows._replace(groups=jnp.minimum(self.rows.groups, groups))
        return self.answer(queries.counts(merged, rule, groups), 1, share)

    def shifts(
        self, rule: Linear, centers: Array, sizes: Array, share: float
    ) -> tuple[Array, Array]:
        """[k, p] how far each cluster's mean lies from its center, and [k] the noise in that."""
        query = queries.sums(self.rows, rule, centers, self.radius)
        sums, deviation = self.answer(query, queries.on_grid(self.radius), share)
        unit = GRID * WEIGHT * jnp.maximum(sizes, 1)
        return sums / unit[:, None], deviation / unit

    def gradient(self, estimate: Linear, mean: Array, share: float) -> Array:
        """[groups, p] noisy `queries.gradient`, clipped to a part of the radius."""
        radius = 0.6 * self.radius
        query = queries.gradient(self.rows, estimate, mean, radius)
        total, _ = self.answer(query, queries.on_grid(radius), share)
        return total


def shares_of(public: Public) -> dict[str, float]:
    """Splits the budget between the stages of a release, in advance of any answer.

    Args:
        public: What the schema says. Only whether it has groups matters.

    Returns:
        Each stage's share. "profiles" and "audit" are left for `measurement.measure`.
    """
    return _BALANCED_SHARES if public.groups else _PLAIN_SHARES


@jax.default_matmul_precision("highest")
def search(
    key: Array, rows: Rows, public: Public, k: int, answer: Answer, min_ratio: float
) -> Segments:
    """Finds k segments through noisy queries, and balances them if the schema has groups.

    Args:
        key: Seeds the search, and need not be secret.
        rows: From `queries.chunked`.
        public: What the schema says.
        k: The number of segments.
        answer: Adds the noise, and keeps the account.
        min_ratio: The selection ratio to reach. Segments that reach it anyway get no prices.

    Returns:
        The segments, which depend on the rows only through the answers.
    """
    groups = len(public.group_names)
    shares = shares_of(public)
    scales = release_scales(rows, public, answer, shares["scales"])
    rows = queries.standardized(rows, scales.means, scales.deviations)
    noisy = _NoisyRows(rows, answer, _RADIUS * scales.variance**0.5)

    if groups:
        estimate = _estimate_group(noisy, scales, shares["estimate"])
    else:
        width = len(scales.mean)
        estimate = _GroupEstimate(jnp.zeros((width, 1)), jnp.zeros((1, width)))
    centers = _lloyd(key, noisy, scales, estimate, k, public.widths, shares["lloyd"])
    no_prices = jnp.zeros((k, len(estimate.along) + 1))
    unpriced = Segments(
        scales, centers, _rule(centers, scales.mean, estimate, no_prices, public.widths)
    )
    if not groups:
        return unpriced

    priced = _balance(noisy, scales, estimate, centers, public.widths, shares)
    # Prices follow noisy counts, and so would pull apart segments that needed none.
    counts, deviation = noisy.counts(unpriced.rule, groups, shares["check"])
    is_balanced = _is_balanced(counts, deviation, estimate, min_ratio)
    return jax.tree.map(functools.partial(jnp.where, is_balanced), unpriced, priced)


def _lloyd(
    key: Array,
    noisy: _NoisyRows,
    scales: Scales,
    estimate: _GroupEstimate,
    k: int,
    widths: tuple[int, ...],
    share: float,
) -> Array:
    """[k, p] centers from Lloyd's algorithm, which starts with 3k cells and merges them."""
    rounds = _FINE_ROUNDS + _COARSE_ROUNDS
    round_share = share / rounds
    centers, is_open = _first_cells(key, scales, k, widths)
    # A cell is closed by a high price on its size. The first k cells are always open.
    prices = jnp.where(is_open, 0, _CLOSED_BIAS)[:, None] * np.array([0, 1])
    sizes = jnp.zeros(3 * k)
    for step in range(rounds):
        rule = _rule(centers, scales.mean, estimate, prices[: len(centers)], widths)
        counts, deviation = noisy.counts(rule, 0, _COUNT_SHARE * round_share)
        # Small cells change little, and are known better from two counts than from one.
        is_small = (sizes < 5 * deviation) & (step > 0)
        sizes = jnp.maximum(jnp.where(is_small, (2 * sizes + counts[:, 0]) / 3, counts[:, 0]), 0)
        divisors = jnp.maximum(sizes, 2 * deviation)
        shifts, noise = noisy.shifts(rule, centers, divisors, (1 - _COUNT_SHARE) * round_share)
        centers = _moved(centers, shifts, noise, scales, estimate, widths)
        if step + 1 == _FINE_ROUNDS:
            least_size = jnp.maximum(_least_size(scales, k), 1.5 * deviation)
            centers, sizes = _merged(centers, sizes * is_open, least_size, k)
        elif _FINE_ROUNDS <= step < rounds - 1:
            centers = _refilled(jax.random.fold_in(key, step), centers, sizes, deviation / 2)
    return centers


def _balance(
    noisy: _NoisyRows,
    scales: Scales,
    estimate: _GroupEstimate,
    centers: Array,
    widths: tuple[int, ...],
    shares: dict[str, float],
) -> Segments:
    """Tunes prices until each cluster has its share of every group, and moves the centers along."""
    k = len(centers)
    groups = len(scales.group_sizes)
    least_size = _least_size(scales, k)
    zeros = jnp.zeros((k, groups + 1))
    prices = _Prices(values=zeros, steps=zeros + 0.025 * scales.variance, gaps=zeros)
    history = []
    moving_rounds = _BLOCKS * _BLOCK_ROUNDS
    rounds = moving_rounds + _FROZEN_ROUNDS
    for step in range(1, rounds + 1):
        rule = _rule(centers, scales.mean, estimate, prices.values, widths)
        counts, deviation = noisy.counts(rule, groups, shares["prices"] / rounds)
        prices = _repriced(prices, counts, deviation, scales, least_size)
        history.append(prices.values)
        if step % _BLOCK_ROUNDS == 0 and step <= moving_rounds:
            shifts, noise = noisy.shifts(rule, centers, counts.sum(1), shares["centers"] / _BLOCKS)
            centers = _moved(centers, shifts, noise, scales, estimate, widths)
    mean_prices = jnp.stack(history[-_AVERAGED_ROUNDS:]).mean(0)
    return Segments(scales, centers, _rule(centers, scales.mean, estimate, mean_prices, widths))


@jax.jit
def _is_balanced(counts: Array, noise: Array, estimate: _GroupEstimate, min_ratio: float) -> Array:
    """Whether [k, groups + 1] noisy counts are so even that prices would not be worth their cost.

    Where the features tell of the group, prices are cheap, and are used unless the ratio is well
    above `min_ratio`. Where they tell nothing, prices can only mix the segments up, and are used
    only if the ratio is under `min_ratio` by more than the noise.
    """
    cells = jnp.maximum(counts[:, :-1], 1)
    rates = cells / cells.sum(0)
    ratios = rates.min(1) / rates.max(1)
    ratio_noise = jnp.minimum(2**0.5 * noise / cells.min(1), _MOST_RATIO_NOISE)
    strength = jnp.minimum(jnp.trace(estimate.along @ estimate.slopes) / _STRONG_ESTIMATE, 1)
    wanted_ratios = min_ratio + strength * (1 - min_ratio) / 3 - (1 - strength) * ratio_noise
    return jnp.all(ratios >= wanted_ratios)


def _estimate_group(noisy: _NoisyRows, scales: Scales, share: float) -> _GroupEstimate:
    """Fits the groups' indicators by least squares, with noisy gradient descent and momentum."""
    group_shares = scales.group_sizes / scales.group_sizes.sum()
    num_categories = noisy.rows.levels.shape[-1]
    learning_rate = 1.5 / (1 + 0.35 * len(scales.means) + 0.15 * num_categories)
    slopes = velocity = jnp.zeros((len(scales.mean), len(group_shares)))
    history = []
    for step in range(_ESTIMATE_STEPS):
        current = Linear(slopes, group_shares - scales.mean @ slopes)
        # The first gradient is the covariance of rows and groups, so it gets more of the budget.
        step_share = share * (0.3 if step == 0 else 0.7 / (_ESTIMATE_STEPS - 1))
        total = noisy.gradient(current, scales.mean, step_share)
        descent = (total - total.mean(0)).T / (GRID * WEIGHT * scales.group_sizes.sum())
        if step == 0:
            covariance = descent
        velocity = 0.7 * velocity + learning_rate * descent
        slopes += velocity
        history.append(slopes)
    slopes = jnp.stack(history[_ESTIMATE_STEPS // 2 :]).mean(0)

    deviations = jnp.sqrt(jnp.maximum(jnp.sum(slopes * covariance, 0), 1e-3 * group_shares))
    slopes = slopes / deviations
    covariance = covariance / deviations
    # The groups' estimates add up to zero, so their correlations have only a pseudo-inverse.
    correlations = (slopes.T @ covariance + covariance.T @ slopes) / 2
    eigenvalues, axes = jnp.linalg.eigh(correlations)
    inverse = (axes * jnp.where(eigenvalues > 0.1, 1 / eigenvalues, 0)) @ axes.T
    # Where the features tell little of the group, most of the rows' spread along them can stay.
    explained = jnp.sum(jnp.square(deviations)) / (1 - group_shares @ group_shares)
    along = explained / (explained + _WEAK_ESTIMATE) * inverse @ covariance.T
    return _GroupEstimate(slopes, along)


def _least_size(scales: Scales, k: int) -> Array:
    """The cluster size from which neither chance nor noise is likely to undo a balanced ratio."""
    if not len(scales.group_sizes):
        return jnp.zeros(())
    is_clear = scales.group_sizes > 10 * scales.noise
    rarest = jnp.sort(jnp.where(is_clear, scales.group_sizes, jnp.inf))[:2]
    needed = 200 * jnp.sum(scales.rows / rarest) + 4 * scales.noise
    return jnp.minimum(0.6 * scales.rows / k, needed)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _first_cells(
    key: Array, scales: Scales, k: int, widths: tuple[int, ...]
) -> tuple[Array, Array]:
    """[3k, p] centers from k-means on synthetic points, and [3k] which of the cells are open.

    Only as many cells are open as can stand out of the noise, but always the first k.
    """
    points = draw_points(key, scales, widths)
    points = points.clip(-3, 3) if len(scales.group_sizes) else points
    is_open = jnp.arange(3 * k) < jnp.maximum(scales.rows / (4 * scales.noise), k)
    return greedy_centers(key, points, 3 * k), is_open


@functools.partial(jax.jit, static_argnums=4)
def _rule(
    centers: Array, mean: Array, estimate: _GroupEstimate, prices: Array, widths: tuple[int, ...]
) -> Linear:
    """Scores each cluster by its distance to a row less its group's part, plus its prices."""
    charges = 2 * estimate.along @ (centers - mean).T + prices[:, :-1].T
    slopes = estimate.slopes @ charges
    bias = jnp.square(centers).sum(1) - mean @ slopes + prices[:, -1]
    slopes -= 2 * (centers - centers.mean(0)).T

    # A blank is read as a zero, or as its category's last level. Moving it to the mean, and taking
    # off what the mean adds to each distance, leaves its column out.
    entries = [1] * (len(mean) - sum(widths)) + [*widths]
    columns = np.repeat(np.arange(len(entries)), entries)
    as_read = np.isin(np.arange(len(mean)), np.cumsum(entries)[len(entries) - len(widths) :] - 1)
    by_entry = (mean - as_read)[:, None] * slopes - jnp.square(centers - mean).T
    return Linear(slopes, bias - bias.min(), jax.ops.segment_sum(by_entry, columns, len(entries)))


@functools.partial(jax.jit, static_argnums=5)
def _moved(
    centers: Array,
    shifts: Array,
    noise: Array,
    scales: Scales,
    estimate: _GroupEstimate,
    widths: tuple[int, ...],
) -> Array:
    """Moves the centers by their noisy shifts, each shrunk by signal / (signal + noise).

    Each category is then projected back to shares, and the part along the group is taken out.
    """
    num_numbers = len(scales.means)
    shrunk = []
    for block in jnp.split(shifts, [num_numbers], axis=1):
        power = jnp.square(block).sum(1, keepdims=True) + 1e-12
        noise_power = block.shape[1] * noise[:, None] ** 2
        shrunk.append(block * jnp.maximum(1 - noise_power / power, 0))
    centers += jnp.hstack(shrunk)
    numbers, *categories = jnp.split(centers, np.cumsum([num_numbers, *widths])[:-1], axis=1)
    as_shares = jax.vmap(optax.projections.projection_simplex)
    centers = jnp.hstack([numbers, *map(as_shares, categories)])
    return centers - (centers - scales.mean) @ estimate.slopes @ estimate.along


@functools.partial(jax.jit, static_argnums=3)
def _merged(centers: Array, sizes: Array, least_size: Array, k: int) -> tuple[Array, Array]:
    """The centers and sizes after Ward's merges down to k. Cells under the least size go first."""

    def merge(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        centers, sizes = state
        costs = distances(centers, centers) / (1 / sizes + 1 / sizes[:, None])
        costs *= jnp.minimum(jnp.minimum(sizes, sizes[:, None]) / least_size, 1) ** 2
        is_pair = jnp.triu(jnp.outer(sizes > 0, sizes > 0), 1)
        a, b = jnp.divmod(jnp.where(is_pair, costs, jnp.inf).argmin(), len(sizes))
        merged_size = sizes[a] + sizes[b]
        merged_center = (sizes[a] * centers[a] + sizes[b] * centers[b]) / merged_size
        return centers.at[a].set(merged_center), sizes.at[a].set(merged_size).at[b].set(0)

    centers, sizes = jax.lax.fori_loop(0, len(sizes) - k, merge, (centers, sizes + 1e-3))
    largest = jnp.argsort(-sizes)[:k]
    return centers[largest], sizes[largest]


@jax.jit
def _refilled(key: Array, centers: Array, sizes: Array, noise: Array) -> Array:
    """Splits the largest cell in two with the smallest cell's center, if that cell may be empty."""
    nudge = 0.05 * jax.random.normal(key, centers.shape[1:])
    split = centers.at[sizes.argmin()].set(centers[sizes.argmax()] + nudge)
    return jnp.where(sizes.min() < noise, split.at[sizes.argmax()].add(-nudge), centers)


@jax.jit
def _repriced(
    prices: _Prices, counts: Array, noise: Array, scales: Scales, least_size: Array
) -> _Prices:
    """Moves each price by its group's relative excess in the cluster, in steps that adapt.

    A step grows while its gap keeps its sign beyond the noise, and shrinks when the sign flips. The
    price on a cluster's size is never positive: it only draws rows into a cluster that is small.
    """
    members = jnp.maximum(counts[:, :-1].sum(1, keepdims=True), noise)
    expected = members * scales.group_sizes / scales.group_sizes.sum()
    excess = (counts[:, :-1] - expected) * expected / (jnp.square(expected) + 9 * noise**2)
    slack = jnp.maximum(_SLACK - 1.5 / jnp.sqrt(expected), 0)
    excess -= excess.clip(-slack, slack)
    size_gap = jnp.minimum(counts.sum(1, keepdims=True) / least_size - 1, 0.3)
    size_gap = jnp.where((prices.values[:, -1:] < 0) | (size_gap < 0), size_gap, 0)
    gaps = jnp.hstack([excess, size_gap]).clip(-1, 1)
    persists = (gaps * prices.gaps > 0) & (jnp.abs(gaps) > noise / members)
    steps = prices.steps * jnp.select([persists, gaps * prices.gaps < 0], [1.3, 0.7], 1)
    steps = steps.clip(0.005 * scales.variance, 2 * scales.variance)
    values = prices.values + steps * gaps
    return _Prices(values.at[:, -1].min(0), steps, gaps)
