"""The rows of an audit, checked and paired, and which of them lack a cluster or a group."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note, suggest
from fairjax.metrics import categories
from fairjax.metrics.weights import checked
from fairjax.schema import columns, containers

_NOISE = -1  # What DBSCAN and its kin call the rows that they leave out of every cluster.


class Rows(NamedTuple):
    """What is known of each row.

    Attributes:
        cluster_names: Of the clusters that have a member, sorted.
        group_names: Likewise.
        clusters: [n] indices among the first.
        groups: [n] indices among the second.
        classes: [n] indices of true classes, or -1 where the label is unknown.
        confidence: [n] probability of each row's own cluster, or NaN where it is unknown.
        is_cluster: For each of the `cluster_names`, False if it stands for having no cluster.
        is_group: Likewise.
        weights: [n] with a mean of one.
        probs: [n, k] probabilities, if they were given and asked for.
    """

    cluster_names: list[Any]
    group_names: list[Any]
    clusters: np.ndarray
    groups: np.ndarray
    classes: np.ndarray | None
    confidence: np.ndarray | None
    is_cluster: np.ndarray
    is_group: np.ndarray
    weights: np.ndarray
    probs: np.ndarray | None = None

    @property
    def has_group(self) -> np.ndarray:
        """[n] whether each row's group is known."""
        return self.is_group[self.groups]

    @property
    def has_cluster(self) -> np.ndarray:
        """[n] whether each row is in a cluster."""
        return self.is_cluster[self.clusters]

    def grouped(self) -> "Rows":
        """The rows that have a group. The others would be a group that most clusters lack."""
        kept, classes = self.has_group, None
        if self.classes is not None:
            classes = np.unique(np.append(self.classes[kept], -1), return_inverse=True)[1][:-1] - 1
        clusters, cluster_ids = np.unique(self.clusters[kept], return_inverse=True)
        groups, group_ids = np.unique(self.groups[kept], return_inverse=True)
        return Rows(
            [self.cluster_names[index] for index in clusters],
            [self.group_names[index] for index in groups],
            cluster_ids,
            group_ids,
            classes,
            None if self.confidence is None else self.confidence[kept],
            self.is_cluster[clusters],
            self.is_group[groups],
            self.weights[kept],
            None if self.probs is None else self.probs[kept],
        )

    def incomplete(self) -> dict[str, int]:
        """How many rows lack something, by what they lack."""
        lacks = {"have no group": ~self.has_group, "have no cluster": ~self.has_cluster}
        if self.confidence is not None:
            lacks["have no confidence"] = np.isnan(self.confidence) & self.has_cluster
        return {what: int(rows.sum()) for what, rows in lacks.items() if rows.any()}

    def select(self, names: Any) -> np.ndarray:
        """For each of the `cluster_names`, whether it is among `names`; with None, any cluster."""
        if names is None:
            return self.is_cluster
        own = [str(name) for name in self.cluster_names]
        known = [name for name, is_cluster in zip(own, self.is_cluster, strict=True) if is_cluster]
        if isinstance(names, str) and names not in known:
            names = names.split(",")
        selected = np.zeros(len(own), bool)
        for name in [names] if np.isscalar(names) else list(names) or [""]:
            wanted = str(name).strip().removesuffix(".0")
            found = [other for other in known if other.removesuffix(".0") == wanted]
            found = found or [other for other in known if other.casefold() == wanted.casefold()]
            if len(found) != 1:
                raise InputError(f"No row is in a cluster {wanted!r}. {suggest(wanted, known)}")
            selected[own.index(found[0])] = True
        return selected


def read(
    assignments: Any,
    groups: Any,
    labels: Any,
    confidence: Any,
    sample_weight: Any,
    keep_probs: bool = False,
) -> Rows:
    """The arguments of `audit`, or an error that says what is wrong with them."""
    assignments, groups, labels, confidence, sample_weight = containers.aligned(
        assignments=assignments,
        groups=groups,
        labels=labels,
        confidence=confidence,
        sample_weight=sample_weight,
    )
    names, clusters, own, probs = _clusters_and_confidence(assignments, confidence)
    probs = probs if keep_probs else None  # They are k times the size of all the rest.
    attributes = categories.attributes(groups, len(clusters))
    group_names, group_ids = categories.within_limit(*categories.combined(attributes))
    is_group = np.ones(len(group_names), bool)
    for values, codes in attributes:
        # Where a column only marks one group, the blank is the other.
        if np.sum(~(is_missing := categories.are_missing(values))) != 1:
            is_group[group_ids[is_missing[codes]]] = False
    is_cluster = ~(np.array([name == columns.MISSING for name in names]) | _are_noise(names))
    classes = None if labels is None else categories.encode_labels(labels, len(clusters))
    weights = checked(sample_weight, len(clusters))
    rows = Rows(
        names, group_names, clusters, group_ids, classes, own, is_cluster, is_group, weights, probs
    )
    if not (rows.has_group & rows.has_cluster).any():
        raise InputError("No row has both a cluster and a group. Check the columns.")
    if incomplete := rows.incomplete():
        note(in_words(incomplete))
    return rows


def in_words(counts: dict[str, Any]) -> str:
    """What becomes of the rows that lack something. A count that is withheld is None."""
    effects = {
        "have no group": "They are in no group's rate.",
        "have no cluster": "They count in their group's total.",
        "have no confidence": "Only the confidence metrics leave them out.",
    }
    return " ".join(
        f"{f'{count:,}' if count else 'A few'} row(s) {what}. {effects[what]}"
        for what, count in counts.items()
    )


def _are_noise(names: list[Any]) -> np.ndarray:
    """Only among clusters that are numbered from 0: two classes may well be -1 and 1."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
    is_numbering = (numbers == 0).any() and not (numbers < _NOISE).any()
    return (numbers == _NOISE) & is_numbering


def _clusters_and_confidence(
    assignments: Any, confidence: Any
) -> tuple[list[Any], np.ndarray, np.ndarray | None, np.ndarray | None]:
    probs = None
    array = categories.as_columns(assignments)
    array = array if isinstance(array, pd.Series | pd.DataFrame) else np.asarray(array)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"assignments has shape {array.shape}. Give [n, k] probabilities or [n] cluster names."
        )
    own = None if confidence is None else _probabilities(confidence, "confidence")
    if array.ndim == 2 and array.shape[1] > 1:
        if own is not None:
            raise InputError("Probabilities carry their own confidence. Leave out `confidence`.")
        probs = _probabilities(array, "assignments")
        off = ~np.isclose(probs.sum(1), 1, 0, 0.02) & ~np.isnan(probs).all(1)
        if off.any():
            raise InputError(
                f"Row {off.argmax()} of assignments sums to {probs[off.argmax()].sum():.3g}, "
                "not 1. Normalize the rows, or give cluster names."
            )
        array, own = categories.likeliest(probs), probs.max(1)
    if own is not None and own.shape != (len(array),):
        raise InputError(
            f"confidence has shape {own.shape} for {len(array)} rows. Give one value for each row."
        )
    return *categories.encode(array, "assignments", len(array)), own, probs


def _probabilities(values: Any, what: str) -> np.ndarray:
    values = containers.as_column(values)
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(float, na_value=np.nan)
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not numeric. Give probabilities in [0, 1].") from None
    if not (valid := ((array >= 0) & (array <= 1 + 1e-6)) | np.isnan(array)).all():
        where = tuple(np.argwhere(~np.atleast_1d(valid))[0])
        raise InputError(
            f"{what} is {np.atleast_1d(array)[where]} in row {where[0]}. "
            "Give probabilities in [0, 1]."
        )
    return array
