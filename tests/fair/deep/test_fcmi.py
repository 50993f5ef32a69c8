import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special
from scipy.spatial import distance
from sklearn.metrics import mutual_info_score

from fairjax import fair
from fairjax.fair import sampling
from fairjax.fair.deep import fcmi, steps

KEY = jax.random.key(0)


def test_assignments_are_a_softmax_of_cosines():
    rng = np.random.default_rng(0)
    points, centers = rng.normal(size=(5, 3)), rng.normal(size=(4, 3))
    expected = special.softmax((1 - distance.cdist(points, centers, "cosine")) / 0.1, axis=1)
    found = fcmi.assign(points, centers, {"fcmi.temperature": 0.1})
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_both_informations_against_scikit_learn():
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 200, p=[0.6, 0.3, 0.1])
    clusters = (groups + rng.integers(3, size=200)) % 4
    probs = jnp.eye(4)[clusters]
    assert fcmi.group_information(probs, jnp.eye(4)[groups]) == pytest.approx(
        mutual_info_score(groups, clusters), abs=1e-5
    )
    assert fcmi.input_information(probs) == pytest.approx(
        mutual_info_score(np.arange(200), clusters), abs=1e-5
    )
    assert fcmi.input_information(jnp.full((9, 4), 0.25)) == pytest.approx(0, abs=1e-6)


def test_each_decoder_learns_from_its_own_group_alone():
    groups = np.arange(60) % 3
    problem = fair.prepare(np.eye(3)[groups], groups, {"k": 2, "method": "fcmi", "batch_size": 8})
    kit, data, hyper = problem.kit, problem.data, problem.hyper
    state, batch = problem.trainer.init(KEY, data), sampling.draw(KEY, data, 8, True)

    @jax.jit
    @jax.grad
    def slopes(params):
        made = steps.outputs(kit, KEY, state._replace(params=params), batch, batch.x, hyper, False)
        return fcmi.reconstruction(kit.structure, made, hyper)

    # Each group's rows are high in one column, and its decoder's output is drawn towards that.
    assert slopes(state.params)["decoder"]["Dense_2"]["bias"].argmin(1).tolist() == [0, 1, 2]


def test_the_loss_has_the_papers_weights(blobs, quick):
    records = []
    fair.fit(KEY, *blobs[:2], quick | {"method": "fcmi"}, log=records.append)
    last = records[-1]
    expected = last["reconstruction"] / 4 + 0.04 * last["clustering"] + 0.2 * last["fairness"]
    assert last["loss"] == pytest.approx(expected, abs=1e-6)
