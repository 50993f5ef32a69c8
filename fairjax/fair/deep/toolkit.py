"""What a method that trains a network builds its trainer from."""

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

from fairjax._runtime import compiled
from fairjax.errors import InputError
from fairjax.fair import sampling
from fairjax.fair.data import Data
from fairjax.fair.deep import mixes, steps
from fairjax.fair.deep.method import Method, Term, student_t
from fairjax.fair.deep.nets import encoders, running
from fairjax.fair.deep.network import Fitted
from fairjax.fair.deep.parts import Parts
from fairjax.fair.prices import GroupNetworks
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import multipliers
from fairjax.fair.trainer import Hyper, Params, State, Step, Trainer, subkey
from fairjax.fair.trainer import keep as trainer_keep

_LARGEST_LIGHT_IMAGE = 64  # Pixels a side.

_LIGHT_CHUNK = 512  # Rows that a small network takes at once,
_HEAVY_CHUNK = 256  # a large one on an accelerator,
_HEAVY_CPU_CHUNK = 32  # and a large one on a CPU, whose cache holds no more.
_LIGHT_STATISTICS_ROWS = 4096
_HEAVY_STATISTICS_ROWS = 256
_KMEANS_ROWS = 8192

_jit_method = functools.partial(compiled.jit, static_argnums=0)


