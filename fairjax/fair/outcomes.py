"""Whether a model's prices met their demands on the rows that it was fitted on."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fairjax import columns
from fairjax.fair.pricing import prices
from fairjax.metrics import categories

_LEAST_SURE = 2.0  # Standard errors between parity and the ratio, below which chance decides.


class Outcome(NamedTuple):
    """What a search for balance came to, on the rows that were fitted.

    Attributes:
        reached: Whether the ratio is `min_ratio` or more, and no cluster is too small.
        ratio: The selection ratio, among the groups that are large enough to be balanced.
        price: The k-means cost over that of plain k-means.
        warnings: What its user must know, in sentences.
    """

    reached: bool
    ratio: float
    price: float
    warnings: tuple[str, ...]


def of_balance(
    pricing: Mapping[str, Any], config: Mapping[str, Any], names: tuple[Any, ...]
) -> Outcome:
    """That of a model with these prices, settings and groups."""
    counts, price = np.asarray(pricing["counts"]), float(pricing["cost"])
    wanted, k, sizes, members = config["min_ratio"], len(counts), counts.sum(0), counts.sum(1)
    large, unknown = np.asarray(prices.counted(sizes, k)), categories.are_missing([*names])
    judged = large & ~unknown if np.sum(large & ~unknown) > 1 else large
    rates = counts[:, judged] / sizes[judged]
    ratio = float(np.min(rates.min(1) / np.maximum(rates.max(1), 1e-12)))
    reached = bool(ratio >= wanted - 1e-6 and members.min() >= max(config["min_size"], 1))

    said = too_small(pricing, max(config["min_size"], 1))
    if ratio < wanted - 1e-6:
        other = "" if config["use_group"] else "--use-group, "
        said.append(
            f"The ratio {wanted:g} was not reached. The best that was found is "
            f"{math.floor(100 * ratio) / 100:.2f} on the fitted rows, at {price:.2f} times the "
            f"cost of k-means. Try {other}a smaller --k or other --features."
        )
    elif reached and 0 < wanted < 1:
        said += _unsure(members, sizes[judged], wanted)
    if left := [name for name, is_left in zip(names, ~large & ~unknown, strict=True) if is_left]:
        said.append(f"Too small to be balanced over {k} clusters: {columns.listed(left)}.")
    return Outcome(reached, ratio, price, tuple(said))


def too_small(pricing: Mapping[str, Any], min_size: int) -> list[str]:
    """A sentence if a cluster has fewer rows than it should, and else none."""
    if not (short := np.sum(np.sum(pricing["counts"], axis=1) < min_size)):
        return []
    return [
        f"{short} cluster(s) stayed under {min_size} row(s), as can happen where many rows are "
        "alike. Try a smaller --k or --min-size."
    ]


def _unsure(members: np.ndarray, sizes: np.ndarray, ratio: float) -> list[str]:
    """Even at exact parity, a small cluster's ratio among new people is a matter of chance."""
    one_error = np.sum(members.sum() / np.sort(sizes)[:2]) / math.log(ratio) ** 2
    if not len(small := np.flatnonzero(members < _LEAST_SURE**2 * one_error)):
        return []
    needed = 10 * math.ceil(prices.SURE**2 * one_error / 10)
    remedy = (
        f"--min-size {needed} makes that unlikely, at a higher cost"
        if needed * len(members) <= members.sum()
        else "More rows, a smaller --k or a larger --min-size would help"
    )
    return [
        f"Cluster(s) {', '.join(map(str, small))} hold so few rows of some group that new people "
        f"may miss the ratio by chance. {remedy}."
    ]
