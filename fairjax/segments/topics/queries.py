"""Every question that is put to the rows' vectors. Each answer is a sum of whole numbers.

A row is a vector of whole numbers whose length is at most `LENGTH`. Its part of an answer depends
on that row and on public arguments alone. Products are taken in float64, for speed, but only of
whole numbers whose sums stay under 2⁵³. So they are exact, in whatever order they are added.

A query returns its answer and its sensitivity, the L2 norm of the largest part that a row can have.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

LENGTH = 1 << 12
COUNT_SHARE = 0.4  # What a row adds to a count that is released beside sums, over its length.
MOST_WIDTH = 4096

# Weights of the diagonal and of the other entries of a symmetric matrix. 7² < 2 × 5².
DIAGONAL = 5
OFF_DIAGONAL = 7

_CHUNK = 1 << 13  # Rows.
_FINE = 1 << 19  # The largest entry of a vector that is not yet scaled to its length.


class Query(NamedTuple):
    """The true answer as int64, and the most that one row changes it by, in L2 norm."""

    total: np.ndarray
    sensitivity: float


def on_sphere(vectors: np.ndarray) -> np.ndarray:
    """Scales each of [n, d] finite vectors to whole numbers, of a length just under `LENGTH`."""

    def scaled(chunk: np.ndarray) -> np.ndarray:
        largest = np.abs(chunk).max(1, keepdims=True)
        fine = np.rint(_FINE * (chunk / np.where(largest > 0, largest, 1)))
        return _scaled(fine, LENGTH)

    return _mapped(scaled, vectors)


def centered(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Takes a public [d] mean off the rows, and scales them to their length again."""
    return _mapped(lambda chunk: on_sphere(chunk - _whole(mean)), rows)


def projected(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Projects the rows onto public [d, m] axes, and scales them to their length again."""
    return _mapped(lambda chunk: on_sphere(chunk @ _whole(axes)), rows)


def nearest(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Gives [n] the nearest of public [k, d] unit vectors to each row. It is as private as they."""
    return _mapped(lambda chunk: (chunk @ _whole(directions).T).argmax(1), rows)


def sums(rows: np.ndarray, clusters: np.ndarray, origins: np.ndarray, radius: int) -> Query:
    """Sums each cluster's offsets from its origin, and counts its rows.

    Args:
        rows: [n, d] from `on_sphere`.
        clusters: [n] their clusters.
        origins: [k, d] public points, in units of a row's length.
        radius: A longer offset is shortened to this.

    Returns:
        [k, d + 1] totals, whose last column has `vote(radius)` for each row.
    """
    k, width = origins.shape
    total = np.zeros((k, width + 1), np.int64)
    for chunk, of_chunk in zip(_chunks(rows), _chunks(clusters), strict=True):
        places = of_chunk.astype(int)
        offsets = _scaled(chunk - _whole(origins)[places], radius, least_length=radius)
        parts = np.c_[offsets, np.full(len(chunk), vote(radius))]
        total += (sparse.eye_array(k, format="csr")[places].T @ parts).astype(np.int64)
    return Query(total, math.ceil(math.hypot(radius, vote(radius))))


def vote(radius: int) -> int:
    """What a row adds to its cluster's count in `sums`."""
    return int(COUNT_SHARE * radius)


def counts(clusters: np.ndarray, k: int) -> Query:
    """Counts each cluster's rows."""
    return Query(np.bincount(clusters, minlength=k), 1)


def second_moments(rows: np.ndarray) -> Query:
    """Sums the upper triangles of the rows' outer products, with the two weights.

    A row x has a part of squared norm 5² Σ xᵢ⁴ + 7² Σ_{i<j} xᵢ² xⱼ² ≤ 5² |x|⁴.
    """
    width = rows.shape[1]
    total = np.zeros((width, width), np.int64)
    for chunk in _chunks(rows):
        total += (chunk.T @ chunk).astype(np.int64)
    total *= np.where(np.eye(width, dtype=bool), DIAGONAL, OFF_DIAGONAL)
    return Query(total[np.triu_indices(width)], DIAGONAL * LENGTH**2)


def _scaled(whole: np.ndarray, length: int, least_length: int = 0) -> np.ndarray:
    """Rows of whole numbers times `length` over their own, or over `least_length` if that is more.

    The sum of squares is exact, its bound lies above its root however that is rounded, and each
    entry is rounded toward zero. So no row ends up longer than `length`.
    """
    bounds = np.floor(np.sqrt(np.square(whole).sum(1, keepdims=True))) + 2
    return np.sign(whole) * np.floor(np.abs(whole) * length / np.maximum(bounds, least_length))


def _whole(public: np.ndarray) -> np.ndarray:
    """Entries from -1 to 1 as whole numbers up to `LENGTH`, whatever the noise has made of them."""
    return np.rint(LENGTH * np.nan_to_num(public.astype(float)).clip(-1, 1))


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK].astype(float) for start in range(0, len(rows), _CHUNK))


def _mapped(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.concatenate([function(chunk).astype(np.int16) for chunk in _chunks(rows)])
