import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics
from fairjax.errors import FairjaxWarning, InputError
from fairjax.fair.inputs.tabular import TablePreprocessor

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "CustomerID": RNG.integers(10**6, size=200),
        "serial": RNG.permutation(200),
        "email": [f"p{i}@example.org" for i in range(200)],
        "country": "NZ",
        "income": RNG.permutation(200) * 997 + 20_000,
        "age": np.where(np.arange(200) < 5, np.nan, RNG.integers(18, 80, 200)),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(999, size=200), "D"),
        "job": RNG.choice(["cook", "nurse", None], 200),
        "sex": RNG.choice(["f", "m"], 200),
        "band": RNG.choice([1, 2], 200),
    }
)
FEATURES = PEOPLE[["income", "age", "joined", "job"]]


def test_ids_constants_and_sensitive_columns_are_no_features(tmp_path):
    with pytest.warns(FairjaxWarning) as notes:
        model = fair.fit(KEY, PEOPLE, ["Sex", "band"], {"k": 3, "method": "kmeans"})
    said = " ".join(str(note.message) for note in notes)
    assert (
        "'CustomerID', 'serial', 'email': an identifier" in said
        and "'country': never varies" in said
    )
    assert [column.name for column in model.preprocessor.columns] == list(FEATURES)
    assert model.group_names == ("f & 1", "f & 2", "m & 1", "m & 2")

    fair.save(model, tmp_path)
    others = FEATURES.iloc[7:9, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(
        fair.assign(fair.load(tmp_path), others), fair.assign(model, PEOPLE)[7:9]
    )
    with pytest.raises(InputError, match=r"no column 'income'\. Did you mean 'incomes'"):
        fair.assign(model, FEATURES.rename(columns={"income": "incomes"}))


def test_every_column_weighs_the_same_whatever_its_unit():
    x = TablePreprocessor.fit(FEATURES)(FEATURES)
    np.testing.assert_allclose(
        [*x.var(0)[:3], x[FEATURES["job"].notna()].var(0)[3:].sum()], 1, rtol=1e-4
    )
    np.testing.assert_allclose(x.mean(0), 0, atol=1e-5)
    scaled = FEATURES.assign(age=1000 * FEATURES["age"])
    np.testing.assert_allclose(TablePreprocessor.fit(scaled)(scaled), x, atol=1e-6)


def test_new_rows_are_filled_in_from_the_training_data():
    transform = TablePreprocessor.fit(FEATURES)
    median = transform.columns[1].median
    assert median == pytest.approx(FEATURES["age"].median(), abs=1)
    new = FEATURES[:2].assign(age=[np.nan, median], job="pilot")
    with pytest.warns(FairjaxWarning, match="lacked, such as 'pilot'"):
        x = transform(new)
    assert x[0, 1] == x[1, 1] and not x[:, 3:].any()


def test_missing_sensitive_values_are_a_group_and_small_groups_get_a_warning():
    sex = PEOPLE["sex"].mask(np.arange(200) < 14)
    with pytest.warns(FairjaxWarning) as notes:
        model = fair.fit(KEY, PEOPLE[["age", "sex"]], sex, {"k": 2, "method": "falg"})
    said = " ".join(str(note.message) for note in notes)
    assert "'sex' is missing in 14 row(s)" in said and "the smallest only 14" in said
    assert model.group_names == ("f", "m", "(missing)") and model.preprocessor.shape == (1,)
    assert fair.assign(model, PEOPLE).shape == (200, 2)
    with pytest.raises(InputError, match="no column 'sex'"):
        fair.assign(model, FEATURES)


def test_on_adult_the_sinkhorn_term_halves_the_gap_at_little_cost(adult, kmeans_cost, optimized):
    x, sex = adult
    plain, equal = (
        fair.assign(fair.fit(KEY, x, sex, {"k": 10, **changes}), x)
        for changes in ({"method": "kmeans"}, {})
    )
    before, after = metrics.audit(plain, sex), metrics.audit(equal, sex)
    assert after["confidence_difference"] <= before["confidence_difference"] / 2
    assert after["mean_confidence"] == pytest.approx(before["mean_confidence"], abs=0.03)
    assert kmeans_cost(x, equal) <= 1.05 * kmeans_cost(x, plain)


def test_without_the_sinkhorn_term_a_start_from_kmeans_stays_so(blobs, quick):
    x, groups, _ = blobs
    ours, plain = (
        fair.fit(KEY, x, groups, quick | c)
        for c in ({"sinkhorn_weight": 0.0, "start": "kmeans"}, {"method": "kmeans"})
    )
    np.testing.assert_allclose(fair.assign(ours, x), fair.assign(plain, x), atol=1e-3)


@pytest.mark.parametrize("value", [1e25, -1e300])
@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
def test_a_row_far_outside_gets_a_cluster_and_a_note(blobs, quick, form, value):
    x, groups, _ = blobs
    model, far = fair.fit(KEY, form(x), groups, quick), x[:3].copy()
    far[1, 0] = value
    with pytest.warns(FairjaxWarning, match="row 1 .* far outside the fitted range"):
        probs = fair.assign(model, form(far))
    assert np.isfinite(probs).all() and probs.sum(1) == pytest.approx(1)
    np.testing.assert_array_equal(probs[::2], fair.assign(model, form(x[:3]))[::2])
