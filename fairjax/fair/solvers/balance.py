"""Balance for one row at a time: k-means whose prices give every group its share of each cluster.

Rows take their cheapest cluster, and centers follow their rows. Several searches run on a sample,
and the best of them goes on with all rows. Half of them strive for clusters so large that chance
can't undo their ratios. The others may keep a small one, where giving it up would cost much.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax._runtime import compiled
from fairjax.fair import algorithm, info, sampling, trainer
from fairjax.fair.algorithm import DataShape, IterativeSolver, Settled, usual_min_size
from fairjax.fair.data import Data
from fairjax.fair.embeddings import Projection
from fairjax.fair.prices import (
    BandedPrices,
    EstimatedPrices,
    GroupNetworks,
    GroupPrices,
    LinearPrices,
    Prices,
)
from fairjax.fair.rule import RADIUS, Rule
from fairjax.fair.solvers import bands, lloyd, multipliers, outcome, proxy
from fairjax.fair.solvers.bands import Bands
from fairjax.fair.solvers.multipliers import Demands, Multipliers, Population, Sizes
from fairjax.fair.trainer import Hyper, Losses, Phase, Trainer, subkey

_SEARCH_ROWS = 1 << 15
_MOST_CHARGES = 1 << 24  # Rows times clusters times groups, in the last phase.
_PRICE_MOVES = 8  # For each move of the centers.
_CLIP = 3.0  # Standard deviations. A start from rows clipped here puts no center on an outlier.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(algorithm.Settings):
    """Whether the rule reads the group, the fewest rows in a cluster, and the kind of rule."""

    use_group: bool
    min_size: int
    rule: str
    scorecard_bands: bool = False


class Solution(NamedTuple):
    """[k, p] centers and [k, groups] prices, and the penalized cost of their clusters."""

    centers: Array
    prices: Array
    penalized_cost: Array


class Search(NamedTuple):
    """Where one search stands, and the best solution that it has seen."""

    centers: Array
    multipliers: Multipliers
    best: Solution


class BalanceState(NamedTuple):
    """The state of all searches. Checkpoints hold its arrays in this order.

    Attributes:
        step: [] the steps so far.
        proxy: What estimates a row's group, unless the rule reads it.
        aims_large: [searches] which of them strive for large clusters.
        plain_centers: [k, p] of k-means without prices.
        searches: A `Search` with a leading axis.
        signals: [versions, n, groups] what the rule knows of each row's group.
        unit: [] the mean squared distance to `plain_centers`. Prices are multiples of it.
        bands: The steps that the regression reads beside a row, if any.
    """

    step: Array
    proxy: proxy.Regression | GroupNetworks | None
    aims_large: Array
    plain_centers: Array
    searches: Search
    signals: Array
    unit: Array
    bands: Bands | None = None


class _Sample(NamedTuple):
    """[n, p] rows with their blanks filled, where those were, and the rows' groups."""

    x: Array
    blanks: Array | None
    population: Population


def init(key: Array, data: Data, settings: Settings) -> BalanceState:
    """Estimates the groups, and starts each search from k-means with no prices.

    Args:
        key: Draws the starts.
        data: The training set. Its `start` has any bands.
        settings: The static settings.

    Returns:
        The first state.
    """
    rows = _filled(data)
    group_proxy = None
    if settings.use_group:
        signals = jax.nn.one_hot(data.groups, settings.num_groups)[None]
    elif settings.rule == "scorecard":
        rows = data.start.extended(rows) if data.start else rows
        group_proxy, signals = proxy.fit_regression(rows, data.groups, settings.num_groups)
    else:
        proxy_key = subkey(key, "init")
        group_proxy, signals = proxy.fit_networks(proxy_key, rows, data.groups, settings.num_groups)
    x, blanks, _ = _sample(data, signals, _SEARCH_ROWS)

    def start(key: Array, aims_large: Array) -> tuple[Search, Array, Array]:
        clipped = jnp.where(aims_large, x.clip(-_CLIP, _CLIP), x)
        centers = lloyd.greedy_centers(key, clipped, settings.k, blanks)
        cost = lloyd.distances(x, centers, blanks).min(1).mean()
        first_multipliers, free = multipliers.start(settings.k, data.attributes)
        first = centers if data.like is None else data.like.means
        return Search(first, first_multipliers, Solution(first, *free)), centers, cost

    restarts = settings.settings["restarts"]
    keys = jax.random.split(subkey(key, "centers"), restarts)
    aims_large = jnp.arange(restarts) % 2 == 1
    searches, plain_centers, costs = jax.lax.map(lambda pair: start(*pair), (keys, aims_large))
    return BalanceState(
        step=jnp.int32(0),
        proxy=group_proxy,
        aims_large=aims_large,
        plain_centers=plain_centers[costs.argmin()],
        searches=searches,
        signals=signals,
        unit=costs.min() + 1e-6,
        bands=data.start,
    )


