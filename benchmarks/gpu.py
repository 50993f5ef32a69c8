"""Checks a GPU's results against the CPU's, and then times it. It downloads nothing.

    python -m benchmarks.gpu [--small]

PyTorch and GeomLoss are timed beside it, if they are installed. `--small` only checks the
machinery, and runs on a CPU too. The status is 1 if the devices disagree.
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from absl import app, flags

from benchmarks import graphs, streaming, timing, workloads
from benchmarks.timing import Comparison, compare
from fairjax import fair, hierarchy, io
from fairjax.cli import runtime
from fairjax.report import tables

_SMALL = flags.DEFINE_bool("small", False, "Run at sizes whose times mean nothing.")
_REFERENCE = flags.DEFINE_string("reference", None, "Only write this device's results, to an .npz.")

# The largest relative error allowed in each result. A GPU's usual products keep three digits.
TOLERANCES = {
    "Sinkhorn term": 1e-2,
    "its gradient": 2e-2,
    "the term on a queue": 1e-2,
    "a training step's loss": 1e-2,
    "a table's probabilities": 2e-2,
    "ResNet-50's features": 2e-2,
    "DINOv2's features": 2e-2,
    "DINOv2's features in bfloat16": 5e-2,
    "a private tree's cost": 2e-2,
}


class Sizes(NamedTuple):
    """The sizes of the workloads, and the number of turns in which each is timed."""

    side: int  # Of a photograph.
    photographs: int
    steps: int  # In one timed call.
    trials: int
    nodes: int
    turns: int


FULL = Sizes(224, 64, 20, 64, 100_000, 5)
SMALL = Sizes(28, 4, 1, 2, 2000, 1)


def results(sizes: Sizes) -> dict[str, Any]:
    """One value for each of the `TOLERANCES`, from inputs that are the same on every device."""
    rng = np.random.default_rng(0)
    key = jax.random.key(0)
    groups = rng.integers(2, size=600)
    x = rng.normal(size=(600, 6)) + 3 * rng.normal(size=(4, 6))[rng.integers(4, size=600)]
    graph = graphs.sparse_blocks(0, SMALL.nodes)
    tree = hierarchy.build(key, hierarchy.simulate_release(key, graph, 1.0))
    values = (
        *workloads.sinkhorn(10).run(),
        streaming.signals(streaming.GAP, 16, 2)[0],
        workloads.Steps().mirrored_loss()[1],
        fair.assign(fair.fit(key, x, groups, {"k": 4, "steps": 20}), x),
        *(workloads.features(name, 2, sizes.side).run() for name in ("ResNet-50", "DINOv2")),
        workloads.features("DINOv2", 2, sizes.side, _narrow_type()).run(),
        hierarchy.dasgupta_cost(tree, graph),
    )
    return dict(zip(TOLERANCES, map(np.asarray, values), strict=True))


def _narrow_type() -> str:
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def agreement(ours: Mapping[str, Any], reference: Mapping[str, Any]) -> tuple[str, bool]:
    """A table of each result's error, and whether all are within their tolerances."""
    rows = []
    for name, tolerance in TOLERANCES.items():
        error = np.linalg.norm(ours[name] - reference[name]) / np.linalg.norm(reference[name])
        rows.append(
            [name, f"{error:.1e}", f"{tolerance:.0e}", "yes" if error <= tolerance else "NO"]
        )
    table = tables.markdown(["result", "relative error", "allowed", "agrees with the CPU"], rows)
    return table, all(row[-1] == "yes" for row in rows)


def timings(sizes: Sizes) -> Iterator[Comparison]:
    """Times each workload beside PyTorch's, or alone if PyTorch is not installed."""
    timed = functools.partial(compare, turns=sizes.turns)
    term = workloads.sinkhorn(10)
    yield from timed("Sinkhorn term with its gradient", term.run, workloads.peers("sinkhorn", term))

    single_trial = workloads.Steps()
    run_one = functools.partial(single_trial.run, sizes.steps)
    peers = workloads.peers("steps", single_trial, sizes.steps)()
    yield from timed(f"{sizes.steps} training steps", run_one, peers.copy)
    run_many = functools.partial(workloads.Steps(trials=sizes.trials).run, sizes.steps)
    peers = {"4 trials in turn": lambda: [run_one() for _ in range(4)]}
    yield from timed(f"the same, {sizes.trials} trials vmapped", run_many, peers.copy)

    resnet = workloads.resnet_steps(sizes.side, sizes.photographs)
    images = 3 * sizes.photographs  # A step sees two views and the original.
    name = f"a step of ResNet-50 in bfloat16, {images} images"
    yield from timed(name, resnet.run, workloads.peers("resnet_passes", sizes.side, images))
    for name in ("ResNet-50", "DINOv2"):
        frozen = workloads.features(name, sizes.photographs, sizes.side, _narrow_type())
        name += f" on {sizes.photographs} images"
        yield from timed(name, frozen.run, workloads.peers("features", frozen))

    graph = graphs.sparse_blocks(0, sizes.nodes)
    key = jax.random.key(0)
    build = functools.partial(hierarchy.build, key, hierarchy.simulate_release(key, graph, 1.0))
    yield from compare(f"a private tree of {len(graph.weights):,} edges", build, dict, turns=1)


def streamed(sizes: Sizes) -> str:
    """Times the loader, and tells how long the paper's set-up waits for it."""
    with tempfile.TemporaryDirectory() as name:
        folder = streaming.write_photographs(Path(name), 8 * sizes.photographs, (500, 375))
        loading = streaming.loader("ImageNet's size", folder, 4 * sizes.steps, sizes.turns)
        pictures = io.read_pictures(folder).x
        steps = workloads.resnet_steps(
            sizes.side, sizes.photographs, pictures, sample_size=2 * sizes.photographs
        )
        share = steps.waiting_share(3 * sizes.steps)
    waiting = f"Trained end to end on such files, the device waits {share:.0%} of the time."
    return f"{timing.table(loading)}\n\n{waiting}"


def main(_: list[str]) -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    sizes = SMALL if _SMALL.value else FULL
    if _REFERENCE.value:
        np.savez(_REFERENCE.value, **results(sizes))
        return 0
    if jax.default_backend() == "cpu" and not _SMALL.value:
        raise SystemExit("JAX has found no GPU. See docs/runs.md, or pass --small to use the CPU.")
    print(timing.machine(), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.gpu", f"--reference={folder}/cpu.npz"]
        env = os.environ | {"JAX_PLATFORMS": "cpu"}
        with subprocess.Popen(command + ["--small"] * _SMALL.value, env=env) as child:
            if jax.default_backend() == "cpu":  # The two would compete for the same cores.
                child.wait()
            ours = results(sizes)
        if child.returncode:
            raise SystemExit("The run on the CPU failed.")
        with np.load(f"{folder}/cpu.npz") as reference:
            table, agrees = agreement(ours, reference)
    print(table, end="\n\n", flush=True)
    print(streamed(sizes), end="\n\n", flush=True)
    print(timing.table(timings(sizes)))
    return 0 if agrees else 1


if __name__ == "__main__":
    with runtime.plain_messages():
        app.run(main)
