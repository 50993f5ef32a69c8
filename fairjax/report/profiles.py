"""What characterizes each cluster: the features in which it stands out, or some of its pictures."""

import base64
import functools
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from fairjax.images import unit_pixels
from fairjax.metrics import categories, quality
from fairjax.report import tables
from fairjax.report.disclosure import LEAST
from fairjax.schema.cells import Cells
from fairjax.schema.fields import Field
from fairjax.schema.values import as_floats, kind_of, read

_TRAITS, _LEAST_DISTANCE = 4, 0.2
_ALIKE, _COMPARED_ROWS = 0.7, 5000  # The rank correlation from which two traits say the same.
_PICTURES, _THUMBNAIL = 12, 64


class Trait(NamedTuple):
    """One way in which a cluster differs from all rows, by `distance` standard deviations."""

    column: str
    level: str | None
    inside: str
    overall: str
    distance: float

    @property
    def feature(self) -> str:
        return self.column if self.level is None else f"{self.column} = {self.level}"

    @property
    def strength(self) -> float:
        """A level tells of a cluster only by being common in it."""
        return abs(self.distance) if self.level is None else self.distance


class Move(NamedTuple):
    """The members that prices have put in a cluster.

    Attributes:
        rows: How many, or None for a few.
        share: Of the cluster.
        sources: The clusters that they are nearest to, each with their number.
        traits: How they differ from the other members, whose figure is `overall`.
    """

    rows: int | None
    share: float
    sources: list[tuple[int, int]]
    traits: list[Trait]


_ByCluster = Iterator[tuple[Any, Trait]]


class Thumbnail(NamedTuple):
    """A picture as a data URI, and the index of its group, or -1."""

    uri: str
    group: int


def every_trait(
    frame: pd.DataFrame, clusters: np.ndarray, k: int, weights: np.ndarray
) -> list[list[Trait]]:
    """For each cluster, every number of a typed table and every level that enough members have.

    Rows whose cluster is given as -1 are left out, of the figures for all rows too.
    """
    found: list[list[Trait]] = [[] for _ in range(k)]
    kept = (clusters >= 0) & (weights > 1e-3)
    frame, clusters, weights = frame[kept], clusters[kept], weights[kept]
    for name, values in frame.items() if len(frame) else ():
        if kind_of(values) != "vector":  # Its entries have no names to tell.
            values = _as_shown(values)
            describe = _category if kind_of(values) == "category" else _number
            for cluster, trait in describe(str(name), values, clusters, weights):
                found[cluster].append(trait)
    return found


def strongest(
    every: list[list[Trait]], frame: pd.DataFrame, clusters: np.ndarray
) -> list[list[Trait] | None]:
    """Of `every_trait`, those in which each cluster stands out most; None if it has no rows."""
    return [
        _telling(own, frame) if cluster in clusters else None for cluster, own in enumerate(every)
    ]


def _as_shown(values: pd.Series) -> pd.Series:
    """The mean of a flag is a share, so it is a category."""
    is_flag = kind_of(values) != "category" and values.nunique() <= 2
    return (
        read(Cells(values), Field("flag", kind="category", missing=())).values
        if is_flag
        else values
    )


