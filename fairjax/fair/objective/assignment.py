"""Student's t assignment of points to centers, in JAX or in NumPy as the points are."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.typing import ArrayLike

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray

_MOST_DIFFERENCES = 1 << 19
_FEW_DIMENSIONS = 32


def soft_assignment(embeddings: AnyArray, centers: AnyArray, dof: ArrayLike = 1.0) -> AnyArray:
    r"""Student's t probability of each point belonging to each cluster (Xie et al., 2016).

    This is the paper's assignment, for a point x and centers μ:

    .. math::
        g_c(x) \propto \left(1 + \frac{\lVert x - \mu_c \rVert^2}{\alpha}\right)^{-(\alpha + 1)/2}

    Args:
        embeddings: [n, d] encoded points.
        centers: [k, d] cluster centers.
        dof: Degrees of freedom, the paper's α; smaller values give heavier tails.

    Returns:
        [n, k] probabilities whose rows sum to one.
    """
    return student_t(squared_distances(embeddings, centers), dof)


def student_t(distances: AnyArray, dof: ArrayLike) -> AnyArray:
    """Turns squared distances d into probabilities ∝ (1 + d / dof) ^ -((dof + 1) / 2).

    Args:
        distances: [n, k] squared distances from each point to each center.
        dof: Degrees of freedom.

    Returns:
        [n, k] probabilities whose rows sum to one.
    """
    xp = array_api.namespace(distances, dof)
    # Normalizing in log space keeps far-away points from underflowing to 0/0.
    return array_api.softmax(-0.5 * (dof + 1) * xp.log1p(distances / dof))


def squared_distances(x: AnyArray, y: AnyArray) -> AnyArray:
    """Squared Euclidean distances, which lose no precision between nearby points.

    Args:
        x: [n, d] points.
        y: [m, d] points.

    Returns:
        [n, m] squared distances.
    """
    if array_api.namespace(x, y) is np:
        return _in_double_precision(x, y)
    if len(x) * y.size <= _MOST_DIFFERENCES or len(x) < 4 * len(y):
        return jnp.sum(jnp.square(x[:, None] - y[None]), axis=-1)
    # The square that is expanded around each x's nearest y is as precise, and is a matrix product.
    middle = jax.lax.stop_gradient(y.mean(0))
    axes = (y - middle).T
    with jax.default_matmul_precision("highest"):
        nearest = jnp.argmin(jnp.sum(jnp.square(axes), axis=0) - 2 * (x - middle) @ axes, axis=1)
        offsets = x - jnp.asarray(y)[nearest]
        along = offsets @ axes
    along = jnp.take_along_axis(along, nearest[:, None], axis=1) - along
    to_nearest = jnp.sum(jnp.square(offsets), axis=1, keepdims=True)
    return jnp.maximum(to_nearest + 2 * along + squared_distances(y, y)[nearest], 0)


def _in_double_precision(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.shape[1] <= _FEW_DIMENSIONS:
        return scipy.spatial.distance.cdist(x, y, "sqeuclidean")
    middle = y.mean(0, float)
    x = x - middle
    y = y - middle
    squares = x @ (-2 * y.T)
    squares += np.vecdot(x, x)[:, None]
    squares += np.vecdot(y, y)
    return np.maximum(squares, 0, out=squares)
