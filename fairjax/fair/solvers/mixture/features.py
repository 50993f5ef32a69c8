"""How the mixture reads prepared rows: as a few transformed numbers, and as categories."""

from typing import Any, NamedTuple

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Layout
from fairjax.fair.pytrees import pytree
from fairjax.fair.solvers import kmeans
from fairjax.fair.solvers.mixture.options import Options

_UNITS = (1000, 1, 0.3, 0.1, 0.03)  # Of the arcsinh, in standard deviations. The first is linear.
_CLIP = 4.0  # Standard deviations.
_UNSEEN = 1e-4  # The precision that is left along a direction in which a row has no value.
_LEAST_RESIDUAL_VARIANCE = 0.02
_TIE_FLOOR = 2.0
_CHANCE_FLOOR = 4.0
_MOST_EXACT_COLUMNS = 512  # Past this, the principal axes are found by a randomized method.


@pytree
class Features:
    """A map from [n, p] prepared rows to q z-scores, their d principal components, and indicators.

    Places are floats, so that all of it can stand among a network's parameters.

    Attributes:
        number_places: [q] the entries that are numbers.
        origins: [q] each number is read as arcsinh((x - origin) / unit).
        units: [q] see `origins`.
        means: [q] of that.
        scales: [q] then divide it.
        limits: [q] at which the z-scores are clipped.
        basis: [q, d] orthonormal axes; the identity if every number is kept.
        residual_variance: [] along each axis that is not kept.
        level_places: [levels] the entry that shows each level of a category.
        lows: [levels] above which it does.
        highs: [levels] up to which it does.
    """

    number_places: AnyArray
    origins: AnyArray
    units: AnyArray
    means: AnyArray
    scales: AnyArray
    limits: AnyArray
    basis: AnyArray
    residual_variance: AnyArray
    level_places: AnyArray
    lows: AnyArray
    highs: AnyArray

    def scores(self, x: AnyArray) -> AnyArray:
        """Returns the [n, q] z-scores of the transformed numbers, with NaN for a blank."""
        xp = array_api.namespace(self, x)
        transformed = xp.arcsinh((x[:, self.number_places.astype(int)] - self.origins) / self.units)
        return xp.clip((transformed - self.means) / self.scales, -self.limits, self.limits)

    def indicators(self, x: AnyArray) -> AnyArray:
        """Returns [n, levels] indicators. A blank category has none, and so is left out."""
        entries = x[:, self.level_places.astype(int)]
        return ((self.lows < entries) & (entries <= self.highs)).astype(x.dtype)

    def components(self, x: AnyArray) -> tuple[AnyArray, AnyArray | None]:
        """Estimates each row's principal components from the numbers that it has.

        A row with blanks is thus a measurement with a known error, which is vast along any
        direction that it says nothing of (Bovy, Hogg and Roweis, 2011). Adding that error's
        covariance to a cluster's is what marginalizes the blanks.

        Args:
            x: [n, p] prepared rows.

        Returns:
            [n, d] least-squares estimates, and the [n, d, d] covariances of their errors. In NumPy
            the second is None if no number is blank.
        """
        xp = array_api.namespace(self, x)
        is_known = ~xp.isnan(x[:, self.number_places.astype(int)])
        # Filled before the transform as well, or a NaN would reach the gradient.
        projected = (self.scores(array_api.fill_blanks(x)) * is_known) @ self.basis
        if xp is np and is_known.all():
            return projected, None
        q, d = self.basis.shape
        outer_products = (self.basis[:, :, None] * self.basis[:, None]).reshape(q, d * d)
        seen = (is_known.astype(x.dtype) @ outer_products).reshape(len(x), d, d)
        identity = xp.eye(d, dtype=x.dtype)
        inverse = array_api.inverse((1 - _UNSEEN) * seen + _UNSEEN * identity)
        estimates = (inverse @ projected[..., None])[..., 0]
        return estimates, self.residual_variance * (inverse - identity)


class Reading(NamedTuple):
    """The features of some rows, and what else EM must know of their columns.

    Attributes:
        features: The map.
        covariance: [d, d] of the components.
        floor: [d, d] covariance that is added to every cluster's.
        same_column: [levels, levels] whether two levels are of one category.
    """

    features: Features
    covariance: np.ndarray
    floor: np.ndarray
    same_column: np.ndarray


