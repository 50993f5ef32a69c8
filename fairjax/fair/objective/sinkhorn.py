"""The paper's fairness term: Sinkhorn divergence between groups' assignments in each cluster.

It compares the rows of a batch, with ott-jax. For a table's thousands of rows, see `histograms`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.objective.assignment import squared_distances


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
    from ott.geometry import geometry  # It takes seconds to load, and prediction needs none of it.
    from ott.solvers import linear

    regularization: Any = 1 / lam  # ott's types say float, and it takes a traced one too.
    # Off the CPU each check of convergence waits for the host, and costs more than an iteration.
    between_checks = 1 if jax.default_backend() == "cpu" else min(10, max_iterations)

    def transport(cost: Array, a: Array, b: Array) -> tuple[Array, Array]:
        solution: Any = linear.solve(
            geometry.Geometry(cost, epsilon=regularization),
            a,
            b,
            threshold=tolerance,
            inner_iterations=between_checks,
            max_iterations=max_iterations,
        )
        return lam * solution.reg_ot_cost, solution.converged

    (xy, xx, yy), converged = jax.vmap(transport)(costs, jnp.stack([a, a, b]), jnp.stack([b, a, b]))
    return 2 * xy - xx - yy, jax.lax.stop_gradient(converged).all()


@jax.default_matmul_precision("highest")
def sinkhorn_loss(
    probs: Array,
    groups: Array,
    num_groups: int,
    lam: ArrayLike = 20.0,
    kernel_width: ArrayLike = 1.0,
    *,
    capacity: int | None = None,
    tolerance: float = 1e-3,
    max_iterations: int = 200,
) -> SinkhornLoss:
    """How differently the groups' soft assignments are distributed within each cluster.

    S = 2 W(x, y) - W(x, x) - W(y, y), where W is the least λ <T, cost> - entropy(T) over
    transport plans T. S / λ tends to the squared MMD for small λ, and for large λ to twice the
    transport cost under 1 - k. Cells are selected by masks, so their sizes never change a shape.

    Args:
        probs: [n, k] soft assignments. A point belongs to its most probable cluster.
        groups: [n] integers in [0, num_groups).
        num_groups: Static number of groups.
        lam: The paper's λ, the inverse of the entropic regularization.
        kernel_width: Standard deviation of the Gaussian kernel.
        capacity: Static bound on a group's size, n by default. Time grows with its square.
            Members past it are left out.
        tolerance: Error in the marginals at which the solver stops.
        max_iterations: Most Sinkhorn iterations.

    Returns:
        The divergence's total and mean, and whether it converged.
    """
    capacity = capacity or len(probs)
    is_member = groups == jnp.arange(num_groups)[:, None]
    rows = jnp.argsort(~is_member, axis=1, stable=True)[:, :capacity]
    points = jnp.asarray(probs)[rows]
    present = jnp.take_along_axis(is_member, rows, axis=1)
    cells = jax.nn.one_hot(points.argmax(-1), probs.shape[1], dtype=probs.dtype)
    cells *= present[..., None]

    def solve(a: Array, b: Array) -> tuple[Array, Array, Array]:
        return _pair_divergence(
            points[a], points[b], cells[a], cells[b], lam, kernel_width, tolerance, max_iterations
        )

    sums, counts, converged = jax.vmap(solve)(*map(jnp.asarray, np.triu_indices(num_groups, 1)))
    return SinkhornLoss(2 * sums.sum(), sums.sum() / jnp.maximum(counts.sum(), 1), converged.all())


def _pair_divergence(
    x: Array,
    y: Array,
    x_cells: Array,
    y_cells: Array,
    lam: ArrayLike,
    kernel_width: ArrayLike,
    tolerance: float,
    max_iterations: int,
) -> tuple[Array, Array, Array]:
    """Sum of S over the clusters that two groups share, their count, and convergence.

    All clusters are solved as one problem. Each gets equal mass and a toll keeps mass from
    moving between them, which makes the joint divergence the mean of the separate ones.
    """
    shared = (x_cells.sum(0) > 0) & (y_cells.sum(0) > 0)
    toll = 40 / lam + 1  # exp(-40) is far below float32's precision.

    def cost(u: Array, v: Array, u_cells: Array, v_cells: Array) -> Array:
        # Adding one changes no divergence, and puts the costs that matter near zero, where
        # floats are densest.
        return 1 + kernel_cost(u, v, kernel_width) + toll * (1 - u_cells @ v_cells.T)

    def pairs(x: Array, y: Array) -> tuple[Array, Array]:
        return jnp.stack([x, x, y]), jnp.stack([y, x, y])

    costs = jax.vmap(cost)(*pairs(x, y), *pairs(x_cells, y_cells))
    masses = _equal_mass(x_cells, shared), _equal_mass(y_cells, shared)
    mean, converged = divergence(costs, *masses, lam, tolerance, max_iterations)
    count = shared.sum()
    return mean * count, count, converged | (count == 0)


def _equal_mass(cells: Array, shared: Array) -> Array:
    """[m] weights, summing to one, that give every shared cluster the same mass."""
    weights = cells @ (shared / jnp.maximum(cells.sum(0), 1))
    # ott needs some mass on each side. With no shared cluster its result is multiplied by zero.
    weights = jnp.where(shared.any(), weights, 1.0)
    return weights / weights.sum()
