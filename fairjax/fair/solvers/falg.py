"""Falg: the cheapest fair assignment to given centers (Bera et al., 2019), by LP and rounding."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fairjax.errors import FairjaxError
from fairjax.fair.objective.assignment import squared_distances, student_t
from fairjax.fair.solvers import kmeans
from fairjax.metrics import categories

_IN_DOUBT = 2000  # Points that the solver starts with. Its time grows with their square.
_TOLERANCE = 1e-9
_WHOLE = 1e-7  # Shares this near 0 or 1 are taken as such.
_SLACK = 1e-5  # And sums of shares this near a whole number.


class FairAssignment(NamedTuple):
    """Where the points go.

    Attributes:
        clusters: [n] cluster of each point.
        prices: [n, k] the LP's dual charge on each placement. Every point lies where its cost
            plus that charge is least.
        bound: The LP's value: no fair assignment costs less, and this one costs no more.
    """

    clusters: np.ndarray
    prices: np.ndarray
    bound: float


def memberships(groups: ArrayLike, n: int, overlapping: bool) -> np.ndarray:
    """Tells which groups each point is in.

    Args:
        groups: [n] or [n, attributes] values.
        n: The number of points.
        overlapping: Whether each attribute's values are groups, and not their combinations.

    Returns:
        [n, groups] booleans.
    """
    columns = categories.attributes(groups, n)
    columns = columns if overlapping else [categories.combined(columns)]
    return np.hstack([codes[:, None] == np.arange(len(names)) for names, codes in columns])


def assign(
    embeddings: np.ndarray, centers: ArrayLike, members: np.ndarray, delta: float, dof: float
) -> np.ndarray:
    """Softens `fair_assignment`.

    The probabilities are Student's t of the squared distances, after each other cluster's has been
    changed by how much more the LP charges for it than for the point's own.

    Args:
        embeddings: [n, d] points.
        centers: [k, d] cluster centers.
        members: [n, groups] booleans.
        delta: As for `fair_assignment`.
        dof: Degrees of freedom of Student's t.

    Returns:
        [n, k] probabilities, whose largest is each point's cluster in `fair_assignment`.
    """
    costs = squared_distances(embeddings, np.asarray(centers))
    clusters, prices, _ = fair_assignment(costs, members, delta)
    assigned = np.arange(len(costs)), clusters
    probs = student_t(np.maximum(costs + prices - prices[assigned][:, None], 0), dof)
    probs[assigned] = probs.max(1) * (1 + 1e-5)  # The points that were rounded stand on a tie.
    return (probs / probs.sum(1, keepdims=True)).astype(np.float32)


def fair_assignment(costs: np.ndarray, members: np.ndarray, delta: float) -> FairAssignment:
    """Holds each group's share of each cluster within a factor 1 - δ of its share of all points.

    Rounding may break a bound by 3 points, or by 4Δ + 3 if a point can be in Δ groups.

    Args:
        costs: [n, k] cost of each point in each cluster.
        members: [n, groups] booleans. Groups may overlap.
        delta: From 0, for exact proportions, to below 1.

    Returns:
        The cheapest such assignment, up to rounding.
    """
    unit = costs.mean() or 1.0  # The solver's tolerances are absolute.
    shares, duals = _relaxation(costs / unit, members, delta)
    prices = unit * _excess(members, delta) @ duals
    clusters = _round(shares, costs / unit, members)
    return FairAssignment(clusters, prices, float((shares * costs).sum()))


def _excess(members: np.ndarray, delta: float) -> np.ndarray:
    """[n, 2 groups] such that a cluster is fair when its points' rows sum to zero or less."""
    proportions = members.mean(0)
    return np.hstack([members - proportions / (1 - delta), proportions * (1 - delta) - members])


