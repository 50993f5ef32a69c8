"""A frozen backbone as a preprocessor: images become a few principal components of features.

Each image's features are kept on disk, so that another seed, split or method reuses them.
"""

import contextlib
import dataclasses
import functools
import hashlib
import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm.auto import tqdm

from fairjax._runtime import storage
from fairjax.errors import InputError, note
from fairjax.fair.deep.augmentation import Augmentation, augment
from fairjax.fair.deep.nets import backbones, pretrained
from fairjax.fair.deep.nets.backbones import WIDTH, ResNet50
from fairjax.fair.embeddings import in_chunks
from fairjax.fair.inputs.arrays import check_shape, resized_shape
from fairjax.fair.solvers import kmeans
from fairjax.images import unit_pixels

_PCA_ROWS = 20_000
_COMPONENTS = 128

TOKENS = {"both": slice(None), "class": slice(WIDTH), "patches": slice(WIDTH, None)}

_IMAGES_AT_ONCE = 128
_CPU_PIXELS = 224 * 224  # In a batch.
_CPU_BATCHES = 4  # In a call.

_CACHE_FILE = "features-1.sqlite"  # A change in how features are computed needs a new name.


class View(NamedTuple):
    """One random view of each picture. The pixels seed it, so that every split finds it cached."""

    number: int
    strength: Augmentation

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        seeds = np.array([zlib.crc32(image.tobytes(), self.number) for image in pixels], np.uint32)
        return in_chunks(functools.partial(_viewed, self.strength), seeds, pixels, size=32)


@jax.jit
def _viewed(strength: Augmentation, seeds: Array, pixels: Array) -> Array:
    def one(seed: Array, picture: Array) -> Array:
        return augment(jax.random.key(seed), picture[None] - 0.5, strength)[0] + 0.5

    return jax.vmap(one)(seeds, pixels)


@dataclasses.dataclass(frozen=True)
class ResNetBlocks:
    """The pooled outputs of these residual blocks, from 1 to 16."""

    blocks: tuple[int, ...]

    def __call__(self, variables: dict[str, Any], images: Array) -> Any:
        return ResNet50().apply(variables, images, jnp.ones((len(images), 1)), self.blocks)


