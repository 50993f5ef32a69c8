"""What is reported of a fitted mixture: its likelihood, BIC and entropy, and the groups' shift."""

import math

import numpy as np
import scipy

from fairjax.fair import array_api
from fairjax.fair.data import Data
from fairjax.fair.info import Likelihood
from fairjax.fair.solvers.mixture import em, inputs, model, sample
from fairjax.fair.solvers.mixture.model import Mixture


def are_shifted(mixture: Mixture, data: Data) -> bool:
    """Whether the mixture found large offsets between the groups of its training set."""
    sizes = data.sizes * data.is_known_group
    return bool(sizes.any()) and model.is_large_shift(mixture.means, mixture.covariance, sizes)


def likelihood(mixture: Mixture, data: Data) -> Likelihood:
    """Scores a mixture on the rows that its last steps saw, given their groups.

    The density is of the z-scores of the transformed numbers, and of the categories. Along the axes
    that the mixture does not keep it is normal, so that fits of different k can be compared.

    Args:
        mixture: From `search.fit`.
        data: Its training set, on the host.

    Returns:
        The log-likelihood, the BIC and the entropy.
    """
    k = mixture.means.shape[1]
    rows = inputs.final_rows(data, mixture.features, k)
    scored = sample.of_rows(data, rows, mixture.features)
    fields = mixture.means, mixture.covariance, mixture.log_weights, mixture.log_levels
    state = em.MixtureState(*(array[None].astype(float) for array in fields))
    posteriors, log_joint, _ = em.expect(state, scored, float(mixture.dof))
    by_row = array_api.logsumexp(log_joint[0], -2) + _normalizers(mixture, scored, data)
    log_likelihood = float(np.sum(scored.weights * by_row))
    entropy = np.sum(scored.weights * scipy.special.entr(posteriors[0]).sum(-2)) / len(rows)
    parameters = _count_parameters(mixture, data)
    return Likelihood(
        rows=len(rows),
        parameters=parameters,
        # Rounded, since they are sums over people and a page shows them.
        log_likelihood=round(log_likelihood),
        bic=round(parameters * math.log(len(rows)) - 2 * log_likelihood),
        entropy=round(float(1 - entropy / math.log(k)), 3),
    )


def _normalizers(mixture: Mixture, scored: sample.Sample, data: Data) -> np.ndarray:
    """[b, m] the terms of each row's log-density that are the same for every class."""
    features = mixture.features
    d = features.basis.shape[1]
    dof = float(mixture.dof)
    covariance = mixture.covariance.astype(float)
    x = data.x[scored.rows]
    known = np.sum(~np.isnan(x[..., features.number_places.astype(int)]), -1)
    dimensions = np.minimum(known, d)
    if scored.errors is None:
        log_volume = np.linalg.slogdet(covariance)[1]
    else:  # The second determinant takes out the directions in which a row has no value.
        with_errors = covariance + scored.errors
        relative_errors = np.eye(d) + scored.errors / features.residual_variance
        log_volume = np.linalg.slogdet(with_errors)[1] - np.linalg.slogdet(relative_errors)[1]
        log_volume -= (d - dimensions) * np.log(features.residual_variance)
    gammas = scipy.special.gammaln((dof + dimensions) / 2) - scipy.special.gammaln(dof / 2)
    of_the_rest = (known - dimensions) * (np.log(2 * np.pi * features.residual_variance) + 1)
    return gammas - (dimensions * np.log(dof * np.pi) + log_volume + of_the_rest) / 2


def _count_parameters(mixture: Mixture, data: Data) -> int:
    """Random effects are not counted, as in a mixed model's BIC."""
    q, d = mixture.features.basis.shape
    k, levels = mixture.log_levels.shape
    groups = int(np.count_nonzero(data.sizes * data.is_known_group))
    places = mixture.features.level_places.astype(int)
    categories = len(np.unique(data.layout.columns[places])) if data.layout else 0
    of_numbers = (k + groups - 1) * d + d * (d + 1) // 2 + (q - d) * d
    return of_numbers + k * (levels - categories) + groups * (k - 1)
