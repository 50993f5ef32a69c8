"""Balance for one row at a time: k-means whose prices give every group its share of each cluster.

Rows take their cheapest cluster, and centers follow their rows. Several searches run on a sample,
and the best of them goes on with all rows. Half of them strive for clusters so large that chance
can't undo their ratios. The others may keep a small one, where giving it up would cost much.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.errors import listing
from fairjax.fair.core import interface, kmeans, prices, proxy, sampling
from fairjax.fair.core.interface import (
    DataShape,
    Hyper,
    Losses,
    Method,
    Phase,
    State,
    Trainer,
    subkey,
    usual_min_size,
)
from fairjax.fair.core.prices import Demands, Multipliers
from fairjax.fair.core.sampling import Data
from fairjax.fair.core.toolkit import Fitted, Toolkit
from fairjax.fair.methods.kmeans import projected
from fairjax.metrics import categories

_SEARCH_ROWS = 1 << 15
_MOST_CHARGES = 1 << 24  # Rows times clusters times groups, in the last phase.
_PRICE_MOVES = 8  # For each move of the centers.
_CLIP = 3.0  # Standard deviations. A start from rows clipped here puts no center on an outlier.

_LEAST_SURE = 2.0  # Standard errors between parity and the ratio, below which chance decides.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(interface.Settings):
    """Whether the rule reads the group, the fewest rows in a cluster, and the kind of rule."""

    use_group: bool
    min_size: int
    rule: str = "networks"

    @property
    def sees_groups(self) -> bool:
        return self.use_group


class Sample(NamedTuple):
    """[n, p] rows, with the other four arguments that `prices.adjust` takes."""

    x: Array
    signals: Array
    groups: Array
    weights: Array
    margins: Array


class Rule(NamedTuple):
    """[k, p] centers and [k, groups] prices, and the penalized cost of their clusters."""

    centers: Array
    prices: Array
    penalized_cost: Array


class Search(NamedTuple):
    """Where one search stands, and the best rule that it has seen."""

    centers: Array
    multipliers: Multipliers
    best: Rule


class BalanceState(NamedTuple):
    """The `memory` of the method's `State`. Checkpoints hold its arrays in this order.

    Attributes:
        aims_large: [searches] which of them strive for large clusters.
        plain_centers: [k, p] of k-means without prices.
        searches: A `Search` with a leading axis.
        signals: [versions, n, groups] what the rule knows of each row's group.
        unit: [] the mean squared distance to `plain_centers`. Prices are multiples of it.
    """

    aims_large: Array
    plain_centers: Array
    searches: Search
    signals: Array
    unit: Array


def defaults(shape: DataShape) -> dict[str, Any]:
    """It trains no encoder, and so reads few fields."""
    chosen = {"embedding_radius": kmeans.RADIUS, "min_size": usual_min_size(shape)}
    return chosen | {"rule": "scorecard", "use_group": None}


def sure_min_size(data: Data, config: Mapping[str, Any]) -> int:
    """The size from which chance seldom undoes a cluster's ratio, up to half of an even share."""
    sizes = prices.by_attribute(np.bincount(data.groups, data.weights), _margins(data))
    spread = 1 if data.weights is None else np.mean(np.square(data.weights))
    demands = Demands(config["min_size"], config["min_ratio"], prices.SURE, spread)
    with np.errstate(divide="ignore"):
        return int(prices.sure_size(sizes, config["k"], demands) + 1e-3)


def _margins(data: Data) -> Any:
    one_attribute = np.eye(len(data.sizes), dtype=np.float32)[:, None]
    return one_attribute if data.margins is None else data.margins


