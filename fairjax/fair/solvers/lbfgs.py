"""L-BFGS (Nocedal, 1980) with a fixed number of evaluations, in NumPy or in JAX.

SciPy's can't be traced, and Optax's compiles for longer than a small table takes to fit. One copy
for both also means that a vmapped correction is searched for as that of `fit` is.
"""

from collections.abc import Callable
from typing import NamedTuple

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray

_MEMORY = 6


class _State(NamedTuple):
    """The best point so far, the last moves and changes of gradient, and the next step's length."""

    point: AnyArray
    value: AnyArray
    gradient: AnyArray
    moves: AnyArray
    changes: AnyArray
    inverse_curvature: AnyArray
    length: AnyArray


def minimize(
    objective: Callable[[AnyArray], tuple[AnyArray, AnyArray]],
    point: AnyArray,
    evaluations: int,
    first_step: float,
) -> AnyArray:
    """Descends on a function. A step that does not lower it is undone, and tried again shorter.

    Args:
        objective: From a point to the function's value and gradient there.
        point: [size] where to start.
        evaluations: How many steps are tried.
        first_step: The length of the first.

    Returns:
        The [size] point of the lowest value that was seen.
    """
    value, gradient = objective(point)
    xp = array_api.namespace(point, gradient)
    history = xp.zeros((_MEMORY, len(point)), gradient.dtype)
    inverse_curvature = first_step / (xp.linalg.norm(gradient) + 1e-20)

    def step(state: _State) -> _State:
        move = -state.length * _direction(state)
        value, gradient = objective(state.point + move)
        change = gradient - state.gradient
        is_lower = value < state.value
        # Even a failed step tells of the curvature, if that is positive.
        is_curved = move @ change > 1e-6 * xp.linalg.norm(move) * xp.linalg.norm(change) + 1e-30
        return _State(
            point=xp.where(is_lower, state.point + move, state.point),
            value=xp.where(is_lower, value, state.value),
            gradient=xp.where(is_lower, gradient, state.gradient),
            moves=xp.where(is_curved, xp.vstack([move, state.moves[:-1]]), state.moves),
            changes=xp.where(is_curved, xp.vstack([change, state.changes[:-1]]), state.changes),
            inverse_curvature=xp.where(
                is_curved, move @ change / (change @ change + 1e-30), state.inverse_curvature
            ),
            length=xp.where(is_lower, 1, state.length / 2),
        )

    first = _State(point, value, gradient, history, history, inverse_curvature, xp.ones_like(value))
    return array_api.repeat(xp, step, first, evaluations).point


def _direction(state: _State) -> AnyArray:
    """The estimated inverse Hessian times the gradient, by the two-loop recursion."""
    products = (state.moves * state.changes).sum(1)
    reciprocals = (products > 0) / (products + (products <= 0))  # Zero where there is no pair yet.
    direction = state.gradient
    weights = []
    for index in range(_MEMORY):
        weights.append(reciprocals[index] * (state.moves[index] @ direction))
        direction = direction - weights[index] * state.changes[index]
    direction = state.inverse_curvature * direction
    for index in reversed(range(_MEMORY)):
        excess = weights[index] - reciprocals[index] * (state.changes[index] @ direction)
        direction = direction + excess * state.moves[index]
    return direction
