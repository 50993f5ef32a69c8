import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from fairjax import metrics
from fairjax.fair.methods import alignment, mixture
from fairjax.fair.nets import residual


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


def clusters(found, x, groups=None):
    membership = np.ones((len(x), 1)) if groups is None else np.eye(len(found.priors))[groups]
    places = np.asarray(residual.positions(found, x, membership))
    return np.square(places[:, None] - found.means).sum(-1).argmin(1)


UNEQUAL = [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]


def test_a_shift_is_told_from_unequal_mixes_and_from_chance():
    assert alignment.measure_shift(*table(UNEQUAL, 600)[:2], 3) > 3 * alignment.LEAST_SHIFT
    assert alignment.measure_shift(*table(UNEQUAL, 600, shift=0)[:2], 3) < 0.02
    noise = np.random.default_rng(0).normal(size=(150, 20))
    assert alignment.measure_shift(noise, np.arange(150) % 30, 3) < alignment.LEAST_SHIFT
    assert alignment.measure_shift(np.eye(3)[np.arange(60) % 3], np.arange(60) % 2, 3) == 0


@pytest.mark.parametrize(
    ("mixes", "rows", "changes"),
    [
        (UNEQUAL, 150, {"seed": 1}),
        (np.full((3, 12), 1 / 12), 600, {"columns": 8}),
        (np.full((2, 4), 1 / 4), 300, {"columns": 300, "apart": 0.5, "shift": 1.0}),
        (np.full((5, 6), 1 / 6), 900, {"columns": 24, "quirk": 0.9, "apart": 1.2}),
    ],
    ids=["few rows", "a dozen classes", "embeddings", "each group its own way"],
)
def test_new_rows_are_placed_rightly_with_or_without_their_group(mixes, rows, changes):
    x, groups, labels = table(mixes, 2 * rows, **changes)
    found = alignment.fit(0, x[:rows], groups[:rows], len(mixes[0]))
    x, groups, labels = x[rows:], groups[rows:], labels[rows:]
    for given in (groups, None):
        assert metrics.audit(clusters(found, x, given), groups, labels)["accuracy"] > 0.95


def test_a_yes_or_no_column_does_not_take_the_clusters_over():
    x, groups, labels = table(np.full((2, 2), 0.5), 400, apart=1.5, seed=1)
    x = np.c_[x, np.random.default_rng(1).choice([-1.0, 1.0], 400)]
    found = alignment.fit(0, x, groups, 2)
    assert metrics.audit(clusters(found, x), groups, labels)["accuracy"] > 0.95


def test_a_few_wild_values_get_no_cluster():
    x, groups, labels = table(np.full((2, 2), 0.5), 400, apart=1.5, seed=1)
    x[:8, 0] += 40
    found = alignment.fit(0, x, groups, 2)
    assert metrics.audit(clusters(found, x), groups, labels)["accuracy"] > 0.95


@pytest.mark.parametrize("columns", [1, 3, 50])
def test_a_group_of_one_and_repeated_rows_give_finite_places(columns):
    x = np.random.default_rng(0).normal(size=(4, columns))[np.arange(30) % 4]
    groups = np.r_[np.arange(29) % 2, 2]
    found = alignment.fit(0, x + groups[:, None], groups, 5)
    assert [a.shape for a in found] == list(residual.shapes(columns, 5, 3))
    assert np.isfinite(residual.positions(found, x, np.ones((30, 1)))).all()


def test_densities_are_those_of_scipy():
    x, groups, labels = table(UNEQUAL, 200, quirk=1.0)
    rows, shares = ([a[groups == g] for g in (0, 1)] for a in (x, np.eye(3)[labels]))
    found = mixture.improve(rows, shares, np.zeros((5, 5)), 3).mixture
    for g, ours in enumerate(mixture.log_densities(found, rows)):
        scale, whitener = found.scales[g], found.whitener @ found.tweaks[g]
        noise = np.linalg.inv(whitener @ whitener.T)
        means = found.offsets[g] + scale * (found.centers + found.quirks[g])
        theirs = [stats.multivariate_normal(m, np.outer(scale, scale) * noise) for m in means]
        expected = np.array([density.logpdf(rows[g]) for density in theirs]).T
        np.testing.assert_allclose(ours - 2.5 * np.log(2 * np.pi), expected)


def test_pressure_runs_from_none_to_equal_sizes():
    logits = np.random.default_rng(0).normal(size=(500, 3)) + np.array([2, 0, 0])
    np.testing.assert_allclose(mixture.evened(logits, 0), softmax(logits, axis=1))
    np.testing.assert_allclose(mixture.evened(logits, 1e6).mean(0), 1 / 3, atol=1e-3)