def _telling(found: list[Trait], frame: pd.DataFrame) -> list[Trait]:
    """The strongest, of which no two are of one column or say nearly the same."""
    chosen: dict[Trait, pd.Series] = {}
    sample = frame.iloc[:: len(frame) // _COMPARED_ROWS + 1]
    for trait in sorted(found, key=lambda own: -own.strength):
        if trait.strength < _LEAST_DISTANCE or len(chosen) == _TRAITS:
            break
        values = _as_shown(sample[trait.column])
        if kind_of(values) == "category":
            values = (categories.as_text(values) == trait.level).astype(float)
        ranks = pd.Series(as_floats(values)).rank()
        with np.errstate(all="ignore"):
            is_alike = any(abs(ranks.corr(other)) > _ALIKE for other in chosen.values())
        if not is_alike and all(own.column != trait.column for own in chosen):
            chosen[trait] = ranks
    return [*chosen]


def name_of(found: list[Trait] | None) -> str:
    """A short name for a cluster with these traits."""
    words = (
        own.feature
        if own.level is not None
        else f"{'high' if own.distance > 0 else 'low'} {own.column}"
        for own in (found or ())[:2]
    )
    return ", ".join(words) or ("" if found is None else "near the average")


def moves(
    frame: pd.DataFrame, clusters: np.ndarray, nearest: np.ndarray, k: int, weights: np.ndarray
) -> list[Move | None]:
    """For each cluster, its members that are `nearest` to another; None if it has no rows."""
    found: list[Move | None] = []
    for cluster in range(k):
        is_member = clusters == cluster
        is_moved = is_member & (nearest != cluster)
        moved, others = is_moved.sum(), is_member.sum() - is_moved.sum()
        if min(moved, others) < LEAST:
            found.append(Move(None, float(moved > others), [], []) if is_member.any() else None)
            continue
        counts = pd.Series(nearest[is_moved]).value_counts()
        sides = np.where(is_member, ~is_moved, -1)
        theirs, rest = every_trait(frame, sides, 2, weights)
        figures = {own[:2]: own.inside for own in rest}
        apart = [own._replace(distance=own.distance * (1 + moved / others)) for own in theirs]
        differences = [
            own._replace(overall=figures.get(own[:2], "few")) for own in _telling(apart, frame)
        ]
        share = weights[is_moved].sum() / weights[is_member].sum()
        found.append(
            Move(int(moved), share, [*counts[counts >= LEAST].items()][:3], differences[:3])
        )
    return found


def _number(name: str, values: pd.Series, clusters: np.ndarray, weights: np.ndarray) -> _ByCluster:
    written = functools.partial(tables.amount, kind=kind_of(values))

    numbers, usual = as_floats(values).copy(), {}
    for cluster, rows in pd.Series(numbers).groupby(clusters).indices.items():
        counts = pd.Series(numbers[rows]).value_counts()
        # Where most members have one value, the mean would tell of the few others, or that none is.
        is_uniform = len(counts) and counts.sum() - counts.iloc[0] < min(LEAST, counts.iloc[0])
        if (counts.iloc[0] if is_uniform else counts.sum()) < LEAST:
            numbers[rows] = np.nan
        elif is_uniform:
            numbers[rows] = usual[cluster] = counts.index[0]
    known = ~np.isnan(numbers)
    numbers, clusters, weights = numbers[known], clusters[known], weights[known]
    if not known.any():
        return
    # A mean would give away an outlier.
    low, high = sorted(np.sort(numbers)[[LEAST - 1, -LEAST]])
    numbers = numbers.clip(low - (high - low) / 2, high + (high - low) / 2)
    mean = np.average(numbers, weights=weights)
    deviation = np.average((numbers - mean) ** 2, weights=weights) ** 0.5 if low < high else np.inf
    for cluster in np.unique(clusters):
        own = np.average(numbers[clusters == cluster], weights=weights[clusters == cluster])
        inside = f"mostly {written(usual[cluster])}" if cluster in usual else written(own)
        yield cluster, Trait(name, None, inside, written(mean), (own - mean) / deviation)


def _category(
    name: str, values: pd.Series, clusters: np.ndarray, weights: np.ndarray
) -> _ByCluster:
    """A count within `LEAST` of nobody or of everybody is taken as that, and shown as neither."""
    texts = categories.as_text(values)
    commonest = texts.value_counts().index[:200]
    rows, mass = (
        quality.contingency(clusters, commonest.get_indexer(texts) + 1, own)
        for own in (None, weights)
    )
    sizes, is_some = mass.sum(1, keepdims=True), rows[:, 1:] >= LEAST
    is_all = is_some & (rows.sum(1, keepdims=True) - rows[:, 1:] < LEAST)
    mass = np.where(is_all, sizes, mass[:, 1:] * is_some)
    shares, overall = mass / np.maximum(sizes, 1e-30), mass.sum(0) / sizes.sum()
    # The floor keeps a rare value from standing out by a handful of rows.
    distances = is_some * (shares - overall) / np.sqrt(np.maximum(overall * (1 - overall), 0.05))
    for i, level in np.argwhere(is_some):
        inside = "most" if is_all[i, level] else tables.percent(shares[i, level])
        elsewhere = tables.percent(overall[level]) if is_some[:, level].sum() > 1 else "few more"
        yield i, Trait(name, commonest[level], inside, elsewhere, distances[i, level])


def thumbnails(
    images: Any, clusters: np.ndarray, groups: np.ndarray, confidence: np.ndarray, k: int
) -> list[list[Thumbnail]]:
    """Each cluster's members, from every group alike, spread from the most to the least sure.

    A cluster of -1 leaves a row out, and a group of -1 is one that may not be told.
    """
    found: list[list[Thumbnail]] = [[] for _ in range(k)]
    for cluster in np.unique(clusters[clusters >= 0]):
        members = np.flatnonzero(clusters == cluster)
        members = members[np.argsort(-confidence[members], kind="stable")]
        cells = [members[groups[members] == group] for group in np.unique(groups[members])]
        rows = []
        for cell in cells[:_PICTURES]:
            count = min(max(_PICTURES // len(cells), 1), len(cell))
            rows += cell[(2 * np.arange(count) + 1) * len(cell) // (2 * count)].tolist()
        pixels = unit_pixels(images[np.array(rows)])
        found[cluster] = [
            Thumbnail(_uri(p), int(groups[row])) for p, row in zip(pixels, rows, strict=True)
        ]
    return found


def _uri(pixels: np.ndarray) -> str:
    array = np.round(255 * pixels.clip(0, 1)).astype(np.uint8)
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
