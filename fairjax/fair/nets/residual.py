"""Encoders that start as k-means or as an aligned mixture, and learn a small correction."""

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


class Alignment(NamedTuple):
    """A fitted `methods.mixture`.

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


def shapes(columns: int, k: int, num_groups: int) -> Alignment:
    """That of each array."""
    d, g = dimensions(columns, k), num_groups
    return Alignment((columns, d), (g, d), (g, d), (d, d), (g, d, d), (k, d), (g, k, d), (g,))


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
    """A fixed linear map onto `size` dimensions, its "span", plus a correction that starts at 0."""

    width: int
    size: int

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        span = self.param("span", nn.initializers.zeros, (math.prod(x.shape[1:]), self.size))
        return onto_span(x, span) + _correction(self.width, self.size, x, membership)


class Aligned(nn.Module):
    """`Residual`, with the groups' shifts undone before the span. Its "alignment" is fixed too."""

    width: int
    size: int
    num_groups: int
    group_norm: bool

    @nn.compact
    def __call__(self, x: Array, membership: Array) -> Array:
        sizes = shapes(x.shape[1], self.size, self.num_groups)
        arrays = self.param("alignment", lambda _: Alignment(*map(jnp.ones, sizes))._asdict())
        span = self.param("span", nn.initializers.zeros, sizes.means[::-1])
        seen = membership if self.group_norm else jnp.ones((len(x), 1))
        start = uncorrected({"span": span, "alignment": arrays}, x, membership)
        return start + _correction(self.width, self.size, x, seen)


def _correction(width: int, size: int, x: Array, membership: Array) -> Array:
    hidden = MLP(width, name="backbone")(x, membership)
    project = nn.Dense(size, kernel_init=nn.initializers.zeros, name="projection")
    # Scaled down, or Adam's first steps would scatter the clusters.
    return project(hidden) / math.sqrt(width)


def uncorrected(params: Mapping[str, Any], x: Array, membership: Array) -> Array:
    """[n, d] embeddings that `Residual` or `Aligned` gives before it is trained."""
    if "alignment" in params:
        alignment = Alignment(**jax.lax.stop_gradient(params["alignment"]))
        x = positions(alignment, x, membership)
    return onto_span(x, params["span"])


def onto_span(x: Array, span: Array) -> Array:
    """[n, d] image of [n, ...] inputs under a [p, d] linear map that is not trained."""
    return jnp.matmul(x.reshape(len(x), -1), jax.lax.stop_gradient(span), precision="highest")
