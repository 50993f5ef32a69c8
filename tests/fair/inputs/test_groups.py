"""Groups that are missing, wrong, or given as probabilities."""

import numpy as np
import pandas as pd
import pytest

from fairjax import fair
from fairjax.datasets import image_sets
from fairjax.errors import FairjaxWarning, InputError
from fairjax.experiments import datasets, training
from fairjax.fair.inputs import groups as estimates
from fairjax.fair.inputs.rows import checked_rows

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


def trained_groups(x, given, **config):
    rows = fair.prepare(x, given, {"k": 10} | config).rows
    return np.array(rows.group_names)[rows.groups]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", ["group_missing", "group_noise"])
def test_only_the_training_groups_are_spoiled_and_the_default_recovers_them(fault, seed):
    config = training.default_config("reversed_digits", 10)
    config.seed = seed
    clean = datasets.load(config)
    config.data[fault] = 0.2
    train, validation, test = datasets.load(config)
    assert np.mean(train.groups != clean.train.groups) == pytest.approx(0.2, abs=1e-3)
    assert (validation.groups == clean.validation.groups).all()
    assert (test.groups == clean.test.groups).all()
    np.testing.assert_array_equal(trained_groups(train.x, train.groups), clean.train.groups)


def test_an_overruled_group_is_told_and_can_be_kept():
    digits = image_sets.reversed_digits()
    given = np.where(np.arange(len(digits.x)) % 10, digits.groups, digits.groups[::-1])
    with pytest.warns(FairjaxWarning, match="contradict the given group of 360 row"):
        trained_groups(digits.x, given)
    np.testing.assert_array_equal(trained_groups(digits.x, given, correct_groups=False), given)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shift", [0.0, 1.0, 3.0])
def test_a_trait_that_the_features_only_hint_at_stands_as_given(shift, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=1500)
    x = rng.normal(size=(1500, 20)) + shift * np.outer(groups, np.eye(20)[0])
    rows = estimates.estimated(checked_rows(x, groups), x.__getitem__, True, True)
    np.testing.assert_array_equal(rows.groups, groups)


def test_a_missing_value_of_one_attribute_is_filled_within_the_others():
    rng = np.random.default_rng(0)
    given = pd.DataFrame(
        {"sex": rng.choice(["f", "m"], 400), "age": rng.choice(["old", "young"], 400)}
    )
    given.loc[::4, "age"] = None
    x = rng.normal(size=(400, 3))
    rows = estimates.estimated(checked_rows(x, given), x.__getitem__, True, False)
    assert rows.group_names == ("f & old", "f & young", "m & old", "m & young")
    assert [rows.group_names[group][0] for group in rows.groups] == given["sex"].tolist()


def test_groups_may_be_probabilities():
    chances = np.tile([[1.0, 0.0], [0.0, 1.0], [0.7, 0.3]], (1000, 1))
    x = np.random.default_rng(0).normal(size=(3000, 2))
    rows = checked_rows(x, pd.DataFrame(chances, columns=["f", "m"]))
    assert rows.group_names == ("f", "m")
    shares = rows.groups.reshape(-1, 3).mean(0)
    np.testing.assert_allclose(shares, [0, 1, 0.3], atol=0.04)


def test_spoiling_must_leave_some_groups():
    config = training.default_config("reversed_digits", 10)
    config.data.update(group_missing=0.6, group_noise=0.4)
    with pytest.raises(InputError, match="add up to less than 1"):
        datasets.load(config)
