"""What a GPU needs of the code, as far as that can be checked without one."""

import contextlib
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pytest

from fairjax import fair, hierarchy
from fairjax._runtime import hosts
from fairjax.cli import configs
from fairjax.fair import plan
from fairjax.fair.data import make_data
from fairjax.fair.train import sharding
from fairjax.hierarchy import edges

KEY = jax.random.key(0)


def lowered_for_cuda(function, *arguments):
    # Exporting refuses host callbacks, so what passes here never leaves the device.
    return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()


@contextlib.contextmanager
def as_on_a_gpu():
    """Takes the code's GPU branches. Another precision keeps them out of JAX's caches."""
    with pytest.MonkeyPatch.context() as patch, jax.default_matmul_precision("default"):
        patch.setattr(jax, "default_backend", lambda: "gpu")
        yield


@as_on_a_gpu()
def test_the_resnet_step_lowers_for_cuda():
    settings = configs.load(Path(__file__).parents[1] / "configs" / "office31_end_to_end.py")
    x = np.zeros((40, 224, 224, 3), np.float32)
    run = plan.resolve(settings, x, 2)
    data, trainer = make_data(x, np.arange(40) % 2, 2), run.toolkit(x.shape[1:], 2).trainer
    state = jax.eval_shape(trainer.init, KEY, data)
    program = lowered_for_cuda(trainer.phases[-1].step, KEY, state, data, run.hyper)
    convolutions = [line for line in program.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) > 3 * 53 and all("bf16" in line for line in convolutions)


@as_on_a_gpu()
def test_the_tree_builder_lowers_for_cuda():
    graph = hierarchy.as_graph(nx.gnm_random_graph(3000, 15_000, seed=0))

    def cuts(key, epsilon):
        return hierarchy.recursive_cuts(key, hierarchy.simulate_release(key, graph, epsilon))

    program = lowered_for_cuda(jax.vmap(cuts), jax.random.split(KEY), np.ones(2, np.float32))
    assert "stablehlo.while" in program and "lapack" not in program


def test_a_gpu_passes_over_all_edges_at_once_to_the_same_effect():
    graph = hierarchy.as_graph(nx.random_partition_graph([500] * 4, 0.03, 0.001, seed=0))
    release = hierarchy.simulate_release(KEY, graph, 1.0)
    in_blocks = hierarchy.build(KEY, release, refine=False)
    with as_on_a_gpu():
        at_once = hierarchy.build(KEY, release, refine=False)
        listed = edges.padded_edges(graph.topology, graph.weights)
        assert "while" not in lowered_for_cuda(edges.neighbor_sum, listed, np.ones(2000, "f"))
    costs = [hierarchy.dasgupta_cost(tree, graph) for tree in (in_blocks, at_once)]
    assert len(graph.weights) > 16_384 and costs[0] == pytest.approx(costs[1], rel=0.02)


def test_sinkhorn_checks_less_often_on_a_gpu_to_the_same_effect():
    probs = np.float32(np.random.default_rng(0).dirichlet(np.ones(3), 64))
    usual = fair.sinkhorn_loss(probs, np.arange(64) % 2, 2)
    with as_on_a_gpu():
        found = fair.sinkhorn_loss(probs, np.arange(64) % 2, 2)
    assert found.converged and float(found.mean) == pytest.approx(float(usual.mean), rel=2e-3)


def test_a_step_donates_its_state_and_moves_nothing_to_the_device(blobs, quick):
    problem = fair.prepare(*blobs[:2], quick)
    job = sharding.place(problem.trainer, KEY, problem.host_data, problem.hyper, jax.devices()[:1])
    (phase,) = job.trainer.phases
    start = jax.device_put(job.trainer.init(KEY, problem.started(KEY)), job.sharding)
    before, _ = job.step(phase, job.enter(phase, start))
    with jax.transfer_guard("disallow"):
        after, _ = job.step(phase, before)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))
    assert after.step == 2


def test_the_host_waits_only_at_log_points(blobs, quick, monkeypatch):
    waits, fetch = [], hosts.fetch
    monkeypatch.setattr(hosts, "fetch", lambda tree: waits.append(tree) or fetch(tree))
    fair.fit(KEY, *blobs[:2], quick)
    # The key and the first state come before, and the model after.
    assert [len(steps) for steps in waits[2:-1] if steps] == [20] * 6
