"""The mixture's density, and the mixture as the embedding of a `Rule`.

Given its class c and its group g, a row's numbers follow Student's t around means[g, c], with one
covariance for all classes. Its categories are independent, with chances that depend on c alone.
Each group has its own class weights. A blank is marginalized, so a row is placed by what it has.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.embeddings import CORNER, HOST_ROWS, Embedding
from fairjax.fair.pytrees import pytree, static
from fairjax.fair.solvers.mixture.features import Features

IMPOSSIBLE = -1e9  # A log-probability that stays finite in sums.

_LARGE_SHIFT = 1.0
_VALUES_AT_ONCE = 1 << 22
_EXACT_LOG_ODDS = 2.0  # About up to these, the embedding keeps the posteriors as they are.
_SHARPENING = 1.3  # Undoes what the rule's Student's t would take from an unsure row's odds.


class Density(NamedTuple):
    """Student's t density of m rows under k classes.

    Attributes:
        log_densities: [..., k, m], up to a constant for each row.
        typicality: [..., k, m] the expected precision of each row, which is small for a far one.
            It is the row's weight in the M-step.
        corrections: [..., m, k, d] for rows with errors, the precision times the residual.
        precisions: [..., m, d, d] for rows with errors, the inverse of covariance plus error.
    """

    log_densities: AnyArray
    typicality: AnyArray
    corrections: AnyArray | None = None
    precisions: AnyArray | None = None


def density(
    means: AnyArray, covariance: AnyArray, dof: AnyArray, numbers: AnyArray, errors: AnyArray | None
) -> Density:
    """Computes -(dof + d) / 2 × log(1 + r' Σ⁻¹ r / dof) for each row's residual r from each mean.

    Args:
        means: [..., k, d] of the classes.
        covariance: [..., d, d] the shape matrix Σ.
        dof: Degrees of freedom.
        numbers: [..., m, d] the rows' components.
        errors: [..., m, d, d] the covariances of their errors, if any row has a blank. Each is then
            added to Σ, and d counts only the directions in which the row has a value.

    Returns:
        The log-densities, and what the M-step needs. Leading axes broadcast.
    """
    xp = array_api.namespace(means, numbers)
    corrections = precisions = None
    if errors is None:
        precision = array_api.inverse(covariance)
        weighted_means = means @ precision
        squares = (weighted_means * means).sum(-1)[..., None] - 2 * weighted_means @ numbers.mT
        squares += xp.vecdot(numbers @ precision, numbers)[..., None, :]
        dimensions = numbers.shape[-1]
    else:
        precisions = array_api.inverse(covariance[..., None, :, :] + errors)
        residuals = numbers[..., None, :] - means[..., None, :, :]
        corrections = residuals @ precisions
        squares = xp.vecdot(corrections, residuals).mT
        dimensions = (precisions * covariance[..., None, :, :]).sum((-2, -1))[..., None, :]
    tails = 1 + xp.maximum(squares, 0) / dof
    log_densities = xp.log(tails) * (-(dof + dimensions) / 2)
    return Density(log_densities, (dof + dimensions) / dof / tails, corrections, precisions)


def shift(means: AnyArray, covariance: AnyArray, shares: AnyArray) -> AnyArray:
    """Measures how far the groups lie apart.

    Args:
        means: [..., groups, k, d] of each group's classes.
        covariance: [..., d, d] within a class.
        shares: [groups] the groups' shares of the rows.

    Returns:
        [...] the variance of the groups' offsets, in units of that covariance.
    """
    xp = array_api.namespace(means)
    offsets = means.mean(-2)
    offsets = offsets - (shares @ offsets)[..., None, :]
    return xp.vecdot(offsets @ array_api.inverse(covariance), offsets) @ shares


def is_large_shift(means: np.ndarray, covariance: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the `shift` of groups with these [groups] sizes is large, and not by chance."""
    by_chance = len(covariance) * (np.count_nonzero(sizes) - 1) / sizes.sum()
    return bool(shift(means, covariance, sizes / sizes.sum()) - by_chance >= _LARGE_SHIFT)


@pytree
class Mixture(Embedding):
    """Embeds a row as its posteriors, so that a sure row lies at a corner of a simplex.

    Attributes:
        features: How it reads a row.
        means: [groups, k, d] of each group's classes.
        covariance: [d, d] that all classes share.
        dof: [] degrees of freedom of Student's t.
        log_weights: [groups, k] the log of each group's class weights.
        log_levels: [k, levels] the log of each level's chance.
        log_priors: [groups] of a row's being in each, if its group is not read or is missing.
        reads_group: Whether it reads each row's group, or sums over the groups.
    """

    features: Features
    means: AnyArray
    covariance: AnyArray
    dof: AnyArray
    log_weights: AnyArray
    log_levels: AnyArray
    log_priors: AnyArray
    reads_group: bool = static(default=False)

    def log_joint(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        """Returns the [n, k] log-probabilities of each class with a row, up to a row's constant."""
        xp = array_api.namespace(self, x)
        numbers, errors = self.features.components(x)
        covariance = self.covariance.astype(x.dtype)
        logits = density(self.means, covariance, self.dof, numbers, errors).log_densities
        logits += (self.log_weights + self.log_priors[:, None])[..., None]
        if self.reads_group:
            has_no_group = self.log_priors[groups] <= IMPOSSIBLE
            is_possible = (xp.arange(len(self.means))[:, None] == groups) | has_no_group
            logits = xp.where(is_possible[:, None], logits, IMPOSSIBLE)
        return array_api.logsumexp(logits, 0).T + self.features.indicators(x) @ self.log_levels.T

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        xp = array_api.namespace(self, x)
        logits = self.log_joint(x, groups)
        # Most posteriors would round to 0 or 1, so long odds are shortened. Their order stays.
        log_odds = (logits - logits.max(1, keepdims=True)) / _EXACT_LOG_ODDS
        return CORNER * array_api.softmax(_SHARPENING * _EXACT_LOG_ODDS * xp.arcsinh(log_odds))

    @property
    def needs_groups(self) -> bool:
        return self.reads_group

    def with_groups(self, reads_group: bool) -> Self:
        return dataclasses.replace(self, reads_group=reads_group)

    def average_row(self, size: int) -> np.ndarray:
        features = self.features
        row = np.zeros(size, np.float32)
        averages = features.origins + features.units * np.sinh(features.means)
        row[features.number_places.astype(int)] = averages
        return row

    def on_host(self, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self._in_chunks(self, x, groups)

    def posteriors_on_host(self, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Returns the [n, k] probabilities of the classes, for any number of rows."""
        return self._in_chunks(lambda *rows: array_api.softmax(self.log_joint(*rows)), x, groups)

    def _in_chunks(self, function: Callable, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Rows with blank numbers go apart, since each of those takes a solve of its own."""
        num_groups, k, d = self.means.shape
        has_blank = np.isnan(x[:, self.features.number_places.astype(int)]).any(1)
        results = np.empty((len(x), k), np.float32)
        for is_taken, size in ((~has_blank, num_groups * k), (has_blank, (num_groups * k + d) * d)):
            rows = np.flatnonzero(is_taken)
            step = np.clip(_VALUES_AT_ONCE // max(size, 1), 16, HOST_ROWS)
            for start in range(0, len(rows), step):
                chunk = rows[start : start + step]
                results[chunk] = function(x[chunk].astype(float), groups[chunk])
        return results
