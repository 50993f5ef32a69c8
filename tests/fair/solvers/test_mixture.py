import jax
import numpy as np
import pandas as pd
import pytest
from fairjax.fair.mixture import em
from scipy import stats
from scipy.special import softmax
from sklearn.cluster import KMeans

from fairjax import fair, metrics

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)


def table(mixes, rows, shift=4.0, columns=5, quirk=0.0, apart=3.0, seed=0):
    """Rows of groups that hold the classes in these shares, each group moved by its own offset."""
    rng, (num_groups, k) = np.random.default_rng(seed), np.shape(mixes)
    groups = np.arange(rows) % num_groups
    labels = np.array([rng.choice(k, p=mixes[g]) for g in groups])
    means = apart * rng.normal(size=(k, columns)) + quirk * rng.normal(
        size=(num_groups, k, columns)
    )
    x = means[groups, labels] + shift * rng.normal(size=(num_groups, columns))[groups]
    x += rng.normal(size=x.shape)
    return (x - x.mean(0)) / x.std(0), groups, labels


def fit(x, groups, k, **changes):
    return fair.fit(KEY, x, groups, {"k": k, "steps": 0, **changes})


def accuracy(x, groups, labels, **changes):
    """On the second half of the rows, after a fit on the first; and the model."""
    half = len(x) // 2
    model = fit(x[:half], groups[:half], len({*labels}), **changes)
    probs = fair.assign(model, x[half:], groups[half:])
    return metrics.audit(probs, groups[half:], labels[half:])["accuracy"], model


UNEQUAL = [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]


@pytest.mark.parametrize(
    ("mixes", "rows", "changes", "is_shifted"),
    [
        (UNEQUAL, 300, {"seed": 1}, True),
        (UNEQUAL, 600, {"shift": 0}, False),
        ([[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5]], 900, {"shift": 0}, None),
        ([[0.8, 0.15, 0.05]] * 2, 1200, {}, True),
        (np.full((3, 12), 1 / 12), 1200, {"columns": 8}, True),
        (np.full((2, 4), 1 / 4), 600, {"columns": 384, "apart": 0.4, "shift": 0.6}, True),
        (np.full((5, 6), 1 / 6), 1800, {"columns": 24, "quirk": 0.9, "apart": 1.2}, True),
    ],
    ids=["few", "unshifted", "lacking", "unequal", "a dozen", "embeddings", "each its own way"],
)
def test_new_rows_are_placed_rightly_without_their_group(mixes, rows, changes, is_shifted):
    found, model = accuracy(*table(mixes, rows, **changes))
    assert found > 0.95 and not model.needs_groups
    assert "start from a mixture" in model.choice
    assert is_shifted in (None, model.is_aligned)


@pytest.mark.parametrize("use_group", [False, True])
def test_alignment_on_request(use_group):
    found, model = accuracy(*table(UNEQUAL, 300, seed=1), align_groups=True, use_group=use_group)
    assert found > 0.95 and (model.config["start"], model.needs_groups) == ("aligned", use_group)


def test_a_small_minority_is_aligned():
    x, groups, labels = table(np.full((20, 3), 1 / 3), 2000, shift=0)
    x[groups == 0] += 1.5
    model = fit(x, groups == 0, 3)
    found = metrics.examine(fair.assign(model, x), groups == 0, labels)
    assert min(group["accuracy"] for group in found["groups"]) > 0.9


def test_columns_that_all_grow_with_size_hide_no_shape():
    rng, labels = np.random.default_rng(0), np.arange(400) // 2 % 2
    shapes = np.outer(labels, [0.15, 0, -0.1, 0]) + 0.02 * rng.normal(size=(400, 4))
    x, groups = np.exp(0.4 * rng.normal(size=(400, 1)) + shapes), np.arange(400) % 2
    assert metrics.audit(KMeans(2, random_state=0).fit_predict(x), groups, labels)["accuracy"] < 0.6
    assert accuracy(x, groups, labels)[0] > 0.97