def build(kit: Toolkit) -> Trainer:
    """The two phases are alike, but for their rows and their number of searches."""
    settings, rounds = kit.structure, kit.structure.settings["rounds"]
    most = max(_MOST_CHARGES // (settings.k * settings.num_groups), _SEARCH_ROWS)

    def bound(function: Any, *more: Any) -> Any:
        return jax.jit(functools.partial(function, settings, *more))

    phases = (
        Phase("search", rounds, kit.keep, bound(_step, _SEARCH_ROWS)),
        Phase("refine", rounds, jax.jit(_keep_best), bound(_step, most)),
    )
    return Trainer(bound(_init), phases, jax.jit(functools.partial(_finish, kit)))


def _init(settings: Settings, key: Array, data: Data) -> State:
    k, num_groups, restarts = settings.k, settings.num_groups, settings.settings["restarts"]
    rows, estimates = data.x.reshape(len(data.x), -1), {}
    if settings.use_group:
        signals = jax.nn.one_hot(data.groups, num_groups)[None]
    elif settings.rule == "scorecard":
        estimates["linear"], signals = proxy.fit_linear(rows, data.groups, num_groups)
    else:
        estimates["proxy"], signals = proxy.fit(subkey(key, "init"), rows, data.groups, num_groups)
    x = _sample(data, signals, _SEARCH_ROWS).x

    def start(key: Array, aims_large: Array) -> tuple[Search, Array, Array]:
        centers = kmeans.greedy_centers(key, jnp.where(aims_large, x.clip(-_CLIP, _CLIP), x), k)
        multipliers, free = prices.start(k, _margins(data))
        cost = kmeans.distances(x, centers).min(1).mean()
        first = centers if data.like is None else data.like.means
        return Search(first, multipliers, Rule(first, *free)), centers, cost

    keys = jax.random.split(subkey(key, "centers"), restarts)
    aims_large = jnp.arange(restarts) % 2 == 1
    searches, plain, costs = jax.lax.map(lambda pair: start(*pair), (keys, aims_large))
    memory = BalanceState(
        aims_large, plain[costs.argmin()], searches, signals, unit=costs.min() + 1e-6
    )
    return State(jnp.int32(0), estimates, (), memory)


def _step(
    settings: Settings, most: int, key: Array, state: State, data: Data, hyper: Hyper
) -> tuple[State, Losses]:
    memory: BalanceState = state.memory
    sample = _sample(data, memory.signals, most)
    sizes = jnp.bincount(sample.groups, sample.weights, length=settings.num_groups)
    sizes = prices.by_attribute(sizes, sample.margins)
    ratio, margin = hyper["min_ratio"], hyper["balance.margin"]
    demands = prices.demands(sizes, settings.k, len(data.x), settings.min_size, ratio, margin)
    large = prices.sure_size(sizes, settings.k, demands)

    def advance(search: Search, aims_large: Array) -> Search:
        size = jnp.where(aims_large, large, demands.size)
        return _advance(search, sample, memory.unit, demands, size)

    searches = jax.lax.map(lambda pair: advance(*pair), (memory.searches, memory.aims_large))
    state = state._replace(step=state.step + 1, memory=memory._replace(searches=searches))
    return state, {"loss": searches.best.penalized_cost.min()}


def _advance(search: Search, sample: Sample, unit: Array, demands: Demands, size: Array) -> Search:
    """A few moves of the prices toward clusters of `size` rows, and then one of the centers."""
    apart = kmeans.distances(sample.x, search.centers) / unit

    def move(_: int, state: tuple[Multipliers, Rule, Array]) -> tuple[Multipliers, Rule, Array]:
        multipliers, found, clusters = prices.adjust(state[0], apart, *sample[1:], demands, size)
        return multipliers, prices.better(state[1], Rule(search.centers, *found)), clusters

    first = search.multipliers, search.best, jnp.zeros_like(sample.groups)
    multipliers, best, clusters = jax.lax.fori_loop(0, _PRICE_MOVES, move, first)
    centers = kmeans.means(sample.x, clusters, search.centers, sample.weights)
    return Search(centers, multipliers, best)


def _keep_best(key: Array, state: State, data: Data, hyper: Hyper) -> State:
    memory: BalanceState = state.memory
    index = memory.searches.best.penalized_cost.argmin()[None]
    search = jax.tree.map(lambda leaf: leaf[index], memory.searches)
    if len(data.x) > _SEARCH_ROWS:  # Its best rule was judged on other rows, so any may replace it.
        unjudged = search.best._replace(penalized_cost=search.best.penalized_cost + jnp.inf)
        search = search._replace(best=unjudged)
    memory = memory._replace(searches=search, aims_large=memory.aims_large[index])
    return state._replace(memory=memory)


def _finish(kit: Toolkit, state: State, data: Data, hyper: Hyper) -> Fitted:
    memory, k = state.memory, kit.structure.k
    rule = jax.tree.map(lambda leaf: leaf[0], memory.searches.best)
    x, _, _, weights, _ = _sample(data, memory.signals, len(data.x))
    apart = kmeans.distances(x, rule.centers)
    clusters = (apart / memory.unit + prices.charges(memory.signals[-1], rule.prices)).argmin(1)
    cost = kmeans.cost(x, clusters, k, weights)
    plain = kmeans.distances(x, memory.plain_centers).argmin(1)

    # As for k-means, confidence is measured in the span of the centers, and in units of the spread.
    axes = jnp.linalg.qr((rule.centers[1:] - rule.centers[0]).T)[0]
    axes = jnp.pad(axes, ((0, 0), (0, k - axes.shape[1])))
    places, centers = (projected({"span": axes}, a, data.groups) for a in (x, rule.centers))
    unit = jnp.square(places - centers[clusters]).sum(1).mean() + 1e-6 * (1 + centers.var(0).sum())
    pricing = state.params | {
        "prices": rule.prices * memory.unit / unit,
        "counts": prices.count(clusters, data.groups, k, kit.structure.num_groups, data.weights),
        "cost": (cost + 1e-6) / (kmeans.cost(x, plain, k, weights) + 1e-6),
    }
    pricing |= {} if data.margins is None else {"margins": data.margins}
    centers *= hyper["embedding_radius"] / jnp.sqrt(unit)
    return Fitted({"span": axes / jnp.sqrt(unit)}, centers, dict(hyper), kit, pricing)


def _sample(data: Data, signals: Array, most: int) -> Sample:
    x = data.x.reshape(len(data.x), -1)
    if len(x) <= most:
        weights = jnp.ones(len(x)) if data.weights is None else data.weights
        return Sample(x, signals, data.groups, weights, _margins(data))
    rows = sampling.representative_rows(data, most, False)
    return Sample(x[rows], signals[:, rows], data.groups[rows], jnp.ones(most), _margins(data))


METHOD = Method(
    "balance",
    build,
    title="Balance",
    optimizes=(
        "These clusters were optimized for balance: every group should get into each cluster at "
        "nearly the same rate."
    ),
    defaults=defaults,
    settings={"margin": 7.0, "restarts": 16, "rounds": 30},
    embed=projected,
    structure=Settings,
)


class Outcome(NamedTuple):
    """What a search for balance came to, on the rows that were fitted.

    Attributes:
        reached: Whether the ratio is `min_ratio` or more, and no cluster is too small.
        ratio: The selection ratio, among the groups that are large enough to be balanced.
        price: The k-means cost over that of plain k-means.
        warnings: What its user must know, in sentences.
    """

    reached: bool
    ratio: float
    price: float
    warnings: tuple[str, ...]


def of_balance(
    pricing: Mapping[str, Any], config: Mapping[str, Any], names: tuple[Any, ...]
) -> Outcome:
    """That of a model with these prices, settings and groups."""
    counts, price = np.asarray(pricing["counts"]), float(pricing["cost"])
    wanted, k, members = config["min_ratio"], len(counts), counts.sum(1)
    margins = np.asarray(pricing.get("margins", np.eye(len(names))[:, None]))
    cells = prices.by_attribute(counts, margins)
    sizes = cells.sum(0)
    unknown = prices.by_attribute(~categories.are_missing([*names]), margins) == 0
    large = prices.counted(sizes, k)
    judged = np.where(np.sum(large & ~unknown, 1, keepdims=True) > 1, large & ~unknown, large)
    rates = cells / np.maximum(sizes, 1e-12)
    lowest = rates.min(2, where=judged, initial=1)
    ratio = float(np.min(lowest / rates.max(2, where=judged, initial=1e-12)))
    reached = bool(ratio >= wanted - 1e-6 and members.min() >= max(config["min_size"], 1))

    said = too_small(pricing, max(config["min_size"], 1))
    if ratio < wanted - 1e-6:
        other = "" if config["use_group"] else "--use-group, "
        other += "--config.rule=networks, " * (other != "" and config.get("rule") == "scorecard")
        said.append(
            f"The ratio {wanted:g} was not reached. The best that was found is "
            f"{math.floor(100 * ratio) / 100:.2f} on the fitted rows, at {price:.2f} times the "
            f"cost of k-means. Try {other}a smaller --k or other --features."
        )
    elif reached and 0 < wanted < 1:
        said += _unsure(members, np.where(judged, sizes, np.inf), wanted)
    left: list[Any] = []
    for attribute, value in np.argwhere(~large & ~unknown):
        name = names[margins[:, attribute, value].argmax()]
        left.extend(str(name).split(" & ")[attribute:][:1] if "margins" in pricing else [name])
    if left:
        said.append(f"Too small to be balanced over {k} clusters: {listing(left)}.")
    return Outcome(reached, ratio, price, tuple(said))


def too_small(pricing: Mapping[str, Any], min_size: int) -> list[str]:
    """A sentence if a cluster has fewer rows than it should, and else none."""
    if not (short := np.sum(np.sum(pricing["counts"], axis=1) < min_size)):
        return []
    return [
        f"{short} cluster(s) stayed under {min_size} row(s), as can happen where many rows are "
        "alike. Try a smaller --k or --min-size."
    ]


def _unsure(members: np.ndarray, sizes: np.ndarray, ratio: float) -> list[str]:
    """Even at exact parity, a small cluster's ratio among new people is a matter of chance."""
    one_error = np.sum(members.sum() / np.sort(sizes)[:, :2], 1).max() / math.log(ratio) ** 2
    if not len(small := np.flatnonzero(members < _LEAST_SURE**2 * one_error)):
        return []
    needed = 10 * math.ceil(prices.SURE**2 * one_error / 10)
    remedy = (
        f"--min-size {needed} makes that unlikely, at a higher cost"
        if needed * len(members) <= members.sum()
        else "More rows, a smaller --k or a larger --min-size would help"
    )
    return [
        f"Cluster(s) {', '.join(map(str, small))} hold so few rows of some group that new people "
        f"may miss the ratio by chance. {remedy}."
    ]