def step(
    state: BalanceState, data: Data, settings: Settings, hyper: Hyper, most_rows: int
) -> tuple[BalanceState, Losses]:
    """Moves each search's prices a few times, and then its centers once.

    Args:
        state: From `init`, or from the last step.
        data: The training set.
        settings: The static settings.
        hyper: Has "min_ratio" and "balance.margin".
        most_rows: The size of the sample that the step works on.

    Returns:
        The new state, and as "loss" the least penalized cost so far.
    """
    sample = _sample(data, state.signals, most_rows)
    _, groups, weights, attributes = sample.population
    sizes = Sizes.of(jnp.bincount(groups, weights, length=settings.num_groups), attributes)
    demands = Demands(settings.min_size, hyper["min_ratio"], hyper["balance.margin"])
    demands = multipliers.demands_on_sample(sizes, settings.k, len(data.x), demands)
    large_size = multipliers.sure_size(sizes, settings.k, demands)

    def advance(search: Search, aims_large: Array) -> Search:
        aimed_size = jnp.where(aims_large, large_size, demands.size)
        return _advance(search, sample, state.unit, demands, aimed_size)

    searches = jax.lax.map(lambda pair: advance(*pair), (state.searches, state.aims_large))
    state = state._replace(step=state.step + 1, searches=searches)
    return state, {"loss": searches.best.penalized_cost.min()}


def keep_best(state: BalanceState, data: Data) -> BalanceState:
    """Returns the state with only the search whose best solution is cheapest."""
    index = state.searches.best.penalized_cost.argmin()[None]
    search = jax.tree.map(lambda leaf: leaf[index], state.searches)
    if len(data.x) > _SEARCH_ROWS:  # Its best was judged on other rows, so any may replace it.
        unjudged = search.best._replace(penalized_cost=search.best.penalized_cost + jnp.inf)
        search = search._replace(best=unjudged)
    return state._replace(searches=search, aims_large=state.aims_large[index])


@jax.default_matmul_precision("highest")
def finish(state: BalanceState, data: Data, hyper: Hyper) -> Rule:
    """Makes a rule of the first search's best solution.

    Args:
        state: After `keep_best`.
        data: The training set.
        hyper: The run's numbers.

    Returns:
        The rule. Its `diagnostics` is its k-means cost over that of plain k-means.
    """
    solution = jax.tree.map(lambda leaf: leaf[0], state.searches.best)
    k = len(solution.centers)
    x, blanks, population = _sample(data, state.signals, len(data.x))
    distances = lloyd.distances(x, solution.centers, blanks) / state.unit
    clusters = (distances + multipliers.charges(state.signals[-1], solution.prices)).argmin(1)
    plain_clusters = lloyd.distances(x, state.plain_centers, blanks).argmin(1)
    cost = lloyd.cost(x, clusters, k, population.weights, blanks)
    plain_cost = lloyd.cost(x, plain_clusters, k, population.weights, blanks)

    # As for k-means, confidence is measured in the span of the centers, and in units of the spread.
    span = jnp.linalg.qr((solution.centers[1:] - solution.centers[0]).T)[0]
    span = jnp.pad(span, ((0, 0), (0, k - span.shape[1])))
    centers = solution.centers @ span
    if blanks is not None:
        x = jnp.where(blanks, solution.centers[clusters], x)
    variance = jnp.square(x @ span - centers[clusters]).sum(1).mean()
    variance += 1e-6 * (1 + centers.var(0).sum())
    prices = prices_of(solution.prices * state.unit / variance, state.proxy)
    if state.bands:
        prices = BandedPrices(prices.values, state.bands.entries, state.bands.cuts)
    return Rule(
        embedding=Projection(span / jnp.sqrt(variance)),
        centers=centers * (hyper["embedding_radius"] / jnp.sqrt(variance)),
        hyper=dict(hyper),
        prices=prices,
        blank_terms=jnp.square(solution.centers) / variance if data.x.ndim == 2 else None,
        diagnostics=(cost + 1e-6) / (plain_cost + 1e-6),
    )


def prices_of(values: Any, group_proxy: proxy.Regression | GroupNetworks | None) -> Prices:
    """Returns the [k, groups] prices as a rule charges them, by the group or by its estimate."""
    if group_proxy is None:
        return GroupPrices(values)
    if isinstance(group_proxy, GroupNetworks):
        return EstimatedPrices(values, group_proxy)
    xp = values.__array_namespace__()
    return LinearPrices(values @ xp.vstack([group_proxy.slopes, group_proxy.bias]).T)


