"""Estimates the groups that are missing or wrong, before a network is trained on them.

A network that normalizes each group apart is thrown by a row in the wrong group, and a missing
group is no group to align. A ridge regression therefore estimates each row's group from its
features, out of fold. A missing group is drawn from that estimate.

A given group is overruled only where the features tell the groups apart almost without error, and
the given groups depart from them as if at random. That is so for the source of a picture, and not
for most traits of people, whose given groups then stand.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fairjax.errors import note
from fairjax.fair.inputs.rows import Rows
from fairjax.metrics import categories
from fairjax.schema import columns

Read = Callable[[np.ndarray], np.ndarray]  # From [m] row numbers to their [m, p] features.

_FITTED_ROWS = 4096
_LEAST_ROWS = 50
_ROWS_AT_ONCE = 4096
_FOLDS = 5
_RIDGES = np.logspace(-4, 1, 6)  # Times the features' total sum of squares.
_REFITS = 2
_SURE = 0.99  # The mean probability of the estimated group, in a split without error.
_LEAST_WRONG = 0.01  # A smaller share of wrong groups does no harm, and may be our own error.
_MOST_WRONG = 0.8  # Times the share that would be wrong by guessing.
_MOST_SKILL = 3.0  # Standard errors.


class _Estimate(NamedTuple):
    """A classifier of the groups.

    Attributes:
        regression: From features to a score for each group.
        calibration: From scores to probabilities. It was fitted on the out-of-fold scores.
        scores: [m, groups] out-of-fold scores of the rows that it was fitted on.
    """

    regression: Any
    calibration: Any
    scores: np.ndarray

    @property
    def out_of_fold(self) -> np.ndarray:
        """[m, groups] probabilities of the rows that it was fitted on."""
        return self.calibration.predict_proba(self.scores[:, 1:])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.calibration.predict_proba(self.regression.predict(x)[:, 1:])


def estimated(rows: Rows, read: Read, fills: bool, corrects: bool) -> Rows:
    """Gives each row the group that it is trained in.

    Args:
        rows: The training rows, with the groups that were given.
        read: Gives the features of some rows.
        fills: Whether a missing group is estimated.
        corrects: Whether a given group may be overruled.

    Returns:
        The same rows with the estimated groups, and without the names of missing ones.
    """
    is_group = rows.is_known_group | (not fills)
    num_groups = int(is_group.sum())
    given = np.where(is_group, np.cumsum(is_group) - 1, -1)[rows.groups]
    fitted = _rows_to_fit(given)
    if num_groups < 2 or (is_group.all() and (not corrects or len(fitted) < _LEAST_ROWS)):
        return rows
    x = read(fitted)
    estimate = _fit(x, given[fitted], num_groups)
    wrong_share = 0.0
    if corrects and (split := _clean_split(x, given[fitted], estimate)):
        estimate, wrong_share = split
    if is_group.all() and not wrong_share:
        return rows

    open_rows = np.flatnonzero((given < 0) | bool(wrong_share))
    parts = np.split(open_rows, range(_ROWS_AT_ONCE, len(open_rows), _ROWS_AT_ONCE))
    probs = np.concatenate([estimate(read(part)) for part in parts])
    is_missing = given[open_rows] < 0
    likelihoods = _chances_of_names(rows, is_group, wrong_share)[rows.groups[open_rows]]
    posteriors = (probs + 1e-12) * likelihoods
    groups = given.copy()
    groups[open_rows] = np.where(is_missing, categories.drawn(posteriors), posteriors.argmax(1))
    if changed := np.count_nonzero((groups != given) & (given >= 0)):
        note(
            f"The features tell the groups apart almost without error, and contradict the given "
            f"group of {changed:,} row(s). Those are trained in the group that they look like. Set "
            "config.correct_groups=False to keep them as given."
        )
    if len(np.unique(groups)) < num_groups:
        return rows
    return dataclasses.replace(
        rows,
        groups=groups.astype(np.int32),
        group_names=tuple(np.array(rows.group_names, object)[is_group]),
        attribute_values=rows.attribute_values[is_group],
        stand_in=rows.stand_in and int(is_group[: rows.stand_in].sum()),
    )


def _rows_to_fit(given: np.ndarray) -> np.ndarray:
    """A random sample of the rows that have a group, with a few of every group in it."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(given >= 0))
    firsts = (shuffled[given[shuffled] == group][:_FOLDS] for group in range(given.max() + 1))
    return np.unique(np.concatenate([shuffled[:_FITTED_ROWS], *firsts]))


