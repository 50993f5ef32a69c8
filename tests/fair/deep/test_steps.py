"""The pure core, as a researcher drives it: without `fit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax import fair
from fairjax.errors import InputError
from fairjax.fair import sampling
from fairjax.fair.data import make_data
from fairjax.fair.objective import losses

pytestmark = pytest.mark.long

KEY = jax.random.key(0)
SHORT = {"k": 3, "steps": 10, "batch_size": 16, "width": 8}


def train(trainer, key, data, hyper):
    state = trainer.init(key, data)
    for phase in trainer.phases:
        state = phase.enter(key, state, data, hyper)
        for _ in range(phase.steps):
            state, _ = phase.step(key, state, data, hyper)
    return trainer.finish(state, data, hyper)


@pytest.mark.parametrize(
    "changes", [{}, {"encoder": "mlp"}, {"method": "dfc"}, {"method": "kmeans"}], ids=str
)
@pytest.mark.filterwarnings("ignore:The method kmeans ignores")
def test_a_loop_over_a_trainer_gives_what_fit_gives(blobs, quick, changes):
    problem = fair.prepare(*blobs[:2], quick | changes)
    fitted = train(problem.trainer, KEY, problem.data, problem.hyper)
    expected = fair.assign(fair.fit(KEY, *blobs[:2], quick | changes), blobs[0])
    np.testing.assert_allclose(jax.jit(fair.apply)(fitted, problem.data.x), expected, atol=1e-5)
    np.testing.assert_allclose(fair.assign(problem.model(fitted), blobs[0]), expected, atol=1e-5)


@pytest.mark.parametrize(("changes", "kinds_of_step"), [({}, 1), ({"encoder": "mlp"}, 3)], ids=str)
def test_a_trainer_vmaps_over_keys_and_numbers_and_is_traced_once(blobs, changes, kinds_of_step):
    traces = []

    def counted(outputs, hyper):
        traces.append(None)
        return jnp.mean(outputs.embeddings[:, 0] ** 2)

    config = fair.with_parts(SHORT | changes, terms={"counted": counted})
    problem = fair.prepare(*blobs[:2], config)

    def probs(key, weight):
        trainer = fair.prepare(*blobs[:2], config).trainer
        fitted = train(trainer, key, problem.data, problem.hyper | {"counted_weight": weight})
        return fair.apply(fitted, problem.data.x)

    keys, weights = jax.random.split(KEY, 4), jnp.array([0.0, 5.0, 1.0, 5.0])
    alone = [probs(key, weight) for key, weight in zip(keys, weights, strict=True)]
    differences = np.abs(jax.vmap(probs)(keys, weights) - np.array(alone)).max((1, 2))
    # Now and then rounding changes which neighbor is the nearest, and that run goes its own way.
    assert np.sum(differences < 2e-4) >= 3
    assert np.abs(probs(keys[0], weights[1]) - alone[0]).max() > 2e-3
    assert len(traces) == kinds_of_step + 1  # One more looks for its gradient.


def test_a_model_keeps_the_numbers_that_it_was_trained_with(blobs):
    problem = fair.prepare(*blobs[:2], {"k": 3, "method": "kmeans"})
    fitted = train(problem.trainer, KEY, problem.data, problem.hyper | {"dof": 0.3})
    model = problem.model(fitted)
    assert (model.config["dof"], problem.config["dof"]) == (0.3, 1.0)
    expected = fair.apply(fitted, problem.data.x)
    np.testing.assert_allclose(fair.assign(model, blobs[0]), expected, atol=1e-5)


def test_apply_differentiates_and_says_what_it_lacks(blobs, blob_model):
    x = blob_model.prepare(blobs[0][:5])
    slopes = jax.grad(lambda x: fair.apply(blob_model.fitted, x)[0, 0])(x)
    assert np.abs(slopes[0]).max() > 0 and not slopes[1:].any()
    falg = fair.fit(KEY, *blobs[:2], {"k": 3, "method": "falg"})
    with pytest.raises(InputError, match="no rule for single rows"):
        fair.apply(falg.fitted, x)


def test_the_papers_recipe_is_its_three_terms(blobs):
    records, config = [], SHORT | {"recipe": "paper", "sinkhorn_weight": 2.0}
    fair.fit(KEY, *blobs[:2], config, log=records.append)
    structure = fair.prepare(*blobs[:2], config).structure
    assert not (structure.group_norm or structure.group_negatives or structure.balanced_batches)
    assert not structure.neighbors
    (found,) = records
    expected = 2 * found["sinkhorn"] + found["contrastive"] + 0.5 * found["entropy"]
    assert (found["phase"], found["loss"]) == ("joint", pytest.approx(expected))


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_batches_are_balanced_and_partners_are_near(share):
    groups = (np.arange(200) < 20).astype(np.int32)
    data = jax.device_put(make_data(jax.random.normal(KEY, (200, 2)), groups, 2))
    rows, anchors, own = sampling.draw(KEY, data, 32, True)
    search = losses.unit_length(data.x), data.groups, 2, share
    _, partners, other = sampling.take(data, sampling.near_neighbors(KEY, rows, *search))
    assert np.bincount(own).tolist() == [16, 16]
    assert np.mean(own != other) == share
    assert np.mean(np.sum(losses.unit_length(anchors) * losses.unit_length(partners), 1)) > 0.75


@pytest.mark.parametrize("balanced", [False, True])
def test_rows_are_drawn_in_proportion_to_their_weights(balanced):
    groups, weights = np.array([0, 1, 0, 1, 1, 0]), np.array([1, 6, 0, 2, 4, 3]) / 4
    data = jax.device_put(make_data(np.zeros((6, 1)), groups, 2, weights))
    drawn = np.bincount(sampling.representative_rows(data, 960, balanced), minlength=6)
    # Balanced, each group has half of the draws, whatever its total weight.
    expected = [120, 240, 0, 80, 160, 360] if balanced else [60, 360, 0, 120, 240, 180]
    np.testing.assert_array_equal(drawn, expected)