def fit(x: np.ndarray, layout: Layout, k: int, options: Options) -> Reading:
    """Chooses the features of a table. Text, and a number with two values, are categories.

    Args:
        x: [n, p] prepared rows, with NaN for a blank.
        layout: What their entries stand for.
        k: The number of clusters.
        options: The mixture's options.

    Returns:
        The features, in float32.
    """
    x = np.where(np.isnan(x).all(0), 0, x).astype(float)
    least = np.nanmin(x, 0)
    most = np.nanmax(x, 0)
    is_plain = ~layout.in_category & ~layout.in_vector
    is_binary = is_plain & ~((least < x) & (x < most)).any(0)
    middles = (least + most) / 2
    levels: list[Any] = [(place, 0, np.inf) for place in np.flatnonzero(layout.in_category)]
    for place in np.flatnonzero(is_binary):
        levels += [(place, -np.inf, middles[place]), (place, middles[place], np.inf)]
    level_places, lows, highs = np.reshape(levels, (-1, 3)).clip(-1e30, 1e30).T

    places = np.flatnonzero(~layout.in_category & ~is_binary)
    in_vector = layout.in_vector[places]
    numbers = _without_wild_values(x[:, places])
    may_transform = ~in_vector & options.arcsinh
    origins, units = _least_skewed(numbers, layout.zeros[places], may_transform)
    transformed = np.arcsinh((numbers - origins) / units)
    deviations = np.nanstd(transformed, 0) + 1e-12
    scales = np.where(in_vector, 1 / units, deviations)  # An embedding keeps its geometry.
    means = np.nanmean(transformed, 0)
    limits = _CLIP * deviations / scales
    scores = np.clip((transformed - means) / scales, -limits, limits)

    d = min(len(places), max(options.components, 2 * k))
    basis, covariance, residual_variance = _principal_components(scores, d)
    pairs = np.maximum(np.sum(~np.isnan(scores), 0), 1) ** 2 / 2
    chances_of_a_tie = np.where(in_vector, 0, earlier_ties(scores).sum(0) / pairs)
    usual_variance = max(np.median(np.linalg.eigvalsh(covariance)), 1e-4) if d else 0
    floor = _TIE_FLOOR * (basis.T * chances_of_a_tie) @ basis
    floor += _CHANCE_FLOOR * d / len(x) * usual_variance * np.eye(d)
    floor = options.covariance_floor * floor + 1e-4 * np.eye(d)

    fields = (places, origins, units, means, scales, limits, basis, residual_variance)
    features = Features(*(np.asarray(a, np.float32) for a in (*fields, level_places, lows, highs)))
    columns = layout.columns[level_places.astype(int)]
    same_column = np.equal.outer(columns, columns).astype(np.float32)
    return Reading(features, covariance, floor.astype(np.float32), same_column)


def earlier_ties(numbers: np.ndarray) -> np.ndarray:
    """Counts, for each of [n, q] values in its column's order, the equal ones before it."""
    ordered = np.sort(numbers, 0)
    ranks = np.arange(len(ordered))[:, None]
    is_new = np.vstack([np.ones((1, ordered.shape[1]), bool), ordered[1:] != ordered[:-1]])
    return ranks - np.maximum.accumulate(ranks * is_new)


def _without_wild_values(numbers: np.ndarray) -> np.ndarray:
    """A few values in the wrong unit must set neither a column's transform nor its scale."""
    low, high = _quantiles(numbers, np.array([0.025, 0.975]))
    reach = np.where(low < high, 3 * (high - low), np.inf)
    return numbers.clip(low - reach, high + reach)


def _quantiles(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[shares, q] of each column's values. `np.nanquantile` would loop over the columns."""
    ranks = np.rint(shares[:, None] * (np.sum(~np.isnan(numbers), 0) - 1)).astype(int)
    return np.take_along_axis(np.sort(numbers, 0), ranks, 0)


def _least_skewed(
    numbers: np.ndarray, zeros: np.ndarray, may_transform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The origin and the unit of the arcsinh that leaves each column least skewed.

    For a positive number a small unit gives all but the logarithm, which also makes a common size
    additive.
    """
    origins = np.minimum(zeros, _quantiles(numbers, np.array([0.01]))[0])
    units = np.outer(_UNITS, np.nanstd(numbers, 0) + 1e-9)
    skews = []
    for unit in units:
        centered = np.arcsinh((numbers - origins) / unit)
        centered = array_api.fill_blanks(centered - np.nanmean(centered, 0))
        squares = centered * centered
        skews.append(np.abs((squares * centered).mean(0)) / (squares.mean(0) ** 1.5 + 1e-300))
    skews[0] -= 0.01  # Far from its origin every arcsinh is linear, and only loses digits.
    choices = np.argmin(skews, 0) * may_transform
    return origins * (choices > 0), units[choices, np.arange(len(choices))]


def _principal_components(scores: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The [q, d] axes of [n, q] scores, their covariance, and the mean variance along the rest."""
    n, q = scores.shape
    known_shares = np.maximum(np.mean(~np.isnan(scores), 0), 1 / n)
    # Scaled so, the products of two columns are unbiased under blanks, and their squares too large.
    filled = array_api.fill_blanks(scores) / known_shares
    variances = np.square(filled).mean(0) * known_shares
    excess = variances * (1 / known_shares - 1)
    if d == q:
        basis = np.eye(q)
    elif q <= _MOST_EXACT_COLUMNS:
        basis = np.linalg.eigh(filled.T @ filled / n - np.diag(excess))[1][:, : -d - 1 : -1]
    else:
        basis = kmeans.principal_axes(filled, d).T
        basis = np.pad(basis, ((0, 0), (0, d - basis.shape[1])))
    projected = filled @ basis
    covariance = projected.T @ projected / n - (basis.T * excess) @ basis
    if d == q:
        return basis, covariance, 1.0
    residual_variance = (variances.sum() - np.trace(covariance)) / (q - d)
    return basis, covariance, max(residual_variance, _LEAST_RESIDUAL_VARIANCE)
