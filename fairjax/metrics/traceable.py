"""Fairness metrics as pure functions of arrays, for `jax.jit`, `jax.vmap` and `jax.grad`.

Each function computes in the library of its arguments: in JAX if any is a JAX array, and else in
NumPy, with float64. So this module never imports JAX, and an audit compiles nothing.

A cell (c, a) is the members of group a in cluster c. All the functions share these conventions:

- `k`, `num_groups` and the flags are static. Shapes and types are checked, but values are not.
- A row whose group is outside [0, num_groups), or whose weight is zero, is left out.
- A row whose cluster is outside [0, k), such as -1, only counts in the total of its group.
- A cluster or a group with no weight at all is skipped, and the value and gradient stay finite.
- A NaN among the rows that count gives NaN, so that a diverged model never looks fair.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from fairjax.errors import InputError

Array = Any  # A NumPy or JAX array. To name JAX's type would be to import JAX.

# A smaller probability adds nothing to a soft count. Otherwise the gradient of a share of an all
# but empty cluster would overflow in float32.
_LEAST_MEMBERSHIP = 1e-9


def confidence_difference(
    assignments: Array,
    groups: Array,
    *,
    num_groups: int,
    k: int | None = None,
    confidence: Array | None = None,
    sample_weight: Array | None = None,
    paper_sums: bool = False,
) -> Array:
    r"""The gap in mean confidence between groups, within clusters.

    With g a row's vector of probabilities, and over the pairs of cells that both have members,
    the default and `paper_sums` give:

    .. math::
        \operatorname{mean}_{c, a < b} \lvert E[\max g \mid c, a] - E[\max g \mid c, b] \rvert

    .. math::
        \sum_{c, a \ne b} \lVert E[g \mid c, a] - E[g \mid c, b] \rVert_1

    The second is Section 3.2 of "Fair Clustering via Equalized Confidence". The gradient reaches
    the probabilities and the weights, and holds each row's cluster fixed.

    Args:
        assignments: [n, k] probabilities, or [n] cluster indices.
        groups: [n] group indices.
        num_groups: The number of groups.
        k: The number of clusters, to go with cluster indices.
        confidence: [n] probability of each row's cluster, to go with cluster indices.
        sample_weight: [n] weights, zero or more.
        paper_sums: Use the paper's definition, which needs [n, k] probabilities.

    Returns:
        A scalar. It is 0 if no cluster holds two groups, where `audit` gives None.

    Raises:
        InputError: If the arguments' shapes or types don't go together.
    """
    rows = _read(assignments, groups, num_groups, k, confidence, sample_weight)
    if paper_sums:
        means = rows.cell_means(rows.checked_probs("paper_sums"))  # [k, num_groups, k]
        # One group at a time, since all pairs at once would take k² num_groups² numbers.
        distances = [abs(means - means[:, b, None]).sum(-1) for b in range(num_groups)]
        return 2 * rows.sum_over_pairs(rows.xp.stack(distances, axis=-1))
    means = rows.cell_means(rows.checked_confidence())  # [k, num_groups]
    return rows.mean_over_pairs(abs(means[:, :, None] - means[:, None, :]))


def confidence_auc_gap(
    assignments: Array,
    groups: Array,
    *,
    num_groups: int,
    k: int | None = None,
    confidence: Array | None = None,
    sample_weight: Array | None = None,
) -> Array:
    r"""How well confidence tells two groups apart within a cluster, whatever its scale.

    With X the confidence of a member of cell (c, a), and Y that of a member of cell (c, b):

    .. math::
        \operatorname{mean}_{c, a < b} \lvert P(X > Y) + P(X = Y) / 2 - 1/2 \rvert

    It depends only on ranks, so its gradient in the probabilities is zero.

    Args:
        assignments: [n, k] probabilities, or [n] cluster indices.
        groups: [n] group indices.
        num_groups: The number of groups.
        k: The number of clusters, to go with cluster indices.
        confidence: [n] probability of each row's cluster, to go with cluster indices.
        sample_weight: [n] weights, zero or more.

    Returns:
        A scalar from 0 to 1/2. It is 0 if no cluster holds two groups, where `audit` gives None.

    Raises:
        InputError: If the arguments' shapes or types don't go together.
    """
    rows = _read(assignments, groups, num_groups, k, confidence, sample_weight)
    return rows.mean_over_pairs(abs(_aucs(rows) - 0.5))


def balance(
    assignments: Array,
    groups: Array,
    *,
    num_groups: int,
    k: int | None = None,
    sample_weight: Array | None = None,
    soft: bool = False,
) -> Array:
    r"""The least share that any group has of any cluster.

    .. math::
        \min_{c, a} \frac{n_{ca}}{n_c}

    This is Equation 1 of "Fair Clustering via Equalized Confidence".

    Args:
        assignments: [n, k] probabilities, or [n] cluster indices.
        groups: [n] group indices.
        num_groups: The number of groups.
        k: The number of clusters, to go with cluster indices.
        sample_weight: [n] weights, zero or more.
        soft: Count a row in every cluster by its probability, and not wholly in the likeliest.
            Only then is there a gradient in the probabilities.

    Returns:
        A scalar from 0, if a cluster lacks a group, to the smallest group's share of all rows.
        It is 1 if no row counts.

    Raises:
        InputError: If the arguments' shapes or types don't go together.
    """
    rows = _read(assignments, groups, num_groups, k, None, sample_weight)
    return balance_of_counts(*rows.counts_and_judged_cells(soft))


def selection_ratio(
    assignments: Array,
    groups: Array,
    *,
    num_groups: int,
    k: int | None = None,
    sample_weight: Array | None = None,
    soft: bool = False,
) -> Array:
    r"""The ratio that the four-fifths rule bounds: of two groups' rates, in the worst cluster.

    .. math::
        \min_c \frac{\min_a n_{ca} / n_a}{\max_a n_{ca} / n_a}

    Args:
        assignments: [n, k] probabilities, or [n] cluster indices.
        groups: [n] group indices.
        num_groups: The number of groups.
        k: The number of clusters, to go with cluster indices.
        sample_weight: [n] weights, zero or more.
        soft: Count a row in every cluster by its probability, and not wholly in the likeliest.
            Only then is there a gradient in the probabilities.

    Returns:
        A scalar from 0 to 1. It is 1 if there are no two groups, where `audit` gives None.

    Raises:
        InputError: If the arguments' shapes or types don't go together.
    """
    rows = _read(assignments, groups, num_groups, k, None, sample_weight)
    return selection_ratio_of_counts(*rows.counts_and_judged_cells(soft))


def balance_of_counts(counts: Array, judged: Array) -> Array:
    """The least n_ca / n_c over the judged cells.

    Args:
        counts: [..., clusters, groups] total weights.
        judged: [clusters, groups] which cells to take the least of.

    Returns:
        [...] balances.
    """
    shares = counts / _nonzero(counts.sum(-1, keepdims=True))
    return shares.min((-2, -1), where=judged, initial=1)


def selection_ratio_of_counts(counts: Array, judged: Array) -> Array:
    """The least ratio of two rates n_ca / n_a in one cluster, over the judged cells.

    Args:
        counts: [..., clusters, groups] total weights.
        judged: [clusters, groups] which cells to compare. All count in their groups' totals.

    Returns:
        [...] selection ratios.
    """
    rates = counts / _nonzero(counts.sum(-2, keepdims=True))
    return least_ratio_in_a_cluster(rates, judged)


def least_ratio_in_a_cluster(values: Array, judged: Array) -> Array:
    """The least, over clusters, of the lowest judged value over the highest.

    Args:
        values: [..., clusters, groups] floats, zero or more.
        judged: [clusters, groups] which cells to compare.

    Returns:
        [...] ratios. A cluster with no judged value above zero has a ratio of 1.
    """
    xp = _namespace(values, judged)
    highest = values.max(-1, where=judged, initial=0)
    lowest = xp.where(judged, values, highest[..., None]).min(-1)
    return xp.where(highest == 0, 1, lowest / _nonzero(highest)).min(-1)


@dataclasses.dataclass(frozen=True, eq=False)
class _Rows:
    """The arguments of a metric, as arrays of one library.

    Attributes:
        xp: `numpy` or `jax.numpy`.
        k: The number of clusters.
        num_groups: The number of groups.
        clusters: [n] indices, with `k` for a row in no cluster.
        groups: [n] indices, with `num_groups` for a row that is left out.
        weights: [n] weights.
        confidence: [n] probability of each row's cluster, if it is known.
        probs: [n, k] probabilities, if they are known.
    """

    xp: Any
    k: int
    num_groups: int
    clusters: Array
    groups: Array
    weights: Array
    confidence: Array | None
    probs: Array | None

    @functools.cached_property
    def cells(self) -> Array:
        """[n] each row's place in the flattened result of `cell_sums`."""
        return self.clusters * (self.num_groups + 1) + self.groups

    @functools.cached_property
    def cell_weights(self) -> Array:
        """[k + 1, num_groups + 1] total weights."""
        return self.cell_sums(self.weights)

    def checked_confidence(self) -> Array:
        """The [n] confidences, or an error if there are none."""
        if self.confidence is None:
            raise InputError("Cluster indices have no confidence. Give `confidence` with them.")
        return self.confidence

    def checked_probs(self, flag: str) -> Array:
        """The [n, k] probabilities, or an error that names the flag that needs them."""
        if self.probs is None:
            raise InputError(f"`{flag}` needs every cluster's probability. Give [n, k] of them.")
        return self.probs

    def cell_sums(self, values: Array) -> Array:
        """[k + 1, num_groups + 1, ...] sums of [n, ...] values. The last of each axis is "none"."""
        shape = self.k + 1, self.num_groups + 1
        sums = _segment_sum(values, self.cells, shape[0] * shape[1])
        return sums.reshape(*shape, *values.shape[1:])

    def shares_of_cells(self) -> Array:
        """[n] each row's share of the weight of its cell."""
        return self.weights / _nonzero(self.cell_weights).ravel()[self.cells]

    def cell_means(self, values: Array) -> Array:
        """[k, num_groups, ...] weighted means of [n, ...] values; 0 in an empty cell."""
        return self.cell_sums((self.shares_of_cells() * values.T).T)[:-1, :-1]

    def sum_over_pairs(self, gaps: Array) -> Array:
        """The sum of [k, a, b] gaps, over the pairs a < b whose cells both have members."""
        first, second = np.triu_indices(self.num_groups, 1)
        has_members = self.xp.sign(self.cell_weights[:-1, :-1])  # Unlike `> 0`, it keeps a NaN.
        return (
            (has_members[:, first] * has_members[:, second] * gaps[:, first, second]).ravel().sum()
        )

    def mean_over_pairs(self, gaps: Array) -> Array:
        """The mean of [k, a, b] gaps, over the pairs a < b whose cells both have members."""
        return self.sum_over_pairs(gaps) / _nonzero(self.sum_over_pairs(self.xp.ones_like(gaps)))

    def counts_and_judged_cells(self, soft: bool) -> tuple[Array, Array]:
        """[k + 1, num_groups] total weights, and the cells of non-empty clusters and groups."""
        xp = self.xp
        if soft:
            probs = self.checked_probs("soft")
            memberships = xp.where(probs < _LEAST_MEMBERSHIP, 0, probs) * self.weights[:, None]
            by_group = _segment_sum(memberships, self.groups, self.num_groups + 1)[:-1]
            counts = xp.pad(by_group.T, ((0, 1), (0, 0)))
        else:
            counts = self.cell_weights[:, :-1]
        is_cluster = (counts.sum(1) != 0) & (xp.arange(self.k + 1) < self.k)
        return counts, is_cluster[:, None] & (counts.sum(0) != 0)


