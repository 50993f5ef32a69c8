"""What characterizes each cluster: the features in which it stands out, or some of its pictures."""

import base64
import functools
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from fairjax.images.pixels import unit_pixels
from fairjax.metrics import categories, quality
from fairjax.report import tables
from fairjax.report.disclosure import LEAST
from fairjax.schema.cells import Cells
from fairjax.schema.columns import MISSING
from fairjax.schema.fields import Field, Schema
from fairjax.schema.values import as_floats, kind_of, read

_TRAITS = 4  # The most that are shown of a cluster.
_LEAST_DISTANCE = 0.2  # In standard deviations.
_ALIKE = 0.7  # The rank correlation from which two traits say the same.
_COMPARED_ROWS = 5000  # The most rows that such a correlation is taken on.
_PICTURES = 12  # Of each cluster.
_THUMBNAIL = 64  # Pixels.


class Trait(NamedTuple):
    """One way in which a cluster differs from all rows.

    Attributes:
        column: The column's name.
        level: A category's value, or None for a number.
        inside: The mean or the share in the cluster, as text.
        overall: The mean or the share among all rows, as text.
        distance: The signed difference between the two, in standard deviations.
        title: The column's question, if its file gave one.
        answer: On a labelled scale, the label that is nearest to the mean.
    """

    column: str
    level: str | None
    inside: str
    overall: str
    distance: float
    title: str = ""
    answer: str = ""

    @property
    def feature(self) -> str:
        """The column's question or name, with the level if there is one."""
        if self.level is None:
            return self.title or self.column
        level = "no answer" if self.level == MISSING else self.level
        return f"{self.title}: {level}" if self.title else f"{self.column} = {level}"

    @property
    def strength(self) -> float:
        """How much the trait stands out. A level does so only by being common in the cluster."""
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


_ByCluster = Iterator[tuple[Any, Trait]]  # Pairs of a cluster and one of its traits.


class Thumbnail(NamedTuple):
    """A picture as a data URI, and the index of its group, or -1."""

    uri: str
    group: int


def every_trait(
    frame: pd.DataFrame, clusters: np.ndarray, k: int, weights: np.ndarray
) -> list[list[Trait]]:
    """Compares each cluster with all rows, in every number and every common level.

    Args:
        frame: [n, columns] typed values.
        clusters: [n] cluster indices. A -1 leaves a row out, of the figures for all rows too.
        k: The number of clusters.
        weights: [n] weights with a mean of one. A row of almost no weight is left out.

    Returns:
        The traits of each cluster.
    """
    by_cluster: list[list[Trait]] = [[] for _ in range(k)]
    is_used = (clusters >= 0) & (weights > 1e-3)
    if not is_used.any():
        return by_cluster
    clusters = clusters[is_used]
    weights = weights[is_used]
    for name, values in frame[is_used].items():
        if kind_of(values) in ("vector", "text"):  # Their entries have no names to tell.
            continue
        values = as_shown(values)
        describe = _category_traits if kind_of(values) == "category" else _number_traits
        for cluster, trait in describe(str(name), values, clusters, weights):
            by_cluster[cluster].append(trait)
    return by_cluster


def titles_in(schema: Schema | None) -> dict[str, str]:
    """Gives the question of each column that has one."""
    fields = (part for field in (schema.fields if schema else ()) for part in field.indicators)
    return {field.name: field.title for field in fields if field.title}


def in_own_words(traits: list[Trait] | None, schema: Schema | None) -> list[Trait] | None:
    """Gives traits the questions and the scales' labels of the user's file."""
    if not (traits and schema):
        return traits
    titles = titles_in(schema)
    scales = {field.name: field.scale for field in schema.fields}
    worded = []
    for trait in traits:
        scale = scales.get(trait.column) if trait.level is None else None
        point = str(round(float(trait.inside.split()[-1].replace(",", "")))) if scale else ""
        answer = (scale or {}).get(point, "")
        worded.append(trait._replace(title=titles.get(trait.column, ""), answer=answer))
    return worded


def strongest(
    every: list[list[Trait]], frame: pd.DataFrame, clusters: np.ndarray
) -> list[list[Trait] | None]:
    """Picks the traits in which each cluster stands out most.

    Args:
        every: The result of `every_trait`.
        frame: The table that it was given.
        clusters: The [n] cluster indices that it was given.

    Returns:
        A few traits of each cluster, the strongest first; or None if the cluster has no rows.
    """
    return [
        _strongest_distinct(traits, frame) if cluster in clusters else None
        for cluster, traits in enumerate(every)
    ]


