"""What a publication's noisy figures allow one to say: is it mostly noise, and is it balanced?"""

import math
from typing import Any

import numpy as np
import scipy

from fairjax.segments import measurement
from fairjax.segments.api import Publication
from fairjax.segments.measurement import MARGIN
from fairjax.segments.reading import STEPS

_DRAWS = 2000  # Simulations of the noise, for the lower end of the ratio's interval.
_MOST_WITHOUT_GROUP = 0.05  # A greater share of rows without a group bars a Pass.


def findings(publication: Publication) -> dict[str, Any]:
    """Judges a publication from its noisy figures alone.

    Args:
        publication: The released segments.

    Returns:
        The content of verdict.json: whether noise prevails, the sizes and counts with their 95%
        margins, and the four-fifths verdict, whose entries are None if there are no groups.
    """
    released = publication.released
    group_names = publication.public.group_names
    deviation = float(released.count_deviation)
    size_margin = MARGIN * deviation * np.sqrt(len(group_names) + 1)
    are_sizes_lost = np.median(publication.sizes) < 2 * size_margin
    # The margins are half a row wider, since the figures are rounded.
    figures = {
        "is_mostly_noise": bool(are_sizes_lost or _are_profiles_lost(publication)),
        "sizes": np.rint(publication.sizes).astype(int).tolist(),
        "size_margin": math.ceil(size_margin + 0.5),
        "sensitive": [field.name for field in publication.public.groups],
        "groups": group_names,
        "counts": np.rint(released.counts[:, :-1]).astype(int).tolist(),
        "count_margin": math.ceil(MARGIN * deviation + 0.5),
        "min_ratio": publication.min_ratio,
    }
    if not group_names:
        return figures | dict.fromkeys(("four_fifths", "selection_ratio", "interval"))
    return figures | _four_fifths(released.counts, deviation, publication.min_ratio)


def _are_profiles_lost(publication: Publication) -> bool:
    """Whether the noise in a typical row's segment's means exceeds how far segments lie apart.

    Both are mean squared distances, in standardized numbers and levels' shares. The noise is the
    one behind the margins of profiles.csv, which grows with the width of a number's bounds.
    """
    public = publication.public
    released = publication.released
    weights = publication.sizes + 1e-9
    margins = measurement.means(released.measured, public).margins[:-1]
    column_scales = np.ones(margins.shape[1])
    ranges = np.ptp(public.bounds, axis=1)
    column_scales[: len(ranges)] = ranges * released.scales.deviations / STEPS
    noise = np.average(np.square(margins / MARGIN / column_scales), axis=0, weights=weights)
    # A column can lose no more than its own variance, or one loose bound would condemn them all.
    noise = np.minimum(noise, 1)
    squared_distances = np.square(released.centers - released.scales.mean).sum(1)
    return bool(noise.sum() > np.average(squared_distances, weights=weights))


def _four_fifths(counts: Any, deviation: float, min_ratio: float) -> dict[str, Any]:
    """Judges [k, groups + 1] noisy counts by the four-fifths rule.

    They pass if the rows' own ratio reaches `min_ratio` whatever the noise was, at 95%. They fail
    if a pair of groups misses it by more than noise and chance explain. A group that is lost in
    the noise bars a Pass, and so do many rows without a group.
    """
    cells = counts[:, :-1].astype(float)
    ratio = _selection_ratio(cells)
    draws = cells + np.random.default_rng(0).normal(0, deviation, (_DRAWS, *cells.shape))
    low = min(np.quantile(_selection_ratio(draws), 0.05), ratio)

    # Each cell's margin covers noise and sampling, with Bonferroni's correction over all cells.
    z_score = -scipy.special.ndtri(0.025 / cells.size)
    cell_margins = z_score * np.sqrt(deviation**2 + np.abs(cells))
    totals = cells.sum(0)
    total_margin = 2 * deviation * np.sqrt(len(cells))
    highest_rates = (cells + cell_margins) / np.maximum(totals - total_margin, 1)
    lowest_rates = (cells - cell_margins) / np.maximum(totals + total_margin, 1)
    best_ratios = highest_rates.min(1) / np.maximum(lowest_rates.max(1), 1e-12)
    high = float(np.clip(best_ratios, ratio, 1).min())

    lacks_groups = counts[:, -1].sum() > _MOST_WITHOUT_GROUP * counts.sum() + total_margin
    if high < min_ratio:
        verdict = "fail"
    elif low >= min_ratio and not lacks_groups:
        verdict = "pass"
    else:
        verdict = "unclear"
    return {"four_fifths": verdict, "selection_ratio": float(ratio), "interval": [float(low), high]}


def _selection_ratio(cells: np.ndarray) -> np.ndarray:
    """The worst segment's ratio of two groups' rates of joining it, for [..., k, groups] counts."""
    rates = np.maximum(cells, 1e-9) / np.maximum(cells.sum(-2, keepdims=True), 1)
    return (rates.min(-1) / rates.max(-1)).min(-1)


def headline(verdict: dict[str, Any]) -> list[str]:
    """Says what a reader must know first.

    Args:
        verdict: From `findings`.

    Returns:
        A warning if noise prevails, and the four-fifths verdict if there are groups.
    """
    sentences = []
    if verdict["is_mostly_noise"]:
        sentences.append(
            "This ε is too small for this table: the segments' figures are mostly noise, and mean "
            "little. A release needs more rows, tighter bounds, fewer columns or segments, or a "
            "larger ε."
        )
    if verdict["four_fifths"]:
        low, high = verdict["interval"]
        sentences.append(
            f"Four-fifths rule by {' and '.join(verdict['sensitive'])}: "
            f"{verdict['four_fifths'].capitalize()}. From noisy counts, the selection ratio is "
            f"{verdict['selection_ratio']:.2f} ({low:.2f} to {high:.2f}), and the rule asks for "
            f"{verdict['min_ratio']:g}."
        )
    return sentences
