"""The methods by name, and the adapter that shows a solver as a `Trainer`."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.fair.algorithm import Algorithm, Settings, Solver
from fairjax.fair.data import Data
from fairjax.fair.deep import contrastive, dfc, fcmi
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import falg, kmeans
from fairjax.fair.trainer import Hyper, State, Trainer

# `plan.method_of` makes "equalized" a table's solver, or balance, where the config says so.
METHODS: dict[str, Algorithm] = {
    "equalized": contrastive.METHOD,
    "dfc": dfc.METHOD,
    "fcmi": fcmi.METHOD,
    "kmeans": kmeans.SOLVER,
    "resnet": kmeans.ON_RESNET_FEATURES,
    "falg": falg.SOLVER,
}


def as_trainer(solver: Solver, settings: Settings, usual_hyper: Hyper) -> Trainer:
    """Wraps a solver for `fair.prepare`, whose users write one loop for every method.

    Under jit or vmap the solver runs in JAX. Otherwise it runs in NumPy, as it does in `fit`.

    Args:
        solver: The solver.
        settings: Its static settings.
        usual_hyper: The numbers under which the first state shows the centers.

    Returns:
        A trainer with no phases. Its state keeps the key, from which `finish` solves.
    """

    def solve(key: Array, data: Data, hyper: Hyper) -> Rule:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((key, data, hyper))):
            return _solve_in_jax(solver, settings, key, data, hyper)
        return solver.solve(key, jax.device_get(data), settings, jax.device_get(hyper))

    def init(key: Array, data: Data) -> State:
        centers = solve(key, data, usual_hyper).centers
        return State(jnp.int32(0), {"centers": centers}, (), {"key": key})

    def finish(state: State, data: Data, hyper: Hyper) -> Rule:
        return solve(state.memory["key"], data, hyper)

    return Trainer(init, (), finish)


@functools.partial(jax.jit, static_argnums=(0, 1))
@jax.default_matmul_precision("highest")
def _solve_in_jax(solver: Solver, settings: Settings, key: Array, data: Data, hyper: Hyper) -> Rule:
    return solver.solve(key, data, settings, hyper)