def _relaxation(
    costs: np.ndarray, members: np.ndarray, delta: float
) -> tuple[np.ndarray, np.ndarray]:
    """The LP's [n, k] optimal shares, and the [2 groups, k] duals of its fairness bounds.

    Given the right duals, all but a few points are simply where they are cheapest. So duals are
    guessed from a sample, and only the points that they leave in doubt go to the solver. Its
    solution stands once its own duals confirm all the other points, which proves it optimal.
    """
    n, k = costs.shape
    excess = _excess(members, delta)
    duals = np.zeros((excess.shape[1], k))
    if n > _IN_DOUBT:
        sample = np.random.default_rng(0).permutation(n)[: n // 4]
        _, duals = _relaxation(costs[sample], members[sample], delta)
    priced = costs + excess @ duals
    homes = priced.argmin(1)
    by_doubt = np.argsort(np.diff(np.partition(priced, 1)[:, :2])[:, 0], kind="stable")

    shares = np.eye(k)[homes]
    free = np.zeros(n, bool)
    count = max(_IN_DOUBT, int(8 * np.sqrt(n)))
    while True:
        free[by_doubt[:count]] = True
        solution = _solve(costs[free], excess[free], excess[~free].T @ shares[~free])
        if solution is None:
            if free.all():
                raise FairjaxError("HiGHS failed on Falg's LP. Try a larger config.falg.delta.")
            count *= 2
            continue
        priced = costs + excess @ solution[1]
        regret = np.where(free, 0, priced[np.arange(n), homes] - priced.min(1))
        if regret.max() <= _TOLERANCE:
            shares[free] = solution[0]
            return shares, solution[1]
        worst = np.argsort(-regret)[:count]
        free[worst[regret[worst] > _TOLERANCE]] = True


def _solve(
    costs: np.ndarray, excess: np.ndarray, load: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Shares and duals for some points, given the others' [2 groups, k] excess. None if unfair."""
    n, k = costs.shape
    result = scipy.optimize.linprog(
        costs.ravel(),
        A_ub=scipy.sparse.kron(excess.T, scipy.sparse.eye(k)),
        b_ub=_TOLERANCE - load.ravel(),
        A_eq=scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k))),
        b_eq=np.ones(n),
        method="highs-ds",
        options={"presolve": False},
    )
    if not result.success:
        return None
    return result.x.reshape(n, k), -result.ineqlin.marginals.reshape(load.shape)


def _round(shares: np.ndarray, costs: np.ndarray, members: np.ndarray) -> np.ndarray:
    """[n] clusters, by the paper's iterative rounding of the points that the LP split.

    Each cluster's size, and its count of each group, is held between the whole numbers around
    its fractional value. A vertex of that LP settles some points. A bound that few split points
    still touch is dropped, which frees the next vertex to settle more.
    """
    clusters = shares.argmax(1)
    points, places = np.nonzero((shares > _WHOLE) & (shares.max(1, keepdims=True) < 1 - _WHOLE))
    if not len(points):
        return clusters
    counted = np.hstack([np.ones((len(points), 1)), members[points]])
    counts = counted[:, :, None] * np.eye(shares.shape[1])[places, None]
    counts = counts.reshape(len(points), -1).T
    totals = counts @ shares[points, places]
    low = np.floor(totals + _SLACK)
    high = np.ceil(totals - _SLACK)
    few = 2 * (members.sum(1).max() + 1)

    while len(points):
        result = scipy.optimize.linprog(
            costs[points, places],
            A_ub=np.vstack([counts, -counts]),
            b_ub=np.concatenate([high, -low]),
            A_eq=np.unique(points)[:, None] == points,
            b_eq=np.ones(len(np.unique(points))),
            method="highs-ds",
        )
        settled = result.x > 1 - _WHOLE
        clusters[points[settled]] = places[settled]
        taken = counts[:, settled].sum(1)
        split = (result.x > _WHOLE) & ~np.isin(points, points[settled])
        points = points[split]
        places = places[split]
        still_binds = counts[:, split].sum(1) > few
        counts = counts[still_binds][:, split]
        low = (low - taken)[still_binds]
        high = (high - taken)[still_binds]
    return clusters


def _balance(embeddings: np.ndarray, centers: Any, groups: Any, config: Mapping[str, Any]) -> Any:
    settings = config[SOLVER.name]
    members = memberships(groups, len(embeddings), settings["overlapping"])
    return assign(embeddings, centers, members, settings["delta"], config["dof"])


SOLVER = dataclasses.replace(
    kmeans.SOLVER,
    name="falg",
    title="Falg",
    optimizes="These clusters were optimized for balance (Falg), and not for equal confidence.",
    settings={
        "delta": 0.2,  # A group's share of a cluster is within a factor 1 - δ of the whole's.
        "overlapping": False,  # Bound each attribute's groups, and not their combinations.
    },
    fixed={},
    skips_blanks=False,
    describe=None,
    balance=_balance,
)
