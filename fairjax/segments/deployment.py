"""The model that a release deploys, and the clusters that it gives the release's own rows."""

import dataclasses

import jax
import numpy as np
import pandas as pd

from fairjax import fair
from fairjax.fair import scorecards
from fairjax.fair.core import kmeans
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.plan import resolve
from fairjax.segments import queries
from fairjax.segments.lloyd import Segments
from fairjax.segments.reading import Public
from fairjax.segments.scales import Scales


def model_of(public: Public, segments: Segments, min_ratio: float = 0.8) -> fair.Model:
    """The scorecard of a search's result. It never reads the group."""
    known, centers, rule = jax.tree.map(np.asarray, segments)
    k, points = len(centers), np.asarray(centers - known.mean, float)
    span = kmeans.span_of(points)
    unit = float(known.variance * k / len(span)) ** 0.5
    # The prices are what the rule adds to the squared distance from each center.
    places, bias = points @ span, rule.bias + known.mean @ rule.slopes
    slopes, bias = rule.slopes + 2 * span @ places.T, bias - np.square(places).sum(1)
    pricing = {"prices": np.eye(k) / unit**2, "linear": {"slopes": slopes, "bias": bias}}
    arrays = {"span": span / unit}, kmeans.RADIUS * places / unit, pricing
    variables, centers, pricing = jax.tree.map(np.float32, arrays)
    config = {"k": k, "method": "kmeans", "min_ratio": min_ratio, "one_scale": False}
    names = public.group_names or ("all",)
    return fair.Model(
        resolve(config, np.empty((k, 1)), len(names)),
        names,
        _preprocessor(public, known),
        variables,
        centers,
        sensitive=tuple(field.name for field in public.groups),
        pricing=pricing,
    )


def clusters_of(frame: pd.DataFrame, public: Public, segments: Segments) -> np.ndarray:
    """[n] each row's cluster as `predict` and the SQL give it, or -1 for a row with no feature."""
    model = model_of(public, segments)
    card, encoder = scorecards.find(model), model.preprocessor
    assert card and isinstance(encoder, TablePreprocessor)
    is_blank = frame[[column.name for column in encoder.columns]].isna().all(axis=1)
    return np.where(is_blank, np.int32(-1), card.winners(encoder, frame))


def _preprocessor(public: Public, known: Scales) -> TablePreprocessor:
    """The encoder that read the rows, with the released scales in place of the public ones."""
    columns = []
    for place, column in enumerate(public.columns[: len(public.numbers)]):
        low, high = column.limits
        mean = low + column.scale * int(known.means[place])
        scale = column.scale * float(known.deviations[place])
        reach = queries.FARTHEST * scale
        middles = mean + scale * np.asarray(known.values[place], float)
        columns.append(
            dataclasses.replace(
                column,
                scale=scale,
                mean=mean,
                median=mean,
                limits=(max(low, mean - reach), min(high, mean + reach)),
                usual=_usual_sizes(middles, np.asarray(known.chances[place], float)),
            )
        )
    shares = np.split(known.mean, np.cumsum([len(columns), *public.widths])[:-1])[1:]
    for column, level_shares in zip(public.columns[len(columns) :], shares, strict=True):
        columns.append(dataclasses.replace(column, shares=tuple(level_shares.tolist())))
    return TablePreprocessor(tuple(columns), public.schema)


def _usual_sizes(middles: np.ndarray, chances: np.ndarray) -> tuple[float, ...]:
    """`Column.usual` from a noisy histogram. The ends reach a bin further, as bins are coarse."""
    sizes, places = np.unique(np.abs(middles[chances > 0]), return_inverse=True)
    below = np.cumsum(np.bincount(places, chances[chances > 0]))
    low, median, high = np.searchsorted(below, np.array([0.01, 0.5, 0.99]) * below[-1])
    padded = np.concatenate([[0], sizes, 2 * sizes[-1:]])
    usual = padded[[low, median + 1, high + 2]]
    return tuple(float(f"{size:.3g}") for size in usual) if usual[1] > 0 else ()
