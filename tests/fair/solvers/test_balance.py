"""Balance for one row at a time, and the least size of a cluster."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from benchmarks import balance
from fairjax import fair, metrics, sweeps
from fairjax.errors import FairjaxWarning, InputError
from fairjax.estimators import FairClustering
from fairjax.fair import plan
from fairjax.fair.solvers import multipliers, proxy

KEY = jax.random.key(0)
CONFIG = {"k": 3, "fairness": "balance", "balance": {"restarts": 4}}
ROWS = 6000


def sample(rows, seed, shares=(0.6, 0.4)):
    """Three kinds of person, and groups that lean to different ones. Height tells the group too."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(shares), rows, p=shares)
    kinds = np.where(rng.random(rows) < 0.3, groups % 3, rng.integers(3, size=rows))
    x = np.c_[3 * np.eye(3)[kinds], groups] + rng.normal(size=(rows, 4))
    return pd.DataFrame(x, columns=["a", "b", "c", "height"]).assign(sex=groups)


FITTED, NEW = sample(ROWS, 0), sample(40_000, 1)


def ratio(model, table=NEW):
    return metrics.audit(fair.assign(model, table), table["sex"])["selection_ratio"]


@pytest.fixture(scope="module")
def blind():
    return fair.fit(KEY, FITTED, "sex", CONFIG)


@pytest.fixture(scope="module")
def reading():
    return fair.fit(KEY, FITTED, "sex", CONFIG, use_group=True)


def test_weights_that_add_up_to_a_little_more_than_the_rows_make_the_same_demands():
    exact, rounded = (np.float32([[600, size]]) for size in (400, 400.001))
    for sizes in (exact, rounded):
        sample = multipliers.Sizes(sizes.sum(), sizes)
        demands = multipliers.Demands(50, 0.8, 7.0)
        assert multipliers.demands_on_sample(sample, 3, 1000, demands) == (50, 0.8, 7.0, 1)


def test_new_people_get_the_ratio_that_kmeans_misses(blind, reading):
    assert ratio(fair.fit(KEY, FITTED, "sex", {"k": 3, "method": "kmeans"})) < 0.55
    assert min(ratio(blind), ratio(reading)) > 0.85
    assert blind.outcome.reached and blind.outcome.ratio == pytest.approx(ratio(blind, FITTED))
    assert 1 < reading.outcome.price < blind.outcome.price < 1.3
    assert blind.outcome.price == pytest.approx(fair.examine(blind, FITTED)["price"], abs=0.01)


def test_the_group_is_read_only_where_that_is_allowed(blind, reading):
    other = NEW[:500].assign(sex=1 - NEW["sex"])
    assert (blind.needs_groups, reading.needs_groups) == (False, True)
    for rows in (other, other.drop(columns="sex"), other.assign(sex="new")):
        np.testing.assert_array_equal(fair.assign(blind, rows), fair.assign(blind, NEW[:500]))
    assert (fair.assign(reading, other) != fair.assign(reading, NEW[:500])).any()
    with pytest.raises(InputError, match=r"no column 'sex'.*--use-group"):
        fair.assign(reading, other.drop(columns="sex"))


def test_a_row_is_assigned_alone_as_in_any_batch_and_after_saving(blind, reading, tmp_path):
    for model in (blind, reading):
        fair.save(model, tmp_path)
        together, loaded = fair.assign(model, NEW[:700]), fair.load(tmp_path)
        assert loaded.outcome == model.outcome
        for row in (0, 99, 650):
            np.testing.assert_array_equal(fair.assign(loaded, NEW[row : row + 1])[0], together[row])
        pure = jax.jit(fair.apply)(model.fitted, model.prepare(NEW[:700]), NEW["sex"][:700].values)
        np.testing.assert_allclose(pure, together, atol=1e-5)


def test_the_prices_come_near_the_optimum_of_the_linear_program():
    rng, n, k = np.random.default_rng(0), 900, 3
    groups = np.arange(n) % 2
    distances = rng.random((n, k)) + 0.4 * np.outer(groups, [1, 0, -1]) + 1
    signs = [np.where(groups == g, 0.9, -1) for g in (0, 1)]
    limits = [np.outer(own, np.eye(k)[c]).ravel() for own in signs for c in range(k)]
    whole = np.kron(np.eye(n), np.ones(k))
    best = optimize.linprog(distances.ravel(), limits, np.zeros(2 * k), whole, np.ones(n)).fun

    attributes = np.eye(2)[:, None]
    population = multipliers.Population(np.eye(2)[groups][None], groups, np.ones(n), attributes)
    state, offers = multipliers.start(k, attributes)[0], []
    move = jax.jit(multipliers.adjust)
    for _ in range(200):
        state, _, clusters = move(state, distances, population, multipliers.Demands(1, 0.9), 1)
        if metrics.audit(clusters, groups)["selection_ratio"] >= 0.9:
            offers.append(distances[np.arange(n), clusters].sum())
    assert best <= min(offers) < 1.001 * best


