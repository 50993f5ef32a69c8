import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.cluster import KMeans

from fairjax import fair, metrics
from fairjax.errors import InputError
from fairjax.fair.data import make_data
from fairjax.fair.solvers import mixture
from fairjax.fair.solvers.mixture import em, inputs, sample

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
SEEDS = range(5)
UNEQUAL = [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]


def table(mixes, rows, shift=4.0, columns=5, effects=0.0, apart=6.0, seed=0):
    """Rows of groups that hold the classes in these shares, each group moved by its own offset.

    The closest two classes lie `apart` deviations from each other, so no seed is hard by chance.
    """
    rng = np.random.default_rng(seed)
    num_groups, k = np.shape(mixes)
    groups = np.arange(rows) % num_groups
    labels = np.array([rng.choice(k, p=mixes[group]) for group in groups])
    means = rng.normal(size=(k, columns))
    gaps = np.linalg.norm(means[:, None] - means, axis=-1)
    means = means * apart / gaps[gaps > 0].min() + effects * rng.normal(
        size=(num_groups, k, columns)
    )
    x = means[groups, labels] + shift * rng.normal(size=(num_groups, columns))[groups]
    x += rng.normal(size=x.shape)
    return (x - x.mean(0)) / x.std(0), groups, labels


def fit(x, groups, k, seed=0, **changes):
    return fair.fit(jax.random.key(seed), x, groups, {"k": k, "sinkhorn_weight": 0.0, **changes})


