"""What characterizes each cluster: the features in which it stands out, or some of its pictures."""

import base64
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
from fairjax.schema import kinds
from fairjax.schema.table import Table

_TRAITS, _LEAST_DISTANCE = 4, 0.2
_PICTURES, _THUMBNAIL = 12, 64


class Trait(NamedTuple):
    """One way in which a cluster differs from all rows, by `distance` standard deviations."""

    feature: str
    inside: str
    overall: str
    distance: float


_ByCluster = Iterator[tuple[Any, Trait]]


class Thumbnail(NamedTuple):
    """A picture as a data URI, and the index of its group, or -1."""

    uri: str
    group: int


def traits(frame: pd.DataFrame, clusters: np.ndarray, k: int) -> list[list[Trait] | None]:
    """For each cluster, the typed columns in which it stands out most; None if it has no rows.

    Rows whose cluster is given as -1 are left out, of the figures for all rows too.
    """
    found: list[list[Trait]] = [[] for _ in range(k)]
    frame, clusters = frame[clusters >= 0], clusters[clusters >= 0]
    for name, values in frame.items() if len(frame) else ():
        if (kind := kinds.kind_of(values)) == "vector":  # Its entries have no names to tell.
            continue
        if kind != "category" and values.nunique() <= 2:  # The mean of a flag is a share.
            values, kind = Table.of(values.to_frame("flag")).categories("flag"), "category"
        describe = _category if kind == "category" else _number
        for cluster, trait in describe(str(name), values, kind, clusters):
            if abs(trait.distance) >= _LEAST_DISTANCE:
                found[cluster].append(trait)
    return [
        sorted(own, key=lambda trait: -abs(trait.distance))[:_TRAITS] if size else None
        for own, size in zip(found, np.bincount(clusters, minlength=k), strict=True)
    ]


def _number(name: str, values: pd.Series, kind: str, clusters: np.ndarray) -> _ByCluster:
    def written(value: float) -> str:
        if kind == "date":
            return str(np.datetime64(round(value), "D"))
        return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"

    numbers = pd.Series(kinds.as_floats(values), clusters).dropna()
    numbers = numbers[numbers.groupby(level=0).transform("size") >= LEAST]
    # Where most members have one value, the mean would tell of the few others, or that none is.
    usual, hidden = {}, []
    for cluster, own in numbers.groupby(level=0):
        counts = own.value_counts()
        if len(own) - counts.iloc[0] < min(LEAST, counts.iloc[0]):
            numbers[numbers.index == cluster] = usual[cluster] = counts.index[0]
            hidden += [cluster] * bool(counts.iloc[0] < LEAST)
    numbers = numbers.drop(hidden)
    if numbers.empty:
        return
    # A mean would give away a wild value.
    low, high = sorted((numbers.nsmallest(LEAST).iloc[-1], numbers.nlargest(LEAST).iloc[-1]))
    numbers = numbers.clip(low - (high - low) / 2, high + (high - low) / 2)
    mean, deviation = numbers.mean(), numbers.std() if low < high else np.inf
    for cluster, own in numbers.groupby(level=0).mean().items():
        inside = f"mostly {written(usual[cluster])}" if cluster in usual else written(own)
        yield cluster, Trait(name, inside, written(mean), (own - mean) / deviation)


def _category(name: str, values: pd.Series, kind: str, clusters: np.ndarray) -> _ByCluster:
    """A count within `LEAST` of nobody or of everybody is taken as that, and shown as neither."""
    texts = categories.as_text(values)
    commonest = texts.value_counts().index[:200]
    table = quality.contingency(clusters, commonest.get_indexer(texts) + 1)
    sizes, counts = table.sum(1), table[:, 1:] * (table[:, 1:] >= LEAST)
    counts = np.where((counts > 0) & (sizes[:, None] - counts < LEAST), sizes[:, None], counts)
    totals = counts.sum(0)
    shares, overall = counts / np.maximum(sizes, 1)[:, None], totals / len(texts)
    # The floor keeps a rare value from standing out by a handful of rows.
    distances = (shares - overall) / np.sqrt(np.maximum(overall * (1 - overall), 0.05))
    distances[counts < LEAST] = 0
    for i, level in enumerate(distances.argmax(1)):
        own, total = counts[i, level], totals[level]
        if own >= LEAST:
            inside = "most" if own == sizes[i] else tables.percent(shares[i, level])
            elsewhere = "few more" if total == own else tables.percent(overall[level])
            yield i, Trait(f"{name} = {commonest[level]}", inside, elsewhere, distances[i, level])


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
