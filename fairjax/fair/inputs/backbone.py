"""A frozen network that turns pictures into features, on all of this host's devices."""

import dataclasses
import functools
import hashlib
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm.auto import tqdm

from fairjax._runtime import hosts
from fairjax.errors import InputError
from fairjax.fair.deep.augmentation import Augmentation, augment
from fairjax.fair.deep.nets import backbones, pretrained
from fairjax.fair.deep.nets.backbones import WIDTH, ResNet50
from fairjax.fair.embeddings import in_chunks
from fairjax.fair.inputs.arrays import resized_shape
from fairjax.fair.inputs.cache import cached
from fairjax.images import lazy, loading
from fairjax.images.pixels import unit_pixels

TOKENS = {"both": slice(None), "class": slice(WIDTH), "patches": slice(WIDTH, None)}

_IMAGES_AT_ONCE = 128  # For each device.
_CPU_PIXELS = 224 * 224  # In a batch.
_CPU_BATCHES = 4  # In a call.


class View(NamedTuple):
    """One random view of each picture. The pixels seed it, so that every split finds it cached."""

    number: int
    strength: Augmentation

    def __call__(self, images: np.ndarray) -> np.ndarray:
        pixels = unit_pixels(images)
        seeds = np.array([zlib.crc32(image.tobytes(), self.number) for image in pixels], np.uint32)
        return in_chunks(functools.partial(_viewed, self.strength), seeds, pixels, size=32)


@jax.jit
def _viewed(strength: Augmentation, seeds: Array, pixels: Array) -> Array:
    def one(seed: Array, picture: Array) -> Array:
        return augment(jax.random.key(seed), picture[None] - 0.5, strength)[0] + 0.5

    return jax.vmap(one)(seeds, pixels)


@dataclasses.dataclass(frozen=True)
class ResNetBlocks:
    """The pooled outputs of these residual blocks, from 1 to 16.

    They are always computed in float32. In bfloat16 a picture's features would move by up to 8% of
    their distance from the mean, where DINOv2's move by 2.5%.
    """

    blocks: tuple[int, ...]

    def __call__(self, variables: dict[str, Any], images: Array) -> Any:
        return ResNet50().apply(variables, images, jnp.ones((len(images), 1)), self.blocks)


@dataclasses.dataclass(frozen=True)
class DinoTokens:
    """The last layer's class token, and the mean of its patch tokens."""

    dtype: str = "float32"

    def __call__(self, variables: dict[str, Any], images: Array) -> Any:
        tokens = jnp.asarray(backbones.DinoV2(self.dtype).apply(variables, images))
        return tokens[:, 0], tokens[:, 1:].mean(1)


