"""Pictures at the paper's real size: memory, the loader's speed, and the term's signal.

    python -m benchmarks.streaming loading|memory|signal

The pictures are made up, and the weights are random. PyTorch's loader is timed beside ours, if
PyTorch is installed.
"""

import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app
from joblib import cpu_count
from PIL import Image

from benchmarks import timing, workloads
from fairjax import fair
from fairjax._runtime import hosts
from fairjax.fair.objective.queue import Queue, queued_sinkhorn_loss
from fairjax.fair.train.stream import Stream
from fairjax.io import read_pictures
from fairjax.report import tables

SIZES = {"CelebA's size": (178, 218), "ImageNet's size": (500, 375), "a camera's": (2048, 1536)}
COUNTS = (2_000, 200_000)
BATCH = 64
K = 31
GAP = 0.05

_DISTINCT = 64  # Any more files are links to these.
_QUEUE_DEPTH = 64
_SIGNAL_BATCHES = 1000


def write_photographs(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Fills a folder with JPEG files of smooth colors and some grain, in two groups."""
    rng = np.random.default_rng(0)
    paths = [folder / "ab"[number % 2] / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= _DISTINCT:
            os.link(paths[number % _DISTINCT], path)
            continue
        coarse = Image.fromarray(rng.integers(30, 225, (12, 12, 3), dtype=np.uint8))
        smooth = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))
        pixels = (smooth + rng.normal(0, 5, smooth.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(path, quality=90)
    return folder


def loader(title: str, folder: Path, batches: int, turns: int = 5) -> list[timing.Comparison]:
    """Times JPEG files to batches on the device, with a thread or a worker for each core."""
    pictures = read_pictures(folder)
    stream = Stream(pictures.x, np.zeros(len(pictures.x), int), None, BATCH, in_turn=False)
    sharding = hosts.split(hosts.in_a_row(jax.devices()[:1]))

    def ours() -> None:
        with stream.batches(range(batches), sharding, cpu_count()) as streamed:
            for batch in streamed:
                jax.block_until_ready(batch)

    paths = [folder / name for name in pictures.files]
    peers = workloads.peers("data_loader", paths, pictures.x, BATCH, batches)
    return timing.compare(f"{batches * BATCH:,} JPEG files of {title}", ours, peers, turns)


def some_steps(folder: str) -> None:
    """Trains the paper's set-up for three steps at 224 pixels, as a user would call it."""
    pictures = read_pictures(folder)
    config = {"k": 2, "recipe": "paper", "encoder": "resnet50", "batch_size": 8, "steps": 3}
    config |= {"image_size": 224, "resnet": {"dtype": "float32"}}
    with workloads.without_downloads():
        fair.fit(jax.random.key(0), pictures.x, pictures.groups, config)


def loading() -> str:
    """A table of the loader's speed, by the size of the files."""
    comparisons = []
    for title, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            batches = 4 if size[0] > 1000 else 32
            comparisons += loader(title, write_photographs(Path(folder), 1024, size), batches)
    return timing.table(comparisons)


def memory() -> str:
    """A table of peak memory, by the number of pictures."""
    usages = []
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            write_photographs(Path(folder), count, (224, 224))
            usages.append(timing.run_python("-m", "benchmarks.streaming", "steps", folder))
    rows = [
        [f"{count:,}", f"{usage.peak_gb:.2f} GB", f"{usage.peak_gb / usages[0].peak_gb:.2f}x"]
        for count, usage in zip(COUNTS, usages, strict=True)
    ]
    return tables.markdown(["pictures", "peak memory", "over the first"], rows)


def confident_batches(gap: float, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endless [64, 31] assignments and their groups. The second is less confident by `gap`."""
    rng = np.random.default_rng(seed)
    groups = np.arange(BATCH) % 2
    while True:
        is_top = np.eye(K)[rng.integers(K, size=BATCH)]
        confidence = rng.normal(0.6 - gap * groups, 0.1).clip(0.2, 0.99)[:, None]
        rest = rng.dirichlet(np.full(K, 4.0), BATCH) * (1 - is_top)
        probs = confidence * is_top + (1 - confidence) * rest / rest.sum(1, keepdims=True)
        yield probs.astype(np.float32), groups


def signals(gap: float, depth: int, batches: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each batch's loss, and its slope as the second group gains confidence and the first loses.

    Args:
        gap: The true difference between the groups' mean confidences.
        depth: Rows in the queue for each cell, or 0 for the batch alone.
        batches: How many to take.
        seed: Draws them.

    Returns:
        [batches] losses and [batches] slopes. A slope below zero closes the gap.
    """
    source = confident_batches(gap, seed)
    earlier = [next(source) for _ in range(max(depth * K * 2 // BATCH, 1))]
    queue = Queue(*jax.tree.map(lambda *parts: np.concatenate(parts), *earlier))
    results = []
    for _ in range(batches):
        (loss, queue), slope = _loss_and_slope(0.0, queue, *next(source), bool(depth))
        results.append((loss, slope))
    losses, slopes = np.array(results).T
    return losses, slopes


@functools.partial(jax.jit, static_argnums=4)
@functools.partial(jax.value_and_grad, has_aux=True)
def _loss_and_slope(
    change: Any, queue: Queue, probs: Any, groups: Any, is_queued: bool
) -> tuple[jax.Array, Queue]:
    is_top = jax.nn.one_hot(probs.argmax(1), K)
    probs += change * jnp.where(groups[:, None] == 1, 1, -1) * (is_top - probs)
    if not is_queued:
        return fair.sinkhorn_loss(probs, groups, 2).mean, queue
    queue = queue.push(probs, groups)
    return queued_sinkhorn_loss(queue, BATCH, 2).mean, queue


def signal() -> str:
    """A table of the term at the paper's size, with a true gap and without."""
    rows = []
    for title, depth in ("the batch alone", 0), (f"a queue of {_QUEUE_DEPTH} a cell", _QUEUE_DEPTH):
        for gap in 0.0, GAP:
            losses, slopes = signals(gap, depth, _SIGNAL_BATCHES)
            spreads = map(tables.mean_and_spread, (losses.tolist(), slopes.tolist()))
            rows.append([title, f"{gap:g}", *spreads, f"{np.mean(slopes < 0):.0%}"])
    return tables.markdown(["compared", "true gap", "loss", "slope", "steps that close it"], rows)


def main(arguments: list[str]) -> None:
    match arguments[1:]:
        case ["loading"]:
            print(loading())
        case ["memory"]:
            print(memory())
        case ["signal"]:
            print(signal())
        case ["steps", folder]:
            some_steps(folder)
        case _:
            raise app.UsageError("Name loading, memory or signal.")


if __name__ == "__main__":
    app.run(main)
