"""How the mixture reads prepared rows: which entries are categories, and which are skewed."""

import itertools
from typing import Any

import numpy as np
import scipy

from fairjax.fair.core import kmeans
from fairjax.fair.core.sampling import Layout
from fairjax.fair.nets.residual import Reading, dimensions

_FEW_VALUES = 5  # A number with no more is a category.
_HEAP = 0.2  # The share of the rows from which one value is a heap.
_HEAP_VARIANCE = 0.1


def reading_of(x: np.ndarray, layout: Layout, k: int, plain: bool) -> tuple[Reading, np.ndarray]:
    """That of [n, p] rows, and their `em.Sample.grain`. If `plain`, all is linear numbers."""
    p, levels = x.shape[1], list[tuple[Any, ...]]()
    origins, units, is_number = np.zeros(p), np.zeros(p), np.ones(p, bool)
    for place in () if plain else np.flatnonzero(~layout.in_vector):
        values = np.unique(x[:, place])
        is_number[place] = not layout.in_category[place] and len(values) > _FEW_VALUES
        if layout.in_category[place]:
            levels.append((place, 0, np.inf))
        elif is_number[place]:
            origins[place], units[place] = _bend(x[:, place], layout.zeros[place])
        else:
            edges = [-np.inf, *(values[1:] + values[:-1]) / 2, np.inf]
            levels += [(place, *ends) for ends in itertools.pairwise(edges)]
    limits = np.array(levels).reshape(-1, 3).clip(-1e30, 1e30).T
    reading = Reading(origins, units, np.zeros(p), np.zeros((p, 0)), *limits)
    bent = reading.bent(x)
    scales = np.where(units > 0, bent.std(0), 1)
    numbers = ((bent - bent.mean(0)) / scales)[:, is_number]
    d = dimensions(numbers.shape[1], k)
    axes = np.eye(d) if d == numbers.shape[1] else kmeans.principal_axes(numbers, d).T
    axes = np.pad(axes, ((0, 0), (0, d - axes.shape[1])))
    basis = np.zeros((p, d))
    basis[is_number] = axes / scales[is_number, None]
    grain = np.zeros(len(axes))
    own = ~layout.in_vector[is_number]
    grain[own] = [*map(_grain, numbers.T[own])]
    return reading._replace(mean=bent.mean(0), basis=basis), (grain * axes.T) @ axes


def heaped_share(x: np.ndarray, layout: Layout) -> float:
    """The share of the variance in categories, and in numbers of which many rows have one value."""
    is_heaped = np.array(layout.in_category)
    for place in np.flatnonzero(~layout.in_vector & ~is_heaped):
        is_heaped[place] = np.unique(x[:, place], return_counts=True)[1].max() > _HEAP * len(x)
    return float(x.var(0) @ is_heaped / (x.var(0).sum() + 1e-12))


def _bend(values: np.ndarray, zero: float) -> tuple[float, float]:
    """The origin and unit of an arcsinh that makes a number less skewed; or zeros.

    For a positive number it is all but the logarithm, which also makes a common size additive.
    """
    skew, least, low = scipy.stats.skew(values), values.min() - zero, np.quantile(values, 0.01)
    options = [(zero, least / 4, max(skew, 1))] if skew > 0 and least > 1e-4 else []
    if skew > 1 and values.max() > low:
        options.append((low, (np.median(values[values > low]) - low) / 2, skew))
    for origin, unit, most in options:
        if abs(scipy.stats.skew(np.arcsinh((values - origin) / unit))) < most:
            return origin, unit
    return 0.0, 0.0


def _grain(numbers: np.ndarray) -> float:
    """The variance of a number's rounding, by Sheppard's rule; and more if it has heaps."""
    values, counts = np.unique(numbers, return_counts=True)
    step = np.median(np.diff(values)) if len(values) > 1 else 0.0
    return float(max(step**2 / 12, _HEAP_VARIANCE * (counts @ (counts - 1)) / len(numbers) ** 2))