def test_the_estimate_of_the_group_that_sets_the_prices_has_not_seen_its_row():
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(200, 100)).astype("float32"), np.arange(200) % 2
    unseen, seen = np.mean(proxy.fit_networks(KEY, x, groups, 2)[1].argmax(-1) == groups, axis=1)
    assert unseen < 0.62 and seen > 0.85


def test_intersections_and_a_small_minority_are_balanced_and_strays_are_named():
    fitted, new = (sample(rows, 2, (0.5, 0.3, 0.15, 0.05)) for rows in (ROWS, 60_000))
    fitted.loc[:11, "sex"] = 4
    groups = [np.c_[np.divmod(table.pop("sex"), 2)] for table in (fitted, new)]
    with pytest.warns(FairjaxWarning) as notes:
        model = fair.fit(KEY, fitted, groups[0], CONFIG, use_group=True)
    assert "Too small to be balanced over 3 clusters: '2 & 0'" in str(notes[-1].message)
    assert metrics.audit(fair.assign(model, new, groups[1]), groups[1])["selection_ratio"] > 0.8


def test_a_ratio_out_of_reach_is_said_to_be_with_the_best_found():
    # Three distinct rows can be parted in only one way, short of emptying a cluster.
    kinds = np.arange(ROWS) % 3
    groups = np.random.default_rng(0).random(ROWS) < np.array([0.2, 0.5, 0.8])[kinds]
    with pytest.warns(FairjaxWarning, match=r"0.8 was not reached.*0\.2\d on the.*1\.00 times"):
        model = fair.fit(KEY, x := np.eye(4)[kinds], groups, CONFIG)
    assert not model.outcome.reached
    assert np.bincount(fair.assign(model, x).argmax(1)).tolist() == [ROWS // 3] * 3


def test_a_sweep_vmaps_the_ratio_and_draws_its_cost():
    trials = sweeps.plan({"min_ratio": [0.3, 0.55, 0.95]})
    sweep = sweeps.fair_clustering(FITTED, "sex", CONFIG | {"use_group": True}, trials)
    table = sweep.table
    assert (table["selection_ratio"] >= table["min_ratio"]).all()
    assert table["cost"].is_monotonic_increasing and table["cost"].is_unique and sweep.chosen == 2
    assert "selection ratio" in sweep.figure.axes[0].get_xlabel()


def test_the_estimator_takes_the_same_arguments(reading):
    config = {"balance": CONFIG["balance"]}
    estimator = FairClustering(3, fairness="balance", use_group=True, config=config, random_state=0)
    found = estimator.fit(FITTED, sensitive_features="sex").predict(NEW[:300])
    np.testing.assert_array_equal(found, fair.assign(reading, NEW[:300]).argmax(1))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"method": "kmeans"}, "either --method or --fairness"),
        ({"min_ratio": 80.0}, "share from 0 to 1"),
        ({"min_size": 2001}, "Lower --min-size or --k"),
        ({"fairness": "balanced"}, "Did you mean 'balance'"),
    ],
)
def test_mistakes(changes, cause):
    with pytest.raises(InputError, match=cause):
        fair.fit(KEY, FITTED, "sex", CONFIG | changes)


def sizes(model, table):
    return np.bincount(fair.assign(model, table).argmax(1), minlength=3)


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_outliers_get_no_cluster_and_blind_no_column(blobs, quick):
    x, groups, labels = blobs
    table = (
        pd.DataFrame(x[:, :3]).add_prefix("x").assign(rare=np.where(np.arange(240) == 5, "y", "n"))
    )
    table.loc[0, "x0"] = 1e9
    model = fair.fit(KEY, table, groups, quick | {"start": "kmeans"})
    assert metrics.audit(fair.assign(model, table), groups, labels)["accuracy"] > 0.95
    assert model.config["min_size"] == 10 and model.preprocessor.columns[0].scale < 5
    plain = fair.fit(KEY, table, groups, {"k": 3, "method": "kmeans"})
    assert plain.preprocessor.columns[0].scale < 5  # Or its scale would tell of the outlier.


@pytest.mark.parametrize(
    "changes", [{"steps": 5}, CONFIG | {"use_group": True}], ids=["ours", "balance"]
)
def test_a_least_size_that_binds_is_met_with_little_to_spare(changes):
    table = FITTED[(FITTED["a"] < 1.5) | (FITTED.index % 3 == 0)]
    model = fair.fit(KEY, table, "sex", {"k": 3, **changes}, min_size=1400)
    assert 1400 <= sizes(model, table).min() < 1480


@pytest.mark.parametrize(
    ("rows", "k", "least"), [(3, 3, 0), (150, 12, 3), (600, 4, 10), (10**6, 5, 50)]
)
def test_the_usual_size_follows_the_table(rows, k, least):
    assert plan.resolve({"k": k}, np.zeros((rows, 2)), 2).config["min_size"] == least


def test_on_credit_new_people_get_the_ratio_at_little_cost(raw_dir, optimized):
    _, found, cost, *_ = balance.run(balance.CASES["Credit"], seed=0)
    assert found >= 0.8 and cost <= 1.08
