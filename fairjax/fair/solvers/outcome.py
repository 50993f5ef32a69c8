"""Which demands on balance and size a rule meets on its training rows, in figures and sentences."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.errors import listing
from fairjax.fair.info import Outcome
from fairjax.fair.solvers import multipliers

_LEAST_SURE = 2.0  # Standard errors between parity and the ratio, below which chance decides.


def of_balance(
    counts: np.ndarray,
    price: float,
    attributes: np.ndarray,
    config: Mapping[str, Any],
    group_names: tuple[Any, ...],
) -> Outcome:
    """Judges a search for balance.

    Args:
        counts: [k, groups] the weight of each group's rows in each cluster.
        price: The k-means cost over the cost of plain k-means.
        attributes: [groups, attributes, values], as in `Data`.
        config: The settings of the search.
        group_names: The name of each group index.

    Returns:
        The selection ratio that was reached, and what the user must know.
    """
    wanted = config["min_ratio"]
    min_size = max(config["min_size"], 1)
    members = counts.sum(1)
    cells = multipliers.by_attribute(counts, attributes)
    sizes = cells.sum(0)
    is_judged = multipliers.are_balanced(sizes, len(counts))
    rates = cells / np.maximum(sizes, 1e-12)
    lowest = rates.min(2, where=is_judged, initial=1)
    ratio = float(np.min(lowest / rates.max(2, where=is_judged, initial=1e-12)))
    reached = bool(ratio >= wanted - 1e-6 and members.min() >= min_size)

    warnings = too_small(members, min_size)
    if ratio < wanted - 1e-6:
        warnings.append(_not_reached(ratio, price, config))
    elif reached and 0 < wanted < 1:
        warnings += _left_to_chance(members, np.where(is_judged, sizes, np.inf), wanted)
    unbalanced: list[str] = []
    for attribute, value in np.argwhere(~is_judged & attributes.any(0)):
        name = group_names[attributes[:, attribute, value].argmax()]
        is_separate = attributes.shape[1] > 1
        unbalanced += str(name).split(" & ")[attribute:][:1] if is_separate else [name]
    if unbalanced:
        warnings.append(
            f"Too small to be balanced over {len(counts)} clusters: {listing(unbalanced)}."
        )
    return Outcome(reached, ratio, price, tuple(warnings))


def too_small(sizes: np.ndarray, min_size: int) -> list[str]:
    """Returns a sentence if any of the [k] clusters' sizes is under `min_size`, and else none."""
    if not (short := np.sum(sizes < min_size)):
        return []
    return [
        f"{short} cluster(s) stayed under {min_size} row(s), as can happen where many rows are "
        "alike. Try a smaller --k or --min-size."
    ]


def _not_reached(ratio: float, price: float, config: Mapping[str, Any]) -> str:
    remedies = ""
    if not config["use_group"]:
        remedies = "--use-group, "
        if config.get("rule") == "scorecard":
            remedies += "--config.rule=networks, "
    return (
        f"The ratio {config['min_ratio']:g} was not reached. The best that was found is "
        f"{math.floor(100 * ratio) / 100:.2f} on the fitted rows, at {price:.2f} times the "
        f"cost of k-means. Try {remedies}a smaller --k or other --features."
    )


def _left_to_chance(members: np.ndarray, sizes: np.ndarray, ratio: float) -> list[str]:
    """Even at exact parity, a small cluster's ratio among new people is a matter of chance."""
    # The size at which the ratio lies one standard error from parity.
    one_error = np.sum(members.sum() / np.sort(sizes)[:, :2], 1).max() / math.log(ratio) ** 2
    small = np.flatnonzero(members < _LEAST_SURE**2 * one_error)
    if not len(small):
        return []
    needed = 10 * math.ceil(multipliers.SURE**2 * one_error / 10)
    remedy = (
        f"--min-size {needed} makes that unlikely, at a higher cost"
        if needed * len(members) <= members.sum()
        else "More rows, a smaller --k or a larger --min-size would help"
    )
    return [
        f"Cluster(s) {', '.join(map(str, small))} hold so few rows of some group that new people "
        f"may miss the ratio by chance. {remedy}."
    ]