@dataclasses.dataclass(frozen=True, eq=False)
class OwnFeatures:
    """A user's function of images from -0.5 to 0.5."""

    function: Callable[[Array], Array]

    def __call__(self, variables: dict[str, Any], images: Array) -> Any:
        features = self.function(images)
        if np.ndim(features) != 2 or len(features) != len(images):
            raise InputError(
                f"For images of shape {images.shape}, features returned {np.shape(features)}. Make "
                "it return one vector for each."
            )
        return [features.astype(jnp.float32)]


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """A frozen network.

    Attributes:
        variables: Its weights.
        image_shape: What images are resized to.
        outputs: `(variables, images)` to the [n, features] arrays that are taken from it.
        kept: Which of their columns are used. The cache holds them all.
    """

    variables: dict[str, Any]
    image_shape: tuple[int, ...]
    outputs: ResNetBlocks | DinoTokens | OwnFeatures
    kept: slice = dataclasses.field(default_factory=lambda: slice(None))

    @classmethod
    def of(
        cls,
        fields: Mapping[str, Any],
        raw_shape: tuple[int, ...],
        function: Any,
        variables: Any = None,
    ) -> "Backbone":
        """Makes the backbone of a config.

        Args:
            fields: A resolved config.
            raw_shape: The shape of one image as the user gives it.
            function: The user's own backbone, if there is one.
            variables: The weights; by default those that the config names.

        Returns:
            The backbone.
        """
        shape = resized_shape(raw_shape, fields["image_size"])
        if function is not None:
            return cls({}, shape, OwnFeatures(function))
        section = fields[fields["features"].removesuffix("50")]
        if fields["features"] == "resnet50":
            weights = variables or pretrained.RESNET.load(section["weights"])
            return cls(weights, shape, ResNetBlocks(tuple(section["blocks"])))
        # A CPU has no quicker arithmetic for the narrow type.
        dtype = "float32" if jax.default_backend() == "cpu" else section.get("dtype", "float32")
        weights = variables or pretrained.DINOV2.load(section["weights"])
        sides = (backbones.PATCH * max(round(side / backbones.PATCH), 1) for side in shape[:2])
        return cls(weights, (*sides, shape[2]), DinoTokens(dtype), TOKENS[section["tokens"]])

    def __call__(self, images: Any, rows: np.ndarray, view: View | None = None) -> np.ndarray:
        """Computes features, or finds them in the cache.

        Args:
            images: Checked [n, h, w, c] images. Lazy ones are decoded ahead, and only if need be.
            rows: [m] row numbers.
            view: Is taken of each picture first.

        Returns:
            [m, features]. Each of the network's outputs has unit length.
        """
        title = "features" if view is None else f"features of view {view.number + 1}"
        fingerprint = self._fingerprint + (repr(view).encode() if view else b"")

        def compute(read: Callable[[], np.ndarray], places: list[int]) -> np.ndarray:
            return self.compute(view(read()[places]) if view else read()[places])

        size = _IMAGES_AT_ONCE * jax.local_device_count()
        tasks = np.split(rows, range(size, len(rows), size))
        parts = []
        with (
            loading.ahead(functools.partial(lazy.identified, images), tasks) as batches,
            # Shown only on a terminal, and only when the cache can't answer at once.
            tqdm(desc=title, total=len(rows), unit="image", disable=None, delay=2) as bar,
        ):
            for digests, read in batches:
                parts.append(cached(functools.partial(compute, read), digests, fingerprint))
                bar.update(len(digests))
        return np.concatenate(parts)[:, self.kept]

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Returns the [n, features] of checked [n, h, w, c] images, without the cache."""
        arguments = self.outputs, self.image_shape, self._on_devices
        is_cpu = jax.default_backend() == "cpu"
        # A CPU is fastest when a batch's activations fit in its cache.
        cpu_batch = min(max(_CPU_PIXELS // math.prod(self.image_shape[:2]), 1), 16)
        if is_cpu and self._mesh.size == 1:
            # A second batch takes up the cores that the first leaves idle between layers.
            run = functools.partial(_run_in_turn, *arguments)
            return in_chunks(run, images, size=_CPU_BATCHES * cpu_batch, threads=2)

        def run_split(batch: np.ndarray) -> Array:
            return _run(*arguments, jax.device_put(batch, hosts.split(self._mesh)))

        size = (cpu_batch if is_cpu else _IMAGES_AT_ONCE) * self._mesh.size
        return in_chunks(run_split, images, size=size)

    @functools.cached_property
    def _mesh(self) -> jax.sharding.Mesh:
        return hosts.in_a_row(jax.local_devices())

    @functools.cached_property
    def _on_devices(self) -> dict[str, Any]:
        return jax.device_put(self.variables, hosts.whole(self._mesh))

    @functools.cached_property
    def _fingerprint(self) -> bytes:
        if isinstance(self.outputs, OwnFeatures):  # Its code and weights are known by their effect.
            probe = np.random.RandomState(0).random((2, *self.image_shape)).astype(np.float32)
            return hashlib.sha256(self.compute(probe).tobytes()).digest()
        about = self.image_shape, *dataclasses.astuple(self.outputs)
        digest = hashlib.sha256(repr(about).encode())
        for leaf in jax.tree.leaves(self.variables):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest.digest()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(outputs: Any, shape: tuple[int, ...], variables: dict[str, Any], pixels: Array) -> Array:
    images = jax.image.resize(unit_pixels(pixels) - 0.5, (len(pixels), *shape), "cubic")
    with jax.default_matmul_precision("float32"):  # A GPU's default would drop digits.
        parts = outputs(variables, images)
    return jnp.hstack([part / (jnp.linalg.norm(part, axis=1)[:, None] + 1e-12) for part in parts])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_in_turn(outputs: Any, shape: tuple[int, ...], variables: Any, pixels: Array) -> Array:
    """Several batches, which share the call's scratch memory: that is slow to get afresh."""
    batches = pixels.reshape(_CPU_BATCHES, -1, *pixels.shape[1:])
    return jnp.concatenate(jax.lax.map(functools.partial(_run, outputs, shape, variables), batches))
