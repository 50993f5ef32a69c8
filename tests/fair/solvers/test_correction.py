from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from fairjax import commands, fair, io, metrics
from fairjax.fair.objective import histograms
from fairjax.fair.solvers import correction, lbfgs

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)


def people(noise, rows=3000, seed=0):
    """Three classes. One group's are blurred, and a last column mostly tells who is in it."""
    rng = np.random.default_rng(seed)
    groups = np.arange(rows) % 2
    x = 4 * np.eye(3)[rng.integers(3, size=rows)]
    x += (1 + noise * groups[:, None]) * rng.normal(size=x.shape)
    return np.c_[x, groups + 0.3 * rng.normal(size=rows)], groups


def gap(model, x, groups):
    return metrics.audit(fair.assign(model, x), groups)["confidence_difference"]


@pytest.mark.parametrize(("dof", "lam", "width"), [(1.0, 20.0, 1.0), (3.0, 50.0, 0.5)])
def test_its_gradient_is_that_of_jax_grad(dof, lam, width):
    """`histograms.loss` is tested against ott-jax. The chain rule on from there is written out."""
    rng = np.random.default_rng(0)
    groups = np.arange(300) % 2
    centers = 3 * np.eye(3)
    embeddings = centers[rng.integers(3, size=300)]
    embeddings += (0.6 + 0.6 * groups[:, None]) * rng.normal(size=(300, 3))
    probs = np.array(fair.soft_assignment(embeddings, centers, dof), float)
    cells = histograms.Cells(probs.argmax(1), groups, np.ones(300), 3, 2)
    stretch = correction.Stretch.of(probs.max(1), cells)

    def differentiable(embeddings):
        confidence = fair.soft_assignment(embeddings, centers, dof).max(1)
        stretched = stretch.offset + stretch.factor * confidence
        mean = cells.mean(stretched)
        held = mean + (stretched - mean) / cells.spread(stretched) * stretch.spread
        return histograms.loss(held, cells, lam, width, hold_spread=False)

    expected, gradient = jax.jit(jax.value_and_grad(differentiable))(jnp.array(embeddings))
    hyper = {"dof": dof, "sinkhorn_lambda": lam, "kernel_width": width}
    value, slopes = correction.loss(embeddings, centers, 0, cells, stretch, hyper)
    assert expected > 0.01
    assert value == pytest.approx(float(expected), rel=1e-3)
    np.testing.assert_allclose(slopes, gradient, atol=3e-3 * np.abs(gradient).max())


def test_lbfgs_finds_the_minimum_that_scipy_does_in_numpy_and_under_jit():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(40, 5)) * np.geomspace(1, 5, 5)

    def objective(point):
        residuals = matrix @ point - 1
        lengths = (1 + residuals**2) ** 0.5
        return lengths.sum(), matrix.T @ (residuals / lengths)

    def minimized(point):
        return lbfgs.minimize(objective, point, 30, 0.1)

    expected = optimize.minimize(objective, np.zeros(5), jac=True).x
    np.testing.assert_allclose(minimized(np.zeros(5)), expected, atol=1e-4)
    np.testing.assert_allclose(jax.jit(minimized)(jnp.zeros(5)), expected, atol=2e-3)


@pytest.mark.parametrize("start", ["kmeans", "mixture"])
@pytest.mark.parametrize("seed", range(4))
def test_it_closes_a_gap_on_new_rows_and_moves_few(seed, start):
    x, groups = people(0.3, seed=seed)
    new = people(0.3, seed=seed + 10)
    config = {"k": 3, "start": start}
    model = fair.fit(jax.random.key(seed), x, groups, config)
    plain = fair.fit(jax.random.key(seed), x, groups, config | {"sinkhorn_weight": 0.0})
    assert "linear correction" in model.choice
    assert "correction" not in plain.choice
    assert gap(model, *new) < 0.75 * gap(plain, *new)
    ours, theirs = (fair.assign(each, new[0]).argmax(1) for each in (model, plain))
    assert np.mean(ours == theirs) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_its_weight_scales_it(seed):
    x, groups = people(0.3, seed=seed)
    weights = (0.0, 0.01, 0.5, 8.0)
    models = [fair.fit(KEY, x, groups, {"k": 3, "sinkhorn_weight": w}) for w in weights]
    probs = [fair.assign(model, x) for model in models]
    moves = [np.abs(corrected - probs[0]).mean() for corrected in probs]
    gaps = [gap(model, x, groups) for model in models]
    assert (np.diff(moves) > 0).all()
    assert gaps[0] > gaps[1] > max(gaps[2:])
    assert models[0].rule.uncorrected() is None
    assert not any(model.variables for model in models)