def _aucs(rows: _Rows) -> Array:
    """[k, a, b] the probability that a member of (c, a) is more confident than one of (c, b)."""
    xp = rows.xp
    confidence = rows.checked_confidence()
    # A level is a distinct pair of a cluster and a confidence. They are numbered in sorted order.
    order = xp.lexsort((confidence, rows.clusters))
    is_new_level = (xp.diff(rows.clusters[order]) != 0) | (xp.diff(confidence[order]) != 0)
    sorted_levels = xp.pad(xp.cumsum(is_new_level), (1, 0))
    levels = sorted_levels[xp.argsort(order)]
    cluster_starts = sorted_levels[xp.searchsorted(rows.clusters[order], rows.clusters)]
    shares = rows.shares_of_cells()

    def aucs_against(group: int) -> Array:
        mass = _segment_sum(xp.where(rows.groups == group, shares, 0), levels, len(levels))
        mass_before = xp.cumsum(mass) - mass
        # The group's share below each row in the row's cluster, where a tie counts half.
        below = mass_before[levels] - mass_before[cluster_starts] + mass[levels] / 2
        return rows.cell_sums(shares * below)[:-1, :-1]

    return xp.stack([aucs_against(group) for group in range(rows.num_groups)], axis=-1)


def _read(
    assignments: Array,
    groups: Array,
    num_groups: int,
    k: int | None,
    confidence: Array | None,
    sample_weight: Array | None,
) -> _Rows:
    """Checks what is static about the arguments, and brings them into one form."""
    xp = _namespace(assignments, groups, confidence, sample_weight)
    assignments = xp.asarray(assignments)
    if assignments.ndim not in (1, 2) or assignments.size == 0:
        raise InputError(
            f"assignments has shape {assignments.shape}. Give [n, k] probabilities or [n] indices."
        )
    n = len(assignments)

    def column(values: Array, name: str, dtype: type) -> Array:
        array = xp.asarray(values)
        if array.shape != (n,):
            raise InputError(f"{name} has shape {array.shape}. Give a value to each of {n} rows.")
        if dtype is int and array.dtype.kind not in "biu":
            raise InputError(f"{name} has type {array.dtype}. Give indices, or call `audit`.")
        return xp.asarray(array, dtype=dtype)

    if assignments.ndim == 2:
        if confidence is not None:
            raise InputError("Probabilities carry their own confidence. Leave out `confidence`.")
        if k not in (None, assignments.shape[1]):
            raise InputError(f"k is {k}, but assignments has shape {assignments.shape}.")
        k = assignments.shape[1]
        probs = xp.asarray(assignments, dtype=float)
        clusters = probs.argmax(1)
        confidence = probs[xp.arange(n), clusters]
    else:
        probs = None
        clusters = column(assignments, "assignments", int)
        confidence = None if confidence is None else column(confidence, "confidence", float)
    k = _checked_count(k, "k")
    num_groups = _checked_count(num_groups, "num_groups")

    weights = xp.ones(n) if sample_weight is None else column(sample_weight, "sample_weight", float)
    groups = column(groups, "groups", int)
    groups = xp.where((groups >= 0) & (groups < num_groups) & (weights != 0), groups, num_groups)
    clusters = xp.where((clusters >= 0) & (clusters < k), clusters, k)
    if confidence is not None:
        # Sorting and argmax would swallow a NaN, so the row's weight carries it to the result.
        weights = xp.where(xp.isnan(confidence) & (groups < num_groups), xp.nan, weights)
    return _Rows(xp, k, num_groups, clusters, groups, weights, confidence, probs)


def _checked_count(count: Any, name: str) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} is {count}. Give a whole number from 1, static under jax.jit.")
    return int(count)


def _namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any argument is a JAX array or a tracer, and else `numpy`."""
    for array in arrays:
        if hasattr(array, "__array_namespace__") and array.__array_namespace__() is not np:
            return array.__array_namespace__()
    return np


def _segment_sum(values: Array, segments: Array, count: int) -> Array:
    """[count, ...] sums of [n, ...] values by their [n] segments. The array API lacks this."""
    xp = _namespace(values, segments)
    if xp is np:
        return np.apply_along_axis(lambda column: np.bincount(segments, column, count), 0, values)
    return xp.zeros((count, *values.shape[1:]), values.dtype).at[segments].add(values)


def _nonzero(totals: Array) -> Array:
    """Totals to divide by, so that a share of nothing is 0 and has a finite gradient."""
    return _namespace(totals).where(totals == 0, 1, totals)