def accuracy(x, groups, labels, **changes):
    """On the second half of the rows, after a fit on the first; and the model."""
    half = len(x) // 2
    model = fit(x[:half], groups[:half], len({*labels}), **changes)
    probs = fair.assign(model, x[half:], groups[half:])
    return metrics.audit(probs, groups[half:], labels[half:])["accuracy"], model


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("mixes", "rows", "changes", "is_shifted"),
    [
        (UNEQUAL, 300, {}, True),
        (UNEQUAL, 600, {"shift": 0}, False),
        ([[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5]], 900, {"shift": 0}, None),
        ([[0.8, 0.15, 0.05]] * 2, 1200, {}, True),
        (np.full((3, 12), 1 / 12), 1200, {"columns": 8}, True),
        (np.full((2, 4), 1 / 4), 600, {"columns": 384, "apart": 11, "shift": 0.6}, True),
        (np.full((5, 6), 1 / 6), 1800, {"columns": 24, "effects": 0.9}, True),
    ],
    ids=["few", "unshifted", "lacking", "unequal", "a dozen", "embeddings", "each its own way"],
)
def test_new_rows_are_placed_rightly_without_their_group(mixes, rows, changes, is_shifted, seed):
    score, model = accuracy(*table(mixes, rows, seed=seed, **changes), seed=seed)
    assert score > 0.95
    assert not model.needs_groups
    assert "start from a mixture" in model.choice
    assert is_shifted in (None, model.info.is_aligned)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_may_read_the_group(seed):
    score, model = accuracy(*table(UNEQUAL, 300, seed=seed), use_group=True)
    assert score > 0.95
    assert model.needs_groups


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_minority_is_aligned(seed):
    x, groups, labels = table(np.full((20, 3), 1 / 3), 2000, shift=0, seed=seed)
    x[groups == 0] += 1.5
    model = fit(x, groups == 0, 3, seed)
    findings = metrics.examine(fair.assign(model, x), groups == 0, labels)
    assert min(group["accuracy"] for group in findings["groups"]) >= 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_columns_that_all_grow_with_size_hide_no_shape(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(400) // 2 % 2
    groups = np.arange(400) % 2
    shapes = np.outer(labels, [0.15, 0, -0.1, 0]) + 0.02 * rng.normal(size=(400, 4))
    x = np.exp(0.4 * rng.normal(size=(400, 1)) + shapes)
    assert metrics.audit(KMeans(2, random_state=0).fit_predict(x), groups, labels)["accuracy"] < 0.6
    assert accuracy(x, groups, labels, seed=seed)[0] > 0.97


@pytest.mark.parametrize("seed", SEEDS)
def test_neither_a_yes_or_no_column_nor_a_few_wild_values_take_the_clusters_over(seed):
    x, groups, labels = table(np.full((2, 2), 0.5), 800, apart=5, seed=seed)
    x[:8, 0] += 40
    x = pd.DataFrame(x).assign(flag=np.random.default_rng(seed).choice(["yes", "no"], 800))
    assert accuracy(x, groups, labels, seed=seed)[0] > 0.95


@pytest.mark.parametrize("seed", SEEDS)
def test_heaped_columns_without_classes_stay_with_kmeans(seed):
    rng = np.random.default_rng(seed)
    amounts = rng.exponential(size=(900, 3)) * (rng.random((900, 3)) < 0.5)
    x = np.c_[amounts, rng.normal(size=(900, 2))]
    groups = np.arange(900) % 2
    model = fit(x, groups, 4)
    assert "start from k-means" in model.choice
    plain = fair.fit(KEY, x, groups, {"k": 4, "method": "kmeans"})
    np.testing.assert_array_equal(fair.assign(model, x).argmax(1), fair.assign(plain, x).argmax(1))
    assert fit(x, groups, 4, mixture={"most_cost": 0.0}).config["start"] == "mixture"


def test_an_array_of_embeddings_is_clustered_as_a_column_of_them_is():
    x, groups, _ = table(UNEQUAL, 300, columns=20, apart=15)
    x *= np.geomspace(9, 1, 20)
    arrays, column = (fair.assign(fit(rows, groups, 3), rows) for rows in (x, {"vector": x}))
    np.testing.assert_allclose(arrays, column, atol=1e-3)
    assert not fit(np.abs(x) * np.geomspace(1, 1e4, 20), groups, 3).config["one_scale"]


def test_a_model_gives_its_own_config_again(tmp_path):
    x, groups, _ = table(UNEQUAL, 300)
    model = fit(x, groups, 3)
    fair.save(model, tmp_path)
    for other in (fair.load(tmp_path), fair.fit(KEY, x, groups, model.config)):
        np.testing.assert_array_equal(fair.assign(other, x), fair.assign(model, x))
        assert other.info == model.info
    probs = jax.jit(fair.apply)(model.fitted, model.prepare(x))
    np.testing.assert_allclose(probs, fair.assign(model, x), atol=1e-4)


def test_a_model_records_nothing_of_a_network():
    model = fit(*table(UNEQUAL, 300)[:2], 3)
    assert not {"encoder", "width", "learning_rate", "batch_size"} & model.config.keys()
    assert model.variables == {}


@pytest.mark.parametrize("columns", [1, 3, 50])
def test_a_group_of_one_and_repeated_rows_give_finite_probabilities(columns):
    x = np.random.default_rng(0).normal(size=(4, columns))[np.arange(30) % 4]
    groups = np.r_[np.arange(29) % 2, 2]
    assert np.isfinite(fair.assign(fit(x + groups[:, None], groups, 5, start="mixture"), x)).all()


@pytest.mark.parametrize(
    "change",
    [
        {"components": 2},
        {"arcsinh": False},
        {"dof": 1000.0},
        {"covariance_floor": 0.0},
        {"restarts": 1},
        {"rounds": 1},
        {"whiten_starts": False},
        {"smooth_starts": False},
        {"match_groups": False},
        {"random_effects": False},
        {"averaging": 0.0},
    ],
    ids=str,
)
def test_each_rule_can_be_turned_off(change):
    x, groups, _ = table(np.full((5, 4), 1 / 4), 300, columns=12, effects=1.5, apart=3)
    x = np.exp(x / 2)
    usual, other = (fair.assign(fit(x, groups, 4, mixture=c), x) for c in ({}, change))
    assert np.isfinite(other).all()
    assert np.abs(usual - other).max() > 1e-3


def test_even_sizes_help_to_match_the_close_classes_of_far_shifted_groups():
    tables = [table(np.full((3, 10), 0.1), 900, 6, 3, apart=2, seed=seed) for seed in SEEDS]
    usual, without = (
        np.mean([accuracy(*each, use_group=True, mixture=change)[0] for each in tables])
        for change in ({}, {"even_bonus": 0.0})
    )
    assert usual > without + 0.02


@pytest.mark.parametrize("change", [{"restarts": 0}, {"dof": 0.0}, {"averaging": -1.0}], ids=str)
def test_an_option_out_of_range_is_refused(change):
    with pytest.raises(InputError, match=rf"config\.mixture\.{next(iter(change))} is"):
        fit(*table(UNEQUAL, 300)[:2], 3, mixture=change)


def with_blanks(x, share, seed=0):
    """Each row keeps its first value."""
    is_blank = np.random.default_rng(seed).random(x.shape) < share
    is_blank[:, 0] = False
    return np.where(is_blank, np.nan, x)


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_posteriors_and_likelihood_are_those_of_scipy_on_the_values_that_a_row_has(share):
    x, groups, _ = table(UNEQUAL, 200, apart=3)
    x = with_blanks(x, share)
    model = fit(x, groups, 3, use_group=True)
    fitted = model.rule.embedding
    rows = model.prepare(x).astype(float)

    expected = fitted.log_weights[groups].astype(float)
    for row, (scores, group) in enumerate(zip(fitted.features.scores(rows), groups, strict=True)):
        has = ~np.isnan(scores)
        shape = fitted.covariance[np.ix_(has, has)]
        for cluster, mean in enumerate(fitted.means[group]):
            marginal = stats.multivariate_t(mean[has], shape, df=10)
            expected[row, cluster] += marginal.logpdf(scores[has])

    posteriors = special.softmax(fitted.log_joint(rows, groups), 1)
    np.testing.assert_allclose(posteriors, special.softmax(expected, 1), atol=2e-3)
    likelihood = model.info.likelihood
    assert likelihood.log_likelihood == pytest.approx(special.logsumexp(expected, 1).sum(), abs=1)
    assert likelihood.parameters == (3 + 1) * 5 + 15 + 2 * 2  # Means, covariance and weights.
    assert likelihood.bic == pytest.approx(39 * np.log(200) - 2 * likelihood.log_likelihood, abs=2)
    entropy = special.entr(special.softmax(expected, 1)).sum(1).mean()
    assert likelihood.entropy == pytest.approx(1 - entropy / np.log(3), abs=2e-3)


def first_state(x, groups, labels):
    """The rows, the priors of one plain fit, and its state at the true classes."""
    data = make_data(x, groups, 2)
    prepared = mixture.prepare(data, 3, 0, True, mixture.Options(restarts=1, match_groups=False))
    partition = np.eye(3, dtype=np.float32)[labels[prepared.searched.rows]].mT[None]
    return prepared.final, prepared.priors, em.init(partition, prepared.searched, prepared.priors)


def test_the_step_for_blanks_is_the_plain_step_where_there_are_none():
    rows, priors, state = first_state(*table(UNEQUAL, 200, apart=3))
    no_errors = np.zeros((*rows.numbers.shape, 5), np.float32)
    plain = em.step(state, rows, priors)
    general = em.step(state, rows._replace(errors=no_errors), priors)
    for first, second in zip(plain, general, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_em_recovers_the_covariance_through_blanks(seed):
    x, groups, labels = table(UNEQUAL, 1500, apart=4, shift=1, seed=seed)
    covariances = []
    for share in (0, 0.4):
        rows, priors, state = first_state(with_blanks(x, share), groups, labels)
        covariances.append(em.run(state, rows, priors, 20).covariance[0])
    np.testing.assert_allclose(*covariances, atol=0.15 * covariances[0].max())


def test_a_step_jits_to_what_numpy_gives():
    x, groups, labels = table(UNEQUAL, 200, apart=3)
    rows, priors, state = first_state(with_blanks(x, 0.3), groups, labels)
    jitted = jax.jit(em.step)(state, rows, priors)
    for first, second in zip(em.step(state, rows, priors), jitted, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-3)


def test_pressure_runs_from_none_to_equal_sizes_in_each_group():
    x, groups, labels = table(UNEQUAL, 400, apart=1)
    rows, priors, state = first_state(x, groups, labels)
    posteriors = em.expect(state, rows, priors.dof).posteriors

    def sizes(pressure):
        pressed = em.evened(posteriors, rows, priors._replace(pressures=np.array([pressure])))
        return em.by_group((pressed * rows.weights[:, None]).sum(-1), rows, priors)[0] / 200

    np.testing.assert_allclose(sizes(0.0), UNEQUAL, atol=0.1)
    np.testing.assert_allclose(sizes(1.0), 1 / 3, atol=0.02)


def test_blocks_hold_each_row_once_with_its_own_group():
    x, groups, _ = table(np.full((3, 2), 0.5), 101)
    data = make_data(x, groups, 3)
    features = mixture.prepare(data, 2, 0, True, mixture.Options(restarts=1)).features
    blocks = sample.of_rows(data, inputs.search_rows(data, 2), features)
    is_row = blocks.weights > 0
    assert sorted(blocks.rows[is_row]) == list(range(101))
    assert (groups[blocks.rows] == blocks.groups[:, None])[is_row].all()


@pytest.mark.parametrize("seed", SEEDS)
def test_clusters_are_numbered_from_the_largest_whatever_the_key(seed):
    x, groups, labels = table([[0.2, 0.5, 0.3]] * 2, 600)
    clusters = fair.assign(fit(x, groups, 3, seed), x).argmax(1)
    assert np.mean(clusters == np.array([2, 0, 1])[labels]) > 0.95
