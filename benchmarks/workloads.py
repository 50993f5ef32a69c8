"""What the speed benchmarks time on fairjax's side. Each `run` waits for its result."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

from fairjax import fair
from fairjax.datasets import image_sets
from fairjax.fair.deep import batches
from fairjax.fair.deep.nets import pretrained
from fairjax.fair.deep.nets.backbones import DinoV2, ResNet50
from fairjax.fair.deep.parts import Parts
from fairjax.fair.inputs.backbone import Backbone, DinoTokens, ResNetBlocks
from fairjax.fair.train import sharding
from fairjax.fair.trainer import subkey

BATCH = 128


class Sinkhorn(NamedTuple):
    """The term's value and gradient on a batch of two groups, one of them the less confident."""

    probs: np.ndarray
    groups: np.ndarray
    run: Callable[[], Any]


def sinkhorn(k: int) -> Sinkhorn:
    """Makes the Sinkhorn workload for k clusters."""
    rng = np.random.default_rng(0)
    groups = np.arange(BATCH) % 2
    margins = np.log(k) + rng.normal(0.5 - 0.5 * groups, 0.8)
    logits = rng.normal(0, 0.3, (BATCH, k))
    logits += margins[:, None] * np.eye(k)[rng.integers(k, size=BATCH)]
    probs = np.asarray(jax.nn.softmax(logits))

    @jax.jit
    @jax.value_and_grad
    def term(probs: jax.Array, groups: jax.Array) -> jax.Array:
        return fair.sinkhorn_loss(probs, groups, 2, capacity=BATCH // 2).mean

    arguments = jax.device_put((probs, groups))
    return Sinkhorn(probs, groups, lambda: jax.block_until_ready(term(*arguments)))


class Steps:
    """Drawing a batch, its views, the loss, its gradient, and the update."""

    def __init__(
        self, phase: str = "joint", rows: Any = None, trials: int | None = None, **settings: Any
    ) -> None:
        """`rows` are images and their groups; by default the reversed digits."""
        digits = image_sets.reversed_digits()
        self.key = jax.random.key(0)
        usual = {"k": 10, "batch_size": BATCH, "warmup_fraction": 0.0, "neighbors": 0}
        usual["unequal_sizes"] = False  # The peer has only the usual information term.
        x, groups = rows or (digits.x, digits.groups)
        self.problem = problem = fair.prepare(x, groups, usual | settings)
        keys = self.key
        hyper = problem.hyper
        start = problem.trainer.init(self.key, problem.started(self.key))
        if trials:
            keys = jax.random.split(self.key, trials)
            start, hyper = jax.tree.map(lambda leaf: np.stack([leaf] * trials), (start, hyper))
        self._job = sharding.place(
            problem.trainer, keys, problem.host_data, hyper, jax.devices()[:1], problem.stream
        )
        phases = {known.name: known for known in problem.trainer.phases}
        self.phase = phases[phase]
        joint = phases["joint"]  # Entering it places the centers.
        self.state = self._job.enter(joint, jax.device_put(start, self._job.sharding))

    def run(self, steps: int = 1) -> None:
        """Takes training steps, and waits for the last."""
        for _ in range(steps):
            self.state, _ = self._job.step(self.phase, self.state)
        jax.block_until_ready(self.state)

    def waiting_share(self, steps: int) -> float:
        """The share of streamed steps' time that they would save if each batch were at hand."""

        def seconds(batches: Iterator[Any]) -> float:
            start = time.perf_counter()
            for batch in itertools.islice(batches, steps):
                self.state, _ = self._job.step(self.phase, self.state, batch)
            jax.block_until_ready(self.state)
            return time.perf_counter() - start

        with self._job.batches(0) as batches:
            at_hand = itertools.repeat(next(batches))
            seconds(batches)  # It compiles, and uses up what was read ahead meanwhile.
            streamed = seconds(batches)
        return max(1 - seconds(at_hand) / streamed, 0)

    def mirrored_loss(self) -> tuple[np.ndarray, float]:
        """The next batch's rows, and their loss if a mirror stands in for the random views."""
        problem = self.problem
        kit = dataclasses.replace(problem.kit, parts=Parts(augment=lambda _, x: x[:, :, ::-1]))
        step = next(
            candidate.step for candidate in kit.trainer.phases if candidate.name == self.phase.name
        )
        arguments = subkey(self.key, "batch"), self.state, problem.data, problem.hyper
        batch = batches.draw(kit.structure, kit.encode, True, *arguments)
        losses = step(self.key, self.state, problem.data, problem.hyper)[1]
        return np.array(batch.rows), float(losses["loss"])


def resnet_steps(side: int, batch: int, pictures: Any = None, **more: Any) -> Steps:
    """The paper's set-up on some pictures or random ones, from random weights."""
    if pictures is None:
        pictures = np.random.default_rng(0).integers(256, size=(2 * batch, side, side, 3))
    settings = {"recipe": "paper", "encoder": "resnet50", "image_size": side, "batch_size": batch}
    rows = pictures, np.arange(len(pictures)) % 2
    with without_downloads():
        return Steps("joint", rows, None, k=max(batch // 2 - 1, 2), **settings, **more)


def without_downloads() -> Any:
    """A context in which ResNet-50 has random weights in place of the published ones."""
    return mock.patch.object(pretrained.Published, "load", lambda *_: random_weights("ResNet-50"))


def peers(name: str, *arguments: Any) -> Callable[[], dict[str, Any]]:
    """Defers a function of `pytorch.rivals`. Without PyTorch there are no peers."""
    try:
        from benchmarks.pytorch import rivals
    except ImportError:
        return dict
    return functools.partial(getattr(rivals, name), *arguments)


class Features(NamedTuple):
    """A frozen backbone on random pictures. Its weights are random too, which changes no time."""

    backbone: Backbone
    pixels: np.ndarray

    def run(self) -> np.ndarray:
        return self.backbone.compute(self.pixels)


def features(name: str, images: int, side: int = 224, dtype: str = "float32") -> Features:
    """Makes the workload of a frozen "ResNet-50" or "DINOv2" on random images."""
    pixels = np.random.default_rng(0).uniform(size=(images, side, side, 3)).astype(np.float32)
    outputs = ResNetBlocks((16,)) if name == "ResNet-50" else DinoTokens(dtype)
    return Features(Backbone(random_weights(name), pixels.shape[1:], outputs), pixels)


@functools.cache
def random_weights(name: str) -> dict[str, Any]:
    """A backbone's variables, the same on every device."""
    rng = np.random.default_rng(0)
    key = jax.random.key(0)
    x = np.zeros((1, 28, 28, 3), np.float32)
    if name == "ResNet-50":
        shapes = jax.eval_shape(ResNet50().init, key, x, np.ones((1, 1), np.float32))
    else:
        shapes = jax.eval_shape(DinoV2().init, key, x)

    def draw(path: Any, leaf: Any) -> np.ndarray:
        values = rng.standard_normal(leaf.shape, np.float32)
        if path[-1].key == "kernel":
            return values / np.float32(np.prod(leaf.shape[:-1]) ** 0.5)
        return 0.1 * values + (path[-1].key in ("scale", "variance"))

    return jax.tree.map_with_path(draw, shapes)
