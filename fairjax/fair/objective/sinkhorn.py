"""The paper's fairness term: Sinkhorn divergence between groups' assignments in each cluster.

It compares the rows of a batch. Where a batch is small for its clusters, see `queue`; and for a
table's thousands of rows, `histograms`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from fairjax.errors import InputError
from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.objective import transport
from fairjax.fair.objective.assignment import squared_distances
from fairjax.fair.objective.transport import Stopping

Cost = Callable[[Array, Array], Array]

_MOST_COSTS = 1 << 22  # With more entries in all, the pairs of groups are solved in turn.
_TOLL = 40.0  # exp(-40) is far below float32's precision.


class SinkhornLoss(NamedTuple):
    """The divergence S over every cluster and pair of groups that meet in it.

    Attributes:
        total: Equation 3 of the paper, the sum over clusters and ordered pairs.
        mean: The mean of the same divergences, whose size depends on neither count.
        converged: Whether every transport problem met its tolerance.
    """

    total: Array
    mean: Array
    converged: Array


class _Members(NamedTuple):
    """A group's [m, k] assignments, and the [m] mass that each has in the group."""

    probs: Array
    masses: Array


def kernel_cost(x: AnyArray, y: AnyArray, width: ArrayLike) -> AnyArray:
    """The paper's cost M = -k(x, y), under a Gaussian kernel.

    Args:
        x: [n, d] points.
        y: [m, d] points.
        width: Standard deviation of the kernel.

    Returns:
        [n, m] costs from -1 to 0.
    """
    return -array_api.namespace(x, y, width).exp(-squared_distances(x, y) / (2 * width**2))


def divergence(
    costs: Array, a: Array, b: Array, lam: ArrayLike, tolerance: float, max_iterations: int
) -> tuple[Array, Array]:
    """The paper's Sinkhorn divergence, S = 2 W(x, y) - W(x, x) - W(y, y).

    This is 2λ times ott's `sinkhorn_divergence`. Its three problems are solved as one batch,
    which is quicker both to compile and to run.

    Args:
        costs: [3, m, m] costs from x to y, from x to x, and from y to y.
        a: [m] masses of x, summing to one.
        b: [m] masses of y.
        lam: The paper's λ.
        tolerance: Error in the marginals at which the solver stops.
        max_iterations: Most Sinkhorn iterations.

    Returns:
        S, and whether all three problems converged.
    """
    solve = jax.vmap(functools.partial(transport.cost, Stopping(tolerance, max_iterations)))
    (xy, xx, yy), converged = solve(lam * costs, jnp.stack([a, a, b]), jnp.stack([b, a, b]))
    return 2 * xy - xx - yy, (converged > 0).all()


@jax.default_matmul_precision("highest")
def sinkhorn_loss(
    probs: Array,
    groups: ArrayLike,
    num_groups: int | None = None,
    lam: ArrayLike = 20.0,
    kernel_width: ArrayLike = 1.0,
    *,
    weights: ArrayLike | None = None,
    cost: Cost | None = None,
    capacity: int | None = None,
    tolerance: float = 1e-3,
    max_iterations: int = 200,
) -> SinkhornLoss:
    r"""How differently the groups' soft assignments are distributed within each cluster.

    This is the paper's Equation 3. It sums a divergence S over clusters and pairs of groups, whose
    assignments in the cluster are x and y. T is a transport plan, H its entropy, and k a kernel:

    .. math::
        S = 2 W(x, y) - W(x, x) - W(y, y)

    .. math::
        W(x, y) = \min_T \; \lambda \sum_{i,j} T_{ij} M_{ij} - H(T), \qquad M_{ij} = -k(x_i, y_j)

    S / λ tends to the squared MMD for small λ, and for large λ to twice the
    transport cost under 1 - k. Cells are selected by masks, so their sizes never change a shape.
    It jits and vmaps, and has derivatives of any order in `probs`, memberships and weights.

    Args:
        probs: [n, k] soft assignments. A point belongs to its most probable cluster.
        groups: [n] integers in [0, num_groups), or [n, groups] memberships such as probabilities.
            A row of zeros is in no group.
        num_groups: Static number of groups. Memberships tell it by their shape.
        lam: The paper's λ, the inverse of the entropic regularization.
        kernel_width: Standard deviation of the Gaussian kernel.
        weights: [n] sample weights. A weight of 2 counts as two copies of the row, and 0 as none.
        cost: From [n, k] and [m, k] assignments to [n, m] costs, in place of the kernel's.
        capacity: Static bound on a group's size, n by default. Time grows with its square.
            Members past it are left out.
        tolerance: Error in the marginals at which the solver stops.
        max_iterations: Most Sinkhorn iterations.

    Returns:
        The divergence's total and mean, and whether it converged.

    Raises:
        InputError: If a shape is wrong, a group is out of range, or a membership or a weight is
            negative. Under jit, where values can't raise, the loss and its gradient are NaN.

    >>> probs = jax.nn.softmax(x[:, :3])
    >>> loss = fair.sinkhorn_loss(probs, np.arange(len(x)) % 2, num_groups=2)
    >>> bool(loss.converged)
    True
    """
    probs = on_every_device(jnp.asarray(probs))
    masses, is_valid = _masses(probs, groups, num_groups, weights)
    rows = jnp.argsort(masses <= 0, axis=1, stable=True)[:, : capacity or len(probs)]
    members = _Members(probs[rows], jnp.take_along_axis(masses, rows, axis=1))
    solve = functools.partial(
        _pair_divergence,
        cost=cost or functools.partial(kernel_cost, width=kernel_width),
        lam=lam,
        stopping=Stopping(tolerance, max_iterations),
    )
    sums, counts, converged = _over_pairs(solve, members, len(probs))
    total = sums.sum() * jnp.where(is_valid, 1, jnp.nan)
    return SinkhornLoss(2 * total, total / jnp.maximum(counts.sum(), 1), converged.all())


