import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax import fair
from fairjax.fair import sampling
from fairjax.fair.deep import dfc, steps

KEY = jax.random.key(0)


def test_dfcs_adversary_learns_the_group_while_the_clusters_learn_to_hide_it(quick):
    groups = np.arange(64) % 2
    x = jax.random.normal(KEY, (64, 4)) + 3 * groups[:, None]
    problem = fair.prepare(x, groups, quick | {"method": "dfc"})
    kit, hyper = problem.kit, problem.hyper | {"reversal": 1.0}
    batch, state = sampling.draw(KEY, problem.data, 32, True), kit.init(KEY, problem.data)
    params = state.params | {
        "centers": jax.random.normal(KEY, state.params["centers"].shape),
        "adversary": dfc.Adversary(2).init(KEY, jnp.zeros((1, 3)))["params"],
    }

    @jax.jit
    @jax.value_and_grad
    def adversarys_loss(params):
        made = steps.outputs(kit, KEY, state._replace(params=params), batch, batch.x, hyper, True)
        return dfc.adversary(kit.structure, made, hyper)

    def after_a_step_on(part):
        moved = jax.tree.map(
            lambda value, slope: value - 0.1 * slope, params[part], gradients[part]
        )
        return adversarys_loss(params | {part: moved})[0]

    before, gradients = adversarys_loss(params)
    assert after_a_step_on("adversary") < before < after_a_step_on("encoder")


def test_dfcs_terms_by_hand():
    probs = jnp.array([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5]])
    membership = jnp.eye(2)[jnp.array([0, 0, 1])]
    first = np.array([0.64 / 1.2, 0.04 / 0.8])
    targets = dfc.target_distribution(probs, membership)
    np.testing.assert_allclose(targets[::2], [first / first.sum(), [0.5, 0.5]], rtol=1e-6)

    assert dfc.structure_loss(probs, probs[:, ::-1], membership) < 1e-12  # Names don't count.
    gaps = [0.68 - 1, 0.44, 0.44, 0.52 - 1, 0.5 - 1]
    certain = jnp.eye(2)[jnp.array([0, 1, 0])]
    assert dfc.structure_loss(probs, certain, membership) == pytest.approx(np.mean(np.square(gaps)))
    assert jax.value_and_grad(dfc.reverse_gradient)(3.0, 0.5) == (3.0, -0.5)
