"""fairjax's speed as ratios to peers in the same run, with compilation shown apart.

    pip install '.[torch,peers]'
    python -m benchmarks.speed [--only=sinkhorn,steps,backbones,noise,trees,sweep,...]

Run it on an idle machine. Each peer in PyTorch is first checked to compute what fairjax does.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType

import jax
import numpy as np
from absl import app, flags

from benchmarks import commands, timing, workloads
from benchmarks.timing import Comparison, compare
from fairjax import hierarchy
from fairjax.datasets import poster_graphs
from fairjax.hierarchy.api import build_together
from fairjax.hierarchy.cuts.spectral import Cuts
from fairjax.privacy import noise as samplers

TREES = 50
IMAGES = 8
WEIGHTS = 1_000_000


def _torch() -> ModuleType:
    try:
        from benchmarks.pytorch import rivals
    except ImportError as error:
        raise SystemExit(f"{error}. Install the peers with pip install '.[torch]'.") from None
    return rivals


def sinkhorn() -> Iterator[Comparison]:
    """Times the Sinkhorn term and its gradient beside GeomLoss."""
    for k in (10, 31):
        ours = workloads.sinkhorn(k)
        peers = functools.partial(_torch().sinkhorn, ours)
        yield from compare(f"Sinkhorn term with its gradient, k = {k}", ours.run, peers)


def steps() -> Iterator[Comparison]:
    """Times a training step beside the same step in PyTorch."""
    for encoder, side in (("mlp", 16), ("cnn", 28)):
        for phase, terms in (("joint", "all terms"), ("neighbors", "contrast alone")):
            ours = workloads.Steps(phase, encoder=encoder, image_size=side)
            peers = _torch().steps(ours)
            yield from compare(f"training step, {encoder.upper()}, {terms}", ours.run, peers.copy)


def backbones() -> Iterator[Comparison]:
    """Times the frozen backbones beside the same networks in PyTorch."""
    for name in ("ResNet-50", "DINOv2"):
        ours = workloads.features(name, IMAGES)
        peers = functools.partial(_torch().features, ours)
        yield from compare(f"{name} on {IMAGES} images of 224 pixels", ours.run, peers, turns=5)


def noise() -> Iterator[Comparison]:
    """Times secure Laplace noise beside one plain call of OpenDP."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    weights = np.random.default_rng(0).uniform(1, 10, WEIGHTS)
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l1_distance(T=float)
    ours = timing.seconds(lambda: samplers.add_laplace(weights, 1.0, 1.0))
    plain = timing.seconds(lambda: dp.m.make_laplace(*space, scale=1.0)(weights.tolist()))
    yield Comparison(f"secure noise for {WEIGHTS:,} weights", "one OpenDP call", ours, plain)


def trees() -> Iterator[Comparison]:
    """Denoising and cuts of the poster's block model, from releases at five values of ε."""
    graph = poster_graphs.load("sbm", 0)
    keys = jax.random.split(jax.random.key(0), TREES)
    starts = [
        (key, hierarchy.simulate_release(jax.random.fold_in(key, 1), graph, epsilon))
        for key, epsilon in zip(keys, np.resize([0.01, 0.1, 0.5, 1, 2], TREES), strict=True)
    ]
    alone = jax.jit(hierarchy.recursive_cuts)
    releases = jax.device_put([release for _, release in starts])

    def loop() -> list[Cuts]:
        return jax.block_until_ready([*map(alone, [key for key, _ in starts], releases)])

    def vmapped() -> list[Callable[[], hierarchy.Tree]]:
        return build_together(starts, "denoised", False, TREES, jax.devices()[:1])

    together = jax.jit(jax.vmap(hierarchy.recursive_cuts))
    stacked = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *releases)
    sides = {
        f"{TREES} private trees of {len(graph.nodes)} nodes in a sweep, before regrafting": vmapped,
        "the same under `jax.vmap` alone": lambda: jax.block_until_ready(together(keys, stacked)),
    }
    for name, side in sides.items():
        yield from compare(name, side, lambda: {"a jitted loop": loop}, turns=5)
    looped = [
        hierarchy.tree_from_cuts(cuts, release)
        for cuts, (_, release) in zip(loop(), starts, strict=True)
    ]
    costs = [
        np.mean([hierarchy.dasgupta_cost(tree, graph) for tree in side])
        for side in ([finish() for finish in vmapped()], looped)
    ]
    np.testing.assert_allclose(costs[0], costs[1], rtol=5e-3)


MEASURES: dict[str, Callable[[], Iterator[Comparison]]] = {
    measure.__name__: measure
    for measure in (sinkhorn, steps, backbones, noise, trees, *commands.MEASURES)
}
_ONLY = flags.DEFINE_list("only", list(MEASURES), "The measures to take.")


def main(_: list[str]) -> None:
    if unknown := {*_ONLY.value} - {*MEASURES}:
        raise app.UsageError(f"There is no measure {min(unknown)}. Choose from {[*MEASURES]}.")
    print(timing.machine(), file=sys.stderr)
    print(timing.table(comparison for name in _ONLY.value for comparison in MEASURES[name]()))


if __name__ == "__main__":
    app.run(main)
