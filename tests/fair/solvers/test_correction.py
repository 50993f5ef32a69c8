from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fairjax.fair.mixture import correction

from fairjax import commands, fair, io, metrics, sweeps
from fairjax.errors import InputError
from fairjax.fair.objective import losses, sinkhorn

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)


def people(noise, rows=3000, seed=0):
    """Three classes. One group's are blurred, and a last column mostly tells who is in it."""
    rng, groups = np.random.default_rng(seed), np.arange(rows) % 2
    x = 4 * np.eye(3)[rng.integers(3, size=rows)]
    x += (1 + noise * groups[:, None]) * rng.normal(size=x.shape)
    return np.c_[x, groups + 0.3 * rng.normal(size=rows)], groups


def gap(model, x, groups):
    return metrics.audit(fair.assign(model, x), groups)["confidence_difference"]


@pytest.mark.parametrize(("dof", "lam", "width"), [(1.0, 20.0, 1.0), (3.0, 50.0, 0.5)])
def test_its_loss_and_gradient_are_those_that_a_network_is_trained_on(dof, lam, width):
    rng, groups = np.random.default_rng(0), np.arange(300) % 2
    centers = 1.5 * np.eye(3)
    places = centers[rng.integers(3, size=300)]
    places += (0.3 + 0.3 * groups[:, None]) * rng.normal(size=(300, 3))

    def in_jax(places):
        probs = losses.soft_assignment(2 * places, 2 * centers, dof)
        held = sinkhorn.hold_spread_by_cluster(probs.max(1), probs.argmax(1), 3)
        counts = sinkhorn.histograms(held, 2 * probs.argmax(1) + groups, 6)
        return sinkhorn.histogram_sinkhorn_loss(counts.reshape(3, 2, -1), lam, width), probs

    (value, probs), gradient = jax.jit(jax.value_and_grad(in_jax, has_aux=True))(jnp.array(places))
    probs = np.array(probs, float)
    cells = correction.Cells(probs.argmax(1), groups, np.ones(300), (3, 2))
    numbers = dict(zip(correction.NUMBERS, (2.0, dof, lam, width), strict=True))
    found, slopes = correction.loss(places, centers, cells, cells.spread(probs.max(1)), numbers)
    assert value > 0.01 and found == pytest.approx(float(value), rel=1e-3)
    np.testing.assert_allclose(slopes, gradient, atol=3e-3 * np.abs(gradient).max())


@pytest.mark.parametrize("seed", [0, 3])
def test_it_closes_a_gap_on_new_rows_and_moves_few(seed):
    (x, groups), new, key = people(0.2), people(0.2, seed=1), jax.random.key(seed)
    model = fair.fit(key, x, groups, {"k": 3, "start": "kmeans"})
    plain = fair.fit(key, x, groups, {"k": 3, "start": "kmeans", "steps": 0})
    assert model.config["steps"] == 0 and "linear correction" in model.choice
    assert "correction" not in plain.choice
    assert gap(model, *new) < gap(plain, *new) / 2
    ours, theirs = (fair.assign(own, new[0]) for own in (model, plain))
    assert np.mean(ours.argmax(1) == theirs.argmax(1)) > 0.97
    np.testing.assert_array_equal(fair.assign(fair.fit(key, x, groups, model.config), new[0]), ours)


def test_a_corrected_mixture_is_saved_and_given_again_by_its_config(tmp_path):
    table = io.read_table(Path(__file__).parents[2] / "examples" / "people.csv")
    model, plain = (fair.fit(KEY, table, "sex", {"k": 4, "steps": steps}) for steps in (None, 0))
    assert (model.config["start"], model.config["steps"]) == ("mixture", 0)
    assert gap(model, table, table["sex"]) < gap(plain, table, table["sex"]) / 2
    fair.save(model, tmp_path)
    for again in (fair.load(tmp_path), fair.fit(KEY, table, "sex", model.config)):
        np.testing.assert_array_equal(fair.assign(again, table), fair.assign(model, table))


@pytest.mark.parametrize(
    ("start", "is_linear", "is_compared"),
    [("kmeans", False, False), ("kmeans", True, True), ("mixture", False, True)],
)
def test_the_report_sets_all_but_kmeans_beside_kmeans(start, is_linear, is_compared, tmp_path):
    x, groups = people(0.2, rows=600)
    np.savez(tmp_path / "people.npz", x=x, groups=groups)
    config = {"start": start, "linear_correction": is_linear, "steps": 0}
    found = commands.cluster(tmp_path / "people.npz", 3, tmp_path / "out", config=config)
    assert bool(found["kmeans"] and found["price"]) == is_compared


def test_k_is_chosen_among_corrected_models(tmp_path):
    x, groups = people(0.2)
    np.savez(tmp_path / "people.npz", x=x, groups=groups)
    how = {"config": {"start": "kmeans"}, "holdout": 0}
    found = commands.cluster(tmp_path / "people.npz", range(3, 5), tmp_path / "out", **how)
    assert [row["k"] for row in found["k_choice"] if row["chosen"]] == [3]
    assert fair.load(tmp_path / "out").config["linear_correction"]


def test_nothing_is_corrected_without_a_gap_and_a_network_takes_over_on_demand():
    def settled(rows, **changes):
        config = fair.prepare(*rows, {"k": 3, "start": "kmeans", **changes}).config
        return config["linear_correction"], config["steps"]

    assert settled(people(0)) == (False, 0)
    assert settled(people(0.2), sinkhorn_weight=2.0) == (False, 300)
    assert settled(people(0.2), linear_correction=False) == (False, 300)
    assert settled(people(0.2), linear_correction=True, steps=20) == (True, 20)
    x, groups = people(0.8)
    assert settled((x[:, :3], groups)) == (False, 300)  # A linear map would cost 5% in accuracy.
    with pytest.raises(InputError, match="neither an aligned start"):
        fair.fit(KEY, x, groups, {"k": 3, "start": "aligned", "linear_correction": True})


def test_each_trial_of_a_sweep_is_corrected_under_its_own_numbers():
    x, groups = people(0.2)
    config = {"k": 3, "start": "kmeans"}
    table = sweeps.fair_clustering(x, groups, config, [{"dof": 1.0}, {"dof": 1.5}]).table
    alone = fair.fit(KEY, x, groups, config | {"dof": 1.5})
    assert alone.config["linear_correction"]
    assert table["confidence_difference"][1] == pytest.approx(gap(alone, x, groups), abs=1e-6)


def test_a_group_may_be_absent_from_a_cluster():
    x, groups = people(0.2)
    groups[(x[:, 0] > 4) & (np.arange(len(x)) % 4 == 0)] = 2
    config = {"k": 3, "start": "kmeans", "steps": 0}
    ours, plain = (
        fair.fit(KEY, x, groups, config | {"linear_correction": c}) for c in (True, False)
    )
    assert gap(ours, x, groups) < gap(plain, x, groups)
