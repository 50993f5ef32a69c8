"""An encoder that starts as k-means or as a mixture, and learns a small correction."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from fairjax.fair.nets.encoders import MLP

# The share of a row's noise that it keeps. All of it would carry rows into other clusters, since
# the shared means lie closer together than one group's own do.
_NOISE_KEPT = 0.5
DOF = 10.0  # Of the mixture's Student's t.
CORNER = 2.5  # A row that is sure of its cluster lies this far along that cluster's axis.


class Reading(NamedTuple):
    """How a mixture reads [n, p] prepared rows.

    Attributes:
        origins: [p] of the arcsinh that takes the skew out of an entry.
        units: [p] likewise; zero where the entry stays as it is.
        mean: [p] after that.
        basis: [p, d] map to the mixture's dimensions.
        places: [levels] the entry that shows each level of a category.
        lows: [levels] above which it does.
        highs: [levels] up to which it does.
    """

    origins: Any
    units: Any
    mean: Any
    basis: Any
    places: Any
    lows: Any
    highs: Any

    def bent(self, x: Any) -> Any:
        """[n, p] rows without their skew."""
        xp, is_bent = x.__array_namespace__(), self.units > 0
        return xp.where(is_bent, xp.arcsinh((x - self.origins) / (self.units + ~is_bent)), x)

    def __call__(self, x: Any) -> tuple[Any, Any]:
        """[n, d] numbers, and [n, levels] indicators."""
        shown = x[:, self.places.astype(int)]
        return (self.bent(x) - self.mean) @ self.basis, (self.lows < shown) & (shown <= self.highs)


class Mixture(NamedTuple):
    """What `mixture.search` has found.

    Attributes:
        reading: Of the rows.
        whiteners: [k, d, d] of each cluster's noise.
        cells: [groups, k, d] means, under those.
        log_weights: [groups, k] of the cells, with the volume of their noise taken out.
        log_levels: [k, levels] of each level's chance.
        temperature: [] softens the posteriors, most of which would round to 0 or 1.
    """

    reading: Reading
    whiteners: Any
    cells: Any
    log_weights: Any
    log_levels: Any
    temperature: Any

    def to_params(self) -> dict[str, Any]:
        """Its arrays by name."""
        return self._asdict() | {"reading": self.reading._asdict()}

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Mixture":
        """The inverse of `to_params`."""
        return cls(**{**params, "reading": Reading(**params["reading"])})

    def embed(self, x: Any, membership: Any) -> Any:
        """[n, k] softened posteriors times `CORNER`, in NumPy or in JAX as the rows are.

        A one-hot [n, groups] `membership` gives the groups. One column of ones sums over them.
        """
        xp, (numbers, indicators) = x.__array_namespace__(), self.reading(x)
        z, cells = numbers @ self.whiteners, self.cells.swapaxes(0, 1)
        squares = (z * z).sum(-1)[..., None] + (cells * cells).sum(-1)[:, None] - 2 * z @ cells.mT
        tails = (DOF + z.shape[-1]) / 2 * xp.log1p(xp.maximum(squares, 0) / DOF)
        logits = xp.where(membership > 0, self.log_weights.T[:, None] - tails, -1e30)
        logits = xp.logaddexp.reduce(logits, axis=-1).T + indicators @ self.log_levels.T
        logits /= self.temperature
        return CORNER * xp.exp(logits - xp.logaddexp.reduce(logits, axis=1, keepdims=True))


class Alignment(NamedTuple):
    """What `mixture.search.aligned` has found.

    Attributes:
        basis: [p, d] map from prepared rows to the mixture's dimensions.
        offsets: [groups, d].
        scales: [groups, d].
        whitener: [d, d].
        tweaks: [groups, d, d] that whiten each group's own noise after it.
        means: [k, d] of the clusters, whitened.
        quirks: [groups, k, d] by which each group departs from those.
        priors: [groups] log weights, with the volume of each group's noise taken out.
    """

    basis: Any
    offsets: Any
    scales: Any
    whitener: Any
    tweaks: Any
    means: Any
    quirks: Any
    priors: Any


def dimensions(columns: int, k: int) -> int:
    """How many the mixture has, for rows of this length."""
    return min(columns, max(32, 2 * k))


def positions(alignment: Alignment, x: Array, membership: Array) -> Array:
    """[n, d] places of [n, p] rows: their expected cluster mean, and some of their noise.

    A one-hot [n, groups] `membership` gives the groups. With one column of ones they are inferred.
    """
    with jax.default_matmul_precision("highest"):
        z = ((x @ alignment.basis)[:, None] - alignment.offsets) / alignment.scales
        z = jnp.einsum("ngd,gde->nge", z @ alignment.whitener, alignment.tweaks)
        cells = (alignment.means + alignment.quirks) @ alignment.tweaks
        near = jnp.einsum("ngd,gkd->ngk", z, cells) - jnp.square(cells).sum(-1) / 2
        shares = jax.nn.softmax(near)
        noise = z - jnp.einsum("ngk,gkd->ngd", shares, cells)
        places = shares @ alignment.means + _NOISE_KEPT * noise
        if membership.shape[1] == 1:
            evidence = jax.nn.logsumexp(near, axis=-1) - jnp.square(z).sum(-1) / 2
            membership = jax.nn.softmax(alignment.priors + evidence)
        return jnp.einsum("ng,ngd->nd", membership, places)


class Residual(nn.Module):
    """A fixed start, which its parameters must be given, plus a correction that starts at zero."""

    width: int
    size: int
    group_norm: bool

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        hidden = MLP(self.width, name="backbone")(x, membership if self.group_norm else _blind(x))
        project = nn.Dense(self.size, kernel_init=nn.initializers.zeros, name="projection")
        # Scaled down, or Adam's first steps would scatter the clusters.
        correction = project(hidden) / math.sqrt(self.width)
        if self.is_initializing():
            return correction
        return uncorrected(self.variables["params"], x, membership) + correction


def _blind(x: Array) -> Array:
    return jnp.ones((len(x), 1))


@jax.default_matmul_precision("highest")
def uncorrected(params: Mapping[str, Any], x: Any, membership: Any) -> Any:
    """[n, k] embeddings of the start: a "mixture" plus a "span", which follows any "alignment".

    Without an alignment, NumPy arrays stay in NumPy and nothing is compiled.
    """
    if "alignment" in params:
        x = positions(Alignment(**params["alignment"]), x, membership)
    places = Mixture.of(params["mixture"]).embed(x, membership) if "mixture" in params else 0
    return places + x.reshape(len(x), -1) @ params["span"] if "span" in params else places
