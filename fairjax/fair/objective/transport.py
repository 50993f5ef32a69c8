"""Entropic optimal transport by ott-jax, with derivatives that are right to any order.

ott's solver finds the dual potentials. The cost's first derivative follows from them alone, by
Danskin's theorem. Only a higher derivative asks how the potentials move, and pays for that.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_LARGEST_EXPONENT = 60.0  # Between two points of no mass, the plan's density could overflow.


class Stopping(NamedTuple):
    """The error in the marginals at which the solver stops, and its most iterations."""

    tolerance: float
    max_iterations: int


class Potentials(NamedTuple):
    """The plan is T = a b' × exp(f + g' - costs). `converged` is 1 or 0."""

    f: Array
    g: Array
    converged: Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def cost(stopping: Stopping, costs: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """The least <T, costs> + KL(T | a b') over transport plans T (Cuturi, 2013).

    Args:
        stopping: When the solver stops.
        costs: [n, m] costs, in units of the regularization.
        a: [n] masses that sum to one. Some may be zero.
        b: [m] masses that sum to one.

    Returns:
        The cost; and 1 if the solver converged, or else 0.
    """
    f, g, converged = _potentials(stopping, costs, a, b)
    return a @ f + b @ g, converged


@cost.defjvp
def _cost_jvp(stopping: Stopping, primals: Any, tangents: Any) -> Any:
    costs, a, b = primals
    costs_dot, a_dot, b_dot = tangents
    f, g, converged = _potentials(stopping, costs, a, b)
    plan = jnp.outer(a, b) * jnp.exp(jnp.minimum(f[:, None] + g - costs, _LARGEST_EXPONENT))
    cost_dot = a_dot @ f + b_dot @ g + jnp.sum(plan * costs_dot)
    return (a @ f + b @ g, converged), (cost_dot, jnp.zeros_like(converged))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _potentials(stopping: Stopping, costs: Array, a: Array, b: Array) -> Potentials:
    from ott.geometry import geometry  # It takes seconds to load, and prediction needs none of it.
    from ott.solvers import linear

    # Off the CPU each check of convergence waits for the host, and costs more than an iteration.
    between_checks = 1 if jax.default_backend() == "cpu" else min(10, stopping.max_iterations)
    solution: Any = linear.solve(
        geometry.Geometry(costs, epsilon=1.0),
        a,
        b,
        threshold=stopping.tolerance,
        inner_iterations=between_checks,
        max_iterations=stopping.max_iterations,
    )
    # ott's potentials include the log of the masses. Ours are finite at a point of no mass too.
    g = jnp.where(b > 0, solution.g - jnp.log(b), 0)
    return Potentials(*_iterate(g, costs, a, b), solution.converged.astype(costs.dtype))


@_potentials.defjvp
def _potentials_jvp(stopping: Stopping, primals: Any, tangents: Any) -> Any:
    """The potentials are a fixed point of `_iterate`, and their tangents one of its derivative."""
    potentials = _potentials(stopping, *primals)
    _, derivative = jax.linearize(_iterate, potentials.g, *primals)

    def step(dots: tuple[Array, Array], _: None) -> tuple[Any, None]:
        return derivative(dots[1], *tangents), None

    first = jnp.zeros_like(potentials.f), jnp.zeros_like(potentials.g)
    (f_dot, g_dot), _ = jax.lax.scan(step, first, length=stopping.max_iterations)
    return potentials, Potentials(f_dot, g_dot, jnp.zeros_like(potentials.converged))


def _iterate(g: Array, costs: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """One Sinkhorn iteration, from g to the next f and g."""
    f = -jax.nn.logsumexp(g - costs, axis=1, b=b)
    return f, -jax.nn.logsumexp(f[:, None] - costs, axis=0, b=a[:, None])
