"""A GPU's products keep 10 bits of each operand unless they ask for more. Here a CPU's do too."""

import contextlib

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from sklearn import datasets

from fairjax import fair, hierarchy, metrics
from fairjax.fair.data import make_data
from fairjax.fair.deep import toolkit
from fairjax.fair.deep.nets.layers import GroupBatchNorm
from fairjax.fair.objective import histograms, losses

pytestmark = pytest.mark.long

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
GROUPS = np.arange(128) % 2
MEMBERSHIP = np.eye(2, dtype=np.float32)[GROUPS]
PROBS = np.float32(RNG.dirichlet(np.ones(5), 128))


@contextlib.contextmanager
def tf32():
    """The setting marks the products that ask for nothing, and keeps their compiled code apart."""

    def rounding(bind):
        def rounded(*operands, precision, **rest):
            is_float32 = operands[0].dtype == jnp.float32
            if is_float32 and precision and precision[0] == jax.lax.Precision.HIGH:
                operands = [jax.lax.reduce_precision(each, 8, 10) for each in operands]
            return bind(*operands, precision=precision, **rest)

        return rounded

    with pytest.MonkeyPatch.context() as patch, jax.default_matmul_precision("tensorfloat32"):
        for product in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
            patch.setattr(product, "bind", rounding(product.bind))
        yield


def normalized(x):
    return GroupBatchNorm(affine=False).apply({}, x, MEMBERSHIP, mutable="statistics")[0]


def test_the_rounding_takes_effect_and_ruins_a_careless_variance():
    x, average = np.float32(RNG.normal(100, 1, (128, 64))), jnp.full(128, 1 / 128)
    with tf32():
        careless = average @ x**2 - (average @ x) ** 2
    assert np.abs(careless / x.var(0) - 1).max() > 0.5
    assert np.abs((average @ x**2 - (average @ x) ** 2) / x.var(0) - 1).max() < 0.05


@pytest.mark.parametrize("shape", [(128, 64), (128, 4, 4, 8)])
@pytest.mark.parametrize("mean", [100, 3000])
def test_normalization_of_faint_activations(shape, mean):
    x = np.float32(RNG.normal(mean, 1, shape))
    with tf32():
        found = normalized(x)
    axes = tuple(range(x.ndim - 1))
    for group in (0, 1):
        own = np.float64(x[group::2])
        expected = (own - own.mean(axes)) / own.std(axes)
        np.testing.assert_allclose(found[group::2], expected, atol=5e-3)


TERMS = {
    "assignment": lambda p: fair.soft_assignment(p + 50, 50 + p[:5])[:, 0].var(),
    "contrast": lambda p: fair.contrastive_loss(p[:64], p[64:], 0.1, GROUPS),
    "Sinkhorn": lambda p: fair.sinkhorn_loss(losses.hold_spread(p), GROUPS, 2, capacity=64).mean,
    "binned Sinkhorn": lambda p: histograms.loss(
        p.max(1), histograms.Cells(0 * GROUPS, GROUPS, np.ones(128), 1, 2), 20.0, 1.0, True
    ),
    "information": lambda p: losses.mutual_information(p[:64], p[64:]),
    "reconstruction": lambda p: losses.reconstruction_loss(p**2, 0.4 + 0.01 * p, MEMBERSHIP),
}


@pytest.mark.parametrize("name", TERMS)
def test_terms_and_their_gradients(name):
    term = jax.jit(jax.value_and_grad(TERMS[name]))
    value, gradient = term(PROBS)
    with tf32():
        rounded_value, rounded_gradient = term(PROBS)
    np.testing.assert_allclose(rounded_value, value, rtol=1e-5)
    assert np.linalg.norm(rounded_gradient - gradient) < 1e-5 * np.linalg.norm(gradient)


def test_centers_of_points_far_from_the_origin():
    x = np.float32(30 + np.eye(4)[np.arange(128) % 4] + RNG.normal(0, 0.05, (128, 4)))
    with tf32():
        centers = toolkit._centers(KEY, x, make_data(x, np.zeros(128, int), 1), 1.0, 4)
    np.testing.assert_allclose(centers[np.argsort(centers.argmax(1))], 30 + np.eye(4), atol=0.05)


def test_faint_images_are_learned_and_then_assigned_alike_on_any_device():
    digits = datasets.load_digits(n_class=3)
    faint, groups = np.float32(0.9 + digits.images / 1600), np.arange(len(digits.target)) % 2
    config = {
        "k": 3,
        "steps": 300,
        "batch_size": 64,
        "width": 32,
        "encoder": "mlp",
        "image_size": 8,
    }
    config |= {"warmup_fraction": 0.0, "neighbor_fraction": 0.5, "estimate_mixes": False}
    with tf32():
        model = fair.fit(KEY, faint, groups, config)
        probs = fair.assign(model, faint, groups)
    assert metrics.audit(probs, groups, digits.target)["accuracy"] > 0.85
    np.testing.assert_allclose(fair.assign(model, faint, groups), probs, atol=1e-5)


@pytest.mark.parametrize(
    ("graph", "unit"),
    [
        (nx.les_miserables_graph(), "weight"),
        (nx.les_miserables_graph(), "edge"),
        (np.exp(-np.abs(np.arange(40.0)[:, None] - np.arange(40)) / 5) * 20, "weight"),
    ],
    ids=["sparse", "hidden ties", "kernel"],
)
def test_trees(graph, unit):
    nodes = None if unit == "weight" else [*graph]
    release = hierarchy.simulate_release(KEY, graph, 2.0, protect=unit, nodes=nodes)
    with tf32():
        rounded = hierarchy.build(KEY, release, refine=False)
    np.testing.assert_allclose(rounded.linkage, hierarchy.build(KEY, release, refine=False).linkage)