def test_neither_a_yes_or_no_column_nor_a_few_wild_values_take_the_clusters_over():
    x, groups, labels = table(np.full((2, 2), 0.5), 800, apart=1.5, seed=1)
    x[:8, 0] += 40
    x = pd.DataFrame(x).assign(flag=np.random.default_rng(1).choice(["yes", "no"], 800))
    assert accuracy(x, groups, labels)[0] > 0.95


def test_an_array_of_embeddings_is_clustered_as_a_column_of_them_is():
    x, groups, _ = table(UNEQUAL, 300, columns=20)
    x *= np.geomspace(9, 1, 20)
    arrays, column = (fair.assign(fit(own, groups, 3), own) for own in (x, {"vector": x}))
    np.testing.assert_allclose(arrays, column, atol=1e-3)
    assert not fit(np.abs(x) * np.geomspace(1, 1e4, 20), groups, 3).config["one_scale"]


def test_heaped_columns_without_classes_stay_with_kmeans():
    rng = np.random.default_rng(0)
    amounts = rng.exponential(size=(900, 3)) * (rng.random((900, 3)) < 0.5)
    x, groups = np.c_[amounts, rng.normal(size=(900, 2))], np.arange(900) % 2
    model = fit(x, groups, 4)
    assert "start from k-means" in model.choice
    plain = fair.fit(KEY, x, groups, {"k": 4, "method": "kmeans"})
    np.testing.assert_array_equal(*(fair.assign(own, x).argmax(1) for own in (model, plain)))


def test_a_model_gives_its_own_config_again(tmp_path):
    x, groups, _ = table(UNEQUAL, 300)
    fair.save(model := fit(x, groups, 3), tmp_path)
    for other in (fair.load(tmp_path), fair.fit(jax.random.key(5), x, groups, model.config)):
        np.testing.assert_array_equal(fair.assign(other, x), fair.assign(model, x))
    probs = jax.jit(fair.apply)(model.fitted, model.prepare(x))
    np.testing.assert_allclose(probs, fair.assign(model, x), atol=1e-4)


@pytest.mark.parametrize("start", ["mixture", "aligned"])
@pytest.mark.parametrize("columns", [1, 3, 50])
def test_a_group_of_one_and_repeated_rows_give_finite_probabilities(columns, start):
    x = np.random.default_rng(0).normal(size=(4, columns))[np.arange(30) % 4]
    groups = np.r_[np.arange(29) % 2, 2]
    assert np.isfinite(fair.assign(fit(x + groups[:, None], groups, 5, start=start), x)).all()


@pytest.mark.parametrize("tied", [True, False])
def test_densities_are_those_of_scipy(tied):
    x, groups, labels = table(UNEQUAL, 200, quirk=1.0)
    x, groups, labels = (own[groups.argsort()] for own in (x, groups, labels))
    sample = em.Sample(x, x[:, :0], groups, np.ones(200), np.zeros((5, 5)), 2)
    found = em.run(sample, np.eye(3)[labels], 3, tied).parameters
    ours, gaps = em.expect(sample, found)[0], []
    for g, c in np.ndindex(2, 3):
        whitener = found.whiteners[0 if tied else c]
        density = stats.multivariate_t(found.cells[g, c], np.linalg.inv(whitener @ whitener.T), 10)
        gaps += [*ours[groups == g, c] - density.logpdf(x[groups == g]) - found.log_mixes[g, c]]
    assert np.ptp(gaps) < 1e-8


def test_pressure_runs_from_none_to_equal_sizes():
    logits = np.random.default_rng(0).normal(size=(500, 3)) + np.array([2, 0, 0])
    np.testing.assert_allclose(em.evened(logits, 0), softmax(logits, axis=1))
    np.testing.assert_allclose(em.evened(logits, 1e6).mean(0), 1 / 3, atol=1e-3)
