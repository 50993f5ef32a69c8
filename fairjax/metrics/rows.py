"""The rows of an audit, checked and paired, and which of them lack a cluster or a group."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError, note, suggest
from fairjax.metrics import categories, weights
from fairjax.schema import columns, containers

_NOISE = -1  # What DBSCAN and its kin call the rows that they leave out of every cluster.

_EFFECTS = {
    "have no group": "They are in no group's rate.",
    "have no cluster": "They count in their group's total.",
    "have no confidence": "Only the confidence metrics leave them out.",
}


class Rows(NamedTuple):
    """What is known of each row.

    Attributes:
        cluster_names: The sorted names of the clusters that have a member.
        group_names: The sorted names of the groups that have a member.
        clusters: [n] indices into `cluster_names`.
        groups: [n] indices into `group_names`.
        classes: [n] indices of true classes, or -1 where the label is unknown.
        confidence: [n] probability of each row's own cluster, or NaN where it is unknown.
        is_cluster: For each of the `cluster_names`, False if it stands for having no cluster.
        is_group: For each of the `group_names`, False if it stands for having no group.
        weights: [n] survey weights, with a mean of one.
        probs: [n, k] probabilities, if they were given and `read` was asked to keep them.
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
        """Keeps the rows that have a group. The others would be a group that most clusters lack."""
        has_group = self.has_group
        classes = None
        if self.classes is not None:
            # With a -1 appended, the unknown class always sorts first, and so stays -1.
            _, codes = np.unique(np.append(self.classes[has_group], -1), return_inverse=True)
            classes = codes[:-1] - 1
        present_clusters, clusters = np.unique(self.clusters[has_group], return_inverse=True)
        present_groups, groups = np.unique(self.groups[has_group], return_inverse=True)
        return Rows(
            cluster_names=[self.cluster_names[index] for index in present_clusters],
            group_names=[self.group_names[index] for index in present_groups],
            clusters=clusters,
            groups=groups,
            classes=classes,
            confidence=None if self.confidence is None else self.confidence[has_group],
            is_cluster=self.is_cluster[present_clusters],
            is_group=self.is_group[present_groups],
            weights=self.weights[has_group],
            probs=None if self.probs is None else self.probs[has_group],
        )

    def incomplete(self) -> dict[str, int]:
        """Counts the rows that lack something, by what they lack."""
        lacks = {"have no group": ~self.has_group, "have no cluster": ~self.has_cluster}
        if self.confidence is not None:
            lacks["have no confidence"] = np.isnan(self.confidence) & self.has_cluster
        return {what: int(rows.sum()) for what, rows in lacks.items() if rows.any()}

    def select(self, names: Any) -> np.ndarray:
        """Finds the clusters that a user has named.

        Args:
            names: One name, a list, or names joined by commas. None selects every cluster.

        Returns:
            For each of the `cluster_names`, whether it is selected.

        Raises:
            InputError: If a name is that of no cluster.
        """
        if names is None:
            return self.is_cluster
        texts = [str(name) for name in self.cluster_names]
        known = [texts[index] for index in np.flatnonzero(self.is_cluster)]
        if isinstance(names, str) and names not in known:
            names = names.split(",")
        names = [names] if np.isscalar(names) else list(names)
        selected = np.zeros(len(texts), bool)
        for name in names or [""]:  # An empty list is refused as an empty name is.
            wanted = str(name).strip().removesuffix(".0")
            matches = [text for text in known if text.removesuffix(".0") == wanted]
            matches = matches or [text for text in known if text.casefold() == wanted.casefold()]
            if len(matches) != 1:
                raise InputError(f"No row is in a cluster {wanted!r}. {suggest(wanted, known)}")
            selected[texts.index(matches[0])] = True
        return selected