@dataclasses.dataclass(frozen=True)
class DinoTokens:
    """The last layer's class token, and the mean of its patch tokens."""

    def __call__(self, variables: dict[str, Any], images: Array) -> Any:
        tokens = jnp.asarray(backbones.DinoV2().apply(variables, images))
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
        if fields["features"] == "resnet50":
            weights = variables or pretrained.RESNET.load(fields["resnet"]["weights"])
            return cls(weights, shape, ResNetBlocks(tuple(fields["resnet"]["blocks"])))
        weights = variables or pretrained.DINOV2.load(fields["dinov2"]["weights"])
        sides = (backbones.PATCH * max(round(side / backbones.PATCH), 1) for side in shape[:2])
        return cls(weights, (*sides, shape[2]), DinoTokens(), TOKENS[fields["dinov2"]["tokens"]])

    def __call__(
        self, images: np.ndarray, rows: np.ndarray, view: View | None = None
    ) -> np.ndarray:
        """[rows, features] of checked images, or of a view. Each output has unit length."""
        parts = []
        title = "features" if view is None else f"features of view {view.number + 1}"
        fingerprint = self._fingerprint + (repr(view).encode() if view else b"")

        def compute(pixels: np.ndarray) -> np.ndarray:
            return self.compute(view(pixels) if view else pixels)

        # Shown only on a terminal, and only when the cache can't answer at once.
        with tqdm(desc=title, total=len(rows), unit="image", disable=None, delay=2) as bar:
            for start in range(0, len(rows), _IMAGES_AT_ONCE):
                pixels = unit_pixels(images[rows[start : start + _IMAGES_AT_ONCE]])
                parts.append(cached(compute, pixels, fingerprint))
                bar.update(len(pixels))
        return np.concatenate(parts)[:, self.kept]

    def compute(self, pixels: np.ndarray) -> np.ndarray:
        """The features of [n, h, w, c] pixels from 0 to 1, without the cache."""
        arguments = self.outputs, self.image_shape, self._on_device
        if jax.default_backend() != "cpu":
            return in_chunks(functools.partial(_run, *arguments), pixels, size=64)
        # A CPU is fastest when a batch's activations fit in its cache, and when a second batch
        # takes up the cores that the first leaves idle between layers.
        size = min(max(_CPU_PIXELS // math.prod(self.image_shape[:2]), 1), 16)
        run = functools.partial(_run_in_turn, *arguments)
        return in_chunks(run, pixels, size=_CPU_BATCHES * size, threads=2)

    @functools.cached_property
    def _on_device(self) -> dict[str, Any]:
        return jax.device_put(self.variables)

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
    images = jax.image.resize(pixels - 0.5, (len(pixels), *shape), "cubic")
    with jax.default_matmul_precision("float32"):  # A GPU's default would drop digits.
        parts = outputs(variables, images)
    return jnp.hstack([part / (jnp.linalg.norm(part, axis=1)[:, None] + 1e-12) for part in parts])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run_in_turn(outputs: Any, shape: tuple[int, ...], variables: Any, pixels: Array) -> Array:
    """Several batches, which share the call's scratch memory: that is slow to get afresh."""
    batches = pixels.reshape(_CPU_BATCHES, -1, *pixels.shape[1:])
    return jnp.concatenate(jax.lax.map(functools.partial(_run, outputs, shape, variables), batches))


def cached(
    compute: Callable[[np.ndarray], np.ndarray], images: np.ndarray, fingerprint: bytes
) -> np.ndarray:
    """Computes features only of the images that the cache on disk lacks. No pixel is stored.

    Args:
        compute: From [m, h, w, c] images to [m, features].
        images: [n, h, w, c] images.
        fingerprint: Stands for all else that the result depends on.

    Returns:
        `compute(images)` as float32.
    """
    prefix = fingerprint + repr(images.shape[1:]).encode()
    keys = [hashlib.sha256(prefix + image.tobytes()).digest() for image in images]
    rows_by_key = dict(_query("SELECT key, row FROM features WHERE key = ?", zip(keys)))
    if missing := {key: row for row, key in enumerate(keys) if key not in rows_by_key}:
        rows = compute(images[list(missing.values())]).astype("<f4")
        fresh = {key: row.tobytes() for key, row in zip(missing, rows, strict=True)}
        _query("INSERT OR IGNORE INTO features VALUES (?, ?)", fresh.items())
        rows_by_key |= fresh
    return np.stack([np.frombuffer(rows_by_key[key], "<f4") for key in keys])


def _query(statement: str, arguments: Iterable[tuple[bytes, ...]]) -> list[tuple[bytes, bytes]]:
    """All in one transaction. A cache that is full, damaged or read-only only costs time."""
    path = storage.folder("features") / _CACHE_FILE
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
            return [row for values in arguments for row in database.execute(statement, values)]
    except (OSError, sqlite3.Error) as error:
        note(f"Features can't be cached in {path} ({error}). Delete it, or free some space.")
        return []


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
        cls, images: np.ndarray, groups: np.ndarray, fields: Mapping[str, Any], function: Any = None
    ) -> "FeaturePreprocessor":
        """Fits the map.

        Args:
            images: Checked training images.
            groups: [n] their group indices.
            fields: A resolved config.
            function: The user's own backbone, if there is one.

        Returns:
            The map.
        """
        backbone = Backbone.of(fields, images.shape[1:], function)
        rows = np.arange(0, len(images), -(-len(images) // _PCA_ROWS))
        features = backbone(images, rows)
        mean = features.mean(0)
        section = fields.get(fields["features"].removesuffix("50"), {})
        basis = kmeans.principal_axes(features - mean, section.get("components", _COMPONENTS)).T
        if fields.get("erase_group"):
            basis = basis @ _within_clusters((features - mean) @ basis, groups[rows], fields["k"])
        return cls(images.shape[1:], backbone, mean, np.ascontiguousarray(basis, np.float32))

    def __call__(self, images: np.ndarray, view: View | None = None) -> np.ndarray:
        """[n, components] of checked images, or of a view of each."""
        check_shape(images, self.raw_shape)
        parts = np.split(np.arange(len(images)), range(_PCA_ROWS, len(images), _PCA_ROWS))
        basis = self.basis.astype(float)
        x = np.concatenate(
            [(self.backbone(images, rows, view) - self.mean) @ basis for rows in parts]
        )
        return (x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-24)).astype(np.float32)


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
