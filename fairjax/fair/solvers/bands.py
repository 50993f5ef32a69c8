"""Lets a number earn points by bands, as in credit scorecards, where that does better.

A scorecard's prices go by a linear estimate of the group. Where the group depends on a number in no
straight line, that estimate is poor, and balance then costs more and holds less well for new rows.
"""

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data
from fairjax.fair.prices import with_steps
from fairjax.fair.pytrees import pytree
from fairjax.metrics.ridge import CrossFitted

_ROWS = 1 << 15
_MOST_FEATURES = 600  # With more, the search below would take longer than the fit.
_LEAST_GAIN = 2.0  # Standard errors,
_LEAST_SHARE = 0.03  # and this share of the error that the estimate has removed so far.


@pytree
class Bands:
    """For each step, the [steps] entry of a prepared row that it is in, and its [steps] cut."""

    entries: AnyArray
    cuts: AnyArray

    def extended(self, x: AnyArray) -> AnyArray:
        """Appends to [n, p] filled rows a 0 or a 1 for each step."""
        return with_steps(x, self.entries, self.cuts)


def choose(data: Data) -> Bands | None:
    """Gives bands to each number whose bands lower the estimate's error out of fold.

    Args:
        data: A training set on the host. Its layout has the cuts to choose from.

    Returns:
        The steps of those numbers, or None if there is none.
    """
    if data.layout is None or data.layout.cuts is None:
        return None
    entries, places = np.nonzero(np.isfinite(data.layout.cuts))
    every = Bands(entries.astype(np.int32), data.layout.cuts[entries, places].astype(np.float32))
    width = data.x.shape[1]
    if not len(entries) or width + len(entries) > _MOST_FEATURES:
        return None
    rows = np.random.RandomState(0).permutation(len(data.x))[:_ROWS]
    x = every.extended(array_api.fill_blanks(data.x[rows])).astype(float)
    errors_of = CrossFitted(x, np.eye(len(data.sizes))[data.groups[rows]]).errors

    is_used = np.arange(x.shape[1]) < width
    errors = errors_of(is_used)
    of_guessing = errors_of(np.zeros_like(is_used)).mean()
    for entry in np.unique(entries):
        with_entry = is_used | np.r_[np.zeros(width, bool), entries == entry]
        gains = errors - errors_of(with_entry)
        least_gain = _LEAST_GAIN * gains.std() / np.sqrt(len(gains))
        if gains.mean() > max(least_gain, _LEAST_SHARE * (of_guessing - errors.mean())):
            is_used = with_entry
            errors = errors - gains
    is_chosen = is_used[width:]
    return Bands(every.entries[is_chosen], every.cuts[is_chosen]) if is_chosen.any() else None