def _fit(x: np.ndarray, groups: np.ndarray, num_groups: int) -> _Estimate:
    from sklearn import discriminant_analysis, linear_model, model_selection

    targets = np.eye(num_groups)[groups]
    ridges = _RIDGES * (len(x) * x.var(0).sum() + 1e-12)
    regression = linear_model.RidgeCV(ridges).fit(x, targets)
    folds = model_selection.KFold(min(_FOLDS, len(x)), shuffle=True, random_state=0)
    ridge = linear_model.Ridge(regression.alpha_)
    scores = model_selection.cross_val_predict(ridge, x, targets, cv=folds)
    # The scores sum to one, so the first adds nothing.
    calibration = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", shrinkage=1e-3)
    return _Estimate(regression, calibration.fit(scores[:, 1:], groups), scores)


def _clean_split(
    x: np.ndarray, given: np.ndarray, of_given: _Estimate
) -> tuple[_Estimate, float] | None:
    """The classifier of the true groups and the share of wrong ones, if there is such a split."""
    num_groups = of_given.scores.shape[1]
    estimate = of_given
    for _ in range(_REFITS):
        split = estimate.out_of_fold.argmax(1)
        has_every_group = np.bincount(split, minlength=num_groups).min() >= _FOLDS
        if not has_every_group or np.mean(split != given) < _LEAST_WRONG:
            return None
        estimate = _fit(x, split, num_groups)
    probs = estimate.out_of_fold
    split = probs.argmax(1)
    wrong_share = float(np.mean(split != given))
    is_clean = probs.max(1).mean() >= _SURE
    is_telling = _LEAST_WRONG <= wrong_share <= _MOST_WRONG * (1 - 1 / num_groups)
    is_random = _skill_within(split, of_given.scores, np.eye(num_groups)[given]) < _MOST_SKILL
    return (estimate, wrong_share) if is_clean and is_telling and is_random else None


def _skill_within(split: np.ndarray, scores: np.ndarray, targets: np.ndarray) -> float:
    """How well scores predict the targets within the parts of a split, in standard errors."""
    members = np.eye(scores.shape[1])[split]
    projection = np.linalg.pinv(members)
    residual_scores = scores - members @ (projection @ scores)
    residual_targets = targets - members @ (projection @ targets)
    products = np.sum(residual_scores * residual_targets, axis=1)
    return float(products.sum() / (np.linalg.norm(products) + 1e-12))


def _chances_of_names(rows: Rows, is_group: np.ndarray, wrong_share: float) -> np.ndarray:
    """[names, groups] the chance that a row of each group was given under each name.

    A name such as "f & missing" fits only the groups that have the values that it does give.
    """
    num_groups = is_group.sum()
    chances = np.full((len(is_group), num_groups), wrong_share / (num_groups - 1))
    chances[is_group, np.arange(num_groups)] = 1 - wrong_share
    values = [str(name).split(" & ") for name in rows.group_names]
    for name in np.flatnonzero(~is_group):
        chances[name] = [
            all(ours in (theirs, columns.MISSING) for ours, theirs in zip(*pair, strict=False))
            for pair in ((values[name], values[group]) for group in np.flatnonzero(is_group))
        ]
    return chances + 1e-12
