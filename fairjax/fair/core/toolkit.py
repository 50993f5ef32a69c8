"""What a method builds its trainer from, and what that trainer ends in."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jax import Array

from fairjax.errors import InputError
from fairjax.fair.core import kmeans, mixes, prices, proxy, sampling, steps
from fairjax.fair.core.interface import (
    Hyper,
    Method,
    Params,
    Parts,
    State,
    Step,
    Term,
    Trainer,
    subkey,
)
from fairjax.fair.core.sampling import Data
from fairjax.fair.nets import encoders, residual, running

_LARGEST_LIGHT_IMAGE = 64  # Pixels a side.

_HEAVY_CHUNK = 32  # Rows that a large network takes at once.
_STATISTICS_CHUNKS = 8
_KMEANS_ROWS = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class Toolkit:
    """A run's structure and parts. It holds no array, and is static under jit.

    A method that is made of these functions takes its user's encoder, terms, optimizer and views,
    and can be swept, sharded and resumed, with no code of its own for any of that.

    Attributes:
        structure: The method's static `Settings`, such as `k`, `steps` and `batch_size`.
        method: The method that it is for.
        parts: The user's own. Their terms join every step.
    """

    structure: Any
    method: Method
    parts: Parts

    @functools.cached_property
    def module(self) -> nn.Module:
        """The encoder, from `(x, membership)` to [n, d] embeddings of unit scale."""
        own = self.parts.encoder
        return self.structure.module() if own is None else encoders.Spherical(own, None)

    @functools.cached_property
    def trainer(self) -> Trainer:
        """The method's. It is built once, since fresh closures would compile again."""
        return self.method.build(self)

    def init(self, key: Array, data: Data, **params: Any) -> State:
        """A trainer's `init`: the encoder, centers that wait to be placed, and any more params."""
        return self._init(key, data.start or {}, params)

    @functools.partial(jax.jit, static_argnums=0)
    def _init(self, key: Array, start: Params, more: Params) -> State:
        structure = self.structure
        x, groups = jnp.zeros((1, *structure.input_shape)), jnp.zeros(1, jnp.int32)
        key = jax.random.split(subkey(key, "init"))[0]
        encoder = running.first_params(self.module, key, x, structure.membership(groups))
        centers = jnp.zeros((structure.k, structure.embedding_dim))
        random = traverse_util.flatten_dict({"encoder": encoder, "centers": centers}, True)
        params = traverse_util.unflatten_dict(random | traverse_util.flatten_dict(start))
        return self.restart(params | more)

    @functools.partial(jax.jit, static_argnums=0)
    def restart(self, params: Params, memory: dict[str, Any] | None = None) -> State:
        """The state at step 0 with these parameters and a fresh optimizer."""
        optimizer = self.parts.optimizer or steps.adamw(0.0, 0.0)
        return State(jnp.int32(0), params, optimizer.init(params), memory or {})

    def keep(self, key: Array, state: State, data: Data, hyper: Hyper) -> State:
        """The `enter` of a phase that goes on from the state as it is."""
        return state

    def place_centers(self, key: Array, state: State, data: Data, hyper: Hyper) -> State:
        """The `enter` of a phase that clusters: it runs k-means on the embeddings of the rows."""
        centers = self.centers(key, self.embed_all(state.params["encoder"], data), data, hyper)
        return state._replace(params=state.params | {"centers": centers})

    def step(
        self,
        terms: Mapping[str, Term],
        *,
        schedule: steps.Schedule | None = None,
        paired: bool = True,
        clustering: bool = True,
        held: Collection[str] = (),
    ) -> Step:
        """A phase's jitted `step`: it draws a batch and views of it, and descends on some terms.

        Args:
            terms: By name. Each is logged, and weighs hyper["NAME_weight"], or else 1.
            schedule: `(hyper, step)` to that step's own numbers. By default the learning rate
                ramps up, and then falls as a cosine.
            paired: Whether each row comes with a partner. If not, groups are drawn equally.
            clustering: Whether the centers have been placed.
            held: The names of any parameters or modules that must not change, such as "centers".
        """
        if twice := terms.keys() & self.parts.terms.keys():
            raise InputError(f"The method has a term {min(twice)!r} already. Rename yours.")
        usual = functools.partial(steps.cosine_decay, steps=self.structure.steps)
        terms = {**terms, **self.parts.terms}
        rules = steps.Rules(terms, schedule or usual, paired, clustering, held)
        return jax.jit(functools.partial(steps.step, self, rules))

    def finish(self, state: State, data: Data, hyper: Hyper) -> "Fitted":
        """A trainer's `finish`. It freezes the encoder's statistics on the training rows."""
        variables = self.freeze(state.params["encoder"], mixes.as_drawn(state, data))
        return Fitted(variables, state.params["centers"], dict(hyper), self)

    def finish_with_min_size(self, state: State, data: Data, hyper: Hyper) -> "Fitted":
        """`finish`, with the prices that give each cluster `structure.min_size` rows."""
        fitted, min_size = self.finish(state, data, hyper), self.structure.min_size
        if not min_size:
            return fitted
        centers = fitted.centers / hyper["embedding_radius"]
        pricing = prices.for_sizes(self.embed(fitted.variables, data), centers, min_size)
        return dataclasses.replace(fitted, pricing=pricing)

    @functools.partial(jax.jit, static_argnums=0)
    @jax.default_matmul_precision("highest")
    def freeze(self, encoder: Params, data: Data) -> Params:
        """An encoder's variables, with statistics from training rows that are not augmented."""
        count = _STATISTICS_CHUNKS * self.chunk_size
        if self._is_heavy:
            count = min(count, len(data.x))
        balanced = self.structure.balanced_batches or self.structure.group_norm
        rows = sampling.split_rows(sampling.representative_rows(data, count, balanced))
        return {"params": encoder, **self.encode_batch(encoder, data.x[rows], data.groups[rows])[1]}

    @functools.partial(jax.jit, static_argnums=0)
    def embed(self, variables: Params, data: Data) -> Array:
        """[n, d] unscaled embeddings of the rows that the data draws from; zeros for any others."""
        size = min(self.chunk_size, len(data.x))
        first, count = sampling.extent(data)

        def fill(chunk: Array, embeddings: Array) -> Array:
            rows = data.members[first + jnp.minimum(chunk * size + jnp.arange(size), count - 1)]
            x, groups = sampling.split_rows((data.x[rows], data.groups[rows]))
            return embeddings.at[rows].set(self.encode(variables, x, groups))

        empty = jnp.zeros((len(data.x), self.structure.embedding_dim))
        return jax.lax.fori_loop(0, -(-count // size), fill, empty)

    def embed_all(self, encoder: Params, data: Data) -> Array:
        """[n, d] unscaled embeddings of the training rows, under an encoder's parameters."""
        return self.embed(self.freeze(encoder, data), data)

    def centers(self, key: Array, embeddings: Array, data: Data, hyper: Hyper) -> Array:
        """[k, d] k-means centers of the result of `embed_all`, once that is scaled."""
        radius, k = hyper["embedding_radius"], self.structure.k
        return _centers(subkey(key, "centers"), embeddings, data, radius, k)

    @functools.partial(jax.jit, static_argnums=0)
    def encode_batch(
        self, encoder: Params, x: Array, groups: Array, key: Array | None = None
    ) -> tuple[Array, Params]:
        """Unscaled embeddings under the batch's own statistics, and those. `key` is for dropout."""
        return running.on_batch(self.module, encoder, x, self.structure.membership(groups), key)

    @functools.partial(jax.jit, static_argnums=0)
    def encode(self, variables: Params, x: Array, groups: Array) -> Array:
        """[n, d] unscaled embeddings under frozen statistics, so that no row affects another."""
        if self.method.embed:
            return self.method.embed(variables, x, groups)
        membership = self.structure.membership(groups)
        if self.structure.encoder == "residual" and not self.structure.steps:
            return residual.uncorrected(variables, x, membership)
        if "proxy" in variables:
            membership = proxy.estimate(variables["proxy"], proxy.flattened(x))
        return running.frozen(self.module, variables, x, membership)

    @property
    def chunk_size(self) -> int:
        """How many rows `encode` should get at once."""
        return _HEAVY_CHUNK if self._is_heavy else running.ROWS

    @property
    def _is_heavy(self) -> bool:
        if self.parts.encoder is None:
            return getattr(self.structure, "encoder", None) == "resnet50"
        return math.prod(self.structure.input_shape[:-1]) > _LARGEST_LIGHT_IMAGE**2

    @property
    def needs_groups(self) -> bool:
        """Whether prediction needs each row's group."""
        return self.structure.needs_groups or self.method.balance is not None


@functools.partial(jax.jit, static_argnames="k")
def _centers(key: Array, embeddings: Array, data: Data, radius: Array, k: int) -> Array:
    rows = sampling.representative_rows(data, min(len(embeddings), _KMEANS_ROWS), False)
    return kmeans.best_centers(key, embeddings[rows] * radius, k)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """What training ends in, as a pytree.

    Attributes:
        variables: The encoder's.
        centers: [k, d] cluster centers.
        hyper: The run's numbers.
        kit: Its static part.
        pricing: Any prices on the clusters, for their balance or their least size.
    """

    variables: Params
    centers: Array
    hyper: Hyper
    kit: Toolkit = dataclasses.field(metadata={"static": True}, repr=False)
    pricing: prices.Pricing = dataclasses.field(default_factory=dict)


def from_embeddings(fitted: Fitted, embeddings: Array, x: Array, groups: Array) -> Array:
    """[n, k] probabilities of prepared rows that have these scaled embeddings."""
    if not fitted.pricing:
        return fitted.kit.method.assign(embeddings, fitted.centers, fitted.hyper)
    charges = fitted.hyper["embedding_radius"] ** 2 * prices.charges_of(fitted.pricing, x, groups)
    return prices.priced_assignment(embeddings, fitted.centers, charges, fitted.hyper["dof"])


def apply(fitted: Fitted, x: Array, groups: Array | None = None) -> Array:
    """[n, k] probabilities of prepared rows. It is pure, and jits, vmaps and differentiates.

    Args:
        fitted: From a trainer's `finish`, or `model.fitted`.
        x: [n, ...] prepared rows, such as `data.x` or `model.prepare(rows)`.
        groups: [n] indices into the sorted group names, if the model needs groups.

    >>> model = fair.fit(key, x, groups, {"k": 3, "method": "kmeans"})
    >>> jax.jit(fair.apply)(model.fitted, model.prepare(x[:5])).shape
    (5, 3)
    """
    kit, hyper = fitted.kit, fitted.hyper
    if kit.method.balance:
        raise InputError(f"{kit.method.title} has no rule for single rows. Use fair.assign.")
    if groups is None and kit.needs_groups:
        raise InputError("This model reads the group to predict. Give each row's group.")
    groups = jnp.zeros(len(x), int) if groups is None else groups
    units = kit.encode(fitted.variables, x, groups)
    return from_embeddings(fitted, hyper["embedding_radius"] * units, x, groups)