@dataclasses.dataclass(frozen=True, eq=False)
class Toolkit:
    """A run's structure and parts. It holds no array, and is static under jit.

    A method that is made of these functions takes its user's encoder, terms, optimizer and views,
    and can be swept, sharded and resumed, with no code of its own for any of that.

    Attributes:
        structure: The method's static `Settings`, such as `k`, `steps` and `batch_size`.
        method: The method that it is for.
        parts: The user's own parts. Their terms join every step.
    """

    structure: Any
    method: Method
    parts: Parts

    @functools.cached_property
    def module(self) -> nn.Module:
        """The encoder, from `(x, membership)` to [n, d] embeddings of unit scale."""
        encoder = self.parts.encoder
        return self.structure.module() if encoder is None else encoders.Spherical(encoder, None)

    @functools.cached_property
    def trainer(self) -> Trainer:
        """The method's trainer. It is built once, since fresh closures would compile again."""
        return self.method.build(self)

    def init(self, key: Array, data: Data, **params: Any) -> State:
        """A trainer's `init`.

        Args:
            key: The run's key.
            data: The training set. Any parameters in `data.start` replace the random ones.
            **params: Any more parameters, such as a decoder's.

        Returns:
            The state at step 0, with an "encoder" and "centers" that wait to be placed.
        """
        return self._init(key, data.start or {}, params)

    @_jit_method
    def _init(self, key: Array, start: Params, more: Params) -> State:
        structure = self.structure
        x = jnp.zeros((1, *structure.input_shape))
        groups = jnp.zeros(1, jnp.int32)
        key = jax.random.split(subkey(key, "init"))[0]
        encoder = running.first_params(self.module, key, x, structure.membership(groups))
        centers = jnp.zeros((structure.k, structure.embedding_dim))
        random = traverse_util.flatten_dict({"encoder": encoder, "centers": centers}, True)
        params = traverse_util.unflatten_dict(random | traverse_util.flatten_dict(start))
        return self.restart(params | more)

    @_jit_method
    def restart(self, params: Params, memory: dict[str, Any] | None = None) -> State:
        """Returns the state at step 0 with these parameters and a fresh optimizer."""
        optimizer = self.parts.optimizer or steps.adamw(0.0, 0.0)
        return State(jnp.int32(0), params, optimizer.init(params), memory or {})

    keep = staticmethod(trainer_keep)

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

        Returns:
            A function from `(key, state, data, hyper)` to the next state and the losses.
        """
        if twice := terms.keys() & self.parts.terms.keys():
            raise InputError(f"The method has a term {min(twice)!r} already. Rename yours.")
        usual = functools.partial(steps.cosine_decay, steps=self.structure.steps)
        terms = {**terms, **self.parts.terms}
        options = steps.StepOptions(terms, schedule or usual, paired, clustering, held)
        return compiled.jit(functools.partial(steps.step, self, options))

    def finish(self, state: State, data: Data, hyper: Hyper) -> Rule:
        """A trainer's `finish`. It freezes the encoder's statistics on the training rows."""
        variables = self.freeze(state.params["encoder"], mixes.as_drawn(state, data))
        return Fitted(variables, state.params["centers"], hyper, self)

    def with_min_size(self, rule: Rule, data: Data) -> Rule:
        """Returns a finished rule with the prices that give each cluster `min_size` rows."""
        if not self.structure.min_size:
            return rule
        return _with_min_size(rule, data, self.structure.min_size)

    def for_prediction(self) -> "Toolkit":
        """Returns the toolkit without the parts that only training uses."""
        return shared(self.structure, self.method, Parts(**self.parts.for_prediction()))

    def assignment(self) -> dict[str, Any]:
        """Returns the method's `Rule.assign` and `Rule.assign_batch`, by name."""
        is_usual = self.method.assign is student_t
        return {"assign": None if is_usual else self.assign, "assign_batch": self.method.balance}

    @_jit_method
    def assign(self, embeddings: Array, centers: Array, hyper: Hyper) -> Array:
        """Returns the method's [n, k] probabilities of scaled embeddings."""
        return self.method.assign(embeddings, centers, hyper)

    @_jit_method
    @jax.default_matmul_precision("highest")
    def freeze(self, encoder: Params, data: Data) -> Params:
        """Returns an encoder's variables, with statistics of training rows without views."""
        count = _LIGHT_STATISTICS_ROWS
        if self._is_heavy:
            count = min(_HEAVY_STATISTICS_ROWS, len(data.x))
        balanced = self.structure.balanced_batches or self.structure.group_norm
        rows = sampling.split_rows(sampling.representative_rows(data, count, balanced))
        return {"params": encoder, **self.encode_batch(encoder, data.x[rows], data.groups[rows])[1]}

    @_jit_method
    def embed(self, variables: Params, data: Data) -> Array:
        """Returns [n, d] unscaled embeddings of the rows that the data draws from, else zeros."""
        size = min(self.chunk_size, len(data.x))
        first, count = sampling.extent(data)

        def fill(chunk: Array, embeddings: Array) -> Array:
            rows = data.members[first + jnp.minimum(chunk * size + jnp.arange(size), count - 1)]
            x, groups = sampling.split_rows((data.x[rows], data.groups[rows]))
            return embeddings.at[rows].set(self.encode(variables, x, groups))

        empty = jnp.zeros((len(data.x), self.structure.embedding_dim))
        return jax.lax.fori_loop(0, -(-count // size), fill, empty)

    def embed_all(self, encoder: Params, data: Data) -> Array:
        """Returns [n, d] unscaled embeddings of the training rows, by an encoder's parameters."""
        return self.embed(self.freeze(encoder, data), data)

    def centers(self, key: Array, embeddings: Array, data: Data, hyper: Hyper) -> Array:
        """Returns [k, d] k-means centers of the result of `embed_all`, once that is scaled."""
        radius = hyper["embedding_radius"]
        return _centers(subkey(key, "centers"), embeddings, data, radius, self.structure.k)

    @_jit_method
    def encode_batch(
        self, encoder: Params, x: Array, groups: Array, key: Array | None = None
    ) -> tuple[Array, Params]:
        """Embeds a batch under its own statistics, as in training.

        Args:
            encoder: The encoder's parameters.
            x: [n, ...] prepared rows.
            groups: [n] their group indices.
            key: For dropout; None turns it off.

        Returns:
            [n, d] unscaled embeddings, and the batch's statistics.
        """
        return running.on_batch(self.module, encoder, x, self.structure.membership(groups), key)

    @_jit_method
    def encode(
        self,
        variables: Params,
        x: Array,
        groups: Array,
        group_networks: GroupNetworks | None = None,
    ) -> Array:
        """Embeds rows under frozen statistics, so that no row affects another.

        Args:
            variables: From `freeze`.
            x: [n, ...] prepared rows.
            groups: [n] their group indices, with -1 for a missing group.
            group_networks: Estimate the groups that are missing, or that may not be read.

        Returns:
            [n, d] unscaled embeddings.
        """
        if self.method.embed:
            return self.method.embed(variables, x, groups)
        membership = self.structure.membership(groups)
        if group_networks is not None:
            with jax.default_matmul_precision("highest"):
                estimates = group_networks(encoders.flattened(x))
            is_read = (groups >= 0) & self.structure.needs_groups
            membership = jnp.where(is_read[:, None], membership, estimates)
        return running.frozen(self.module, variables, x, membership)

    @property
    def chunk_size(self) -> int:
        """How many rows `encode` should get at once."""
        if not self._is_heavy:
            return _LIGHT_CHUNK
        return _HEAVY_CPU_CHUNK if jax.default_backend() == "cpu" else _HEAVY_CHUNK

    @property
    def _is_heavy(self) -> bool:
        if self.parts.encoder is None:
            return getattr(self.structure, "encoder", None) == "resnet50"
        return math.prod(self.structure.input_shape[:-1]) > _LARGEST_LIGHT_IMAGE**2

    def __reduce__(self) -> tuple[Any, ...]:
        return shared, (self.structure, self.method, self.parts)  # Without its compiled code.


@functools.lru_cache(maxsize=64)
def shared(structure: Any, method: Method, parts: Parts) -> Toolkit:
    """Returns the one toolkit of these equal arguments, so that nothing is traced twice."""
    return Toolkit(structure, method, parts)


@functools.partial(compiled.jit, static_argnames="k")
@jax.default_matmul_precision("highest")
def _centers(key: Array, embeddings: Array, data: Data, radius: Array, k: int) -> Array:
    from ott.tools import k_means  # It takes seconds to load, and prediction needs none of it.

    rows = sampling.representative_rows(data, min(len(embeddings), _KMEANS_ROWS), balanced=False)
    points = embeddings[rows] * radius
    return k_means.k_means(points, k, n_init=20, max_iterations=50, rng=key).centroids


_with_min_size = compiled.jit(multipliers.with_min_size, static_argnames="min_size")
