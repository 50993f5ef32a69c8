"""Reads a training set into the arrays that the search takes. It runs on the host."""

from typing import NamedTuple

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.data import Data, Layout, rows_by_turns
from fairjax.fair.solvers.mixture import em, features, matching, model, sample, starts
from fairjax.fair.solvers.mixture.features import Features
from fairjax.fair.solvers.mixture.options import Options
from fairjax.fair.solvers.mixture.sample import Sample

_SEARCH_ROWS = 1500
_ROWS_A_CLASS = 30
_FINAL_ROWS = 20_000
_FINAL_VALUES = 1 << 23  # With blanks: rows × d × max(d, k).
_SMALL_GROUP = 50


class Kind(NamedTuple):
    """How one fit starts, and what it may do."""

    centers_groups: bool = False
    is_even: bool = False
    has_effects: bool = False


# Each given partition starts one fit of each kind. The k-means++ starts take their kinds in turn.
_KINDS_OF_GIVEN = (Kind(True), Kind(True, is_even=True), Kind(True, has_effects=True))
KINDS_OF_DRAWN = (Kind(), Kind(), *_KINDS_OF_GIVEN)


class Inputs(NamedTuple):
    """All that `search.fit` needs of a training set. It does not depend on the key.

    Attributes:
        features: How the mixture reads a row.
        searched: The rows of the search, with their blanks filled in.
        final: The rows of the last steps, as they are.
        views: [2, metrics, b × m, size] the searched rows under each metric, if k-means++ is run.
        partitions: [count, b, k, m] the given starts, which follow those of k-means++.
        order: [s] the starts in the order of their fits, in which those of even sizes come last.
        priors: The fixed part of each fit's model.
        log_priors: [groups] of a new row's group.
        least_share: [] the share of the searched rows that a cluster should have. It is half
            of the least size, as prices can make up the rest.
    """

    features: Features
    searched: Sample
    final: Sample
    views: AnyArray | None
    partitions: AnyArray
    order: AnyArray
    priors: em.Priors
    log_priors: AnyArray
    least_share: AnyArray


def prepare(data: Data, k: int, min_size: int, align_groups: bool, options: Options) -> Inputs:
    """Reads a training set for the mixture.

    Args:
        data: The training set. With `data.like`, EM starts from those clusters alone.
        k: The number of clusters.
        min_size: The fewest rows in a cluster. Fits that have enough are preferred.
        align_groups: Whether each group has its own offset.
        options: The mixture's options.

    Returns:
        The arrays that `search.fit` takes.
    """
    rows = search_rows(data, k)
    reading = features.fit(data.x[rows], layout_of(data), k, options)
    final = sample.of_rows(data, rows, reading.features)
    searched = sample.completed(final, data, reading.covariance)
    if len(more_rows := final_rows(data, reading.features, k)) > len(rows):
        final = sample.of_rows(data, more_rows, reading.features)

    views = None
    kinds = []
    partitions = np.zeros((0, *searched.weights.shape, k), np.float32)
    if data.like is not None:
        partitions = array_api.one_hot(data.like.clusters[searched.rows], k)[None]
    else:
        views = starts.views(searched, reading.same_column, options)
        kinds = [KINDS_OF_DRAWN[turn % len(KINDS_OF_DRAWN)] for turn in range(options.restarts)]
        if align_groups and options.match_groups and matching.is_worth_trying(searched, k):
            partitions = matching.start(searched, k)[None]
    _, is_even, has_effects = np.transpose([*kinds, *_KINDS_OF_GIVEN * len(partitions)])
    is_even &= options.even_bonus > 0
    has_effects &= options.random_effects and align_groups
    order = np.argsort(is_even, kind="stable")

    # Groups are taken to be equally likely, lest a minority be misread more often than others.
    log_priors = np.log((data.sizes + 1e-9) / (data.sizes + _SMALL_GROUP))
    priors = em.Priors(
        dof=np.float32(options.dof),
        floor=reading.floor,
        same_column=reading.same_column,
        has_offset=data.is_known_group & align_groups,
        is_even=is_even[order],
        has_effects=has_effects[order],
        pressures=np.full(is_even.sum(), em.PRESSURE, np.float32),
    )
    return Inputs(
        features=reading.features,
        searched=searched,
        final=final,
        views=views,
        partitions=np.repeat(partitions, len(_KINDS_OF_GIVEN), 0).mT,
        order=order,
        priors=priors,
        log_priors=np.where(data.is_known_group, log_priors, model.IMPOSSIBLE).astype(np.float32),
        least_share=np.float32(min_size / 2 / len(data.x)),
    )


def search_rows(data: Data, k: int) -> np.ndarray:
    """Returns the row numbers that EM runs on from every start."""
    return rows_by_turns(data, max(_SEARCH_ROWS, _ROWS_A_CLASS * k))


def final_rows(data: Data, reading: Features, k: int) -> np.ndarray:
    """Returns the row numbers of the last steps. With blanks, each row takes a matrix."""
    d = reading.basis.shape[1]
    most = _FINAL_ROWS
    if data.blanks is not None and d:
        most = min(most, _FINAL_VALUES // (d * max(d, k)))
    return rows_by_turns(data, max(most, _SEARCH_ROWS, _ROWS_A_CLASS * k))


def layout_of(data: Data) -> Layout:
    """Returns the layout of a table's rows. A backbone's features are one vector."""
    return data.layout or Layout.of_vector(data.x.shape[1])
