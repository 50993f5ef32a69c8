"""The default for tables is one function, however it is reached."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fairjax import fair, metrics, sweeps
from fairjax.fair.config import flat

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
GROUPS = np.arange(600) % 2
X = 4 * np.eye(3)[RNG.integers(3, size=600)]
X = np.c_[X + (1 + 0.3 * GROUPS[:, None]) * RNG.normal(size=X.shape), GROUPS + RNG.normal(size=600)]


def test_stating_any_default_changes_nothing():
    model = fair.fit(KEY, X, GROUPS, {"k": 3})
    expected = fair.assign(model, X)
    assert flat(model.config)["sinkhorn_weight"] == 0.5
    for name, value in model.config.items():
        stated = fair.fit(KEY, X, GROUPS, {"k": 3, name: value})
        np.testing.assert_array_equal(fair.assign(stated, X), expected, name)


@pytest.mark.parametrize("start", [None, "kmeans"])
def test_each_trial_of_a_sweep_is_what_fit_gives(start):
    config = {"k": 3, "start": start}
    trials = sweeps.plan({"sinkhorn_weight": (0.0, 0.5, 8.0), "dof": (1.0, 1.5), "seed": (0, 1)})
    table = sweeps.fair_clustering(X, GROUPS, config, trials).table
    for trial, gap in zip(trials, table["confidence_difference"], strict=True):
        alone = fair.fit(jax.random.key(trial["seed"]), X, GROUPS, config | trial)
        scores = metrics.audit(fair.assign(alone, X), GROUPS)
        assert gap == pytest.approx(scores["confidence_difference"], abs=1e-6)
    assert table["confidence_difference"].round(5).nunique() >= 6


@pytest.mark.parametrize("blank_share", [0.0, 0.2])
def test_it_jits_and_vmaps_over_seeds_and_weights(blank_share):
    rng = np.random.default_rng(1)
    x = X + GROUPS[:, None] * rng.normal(size=X.shape)  # A gap that is well beyond chance.
    x[rng.random(X.shape) < blank_share] = np.nan
    problem = fair.prepare(x, GROUPS, {"k": 3})
    trainer = problem.trainer
    data = problem.data

    def probs_of(seed, weight):
        state = trainer.init(jax.random.key(seed), data)
        rule = trainer.finish(state, data, problem.hyper | {"sinkhorn_weight": weight})
        return fair.apply(rule, data.x)

    seeds = [0, 1, 2]
    weights = [0.0, 0.5, 2.0]
    together = jax.jit(jax.vmap(probs_of))(jnp.array(seeds), jnp.array(weights))
    for seed, weight, probs in zip(seeds, weights, np.array(together), strict=True):
        alone = fair.fit(jax.random.key(seed), x, GROUPS, {"k": 3, "sinkhorn_weight": weight})
        expected = fair.assign(alone, x)
        # Fits that tie up to rounding may number the clusters otherwise.
        assert adjusted_rand_score(probs.argmax(1), expected.argmax(1)) > 0.9
        if not weight:
            np.testing.assert_allclose(np.sort(probs), np.sort(expected), atol=1e-3)
            continue
        # The correction's search magnifies rounding, so it is held to its aim and not to its path.
        before, after, wanted = (
            metrics.audit(p, GROUPS)["confidence_difference"]
            for p in (together[0], probs, expected)
        )
        assert max(after, wanted) < 0.7 * before


def test_a_fit_compiles_nothing_of_its_size_and_leaves_the_callers_code_alone(caplog):
    callers = jax.jit(lambda x: x + 1)
    callers(1.0)
    fair.fit(KEY, X, GROUPS, {"k": 3})  # Its random numbers have one shape for any table.
    with jax.log_compiles():
        fair.assign(fair.fit(KEY, X[:500, :3], GROUPS[:500], {"k": 4}), X[:, :3])
        callers(1.0)
        assert "Compiling" not in caplog.text
        callers(jnp.ones(3))
        assert "Compiling" in caplog.text