def test_a_corrected_mixture_is_saved_and_given_again_by_its_config(tmp_path):
    table = io.read_table(Path(__file__).parents[3] / "examples" / "people.csv")
    model = fair.fit(KEY, table, "sex", {"k": 4})
    plain = fair.fit(KEY, table, "sex", {"k": 4, "sinkhorn_weight": 0.0})
    assert (model.config["start"], model.config["steps"]) == ("mixture", 0)
    assert gap(model, table, table["sex"]) < gap(plain, table, table["sex"]) / 2
    fair.save(model, tmp_path)
    for again in (fair.load(tmp_path), fair.fit(KEY, table, "sex", model.config)):
        np.testing.assert_array_equal(fair.assign(again, table), fair.assign(model, table))


@pytest.mark.parametrize(
    ("start", "weight", "is_compared"),
    [("kmeans", 0.0, False), ("kmeans", 0.5, True), ("mixture", 0.0, True)],
)
def test_the_report_sets_all_but_kmeans_beside_kmeans(start, weight, is_compared, tmp_path):
    x, groups = people(0.2, rows=600)
    np.savez(tmp_path / "people.npz", x=x, groups=groups)
    config = {"start": start, "sinkhorn_weight": weight}
    findings = commands.cluster(tmp_path / "people.npz", 3, tmp_path / "out", config=config)
    assert bool(findings["kmeans"] and findings["price"]) == is_compared
    assert bool(findings["uncorrected"]) == bool(weight)


def test_the_report_gives_the_gap_before_and_after_and_who_was_harder_to_place(tmp_path):
    x, groups = people(0.3)
    np.savez(tmp_path / "people.npz", x=x, groups=np.where(groups, "blurred", "sharp"))
    judged = commands.cluster(tmp_path / "people.npz", 3, tmp_path / "out")["held_out"]
    before = judged["uncorrected"]["judged"]["confidence_difference"]
    after = judged["judged"]["confidence_difference"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert after < before
    assert f"was {before:.3f}, and now it is {after:.3f}" in page
    assert "“blurred” was the hardest to place" in page
    assert "only labels can show equal errors" in page


def test_k_is_chosen_among_corrected_models(tmp_path):
    x, groups = people(0.2)
    np.savez(tmp_path / "people.npz", x=x, groups=groups)
    how = {"config": {"start": "kmeans"}, "holdout": 0}
    findings = commands.cluster(tmp_path / "people.npz", range(3, 5), tmp_path / "out", **how)
    assert [row["k"] for row in findings["k_choice"] if row["chosen"]] == [3]
    assert fair.load(tmp_path / "out").rule.uncorrected()


def test_a_network_is_trained_only_on_demand():
    def settled(**changes):
        config = fair.prepare(*people(0.8), {"k": 3, "start": "kmeans", **changes}).config
        return config["linear_correction"], config["steps"]

    assert settled() == settled(sinkhorn_weight=2.0) == (True, 0)
    assert settled(linear_correction=False) == (False, 300)
    assert settled(linear_correction=True, steps=20) == (True, 20)


def test_a_group_may_be_absent_from_a_cluster():
    x, groups = people(0.2)
    groups[(x[:, 0] > 4) & (np.arange(len(x)) % 4 == 0)] = 2
    ours, plain = (
        fair.fit(KEY, x, groups, {"k": 3, "start": "kmeans", "sinkhorn_weight": weight})
        for weight in (0.5, 0.0)
    )
    assert gap(ours, x, groups) < gap(plain, x, groups)
