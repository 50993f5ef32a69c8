"""A frozen backbone as a preprocessor: images become a few principal components of features."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax._runtime import hosts
from fairjax.fair.inputs.arrays import check_shape
from fairjax.fair.inputs.backbone import Backbone, View
from fairjax.fair.solvers import kmeans

_PCA_ROWS = 20_000
_COMPONENTS = 128


@dataclasses.dataclass(frozen=True, eq=False)
class FeaturePreprocessor:
    """A fixed map from users' images to vectors whose entries have a mean square of one.

    Attributes:
        raw_shape: Shape of one image as the user gives it.
        backbone: Gives each image's features.
        mean: [features] their mean in the training data.
        basis: [features, components] their principal axes there, and any erasure of the group.
    """

    raw_shape: tuple[int, ...]
    backbone: Backbone
    mean: np.ndarray
    basis: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of one prepared row."""
        return self.basis.shape[1:]

    @classmethod
    def fit(
        cls, images: Any, fields: Mapping[str, Any], function: Any = None
    ) -> "FeaturePreprocessor":
        """Fits the map. All hosts must call this, and each reads its share of the images.

        Args:
            images: Checked training images.
            fields: A resolved config.
            function: The user's own backbone, if there is one.

        Returns:
            The map.
        """
        backbone = Backbone.of(fields, images.shape[1:], function)
        features = hosts.by_shares(functools.partial(backbone, images), _fitted_rows(len(images)))
        mean = features.mean(0)
        section = fields.get(fields["features"].removesuffix("50"), {})
        basis = kmeans.principal_axes(features - mean, section.get("components", _COMPONENTS)).T
        return cls(images.shape[1:], backbone, mean, np.ascontiguousarray(basis, np.float32))

    def without_groups(
        self, images: Any, groups: np.ndarray, has_group: np.ndarray, k: int
    ) -> "FeaturePreprocessor":
        """Adds the erasure of the groups' offsets. All hosts must call this.

        Args:
            images: The training images.
            groups: [n] their group indices.
            has_group: [n] False for an image whose group is missing.
            k: The number of clusters.

        Returns:
            The new map.
        """
        rows = _fitted_rows(len(images))
        features = hosts.by_shares(functools.partial(self.backbone, images), rows)
        scores = (features[has_group[rows]] - self.mean) @ self.basis
        basis = self.basis @ _within_clusters(scores, groups[rows[has_group[rows]]], k)
        return dataclasses.replace(self, basis=np.ascontiguousarray(basis, np.float32))

    def __call__(self, images: Any) -> np.ndarray:
        """Returns [n, components] of checked images."""
        check_shape(images, self.raw_shape)
        return self._of_rows(images, None, np.arange(len(images)))

    def for_training(self, images: Any, view: View | None = None) -> np.ndarray:
        """Prepares the training images, or a view of each, with every host reading its share."""
        prepare = functools.partial(self._of_rows, images, view)
        return hosts.by_shares(prepare, np.arange(len(images)))

    def _of_rows(self, images: Any, view: View | None, rows: np.ndarray) -> np.ndarray:
        basis = self.basis.astype(float)
        parts = []
        for part in np.split(rows, range(_PCA_ROWS, len(rows), _PCA_ROWS)):
            x = (self.backbone(images, part, view) - self.mean) @ basis
            x /= np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-24)
            parts.append(x.astype(np.float32))
        return np.concatenate(parts)


def _fitted_rows(count: int) -> np.ndarray:
    return np.arange(0, count, -(-count // _PCA_ROWS))


def _within_clusters(x: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
    """Groups' means also differ by the classes that they hold, and that part should stay."""
    erased = x @ eraser(x, groups)
    directions = erased / np.maximum(np.linalg.norm(erased, axis=1, keepdims=True), 1e-12)
    return eraser(x, groups, kmeans.rough_clusters(directions, min(k, len(x)), restarts=3))


def eraser(x: np.ndarray, groups: np.ndarray, clusters: np.ndarray | None = None) -> np.ndarray:
    """Finds the linear map that gives all groups one mean, and moves the rows least.

    No linear rule can then tell the groups apart (LEACE; Belrose et al., 2023). At most half of
    the directions are erased, so that something is left to cluster when the groups are many.

    Args:
        x: [n, p] centered rows.
        groups: [n] their group indices.
        clusters: [n] if given, only the offsets that the groups have within these are taken out.

    Returns:
        A [p, p] matrix.
    """
    left, lengths, axes = np.linalg.svd(x.astype(float), full_matrices=False)
    used = lengths > 1e-5 * lengths[0]
    whitened = left[:, used]
    lengths = lengths[used]
    axes = axes[used]
    clusters = np.zeros_like(groups) if clusters is None else clusters
    members = np.equal.outer(groups, np.unique(groups))
    strata = np.equal.outer(clusters, np.unique(clusters))
    offsets = np.linalg.lstsq(np.c_[members, strata].astype(float), whitened)[0][: len(members.T)]
    sums = members.sum(0)[:, None] * (offsets - members.mean(0) @ offsets)
    _, strengths, erased = np.linalg.svd(sums, full_matrices=False)
    erased = erased[strengths > 1e-4][: min(len(sums) - 1, used.sum() // 2)]
    return np.eye(x.shape[1]) - (axes.T / lengths) @ erased.T @ (erased * lengths) @ axes
