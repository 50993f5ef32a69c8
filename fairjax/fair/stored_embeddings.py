"""The embeddings of tables' models from before format version 6. Nothing fits these any more.

Their fields are in alphabetical order, which is the order of their arrays in old checkpoints.
"""

import dataclasses
from typing import Self

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.embeddings import CORNER, Embedding
from fairjax.fair.pytrees import pytree, static

_DOF = 10.0
_NOISE_KEPT = 0.5


@pytree
class StoredReading:
    """How a `StoredMixture` reads [n, p] prepared rows.

    Attributes:
        basis: [p, d] map to the mixture's dimensions.
        highs: [levels] up to which an entry shows each level of a category.
        lows: [levels] above which it does.
        mean: [p] of the transformed entries.
        origins: [p] of the arcsinh that takes the skew out of an entry.
        places: [levels] the entry that shows each level.
        units: [p] of that arcsinh; zero where the entry stays as it is.
    """

    basis: AnyArray
    highs: AnyArray
    lows: AnyArray
    mean: AnyArray
    origins: AnyArray
    places: AnyArray
    units: AnyArray

    def __call__(self, x: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Returns [n, d] numbers and [n, levels] indicators."""
        xp = array_api.namespace(x)
        is_skewed = self.units > 0
        unskewed = xp.where(
            is_skewed, xp.arcsinh((x - self.origins) / (self.units + ~is_skewed)), x
        )
        shown = x[:, self.places.astype(int)]
        return (unskewed - self.mean) @ self.basis, (self.lows < shown) & (shown <= self.highs)


@pytree
class StoredMixture(Embedding):
    """The tempered posteriors of a mixture of Student's t with a covariance for each cluster.

    Attributes:
        cells: [groups, k, d] means, under the whiteners.
        log_levels: [k, levels] the log of each level's chance.
        log_weights: [groups, k] of the cells, with the volume of their noise taken out.
        reading: Of the rows.
        temperature: [] divides the logits.
        whiteners: [k, d, d] maps that give each cluster's noise the identity covariance.
        reads_group: Whether it reads each row's group, or sums over the groups.
    """

    cells: AnyArray
    log_levels: AnyArray
    log_weights: AnyArray
    reading: StoredReading
    temperature: AnyArray
    whiteners: AnyArray
    reads_group: bool = static(default=False)

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        xp = array_api.namespace(self, x)
        numbers, indicators = self.reading(x)
        z = numbers @ self.whiteners
        cells = self.cells.swapaxes(0, 1)
        squares = (z * z).sum(-1)[..., None] + (cells * cells).sum(-1)[:, None] - 2 * z @ cells.mT
        tails = (_DOF + z.shape[-1]) / 2 * xp.log1p(xp.maximum(squares, 0) / _DOF)
        logits = self.log_weights.T[:, None] - tails
        if self.reads_group:
            logits = xp.where(array_api.one_hot(groups, len(self.cells)), logits, -1e30)
        logits = array_api.logsumexp(logits, axis=-1).T + indicators @ self.log_levels.T
        return CORNER * array_api.softmax(logits / self.temperature)

    @property
    def needs_groups(self) -> bool:
        return self.reads_group

    def with_groups(self, reads_group: bool) -> Self:
        return dataclasses.replace(self, reads_group=reads_group)


@pytree
class StoredAlignment(Embedding):
    """A row's expected cluster mean plus half of its noise, once its group's shift is undone.

    Attributes:
        basis: [p, d] map from prepared rows to the mixture's dimensions.
        means: [k, d] of the clusters, whitened.
        offsets: [groups, d] of each group.
        priors: [groups] log weights, with the volume of each group's noise taken out.
        quirks: [groups, k, d] the random effects by which each group departs from the means.
        scales: [groups, d] of each group.
        tweaks: [groups, d, d] maps that whiten each group's own noise after the whitener.
        whitener: [d, d] map that whitens the shared noise.
        span: [d, k] the last projection.
        reads_group: Whether it reads each row's group, or infers it.
    """

    basis: AnyArray
    means: AnyArray
    offsets: AnyArray
    priors: AnyArray
    quirks: AnyArray
    scales: AnyArray
    tweaks: AnyArray
    whitener: AnyArray
    span: AnyArray
    reads_group: bool = static(default=False)

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        xp = array_api.namespace(self, x)
        z = (x @ self.basis - self.offsets[:, None]) / self.scales[:, None]
        z = z @ self.whitener @ self.tweaks  # [groups, n, d]
        cells = (self.means + self.quirks) @ self.tweaks
        logits = z @ cells.mT - xp.square(cells).sum(-1)[:, None] / 2
        posteriors = array_api.softmax(logits)
        points = posteriors @ self.means + _NOISE_KEPT * (z - posteriors @ cells)
        if self.reads_group:
            membership = array_api.one_hot(groups, len(z)).T
        else:
            evidence = array_api.logsumexp(logits, axis=-1) - xp.square(z).sum(-1) / 2
            membership = array_api.softmax(self.priors[:, None] + evidence, axis=0)
        return (membership[..., None] * points).sum(0) @ self.span

    @property
    def needs_groups(self) -> bool:
        return self.reads_group

    def with_groups(self, reads_group: bool) -> Self:
        return dataclasses.replace(self, reads_group=reads_group)
