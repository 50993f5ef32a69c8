"""A row is placed by what it has, and a row with no group is in no group."""

import sqlite3

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from fairjax import fair, io

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY = jax.random.key(0)
SEEDS = range(3)
METHODS = {
    "default": {},
    "k-means": {"method": "kmeans"},
    "balance": {"fairness": "balance", "balance": {"restarts": 2}},
}
each_method = pytest.mark.parametrize("config", METHODS.values(), ids=METHODS)


def survey(seed, rows=900):
    """Twelve answers of three unequal types, and the types. Each is half women."""
    rng = np.random.default_rng(seed)
    types = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    means = 2.2 * np.eye(3)[:, np.arange(12) % 3]
    answers = pd.DataFrame(means[types] + rng.normal(size=(rows, 12))).round(2).add_prefix("q")
    is_woman = answers.groupby(types).cumcount() % 2
    return answers.assign(sex=np.where(is_woman, "f", "m")), types


def blanked(table, share, seed):
    is_blank = np.random.default_rng([seed, 1]).random(table.shape) < share
    return table.mask(is_blank & (table.columns != "sex"))


@each_method
@pytest.mark.parametrize("seed", SEEDS)
def test_types_are_found_through_a_third_of_blanks(config, seed):
    table, types = survey(seed)
    table = blanked(table, 0.3, seed)
    model = fair.fit(jax.random.key(seed), table, "sex", {"k": 3, **config})
    assert adjusted_rand_score(types, fair.assign(model, table).argmax(1)) > 0.88


@each_method
@pytest.mark.parametrize("seed", SEEDS)
def test_those_who_stop_early_spread_over_the_types_with_less_confidence(config, seed):
    table, _ = survey(seed, 1500)
    stops = np.random.default_rng([seed, 1]).random(len(table)) < 0.3
    table.loc[stops, "q3":"q11"] = np.nan
    probs = fair.assign(fair.fit(KEY, table, "sex", {"k": 3, **config}), table)
    np.testing.assert_allclose(probs[stops].mean(0), probs[~stops].mean(0), atol=0.07)
    assert np.bincount(probs[stops].argmax(1), minlength=3).min() > 0.1 * stops.sum()
    assert probs[stops].max(1).mean() < probs[~stops].max(1).mean() - 0.03


def test_kmeans_gives_the_center_that_is_nearest_in_the_columns_that_a_row_has():
    table, _ = survey(0)
    model = fair.fit(KEY, table, "sex", {"k": 3, "method": "kmeans"})
    whole = model.prepare(table)
    clusters = fair.assign(model, table).argmax(1)
    centers = np.array([whole[clusters == cluster].mean(0) for cluster in range(3)])
    new = blanked(survey(1)[0], 0.6, 0).dropna(thresh=2)
    distances = np.nansum(np.square(model.prepare(new)[:, None] - centers), -1)
    is_clear = np.diff(np.sort(distances)[:, :2])[:, 0] > 1e-3
    ours = fair.assign(model, new).argmax(1)
    np.testing.assert_array_equal(ours[is_clear], distances.argmin(1)[is_clear])


@pytest.mark.parametrize("name", ["k-means", "balance"])
def test_the_sql_and_jit_leave_the_same_columns_out(name):
    table, types = survey(0)
    table["region"] = np.array(["north", "south", "east"])[(types + (table["q0"] > 2)) % 3]
    table = blanked(table, 0.3, 0)
    table.loc[:20, "q1"] *= 1000
    model = fair.fit(KEY, table, "sex", {"k": 3, **METHODS[name]})
    probs = fair.assign(model, table)
    database = sqlite3.connect(":memory:")
    table.to_sql("people", database, index=False)
    by_sql = pd.read_sql(fair.to_sql(model, "people"), database)["cluster"]
    np.testing.assert_array_equal(by_sql, probs.argmax(1))
    jitted = jax.jit(fair.apply)(model.fitted, model.prepare(table))
    np.testing.assert_allclose(jitted, probs, atol=1e-4)


@each_method
def test_a_saved_model_places_blanks_alike_alone_or_among_others(config, tmp_path):
    table = blanked(survey(0)[0], 0.3, 0)
    model = fair.fit(KEY, table, "sex", {"k": 3, **config})
    fair.save(model, tmp_path)
    probs = fair.assign(model, table)
    np.testing.assert_allclose(fair.assign(fair.load(tmp_path), table[5:6]), probs[5:6], atol=1e-5)


@each_method
@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_values_in_the_wrong_unit_take_no_cluster(config, seed):
    rng = np.random.default_rng(seed)
    types = rng.integers(3, size=600)
    means = np.array([[25, 30_000, 2], [45, 60_000, 4], [65, 30_000, 6]])
    values = means[types] + [4, 6000, 0.5] * rng.normal(size=(600, 3))
    table = pd.DataFrame(values.round(2), columns=["age", "income", "score"])
    table.loc[:11, "income"] *= 1000
    groups = table.groupby(types).cumcount() % 2
    model = fair.fit(KEY, table, groups, {"k": 3, **config})
    probs = fair.assign(model, table)
    assert adjusted_rand_score(types, probs.argmax(1)) > 0.97
    without = table.assign(income=table["income"].mask(table.index < 12))
    np.testing.assert_allclose(fair.assign(model, without), probs, 1e-5)


@pytest.mark.parametrize("name", ["default", "balance"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_type_that_gives_no_group_is_neither_aligned_nor_balanced_away(name, seed):
    table, types = survey(seed, 1500)
    declines = (types == 2) & (np.random.default_rng([seed, 1]).random(len(table)) < 0.7)
    table.loc[declines, "sex"] = None
    model = fair.fit(KEY, table, "sex", {"k": 3, **METHODS[name]})
    assert adjusted_rand_score(types, fair.assign(model, table).argmax(1)) > 0.9
    assert not model.info.is_aligned


@pytest.mark.parametrize("seed", SEEDS)
def test_shifted_groups_are_aligned_though_a_third_give_none(seed):
    table, types = survey(seed, 1500)
    table.loc[table["sex"] == "m", "q0":"q5"] += 4
    table["sex"] = table["sex"].mask(np.random.default_rng([seed, 1]).random(len(table)) < 0.3)
    for use_group in (False, True):
        model = fair.fit(KEY, table, "sex", {"k": 3}, use_group=use_group)
        assert adjusted_rand_score(types, fair.assign(model, table).argmax(1)) > 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_real_survey_in_which_many_stop_after_five_items(raw_dir, seed):
    table = io.read_table(raw_dir / "surveys" / "bfi.csv.gz")
    items = [f"{trait}{number}" for trait in "ACENO" for number in range(1, 6)]
    stops = np.random.default_rng(seed).random(len(table)) < 0.3
    answers = table[items].astype(float)
    answers.loc[stops, items[5:]] = np.nan
    probs = fair.assign(fair.fit(jax.random.key(seed), answers, table["gender"], {"k": 4}), answers)
    np.testing.assert_allclose(probs[stops].mean(0), probs[~stops].mean(0), atol=0.08)
    assert len({*probs[stops].argmax(1)}) > 1
    assert probs[stops].max(1).mean() < probs[~stops].max(1).mean() - 0.05
