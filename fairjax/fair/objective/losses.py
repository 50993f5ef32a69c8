"""The terms of the objective other than Sinkhorn's. All are pure, and jit, grad and vmap.

Each is a mean over the batch where the paper has a sum, so weights carry across batch sizes.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_MOST_DIFFERENCES = 1 << 19


def squared_distances(x: Array, y: Array) -> Array:
    """[n, m] squared Euclidean distances between the rows of [n, d] and [m, d]."""
    # Differences, unlike the expanded square, lose no precision between nearby points.
    if len(x) * y.size <= _MOST_DIFFERENCES or len(x) < 4 * len(y):
        return jnp.sum(jnp.square(x[:, None] - y[None]), axis=-1)
    # Neither does the square that is expanded around each x's nearest y, and that is a product.
    middle = jax.lax.stop_gradient(y.mean(0))
    axes = (y - middle).T
    with jax.default_matmul_precision("highest"):
        nearest = jnp.argmin(jnp.sum(jnp.square(axes), axis=0) - 2 * (x - middle) @ axes, axis=1)
        offsets = x - jnp.asarray(y)[nearest]
        along = offsets @ axes
    along = jnp.take_along_axis(along, nearest[:, None], axis=1) - along
    own = jnp.sum(jnp.square(offsets), axis=1, keepdims=True)
    return jnp.maximum(own + 2 * along + squared_distances(y, y)[nearest], 0)


def unit_length(x: Array) -> Array:
    """Scales each row to length one, with a finite gradient at zero."""
    return x * jax.lax.rsqrt(jnp.sum(jnp.square(x), axis=-1, keepdims=True) + 1e-12)


def soft_assignment(embeddings: Array, centers: Array, dof: ArrayLike = 1.0) -> Array:
    """Student's t probability of each point belonging to each cluster.

    Args:
        embeddings: [n, d] encoded points.
        centers: [k, d] cluster centers.
        dof: Degrees of freedom; smaller values give heavier tails.

    Returns:
        [n, k] probabilities whose rows sum to one.
    """
    return student_t_shares(squared_distances(embeddings, centers), dof)


def student_t_shares(distances: Array, dof: ArrayLike) -> Array:
    """`soft_assignment`, from [n, k] squared distances."""
    # Normalizing in log space keeps far-away points from underflowing to 0/0.
    return jax.nn.softmax(-0.5 * (dof + 1) * jnp.log1p(distances / dof))


@jax.default_matmul_precision("highest")
def contrastive_loss(
    first: Array, second: Array, temperature: ArrayLike = 0.5, groups: Array | None = None
) -> Array:
    """Cross-entropy of picking out a view's partner by cosine similarity (Chen et al., 2020).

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
    """The paper's clustering regularizer: the mean entropy of [n, k] assignments."""
    return -jnp.mean(jnp.sum(probs * _log(probs), axis=-1))


def sharpen(probs: Array, power: ArrayLike) -> Array:
    """Raises [n, k] probabilities to a power and normalizes them again."""
    return jax.nn.softmax(power * _log(probs))


@jax.default_matmul_precision("highest")
def hold_spread(probs: Array) -> Array:
    """The same [n, k] probabilities, but shrinking their spread within clusters changes nothing.

    A divergence between groups falls when all assignments are flattened, even if the groups
    stay as far apart for their spread. On this function's result it has its usual value, and
    no gradient in that direction.
    """
    members = jax.nn.one_hot(probs.argmax(-1), probs.shape[1], dtype=probs.dtype)
    means = members @ (members.T @ probs / jnp.maximum(members.sum(0), 1)[:, None])
    spread = jnp.sqrt(jnp.mean(jnp.square(probs - means)) + 1e-12)
    return probs + (probs - means) * (jax.lax.stop_gradient(spread) / spread - 1)


@jax.default_matmul_precision("highest")
def mutual_information(first: Array, second: Array) -> Array:
    """Information, in nats, between two views' [n, k] assignments (Ji et al., 2019).

    It reaches log k when the views always agree, firmly, and the clusters are of one size.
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
    """

    def group_mean(values: Array) -> Array:
        means = (membership.T @ values.mean(1)).T / jnp.maximum(membership.sum(0), 1)
        return (membership @ means.T)[:, None]

    decoded, targets = decoded - group_mean(decoded), targets - group_mean(targets)
    scale = group_mean(decoded * targets) / (group_mean(decoded * decoded) + 1e-8)
    # The error is stationary in the fitted scale, so no gradient needs to pass through it.
    errors = jnp.square(jax.lax.stop_gradient(scale) * decoded - targets)
    return jnp.mean(errors) / (jnp.mean(jnp.square(targets)) + 1e-8)


def _log(probs: Array) -> Array:
    """A logarithm whose value and gradient stay finite at zero."""
    return jnp.log(jnp.maximum(probs, 1e-12))


def displacement_loss(embeddings: Array, origins: Array) -> Array:
    """The mean squared distance by which [n, d] embeddings have left where they started."""
    return jnp.mean(jnp.sum(jnp.square(embeddings - origins), axis=-1))
