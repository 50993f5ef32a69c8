"""The model that a release deploys, and the clusters that it gives the release's own rows."""

import dataclasses

import jax
import numpy as np
import pandas as pd

from fairjax import fair
from fairjax.fair import info
from fairjax.fair.embeddings import Projection
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.prices import LinearPrices
from fairjax.fair.rule import RADIUS, USUAL_HYPER, Rule
from fairjax.fair.solvers import kmeans
from fairjax.segments import queries
from fairjax.segments.lloyd import Segments
from fairjax.segments.reading import Public
from fairjax.segments.scales import Scales


def model_of(public: Public, segments: Segments, min_ratio: float = 0.8) -> fair.Model:
    """Makes the scorecard of a search's result. It never reads the group.

    Args:
        public: What the schema says.
        segments: From `lloyd.search`.
        min_ratio: The selection ratio that the search aimed for.

    Returns:
        A model for `fair.assign` and `fair.to_sql`.
    """
    segments = jax.tree.map(np.asarray, segments)
    is_balanced = bool(public.groups)
    return fair.Model(
        config=info.config_of_release(len(segments.centers), is_balanced, min_ratio),
        rule=_rule(segments),
        info=fair.FitInfo.of_release(is_balanced),
        preprocessor=_preprocessor(public, segments.scales),
        group_names=public.group_names or ("all",),
        sensitive=tuple(field.name for field in public.groups),
    )


def clusters_of(frame: pd.DataFrame, public: Public, segments: Segments) -> np.ndarray:
    """Places a release's own rows, as `predict` and the SQL place them.

    Args:
        frame: The rows' values.
        public: What the schema says.
        segments: From `lloyd.search`.

    Returns:
        [n] clusters, with -1 for a row that has no feature.
    """
    card = model_of(public, segments).scorecard
    assert card
    is_blank = frame[[column.name for column in card.columns]].isna().all(axis=1)
    return np.where(is_blank, np.int32(-1), card.winners(frame))


def _rule(segments: Segments) -> Rule:
    """The search's scores, as squared distances from its centers plus prices."""
    scales, raw_centers, scores = segments
    centers = np.asarray(raw_centers - scales.mean, float)  # The encoder centers its rows.
    span = kmeans.span_of(centers)
    variance = float(scales.variance * len(centers) / len(span))
    in_span = centers @ span
    slopes = scores.slopes + 2 * span @ in_span.T
    bias = scores.bias + scales.mean @ scores.slopes - np.square(in_span).sum(1)
    return Rule(
        embedding=Projection((span / variance**0.5).astype(np.float32)),
        centers=(RADIUS * in_span / variance**0.5).astype(np.float32),
        hyper=USUAL_HYPER,
        prices=LinearPrices((np.vstack([slopes, bias]).T / variance).astype(np.float32)),
        blank_terms=(np.square(centers) / variance).astype(np.float32),
    )


def _preprocessor(public: Public, scales: Scales) -> TablePreprocessor:
    """The encoder that read the rows, with the released scales in place of the public ones."""
    columns = []
    for place, column in enumerate(public.columns[: len(public.numbers)]):
        low, high = column.limits
        mean = low + column.scale * int(scales.means[place])
        scale = column.scale * float(scales.deviations[place])
        reach = queries.FARTHEST * scale
        middles = mean + scale * np.asarray(scales.values[place], float)
        columns.append(
            dataclasses.replace(
                column,
                scale=scale,
                mean=mean,
                median=mean,
                limits=(max(low, mean - reach), min(high, mean + reach)),
                usual=_usual_sizes(middles, np.asarray(scales.chances[place], float)),
                keeps_blanks=True,
            )
        )
    shares = np.split(scales.mean, np.cumsum([len(columns), *public.widths])[:-1])[1:]
    for column, level_shares in zip(public.columns[len(columns) :], shares, strict=True):
        columns.append(
            dataclasses.replace(
                column, shares=tuple(level_shares.tolist()), skips_missing=True, keeps_blanks=True
            )
        )
    return TablePreprocessor(tuple(columns), public.schema)


def _usual_sizes(middles: np.ndarray, chances: np.ndarray) -> tuple[float, ...]:
    """`Column.usual` from a noisy histogram. The ends reach a bin further, as bins are coarse."""
    sizes, places = np.unique(np.abs(middles[chances > 0]), return_inverse=True)
    below = np.cumsum(np.bincount(places, chances[chances > 0]))
    low, median, high = np.searchsorted(below, np.array([0.01, 0.5, 0.99]) * below[-1])
    padded = np.concatenate([[0], sizes, 2 * sizes[-1:]])
    usual = padded[[low, median + 1, high + 2]]
    return tuple(float(f"{size:.3g}") for size in usual) if usual[1] > 0 else ()