def on_every_device(array: Array) -> Array:
    """Gathers a sharded batch once. XLA would otherwise communicate in every iteration."""
    mesh = jax.typeof(array).sharding.mesh
    if mesh.explicit_axes:
        return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec()))
    if not mesh.auto_axes or not isinstance(array, jax.core.Tracer):
        return array
    return jax.lax.with_sharding_constraint(array, NamedSharding(mesh, PartitionSpec()))


def _masses(
    probs: Array, groups: ArrayLike, num_groups: int | None, weights: ArrayLike | None
) -> tuple[Array, Array]:
    """The [groups, n] mass of each row in each group, and whether the arguments make sense."""
    groups = on_every_device(jnp.asarray(groups))
    weights = jnp.ones(len(probs)) if weights is None else on_every_device(jnp.asarray(weights))
    if groups.ndim == 1 and num_groups is None:
        raise InputError("Give num_groups, or [n, groups] memberships.")
    shapes = (len(probs),), (len(probs), num_groups or groups.shape[-1])
    if probs.ndim != 2 or groups.shape not in shapes or weights.shape != shapes[0]:
        raise InputError(
            f"probs, groups and weights have the shapes {probs.shape}, {groups.shape} and "
            f"{weights.shape}. Give [n, k]; [n] or [n, num_groups]; and [n]."
        )
    if groups.ndim == 1:
        memberships = groups == jnp.arange(shapes[1][1])[:, None]
        is_valid = memberships.any(0).all()
        fault = f"A group is no whole number from 0 to {len(memberships) - 1}. Number them from 0."
    else:
        memberships = groups.T
        is_valid = (memberships >= 0).all() & jnp.isfinite(memberships).all()
        fault = "A membership is negative or not finite. Give probabilities."
    has_weights = (weights >= 0).all() & jnp.isfinite(weights).all()
    for holds, message in (is_valid, fault), (has_weights, "Give finite weights of 0 or more."):
        if not isinstance(holds, jax.core.Tracer) and not holds:
            raise InputError(message)
    return (memberships * weights).astype(probs.dtype), is_valid & has_weights


def _over_pairs(solve: Callable[..., Any], members: _Members, rows: int) -> Any:
    """Calls `solve` on the members of each pair of groups, in bounded memory."""
    num_groups, capacity = members.masses.shape
    pairs = jnp.column_stack(np.triu_indices(num_groups, 1))

    def solve_first(size: int, pair: Array) -> Any:
        first, second = (_Members(*(part[group, :size] for part in members)) for group in pair)
        return solve(first, second)

    if len(pairs) < 2 or len(pairs) * capacity**2 <= _MOST_COSTS:
        return jax.vmap(functools.partial(solve_first, capacity))(pairs)
    usual_size = min(2 * rows // num_groups + 1, capacity)

    @jax.checkpoint
    def solve_in_turn(pair: Array) -> Any:
        are_usual = (members.masses[pair, usual_size:] <= 0).all()
        small, large = (functools.partial(solve_first, size) for size in (usual_size, capacity))
        return jax.lax.cond(are_usual, jax.checkpoint(small), jax.checkpoint(large), pair)

    return jax.lax.map(solve_in_turn, pairs)


def _pair_divergence(
    x: _Members, y: _Members, cost: Cost, lam: ArrayLike, stopping: Stopping
) -> tuple[Array, Array, Array]:
    """Sum of S over the clusters that two groups share, their count, and convergence.

    All clusters are solved as one problem. Each gets equal mass and a toll keeps mass from
    moving between them, which makes the joint divergence the mean of the separate ones.
    """
    sources = jnp.stack([x.probs, x.probs, y.probs])
    targets = jnp.stack([y.probs, x.probs, y.probs])
    costs = jax.vmap(cost)(sources, targets)
    # A shift changes no divergence, and puts the costs that matter near zero, where floats are
    # densest.
    costs -= jax.lax.stop_gradient(costs.min())
    toll = jax.lax.stop_gradient(_TOLL / lam + costs.max())
    costs += toll * (sources.argmax(-1)[:, :, None] != targets.argmax(-1)[:, None])

    x_cells = _cells(x)
    y_cells = _cells(y)
    shared = (x_cells.sum(0) > 0) & (y_cells.sum(0) > 0)
    masses = _equal_mass(x_cells, shared), _equal_mass(y_cells, shared)
    mean, converged = divergence(costs, *masses, lam, *stopping)
    count = shared.sum()
    return mean * count, count, converged | (count == 0)


def _cells(members: _Members) -> Array:
    """[m, k] each member's mass, in the column of its cluster."""
    probs = members.probs
    is_in_cluster = jax.nn.one_hot(probs.argmax(-1), probs.shape[1], dtype=probs.dtype)
    return is_in_cluster * members.masses[:, None]


def _equal_mass(cells: Array, shared: Array) -> Array:
    """[m] weights, summing to one, that give every shared cluster the same mass."""
    weights = cells @ (shared / jnp.where(shared, cells.sum(0), 1))
    # ott needs some mass on each side. With no shared cluster its result is multiplied by zero.
    weights = jnp.where(shared.any(), weights, 1.0)
    return weights / weights.sum()
