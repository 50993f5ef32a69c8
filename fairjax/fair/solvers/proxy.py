"""An estimate of each row's group from its features, for a rule that may not read the group.

It is the mean of a few small networks or linear regressions, each of which was kept from a share of
the training rows. Prices are set on the estimates of the one that did not see a row, as none has
seen a new one.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from fairjax.fair.prices import GroupNetworks

_FOLDS = 4
_WIDTH = 32
_ROUNDS = 12
_STEPS_IN_A_ROUND = 40
_BATCH = 512
_CHECKED_ROWS = 2048
_RIDGE_ROWS = 10
_CERTAIN = 2e-3  # A cross-entropy on unseen rows at which there is nothing left to learn.


class Regression(NamedTuple):
    """A linear estimate of the group: x @ slopes + bias. It sums to one, and may leave 0 to 1."""

    bias: Array
    slopes: Array


class _Training(NamedTuple):
    rounds: Array
    state: tuple[GroupNetworks, optax.OptState]
    best: GroupNetworks
    best_loss: Array


@functools.partial(jax.jit, static_argnames="num_groups")
def fit_networks(
    key: Array, x: Array, groups: Array, num_groups: int
) -> tuple[GroupNetworks, Array]:
    """Trains the networks, and keeps the round in which they did best on the rows they never saw.

    Args:
        key: Draws the folds, the first weights and the batches.
        x: [n, p] prepared rows.
        groups: [n] their group indices.
        num_groups: The number of groups.

    Returns:
        The networks, and [2, n, groups] probabilities: first from the network that never saw each
        row, and then from all.
    """
    order_key, start_key, batch_key = jax.random.split(key, 3)
    n, p = x.shape
    order = jax.random.permutation(order_key, n)
    first_network = GroupNetworks(
        bias=jnp.log(jnp.bincount(groups, length=num_groups) + 0.5),
        direct=jnp.zeros((p, num_groups)),
        hidden=jax.random.normal(start_key, (p, _WIDTH)) / p**0.5,
        hidden_bias=jnp.linspace(-1, 1, _WIDTH),
        output=jnp.zeros((_WIDTH, num_groups)),
    )
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, _ROUNDS * _STEPS_IN_A_ROUND))
    keys = jax.random.split(batch_key, (_ROUNDS, _STEPS_IN_A_ROUND))

    def loss(network: GroupNetworks, rows: Array, is_counted: Array) -> Array:
        logits = network.logits(x[rows])
        errors = optax.softmax_cross_entropy_with_integer_labels(logits, groups[rows])
        return (is_counted * errors).mean()

    def step(state: tuple[GroupNetworks, optax.OptState], key: Array) -> tuple[tuple, None]:
        networks, moments = state
        places = jax.random.randint(key, (_BATCH,), 0, n)
        gradient = jax.vmap(jax.grad(loss), (0, None, 0))
        gradients = gradient(networks, order[places], ~_is_held_out(places))
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(networks, updates), moments), None

    def held_out_loss(networks: GroupNetworks) -> Array:
        places = jnp.arange(min(n, _FOLDS * _CHECKED_ROWS))
        return jax.vmap(loss, (0, None, 0))(networks, order[places], _is_held_out(places)).sum()

    def goes_on(training: _Training) -> Array:
        return (training.rounds < _ROUNDS) & (training.best_loss > _CERTAIN)

    def train_a_round(training: _Training) -> _Training:
        state, _ = jax.lax.scan(step, training.state, keys[training.rounds])
        new_loss = held_out_loss(state[0])
        better = functools.partial(jnp.where, new_loss < training.best_loss)
        best = jax.tree.map(better, (state[0], new_loss), (training.best, training.best_loss))
        return _Training(training.rounds + 1, state, *best)

    stacked = jax.tree.map(lambda leaf: jnp.stack([leaf] * _FOLDS), first_network)
    first = _Training(
        jnp.int32(0), (stacked, optimizer.init(stacked)), stacked, jnp.float32(jnp.inf)
    )
    networks = jax.lax.while_loop(goes_on, train_a_round, first).best
    with jax.default_matmul_precision("highest"):
        estimates = jax.lax.map(lambda network: jax.nn.softmax(network.logits(x)), networks)
    out_of_fold = estimates[order.argsort() % _FOLDS, jnp.arange(n)]
    return networks, jnp.stack([out_of_fold, estimates.mean(0)])


@jax.default_matmul_precision("highest")
def fit_regression(x: Array, groups: Array, num_groups: int) -> tuple[Regression, Array]:
    """Regresses the groups' indicators on the rows, with a ridge.

    Args:
        x: [n, p] prepared rows.
        groups: [n] their group indices.
        num_groups: The number of groups.

    Returns:
        The mean of the folds' regressions, and [2, n, groups] estimates as from `fit_networks`.
    """
    targets = jax.nn.one_hot(groups, num_groups)
    folds = jnp.arange(len(x)) % _FOLDS
    mean = x.mean(0)
    shares = targets.mean(0)

    def solve(fold: Array) -> Array:
        seen = (x - mean) * (folds != fold)[:, None]
        ridge = (_RIDGE_ROWS + 1e-3 * len(x)) * jnp.eye(x.shape[1])
        return jnp.linalg.solve(seen.T @ seen + ridge, seen.T @ (targets - shares))

    slopes = jax.lax.map(solve, jnp.arange(_FOLDS))
    estimates = (x - mean) @ slopes + shares
    regression = Regression(bias=shares - mean @ slopes.mean(0), slopes=slopes.mean(0))
    return regression, jnp.stack([estimates[folds, jnp.arange(len(x))], estimates.mean(0)])


def _is_held_out(places: Array) -> Array:
    """[folds, m] whether each network is kept from the rows at these places of the shuffle."""
    return places % _FOLDS == jnp.arange(_FOLDS)[:, None]