def read(
    assignments: Any,
    groups: Any,
    labels: Any,
    confidence: Any,
    sample_weight: Any,
    keep_probs: bool = False,
) -> Rows:
    """Checks, pairs and encodes the arguments of an audit, and notes any incomplete rows.

    Args:
        assignments: [n, k] probabilities, or [n] cluster names.
        groups: [n] or [n, attributes] sensitive values.
        labels: [n] true classes, or None.
        confidence: [n] probability of each row's own cluster, or None.
        sample_weight: [n] survey weights, or None.
        keep_probs: Keep the [n, k] probabilities, which can be far larger than all the rest.

    Returns:
        The rows.

    Raises:
        InputError: If the arguments differ in length, or hold what they can't.
    """
    assignments, groups, labels, confidence, sample_weight = containers.aligned(
        assignments=assignments,
        groups=groups,
        labels=labels,
        confidence=confidence,
        sample_weight=sample_weight,
    )
    assigned, confidence, probs = _read_assignments(assignments, confidence)
    if not keep_probs:
        probs = None
    n = len(assigned)
    cluster_names, clusters = categories.encode(assigned, "assignments", n)
    is_blank = np.array([name == columns.MISSING for name in cluster_names])

    attributes = categories.attributes(groups, n)
    group_names, group_ids = categories.within_limit(*categories.combined(attributes))
    is_group = np.ones(len(group_names), bool)
    for values, codes in attributes:
        is_missing = categories.are_missing(values)
        # Where a column only marks one group, the blank is the other.
        if np.sum(~is_missing) != 1:
            is_group[group_ids[is_missing[codes]]] = False

    rows = Rows(
        cluster_names=cluster_names,
        group_names=group_names,
        clusters=clusters,
        groups=group_ids,
        classes=None if labels is None else categories.encode_labels(labels, n),
        confidence=confidence,
        is_cluster=~(is_blank | _are_noise(cluster_names)),
        is_group=is_group,
        weights=weights.checked(sample_weight, n),
        probs=probs,
    )
    if not (rows.has_group & rows.has_cluster).any():
        raise InputError("No row has both a cluster and a group. Check the columns.")
    if incomplete := rows.incomplete():
        note(in_words(incomplete))
    return rows


def in_words(counts: dict[str, Any]) -> str:
    """Says what becomes of the rows that lack something.

    Args:
        counts: The result of `Rows.incomplete`, with None for a count that is withheld.

    Returns:
        Two sentences for each kind of row.
    """
    sentences = []
    for what, count in counts.items():
        number = f"{count:,}" if count else "A few"
        sentences.append(f"{number} row(s) {what}. {_EFFECTS[what]}")
    return " ".join(sentences)


def _are_noise(names: list[Any]) -> np.ndarray:
    """Finds the cluster -1, if the clusters are numbered from 0: two classes may be -1 and 1."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
    is_numbering = (numbers == 0).any() and not (numbers < _NOISE).any()
    return (numbers == _NOISE) & is_numbering


def _read_assignments(assignments: Any, confidence: Any) -> tuple[Any, Any, np.ndarray | None]:
    """Each row's cluster by name, its confidence or None, and its probabilities or None."""
    array = categories.as_columns(assignments)
    if not isinstance(array, pd.Series | pd.DataFrame):
        array = np.asarray(array)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"assignments has shape {array.shape}. Give [n, k] probabilities or [n] cluster names."
        )
    if confidence is not None:
        confidence = _probabilities(confidence, "confidence")

    if array.ndim == 1 or array.shape[1] == 1:
        if confidence is not None and confidence.shape != (len(array),):
            raise InputError(
                f"confidence has shape {confidence.shape} for {len(array)} rows. Give one value "
                "for each row."
            )
        return array, confidence, None

    if confidence is not None:
        raise InputError("Probabilities carry their own confidence. Leave out `confidence`.")
    probs = _probabilities(array, "assignments")
    is_off = ~np.isclose(probs.sum(1), 1, rtol=0, atol=0.02) & ~np.isnan(probs).all(1)
    if is_off.any():
        row = is_off.argmax()
        raise InputError(
            f"Row {row} of assignments sums to {probs[row].sum():.3g}, not 1. Normalize the rows, "
            "or give cluster names."
        )
    return categories.likeliest(probs), probs.max(1), probs


def _probabilities(values: Any, what: str) -> np.ndarray:
    """Floats from 0 to 1, with NaN for the missing; or an error that names the argument."""
    values = containers.as_column(values)
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(float, na_value=np.nan)
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not numeric. Give probabilities in [0, 1].") from None
    is_valid = ((array >= 0) & (array <= 1 + 1e-6)) | np.isnan(array)
    if not is_valid.all():
        where = tuple(np.argwhere(~np.atleast_1d(is_valid))[0])
        raise InputError(
            f"{what} is {np.atleast_1d(array)[where]} in row {where[0]}. "
            "Give probabilities in [0, 1]."
        )
    return array
