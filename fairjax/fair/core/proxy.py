"""An estimate of each row's group from its features, for a rule that may not read the group.

It is the mean of a few small networks or linear regressions, each of which was kept from a share of
the training rows. Prices are set on the estimates of the one that did not see a row, as none has
seen a new one.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

Weights = dict[str, Array]

_FOLDS, _WIDTH = 4, 32
_ROUNDS, _STEPS, _BATCH = 12, 40, 512
_CHECKED_ROWS = 2048
_SIDE = 28
_RIDGE_ROWS = 10
_CERTAIN = 2e-3  # A cross-entropy on unseen rows at which there is nothing left to learn.


class _Search(NamedTuple):
    rounds: Array
    state: tuple[Weights, optax.OptState]
    best: Weights
    best_loss: Array


def estimate(weights: Weights, x: Array) -> Array:
    """[n, groups] probabilities for new [n, p] rows."""
    return _each_estimate(weights, x).mean(0)


def flattened(x: Array) -> Array:
    """[n, p] of prepared rows. Large images are made small first."""
    if x.ndim == 4:
        x = jax.image.resize(x, (len(x), *np.minimum(x.shape[1:], _SIDE)), "linear")
    return x.reshape(len(x), -1)


@functools.partial(jax.jit, static_argnames="num_groups")
def fit(key: Array, x: Array, groups: Array, num_groups: int) -> tuple[Weights, Array]:
    """The networks, and [2, n, groups] probabilities: from those that never saw a row, and all."""
    order_key, start_key, batch_key = jax.random.split(key, 3)
    (n, p), order = x.shape, jax.random.permutation(order_key, len(x))
    start = {
        "hidden": jax.random.normal(start_key, (p, _WIDTH)) / p**0.5,
        "hidden_bias": jnp.linspace(-1, 1, _WIDTH),
        "output": jnp.zeros((_WIDTH, num_groups)),
        "direct": jnp.zeros((p, num_groups)),
        "bias": jnp.log(jnp.bincount(groups, length=num_groups) + 0.5),
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, _ROUNDS * _STEPS))

    def loss(weights: Weights, rows: Array, counts: Array) -> Array:
        logits = _logits(weights, x[rows])
        errors = optax.softmax_cross_entropy_with_integer_labels(logits, groups[rows])
        return (counts * errors).mean()

    def step(state: tuple[Weights, optax.OptState], key: Array) -> tuple[tuple, None]:
        places = jax.random.randint(key, (_BATCH,), 0, n)
        gradients = jax.vmap(jax.grad(loss), (0, None, 0))(state[0], order[places], ~_held(places))
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    def unseen_loss(weights: Weights) -> Array:
        places = jnp.arange(min(n, _FOLDS * _CHECKED_ROWS))
        return jax.vmap(loss, (0, None, 0))(weights, order[places], _held(places)).sum()

    def goes_on(search: _Search) -> Array:
        return (search.rounds < _ROUNDS) & (search.best_loss > _CERTAIN)

    def train(search: _Search) -> _Search:
        state, _ = jax.lax.scan(step, search.state, keys[search.rounds])
        found = state[0], unseen_loss(state[0])
        keep = functools.partial(jnp.where, found[1] < search.best_loss)
        best = jax.tree.map(keep, found, (search.best, search.best_loss))
        return _Search(search.rounds + 1, state, *best)

    stacked = jax.tree.map(lambda leaf: jnp.stack([leaf] * _FOLDS), start)
    keys = jax.random.split(batch_key, (_ROUNDS, _STEPS))
    first = _Search(jnp.int32(0), (stacked, optimizer.init(stacked)), stacked, jnp.float32(jnp.inf))
    weights = jax.lax.while_loop(goes_on, train, first).best
    each = _each_estimate(weights, x)
    return weights, jnp.stack([each[order.argsort() % _FOLDS, jnp.arange(n)], each.mean(0)])


def linear_estimate(weights: Weights, x: Array) -> Array:
    """[n, groups] for new [n, p] rows. They add up to one, and may lie outside 0 to 1."""
    return jnp.matmul(x, weights["slopes"], precision="highest") + weights["bias"]


@jax.default_matmul_precision("highest")
def fit_linear(x: Array, groups: Array, num_groups: int) -> tuple[Weights, Array]:
    """As `fit`, by ridge regression."""
    targets, folds = jax.nn.one_hot(groups, num_groups), jnp.arange(len(x)) % _FOLDS
    mean, shares = x.mean(0), targets.mean(0)

    def solve(fold: Array) -> Array:
        seen = (x - mean) * (folds != fold)[:, None]
        ridge = (_RIDGE_ROWS + 1e-3 * len(x)) * jnp.eye(x.shape[1])
        return jnp.linalg.solve(seen.T @ seen + ridge, seen.T @ (targets - shares))

    slopes = jax.lax.map(solve, jnp.arange(_FOLDS))
    each = (x - mean) @ slopes + shares
    weights = {"slopes": slopes.mean(0), "bias": shares - mean @ slopes.mean(0)}
    return weights, jnp.stack([each[folds, jnp.arange(len(x))], each.mean(0)])


def _held(places: Array) -> Array:
    """[folds, m] whether each network is kept from the rows at these places of the shuffle."""
    return places % _FOLDS == jnp.arange(_FOLDS)[:, None]


def _each_estimate(weights: Weights, x: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jax.lax.map(lambda own: jax.nn.softmax(_logits(own, x)), weights)


def _logits(weights: Weights, x: Array) -> Array:
    x = jnp.arcsinh(x)  # Or one outlying value would make the estimate certain.
    hidden = jax.nn.relu(x @ weights["hidden"] + weights["hidden_bias"])
    return hidden @ weights["output"] + x @ weights["direct"] + weights["bias"]
