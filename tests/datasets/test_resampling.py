import numpy as np
import pytest

from fairjax.datasets import dataset, image_sets
from fairjax.errors import InputError
from fairjax.experiments import datasets

DIGITS = image_sets.reversed_digits()
BINARY = dataset.with_binary_labels(DIGITS)


def test_binary_labels_part_the_digits_at_five():
    np.testing.assert_array_equal(BINARY.labels, DIGITS.labels >= 5)


@pytest.mark.parametrize(("imbalance", "rare"), [(1, 450), (2, 300), (4, 180), (8, 100)])
def test_imbalance_parts_the_base_rates_of_equal_groups(imbalance, rare):
    sample = dataset.with_imbalance(BINARY, imbalance, 1800, seed=0)
    counts = [
        np.bincount(sample.labels[sample.groups == group]).tolist()
        for group in ("original", "reversed")
    ]
    assert counts == [[900 - rare, rare], [rare, 900 - rare]]
    assert len(set(zip(sample.origins, sample.groups, strict=True))) == 1800


def test_imbalance_takes_no_row_twice_and_must_be_above_zero():
    sample = dataset.with_imbalance(BINARY, 3, None, seed=0)
    assert np.sum((sample.groups == "reversed") & (sample.labels == 1)) == BINARY.labels.sum() // 2
    with pytest.raises(InputError, match="above zero"):
        dataset.with_imbalance(BINARY, 0, None, seed=0)


def test_with_many_classes_each_image_is_in_one_group_and_the_upper_half_leans_to_the_second():
    sample = dataset.with_imbalance(DIGITS, 4, None, seed=0, exclusive=True)
    assert sorted(sample.origins) == list(range(1797))
    is_reversed = sample.groups == "reversed"
    is_upper = sample.labels >= 5
    assert is_reversed[~is_upper].mean() == pytest.approx(0.2, abs=0.04)
    assert is_reversed[is_upper].mean() == pytest.approx(0.8, abs=0.04)


def test_an_imbalance_keeps_many_classes_as_they_are():
    sample = dataset.with_imbalance(DIGITS, 3, None, seed=0)
    assert set(sample.labels) == set(range(10))
    assert np.mean(sample.labels[sample.groups == "reversed"] >= 5) == pytest.approx(0.75, abs=0.01)


def test_five_folds_test_every_row_once_and_shares_must_add_up():
    numbered = DIGITS._replace(labels=np.arange(len(DIGITS.x)))
    tested = [datasets.split(numbered, 3, fold=fold).test.labels for fold in range(5)]
    assert sorted(np.concatenate(tested)) == list(numbered.labels)
    assert [len(part.x) for part in datasets.split(DIGITS, 0, (0.5, 0.1, 0.4))] == [1796, 360, 1438]
    with pytest.raises(InputError, match="add up to 1"):
        datasets.split(DIGITS, 0, (0.5, 0.5, 0.5))


def test_blur_touches_one_group():
    changed = (dataset.blur_last_group(DIGITS, 1.0).x != DIGITS.x).any((1, 2, 3))
    np.testing.assert_array_equal(changed, DIGITS.groups == "reversed")
