"""The terms of the objective other than Sinkhorn's. All are pure, and jit, grad and vmap.

Each is a mean over the batch where the paper has a sum, so weights carry across batch sizes.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def unit_length(x: Array) -> Array:
    """Scales each row to length one, with a finite gradient at zero."""
    return x * jax.lax.rsqrt(jnp.sum(jnp.square(x), axis=-1, keepdims=True) + 1e-12)


@jax.default_matmul_precision("highest")
def contrastive_loss(
    first: Array, second: Array, temperature: ArrayLike = 0.5, groups: Array | None = None
) -> Array:
    r"""Cross-entropy of picking out a view's partner by cosine similarity (Chen et al., 2020).

    For each of the 2n views z, with i' the other view of its row and τ the temperature:

    .. math::
        -\frac{1}{2n} \sum_i \log \frac{\exp(\cos(z_i, z_{i'}) / \tau)}
        {\sum_{j \ne i} \exp(\cos(z_i, z_j) / \tau)}

    Args:
        first: [n, d] embeddings of one view of each point.
        second: [n, d] embeddings of their partners.
        temperature: Divides the similarities.
        groups: [2n] group of each row of `first`, then of `second`, or [n] if partners share
            theirs. When given, a view's negatives come from its own group only, so that
            telling the groups apart earns nothing.

    Returns:
        The mean loss over the 2n views.
    """
    n = len(first)
    views = unit_length(jnp.concatenate([first, second]))
    logits = views @ views.T / temperature
    rivals = ~jnp.eye(2 * n, dtype=bool)
    if groups is not None:
        groups = jnp.tile(groups, 2 * n // len(groups))
        is_partner = jnp.roll(~rivals, n, axis=1)
        rivals &= (groups[:, None] == groups[None]) | is_partner
    partner_logits = jnp.sum(views[:n] * views[n:], axis=-1) / temperature
    return jnp.mean(jax.nn.logsumexp(logits, axis=1, where=rivals)) - jnp.mean(partner_logits)


def entropy_loss(probs: Array) -> Array:
    r"""The paper's clustering regularizer, which is least for firm assignments.

    .. math::
        -\frac{1}{n} \sum_i \sum_c g_c(x_i) \log g_c(x_i)

    Args:
        probs: [n, k] soft assignments g.

    Returns:
        The mean entropy of the rows, in nats.
    """
    return -jnp.mean(jnp.sum(probs * _log(probs), axis=-1))


def sharpen(probs: Array, power: ArrayLike) -> Array:
    """Raises [n, k] probabilities to a power and normalizes them again."""
    return jax.nn.softmax(power * _log(probs))


@jax.default_matmul_precision("highest")
def hold_spread(probs: Array) -> Array:
    """Removes the part of a gradient that only shrinks the assignments' spread within clusters.

    A divergence between groups falls when all assignments are flattened, even if the groups
    stay as far apart for their spread. On this function's result it has its usual value, and
    no gradient in that direction.

    Args:
        probs: [n, k] soft assignments.

    Returns:
        The same [n, k] values.
    """
    members = jax.nn.one_hot(probs.argmax(-1), probs.shape[1], dtype=probs.dtype)
    means = members @ (members.T @ probs / jnp.maximum(members.sum(0), 1)[:, None])
    spread = jnp.sqrt(jnp.mean(jnp.square(probs - means)) + 1e-12)
    return probs + (probs - means) * (jax.lax.stop_gradient(spread) / spread - 1)


@jax.default_matmul_precision("highest")
def mutual_information(first: Array, second: Array) -> Array:
    """Mutual information between two views' assignments (Ji et al., 2019).

    Args:
        first: [n, k] assignments of one view of each point.
        second: [n, k] assignments of their partners.

    Returns:
        Nats. They reach log k when the views always agree, firmly, in clusters of one size.
    """
    joint = first.T @ second / len(first)
    joint = (joint + joint.T) / 2
    log_marginal = _log(joint.sum(0))
    return jnp.sum(joint * (_log(joint) - log_marginal[:, None] - log_marginal[None]))


@jax.default_matmul_precision("highest")
def reconstruction_loss(decoded: Array, targets: Array, membership: Array) -> Array:
    """The share of variance left unexplained after each group's own scale and offset.

    One decoder serves all groups, and two numbers for each group and channel map its output to
    that group's inputs. They are fitted by least squares on each batch: gradient descent is too
    slow to move them before the decoder has learned a separate code for each group.

    Args:
        decoded: [n, p] or [n, pixels, channels] output of the shared decoder.
        targets: The inputs, in the same shape.
        membership: [n, groups] one-hot groups.

    Returns:
        The mean squared error over the targets' variance within their groups.
    """

    def group_mean(values: Array) -> Array:
        means = (membership.T @ values.mean(1)).T / jnp.maximum(membership.sum(0), 1)
        return (membership @ means.T)[:, None]

    decoded = decoded - group_mean(decoded)
    targets = targets - group_mean(targets)
    scale = group_mean(decoded * targets) / (group_mean(decoded * decoded) + 1e-8)
    # The error is stationary in the fitted scale, so no gradient needs to pass through it.
    errors = jnp.square(jax.lax.stop_gradient(scale) * decoded - targets)
    return jnp.mean(errors) / (jnp.mean(jnp.square(targets)) + 1e-8)


def _log(probs: Array) -> Array:
    """A logarithm whose value and gradient stay finite at zero."""
    return jnp.log(jnp.maximum(probs, 1e-12))
