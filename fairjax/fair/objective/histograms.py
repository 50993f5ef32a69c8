"""The paper's fairness term for tables: Sinkhorn divergence between histograms of confidence.

K-means leaves gaps of about 0.01, which outweigh their sampling error only among thousands of rows.
That is too many for `sinkhorn_loss`, whereas a histogram's size does not grow with the rows.

NumPy has no automatic differentiation, so each function returns its gradient too. For a transport
problem the gradient in the masses is the dual potential, which Sinkhorn's iteration finds anyway.
"""

from typing import NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.objective.sinkhorn import kernel_cost

BINS = 32

_TRACE_MASS = 1e-6  # In every bin, so that each potential is finite.
_LEAST_VARIANCE = 1e-4  # Of the confidences in a cluster.
_TOLERANCE = 1e-5
_MOST_ITERATIONS = 200


class Cells(NamedTuple):
    """The cluster and the group of each row.

    Attributes:
        clusters: [n] indices below `k`.
        groups: [n] indices below `num_groups`.
        weights: [n] the rows' weights. A row of weight zero is in no cell.
        k: The number of clusters.
        num_groups: The number of groups.
    """

    clusters: AnyArray
    groups: AnyArray
    weights: AnyArray
    k: int
    num_groups: int

    def mean(self, values: AnyArray) -> AnyArray:
        """Returns, for each row, the mean of [n] values over its cluster."""
        sums = array_api.segment_sum(values * self.weights, self.clusters, self.k)
        sizes = array_api.segment_sum(self.weights, self.clusters, self.k)
        return (sums / (sizes + 1e-30))[self.clusters]

    def spread(self, values: AnyArray) -> AnyArray:
        """Returns, for each row, the standard deviation of [n] values over its cluster."""
        return (self.mean((values - self.mean(values)) ** 2) + _LEAST_VARIANCE) ** 0.5


def divergence(
    confidence: AnyArray, cells: Cells, lam: ArrayLike, kernel_width: ArrayLike
) -> tuple[AnyArray, AnyArray]:
    """The paper's S between each group's confidences and its whole cluster's, averaged over cells.

    S = 2 W(a, b) - W(a, a) - W(b, b), as in `sinkhorn_loss`. Comparing with the cluster, and not
    pair by pair, keeps the time linear in the number of groups.

    Args:
        confidence: [n] each row's probability of its cluster.
        cells: The rows' clusters and groups.
        lam: The paper's λ.
        kernel_width: Standard deviation of the Gaussian kernel.

    Returns:
        The mean of S over the cells that have rows, and its [n] gradient in the confidences.
    """
    xp = array_api.namespace(confidence, cells.clusters, lam, kernel_width)
    shape = cells.k, cells.num_groups, BINS

    # Each row is shared between the two bins around its confidence.
    position = confidence.clip(0, 1) * (BINS - 1)
    lower = xp.minimum(position.astype(int), BINS - 2)
    bins = (cells.clusters * cells.num_groups + cells.groups) * BINS + lower
    upper_share = cells.weights * (position - lower)
    shares = xp.concatenate([cells.weights - upper_share, upper_share])
    size = cells.k * cells.num_groups * BINS
    shares = shares.astype(float)  # The widest floats that the library has.
    counts = array_api.segment_sum(shares, xp.concatenate([bins, bins + 1]), size).reshape(shape)

    cell_sizes = counts.sum(-1, keepdims=True)
    is_present = cell_sizes > 0
    cell_sizes = xp.where(is_present, cell_sizes, 1e-12)
    cluster_sizes = cell_sizes.sum(1, keepdims=True)
    a = counts / cell_sizes
    b = xp.broadcast_to(counts.sum(1, keepdims=True) / cluster_sizes, shape)
    sources = _with_trace(xp.stack([a, a, b]))
    targets = _with_trace(xp.stack([b, a, b]))

    grid = xp.linspace(0, 1, BINS)[:, None]
    # The floor keeps the scalings within float32. Up to λ = 87 at width 1, it changes nothing.
    gibbs = xp.maximum(xp.exp(-(1 + kernel_cost(grid, grid, kernel_width)) * lam), 1e-15)
    f, g = _potentials(gibbs, sources, targets)

    factors = xp.asarray([2, -1, -1])[:, None, None, None] * is_present
    factors = factors / xp.maximum(is_present.sum(), 1)
    f = factors * f
    g = factors * g
    by_cell = (f[0] + f[1] + g[1]) / cell_sizes
    by_cluster = (g[0] + f[2] + g[2]).sum(1, keepdims=True) / cluster_sizes
    by_bin = (by_cell + by_cluster).ravel()
    gradient = (BINS - 1) * cells.weights * (by_bin[bins + 1] - by_bin[bins])
    return xp.sum(sources * f + targets * g), gradient * (confidence > 0) * (confidence < 1)


