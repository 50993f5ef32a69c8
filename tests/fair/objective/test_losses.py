import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from fairjax.fair.objective import assignment, losses


def test_soft_assignment_by_hand():
    probs = assignment.soft_assignment(jnp.zeros((1, 2)), jnp.array([[1.0, 0], [0, 2]]))
    np.testing.assert_allclose(probs, [[5 / 7, 2 / 7]], rtol=1e-6)


def test_soft_assignment_is_students_density_and_vmaps_over_dof():
    x, centers, dofs = jnp.array([[0.3], [1e9]]), jnp.array([[0.0], [2.0]]), jnp.array([1.0, 9.0])
    probs = jax.vmap(assignment.soft_assignment, (None, None, 0))(x, centers, dofs)
    for dof, result in zip(dofs, probs, strict=True):
        density = stats.t.pdf(np.float64(x - centers.T), float(dof))
        np.testing.assert_allclose(result, density / density.sum(1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("apart", [1, 1000])
def test_many_distances_keep_their_digits_and_their_gradients(apart):
    rng = np.random.default_rng(0)
    centers = np.float32(5000 + apart * rng.normal(size=(30, 30)))
    x = np.float32(centers[rng.integers(30, size=2000)] + 0.1 * rng.normal(size=(2000, 30)))
    offsets, weights = np.float64(x)[:, None] - centers, rng.random((2000, 30))
    found, pull_back = jax.vjp(assignment.squared_distances, x, centers)
    np.testing.assert_allclose(found, np.square(offsets).sum(2), rtol=1e-4)
    pulls = 2 * weights[..., None] * offsets
    for own, exact in zip(
        pull_back(np.float32(weights)), (pulls.sum(1), -pulls.sum(0)), strict=True
    ):
        assert np.linalg.norm(own - exact) < 1e-4 * np.linalg.norm(exact)


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1], [0, 0, 1, 1, 0, 1, 1, 0]])
def test_contrastive_loss_against_a_loop(groups):
    views = np.random.default_rng(0).normal(size=(8, 3))
    unit = views / np.linalg.norm(views, axis=1, keepdims=True)
    group = np.resize(groups or [0], 8)
    expected = []
    for i in range(8):
        odds, partner = np.exp(unit @ unit[i] / 0.3), (i + 4) % 8
        rivals = [j for j in range(8) if j != i and (group[j] == group[i] or j == partner)]
        expected.append(-np.log(odds[partner] / odds[rivals].sum()))
    loss = losses.contrastive_loss(views[:4], views[4:], 0.3, groups and jnp.array(groups))
    assert loss == pytest.approx(np.mean(expected), rel=1e-5)


def test_entropy_and_information_at_their_extremes():
    firm, flat = jnp.eye(4), jnp.full((4, 4), 0.25)
    assert losses.entropy_loss(firm) == 0
    assert losses.entropy_loss(flat) == pytest.approx(np.log(4))
    assert losses.mutual_information(firm, firm) == pytest.approx(np.log(4))
    assert losses.mutual_information(flat, flat) == pytest.approx(0, abs=1e-6)


def test_reconstruction_is_each_groups_regression_residual():
    rng = np.random.default_rng(0)
    decoded, groups = rng.normal(size=(6, 5)), np.arange(6) % 2
    targets = decoded * np.where(groups, -2, 3)[:, None] + rng.normal(size=(6, 5)) + 4
    cells = [(decoded[groups == g].ravel(), targets[groups == g].ravel()) for g in (0, 1)]
    residual = sum(np.polyfit(x, y, 1, full=True)[1][0] for x, y in cells)
    loss = losses.reconstruction_loss(
        decoded[..., None], targets[..., None], jax.nn.one_hot(groups, 3)
    )
    assert loss == pytest.approx(residual / sum(y.var() * len(y) for _, y in cells), rel=1e-4)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_gradients_are_finite_on_a_collapsed_batch(value):
    def total(z):
        probs = assignment.soft_assignment(z, jnp.array([[value, value], [1e4, 0]]), dof=100.0)
        return (
            losses.contrastive_loss(z, z, groups=jnp.array([0, 0, 0, 1]))
            + losses.entropy_loss(probs)
            + losses.mutual_information(losses.sharpen(probs, 3), probs)
            + losses.reconstruction_loss(z[..., None], z[..., None], jnp.ones((4, 1)))
        )

    assert np.isfinite(jax.jit(jax.grad(total))(jnp.full((4, 2), value))).all()


def test_reconstruction_fits_each_channel_by_itself():
    decoded, groups = np.random.default_rng(0).normal(size=(6, 5, 3)), np.arange(6) % 2
    tinted = decoded * np.array([[1, 0, 2], [-1, 3, 0.5]])[groups, None] + [1, 2, 3]
    assert losses.reconstruction_loss(decoded, tinted, jax.nn.one_hot(groups, 2)) < 1e-6
    assert losses.reconstruction_loss(decoded, tinted, np.ones((6, 1))) > 0.1