def _advance(
    search: Search, sample: _Sample, unit: Array, demands: Demands, aimed_size: Array
) -> Search:
    distances = lloyd.distances(sample.x, search.centers, sample.blanks) / unit

    def move(_: int, carry: tuple[Search, Array]) -> tuple[Search, Array]:
        search = carry[0]
        moved, candidate, clusters = multipliers.adjust(
            search.multipliers, distances, sample.population, demands, aimed_size
        )
        best = multipliers.better(search.best, Solution(search.centers, *candidate))
        return Search(search.centers, moved, best), clusters

    first = search, jnp.zeros_like(sample.population.groups)
    search, clusters = jax.lax.fori_loop(0, _PRICE_MOVES, move, first)
    weights = sample.population.weights
    return search._replace(
        centers=lloyd.means(sample.x, clusters, search.centers, weights, sample.blanks)
    )


def _filled(data: Data) -> Array:
    x = data.x.reshape(len(data.x), -1)
    return x if data.blanks is None else jnp.where(data.blanks, 0, x)


def _sample(data: Data, signals: Array, most_rows: int) -> _Sample:
    x = _filled(data)
    if len(x) <= most_rows:
        weights = jnp.ones(len(x)) if data.weights is None else data.weights
        return _Sample(x, data.blanks, Population(signals, data.groups, weights, data.attributes))
    rows = sampling.representative_rows(data, most_rows, balanced=False)
    population = Population(
        signals[:, rows], data.groups[rows], jnp.ones(most_rows), data.attributes
    )
    return _Sample(x[rows], None if data.blanks is None else data.blanks[rows], population)


@functools.lru_cache(maxsize=16)  # Fresh closures would compile again.
def build(settings: Settings) -> Trainer:
    """Returns the steps as a trainer of two phases, which differ in their rows and searches."""

    def step_on(most_rows: int) -> trainer.Step:
        return compiled.jit(
            lambda _, state, data, hyper: step(state, data, settings, hyper, most_rows)
        )

    rounds = settings.settings["rounds"]
    refined_rows = max(_MOST_CHARGES // (settings.k * settings.num_groups), _SEARCH_ROWS)
    choose = jax.jit(lambda key, state, data, hyper: keep_best(state, data))
    phases = (
        Phase("search", rounds, trainer.keep, step_on(_SEARCH_ROWS)),
        Phase("refine", rounds, choose, step_on(refined_rows)),
    )
    first_state = compiled.jit(functools.partial(init, settings=settings))
    return Trainer(first_state, phases, compiled.jit(finish))


def _defaults(shape: DataShape) -> dict[str, Any]:
    return {
        "embedding_radius": RADIUS,
        "min_size": usual_min_size(shape),
        "rule": "scorecard",
        "scorecard_bands": True,
        "use_group": None,
    }


def _start(key: Array, data: Data, settings: Settings) -> Bands | None:
    is_scorecard = settings.rule == "scorecard" and not settings.use_group
    return bands.choose(data) if is_scorecard and settings.scorecard_bands else None


def _settle(data: Data, config: Mapping[str, Any], open_fields: set[str]) -> Settled:
    """Raises an open `min_size` to where chance seldom undoes a cluster's ratio."""
    if "min_size" not in open_fields:
        return Settled()
    sizes = Sizes.of(np.bincount(data.groups, data.weights), data.attributes)
    design_effect = 1 if data.weights is None else np.mean(np.square(data.weights))
    demands = Demands(config["min_size"], config["min_ratio"], multipliers.SURE, design_effect)
    with np.errstate(divide="ignore"):
        return Settled({"min_size": int(multipliers.sure_size(sizes, config["k"], demands) + 1e-3)})


def _describe(summary: info.Summary) -> dict[str, Any]:
    result = outcome.of_balance(
        summary.counts,
        float(summary.rule.diagnostics),
        summary.data.attributes,
        summary.config,
        summary.group_names,
    )
    choice = info.use_of_group(summary.rule.needs_groups)
    return {"choice": choice, "outcome": result, "warnings": result.warnings}


SOLVER = IterativeSolver(
    "balance",
    build,
    title="Balance",
    optimizes=info.BALANCE,
    fairness="balance",
    defaults=_defaults,
    settings={"margin": 7.0, "restarts": 16, "rounds": 30},
    structure=Settings,
    skips_blanks=True,
    settle=_settle,
    start=_start,
    describe=_describe,
)