def as_shown(values: pd.Series) -> pd.Series:
    """Turns a column of at most two numbers into a category, since its mean would be a share."""
    if kind_of(values) == "category" or values.nunique() > 2:
        return values
    return read(Cells(values), Field("flag", kind="category", missing=())).values


def _strongest_distinct(traits: list[Trait], frame: pd.DataFrame) -> list[Trait]:
    """The strongest traits, of which no two are of one column or say nearly the same."""
    chosen: dict[Trait, pd.Series] = {}
    sample = frame.iloc[:: len(frame) // _COMPARED_ROWS + 1]
    for trait in sorted(traits, key=lambda trait: -trait.strength):
        if trait.strength < _LEAST_DISTANCE or len(chosen) == _TRAITS:
            break
        values = as_shown(sample[trait.column])
        if kind_of(values) == "category":
            values = (categories.as_text(values) == trait.level).astype(float)
        ranks = pd.Series(as_floats(values)).rank()
        with np.errstate(all="ignore"):
            is_alike = any(abs(ranks.corr(other)) > _ALIKE for other in chosen.values())
        if not is_alike and all(other.column != trait.column for other in chosen):
            chosen[trait] = ranks
    return [*chosen]


def name_of(traits: list[Trait] | None) -> str:
    """Names a cluster after its two strongest traits. A cluster with no rows gets no name."""
    if traits is None:
        return ""
    phrases = []
    for trait in traits[:2]:
        if trait.level is None:
            subject = f"on “{trait.title}”" if trait.title else trait.column
            phrases.append(f"{'high' if trait.distance > 0 else 'low'} {subject}")
        else:
            phrases.append(trait.feature)
    return ", ".join(phrases) or "near the average"


def moves(
    frame: pd.DataFrame, clusters: np.ndarray, nearest: np.ndarray, k: int, weights: np.ndarray
) -> list[Move | None]:
    """Describes the members of each cluster that are nearest to another cluster.

    Args:
        frame: [n, columns] typed values.
        clusters: [n] cluster indices. A -1 leaves a row out.
        nearest: [n] the cluster that each row would be in without the prices.
        k: The number of clusters.
        weights: [n] weights with a mean of one.

    Returns:
        Each cluster's moved members, or None if the cluster has no rows.
    """
    return [_move(frame, clusters == cluster, cluster, nearest, weights) for cluster in range(k)]


def _move(
    frame: pd.DataFrame,
    is_member: np.ndarray,
    cluster: int,
    nearest: np.ndarray,
    weights: np.ndarray,
) -> Move | None:
    if not is_member.any():
        return None
    is_moved = is_member & (nearest != cluster)
    num_moved = is_moved.sum()
    num_others = is_member.sum() - num_moved
    if min(num_moved, num_others) < LEAST:
        return Move(None, float(num_moved > num_others), [], [])

    # The moved members count as cluster 0, and the other members as cluster 1.
    moved_traits, other_traits = every_trait(frame, np.where(is_member, ~is_moved, -1), 2, weights)
    # This turns a distance from all members into one from the other members.
    stretch = 1 + num_moved / num_others
    moved_traits = [trait._replace(distance=trait.distance * stretch) for trait in moved_traits]
    among_others = {(trait.column, trait.level): trait.inside for trait in other_traits}
    differences = [
        trait._replace(overall=among_others.get((trait.column, trait.level), "few"))
        for trait in _strongest_distinct(moved_traits, frame)
    ]
    counts = pd.Series(nearest[is_moved]).value_counts()
    sources = list(counts[counts >= LEAST].items())
    share = weights[is_moved].sum() / weights[is_member].sum()
    return Move(int(num_moved), share, sources[:3], differences[:3])


def _number_traits(
    name: str, values: pd.Series, clusters: np.ndarray, weights: np.ndarray
) -> _ByCluster:
    """Each cluster's mean of a numeric column, as far as it may be shown."""
    written = functools.partial(tables.amount, kind=kind_of(values))

    numbers = as_floats(values).copy()
    modes = {}
    for cluster, rows in pd.Series(numbers).groupby(clusters).indices.items():
        counts = pd.Series(numbers[rows]).value_counts()
        # Where most members have one value, the mean would tell of the few others, or that none is.
        is_uniform = len(counts) and counts.sum() - counts.iloc[0] < min(LEAST, counts.iloc[0])
        if (counts.iloc[0] if is_uniform else counts.sum()) < LEAST:
            numbers[rows] = np.nan
        elif is_uniform:
            numbers[rows] = modes[cluster] = counts.index[0]
    known = ~np.isnan(numbers)
    if not known.any():
        return
    numbers = numbers[known]
    clusters = clusters[known]
    weights = weights[known]
    numbers = clipped(numbers)
    mean = np.average(numbers, weights=weights)
    variance = np.average((numbers - mean) ** 2, weights=weights)
    deviation = variance**0.5 if np.ptp(numbers) else np.inf
    for cluster in np.unique(clusters):
        is_member = clusters == cluster
        cluster_mean = np.average(numbers[is_member], weights=weights[is_member])
        inside = f"mostly {written(modes[cluster])}" if cluster in modes else written(cluster_mean)
        yield cluster, Trait(name, None, inside, written(mean), (cluster_mean - mean) / deviation)


def clipped(numbers: np.ndarray) -> np.ndarray:
    """Draws in the outliers among `LEAST` or more numbers, which a mean would give away."""
    low, high = sorted(np.sort(numbers)[[LEAST - 1, -LEAST]])
    return numbers.clip(low - (high - low) / 2, high + (high - low) / 2)


def _category_traits(
    name: str, values: pd.Series, clusters: np.ndarray, weights: np.ndarray
) -> _ByCluster:
    """Each level's share of a cluster's members who answered, and the share who did not."""
    texts = categories.as_text(values)
    has_answer = values.notna().to_numpy()
    # Where a column only marks some rows, the blank is the other value.
    if has_answer.all() or values.nunique() < 2:
        yield from _shares(name, texts, clusters, weights)
        return
    yield from _shares(name, texts[has_answer], clusters[has_answer], weights[has_answer])
    for cluster, trait in _shares(
        name, texts.mask(has_answer, texts[has_answer].iloc[0]), clusters, weights
    ):
        if trait.level == MISSING:
            yield cluster, trait


def _shares(name: str, texts: pd.Series, clusters: np.ndarray, weights: np.ndarray) -> _ByCluster:
    """Each cluster's shares of some texts, as far as they may be shown.

    A count within `LEAST` of nobody or of everybody is taken as that, and shown as neither.
    """
    commonest = texts.value_counts().index[:200]
    codes = commonest.get_indexer(texts) + 1  # All the rarer levels share the code 0.
    rows = quality.contingency(clusters, codes)
    mass = quality.contingency(clusters, codes, weights)
    sizes = mass.sum(1, keepdims=True)
    is_some = rows[:, 1:] >= LEAST
    is_all = is_some & (rows.sum(1, keepdims=True) - rows[:, 1:] < LEAST)
    mass = np.where(is_all, sizes, mass[:, 1:] * is_some)
    shares = mass / np.maximum(sizes, 1e-30)
    overall = mass.sum(0) / sizes.sum()
    # The floor keeps a rare value from standing out by a handful of rows.
    distances = is_some * (shares - overall) / np.sqrt(np.maximum(overall * (1 - overall), 0.05))
    for cluster, level in np.argwhere(is_some):
        inside = "most" if is_all[cluster, level] else tables.percent(shares[cluster, level])
        elsewhere = tables.percent(overall[level]) if is_some[:, level].sum() > 1 else "few more"
        yield cluster, Trait(name, commonest[level], inside, elsewhere, distances[cluster, level])


def thumbnails(
    images: Any, clusters: np.ndarray, groups: np.ndarray, confidence: np.ndarray, k: int
) -> list[list[Thumbnail]]:
    """Picks members of each cluster, from every group alike, from the most to the least sure.

    Args:
        images: [n, height, width, channels] pictures.
        clusters: [n] cluster indices. A -1 leaves a row out.
        groups: [n] group indices, with -1 for a group that may not be told.
        confidence: [n] probability of each row's cluster.
        k: The number of clusters.

    Returns:
        The thumbnails of each cluster.
    """
    by_cluster: list[list[Thumbnail]] = [[] for _ in range(k)]
    for cluster in np.unique(clusters[clusters >= 0]):
        members = np.flatnonzero(clusters == cluster)
        members = members[np.argsort(-confidence[members], kind="stable")]
        cells = [members[groups[members] == group] for group in np.unique(groups[members])]
        rows = []
        for cell in cells[:_PICTURES]:
            count = min(max(_PICTURES // len(cells), 1), len(cell))
            rows += cell[(2 * np.arange(count) + 1) * len(cell) // (2 * count)].tolist()
        pixels = unit_pixels(images[np.array(rows)])
        by_cluster[cluster] = [
            Thumbnail(_uri(image), int(groups[row]))
            for image, row in zip(pixels, rows, strict=True)
        ]
    return by_cluster


def _uri(pixels: np.ndarray) -> str:
    array = np.round(255 * pixels.clip(0, 1)).astype(np.uint8)
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