def divergence_at_spread(
    confidence: AnyArray, cells: Cells, spread: AnyArray, lam: ArrayLike, kernel_width: ArrayLike
) -> tuple[AnyArray, AnyArray]:
    """`divergence`, after each cluster's confidences are stretched to a given standard deviation.

    Nothing is then gained by making all of a cluster's rows equally confident.

    Args:
        confidence: [n] each row's probability of its cluster.
        cells: The rows' clusters and groups.
        spread: [n] the standard deviation that each row's cluster is given.
        lam: The paper's λ.
        kernel_width: Standard deviation of the Gaussian kernel.

    Returns:
        The divergence, and its [n] gradient in the confidences.
    """
    mean = cells.mean(confidence)
    actual_spread = cells.spread(confidence)
    scores = (confidence - mean) / actual_spread
    value, gradient = divergence(mean + scores * spread, cells, lam, kernel_width)

    # The chain rule through a standardization, as in batch normalization.
    gradient = gradient / (cells.weights + (cells.weights == 0))
    level = cells.mean(gradient)
    centered = gradient - level - scores * cells.mean(gradient * scores)
    return value, cells.weights * (level + spread / actual_spread * centered)


def loss(
    confidence: Array, cells: Cells, lam: ArrayLike, kernel_width: ArrayLike, hold_spread: bool
) -> Array:
    """The divergence as one number that `jax.grad` can differentiate in the confidences.

    Args:
        confidence: [n] each row's probability of its cluster.
        cells: The rows' clusters and groups.
        lam: The paper's λ.
        kernel_width: Standard deviation of the Gaussian kernel.
        hold_spread: Whether to leave out the part of the gradient that only narrows a cluster's
            confidences. The value is the same either way.

    Returns:
        The mean divergence.
    """
    fixed = jax.lax.stop_gradient(confidence)
    if hold_spread:
        value, gradient = divergence_at_spread(fixed, cells, cells.spread(fixed), lam, kernel_width)
    else:
        value, gradient = divergence(fixed, cells, lam, kernel_width)
    return value + (gradient * (confidence - fixed)).sum()


def _with_trace(masses: AnyArray) -> AnyArray:
    masses = masses + _TRACE_MASS
    return masses / masses.sum(-1, keepdims=True)


def _potentials(gibbs: AnyArray, a: AnyArray, b: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The dual potentials, times λ, between [..., bins] masses on one grid.

    All problems share the symmetric kernel exp(-λ cost), so a Sinkhorn iteration of them all is two
    matrix products. That runs and compiles several times faster than ott's solver.
    """
    xp = array_api.namespace(gibbs, a, b)
    shape = a.shape
    a = a.reshape(-1, BINS)
    b = b.reshape(-1, BINS)

    def goes_on(state: tuple[AnyArray, ...]) -> AnyArray:
        count, _, error = state
        return (count < _MOST_ITERATIONS) & (error > _TOLERANCE)

    def iterate(state: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        count, u, _ = state
        sums = array_api.matmul(b / array_api.matmul(a * u, gibbs), gibbs)
        return count + 1, 1 / sums, xp.abs(a * (u * sums - 1)).sum(-1).max()

    first = xp.asarray(0), xp.ones_like(a), xp.asarray(xp.inf, a.dtype)
    _, u, _ = array_api.repeat_while(xp, goes_on, iterate, first)
    return xp.log(u).reshape(shape), -xp.log(array_api.matmul(a * u, gibbs)).reshape(shape)
